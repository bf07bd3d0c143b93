// Seeing and closing sessions, in real Chromium and with the command.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { after, afterEach, before, describe, test } from "node:test";

import { complaints, skip, snap } from "./chromium.mjs";
import { eventually, program, pythonIsRunning } from "./deployment.mjs";
import { press, sees, startInspector } from "./inspector.mjs";

const OPS = ["artifact_read", "exec_argv", "exec_code", "session_step"];
const CONFIG = {
  "manifest.json": {
    runnerVersion: "1.0.0",
    environment: "development",
    eventSchemaVersion: "v1",
    allowedOps: OPS,
    allowedExecutables: ["/usr/bin/python3"],
    sandboxModes: ["workspace-write"],
    maxRuntimeMs: 3600000,
    maxOutputBytes: 65536,
  },
  "policy.json": { rules: [{ id: "work", effect: "allow", when: { op: OPS } }] },
};
const MARKER = `sessions-test-${process.pid}`;
const DOT = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
let deployment, signIn, close, page, agent, answers;

const send = (op, args) => agent.stdin.write(`${JSON.stringify({ op, args })}\n`);
const answer = async () => JSON.parse((await answers.next()).value);
function ask(op, args) {
  send(op, args);
  return answer();
}
const listed = (...flags) => deployment.capgate(["sessions", ...flags]);

describe("sessions", { skip }, () => {
  before(async () => {
    ({ deployment, signIn, close } = await startInspector(CONFIG));
    page = await signIn("demo:expert");
    agent = spawn(program, ["run"], { env: deployment.env, stdio: ["pipe", "pipe", "ignore"] });
    answers = createInterface({ input: agent.stdout })[Symbol.asyncIterator]();
  });
  afterEach(() => assert.deepEqual(complaints.splice(0), []));
  after(async () => {
    agent.stdin.end();
    await once(agent, "exit");
    await close();
  });

  test("a person sees one and closes it; its processes end, its files stay, and the agent is told", async () => {
    const server = `open("/workspace/output/late", "w").write("kept"); import time; time.sleep(3600) # ${MARKER}`;
    const argv = ["/usr/bin/python3", "-c", server];
    assert.equal((await ask("exec_argv", { argv, background: true, sessionId: "web" })).status, "ok");
    const chart = `class Chart:
    def _repr_png_(self): return __import__("base64").b64decode("${DOT}")
    def __repr__(self): return "<b>a chart</b>"
print("drawn")
Chart()`;
    assert.equal((await ask("exec_code", { code: chart })).status, "ok");
    const [newer, older] = listed();
    assert.deepEqual([newer.id, newer.kind, older.id], ["default", "process", "web"]);
    assert.deepEqual(listed("--limit", "1"), [newer]);
    assert.deepEqual(listed("--run", "run_other"), []);
    const written = "import os, time\nwhile not os.path.exists('/workspace/output/late'): time.sleep(0.01)";
    assert.equal((await ask("exec_code", { code: written, sessionId: "web" })).status, "ok");

    const auditor = await signIn("demo:auditor");
    await auditor.goto("/#/sessions");
    await sees(auditor, "web");
    assert.equal(await auditor.getByRole("button", { name: "Close" }).count(), 0);

    await page.goto("/#/sessions");
    await sees(page, "web");
    await snap(page, "sessions");
    await page.locator("td a").first().click();
    await sees(page, "Open sessions");
    await page.getByText("<b>a chart</b>", { exact: true }).waitFor();
    await eventually(() => page.locator("img.shot").evaluate((image) => image.naturalWidth === 1));
    await snap(page, "run-with-sessions");
    await press(page.getByRole("row", { name: "web" }), "Close");
    await press(page.getByRole("dialog"), "Close session");
    await eventually(() => listed().length === 1);
    assert.equal(pythonIsRunning(MARKER), false);

    const told = await ask("session_step", { action: "list", sessionId: "web" });
    assert.equal(told.reason, "session_closed");
    assert.match(told.message, /a person closed it/);
    assert.equal((await ask("artifact_read", { path: "output/late" })).result.content, "kept");
    const [asked] = deployment.capgate(["events", "--type", "admin.session.closed"]);
    assert.deepEqual([asked.actor.name, asked.sessionId], ["expert@example.com", "web"]);
  });

  test("the command closes one in the middle of a step, and names one that is not open", async () => {
    const [{ runId }] = listed();
    send("exec_argv", {
      argv: ["/usr/bin/python3", "-c", `import time; time.sleep(3600) # ${MARKER}`],
      sessionId: "default",
      timeoutMs: 600000,
    });
    await eventually(() => pythonIsRunning(MARKER));
    deployment.capgate(["sessions", "close", runId, "default"]);
    assert.equal((await answer()).reason, "session_closed");
    await eventually(() => listed().length === 0);
    assert.throws(
      () => deployment.capgate(["sessions", "close", runId, "default", "--browser"]),
      /no open browser session named default/,
    );
  });
});
