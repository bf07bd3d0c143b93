// The inbox. The list follows the gateway; the approval being read is redrawn only if it changes.
import { get, post } from "../lib/api.js";
import { fill, h, route, sleep, withQuery } from "../lib/dom.js";
import { ago, count } from "../lib/format.js";
import { gist, requestView } from "../lib/requests.js";
import { action, badge, confirm, empty, failure, header, link, note, tabs, toast } from "../lib/widgets.js";
import { approvalView } from "./approval.js";

const standing = (approval) => approval && `${approval.state} ${approval.votes.length}`;

class Inbox {
  approvals = [];
  ticked = new Set();
  list = h("div.entries", h("div.loading", { role: "status" }, "Loading…"));
  toolbar = h("div.row");
  trouble = h("div");
  detail = h("div.detail");
  element = h("div.inbox", h("div.stack.queue", this.trouble, this.toolbar, this.list), this.detail);

  constructor(page) {
    this.page = page;
    this.query = { org: page.parameters[0] ? undefined : page.query.org, state: page.query.state };
    this.open(page.parameters[0]);
    this.follow();
  }

  async follow() {
    const { signal } = this.page;
    for (let seen; !signal.aborted;) {
      try {
        const reply = await get(
          "/v1/approvals",
          { ...this.query, seen, waitMs: seen && 25e3, limit: 200 },
          signal,
        );
        fill(this.trouble);
        if (reply.version !== seen) this.update(reply);
        seen = reply.version;
      } catch (error) {
        fill(this.trouble, failure({ message: `${error.message} This list may be out of date.` }));
        await sleep(2e3);
        seen = undefined;
      }
    }
  }

  find(id) {
    return this.approvals.find((approval) => approval.id === id);
  }

  update({ approvals, nextCursor }) {
    const before = standing(this.find(this.opened));
    this.approvals = approvals;
    this.more = Boolean(nextCursor);
    dispatchEvent(new Event("inboxchanged"));
    if (before && before !== standing(this.find(this.opened))) this.open(this.opened);
    this.draw();
  }

  open(id) {
    this.opened = id;
    this.element.classList.toggle("reading", Boolean(id));
    if (!id)
      return fill(
        this.detail,
        h("div.card", empty("Choose a request to review it.", "j and k move through the list.")),
      );
    const back = h("p.back", link("/approvals", this.query, "← All approvals"));
    return fill(
      this.detail,
      back,
      approvalView(id, this.find(id)?.org, () => this.open(id)),
    );
  }

  entry(approval) {
    const { id, org } = approval;
    const href = withQuery(route`#/approvals/${id}`, { ...this.query, org });
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      history.pushState(null, "", href);
      this.open(id);
      this.draw();
    };
    const onchange = ({ target }) => {
      this.ticked[target.checked ? "add" : "delete"](id);
      this.drawToolbar();
    };
    const tick = {
      type: "checkbox",
      "aria-label": `Select ${id}`,
      "data-key": `tick ${id}`,
      checked: this.ticked.has(id),
      onchange,
    };
    const summary = [
      h(
        "div.row",
        h("strong.grow.clip", gist(approval)),
        approval.state !== "pending" && badge(approval.state),
      ),
      h("div.clip", approval.description ?? approval.ruleId),
      h(
        "div.row.muted",
        h(
          "span.grow.clip",
          `${org}/${approval.specialist}`,
          approval.onBehalfOf && ` for ${approval.onBehalfOf}`,
        ),
        ago(approval.createdAt),
      ),
    ];
    const anchor = h(
      "a",
      { href, onclick, "data-key": id, "aria-current": id === this.opened && "true" },
      summary,
    );
    return h("div.entry", (approval.canApprove || approval.canDeny) && h("input", tick), anchor);
  }

  draw() {
    const focused = document.activeElement?.dataset.key;
    const entries = this.approvals.map((approval) => this.entry(approval));
    const rest = this.more && h("p.muted.empty", "Only 200 are shown at a time.");
    fill(
      this.list,
      entries.length ? [entries, rest] : empty("Nothing here.", "New requests appear by themselves."),
    );
    [...this.list.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === focused)?.focus();
    this.drawToolbar();
  }

  drawToolbar() {
    const open = this.approvals.filter((approval) => approval.canApprove || approval.canDeny);
    const chosen = open.filter(({ id }) => this.ticked.has(id));
    const shown = chosen.filter((approval) => approval.canApproveInBatch);
    const apart = chosen.filter((approval) => approval.canApprove).length - shown.length;
    const all = chosen.length === open.length;
    const toggle = () => {
      this.ticked = new Set(all ? [] : open.map(({ id }) => id));
      this.draw();
    };
    fill(
      this.toolbar,
      open.length > 1 && action(all ? "Select none" : "Select all", toggle, "small"),
      chosen.length > 0 && [
        h("span.grow"),
        action(`Deny ${chosen.length}`, () => this.decide(chosen, "deny"), "small.danger"),
        shown.length > 0 &&
          action(`Approve ${shown.length}`, () => this.decide(shown, "approve"), "small.primary"),
        apart > 0 && note("warn", `${count(apart, "request")} must be opened to be approved.`),
      ],
    );
  }

  async decide(chosen, decision) {
    const [verb, done, style] =
      decision === "approve" ? ["Approve", "Approved", "primary"] : ["Deny", "Denied", "danger"];
    const text = chosen.map((approval) =>
      h(
        "span.review",
        `${approval.org}: ${gist(approval)}`,
        approval.request ? requestView(approval.request) : note("warn", "This request is not shown here."),
      ),
    );
    const answer = await confirm({
      title: `${verb} ${count(chosen.length, "request")}?`,
      text,
      verb,
      style,
      askComment: true,
    });
    if (!answer) return;
    const votes = chosen.map(({ id, org, requestHash }) => ({ id, org, requestHash, decision, ...answer }));
    const { results } = await post("/v1/approvals/votes", {}, { votes }, "Your votes were not recorded.");
    const refused = results.filter((result) => result.reason);
    for (const { id, reason } of results) if (!reason) this.ticked.delete(id);
    if (refused.length < results.length) toast(`${done} ${results.length - refused.length}.`);
    if (refused.length) toast(`${refused.length} not recorded: ${refused[0].message}`, "bad");
    this.draw();
  }
}

export function approvalsPage(page) {
  const inbox = new Inbox(page);
  const states = tabs({ path: "/approvals", query: inbox.query }, "state", {
    pending: "Pending",
    approved: "Approved",
    denied: "Denied",
    all: "All",
  });
  return [header("Approvals", "Ops that wait for a person.", states), inbox.element];
}
