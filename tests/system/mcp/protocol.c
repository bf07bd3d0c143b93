/* MCP on stdio: errors, slow calls, cancellation, and the chain of runs. */
#include "tests/support/mcp_client.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>

#define PING "{'jsonrpc':'2.0','id':'last','method':'ping'}"
#define WRITE "{'path':'output/a','content':'kept'}"

Test(protocol, bad_input_gets_its_error_and_the_server_goes_on) {
    Background *server = stack_background(stack_org(NULL, NULL), TEXTS("mcp"));
    const char *cases[][2] = {
        {"{'jsonrpc':", "{'id':null,'error':{'code':-32700}}"},
        {"\xff", "{'id':null,'error':{'code':-32700}}"},
        {"[" PING "]", "{'id':null,'error':{'code':-32600}}"},
        {"{'jsonrpc':'1.0','id':1,'method':'ping'}", "{'id':1,'error':{'code':-32600}}"},
        {"{'jsonrpc':'2.0','id':null,'method':'ping'}", "{'id':null,'error':{'code':-32600}}"},
        {"{'jsonrpc':'2.0','id':1,'method':7}", "{'id':1,'error':{'code':-32600}}"},
        {format("{'pad':'%0*d'}", (int)(10 * MIB), 0), "{'id':null,'error':{'code':-32600}}"},
        {"{'jsonrpc':'2.0','id':12345678901234567890,'method':'no'}",
         "{'id':12345678901234567890,'error':{'code':-32601}}"},
        {"{'jsonrpc':'2.0','id':1,'method':'ping','params':{" STATELESS_META "}}",
         "{'error':{'code':-32601}}"},
        {"{'jsonrpc':'2.0','id':1,'method':'tools/call','params':[]}", "{'error':{'code':-32602}}"},
        {"{'jsonrpc':'2.0','id':1,'method':'tools/call'}", "{'error':{'code':-32602}}"},
        {call_message(1, "no_such_tool", "{}"), "{'error':{'code':-32602}}"},
        {call_message(1, "", "{}"), "{'error':{'code':-32602}}"},
        {call_message(1, "artifact_list", "[]"), "{'error':{'code':-32602}}"},
        {"{'jsonrpc':'2.0','id':1,'method':'server/discover'}", "{'error':{'code':-32602}}"},
        {"{'jsonrpc':'2.0','id':1,'method':'tools/list','params':{'_meta':{'io.modelcontextprotocol/"
         "protocolVersion':"
         "'2099-01-01','io.modelcontextprotocol/clientCapabilities':{}}}}",
         "{'error':{'code':-32022,'data':{'supported':['2026-07-28','2025-11-25'],'requested':'2099-01-01'}}"
         "}"},
        {"{'jsonrpc':'2.0','id':1,'method':'initialize','params':{'protocolVersion':'1999-01-01'}}",
         "{'result':{'protocolVersion':'2025-11-25'}}"},
        {"{'jsonrpc':'2.0','id':1,'method':'initialize','params':{'protocolVersion':'2025-06-18'}}",
         "{'result':{'protocolVersion':'2025-06-18'}}"},
        {call_message(1, "artifact_read", "{'pth':'input/a'}"),
         "{'result':{'isError':true,'structuredContent':{'reason':'invalid_request'}}}"},
        {call_message(1, "exec_argv",
                      "{'argv':['/usr/bin/true'],'sessionId':'agent','background':true,'agent':{}}"),
         "{'result':{'isError':true,'structuredContent':{'reason':'invalid_request'}}}"},
        {call_message(1, "browser_step", "{'action':'read'}"),
         "{'result':{'isError':true,'structuredContent':{'reason':'op_not_allowed'}}}"},
        {call_message(1, "op_wait", "{'id':'op_none'}"),
         "{'result':{'isError':true,'structuredContent':{'reason':'not_found'}}}"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_json(exchange(server, cases[i][0]), "%s", cases[i][1]);

    Texts silent = TEXTS("{'jsonrpc':'2.0','method':'notifications/initialized'}",
                         "{'jsonrpc':'2.0','method':'unknown'}",
                         "{'jsonrpc':'2.0','method':'notifications/cancelled','params':{'requestId':99}}",
                         "{'jsonrpc':'2.0','method':'tools/call','params':{'name':'artifact_list'}}",
                         "{'jsonrpc':'2.0','id':5,'result':{}}");
    for (size_t i = 0; i < silent.count; i++)
        background_send(server, quoted("%s", silent.items[i]));
    background_send(server, call_message(2, "artifact_list", "{}"));
    Ran ran = background_finish(server, 0);
    assert_exit(ran, 0);
    assert_json(ran.lines, "[{'id':2,'result':{'isError':false}}]");
}

Test(protocol, calls_overlap_and_a_cancellation_reaches_the_sandbox) {
    Stack *stack = stack_org(NULL, NULL);
    Background *server = stack_background(stack, TEXTS("mcp"));
    const char *code = sleeper_code();
    background_send(server, call_message(7, "exec_argv", python_arguments(code)));
    assert_eventually(sleeper_is_running(code));
    assert_json(call(server, "artifact_write", WRITE), "{'isError':false}");
    assert_json(exchange(server, "{'jsonrpc':'2.0','id':7,'method':'ping'}"), "{'error':{'code':-32600}}");
    background_send(server,
                    quoted("{'jsonrpc':'2.0','method':'notifications/cancelled','params':{'requestId':7}}"));
    stack_await_event(stack, "{'op':'exec_argv','reason':'cancelled'}");
    cr_assert(!sleeper_is_running(code));

    /* One that is cancelled before it has reached the gateway. */
    background_send(
        server, quoted("%s\n{'jsonrpc':'2.0','method':'notifications/cancelled','params':{'requestId':8}}",
                       call_message(8, "exec_argv", python_arguments(code))));
    assert_json(exchange(server, PING), "{'id':'last'}");
    Ran ran = background_finish(server, 0);
    assert_exit(ran, 0);
    cr_assert_str_eq(ran.out, "");
    cr_assert(!sleeper_is_running(code));
}

Test(protocol, a_call_that_waits_for_a_person_is_pending_and_runs_once) {
    Stack *stack = stack_org(NULL, writes_need_approval);
    Background *server = stack_background(stack, TEXTS("mcp", "--answer-within", "200ms"));
    const char *id = text_at(call(server, "artifact_write", WRITE), "/structuredContent/id");
    const char *approval = stack_await_approval(stack), *wait = format("{'id':'%s'}", id);
    assert_eventually(mentions(shown(call(server, "op_wait", wait)), approval));
    assert_json(call(server, "op_wait", wait),
                "{'isError':false,'structuredContent':{'status':'pending','approvalId':'%s'}}", approval);
    assert_json(call(server, "artifact_write", "{'content':'kept','path':'output/a'}"),
                "{'structuredContent':{'status':'pending','id':'%s'}}", id);
    assert_exit(capgate(stack, "approvals", "approve", approval), 0);
    assert_json(await_call(server, "op_wait", wait),
                "{'isError':false,'structuredContent':{'status':'ok','id':'%s'}}", id);
    cr_assert_eq(count_matches(stack_events(stack, NULL), "{'type':'capability.requested'}"), 1);

    const char *second = text_at(call(server, "artifact_write", WRITE), "/structuredContent/id");
    cr_assert_str_neq(second, id);
    assert_json(await_call(server, "op_wait", format("{'id':'%s','cancel':true}", second)),
                "{'isError':true,'structuredContent':{'status':'cancelled'}}");
    assert_exit(background_finish(server, 0), 0);
}

Test(protocol, progress_counts_up_names_the_approval_and_ends_with_the_result) {
    Stack *stack = stack_org(NULL, writes_need_approval);
    Background *server = stack_background(stack, TEXTS("mcp", "--answer-within", "10m"));
    background_send(server, call_message(1, "artifact_write", WRITE));
    const char *silent = stack_await_approval(stack);
    background_send(
        server, quoted("{'jsonrpc':'2.0','id':2,'method':'tools/call','params':{'name':'artifact_write',"
                       "'arguments':{'path':'output/b','content':''},'_meta':{'progressToken':'mine'}}}"));
    int64_t count = 0;
    Json *line = NULL;
    do {
        line = background_json(server);
        assert_json(line,
                    "{'method':'notifications/progress','params':{'progressToken':'mine','progress':%ld}}",
                    ++count);
        cr_assert(!json_get(line, "id") && count < 200);
    } while (count < 2 || !mentions(text_at(line, "/params/message"), "approvals approve"));
    const char *approval = text_at(capgate(stack, "approvals").lines, "/1/id");
    assert_mentions(text_at(line, "/params/message"), approval);

    assert_exit(capgate(stack, "approvals", "approve", approval), 0);
    while (json_get(line, "method"))
        line = background_json(server);
    assert_json(line, "{'id':2,'result':{'isError':false}}");
    task_sleep(test_loop(), 1200);
    assert_exit(capgate(stack, "approvals", "deny", silent), 0);
    assert_json(background_json(server), "{'id':1,'result':{'isError':true}}");
}

Test(protocol, when_its_run_ends_the_next_has_the_same_workspace) {
    Stack *stack = stack_clocked((Texts){0});
    stack_apply(stack, "{'maxRuntimeMs':600000}", NULL);
    Background *server = stack_background(stack, TEXTS("mcp"));
    const char *first = text_at(call(server, "artifact_write", WRITE), "/structuredContent/runId");
    /* To the start of the last minute, in which an idle server finishes its run. */
    const char *ends = text_at(capgate(stack, "runs", "show", first, "--json").lines, "/0/endsAt");
    int64_t ends_at = 0;
    assert_ok(time_parse(ends, &ends_at));
    clock_advance(ends_at - MINUTE_MS - wall_ms());
    stack_await_event(stack, "{'type':'run.finished','runId':'%s'}", first);
    Json *result = call(server, "artifact_read", "{'path':'output/a'}");
    assert_json(result, "{'structuredContent':{'result':{'content':'kept'}}}");
    cr_assert_str_neq(text_at(result, "/structuredContent/runId"), first);
    assert_exit(background_finish(server, SIGTERM), 0);
    assert_json(capgate(stack, "runs", "--json").lines, "[{'state':'finished'},{'state':'finished'}]");
}

Test(protocol, an_image_that_is_read_whole_is_shown_as_one) {
    Background *server = stack_background(stack_org(NULL, NULL), TEXTS("mcp"));
    call(server, "artifact_write", "{'path':'output/chart.png','contentBase64':'iVBORw0KGgoAAAAN'}");
    assert_json(
        call(server, "artifact_read", "{'path':'output/chart.png'}"),
        "{'content':[{'type':'text'},{'type':'image','mimeType':'image/png','data':'iVBORw0KGgoAAAAN'}]}");
    assert_json(
        call(server, "artifact_read", "{'path':'output/chart.png','maxBytes':9}"),
        "{'content':[{'type':'text'}],'structuredContent':{'result':{'contentBase64':'iVBORw0KGgoA'}}}");
}

static bool dev_is_running(const Stack *stack) {
    AUTO_CLOSE int lock = open(format("%s/dev.lock", stack->directory), O_RDONLY | O_CLOEXEC);
    return lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) < 0;
}

Test(protocol, with_no_deployment_it_starts_one_that_lasts_until_the_last_server_ends) {
    Stack stack = {format("%s/state", scratch_folder()), "demo"};
    Background *first = stack_background(&stack, TEXTS("mcp")),
               *second = stack_background(&stack, TEXTS("mcp"));
    assert_json(call(first, "artifact_list", "{}"), "{'isError':false}");
    assert_json(call(second, "artifact_list", "{}"), "{'isError':false}");
    assert_exit(background_finish(first, 0), 0);
    assert_json(call(second, "artifact_list", "{}"), "{'isError':false}");
    cr_assert(dev_is_running(&stack));
    background_finish(second, SIGKILL);
    assert_eventually(!dev_is_running(&stack));
}
