// One op, opened in a run's timeline.
import { get, holds, post } from "../lib/api.js";
import { fill, h, route, sleep } from "../lib/dom.js";
import { artifactColumns, download, mayRead, preview, resultImage } from "../lib/files.js";
import { count, hash, size, words } from "../lib/format.js";
import { jsonBlock } from "../lib/json.js";
import { readableView } from "../lib/readable.js";
import { action, auditKeys, badge, code, confirm, facts, fold, link, note, table } from "../lib/widgets.js";

const BLOCKS_SHOWN = 50;

const opPath = (op) => route`/v1/runs/${op.runId}/ops/${op.id}`;

const isFromProgram = (result) => result.exitCode !== undefined || result.stdout !== undefined;

function answerView({ text, toolCalls }) {
  return [
    h("h3", "The model's answer"),
    text && code(text),
    toolCalls.map((call) => [h("p", "It asked for ", h("code", call.name)), code(call.arguments)]),
  ];
}

/** A link is the server's word, so it is shown and never followed. */
function blockView(block) {
  if (typeof block?.text === "string") return code(block.text);
  if (block?.type === "image") return resultImage(block, "An image that the tool gave");
  const { uri, mimeType, text } = block?.resource ?? block ?? {};
  const about = [block?.type, uri, mimeType].filter((word) => typeof word === "string").join(" · ");
  return [h("p.muted", about), typeof text === "string" && code(text)];
}

function contentView(result) {
  return [
    h("h3", "Result"),
    result.isError && note("bad", "The tool reported an error."),
    result.content.slice(0, BLOCKS_SHOWN).map(blockView),
    (result.bodyTruncated || result.content.length > BLOCKS_SHOWN) && h("p.muted", "This is only its start."),
    fold("The whole result", () => jsonBlock(result)),
  ];
}

function resultView(result, part) {
  if (Array.isArray(result.content) && result.isError !== undefined) return contentView(result);
  if (part === "model_call" && result.answer)
    return [answerView(result.answer), fold("The whole result", () => jsonBlock(result))];
  if (!isFromProgram(result)) return [h("h3", "Result"), jsonBlock(result)];
  const { value, error, images } = result;
  const stream = (name) =>
    result[name] && [
      h("h3", name, result[`${name}Truncated`] && " (cut; the whole is an artifact)"),
      code(result[name]),
    ];
  const refusals = (result.violations ?? []).map((found) =>
    note("warn", `Refused ${found.kind} `, h("code", found.name), " ", found.message),
  );
  return [
    stream("stdout"),
    stream("stderr"),
    !result.stdout && !result.stderr && !value && !error && h("p.muted", "It printed nothing."),
    value && [h("h3", "Value"), code(String(value))],
    error && [h("h3", "Error"), code(String(error.traceback))],
    Array.isArray(images) && images.map((image) => resultImage(image)),
    result.running && h("p.muted", "The process was still running."),
    refusals,
  ];
}

/** After a cut it asks again from the last piece that it has, so nothing is lost or repeated. */
function liveOutput(op, org, signal) {
  const [output, state] = [code(""), h("span")];
  async function follow() {
    for (let after = 0, done = false; !done && !signal.aborted;) {
      try {
        const reply = await get(
          `${opPath(op)}/output`,
          { org, after, waitMs: state.firstChild ? 0 : 20e3 },
          signal,
        );
        const atEnd = output.scrollTop + output.clientHeight >= output.scrollHeight - 4;
        output.append(...reply.chunks.map((chunk) => h("span", chunk.text)));
        if (atEnd) output.scrollTop = output.scrollHeight;
        [after, done] = [reply.chunks.at(-1)?.sequence ?? after, reply.done || !output.isConnected];
        fill(state);
      } catch (error) {
        done = error.status >= 400 && error.status < 500 && error.status !== 429;
        fill(state, done ? badge("failed", error.message) : badge("pending", "reconnecting"));
        await sleep(1000);
      }
    }
  }
  follow();
  return [h("h3", "Output so far ", state), output];
}

function requestView({ request, readable, part }) {
  if (!readable && part === "model_call") return fold("The exact request", () => jsonBlock(request));
  if (!readable) return typeof request === "string" ? code(request) : jsonBlock(request);
  return [readableView(readable), fold("The exact request", () => jsonBlock(request))];
}

function evidenceView(evidence) {
  const { observed, limits, cleanup } = evidence;
  const clean = Object.entries(cleanup).every(([name, done]) => done || name === "cgroupKilled");
  return [
    h("h3", "Confinement, as observed"),
    facts({
      Backend: evidence.sandboxBackend,
      Namespaces: observed.namespaces.join(", "),
      Seccomp: observed.seccomp,
      Landlock: evidence.landlock.enforced ? "enforced" : "not enforced",
      Memory: `${size(limits.memoryMaxBytes)} (${limits.enforcedBy.memory})`,
      Program: hash(evidence.executableHash),
      Image: hash(evidence.image),
      Cleanup: evidence.sessionOpen
        ? "when the session closes"
        : badge(clean ? "ok" : "failed", clean ? "nothing remains" : "incomplete"),
    }),
    fold("All the evidence", () => jsonBlock(evidence)),
  ];
}

export function resolveActions(op, org, resolved) {
  const resolve = (outcome) => async () => {
    const title = `Record that it ${words(outcome)}?`;
    const answer = await confirm({
      title,
      text: [
        h("span.review", h("strong", op.tool ?? op.op), h("code", op.id), auditKeys(op)),
        "Check with the vendor first. This goes in the ledger.",
      ],
      verb: "Record",
      style: "primary",
      askComment: true,
    });
    if (!answer) return;
    await post(`${opPath(op)}/resolve`, { org }, { outcome, ...answer });
    resolved();
  };
  const buttons = ["happened", "did_not_happen"].map((outcome) =>
    action(`It ${words(outcome)}`, resolve(outcome), "small"),
  );
  return holds(["ops", "expert"], org) && h("div.row", buttons);
}

export async function opView(summary, org, signal, reload) {
  const op = await get(opPath(summary), { org, readable: true });
  const artifacts = op.artifacts ?? [];
  const { resolution } = op;
  const opLink = (id) => link(route`/runs/${op.runId}`, { org, op: id }, h("code", id));
  return [
    op.message && note(op.reason && !resolution ? "bad" : "plain", op.message),
    op.withheld && note("plain", "Your role may not read this op's request and result."),
    resolution &&
      note(
        "plain",
        `${resolution.resolvedBy} recorded that it ${words(resolution.outcome)}. `,
        resolution.comment,
      ),
    op.reason === "outcome_unknown" && !resolution && resolveActions(op, org, reload),
    facts({
      Op: opLink(op.id),
      Decision: badge(op.decision),
      Rule: op.ruleId && h("code", op.ruleId),
      Approval: op.approvalId && link(route`/approvals/${op.approvalId}`, { org }, "See the approval"),
      Comment: op.approvalComment,
      "Exit code": op.result?.exitCode,
      "Tokens in": op.inputTokens && count(op.inputTokens),
      "Tokens out": op.outputTokens && count(op.outputTokens),
      Attempt: op.attempt > 1 && op.attempt,
      "Called from": op.parentOpId && opLink(op.parentOpId),
      Proof:
        op.endedAt && download("Download receipt", `${opPath(op)}/receipt`, { org }, `receipt-${op.id}.json`),
    }),
    op.request && [h("h3", "Request"), requestView(op)],
    op.result && resultView(op.result, op.part),
    op.status === "running" &&
      (op.request?.args?.argv || ["exec_code", "tool_call"].includes(op.op)) &&
      liveOutput(op, org, signal),
    artifacts
      .filter((artifact) => artifact.kind === "screenshot" && mayRead(artifact, org))
      .map((shot) => preview(shot, org)),
    artifacts.length > 0 && [h("h3", "Artifacts"), table(artifactColumns(org), artifacts)],
    op.evidence && evidenceView(op.evidence),
  ];
}
