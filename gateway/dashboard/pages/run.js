// A run: what it is, its timeline and its artifacts, kept up to date while the page is open.
import { get, holds, post } from "../lib/api.js";
import { h, inUse, refill, route } from "../lib/dom.js";
import { artifactColumns } from "../lib/files.js";
import { ago, between, count, hash } from "../lib/format.js";
import { backLink } from "../lib/places.js";
import { personOf } from "../lib/readable.js";
import {
  action,
  badge,
  card,
  confirm,
  empty,
  facts,
  header,
  link,
  loaded,
  note,
  pagedTable,
  repeat,
  runLink,
  tabs,
  tags,
} from "../lib/widgets.js";
import { sessionsOfRun } from "./sessions.js";
import { Timeline } from "./timeline.js";

function tokens({ input, output, chain, max } = {}) {
  const budget = max && `${count(chain)} of ${count(max)} tokens, over its chain of runs`;
  return {
    "Model tokens": input + output > 0 && `${count(input)} in, ${count(output)} out`,
    "Model budget": budget,
  };
}

function about(run) {
  return facts({
    State: [badge(run.state), run.reason && [" ", h("code", run.reason)]],
    Agent: `${run.org}/${run.specialist}`,
    "On behalf of": personOf(run),
    Correlation: run.correlationId,
    Sandbox: badge(run.sandboxMode),
    Started: ago(run.claimedAt),
    "Started from": runLink(run.fromRun, run.org),
    "Runner build": hash(run.runnerHash),
    Manifest: hash(run.manifestHash),
    Policy: hash(run.policyHash),
    Labels: tags(run.labels),
    Took: between(run.claimedAt, run.endedAt),
    ...tokens(run.modelTokens),
  });
}

function pauseNote({ pendingApprovals, org }) {
  const review = link("/approvals", { org }, "Review");
  return pendingApprovals > 0 && note("warn", `Paused for ${count(pendingApprovals, "approval")}. `, review);
}

function endingTabs(page, { ops, endings }) {
  return tabs({ ...page, query: { ...page.query, op: undefined } }, "ending", {
    "": `All ${count(ops)}`,
    denied: `Denied ${count(endings.denied)}`,
    failed: `Failed ${count(endings.failed)}`,
    unknown: `Unknown ${count(endings.unknown)}`,
  });
}

function upkeepSwitch({ path, query }) {
  const upkeep = query.upkeep ? undefined : "shown";
  return link(path, { ...query, upkeep }, `${upkeep ? "Show" : "Hide"} housekeeping steps`);
}

function artifactTable({ parameters: [runId], query: { org }, place }) {
  const { " ": actions, ...columns } = artifactColumns(org);
  const madeBy = ({ opId }) =>
    opId ? link(route`/runs/${runId}`, { org, op: opId }, "See the op") : "Upload";
  const fetchPage = (cursor) => get("/v1/artifacts", { org, runId, cursor });
  return loaded(() =>
    pagedTable(
      { ...columns, From: madeBy, " ": actions },
      fetchPage,
      "artifacts",
      empty("No artifacts."),
      place,
    ),
  );
}

function cancelButton(path, org) {
  const cancel = async () => {
    const text = "Its running ops are stopped and its approvals voided.";
    if (await confirm({ title: "Cancel this run?", text, verb: "Cancel run" }))
      await post(`${path}/cancel`, { org });
  };
  return action("Cancel run", cancel, "danger");
}

/** Changes whenever the run may have gained an artifact, or another version of one. */
const progress = (run) =>
  [run.ops, run.openOps, run.pendingApprovals, run.workspace.version, run.state].join();
const isSettled = (run) => run.endedAt && !run.openOps && !run.endings.unknown;

async function story(page, path, controls) {
  const { query, signal } = page;
  const timeline = new Timeline(page, path);
  const [details, pause, filters] = [h("dl.facts"), h("div"), h("div.row")];
  let run;

  async function refresh() {
    const latest = await get(path, { org: query.org }, signal);
    await timeline.refresh();
    run = latest;
    refill(details, [...about(run).children]);
    refill(pause, [pauseNote(run)]);
    refill(filters, [timeline.hasAgent && upkeepSwitch(page), endingTabs(page, run)]);
  }

  await refresh();
  const artifacts = artifactTable(page);
  let listed = progress(run);
  const cancel = !run.endedAt && holds(["ops", "expert"], run.org) && cancelButton(path, run.org);
  controls.append(link("/events", { org: run.org, runId: run.id }, "Events"), cancel || "");
  repeat(signal, 1000, async () => {
    // The frame says when the gateway cannot be reached; what is on the page stays.
    if (
      !isSettled(run) &&
      !(await refresh().then(
        () => true,
        () => false,
      ))
    )
      return;
    timeline.reloadOutdated();
    if (cancel && run.endedAt) cancel.remove();
    if (listed === progress(run) || inUse(artifacts)) return;
    listed = progress(run);
    await artifacts.reload();
  });
  requestAnimationFrame(() => timeline.reveal());
  return [
    card(undefined, details),
    pause,
    !run.endedAt && sessionsOfRun(run, signal),
    card(undefined, h("div.row", h("h2.grow.fixed", "Timeline"), filters), timeline.element),
    card("Artifacts", artifacts),
  ];
}

export function runPage(page) {
  const [id] = page.parameters;
  const controls = h("div.row");
  return [
    header(h("code", id), backLink("runs", "← All runs"), controls),
    loaded(() => story(page, route`/v1/runs/${id}`, controls)),
  ];
}
