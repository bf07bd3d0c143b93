// Where a person was. Each address has a place, an object in which its page keeps what Back should bring back.
import { h } from "./dom.js";

const places = new Map();
const lastLists = new Map();
let goingBack = false;
let restoring;

history.scrollRestoration = "manual";

/** The page is still loading, so this tries again whenever it grows, until the person scrolls. */
function restoreScroll(top) {
  stopRestoring();
  restoring = new ResizeObserver(() => {
    scrollTo(0, top);
    if (scrollY >= top - 1) stopRestoring();
  });
  restoring.observe(document.body);
}

function stopRestoring() {
  restoring?.disconnect();
  restoring = undefined;
}

/** The place of the present address: as it was left if the person came back to it, and otherwise a new one. */
export function arrive({ name, parameters }) {
  const place = ((goingBack || history.state?.visited) && places.get(location.hash)) || { scroll: 0 };
  places.set(location.hash, place);
  if (!parameters.length) lastLists.set(name, location.hash);
  history.replaceState({ visited: true }, "");
  goingBack = false;
  restoreScroll(place.scroll);
  return place;
}

/** Changes the address for a page that redraws itself. The new address shares the place's contents. */
export function moveWithin(place, href) {
  history.pushState({ visited: true }, "", href);
  places.set(location.hash, { ...place });
}

/** Changes the address to one whose place the next arrival is to get back. */
export function returnTo(href) {
  history.replaceState({ visited: true }, "", href);
}

/** To a section's list, with the filters and the place that it was left with. */
export function backLink(section, text) {
  const onclick = (event) => (goingBack = !event.ctrlKey && !event.metaKey);
  return h("a", { href: lastLists.get(section) ?? `#/${section}`, onclick }, text);
}

export function forgetPlaces() {
  places.clear();
  lastLists.clear();
}

addEventListener("scroll", () => {
  if (!restoring && places.has(location.hash)) places.get(location.hash).scroll = scrollY;
});
for (const name of ["wheel", "touchmove", "keydown", "pointerdown"])
  addEventListener(name, stopRestoring, { passive: true });
