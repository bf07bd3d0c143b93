// The runs, newest first.
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, between, count, dayStart } from "../lib/format.js";
import { personOf } from "../lib/readable.js";
import {
  badge,
  card,
  empty,
  endingBadge,
  header,
  loaded,
  pagedTable,
  runLink,
  searchForm,
  tabs,
  tags,
} from "../lib/widgets.js";

const STATES = {
  "": "All",
  active: "Active",
  paused: "Paused",
  finished: "Finished",
  failed: "Failed",
  cancelled: "Cancelled",
};

const ENDINGS = { "": "Any", denied: "Denials", failed: "Failures", unknown: "Unknowns" };

function troubles(run) {
  const counted = Object.entries(run.endings).filter(([, number]) => number > 0);
  return counted.map(([kind, number]) => [" ", endingBadge({ kind, text: `${count(number)} ${kind}` })]);
}

export const runColumns = {
  Run: (run) => runLink(run.id, run.org),
  State: (run) => badge(run.state),
  Agent: (run) => `${run.org}/${run.specialist}`,
  For: personOf,
  Labels: (run) => [tags(run.labels), run.sandboxMode === "danger-full-access" && badge(run.sandboxMode)],
  Ops: (run) => [count(run.ops), troubles(run)],
  Started: (run) => ago(run.claimedAt),
  Took: (run) => between(run.claimedAt, run.endedAt),
};

export function runsPage(page) {
  const { org, state, search, ending, from, to } = page.query;
  const filter = { state, search, ending, since: dayStart(from), until: dayStart(to, 1) };
  const none = empty(Object.values(filter).some(Boolean) ? "No run matches." : "No runs yet.");
  const fetchPage = (cursor) => get("/v1/runs", { org, ...filter, cursor, limit: 50 });
  return [
    header("Runs", "Each is one agent's work under one manifest."),
    searchForm(page, { search: "Run id, correlation id, label or person" }, "Search", {
      from: "From",
      to: "To",
    }),
    h("div.row", tabs(page, "state", STATES), tabs(page, "ending", ENDINGS)),
    card(
      undefined,
      loaded(() => pagedTable(runColumns, fetchPage, "runs", none, page.place)),
    ),
  ];
}
