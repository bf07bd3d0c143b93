#include "sandbox/supervisor/session_rules.h"
#include "tests/support/check.h"

static Result open_for(const char *org, SessionPlace *taken, size_t count, int64_t capacity,
                       const SessionPlace **displaced) {
    Grant grant = {.org = org, .run_id = "new", .session = &(SessionTerms){.kind = SESSION_BROWSER}};
    return session_find_place(&grant, (SessionPlaces){.items = taken, .count = count}, capacity, displaced);
}

Test(session_rules, every_kind_has_a_whole_row) {
    for (size_t kind = 0; kind < SESSION_KINDS; kind++) {
        const SessionRules *rules = &session_rules[kind];
        cr_assert(session_kind_names[kind] && rules->handler && rules->per_run > 0);
        cr_assert(rules->closed > REASON_OK && rules->crashed > REASON_OK && rules->unavailable > REASON_OK);
        cr_assert(rules->title && rules->places && rules->opener && rules->cut_short);
    }
}

Test(session_rules, a_run_has_a_limit_that_another_orgs_run_of_the_same_name_does_not_share) {
    SessionPlace taken[] = {{"a", "new"}, {"a", "new"}, {"a", "new"}, {"a", "new"}};
    const SessionPlace *displaced = NULL;
    assert_ok(open_for("a", taken, 3, 16, &displaced));
    assert_fails(open_for("a", taken, 4, 16, &displaced), REASON_QUOTA_EXCEEDED, "4 browser sessions");
    assert_ok(open_for("b", taken, 4, 16, &displaced));
    cr_assert_null(displaced);
}

Test(session_rules, a_runs_servers_and_its_own_sessions_have_separate_limits) {
    enum { OWN = 8, SERVERS = 24, ALL = OWN + SERVERS };
    SessionPlace taken[ALL];
    for (size_t i = 0; i < ALL; i++)
        taken[i] = (SessionPlace){"a", "new", .server = i >= OWN};
    Grant own = {.org = "a", .run_id = "new", .session = &(SessionTerms){.kind = SESSION_PROCESS}},
          server = own;
    server.session = &(SessionTerms){.kind = SESSION_PROCESS, .server = &(ServerReach){0}};
    SessionPlaces all = {.items = taken, .count = ALL}, one_server_less = {.items = taken, .count = ALL - 1},
                  one_own_less = {.items = taken + 1, .count = ALL - 1};
    const SessionPlace *displaced = NULL;
    assert_ok(session_find_place(&server, one_server_less, 64, &displaced));
    assert_ok(session_find_place(&own, one_own_less, 64, &displaced));
    assert_fails(session_find_place(&server, all, 64, &displaced), REASON_QUOTA_EXCEEDED,
                 "24 local MCP servers");
    assert_fails(session_find_place(&own, all, 64, &displaced), REASON_QUOTA_EXCEEDED, "8 process sessions");
}

Test(session_rules, the_org_with_most_gives_up_its_cheapest) {
    SessionPlace taken[] = {{"b", "1", .loss = LOSES_STATE, .used_at = 1},
                            {"a", "1", .loss = LOSES_STEP, .used_at = 2},
                            {"a", "2", .loss = LOSES_HELD_REQUEST, .used_at = 9},
                            {"a", "3", .loss = LOSES_HELD_REQUEST, .used_at = 5}};
    const SessionPlace *displaced = NULL;
    assert_ok(open_for("c", taken, 4, 4, &displaced));
    cr_assert_eq(displaced, &taken[3]);
    assert_ok(open_for("b", taken, 4, 4, &displaced));
    cr_assert_eq(displaced, &taken[3]);
    assert_fails(open_for("a", taken, 4, 4, &displaced), REASON_BROWSER_UNAVAILABLE, "its 4 browsers");
}

Test(session_rules, no_org_is_left_with_fewer_than_the_one_that_displaces_it) {
    SessionPlace taken[] = {{"a", "1"}, {"a", "2"}, {"b", "1"}};
    const SessionPlace *displaced = NULL;
    assert_fails(open_for("b", taken, 3, 3, &displaced), REASON_BROWSER_UNAVAILABLE, "its share");
    taken[2].closing = true;
    assert_ok(open_for("a", taken, 3, 3, &displaced));
    cr_assert_eq(displaced, &taken[2]);
}
