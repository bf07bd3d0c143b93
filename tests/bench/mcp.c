/* What MCP adds to an op: the same op through `capgate mcp` and `capgate run`, in alternation. */
#include "tests/bench/support/measure.h"
#include "tests/support/stack.h"

#include <stdlib.h>

#define TARGET_NS 200000.0
enum { WARM_UP = 20, REFUSED_ROUNDS = 1000, SANDBOXED_ROUNDS = 400 };

static double round_trip(Background *server, const char *request, const char *expected) {
    int64_t start = monotonic_ns();
    background_send(server, request);
    const char *reply = background_line(server);
    int64_t took = monotonic_ns() - start;
    assert_mentions(reply, expected);
    return (double)took;
}

static double cpu_ns(const Background *server) {
    return strtod(read_file(format("/proc/%d/schedstat", background_pid(server))), NULL);
}

static void compare(const Stack *stack, const char *work, size_t rounds, const char *arguments,
                    const char *expected) {
    Background *mcp = stack_background(stack, TEXTS("mcp")), *lines = stack_background(stack, TEXTS("run"));
    const char *call =
        quoted("{'jsonrpc':'2.0','id':1,'method':'tools/call','params':{'name':'exec_argv','arguments':%s}}",
               arguments);
    const char *op = quoted("{'op':'exec_argv','args':%s}", arguments);
    Samples ours = {0}, theirs = {0}, added = {0};
    double mcp_start = 0, lines_start = 0;
    for (size_t i = 0; i < WARM_UP + bench_rounds(rounds); i++) {
        /* Whichever goes second may find the last op's cleanup still under way, so they take turns. */
        double plain = i % 2 ? round_trip(lines, op, expected) : 0;
        double wrapped = round_trip(mcp, call, expected);
        plain = i % 2 ? plain : round_trip(lines, op, expected);
        if (i + 1 == WARM_UP) {
            mcp_start = cpu_ns(mcp);
            lines_start = cpu_ns(lines);
        }
        if (i < WARM_UP)
            continue;
        samples_add(test_arena(), &ours, wrapped);
        samples_add(test_arena(), &theirs, plain);
        samples_add(test_arena(), &added, wrapped - plain);
    }
    report_figure(&(Figure){format("%s through MCP, median", work), UNIT_NANOSECONDS, samples_median(ours),
                            "JSON lines", samples_median(theirs)});
    report_figure(&(Figure){format("time that MCP adds to %s, median of pairs", work), UNIT_NANOSECONDS,
                            samples_median(added), .at_most = TARGET_NS});
    report_figure(&(Figure){format("the runner's CPU time for %s through MCP", work), UNIT_NANOSECONDS,
                            (cpu_ns(mcp) - mcp_start) / (double)added.count, "JSON lines",
                            (cpu_ns(lines) - lines_start) / (double)added.count});
    assert_exit(background_finish(mcp, 0), 0);
    assert_exit(background_finish(lines, 0), 0);
}

Test(mcp, overhead) {
    Stack *stack = stack_org(NULL, NULL);
    compare(stack, "a refused op", REFUSED_ROUNDS, "{'argv':['/usr/bin/id']}", "executable_not_allowed");
    compare(stack, "exec_argv of /usr/bin/true", SANDBOXED_ROUNDS, "{'argv':['/usr/bin/true']}",
            "\"exitCode\":0");
}
