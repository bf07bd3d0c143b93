/* How long `capgate dev` takes to say "ready", in a new directory and in one that it has used. */
#include "tests/bench/support/measure.h"
#include "tests/support/stack.h"

#include <signal.h>

static void time_start(Stack *stack, Samples *samples) {
    int64_t started = monotonic_ns();
    stack_start(stack, (Texts){0});
    samples_add(test_arena(), samples, monotonic_ns() - started);
    stack_stop(stack, SIGTERM);
}

Test(dev, time_to_ready) {
    Samples first = {0}, later = {0};
    for (size_t round = 0; round < bench_rounds(7); round++) {
        Stack stack = {format("%s/state", scratch_folder()), "demo"};
        time_start(&stack, &first);
        time_start(&stack, &later);
    }
    report_figure(&(Figure){"capgate dev to ready, first start", UNIT_NANOSECONDS, samples_median(first),
                            .at_most = 3e9});
    report_figure(&(Figure){"capgate dev to ready, later starts", UNIT_NANOSECONDS, samples_median(later),
                            "its first start", samples_median(first)});
}
