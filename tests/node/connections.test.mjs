// The Connections page in real Chromium: from an agent's link to a call in that person's account.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { after, before, describe, test } from "node:test";

import { complaints, openPage, skip, snap } from "./chromium.mjs";
import { PHONE, press, sees, startInspector } from "./inspector.mjs";

const MARKUP = "<b id=planted>bo</b>";
const LOOK_UP = JSON.stringify({ op: "tool_call", args: { tool: "crm", input: {} } });
const credentials = [];
let vendor, inspector;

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
      allowedTools: ["crm", "books"],
      allowedExecutables: [],
      sandboxModes: ["workspace-write"],
      maxRuntimeMs: 3600000,
      maxOutputBytes: 65536,
    },
    "policy.json": { rules: [{ id: "work", effect: "allow", when: { op: ["tool_call"] } }] },
    "tools/crm.json": tool("crm", "person"),
    "tools/books.json": tool("books", "org"),
  };
}

const lookUp = async (person) => (await inspector.run([LOOK_UP], "--on-behalf-of", person))[0];

async function follow(link, person, options) {
  const page = await openPage(inspector.browser, inspector.origin, options);
  await page.goto(`/${new URL(link).hash}`);
  await inspector.enterToken(page, "demo:member", person);
  return page;
}

describe("connections", { skip }, () => {
  before(async () => {
    vendor = http.createServer((request, reply) => {
      credentials.push(request.headers.authorization);
      reply.end("{}");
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
    await sees(page, "not connected");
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
});
