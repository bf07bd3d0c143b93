// The pieces that pages are made of.
import { fill, h, inUse, route, sleep, withQuery } from "./dom.js";
import { sentence, words } from "./format.js";
import { guard, whileActing } from "./slips.js";

const TONES = {
  good: "ok allow approved finished ready GO current retried connected",
  bad: "denied deny failed timeout NO_GO revoked offline no_supervisor expired danger-full-access",
  warn: "paused pending awaiting_approval require_approval sensitive open draining expiring write export",
  busy: "active running queued live",
};

export function badge(state, text) {
  const tone = Object.keys(TONES).find((name) => TONES[name].split(" ").includes(state)) ?? "plain";
  return state && h(`span.badge.${tone}`, text ?? (state === "NO_GO" ? state : words(state)));
}

const ENDING_TONES = { succeeded: "good", denied: "bad", failed: "bad", unknown: "warn", pending: "busy" };

/** How an op ended, in the gateway's words. Its `status` alone says "ok" even of a refused payment. */
export function endingBadge(ending) {
  return ending && h(`span.badge.${ENDING_TONES[ending.kind] ?? "plain"}`, ending.text);
}

export const tags = (labels) => labels?.map((label) => badge(label, label));
export const link = (path, query, ...text) => h("a", { href: withQuery(`#${path}`, query) }, ...text);
export const runLink = (id, org, op) => id && link(route`/runs/${id}`, { org, op }, h("code", id));

export function auditKeys(op) {
  return Object.entries(op.auditKeys ?? {}).map(([name, values]) =>
    h("div", h("span.muted", name), " ", values.join(", ")),
  );
}

export function header(title, subtitle, ...actions) {
  const heading = h("div", h("h1", { tabindex: -1 }, title), subtitle && h("p.muted", subtitle));
  return h("header.page", heading, h("div.row", actions));
}

export const card = (title, ...content) => h("section.card", title && h("h2", title), content);
export const empty = (title, hint) => h("div.empty", h("strong", title), hint && h("p", hint));
export const note = (tone, ...content) => h(`div.note.${tone}`, ...content);
export const code = (text) => h("pre.code", { tabindex: 0 }, text);

export function facts(entries) {
  const known = Object.entries(entries).filter(([, value]) => value === 0 || (value && value.length !== 0));
  return h(
    "dl.facts",
    known.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

export function failure(error, retry) {
  const again = retry && h("button", { onclick: retry }, "Try again");
  return h("div.note.bad.row", { role: "alert" }, h("span.grow", sentence(error.message)), again);
}

/** Shows that it is loading, then what `load` gives or why it failed. `reload()` does it again. */
export function loaded(load) {
  const holder = h("div.stack", h("div.loading", { role: "status" }, "Loading…"));
  holder.reload = async () => {
    try {
      fill(holder, await load(holder.reload));
    } catch (error) {
      if (error.name !== "AbortError") fill(holder, failure(error, holder.reload));
    }
  };
  holder.reload();
  return holder;
}

/** Calls `step` every so often while the page is open and in view. */
export async function repeat(signal, ms, step) {
  for (await sleep(ms); !signal.aborted; await sleep(ms)) if (!document.hidden) await step();
}

/** Reloads what `loaded` made every so often, except while the person is using it. */
export function keepFresh(signal, ms, holder) {
  repeat(signal, ms, () => inUse(holder) || holder.reload());
}

/** A section that loads its content when first opened. */
export function fold(summary, load, open = false) {
  const details = h("details", { open }, h("summary", summary));
  details.addEventListener("toggle", () => details.append(loaded(load)), { once: true });
  return details;
}

/** A row of a list that opens. `open` is the set of the keys of those that are open, which outlasts the page. */
export function step(key, open, summary, load) {
  const details = fold(summary, load, open.has(key));
  details.classList.add("step");
  details.addEventListener("toggle", () => (details.open ? open.add(key) : open.delete(key)));
  return details;
}

export function tableRow(columns, row) {
  return h(
    "tr",
    Object.entries(columns).map(([name, cell]) => h("td", { "data-label": name.trim() }, cell(row))),
  );
}

/** `columns` maps each heading to a function of the row. */
export function table(columns, rows, whenEmpty) {
  if (!rows.length && whenEmpty) return whenEmpty;
  const headings = Object.keys(columns).map((name) => h("th", { scope: "col" }, name));
  const body = rows.map((row) => tableRow(columns, row));
  return h("table.rows", h("thead", h("tr", headings)), h("tbody", body));
}

/** A table over a paged list; `fetchPage(cursor)` gives the API's reply. `place` keeps how far it was read. */
export async function pagedTable(columns, fetchPage, member, whenEmpty, place = {}) {
  let page = await fetchPage();
  const shown = table(columns, page[member], whenEmpty);
  const extend = async () => {
    page = await fetchPage(page.nextCursor);
    shown.tBodies[0].append(...page[member].map((row) => tableRow(columns, row)));
  };
  while (page.nextCursor && shown.tBodies[0].rows.length < place[member]) await extend();
  const more = button("Show more", async () => {
    await extend();
    place[member] = shown.tBodies[0].rows.length;
    if (!page.nextCursor) more.remove();
  });
  return [shown, page.nextCursor && more];
}

export function toast(text, tone = "good") {
  const message = h(`div.toast.${tone}`, sentence(text));
  document.querySelector(".toasts")?.append(message);
  setTimeout(() => message.remove(), tone === "bad" ? 12e3 : 4e3);
}

/** A button for what changes nothing. It ignores presses while it works, and reports a failure. */
export function button(label, work, style) {
  const element = h(style ? `button.${style}` : "button", { type: "button" }, label);
  element.addEventListener("click", async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await work();
    } catch (error) {
      toast(error.message, "bad");
    }
    element.ariaBusy = null;
  });
  return element;
}

/** A button for what changes something, which no slip can press. */
export function action(label, work, style) {
  const element = guard(button(label, () => whileActing(element, work), style));
  return element;
}

/** Asks before an act that cannot be undone. Gives `{ comment }`, or nothing if the person backs out. */
export function confirm({ title, text, verb, style = "danger", askComment = false }) {
  const comment = h("input", { "aria-label": "Comment", placeholder: "Comment (optional)" });
  const back = action("Back", () => dialog.close());
  const go = action(verb, () => dialog.close("go"), style);
  const content = [h("h2", title), h("p", text), askComment && comment, h("div.row.end", back, go)];
  const dialog = h("dialog", { "aria-label": title }, h("div.stack", content));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue ? { comment: comment.value || undefined } : undefined);
    }),
  );
}

/** Links that set one parameter of the page; the first is the default. */
export function tabs(page, name, choices) {
  const chosen = page.query[name] ?? Object.keys(choices)[0];
  const links = Object.entries(choices).map(([value, label]) => {
    const href = withQuery(`#${page.path}`, { ...page.query, [name]: value });
    return h("a", { href, "aria-current": value === chosen && "true" }, label);
  });
  return h("nav.tabs", { "aria-label": name }, links);
}

/** Text boxes whose values become parameters of the page; `fields` maps each name to its label, and so does `dates`. */
export function searchForm(page, fields, verb = "Search", dates = {}) {
  const inputs = Object.entries(fields).map(([name, label]) =>
    h("input.grow", {
      type: "search",
      name,
      value: page.query[name],
      placeholder: label,
      "aria-label": label,
    }),
  );
  const days = Object.entries(dates).map(([name, label]) =>
    h("label.day", label, h("input", { type: "date", name, value: page.query[name], max: "9999-12-31" })),
  );
  const onsubmit = (event) => {
    event.preventDefault();
    const values = Object.fromEntries(
      [...new FormData(event.target)].map(([name, text]) => [name, text.trim()]),
    );
    const before = location.hash;
    location.hash = withQuery(page.path, { ...page.query, ...values });
    if (location.hash === before) dispatchEvent(new Event("hashchange"));
  };
  return h("form.row.grow", { onsubmit, role: "search" }, inputs, days, h("button", verb));
}
