// What ended in a way that a person must settle.
import { getAll, holds, post } from "../lib/api.js";
import { h, route } from "../lib/dom.js";
import { ago, count, words } from "../lib/format.js";
import {
  action,
  auditKeys,
  badge,
  card,
  empty,
  header,
  link,
  loaded,
  pagedTable,
  runLink,
  searchForm,
  tabs,
  toast,
} from "../lib/widgets.js";
import { resolveActions } from "./op.js";

const PAGE = 20;
const folded = (text) => text.normalize("NFKC").toUpperCase();
const valuesOf = (value) => (typeof value === "object" ? Object.values(value).flatMap(valuesOf) : [value]);

/** The gateway lists one org after another, so the rows of all orgs are searched and put in order here. */
async function shown({ query: { search = "", order }, place }, { member, rows, time, columns, none }) {
  const terms = folded(search).split(" ");
  const found = rows
    .filter((row) => {
      const text = folded(valuesOf(row).join("\n"));
      return terms.every((term) => text.includes(term));
    })
    .sort((left, right) => left[time].localeCompare(right[time]));
  if (order === "newest") found.reverse();
  const slice = (start = 0) => ({
    [member]: found.slice(start, start + PAGE),
    nextCursor: start + PAGE < found.length && start + PAGE,
  });
  return [
    found.length > 0 && h("p.muted", search && `${count(found.length)} of `, `${count(rows.length)} in all`),
    await pagedTable(columns, slice, member, empty(rows.length ? "Nothing matches." : none), place),
  ];
}

async function letters(page, reload) {
  const { org, state } = page.query;
  const settle = (letter, verb) => async () => {
    const { retryRunId } = await post(route`/v1/dead-letters/${letter.runId}/${verb}`, { org: letter.org });
    toast(retryRunId ? `Run ${retryRunId} waits for a runner to resume it.` : "Dismissed.");
    await reload();
  };
  const buttons = (letter) => [
    action("Retry", settle(letter, "retry"), "small"),
    action("Dismiss", settle(letter, "dismiss"), "small"),
  ];
  const columns = {
    Run: (letter) => runLink(letter.runId, letter.org),
    Agent: (letter) => `${letter.org}/${letter.specialist}`,
    Reason: (letter) => words(letter.reason),
    When: (letter) => ago(letter.createdAt),
    State: (letter) => [badge(letter.state), " ", runLink(letter.retryRunId, letter.org)],
    " ": (letter) =>
      h("div.row.end", letter.state === "open" && holds(["ops"], letter.org) && buttons(letter)),
  };
  const rows = await getAll("/v1/dead-letters", "deadLetters", { org, state });
  return shown(page, { member: "deadLetters", rows, time: "createdAt", columns, none: "No dead letters." });
}

async function unknowns(page, reload) {
  const columns = {
    Op: (op) =>
      link(route`/runs/${op.runId}`, { org: op.org, op: op.id }, op.tool ?? op.op, " ", h("code", op.id)),
    Keys: auditKeys,
    Org: (op) => op.org,
    When: (op) => ago(op.endedAt),
    " ": (op) => resolveActions(op, op.org, reload),
  };
  const rows = await getAll("/v1/unresolved-ops", "ops", { org: page.query.org });
  return shown(page, { member: "ops", rows, time: "endedAt", columns, none: "Every outcome is known." });
}

export function deadLettersPage(page) {
  const states = tabs(page, "state", { open: "Open", retried: "Retried", dismissed: "Dismissed" });
  return [
    header("Dead letters", "What a person must settle."),
    h(
      "div.row",
      searchForm(page, { search: "Run, op, agent or audit key" }),
      tabs(page, "order", { oldest: "Oldest first", newest: "Newest first" }),
    ),
    (page.query.state ?? "open") === "open" &&
      card(
        "Ops that may or may not have happened",
        loaded((reload) => unknowns(page, reload)),
      ),
    card(
      undefined,
      h("div.row", h("h2.grow.fixed", "Runs that outlived their manifest"), states),
      loaded((reload) => letters(page, reload)),
    ),
  ];
}
