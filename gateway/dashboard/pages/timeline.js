// A run's ops in order: what each did, and how it ended. An update never takes away what is being read.
import { get } from "../lib/api.js";
import { fill, h, inUse, refill } from "../lib/dom.js";
import { between, clock, words } from "../lib/format.js";
import { button, empty, endingBadge, step } from "../lib/widgets.js";
import { opView } from "./op.js";

const PAGE = 200;

const mayChange = (op) => ["pending", "unknown"].includes(op.ending.kind);

function summary(op) {
  const name = op.tool ?? words(op.op) ?? "undecodable request";
  const why = [
    op.sentence && name,
    op.reason,
    op.ruleId && `rule ${op.ruleId}`,
    op.sessionId && `session ${op.sessionId}`,
    op.parentOpId && `called from ${op.parentOpId}`,
  ];
  return [
    h("span.muted.number", op.number),
    h(
      "span.grow.what",
      h("span.said", op.sentence ?? name),
      h("span.clip.muted", why.filter(Boolean).join(" · ")),
    ),
    h("span.verdict", endingBadge(op.ending)),
    h("span.muted.roomy.took", between(op.startedAt, op.endedAt)),
    h("span.muted.roomy", clock(op.createdAt)),
  ];
}

export class Timeline {
  /** By id, in order: the op, its element, and whether what it shows when open is out of date. */
  rows = new Map();
  list = h("div");
  footer = h("div");
  element = h("div.stack", this.list, this.footer);
  more = button("Show more", () => this.refresh(PAGE));
  latest = Promise.resolve();
  /** Whoever has read to the end is given new ops unasked. */
  atEnd = false;

  constructor(page, path) {
    Object.assign(this, { page, path });
    page.place.open ??= new Set([page.query.op]);
    page.place.ops ??= PAGE;
  }

  read(after, sentences) {
    const { org, ending } = this.page.query;
    return get(`${this.path}/ops`, { org, ending, cursor: after, limit: PAGE, sentences }, this.page.signal);
  }

  add(op) {
    const { place, query, signal } = this.page;
    const load = (reload) => opView(op, query.org, signal, reload);
    const element = step(op.id, place.open, [], load);
    refill(element.firstChild, summary(op));
    element.classList.toggle("wanted", op.id === query.op);
    element.dataset.number = op.number;
    let before = this.list.lastChild;
    while (before && before.dataset.number > op.number) before = before.previousSibling;
    this.list.insertBefore(element, before ? before.nextSibling : this.list.firstChild);
    this.rows.set(op.id, { op, element });
  }

  update(row, op) {
    row.outdated ||= op.ending.text !== row.op.ending.text;
    row.op = { ...op, sentence: row.op.sentence };
    refill(row.element.firstChild, summary(row.op));
  }

  /** An op whose reader is in it waits for a later call. */
  reloadOutdated() {
    for (const row of this.rows.values()) {
      const details = row.element.children[1];
      if (!row.outdated || (details && inUse(details))) continue;
      row.outdated = false;
      details?.reload();
    }
  }

  /** The number up to which nothing can change. With a filter, any earlier op may yet come to match it. */
  settled() {
    if (this.page.query.ending) return 0;
    const ops = [...this.rows.values()].map(({ op }) => op);
    return (ops.find(mayChange)?.number ?? ops.length + 1) - 1;
  }

  /** Sentences never change, and reading sensitive ones is recorded, so they are asked for only with new ops. */
  async readPage(after) {
    if (!this.rows.size) return this.read(after, true);
    const known = await this.read(after);
    const fresh = known.ops.find((op) => !this.rows.has(op.id));
    if (!fresh) return known;
    const reply = await this.read(fresh.number - 1, true);
    return { ...reply, ops: [...known.ops.filter((op) => op.number < fresh.number), ...reply.ops] };
  }

  async catchUp() {
    const { place, query } = this.page;
    const from = this.settled();
    const seen = new Set();
    let after = from;
    let counted = from;
    const lacksWanted = () => query.op && !query.ending && !this.rows.has(query.op);
    const wanted = this.atEnd ? Math.max(place.ops, this.rows.size + 1) : place.ops;
    while (after !== undefined && (counted < wanted || lacksWanted())) {
      const { ops, nextCursor } = await this.readPage(after);
      for (const op of ops) {
        seen.add(op.id);
        if (this.rows.has(op.id)) this.update(this.rows.get(op.id), op);
        else this.add(op);
      }
      [after, counted] = [nextCursor, counted + ops.length];
    }
    for (const [id, { op, element }] of this.rows)
      if (op.number > from && !seen.has(id) && !(op.number > after)) {
        this.rows.delete(id);
        element.remove();
      }
    place.ops = Math.max(place.ops, this.rows.size);
    this.atEnd = after === undefined;
    const last = this.atEnd
      ? !this.rows.size && empty(query.ending ? "No op ended so." : "No ops yet.")
      : this.more;
    if (this.footer.firstChild !== last) fill(this.footer, last);
  }

  /** One at a time, so that a late answer cannot undo a newer one. */
  refresh(extra = 0) {
    this.page.place.ops += extra;
    return (this.latest = this.latest.catch(() => {}).then(() => this.catchUp()));
  }

  /** Brings the op that the address names into view, unless Back has a better place. */
  reveal() {
    const { place, query } = this.page;
    if (!place.scroll) this.rows.get(query.op)?.element.scrollIntoView();
  }
}
