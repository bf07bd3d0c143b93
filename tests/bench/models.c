/* What the link adds to each token of a model's stream, and what a long conversation stores. */
#include "tests/bench/support/measure.h"
#include "tests/support/mocks.h"
#include "tests/support/talks.h"

static void add_delays(Samples *samples, const Json *delays) {
    cr_assert_gt(json_count(delays), 0);
    for (size_t i = 0; i < json_count(delays); i++)
        samples_add(test_arena(), samples, json_double(json_at(delays, i)));
}

Test(models, a_streamed_token) {
    world_enter();
    Stack *stack = stack_empty_org();
    const char *url = talk_apply(stack, NULL);
    const char *inside = world_op("proxy-only", talk_code("found['delays'] = delays(Talk('clock'))"));
    const char *outside = talk_code(format("print(delays(Talk('clock', '%s', '%s')))", url, CANARY));
    Samples ours = {0}, theirs = {0};
    for (size_t turn = 0; turn < bench_rounds(5); turn++) {
        add_delays(&ours, json_get(world_found(run_op(stack, inside)), "delays"));
        add_delays(&theirs, json_at(run("/usr/bin/python3", "-c", outside).lines, 0));
    }
    double through = samples_median(ours), direct = samples_median(theirs);
    report_figure(&(Figure){"a streamed token's way to a sandbox, median", UNIT_NANOSECONDS, through,
                            "a direct connection", direct});
    report_figure(
        &(Figure){"what the link adds to a token", UNIT_NANOSECONDS, through - direct, .at_most = 5e6});
}

Test(models, b_storage) {
    world_enter();
    Stack *stack = stack_private((Texts){0});
    talk_apply(stack, NULL);
    int64_t stored;
    talk_at_length(stack, &stored);
    report_figure(&(Figure){"stored for 200 model calls of a conversation that grows to 1 MB", UNIT_BYTES,
                            (double)stored, .at_most = 10e6});
}
