// The runs, newest first.
import { get } from "../lib/api.js";
import { ago, between, count } from "../lib/format.js";
import {
  badge,
  card,
  empty,
  header,
  loaded,
  pagedTable,
  runLink,
  searchForm,
  tabs,
  tags,
} from "../lib/widgets.js";
import { h } from "../lib/dom.js";

const STATES = {
  "": "All",
  active: "Active",
  paused: "Paused",
  finished: "Finished",
  failed: "Failed",
  cancelled: "Cancelled",
};

export const runColumns = {
  Run: (run) => runLink(run.id, run.org),
  State: (run) => badge(run.state),
  Agent: (run) => `${run.org}/${run.specialist}`,
  For: (run) => run.onBehalfOf,
  Labels: (run) => [tags(run.labels), run.sandboxMode === "danger-full-access" && badge(run.sandboxMode)],
  Ops: (run) => count(run.ops),
  Started: (run) => ago(run.claimedAt),
  Took: (run) => between(run.claimedAt, run.endedAt),
};

export function runsPage(page) {
  const { org, state, search } = page.query;
  const none = empty(search || state ? "No run matches." : "No runs yet.");
  const fetchPage = (cursor) => get("/v1/runs", { org, state, search, cursor, limit: 50 });
  return [
    header("Runs", "Each is one agent's work under one manifest."),
    h(
      "div.row",
      searchForm(page, { search: "Run id, correlation id, label or person" }),
      tabs(page, "state", STATES),
    ),
    card(
      undefined,
      loaded(() => pagedTable(runColumns, fetchPage, "runs", none)),
    ),
  ];
}
