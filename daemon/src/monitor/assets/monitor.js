// Keeps a page current and adds keys. Every page works without it.
"use strict";

const main = document.querySelector("main");
const offline = document.getElementById("offline");
let timer;
let newest = 0;

/** Makes `node` equal to `model` in place, so that focus, selection and scrolling stay. */
function morph(node, model) {
  if (node.isEqualNode(model)) return;
  if (node.nodeName !== model.nodeName) return node.replaceWith(model);
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = model.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const [children, models] = [[...node.childNodes], [...model.childNodes]];
  children.forEach((child, index) => (index < models.length ? morph(child, models[index]) : child.remove()));
  node.append(...models.slice(children.length));
}

function followLog() {
  const log = main.querySelector(".log");
  if (log) log.scrollTop = log.scrollHeight;
}

/** Scrolls the diagram, and not the page, until the chosen step is in it. */
function revealChosen() {
  const node = main.querySelector(".node[aria-current]");
  if (!node) return;
  const frame = node.closest(".diagram");
  const [inner, outer] = [node.getBoundingClientRect(), frame.getBoundingClientRect()];
  if (inner.left < outer.left || inner.right > outer.right) frame.scrollLeft += inner.left - outer.left - (outer.width - inner.width) / 2;
  if (inner.top < outer.top || inner.bottom > outer.bottom) frame.scrollTop += inner.top - outer.top - (outer.height - inner.height) / 2;
}

async function refresh(isNewChoice) {
  clearTimeout(timer);
  const turn = ++newest;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (turn !== newest) return;
    if (page.querySelector(".sign-in")) return location.reload();
    const log = main.querySelector(".log");
    const wasAtEnd = !log || log.scrollHeight - log.scrollTop - log.clientHeight < 8;
    morph(main, page.querySelector("main"));
    document.title = page.title;
    offline.hidden = true;
    if (wasAtEnd || isNewChoice) followLog();
    if (isNewChoice) revealChosen();
  } catch {
    if (turn !== newest) return;
    offline.hidden = false;
  }
  plan();
}

/** A tab in the background asks less often, but its title still tells of a failure. */
function plan() {
  const pace = Number(main.dataset.pace);
  if (pace) timer = setTimeout(refresh, document.hidden ? Math.max(pace, 30000) : pace);
}

/** Choosing another step of the same run keeps the page where it is. */
function choose(link) {
  const url = new URL(link.getAttribute("href"), location.href);
  if (url.pathname !== location.pathname || !url.searchParams.has("step")) return false;
  history.replaceState(null, "", url);
  refresh(true);
  return true;
}

/** Moves the focus to the next or the previous of some links, from the focused or the chosen row. */
function move(selector, forward) {
  const links = [...main.querySelectorAll(selector)];
  const focused = document.activeElement;
  const from = main.contains(focused) ? focused : main.querySelector("tr[aria-current] .row");
  const side = forward ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  if (!forward) links.reverse();
  const link = links.find((link) => !from || from.compareDocumentPosition(link) & side) ?? links[0];
  link?.focus();
  if (link) choose(link);
}

const MOVES = {
  j: () => move(".row", true),
  k: () => move(".row", false),
  x: () => move(".failure .row, .notice .row", true),
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  const control = [...document.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === event.key);
  if (control) control.click();
  else MOVES[event.key]?.();
});

document.addEventListener("click", (event) => {
  if (event.target.closest(".fit")) {
    document.body.classList.toggle("fitted");
    revealChosen();
  }
  const link = event.target.closest("a[href]");
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey && choose(link)) event.preventDefault();
});

// A second click on a button that starts something must not start it twice.
document.addEventListener("submit", (event) => {
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
});
window.addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && main.dataset.pace) refresh();
});

// The cookie has taken over from the link, which should not stay in view.
const address = new URL(location.href);
if (address.searchParams.has("token")) {
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}
followLog();
revealChosen();
plan();
