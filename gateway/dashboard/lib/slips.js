// A slip must not act. A click is meant for what the person saw a moment before it, so a guarded control does
// nothing until it has stood still for that long: since it appeared, since it moved, and since the last act.

const SETTLE_MS = 500;
const FINGER_PX = 24;

const states = new WeakMap();
let lastClick;

function show(control, { settling, working }) {
  if (settling || working) control.setAttribute("aria-disabled", "true");
  else control.removeAttribute("aria-disabled");
}

function unsettle(control) {
  const state = states.get(control);
  clearTimeout(state.settling);
  state.settling = setTimeout(() => show(control, Object.assign(state, { settling: 0 })), SETTLE_MS);
  show(control, state);
}

const guardedControls = () => document.querySelectorAll("[data-guarded]");

export function guard(control) {
  control.dataset.guarded = "";
  states.set(control, {});
  unsettle(control);
  return control;
}

/** Holds a guarded control while it works. What it did may rearrange the page, so every control then waits. */
export async function whileActing(control, work) {
  const state = Object.assign(states.get(control), { working: true });
  show(control, state);
  try {
    await work();
  } finally {
    state.working = false;
    guardedControls().forEach(unsettle);
  }
}

/** Scrolling changes only one of the two places, whether or not the control is sticky. A move changes both. */
function placeOf(control) {
  const { x, y } = control.getBoundingClientRect();
  let [left, top] = [0, 0];
  for (let box = control; box; box = box.offsetParent)
    [left, top] = [left + box.offsetLeft, top + box.offsetTop];
  return { onScreen: `${x} ${y}`, inPage: `${left} ${top}` };
}

function noticeMoves() {
  const places = [...guardedControls()].map((control) => [control, placeOf(control)]);
  for (const [control, place] of places) {
    const state = states.get(control);
    if (state.onScreen !== place.onScreen && state.inPage !== place.inPage) unsettle(control);
    Object.assign(state, place);
  }
}

/** The second half of a double tap, when the first has put something else under the finger. */
function isEcho(click) {
  return (
    click.detail > 0 &&
    click.timeStamp - lastClick?.timeStamp < SETTLE_MS &&
    Math.hypot(click.x - lastClick.x, click.y - lastClick.y) < FINGER_PX &&
    !lastClick.target.checkVisibility()
  );
}

function isSlip(click) {
  const control = click.target.closest("[data-guarded]");
  if (control) return control.hasAttribute("aria-disabled") || click.detail > 1;
  return click.target.closest("a, summary, label, [type=checkbox]") && isEcho(click);
}

function swallow(event) {
  event.preventDefault();
  event.stopPropagation();
}

function screenClick(click) {
  if (isSlip(click)) swallow(click);
  else lastClick = click;
}

function screenKey(press) {
  if (press.repeat && press.key === "Enter" && states.has(press.target)) swallow(press);
}

addEventListener("click", screenClick, true);
addEventListener("keydown", screenKey, true);
new MutationObserver(noticeMoves).observe(document, { childList: true, subtree: true });
new ResizeObserver(noticeMoves).observe(document.documentElement);
