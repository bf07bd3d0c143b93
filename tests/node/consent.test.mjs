// Connecting accounts at npm's oidc-provider, in Chromium, and whose account each agent then uses.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, before, describe, test } from "node:test";

import { complaints, openPage, skip, snap } from "./chromium.mjs";
import { starter } from "./conformance.mjs";
import { awaitLine, eventually, program } from "./deployment.mjs";
import { press, sees, startInspector } from "./inspector.mjs";
import { SECRET } from "./provider.mjs";
import { DENIAL, startVendor } from "./vendor.mjs";

let folder, vendor, inspector, deployment, ana, bo;
const results = [];

function configFor({ issuer }) {
  const auth = {
    type: "oauth2-authorization-code",
    secret: "crm",
    per: "person",
    authorizeUrl: `${issuer}/auth`,
    authorizeParams: { prompt: "consent" },
    tokenUrl: `${issuer}/token`,
    revokeUrl: `${issuer}/token/revocation`,
    scope: "openid offline_access",
    clientId: "crm",
    clientSecret: "crm-client",
  };
  const common = { auth, allowPrivateAddress: true };
  return {
    ...starter,
    "manifest.json": { ...starter["manifest.json"], allowedTools: ["me", "pay"] },
    "tools/me.json": {
      name: "me",
      effect: "read",
      request: { method: "GET", url: `${issuer}/api` },
      ...common,
    },
    "tools/pay.json": {
      name: "pay",
      effect: "write",
      input: { type: "object", properties: { invoice: { type: "string" } }, required: ["invoice"] },
      request: { method: "POST", url: `${issuer}/api`, body: "{input}" },
      idempotencyKey: "{invoice}",
      ...common,
    },
  };
}

/** One run of that person's agent. Each call is a tool's name, or [name, input]. */
async function agent(person, ...calls) {
  const ops = calls
    .map((call) => [call].flat())
    .map(([tool, input = {}]) => ({ op: "tool_call", args: { tool, input } }));
  const lines = await inspector.run(
    ops.map((op) => JSON.stringify(op)),
    "--on-behalf-of",
    `${person}@example.com`,
  );
  results.push(...lines);
  return lines;
}

const accountIn = (line) =>
  (line.result?.body ?? line.result?.structuredContent)?.account ?? JSON.stringify(line);
const accountUsedBy = async (person, tool = "me") => accountIn((await agent(person, tool))[0]);
const stateOf = (person) =>
  deployment.capgate(["secret", "list", "--person", `${person}@example.com`])[0]?.state;
const newPage = () => openPage(inspector.browser, inspector.origin);

async function allow(page, account) {
  await page.getByLabel("Account").fill(account);
  await press(page, "Allow");
}

/** From the dashboard's page that a link has opened, to the vendor's. The vendor forgets who was there before. */
async function leaveForVendor(page, link) {
  if (link) await page.goto("about:blank").then(() => page.goto(link));
  await page.context().clearCookies({ domain: "localhost" });
  await page
    .getByRole("button", { name: /^(Connect|Reconnect)$/ })
    .first()
    .click();
  await page.getByLabel("Account").waitFor();
}

async function connect(page, link, account) {
  await leaveForVendor(page, link);
  await allow(page, account);
  await page.getByRole("heading", { name: /^Connected/ }).waitFor();
}

const linkFor = (person, secret = "crm") =>
  `${inspector.origin}/#/connections?org=demo&secret=${secret}&person=${person}%40example.com`;

describe("connected accounts", { skip }, () => {
  before(async () => {
    folder = mkdtempSync(join(tmpdir(), "capgate-connections-"));
    vendor = await startVendor(folder);
    const flags = [
      ...vendor.flags,
      "--oidc-group=staff=demo:member",
      `--vendor-ca-file=${vendor.certificate}`,
    ];
    inspector = await startInspector(
      configFor(vendor),
      flags.map((flag) => `--gateway-flag=${flag}`),
    );
    ({ deployment } = inspector);
    vendor.serve(inspector.origin);
    deployment.capgate(["secret", "set", "crm-client"], SECRET);
    [ana, bo] = await Promise.all([newPage(), newPage()]);
  });
  after(async () => {
    await inspector?.close();
    vendor?.close();
    rmSync(folder, { recursive: true });
  });

  test("an agent's link leads its person through OpenID sign-in and consent", async () => {
    const [line] = await agent("ana", "me");
    assert.equal(line.reason, "secret_unavailable");
    assert.equal(line.result.connectUrl, linkFor("ana"));
    await ana.goto(line.result.connectUrl);
    await ana.getByRole("link", { name: "Sign in with your organisation" }).click();
    await allow(ana, "ana");
    await sees(ana, "An agent needs your account");
    await snap(ana, "connect-link");
    await connect(ana, undefined, "ana-at-vendor");
    await snap(ana, "connected");
    assert.doesNotMatch(ana.url(), /code=/);
    assert.equal(await accountUsedBy("ana"), "ana-at-vendor");
    assert.equal((await agent("bo", "me"))[0].result.connectUrl, linkFor("bo"));
  });

  test("nobody else can use a link, or finish a consent that another began", async () => {
    await bo.goto(linkFor("ana"));
    await inspector.enterToken(bo, "demo:member", "bo@example.com");
    await sees(bo, "This link is for ana@example.com");

    // Ana passes the vendor's link on, so that Bo's consent would land in her connection.
    const [departure] = await Promise.all([
      ana.waitForRequest(/\/auth\?/),
      leaveForVendor(ana, linkFor("ana")),
    ]);
    await bo.goto(departure.url());
    await allow(bo, "bo-at-vendor");
    await sees(bo, "begun under another sign-in");
    assert.equal(await accountUsedBy("ana"), "ana-at-vendor");
    assert.equal(stateOf("bo"), undefined);
  });

  test("a vendor's refusal is shown as text", async () => {
    await leaveForVendor(bo, linkFor("bo"));
    await press(bo, "Deny");
    assert.equal(
      await bo.getByRole("alert").innerText(),
      `The vendor gave no consent: access_denied: ${DENIAL}`,
    );
    await snap(bo, "not-connected");
  });

  test("two people's agents never use each other's account, tokens or idempotency keys", async () => {
    await connect(bo, linkFor("bo"), "bo-at-vendor");
    const pay = ["pay", { invoice: "7" }];
    for (const round of [0, 1]) {
      const lines = await Promise.all(["ana", "bo"].map((person) => agent(person, "me", pay, "me")));
      assert.deepEqual(
        lines.map((each) => each.map(accountIn)),
        [Array(3).fill("ana-at-vendor"), Array(3).fill("bo-at-vendor")],
      );
      assert.deepEqual(
        lines.map(([, paid]) => Boolean(paid.result.replayOf)),
        [round === 1, round === 1],
      );
      await vendor.expireAccessTokens();
    }
    assert.deepEqual(vendor.writes.map(({ account }) => account).sort(), ["ana-at-vendor", "bo-at-vendor"]);
    assert.deepEqual(
      await Promise.all([1, 2, 3].map(() => accountUsedBy("ana"))),
      Array(3).fill("ana-at-vendor"),
    );
  });

  test("a revoked grant shows everywhere, and connecting again mends it", async (context) => {
    const notices = [];
    const hook = http.createServer(async (incoming, reply) =>
      reply.end(void notices.push(JSON.parse(await text(incoming)))),
    );
    await once(hook.listen(0, "127.0.0.1"), "listening");
    context.after(() => hook.close().closeAllConnections());
    const url = `http://127.0.0.1:${hook.address().port}`;
    deployment.capgate([
      "webhook",
      "set",
      "pager",
      "--url",
      url,
      "--type",
      "secret.",
      "--allow-private-address",
    ]);
    const gauge = async (value) =>
      (await (await ana.request.get("/metrics")).text()).includes(`\ncapgate_revoked_connections ${value}\n`);

    await (await vendor.grantOf("ana-at-vendor")).destroy();
    const [line] = await agent("ana", "me");
    assert.deepEqual([line.reason, line.result.connectUrl], ["secret_unavailable", linkFor("ana")]);
    assert.deepEqual([stateOf("ana"), stateOf("bo")], ["revoked", "connected"]);
    await eventually(() => gauge(1));
    const { type, data } = await eventually(() => notices[0]);
    assert.deepEqual([type, data.secret, data.per], ["secret.revoked", "crm", "person"]);
    await ana.goto(linkFor("ana"));
    await sees(ana, "revoked by the vendor");
    await snap(ana, "connection-revoked");

    await connect(ana, undefined, "ana-at-vendor");
    assert.equal(await accountUsedBy("ana"), "ana-at-vendor");
    await eventually(() => gauge(0));
  });

  test("disconnecting revokes the grant at the vendor", async () => {
    assert.ok(await vendor.grantOf("bo-at-vendor"));
    await bo.goto("about:blank").then(() => bo.goto("/#/connections"));
    await press(bo, "Disconnect");
    await press(bo.getByRole("dialog"), "Disconnect");
    await sees(bo, "Disconnected.");
    assert.equal(await vendor.grantOf("bo-at-vendor"), undefined);
  });

  test("an MCP server is imported by a loopback consent, and its issuer registers one client for the org", async () => {
    const config = join(deployment.directory, "../config");
    const flags = [
      "--prefix",
      "notes",
      "--mcp-url",
      `${vendor.issuer}/mcp`,
      "--allow-private-address",
      "--ca-file",
      vendor.certificate,
    ];
    const importing = spawn(program, ["tool", "import", config, ...flags], {
      env: deployment.env,
      stdio: ["ignore", "ignore", "pipe"],
    });
    const ended = once(importing, "exit");
    const [link] = await awaitLine(importing.stderr, /^https\S+/);
    const back = new URL(link).searchParams.get("redirect_uri");
    assert.equal((await fetch(`${back}?state=guessed&code=1`)).status, 404);
    const operator = await (await inspector.browser.newContext({ ignoreHTTPSErrors: true })).newPage();
    await operator.goto(link);
    await allow(operator, "operator");
    await sees(operator, "go back to the terminal");
    assert.deepEqual(await ended, [0, null]);
    const file = join(config, "tools/notes_me.json");
    writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file)), effect: "read" }));
    deployment.capgate(["apply", config]);

    await connect(ana, linkFor("ana", "notes"), "ana-notes");
    await connect(bo, linkFor("bo", "notes"), "bo-notes");
    assert.equal(vendor.registered, 2); // the import's, and the gateway's
    await vendor.expireAccessTokens();
    assert.deepEqual(await Promise.all(["ana", "bo"].map((person) => accountUsedBy(person, "notes_me"))), [
      "ana-notes",
      "bo-notes",
    ]);
  });

  test("no token reaches a result, an event or a log", () => {
    const logs = join(deployment.directory, "logs");
    const seen = JSON.stringify([
      results,
      deployment.capgate(["events"]),
      readFileSync(join(logs, "gateway.log"), "utf8"),
    ]);
    assert.ok(vendor.tokens.length > 10 && seen.includes("secret.revoked"));
    assert.deepEqual(
      vendor.tokens.filter(({ jti }) => seen.includes(jti)),
      [],
    );
    assert.deepEqual(complaints, []);
  });
});
