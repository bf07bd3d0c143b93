// `capgate apply` reaching a running MCP server, as the official clients of both revisions hear of it.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import * as current from "@modelcontextprotocol/client";
import * as currentStdio from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { awaitLine, eventually, program, startDeployment, stop } from "./deployment.mjs";

const manifest = (allowedOps) => ({
  runnerVersion: "1.0.0",
  environment: "development",
  eventSchemaVersion: "v1",
  allowedOps,
  sandboxModes: ["workspace-write"],
  maxRuntimeMs: 3600000,
  maxOutputBytes: 65536,
});

test("each client hears of a narrower and of a wider manifest, and keeps its files", async (t) => {
  const deployment = await startDeployment({
    "manifest.json": manifest(["artifact_write", "artifact_list"]),
    "policy.json": { rules: [{ id: "work", effect: "allow", when: {} }] },
  });
  const { env } = deployment;
  const server = spawn(program, ["mcp", "--listen", "127.0.0.1:0"], {
    env,
    stdio: ["ignore", "inherit", "pipe"],
  });
  const clients = [];
  t.after(async () => {
    await Promise.all(clients.map(({ client }) => client.close()));
    const exitCode = await stop(server);
    await deployment.close();
    assert.equal(exitCode, 0);
  });
  const url = new URL((await awaitLine(server.stderr, /http:\S+/))[0]);
  const token = readFileSync(join(deployment.directory, "mcp.token"), "utf8").trim();
  const bearer = { requestInit: { headers: { Authorization: `Bearer ${token}` } } };
  const command = { command: program, args: ["mcp"], env };
  const stateless = { versionNegotiation: { mode: { pin: "2026-07-28" } } };

  for (const [Kind, options, transport] of [
    [Client, {}, new StdioClientTransport(command)],
    [Client, {}, new StreamableHTTPClientTransport(url, bearer)],
    [current.Client, stateless, new currentStdio.StdioClientTransport(command)],
    [current.Client, stateless, new current.StreamableHTTPClientTransport(url, bearer)],
  ]) {
    const lists = [];
    const onChanged = (error, tools) => lists.push(error ?? tools.map((tool) => tool.name).join(" "));
    const listChanged = { tools: { onChanged, debounceMs: 0 } };
    const client = new Kind({ name: "test", version: "1" }, { ...options, listChanged });
    clients.push({ client, lists });
    await client.connect(transport);
    await client.callTool({ name: "artifact_write", arguments: { path: "output/a", content: "kept" } });
  }

  const config = join(deployment.directory, "../config");
  const expected = [];
  for (const ops of [["artifact_write"], ["artifact_read"]]) {
    writeFileSync(join(config, "manifest.json"), JSON.stringify(manifest(ops)));
    deployment.capgate(["apply", config]);
    expected.push(`${ops} op_wait`);
    await eventually(() => clients.every(({ lists }) => lists.length >= expected.length));
    for (const { lists } of clients) assert.deepEqual(lists, expected);
  }
  for (const { client } of clients) {
    const read = await client.callTool({ name: "artifact_read", arguments: { path: "output/a" } });
    assert.equal(read.structuredContent.result.content, "kept");
  }
});
