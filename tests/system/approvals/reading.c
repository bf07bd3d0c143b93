/* What an approver is shown, and finding it. */
#include "tests/support/approvals.h"

#define ASK_RULE(approval) "{'id':'ask','effect':'require_approval','when':{},'approval':{" approval "}}"

static Stack *stack;

static Agent *start(const char *rules) {
    stack = stack_empty_org();
    apply_with_tools(stack, receiver_start(), NULL, rules);
    return agent_start(stack);
}

static Json *details(Person *person, const char *id) {
    return person_call(person, "GET", format("/v1/approvals/%s", id), NULL);
}

static const char *ask_python(Agent *agent, const char *id, const char *words, const char *more) {
    return ask_approval(agent, id,
                        format("{'op':'exec_argv','args':{'argv':['/usr/bin/python3',%s]%s}}", words, more));
}

Test(reading, whoever_decides_reads_the_named_files_as_they_were) {
    Agent *agent = start(ASK_RULE(""));
    Person *ops = person_new(stack, "ops", TEXTS("ops")),
           *auditor = person_new(stack, "auditor", TEXTS("auditor"));
    agent_upload(agent, "input/close.py", "", "print(1)\n\x1b[2J\n");
    agent_upload(agent, "input/other", "", "unnamed");
    const char *id = ask_python(agent, "script", "'input/close.py'", ""),
               *idle = ask_python(agent, "idle", "'-c','input()'", "");
    agent_upload(agent, "input/close.py", "", "print(2)");
    const char *text = person_runs(ops, "approvals", "show", id).out;
    assert_mentions(text, "Run python3 input/close.py");
    cr_assert(mentions(text, "  | print(1)\n") && !mentions(text, "\x1b") && !mentions(text, "unnamed"), "%s",
              text);
    cr_assert_str_eq(person_runs(ops, "approvals", "file", id, "input/close.py").out, "print(1)\n\x1b[2J\n");
    assert_mentions(person_runs(ops, "approvals", "file", id, "input/other").err,
                    "names no file input/other");
    assert_mentions(person_runs(ops, "approvals", "approve", id, idle).err,
                    format("all that %s would do", id));
    assert_json(details(ops, idle), "{'state':'approved','namedFiles':[]}");

    agent_upload(agent, "input/pay/roll", "&redactionLevel=sensitive", "Ana 9000");
    id = ask_python(agent, "folder", "'input/pay'", "");
    assert_mentions(person_runs(auditor, "approvals", "file", id, "input/pay/roll").err,
                    "that your role may read");
    cr_assert_str_eq(person_runs(ops, "approvals", "file", id, "input/pay/roll").out, "Ana 9000");
    stack_await_event(
        stack, "{'type':'capability.viewed','actor':{'name':'ops'},'artifacts':[{'path':'input/pay/roll'}]}");
}

Test(reading, a_file_is_named_in_any_spelling) {
    Agent *agent = start(ASK_RULE(""));
    Person *expert = person_new(stack, "expert", TEXTS("expert"));
    agent_upload(agent, "input/close.py", "", "pass");
    assert_json(
        agent_call(agent, "POST", "/files",
                   quoted("{'files':[{'path':'output/a/up','kind':'link','target':'../../input/x'},"
                          "{'path':'output/b/main','kind':'link','target':'/workspace/input/close.py'}]}")),
        "{'artifacts':[]}");
    const char *const spellings[][2] = {
        {"'/workspace/input/close.py'", ""},
        {"'../input/./close.py'", ",'cwd':'output'"},
        {"'--script=inputs/close.py'", ""},
        {"'-m','close'", ",'cwd':'input'"},
        {"'-minput.close'", ""},
        {"'-Bum','input.close'", ""},
        {"'-finput/close.py'", ""},
        {"'output/a/up/../close.py'", ""},
        {"'output/b'", ""},
        {"'-'", ",'stdin':'exec(open(\\u0027input/close.py\\u0027).read())'"}};
    for (size_t i = 0; i < COUNT(spellings); i++)
        assert_json(
            details(expert, ask_python(agent, format("op%zu", i), spellings[i][0], spellings[i][1])),
            "{'canApproveInBatch':false,'namedFiles':[{'path':'input/close.py','size':4,'canRead':true}]}");
}

Test(reading, a_path_with_spaces_is_named_inside_an_argument) {
    Agent *agent = start(ASK_RULE(""));
    Person *expert = person_new(stack, "expert", TEXTS("expert"));
    agent_upload(agent, "input/close (1).py", "", "pass");
    const char *const spellings[] = {"'--script=input/close (1).py'",
                                     "'-c','exec(open(\\u0027input/close (1).py\\u0027).read())'"};
    for (size_t i = 0; i < COUNT(spellings); i++)
        assert_json(details(expert, ask_python(agent, format("op%zu", i), spellings[i], "")),
                    "{'canApproveInBatch':false,'namedFiles':[{'path':'input/close (1).py'}]}");
}

Test(reading, start_up_files_and_the_end_of_a_link_are_shown_unasked) {
    Agent *agent = start(ASK_RULE(""));
    Person *ops = person_new(stack, "ops", TEXTS("ops"));
    static const char *const paths[] = {"state/home/.gitconfig", "state/env/lib/site-packages/hook.pth",
                                        "output/hidden", "output/model.pth", "state/home/.cache/pip/wheel"};
    for (size_t i = 0; i < COUNT(paths); i++)
        agent_upload(agent, paths[i], "", "x");
    agent_call(
        agent, "POST", "/files",
        quoted("{'files':[{'path':'state/usercustomize.py','kind':'link','target':'../output/hidden'}]}"));
    const char *id = ask_python(agent, "bare", "'-c','pass'", "");
    assert_json(details(ops, id), "{'startupFiles':['state/env/lib/site-packages/hook.pth','state/home/"
                                  ".gitconfig','state/usercustomize.py'],"
                                  "'namedFiles':[{'path':'output/hidden','canRead':true},{'path':'state/env/"
                                  "lib/site-packages/hook.pth'},"
                                  "{'path':'state/home/.gitconfig'}],'canApproveInBatch':false,"
                                  "'namedLinks':['state/usercustomize.py']}");
    assert_mentions(person_runs(ops, "approvals", "show", id).out, "state/usercustomize.py");
    cast_vote(ops, id, "deny", NULL);
    id = ask_approval(agent, "write",
                      "{'op':'artifact_write','args':{'path':'state/usercustomize.py','content':''}}");
    assert_json(details(ops, id), "{'resolvedPath':'output/hidden','canApproveInBatch':false}");
}

Test(reading, a_vote_revoked_before_the_decision_never_shows_as_counting) {
    Agent *agent = start(ASK_RULE("'count':2"));
    const char *id = ask_approval(agent, "refund", refund_op(5));
    Person *gone = person_new(stack, "gone", TEXTS("expert")),
           *later = person_new(stack, "later", TEXTS("expert")),
           *last = person_new(stack, "last", TEXTS("expert"));
    cast_vote(gone, id, "approve", NULL);
    assert_exit(capgate(stack, "revoke", "token", gone->token_id), 0);
    assert_mentions(person_runs(last, "approvals", "show", id).out,
                    "does not count: the token that cast it was revoked");
    cast_vote(later, id, "approve", NULL);
    cast_vote(last, id, "approve", NULL);
    assert_exit(capgate(stack, "revoke", "token", later->token_id), 0);
    assert_json(details(last, id),
                "{'state':'approved','requirements':[{'approvers':2}],"
                "'votes':[{'counts':false},{'counts':true,'tokenRevoked':true},{'counts':true}]}");
}

Test(reading, a_search_finds_only_what_the_role_may_read) {
    Agent *agent = start(ASK_RULE("'roles':['expert']"));
    ask_approval(
        agent, "first",
        "{'op':'tool_call','args':{'tool':'crm_refund','input':{'amount':1250.10,'note':'Żółć Straße'}}}");
    ask_approval(agent, "second", refund_op(2));
    assert_json(capgate(stack, "approvals", "list", "--order", "newest").lines,
                "[{'opId':'second'},{'opId':'first'}]");
    assert_json(capgate(stack, "approvals", "list", "--search", "ŻÓŁĆ 1250.1 STRASSE").lines,
                "[{'opId':'first'}]");
    Person *ops = person_new(stack, "ops", TEXTS("ops"));
    assert_json(person_runs(ops, "approvals", "list", "--search", "1250.1").lines, "[]");
    assert_json(person_runs(ops, "approvals", "list", "--search", "SECOND").lines, "[{'opId':'second'}]");
    Json *page = person_call(ops, "GET", "/v1/approvals?search=refund&limit=1", NULL);
    assert_json(person_call(ops, "GET",
                            format("/v1/approvals?search=refund&cursor=%s", text_at(page, "/nextCursor")),
                            NULL),
                "{'approvals':[{'opId':'second'}]}");
}
