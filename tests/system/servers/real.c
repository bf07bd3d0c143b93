/* The real MCP servers, and one on the official SDK for 2026-07-28, each in a session of its own. */
#include "tests/system/servers/servers.h"

static Json *list_tools(Stack *stack, const Json *server) {
    apply_tools(stack, server_lister(server));
    Json *listed = run_op(stack, tool_op(text_at(server, "/server"), "{}"));
    assert_json(listed, OK);
    return listed;
}

Test(real, everything_gives_images_progress_and_large_results_and_sees_only_its_own_variables) {
    Stack *stack = stack_empty_org();
    Json *server =
        node_server("everything", REAL_SERVER("everything"), TEXTS("stdio"), "{'env':{'OWN':'yes'}}");
    Json *listed = list_tools(stack, server);
    stack_apply_tools(stack, "{'allowedOps':['tool_call'],'env':{'AGENTS':'no'},'maxOutputBytes':20000}",
                      TOOLS(server_tool(server, listed, "echo"), server_tool(server, listed, "get-env"),
                            server_tool(server, listed, "get-tiny-image"),
                            server_tool(server, listed, "trigger-long-running-operation")));
    Agent *agent = agent_start(stack);
    Json *line = agent_op(agent, tool_op("echo", "{'message':'Zürich'}"));
    assert_said(line, "Echo: Zürich");
    assert_json(stack_await_event(stack, "{'type':'tool.finished','runId':'%s'}", agent->run),
                "{'effect':'write','mcpServer':'everything'}");
    cr_assert(json_find(line, "/evidence/executableHash"), "%s", shown(line));

    Json *variables;
    assert_ok(
        json_parse(test_arena(), bytes_of(said(agent_op(agent, tool_op("get-env", "{}")))), &variables));
    Texts names = {0};
    for (size_t i = 0; i < variables->count; i++)
        PUSH(test_arena(), &names, variables->items[i].key.data);
    texts_sort(names);
    cr_assert_str_eq(texts_join(test_arena(), names, " "), "HOME LANG OWN PATH RUN_ID TMPDIR");

    line = agent_op(agent, tool_op("get-tiny-image", "{}"));
    assert_mentions(text_at(find_match(json_find(line, "/result/content"), "{'type':'image'}"), "/data"),
                    "iVBOR");
    line = agent_op(agent, tool_op("echo", format("{'message':'%0300000d'}", 7)));
    assert_json(line, "{'status':'ok','result':{'bodyTruncated':true}}");
    assert_mentions(capgate(stack, "artifacts", "get", text_at(line, "/result/bodyRef")).out,
                    format("Echo: %0300000d", 7));

    agent_call(agent, "POST", "/ops?waitMs=0&live=true&id=long",
               quoted("%s", tool_op("trigger-long-running-operation", "{'duration':600,'steps':6000}")));
    assert_eventually(mentions(shown(agent_call(agent, "GET", "/ops/long/output", NULL)), "1/6000"));
    agent_call(agent, "POST", "/ops/long/cancel", NULL);
    assert_ends(agent_await(agent, "long"), "outcome_unknown", "cancelled");
    assert_said(agent_op(agent, tool_op("echo", "{'message':'again'}")), "Echo: again");
}

Test(real, filesystem_works_on_output_and_sees_what_other_ops_change) {
    Stack *stack = stack_empty_org();
    Json *server = node_server("files", REAL_SERVER("filesystem"), TEXTS("/workspace"),
                               "{'files':{'write':['output']}}");
    Json *listed = list_tools(stack, server);
    apply_tools(stack, server_tool(server, listed, "write_file"),
                server_tool(server, listed, "read_text_file"));
    Agent *agent = agent_start(stack);
    agent_upload(agent, "input/private", "", "not for it");
    assert_json(
        agent_op(agent, tool_op("write_file", "{'path':'/workspace/output/a.txt','content':'first'}")),
        "{'status':'ok','result':{'isError':false},'artifacts':[{'path':'output/a.txt'}]}");
    assert_json(agent_op(agent, "{'op':'artifact_read','args':{'path':'output/a.txt'}}"),
                "{'result':{'content':'first'}}");
    assert_json(agent_op(agent, "{'op':'artifact_write','args':{'path':'output/a.txt','content':'second'}}"),
                OK);
    assert_said(agent_op(agent, tool_op("read_text_file", "{'path':'/workspace/output/a.txt'}")), "second");
    assert_mentions(said(agent_op(agent, tool_op("read_text_file", "{'path':'/workspace/input/private'}"))),
                    "ENOENT");
}

Test(real, memory_keeps_its_file_from_call_to_call_and_from_run_to_run) {
    Stack *stack = stack_empty_org();
    Json *server = node_server("memory", REAL_SERVER("memory"), (Texts){0},
                               "{'files':{'write':['state/memory']},"
                               "'env':{'MEMORY_FILE_PATH':'/workspace/state/memory/graph.jsonl'}}");
    Json *listed = list_tools(stack, server);
    apply_tools(stack, server_tool(server, listed, "create_entities"),
                server_tool(server, listed, "read_graph"));
    Agent *agent = agent_start(stack);
    Texts names = TEXTS("invoice", "receipt");
    for (size_t i = 0; i < names.count; i++)
        assert_json(
            agent_op(agent, tool_op("create_entities",
                                    format("{'entities':[{'name':'%s','entityType':'t','observations':[]}]}",
                                           names.items[i]))),
            "{'status':'ok','result':{'isError':false}}");
    agent_call(agent, "POST", "/cancel", NULL);
    agent_claim(agent, format("'fromRun':'%s'", agent->run));
    assert_json(agent_op(agent, tool_op("read_graph", "{}")),
                "{'result':{'structuredContent':{'entities':[{'name':'invoice'},{'name':'receipt'}]}}}");
}

Test(real, a_stateless_server_is_subscribed_to_and_its_changed_tool_is_refused) {
    Stack *stack = stack_empty_org();
    Json *server = node_server("fixture", "mcp-stdio-fixture.mjs", (Texts){0}, NULL);
    Json *listed = list_tools(stack, server);
    apply_tools(stack, server_tool(server, listed, "count"), server_tool(server, listed, "reword"));
    Agent *agent = agent_start(stack);
    assert_said(agent_op(agent, tool_op("count", "{}")), "1");
    assert_said(agent_op(agent, tool_op("reword", "{}")), "1");
    assert_ends(agent_op(agent, tool_op("count", "{}")), "tool_changed", "have changed");
    assert_said(agent_op(agent, tool_op("reword", "{}")), "1");
}
