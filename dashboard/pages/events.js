// One org's ledger, newest first, with new events arriving as they are recorded.
import { get, orgsOf } from "../lib/api.js";
import { fill, h, withQuery } from "../lib/dom.js";
import { download } from "../lib/files.js";
import { clock, count } from "../lib/format.js";
import { jsonBlock, parse } from "../lib/json.js";
import { action, badge, card, empty, fold, header, loaded, runLink, searchForm } from "../lib/widgets.js";

const SHOWN_MAX = 500;

function line(event, org) {
  const summary = [
    h("span.muted.number", event.position),
    h("code.type", event.type),
    h("span.grow.clip.muted", [event.tool ?? event.op, event.actor?.name].filter(Boolean).join(" · ")),
    event.reason && badge("denied", event.reason),
    h("span.muted.roomy", clock(event.time)),
  ];
  const element = fold(summary, () => [
    event.runId && h("p", "Run ", runLink(event.runId, org, event.opId)),
    jsonBlock(event),
  ]);
  element.classList.add("step");
  element.dataset.position = event.position;
  return element;
}

/** Events are added in batches, and not while one is open, so that the list holds still to be read. */
function follow(filter, after, list, status, signal) {
  if (signal.aborted) return;
  const source = new EventSource(withQuery("/v1/events/stream", { ...filter, after }));
  let held = [];
  let dropped = false;
  source.addEventListener("message", ({ data }) => {
    dropped ||= held.push(data) > SHOWN_MAX;
    held = held.slice(-SHOWN_MAX);
  });
  const timer = setInterval(() => {
    const reading = list.querySelector("details[open]");
    const connection = [
      badge("pending", "connecting"),
      badge("live"),
      badge("offline", "disconnected: reload"),
    ];
    fill(
      status,
      reading && held.length ? badge("pending", `${held.length} new`) : connection[source.readyState],
    );
    if (reading || !held.length) return;
    if (dropped || list.querySelector(".empty")) fill(list);
    list.prepend(...held.reverse().map((data) => line(parse(data), filter.org)));
    while (list.children.length > 4 * SHOWN_MAX) list.lastChild.remove();
    [held, dropped] = [[], false];
  }, 250);
  signal.addEventListener("abort", () => {
    source.close();
    clearInterval(timer);
  });
}

export function eventsPage(page) {
  const { type, reason, runId } = page.query;
  const [org] = orgsOf(page.query.org);
  const filter = { org, type, reason, runId };
  const status = h("span");
  const fetchPage = (cursor) => get("/v1/events", { ...filter, order: "newest", cursor });
  const content = loaded(async () => {
    const { events, head, nextCursor } = await fetchPage();
    const list = h(
      "div",
      events.length ? events.map((event) => line(event, org)) : empty("No event matches yet."),
    );
    const older = action("Show older", async () => {
      const reply = await fetchPage(list.lastChild.dataset.position);
      list.append(...reply.events.map((event) => line(event, org)));
      if (!reply.nextCursor) older.remove();
    });
    follow(filter, head, list, status, page.signal);
    return [
      h("p.muted", `The ledger held ${count(head, "event")} when this page opened.`),
      list,
      nextCursor && older,
    ];
  });
  const others = !page.query.org && orgsOf().length > 1 ? " Choose another org in the menu." : "";
  return [
    header(
      "Events",
      `The ledger of ${org}.${others}`,
      status,
      download("Export", "/v1/ledger/export", { org }, `ledger-${org}.jsonl`),
    ),
    searchForm(page, { type: "Type, or a family: approval.", reason: "Reason", runId: "Run id" }, "Filter"),
    card(undefined, content),
  ];
}
