import "./forms.js";
import { listen } from "./live.js";

if (document.getElementById("alerts")) listen();
if (document.getElementById("composer")) await import("./chat.js");
document.querySelector("header [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
document.querySelector("form[action='/logout']")?.addEventListener("submit", () => sessionStorage.clear());

// The clipboard's own interface exists only on https and localhost.
document.addEventListener("click", ({ target }) => {
  if (!target.matches("button.copy")) return;
  const code = target.nextElementSibling;
  getSelection().selectAllChildren(code);
  if (navigator.clipboard) navigator.clipboard.writeText(code.textContent.replace(/\n$/, ""));
  else document.execCommand("copy");
});
document.body.dataset.ready = "";
