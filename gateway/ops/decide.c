#include "gateway/ops/decide.h"

#include "gateway/ops/asking.h"
#include "gateway/ops/facts.h"
#include "gateway/ops/named_files.h"
#include "gateway/ops/record.h"
#include "lib/store/events.h"
#include "lib/store/rule_matches.h"

static Result apply_caps(RunEdit *edit, Decision *decision) {
    const RuleCap *caps = decision->caps.items;
    size_t count = decision->caps.count;
    for (size_t i = 0; i < count && decision->effect != EFFECT_DENY; i++) {
        RuleMatches matches;
        TRY(rule_matches_read(edit->tx, &edit->run, caps[i].rule_id, caps[i].per_minute > 0, &matches));
        decision_apply_cap(edit->arena, decision, &caps[i], matches.in_run, matches.in_last_minute);
    }
    for (size_t i = 0; i < count && decision->effect != EFFECT_DENY; i++)
        rule_matches_add(edit->tx, &edit->run, caps[i].rule_id, caps[i].per_minute > 0);
    return ok();
}

void run_add_labels(RunEdit *edit, const OpRecord *op, Texts labels) {
    Texts added = texts_extend(edit->arena, &edit->run.labels, labels);
    if (added.count == 0)
        return;
    edit->changed = true;
    Json *details = op ? op_details(edit, op) : json_new_object(edit->arena);
    json_set(details, "labels", json_new_texts(edit->arena, added));
    Event event = op ? op_event(edit, op, "run.labelled") : run_event(&edit->run, "run.labelled");
    event.details = details;
    events_append(edit->tx, &event);
}

Texts texts_extend(Arena *arena, Texts *texts, Texts more) {
    Texts all = {0}, added = {0};
    if (more.count == 0)
        return added;
    for (size_t i = 0; i < texts->count; i++)
        PUSH(arena, &all, texts->items[i]);
    for (size_t i = 0; i < more.count; i++) {
        if (texts_contain(all, more.items[i]))
            continue;
        PUSH(arena, &added, text_copy(arena, more.items[i]));
        PUSH(arena, &all, added.items[added.count - 1]);
    }
    *texts = all;
    return added;
}

static void record_decision(RunEdit *edit, const OpRecord *op, const char *type, Json *details) {
    json_set_hash(details, "workspaceHash", op->workspace_hash);
    Event event = op_event(edit, op, type);
    event.details = details;
    events_append(edit->tx, &event);
}

static void grant(RunEdit *edit, const OpRecord *op, Texts cleared_by) {
    Json *details = op_details(edit, op);
    if (cleared_by.count > 0)
        json_set(details, "clearedBy", json_new_texts(edit->arena, cleared_by));
    record_decision(edit, op, "capability.granted", details);
}

static void deny(RunEdit *edit, OpRecord *op, const Decision *decision, const Json *details) {
    op->decision = effect_names[EFFECT_DENY];
    op->rule_id = text_copy(edit->arena, decision->rule_id);
    Reason reason = decision->reason > REASON_OK ? decision->reason : REASON_POLICY_DENIED;
    Result verdict = decision->message ? fail(reason, "%s", decision->message) : fail_plainly(reason);
    op_conclude(edit, op, &(Conclusion){verdict, .details = details});
}

static Result ask(RunEdit *edit, OpRecord *op, const Subject *subject, const Decision *decision) {
    NamedFiles named;
    TRY(named_files_find(edit->tx, edit->run.id, op->workspace_version, subject->op, &named));
    op->approval_id = new_id(edit->arena, "apr");
    op->waited = true;
    Json *details = op_details(edit, op), *rules = json_set_array(details, "ruleIds");
    for (size_t i = 0; i < decision->requirements.count; i++)
        json_append(rules, json_new_text(edit->arena, decision->requirements.items[i].rule_id));
    record_decision(edit, op, "approval.requested", details);
    op_move(edit, op, STATUS_AWAITING_APPROVAL);
    edit_save(edit);
    op->cut_short_at = approval_open(
        edit->tx, &(ApprovalRequest){op->approval_id, &edit->run, op->id, subject->op, op->request_hash,
                                     op->workspace_version, op->workspace_hash, decision->requirements,
                                     .names_files = named.files.count > 0 || named.more ||
                                                    named.resolved_path || named.startup.count > 0});
    return ok();
}

Result op_decide(RunEdit *edit, OpRecord *op, const Subject *subject, bool *allowed) {
    const Run *run = &edit->run;
    const Policy *policy = subject->publication->policy;
    Facts facts;
    TRY(facts_gather(
        edit->tx,
        &(FactsQuery){.subject = subject, .policy = policy, .run = run, .op = op, .moment = FACTS_TO_DECIDE},
        &facts));
    Decision decision = subject_decide(edit->arena, subject, policy, &facts);
    if (decision.effect == EFFECT_REQUIRE_APPROVAL && policy_asks_later(edit->arena, policy, &facts))
        decision.effect = EFFECT_ALLOW;
    /* An op that leaves the queue is decided again, but was counted when it arrived. */
    if (op->status == STATUS_UNSET || policy_counts_again(&facts))
        TRY(apply_caps(edit, &decision));

    op->decision = effect_names[decision.effect];
    op->rule_id = text_copy(edit->arena, decision.rule_id);
    op->run_labels = run->labels;
    op->cleared_rules = run->cleared_rules;
    op->reads_sensitive = facts.sensitive;
    op->sensitive |= facts.sensitive || decision.mark_sensitive;
    op->external = subject->external;
    op->workspace_version = run->workspace.version;
    op->workspace_hash = run->workspace.hash;
    edit_touch(edit, op);
    run_add_labels(edit, op, decision.add_labels);
    *allowed = decision.effect == EFFECT_ALLOW;
    if (*allowed)
        grant(edit, op, decision.cleared_by);
    else if (decision.effect == EFFECT_REQUIRE_APPROVAL)
        return ask(edit, op, subject, &decision);
    else
        deny(edit, op, &decision, NULL);
    return ok();
}

Result op_confirm(RunEdit *edit, OpRecord *op, const Subject *subject, const Policy *newest, bool *allowed) {
    Facts facts;
    TRY(facts_gather(
        edit->tx,
        &(FactsQuery){
            .subject = subject, .policy = newest, .run = &edit->run, .op = op, .moment = FACTS_AS_DECIDED},
        &facts));
    Decision denial = {0};
    *allowed = !policy_forbids(edit->arena, newest, &facts, &denial);
    if (*allowed) {
        grant(edit, op, (Texts){0});
        return ok();
    }
    Json *details = op_details(edit, op);
    json_set_hash(details, "denyingPolicyHash", policy_hash(newest));
    deny(edit, op, &denial, details);
    return ok();
}
