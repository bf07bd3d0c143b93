/* Model calls on a real deployment: what is sent, what is recorded, and what a chain's budget is charged. */
#include "tests/support/agent.h"
#include "tests/support/vendors.h"
#include "tests/support/world.h"

#include <signal.h>

/* Applies both shipped profiles, pointed at a mock, and returns its URL. */
static const char *apply_models(Stack *stack, const char *limits) {
    const char *url = mock_start("model", CANARY, (Texts){0});
    stack_apply_tools(
        stack,
        format("{'allowedOps':['exec_argv','http_request'],'allowedExecutables':['/usr/bin/python3'],"
               "'networkPolicy':'proxy-only','sandboxModes':['workspace-write','network-proxy-only'],"
               "'limits':%s}",
               limits),
        (const Json *const[]){shipped_tool("openai", "https://api.openai.com", url),
                              shipped_tool("anthropic", "https://api.anthropic.com", url), NULL});
    stack_set_secret(stack, "openai", CANARY);
    stack_set_secret(stack, "anthropic", CANARY);
    return url;
}

static const char *ask(const char *members) {
    return format("{'op':'http_request','args':{'profile':'openai','method':'POST','path':'/v1/responses',"
                  "'body':{'model':'mock','input':'Hi'%s}}}",
                  members);
}

#define LIST_MODELS "{'op':'http_request','args':{'profile':'openai','path':'/v1/models'}}"

static Json *tokens_of(const Agent *agent) {
    return json_get(agent_call(agent, "GET", format("/v1/runs/%s", agent->run), NULL), "modelTokens");
}

static Json *body_sent(const char *url, size_t index) {
    Json *body = NULL;
    assert_ok(
        json_parse(test_arena(), json_bytes(json_get(json_at(mock_requests(url), index), "body")), &body));
    return body;
}

Test(calls, a_program_reaches_a_model_with_the_key_of_its_runs_person) {
    Stack *stack = stack_empty_org();
    const char *url = mock_start("model", CANARY, (Texts){0});
    Json *profile = shipped_tool("openai", "https://api.openai.com", url);
    lay_over(profile, json("{'auth':{'per':'person'}}"));
    stack_apply_tools(stack,
                      "{'allowedOps':['exec_argv','http_request'],'allowedExecutables':['/usr/bin/python3'],"
                      "'networkPolicy':'proxy-only','sandboxModes':['workspace-write','network-proxy-only']}",
                      (const Json *const[]){profile, NULL});
    assert_exit(capgate_with_input(stack, "the-orgs-key", "secret", "set", "openai", "--origin", url), 0);
    assert_exit(capgate_with_input(stack, CANARY, "secret", "set", "openai", "--person", "ana"), 0);
    const char *program =
        world_op("proxy-only", "found['got'] = fetch(BASE + '/profiles/openai/v1/responses',"
                               " b'{\"model\": \"mock\"}', headers={'Content-Type': 'application/json'})");
    cr_assert_eq(
        json_int_or(json_find(world_found(agent_op(agent_start_for(stack, "ana"), program)), "/got/0"), 0),
        200);
    Json *refused = world_found(agent_op(agent_start_for(stack, "bo"), program));
    assert_json(json_find(refused, "/got/1"), "{'reason':'secret_unavailable'}");
    assert_mentions(shown(refused), "secret=openai&person=bo");
    assert_json(mock_requests(url), "[{'headers':{'authorization':'Bearer %s'}}]", CANARY);
}

Test(calls, replies_stream_to_a_program_and_refusals_reach_its_sdk) {
    Stack *stack = stack_empty_org();
    const char *url = apply_models(stack, "{}");
    mock_script(url, TEXTS("hold"));
    const char *program =
        "def post(path, **body):\n"
        "    asked = urllib.request.Request(BASE + '/profiles/' + path, json.dumps({'model': 'mock', "
        "**body}).encode(),\n"
        "        {'OpenAI-Organization': 'other', 'X-Stainless-Lang': 'python'})\n"
        "    try: return urllib.request.urlopen(asked)\n"
        "    except urllib.error.HTTPError as error:\n"
        "        return [error.code, error.headers['X-Should-Retry'], json.load(error)]\n"
        "stream = post('openai/v1/responses', stream=True)\n"
        "found['early'] = [stream.readline().decode(), fetch(BASE + '/profiles/openai/v1/models')[0]]\n"
        "stream.read()\n"
        "for path in 'openai/v1/chat/completions', 'anthropic/v1/messages?beta=true':\n"
        "    post(path, max_tokens=50).read()\n"
        "    found[path[0]] = post(path, max_tokens=50, stream=True).read().count(b'data: ')\n"
        "found['asked'] = post('openai/v1/chat/completions', stream=True, stream_options={'include_usage': "
        "True})"
        ".read().count(b'data: ')\n"
        "found['search'] = post('openai/v1/responses', tools=[{'type': 'web_search'}])\n"
        "found['servers'] = post('anthropic/v1/messages', mcp_servers=[{}])\n";
    Agent *agent = agent_start(stack);
    Json *found = world_found(agent_op(agent, world_op("proxy-only", program)));
    assert_json(found,
                "{'early':['event: response.created\\n',200],'o':3,'asked':4,'a':6,"
                "'search':[400,'false',{'reason':'tool_not_allowed','error':{'code':'tool_not_allowed'}}],"
                "'servers':[403,'false',{'type':'error','error':{'type':'permission_error'}}]}");
    assert_mentions(text_at(found, "/search/2/error/message"), "profile.allow.toolTypes");

    Json *requests = mock_requests(url);
    cr_assert_eq(json_count(requests), 7);
    assert_json(json_at(requests, 0),
                "{'headers':{'content-type':'application/json','x-stainless-lang':'python'}}");
    cr_assert_null(json_find(requests, "/0/headers/openai-organization"));
    cr_assert(json_same(body_sent(url, 0), json("{'model':'mock','stream':true,'store':false}")));
    cr_assert_eq(count_matches(stack_events(stack, agent->run),
                               "{'type':'tool.finished','effect':'model','model':'mock','chargedTokens':120,"
                               "'usage':{'inputTokens':100,'cachedInputTokens':40,'outputTokens':20}}"),
                 6);
    assert_json(tokens_of(agent), "{'input':600,'output':120,'charged':720,'chain':720}");
}

Test(calls, a_budget_covers_every_run_of_a_chain_and_its_forks) {
    Stack *stack = stack_empty_org();
    const char *url = apply_models(stack, "{'modelTokensMax':5000}");
    Agent *agent = agent_start(stack);
    const char *first = format("'fromRun':'%s'", agent->run);
    assert_json(agent_op(agent, ask("")), "{'status':'ok'}");
    int64_t given = int_at(body_sent(url, 0), "/max_output_tokens");
    cr_assert(given > 4900 && given < 5000, "%ld", given);

    agent_claim(agent, first);
    mock_script(url, TEXTS("busy", "cut", "reset"));
    assert_json(agent_op(agent, ask(",'max_output_tokens':2000")), "{'result':{'status':429}}");
    assert_json(tokens_of(agent), "{'charged':0,'chain':120,'max':5000}");
    assert_json(agent_op(agent, ask(",'max_output_tokens':2000,'stream':true")),
                "{'reason':'connection_reset'}");
    agent_claim(agent, format("'fromRun':'%s'", agent->run));
    assert_json(agent_op(agent, ask(",'max_output_tokens':2000")), "{'reason':'connection_reset'}");
    int64_t charged = int_at(tokens_of(agent), "/chain");
    cr_assert(charged > 4120 && charged < 4300, "%ld", charged);

    agent_claim(agent, first);
    Json *refused = agent_op(agent, ask(",'max_output_tokens':1000"));
    assert_json(refused, "{'status':'denied','reason':'budget_exceeded'}");
    assert_mentions(text_at(refused, "/message"), format("%ld left of the manifest", 5000 - charged));
    assert_json(agent_op(agent, ask("")), "{'reason':'budget_exceeded'}");
    cr_assert_eq(json_count(mock_requests(url)), 4);
    assert_json(agent_op(agent, ask(",'max_output_tokens':500")), "{'status':'ok'}");
    agent_claim(agent, NULL);
    assert_json(agent_op(agent, ask(",'max_output_tokens':4000")), "{'status':'ok'}");
}

Test(calls, a_file_whose_tokens_are_never_counted_is_charged_the_most_that_it_could_take) {
    Stack *stack = stack_empty_org();
    const char *url = apply_models(stack, "{'modelTokensMax':5000}");
    const char *call =
        "{'op':'http_request','args':{'profile':'openai','method':'POST','path':'/v1/responses',"
        "'body':{'model':'mock','max_output_tokens':16,'input':[{'role':'user','content':"
        "[{'type':'input_file','file_data':'AAAA'}]}]}}}";
    Agent *agent = agent_start(stack);
    assert_json(agent_op(agent, call), "{'status':'ok'}");
    assert_json(tokens_of(agent), "{'chain':120}");
    mock_script(url, TEXTS("late"));
    assert_json(agent_op(agent, call), "{'result':{'status':408}}");
    assert_json(agent_op(agent, call), "{'reason':'budget_exceeded'}");
}

Test(calls, a_reservation_holds_across_gateways_and_is_charged_after_a_crash) {
    Stack *stack = stack_private((Texts){0});
    const char *url = apply_models(stack, "{'modelTokensMax':5000}");
    Agent *agent = agent_start(stack), *fork = agent_enrol(stack_second_gateway(stack, (Texts){0}), NULL);
    agent_claim(fork, format("'fromRun':'%s'", agent->run));
    mock_script(url, TEXTS("hold"));
    agent_send(agent, "lost", ask(",'max_output_tokens':3000"));
    assert_eventually(json_count(mock_requests(url)) == 1);
    agent_send(fork, "second", ask(",'max_output_tokens':3000"));
    assert_json(agent_op(fork, ask(",'max_output_tokens':1000")), "{'status':'ok'}");

    stack_signal(stack, "gateway", SIGKILL);
    stack_lapse_leases(stack);
    assert_eventually(text_equal(stack_sql(stack, "select status from ops where id = 'lost'"), "failed"));
    assert_json(agent_await(fork, "second"), "{'reason':'budget_exceeded'}");
    cr_assert_str_eq(stack_sql(stack, "select reason from ops where id = 'lost'"), "connection_reset");
    cr_assert_eq(json_count(mock_requests(url)), 2);
    cr_assert_gt(int_at(tokens_of(fork), "/chain"), 3120);
}

Test(calls, one_that_fits_only_once_another_has_settled_waits_for_it) {
    Stack *stack = stack_empty_org();
    const char *url = apply_models(stack, "{'modelTokensMax':5000}");
    Agent *agent = agent_start(stack);
    mock_script(url, TEXTS("hold"));
    agent_send(agent, "first", ask(",'max_output_tokens':3000"));
    assert_eventually(json_count(mock_requests(url)) == 1);
    agent_send(agent, "second", ask(",'max_output_tokens':3000"));
    assert_json(agent_op(agent, LIST_MODELS), "{'status':'ok'}");
    assert_json(agent_await(agent, "second"), "{'status':'ok'}");
    assert_json(mock_requests(url), "[{'method':'POST'},{'method':'GET'},{'method':'POST'}]");
    assert_json(tokens_of(agent), "{'chain':240}");
}

Test(calls, a_caller_that_hangs_up_is_charged_the_reservation) {
    Stack *stack = stack_empty_org();
    mock_script(apply_models(stack, "{}"), TEXTS("hold"));
    Agent *agent = agent_start(stack);
    const char *program =
        "body = json.dumps({'model': 'mock', 'max_tokens': 3000, 'stream': True}).encode()\n"
        "with urllib.request.urlopen(BASE + '/profiles/anthropic/v1/messages', body) as stream:\n"
        "    found['first'] = stream.readline().decode()\n";
    assert_json(world_found(agent_op(agent, world_op("proxy-only", program))),
                "{'first':'event: message_start\\n'}");
    Json *finished = stack_await_event(stack, "{'type':'tool.finished'}");
    assert_json(finished, "{'status':'cancelled','requests':1}");
    cr_assert_null(json_get(finished, "usage"));
    cr_assert_eq(int_at(finished, "/chargedTokens"), 3100);
    assert_json(tokens_of(agent), "{'chain':%ld}", int_at(finished, "/chargedTokens"));
}
