/* A file from a vendor into a run's workspace, and back as a raw body and in a multipart form; and the
 * gateway's peak memory, with a small file and with one at the artifact limit. */
#include "tests/bench/support/measure.h"
#include "tests/bench/support/process.h"
#include "tests/support/agent.h"
#include "tests/support/vendors.h"

static Json *timed(const Agent *agent, const char *tool, int64_t size, const char *work) {
    int64_t began = monotonic_ns();
    Json *line = agent_op(agent, tool_op(tool, format("{'size':%lld}", (long long)size)));
    assert_json(line, "{'status':'ok','result':{'status':200}}");
    report_figure(&(Figure){format("a %lld MiB file %s", (long long)(size / MIB), work),
                            UNIT_BYTES_PER_SECOND, (double)size * 1e9 / (double)(monotonic_ns() - began)});
    return json_get(line, "result");
}

static Json *depot_tool(const char *name, const char *depot, const char *members) {
    return tool_at(
        name, format("%s/{size}", depot),
        format("{'input':{'type':'object','properties':{'size':{}},'required':['size']},%s}", members));
}

Test(transfer, to_and_from_a_vendor) {
    const char *depot = mock_start("depot", CANARY, (Texts){0});
    Stack *stack = stack_private((Texts){0});
    apply_tools(
        stack,
        depot_tool("down", depot, "'reply':{'saveAs':'output/big'},'auth':{'type':'bearer','secret':'key'}"),
        depot_tool("raw", depot, "'effect':'write','request':{'method':'PUT','bodyFile':'output/big'}"),
        depot_tool("form", depot,
                   "'effect':'write','request':{'method':'PUT',"
                   "'multipart':[{'name':'file','file':'output/big'}]}"));
    stack_set_secret(stack, "key", CANARY);
    Agent *agent = agent_start(stack);
    const int64_t sizes[] = {16 * MIB, (int64_t)bench_rounds(1024) * MIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        const char *hash = text_at(timed(agent, "down", sizes[i], "from a vendor"), "/bodyHash");
        assert_json(timed(agent, "raw", sizes[i], "to a vendor"), "{'body':{'hash':'%s'}}", hash);
        cr_assert_gt(int_at(timed(agent, "form", sizes[i], "to a vendor, in a form"), "/body/size"),
                     sizes[i]);
        report_figure(&(Figure){"the gateway's peak memory so far", UNIT_BYTES,
                                process_peak_bytes(stack_pid(stack, "gateway")), .at_most = 64e6});
    }
}
