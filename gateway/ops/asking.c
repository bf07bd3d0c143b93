#include "gateway/ops/asking.h"

#include "lib/store/hints.h"
#include "lib/store/notices.h"

static Notice notice_for(Arena *arena, const char *org, const char *id, ApprovalState state) {
    const char *word = state == APPROVAL_PENDING ? "requested" : approval_state_names[state];
    Json *data = json_new_object(arena);
    json_set_text(data, "approvalId", id);
    return (Notice){text_format(arena, "approval.%s", word),
                    text_format(arena, "Approval %s was %s.", id, word),
                    text_format(arena, "/#/approvals/%s?org=%s", id, org), data};
}

/* Run and op ids are the agent's own text, so even they stay out. */
static void describe_request(Arena *arena, const Approval *approval, Notice *notice) {
    Json *data = (Json *)notice->data;
    Texts rules = {0}, roles = {0};
    for (size_t i = 0; i < approval->requirements.count; i++) {
        const Requirement *requirement = &approval->requirements.items[i];
        PUSH(arena, &rules, requirement->rule_id);
        for (size_t k = 0; k < requirement->roles.count; k++)
            if (!texts_contain(roles, requirement->roles.items[k]))
                PUSH(arena, &roles, requirement->roles.items[k]);
    }
    json_set_text(data, "specialist", approval->specialist);
    json_set_text(data, "op", approval->op);
    json_set_text(data, "tool", approval->tool);
    json_set(data, "ruleIds", json_new_texts(arena, rules));
    json_set(data, "roles", json_new_texts(arena, roles));
    json_set_time(data, "expiresAt", approval->expires_at);
    json_set_time(data, "runEndsAt", approval->run_ends_at);
    int64_t deadline =
        approval->run_ends_at < approval->expires_at ? approval->run_ends_at : approval->expires_at;
    const char *description = approval->requirements.items[0].description;
    notice->summary = text_format(
        arena, "%s waits for %s until %s, by rule %s.%s%s", approval->tool ? approval->tool : approval->op,
        texts_join(arena, roles, " or "), time_text(deadline).text, approval->requirements.items[0].rule_id,
        description ? " " : "", description ? description : "");
}

void approval_announce(Tx *tx, const Approval *approval) {
    Notice notice = notice_for(tx_arena(tx), tx_org(tx), approval->id, approval->state);
    if (approval->state == APPROVAL_PENDING)
        describe_request(tx_arena(tx), approval, &notice);
    notices_post(tx, &notice);
    hint_on_commit(tx, APPROVALS_TOPIC);
}

int64_t approval_open(Tx *tx, const Run *run, const OpRecord *op, Requirements requirements, bool refers) {
    int64_t lifetime_ms = requirements.items[0].expires_after_ms;
    for (size_t i = 1; i < requirements.count; i++)
        if (requirements.items[i].expires_after_ms < lifetime_ms)
            lifetime_ms = requirements.items[i].expires_after_ms;
    Approval approval = {.org = run->org,
                         .id = op->approval_id,
                         .run_id = run->id,
                         .op_id = op->id,
                         .workspace_version = op->workspace_version,
                         .workspace_hash = op->workspace_hash,
                         .requirements = requirements,
                         .created_at = run->read_at,
                         .expires_at = run->read_at + lifetime_ms,
                         .state = APPROVAL_PENDING,
                         .refers = refers,
                         .op = op_names[op->kind],
                         .tool = op->tool,
                         .specialist = run->specialist,
                         .run_ends_at = run->manifest_expires_at + run->grace_ms};
    approval_insert(tx, &approval);
    approval_announce(tx, &approval);
    return approval.run_ends_at < approval.expires_at ? approval.run_ends_at : 0;
}

void approval_void(Tx *tx, const char *approval_id, Reason why) {
    approval_close(tx, approval_id, APPROVAL_VOIDED, reason_name(why));
    approval_announce(tx, &(Approval){.id = approval_id, .state = APPROVAL_VOIDED});
}
