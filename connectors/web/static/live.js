// An element with data-live is fetched again, from its data-src or the page, when one of its topics changes.
const pace = 1000; // milliseconds between two fetches of anything but a streaming answer
const drawnPerMillisecond = 50; // characters of a streaming answer
const stale = new Set();
const busy = new Set();

export async function request(address, options) {
  let response;
  try {
    response = await fetch(address, { ...options, headers: { "Parley-Script": "1" } });
  } finally {
    document.getElementById("offline").hidden = response !== undefined && response.status < 502;
  }
  document.getElementById("ended").hidden = response.status !== 401;
  return response;
}

// What the person has typed, opened or been told stays as it is.
const callbacks = {
  beforeNodeMorphed: (node) => !node.matches?.("form[data-dirty], form[aria-busy=true]"),
  beforeNodeRemoved: (node) => node.nodeName !== "OUTPUT",
  beforeAttributeUpdated: (name) => name !== "open",
};

async function fetchAgain(region) {
  const address = new URL(region.dataset.src ?? location.href, location);
  if ("fast" in region.dataset) address.searchParams.set("have", document.getElementById("log").dataset.edition);
  const response = await request(address);
  const gone = response.status === 400 || response.status === 403; // or no longer ours
  if (gone && !document.querySelector("form[aria-busy=true]")) return location.reload(); // a form that removes it leads elsewhere
  if (!response.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const parts = "fast" in region.dataset ? page.querySelectorAll("[data-live]") : [page.getElementById(region.id)];
  if (page.title) document.title = page.title;
  document.dispatchEvent(new Event("morphing"));
  for (const part of parts) Idiomorph.morph(document.getElementById(part.id), part, { callbacks });
  document.dispatchEvent(new Event("morphed"));
}

// A streaming answer is drawn whole each time, so a longer one is drawn less often, and the work per second stays level.
function pauseAfter(region) {
  if (!("fast" in region.dataset)) return pace;
  const length = document.getElementById("unfinished")?.textContent.length ?? 0;
  return Math.min(pace, length / drawnPerMillisecond);
}

// A tab that is out of sight waits until it is seen.
async function catchUp(region) {
  if (busy.has(region)) return;
  busy.add(region);
  while (!document.hidden && stale.delete(region)) {
    await fetchAgain(region).catch(() => {}); // the stream's return brings another try
    await new Promise((resolve) => setTimeout(resolve, pauseAfter(region)));
  }
  busy.delete(region);
}

const regions = () => document.querySelectorAll("[data-live]:not([data-live=''])");

function hear(topics) {
  for (const region of regions()) {
    if (topics === "all" || region.dataset.live.split(" ").some((topic) => topics.includes(topic))) stale.add(region);
  }
  stale.forEach(catchUp);
}

export const refresh = () => Promise.allSettled([...regions()].map(fetchAgain));

export function listen() {
  new BroadcastChannel("parley").onmessage = (event) => hear(event.data);
  window.stream = new (window.SharedWorker ?? Worker)("/static/stream.js");
  document.addEventListener("visibilitychange", () => hear([]));
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}
