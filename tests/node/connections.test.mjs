// The Connections page in real Chromium: from an agent's link to a call in that person's account.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import http from "node:http";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";

import { complaints, openPage, skip, snap } from "./chromium.mjs";
import { program } from "./deployment.mjs";
import { PHONE, press, sees, startInspector } from "./inspector.mjs";

const MARKUP = "<b id=planted>bo</b>";
const credentials = [];
let vendor, inspector, refusal;

function config(port) {
  const tool = (name, per) => ({
    name,
    description: "Look something up.",
    effect: "read",
    input: { type: "object" },
    request: { method: "GET", url: `http://127.0.0.1:${port}/${name}` },
    auth: { type: "bearer", secret: name, per },
    allowPrivateAddress: true,
  });
  return {
    "manifest.json": {
      runnerVersion: "1.0.0",
      environment: "development",
      eventSchemaVersion: "v1",
      allowedOps: ["tool_call"],
      allowedTools: ["crm", "books", "forge"],
      allowedExecutables: [],
      sandboxModes: ["workspace-write"],
      maxRuntimeMs: 3600000,
      maxOutputBytes: 65536,
    },
    "policy.json": { rules: [{ id: "work", effect: "allow", when: { op: ["tool_call"] } }] },
    "tools/crm.json": tool("crm", "person"),
    "tools/books.json": tool("books", "org"),
    "tools/forge.json": {
      ...tool("forge"),
      auth: {
        type: "oauth2-authorization-code",
        secret: "forge",
        per: "person",
        clientId: "ours",
        authorizeUrl: `http://127.0.0.1:${port}/authorize`,
        tokenUrl: `http://127.0.0.1:${port}/token`,
      },
    },
  };
}

const lookUp = async (person, tool = "crm") =>
  (
    await inspector.run(
      [JSON.stringify({ op: "tool_call", args: { tool, input: {} } })],
      "--on-behalf-of",
      person,
    )
  )[0];

async function follow(link, person, options) {
  const page = await openPage(inspector.browser, inspector.origin, options);
  await page.goto(`/${new URL(link).hash}`);
  await inspector.enterToken(page, "demo:member", person);
  return page;
}

describe("connections", { skip }, () => {
  before(async () => {
    vendor = http.createServer((request, reply) => {
      if (request.url === "/token") {
        reply.statusCode = refusal ? 400 : 200;
        return reply.end(
          JSON.stringify(refusal ?? { access_token: "no-longer-good", refresh_token: "to-renew-it" }),
        );
      }
      credentials.push(request.headers.authorization);
      reply.statusCode = request.headers.authorization === "Bearer no-longer-good" ? 401 : 200;
      return reply.end("{}");
    });
    await once(vendor.listen(0, "127.0.0.1"), "listening");
    inspector = await startInspector(config(vendor.address().port));
  });
  after(async () => {
    vendor.close();
    await inspector.close();
    assert.deepEqual(complaints, []);
  });

  test("a member follows an agent's link, connects, and disconnects", async () => {
    const { connectUrl } = (await lookUp("Ana@example.com")).result;
    const stranger = await follow(connectUrl, "cy@example.com", PHONE);
    await sees(stranger, "This link is for ana@example.com");
    await snap(stranger, "connections-stranger");

    const page = await follow(connectUrl, "ana@example.com");
    await sees(page, "An agent needs your account");
    assert.deepEqual(await page.getByRole("navigation").getByRole("link").allInnerTexts(), ["Connections"]);
    assert.equal(await page.getByText("books").count(), 0);
    await snap(page, "connections-invited");
    await press(page.locator(".note"), "Connect");
    await page.getByLabel("Token or key").fill("Bearer pasted-by-ana");
    await press(page, "Save");
    await page.getByRole("dialog").getByRole("alert").waitFor();
    await snap(page, "connections-value");
    await page.getByLabel("Token or key").fill("pasted-by-ana");
    await press(page, "Save");
    await page.getByText("connected", { exact: true }).waitFor();
    assert.equal((await lookUp("Ana@example.com")).status, "ok");
    assert.deepEqual(credentials, ["Bearer pasted-by-ana"]);

    await press(page, "Disconnect");
    await press(page.getByRole("dialog"), "Disconnect");
    await sees(page, "Disconnected.");
    await sees(page, "An agent needs your account");
    assert.equal((await lookUp("Ana@example.com")).reason, "secret_unavailable");
  });

  test("an admin sees everyone's, with the revoked first, and connects only the org's", async () => {
    for (const person of [MARKUP, "di@example.com"])
      inspector.deployment.capgate(["secret", "set", "crm", "--person", person], "a-pasted-value");
    const page = await inspector.signIn("demo:admin");
    await page.route("**/v1/secrets?*", async (route) => {
      const json = await (await route.fetch()).json();
      Object.assign(json.secrets.at(-1), { state: "revoked", revokedAt: new Date().toISOString() });
      await route.fulfill({ json });
    });
    await page.getByRole("link", { name: "Connections" }).click();
    await sees(page, "Vendors have revoked 1 connection.");
    const rows = page.locator(".card", { hasText: "other people's" }).locator("tbody tr");
    const texts = (await rows.allInnerTexts()).map((row) => row.replace(/\s+/g, " "));
    assert.match(texts[0], /^crm di@example.com revoked by the vendor .* Disconnect\s*$/);
    assert.match(texts[1], /^books the whole org not connected .* Connect\s*$/);
    assert.ok(texts[2].includes(MARKUP) && !texts[2].includes("Reconnect"));
    await snap(page, "connections-admin");
  });

  test("a member signs in by a link of their own, and goes on where an agent's link left them", async () => {
    const { deployment, browser, origin } = inspector;
    const page = await openPage(browser, origin);
    await page.goto((await lookUp("eve")).result.connectUrl);
    await sees(page, "Sign in to connect an account.");
    const tokenFile = join(deployment.directory, "eve.token");
    writeFileSync(
      tokenFile,
      deployment.capgate(["token", "create", "eve", "--role", "demo:member"])[0].token,
      { mode: 0o600 },
    );
    const env = { ...deployment.env, CAPGATE_TOKEN_FILE: tokenFile };
    const other = await page.context().newPage();
    await other.goto(JSON.parse(execFileSync(program, ["inspector", "--json"], { env })).url);
    await sees(other, "You are signed in as eve.");
    await page.evaluate('dispatchEvent(new Event("focus"))');
    await press(page, "Continue as eve");
    await sees(page, "An agent needs your account");
  });

  test("a secret that every tool takes from each person is not set for the org", () => {
    assert.throws(
      () => inspector.deployment.capgate(["secret", "set", "crm"], "of-the-org"),
      (error) => /with --person/.test(error.stdout + error.stderr),
    );
    assert.equal(inspector.deployment.capgate(["secret", "set", "books"], "of-the-org")[0].version, 1);
  });

  test("a pasted token that the vendor refuses leads its person back to the page", async () => {
    inspector.deployment.capgate(["secret", "set", "crm", "--person", "flo"], "no-longer-good");
    const { result } = await lookUp("flo");
    assert.equal(result.status, 401);
    await sees(await follow(result.connectUrl, "flo"), "it needs a new token or key");
    inspector.deployment.capgate(["secret", "set", "crm", "--person", "flo"], "good-once-more");
    assert.deepEqual((await lookUp("flo")).result, { status: 200, body: {} });
  });

  test("a refresh token that Gitea no longer takes is revoked, and a refused client is not", async () => {
    const page = await follow((await lookUp("gus", "forge")).result.connectUrl, "gus");
    await sees(page, "An agent needs your account");
    const post = async (path, data) =>
      (await page.request.post(path, { data, headers: { "X-Capgate-Request": "1" } })).json();
    const { url } = await post("/v1/secrets/forge/connect?org=demo", { person: "gus" });
    await post("/v1/oauth/answers", { state: new URL(url).searchParams.get("state"), code: "a-code" });
    await page.reload();
    await sees(page, "it needs a new consent");

    const state = () => inspector.deployment.capgate(["secret", "list", "--person", "gus"])[0].state;
    refusal = { error: "unauthorized_client", error_description: "Invalid client secret" };
    await lookUp("gus", "forge");
    assert.equal(state(), "connected");
    refusal.error_description = "unable to parse refresh token";
    assert.equal((await lookUp("gus", "forge")).reason, "secret_unavailable");
    assert.equal(state(), "revoked");
  });
});
