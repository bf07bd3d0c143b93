/* What thousands of tools cost: the list that a model sees, a search, `apply`, and an op beside one of a
 * specialist that has a single tool. */
#include "tests/support/many_tools.h"
#include "tests/bench/support/measure.h"
#include "tests/support/mcp_client.h"
#include "tests/support/mocks.h"

#include <string.h>

#define OPS \
    "{'allowedOps':['tool_call','exec_argv','artifact_read','artifact_write','artifact_edit','artifact_" \
    "list']}"
/* JSON such as this has about four bytes to a token, and never as few as this. */
#define BYTES_PER_TOKEN 3
enum { ROUNDS = 200, RUNS = 20 };

static double timed_call(Background *server, const char *tool, const char *arguments) {
    int64_t start = monotonic_ns();
    Json *result = call(server, tool, arguments);
    int64_t took = monotonic_ns() - start;
    assert_json(result, "{'isError':false}");
    return (double)took;
}

static double timed_run(const Stack *stack) {
    int64_t start = monotonic_ns();
    assert_json(run_op(stack, "{'op':'tool_call','args':{'tool':'issues_create','input':{'title':'a'}}}"),
                "{'status':'ok'}");
    return (double)(monotonic_ns() - start);
}

static void compare(const Stack *single, size_t count, const char *url) {
    Stack *stack = stack_empty_org();
    stack_apply_many_tools(stack, count, url, OPS);
    int64_t start = monotonic_ns();
    assert_exit(capgate(stack, "apply", stack->config, "--specialist", "other"), 0);
    report_figure(
        &(Figure){format("apply of %zu tools", count), UNIT_NANOSECONDS, (double)(monotonic_ns() - start)});

    Background *server = stack_background(stack, TEXTS("mcp")),
               *peer = stack_background(single, TEXTS("mcp"));
    Json *list = exchange(server, "{'jsonrpc':'2.0','id':1,'method':'tools/list'}");
    report_figure(&(Figure){format("the list for %zu tools and six ops", count), UNIT_BYTES,
                            (double)strlen(shown(json_find(list, "/result/tools"))),
                            .at_most = 5000 * BYTES_PER_TOKEN});
    Samples searches = {0}, ours = {0}, theirs = {0}, our_runs = {0}, their_runs = {0};
    for (size_t i = 0; i < bench_rounds(ROUNDS); i++) {
        samples_add(test_arena(), &searches,
                    timed_call(server, "tool_search", "{'query':'create an issue'}"));
        samples_add(test_arena(), &ours, timed_call(server, "issues_create", "{'title':'a'}"));
        samples_add(test_arena(), &theirs, timed_call(peer, "issues_create", "{'title':'a'}"));
    }
    for (size_t i = 0; i < bench_rounds(RUNS); i++) {
        samples_add(test_arena(), &our_runs, timed_run(stack));
        samples_add(test_arena(), &their_runs, timed_run(single));
    }
    report_figure(&(Figure){format("a search of %zu tools, median", count), UNIT_NANOSECONDS,
                            samples_median(searches)});
    report_figure(&(Figure){format("a call of one of %zu tools, median", count), UNIT_NANOSECONDS,
                            samples_median(ours), "of the only one", samples_median(theirs), .at_most = 1.2});
    report_figure(&(Figure){format("a whole `capgate run` of one of %zu tools, median", count),
                            UNIT_NANOSECONDS, samples_median(our_runs), "of the only one",
                            samples_median(their_runs)});
    assert_exit(background_finish(server, 0), 0);
    assert_exit(background_finish(peer, 0), 0);
}

Test(many_tools, cost) {
    const char *url = format("%s/echo", mock_start("vendor", CANARY, (Texts){0}));
    Stack *single = stack_empty_org();
    stack_apply_many_tools(single, 1, url, OPS);
    compare(single, 1000, url);
    compare(single, 10000, url);
}
