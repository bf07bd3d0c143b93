/* The gateway's side of sessions of processes: turns, what rules see, approvals and closings. */
#include "tests/support/approvals.h"
#include "tests/support/sleeper.h"

#include <signal.h>

#define MANIFEST(more) \
    "{'allowedOps':['artifact_read','artifact_write','exec_argv','session_step']," \
    "'allowedExecutables':['/usr/bin/python3','/usr/bin/true','/usr/bin/cat','/usr/bin/rm','/usr/bin/" \
    "sleep']" more "}"
#define POLICY(more) \
    "{'rules':[{'id':'work','effect':'allow','when':{'op':['artifact_read','artifact_write','exec_argv'," \
    "'session_step']}}" more "]}"

#define EXEC(argv, more) "{'op':'exec_argv','args':{'argv':[" argv "]" more "}}"
#define HERE ",'sessionId':'default'"
#define BACKGROUND ",'background':true"
#define TRUE_STEP EXEC("'/usr/bin/true'", HERE)
#define LONG_STEP EXEC("'/usr/bin/sleep','600'", HERE ",'timeoutMs':600000")
#define STEP(action, more) "{'op':'session_step','args':{'action':'" action "'" more "}}"
#define OK "{'status':'ok'}"
#define CLOSED "{'status':'failed','reason':'session_closed'}"

static Json *run_as(const Agent *agent, const char *id, const char *op) {
    agent_send(agent, id, op);
    return agent_await(agent, id);
}

static void assert_closed(const Json *line, const char *cause) {
    assert_json(line, CLOSED);
    assert_mentions(text_at(line, "/message"), cause);
}

static Json *dry_run(Person *author, const Agent *agent, const char *more, const char *op) {
    return person_call(author, "POST", "/v1/decisions",
                       format("{'runId':'%s',%s%s", agent->run, more, op + 1));
}

Test(rules, a_session_needs_the_manifests_leave) {
    Agent *agent = agent_start(stack_org(NULL, NULL));
    assert_json(agent_op(agent, TRUE_OP), OK);
    assert_json(agent_op(agent, TRUE_STEP), "{'status':'denied','reason':'op_not_allowed'}");
    assert_json(agent_op(agent, STEP("close", "")), "{'status':'denied','reason':'op_not_allowed'}");
}

Test(rules, steps_take_turns_and_neither_a_cancel_nor_a_close_waits) {
    Stack *stack = stack_org(
        MANIFEST(""),
        POLICY(",{'id':'late','effect':'deny','when':{'executable':'/usr/bin/rm','path':'output/late'}}"));
    Agent *agent = agent_start(stack);
    assert_json(agent_op(agent, STEP("list", "")), CLOSED);
    assert_json(agent_op(agent, TRUE_STEP), OK);
    agent_send(agent, "long", LONG_STEP);
    assert_json(agent_send(agent, "reader", EXEC("'/usr/bin/cat','output/late'", HERE)),
                "{'status':'queued'}");
    assert_json(agent_send(agent, "unwanted", TRUE_STEP), "{'status':'queued'}");
    assert_json(agent_send(agent, "remover", EXEC("'/usr/bin/rm','output/late'", HERE)),
                "{'status':'queued'}");
    assert_json(agent_op(agent, EXEC("'/usr/bin/true'", ",'sessionId':'other'")), OK);
    assert_json(agent_op(agent, "{'op':'artifact_write','args':{'path':'output/late','content':'seen'}}"),
                OK);
    assert_json(agent_call(agent, "POST", "/ops/unwanted/cancel", NULL), "{'status':'cancelled'}");
    assert_json(json_at(capgate(stack, "receipt", agent->run, "unwanted").lines, 0),
                "{'summary':{'status':'cancelled'}}");
    agent_call(agent, "POST", "/ops/long/cancel", NULL);
    assert_json(agent_await(agent, "reader"), "{'status':'ok','result':{'stdout':'seen'}}");
    assert_json(agent_await(agent, "remover"), "{'status':'denied','ruleId':'late'}");

    agent_send(agent, "longer", LONG_STEP);
    agent_send(agent, "behind", TRUE_STEP);
    assert_json(agent_op(agent, STEP("close", "")), "{'status':'ok','ruleId':'(session)'}");
    assert_json(agent_await(agent, "longer"), "{'status':'cancelled'}");
    assert_json(agent_await(agent, "behind"), "{'status':'cancelled'}");
    assert_json(agent_op(agent, TRUE_STEP), OK);
}

Test(rules, text_for_a_process_is_judged_as_its_programs_input) {
    Stack *stack = stack_org(MANIFEST(""), POLICY(",{'id':'python','effect':'require_approval','when':{'op':'"
                                                  "exec_argv','executable':'/usr/bin/python3'}}"));
    Agent *agent = agent_start(stack);
    Person *expert = person_new(stack, "expert", TEXTS("expert"));
    assert_json(run_as(agent, "cat", EXEC("'/usr/bin/cat'", BACKGROUND ",'maxOutputBytes':4")), OK);
    assert_json(cast_vote(expert, ask_approval(agent, "python", EXEC("'/usr/bin/python3','-'", BACKGROUND)),
                          "approve", NULL),
                "{'state':'approved'}");
    assert_json(agent_await(agent, "python"), "{'status':'ok','result':{'processId':'python'}}");

    /* A step returns no more of a process's output than rules allowed its start. */
    assert_json(agent_op(agent, STEP("write", ",'processId':'cat','text':'abcdef','timeoutMs':600000")),
                "{'status':'ok','result':{'stdout':'abcd','stdoutUnreadBytes':2}}");
    assert_json(agent_op(agent, STEP("read", ",'processId':'python'")), OK);
    assert_json(agent_op(agent, STEP("write", ",'processId':'nobody','text':'a'")), "{'reason':'not_found'}");
    const char *approval = ask_approval(
        agent, "code", STEP("write", ",'processId':'python','text':'print(6*7)','closeStdin':true"));
    assert_json(agent_send(agent, "wait", STEP("wait", ",'processId':'python'")), "{'status':'queued'}");
    assert_json(person_call(expert, "GET", format("/v1/approvals/%s", approval), NULL),
                "{'session':{'id':'default','opens':false,'recipient':{'sentence':'Run python3 -'},"
                "'steps':[{'opId':'cat','mayStillRun':true},{'opId':'python'},{},{}]}}");
    assert_mentions(person_runs(expert, "approvals", "show", approval).out,
                    "cat, ok, may still run: Run cat");
    assert_json(cast_vote(expert, approval, "approve", NULL), "{'state':'approved'}");
    Json *wrote = agent_await(agent, "code"), *waited = agent_await(agent, "wait");
    assert_json(waited, "{'status':'ok','result':{'running':false,'exitCode':0}}");
    cr_assert_str_eq(format("%s%s", text_at(wrote, "/result/stdout"), text_at(waited, "/result/stdout")),
                     "42\n");

    /* What is sent during a pause runs in order of arrival, whether it is a step or not. */
    approval = ask_approval(agent, "asks", EXEC("'/usr/bin/python3'", HERE));
    agent_send(agent, "one", "{'op':'artifact_write','args':{'path':'output/order','content':'1'}}");
    agent_send(agent, "reads", EXEC("'/usr/bin/cat','output/order'", HERE));
    agent_send(agent, "removes", EXEC("'/usr/bin/rm','output/order'", HERE));
    agent_send(agent, "misses", EXEC("'/usr/bin/cat','output/order'", ""));
    cast_vote(expert, approval, "approve", NULL);
    assert_json(agent_await(agent, "reads"), "{'result':{'stdout':'1'}}");
    assert_json(agent_await(agent, "misses"), "{'result':{'exitCode':1}}");

    ask_approval(agent, "pausing", EXEC("'/usr/bin/python3'", ""));
    assert_json(agent_op(agent, STEP("close", "")), OK);
}

Test(rules, a_program_counts_for_as_long_as_a_daemon_of_its_lives) {
    Stack *stack = stack_org(
        MANIFEST(""), POLICY(",{'id':'pii','effect':'deny','when':{'op':'exec_argv','executable':'/usr/bin/"
                             "python3','redactionLevel':'sensitive'}}"));
    Agent *agent = agent_start(stack);
    Person *author = person_new(stack, "author", TEXTS("expert"));
    const char *supposing = "'redactionLevel':'sensitive',", *list = STEP("list", "");
    assert_json(dry_run(author, agent, "", list), "{'decision':'deny','reason':'session_closed'}");
    assert_json(agent_op(agent, EXEC("'/usr/bin/python3','-c',''", HERE)), OK);
    assert_json(dry_run(author, agent, supposing, list), "{'decision':'allow'}");

    const char *code = gate_code("import os; os.fork() and os._exit(0); os.setsid()", "pass");
    Json *op = json("%s", python_op(code));
    json_set_text(json_get(op, "args"), "sessionId", "default");
    assert_json(agent_call(agent, "POST", "/ops?id=parent", shown(op)), OK);
    assert_json(agent_op(agent, list), OK);
    assert_mentions(text_at(dry_run(author, agent, supposing, list), "/message"), "process parent");
    gate_open(code, 1);
    assert_eventually(agent_op(agent, list) &&
                      text_equal(text_at(dry_run(author, agent, supposing, list), "/decision"), "allow"));

    json_set_bool(json_get(op, "args"), "background", true);
    assert_json(agent_call(agent, "POST", "/ops?id=starter", shown(op)), OK);
    assert_json(agent_op(agent, STEP("wait", ",'processId':'starter','timeoutMs':600000")),
                "{'result':{'running':false}}");
    agent_upload(agent, "output/people", "&redactionLevel=sensitive", "ana");
    assert_json(agent_op(agent, STEP("read", ",'processId':'starter'")),
                "{'status':'denied','ruleId':'pii'}");
}

Test(rules, a_run_that_continues_another_is_told_once_that_its_sessions_are_gone) {
    Agent *agent = agent_start(stack_org(MANIFEST(""), POLICY("")));
    assert_json(agent_op(agent, TRUE_STEP), OK);
    assert_json(agent_call(agent, "POST", "/finish", "{}"), "{'state':'finished'}");
    agent_claim(agent, format("'fromRun':'%s'", agent->run));
    assert_closed(agent_op(agent, TRUE_STEP), "run_ended");
    assert_json(agent_op(agent, TRUE_STEP), OK);
}

Test(rules, a_session_remembers_its_network_its_paths_and_its_level) {
    Stack *stack = stack_org(
        MANIFEST(",'sandboxModes':['workspace-write','network-proxy-only'],'networkPolicy':'allowlist','"
                 "allowedDomains':['a.example']"),
        POLICY(",{'id':'keys','effect':'deny','when':{'executable':'/usr/bin/true','path':'output/key'}},"
               "{'id':'leaks','effect':'deny','when':{'redactionLevel':'sensitive','egress':true}},"
               "{'id':'sleepers','effect':'deny','when':{'executable':'/usr/bin/"
               "sleep','redactionLevel':'sensitive'}}"));
    Agent *agent = agent_start(stack);
    assert_json(agent_op(agent, EXEC("'/usr/bin/true'", ",'sessionId':'online','network':'allowlist'")), OK);
    assert_json(agent_op(agent, STEP("list", ",'sessionId':'online'")), OK);
    Json *other = agent_op(agent, EXEC("'/usr/bin/true'", ",'sessionId':'online','network':'off'"));
    assert_json(other, "{'status':'denied','reason':'network_not_allowed'}");
    assert_mentions(text_at(other, "/message"), "use another sessionId");

    assert_json(agent_op(agent, TRUE_STEP), OK);
    assert_json(agent_op(agent, "{'op':'artifact_write','args':{'path':'output/key','content':'k'}}"), OK);
    assert_json(agent_op(agent, EXEC("'/usr/bin/rm','output/key'", HERE)), "{'result':{'exitCode':0}}");
    assert_json(agent_op(agent, TRUE_OP), OK);
    assert_json(run_as(agent, "held", TRUE_STEP), "{'status':'denied','ruleId':'keys'}");
    assert_mentions(capgate(stack, "policy", "explain", format("%s/held", agent->run)).out,
                    "\"keys\" denies");

    assert_json(run_as(agent, "sleeper", EXEC("'/usr/bin/sleep','600'", BACKGROUND ",'sessionId':'busy'")),
                OK);
    agent_upload(agent, "output/people", "&redactionLevel=sensitive", "ana");
    assert_json(run_as(agent, "leak", STEP("list", ",'sessionId':'online'")),
                "{'status':'denied','ruleId':'leaks'}");
    Json *beside = agent_op(agent, EXEC("'/usr/bin/cat','output/people'", ",'sessionId':'busy'"));
    assert_json(beside, "{'status':'denied','ruleId':'sleepers'}");
    assert_mentions(text_at(beside, "/message"), "process sleeper");
    assert_json(agent_op(agent, EXEC("'/usr/bin/rm','output/people'", HERE)), "{'result':{'exitCode':0}}");

    /* The file is gone, and only the session that held it still counts as reading it. */
    assert_json(agent_op(agent, EXEC("'/usr/bin/sleep','0'", ",'sessionId':'busy'")), OK);
    assert_json(agent_op(agent, STEP("list", ",'sessionId':'online'")), OK);
    assert_json(agent_op(agent, EXEC("'/usr/bin/sleep','0'", HERE)),
                "{'status':'denied','ruleId':'sleepers'}");
    assert_json(agent_op(agent, STEP("close", "")), OK);
    assert_json(agent_op(agent, EXEC("'/usr/bin/sleep','0'", HERE)), OK);
    assert_json(agent_op(agent, TRUE_STEP), OK);

    Ran replayed = capgate(stack, "policy", "replay", stack->config, "--run", agent->run);
    assert_exit(replayed, 0);
    assert_mentions(replayed.err, "0 of ");
}

Test(rules, an_org_has_a_quota_and_a_session_a_lifetime) {
    Stack *stack =
        stack_clocked(TEXTS("--gateway-flag=--org-sessions-max=2", "--gateway-flag=--workspace-files-max=1"));
    stack_apply(stack, MANIFEST(",'maxRuntimeMs':3000000"),
                POLICY(",{'id':'ask','effect':'require_approval','when':{'executable':'/usr/bin/cat'}},"
                       "{'id':'keys','effect':'deny','when':{'path':'output/key'}}"));
    Agent *agent = agent_start(stack), *second = agent_start(stack);
    assert_json(agent_op(agent, TRUE_STEP), OK);
    assert_json(agent_op(second, TRUE_STEP), OK);
    const char *third = EXEC("'/usr/bin/true'", ",'sessionId':'third'");
    Json *refused = agent_op(agent, third);
    assert_json(refused, "{'reason':'quota_exceeded'}");
    assert_mentions(text_at(refused, "/message"), "--org-sessions-max");
    for (int i = 0; i < 5; i++) { /* its paths are bounded too, at those of four full workspaces */
        assert_json(agent_op(second, TRUE_STEP), OK);
        if (i > 0)
            assert_json(agent_op(second, format(EXEC("'/usr/bin/rm','output/%d'", HERE), i - 1)), OK);
        agent_upload(second, format("output/%d", i), "", "a");
    }
    assert_json(agent_op(second, TRUE_STEP), "{'reason':'quota_exceeded'}");
    assert_json(agent_op(second, STEP("close", "")), OK);
    assert_json(agent_op(agent, third), OK);

    /* Its time runs on while the run is paused, and what was approved for it runs in no other. */
    cr_assert_null(json_get(agent_op(agent, TRUE_STEP), "warning"));
    clock_advance(42 * MINUTE_MS);
    assert_mentions(text_at(agent_op(agent, TRUE_STEP), "/warning"), "maxRuntimeMs");
    const char *approval = ask_approval(agent, "approved", EXEC("'/usr/bin/cat'", HERE));
    agent_send(agent, "unaware", TRUE_STEP);
    clock_advance(10 * MINUTE_MS);
    cast_vote(person_new(stack, "expert", TEXTS("expert")), approval, "approve", NULL);
    assert_closed(agent_await(agent, "approved"), "(lifetime)");
    assert_closed(agent_await(agent, "unaware"), "(lifetime)");
    assert_json(agent_call(agent, "POST", "/resume", NULL), "{'state':'active'}");
    assert_json(agent_op(agent, TRUE_STEP), OK);
}

Test(rules, the_line_outlives_a_gateway_and_a_lost_step_is_not_repeated) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, MANIFEST(""), POLICY(""));
    Stack *second = stack_second_gateway(stack, (Texts){0});
    Agent *agent = agent_start(stack), *there = agent_enrol(second, NULL);
    assert_json(agent_op(agent, TRUE_STEP), OK);
    agent_send(agent, "first", LONG_STEP);
    assert_json(agent_call(agent, "POST", "/detach", NULL), "{'detached':true}");
    there->run = agent->run;
    assert_json(agent_call(there, "POST", "/resume", NULL), "{'state':'active'}");
    assert_json(agent_send(there, "next", STEP("list", "")), "{'status':'queued'}");
    assert_json(agent_call(there, "POST", "/detach", NULL), "{'detached':true}");
    stack_signal(second, "gateway", SIGKILL);
    assert_json(agent_call(agent, "POST", "/resume", NULL), "{'state':'active'}");
    agent_call(agent, "POST", "/ops/first/cancel", NULL);
    assert_json(agent_await(agent, "next"), OK);

    agent_call(
        agent, "POST", "/ops?live=true&waitMs=0",
        quoted("{'id':'lost','op':'exec_argv','args':{'sessionId':'default','timeoutMs':600000,'argv':["
               "'/usr/bin/python3','-uc','import time;print(\\\"begun\\\");time.sleep(600)']}}"));
    assert_mentions(shown(agent_call(agent, "GET", "/ops/lost/output?waitMs=60000", NULL)), "begun");
    stack_signal(stack, "supervisor", SIGKILL);
    assert_json(agent_await(agent, "lost"), "{'status':'failed','reason':'worker_lost'}");
    cr_assert_str_eq(stack_sql(stack, "select attempt from ops where id = 'lost'"), "1");
    stack_await_event(stack, "{'type':'session.closed','sessionId':'default','cause':'worker_lost'}");
    assert_closed(agent_op(agent, TRUE_STEP), "(worker_lost)");
    assert_json(agent_op(agent, TRUE_STEP), OK);
}

/* Leaves a process that has had its file merged by a step, and has added to it since. */
static void change_between_steps(const Agent *agent, const char *session) {
    const char *code = gate_code(
        format("f = open('output/%s', 'w'); f.write('early'); f.flush(); print(flush=True)", session),
        "f.write(' late'); f.close()");
    Json *op = json("%s", python_op(code));
    json_set_bool(json_get(op, "args"), "background", true);
    json_set_text(json_get(op, "args"), "sessionId", session);
    assert_json(agent_call(agent, "POST", format("/ops?id=%s", session), shown(op)), OK);
    assert_json(agent_op(agent, format(STEP("read", ",'sessionId':'%s','processId':'%s','timeoutMs':600000"),
                                       session, session)),
                "{'result':{'stdout':'\\n'}}");
    gate_open(code, 1);
    assert_eventually(!sleeper_is_running(code));
}

static Json *close_as_person(const Agent *agent, const char *session) {
    person_call(person_new(agent->stack, session, TEXTS("ops")), "POST",
                format("/v1/runs/%s/sessions/%s/close", agent->run, session), NULL);
    return stack_await_event(agent->stack, "{'type':'session.closed','sessionId':'%s'}", session);
}

Test(rules, a_closing_merges_the_last_changes_or_keeps_them_apart) {
    Stack *stack = stack_org(MANIFEST(""), POLICY(""));
    Agent *agent = agent_start(stack);
    change_between_steps(agent, "default");
    cr_assert_null(json_get(close_as_person(agent, "default"), "notMerged"));
    assert_json(agent_op(agent, EXEC("'/usr/bin/cat','output/default'", "")),
                "{'result':{'stdout':'early late'}}");
    assert_closed(agent_op(agent, TRUE_STEP), "a person closed it");
    assert_json(agent_op(agent, TRUE_STEP), OK);

    change_between_steps(agent, "rival");
    assert_json(agent_op(agent, "{'op':'artifact_write','args':{'path':'output/rival','content':'theirs'}}"),
                OK);
    assert_json(close_as_person(agent, "rival"), "{'notMerged':'workspace_conflict'}");
    assert_json(agent_op(agent, EXEC("'/usr/bin/cat','output/rival'", "")), "{'result':{'stdout':'theirs'}}");
    stack_await_event(
        stack, "{'type':'artifact.created','opId':'rival','artifacts':[{'label':'unfinished','size':10}]}");

    Json *receipt = json_at(capgate(stack, "receipt", agent->run, "rival", "--with-contents").lines, 0);
    assert_json(receipt, "{'summary':{'sessionId':'rival','status':'ok'}}");
    assert_exit(capgate(stack, "receipt", "verify",
                        write_file(scratch_folder(), "receipt.json", shown(receipt)), "--trust",
                        text_at(stack->context, "/ledgerKeyFile")),
                0);
}
