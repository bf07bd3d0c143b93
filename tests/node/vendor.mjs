// A vendor whose accounts are those of npm's oidc-provider: an API at /api, and an MCP server at /mcp.
// The same provider signs people in to the dashboard. It is on localhost, so another site than the gateway.
import { text } from "node:stream/consumers";

import { CLIENT, listen, REDIRECT_URL, SECRET } from "./provider.mjs";

const LOGIN_PAGE = `<!doctype html><title>Vendor</title><form method="post">
  <label>Account <input name="login"></label> <button>Allow</button> <button name="deny" value="1">Deny</button></form>`;
export const DENIAL = "<img src=x onerror=alert(1)> **no**";

/** It answers once `serve` has been told the gateway's origin. */
export async function startVendor(folder) {
  const { default: Provider } = await import("oidc-provider");
  const vendor = { ...(await listen(folder)), writes: [], tokens: [], grants: new Map(), registered: 0 };
  let provider;

  async function interact(incoming, reply) {
    const { params } = await provider.interactionDetails(incoming, reply);
    if (incoming.method === "GET") return reply.setHeader("Content-Type", "text/html").end(LOGIN_PAGE);
    const form = new URLSearchParams(await text(incoming));
    if (form.has("deny"))
      return provider.interactionFinished(incoming, reply, {
        error: "access_denied",
        error_description: DENIAL,
      });
    const accountId = form.get("login");
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    if (params.resource) grant.addResourceScope(params.resource, "notes");
    const grantId = await grant.save();
    vendor.grants.set(accountId, grantId);
    return provider.interactionFinished(incoming, reply, { login: { accountId }, consent: { grantId } });
  }

  /** A token for the MCP server is no good at the API, nor the other way round. */
  async function accountOf(incoming, audience) {
    const token = await provider.AccessToken.find(
      incoming.headers.authorization?.slice("Bearer ".length) ?? "",
    );
    return token && token.aud === audience && (await provider.Grant.find(token.grantId)) && token.accountId;
  }

  async function api(incoming, reply) {
    const account = await accountOf(incoming);
    if (account && incoming.method === "POST")
      vendor.writes.push({ account, ...JSON.parse(await text(incoming)) });
    reply
      .writeHead(account ? 200 : 401, { "Content-Type": "application/json" })
      .end(JSON.stringify({ account }));
  }

  async function mcp(incoming, reply) {
    const account = await accountOf(incoming, `${vendor.issuer}/mcp`);
    if (!account)
      return reply
        .writeHead(401, { "WWW-Authenticate": `Bearer resource_metadata="${vendor.issuer}/resource"` })
        .end();
    const { id, method } = JSON.parse(await text(incoming));
    const result = {
      "server/discover": { supportedVersions: ["2026-07-28"], capabilities: { tools: {} } },
      "tools/list": { tools: [{ name: "me", inputSchema: { type: "object" } }] },
      "tools/call": { content: [], structuredContent: { account } },
    }[method];
    return reply
      .setHeader("Content-Type", "application/json")
      .end(JSON.stringify({ jsonrpc: "2.0", id, result }));
  }

  function resource(_, reply) {
    const { issuer } = vendor;
    reply.end(
      JSON.stringify({
        resource: `${issuer}/mcp`,
        authorization_servers: [issuer],
        scopes_supported: ["notes"],
      }),
    );
  }

  vendor.serve = (origin) => {
    const day = 86400;
    provider = new Provider(vendor.issuer, {
      clients: [
        { client_id: CLIENT, client_secret: SECRET, redirect_uris: [REDIRECT_URL] },
        {
          client_id: "crm",
          client_secret: SECRET,
          redirect_uris: [`${origin}/v1/oauth/callback`],
          grant_types: ["authorization_code", "refresh_token"],
        },
      ],
      claims: { email: ["email", "email_verified", "groups"] },
      findAccount: (_, sub) => ({
        accountId: sub,
        claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: ["staff"] }),
      }),
      features: {
        devInteractions: { enabled: false },
        registration: { enabled: true },
        revocation: { enabled: true },
        resourceIndicators: { getResourceServerInfo: (_, audience) => ({ audience, scope: "notes" }) },
      },
      pkce: { required: () => true },
      rotateRefreshToken: true, // and it then revokes a grant whose refresh token is spent twice
      ttl: Object.fromEntries(
        ["AccessToken", "RefreshToken", "IdToken", "Grant", "Session", "Interaction"].map((kind) => [
          kind,
          day,
        ]),
      ),
    });
    provider.on("access_token.saved", (token) => vendor.tokens.push(token));
    provider.on("refresh_token.saved", (token) => vendor.tokens.push(token));
    provider.on("registration_create.success", () => vendor.registered++);
    provider.use(async (context, next) => {
      await next();
      const location = context.response.get("Location");
      if (location?.startsWith(REDIRECT_URL))
        context.set("Location", location.replace("https://127.0.0.1", origin));
    });
    const routes = { interaction: interact, api, mcp, resource };
    const own = provider.callback();
    vendor.server.on("request", (incoming, reply) =>
      (routes[incoming.url.split("/")[1]] ?? own)(incoming, reply),
    );
  };
  vendor.expireAccessTokens = () =>
    Promise.all(vendor.tokens.filter(({ kind }) => kind === "AccessToken").map((token) => token.destroy()));
  vendor.grantOf = (account) => provider.Grant.find(vendor.grants.get(account));
  return vendor;
}
