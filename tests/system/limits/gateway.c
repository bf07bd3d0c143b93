/* The gateway's limits on size, each tried at its edge and far past it. The larger ones are set lower here;
 * scripts/limits tries them as they are, and caps memory and time. */
#include "tests/support/agent.h"
#include "tests/support/vendors.h"

#include <string.h>

static const char *spaces(int64_t count) {
    return memset(NEW_ARRAY(test_arena(), char, (size_t)count + 1), ' ', (size_t)count);
}

static Json *send_op_of_size(const Agent *agent, int64_t size) {
    const char *op = quoted("{'op':'artifact_list','args':{}}");
    return agent_call(agent, "POST", "/ops?waitMs=60000",
                      format("%s%s", op, spaces(size - (int64_t)strlen(op))));
}

static void try_bodies(const Agent *agent) {
    assert_json(send_op_of_size(agent, 8 * MIB), "{'status':'ok'}");
    assert_json(send_op_of_size(agent, 8 * MIB + 1), "{'status':'denied','reason':'too_large'}");
    assert_json(send_op_of_size(agent, 48 * MIB), "{'status':'denied','reason':'too_large'}");
}

static void assert_too_large(const Json *line, const char *limit) {
    assert_json(line, "{'status':'denied','reason':'too_large'}");
    assert_mentions(text_at(line, "/message"), limit);
}

static const char *repeated(const char *text, int count) {
    AUTO_BUFFER Buffer all = buffer_new(BUFFER_ROOMY);
    for (int i = 0; i < count; i++)
        buffer_append_text(&all, text);
    return buffer_take(&all, test_arena()).data;
}

/* The op, its args and its input are three of the levels. */
static const char *op_of_depth(int depth) {
    return tool_op("echo", format("{'any':%s%s}", repeated("[", depth - 3), repeated("]", depth - 3)));
}

static const char *op_of_entries(int entries) {
    return format("{'op':'exec_argv','args':{'argv':['/usr/bin/true'%s]}}", repeated(",'a'", entries - 1));
}

static const char *op_of_argv_bytes(int64_t size) {
    int64_t rest = size - (int64_t)strlen("/usr/bin/true"), piece = 100 * KIB;
    return format("{'op':'exec_argv','args':{'argv':['/usr/bin/true'%s,'%s']}}",
                  repeated(format(",'%s'", spaces(piece)), (int)(rest / piece)), spaces(rest % piece));
}

static void try_ops(const Agent *agent, int depth, int entries, int64_t argv_bytes) {
    assert_json(agent_op(agent, op_of_depth(depth)), "{'status':'ok'}");
    assert_too_large(agent_op(agent, op_of_depth(depth + 1)), format("%d deep", depth));
    assert_too_large(agent_op(agent, op_of_depth(100000)), format("%d deep", depth));
    assert_json(agent_op(agent, op_of_entries(entries)), "{'status':'ok','result':{'exitCode':0}}");
    assert_too_large(agent_op(agent, op_of_entries(entries + 1)), "--argv-entries-max");
    assert_too_large(agent_op(agent, op_of_entries(100000)), format("limit of %d ", entries));
    assert_json(agent_op(agent, op_of_argv_bytes(argv_bytes)), "{'status':'ok','result':{'exitCode':0}}");
    assert_too_large(agent_op(agent, op_of_argv_bytes(argv_bytes + 1)), "--argv-bytes-max");
    assert_too_large(agent_op(agent, op_of_argv_bytes(4 * MIB)), format("limit of %ld ", argv_bytes));
}

static Ran apply_rules(const Stack *stack, int count) {
    Texts rules = {0};
    for (int i = 0; i < count; i++)
        PUSH(test_arena(), &rules, format("{'id':'r%d','effect':'allow','when':{'op':'artifact_list'}}", i));
    write_file(stack->config, "policy.json", quoted("{'rules':[%s]}", texts_join(test_arena(), rules, ",")));
    return capgate(stack, "apply", stack->config, "--no-build");
}

static void try_rules(const Stack *stack) {
    assert_exit(apply_rules(stack, 30), 0);
    assert_mentions(apply_rules(stack, 31).err, "31 rules are past the limit of 30 ");
    assert_mentions(apply_rules(stack, 10001).err, "--policy-rules-max");
    assert_mentions(capgate(stack, "policy", "check", stack->config).err, "limit of 10000 ");
}

static void try_artifacts(const Agent *agent) {
    assert_json(agent_upload(agent, "input/a", "", spaces(MIB)), "{'size':1048576}");
    Json *refusal = agent_upload(agent, "input/a", "", spaces(32 * MIB));
    assert_json(refusal, "{'problem':'too_large'}");
    assert_mentions(text_at(refusal, "/detail"), "1048576");
}

/* With the one artifact above. */
static void try_files(const Agent *agent) {
    const char *code = "for n in range(count): open(f'output/{n}', 'w')";
    Json *refusal = agent_op(agent, python_op(format("count = 2000\n%s", code)));
    assert_json(refusal, "{'status':'failed','reason':'too_large'}");
    assert_mentions(text_at(refusal, "/message"), "20");
    assert_json(agent_op(agent, python_op(format("count = 19\n%s", code))), "{'status':'ok'}");
    assert_json(agent_upload(agent, "input/b", "", "b"), "{'problem':'too_large'}");
    const char *folder = scratch_folder();
    for (int i = 0; i < 2; i++)
        write_file(folder, format("%02d", i), "x");
    Ran ran = capgate(agent->stack, "run", "--from-run", agent->run, "--in", folder);
    assert_exit(ran, 1);
    assert_mentions(ran.err, format("%s: A workspace holds 20 files at most", folder));
}

/* The mock's large reply is a little over 2,000,000 bytes, and its flood 69 MiB. */
static void try_replies(const Agent *agent, const char *vendor) {
    assert_json(agent_op(agent, tool_op("large", "{}")), "{'status':'ok'}");
    mock_script(vendor, TEXTS("flood"));
    Json *refusal = agent_op(agent, tool_op("large", "{}"));
    assert_json(refusal, "{'status':'failed','reason':'too_large'}");
    assert_mentions(text_at(refusal, "/message"), "2010000");
}

static Agent *agent_with_tools(Stack *stack, const char *vendor) {
    const Json *tools[] = {tool_at("large", format("%s/leak/large", vendor), NULL),
                           tool_at("echo", format("%s/echo", vendor),
                                   "{'input':{'type':'object','properties':{'any':{}}},'request':{'method':'"
                                   "POST','body':{'any':'{any}'}}}"),
                           NULL};
    stack_apply_tools(stack,
                      "{'allowedOps':['artifact_list','artifact_write','exec_argv','tool_call'],"
                      "'allowedExecutables':['/usr/bin/python3','/usr/bin/true']}",
                      tools);
    return agent_start(stack);
}

Test(gateway, takes_what_fits_and_names_the_limit_of_what_does_not) {
    const char *vendor = mock_start("vendor", CANARY, (Texts){0});
    Stack *stack = stack_private(
        TEXTS("--gateway-flag=--artifact-max=1M", "--gateway-flag=--workspace-files-max=20",
              "--gateway-flag=--vendor-reply-max=2010000", "--gateway-flag=--policy-rules-max=30"));
    Agent *agent = agent_with_tools(stack, vendor);
    try_bodies(agent);
    try_ops(agent, 64, 4096, MIB);
    try_artifacts(agent);
    try_files(agent);
    try_replies(agent, vendor);
    try_rules(stack);
    assert_mentions(capgate(stack, "dev", "gateway", "--gateway-flag=--json-depth-max=129").err,
                    "from 16 to 128");
}

Test(gateway, a_raised_limit_holds_from_the_runner_to_the_sandbox) {
    Stack *stack = stack_private(TEXTS("--gateway-flag=--body-max=10M", "--gateway-flag=--json-depth-max=128",
                                       "--gateway-flag=--argv-entries-max=32768",
                                       "--gateway-flag=--argv-bytes-max=1536K"));
    try_ops(agent_with_tools(stack, mock_start("vendor", CANARY, (Texts){0})), 128, 32768, 1536 * KIB);
    const char *write = "{'op':'artifact_write','args':{'path':'output/a','content':'";
    Json *lines =
        run_ops(stack, op_of_depth(128), op_of_entries(32768), format("%s%s'}}", write, spaces(9 * MIB)),
                format("%s%s'}}", write, spaces(10 * MIB)));
    assert_json(lines, "[{'status':'ok'},{'status':'ok'},{'result':{'size':9437184}},{}]");
    assert_too_large(json_at(lines, 3), "10485760 bytes");
}

Test(gateway, has_the_documented_defaults) {
    const char *help = run(build_path("cmd/capgate-gateway"), "--help").out;
    assert_mentions(help, "The largest JSON body. Default: 8M.");
    assert_mentions(help, "The most rules in a policy. Default: 10000.");
    assert_mentions(help, "The largest upload. Default: 1G.");
    assert_mentions(help, "The most files in one workspace. Default: 100000.");
    assert_mentions(help, "The largest reply taken from a vendor. Default: 64M.");
}
