/* An edit hands out its ops as const (gateway/ops/edit.h). These hold the few ways around that to their
 * files, so that an op changes only through the state machine. */
#include "tests/support/command.h"

static void assert_only_in(const char *pattern, Texts files) {
    Ran found = run("grep", "-rlE", "--include=*.c", pattern, source_path("gateway"), source_path("cli"));
    assert_exit(found, 0);
    Texts actual = {0}, wanted = {0};
    for (Bytes rest = bytes_of(found.out), line; bytes_split(&rest, '\n', &line);)
        if (line.size > 0)
            PUSH(test_arena(), &actual, text_from(test_arena(), line));
    for (size_t i = 0; i < files.count; i++)
        PUSH(test_arena(), &wanted, source_path(files.items[i]));
    texts_sort(actual);
    cr_assert_str_eq(texts_join(test_arena(), actual, " "), texts_join(test_arena(), wanted, " "));
}

Test(op_changes, only_a_transition_gets_an_op_that_it_can_change) {
    assert_only_in("\\bedit_change_op\\(", TEXTS("gateway/ops/edit.c", "gateway/ops/transition.c"));
    assert_only_in("\\bop_step\\(", TEXTS("gateway/ops/machine.c", "gateway/ops/transition.c"));
    assert_only_in("\\((EditedOp|OpRecord) \\*\\)", TEXTS("gateway/ops/edit.c"));
}

Test(op_changes, only_an_edit_writes_an_ops_row) {
    assert_only_in("\\b(op_update|ops_insert)\\(", TEXTS("gateway/ops/edit.c"));
}

Test(op_changes, only_the_machine_sets_the_columns_of_an_ops_state) {
    assert_only_in(
        "\\b(op|changed)->(status|reason|attempt|attempt_token|waiting_attempt|offered|approved|waited"
        "|cancel_reason|lease_expires_at|ended_at|resolution)( [|&+-]?= |\\+\\+|--)",
        TEXTS("gateway/ops/machine.c"));
}
