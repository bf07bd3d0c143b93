#include "gateway/ops/decide.h"

#include "gateway/ops/facts.h"
#include "gateway/ops/named_files.h"
#include "gateway/ops/record.h"
#include "gateway/ops/steps.h"
#include "lib/store/rule_matches.h"

Result caps_apply(Tx *tx, const Run *run, Decision *decision) {
    for (size_t i = 0; i < decision->caps.count; i++) {
        const RuleCap *cap = &decision->caps.items[i];
        RuleMatches matches;
        TRY(rule_matches_read(tx, run, cap->rule_id, cap->per_minute > 0, &matches));
        decision_apply_cap(tx_arena(tx), decision, cap, matches.in_run, matches.in_last_minute);
    }
    return ok();
}

static Result denial_of(const Decision *decision) {
    Reason reason = decision->reason > REASON_OK ? decision->reason : REASON_POLICY_DENIED;
    return decision->message ? fail(reason, "%s", decision->message) : fail_plainly(reason);
}

/* For a step that its session cannot take. */
static Result refuse(RunEdit *edit, const OpRecord *op, Result verdict) {
    return op_apply(edit, op,
                    &(OpChange){op->approved ? INPUT_FORBIDDEN : INPUT_REFUSED, .verdict = verdict});
}

static Result refuse_or_fail(RunEdit *edit, const OpRecord *op, Result gathered) {
    return op->session_id && gathered.reason == REASON_QUOTA_EXCEEDED ? refuse(edit, op, gathered) : gathered;
}

Result op_decide(RunEdit *edit, const OpRecord *op, const Subject *subject, const OpAttempt *attempt) {
    const Policy *policy = subject->publication->policy;
    FactsQuery query = {
        .subject = subject, .policy = policy, .run = &edit->run, .op = op, .moment = FACTS_TO_DECIDE};
    Facts facts;
    Result gathered = facts_gather(edit->tx, &query, &facts);
    if (failed(gathered))
        return refuse_or_fail(edit, op, gathered);
    Decision decision = subject_decide(edit->arena, subject, policy, &facts);
    if (decision.effect == EFFECT_REQUIRE_APPROVAL && policy_asks_later(edit->arena, policy, &facts))
        decision.effect = EFFECT_ALLOW;
    Result taken = decision.effect == EFFECT_DENY ? ok() : step_check(edit, op, subject->op);
    if (failed(taken))
        return refuse(edit, op, taken);
    /* An op that leaves the queue is decided again, but was counted when it arrived. */
    if (op_state(op) == STATE_NEW || op->behind || policy_counts_again(&facts)) {
        TRY(caps_apply(edit->tx, &edit->run, &decision));
        for (size_t i = 0; i < decision.caps.count; i++)
            rule_matches_add(edit->tx, &edit->run, decision.caps.items[i].rule_id,
                             decision.caps.items[i].per_minute > 0);
    }

    OpChange change = {INPUT_DENIED, attempt, .decision = &decision, .reads_sensitive = facts.sensitive,
                       .external = op->session_id && !facts.op->server ? op_reaches_outside(facts.op)
                                                                       : subject->external};
    if (decision.effect == EFFECT_ALLOW) {
        change.input = INPUT_ALLOWED;
    } else if (decision.effect == EFFECT_REQUIRE_APPROVAL) {
        NamedFiles named;
        TRY(named_files_find(edit->tx, edit->run.id, edit->run.workspace.version, subject->op, &named));
        change.input = INPUT_ASKED;
        change.refers = named.files.count > 0 || named.more || named.resolved_path ||
                        named.startup.count > 0 || subject->op->reference ||
                        op_spec(op->kind)->holds_requests || op->session_id || facts.sent_paths.count > 0 ||
                        facts.saved_paths.count > 1;
    } else {
        change.verdict = denial_of(&decision);
    }
    TRY(op_apply(edit, op, &change));
    if (!op->parent_id || !op->sensitive)
        return ok();
    /* What a call brings into a sandbox can end up in that sandbox's outputs. */
    const OpRecord *parent;
    TRY(edit_require_op(edit, op->parent_id, &parent));
    return op_mark_sensitive(edit, parent);
}

Result op_confirm(RunEdit *edit, const OpRecord *op, const Subject *subject, const Policy *newest,
                  const OpAttempt *attempt) {
    Result taken = step_check(edit, op, subject->op);
    if (failed(taken))
        return refuse(edit, op, taken);
    FactsQuery query = {
        .subject = subject, .policy = newest, .run = &edit->run, .op = op, .moment = FACTS_AS_DECIDED};
    Facts facts;
    Result gathered = facts_gather(edit->tx, &query, &facts);
    if (failed(gathered))
        return refuse_or_fail(edit, op, gathered);
    Decision denial = {0};
    if (!policy_forbids(edit->arena, newest, &facts, &denial))
        return op_apply(edit, op, &(OpChange){INPUT_CONFIRMED, attempt});
    Json *details = op_details(edit, op);
    json_set_hash(details, "denyingPolicyHash", policy_hash(newest));
    return op_apply(
        edit, op,
        &(OpChange){INPUT_FORBIDDEN, .verdict = denial_of(&denial), .decision = &denial, .details = details});
}
