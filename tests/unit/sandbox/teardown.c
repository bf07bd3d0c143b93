#include "sandbox/supervisor/slot.h"

#include "tests/support/check.h"

/* Of a slot that has been unstaged, so that the supervisor has nothing of it left to unmount. */
static Cleanup cleanup_after(bool reaped) {
    Slot slot = {.host = &(Host){0},
                 .path = format("/%s/slot", new_id(test_arena(), "absent")),
                 .folder = -1,
                 .cleanup.process_tree_reaped = reaped};
    assert_ok(slot_tear_down(&slot, NULL));
    return slot.cleanup;
}

Test(teardown, a_workspace_is_not_torn_down_while_a_process_may_hold_its_mounts) {
    cr_assert(cleanup_complete(cleanup_after(true)));
    cr_assert_not(cleanup_after(false).workspace_torn_down);
}
