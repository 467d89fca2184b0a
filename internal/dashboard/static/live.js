// Live regions: the page is fetched again, and the regions that differ are replaced.

const pollMillis = 2000;
const liveSwitch = document.querySelector("[data-live-switch]");
// What each region or row was when it was rendered, before the user opened or closed anything in it.
const renderedHTML = new Map(all("[data-live], [data-rows] tr[id]").map((element) => [element.id, element.outerHTML]));
let pointerIsDown = false;

on("click", "[data-live-switch]", (button) => (button.ariaPressed = button.ariaPressed !== "true"));
for (const type of ["pointerdown", "pointerup", "pointercancel"]) addEventListener(type, () => (pointerIsDown = type === "pointerdown"));

const identify = (element) => element.getAttribute("href") ?? element.form?.getAttribute("action") ?? element.closest("[id]").id + element.tagName;

// replaceElement undoes an update that would move the row under the pointer.
function replaceElement(current, fresh, hoveredId) {
  const selection = getSelection();
  if (renderedHTML.get(current.id) === fresh.outerHTML || (!selection.isCollapsed && selection.containsNode(current, true))) return;
  const html = fresh.outerHTML;
  const focused = current.contains(document.activeElement) && document.activeElement;
  const refocus = focused && all("a, button, summary, pre", fresh).find((element) => identify(element) === identify(focused));
  for (const details of all("details[id]", fresh)) details.open = document.getElementById(details.id)?.open ?? details.open;
  const getHoveredTop = () => document.getElementById(hoveredId)?.getBoundingClientRect().top;
  const top = getHoveredTop();
  const scrolled = all("pre", current).map((block) => [block.scrollLeft, block.scrollTop]);
  current.replaceWith(fresh);
  if (getHoveredTop() !== top) {
    fresh.replaceWith(current);
    return focused && focused.focus({ preventScroll: true });
  }
  renderedHTML.set(fresh.id, html);
  all("pre", fresh).forEach((block, index) => scrolled[index] && block.scrollTo(...scrolled[index]));
  // Without a counterpart, a keyboard user continues from the start of the region.
  if (focused) (refocus ?? fresh.querySelector("a, button, summary"))?.focus({ preventScroll: true });
}

function updatePage(page) {
  const hoveredId = document.querySelector("[data-live] tr[id]:hover")?.id;
  for (const region of all("[data-live]")) {
    // The rows of a log change in place. None is added, removed or moved.
    for (const current of region.dataset.rows ? all("tr[id]", region) : [region]) {
      const fresh = page.getElementById(current.id);
      if (fresh) replaceElement(current, fresh, hoveredId);
    }
  }
}

function poll() {
  if (!document.querySelector("[data-live]")) return;
  if (document.hidden || liveSwitch?.ariaPressed === "false") return void setTimeout(poll, pollMillis);
  // This parses the response inertly, which the policy's trusted types forbid DOMParser to do.
  const request = new XMLHttpRequest();
  request.open("GET", document.querySelector("[data-rows]")?.dataset.rows ?? location.href);
  request.setRequestHeader("X-Live", "1");
  request.responseType = "document";
  request.timeout = 30000;
  request.onloadend = () => {
    if (request.status === 401) return location.reload();
    const page = request.status === 200 && request.response;
    liveSwitch?.classList.toggle("stale", !page);
    if (page && !pointerIsDown) updatePage(page);
    setTimeout(poll, page ? pollMillis : 5 * pollMillis);
  };
  request.send();
}
setTimeout(poll, pollMillis);
