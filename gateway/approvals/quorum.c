/* Whose votes count, and when they are enough. */
#include "gateway/approvals/approvals.h"

#include "gateway/auth/names.h"

#define UNMATCHED_CURE "the gateway needs --oidc-name-claim, or the provider a verified e-mail address"

static PersonNames voter(const Vote *vote) {
    return (PersonNames){vote->person, vote->aliases};
}

static NamesVerdict compare_with_principal(const Approval *approval, const Vote *vote) {
    return approval->on_behalf_of ? names_compare((PersonNames){approval->on_behalf_of}, voter(vote))
                                  : NAMES_DIFFERENT;
}

/* Of two votes that may be one person's, the one from a bare account gives way. So it never keeps a named
 * colleague from voting. */
static const Vote *unmatched_rival(const Approval *approval, const Vote *vote) {
    for (size_t i = 0; name_is_account(vote->person) && i < approval->votes.count; i++) {
        const Vote *other = &approval->votes.items[i];
        if (other != vote && other->approves && !other->revoked &&
            names_compare(voter(other), voter(vote)) == NAMES_UNMATCHED)
            return other;
    }
    return NULL;
}

bool vote_is_unmatched(const Approval *approval, const Vote *vote) {
    return vote->approves &&
           (compare_with_principal(approval, vote) == NAMES_UNMATCHED || unmatched_rival(approval, vote));
}

bool vote_counts(const Approval *approval, const Vote *vote) {
    return !vote->approves || (!vote->revoked && !vote_is_unmatched(approval, vote));
}

bool requirement_admits(const Requirement *requirement, const char *role) {
    return text_equal(role, role_names[ROLE_ADMIN]) || texts_contain(requirement->roles, role);
}

int64_t requirement_approvers(const Requirement *requirement, const Approval *approval, bool clearing) {
    int64_t count = 0;
    for (size_t i = 0; i < approval->votes.count; i++) {
        const Vote *vote = &approval->votes.items[i];
        count += vote->approves && vote_counts(approval, vote) &&
                 (vote->clears || requirement->once || !clearing) &&
                 requirement_admits(requirement, vote->role);
    }
    return count;
}

int64_t approval_shortfall(const Approval *approval) {
    int64_t most = 0;
    for (size_t i = 0; i < approval->requirements.count; i++) {
        const Requirement *requirement = &approval->requirements.items[i];
        int64_t missing = requirement->count - requirement_approvers(requirement, approval, false);
        most = missing > most ? missing : most;
    }
    return most;
}

static Result check_pending(const Approval *approval) {
    if (approval->state == APPROVAL_EXPIRED ||
        (approval->state == APPROVAL_PENDING && approval->read_at >= approval->expires_at))
        return fail(REASON_APPROVAL_EXPIRED, "%s expired at %s; the agent must ask again", approval->id,
                    time_text(approval->expires_at).text);
    if (approval->state == APPROVAL_VOIDED)
        return fail(REASON_APPROVAL_VOIDED, "%s is void: its op ended while it waited (%s)", approval->id,
                    approval->reason);
    if (approval->state != APPROVAL_PENDING)
        return fail(REASON_ALREADY_DECIDED, "%s was already %s by %s at %s", approval->id,
                    approval_state_names[approval->state],
                    approval->votes.count ? approval->votes.items[approval->votes.count - 1].person
                                          : "someone",
                    time_text(approval->decided_at).text);
    if (approval->revoked)
        return fail(REASON_APPROVAL_VOIDED, "%s is void: its run's %s was revoked", approval->id,
                    approval->revoked);
    if (approval->read_at > approval->run_ends_at)
        return fail(REASON_APPROVAL_VOIDED, "%s is void: its run's manifest and grace ended at %s",
                    approval->id, time_text(approval->run_ends_at).text);
    return ok();
}

static Result check_role(const Approval *approval, const Vote *vote) {
    bool admitted = false, clearable = false;
    for (size_t i = 0; i < approval->requirements.count; i++) {
        const Requirement *requirement = &approval->requirements.items[i];
        admitted |= requirement_admits(requirement, vote->role);
        clearable |= requirement->clearable && requirement_admits(requirement, vote->role);
    }
    const Requirement *first = approval->requirements.items;
    if (!admitted) {
        AUTO_ARENA Arena *arena = arena_new();
        return fail(REASON_FORBIDDEN, "rule \"%s\" is for %s to decide, and your role is %s", first->rule_id,
                    texts_join(arena, first->roles, " or "), vote->role);
    }
    if (vote->clears && !clearable)
        return fail(REASON_INVALID_REQUEST,
                    "rule \"%s\" cannot be cleared for the rest of a run; approve just this op",
                    first->rule_id);
    return ok();
}

Result approval_admits_vote(const Approval *approval, const Vote *vote) {
    TRY(check_pending(approval));
    TRY(check_role(approval, vote));
    if (!vote->approves)
        return ok();
    NamesVerdict principal = compare_with_principal(approval, vote);
    if (principal == NAMES_SAME)
        return fail(REASON_SELF_APPROVAL, "this run acts for you, so someone else must approve its ops");
    if (principal == NAMES_UNMATCHED)
        return fail(REASON_SELF_APPROVAL,
                    "this run acts for %s, and nothing shows that you, %s, are someone else; %s",
                    approval->on_behalf_of, vote->person,
                    name_is_account(vote->person) ? UNMATCHED_CURE
                                                  : "sign in through that provider to approve it");
    if (vote->in_batch &&
        (approval->sensitive || approval->refers || approval->request_size > LISTED_REQUEST_MAX))
        return fail(REASON_FORBIDDEN,
                    "a list does not show all that %s would do; open it, and approve it by itself",
                    approval->id);
    for (size_t i = 0; i < approval->votes.count; i++)
        if (!approval->votes.items[i].revoked &&
            names_compare(voter(&approval->votes.items[i]), voter(vote)) == NAMES_SAME)
            return fail(REASON_ALREADY_DECIDED,
                        "you have approved %s already; it needs %lld more, from other people", approval->id,
                        (long long)approval_shortfall(approval));
    const Vote *rival = unmatched_rival(approval, vote);
    if (rival)
        return fail(REASON_FORBIDDEN,
                    "%s has approved this, and nothing shows that you, %s, are someone else; " UNMATCHED_CURE,
                    rival->person, vote->person);
    return ok();
}
