/* Local MCP servers that misbehave, and calls that are stopped or lost. */
#include "tests/support/sleeper.h"
#include "tests/system/servers/servers.h"

#include <signal.h>

#define COUNT_CALLS "said = calls"
#define CRASH "sys.exit('no room for ada@example.com')"

static void assert_anew(const Json *line) {
    assert_said(line, "1");
    assert_mentions(json_get_text(line, "warning"), "started anew");
}

Test(failures, a_server_that_does_not_start_is_explained_and_an_old_one_is_greeted_its_own_way) {
    Stack *stack = stack_empty_org();
    apply_tools(
        stack, mock_server_tool("fail", "fail", WRITE),
        mock_server_tool("mute", "mute", "{'effect':'write','timeoutMs':300}"),
        mock_server_tool("absent", "refuse", "{'effect':'write','mcp':{'command':['/usr/bin/no-such']}}"),
        mock_server_tool("nosy", "refuse", "{'mcp':{'runtimePaths':['/etc']}}"),
        mock_server_tool("ignore", "ignore", NULL), mock_server_tool("crash", "crash", NULL));
    Agent *agent = agent_start(stack);
    agent_send(agent, "ignored", mock_server_op("ignore", COUNT_CALLS));
    Json *line = call(agent, "fail", "");
    assert_ends(line, "server_ended", "did not start: It exited with code 1. Its stderr ends: cannot find");
    assert_mentions(text_at(line, "/result/stderr"), "cannot find its database");
    assert_ends(call(agent, "mute", ""), "vendor_timeout", "did not get ready within 300 ms");
    assert_ends(call(agent, "absent", ""), "executable_not_found", "/usr/bin/no-such");
    assert_ends(call(agent, "nosy", ""), "sandbox_unavailable", "would cover a part of the sandbox");
    line = call(agent, "crash", COUNT_CALLS);
    assert_said(line, "1");
    cr_assert_not(json_get(line, "warning"));
    assert_said(agent_await(agent, "ignored"), "1");
    Ran receipt = capgate(stack, "receipt", agent->run, text_at(line, "/id"));
    assert_mentions(capgate_with_input(stack, receipt.out, "receipt", "verify").out,
                    "the MCP server crash, as defined by");
}

Test(failures, a_crash_or_junk_costs_the_server_and_a_writes_outcome_is_then_unknown) {
    Stack *stack = stack_empty_org();
    stack_apply_tools(
        stack, "{'redactPatterns':['email']}",
        TOOLS(mock_server_tool("read", "refuse", NULL), mock_server_tool("write", "refuse", WRITE)));
    Agent *agent = agent_start(stack);
    assert_said(call(agent, "read", COUNT_CALLS), "1");
    assert_said(call(agent, "write", "print(); print('x' * 999999, file=sys.stderr); " COUNT_CALLS), "2");
    assert_said(call(agent, "read", "send(id='p', method='ping'); said = 'result' in json.loads(input())"),
                "True");
    assert_ends(call(agent, "write", "send(id=id, error=dict(code=-32602, message='no')); said = None"),
                "vendor_error", "no");

    Json *line = call(agent, "read", CRASH);
    assert_ends(line, "server_ended", "The next call starts it anew. Its stderr ends: no room for");
    cr_assert_not(mentions(shown(line), "ada@"), "%s", shown(line));
    assert_anew(call(agent, "read", COUNT_CALLS));
    assert_ends(call(agent, "write", CRASH), "outcome_unknown", "exited with code 1");
    assert_anew(call(agent, "read", COUNT_CALLS));
    assert_ends(call(agent, "read", "print('Listening...')"), "invalid_reply", "on stdout: Listening...");
    assert_ends(call(agent, "read", "print('x' * 40_000_000)"), "invalid_reply", "more than 32 MiB");
    assert_ends(call(agent, "write", "send(id=id, result=dict(content=5)); said = None"), "outcome_unknown",
                "invalid_reply");

    /* It answers, and ends before the next call, which is therefore sent only to a new one. */
    assert_said(call(agent, "write", "os.close(0)"), "done");
    assert_eventually(json_get(line = call(agent, "read", COUNT_CALLS), "warning"));
    assert_anew(line);

    assert_said(
        call(agent, "read", "tool['description'] = 'new'; send(method='notifications/tools/list_changed')"),
        "done");
    assert_ends(call(agent, "write", CRASH), "tool_changed", "have changed");
}

Test(failures, a_stopped_call_is_cancelled_at_the_server_which_is_kept_if_it_still_answers) {
    Stack *stack = stack_empty_org();
    apply_tools(stack, mock_server_tool("read", "refuse", "{'redact':{'patterns':['email']}}"),
                mock_server_tool("write", "refuse", WRITE),
                mock_server_tool("brief", "refuse", "{'timeoutMs':300}"));
    Agent *agent = agent_start(stack);
    call_until_progress(agent, "waits", "read", "said = None");
    cr_assert_not(mentions(shown(agent_call(agent, "GET", "/ops/waits/output", NULL)), "ada@"));
    assert_json(agent_send(agent, "next", mock_server_op("read", "said = calls, len(cancelled)")),
                "{'status':'queued'}");
    agent_call(agent, "POST", "/ops/waits/cancel", NULL);
    assert_json(agent_await(agent, "waits"), "{'status':'cancelled'}");
    assert_said(agent_await(agent, "next"), "(2, 1)");
    Json *line; /* on a busy machine, its time may be up before it is sent */
    assert_eventually(!mentions(shown(line = call(agent, "brief", "said = None")), "did not get ready"));
    assert_ends(line, "vendor_timeout", "did not answer within 300 ms");
    assert_said(call(agent, "read", "said = calls, len(cancelled)"), "(4, 2)");

    call_until_progress(agent, "hangs", "write", "time.sleep(600)");
    agent_call(agent, "POST", "/ops/hangs/cancel", NULL);
    assert_ends(agent_await(agent, "hangs"), "outcome_unknown", "cancelled");
    assert_anew(call(agent, "read", COUNT_CALLS));
}

Test(failures, a_keyed_write_is_made_once_and_a_rate_limit_holds) {
    Stack *stack = stack_empty_org();
    const char *keyed = "{'effect':'write','idempotencyKey':'{code}',"
                        "'input':{'properties':{'code':{'type':'string'}},'required':['code']}}";
    apply_tools(stack, mock_server_tool("write", "refuse", keyed), mock_server_tool("never", "fail", keyed),
                mock_server_tool("paced", "refuse", "{'rateLimit':{'calls':1,'perMs':3600000}}"));
    Agent *agent = agent_start(stack);
    assert_said(call(agent, "write", COUNT_CALLS), "1");
    assert_json(call(agent_start(stack), "write", COUNT_CALLS),
                "{'result':{'content':[{'text':'1'}],'replayOf':{}}}");
    assert_json(call(agent, "write", COUNT_CALLS), "{'result':{'content':[{'text':'1'}],'replayOf':{}}}");
    assert_said(call(agent, "paced", COUNT_CALLS), "2");
    assert_ends(call(agent, "paced", COUNT_CALLS), "rate_limited", "allows 1 calls");
    assert_ends(call(agent, "write", CRASH), "outcome_unknown", "exited");
    assert_ends(call(agent, "write", CRASH), "idempotency_unresolved", "Nothing was sent");
    for (int i = 0; i < 2; i++)
        assert_ends(call(agent, "never", "pass"), "server_ended", "did not start");
}

Test(failures, a_keyed_write_whose_files_conflict_took_effect_and_spends_its_key) {
    Stack *stack = stack_empty_org();
    Json *tool =
        mock_server_tool("write", "refuse",
                         "{'effect':'write','idempotencyKey':'{code}','mcp':{'files':{'write':['output']}},"
                         "'input':{'properties':{'code':{'type':'string'}},'required':['code']}}");
    const char *mark = new_id(test_arena(), "server");
    json_append(json_find(tool, "/mcp/command"), json_new_text(test_arena(), mark));
    stack_apply_tools(stack, "{'allowedOps':['tool_call','artifact_write']}", TOOLS(tool));
    Agent *agent = agent_start(stack);
    assert_said(
        call(agent, "write", "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})"),
        "done");
    const char *code =
        "while not signal.sigpending(): time.sleep(0.05)\nopen('output/a', 'w').write('its')\n" COUNT_CALLS;
    call_until_progress(agent, "first", "write", code);
    assert_json(agent_op(agent, "{'op':'artifact_write','args':{'path':'output/a','content':'mine'}}"), OK);
    gate_open(mark, 1);
    Json *line = agent_await(agent, "first");
    assert_said(line, "2");
    assert_mentions(text_at(line, "/result/notSaved"), "workspace_conflict");
    assert_json(call(agent, "write", after_progress(code)),
                "{'status':'ok','result':{'content':[{'text':'2'}],'replayOf':{'opId':'first'}}}");
}

Test(failures, a_write_outlives_its_gateway_and_is_unknown_if_its_supervisor_dies) {
    Stack *stack = stack_private((Texts){0});
    Json *tool = mock_server_tool("write", "refuse", WRITE);
    const char *mark = new_id(test_arena(), "server");
    json_append(json_find(tool, "/mcp/command"), json_new_text(test_arena(), mark));
    apply_tools(stack, tool);
    Agent *agent = agent_start(stack);
    assert_said(
        call(agent, "write", "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})"),
        "done");
    call_until_progress(agent, "adopted", "write",
                        "while not signal.sigpending(): time.sleep(0.05)\n" COUNT_CALLS);
    stack_signal(stack, "gateway", SIGKILL);
    gate_open(mark, 1);
    Json *line;
    assert_eventually(json_get(line = agent_await(agent, "adopted"), "status"));
    assert_said(line, "2");

    call_until_progress(agent, "lost", "write", "said = None");
    stack_signal(stack, "supervisor", SIGKILL);
    assert_json(agent_await(agent, "lost"), "{'reason':'outcome_unknown'}");
    assert_eventually(!json_get(line = call(agent, "write", COUNT_CALLS), "reason"));
    assert_said(line, "1");
    cr_assert_eq(count_matches(stack_events(stack, agent->run), "{'type':'tool.started','opId':'lost'}"), 1);
}
