// The one event stream of all a browser's tabs, which runs in a shared worker.
const tabs = new BroadcastChannel("parley");
let current;

function open() {
  const former = current;
  const events = (current = new EventSource("/events?topics"));
  events.addEventListener("change", (event) => event.data && tabs.postMessage(event.data.split(" ")));
  // Either way the tabs may have missed something, and fetching shows them how things stand.
  events.onopen = events.onerror = () => {
    former?.close();
    tabs.postMessage("all");
    if (events.readyState === EventSource.CLOSED) setTimeout(() => current === events && open(), 5000);
  };
}

// A new tab may have signed in as someone else.
if ("onconnect" in self) self.onconnect = open;
else open();
