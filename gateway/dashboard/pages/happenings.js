// What a run's timeline shows between its ops: what happened inside an agent's sandbox, from the ledger.
import { get } from "../lib/api.js";
import { h, route } from "../lib/dom.js";
import { artifactActions } from "../lib/files.js";
import { clock, count, words } from "../lib/format.js";
import { jsonBlock } from "../lib/json.js";
import { badge, step } from "../lib/widgets.js";

const PAGE = 1000;
/** Of each type. */
const KEPT_MAX = 5000;

/** By type or family, what to say of an event. One that says nothing has no row. */
const TELLERS = {
  "agent.": ({ program, listId, count: started }) =>
    listId &&
    (started
      ? { said: `Start ${count(started, "program")}` }
      : { said: `Start ${program ?? "a program"}`, quiet: true }),
  "network.denied": ({ host, port, reason, ruleId }) =>
    host && {
      said: `Connect to ${host}:${port}`,
      why: [reason, ruleId && `rule ${ruleId}`],
      verdict: badge("denied"),
    },
  "session.closed": ({ sessionId, cause, reason }) =>
    sessionId === "agent" &&
    cause !== "closed" && { said: "The agent's sandbox closed", why: [words(cause ?? reason)] },
};

/** The ledger has no program's arguments. They are in an artifact, which not every role may read. */
async function details(event) {
  const { org, listId, line } = event;
  const list = listId && (await get(route`/v1/artifacts/${listId}`, { org }).catch(orErased));
  const where = line ? `Its arguments are line ${line} of a list.` : "They are in a list.";
  return [list && h("div.row", where, artifactActions(list, org)), jsonBlock(event)];
}

function orErased(error) {
  if (error.status !== 404) throw error;
}

export class Happenings {
  /** A program is recorded a little after it started. */
  rows = [];
  feeds = Object.keys(TELLERS).map((type) => ({ type, after: 0, count: 0 }));

  constructor(page) {
    this.page = page;
  }

  get cutShort() {
    return this.feeds.some((feed) => feed.count >= KEPT_MAX);
  }

  async follow(feed) {
    const { parameters, query, signal } = this.page;
    for (let more = true; more && feed.count < KEPT_MAX;) {
      const asked = { org: query.org, runId: parameters[0], type: feed.type, after: feed.after, limit: PAGE };
      const { events, nextCursor } = await get("/v1/events", asked, signal);
      for (const event of events) {
        const told = TELLERS[feed.type](event);
        if (told)
          this.rows.push({
            event,
            time: event.startedAt ?? event.time,
            ...told,
            key: `event ${event.position}`,
          });
        feed.after = event.position;
      }
      feed.count += events.length;
      more = nextCursor !== undefined;
    }
  }

  async catchUp() {
    for (const feed of this.feeds) await this.follow(feed);
  }

  /** Most are folded away, so one is drawn only when it is first shown. */
  elementOf(row) {
    const { event, time, said, why = [], verdict, quiet, key } = row;
    const summary = () => [
      h("span.number"),
      h("span.grow.what", h("span.said", said), h("span.clip.muted", why.filter(Boolean).join(" · "))),
      h("span.verdict", verdict),
      h("span.roomy.took"),
      h("span.muted.roomy", clock(time)),
    ];
    row.element ??= step(key, this.page.place.open, summary(), () => details(event));
    row.element.classList.toggle("quiet", Boolean(quiet));
    return row.element;
  }
}
