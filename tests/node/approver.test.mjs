// Deciding in the dashboard: slips do not act, requests can be read, and people keep their place.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import { join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { complaints, skip, snap } from "./chromium.mjs";
import { eventually, here } from "./deployment.mjs";
import { PHONE, press, python, sees, startInspector, write } from "./inspector.mjs";

const JOURNAL = "../../examples/bookkeeping/config/tools/quickbooks_journal_entry.json";
let vendor, inspector, admin, phone;

function config(port) {
  const { input, display } = JSON.parse(readFileSync(join(here, JOURNAL)));
  const request = { method: "POST", url: `http://127.0.0.1:${port}/`, body: "{input}" };
  const tool = { effect: "write", request, allowPrivateAddress: true };
  const properties = {
    invoice: { type: "string" },
    amount: { type: "number" },
    customer: { type: "string" },
  };
  const ask = (id, description, when, approval) => ({
    id,
    description,
    effect: "require_approval",
    when,
    approval,
  });
  return {
    "manifest.json": {
      runnerVersion: "1.0.0",
      environment: "development",
      eventSchemaVersion: "v1",
      allowedOps: ["artifact_read", "artifact_write", "exec_argv", "tool_call", "session_step"],
      allowedTools: ["refund", "journal_entry"],
      allowedExecutables: ["/usr/bin/python3"],
      sandboxModes: ["workspace-write"],
      maxRuntimeMs: 3600000,
      maxOutputBytes: 65536,
    },
    "policy.json": {
      rules: [
        { id: "files", effect: "allow", when: { op: ["artifact_write", "session_step"] } },
        ask("review", "A person sees whatever touches the books.", {
          op: ["tool_call", "exec_argv", "artifact_read"],
        }),
        ask(
          "large",
          "Two people see a refund over 10,000.",
          { tool: ["refund"], input: { "/amount": { gt: 10000 } } },
          { count: 2 },
        ),
      ],
    },
    "tools/journal_entry.json": {
      ...tool,
      name: "journal_entry",
      description: "Post a journal entry.",
      input,
      display,
    },
    "tools/refund.json": {
      ...tool,
      name: "refund",
      description: "Refund a customer.",
      input: { type: "object", properties, required: Object.keys(properties) },
      display: { sentence: "Refund {amount} to {customer}" },
      auditKeys: { invoice: "/input/invoice" },
    },
  };
}

const call = (tool, input) => JSON.stringify({ op: "tool_call", args: { tool, input } });
const refund = (amount, customer = "Øresund Bakery") =>
  call("refund", { invoice: `INV-${amount}`, amount, customer });
const listed = (...flags) => inspector.deployment.capgate(["approvals", "list", "--limit", "1000", ...flags]);
const rows = (page, number) => eventually(async () => (await page.locator(".entry").count()) === number);
const runs = [];

/** Sends the ops of one run, and gives every pending approval once `number` more wait. */
async function ask(ops, number = ops.length, parallel = number) {
  const earlier = listed().length;
  runs.push(inspector.run(ops, "--parallel", `${parallel}`, "--on-behalf-of", "clerk@example.com"));
  return eventually(() => listed().length === earlier + number && listed());
}

function sql(statement) {
  const { databaseUrl } = JSON.parse(readFileSync(join(inspector.deployment.directory, "context.json")));
  execFileSync("psql", ["-Xq", "-c", statement, databaseUrl]);
}

async function centre(locator) {
  await eventually(() => locator.isEnabled());
  const { x, y, width, height } = await locator.boundingBox();
  return [x + width / 2, y + height / 2];
}

/** Two presses at one spot, with the page's own clock, so that a busy machine cannot stretch the gap. */
function pressTwice(page, [x, y], changed) {
  return page.evaluate(
    async ({ x, y, changed }) => {
      const tap = () => {
        const target = document.elementFromPoint(x, y);
        target.dispatchEvent(
          new globalThis.MouseEvent("click", {
            bubbles: true,
            cancelable: true,
            detail: 1,
            clientX: x,
            clientY: y,
          }),
        );
        return target.textContent;
      };
      const first = document.elementFromPoint(x, y);
      tap();
      await new Promise((resolve, reject) => {
        setTimeout(() => reject(new Error(`pressing ${first.outerHTML} changed nothing`)), 30e3);
        const look = () => (changed ? document.querySelector(changed) : !first.isConnected) && resolve();
        new globalThis.MutationObserver(look).observe(document.body, { childList: true, subtree: true });
      });
      return tap();
    },
    { x, y, changed },
  );
}

/** Long enough for a call that a slip had started to be recorded. */
const quiet = () => sleep(400);

describe("deciding", { skip }, () => {
  before(async () => {
    vendor = http.createServer((request) => request.resume().on("end", () => request.socket.destroy()));
    await once(vendor.listen(0, "127.0.0.1"), "listening");
    inspector = await startInspector(config(vendor.address().port));
    inspector.deployment.capgate(["org", "create", "other"]);
    admin = await inspector.signIn("*:admin");
    phone = await inspector.signIn("demo:ops", { ...PHONE, colorScheme: "dark" });
  });
  afterEach(async () => {
    const ids = listed().map(({ id }) => id);
    if (ids.length) inspector.deployment.capgate(["approvals", "deny", ...ids]);
    await Promise.all(runs.splice(0));
    assert.deepEqual(complaints.splice(0), []);
  });
  after(async () => {
    await inspector?.close();
    vendor.close();
  });

  test("a double tap on a row opens it, and Approve twice is one vote", async () => {
    await ask([20001, 20002, 20003, 20004, 20005, 20006, 20007].map((amount) => refund(amount)));
    await phone.goto("/#/approvals");
    await phone.locator(".entry a").first().tap();
    const spot = await centre(phone.getByRole("button", { name: "Approve" }));
    await phone.goBack();
    await rows(phone, 7);
    await snap(phone, "inbox-phone");
    assert.equal(await pressTwice(phone, spot, ".detail .ballot"), "Approve");
    await quiet();
    assert.deepEqual(
      listed().flatMap(({ votes }) => votes),
      [],
    );

    assert.equal(
      await pressTwice(phone, await centre(phone.getByRole("button", { name: "Approve" }))),
      "Approve",
    );
    await sees(phone, "you have approved");
    await quiet();
    assert.deepEqual(
      listed().flatMap(({ votes }) => votes.map(({ decision }) => decision)),
      ["approve"],
    );
    await snap(phone, "refund-phone");
  });

  test("a double click drains a worker, or dismisses one dead letter", async () => {
    await admin.goto("/#/workers");
    assert.equal(
      await pressTwice(admin, await centre(admin.getByRole("button", { name: "Drain" }))),
      "Resume",
    );
    await quiet();
    assert.equal(inspector.deployment.capgate(["worker", "list"])[0].draining, true);
    await press(admin, "Resume");

    await Promise.all([1, 2, 3].map(() => inspector.run(["{}"])));
    // One sweep gives all of its letters the same time, and they must still change places with the order.
    sql(`INSERT INTO dead_letters (org, run_id, reason, created_at)
      SELECT org, id, 'manifest_expired_with_grace_exceeded', max(claimed_at) OVER ()
      FROM runs ORDER BY claimed_at DESC LIMIT 3`);
    await admin.goto("/#/dead-letters");
    const first = admin.getByRole("button", { name: "Dismiss" }).first();
    assert.equal(await pressTwice(admin, await centre(first)), "Dismiss");
    await quiet();
    const left = inspector.deployment.capgate(["dead-letters"]).map(({ runId }) => runId);
    assert.equal(left.length, 2);
    await admin.goto("/#/dead-letters?order=newest");
    await eventually(
      async () => `${await admin.locator("td:first-child").allTextContents()}` === `${left.toReversed()}`,
    );
  });

  test("a journal entry is a sentence, totals and a table, and a script can be read", async () => {
    const lines = ["Rent", "Wages", "Hosting", "Insurance", "Audit fee"].flatMap((description, index) => [
      { postingType: "Debit", accountId: `${6100 + index}`, amount: 1200.15 * 2 ** index, description },
      {
        postingType: "Credit",
        accountId: "2100",
        amount: 1200.15 * 2 ** index,
        description: `Accrued: ${description}`,
      },
    ]);
    const entry = call("journal_entry", {
      reference: "ACCRUAL-2027-01",
      date: "2027-01-31",
      memo: "January",
      lines,
    });
    const script = JSON.stringify({
      op: "exec_argv",
      args: { argv: ["/usr/bin/python3", "output/close.py"] },
    });
    const [{ id }] = await ask([entry]);
    await ask([write("output/close.py", "import csv\nprint('closing the month')\n"), script], 1);
    for (const page of [admin, phone]) {
      await page.goto(`/#/approvals/${id}`);
      await page
        .getByRole("heading", { name: "Post journal entry ACCRUAL-2027-01, dated 2027-01-31" })
        .waitFor();
      assert.deepEqual(await page.locator(".totals dd").allTextContents(), ["37204.65", "37204.65"]);
      assert.deepEqual(await page.locator(".grid tbody tr").last().locator("td").allTextContents(), [
        "2100",
        "Credit",
        "19202.4",
        "Accrued: Audit fee",
      ]);
      await snap(page, page === phone ? "journal-phone" : "journal");
    }
    assert.deepEqual(await phone.locator(".totals .digits").allTextContents(), ["37", "204", "37", "204"]);
    assert.equal(await phone.locator(".grid td:first-child .digits").count(), 0);
    assert.equal(await phone.evaluate(() => document.documentElement.scrollWidth), 390);
    await phone.getByText("The exact request").tap();
    await sees(phone.locator(".code"), '"postingType"');
    await phone.getByText("← All approvals").tap();
    await press(phone, "Select all");
    await sees(phone, "1 request must be opened to be approved.");
    await phone.getByText("Run python3 output/close.py").tap();
    await sees(phone.locator(".code"), "closing the month");
    await snap(phone, "script-phone");
  });

  test("a batch says what still waits, and an unknown outcome is found by its audit key", async () => {
    await ask([refund(86), refund(740), refund(12500)]);
    await admin.goto("/#/approvals");
    await rows(admin, 3);
    await press(admin, "Select all");
    await admin.getByText("Refund 86 to").click();
    await press(admin, "Approve 3");
    await snap(admin, "batch");
    await press(admin.getByRole("dialog"), "Approve");
    await sees(admin, "Approved 2. 1 has your vote and still needs someone else's.");
    await sees(admin.locator(".detail .badge"), /failed|unknown/);
    await sees(admin, "This may or may not have happened.");
    assert.equal(await admin.getByText("Expires").count(), 0);
    await snap(admin, "batch-done");
    await eventually(
      () => inspector.deployment.capgate(["ops", "unresolved"]).filter((op) => op.auditKeys).length === 2,
    );
    await admin.goto("/#/dead-letters");
    await sees(admin, "INV-86");
    await snap(admin, "dead-letters");
    await admin.getByRole("searchbox").fill("inv-740");
    await admin.keyboard.press("Enter");
    await sees(admin, "Nothing matches.");
    await sees(admin, "invoice INV-740");
    await sees(admin, "1 of 2 in all");
    assert.equal(await admin.getByText("INV-86").count(), 0);
    await press(admin, "It happened");
    await sees(admin.getByRole("dialog"), "invoice INV-740");
    await admin.goBack();
    await admin.getByRole("dialog").waitFor({ state: "detached" });
    await phone.goto("/#/dead-letters");
    await snap(phone, "dead-letters-phone");
  });

  test("live updates keep a comment, the focus and a selection, and show a revoked vote", async () => {
    const [{ id }] = await ask([refund(30000)]);
    const colleague = await inspector.signIn("demo:expert");
    await admin.goto(`/#/approvals/${id}`);
    await admin.getByLabel("Comment").fill("Half a thou");
    await colleague.request.post(`/v1/approvals/${id}/approve`, { headers: { "X-Capgate-Request": "1" } });
    await sees(admin, "It needs 1 more approver.");
    await admin.keyboard.type("ght");
    assert.equal(await admin.getByLabel("Comment").inputValue(), "Half a thought");
    await admin.locator(".outline").getByText("INV-30000").selectText();
    inspector.deployment.capgate([
      "revoke",
      "token",
      (await (await colleague.request.get("/v1/me")).json()).tokenId,
    ]);
    await sees(admin, "This vote does not count: the token that cast it was revoked.");
    assert.equal(await admin.evaluate(() => `${document.getSelection()}`), "INV-30000");
    await snap(admin, "revoked-vote");
    inspector.deployment.capgate(["approvals", "deny", id]);
    await sees(admin, "This is already denied. Your comment was not sent.");
    assert.equal(await admin.getByLabel("Comment").inputValue(), "Half a thought");
    await colleague.close();
  });

  test("the inbox is searched, sorted and paged, and Back returns to the same place", async () => {
    for (const start of [1, 53]) await ask(Array.from({ length: 52 }, (_, index) => refund(start + index)));
    await ask([refund(999, "Żółć Ltd")]);
    await admin.goto("/#/approvals?org=demo");
    await admin.getByText("Next page").click();
    await rows(admin, 5);
    await admin.getByText("Newest first").click();
    await rows(admin, 100);
    await sees(admin.locator(".entry").first(), "Żółć");

    await admin.locator(".entry input").nth(60).check();
    await admin.locator(".entry a").nth(61).click();
    const scrolled = () => admin.locator(".entries").evaluate((list) => list.scrollTop);
    const top = await scrolled();
    await admin.locator(".detail").getByRole("link", { name: /^run_/ }).click();
    await sees(admin, "Timeline");
    await admin.goBack();
    await rows(admin, 100);
    await eventually(async () => (await scrolled()) === top);
    assert.equal(await admin.getByLabel("Org", { exact: true }).inputValue(), "demo");
    assert.ok(top > 0 && (await admin.locator(".entry input").nth(60).isChecked()));

    await phone.goto("/#/approvals");
    await phone.locator(".entry input").nth(40).check();
    const row = phone.locator(".entry a").nth(40);
    const { y } = await row.boundingBox();
    await row.tap();
    await sees(phone, "Why it was stopped");
    await phone.getByText("← All approvals").tap();
    await eventually(async () => (await row.boundingBox())?.y === y);
    assert.ok(await phone.locator(".entry input").nth(40).isChecked());

    await admin.getByRole("searchbox").fill("żÓŁĆ");
    await admin.keyboard.press("Enter");
    await rows(admin, 1);
  });

  test("an approval tells of start-up files, and of where a link leads", async () => {
    const plant =
      "import os; open('output/sitecustomize.py', 'w').write('planted = 1'); os.symlink('sitecustomize.py', 'output/report.txt')";
    const read = JSON.stringify({ op: "artifact_read", args: { path: "output/report.txt" } });
    const [{ id }] = await ask([python(plant), python("open('output/report.txt')"), read], 1);
    const next = async (verb, id) => {
      inspector.deployment.capgate(["approvals", verb, id]);
      const waiting = await eventually(() => listed()[0]);
      await phone.goto(`/#/approvals/${waiting.id}`);
      return waiting.id;
    };
    const program = await next("approve", id);
    await sees(phone, "Start-up files that may run too: output/sitecustomize.py");
    await sees(phone, "Links, shown as the files that they lead to: output/report.txt");
    await phone.locator(".code").getByText("planted = 1").waitFor();
    await next("deny", program);
    await sees(phone, "Its path is a link, which leads to output/sitecustomize.py.");
  });

  test("text for a process is shown with its program and the session's earlier steps", async () => {
    const start = { argv: ["/usr/bin/python3", "-i"], background: true };
    const text = { action: "write", processId: "repl", text: "close_books()\n" };
    const ops = [
      { id: "repl", op: "exec_argv", args: start },
      { op: "session_step", args: text },
    ];
    const [{ id }] = await ask(
      ops.map((op) => JSON.stringify(op)),
      1,
    );
    inspector.deployment.capgate(["approvals", "approve", id]);
    const waiting = await eventually(() => listed()[0]);
    await phone.goto(`/#/approvals/${waiting.id}`);
    await sees(phone, "Earlier steps of its session");
    await sees(phone, "The text goes to: Run python3 -i");
    await sees(phone, "may still run");
    await snap(phone, "session-approval");
  });

  test("a sign-in that runs out during a batch says so, and the ticks are there after the next", async () => {
    await ask([refund(6), refund(7)]);
    const page = await inspector.signIn("demo:expert", PHONE, "bo@example.com");
    await page.goto("/#/approvals");
    await press(page, "Select all");
    await press(page, "Approve 2");
    await page.getByRole("dialog").waitFor();
    const { tokenId } = await (await page.request.get("/v1/me")).json();
    sql(`UPDATE tokens SET expires_at = now_ms() WHERE id = '${tokenId}'`);
    await sees(page.getByRole("alert"), "Your sign-in has ended. What you were confirming was not recorded.");
    await inspector.enterToken(page, "demo:expert", "bo@example.com");
    await sees(page, "Approve 2");
    await page.close();
  });

  test("a tab never votes as another tab's sign-in, and says when a vote was not recorded", async () => {
    const [{ id }] = await ask([refund(5)]);
    const page = await inspector.signIn("demo:expert", {}, "ana@example.com");
    await page.goto(`/#/approvals/${id}`);
    await page.getByLabel("Comment").fill("Checked.");
    // The page's own polling would notice first, so only the vote gets through.
    await page.route("**/v1/{approvals,warnings}*", () => {});
    const second = await page.context().newPage();
    await second.goto(inspector.deployment.capgate(["inspector"])[0].url);
    await second.getByRole("heading", { name: "Overview" }).waitFor();
    await press(page, "Approve");
    await sees(page.getByRole("alert"), "Your sign-in has ended. Your vote was not recorded.");
    await sees(page, "In another tab, this browser has signed in as");
    await snap(page, "other-sign-in");
    assert.deepEqual(listed()[0].votes, []);

    await inspector.enterToken(page, "demo:expert", "ana@example.com");
    await sees(page, "You decide as ana@example.com.");
    assert.equal(await page.getByLabel("Comment").inputValue(), "Checked.");
  });
});
