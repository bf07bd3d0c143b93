/* What deciding and recording add to a remote MCP server's tool: the same call from an agent's `capgate mcp`
 * and straight to the server, in alternation. The direct client is bare HTTP in a session that is already
 * open. */
#include "lib/net/client.h"
#include "tests/bench/support/measure.h"
#include "tests/support/mcp_fixture.h"

#define TARGET_NS 5000000.0
enum { WARM_UP = 300, ROUNDS = 1000 };

typedef struct {
    HttpClient *client;
    const char *url;
    HttpHeaders headers;
    const char *meta;
} Direct;

static HttpReply post(const Direct *direct, Arena *arena, const char *message) {
    HttpReply reply;
    HttpCall call = {
        "POST", direct->url, direct->headers, "application/json", bytes_of(message), .reach = REACH_PRIVATE};
    assert_ok(http_send(direct->client, arena, &call, &reply));
    cr_assert_lt(reply.status, 300, "%s", reply.body.data);
    return reply;
}

static Direct connect_directly(const char *url, bool stateless) {
    Arena *arena = test_arena();
    HttpClient *client = http_client_new(test_loop(), (TlsFiles){0});
    Direct direct = {client, url, .meta = ""};
    PUSH(arena, &direct.headers, (HttpHeader){"Accept", "application/json, text/event-stream"});
    PUSH(arena, &direct.headers,
         (HttpHeader){"MCP-Protocol-Version", stateless ? "2026-07-28" : "2025-11-25"});
    if (stateless) {
        PUSH(arena, &direct.headers, (HttpHeader){"Mcp-Method", "tools/call"});
        PUSH(arena, &direct.headers, (HttpHeader){"Mcp-Name", "echo"});
        direct.meta = ",'_meta':{'io.modelcontextprotocol/protocolVersion':'2026-07-28',"
                      "'io.modelcontextprotocol/clientCapabilities':{}}";
        return direct;
    }
    HttpReply opened =
        post(&direct, arena,
             quoted("{'jsonrpc':'2.0','id':0,'method':'initialize','params':{'protocolVersion':"
                    "'2025-11-25','capabilities':{},'clientInfo':{'name':'bench','version':'1'}}}"));
    PUSH(arena, &direct.headers,
         (HttpHeader){"MCP-Session-Id", http_header(opened.headers, "MCP-Session-Id")});
    post(&direct, arena, quoted("{'jsonrpc':'2.0','method':'notifications/initialized'}"));
    return direct;
}

static const char *call_of(size_t id, const char *tool, const char *meta) {
    return quoted("{'jsonrpc':'2.0','id':%zu,'method':'tools/"
                  "call','params':{'name':'%s','arguments':{'message':'hello'}%s}}",
                  id, tool, meta);
}

static void compare(const Stack *stack, const char *work, const char *tool, Direct direct) {
    Background *agent = stack_background(stack, TEXTS("mcp"));
    Samples ours = {0}, theirs = {0}, added = {0};
    for (size_t i = 1; i <= WARM_UP + bench_rounds(ROUNDS); i++) {
        AUTO_ARENA Arena *arena = arena_new();
        const char *straight = call_of(i, "echo", direct.meta), *guarded = call_of(i, tool, "");
        int64_t start = monotonic_ns();
        HttpReply reply = post(&direct, arena, straight);
        int64_t between = monotonic_ns();
        background_send(agent, guarded);
        const char *line = background_line(agent);
        int64_t end = monotonic_ns();
        assert_mentions(reply.body.data, "hello");
        assert_mentions(line, "hello");
        if (i <= WARM_UP)
            continue;
        samples_add(test_arena(), &theirs, between - start);
        samples_add(test_arena(), &ours, end - between);
        samples_add(test_arena(), &added, (end - between) - (between - start));
    }
    report_figure(&(Figure){format("%s, median", work), UNIT_NANOSECONDS, samples_median(ours),
                            "the server directly", samples_median(theirs)});
    report_figure(&(Figure){format("time added to %s, median of pairs", work), UNIT_NANOSECONDS,
                            samples_median(added), .at_most = TARGET_NS});
    assert_exit(background_finish(agent, 0), 0);
    http_client_free(direct.client);
}

Test(mcp_remote, overhead) {
    const char *fixture = mcp_fixture_start(), *current = format("%s/new", fixture);
    const char *everything = format("%s/mcp", mcp_everything_start());
    Stack *stack = stack_empty_org();
    apply_tools(stack, mcp_fixture_tool("write", current, "echo", "{'effect':'write'}"),
                mcp_fixture_tool("read", current, "echo", NULL));
    assert_exit(capgate(stack, "tool", "import", stack->config, "--prefix", "e", "--mcp-url", everything,
                        "--allow-private-address"),
                0);
    assert_exit(capgate(stack, "apply", stack->config), 0);
    compare(stack, "a write to server-everything", "e_echo", connect_directly(everything, false));
    mcp_fixture_set(fixture, "{'quiet':true}");
    compare(stack, "a write to a 2026-07-28 server that is listed each time", "write",
            connect_directly(current, true));
    mcp_fixture_set(fixture, "{'ttlMs':60000}");
    compare(stack, "a write to a 2026-07-28 server that gives ttlMs", "write",
            connect_directly(current, true));
    compare(stack, "a read from that server", "read", connect_directly(current, true));
}
