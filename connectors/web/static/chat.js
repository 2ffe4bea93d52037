import { post, show } from "./forms.js";

const composer = document.getElementById("composer");
const scroller = document.getElementById("scroller");
const chosen = document.getElementById("chosen");
const { text, files: picker, chat } = composer.elements;
let files = [];

// The end stays in sight unless the person has scrolled away from it.
let following = true;
let lastTop = 0;
function notePlace() {
  const below = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  if (below < 20) following = true;
  else if (scroller.scrollTop < lastTop) following = false;
  lastTop = scroller.scrollTop;
}
scroller.addEventListener("scroll", notePlace);
document.addEventListener("morphing", notePlace);
function follow() {
  if (!following) return;
  scroller.scrollTo(0, scroller.scrollHeight);
  lastTop = scroller.scrollTop;
}
document.addEventListener("morphed", follow);
scroller.addEventListener("load", follow, true); // a picture
new ResizeObserver(follow).observe(scroller); // at first, and when the box grows or a phone's keyboard opens

// An answer is drawn anew when it reaches the log. Its code and tables stay where they were scrolled to.
let scrolled = [];
const blocks = (selector) => [...scroller.querySelectorAll(`${selector} :is(pre, table)`)];
document.addEventListener("morphing", () => {
  scrolled = blocks("#unfinished").map((block) => ({ block, start: block.textContent.trim(), left: block.scrollLeft, top: block.scrollTop }));
});
document.addEventListener("morphed", () => {
  for (const { block, start, left, top } of scrolled) {
    if (block.isConnected || left + top === 0) continue;
    blocks("#log .assistant").findLast((logged) => logged.textContent.trim().startsWith(start))?.scrollTo(left, top);
  }
});

// Stop, Retry and a question's buttons go away once pressed, and hand the keyboard back to the box.
const hasKeyboard = () => matchMedia("not (pointer: coarse)").matches;
document.addEventListener("submit", ({ target }) => hasKeyboard() && target.closest("#commands, #live") && text.focus());

// A draft outlasts a reload and a new sign-in, in its own tab.
function write(draft) {
  text.value = draft;
  sessionStorage.setItem(chat.value, draft);
}
text.value ||= sessionStorage.getItem(chat.value) ?? "";
text.addEventListener("input", () => sessionStorage.setItem(chat.value, text.value));

function choose(list) {
  files = list;
  chosen.replaceChildren(...files.map((file) => Object.assign(document.createElement("button"), {
    type: "button",
    textContent: `× ${file.name}`,
    ariaLabel: `${chosen.dataset.remove} ${file.name}`,
    onclick: () => choose(files.filter((other) => other !== file)),
  })));
}

function take(event, given) {
  if (given.length === 0) return;
  event.preventDefault();
  choose([...files, ...given]);
  picker.value = "";
}
picker.addEventListener("change", (event) => take(event, picker.files));
document.addEventListener("drop", (event) => take(event, event.dataTransfer.files));
document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
// Cells copied from a sheet come as text and as a picture of themselves.
text.addEventListener("paste", (event) => event.clipboardData.types.includes("text/plain") || take(event, event.clipboardData.files));

// Messages are sent one at a time, in order. One that fails returns to the box, before what was typed since.
let sending = Promise.resolve();
composer.addEventListener("submit", (event) => {
  event.preventDefault();
  const message = { text: text.value, files };
  if (!message.text.trim() && files.length === 0) return;
  const data = new FormData(composer);
  files.forEach((file) => data.append("files", file));
  write("");
  choose([]);
  show(composer);
  following = true;
  follow();
  sending = sending.then(async () => {
    composer.ariaBusy = "true";
    const sent = await post(composer, data);
    composer.ariaBusy = null;
    if (sent && !document.getElementById("live")) location.search = `?chat=${chat.value}`;
    if (sent) return;
    if (document.querySelector("#alerts > :not([hidden])")) show(composer); // the banner says why, for as long as it holds
    write([message.text, text.value].filter(Boolean).join("\n"));
    choose([...message.files, ...files]);
  });
});

text.addEventListener("keydown", (event) => {
  const picksCharacters = event.isComposing || event.keyCode === 229; // Safari ends a composition before its Enter
  if (event.key === "Enter" && !event.shiftKey && !picksCharacters && hasKeyboard()) {
    event.preventDefault();
    composer.requestSubmit();
  }
});
