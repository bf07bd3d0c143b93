/* What the tests of local MCP servers share. */
#pragma once

#include "tests/support/approvals.h"
#include "tests/support/local_server.h"

#define OK "{'status':'ok'}"
#define WRITE "{'effect':'write'}"
#define TOOLS(...) ((const Json *const[]){__VA_ARGS__, NULL})

static inline Json *call(const Agent *agent, const char *tool, const char *code) {
    return agent_op(agent, mock_server_op(tool, code));
}

static inline const char *said(const Json *line) {
    assert_json(line, OK);
    return text_at(line, "/result/content/0/text");
}

#define assert_said(line, expected) \
    do { \
        const char *words = said(line), *wanted_words = (expected); \
        cr_assert_str_eq(words, wanted_words, "wanted %s, got %s", wanted_words, words); \
    } while (0)

#define assert_ends(line, reason, words) \
    do { \
        const Json *ended = (line); \
        assert_json(ended, "{'reason':'%s'}", reason); \
        assert_mentions(text_at(ended, "/message"), words); \
    } while (0)

static inline const char *after_progress(const char *code) {
    return format("send(method='notifications/progress', params=dict(progressToken=token, progress=1, "
                  "total=2, message='Writing to ada@example.com'))\n%s",
                  code);
}

/* Sends a call that reports progress and then runs the code, and waits for that progress. */
static inline void call_until_progress(const Agent *agent, const char *id, const char *tool,
                                       const char *code) {
    const char *op = mock_server_op(tool, after_progress(code));
    agent_call(agent, "POST", format("/ops?waitMs=0&live=true&id=%s", id), quoted("%s", op));
    assert_eventually(
        mentions(shown(agent_call(agent, "GET", format("/ops/%s/output", id), NULL)), "1/2 Writing"));
}

/* Applies the tools under a policy that allows tool calls and files' ops, and has these further rules. */
static inline void apply_with_rules(Stack *stack, const char *manifest, const char *rules,
                                    const Json *const *tools) {
    stack_apply_tools(stack, manifest, tools);
    write_file(stack->config, "policy.json",
               quoted("{'rules':[{'id':'work','effect':'allow','when':{'op':['tool_call','http_request',"
                      "'artifact_read','artifact_write']}},%s]}",
                      rules));
    assert_exit(capgate(stack, "apply", stack->config), 0);
}
