// Conveniences only: every page works without this script.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(target, event);
  });
}

for (const element of all("[data-scripted], [data-live-switch]")) element.hidden = false;
for (const current of all(".sidebar [aria-current]")) {
  const strip = current.parentElement;
  new ResizeObserver(() => (strip.scrollLeft = current.offsetLeft + current.offsetWidth / 2 - strip.clientWidth / 2)).observe(strip);
}

on("click", "[data-copy]", async (button) => {
  const source = button.closest(".snippet, .copyable").querySelector("[data-text]");
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    // Plain http, or a frame without allow="clipboard-write".
    getSelection().selectAllChildren(source);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
});

on("click", ".rows tbody tr", (row, event) => {
  if (!event.target.closest("a, button") && getSelection().isCollapsed) row.querySelector("a.opens").click();
});

// A second press must not rotate a secret or start a replay twice.
on("submit", "form[method=post]", (form, event) => {
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
});
addEventListener("pageshow", () => all("form[aria-busy]").forEach((form) => (form.ariaBusy = null)));
// The back button must not bring a secret back.
addEventListener("pagehide", () => all(".secret").forEach((secret) => secret.remove()));

// Arrow keys change a select at every step, so the keyboard has the Filter button instead.
let usingKeys = false;
addEventListener("keydown", () => (usingKeys = true));
addEventListener("pointerdown", () => (usingKeys = false));
on("change", "[data-submit-on-change] select", (select) => usingKeys || select.form.requestSubmit());

// A count stands only for the values that it was made with.
on("input", "#count", () => document.getElementById("confirm")?.remove());

on("change", "[data-fills]", async (input) => {
  if (input.files.length) document.getElementById(input.dataset.fills).value = await input.files[0].text();
});

on("click", "html", (_, event) => all(".popup[open]").forEach((popup) => (popup.open = popup.contains(event.target))));
on("keydown", ".popup[open]", (popup, event) => {
  if (event.key !== "Escape") return;
  popup.open = false;
  popup.querySelector("summary").focus();
});

// The message holds no secret, and the content security policy limits who can be the parent.
if (parent !== window && document.querySelector("[data-session-ended]")) parent.postMessage({ type: "webhooks:session-ended" }, "*");

// The event picker and the catalogue.

on("input", "[data-filter]", (input) => {
  const root = input.closest("[data-filtered]");
  const words = input.value.toLowerCase().split(/\s+/);
  for (const item of all("[data-item]", root)) item.hidden = !words.every((word) => item.dataset.item.toLowerCase().includes(word));
  for (const group of all("[data-group]", root)) group.hidden = !group.querySelector("[data-item]:not([hidden])");
  root.querySelector("[data-no-match]").hidden = !!root.querySelector("[data-group]:not([hidden])");
});
on("keydown", "[data-filter]", (_, event) => event.key === "Enter" && event.preventDefault());

function countChosen() {
  const patterns = document.getElementById("patterns")?.value.trim() ? ", and patterns" : "";
  for (const label of all("[data-chosen]")) label.textContent = `${all(".picker :checked").length} selected${patterns}`;
}
on("click", "[data-tick]", (button) => {
  for (const box of all("[data-item]:not([hidden]) input", button.closest("[data-group]"))) box.checked = button.dataset.tick === "all";
  countChosen();
});
on("input", ".picker, #patterns", countChosen);
countChosen();

// A list's page reopens where it was left: after an action, a filter, or a visit to one of its rows.
// A frame may be denied storage, and then opens at the top.
function withStorage(use) {
  try {
    use(sessionStorage);
  } catch {}
}
function saveScrollPosition(anchor) {
  const position = { id: anchor.id, top: anchor.getBoundingClientRect().top, scrollY };
  withStorage((storage) => storage.setItem("scroll" + location.pathname, JSON.stringify(position)));
}
on("click", "tr[id], article[id], #filters", saveScrollPosition);
on("change", "#filters", saveScrollPosition);
withStorage((storage) => {
  const position = JSON.parse(storage.getItem("scroll" + location.pathname));
  storage.removeItem("scroll" + location.pathname);
  if (!position || document.querySelector(".secret")) return;
  document.getElementById("flash")?.focus({ preventScroll: true });
  const anchor = document.getElementById(position.id);
  scrollTo(0, anchor ? scrollY + anchor.getBoundingClientRect().top - position.top : position.scrollY);
});

// Typing into a stored secret's mask replaces it whole.
on("beforeinput", "input", (input) => input.value === "****" && (input.value = ""));
