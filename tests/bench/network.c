/* What a link adds to an op, and a tunnel's throughput beside a direct connection's. */
#include "tests/bench/support/measure.h"
#include "tests/support/agent.h"
#include "tests/support/world.h"

#include <stdlib.h>

enum { PERIOD_MS = 50, TURNS = 5 };

typedef struct {
    const Agent *agent;
    const char *op;
} Step;

static void run_step(void *context) {
    const Step *step = context;
    assert_json(agent_op(step->agent, step->op), "{'status':'ok'}");
}

Test(network, a_link) {
    Agent *agent = agent_start(world_org(NULL));
    const char *const modes[] = {"off", "proxy-only"};
    Samples samples[COUNT(modes)] = {{0}};
    for (size_t turn = 0; turn < TURNS * COUNT(modes); turn++) {
        size_t mode = turn % COUNT(modes);
        Step step = {agent, format("{'op':'exec_argv','args':{'network':'%s','argv':['/usr/bin/true']}}",
                                   modes[mode])};
        Samples more = measure_calls(test_arena(), 3, bench_rounds(40), PERIOD_MS, run_step, &step);
        for (size_t i = 0; i < more.count; i++)
            samples_add(test_arena(), &samples[mode], more.items[i]);
    }
    double without = samples_median(samples[0]), with = samples_median(samples[1]);
    report_figure(&(Figure){"an op with a link, median", UNIT_NANOSECONDS, with, "one without", without});
    report_figure(&(Figure){"what the link adds", UNIT_NANOSECONDS, with - without, .at_most = 10e6});
}

static double speed_of(Ran ran) {
    assert_exit(ran, 0);
    return strtod(ran.out, NULL);
}

Test(network, b_tunnel) {
    Stack *stack = world_org(NULL);
    const char *const schemes[] = {"https", "http"};
    for (size_t i = 0; i < COUNT(schemes); i++) {
        const char *url = format("%s://allowed.test/mebibytes/%zu", schemes[i], bench_rounds(1024));
        Samples ours = {0}, theirs = {0};
#define CURL "/usr/bin/curl", "-sSfk", "--proxytunnel", "-o", "/dev/null", "-w", "%{speed_download}", url
        for (int turn = 0; turn < TURNS; turn++) {
            samples_add(test_arena(), &ours,
                        speed_of(capgate(stack, "exec", "--network", "allowlist", "--", CURL)));
            samples_add(test_arena(), &theirs, speed_of(run(CURL)));
        }
        report_figure(&(Figure){format("a download through a tunnel, %s", schemes[i]), UNIT_BYTES_PER_SECOND,
                                samples_median(ours), "a direct connection", samples_median(theirs),
                                .at_least = 0.5});
    }
}
