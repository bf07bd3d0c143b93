// Where a person votes. It is drawn once, so that what they are typing outlives every update of the approval.
import { me, post } from "../lib/api.js";
import { fill, h, reconcile, route } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { guard } from "../lib/slips.js";
import { action, failure, toast } from "../lib/widgets.js";

/** A call that got no answer may still have been recorded. */
export function voteFailure({ status, message }) {
  const refused = status >= 400 && status < 500;
  return `Your vote ${refused ? "was not recorded" : "may not have been recorded"}: ${message}`;
}

export class Ballot {
  comment = h("input.grow", {
    "aria-label": "Comment",
    placeholder: "Comment for the agent (optional)",
    maxlength: 1000,
  });
  clear = guard(h("input", { type: "checkbox" }));
  clearing = h("label.row", this.clear, "Do not ask again for this rule in this run");
  remark = h("p.muted");
  problem = h("div");
  buttons = h("div.row.verdicts");
  element = h(
    "div.card.ballot",
    this.problem,
    this.clearing,
    this.remark,
    h("div.row", this.comment, this.buttons),
  );

  /** The draft is kept for the tab, so that it is there again after Back or a new sign-in. */
  constructor(id, voted) {
    this.voted = voted;
    this.draft = `comment ${me.person} ${id}`;
    this.comment.value = sessionStorage[this.draft] ?? "";
    this.comment.addEventListener("input", () => (sessionStorage[this.draft] = this.comment.value));
  }

  /** Each button keeps its place, whether or not it can be pressed. */
  update(approval) {
    const { state, canApprove, canDeny, canClear, whyNotApprove } = (this.approval = approval);
    this.element.hidden = !canApprove && !canDeny && !this.comment.value;
    this.clearing.hidden = !canClear;
    if (state !== "pending") fill(this.remark, `This is already ${state}. Your comment was not sent.`);
    else
      fill(
        this.remark,
        whyNotApprove ? `You cannot approve this: ${whyNotApprove}.` : `You decide as ${me.person}.`,
      );
    const choices = [
      { verb: "deny", label: "Deny", style: "danger", allowed: canDeny },
      { verb: "approve", label: "Approve", style: "primary", allowed: canApprove },
    ];
    reconcile(
      this.buttons,
      choices,
      ({ verb }) => verb,
      ({ verb, label, style, allowed }) =>
        allowed
          ? action(label, () => this.cast(verb), style)
          : h(`button.${style}`, { disabled: true }, label),
    );
  }

  async cast(verb) {
    const { id, org, requestHash, canClear } = this.approval;
    const clear = verb === "approve" && canClear && this.clear.checked;
    const body = { requestHash, comment: this.comment.value || undefined, clear };
    fill(this.problem);
    try {
      const outcome = await post(
        route`/v1/approvals/${id}/${verb}`,
        { org },
        body,
        "Your vote was not recorded.",
      );
      this.comment.value = "";
      delete sessionStorage[this.draft];
      const needs = outcome.state === "pending" && count(outcome.approversNeeded, "more approver");
      toast(needs ? `Recorded. It needs ${needs}.` : `${outcome.state}.`, needs ? "warn" : "good");
    } catch (error) {
      fill(this.problem, failure({ message: voteFailure(error) }));
    }
    await this.voted();
  }
}
