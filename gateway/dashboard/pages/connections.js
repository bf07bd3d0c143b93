// The accounts that tools use: a person's own, and for those who oversee an org, everyone's.
import { get, holds, me, post, request, roleIn } from "../lib/api.js";
import { fill, h, route } from "../lib/dom.js";
import { ago, count } from "../lib/format.js";
import {
  action,
  badge,
  card,
  confirm,
  empty,
  failure,
  header,
  loaded,
  note,
  pagedTable,
  searchForm,
  table,
  toast,
} from "../lib/widgets.js";

const PAGE = 50;
const WEBHOOK_SCOPE = "(webhook)";
const FORMS = {
  basic: "USER:PASSWORD, or the password alone if the tool names the user",
  "oauth2-client-credentials": "CLIENT_ID:CLIENT_SECRET",
  "oauth2-refresh-token": "JSON with clientId, clientSecret and refreshToken",
  "aws-sigv4": "ACCESS_KEY_ID:SECRET_ACCESS_KEY",
};

/** A row is a secret that is set (`stored`), one that tools need (`need`), or both. */
async function rowsOf(org) {
  const [{ person, connections }, { secrets }] = await Promise.all([
    get("/v1/connections", { org }),
    get("/v1/secrets", { org }),
  ]);
  const needs = new Map(connections.map((need) => [`${need.per} ${need.secret}`, need]));
  const rows = secrets
    .filter(({ specialist }) => specialist !== WEBHOOK_SCOPE)
    .map((stored) => ({
      name: stored.name,
      person: stored.person,
      stored,
      need: needs.get(`${stored.person ? "person" : "org"} ${stored.name}`),
    }));
  const met = new Set(rows.filter((row) => !row.person || row.person === person).map(({ need }) => need));
  for (const need of connections.filter((each) => !met.has(each)))
    rows.push({ name: need.secret, person: need.per === "person" ? person : undefined, need });
  return { person, rows: rows.map((row) => ({ ...row, org, own: row.person === person })) };
}

/** A pasted value is no use once the tools ask for a consent, nor the other way round. */
function stateOf({ stored, need }) {
  const unfit =
    stored?.state === "connected" && need && (need.method === "consent") !== Boolean(stored.issuer);
  return unfit ? "outdated" : stored?.state;
}

function askForValue({ org, name, person, need }, reload) {
  const value = h("input", { id: "value", type: "password", required: true, autocomplete: "off" });
  const problem = h("div");
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      const body = { value: value.value.trim(), person };
      await request("PUT", route`/v1/secrets/${name}`, { query: { org }, body, lost: "It was not saved." });
      dialog.close();
      toast("Connected.");
      await reload();
    } catch (error) {
      fill(problem, failure(error));
    }
  };
  const form = h(
    "form.stack",
    { onsubmit },
    h("h2", `Connect ${name}`),
    h("p", `It is sent only to ${need.origins.join(", ")}. No agent sees it, and nobody can read it back.`),
    h("label", { for: "value" }, FORMS[need.authType] ?? "Token or key"),
    value,
    problem,
    h(
      "div.row.end",
      action("Back", () => dialog.close()),
      h("button.primary", "Save"),
    ),
  );
  const dialog = h("dialog", { "aria-label": `Connect ${name}`, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}

async function connect(row, reload) {
  if (row.need.method === "value") return askForValue(row, reload);
  const { url } = await post(
    route`/v1/secrets/${row.name}/connect`,
    { org: row.org },
    { person: row.person },
  );
  return location.assign(url);
}

async function disconnect({ org, name, person, stored, own }, reload) {
  const whose = own ? "your" : `${person ?? stored.specialist ?? org}'s`;
  const text = `Agents can no longer use ${whose} ${name} until it is connected again.`;
  if (!(await confirm({ title: `Disconnect ${name}?`, text, verb: "Disconnect" }))) return;
  const query = { org, person, specialist: stored.specialist };
  await request("DELETE", route`/v1/secrets/${name}`, { query, lost: "It was not disconnected." });
  toast("Disconnected.");
  await reload();
}

/** An admin may erase anyone's, but only its owner connects a person's account. */
function buttons(row, reload) {
  const { stored, need, person, org } = row;
  const own = row.own && roleIn(org) !== "auditor";
  const admin = holds([], org);
  const connects = need && !stored?.specialist && (own || (admin && !person));
  const urgent = stateOf(row) !== "connected";
  return h(
    "div.row.end",
    connects &&
      action(
        stored ? "Reconnect" : "Connect",
        () => connect(row, reload),
        urgent ? "small.primary" : "small",
      ),
    stored && (own || admin) && action("Disconnect", () => disconnect(row, reload), "small.danger"),
  );
}

function state(row) {
  const { stored } = row;
  if (!stored) return badge("pending", "not connected");
  if (stateOf(row) === "outdated") return badge("pending", "must be connected again");
  return badge(stored.state, stored.state === "revoked" ? "revoked by the vendor" : undefined);
}

function columnsFor(reload, { withOrg, withOwner }) {
  return {
    Secret: ({ name }) => h("code", name),
    ...(withOrg && { Org: ({ org }) => org }),
    ...(withOwner && {
      Whose: ({ person, stored }) =>
        person ?? h("span.muted", stored?.specialist ? `specialist ${stored.specialist}` : "the whole org"),
    }),
    State: state,
    Since: ({ stored }) => stored && ago(stored.revokedAt ?? stored.createdAt),
    "Sent to": ({ stored, need }) => (stored ?? need).origins.map((origin) => h("div", origin)),
    " ": (row) => buttons(row, reload),
  };
}

/** What an agent's link asks for, or why this person cannot give it. */
function invitation({ org, secret, person }, { person: signedIn, rows }, reload) {
  if (person && person !== signedIn)
    return note(
      "warn",
      ["This link is for ", h("strong", person), ", and you are signed in as ", h("strong", me.person), "."],
      " Only they can connect their account.",
    );
  if (!person && !holds([], org) && !rows.some(({ own, name }) => own && name === secret))
    return note("warn", h("code", secret), " is the whole org's. Pass this link on to an admin.");
  const row = rows.find((each) => each.name === secret && each.person === person && !each.stored?.specialist);
  if (!row?.need) return undefined;
  if (stateOf(row) === "connected")
    return note(
      "busy",
      h("code", secret),
      " is connected. If an agent has just sent you here, it needs a new ",
      row.need.method === "consent" ? "consent" : "token or key",
      ": reconnect it.",
    );
  const asked = ["An agent needs ", person ? "your" : "the org's", " account for ", h("code", secret), "."];
  return h("div.note.busy.row", h("span.grow", asked), buttons({ ...row, stored: undefined }, reload));
}

async function content({ query, place }, reload) {
  const orgs = query.org ? [query.org] : me.orgs.map(({ org }) => org);
  const found = await Promise.all(orgs.map(rowsOf));
  const rank = (row) => ["revoked", undefined, "outdated", "connected"].indexOf(stateOf(row));
  const rows = found.flatMap((each) => each.rows).sort((left, right) => rank(left) - rank(right));
  const revoked = rows.filter(({ stored }) => stored?.state === "revoked").length;
  const search = (query.search ?? "").normalize("NFKC").toLowerCase();
  const others = rows.filter(
    ({ own, name, person }) => !own && `${name} ${person ?? ""}`.toLowerCase().includes(search),
  );
  const slice = (start = 0) => ({
    rows: others.slice(start, start + PAGE),
    nextCursor: start + PAGE < others.length && start + PAGE,
  });
  const withOrg = orgs.length > 1;
  return [
    query.secret && query.org && invitation(query, found[0], reload),
    revoked > 0 &&
      note(
        "bad",
        `Vendors have revoked ${count(revoked, "connection")}. Calls fail until each is connected again.`,
      ),
    card(
      "Your accounts",
      table(
        columnsFor(reload, { withOrg }),
        rows.filter(({ own }) => own),
        empty("No tool uses an account of your own."),
      ),
    ),
    holds(["ops", "auditor"], query.org) &&
      card(
        "The org's, and other people's",
        h(
          "div.row",
          searchForm(
            { path: "/connections", query: { org: query.org, search: query.search } },
            { search: "Secret or person" },
          ),
        ),
        await pagedTable(
          columnsFor(reload, { withOrg, withOwner: true }),
          slice,
          "rows",
          empty(search ? "Nothing matches." : "None is set or needed."),
          place,
        ),
      ),
  ];
}

export function connectionsPage(page) {
  return [
    header("Connections", `The accounts that agents' tools use. You are signed in as ${me.person}.`),
    loaded((reload) => content(page, reload)),
  ];
}
