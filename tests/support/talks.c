#include "tests/support/talks.h"

#include "tests/support/mocks.h"
#include "tests/support/vendors.h"

const char *talk_apply(Stack *stack, const char *policy) {
    const char *url = mock_start("chatter", CANARY, (Texts){0});
    write_file(stack->config, "tools/anthropic.json",
               shown(shipped_tool("anthropic", "https://api.anthropic.com", url)));
    stack_apply(stack,
                "{'allowedOps':['exec_argv','http_request'],'allowedTools':['anthropic'],"
                "'sandboxModes':['workspace-write','network-proxy-only'],'networkPolicy':'proxy-only'}",
                policy);
    stack_set_secret(stack, "anthropic", CANARY);
    return url;
}

const char *talk_code(const char *code) {
    return format("%s\n%s", read_file(source_path("tests/mocks/talker.py")), code);
}

static int64_t database_size(const Stack *stack) {
    int64_t size;
    assert_eventually(text_equal(stack_sql(stack, "select count(*) from pending_events"), "0"));
    cr_assert(text_to_int(stack_sql(stack, "select pg_database_size(current_database())"), &size));
    return size;
}

Json *talk_at_length(const Stack *stack, int calls, int64_t *stored) {
    int64_t before = database_size(stack);
    Json *line =
        run_op(stack, world_op("proxy-only", talk_code(format("found['grown'] = grow(%d, 1 << 20)", calls))));
    cr_assert_geq(json_int_or(json_find(world_found(line), "/grown/size"), 0), MIB);
    *stored = database_size(stack) - before;
    return line;
}
