#include "gateway/frame/claims.h"

#include "tests/support/check.h"

typedef struct {
    Budget *budget;
    size_t waiting;
} Onlooker;

static void look(void *context) {
    Onlooker *onlooker = context;
    task_sleep(test_loop(), 500);
    onlooker->waiting = budget_use(onlooker->budget).waiting;
}

/* Thousands may be queued, and each would hold its text, uncounted, for as long as it waited. */
Test(claims, a_stored_op_does_not_wait_for_room_with_its_text_in_hand) {
    Onlooker onlooker = {budget_new(test_loop(), test_arena(), 16 * MIB)};
    AUTO_ARENA Arena *owner = arena_new();
    for (size_t i = 0; i < 2; i++)
        claim_set(claim_new(onlooker.budget, owner, "loud"), 6 * MIB);
    Bytes text =
        bytes_of(quoted("{'op':'artifact_write','args':{'path':'output/a','content':'%*s'}}", 70000, ""));
    Op op;
    TaskGroup group = {0};
    MemoryClaim *claim = claim_new(onlooker.budget, owner, "loud");
    task_group_spawn(test_loop(), &group, look, &onlooker);
    cr_assert_eq(op_parse_claimed(claim, owner, text, &op).reason, REASON_RATE_LIMITED);
    task_group_wait(test_loop(), &group);
    cr_assert_eq(onlooker.waiting, 0);
    assert_ok(op_parse_claimed(claim_new(onlooker.budget, owner, "quiet"), owner, text, &op));
}
