/* A person's vote, or the clock, ending an approval: one transaction under the run's row lock. */
#include "gateway/approvals/approvals.h"
#include "gateway/ops/pipeline.h"
#include "gateway/ops/queue.h"
#include "lib/store/events.h"
#include "lib/store/hints.h"

static Event event_of(Arena *arena, const Approval *approval, const char *type, Actor actor, Texts cleared) {
    Json *details = json_new_object(arena);
    json_set_text(details, "approvalId", approval->id);
    json_set_hash(details, "workspaceHash", approval->workspace_hash);
    if (approval->state == APPROVAL_APPROVED) {
        Json *approvers = json_set_array(details, "approvers");
        for (size_t i = 0; i < approval->votes.count; i++) {
            if (!vote_counts(approval, &approval->votes.items[i]))
                continue;
            Json *approver = json_append_object(approvers);
            json_set_text(approver, "name", approval->votes.items[i].person);
            json_set_text(approver, "role", approval->votes.items[i].role);
        }
    }
    if (cleared.count)
        json_set(details, "clearedRules", json_new_texts(arena, cleared));
    return (Event){type,
                   .run_id = approval->run_id,
                   .op_id = approval->op_id,
                   .correlation_id = approval->correlation_id,
                   .policy_hash = approval->policy_hash,
                   .manifest_hash = approval->manifest_hash,
                   .actor = actor,
                   .on_behalf_of = approval->on_behalf_of,
                   .on_behalf_of_verified = approval->on_behalf_of_verified,
                   .op = approval->op,
                   .tool = approval->tool,
                   .rule_id = approval->requirements.items[0].rule_id,
                   .duration_ms = SOME(approval->read_at - approval->created_at),
                   .details = details};
}

static Texts rules_cleared(Arena *arena, const Approval *approval) {
    Texts cleared = {0};
    for (size_t i = 0; i < approval->requirements.count; i++) {
        const Requirement *requirement = &approval->requirements.items[i];
        if (requirement->clearable &&
            requirement_approvers(requirement, approval, true) >= requirement->count)
            PUSH(arena, &cleared, requirement->clearance ? requirement->clearance : requirement->rule_id);
    }
    return cleared;
}

/* Every approver's comment, or the one of whoever denied. */
static const char *comment_for_agent(Arena *arena, const Approval *approval) {
    Texts comments = {0};
    for (size_t i = 0; i < approval->votes.count && approval->state != APPROVAL_EXPIRED; i++) {
        const Vote *vote = &approval->votes.items[i];
        if (vote->comment && *vote->comment && !vote->revoked &&
            vote->approves == (approval->state == APPROVAL_APPROVED))
            PUSH(arena, &comments, vote->comment);
    }
    return comments.count ? texts_join(arena, comments, "\n") : NULL;
}

static Result settle(Gateway *gateway, Tx *tx, Approval *approval, ApprovalState state, Actor actor) {
    static const Reason verdicts[] = {[APPROVAL_APPROVED] = REASON_OK,
                                      [APPROVAL_DENIED] = REASON_APPROVAL_DENIED,
                                      [APPROVAL_EXPIRED] = REASON_APPROVAL_EXPIRED};
    Arena *arena = tx_arena(tx);
    Texts cleared = state == APPROVAL_APPROVED ? rules_cleared(arena, approval) : (Texts){0};
    approval->state = state;
    approval->decided_at = approval->read_at;
    approval->op_status = NULL;
    approval_close(tx, approval->id, state, NULL);
    Event event = event_of(arena, approval, text_format(arena, "approval.%s", approval_state_names[state]),
                           actor, cleared);
    approval_announce(tx, approval);
    TRY(ops_settle_approval(tx, &(Settlement){approval->run_id, approval->op_id, verdicts[state],
                                              comment_for_agent(arena, approval), cleared, event}));
    TRY(tx_commit(tx));
    ops_wake_run(gateway, approval->org, approval->run_id);
    return ok();
}

static Result cast(Gateway *gateway, Arena *arena, const char *org, const char *id, Vote *vote,
                   Hash request_hash, Approval *approval) {
    AUTO_TX Tx *tx = tx_begin(gateway->db, arena, org);
    TRY(approval_lock(tx, id, approval));
    TRY(approval_admits_vote(approval, vote));
    if (hash_present(request_hash) && !hash_equal(request_hash, approval->request_hash))
        return fail(REASON_HASH_MISMATCH, "requestHash: %s is for another request; read it again", id);
    vote->time = approval->read_at;
    approval_add_vote(tx, id, vote);
    PUSH(arena, &approval->votes, *vote);
    Actor actor = {vote->person, vote->role};
    if (!vote->approves || approval_shortfall(approval) == 0)
        return settle(gateway, tx, approval, vote->approves ? APPROVAL_APPROVED : APPROVAL_DENIED, actor);
    Event event = event_of(arena, approval, "approval.endorsed", actor, (Texts){0});
    events_append(tx, &event);
    hint_on_commit(tx, APPROVALS_TOPIC);
    return tx_commit(tx);
}

Result approval_vote(Gateway *gateway, Arena *arena, const char *org, const char *id, Vote vote,
                     Hash request_hash, Approval *approval) {
    Result result = cast(gateway, arena, org, id, &vote, request_hash, approval);
    if (result.reason != REASON_COMMIT_UNKNOWN)
        return result;
    /* The lock is free only once that commit has ended, one way or the other. Committing the lock waits for
     * any synchronous standby, which then has the vote too. */
    AUTO_TX Tx *tx = tx_begin(gateway->db, arena, org);
    if (failed(approval_lock(tx, id, approval)) || failed(tx_commit(tx)))
        return result;
    for (size_t i = 0; i < approval->votes.count; i++)
        if (approval->votes.items[i].time == vote.time &&
            text_equal(approval->votes.items[i].person, vote.person)) {
            ops_wake_run(gateway, org, approval->run_id);
            return ok();
        }
    return fail(REASON_UNAVAILABLE, "the database did not record the decision; try again");
}

Result approval_expire(Gateway *gateway, const char *org, const char *id) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(gateway->db, arena, org);
    Approval approval;
    TRY(approval_lock(tx, id, &approval));
    if (approval.state != APPROVAL_PENDING || approval.read_at < approval.expires_at)
        return ok();
    return settle(gateway, tx, &approval, APPROVAL_EXPIRED, (Actor){"gateway", "system"});
}
