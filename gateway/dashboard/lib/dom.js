// Building the page. Strings only ever become text nodes, so nothing an agent wrote can run as markup.

const SVG = "http://www.w3.org/2000/svg";
const HIDDEN = /(?![\t\n]|\r\n)[\p{Cc}\p{Default_Ignorable_Code_Point}\u2028\u2029\ufff9-\ufffb]/gu;

/** Spells out characters that would hide or reorder what a person reads. */
function visible(text) {
  return text.replace(HIDDEN, (found) => `\\u{${found.codePointAt(0).toString(16)}}`);
}

function nodesOf(children) {
  return children
    .flat(Infinity)
    .filter((child) => child !== undefined && child !== null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : visible(String(child))));
}

function build(element, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, rest);
}

/** h("a.button", { href }, "Open"): a tag with classes, optional attributes, then children. */
export function h(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  return build(document.createElement(tag), classes, rest);
}

export function svg(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  return build(document.createElementNS(SVG, tag), classes, rest);
}

export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const node of nodesOf(children)) fragment.append(node);
  element.replaceChildren(fragment);
  return element;
}

const drawnFrom = new WeakMap();

/** Makes `parent` show one element for each row. A row that has not changed keeps its element, untouched. */
export function reconcile(parent, rows, keyOf, draw) {
  const old = new Map([...parent.children].map((element) => [drawnFrom.get(element)?.key, element]));
  const elements = rows.map((row) => {
    const [key, data] = [keyOf(row), JSON.stringify(row)];
    const known = old.get(key);
    if (known && drawnFrom.get(known).data === data) return known;
    const element = draw(row);
    drawnFrom.set(element, { key, data });
    if (known) keepingFocus(known, () => (known.replaceWith(element), element));
    return element;
  });
  return arrange(parent, elements);
}

/** Makes these the children of `parent`. One that stays in its order is not moved, so it keeps its focus. */
export function arrange(parent, elements) {
  const wanted = new Set(elements);
  for (const element of [...parent.children]) if (!wanted.has(element)) element.remove();
  let next = parent.firstChild;
  for (const element of elements) {
    if (element === next) next = next.nextSibling;
    else parent.insertBefore(element, next);
  }
  return parent;
}

/** As fill(), but an element that would look the same as the one in its place is left alone. */
export function refill(parent, elements) {
  const rows = elements.filter(Boolean).map((element, at) => ({ at, html: element.outerHTML, element }));
  return reconcile(
    parent,
    rows,
    ({ at }) => at,
    ({ element }) => element,
  );
}

/** Makes `parent` show what `draw` gives, and leaves it alone for as long as `data` stays the same. */
export function redraw(parent, data, draw) {
  return reconcile(
    parent,
    [data],
    () => "only",
    () => h("div.stack", draw()),
  );
}

/** `replace` replaces `element` or its content, and gives the result. The focus goes to the same stop in it. */
export function keepingFocus(element, replace) {
  const stops = (scope) => [...scope.querySelectorAll("a, button, input, summary, [tabindex]")];
  const focused = stops(element).indexOf(document.activeElement);
  stops(replace())[focused]?.focus({ preventScroll: true });
}

/** Whether redrawing it would take away the focus or a selection. */
export function inUse(element) {
  const selection = getSelection();
  return (
    element.contains(document.activeElement) ||
    (!selection.isCollapsed && selection.containsNode(element, true))
  );
}

/** `path` with those of the parameters that have a value. */
export function withQuery(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** A template tag that percent-encodes what is put in: route`/v1/runs/${id}`. */
export function route(pieces, ...values) {
  return String.raw({ raw: pieces }, ...values.map(encodeURIComponent));
}

export function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
