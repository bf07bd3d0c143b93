// Manifests, builds and runners, and revoking them.
import { get, getAll, holds, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, hash } from "../lib/format.js";
import {
  action,
  badge,
  card,
  confirm,
  empty,
  header,
  loaded,
  pagedTable,
  table,
  toast,
} from "../lib/widgets.js";

const WEEK = 7 * 86400e3;

/** It is expiring in the last quarter of its life, or its last week if that is shorter. */
export function manifestState({ revoked, createdAt, expiresAt }) {
  const left = Date.parse(expiresAt) - Date.now();
  if (revoked || left <= 0) return revoked ? "revoked" : "expired";
  return left < Math.min(WEEK, (Date.parse(expiresAt) - Date.parse(createdAt)) / 4) ? "expiring" : "current";
}

function revoker(kind, member, reload) {
  const revoke = async (row) => {
    const text = [
      h("code", row[member]),
      " stops working at once and for ever, and its running sandboxes are killed.",
    ];
    const answer = await confirm({ title: `Revoke this ${kind}?`, text, verb: "Revoke", askComment: true });
    if (!answer) return;
    await post("/v1/revocations", { org: row.org }, { kind, subject: row[member], ...answer });
    toast("Revoked.");
    reload();
  };
  return (row) =>
    h(
      "div.row.end",
      !row.revoked && holds(["ops"], row.org) && action("Revoke", () => revoke(row), "small.danger"),
    );
}

const Agent = (row) => `${row.org}/${row.specialist}`;

async function manifests(org, reload) {
  const rows = await getAll("/v1/manifests", "manifests", { org });
  rows.sort((left, right) => left.expiresAt.localeCompare(right.expiresAt));
  const columns = {
    Agent,
    State: (row) => badge(manifestState(row)),
    Expires: (row) => ago(row.expiresAt),
    Manifest: (row) => hash(row.manifestHash),
    Policy: (row) => hash(row.policyHash),
    "Published by": (row) => row.publishedBy,
    " ": revoker("manifest", "manifestHash", reload),
  };
  return table(columns, rows, empty("Nothing is published.", ["Run ", h("code", "capgate apply FOLDER")]));
}

function builds(org, reload) {
  const columns = {
    Agent,
    Build: (row) => [h("code", row.name), " ", row.revoked && badge("revoked")],
    Built: (row) => ago(row.createdAt),
    " ": revoker("build", "runnerHash", reload),
  };
  return pagedTable(columns, (cursor) => get("/v1/builds", { org, cursor }), "builds", empty("No builds."));
}

function runners(org, reload) {
  const columns = {
    Agent,
    Runner: (row) => [h("code", row.id), " ", row.revoked && badge("revoked")],
    "Bound to": (row) => row.onBehalfOf,
    Build: (row) => hash(row.runnerHash),
    Manifest: (row) => hash(row.manifestHash),
    Registered: (row) => ago(row.registeredAt) ?? "never",
    " ": revoker("certificate", "id", reload),
  };
  return pagedTable(
    columns,
    (cursor) => get("/v1/runners", { org, cursor, limit: 25 }),
    "runners",
    empty("No runner has enrolled."),
  );
}

export function runnersPage({ query: { org } }) {
  const section = (title, load) =>
    card(
      title,
      loaded((reload) => load(org, reload)),
    );
  return [
    header("Runners", "What may ask for ops, and until when."),
    section("Manifests, soonest to expire first", manifests),
    holds(["ops", "auditor"], org) && [section("Builds", builds), section("Runners", runners)],
  ];
}
