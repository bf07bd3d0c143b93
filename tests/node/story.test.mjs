// What the dashboard says of runs, ops and events, in real Chromium.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import { text } from "node:stream/consumers";
import { after, afterEach, before, describe, test } from "node:test";

import { complaints, skip, snap } from "./chromium.mjs";
import { eventually } from "./deployment.mjs";
import { PHONE, press, python, sees, startInspector, write } from "./inspector.mjs";

const OUTSIDE = '{"op":"artifact_read","args":{"path":"/etc/passwd"}}';
const OPS = ["artifact_write", "artifact_read", "exec_argv", "tool_call", "http_request", "session_step"];
let vendor, deployment, run, signIn, close, page;

function config(port) {
  const properties = { invoice: { type: "string" }, amount: { type: "number" } };
  return {
    "manifest.json": {
      runnerVersion: "1.0.0",
      environment: "development",
      eventSchemaVersion: "v1",
      allowedOps: OPS,
      allowedTools: ["refund", "claude"],
      allowedExecutables: ["/usr/bin/python3"],
      helperExecutables: ["/usr/bin/true"],
      sandboxModes: ["workspace-write", "network-proxy-only"],
      networkPolicy: "proxy-only",
      limits: { modelTokensMax: 1000000 },
      maxRuntimeMs: 3600000,
      maxOutputBytes: 65536,
    },
    "policy.json": {
      rules: [
        { id: "work", effect: "allow", when: { op: OPS } },
        {
          id: "large",
          effect: "require_approval",
          when: { tool: ["refund"], input: { "/amount": { gt: 500 } } },
        },
        {
          id: "long",
          effect: "require_approval",
          when: { tool: ["claude"], input: { "/max_tokens": { gt: 100 } } },
        },
        { id: "ask", effect: "require_approval", when: { op: ["artifact_write"], path: ["output/ask"] } },
      ],
    },
    "tools/claude.json": {
      name: "claude",
      profile: { baseUrl: `http://127.0.0.1:${port}`, model: "anthropic" },
      allowPrivateAddress: true,
    },
    "tools/refund.json": {
      name: "refund",
      effect: "write",
      input: { type: "object", properties, required: Object.keys(properties) },
      request: { method: "POST", url: `http://127.0.0.1:${port}/refunds`, body: { invoice: "{invoice}" } },
      display: { sentence: "Refund {amount} on invoice {invoice}" },
      auditKeys: { invoice: "/input/invoice" },
      allowPrivateAddress: true,
    },
  };
}

const MODEL_REPLY = {
  content: [
    { type: "text", text: "<b>Let me look.</b>" },
    { type: "tool_use", name: "read_file", input: { path: "notes.txt" } },
  ],
  usage: { input_tokens: 1200, output_tokens: 30 },
};
const AGENT = `
import json, os, subprocess, urllib.request
messages = []
def ask(text, most=100, **more):
    messages.append({"role": "user", "content": text})
    body = json.dumps({"model": "claude-small", "max_tokens": most, "messages": messages, **more}).encode()
    url = os.environ["CAPGATE_URL"] + "/profiles/claude/v1/messages"
    try:
        with urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"})) as reply:
            messages.append({"role": "assistant", "content": json.load(reply)["content"][:1]})
    except urllib.error.HTTPError:
        messages.pop()
ask("Read this. " + "padding " * 20000)
for turn in range(10):
    ask(f"Turn {turn}")
subprocess.run(["/usr/bin/true"])
ask("Search the web", tools=[{"type": "web_search_20250305", "name": "web_search"}])
ask("Here is <i>the secret</i>", 200)
raise SystemExit(3)
`;
const agentStep = (args) => JSON.stringify({ op: "session_step", args: { sessionId: "agent", ...args } });

const refund = (invoice, amount = 86.5) =>
  JSON.stringify({ op: "tool_call", args: { tool: "refund", input: { invoice, amount } } });
const rows = () => page.locator(".step > summary");
const endings = () =>
  page
    .locator(".verdict .badge")
    .evaluateAll((all) => all.map((one) => `${one.classList[1]} ${one.textContent}`));
const positions = (org) =>
  page.locator(`.step[data-org=${org}]`).evaluateAll((all) => all.map((one) => Number(one.dataset.position)));
const counts = (locator, wanted) => eventually(async () => (await locator.count()) === wanted);
const select = (locator) => locator.evaluate((element) => document.getSelection().selectAllChildren(element));
const selection = () => page.evaluate(() => String(document.getSelection()));

async function saved(name) {
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("link", { name }).click(),
  ]);
  return download.path();
}

describe("a run's story", { skip }, () => {
  before(async () => {
    vendor = http.createServer(async (request, reply) => {
      const { invoice } = JSON.parse(await text(request));
      if (!invoice)
        reply.writeHead(200, { "Content-Type": "application/json" }).end(JSON.stringify(MODEL_REPLY));
      else if (invoice === "INV-CUT") request.socket.destroy();
      else reply.writeHead(Number(invoice.slice(4)), { "Content-Type": "application/json" }).end("{}");
    });
    await once(vendor.listen(0, "127.0.0.1"), "listening");
    ({ deployment, run, signIn, close } = await startInspector(config(vendor.address().port)));
    deployment.capgate(["org", "create", "other"]);
    page = await signIn("*:expert");
  });
  afterEach(() => assert.deepEqual(complaints.splice(0), []));
  after(async () => {
    await close?.();
    vendor.close().closeAllConnections();
  });

  test("each row says what was done and how it ended, and so do Audit, receipts and Events", async () => {
    const programs = ["print(1)", "raise SystemExit(1)", "import ctypes; ctypes.string_at(0)"].map(python);
    const refunds = ["INV-200", "INV-402", "INV-CUT"].map((invoice) => refund(invoice));
    const [{ runId }] = await run([...programs, ...refunds, OUTSIDE], "--on-behalf-of", "Ольга");
    await page.goto(`/#/runs/${runId}?org=demo`);
    await sees(rows(), "Refund 86.5 on invoice INV-402");
    assert.deepEqual(await endings(), [
      "good ok",
      "bad exited 1",
      "bad crashed (SIGSEGV)",
      "good ok",
      "bad vendor answered 402",
      "warn outcome unknown",
      "bad denied",
    ]);
    await snap(page, "timeline");
    await page.getByRole("link", { name: "Failed 3" }).click();
    await counts(rows(), 3);
    await page.getByRole("link", { name: "Unknown 1" }).click();
    await counts(rows(), 1);
    await rows().click();
    await press(page, "It happened");
    await press(page.getByRole("dialog"), "Record");
    await sees(page, "Unknown 0");
    await sees(page, "No op ended so.");

    await page.goto("/#/audit?value=INV-402");
    await sees(page.locator(".badge.bad"), "vendor answered 402");
    await page.goto("/#/audit?value=INV-CUT");
    await sees(page.locator(".badge"), "resolved: it happened");
    const [{ summary, ending }] = deployment.capgate(["receipt", "verify", await saved("Download receipt")]);
    assert.deepEqual(
      [summary.resolution.resolvedBy, ending.text],
      ["expert@example.com", "resolved: it happened"],
    );
    await page.goto("/#/events?type=tool.finished");
    await sees(page.locator(".badge.bad"), "vendor answered 402");
  });

  test("runs are filtered by denial, date and name, and a repeated search runs again", async () => {
    await run([python("pass")]);
    const found = page.locator("tbody tr");
    await page.goto("/#/runs");
    await counts(found, 2);
    await page.getByRole("link", { name: "Denials" }).click();
    await counts(found, 1);
    await sees(found, "1 denied");
    await page.getByRole("searchbox").fill("оЛЬГА");
    const day = (offset) =>
      page.evaluate((days) => new Date(Date.now() + days * 864e5).toLocaleDateString("sv"), offset);
    await page.getByLabel("To", { exact: true }).fill(await day(-2));
    await press(page, "Search");
    await sees(page, "No run matches.");
    await page.getByLabel("From").fill(await day(-1));
    await page.getByLabel("To", { exact: true }).fill(await day(0));
    await press(page, "Search");
    await counts(found, 1);
    await run([OUTSIDE], "--on-behalf-of", "ольга");
    await page.getByLabel("To", { exact: true }).fill(await day(0)); // the same, unless midnight has passed
    await press(page, "Search");
    await counts(found, 2);
    await snap(page, "runs");
  });

  test("an approval says that the vendor refused what was approved", async () => {
    const finished = run([refund("INV-402", 900)]);
    const { id } = await eventually(() => deployment.capgate(["approvals", "list"])[0]);
    await page.goto(`/#/approvals/${id}?org=demo`);
    await press(page, "Approve");
    await sees(page.locator(".detail .badge.bad"), "vendor answered 402");
    await finished;
  });

  test("a link goes to its op, and Back to where the reader was", async () => {
    const lines = await run(Array(230).fill(OUTSIDE), "--parallel", "8");
    const { runId, id } = deployment.capgate(["ops", "list", lines[0].runId])[219];
    const inView = () =>
      page.locator(".step[open]").evaluate((step) => Math.abs(step.getBoundingClientRect().top - 400) < 400);
    await page.goto(`/#/runs/${runId}?org=demo&op=${id}`);
    await sees(page.locator(".step[open]"), id);
    await eventually(inView);

    await page.goto(`/#/runs/${runId}?org=demo`);
    await counts(rows(), 200);
    await press(page, "Show more");
    await rows().nth(210).click();
    await sees(page.locator(".step[open]"), "Download receipt");
    const top = await page.evaluate(() => document.documentElement.scrollTop);
    await page.goto("/#/audit");
    await page.goBack();
    await eventually(async () => (await page.evaluate(() => document.documentElement.scrollTop)) === top);
    assert.equal(await page.locator(".step[open] .number").textContent(), "211");
  });

  test("an open run gains its artifacts, and keeps a selection and the focus", async () => {
    const finished = run([
      OUTSIDE,
      write("output/ask", "draft"),
      write("output/ask2", "1"),
      write("output/ask2", "2"),
    ]);
    const { id, runId } = await eventually(() => deployment.capgate(["approvals", "list"])[0]);
    await page.goto(`/#/runs/${runId}?org=demo`);
    await sees(page, "No artifacts.");
    await rows().nth(1).focus();
    await select(rows().nth(1).locator(".said"));
    const selected = await selection();
    deployment.capgate(["approvals", "approve", id]);
    await finished;
    await sees(page.locator(".facts"), "finished");
    await counts(page.locator("td[data-label=Version]"), 3);
    assert.deepEqual(await page.locator("td[data-label=Version]").allTextContents(), [
      "current",
      "replaced",
      "current",
    ]);
    await eventually(async () => (await page.locator("summary:focus .badge").textContent()) === "ok");
    assert.equal(await selection(), selected);
    assert.match(selected, /output\/ask/);
  });

  test("output streams across a network cut, and an expert cancels the run from a phone", async () => {
    const counting = JSON.parse(
      python("import time\nfor n in range(6000): print(n, flush=True); time.sleep(0.05)"),
    );
    counting.args.timeoutMs = 300e3;
    const finished = run([JSON.stringify(counting)]);
    const [{ id }] = await eventually(() => {
      const active = deployment.capgate(["runs", "--state", "active"]);
      return active.length > 0 && active;
    });
    const phone = await signIn("demo:expert", PHONE);
    await phone.goto(`/#/runs/${id}`);
    await phone.locator(".step > summary").click();
    const printed = async () =>
      (await phone.locator("h3:has-text('Output so far') + pre").textContent()).split("\n").slice(0, -1);
    await eventually(async () => (await printed()).length > 0);
    await phone.context().setOffline(true);
    await sees(phone, "reconnecting");
    const seen = (await printed()).length;
    await phone.context().setOffline(false);
    const lines = await eventually(async () => (await printed()).length > seen + 5 && printed());
    assert.deepEqual(lines.map(Number), [...lines.keys()]);
    assert.equal(await phone.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width);
    await press(phone, "Cancel run");
    await press(phone.getByRole("dialog"), "Cancel run");
    assert.equal((await finished)[0].status, "cancelled");
  });

  test("Events shows all orgs, exports what it shows, and drops nothing of a burst", async () => {
    await page.goto("/#/events?type=admin.org.created");
    await counts(rows(), 2);
    const exported = readFileSync(await saved("Export"), "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    assert.deepEqual(
      exported.map(({ org, type }) => `${org} ${type}`),
      ["demo admin.org.created", "other admin.org.created"],
    );

    await page.goto("/#/events");
    await counts(rows(), 100);
    await rows().first().click();
    const [before] = await positions("demo");
    await run(Array(400).fill(OUTSIDE), "--parallel", "16");
    deployment.capgate(["token", "create", "ana", "--role", "other:auditor"]);
    const head = deployment.capgate(["events", "--last", "1"])[0].position;
    assert.ok(head > before + 1000);
    await page.getByRole("button", { name: /^Show 1,\d+\+ new/ }).waitFor();
    assert.equal(await rows().count(), 100);
    await rows().first().click();
    await page.getByRole("button", { name: /new$/ }).click();
    await eventually(
      async () => (await positions("demo"))[0] >= head && (await positions("other")).length > 0,
    );
    await press(page, "Show older");
    await eventually(async () => (await positions("demo")).at(-1) < before - 150);
    const shown = await positions("demo");
    assert.deepEqual(
      shown,
      shown.map((_, at) => shown[0] - at),
    );
  });

  test("an agent's run is one story, in which routine is folded and a call shows what is new", async () => {
    const session = {
      sessionId: "agent",
      background: true,
      network: "proxy-only",
      agent: { ownTools: true },
    };
    const start = {
      id: "start",
      op: "exec_argv",
      args: { argv: ["/usr/bin/python3", "-c", AGENT], ...session },
    };
    const wait = agentStep({ action: "wait", processId: "start", timeoutMs: 120000 });
    const ran = run([JSON.stringify(start), agentStep({ action: "list" }), wait]);
    const { id, runId } = await eventually(() =>
      deployment.capgate(["approvals", "list"]).find((one) => one.tool === "claude"),
    );
    await page.goto(`/#/approvals/${id}?org=demo`);
    await sees(page, "Ask claude-small at claude: Here is <i>the secret</i>");
    await sees(page.locator(".totals"), "2 of 23");
    assert.equal(await page.getByText("padding").count(), 0);
    await snap(page, "model-approval");
    deployment.capgate(["approvals", "approve", id]);
    await ran;

    await page.goto(`/#/runs/${runId}?org=demo`);
    await sees(rows(), "The agent ended");
    await sees(page, "14,400 in, 360 out");
    await sees(page, "14,760 of 1,000,000 tokens");
    const said = () => page.locator(".said, .folded button").allTextContents();
    const story = [
      /^The agent started/,
      /^Ask claude-small at claude: Read this/,
      /^Show 10 more model calls$/,
      /^Start \/usr\/bin\/true/,
      /Search the web/,
      /the secret/,
      /^The agent ended/,
    ];
    await snap(page, "agent-story");
    const told = await said();
    story.forEach((pattern, at) => assert.match(told[at], pattern, told.join("\n")));
    assert.deepEqual((await endings()).slice(1, 4), ["bad denied", "good ok", "bad exited 3"]);

    await press(page, "Show 10 more model calls");
    await rows().filter({ hasText: "Turn 4" }).click();
    await sees(page.locator("details[open]"), "It asked for read_file");
    await sees(page.locator("details[open] .totals"), "2 of 11");
    await snap(page, "model-call");
    await page.getByRole("link", { name: "Show housekeeping steps" }).click();
    await sees(rows(), "In session agent, list");

    const operator = await signIn("demo:ops", PHONE);
    await operator.goto(`/#/runs/${runId}?org=demo`);
    await sees(operator, "1,200 tokens in, 30 out");
    await sees(operator, "Call a model at claude");
    assert.equal(await operator.getByText("the secret").count(), 0);
    await snap(operator, "agent-story-phone");
    await operator.context().close();
  });
});
