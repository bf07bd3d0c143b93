// The inbox: one page of approvals that follows the gateway, beside the one that is being read.
import { get, me, post } from "../lib/api.js";
import { fill, h, reconcile, route, sleep, withQuery } from "../lib/dom.js";
import { ago, count } from "../lib/format.js";
import { backLink, moveWithin } from "../lib/places.js";
import { askerOf, readableView, sentenceOf } from "../lib/readable.js";
import {
  action,
  badge,
  button,
  confirm,
  empty,
  failure,
  header,
  link,
  note,
  searchForm,
  tabs,
} from "../lib/widgets.js";
import { approvalView } from "./approval.js";
import { voteFailure } from "./ballot.js";

const PAGE = 100;
const STATES = { pending: "Pending", approved: "Approved", denied: "Denied", all: "All" };
const decidable = (approval) => approval.canApprove || approval.canDeny;

function entrySummary(approval) {
  const { state, votes, approversNeeded } = approval;
  const begun = votes.length > 0 && badge("pending", `needs ${approversNeeded} more`);
  const totals = approval.readable?.totals.map(({ label, value }) => `${label} ${value}`).join(" · ");
  return [
    h("div.row", h("strong.grow.brief", sentenceOf(approval)), state === "pending" ? begun : badge(state)),
    h("div.clip", totals || (approval.description ?? approval.ruleId)),
    approval.account && h("div.clip", "In the account of ", approval.account),
    h("div.row.muted", h("span.grow.clip", askerOf(approval)), ago(approval.createdAt)),
  ];
}

/** What became of a batch: a vote that is recorded has not always decided anything. */
function batchReport(results, decision) {
  const inState = (state) => results.filter(({ approval }) => approval?.state === state).length;
  const [done, waiting] = [inState(decision === "approve" ? "approved" : "denied"), inState("pending")];
  const refusals = results.filter(({ reason }) => reason).map(({ message }) => h("p", message));
  return note(
    refusals.length ? "bad" : waiting ? "warn" : "good",
    { role: "status" },
    done > 0 && `${decision === "approve" ? "Approved" : "Denied"} ${done}. `,
    waiting > 0 &&
      `${waiting} ${waiting === 1 ? "has your vote and still needs" : "have your vote and still need"} someone else's. `,
    refusals.length > 0 && [`${refusals.length} not recorded:`, refusals.slice(0, 5)],
  );
}

class Inbox {
  approvals = [];
  list = h("div.entries", h("div.loading", { role: "status" }, "Loading…"));
  selectAll = button("Select all", () => this.tickAll(), "small");
  verdicts = h("div.row.end.verdicts");
  apart = h("div");
  report = h("div");
  trouble = h("div");
  pager = h("div.row");
  detail = h("div.detail");
  queue = h(
    "div.stack.queue",
    this.trouble,
    this.report,
    h("div.row", this.selectAll),
    this.list,
    this.pager,
    h("div.card.ballot", this.apart, this.verdicts),
  );
  element = h("div.inbox", this.queue, this.detail);

  constructor(page) {
    const { state, search, order, cursor } = page.query;
    this.page = page;
    this.query = { org: page.chosenOrg, state, search, order, cursor };
    this.kept = page.place.inbox ??= { ticked: new Set(), scroll: 0 };
    this.list.addEventListener(
      "scroll",
      () => this.list.checkVisibility() && (this.kept.scroll = this.list.scrollTop),
    );
    this.selectAll.hidden = true;
    this.open(page.parameters[0], page.query.org);
    this.follow();
  }

  /** A search that finds nothing among the rows that the gateway looked at goes on from there. */
  async follow() {
    const { signal } = this.page;
    let { cursor } = this.query;
    for (let seen; !signal.aborted;) {
      try {
        const query = { ...this.query, cursor, seen, waitMs: seen && 25e3, limit: PAGE };
        const reply = await get("/v1/approvals", query, signal);
        fill(this.trouble);
        if (!reply.approvals.length && reply.nextCursor) cursor = reply.nextCursor;
        else if (reply.version !== seen) this.update(reply);
        seen = reply.version;
      } catch (error) {
        fill(this.trouble, failure({ message: `${error.message} This list may be out of date.` }));
        await sleep(2e3);
        seen = undefined;
      }
    }
  }

  update({ approvals, nextCursor }) {
    const first = this.list.querySelector(".loading");
    const none = this.query.search
      ? empty("No request matches.")
      : empty("Nothing here.", "New requests appear by themselves.");
    this.approvals = approvals;
    if (approvals.length)
      reconcile(
        this.list,
        approvals,
        ({ id }) => id,
        (approval) => this.entry(approval),
      );
    else fill(this.list, none);
    if (first) this.list.scrollTop = this.kept.scroll;
    const pages = [
      this.query.cursor && { text: "← First page" },
      nextCursor && { text: "Next page →", cursor: nextCursor },
    ];
    reconcile(
      this.pager,
      pages.filter(Boolean),
      ({ text }) => text,
      ({ text, cursor }) => link("/approvals", { ...this.query, cursor }, text),
    );
    this.mark();
    dispatchEvent(new Event("inboxchanged"));
  }

  open(id, org) {
    this.reading?.abort();
    this.reading = new AbortController();
    this.opened = id;
    this.element.classList.toggle("reading", Boolean(id));
    const signal = AbortSignal.any([this.page.signal, this.reading.signal]);
    if (id)
      fill(this.detail, h("p.back", backLink("approvals", "← All approvals")), approvalView(id, org, signal));
    else
      fill(
        this.detail,
        h("div.card", empty("Choose a request to review it.", "j and k move through the list.")),
      );
  }

  entry(approval) {
    const { id, org } = approval;
    const href = withQuery(route`#/approvals/${id}`, { ...this.query, org });
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      if (id === this.opened) return;
      moveWithin(this.page.place, href);
      this.open(id, org);
      this.mark();
      scrollTo(0, 0);
    };
    const onchange = ({ target }) => {
      this.kept.ticked[target.checked ? "add" : "delete"](id);
      this.mark();
    };
    const tick = h("label.tick", h("input", { type: "checkbox", "aria-label": `Select ${id}`, onchange }));
    return h(
      "div.entry",
      { "data-id": id },
      decidable(approval) && tick,
      h("a", { href, onclick }, entrySummary(approval)),
    );
  }

  /** Only what is on this page and can still be decided. */
  chosen() {
    return this.approvals.filter((approval) => decidable(approval) && this.kept.ticked.has(approval.id));
  }

  tickAll() {
    const open = this.approvals.filter(decidable);
    this.kept.ticked = new Set(this.chosen().length === open.length ? [] : open.map(({ id }) => id));
    this.mark();
  }

  /** Shows which rows are open and ticked, and what can be done with them. */
  mark() {
    for (const entry of this.list.querySelectorAll(".entry")) {
      entry.querySelector("a").ariaCurrent = entry.dataset.id === this.opened ? "true" : null;
      for (const tick of entry.querySelectorAll("input"))
        tick.checked = this.kept.ticked.has(entry.dataset.id);
    }
    const [open, chosen] = [this.approvals.filter(decidable), this.chosen()];
    const together = chosen.filter((approval) => approval.canApproveInBatch).length;
    const apart = chosen.filter((approval) => approval.canApprove).length - together;
    this.selectAll.hidden = !open.length;
    fill(this.selectAll, chosen.length === open.length ? "Select none" : "Select all");
    const verdicts = [
      { decision: "deny", label: `Deny ${chosen.length}`, style: "danger", allowed: true },
      { decision: "approve", label: `Approve ${together}`, style: "primary", allowed: together > 0 },
    ];
    reconcile(
      this.verdicts,
      chosen.length ? verdicts : [],
      ({ decision }) => decision,
      ({ decision, label, style, allowed }) =>
        allowed
          ? action(label, () => this.decide(decision), style)
          : h(`button.${style}`, { disabled: true }, label),
    );
    fill(this.apart, apart > 0 && note("warn", `${count(apart, "request")} must be opened to be approved.`));
  }

  async decide(decision) {
    const [verb, style] = decision === "approve" ? ["Approve", "primary"] : ["Deny", "danger"];
    const chosen = this.chosen().filter((approval) => decision === "deny" || approval.canApproveInBatch);
    const text = chosen.map((approval) =>
      h(
        "span.review",
        h("strong", `${approval.org}: ${sentenceOf(approval)}`),
        approval.readable ? readableView(approval.readable) : note("warn", "This request is not shown here."),
      ),
    );
    const title = `${verb} ${count(chosen.length, "request")} as ${me.person}?`;
    const answer = await confirm({ title, text, verb, style, askComment: true });
    if (!answer) return;
    const votes = chosen.map(({ id, org, requestHash }) => ({ id, org, requestHash, decision, ...answer }));
    try {
      const { results } = await post("/v1/approvals/votes", {}, { votes }, "Your votes were not recorded.");
      for (const { id, reason } of results) if (!reason) this.kept.ticked.delete(id);
      fill(this.report, batchReport(results, decision));
    } catch (error) {
      fill(this.report, failure({ message: voteFailure(error) }));
    }
    this.report.scrollIntoView({ block: "nearest" });
    this.mark();
  }
}

export function approvalsPage(page) {
  const inbox = new Inbox(page);
  const { state = "pending", order = state === "pending" ? "oldest" : "newest" } = inbox.query;
  const list = { path: "/approvals", query: { ...inbox.query, cursor: undefined } };
  const orders = tabs({ ...list, query: { ...list.query, order } }, "order", {
    oldest: "Oldest first",
    newest: "Newest first",
  });
  return [
    header("Approvals", "Ops that wait for a person.", tabs(list, "state", STATES)),
    h("div.row.finding", searchForm(list, { search: "Amount, invoice, person or rule" }), orders),
    inbox.element,
  ];
}
