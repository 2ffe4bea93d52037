// Forms are sent from here, so that the outcome shows beside what was typed.
import { refresh, request } from "./live.js";

export function show(form, { html, problem } = {}) {
  form.querySelector(":scope > output")?.remove();
  if (!html && !problem) return;
  const output = document.createElement("output");
  if (html) output.innerHTML = html;
  else output.append(Object.assign(document.createElement("p"), { className: "problem", role: "alert", textContent: problem }));
  form.append(output);
}

// post returns the response, or shows why there is none.
export async function post(form, data) {
  const body = form.enctype === "multipart/form-data" ? data : new URLSearchParams(data);
  const response = await request(form.getAttribute("action"), { method: "POST", body }).catch(() => null);
  if (response?.ok) return response;
  const banner = document.querySelector("#alerts > :not([hidden])");
  show(form, { problem: banner ? banner.firstChild.textContent : await response.text() });
}

async function submit(form, data) {
  form.ariaBusy = "true";
  show(form);
  // An earlier success may not hold after this.
  for (const earlier of document.querySelectorAll("output:has(> .success:not([data-keep]))")) earlier.remove();
  const response = await post(form, data);
  const html = await response?.text().catch(() => "");
  const next = response?.headers.get("Parley-Next");
  if (next && new URL(next, location).pathname !== location.pathname) return location.assign(next);
  form.ariaBusy = null;
  if (!response) return refresh();
  if (next || !html) {
    form.removeAttribute("data-dirty");
    form.reset();
  }
  await refresh();
  if (!form.hasAttribute("data-silent")) show(form, { html });
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  const question = event.submitter?.dataset.confirm ?? form.dataset.confirm;
  if (question && !confirm(question)) return event.preventDefault();
  if ("plain" in form.dataset) return;
  event.preventDefault();
  if (form.ariaBusy !== "true") submit(form, new FormData(form, event.submitter));
});

// An outcome is about what is on the screen, so that stays as it is until the outcome is known.
document.addEventListener("beforeinput", (event) => {
  if (event.target.matches("form[aria-busy=true]:not(#composer) *")) event.preventDefault();
});

document.addEventListener("input", ({ target }) => {
  if (!target.form) return;
  target.form.setAttribute("data-dirty", "");
  show(target.form);
  // "All" and the other boxes exclude each other.
  for (const box of target.closest("fieldset")?.elements ?? []) {
    if (target.checked && (box.value === "*") !== (target.value === "*")) box.checked = false;
  }
});
