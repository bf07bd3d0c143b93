#include "tests/system/runs/common.h"

#include <string.h>

Test(decisions, a_successful_op_leaves_artifacts_and_events) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_enrol(stack, NULL);
    Json *run = agent_claim(agent, "'onBehalfOf':'ana','correlationId':'ticket-7'");
    agent_send(agent, "sum", python_op("open('output/sum.txt', 'w').write('42'); print('top secret')"));
    Json *line = agent_await(agent, "sum");
    HashText hash = hash_text(hash_of(BYTES("42")));
    assert_json(line,
                "{'status':'ok','ruleId':'all','policyDecisionRef':'%s/sum','result':{'exitCode':0},"
                "'artifacts':[{'kind':'output','path':'output/sum.txt','size':2,'contentHash':'%s'}],"
                "'evidence':{'cleanup':{'processTreeReaped':true}}}",
                agent->run, hash.text);
    assert_json(agent_call(agent, "POST", "/finish", NULL), "{'state':'finished','ops':1,'openOps':0}");

    Json *events = stack_events(stack, agent->run);
    cr_assert_str_eq(event_types(events, NULL), "runner.selected runner.started runner.manifest.loaded "
                                                "runner.policy.loaded run.started run.finished");
    cr_assert_str_eq(event_types(events, "sum"),
                     "capability.requested capability.granted sandbox.exec.started "
                     "artifact.created sandbox.exec.finished");
    cr_assert_eq(count_matches(events,
                               "{'runnerHash':'%s','manifestHash':'%s','policyHash':'%s','onBehalfOf':'ana',"
                               "'correlationId':'ticket-7','actor':{'role':'runner'}}",
                               text_at(run, "/runnerHash"), text_at(run, "/manifestHash"),
                               text_at(run, "/policyHash")),
                 json_count(events));
    cr_assert_not(mentions(shown(events), "top secret"));
    const char *salted =
        stack_sql(stack, format("select hash_text(sha256(salt || request)),"
                                " hash_text(sha256(salt || result)) from ops where run_id = '%s'",
                                agent->run));
    const Json *finished = find_match(events, "{'type':'sandbox.exec.finished','exitCode':0,'evidence':{}}");
    cr_assert_str_eq(salted,
                     format("%s|%s",
                            text_at(find_match(events, "{'type':'capability.requested'}"), "/requestHash"),
                            text_at(finished, "/resultHash")));

    cr_assert_str_eq(capgate(stack, "artifacts", "get", text_at(line, "/artifacts/0/id")).out, "42");
    assert_json(capgate(stack, "artifacts", "--run", agent->run).lines, "[{'opId':'sum','size':2}]");
    assert_json(capgate(stack, "runs").lines, "[{'id':'%s','state':'finished'}]", agent->run);
    assert_json(capgate(stack, "ops", "show", agent->run, "sum").lines,
                "[{'request':{'op':'exec_argv'},'result':{'stdout':'top secret\\n'}}]");
}

static const struct {
    const char *op, *reason, *event, *hint;
} refusals[] = {
    {"{'op':'artifact_read','args':{'path':'input/../../etc/passwd'}}", "path_outside_workspace",
     "path.denied", "input/"},
    {"{'op':'artifact_read','args':{'path':'/etc/passwd'}}", "path_outside_workspace", "path.denied",
     "input/"},
    {"{'op':'artifact_write','args':{'path':'/tmp/x','content':''}}", "path_outside_workspace", "path.denied",
     "output/"},
    {"{'op':'artifact_write','args':{'path':'input/x','content':''}}", "path_not_writable", "path.denied",
     "output/"},
    {"{'op':'exec_argv','args':{'argv':'ls -l | wc'}}", "raw_shell_unsupported", "capability.denied", "argv"},
    {"{'op':'teleport','args':{}}", "unknown_op", "capability.denied", "exec_argv"},
    {"{'op':'artifact_read','args':{'path':'input/a','maxByte':1}}", "invalid_request", "capability.denied",
     "maxBytes"},
    {"{'op':'exec_argv','args':{'argv':['/usr/bin/true'],'env':{'A':'b'}}}", "invalid_request",
     "capability.denied", "env"},
    {"{'op':'exec_argv','args':{'argv':['/usr/bin/id']}}", "executable_not_allowed", "sandbox.exec.denied",
     "/usr/bin/true"},
    {"{'op':'exec_argv','args':{'argv':['true']}}", "executable_not_allowed", "sandbox.exec.denied",
     "/usr/bin/true"},
    {"{'op':'exec_argv','args':{'argv':['../usr/bin/true']}}", "executable_not_allowed",
     "sandbox.exec.denied", "/usr/bin/true"},
    {"{'op':'exec_argv','args':{'argv':['/usr/bin/true'],'network':'full'}}", "network_not_allowed",
     "network.denied", "off"},
    {"{'op':'tool_call','args':{'tool':'crm'}}", "op_not_allowed", "capability.denied", "exec_argv"},
    {"{'op':'exec_argv','args':{'argv':['/usr/bin/cat']}}", "policy_denied", "capability.denied", "no-cats"},
    {"{'op':'artifact_list','args':{},'runId':'another'}", "invalid_request", "capability.denied", "runId"},
    {"{'op':'artifact_list','op':'artifact_list','args':{}}", "invalid_request", "capability.denied", "op"},
    {"{'op':'artifact_list','args':{},'id':'a/b'}", "invalid_request", "capability.denied", "id"},
    {"{'op':'artifact_list','args':{},'correlationId':'a\\u0000b'}", "invalid_request", "capability.denied",
     "correlationId"},
    {"{'op':'artifact_list'", "invalid_request", "capability.denied", "column"},
    {"\xff\xfe\x01", "invalid_request", "capability.denied", ""},
    {"", "invalid_request", "capability.denied", ""},
};

Test(decisions, each_refusal_has_its_reason_its_event_and_a_hint_and_the_run_goes_on) {
    Stack *stack =
        stack_org(NULL, "{'rules':[" ALLOW_WORK
                        ",{'id':'no-cats','effect':'deny','when':{'executable':['/usr/bin/cat']}}]}");
    Agent *agent = agent_start(stack);
    for (size_t i = 0; i < COUNT(refusals); i++) {
        Json *line = agent_send(agent, format("op-%zu", i), refusals[i].op);
        assert_json(line, "{'id':'op-%zu','status':'denied','reason':'%s','eventType':'%s'}", i,
                    refusals[i].reason, refusals[i].event);
        assert_mentions(text_at(line, "/message"), refusals[i].hint);
    }
    assert_json(agent_op(agent, TRUE_OP), "{'status':'ok'}");

    Json *events = stack_events(stack, agent->run);
    for (size_t i = 0; i < COUNT(refusals); i++) {
        bool general = text_equal(refusals[i].event, "capability.denied");
        cr_assert_str_eq(
            event_types(events, format("op-%zu", i)),
            format("capability.requested %s%s", refusals[i].event, general ? "" : " capability.denied"));
        cr_assert(find_match(events, "{'opId':'op-%zu','type':'%s','reason':'%s','decision':'deny'}", i,
                             refusals[i].event, refusals[i].reason));
    }
    cr_assert(find_match(events, "{'type':'capability.denied','ruleId':'no-cats'}"));
    cr_assert_eq(count_matches(events, "{'type':'sandbox.exec.started'}"), 1);
}

Test(decisions, empty_lists_allow_nothing_and_a_runners_own_refusal_is_recorded) {
    Stack *stack = stack_org("{'allowedExecutables':[]}", "{'rules':[]}");
    Agent *agent = agent_start(stack);
    assert_json(agent_op(agent, TRUE_OP), "{'reason':'executable_not_allowed','ruleId':'(manifest)'}");
    assert_json(agent_op(agent, LIST_OP), "{'reason':'policy_denied','ruleId':'(default)'}");
    Json *line = run_op(stack, TRUE_OP);
    assert_json(line, "{'status':'denied','reason':'executable_not_allowed'}");
    cr_assert(find_match(stack_events(stack, text_at(line, "/runId")),
                         "{'type':'sandbox.exec.denied','refusedBy':'runner','op':'exec_argv'}"));
    assert_json(agent_call(agent, "POST", "/refusals", quoted("{'id':'x','reason':'ok','message':'m'}")),
                "{'problem':'invalid_request'}");
}

typedef struct {
    const Agent *agent;
    const char *op;
    Json *line;
} Sender;

static void send_one(void *context) {
    Sender *sender = context;
    sender->line = agent_op(sender->agent, sender->op);
}

Test(decisions, an_op_id_runs_once_however_often_and_concurrently_it_is_sent) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack);
    Json *op = json("%s", python_op("import os; print(os.urandom(8).hex())"));
    json_set_text(op, "id", "once");
    Sender senders[8];
    TaskGroup group = {0};
    for (size_t i = 0; i < COUNT(senders); i++) {
        senders[i] = (Sender){agent, shown(op)};
        task_group_spawn(test_loop(), &group, send_one, &senders[i]);
    }
    task_group_wait(test_loop(), &group);
    assert_json(senders[0].line, "{'status':'ok'}");
    for (size_t i = 1; i < COUNT(senders); i++)
        cr_assert_str_eq(shown(senders[i].line), shown(senders[0].line));
    json_set_text(op, "createdAt", "2027-01-01T00:00:00Z");
    cr_assert(json_same(agent_op(agent, shown(op)), senders[0].line));

    assert_json(agent_send(agent, "once", TRUE_OP), "{'status':'denied','reason':'op_id_conflict'}");
    cr_assert(json_same(agent_await(agent, "once"), senders[0].line));
    cr_assert_str_eq(event_types(stack_events(stack, agent->run), "once"),
                     "capability.requested capability.granted sandbox.exec.started sandbox.exec.finished "
                     "capability.denied");
    agent_claim(agent, NULL);
    assert_json(agent_op(agent, "{'id':'once','op':'artifact_list','args':{}}"), "{'status':'ok'}");
}

Test(decisions, labels_change_later_decisions_and_follow_the_workspace) {
    Stack *stack = stack_org(
        NULL, "{'rules':[" ALLOW_WORK ","
              "{'id':'taint','effect':'allow','when':{'op':['artifact_read']},'addLabels':['seen']},"
              "{'id':'sealed','effect':'deny','when':{'op':['exec_argv'],'runLabels':['seen']}}]}");
    Agent *agent = agent_start(stack);
    assert_json(agent_op(agent, write_op("output/a", "kept")), "{'status':'ok'}");
    assert_json(agent_op(agent, TRUE_OP), "{'status':'ok'}");
    assert_json(agent_op(agent, read_op("output/a")), "{'status':'ok'}");
    assert_json(agent_op(agent, TRUE_OP), "{'status':'denied','ruleId':'sealed'}");
    Json *first = agent_call(agent, "POST", "/finish", NULL);
    cr_assert_eq(count_matches(stack_events(stack, agent->run), "{'type':'run.labelled','labels':['seen']}"),
                 1);

    assert_json(agent_claim(agent, format("'fromRun':'%s'", agent->run)),
                "{'labels':['seen'],'workspace':{'files':1,'hash':'%s'}}", text_at(first, "/workspace/hash"));
    assert_json(agent_op(agent, TRUE_OP), "{'status':'denied','ruleId':'sealed'}");
    assert_json(agent_op(agent, write_op("output/b", "new")), "{'status':'ok'}");
    assert_json(agent_op(agent, read_op("output/a")), "{'result':{'content':'kept'}}");
    assert_json(capgate(stack, "runs", "files", text_at(first, "/id")).lines, "[{'path':'output/a'}]");
    assert_json(agent_claim(agent, "'fromRun':'nothing'"), "{'problem':'not_found'}");
    assert_json(agent_claim(agent, NULL), "{'labels':[]}");
}

Test(decisions, caps_hold_exactly_under_concurrency_by_run_and_by_minute) {
    Stack *stack = stack_org(
        NULL,
        "{'rules':[{'id':'lists','effect':'allow','when':{'op':['artifact_list']},'limit':{'perRun':3}},"
        "{'id':'execs','effect':'allow','when':{'op':['exec_argv']},'limit':{'perMinute':2}}]}");
    Agent *agent = agent_start(stack);
    Sender senders[12];
    TaskGroup group = {0};
    for (size_t i = 0; i < COUNT(senders); i++) {
        senders[i] = (Sender){agent, LIST_OP};
        task_group_spawn(test_loop(), &group, send_one, &senders[i]);
    }
    task_group_wait(test_loop(), &group);
    Json *lines = json_new_array(test_arena());
    for (size_t i = 0; i < COUNT(senders); i++)
        json_append(lines, senders[i].line);
    cr_assert_eq(count_matches(lines, "{'status':'ok'}"), 3);
    cr_assert_eq(count_matches(lines, "{'status':'denied','ruleId':'lists'}"), 9);

    assert_json(agent_op(agent, TRUE_OP), "{'status':'ok'}");
    agent_claim(agent, NULL);
    assert_json(agent_op(agent, LIST_OP), "{'status':'ok'}");
    assert_json(agent_op(agent, TRUE_OP), "{'status':'ok'}");
    assert_json(agent_op(agent, TRUE_OP), "{'status':'denied','reason':'rate_limited','ruleId':'execs'}");
    stack_sql(stack,
              format("update rule_matches_by_second set second = second - 64 where org = '%s'", stack->org));
    assert_json(agent_op(agent, TRUE_OP), "{'status':'ok'}");
}

Test(decisions, full_access_is_an_event_and_a_warning_on_every_op) {
    Stack *stack = stack_org("{'sandboxModes':['workspace-write','danger-full-access']}", NULL);
    Agent *agent = agent_start(stack);
    cr_assert_null(json_get(agent_op(agent, TRUE_OP), "warning"));
    assert_json(agent_claim(agent, "'sandboxMode':'read-only'"), "{'problem':'sandbox_mode_not_allowed'}");
    agent_claim(agent, "'sandboxMode':'danger-full-access'");
    assert_mentions(text_at(agent_op(agent, TRUE_OP), "/warning"), "danger-full-access");
    cr_assert_eq(count_matches(stack_events(stack, NULL), "{'type':'sandbox.danger_full_access'}"), 1);
}
