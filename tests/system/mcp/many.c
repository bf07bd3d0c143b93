/* A thousand tools: from the config folder to a model's search, and its call. */
#include "tests/support/many_tools.h"
#include "tests/support/mcp_client.h"
#include "tests/support/mocks.h"

#include <string.h>

Test(many, a_thousand_tools_are_found_and_called_but_not_listed) {
    const char *vendor = mock_start("vendor", CANARY, (Texts){0});
    Stack *stack = stack_empty_org();
    stack_apply_many_tools(stack, 1000, format("%s/echo", vendor), "{'allowedOps':['tool_call']}");
    Background *server = stack_background(stack, TEXTS("mcp"));
    Json *listed =
        json_find(exchange(server, "{'jsonrpc':'2.0','id':1,'method':'tools/list'}"), "/result/tools");
    assert_json(listed, "[{'name':'tool_call'},{'name':'tool_search'},{'name':'op_wait'}]");
    cr_assert_lt(strlen(shown(listed)), 5000);

    Json *found = json_get(call(server, "tool_search", "{'query':'create an issue'}"), "structuredContent");
    assert_json(json_find(found, "/tools/0"), "{'name':'issues_create','input':{'required':['title']}}");
    assert_json(await_call(server, "tool_call", "{'tool':'issues_create','input':{'title':7}}"),
                "{'structuredContent':{'status':'ok'}}");
    assert_json(await_call(server, "apps_list-reaction_v4", "{'title':'last'}"),
                "{'structuredContent':{'status':'ok'}}");
    assert_json(run_op(stack, "{'op':'tool_call','args':{'tool':'orders_get','input':{'title':'line'}}}"),
                "{'status':'ok'}");
    assert_json(mock_requests(vendor),
                "[{'target':'/echo?title=7'},{'target':'/echo?title=last'},{'target':'/echo?title=line'}]");
    assert_json(await_call(server, "tool_call", "{'tool':'apps_list-reaction_v5'}"),
                "{'structuredContent':{'reason':'tool_not_allowed'}}");
    assert_json(call(server, "tool_search", "{'tool':'apps_list-reaction_v5'}"),
                "{'isError':true,'structuredContent':{'reason':'not_found'}}");
    assert_exit(background_finish(server, 0), 0);

    Ran dry = capgate(stack, "apply", stack->config, "--specialist", "other", "--dry-run");
    assert_exit(dry, 0);
    assert_mentions(dry.out, format("+ tools.issues_create: read GET %s/echo\n", vendor));
    cr_assert(!mentions(dry.out, "$defs"));
}
