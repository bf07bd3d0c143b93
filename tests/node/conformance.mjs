// The client scenarios of MCP's conformance suite, played by the real product: `tool import`, `apply` and `run`.
//
// The suite starts each scenario's servers and then a client's command. That command only hands the scenario to this
// process, where `play` acts as the operator and the agent, in an org of its own.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import http from "node:http";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";

import { here, program } from "./deployment.mjs";

export const skip = Number.parseInt(process.versions.node) < 22 && "needs Node 22";

export const starter = {
  "manifest.json": {
    runnerVersion: "1.0.0",
    environment: "development",
    eventSchemaVersion: "v1",
    sandboxModes: ["read-only"],
    maxRuntimeMs: 3600000,
    maxOutputBytes: 65536,
    allowedOps: ["tool_call"],
  },
  "policy.json": { rules: [{ id: "all", effect: "allow", when: {} }] },
};

const CLIENT = `#!/bin/sh
printf '%s\\n%s\\n%s' "$MCP_CONFORMANCE_SCENARIO" "$1" "$MCP_CONFORMANCE_CONTEXT" |
    curl --silent --fail --noproxy '*' --data-binary @- "$PLAYER"
`;

function operator(deployment, folder, org) {
  for (const [name, content] of Object.entries(starter)) {
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, name), JSON.stringify(content));
  }
  const env = { ...deployment.env, CAPGATE_ORG: org };
  /** Runs the command to its end: {code, lines, errors}. */
  const capgate = (args, input = "") =>
    new Promise((resolve) => {
      const child = execFile(program, [...args, "--json"], { env }, (error, out, errors) => {
        const lines = out.split("\n").filter((line) => line.startsWith("{"));
        resolve({ code: error?.code ?? 0, lines: lines.map((line) => JSON.parse(line)), errors });
      });
      child.stdin.on("error", () => {}).end(input);
    });
  const must = async (args, input) => {
    const ran = await capgate(args, input);
    assert.equal(ran.code, 0, `capgate ${args.join(" ")}: ${ran.errors}`);
    return ran.lines;
  };
  return {
    org,
    folder,
    env,
    capgate,
    must,
    /** Changes a file of the config folder, as an operator would after the import. */
    edit(name, change) {
      const content = JSON.parse(readFileSync(join(folder, name), "utf8"));
      change(content);
      writeFileSync(join(folder, name), JSON.stringify(content));
    },
    /** Makes the calls, each [tool, input], in one run, and gives their result lines. */
    async call(...calls) {
      const ops = calls.map(
        ([tool, input]) => JSON.stringify({ op: "tool_call", args: { tool, input } }) + "\n",
      );
      return (await capgate(["run"], ops.join(""))).lines;
    },
  };
}

/**
 * Runs the revision's scenarios in one process of the suite. `plays` maps a scenario's name to a function of
 * {url, context, ...operator}; the others get a client that does nothing. Gives each played scenario's checks.
 */
export async function conform(deployment, revision, plays) {
  const work = mkdtempSync(join(dirname(deployment.directory), "conformance-"));
  writeFileSync(join(work, "client"), CLIENT, { mode: 0o755 });
  const failures = [];
  let turn = Promise.resolve();
  const player = http.createServer(async (request, response) => {
    const [name, url, ...rest] = (await text(request)).split("\n");
    if (!plays[name]) return response.end();
    const org = `${work.slice(-6)}-${Object.keys(plays).indexOf(name)}`.toLowerCase();
    const scene = {
      url,
      context: JSON.parse(rest.join("\n") || "{}"),
      ...operator(deployment, join(work, org), org),
    };
    turn = turn
      .then(() => plays[name](scene))
      .catch((error) => failures.push(`${name}: ${error.stack}`))
      .then(() => response.end());
  });
  player.requestTimeout = 0;
  await once(player.listen(0, "127.0.0.1"), "listening");
  const suite = join(here, "node_modules/@modelcontextprotocol/conformance/dist/index.js");
  const results = join(work, "results");
  const flags = [
    "--command",
    join(work, "client"),
    "--requirements",
    revision,
    "--timeout",
    "900000",
    "-o",
    results,
  ];
  const env = { ...process.env, PLAYER: `http://127.0.0.1:${player.address().port}` };
  const args = ["--import", join(here, "loopback.mjs"), suite, "client", ...flags];
  await new Promise((done) => execFile(process.execPath, args, { env, maxBuffer: 1 << 28 }, done));
  player.close();
  assert.deepEqual(failures, []);
  const files = readdirSync(results, { recursive: true }).filter((path) => path.endsWith("checks.json"));
  const checksOf = (name) => {
    const file = files.find((path) => path.startsWith(name) && /^-\d{4}-/.test(path.slice(name.length)));
    assert.ok(file, `the suite did not run ${name}`);
    return JSON.parse(readFileSync(join(results, file), "utf8"));
  };
  return Object.fromEntries(Object.keys(plays).map((name) => [name, checksOf(name)]));
}

/** Every scenario has a check that passed, and none that failed or warned but those named. */
export function assertConforms(checks, inapplicable = []) {
  const faults = Object.entries(checks).flatMap(([name, list]) => [
    ...(list.some((check) => check.status === "SUCCESS") ? [] : [`${name}: nothing was checked`]),
    ...list
      .filter((check) => ["FAILURE", "WARNING"].includes(check.status) && !inapplicable.includes(check.id))
      .map((check) => `${name}: ${check.id}: ${check.errorMessage ?? check.description}`),
  ]);
  assert.deepEqual(faults, []);
}
