// The sandboxes that last from op to op, and closing them.
import { get, holds, post } from "../lib/api.js";
import { h, route } from "../lib/dom.js";
import { ago } from "../lib/format.js";
import {
  action,
  badge,
  card,
  confirm,
  empty,
  header,
  keepFresh,
  loaded,
  pagedTable,
  runLink,
  table,
} from "../lib/widgets.js";

const LOST = {
  process: "Its processes end and its variables are lost. Its files are kept, and the run goes on.",
  browser: "Its pages and cookies are lost. The run goes on.",
};

function closeButton({ org, runId, id, kind, closedBy }, reload) {
  if (closedBy) return badge("pending", `being closed by ${closedBy}`);
  const close = async () => {
    if (await confirm({ title: `Close session ${id}?`, text: LOST[kind], verb: "Close session" }))
      await post(route`/v1/runs/${runId}/sessions/${id}/close`, { org, kind }).finally(reload);
  };
  return holds(["ops", "expert"], org) && action("Close", close, "small");
}

const columnsFor = (reload) => ({
  Run: (session) => runLink(session.runId, session.org, session.opId),
  Agent: (session) => `${session.org}/${session.specialist}`,
  Session: (session) => h("code", session.id),
  Kind: (session) => session.kind,
  Worker: (session) => session.worker,
  Opened: (session) => ago(session.openedAt),
  " ": (session) => h("div.row.end", closeButton(session, reload)),
});

/** A card of the run's open sessions, or nothing while it has none. */
export function sessionsOfRun({ id, org }, signal) {
  const content = loaded(async (reload) => {
    const { sessions } = await get("/v1/sessions", { org, runId: id }, signal);
    const columns = Object.entries(columnsFor(reload)).filter(([name]) => !["Run", "Agent"].includes(name));
    return sessions.length > 0 && card("Open sessions", table(Object.fromEntries(columns), sessions));
  });
  keepFresh(signal, 2e3, content);
  return content;
}

export function sessionsPage({ query: { org }, place, signal }) {
  const fetchPage = (cursor) => get("/v1/sessions", { org, cursor }, signal);
  const content = loaded((reload) =>
    pagedTable(columnsFor(reload), fetchPage, "sessions", empty("No session is open."), place),
  );
  keepFresh(signal, 2e3, content);
  return [
    header("Sessions", "Sandboxes that last from op to op: running programs, interpreters and browsers."),
    card(undefined, content),
  ];
}
