// OpenID providers on loopback: npm's oidc-provider, and a scripted one for the answers that no sound one gives.
import { execFileSync } from "node:child_process";
import { createHash, generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import https from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";

export const CLIENT = "capgate client";
export const SECRET = "s3cret:+/";
// The gateway's port is not known until it starts, so a test puts it in on the way back.
export const REDIRECT_URL = "https://127.0.0.1/v1/oidc/callback";
const encoded = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");

export const keys = {
  RS256: generateKeyPairSync("rsa", { modulusLength: 2048 }),
  ES256: generateKeyPairSync("ec", { namedCurve: "P-256" }),
  stranger: generateKeyPairSync("ec", { namedCurve: "P-256" }),
};

function idToken(issuer, nonce, { claims, alg = "RS256", key = keys[alg] }) {
  const now = Math.floor(Date.now() / 1000);
  const payload = { iss: issuer, sub: "42", aud: CLIENT, iat: now, exp: now + 60, nonce, ...claims };
  const signed = `${encoded({ alg, kid: alg })}.${encoded(payload)}`;
  const signature = key
    ? sign("sha256", Buffer.from(signed), { key: key.privateKey, dsaEncoding: "ieee-p1363" })
    : "";
  return `${signed}.${signature.toString("base64url")}`;
}

/** An HTTPS server with no handler yet, and the gateway's flags for it. */
export async function listen(folder) {
  const [key, certificate, secret] = ["key", "pem", "secret"].map((name) => join(folder, `provider.${name}`));
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=provider -addext subjectAltName=DNS:localhost";
  execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", certificate], { stdio: "ignore" });
  writeFileSync(secret, `${SECRET}\n`);
  const server = https.createServer({ key: readFileSync(key), cert: readFileSync(certificate) });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const issuer = `https://localhost:${server.address().port}`;
  const flags = [
    `--oidc-issuer=${issuer}`,
    `--oidc-client-id=${CLIENT}`,
    `--oidc-client-secret-file=${secret}`,
    `--oidc-ca-file=${certificate}`,
    `--oidc-redirect-url=${REDIRECT_URL}`,
  ];
  return { server, issuer, flags, certificate, close: () => server.close().closeAllConnections() };
}

/** `accounts` maps a login to its claims. Only the client, the accounts and the claims' scopes are configured. */
export async function startRealProvider(folder, accounts) {
  const { default: Provider } = await import("oidc-provider");
  const provider = await listen(folder);
  const real = new Provider(provider.issuer, {
    clients: [{ client_id: CLIENT, client_secret: SECRET, redirect_uris: [REDIRECT_URL] }],
    claims: { email: ["email", "email_verified", "groups"], profile: ["preferred_username"] },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) }),
  });
  provider.server.on("request", real.callback());
  return provider;
}

/** Checks client authentication and PKCE, and signs in whoever `next` says. Set `origin` to the gateway's. */
export async function startProvider(folder) {
  const codes = new Map();
  const provider = { ...(await listen(folder)), next: {} };

  const routes = {
    "/.well-known/openid-configuration": () => ({
      issuer: provider.issuer,
      authorization_endpoint: `${provider.issuer}/authorize?tenant=one`,
      token_endpoint: `${provider.issuer}/token`,
      jwks_uri: `${provider.issuer}/keys`,
      userinfo_endpoint: `${provider.issuer}/userinfo`,
    }),
    "/userinfo": (_, incoming, reply) => {
      const good = incoming.headers.authorization === "Bearer access" && !provider.next.userInfoFails;
      reply.statusCode = good ? 200 : 401;
      return good ? { sub: "42", ...provider.next.userInfo } : { error: "invalid_token" };
    },
    "/keys": () => ({
      keys: ["RS256", "ES256"].map((kid) => ({ kid, ...keys[kid].publicKey.export({ format: "jwk" }) })),
    }),
    "/authorize": (query, _, reply) => {
      const code = randomUUID();
      codes.set(code, query);
      const answer = new URLSearchParams({
        code,
        state: query.get("state"),
        iss: provider.issuer,
        ...provider.next.answer,
      });
      reply.writeHead(302, {
        Location: `${provider.origin}${new URL(query.get("redirect_uri")).pathname}?${answer}`,
      });
    },
    "/token": async (_, incoming, reply) => {
      const form = new URLSearchParams(await text(incoming));
      const asked = codes.get(form.get("code"));
      codes.delete(form.get("code"));
      const login = atob(incoming.headers.authorization.slice("Basic ".length))
        .split(":")
        .map(decodeURIComponent);
      const good =
        login.join("\n") === `${CLIENT}\n${SECRET}` &&
        asked?.get("code_challenge") ===
          createHash("sha256").update(form.get("code_verifier")).digest("base64url") &&
        asked.get("redirect_uri") === form.get("redirect_uri");
      reply.statusCode = good ? 200 : 400;
      return good
        ? { access_token: "access", id_token: idToken(provider.issuer, asked.get("nonce"), provider.next) }
        : { error: "invalid_grant" };
    },
  };
  provider.server.on("request", async (incoming, reply) => {
    const url = new URL(incoming.url, provider.issuer);
    reply.end(JSON.stringify(await routes[url.pathname]?.(url.searchParams, incoming, reply)));
  });
  return provider;
}
