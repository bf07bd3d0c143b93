// From an invoice number, or another audit key, to who approved it and what exactly ran.
import { get } from "../lib/api.js";
import { h, route } from "../lib/dom.js";
import { download } from "../lib/files.js";
import { clock, hash } from "../lib/format.js";
import { personOf } from "../lib/readable.js";
import {
  auditKeys,
  badge,
  card,
  empty,
  endingBadge,
  facts,
  header,
  loaded,
  note,
  runLink,
  searchForm,
} from "../lib/widgets.js";

const person = ({ name, role }) => h("div", `${name} (${role})`);

function story(op) {
  const { org, runId, opId } = op;
  const receipt = download(
    "Download receipt",
    route`/v1/runs/${runId}/ops/${opId}/receipt`,
    { org },
    `receipt-${opId}.json`,
  );
  const cleared = op.clearedWith?.flatMap(({ approvers }) => approvers.map(person));
  return card(
    undefined,
    h(
      "div.row",
      h("h2.title.grow.fixed", op.tool ?? op.op),
      endingBadge(op.ending) ?? badge("pending", "not ended"),
      op.endedAt && receipt,
    ),
    facts({
      Keys: auditKeys(op),
      Asked: clock(op.requestedAt),
      By: `${org}/${op.specialist}`,
      "On behalf of": personOf(op),
      Rule: op.ruleId && h("code", op.ruleId),
      "Approved by": op.approvedBy?.map(person),
      "Rule cleared earlier by": cleared,
      "Denied by": op.deniedBy && person(op.deniedBy),
      Reason: op.reason && h("code", op.reason),
      "Resolved by": op.resolution && [`${op.resolution.resolvedBy}, `, clock(op.resolution.resolvedAt)],
      "Runner build": hash(op.runnerHash),
      "Tool definition": hash(op.toolHash),
      "Request and result": runLink(runId, org, opId),
    }),
  );
}

export function auditPage(page) {
  const { org, value } = page.query;
  const results = async () => {
    const { matches, truncated } = await get("/v1/audit", { org, value });
    if (!matches.length) return card(undefined, empty("No op carried that value.", "It must match exactly."));
    return [matches.map(story), truncated && note("plain", "Only the newest matches are shown.")];
  };
  return [
    header("Audit", "Who approved it, and what exactly ran."),
    searchForm(page, { value: "An invoice number, a customer id…" }, "Find"),
    value
      ? loaded(results)
      : card(undefined, empty("Search by a value that a tool declares in its auditKeys.")),
  ];
}
