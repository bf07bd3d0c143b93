/* What the link adds to each token of a model's stream and to a large call, and what a long conversation
 * stores. */
#include "tests/bench/support/measure.h"
#include "tests/support/mocks.h"
#include "tests/support/talks.h"

static void add_times(Samples *samples, const Json *times) {
    cr_assert_gt(json_count(times), 0);
    for (size_t i = 0; i < json_count(times); i++)
        samples_add(test_arena(), samples, json_double(json_at(times, i)));
}

typedef struct {
    double through, direct;
} Medians;

/* `call` is Python that gives a list of times, and gives `way` to its Talk. */
static Medians measure_both_ways(const char *call) {
    Stack *stack = stack_empty_org();
    const char *url = talk_apply(stack, NULL);
    const char *inside = world_op("proxy-only", talk_code(format("way = ()\nfound['times'] = %s", call)));
    const char *outside = talk_code(format("way = ('%s', '%s')\nprint(%s)", url, CANARY, call));
    Samples ours = {0}, theirs = {0};
    for (size_t turn = 0; turn < bench_rounds(5); turn++) {
        add_times(&ours, json_get(world_found(run_op(stack, inside)), "times"));
        add_times(&theirs, json_at(run("/usr/bin/python3", "-c", outside).lines, 0));
    }
    return (Medians){samples_median(ours), samples_median(theirs)};
}

Test(models, a_streamed_token) {
    Medians token = measure_both_ways("delays(Talk('clock', *way))");
    report_figure(&(Figure){"a streamed token's way to a sandbox, median", UNIT_NANOSECONDS, token.through,
                            "a direct connection", token.direct});
    report_figure(&(Figure){"what the link adds to a token", UNIT_NANOSECONDS, token.through - token.direct,
                            .at_most = 5e6});
}

Test(models, a_whole_call) {
    Medians call = measure_both_ways("turns(Talk('chatter', *way), 1 << 20)");
    report_figure(&(Figure){"a model call of 1 MB, median", UNIT_NANOSECONDS, call.through,
                            "a direct connection", call.direct});
}

Test(models, b_storage) {
    Stack *stack = stack_private((Texts){0});
    talk_apply(stack, NULL);
    int64_t stored;
    talk_at_length(stack, 200, &stored);
    report_figure(&(Figure){"stored for 200 model calls of a conversation that grows to 1 MB", UNIT_BYTES,
                            (double)stored, .at_most = 10e6});
}
