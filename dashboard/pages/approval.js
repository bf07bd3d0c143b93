// One approval: who asks, what exactly would happen, why it was stopped, and what the run has touched.
import { get, post } from "../lib/api.js";
import { h, route } from "../lib/dom.js";
import { artifactActions, preview } from "../lib/files.js";
import { ago, count, hash, size, words } from "../lib/format.js";
import { jsonBlock } from "../lib/json.js";
import { requestView } from "../lib/requests.js";
import {
  action,
  badge,
  card,
  code,
  facts,
  fold,
  loaded,
  note,
  runLink,
  table,
  tags,
  toast,
} from "../lib/widgets.js";

function outgoing(call) {
  const headers = Object.entries(call.headers ?? {}).map(([name, value]) => `\n${name}: ${value}`);
  const body = call.body && `\n\n${call.body}`;
  return [
    code([`${call.method} ${call.url}`, headers, body]),
    call.bodyTruncated && note("warn", "The body is longer than this."),
  ];
}

function proposal(approval) {
  const { request, call, reference, screenshot, org } = approval;
  if (!request) return note("plain", "Your role may not read this request, or it has been erased.");
  return [
    call?.description && h("p", badge(call.effect), " ", call.description),
    requestView(request),
    call && [h("h3", "What would be sent"), outgoing(call)],
    screenshot &&
      preview({ kind: "The page as it stands" }, org, route`/v1/approvals/${approval.id}/screenshot`),
    reference &&
      h(
        "div.row",
        "It refers to",
        h("code", reference.path ?? reference.artifactId),
        artifactActions({ ...reference, id: reference.artifactId }, org),
      ),
    fold("The exact request", () => [jsonBlock(request), h("p.muted", h("code", approval.requestHash))]),
  ];
}

function causes({ requirements }) {
  return requirements.map((rule) => {
    const who = rule.roles?.length ? ` (${rule.roles.join(" or ")})` : "";
    const needs = `Needs ${count(rule.count ?? 1, "approver")}${who}; ${rule.approvers} so far.`;
    return h("div", h("p", rule.description), h("p.muted", "Rule ", h("code", rule.ruleId), ". ", needs));
  });
}

function touched({ runId, org, opId, runLabels, files, filesTruncated }) {
  const fileColumns = {
    File: (file) => h("code", file.path),
    Size: (file) => size(file.size),
    Hash: (file) => hash(file.contentHash),
  };
  const earlier = loaded(async () => {
    const { ops, nextCursor } = await get(route`/v1/runs/${runId}/ops`, { org, limit: 500 });
    const tally = new Map();
    for (const { id, op, tool, status } of ops) {
      const name = `${tool ?? op ?? "undecodable"}${status === "ok" ? "" : ` (${words(status)})`}`;
      if (id !== opId) tally.set(name, (tally.get(name) ?? 0) + 1);
    }
    const used = [...tally].map(([name, times]) => badge("plain", `${name} × ${times}`));
    return facts({
      Labels: runLabels.length ? tags(runLabels) : "none",
      [nextCursor ? "First 500 ops" : "Other ops"]: used.length ? used : "none",
    });
  });
  const title = `${count(files?.length ?? 0, "file")}${filesTruncated ? " and more" : ""} in its workspace`;
  return [earlier, files?.length > 0 && fold(title, () => table(fileColumns, files))];
}

function votes(approval) {
  return approval.votes.map((vote) =>
    note(
      vote.decision === "approve" ? "good" : "bad",
      h("strong", vote.person),
      ` (${vote.role}) ${vote.decision === "approve" ? "approved" : "denied"} this `,
      ago(vote.time),
      vote.comment && h("p", vote.comment),
      vote.unmatched && h("p", "This vote does not count: nothing shows that it is a different person's."),
    ),
  );
}

function ballot(approval, decided) {
  const { id, org, requestHash, canApprove, canDeny, canClear, whyNotApprove } = approval;
  if (!canApprove && !canDeny) return note("plain", "This is for someone else to decide.");
  const comment = h("input.grow", {
    "aria-label": "Comment",
    placeholder: "Comment for the agent (optional)",
    maxlength: 1000,
  });
  const clear = h("input", { type: "checkbox" });
  const cast = (verb, done) => async () => {
    const body = {
      requestHash,
      comment: comment.value || undefined,
      clear: verb === "approve" && clear.checked,
    };
    const outcome = await post(
      route`/v1/approvals/${id}/${verb}`,
      { org },
      body,
      "Your vote was not recorded.",
    );
    toast(
      outcome.state === "pending"
        ? `Recorded. It needs ${count(outcome.approversNeeded, "more approver")}.`
        : done,
    );
    decided(outcome);
  };
  return h(
    "div.card.ballot",
    whyNotApprove && note("plain", `You cannot approve this: ${whyNotApprove}.`),
    canClear && h("label.row", clear, "Do not ask again for this rule in this run"),
    h(
      "div.row",
      comment,
      canDeny && action("Deny", cast("deny", "Denied."), "danger"),
      canApprove
        ? action("Approve", cast("approve", "Approved."), "primary")
        : h("button.primary", { disabled: true }, "Approve"),
    ),
  );
}

export function approvalView(id, org, decided) {
  return loaded(async () => {
    const approval = await get(route`/v1/approvals/${id}`, { org });
    const pending = approval.state === "pending";
    const about = facts({
      Asks: `${approval.org}/${approval.specialist}`,
      "On behalf of": approval.onBehalfOf,
      Run: runLink(approval.runId, approval.org, approval.opId),
      Asked: ago(approval.createdAt),
      Expires: pending && ago(approval.expiresAt),
      "The op": !pending && badge(approval.opStatus),
    });
    return [
      card(
        undefined,
        h("div.row", h("h2.title.grow", approval.tool ?? approval.op), badge(approval.state)),
        about,
      ),
      approval.warning && note("warn", approval.warning),
      votes(approval),
      card("Why it was stopped", causes(approval)),
      card("What would happen", proposal(approval)),
      card("What the run has touched", touched(approval)),
      pending && ballot(approval, decided),
    ];
  });
}
