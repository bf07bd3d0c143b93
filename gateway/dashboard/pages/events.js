// The ledgers of the chosen orgs, newest first, with new events arriving as they are recorded.
import { orgsOf } from "../lib/api.js";
import { fill, h, inUse, refill } from "../lib/dom.js";
import { download } from "../lib/files.js";
import { clock, count, words } from "../lib/format.js";
import { jsonBlock } from "../lib/json.js";
import { Ledgers } from "../lib/ledgers.js";
import {
  badge,
  button,
  card,
  empty,
  endingBadge,
  header,
  loaded,
  repeat,
  runLink,
  searchForm,
  step,
} from "../lib/widgets.js";

const PAGE = 100;
/** Past this, a live list hands its oldest rows back to "Show older". */
const SHOWN_MAX = 5000;
const HELD_MAX = 1000;

function line({ event, ending }, open, withOrg) {
  const about = [withOrg && event.org, event.tool ?? event.op, event.actor?.name, words(event.outcome)];
  const summary = [
    h("span.muted.number", event.position),
    h("span.grow.what", h("code", event.type), h("span.clip.muted", about.filter(Boolean).join(" · "))),
    h(
      "span.verdict",
      event.reason && event.reason !== "outcome_unknown" && badge("denied", event.reason),
      endingBadge(ending),
    ),
    h("span.muted.roomy", clock(event.time)),
  ];
  const element = step(`${event.org}/${event.position}`, open, summary, () => [
    event.runId &&
      h("p", event.opId ? `Op ${event.opId} of run ` : "Run ", runLink(event.runId, event.org, event.opId)),
    jsonBlock(event),
  ]);
  Object.assign(element.dataset, { org: event.org, position: event.position });
  return element;
}

/** The list holds still while it is being read; new events then wait behind a button. */
async function feed(page, filter, status) {
  const { place, signal } = page;
  const ledgers = new Ledgers(filter, signal);
  const [list, footer] = [h("div"), h("div")];
  const draw = (entry) => line(entry, (place.open ??= new Set()), ledgers.marks.size > 1);
  let held = [];

  const more = button("Show older", () => showOlder(PAGE));
  const none = empty("No event matches yet.");
  function settle() {
    place.shown = list.children.length;
    const last = ledgers.hasOlder ? more : !place.shown && none;
    if (footer.firstChild !== last) fill(footer, last);
  }
  async function showOlder(wanted) {
    await ledgers.older(wanted, (entry) => list.append(draw(entry)));
    settle();
  }
  function showHeld() {
    for (const entry of held.splice(0)) {
      list.prepend(draw(entry));
      place.heads.set(entry.event.org, entry.event.position);
    }
    while (list.children.length > SHOWN_MAX && !more.ariaBusy) {
      ledgers.giveBack({
        org: list.lastChild.dataset.org,
        position: Number(list.lastChild.dataset.position),
      });
      list.lastChild.remove();
    }
    catchUp.remove();
    settle();
  }
  const jumpToNew = () => {
    showHeld();
    scrollTo(0, 0);
  };
  const catchUp = button("", jumpToNew, "primary.floating");

  async function follow() {
    try {
      if (held.length < HELD_MAX) held = held.concat(await ledgers.newer());
      refill(status, [badge("live")]);
    } catch {
      refill(status, [badge("pending", "reconnecting")]);
    }
    if (!held.length) return;
    const reading = scrollY > 0 || inUse(list) || list.querySelector("details[open]");
    if (!reading) return showHeld();
    fill(catchUp, `Show ${count(held.length)}${held.length < HELD_MAX ? "" : "+"} new`);
    if (!catchUp.isConnected) list.before(catchUp);
  }

  place.heads ??= new Map(await ledgers.heads());
  ledgers.begin(place.heads);
  await showOlder(Math.max(PAGE, place.shown ?? 0));
  refill(status, [badge("live")]);
  repeat(signal, 1000, follow);
  return [list, footer];
}

export function eventsPage(page) {
  const { org, type, reason, runId } = page.query;
  const filter = { org, type, reason, runId };
  const orgs = orgsOf(org);
  const only = orgs.length === 1 && orgs[0];
  const status = h("span");
  return [
    header(
      "Events",
      only ? `The ledger of ${only}.` : `The ledgers of your ${count(orgs.length, "org")}.`,
      status,
      download("Export", "/v1/events/export", filter, `events-${only || "all-orgs"}.jsonl`),
      only &&
        download("Whole ledger, with proofs", "/v1/ledger/export", { org: only }, `ledger-${only}.jsonl`),
    ),
    searchForm(page, { type: "Type, or a family: approval.", reason: "Reason", runId: "Run id" }, "Filter"),
    card(
      undefined,
      loaded(() => feed(page, filter, status)),
    ),
  ];
}
