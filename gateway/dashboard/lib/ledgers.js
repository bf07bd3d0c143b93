// Several orgs' ledgers read as one list. Each is read by position, so however fast they grow, no event is
// skipped or given twice.
import { get } from "./api.js";

const NEWER_MAX = 1000;

/** Takes from the queue whose first event `precedes` the others' first; nothing if all are empty. */
function takeNext(queues, precedes) {
  const open = queues.filter((queue) => queue.length > 0);
  return (
    open.length > 0 && open.reduce((best, queue) => (precedes(queue[0], best[0]) ? queue : best)).shift()
  );
}

export class Ledgers {
  /** By org. Events up to `head` have been given or are older; those below `before` are not read yet. */
  marks = new Map();

  /** `filter` is a query of /v1/events; without an `org` it is about all of the person's. */
  constructor(filter, signal) {
    Object.assign(this, { filter, signal });
  }

  async heads() {
    const { heads } = await get("/v1/events/heads", { org: this.filter.org }, this.signal);
    return heads.map(({ org, position }) => [org, position]);
  }

  /** Starts from these heads. */
  begin(heads) {
    for (const [org, head] of heads) this.marks.set(org, { org, head, before: head + 1, read: [] });
  }

  async read(org, query) {
    const reply = await get("/v1/events", { ...this.filter, org, endings: true, ...query }, this.signal);
    const events = reply.events.map((event) => ({ event, ending: reply.endings[event.position] }));
    return { events, next: Number(reply.nextCursor) };
  }

  get hasOlder() {
    return [...this.marks.values()].some((mark) => mark.read.length > 0 || mark.before > 1);
  }

  /** Calls `take` with each of the next older events, newest first. */
  async older(wanted, take) {
    const marks = [...this.marks.values()];
    const limit = Math.min(NEWER_MAX, Math.max(20, Math.ceil((wanted + 1) / marks.length)));
    const replenish = async (mark) => {
      const { events, next } = await this.read(mark.org, { order: "newest", cursor: mark.before, limit });
      Object.assign(mark, { read: events, before: next || 0 });
    };
    for (let given = 0; given < wanted; given++) {
      await Promise.all(marks.filter((mark) => !mark.read.length && mark.before > 1).map(replenish));
      const next = takeNext(
        marks.map((mark) => mark.read),
        (one, other) => one.event.time > other.event.time,
      );
      if (!next) return;
      take(next);
    }
  }

  /** Makes an event, and all that are older in its org, come from older() again. */
  giveBack({ org, position }) {
    Object.assign(this.marks.get(org), { read: [], before: position + 1 });
  }

  /** Some or all of the events recorded since the last call, oldest first. A failure changes nothing. */
  async newer() {
    const heads = await this.heads();
    this.begin(heads.filter(([org]) => !this.marks.has(org)).map(([org]) => [org, 0]));
    const grown = heads.filter(([org, head]) => head > this.marks.get(org).head);
    const pages = await Promise.all(
      grown.map(([org, head]) =>
        this.read(org, { after: this.marks.get(org).head, before: head + 1, limit: NEWER_MAX }),
      ),
    );
    grown.forEach(([org, head], at) => (this.marks.get(org).head = pages[at].next || head));
    const queues = pages.map(({ events }) => events);
    const merged = [];
    for (let next; (next = takeNext(queues, (one, other) => one.event.time < other.event.time));)
      merged.push(next);
    return merged;
  }
}
