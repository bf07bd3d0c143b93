#include "gateway/dispatch/fairness.h"
#include "tests/support/check.h"

#include <stdlib.h>

enum { NOW = 1000000, BURST = 2 };

#define choose_org(orgs) fairness_choose_org(orgs, COUNT(orgs), BURST, NOW)
#define choose_worker(workers, leaves_reserve) fairness_choose_worker(workers, COUNT(workers), leaves_reserve)

Test(fairness, the_org_that_holds_fewest_goes_first_and_equals_take_turns) {
    OrgLoad orgs[] = {{.holding = 3, .waiting = 9, .served = 1, .active_at = NOW},
                      {.holding = 2, .waiting = 9, .served = 7, .active_at = NOW},
                      {.holding = 2, .waiting = 9, .served = 5, .active_at = NOW}};
    cr_assert_eq(choose_org(orgs).org, 2);
    orgs[2].passed_over = true;
    cr_assert_eq(choose_org(orgs).org, 1);
    orgs[1].waiting = 0;
    cr_assert_eq(choose_org(orgs).org, 0);
    orgs[0].waiting = 0;
    cr_assert_eq(choose_org(orgs).org, NO_CHOICE);
}

Test(fairness, a_busy_org_is_paced_only_beside_a_quiet_one) {
    OrgLoad orgs[] = {{.holding = 9, .starting = BURST, .waiting = 9, .active_at = NOW},
                      {.active_at = NOW - PACING_MS + 1}};
    cr_assert(choose_org(orgs).org == NO_CHOICE && choose_org(orgs).paced);
    cr_assert_eq(fairness_choose_org(orgs, 1, BURST, NOW).org, 0);
    cr_assert_eq(fairness_choose_org(orgs, 2, BURST + 1, NOW).org, 0);
    orgs[1].active_at--;
    cr_assert(choose_org(orgs).org == 0 && !choose_org(orgs).paced);
    orgs[1] = orgs[0];
    cr_assert(choose_org(orgs).org == 0 && !choose_org(orgs).paced);
}

Test(fairness, an_org_leaves_the_reserve_to_one_that_holds_fewer) {
    OrgLoad orgs[] = {{.holding = 1, .waiting = 1, .active_at = NOW}, {.active_at = NOW - RESERVING_MS + 1}};
    cr_assert(choose_org(orgs).leaves_reserve);
    orgs[1].active_at--;
    cr_assert_not(choose_org(orgs).leaves_reserve);
    WorkerLoad workers[] = {{.capacity = 16, .assigned = 14}};
    cr_assert_eq(choose_worker(workers, true), NO_CHOICE);
    cr_assert_eq(choose_worker(workers, false), 0);
    workers[0].assigned--;
    cr_assert_eq(choose_worker(workers, true), 0);
}

Test(fairness, a_worker_is_chosen_by_sessions_then_by_load_and_files) {
    WorkerLoad workers[] = {{0}, {.capacity = 8, .elsewhere = 3}, {.capacity = 16, .assigned = 2}};
    cr_assert_eq(choose_worker(workers, false), 2);
    workers[1].has_files = true;
    cr_assert_eq(choose_worker(workers, false), 1);
    workers[1].assigned = 3;
    cr_assert_eq(choose_worker(workers, false), 2);
    workers[2].sessions = 1;
    cr_assert_eq(choose_worker(workers, false), 1);
}

Test(fairness, no_worker_is_overfilled_and_no_org_with_one_op_is_held_back) {
    unsigned seed = 19;
    for (int round = 0; round < 20000; round++) {
        OrgLoad orgs[4] = {{.waiting = 1, .active_at = NOW}};
        WorkerLoad workers[3];
        for (size_t i = 1; i < COUNT(orgs); i++) {
            int64_t holding = 1 + rand_r(&seed) % 20;
            orgs[i] = (OrgLoad){.holding = holding,
                                .starting = rand_r(&seed) % (holding + 1),
                                .waiting = rand_r(&seed) % 4,
                                .active_at = NOW - rand_r(&seed) % (2 * PACING_MS)};
        }
        bool room = false;
        for (size_t i = 0; i < COUNT(workers); i++) {
            workers[i] = (WorkerLoad){.capacity = rand_r(&seed) % 20, .assigned = rand_r(&seed) % 20};
            room = room || workers[i].assigned < workers[i].capacity;
        }
        OrgChoice choice = choose_org(orgs);
        size_t worker = choose_worker(workers, choice.leaves_reserve);
        if (choice.org != 0 || (worker != NO_CHOICE) != room ||
            (room && workers[worker].assigned >= workers[worker].capacity))
            cr_assert_fail("round %d: org %zu, worker %zu", round, choice.org, worker);
    }
}
