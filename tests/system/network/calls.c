/* Calls from inside a sandbox to the run's tools and profiles. */
#include "tests/support/agent.h"
#include "tests/support/world.h"

#include <signal.h>

Test(calls, an_sdk_works_with_no_key_and_each_call_is_an_op) {
    Stack *stack = world_org(NULL);
    Json *line = run_op(
        stack,
        world_op(
            "proxy-only",
            "import hashlib\n"
            "api = os.environ['SDK_BASE_URL']; token = os.read(int(os.environ['CAPGATE_TOKEN_FD']), "
            "99).decode()\n"
            "found['echo'] = fetch(api + '/projects/team%2Fapp?q=a%2Bb&q=c', headers={'Authorization': "
            "'Bearer none',"
            " 'X-Trace': 'kept', 'X-Sdk-Key': token})[1]\n"
            "body = os.urandom(100000)\n"
            "found['binary'] = fetch(api + '/up', body)[1]['body'] == hashlib.sha256(body).hexdigest()\n"
            "found['text'] = urllib.request.urlopen(BASE + '/tools/customer', "
            "b'{\"id\":\"7\"}').read().decode()\n"
            "found['large'] = len(urllib.request.urlopen(api + '/mebibytes/3').read())\n"
            "found['error'] = fetch(api + '/teapot')\n"
            "stream = urllib.request.urlopen(api + '/events/call')\n"
            "found['events'] = [stream.readline().decode(), fetch(api + '/open/call')[0], "
            "stream.read().decode()]\n"
            "found['tools'] = sorted(tool['name'] for tool in fetch(BASE + '/tools')[1]['tools'])\n"
            "found['refused'] = [fetch(BASE + '/tools/other', b'{}'), fetch(BASE + '/tools/customer', "
            "b'{}'),\n"
            "    fetch(BASE + '/tools/customer', b'{'), fetch(BASE + '/tools/customer'), fetch(BASE + '/'),\n"
            "    fetch('http://allowed.test/proxy-only'), fetch(api + '/up', bytes(9 << 20))]\n"
            "found['leaked'] = '" WORLD_SECRET "' in json.dumps([found, dict(os.environ)])\n"));
    Json *found = world_found(line);
    assert_json(
        found,
        "{'echo':{'target':'/projects/"
        "team%%2Fapp?q=a%%2Bb&q=c','headers':{'x-trace':'kept'},'credential':'%s'},"
        "'binary':true,'large':3145728,'error':[418,{'error':'short and stout'}],'leaked':false,"
        "'events':['data: first\\n',200,'\\ndata: second\\n\\n'],'tools':['api','customer','pay'],"
        "'refused':[[403,{'reason':'tool_not_allowed'}],[400,{'reason':'invalid_request'}],[400,{}],[405,{}],"
        "[404,{}],[403,{'reason':'network_not_allowed'}],[413,{'reason':'too_large'}]]}",
        hash_hex(hash_of(BYTES("Bearer " WORLD_SECRET))).text);
    cr_assert_null(json_find(found, "/echo/headers/x-sdk-key"));
    assert_mentions(text_at(found, "/text"), "10.10");
    cr_assert(find_match(json_find(line, "/result/violations"),
                         "{'name':'/tools/other','reason':'tool_not_allowed'}"));

    Json *events = stack_events(stack, text_at(line, "/runId"));
    const char *parent = text_at(line, "/id");
    cr_assert_eq(count_matches(events, "{'type':'capability.granted','parentOpId':'%s'}", parent), 7);
    cr_assert(find_match(events, "{'type':'capability.denied','tool':'other','parentOpId':'%s'}", parent));
    cr_assert_not(find_match(world_get("/seen"), "{'target':'/proxy-only'}"));
}

Test(calls, a_vendors_own_urls_lead_back_through_the_proxy) {
    Json *found = world_found(
        run_op(world_org(NULL),
               world_op("proxy-only",
                        "import http.client\n"
                        "api = os.environ['SDK_BASE_URL']\n"
                        "found['followed'] = [fetch(api + '/moved')[1], fetch(api + '/moved/relative')[1]]\n"
                        "direct = http.client.HTTPConnection(BASE.removeprefix('http://'))\n"
                        "direct.request('GET', '/profiles/api/moved')\n"
                        "found['link'] = direct.getresponse().getheader('Link').replace(api, 'API')\n")));
    for (size_t i = 0; i < 2; i++)
        assert_json(json_at(json_get(found, "followed"), i),
                    "{'target':'/landed','headers':{'host':'allowed.test'},'credential':'%s'}",
                    hash_hex(hash_of(BYTES("Bearer " WORLD_SECRET))).text);
    cr_assert_str_eq(text_at(found, "/link"), "<API/landed?page=2>; rel=\"next\"");
}

#define UPLOAD(size) "found['answer'] = fetch(os.environ['SDK_BASE_URL'] + '/up', b'a' * " size ")"

Test(calls, a_body_for_which_there_is_no_memory_is_refused) {
    world_enter();
    Stack *stack = stack_private(TEXTS("--gateway-flag=--memory-budget=16M"));
    world_apply(stack, NULL, NULL);
    assert_json(world_found(run_op(stack, world_op("proxy-only", UPLOAD("100000")))), "{'answer':[200,{}]}");
    assert_json(world_found(run_op(stack, world_op("proxy-only", UPLOAD("8000000")))),
                "{'answer':[413,{'reason':'too_large'}]}");
}

#define ASKING_POLICY \
    "{'rules':[{'id':'work','effect':'allow','when':{'op':['exec_argv']}}," \
    "{'id':'payments','effect':'require_approval','when':{'tool':['pay']}}]}"

static const char *payment(int64_t timeout_ms) {
    return format(
        "{'op':'exec_argv','args':{'network':'proxy-only','timeoutMs':%lld,'argv':['/usr/bin/python3','-Sc',"
        "'import os; os.execv(\\'/usr/bin/curl\\', [\\'curl\\', \\'-sd\\', \\'{}\\', "
        "os.environ[\\'CAPGATE_URL\\'] + \\'/tools/pay\\'])']}}",
        (long long)timeout_ms);
}

static const char *await_approval(const Stack *stack) {
    Json *listed = NULL;
    assert_eventually(json_count(listed = capgate(stack, "approvals", "list", "--json").lines) == 1);
    return text_at(listed, "/0/id");
}

static size_t payments_made(const Stack *stack) {
    return count_matches(world_get("/seen"), "{'target':'/pay/%s'}", stack->org);
}

Test(calls, one_that_waits_for_a_person_stops_its_parents_clock) {
    Agent *agent = agent_start(world_org(ASKING_POLICY));
    agent_send(agent, "parent", payment(8000));
    const char *approval = await_approval(agent->stack);
    task_sleep(test_loop(), 8200);
    cr_assert_eq(payments_made(agent->stack), 0);
    assert_exit(capgate(agent->stack, "approvals", "approve", approval), 0);
    Json *line = agent_await(agent, "parent");
    assert_json(line, "{'status':'ok'}");
    assert_mentions(text_at(line, "/result/stdout"), "\"method\":\"POST\"");
    cr_assert_eq(payments_made(agent->stack), 1);
}

Test(calls, one_that_waits_dies_with_its_parent) {
    Agent *agent = agent_start(world_org(ASKING_POLICY));
    agent_send(agent, "parent", payment(60000));
    const char *approval = await_approval(agent->stack);
    agent_call(agent, "POST", "/ops/parent/cancel", NULL);
    assert_json(agent_await(agent, "parent"), "{'status':'cancelled'}");
    assert_eventually(json_count(json_get(agent_call(agent, "GET", "/ops?open=true", NULL), "ops")) == 0);
    assert_command_fails(capgate(agent->stack, "approvals", "approve", approval), "approval_voided");
    cr_assert_eq(payments_made(agent->stack), 0);
}

static const char *true_with_link =
    "{'op':'exec_argv','args':{'network':'proxy-only','argv':['/usr/bin/true']}}";

Test(links, an_empty_pool_is_a_refusal_and_a_crash_frees_its_leases) {
    world_enter();
    Stack *stack = stack_private(TEXTS("--supervisor-flag=--link-range=169.254.130.4/30"));
    world_apply(stack, NULL, NULL);
    Agent *agent = agent_start(stack);
    agent_send(agent, "holder",
               world_op("proxy-only", "fetch(BASE + '/profiles/api/open/leased')\n"
                                      "import time; time.sleep(120)"));
    world_get("/await/leased");
    Json *refused = agent_op(agent, true_with_link);
    assert_json(refused, "{'reason':'proxy_only_unavailable','eventType':'network.denied'}");
    assert_mentions(text_at(refused, "/message"), "in use");
    assert_json(agent_op(agent, "{'op':'exec_argv','args':{'argv':['/usr/bin/true']}}"), "{'status':'ok'}");

    /* It could have touched the outside, so it is not run again. */
    stack_signal(stack, "supervisor", SIGKILL);
    assert_json(agent_await(agent, "holder"), "{'status':'failed','reason':'outcome_unknown'}");
    for (int i = 0; i < 3; i++)
        assert_json(agent_op(agent, true_with_link), "{'status':'ok'}");
    stack_stop(stack, SIGTERM);
}

Test(links, an_egress_process_has_a_cgroup_that_ends_with_its_op) {
    world_assert_egress_bounded(world_org(NULL));
}

Test(links, work_for_an_ordinary_user) {
    world_enter();
    const char *folder = scratch_folder();
    Stack *stack = &(Stack){format("%s/state", folder), "demo", scratch_folder()};
    assert_exit(run("sh", "-c", "cp $(find \"$0\" -maxdepth 1 -type f) \"$1\" && chown 65534 \"$1\"",
                    build_path("cmd"), folder),
                0);
    stack->dev = background_start(TEXTS("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                                        "--pdeathsig=TERM", format("%s/capgate", folder), "dev", "--dir",
                                        stack->directory),
                                  TEXTS(format("HOME=%s", folder)));
    dev_await_ready(stack->dev);
    stack_read_context(stack);
    world_apply(stack, NULL, NULL);
    world_assert_contained(stack);
    stack_stop(stack, SIGTERM);
}
