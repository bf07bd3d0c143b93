#include "tests/system/runs/common.h"

Test(files, names_and_bytes_survive_upload_sandbox_and_download) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack);
    const char *name = "input/Q3 résumé 報告 🐢 50%+1.txt";
    Json *first = agent_upload(agent, name, "", "żółw");
    assert_json(first, "{'kind':'input','path':'%s','size':7,'redactionLevel':'normal'}", name);
    assert_json(agent_upload(agent, name, "", "żółw"), "{'id':'%s'}", text_at(first, "/id"));
    assert_json(agent_upload(agent, "input/empty", "", ""), "{'size':0}");
    assert_json(
        agent_op(agent,
                 format("{'op':'exec_argv','args':{'argv':['/usr/bin/cat','%s','input/empty']}}", name)),
        "{'result':{'exitCode':0,'stdout':'żółw'}}");
    Json *page = agent_call(agent, "GET", "/files?prefix=input/&limit=1", NULL);
    assert_json(page, "{'files':[{'path':'%s'}],'nextCursor':'%s'}", name, name);
    page = agent_call(agent, "GET", format("/files?cursor=%s", percent_encode(test_arena(), bytes_of(name))),
                      NULL);
    assert_json(page, "{'files':[{'path':'input/empty'}]}");

    assert_json(agent_upload(agent, "input/../x", "", "x"), "{'problem':'path_outside_workspace'}");
    assert_json(agent_upload(agent, "logs/x", "", "x"), "{'problem':'path_not_writable'}");
    assert_json(agent_upload(agent, "input/empty/x", "", "x"), "{'problem':'workspace_conflict'}");
    cr_assert_null(json_get(agent_call(agent, "DELETE", "/files?path=input/empty", NULL), "problem"));
    assert_json(agent_op(agent, read_op("input/empty")), "{'status':'failed','reason':'not_found'}");
    agent_call(agent, "POST", "/finish", NULL);
    assert_json(agent_upload(agent, "input/late", "", "x"), "{'problem':'run_ended'}");
    cr_assert_str_eq(capgate(stack, "artifacts", "get", text_at(first, "/id")).out, "żółw");
}

Test(files, a_reference_serves_only_its_own_run_and_may_span_many_chunks) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack);
    size_t size = 3 * MIB + 17;
    char *content = NEW_ARRAY(test_arena(), char, size + 1);
    Random random = {5};
    for (size_t i = 0; i < size; i++)
        content[i] = (char)('a' + random_below(&random, 26));
    const char *id = text_at(agent_call(agent, "POST", "/artifacts?label=big", content), "/id");
    const char *copy = format("{'op':'artifact_write','args':{'path':'output/copy','contentRef':'%s'", id);
    assert_json(agent_op(agent, format("%s,'maxBytes':100}}", copy)),
                "{'status':'denied','reason':'too_large'}");
    Json *line = agent_op(agent, format("%s}}", copy));
    assert_json(line, "{'status':'ok','result':{'contentHash':'%s'}}",
                hash_text(hash_of(bytes_of(content))).text);
    const char *out = format("%s/copy", scratch_folder());
    assert_exit(capgate(stack, "artifacts", "get", text_at(line, "/artifacts/0/id"), "--out", out), 0);
    cr_assert(text_equal(read_file(out), content));
    assert_command_fails(capgate(stack, "artifacts", "get", "art_none", "--out", out), "not_found");
    cr_assert(text_equal(read_file(out), content));

    agent_claim(agent, NULL);
    assert_json(agent_op(agent, format("%s}}", copy)), "{'status':'failed','reason':'not_found'}");
}

Test(files, sensitivity_is_inherited_and_decides_who_may_read) {
    Stack *stack =
        stack_org(NULL, "{'rules':[" ALLOW_WORK ",{'id':'mark','effect':'allow','markSensitive':true,"
                        "'when':{'op':['artifact_write'],'path':['output/marked']}},"
                        "{'id':'private','effect':'deny',"
                        "'when':{'op':['artifact_read'],'redactionLevel':['sensitive']}}]}");
    Agent *agent = agent_start(stack);
    Json *plain = agent_op(agent, python_op("open('output/before', 'w').write('plain')"));
    assert_json(plain, "{'artifacts':[{'redactionLevel':'normal'}]}");
    assert_json(agent_upload(agent, "input/people", "&redactionLevel=sensitive", "ana"),
                "{'redactionLevel':'sensitive'}");
    Json *derived = agent_op(agent, python_op("open('output/after', 'w').write('derived')"));
    assert_json(derived, "{'artifacts':[{'redactionLevel':'sensitive'}]}");
    assert_json(agent_op(agent, write_op("output/own", "x")), "{'artifacts':[{'redactionLevel':'normal'}]}");
    assert_json(agent_op(agent, write_op("output/marked", "x")),
                "{'artifacts':[{'redactionLevel':'sensitive'}]}");
    assert_json(agent_op(agent, read_op("output/before")), "{'status':'ok'}");
    assert_json(agent_op(agent, read_op("output/after")), "{'status':'denied','ruleId':'private'}");

    const char *open = text_at(plain, "/artifacts/0/id"), *closed = text_at(derived, "/artifacts/0/id");
    assert_command_fails(capgate_as(stack, "ops", TEXTS("artifacts", "get", open)), "forbidden");
    cr_assert_str_eq(capgate_as(stack, "auditor", TEXTS("artifacts", "get", open)).out, "plain");
    assert_mentions(capgate_as(stack, "auditor", TEXTS("artifacts", "get", closed)).err, "sensitive");
    Json *shown_op =
        capgate_as(stack, "auditor", TEXTS("ops", "show", agent->run, text_at(derived, "/id"))).lines;
    assert_json(shown_op, "[{'status':'ok','withheld':true}]");
    cr_assert_not(mentions(shown(shown_op), "derived"));
    cr_assert_str_eq(capgate_as(stack, "expert", TEXTS("artifacts", "get", closed)).out, "derived");
    Json *events = stack_events(stack, agent->run);
    cr_assert_eq(count_matches(events, "{'type':'artifact.read'}"), 1);
    cr_assert(find_match(
        events, "{'type':'artifact.read','actor':{'role':'expert'},'artifacts':[{'id':'%s'}]}", closed));
}

Test(files, inline_output_live_output_and_logs_pass_the_redactor) {
    Agent *agent = agent_start(stack_org("{'redactPatterns':['email']}", NULL));
    const char *op = python_op("import os, time\n"
                               "os.write(1, b'to ana@exa'); time.sleep(0.2); os.write(1, b'mple.com\\nend')\n"
                               "open('logs/mail', 'w').write('ana@example.com')");
    assert_json(agent_call(agent, "POST", "/ops?live=true&id=mail", quoted("%s", op)),
                "{'result':{'stdout':'to [redacted:email]\\nend'},'artifacts':[{'kind':'log'}]}");
    assert_json(agent_call(agent, "GET", "/ops/mail/output", NULL),
                "{'chunks':[{'sequence':1,'text':'to [redacted:email]\\n'},{'sequence':2,'text':'end'}]}");
    assert_json(agent_call(agent, "GET", "/ops/mail/output?after=2", NULL), "{'chunks':[],'done':true}");
    assert_json(agent_op(agent, read_op("logs/mail")), "{'result':{'content':'[redacted:email]'}}");
}

/* An approved op keeps the snapshot that it was decided on, which makes the overlap certain. */
Test(files, of_two_ops_that_change_one_path_the_later_keeps_nothing) {
    Stack *stack = stack_org(NULL, "{'rules':[" ALLOW_WORK ",{'id':'ask','effect':'require_approval',"
                                   "'when':{'op':['exec_argv']}}]}");
    Agent *agent = agent_start(stack);
    Json *first = agent_send(agent, "first", python_op("open('output/same', 'w').write('1')"));
    Json *second = agent_send(agent, "second",
                              python_op("for n in 'same', 'other': open('output/' + n, 'w').write('2')"));
    Json *apart = agent_send(agent, "apart", python_op("open('output/apart', 'w').write('3')"));
    approve(stack, first);
    assert_json(agent_await(agent, "first"), "{'status':'ok'}");
    approve(stack, second);
    Json *line = agent_await(agent, "second");
    assert_json(line,
                "{'status':'failed','reason':'workspace_conflict','artifacts':[],'result':{'exitCode':0}}");
    assert_mentions(text_at(line, "/message"), "output/same");
    approve(stack, apart);
    assert_json(agent_await(agent, "apart"), "{'status':'ok'}");
    assert_json(agent_op(agent, LIST_OP),
                "{'result':{'entries':[{'path':'output/apart'},{'path':'output/same'}]}}");
    assert_json(agent_op(agent, read_op("output/same")), "{'result':{'content':'1'}}");
}

static Json *upload_batch(const Agent *agent, const char *more, const char *files) {
    return agent_call(agent, "POST", "/files", quoted("{%s'files':[%s]}", more, files));
}

/* The org's other edits wait meanwhile. */
Test(files, a_batch_that_is_sent_again_costs_no_round_trip_for_each_file) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, NULL);
    Agent *agent = agent_start(stack);
    Texts files = {0};
    for (int i = 0; i < 1000; i++)
        PUSH(test_arena(), &files, format("{'path':'input/%d','contentBase64':''}", i));
    const char *all = texts_join(test_arena(), files, ",");
    Json *kept = upload_batch(agent, "", all);
    cr_assert_eq(json_count(json_get(kept, "artifacts")), files.count);
    int64_t before = gateway_metric(stack, "database_round_trips_total");
    cr_assert(json_same(upload_batch(agent, "", all), kept));
    cr_assert_lt(gateway_metric(stack, "database_round_trips_total") - before, 500);
    Json *relabelled = upload_batch(agent, "",
                                    "{'path':'input/0','contentBase64':''},"
                                    "{'path':'input/1','contentBase64':'','label':'new'}");
    cr_assert_str_eq(text_at(relabelled, "/artifacts/0/id"), text_at(kept, "/artifacts/0/id"));
    cr_assert_str_neq(text_at(relabelled, "/artifacts/1/id"), text_at(kept, "/artifacts/1/id"));
}

Test(files, a_batch_is_kept_whole_or_not_at_all) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack), *stranger = agent_enrol(stack, NULL);
    const char *files = "{'path':'inputs/a','contentBase64':'YQ==','label':'first'},"
                        "{'path':'output/d/b','contentBase64':'YQ==','executable':true},"
                        "{'path':'input/empty','contentBase64':''}";
    Json *kept = upload_batch(agent, "", files);
    assert_json(kept, "{'artifacts':[{'path':'input/a','size':1,'label':'first','kind':'input'},"
                      "{'path':'output/d/b'},{'path':'input/empty','size':0}]}");
    cr_assert(json_same(upload_batch(agent, "", files), kept), "sent again, it adds nothing");
    for (int i = 0; i < 3; i++)
        stack_await_event(stack, "{'type':'artifact.created','artifacts':[{'id':'%s'}]}",
                          text_at(kept, format("/artifacts/%d/id", i)));
    assert_json(agent_op(agent, read_op("output/d/b")), "{'result':{'content':'a'}}");

    const char *large =
        base64_encode(test_arena(), (Bytes){NEW_ARRAY(test_arena(), char, MIB), 256 * KIB + 1});
    const char *const refusals[][4] = {
        {"input/../x", "", "path_outside_workspace", "files[1]"},
        {"logs/x", "", "path_not_writable", "logs/x"},
        {"input/a/x", "", "workspace_conflict", "input/a"},
        {"inputs/new", "", "invalid_request", "twice"},
        {"input/x", "?", "invalid_request", "contentBase64"},
        {"input/x", large, "too_large", "262144"},
    };
    for (size_t i = 0; i < COUNT(refusals); i++) {
        Json *refusal =
            upload_batch(agent, "",
                         format("{'path':'input/new','contentBase64':''},{'path':'%s','contentBase64':'%s'}",
                                refusals[i][0], refusals[i][1]));
        assert_json(refusal, "{'problem':'%s'}", refusals[i][2]);
        assert_mentions(text_at(refusal, "/detail"), refusals[i][3]);
    }
    stranger->run = agent->run;
    assert_json(upload_batch(stranger, "", files), "{'problem':'run_not_held'}");
    assert_json(
        upload_batch(agent, "'redactionLevel':'sensitive',", "{'path':'input/s','contentBase64':'cw=='}"),
        "{'artifacts':[{'redactionLevel':'sensitive'}]}");
    assert_json(agent_call(agent, "GET", "/files", NULL),
                "{'files':[{'path':'input/a','redactionLevel':'normal'},{'path':'input/empty'},"
                "{'path':'input/s','redactionLevel':'sensitive'},{'path':'output/d/b','executable':true}]}");
    agent_call(agent, "POST", "/finish", NULL);
    assert_json(upload_batch(agent, "", files), "{'problem':'run_ended'}");
}
