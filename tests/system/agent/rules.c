/* How the gateway treats an agent's session, its calls during a pause, and its models, under the presets'
 * rules. */
#include "tests/support/approvals.h"
#include "tests/support/mocks.h"
#include "tests/support/sleeper.h"

#include <signal.h>

#define OK "{'status':'ok'}"
#define PAYROLL_OP "{'op':'artifact_read','args':{'path':'input/payroll'}}"

/* It says that it is ready by calling its model, and turn() then waits for the test's next signal. */
static const char prelude[] =
    "import http.client, json, os, signal\n"
    "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])\n"
    "def turn(): signal.sigwait([signal.SIGUSR1])\n"
    "def send(path, body):\n"
    "    link = http.client.HTTPConnection(os.environ['CAPGATE_URL'].split('/')[2])\n"
    "    link.request('POST', path, json.dumps(body), {'Content-Type': 'application/json'})\n"
    "    return link\n"
    "def ask(model, text): return send('/profiles/llm/v1/responses', {'model': model, 'input': text})\n"
    "def answer(link): return link.getresponse().getheader('Capgate-Reason', 'ok')\n"
    "assert answer(ask('small', 'ready')) == 'ok'\n"
    "turn()\n";

typedef struct {
    Stack *stack;
    Receiver *vendor;
    Agent *runner;
} Scene;

static const char *start_op(const char *network, const char *code, bool own_tools) {
    Json *op = json(
        "{'op':'exec_argv','args':{'argv':['/usr/bin/python3','-c'],'sessionId':'agent','background':true,"
        "'network':'%s','agent':{'ownTools':%s}}}",
        network, own_tools ? "true" : "false");
    json_append(json_find(op, "/args/argv"), json_new_text(test_arena(), format("%s%s", prelude, code)));
    return with_each_replaced(shown(op), "'", "\\u0027");
}

static Json *step(const Scene *scene, const char *action, const char *more) {
    return agent_op(
        scene->runner,
        format("{'op':'session_step','args':{'sessionId':'agent','action':'%s'%s}}", action, more));
}

static void next_turn(const Scene *scene) {
    assert_json(step(scene, "signal", ",'processId':'start','signal':'SIGUSR1'"), OK);
}

static void assert_agent_succeeds(const Scene *scene) {
    assert_json(step(scene, "wait", ",'processId':'start'"), "{'result':{'running':false,'exitCode':0}}");
}

static size_t heard(const Scene *scene, const char *text) {
    return count_matches(scene->vendor->requests, "{'body':{'input':'%s'}}", text);
}

static size_t approvals_asked(const Scene *scene) {
    return count_matches(stack_events(scene->stack, scene->runner->run), "{'type':'approval.requested'}");
}

static void approve(const Scene *scene, const char *id) {
    assert_exit(capgate(scene->stack, "approvals", "approve", id), 0);
}

static Scene scene_on(Stack *stack, const char *network, const char *code, bool own_tools) {
    Scene scene = {stack, receiver_start()};
    const char *url = scene.vendor->url, *config = scene.stack->config;
    write_file(config, "tools/llm.json",
               shown(profile_at("llm", url, "{'profile':{'model':'openai','methods':['POST']}}")));
    write_file(config, "tools/inbox.json",
               shown(tool_at("inbox", format("%s/inbox", url), "{'untrusted':true}")));
    write_file(config, "tools/lookup.json", shown(tool_at("lookup", format("%s/lookup", url), "{}")));
    write_file(
        config, "tools/refund.json",
        shown(tool_at("refund", format("%s/refund", url), "{'effect':'write','request':{'method':'POST'}}")));
    stack_apply(
        scene.stack,
        format("{'allowedOps':['artifact_read','exec_argv','exec_code','session_step','tool_call','http_"
               "request'],"
               "'allowedTools':['llm','inbox','lookup','refund'],'networkPolicy':'allowlist',"
               "'allowedDomains':['%s'],'allowedAddressRanges':['127.0.0.1/32'],'env':{'VENDOR':'%s'},"
               "'sandboxModes':['workspace-write','network-proxy-only']}",
               url + strlen("http://"), url),
        with_each_replaced(read_file(source_path("cli/starter/preset/policy.json")), "'", "\\u0027"));
    scene.runner = agent_start(scene.stack);
    const char *start = start_op(network, code, own_tools);
    if (text_equal(network, "allowlist"))
        assert_exit(capgate(scene.stack, "approvals", "approve", ask_approval(scene.runner, "start", start),
                            "--clear"),
                    0);
    else
        agent_send(scene.runner, "start", start);
    assert_json(agent_await(scene.runner, "start"), OK);
    assert_eventually(heard(&scene, "ready"));
    return scene;
}

static Scene scene_with(const char *code, bool own_tools) {
    return scene_on(stack_empty_org(), "proxy-only", code, own_tools);
}

static const char *call_of(const char *tool) {
    return format("{'op':'tool_call','args':{'tool':'%s'}}", tool);
}

static void read_payroll(const Scene *scene) {
    agent_upload(scene->runner, "input/payroll", "&redactionLevel=sensitive", "salaries");
    approve(scene, ask_approval(scene->runner, "read", PAYROLL_OP));
    assert_json(agent_await(scene->runner, "read"), OK);
}

Test(rules, an_agents_session_takes_only_its_runners_four_steps) {
    Scene scene = scene_with("", false);
    const char *refused = "{'status':'denied','reason':'op_not_allowed'}";
    assert_json(step(&scene, "read", ",'processId':'start'"), "%s", refused);
    assert_json(step(&scene, "write", ",'processId':'start','text':'x'"), "%s", refused);
    assert_json(agent_op(scene.runner, "{'op':'exec_code','args':{'code':'1','sessionId':'agent'}}"), "%s",
                refused);
    const char *beside = "{'op':'exec_argv','args':{'argv':['/usr/bin/true'],'sessionId':'agent'}}";
    Json *line = agent_op(scene.runner, beside);
    assert_json(line, "%s", refused);
    assert_mentions(text_at(line, "/message"), "is an agent's");
    line = agent_op(scene.runner, start_op("proxy-only", "", false));
    assert_json(line, "{'reason':'conflict'}");
    assert_mentions(text_at(line, "/message"), "has an agent already");
    assert_json(step(&scene, "list", ""), OK);
    assert_json(step(&scene, "close", ""), OK);

    assert_json(agent_op(scene.runner, beside), OK);
    line = agent_op(scene.runner, start_op("proxy-only", "", false));
    assert_json(line, "{'reason':'conflict'}");
    assert_mentions(text_at(line, "/message"), "needs a new one");
    assert_json(step(&scene, "close", ""), OK);
    assert_json(agent_op(scene.runner, start_op("proxy-only", "", false)), OK);
    cr_assert_eq(approvals_asked(&scene), 0);
}

Test(rules, a_pause_queues_an_agents_tool_calls_but_not_its_model_calls_or_its_steps) {
    Scene scene = scene_with("lookup = send('/tools/lookup', {})\n"
                             "turn()\n"
                             "assert answer(ask('small', 'paused')) == 'ok'\n"
                             "assert json.load(lookup.getresponse()) == {'ok': True}\n",
                             false);
    const char *refund = ask_approval(scene.runner, "refund", call_of("refund"));
    assert_json(agent_send(scene.runner, "before", call_of("inbox")), "{'status':'queued'}");
    next_turn(&scene);
    assert_eventually(find_match(json_get(agent_call(scene.runner, "GET", "/ops", NULL), "ops"),
                                 "{'tool':'lookup','status':'queued'}"));
    assert_json(agent_send(scene.runner, "after", call_of("inbox")), "{'status':'queued'}");
    next_turn(&scene);
    assert_eventually(heard(&scene, "paused"));
    assert_json(step(&scene, "list", ""), OK);
    assert_json(step(&scene, "wait", ",'processId':'start','timeoutMs':1"), "{'result':{'running':true}}");
    cr_assert_eq(json_count(scene.vendor->requests), 2);

    approve(&scene, refund);
    assert_agent_succeeds(&scene);
    assert_json(agent_await(scene.runner, "after"), OK);
    assert_json(scene.vendor->requests,
                "[{},{},{'path':'/refund'},{'path':'/inbox'},{'path':'/lookup'},{'path':'/inbox'}]");
}

Test(rules, calls_that_queue_in_a_pause_leave_room_for_model_calls) {
    Scene scene = scene_with("queued = [send('/tools/lookup', {}) for _ in range(32)]\n"
                             "turn()\n"
                             "assert answer(ask('small', 'paused')) == 'ok'\n",
                             false);
    ask_approval(scene.runner, "refund", call_of("refund"));
    next_turn(&scene);
    assert_eventually(count_matches(json_get(agent_call(scene.runner, "GET", "/ops", NULL), "ops"),
                                    "{'tool':'lookup','status':'queued'}") == 32);
    next_turn(&scene);
    assert_eventually(heard(&scene, "paused"));
    assert_agent_succeeds(&scene);
}

Test(rules, a_sensitive_file_reaches_no_model_by_reference_without_a_person) {
    Scene scene = scene_with("", false);
    Json *file = agent_upload(
        scene.runner, "input/request", "&redactionLevel=sensitive",
        shown(json("{'method':'POST','path':'/v1/responses','body':{'model':'small','input':'salaries'}}")));
    const char *id = ask_approval(
        scene.runner, "send",
        format("{'op':'http_request','args':{'profile':'llm','requestRef':'%s'}}", text_at(file, "/id")));
    assert_exit(capgate(scene.stack, "approvals", "deny", id), 0);
    assert_json(agent_await(scene.runner, "send"), "{'reason':'approval_denied'}");
    cr_assert_eq(heard(&scene, "salaries"), 0);
}

Test(rules, an_agent_opens_no_connection_after_sensitive_data) {
    Scene scene = scene_on(stack_empty_org(), "allowlist",
                           "def connect():\n"
                           "    link = http.client.HTTPConnection(os.environ['CAPGATE_URL'].split('/')[2])\n"
                           "    link.request('GET', os.environ['VENDOR'] + '/direct')\n"
                           "    return answer(link)\n"
                           "assert connect() == 'ok' and answer(ask('small', 'connected')) == 'ok'\n"
                           "turn()\n"
                           "assert connect() == 'policy_denied'\n",
                           false);
    next_turn(&scene);
    assert_eventually(heard(&scene, "connected"));
    read_payroll(&scene);
    next_turn(&scene);
    assert_agent_succeeds(&scene);
    cr_assert_eq(count_matches(scene.vendor->requests, "{'path':'/direct'}"), 1);
}

/* Whether the call that waits for a person has no client, and is kept for one. */
static bool awaits_repeat(const Scene *scene) {
    return text_equal(
        stack_sql(scene->stack, format("SELECT awaited_until > now_ms() + 300000 FROM ops WHERE "
                                       "run_id = '%s' AND status = 'awaiting_approval'",
                                       scene->runner->run)),
        "t");
}

Test(rules, each_model_is_approved_once_however_its_client_repeats_the_call) {
    Scene scene =
        scene_with("first = ask('small', 'salaries')\n"
                   "turn(); first.close(); turn()\n"
                   "other, again = ask('small', 'other'), ask('small', 'salaries')\n"
                   "assert [answer(again), answer(other), answer(ask('small', 'later'))] == ['ok'] * 3\n"
                   "assert answer(ask('large', 'barred')) == 'approval_denied'\n"
                   "last = ask('large', 'barred')\n"
                   "turn()\n",
                   false);
    read_payroll(&scene);
    next_turn(&scene);
    const char *small = stack_await_approval(scene.stack);
    next_turn(&scene);
    assert_eventually(awaits_repeat(&scene));
    next_turn(&scene);
    assert_eventually(!awaits_repeat(&scene));
    cr_assert_eq(heard(&scene, "salaries") + heard(&scene, "other"), 0);
    approve(&scene, small);

    assert_exit(capgate(scene.stack, "approvals", "deny", stack_await_approval(scene.stack)), 0);
    cr_assert(heard(&scene, "salaries") == 1 && heard(&scene, "other") == 1 && heard(&scene, "later") == 1);
    assert_eventually(approvals_asked(&scene) == 4); /* the file, the small model, and twice the large one */
    next_turn(&scene);
    assert_agent_succeeds(&scene);
    assert_json(step(&scene, "close", ""), OK);
    assert_json(agent_call(scene.runner, "GET", "", NULL),
                "{'openOps':0,'clearedRules':['models-after-sensitive for llm small']}");
    cr_assert_eq(heard(&scene, "barred"), 0);
    /* The file came through the runner, and the conversation holds it from then on. */
    Json *ops = json_get(agent_call(scene.runner, "GET", "/ops", NULL), "ops");
    cr_assert_eq(count_matches(ops, "{'tool':'llm','redactionLevel':'normal'}"), 1);
    cr_assert_eq(count_matches(ops, "{'tool':'llm','redactionLevel':'sensitive'}"), 5);
}

Test(rules, a_model_call_that_waits_for_a_person_is_repeated_after_its_gateway_is_killed) {
    Scene scene = scene_on(stack_private((Texts){0}), "proxy-only",
                           "try: assert answer(ask('small', 'salaries')) != 'ok'\n"
                           "except ConnectionError: pass\n"
                           "turn()\n"
                           "assert answer(ask('small', 'salaries')) == 'ok'\n",
                           false);
    read_payroll(&scene);
    next_turn(&scene);
    const char *small = stack_await_approval(scene.stack);
    stack_signal(scene.stack, "gateway", SIGKILL);
    assert_eventually(capgate(scene.stack, "approvals", "show", small).exit_code == 0);
    approve(&scene, small);
    cr_assert_eq(heard(&scene, "salaries"), 0);
    next_turn(&scene);
    assert_agent_succeeds(&scene);
    cr_assert_eq(heard(&scene, "salaries"), 1);
    cr_assert_eq(approvals_asked(&scene), 2);
}

Test(rules, own_tools_get_sensitive_files_once_and_untrusted_content_then_bars_the_way_out) {
    Scene scene = scene_with("assert open('../input/payroll').read() == 'salaries'\n"
                             "assert answer(send('/tools/lookup', {})) == 'approval_denied'\n",
                             true);
    assert_json(agent_op(scene.runner, call_of("inbox")), OK);
    assert_json(agent_op(scene.runner, call_of("lookup")), OK);
    agent_upload(scene.runner, "input/payroll", "&redactionLevel=sensitive", "salaries");

    approve(
        &scene,
        ask_approval(scene.runner, "signal",
                     "{'op':'session_step','args':{'sessionId':'agent','action':'signal','processId':'start',"
                     "'signal':'SIGUSR1'}}"));
    assert_json(agent_await(scene.runner, "signal"), OK);
    const char *way_out = stack_await_approval(scene.stack);
    assert_mentions(capgate(scene.stack, "approvals", "show", way_out).out, "has read untrusted content");
    assert_json(step(&scene, "list", ""), OK);
    assert_exit(capgate(scene.stack, "approvals", "deny", way_out), 0);
    assert_agent_succeeds(&scene);
    cr_assert_eq(count_matches(scene.vendor->requests, "{'path':'/lookup'}"), 1);
    assert_json(agent_call(scene.runner, "GET", "", NULL), "{'labels':['untrusted','sensitive']}");
    /* Steps that were not known as an agent's would now ask. */
    assert_mentions(capgate(scene.stack, "policy", "replay", scene.stack->config).err, "0 of 8 ops");
}
