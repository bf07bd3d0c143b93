// A run and its timeline, kept up to date while it is open.
import { get, holds, post } from "../lib/api.js";
import { fill, h, route } from "../lib/dom.js";
import { artifactColumns } from "../lib/files.js";
import { ago, between, clock, count, hash } from "../lib/format.js";
import {
  action,
  badge,
  card,
  confirm,
  empty,
  facts,
  fold,
  header,
  link,
  loaded,
  note,
  pagedTable,
  repeat,
  runLink,
  tags,
} from "../lib/widgets.js";
import { opView } from "./op.js";
const PAGE = 200;

function about(run) {
  return facts({
    State: [badge(run.state), run.reason && [" ", h("code", run.reason)]],
    Agent: `${run.org}/${run.specialist}`,
    "On behalf of": run.onBehalfOf,
    Correlation: run.correlationId,
    Labels: tags(run.labels),
    Sandbox: badge(run.sandboxMode),
    Started: ago(run.claimedAt),
    Took: between(run.claimedAt, run.endedAt),
    "Started from": runLink(run.fromRun, run.org),
    "Runner build": hash(run.runnerHash),
    Manifest: hash(run.manifestHash),
    Policy: hash(run.policyHash),
  });
}

function step(op, org, signal, open) {
  const summary = [
    h("span.muted.number", op.number),
    h("strong.clip", op.tool ?? op.op ?? "undecodable request"),
    h(
      "span.grow.clip.muted",
      op.reason ? h("code", op.reason) : op.ruleId && ["rule ", h("code", op.ruleId)],
    ),
    h("span.muted.roomy", between(op.startedAt, op.endedAt)),
    h("span.muted.roomy", clock(op.createdAt)),
    badge(op.status, op.waitingFor && `waiting for a ${op.waitingFor}`),
  ];
  const element = fold(summary, (reload) => opView(op, org, signal, reload), open);
  element.classList.add("step");
  return element;
}

/** Redraws only the steps whose status has changed, so that what a person has opened stays open. */
class Timeline {
  steps = new Map();
  pages = 1;
  list = h("div", empty("No ops yet."));
  footer = h("div");
  element = h("div.stack", this.list, this.footer);

  constructor(page, path, org) {
    Object.assign(this, { page, path, org });
  }

  show(op) {
    const known = this.steps.get(op.id);
    if (known?.status === op.status && known.waitingFor === op.waitingFor) return;
    const element = step(
      op,
      this.org,
      this.page.signal,
      known ? known.element.open : op.id === this.page.query.op,
    );
    if (!this.steps.size) fill(this.list);
    if (known) known.element.replaceWith(element);
    else this.list.append(element);
    this.steps.set(op.id, { status: op.status, waitingFor: op.waitingFor, element });
  }

  async refresh() {
    const wanted = this.page.query.op;
    let cursor;
    let read = 0;
    do {
      const reply = await get(`${this.path}/ops`, { org: this.org, cursor, limit: PAGE });
      for (const op of reply.ops) this.show(op);
      cursor = reply.nextCursor;
    } while (cursor && (++read < this.pages || (wanted && !this.steps.has(wanted))));
    const more = () => {
      this.pages = read + 1;
      return this.refresh();
    };
    fill(this.footer, cursor && action("Show more", more));
  }
}

export function runPage(page) {
  const [id] = page.parameters;
  const path = route`/v1/runs/${id}`;
  const org = page.query.org;
  const timeline = new Timeline(page, path, org);
  const controls = h("div.row");
  const fetchArtifacts = (cursor) => get("/v1/artifacts", { org, runId: id, cursor });
  const artifacts = loaded(() =>
    pagedTable(artifactColumns(org), fetchArtifacts, "artifacts", empty("No artifacts.")),
  );
  let seen;

  async function cancel() {
    if (
      !(await confirm({
        title: "Cancel this run?",
        text: "Its running ops are stopped and its approvals voided.",
        verb: "Cancel run",
      }))
    )
      return;
    await post(`${path}/cancel`, { org });
    await summary.reload();
  }
  const summary = loaded(async () => {
    const run = await get(path, { org });
    await timeline.refresh();
    if (seen && seen.workspace.version !== run.workspace.version) artifacts.reload();
    if (seen?.state !== run.state) {
      const cancellable = !run.endedAt && holds(["ops"], run.org);
      fill(
        controls,
        link("/events", { org: run.org, runId: id }, "Events"),
        cancellable && action("Cancel run", cancel, "danger"),
      );
    }
    seen = run;
    return [
      card(undefined, about(run)),
      run.pendingApprovals > 0 &&
        note(
          "warn",
          `Paused for ${count(run.pendingApprovals, "approval")}. `,
          link("/approvals", { org }, "Review"),
        ),
    ];
  });
  repeat(page.signal, 1500, () => seen && (!seen.endedAt || seen.openOps > 0) && summary.reload());
  return [
    header(h("code", id), link("/runs", {}, "← All runs"), controls),
    summary,
    card("Timeline", timeline.element),
    card("Artifacts", artifacts),
  ];
}
