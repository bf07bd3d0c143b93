/* Whose votes count, and when they are enough. */
#include "gateway/approvals/approvals.h"
#include "tests/support/check.h"

#define ACCOUNT "https://id.example#42"

static void require(Approval *approval, const char *role, int64_t count) {
    PUSH(test_arena(), &approval->requirements,
         (Requirement){.rule_id = format("by-%s", role),
                       .roles = texts_copy(test_arena(), TEXTS(role)),
                       .count = count});
}

static Approval pending(int64_t experts) {
    Approval approval = {
        .id = "apr_1", .state = APPROVAL_PENDING, .read_at = 1000, .expires_at = 2000, .run_ends_at = 3000};
    require(&approval, "expert", experts);
    return approval;
}

static Vote *yes(const char *person, const char *role) {
    Vote *vote = NEW(test_arena(), Vote);
    *vote = (Vote){.person = person, .role = role, .approves = true};
    return vote;
}

static Vote *no(const char *person, const char *role) {
    Vote *vote = yes(person, role);
    vote->approves = false;
    return vote;
}

static void cast(Approval *approval, const Vote *vote) {
    assert_ok(approval_admits_vote(approval, vote));
    PUSH(test_arena(), &approval->votes, *vote);
}

Test(quorum, one_person_counts_once_under_any_spelling) {
    Approval approval = pending(2);
    cast(&approval, yes("ann", "expert"));
    cr_assert_eq(approval_shortfall(&approval), 1);
    assert_fails(approval_admits_vote(&approval, yes("Ann", "admin")), REASON_ALREADY_DECIDED,
                 "it needs 1 more");
    cast(&approval, yes("bob", "expert"));
    cr_assert_eq(approval_shortfall(&approval), 0);
}

Test(quorum, every_rule_must_be_met_by_its_own_roles_or_an_admin) {
    Approval approval = pending(1);
    assert_fails(approval_admits_vote(&approval, yes("olga", "ops")), REASON_FORBIDDEN,
                 "is for expert to decide");
    assert_fails(approval_admits_vote(&approval, no("olga", "ops")), REASON_FORBIDDEN,
                 "is for expert to decide");
    require(&approval, "ops", 2);
    cast(&approval, yes("olga", "ops"));
    cast(&approval, yes("ann", "expert"));
    cr_assert_eq(approval_shortfall(&approval), 1);
    cast(&approval, yes("root", "admin"));
    cr_assert_eq(approval_shortfall(&approval), 0);
}

Test(quorum, the_person_for_whom_a_run_acts_may_only_deny) {
    Approval approval = pending(1);
    approval.on_behalf_of = "ann";
    assert_fails(approval_admits_vote(&approval, yes("ANN", "admin")), REASON_SELF_APPROVAL, "acts for you");
    assert_fails(approval_admits_vote(&approval, yes(ACCOUNT, "expert")), REASON_SELF_APPROVAL,
                 "nothing shows");
    assert_ok(approval_admits_vote(&approval, no("ann", "expert")));
    assert_ok(approval_admits_vote(&approval, yes("bob", "expert")));
}

Test(quorum, a_bare_account_gives_way_to_a_name_that_it_may_be) {
    Approval approval = pending(2);
    cast(&approval, yes(ACCOUNT, "expert"));
    cast(&approval, yes("ann", "expert"));
    cr_assert(vote_is_unmatched(&approval, &approval.votes.items[0]));
    cr_assert_eq(approval_shortfall(&approval), 1);

    approval = pending(2);
    cast(&approval, yes("ann", "expert"));
    assert_fails(approval_admits_vote(&approval, yes(ACCOUNT, "expert")), REASON_FORBIDDEN,
                 "ann has approved this");
}

Test(quorum, a_vote_goes_with_its_token_and_may_be_cast_again) {
    Approval approval = pending(2);
    cast(&approval, yes("ann", "expert"));
    approval.votes.items[0].revoked = true;
    cr_assert_eq(approval_shortfall(&approval), 2);
    cast(&approval, yes("ann", "expert"));
    cr_assert_eq(approval_shortfall(&approval), 1);
}

Test(quorum, only_a_clearable_rule_is_cleared_and_only_by_those_who_say_so) {
    Approval approval = pending(2);
    Vote *clearing = yes("ann", "expert");
    clearing->clears = true;
    assert_fails(approval_admits_vote(&approval, clearing), REASON_INVALID_REQUEST, "cannot be cleared");
    approval.requirements.items[0].clearable = true;
    cast(&approval, clearing);
    cast(&approval, yes("bob", "expert"));
    cr_assert_eq(requirement_approvers(approval.requirements.items, &approval, false), 2);
    cr_assert_eq(requirement_approvers(approval.requirements.items, &approval, true), 1);
}

Test(quorum, a_batch_approves_only_what_a_list_shows_whole) {
    Vote *vote = yes("ann", "expert");
    Approval hidden[] = {pending(1), pending(1), pending(1)}, plain = pending(1);
    hidden[0].sensitive = hidden[1].refers = true;
    hidden[2].request_size = LISTED_REQUEST_MAX + 1;
    plain.request_size = LISTED_REQUEST_MAX;
    for (size_t i = 0; i < COUNT(hidden); i++) {
        vote->in_batch = false;
        assert_ok(approval_admits_vote(&hidden[i], vote));
        vote->in_batch = true;
        assert_fails(approval_admits_vote(&hidden[i], vote), REASON_FORBIDDEN, "approve it by itself");
    }
    assert_ok(approval_admits_vote(&plain, vote));
}

Test(quorum, no_vote_is_taken_after_the_approval_or_its_run_has_ended) {
    const Vote *vote = yes("ann", "expert");
    Approval approval = pending(1);
    approval.read_at = approval.expires_at - 1;
    assert_ok(approval_admits_vote(&approval, vote));
    approval.read_at++;
    assert_fails(approval_admits_vote(&approval, vote), REASON_APPROVAL_EXPIRED, "expired at");

    approval = pending(1);
    approval.run_ends_at = approval.read_at;
    assert_ok(approval_admits_vote(&approval, vote));
    approval.read_at++;
    assert_fails(approval_admits_vote(&approval, vote), REASON_APPROVAL_VOIDED, "manifest and grace ended");

    approval = pending(1);
    approval.revoked = "runner";
    assert_fails(approval_admits_vote(&approval, vote), REASON_APPROVAL_VOIDED, "runner was revoked");
    approval.state = APPROVAL_DENIED;
    assert_fails(approval_admits_vote(&approval, vote), REASON_ALREADY_DECIDED, "already denied");
}
