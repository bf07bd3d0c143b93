// The conformance suite's authorization scenarios, played through the gateway as an admin who connects the org's account.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import https from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";

import { awaitLine, program } from "./deployment.mjs";

// The suite knows a client by this id.
export const authFlags = [
  "--gateway-flag=--client-metadata-url=https://conformance-test.local/client-metadata.json",
];

const PIN = `sha256:${createHash("sha256").update('{"inputSchema":{"type":"object"}}').digest("hex")}`;

/** The suite's issuers consent at once. Gives the URL that they send the browser back to. */
const consentAt = async (url) => new URL((await fetch(url, { redirect: "manual" })).headers.get("Location"));

/** An import would be one more consent, which several scenarios count. So this writes what it would have. */
async function publish({ folder, url, context, edit, must }) {
  const client = context.client_id && { clientId: context.client_id, clientSecret: "s-client" };
  const tool = {
    name: "s_test",
    effect: "read",
    mcp: { server: "s", tool: "test-tool", pinned: PIN, url },
    auth: { type: "oauth2-authorization-code", secret: "s", ...client },
    allowPrivateAddress: true,
  };
  mkdirSync(join(folder, "tools"));
  writeFileSync(join(folder, "tools/s_test.json"), JSON.stringify(tool));
  edit("manifest.json", (manifest) => (manifest.allowedTools = ["s_test"]));
  await must(["apply", folder]);
  if (client) await must(["secret", "set", "s-client", "--origin", context.issuer], context.client_secret);
}

async function importWithConsent({ folder, url, env, must }) {
  const flags = ["--prefix", "s", "--mcp-url", url, "--allow-private-address", "--shared-account"];
  const child = spawn(program, ["tool", "import", folder, ...flags], {
    env,
    stdio: ["ignore", "ignore", "pipe"],
  });
  const ended = once(child, "exit");
  const [link] = await awaitLine(child.stderr, /^http\S+/);
  assert.equal((await fetch(await consentAt(link))).status, 200);
  assert.deepEqual(await ended, [0, null]);
  await must(["apply", folder]);
}

export function authPlays(deployment, revision) {
  const context = JSON.parse(readFileSync(join(deployment.directory, "context.json")));
  const [{ token }] = deployment.capgate(["token", "create", "admin@example.com", "--role", "*:admin"]);
  const options = {
    method: "POST",
    ca: readFileSync(context.caFile),
    headers: { Authorization: `Bearer ${token}` },
  };

  async function post(path, org, body) {
    const sent = https.request(`${context.apiUrl}${path}?org=${org}`, options).end(JSON.stringify(body));
    return JSON.parse(await text((await once(sent, "response"))[0]));
  }

  /** The connection, or the problem. */
  async function connect({ org }) {
    const begun = await post("/v1/secrets/s/connect", org, {});
    if (!begun.url) return begun;
    return post("/v1/oauth/answers", org, Object.fromEntries((await consentAt(begun.url)).searchParams));
  }

  /** Connects before each call, and expects the calls to end so. */
  const calling =
    (endings, prepare = publish, tool = "s_test") =>
    async (scene) => {
      await prepare(scene);
      for (const ending of endings) {
        const connected = await connect(scene);
        assert.equal(connected.name, "s", JSON.stringify(connected));
        const [line] = await scene.call([tool, {}]);
        assert.equal(line.reason ?? line.status, ending, JSON.stringify(line));
      }
    };
  const refused = (words) => async (scene) => {
    await publish(scene);
    assert.match((await connect(scene)).detail, words);
  };
  const works = calling(["ok"]);
  const all = (names, play) => Object.fromEntries(names.split(" ").map((name) => [name, play]));

  const plays = {
    "metadata-default": calling(["ok"], importWithConsent, "s_test-tool"),
    ...all("metadata-var1 metadata-var2 metadata-var3 basic-cimd pre-registration", works),
    ...all("scope-from-www-authenticate scope-from-scopes-supported scope-omitted-when-undefined", works),
    ...all("token-endpoint-auth-basic token-endpoint-auth-post token-endpoint-auth-none", works),
    "scope-step-up": calling(["secret_unavailable", "ok"]),
    "scope-retry-limit": calling(["vendor_auth_failed"]),
    ...(revision >= "2026-07-28" && {
      ...all("offline-access-scope offline-access-not-supported iss-supported iss-not-advertised", works),
      ...all("iss-wrong-issuer iss-unexpected iss-normalized", refused(/from another issuer/)),
      "iss-supported-missing": refused(/does not name its issuer/),
      "metadata-issuer-mismatch": refused(/calls itself/),
      "resource-mismatch": refused(/about another resource/),
      "authorization-server-migration": calling(["secret_unavailable", "ok"]),
    }),
  };
  return Object.fromEntries(Object.entries(plays).map(([name, play]) => [`auth/${name}`, play]));
}
