/* scripts/fail-skips, through which CI reads every runner's report. */
#include "tests/support/command.h"

static const char *judged(const char *list, const char *report) {
    const char *path = write_file(scratch_folder(), "list", list);
    ChildPlan plan = {TEXTS(source_path("scripts/fail-skips"), path), .inherit_environment = true};
    ChildOutput output;
    assert_ok(child_run(test_loop(), test_arena(), &plan, bytes_of(report), HOUR_MS, &output));
    cr_assert_eq(output.exit_code, 0, "%s", output.err.data);
    return output.out.data;
}

Test(skips, only_a_test_that_is_listed_with_a_reason_may_be_skipped) {
    const char *skipped = "ok - images::recipe  # SKIP needs a mirror\n";
    cr_assert_str_eq(judged("images::recipe # it is slow\n", skipped), skipped);
    Texts lists = TEXTS("", "images::recipe\n", "images::recipe_two # it is slow\n", "# a # comment\n");
    for (size_t i = 0; i < lists.count; i++)
        cr_assert_str_eq(judged(lists.items[i], skipped),
                         "not ok - images::recipe may not be skipped: needs a mirror\n");
}

Test(skips, each_runner_is_held_to_the_list) {
    cr_assert_str_eq(judged("", "ok 1 - runs\n"
                                "ok 2 - the Inspector # SKIP needs chromium\n"
                                "ok 3 - later # TODO\n"
                                "ok - # SKIP [1] test_ops.py:4: no pip\n"
                                "not ok - broken\n"),
                     "ok 1 - runs\n"
                     "not ok - the Inspector may not be skipped: needs chromium\n"
                     "not ok - later may not be skipped:\n"
                     "not ok -  may not be skipped: [1] test_ops.py:4: no pip\n"
                     "not ok - broken\n");
}
