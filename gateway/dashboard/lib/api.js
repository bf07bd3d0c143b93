// Calls to the gateway, and who is making them.
import { withQuery } from "./dom.js";
import { parse } from "./json.js";

export class Problem extends Error {
  constructor(status, reason, detail) {
    super(detail);
    this.status = status;
    this.reason = reason;
  }
}

/** The signed-in person, as /v1/me gives them. */
export const me = { orgs: [] };

/** Tabs share one cookie, so each call names the token that this tab shows. `lost` is for a sign-in that has ended. */
export async function request(method, path, { query, body, signal, lost } = {}) {
  let reply;
  try {
    const headers = { "X-Capgate-Request": "inspector", "Content-Type": "application/json" };
    if (me.tokenId) headers["X-Capgate-Token-Id"] = me.tokenId;
    reply = await fetch(withQuery(path, query), { method, signal, headers, body: JSON.stringify(body) });
  } catch (error) {
    throw signal?.aborted ? error : new Problem(0, "unavailable", "The gateway cannot be reached.");
  }
  if (reply.ok) return reply;
  const { reason, detail } = await reply.json().catch(() => ({}));
  if (reply.status === 401 && path !== "/v1/session")
    dispatchEvent(new CustomEvent("signedout", { detail: lost }));
  throw new Problem(reply.status, reason, detail ?? `The gateway answered ${reply.status}.`);
}

async function call(method, path, options) {
  const text = await (await request(method, path, options)).text();
  return text ? parse(text) : undefined;
}

export const get = (path, query, signal) => call("GET", path, { query, signal });
export const post = (path, query, body, lost = "What you just did was not recorded.") =>
  call("POST", path, { query, body, lost });

/** Every row of a paged list. */
export async function getAll(path, member, query) {
  const rows = [];
  let cursor;
  do {
    const page = await get(path, { ...query, cursor, limit: 1000 });
    rows.push(...page[member]);
    cursor = page.nextCursor;
  } while (cursor);
  return rows;
}

export const READERS = ["ops", "expert", "auditor"];

export function roleIn(org) {
  return org === "system" ? me.systemRole : me.orgs.find((held) => held.org === org)?.role;
}

/** Only for what to show: the gateway checks every call itself. Without an org, any will do. */
export function holds(roles, org) {
  const held = org ? [roleIn(org)] : me.orgs.map(({ role }) => role);
  return held.some((role) => role === "admin" || roles.includes(role));
}

/** The orgs that a page is about: the chosen one, or all that the person can read. */
export function orgsOf(org) {
  return org ? [org] : me.orgs.map((held) => held.org).filter((each) => holds(READERS, each));
}
