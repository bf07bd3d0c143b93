// What needs a person now, and how the deployment is doing.
import { get, getAll, me } from "../lib/api.js";
import { barList, columnPlot, linePlot } from "../lib/charts.js";
import { h, withQuery } from "../lib/dom.js";
import { ago, count, duration } from "../lib/format.js";
import { badge, card, empty, header, keepFresh, link, loaded, note, table, tabs } from "../lib/widgets.js";
import { manifestState } from "./runners.js";
import { runColumns } from "./runs.js";

const OPS = [
  { name: "Ops", style: "first", value: (period) => period.ops },
  { name: "Denied", style: "alarm", value: (period) => period.denied },
];
const LATENCY = [
  { name: "95th percentile", style: "second", value: (period) => period.p95Ms },
  { name: "Median", style: "first", value: (period) => period.medianMs },
];

function figure(name, value, remark, href) {
  return h("a.card.figure", { href }, h("span.muted", name), h("strong", value), h("span.muted", remark));
}

const percent = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 2 });

function figures(totals, pending, org) {
  const share = totals.ops ? `${percent.format(totals.denied / totals.ops)} of ops` : "of no ops";
  const waiting = count(pending.approvals.length) + (pending.nextCursor ? "+" : "");
  const oldest = pending.approvals[0] ? ["oldest asked ", ago(pending.approvals[0].createdAt)] : "all clear";
  const timed = totals.medianMs !== undefined;
  const runs = withQuery("#/runs", { org });
  return h(
    "div.figures",
    figure("Ops", count(totals.ops), "decided and recorded", runs),
    figure("Denied", count(totals.denied), share, withQuery("#/events", { org, type: "capability.denied" })),
    figure("Waiting for a person", waiting, oldest, withQuery("#/approvals", { org })),
    figure(
      "Median latency",
      timed ? duration(totals.medianMs) : "–",
      timed ? `95% within ${duration(totals.p95Ms)}` : "no op has run",
      runs,
    ),
  );
}

function expiryNote(manifests, org) {
  const ending = manifests.filter((manifest) => manifestState(manifest) !== "current");
  const rows = ending
    .slice(0, 3)
    .map((manifest) => [badge(manifestState(manifest)), ` ${manifest.org}/${manifest.specialist} `]);
  return (
    ending.length > 0 &&
    note("warn", `${count(ending.length, "manifest")} to renew: `, rows, link("/runners", { org }, "See all"))
  );
}

function denials(byReason, org) {
  const rows = Object.entries(byReason)
    .sort(([, left], [, right]) => right - left)
    .map(([reason, number]) => [link("/events", { org, reason }, h("code", reason)), number]);
  return rows.length ? barList(rows, count) : empty("Nothing was denied.");
}

export function overviewPage(page) {
  const { org, range } = page.query;
  const content = loaded(async () => {
    const [totals, pending, manifests, { runs }] = await Promise.all([
      get("/v1/overview", { org, range }),
      get("/v1/approvals", { org }),
      getAll("/v1/manifests", "manifests", { org }),
      get("/v1/runs", { org, limit: 5 }),
    ]);
    const { Run, State, Ops, Started } = runColumns;
    const noRuns = empty("No runs yet.", ["Try ", h("code", "capgate exec -- /usr/bin/echo hello")]);
    return [
      expiryNote(manifests, org),
      figures(totals, pending, org),
      h(
        "div.pair",
        card("Ops", columnPlot("Ops over time", totals.periods, OPS, count)),
        card("Latency", linePlot("Latency over time", totals.periods, LATENCY, duration)),
        card("Denials by reason", denials(totals.denials, org)),
        card("Latest runs", table({ Run, State, Ops, Started }, runs, noRuns)),
      ),
    ];
  });
  keepFresh(page.signal, 10e3, content);
  const scope = org ?? (me.orgs.length === 1 ? me.orgs[0].org : "all your orgs");
  return [
    header(
      "Overview",
      `What agents did in ${scope}.`,
      tabs(page, "range", { hour: "Hour", day: "Day", week: "Week" }),
    ),
    content,
  ];
}
