/* What confining, deciding and recording add to a local MCP server's tool: the same call from an agent's
 * `capgate mcp` and straight to a second copy of the server, in alternation. */
#include "tests/bench/support/measure.h"
#include "tests/support/local_server.h"

#define TARGET_NS 5000000.0
enum { WARM_UP = 300, ROUNDS = 1000 };

static int64_t time_call(Background *server, size_t id, const char *tool, const char *arguments) {
    const char *call =
        quoted("{'jsonrpc':'2.0','id':%zu,'method':'tools/call','params':{'name':'%s','arguments':%s}}", id,
               tool, arguments);
    int64_t start = monotonic_ns();
    background_send(server, call);
    const char *line = background_line(server);
    while (!mentions(line, "\"result\"") && !mentions(line, "\"error\""))
        line = background_line(server);
    int64_t end = monotonic_ns();
    assert_mentions(line, "hello");
    return end - start;
}

static void compare(const char *work, const Json *server, Texts arguments, const char *tool,
                    const char *input, const char *direct_input) {
    Stack *stack = stack_empty_org();
    apply_tools(stack, server_lister(server));
    apply_tools(stack, server_tool(server, run_op(stack, tool_op(text_at(server, "/server"), "{}")), tool));
    Background *agent = stack_background(stack, TEXTS("mcp"));
    Background *direct = background_start(
        texts_then(TEXTS(text_at(server, "/command/0"), text_at(server, "/command/1")), arguments),
        (Texts){0});
    background_send(direct,
                    quoted("{'jsonrpc':'2.0','id':0,'method':'initialize','params':{'protocolVersion':"
                           "'2025-11-25','capabilities':{},'clientInfo':{'name':'bench','version':'1'}}}"));
    while (!mentions(background_line(direct), "serverInfo"))
        continue;
    background_send(direct, quoted("{'jsonrpc':'2.0','method':'notifications/initialized'}"));
    Samples ours = {0}, theirs = {0}, added = {0};
    for (size_t i = 1; i <= WARM_UP + bench_rounds(ROUNDS); i++) {
        int64_t straight =
            time_call(direct, i, tool, with_each_replaced(direct_input, "#", format("%zu", i)));
        int64_t guarded = time_call(agent, i, tool, with_each_replaced(input, "#", format("%zu", i)));
        if (i <= WARM_UP)
            continue;
        samples_add(test_arena(), &theirs, straight);
        samples_add(test_arena(), &ours, guarded);
        samples_add(test_arena(), &added, guarded - straight);
    }
    report_figure(&(Figure){format("%s, median", work), UNIT_NANOSECONDS, samples_median(ours),
                            "the server directly", samples_median(theirs)});
    report_figure(&(Figure){format("time added to %s, median of pairs", work), UNIT_NANOSECONDS,
                            samples_median(added), .at_most = json_get(server, "files") ? 0 : TARGET_NS});
    assert_exit(background_finish(agent, 0), 0);
}

Test(mcp_local, overhead) {
    const char *echo = "{'message':'hello #'}", *folder = scratch_folder();
    compare("a call to a local server-everything",
            node_server("everything", REAL_SERVER("everything"), TEXTS("stdio"), NULL), TEXTS("stdio"),
            "echo", echo, echo);
    compare("a file that a local server-filesystem writes",
            node_server("files", REAL_SERVER("filesystem"), TEXTS("/workspace/output"),
                        "{'files':{'write':['output']}}"),
            TEXTS(folder), "write_file", "{'path':'/workspace/output/hello','content':'#'}",
            format("{'path':'%s/hello','content':'#'}", folder));
}
