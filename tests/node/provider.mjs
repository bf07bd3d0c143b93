// An OpenID provider on loopback. It checks client authentication and PKCE, and signs in whoever `next` says.
import { execFileSync } from "node:child_process";
import { createHash, generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import https from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";

const CLIENT = "capgate client";
const SECRET = "s3cret:+/";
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

export async function startProvider(folder) {
  const [key, certificate, secret] = ["key", "pem", "secret"].map((name) => join(folder, `provider.${name}`));
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=provider -addext subjectAltName=DNS:localhost";
  execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", certificate], { stdio: "ignore" });
  writeFileSync(secret, `${SECRET}\n`);
  const codes = new Map();
  const provider = { next: {} };

  const routes = {
    "/.well-known/openid-configuration": () => ({
      issuer: provider.issuer,
      authorization_endpoint: `${provider.issuer}/authorize?tenant=one`,
      token_endpoint: `${provider.issuer}/token`,
      jwks_uri: `${provider.issuer}/keys`,
    }),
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
        ? { id_token: idToken(provider.issuer, asked.get("nonce"), provider.next) }
        : { error: "invalid_grant" };
    },
  };
  const server = https.createServer(
    { key: readFileSync(key), cert: readFileSync(certificate) },
    async (incoming, reply) => {
      const url = new URL(incoming.url, provider.issuer);
      reply.end(JSON.stringify(await routes[url.pathname]?.(url.searchParams, incoming, reply)));
    },
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  provider.issuer = `https://localhost:${server.address().port}`;
  // The gateway's port is not known until it starts, so the test sets `origin` afterwards.
  provider.flags = [
    `--oidc-issuer=${provider.issuer}`,
    `--oidc-client-id=${CLIENT}`,
    `--oidc-client-secret-file=${secret}`,
    `--oidc-ca-file=${certificate}`,
    "--oidc-redirect-url=https://127.0.0.1/v1/oidc/callback",
  ];
  provider.close = () => server.close().closeAllConnections();
  return provider;
}
