#include "policy/browser.h"

Result browser_check_ceiling(const Manifest *manifest, const Op *op) {
    if (op->action && manifest_network_off(manifest))
        return fail(REASON_NETWORK_NOT_ALLOWED,
                    "the manifest's sandboxModes has network-off, so there is no browser");
    return ok();
}

uint32_t browser_actions(const Facts *facts) {
    return UINT32_C(1) << facts->op->action | (uint32_t)facts->held << BROWSER_SUBMIT;
}

void browser_require_approval(Arena *arena, Decision *decision, const Facts *facts) {
    static const char *const roles[] = {"ops", "expert", NULL};
    const Op *op = facts->op;
    if (!op->action || facts->connection || decision->requirements.count ||
        texts_contain(facts->cleared_rules, RULE_BROWSER))
        return;
    bool submits = facts->held || op->action == BROWSER_SUBMIT;
    if (!op->requires_approval && (!submits || decision->cleared_by.count))
        return;
    decision->message = submits ? "A browser sends a form only once a person approves."
                                : "The agent asked for a person to approve this step.";
    PUSH(arena, &decision->requirements,
         (Requirement){RULE_BROWSER, decision->message, texts_of(roles), 1, APPROVAL_LIFETIME_MS, false});
}

bool policy_asks_later(Arena *arena, const Policy *policy, const Facts *facts) {
    if (facts->op->action != BROWSER_SUBMIT || facts->held)
        return false;
    Op click = *facts->op;
    click.action = BROWSER_CLICK;
    Facts as_click = *facts;
    as_click.op = &click;
    return policy_decide(arena, policy, &as_click).effect == EFFECT_ALLOW;
}

bool policy_counts_again(const Facts *facts) {
    return facts->held && facts->op->action != BROWSER_SUBMIT;
}
