// The MCP server, as the official clients of both revisions and the official conformance suite meet it.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync, statSync } from "node:fs";
import http from "node:http";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";

import * as current from "@modelcontextprotocol/client";
import * as currentStdio from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import {
  awaitLine,
  eventually,
  here,
  program,
  pythonIsRunning,
  startDeployment,
  stop,
} from "./deployment.mjs";

const WEB_ORIGIN = "https://agent.example";
let vendor, deployment, server, url, token;

async function listen(handler) {
  const listener = http.createServer(handler).listen(0, "127.0.0.1");
  await once(listener, "listening");
  return listener;
}

function close(listener) {
  listener.closeAllConnections();
  listener.close();
}

describe("MCP", () => {
  before(async () => {
    vendor = await listen((request, response) =>
      response.setHeader("Content-Type", "application/json").end(`{"path":"${request.url}"}`),
    );
    const tool = (name) => ({
      name,
      description: "Find a customer.",
      effect: "read",
      input: { type: "object", properties: { id: { type: "string" } }, required: ["id"] },
      request: { method: "GET", url: `http://127.0.0.1:${vendor.address().port}/people/{id}` },
      allowPrivateAddress: true,
    });
    const ops = ["artifact_read", "artifact_write", "exec_argv", "tool_call"];
    deployment = await startDeployment({
      "manifest.json": {
        runnerVersion: "1.0.0",
        environment: "development",
        eventSchemaVersion: "v1",
        allowedOps: ops,
        allowedTools: ["crm_lookup"],
        allowedExecutables: ["/usr/bin/python3"],
        sandboxModes: ["workspace-write"],
        networkPolicy: "off",
        maxRuntimeMs: 3600000,
        maxOutputBytes: 1048576,
      },
      "policy.json": { rules: [{ id: "work", effect: "allow", when: { op: ops } }] },
      "tools/crm_lookup.json": tool("crm_lookup"),
      "tools/crm_hidden.json": tool("crm_hidden"),
    });
    server = spawn(program, ["mcp", "--listen", "127.0.0.1:0", "--allow-origin", WEB_ORIGIN], {
      env: deployment.env,
      stdio: ["ignore", "inherit", "pipe"],
    });
    url = new URL((await awaitLine(server.stderr, /http:\S+/))[0]);
    token = readFileSync(join(deployment.directory, "mcp.token"), "utf8").trim();
  });

  after(async () => {
    const exitCode = server && (await stop(server));
    await deployment?.close();
    close(vendor);
    assert.equal(exitCode, 0);
  });

  const identity = { name: "test", version: "1" };
  const command = () => ({ command: program, args: ["mcp"], env: deployment.env });
  const bearer = () => ({ requestInit: { headers: { Authorization: `Bearer ${token}` } } });
  const revisions = {
    "2025-11-25": {
      client: () => new Client(identity),
      stdio: () => new StdioClientTransport(command()),
      http: () => new StreamableHTTPClientTransport(url, bearer()),
      call: (client, params, options) => client.callTool(params, undefined, options),
    },
    "2026-07-28": {
      client: () => new current.Client(identity, { versionNegotiation: { mode: { pin: "2026-07-28" } } }),
      stdio: () => new currentStdio.StdioClientTransport(command()),
      http: () => new current.StreamableHTTPClientTransport(url, bearer()),
      call: (client, params, options) => client.callTool(params, options),
    },
  };

  for (const [name, revision] of Object.entries(revisions)) {
    for (const transport of ["stdio", "http"]) {
      test(`the official client of ${name} on ${transport}`, async (t) => {
        const client = revision.client();
        await client.connect(revision[transport]());
        t.after(() => client.close());
        const call = (tool, args, options) => revision.call(client, { name: tool, arguments: args }, options);
        const python = (code, options) =>
          call("exec_argv", { argv: ["/usr/bin/python3", "-c", code] }, options);

        const tools = Object.fromEntries((await client.listTools()).tools.map((tool) => [tool.name, tool]));
        assert.deepEqual(Object.keys(tools), [
          "artifact_read",
          "artifact_write",
          "exec_argv",
          "tool_call",
          "crm_lookup",
          "op_wait",
        ]);
        assert.match(tools.exec_argv.description, /exactly one of: \/usr\/bin\/python3\./);
        assert.deepEqual(tools.crm_lookup.inputSchema.required, ["id"]);
        assert.equal(tools.crm_lookup.annotations.readOnlyHint, true);

        await call("artifact_write", { path: "output/ż.txt", content: "🐢" });
        const read = await python("print(open('output/ż.txt').read())");
        assert.equal(read.structuredContent.result.stdout, "🐢\n");
        assert.deepEqual(JSON.parse(read.content[0].text), read.structuredContent);
        assert.equal((await call("crm_lookup", { id: "7" })).structuredContent.result.body.path, "/people/7");

        const denied = await call("exec_argv", { argv: ["ls"] });
        assert.equal(denied.isError, true);
        assert.match(denied.content[0].text, /executable_not_allowed.*\/usr\/bin\/python3/);
        await assert.rejects(call("crm_hidden", { id: "7" }), { code: -32602 });

        const marker = randomUUID();
        const abort = new AbortController();
        const progress = [];
        const slow = python(`import time; time.sleep(120) # ${marker}`, {
          signal: abort.signal,
          onprogress: (report) => progress.push(report.progress),
        });
        await eventually(() => progress.length > 0 && pythonIsRunning(marker));
        assert.equal((await python("print(1)")).structuredContent.result.stdout, "1\n");
        abort.abort();
        await assert.rejects(slow);
        await eventually(() => !pythonIsRunning(marker));
        const cancelled = (event) =>
          event.reason === "cancelled" && event.runId === read.structuredContent.runId;
        await eventually(() => deployment.capgate(["events"]).some(cancelled));
      });
    }
  }

  async function status(
    headers,
    { method = "POST", body = '{"jsonrpc":"2.0","id":1,"method":"ping"}' } = {},
  ) {
    const request = http.request(url, {
      method,
      headers: { "Content-Type": "application/json", ...headers },
    });
    const [response] = await once(request.end(method === "POST" ? body : undefined), "response");
    response.resume();
    return response.statusCode;
  }

  test("HTTP needs the token, a loopback Host and an allowed Origin", async () => {
    const Authorization = `Bearer ${token}`;
    assert.equal(statSync(join(deployment.directory, "mcp.token")).mode & 0o777, 0o600);
    assert.equal(await status({ Authorization }), 200);
    assert.equal(await status({}), 401);
    assert.equal(await status({ Authorization: `${Authorization}x` }), 401);
    assert.equal(await status({ Authorization, Origin: WEB_ORIGIN }), 200);
    assert.equal(await status({ Origin: WEB_ORIGIN }, { method: "OPTIONS" }), 204);
    for (const Origin of ["https://other.example", "null", "http://127.0.0.1:1"])
      assert.equal(await status({ Authorization, Origin }), 403);
    assert.equal(await status({ Authorization, Host: "127.0.0.1.other.example" }), 403);
    assert.equal(await status({ Authorization }, { method: "GET" }), 405);
    assert.equal(await status({ Authorization, "Mcp-Session-Id": "ended" }), 404);
    assert.equal(await status({ Authorization, "MCP-Protocol-Version": "1999-01-01" }), 400);
    assert.equal(await status({ Authorization }, { body: "{" }), 400);
    assert.equal(
      await status({ Authorization }, { body: '{"jsonrpc":"2.0","method":"notifications/other"}' }),
      202,
    );
    assert.throws(
      () => deployment.capgate(["mcp", "--listen", "other.example:1"]),
      /must be a loopback address/,
    );
  });

  // The suite's other scenarios call its own sample tools, prompts and resources.
  const scenarios = {
    "2025-11-25": [
      "server-initialize",
      "server-session-lifecycle",
      "ping",
      "tools-list",
      "server-sse-multiple-streams",
      "dns-rebinding-protection",
    ],
    "2026-07-28": ["server-stateless", "http-header-validation", "tools-list", "dns-rebinding-protection"],
  };
  const skip = Number.parseInt(process.versions.node) < 22 && "needs Node 22";
  for (const [revision, names] of Object.entries(scenarios)) {
    test(`the conformance suite's general scenarios of ${revision}`, { skip }, async (t) => {
      // The suite has no way to send a token, so a relay adds it and changes nothing else.
      const relay = await listen((request, response) => {
        const headers = { ...request.headers, authorization: `Bearer ${token}` };
        const onward = http.request(url, { method: request.method, headers }, (reply) =>
          reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
        );
        request.pipe(onward.on("error", () => response.destroy()));
      });
      t.after(() => close(relay));
      for (const name of names) {
        const results = join(deployment.directory, `conformance-${revision}-${name}`);
        const suite = join(here, "node_modules/@modelcontextprotocol/conformance/dist/index.js");
        const target = `http://127.0.0.1:${relay.address().port}/mcp`;
        const flags = [
          "--url",
          target,
          "--scenario",
          name,
          "--spec-version",
          revision,
          "--output-dir",
          results,
        ];
        await new Promise((done) => execFile(process.execPath, [suite, "server", ...flags], done));
        const checks = JSON.parse(
          readFileSync(join(results, readdirSync(results)[0], "checks.json"), "utf8"),
        );
        // This one changes the list by calling a sample tool. reload.test.mjs does it with `capgate apply`.
        const untestable = (check) =>
          check.details?.untestable ||
          check.id === "sep-2575-server-sends-tools-list-changed-on-subscription";
        const faults = checks.filter(
          (check) => ["FAILURE", "WARNING"].includes(check.status) && !untestable(check),
        );
        assert.deepEqual(
          faults.map((check) => `${name}: ${check.id}: ${check.errorMessage}`),
          [],
        );
        const passed = checks.filter((check) => check.status === "SUCCESS").length;
        assert.ok(passed > 0, `${name} checked nothing`);
        t.diagnostic(`${name}: ${passed} passed, ${checks.filter(untestable).length} need sample tools`);
      }
    });
  }
});
