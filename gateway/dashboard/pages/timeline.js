// A run's ops in order: what each did, and how it ended. An update never takes away what is being read.
import { get } from "../lib/api.js";
import { arrange, fill, h, inUse, refill, route } from "../lib/dom.js";
import { between, clock, count, words } from "../lib/format.js";
import { button, empty, endingBadge, link, note, step } from "../lib/widgets.js";
import { Happenings } from "./happenings.js";
import { opView } from "./op.js";

const PAGE = 200;
/** A longer stretch of uneventful rows shows only its first and last. */
const STRETCH_MAX = 5;

const mayChange = (op) => ["pending", "unknown"].includes(op.ending.kind);

/** A model call that went through, with no person asked. */
const isQuiet = (op) => op.part === "model_call" && op.ending.kind === "succeeded" && !op.approvalId;

/** An agent's end is the end of a wait, which may have begun long before. */
const timeOf = (op) => (op.part === "agent_end" ? op.endedAt : op.createdAt);
const byTime = (one, other) => Date.parse(one.time) - Date.parse(other.time);

function tokensOf(ops) {
  const [input, output] = ["inputTokens", "outputTokens"].map((name) =>
    ops.reduce((sum, op) => sum + (op[name] ?? 0), 0),
  );
  return input + output > 0 && `${count(input)} tokens in, ${count(output)} out`;
}

function saying(op, name) {
  if (op.part === "agent_end") return "The agent ended";
  if (op.part === "agent_start") return ["The agent started", op.sentence].filter(Boolean).join(": ");
  return op.sentence ?? (op.part === "model_call" ? `Call a model at ${name}` : name);
}

function summary(op) {
  const name = op.tool ?? words(op.op) ?? "undecodable request";
  const why = isQuiet(op)
    ? []
    : [
        op.sentence && name,
        op.reason,
        tokensOf([op]),
        op.ruleId && `rule ${op.ruleId}`,
        op.sessionId && `session ${op.sessionId}`,
        op.parentOpId && op.part !== "model_call" && `called from ${op.parentOpId}`,
      ];
  return [
    h("span.muted.number", op.number),
    h(
      "span.grow.what",
      h("span.said", saying(op, name)),
      h("span.clip.muted", why.filter(Boolean).join(" · ")),
    ),
    h(
      "span.verdict",
      op.approvalId && op.attempt > 0 && h("span.muted", "approved "),
      (isQuiet(op) && tokensOf([op])) || endingBadge(op.ending),
    ),
    h("span.muted.roomy.took", between(op.startedAt, op.endedAt)),
    h("span.muted.roomy", clock(timeOf(op))),
  ];
}

export class Timeline {
  /** By id, in order: the op, its element, and whether what it shows when open is out of date. */
  rows = new Map();
  list = h("div");
  footer = h("div");
  warning = h("div");
  element = h("div.stack", this.list, this.warning, this.footer);
  more = button("Show more", () => this.refresh(PAGE));
  latest = Promise.resolve();
  /** Whoever has read to the end is given new ops unasked. */
  atEnd = false;
  /** The rows that stand for folded stretches, by the key of the row before. */
  folds = new Map();

  constructor(page, path) {
    Object.assign(this, { page, path });
    page.place.open ??= new Set([page.query.op]);
    page.place.ops ??= PAGE;
    page.place.unfolded ??= new Set();
    this.happenings = new Happenings(page);
  }

  read(after, sentences) {
    const { org, ending, upkeep } = this.page.query;
    const asked = {
      org,
      ending,
      cursor: after,
      limit: PAGE,
      sentences,
      withoutUpkeep: upkeep ? undefined : true,
    };
    return get(`${this.path}/ops`, asked, this.page.signal);
  }

  add(op) {
    const { place, query, signal } = this.page;
    const load = (reload) => opView(op, query.org, signal, reload);
    const element = step(op.id, place.open, [], load);
    refill(element.firstChild, summary(op));
    element.classList.toggle("wanted", op.id === query.op);
    element.dataset.number = op.number;
    this.rows.set(op.id, { op, element });
  }

  /** Ops and what happened between them, in order, as far as the ops have been read. */
  merged() {
    const { upkeep, op: wanted } = this.page.query;
    const isShown = (op) =>
      upkeep || op.id === wanted || op.part !== "upkeep" || !["queued", "running"].includes(op.status);
    const rows = [...this.rows.values()]
      .filter(({ op }) => isShown(op))
      .map(({ op, element }) => ({ op, element, key: op.id, quiet: isQuiet(op), time: timeOf(op) }))
      .sort((one, other) => one.op.number - other.op.number);
    const isEnd = ({ op }) => op.part === "agent_end";
    const timed = [...this.happenings.rows, ...rows.filter(isEnd)].sort(byTime);
    const merged = [];
    let next = 0;
    for (const row of rows) {
      row.element.classList.toggle("quiet", row.quiet);
      if (isEnd(row)) continue;
      while (next < timed.length && byTime(timed[next], row) < 0) merged.push(timed[next++]);
      merged.push(row);
    }
    return this.atEnd ? [...merged, ...timed.slice(next)] : merged;
  }

  /** Keeps its button from one call to the next, as its stretch grows. */
  foldFor(key, rows) {
    const fold = this.folds.get(key) ?? { label: h("span"), tokens: h("span.muted") };
    const unfold = () => {
      for (const row of fold.rows) this.page.place.unfolded.add(row.key);
      this.layOut();
    };
    fold.element ??= h("div.step.folded", h("button.small", { onclick: unfold }, fold.label), fold.tokens);
    this.folds.set(key, Object.assign(fold, { rows }));
    const ops = rows.map((row) => row.op).filter(Boolean);
    const programs = rows.length - ops.length;
    const what = [
      ops.length && count(ops.length, "more model call"),
      programs && count(programs, "more program"),
    ];
    refill(fold.label, [h("span", `Show ${what.filter(Boolean).join(" and ")}`)]);
    refill(fold.tokens, [h("span", tokensOf(ops))]);
    return fold.element;
  }

  layOut() {
    const { open, unfolded } = this.page.place;
    const draw = (row) => (row.op ? row.element : this.happenings.elementOf(row));
    const beingRead = ({ key, element }) => open.has(key) || (element?.isConnected && inUse(element));
    const elements = [];
    let stretch = [];
    const endStretch = () => {
      const [first, last] = [stretch[0], stretch.at(-1)];
      if (stretch.length <= STRETCH_MAX) elements.push(...stretch.map(draw));
      else elements.push(draw(first), this.foldFor(first.key, stretch.slice(1, -1)), draw(last));
      stretch = [];
    };
    for (const row of this.merged()) {
      if (row.quiet && !unfolded.has(row.key) && !beingRead(row)) {
        stretch.push(row);
        continue;
      }
      endStretch();
      elements.push(draw(row));
    }
    endStretch();
    arrange(this.list, elements);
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
    const ops = [...this.rows.values()].map(({ op }) => op).sort((one, other) => one.number - other.number);
    return (ops.find(mayChange)?.number ?? (ops.at(-1)?.number ?? 0) + 1) - 1;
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

  get hasAgent() {
    return [...this.rows.values()].some(({ op }) => op.part === "agent_start");
  }

  /** The address may name a step that the list leaves out, or no op at all. */
  async addUpkeep(id) {
    const { query, signal } = this.page;
    try {
      this.add(await get(`${this.path}${route`/ops/${id}`}`, { org: query.org }, signal));
    } catch (error) {
      if (error.status !== 404) throw error;
    }
  }

  async catchUp() {
    const { place, query } = this.page;
    const from = this.settled();
    const seen = new Set();
    let after = from;
    let counted = [...this.rows.values()].filter(({ op }) => op.number <= from).length;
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
    for (const [id, { op }] of this.rows)
      if (
        op.number > from &&
        !seen.has(id) &&
        !(op.number > after) &&
        !(id === query.op && op.part === "upkeep")
      )
        this.rows.delete(id);
    if (lacksWanted() && this.hasAgent) await this.addUpkeep(query.op);
    if (this.hasAgent && !query.ending) await this.happenings.catchUp();
    place.ops = Math.max(place.ops, this.rows.size);
    this.atEnd = after === undefined;
    this.layOut();
    if (this.happenings.cutShort && !this.warning.firstChild) {
      const events = link("/events", { org: query.org, runId: this.page.parameters[0] }, "Events");
      fill(
        this.warning,
        note("warn", "More happened in the agent's sandbox than is shown here. See ", events, "."),
      );
    }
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
