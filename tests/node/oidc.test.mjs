// Signing in through npm's oidc-provider, whose ID tokens hold only `sub`, and what such a person may then do.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import https from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, before, describe, test } from "node:test";

import { eventually, program, startDeployment, stop } from "./deployment.mjs";
import { REDIRECT_URL, startRealProvider } from "./provider.mjs";

const skip =
  Number.parseInt(process.versions.node) < 20 && process.env.CAPGATE_TEST_NO_SKIPS !== "1" && "needs Node 20";

const groups = ["finance"];
const accounts = {
  ana: { email: "ana@example.com", email_verified: true, groups },
  // As Entra ID describes people: an address, and no word on whether it is verified.
  bo: { email: "bo@example.com", preferred_username: "bo@corp.example", groups },
  cy: { preferred_username: "cy@corp.example", groups },
  root: { email: "root@example.com", email_verified: true, groups: ["platform"] },
  loner: { email: "loner@example.com", email_verified: true },
  guest: { groups: ["visitors"] },
  early: { groups: ["next-year"] },
  odd: { groups: [{ id: 7 }] },
};

const asking = (path, count) => ({
  id: path,
  effect: "require_approval",
  when: { op: ["artifact_write"], path: [`output/${path}`] },
  approval: { count },
});
const config = {
  "manifest.json": {
    runnerVersion: "1.0.0",
    environment: "development",
    eventSchemaVersion: "v1",
    allowedOps: ["artifact_write"],
    sandboxModes: ["workspace-write"],
    maxRuntimeMs: 3600000,
    maxOutputBytes: 65536,
  },
  "policy.json": { rules: [asking("one", 1), asking("two", 2)] },
};

let folder, provider, deployment, origin, ca;
const runs = [];

function deploy(...more) {
  before(async () => {
    folder = mkdtempSync(join(tmpdir(), "capgate-oidc-"));
    provider = await startRealProvider(folder, accounts);
    const roles = ["finance=demo:expert", "platform=*:admin", "next-year=absent:admin"];
    const flags = [...provider.flags, ...roles.map((role) => `--oidc-group=${role}`), ...more];
    deployment = await startDeployment(
      config,
      flags.map((flag) => `--gateway-flag=${flag}`),
    );
    const context = JSON.parse(readFileSync(join(deployment.directory, "context.json")));
    origin = context.apiUrl;
    ca = [context.caFile, provider.certificate].map((file) => readFileSync(file));
  });
  after(async () => {
    await Promise.all(runs.splice(0).map(stop));
    await deployment?.close();
    provider?.close();
    rmSync(folder, { recursive: true });
  });
}

/** Someone with cookies, or with a token. */
function visitor(token) {
  const cookies = new Map();
  async function send(method, url, body, type) {
    const headers = {
      Cookie: [...cookies].map((pair) => pair.join("=")).join("; "),
      "X-Capgate-Request": "1",
      ...(body && { "Content-Type": type }),
      ...(token && { Authorization: `Bearer ${token}` }),
    };
    const [reply] = await once(https.request(url, { method, headers, ca }).end(body), "response");
    for (const cookie of reply.headers["set-cookie"] ?? []) {
      const [, name, value] = cookie.match(/^([^=]+)=([^;]*)/);
      if (value) cookies.set(name, value);
      else cookies.delete(name);
    }
    return { location: reply.headers.location, body: await text(reply) };
  }
  async function call(method, path, body) {
    const reply = await send(method, origin + path, JSON.stringify(body), "application/json");
    return reply.body && JSON.parse(reply.body);
  }
  return { send, call, approve: (id) => call("POST", `/v1/approvals/${id}/approve`) };
}

/** Follows the redirects, filling in the provider's login and consent forms, until the dashboard is reached. */
async function signIn(login) {
  const person = visitor();
  for (let url = `${origin}/v1/oidc/start`; new URL(url).pathname !== "/";) {
    let reply = await person.send("GET", url);
    if (!reply.location) {
      const [, prompt] = reply.body.match(/name="prompt" value="(\w+)"/) ?? assert.fail(reply.body);
      const form = new URLSearchParams({ prompt, login, password: "any" });
      reply = await person.send("POST", url, `${form}`, "application/x-www-form-urlencoded");
    }
    url = new URL(reply.location.replace(REDIRECT_URL, `${origin}/v1/oidc/callback`), url).href;
  }
  return person;
}

const nameOf = async (login) => (await (await signIn(login)).call("GET", "/v1/me")).person;
const problemOf = async (login) => (await (await signIn(login)).call("GET", "/v1/session")).problem;
const withToken = (name) =>
  visitor(deployment.capgate(["token", "create", name, "--role", "expert"])[0].token);

/** The id of a new approval that needs "one" person or "two". */
async function ask(people, onBehalfOf) {
  const pending = () => deployment.capgate(["approvals", "list"]).map(({ id }) => id);
  const earlier = pending();
  const flags = onBehalfOf ? ["--on-behalf-of", onBehalfOf] : [];
  const run = spawn(program, ["run", ...flags], { env: deployment.env, stdio: ["pipe", "ignore", "ignore"] });
  runs.push(run);
  run.stdin.end(JSON.stringify({ op: "artifact_write", args: { path: `output/${people}`, content: "x" } }));
  return eventually(() => pending().find((id) => !earlier.includes(id)));
}

function assertRefused(problem, reason, words) {
  assert.equal(problem.reason, reason, JSON.stringify(problem));
  assert.match(problem.detail, words);
}

describe("OpenID Connect with the gateway's defaults", { skip }, () => {
  deploy();

  test("the name and the groups are read from UserInfo", async () => {
    const { person, orgs } = await (await signIn("ana")).call("GET", "/v1/me");
    assert.deepEqual(
      { person, orgs },
      { person: "ana@example.com", orgs: [{ org: "demo", role: "expert" }] },
    );
    assert.equal(await nameOf("bo"), `${provider.issuer}#bo`);
  });

  test("a refused sign-in names its cause", async () => {
    assert.match(
      await problemOf("loner"),
      /no `groups` claim.*--oidc-scope.*It sent: sub, email, email_verified$/,
    );
    assert.match(
      await problemOf("guest"),
      /none of your groups has a role here; the provider lists visitors/,
    );
    assert.match(await problemOf("early"), /orgs that do not exist: absent/);
    assert.match(await problemOf("odd"), /not a list of names/);
  });

  test("nobody approves their own run, under any name", async () => {
    const [ana, bo, cy] = [await signIn("ana"), await signIn("bo"), await signIn("cy")];
    assertRefused(await ana.approve(await ask("one", "Ana@Example.com")), "self_approval", /acts for you/);
    assertRefused(await bo.approve(await ask("one", "bo@example.com")), "self_approval", /acts for you/);

    const cys = await ask("one", "cy@example.com");
    assertRefused(await cy.approve(cys), "self_approval", /nothing shows.*--oidc-name-claim/);
    const { canApprove, canDeny, whyNotApprove } = await cy.call("GET", `/v1/approvals/${cys}`);
    assert.deepEqual([canApprove, canDeny], [false, true]);
    assert.match(whyNotApprove, /--oidc-name-claim/);
    assert.equal((await ana.approve(cys)).state, "approved");

    const byAccount = await ask("one", `${provider.issuer}#ana`);
    assertRefused(await ana.approve(byAccount), "self_approval", /acts for you/);
    assertRefused(await withToken("ana@example.com").approve(byAccount), "self_approval", /nothing shows/);
    assert.equal((await cy.approve(byAccount)).state, "approved");
    assert.equal((await cy.approve(await ask("one"))).state, "approved");
  });

  test("nobody supplies both of two votes", async () => {
    const [cy, cysToken] = [await signIn("cy"), withToken("cy@example.com")];
    const first = await ask("two");
    assert.equal((await cysToken.approve(first)).approversNeeded, 1);
    assertRefused(
      await cy.approve(first),
      "forbidden",
      /cy@example.com has approved this, and nothing shows/,
    );

    const second = await ask("two");
    assert.equal((await cy.approve(second)).approversNeeded, 1);
    const { approversNeeded, votes } = await cysToken.approve(second);
    assert.deepEqual([approversNeeded, votes.map((vote) => vote.unmatched)], [1, [true, undefined]]);
    const shown = execFileSync(program, ["approvals", "show", second], {
      env: deployment.env,
      encoding: "utf8",
    });
    assert.match(shown, /#cy \(expert\)\s+This vote does not count/);
    assert.equal((await withToken("di@example.com").approve(second)).state, "approved");
    const event = await eventually(() =>
      deployment
        .capgate(["events", "--type", "approval.approved"])
        .find(({ approvalId }) => approvalId === second),
    );
    assert.deepEqual(
      event.approvers.map(({ name }) => name),
      ["cy@example.com", "di@example.com"],
    );

    const third = await ask("two");
    await cy.approve(third);
    assert.equal((await (await signIn("bo")).approve(third)).state, "approved");
  });

  test("a sign-in's tokens, and theirs, end with it", async () => {
    const root = await signIn("root");
    const order = { person: "root@example.com", roles: [{ org: "*", role: "admin" }] };
    const forYear = { ...order, lifetimeMs: 366 * 86400000 };
    assertRefused(await root.call("POST", "/v1/tokens", forYear), "forbidden", /outlive the sign-in/);
    const made = await root.call("POST", "/v1/tokens", order);
    assert.equal(made.expiresAt, (await root.call("GET", "/v1/me")).expiresAt);
    const child = visitor(made.token);
    assertRefused(await child.call("POST", "/v1/tokens", forYear), "forbidden", /outlive the sign-in/);
    assertRefused(
      await child.approve(await ask("one", `${provider.issuer}#root`)),
      "self_approval",
      /acts for you/,
    );
    await root.call("DELETE", "/v1/session");
    assertRefused(await child.call("GET", "/v1/me"), "unauthenticated", /expired/);
  });
});

describe("OpenID Connect with --oidc-name-claim", { skip }, () => {
  deploy("--oidc-name-claim=preferred_username", "--oidc-scope=openid email profile");

  test("the claim names the person, and nobody is let in without it", async () => {
    assert.equal(await nameOf("bo"), "bo@corp.example");
    assert.match(await problemOf("ana"), /no `preferred_username` claim.*--oidc-name-claim/);
  });

  test("a person is known by their address and their account too", async () => {
    const bo = await signIn("bo");
    const bos = await ask("one", "bo@example.com");
    assertRefused(await bo.approve(bos), "self_approval", /acts for you/);
    assert.equal((await (await signIn("cy")).approve(bos)).state, "approved");

    const id = await ask("two");
    assert.equal((await bo.approve(id)).approversNeeded, 1);
    assertRefused(await withToken("bo@example.com").approve(id), "already_decided", /other people/);
    accounts.bo = { preferred_username: "renamed@corp.example", groups };
    assertRefused(await (await signIn("bo")).approve(id), "already_decided", /other people/);
    assert.equal((await withToken("di@example.com").approve(id)).state, "approved");
  });
});
