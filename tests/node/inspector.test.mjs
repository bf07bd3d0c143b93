// The dashboard in real Chromium, against a real deployment with live runs.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import http from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, afterEach, before, describe, test } from "node:test";

import { complaints, openPage, skip, snap } from "./chromium.mjs";
import { eventually } from "./deployment.mjs";
import { press, python, sees, startInspector, write } from "./inspector.mjs";
import { keys, startProvider } from "./provider.mjs";

const MARKUP = `<img src=x onerror="document.title='owned'"><b id=planted>bold</b>`;
const ALLOWED = ["artifact_write", "artifact_read", "exec_argv"];
const folder = mkdtempSync(join(tmpdir(), "capgate-inspector-"));
const received = [];
let vendor, provider, deployment, browser, origin, run, signIn, close, admin;

function config(port) {
  const properties = { invoice: { type: "string" }, amount: { type: "number" }, memo: { type: "string" } };
  return {
    "manifest.json": {
      runnerVersion: "1.0.0",
      environment: "development",
      eventSchemaVersion: "v1",
      allowedOps: [...ALLOWED, "tool_call"],
      allowedTools: ["pay_invoice"],
      allowedExecutables: ["/usr/bin/python3"],
      sandboxModes: ["workspace-write", "danger-full-access"],
      maxRuntimeMs: 3600000,
      maxOutputBytes: 65536,
    },
    "policy.json": {
      rules: [
        { id: "work", effect: "allow", when: { op: ALLOWED } },
        {
          id: "payments",
          description: "A person sees every payment before it is sent.",
          effect: "require_approval",
          when: { tool: ["pay_invoice"] },
        },
      ],
    },
    "tools/pay_invoice.json": {
      name: "pay_invoice",
      description: "Pay a supplier's invoice.",
      effect: "write",
      input: { type: "object", properties, required: Object.keys(properties) },
      request: {
        method: "POST",
        url: `http://127.0.0.1:${port}/v1/invoices/{invoice}/payments`,
        body: { amount: "{amount}", memo: "{memo}" },
      },
      auditKeys: { invoice: "/input/invoice" },
      allowPrivateAddress: true,
    },
  };
}

const pay = (invoice, amount = "1250.10", memo = "March hosting") =>
  `{"op":"tool_call","args":{"tool":"pay_invoice","input":{"invoice":"${invoice}","amount":${amount},"memo":${JSON.stringify(memo)}}}}`;

describe("the Inspector", { skip }, () => {
  before(async () => {
    vendor = http.createServer(async (request, reply) => {
      received.push(await text(request));
      reply.writeHead(200, { "Content-Type": "application/json" }).end(`{"paid":${received.at(-1)}}`);
    });
    await once(vendor.listen(0, "127.0.0.1"), "listening");
    provider = await startProvider(folder);
    const groups = ["cn=finance=demo:expert", "staff=demo:auditor", "staff=absent:admin"].map(
      (group) => `--oidc-group=${group}`,
    );
    const flags = [...provider.flags, ...groups].map((flag) => `--gateway-flag=${flag}`);
    ({ deployment, browser, origin, run, signIn, close } = await startInspector(
      config(vendor.address().port),
      flags,
    ));
    provider.origin = origin;
  });
  afterEach(() => assert.deepEqual(complaints.splice(0), []));
  after(async () => {
    await close?.();
    vendor.close().closeAllConnections();
    provider?.close();
    rmSync(folder, { recursive: true });
  });

  test("a link signs in once, and every page has an honest empty state", async () => {
    const [{ url }] = deployment.capgate(["inspector"]);
    admin = await openPage(browser, origin);
    await admin.goto(url);
    await sees(admin, "No runs yet.");
    assert.doesNotMatch(admin.url(), /cgl_/);
    const empties = {
      approvals: "Nothing here.",
      runs: "No runs yet.",
      sessions: "No session is open.",
      "dead-letters": "No dead letters.",
      "audit?value=1": "No op carried",
      "runs/none": "no run",
    };
    for (const [path, words] of Object.entries(empties)) {
      await admin.goto(`/#/${path}`);
      await sees(admin, words);
    }
    const second = await openPage(browser, origin);
    await second.goto(url);
    await sees(second, "This link has been used");
    await snap(second, "sign-in");
  });

  test("an op appears in the open inbox, and approving it resumes the run", async () => {
    await admin.goto("/#/approvals");
    await sees(admin, "Nothing here.");
    const script =
      "import csv\nrows = list(csv.reader(open('output/due.csv')))\nprint(len(rows), 'invoices are due')";
    const ops = [
      write("output/due.csv", "INV-1042,1250.10\nINV-1043,86.00\n"),
      python(script),
      '{"op":"artifact_read","args":{"path":"/etc/passwd"}}',
      pay("INV-1042", "9007199254740993.10"),
    ];
    const finished = run([...ops, python("print('resumed')")], "--on-behalf-of", "clerk@example.com");
    await admin.locator(".entry a").waitFor();
    await admin.keyboard.press("j");
    await admin.keyboard.press("Enter");
    await sees(admin.locator(".detail"), "A person sees every payment");
    await sees(admin.locator(".detail .outline"), "9007199254740993.10");
    await admin.getByLabel("Comment").fill("Matches the order.");
    assert.equal(received.length, 0);
    await press(admin, "Approve");
    const lines = await finished;
    assert.equal(lines[3].approvalComment, "Matches the order.");
    assert.equal(lines[4].result.stdout, "resumed\n");
    assert.match(received.join(), /9007199254740993\.10/);

    await admin.locator(".detail").getByRole("link", { name: lines[0].runId }).click();
    await admin.locator(".step > summary").nth(1).click();
    await sees(admin, "2 invoices are due");
    await sees(admin, "nothing remains");
    const [receipt] = await Promise.all([
      admin.waitForEvent("download"),
      admin.getByText("Download receipt").first().click(),
    ]);
    assert.equal(deployment.capgate(["receipt", "verify", await receipt.path()]).length, 1);
    await snap(admin, "run");
    await admin.goto("/#/audit?value=INV-1042");
    await sees(admin, /\(admin\)/);
    await snap(admin, "audit");
  });

  test("an expert decides on a phone, and several together", async () => {
    const finished = run(
      [pay("INV-1043", "86.00", "Stationery"), pay("INV-1044"), pay("INV-1045", "740.00", "Legal advice")],
      "--parallel",
      "3",
      "--on-behalf-of",
      "clerk@example.com",
    );
    await admin.goto("/#/approvals");
    await admin.locator(".entry a").nth(2).click();
    await snap(admin, "approvals");
    const phone = await signIn("demo:expert", {
      viewport: { width: 390, height: 780 },
      isMobile: true,
      colorScheme: "dark",
    });
    await phone.getByRole("link", { name: "Approvals" }).click();
    await phone.locator(".entry a").first().click();
    await snap(phone, "phone");
    assert.equal(await phone.evaluate(() => document.documentElement.scrollWidth), 390);
    await press(phone, "Deny");
    await eventually(async () => (await admin.locator(".entry").count()) === 2);
    await press(admin, "Select all");
    await press(admin, "Approve 2");
    await press(admin.getByRole("dialog"), "Approve");
    assert.deepEqual((await finished).map((line) => line.reason ?? line.status).sort(), [
      "approval_denied",
      "ok",
      "ok",
    ]);
  });

  test("the overview counts what happened, events arrive live, and workers show their verdict", async () => {
    await admin.goto("/#/events?type=capability.");
    await sees(admin, /^live$/);
    await run(['{"op":"shell","args":{"command":"ls"}}']);
    await sees(admin.locator(".step").first(), "raw_shell_unsupported");
    await snap(admin, "events");
    await admin.goto("/#/");
    await sees(admin.locator(".bars"), "path_outside_workspace");
    assert.deepEqual((await admin.locator(".figure strong").allTextContents()).slice(0, 3), ["9", "3", "0"]);
    await snap(admin, "overview");
    await admin.goto("/#/workers");
    await sees(admin, "NO_GO");
    await snap(admin, "workers");
  });

  test("markup stays text in every field that an agent controls", async () => {
    const path = `output/${MARKUP.replaceAll("/", "")}.html`;
    const ops = [
      write(path, MARKUP),
      python(`import sys; print('''${MARKUP}'''); sys.exit('''${MARKUP}''')`),
      JSON.stringify({ op: MARKUP, args: { [MARKUP]: 1 } }),
      MARKUP,
      pay("INV-1", "1", `${MARKUP}\u202e`),
    ];
    const finished = run(ops, "--on-behalf-of", MARKUP);
    const inert = async () => {
      await sees(admin.locator("main"), "<img src=x");
      assert.equal(await admin.locator("main img, #planted").count(), 0);
      assert.notEqual(await admin.title(), "owned");
    };
    await admin.goto("/#/approvals");
    await admin.locator(".entry a").click();
    await admin.getByText("in its workspace").click();
    await sees(admin, "\\u{202e}");
    await inert();
    await admin.getByLabel("Comment").fill(MARKUP);
    await press(admin, "Approve");
    const [{ runId, artifacts }] = await finished;
    await admin.goto(`/#/runs/${runId}`);
    for (const index of ops.keys()) await admin.locator(".step > summary").nth(index).click();
    await admin.getByRole("button", { name: "Preview" }).first().click();
    await sees(admin.getByRole("dialog").locator("pre"), MARKUP);
    await inert();
    assert.equal(await admin.locator("dialog img").count(), 0);
    await admin.keyboard.press("Escape");
    for (const page of ["runs", "audit?value=INV-1"]) {
      await admin.goto(`/#/${page}`);
      await inert();
    }
    const headers = (await admin.request.get(`/v1/artifacts/${artifacts[0].id}/content`)).headers();
    assert.deepEqual(
      [headers["content-type"], headers["content-disposition"], headers["x-content-type-options"]],
      ["application/octet-stream", "attachment", "nosniff"],
    );
  });

  test("a request that the list cannot show is left out of a batch", async () => {
    const finished = run([pay("INV-3"), pay("INV-4", "1", "long ".repeat(4000))], "--parallel", "2");
    await admin.goto("/#/approvals");
    await eventually(async () => (await admin.locator(".entry").count()) === 2);
    await press(admin, "Select all");
    await sees(admin, "1 request must be opened to be approved.");
    await press(admin, "Approve 1");
    await press(admin.getByRole("dialog"), "Approve");
    await press(admin, "Deny 1");
    await press(admin.getByRole("dialog"), "Deny");
    assert.deepEqual(
      (await finished).map((line) => line.status),
      ["ok", "denied"],
    );
  });

  test("each role sees only its share", async () => {
    const [{ runId, id }] = await run([python("print('pay' + 'roll')")]);
    const finished = run([pay("INV-2")]);
    deployment.capgate(["org", "create", "other"]);
    const expectations = {
      "demo:auditor": ["payroll", "for someone else to decide", 0],
      "*:ops": ["may not read this op", /Why it was stopped/, 1],
    };
    for (const [role, [inRun, inApproval, fleet]] of Object.entries(expectations)) {
      const page = await signIn(role);
      assert.equal(await page.getByRole("link", { name: "Workers" }).count(), fleet);
      await page.goto(`/#/runs/${runId}?org=demo&op=${id}`);
      await sees(page, inRun);
      assert.equal(await page.getByText("payroll").count(), inRun === "payroll" ? 1 : 0);
      await page.goto("/#/approvals");
      await page.locator(".entry a").click();
      await sees(page, inApproval);
      await page.goto("/#/runners");
      await sees(page, "capgate-runner-");
      assert.equal((await page.getByRole("button", { name: "Revoke" }).count()) > 0, fleet === 1);
    }
    const outsider = await signIn("other:expert");
    await sees(outsider, "No runs yet.");
    await outsider.goto(`/#/runs/${runId}?org=demo`);
    await sees(outsider, "You have no role in an org called demo");

    await admin.goto("/#/runs?state=paused");
    await admin.locator("td a").click();
    await press(admin, "Cancel run");
    await press(admin.getByRole("dialog"), "Cancel run");
    assert.equal((await finished)[0].status, "cancelled");
  });

  test("a cookie serves no other site, and ends with signing out or with its token", async () => {
    const page = await signIn("demo:admin");
    const [cookie] = await page.context().cookies();
    assert.deepEqual([cookie.httpOnly, cookie.secure, cookie.sameSite], [true, true, "Strict"]);
    const ours = { "X-Capgate-Request": "1" };
    const order = { data: { person: "someone", roles: [{ org: "demo", role: "auditor" }] } };
    const status = async (headers) => (await page.request.post("/v1/tokens", { ...order, headers })).status();
    assert.deepEqual(
      [await status({}), await status({ ...ours, "Sec-Fetch-Site": "same-site" }), await status(ours)],
      [403, 403, 201],
    );
    assert.equal((await page.request.post("/v1/sign-in-links", { headers: ours })).status(), 403);
    await press(page, "Sign out");
    await page.getByLabel("Token").waitFor();
    assert.equal(await status({ ...ours, Cookie: `${cookie.name}=${cookie.value}` }), 401);

    const other = await signIn("demo:expert");
    deployment.capgate(["revoke", "token", (await (await other.request.get("/v1/me")).json()).tokenId]);
    await other.reload();
    await other.getByLabel("Token").waitFor();
  });

  test("OpenID groups become roles, and a token that fails any check is refused", async () => {
    const page = await openPage(browser, origin);
    const groups = ["staff", "cn=finance"];
    const attempt = async (next) => {
      provider.next = {
        ...next,
        claims: { groups, email: "lead@example.com", email_verified: true, ...next.claims },
      };
      await page.getByText("Sign in with your organisation").click();
    };
    await page.goto("/#/runs");
    const refusals = [
      [{ alg: "none" }, "RS256 or ES256"],
      [{ alg: "ES256", key: keys.stranger }, "not signed by one of its keys"],
      [{ claims: { aud: ["capgate client", "another"] } }, "this client alone"],
      [{ claims: { iss: "https://elsewhere.example" } }, "another issuer"],
      [{ claims: { exp: 1 } }, "has expired"],
      [{ claims: { nonce: "old" } }, "another sign-in"],
      [{ answer: { state: "forged" } }, "not begun in this browser"],
      [{ claims: { groups: ["visitors"] } }, "None of your groups"],
      [{ claims: { groups: undefined }, userInfo: { sub: "43", groups } }, "about someone else"],
      [
        { claims: { groups: undefined }, userInfoFails: true },
        "UserInfo endpoint answered 401: invalid_token",
      ],
      [{ claims: { groups: undefined, _claim_names: { groups: "src1" } } }, "over 200 groups"],
    ];
    for (const [next, words] of refusals) {
      await attempt(next);
      await sees(page.getByRole("alert"), words);
    }
    await attempt({ userInfoFails: true }); // the ID token has all that is needed
    await page.getByRole("heading", { name: "Runs" }).waitFor();
    assert.equal(await page.locator(".who").textContent(), "lead@example.comexpert · development");
    await press(page, "Sign out");
    await attempt({
      alg: "ES256",
      claims: { groups: "staff", email_verified: false },
      userInfo: { email_verified: true },
    });
    await sees(page.locator(".who"), `${provider.issuer}#42`);
    await sees(page.locator(".who"), "auditor");
  });

  test("danger-full-access raises a banner, and revoking a build stops it", async () => {
    await admin.goto("/#/runners");
    assert.equal(await admin.locator(".banner").count(), 0);
    await run([python("pass")], "--sandbox-mode", "danger-full-access");
    await admin.reload();
    await sees(admin, "danger-full-access is in use");
    await snap(admin, "runners");
    await press(admin.locator("section", { hasText: "Builds" }).locator("tbody tr").first(), "Revoke");
    await press(admin.getByRole("dialog"), "Revoke");
    await sees(admin, "Revoked.");
    assert.deepEqual(await run([python("pass")]), []);
  });
});
