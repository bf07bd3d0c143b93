// One approval: what exactly would happen, who asks, why it was stopped, and what the run has touched.
import { get } from "../lib/api.js";
import { fill, h, redraw, route } from "../lib/dom.js";
import { download, preview } from "../lib/files.js";
import { ago, count, hash, size } from "../lib/format.js";
import { jsonBlock } from "../lib/json.js";
import { askerOf, readableView, sentenceOf } from "../lib/readable.js";
import {
  badge,
  card,
  code,
  endingBadge,
  facts,
  failure,
  fold,
  link,
  loaded,
  note,
  repeat,
  runLink,
  table,
  tags,
} from "../lib/widgets.js";
import { Ballot } from "./ballot.js";

const FILES_OPENED = 3;
const UNFINISHED = ["awaiting_approval", "queued", "running"];

function outgoing(call) {
  const headers = Object.entries(call.headers ?? {}).map(([name, value]) => `\n${name}: ${value}`);
  const body = call.body && `\n\n${call.body}`;
  return [
    h("h3", "What would be sent"),
    code([`${call.method} ${call.url}`, headers, body]),
    call.parts && jsonBlock(call.parts),
    call.bodyTruncated && note("warn", "The body is longer than this."),
  ];
}

function proposal({ id, org, account, request, requestHash, readable, resolvedPath, call, screenshot }) {
  if (!request) return note("plain", "Your role may not read this request, or it has been erased.");
  const exact = () => [jsonBlock(request), h("p.muted", h("code", requestHash)), call && outgoing(call)];
  return [
    account && note("plain", "This uses the personal account of ", h("strong", account), "."),
    readableView(readable),
    resolvedPath && note("warn", "Its path is a link, which leads to ", h("code", resolvedPath), "."),
    call?.saveAs && h("p", "The reply is saved as ", h("code", call.saveAs), "."),
    call?.description && h("p.muted", badge(call.effect), " ", call.description),
    screenshot && preview({ kind: "The page as it stands" }, org, route`/v1/approvals/${id}/screenshot`),
    fold("The exact request", exact),
  ];
}

/** Reading a sensitive file is recorded, so only the person opens one. */
function namedFiles({
  id,
  org,
  namedFiles: files = [],
  namedFilesTruncated,
  namedLinks,
  startupFiles,
  call,
}) {
  const source = route`/v1/approvals/${id}/file`;
  const entry = (file, index) => {
    const { path, canRead } = file;
    const sensitive = file.redactionLevel === "sensitive";
    const title = [
      h("code", path),
      " ",
      h("span.muted", size(file.size)),
      " ",
      hash(file.contentHash),
      " ",
      sensitive && badge("sensitive"),
    ];
    if (!canRead) return h("p", title, " Your role may not read it.");
    const content = () => [
      preview(file, org, source, { path }),
      h("div", download("Download", source, { org, path }, path.split("/").at(-1))),
    ];
    return fold(title, content, index < FILES_OPENED && !sensitive);
  };
  const more = namedFilesTruncated && note("warn", "It may name more files than these.");
  const startup = startupFiles && note("warn", `Start-up files that may run too: ${startupFiles.join(", ")}`);
  const links =
    namedLinks && note("warn", `Links, shown as the files that they lead to: ${namedLinks.join(", ")}`);
  const content = [links, startup, ...files.map(entry), more];
  return content.some(Boolean) && card(call?.parts ? "Files that it sends" : "Files that it names", content);
}

/** What a step does depends on what the earlier ones left, in memory as in files. */
function sessionCard({ session, runId, org }) {
  if (!session) return undefined;
  const { id, network, opens, recipient, steps, stepsTruncated } = session;
  const entry = ({ opId, ending, mayStillRun, readable }) => {
    const title = [
      readable?.sentence ?? opId,
      " ",
      endingBadge(ending),
      " ",
      mayStillRun && badge("plain", "may still run"),
    ];
    return fold(title, () => [
      readable ? readableView(readable) : note("warn", "Its request is not shown here."),
      h("p", runLink(runId, org, opId)),
    ]);
  };
  return card(
    opens ? "The session that it opens" : "Earlier steps of its session",
    facts({ Session: h("code", id), Network: network }),
    recipient && fold(`The text goes to: ${recipient.sentence}`, () => readableView(recipient), true),
    stepsTruncated && note("warn", "It has had older steps than these."),
    steps.map(entry),
  );
}

function causes({ requirements }) {
  return requirements.map((rule) => {
    const who = rule.roles?.length ? ` (${rule.roles.join(" or ")})` : "";
    const needs = `Needs ${count(rule.count ?? 1, "approver")}${who}; ${rule.approvers} so far.`;
    return h("div", h("p", rule.description), h("p.muted", "Rule ", h("code", rule.ruleId), ". ", needs));
  });
}

function otherOps({ runId, org, opId, runLabels }) {
  return loaded(async () => {
    const { ops, nextCursor } = await get(route`/v1/runs/${runId}/ops`, {
      org,
      limit: 500,
      withoutUpkeep: true,
    });
    const tally = new Map();
    for (const { id, op, tool, ending } of ops) {
      const name = `${tool ?? op ?? "undecodable"}${ending.text === "ok" ? "" : ` (${ending.text})`}`;
      if (id !== opId) tally.set(name, (tally.get(name) ?? 0) + 1);
    }
    const used = [...tally].map(([name, times]) => badge("plain", `${name} × ${times}`));
    return facts({
      Labels: runLabels.length ? tags(runLabels) : "none",
      [nextCursor ? "First 500 ops" : "Other ops"]: used.length ? h("div.row", used) : "none",
    });
  });
}

function snapshot({ files, filesTruncated }) {
  const fileColumns = {
    File: (file) => h("code", file.path),
    Size: (file) => size(file.size),
    Hash: (file) => hash(file.contentHash),
  };
  const title = `${count(files?.length ?? 0, "file")}${filesTruncated ? " and more" : ""} in its workspace`;
  return files?.length > 0 && fold(title, () => table(fileColumns, files));
}

function voteNote({ person, role, decision, time, comment, counts, unmatched }) {
  const why = unmatched
    ? "nothing shows that it is a different person's"
    : "the token that cast it was revoked";
  return note(
    !counts ? "plain" : decision === "approve" ? "good" : "bad",
    h(
      counts ? "span" : "s",
      h("strong", person),
      ` (${role}) ${decision === "approve" ? "approved" : "denied"} this `,
      ago(time),
    ),
    comment && h("p", comment),
    !counts && h("p", `This vote does not count: ${why}.`),
  );
}

function standing({ state, opStatus, opEnding, approversNeeded, othersDecide, warning, votes }) {
  const begun = state === "pending" && votes.length > 0;
  return [
    h(
      "div.row",
      badge(state),
      begun && `It needs ${count(approversNeeded, "more approver")}.`,
      state === "approved" && [h("span.muted", "The op:"), endingBadge(opEnding) ?? badge(opStatus)],
    ),
    warning && note("warn", warning),
    votes.map(voteNote),
    othersDecide && note("plain", "This is for someone else to decide."),
  ];
}

function about({ runId, org, opId, createdAt, expiresAt, state }) {
  return facts({
    Run: runLink(runId, org, opId),
    Asked: ago(createdAt),
    Expires: state === "pending" && ago(expiresAt),
  });
}

function unknownNote({ runId, org, opId }) {
  const record = link(route`/runs/${runId}`, { org, op: opId }, "record what happened");
  return note("warn", "This may or may not have happened. Check with the vendor, then ", record, ".");
}

/** The request never changes and is drawn once. How it stands is followed until its op has ended. */
export function approvalView(id, org, signal) {
  const [status, rules, others, trouble] = [h("div"), h("div"), h("div"), h("div")];
  const ballot = new Ballot(id, refresh);
  let latest;
  let asked = 0;

  function show(approval) {
    const { state, opStatus, opEnding, approversNeeded, warning, votes, requirements } = (latest = approval);
    const othersDecide = state === "pending" && !approval.canApprove && !approval.canDeny;
    const stands = { state, opStatus, opEnding, approversNeeded, othersDecide, warning, votes };
    redraw(status, stands, () => [standing(stands), opEnding?.kind === "unknown" && unknownNote(approval)]);
    redraw(rules, { state, requirements }, () => [causes(approval), about(approval)]);
    redraw(others, { opStatus }, () => otherOps(approval));
    ballot.update(approval);
  }

  async function refresh() {
    const turn = ++asked;
    try {
      const { approvals } = await get("/v1/approvals", { id, org: latest.org, state: "all" }, signal);
      // How the op ended is among the details, whose reading may be recorded, so they are read just once more.
      const ended = approvals[0].state === "approved" && !UNFINISHED.includes(approvals[0].opStatus);
      const approval = ended
        ? await get(route`/v1/approvals/${id}`, { org: latest.org }, signal)
        : approvals[0];
      fill(trouble);
      if (turn === asked) show(approval);
    } catch (error) {
      fill(trouble, failure({ message: `${error.message} This may be out of date.` }));
    }
  }

  repeat(signal, 1500, () => UNFINISHED.includes(latest?.opStatus) && refresh());
  return loaded(async () => {
    const approval = await get(route`/v1/approvals/${id}`, { org }, signal);
    show(approval);
    return [
      trouble,
      card(
        undefined,
        h("div", h("h2.title", sentenceOf(approval)), h("p.muted", askerOf(approval))),
        status,
        proposal(approval),
      ),
      sessionCard(approval),
      namedFiles(approval),
      card("Why it was stopped", rules),
      card("What the run has touched", others, snapshot(approval)),
      ballot.element,
    ];
  });
}
