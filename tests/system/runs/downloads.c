/* Ways to a run's contents that are not ops: downloads, and requests that wait. */
#include "tests/support/visitor.h"
#include "tests/system/runs/common.h"

#include <string.h>
#include <unistd.h>

#define GUARDING_POLICY \
    "{'rules':[" ALLOW_WORK \
    ",{'id':'closed','effect':'deny','when':{'op':['artifact_read'],'path':['output/closed']}}," \
    "{'id':'seen','effect':'none','when':{'path':['input/noted']},'addLabels':['noted']}," \
    "{'id':'private','effect':'require_approval','when':{'redactionLevel':['sensitive']}}]}"

static Json *download(const Agent *agent, const char *path) {
    return agent_call(agent, "GET", format("/files/content?path=%s", path), NULL);
}

static Json *download_artifact(const Agent *agent, const Json *artifact) {
    return agent_call(agent, "GET", format("/v1/artifacts/%s/content", text_at(artifact, "/id")), NULL);
}

Test(downloads, meet_the_rules_on_reading) {
    Stack *stack = stack_org(NULL, GUARDING_POLICY);
    Agent *agent = agent_start(stack);
    const char *denied = "{'problem':'policy_denied'}";
    agent_upload(agent, "input/noted", "", "{\"n\":1}");
    assert_json(download(agent, "input/noted"), "{'n':1}");
    assert_json(agent_run(agent), "{'labels':['noted']}");

    Json *closed = agent_upload(agent, "output/closed", "", "{}");
    assert_json(download(agent, "outputs/closed"), "%s", denied);
    assert_json(download_artifact(agent, closed), "%s", denied);
    Json *pay = agent_upload(agent, "input/pay", "&redactionLevel=sensitive", "{\"n\":2}");
    assert_json(download(agent, "input/pay"), "%s", denied);
    assert_json(download_artifact(agent, pay), "%s", denied);
    assert_json(
        download_artifact(agent, agent_call(agent, "POST", "/artifacts?redactionLevel=sensitive", "{}")),
        "%s", denied);

    approve(stack,
            agent_send(agent, "copy", python_op("open('output/sum', 'w').write(open('input/pay').read())")));
    assert_json(agent_await(agent, "copy"), "{'status':'ok'}");
    assert_json(download(agent, "output/sum"), "{'n':2}");
    assert_json(download(agent, "input/pay"), "%s", denied);
    Json *events = stack_events(stack, agent->run);
    cr_assert_eq(count_matches(events, "{'type':'artifact.denied','ruleId':'closed'}"), 2);
    cr_assert_eq(count_matches(events, "{'type':'artifact.denied','ruleId':'private'}"), 4);

    agent_call(agent, "POST", "/detach", NULL);
    const char *out = scratch_folder();
    Ran resumed = capgate(stack, "run", "--resume", agent->run, "--out", out);
    assert_exit(resumed, 1);
    assert_mentions(resumed.err, "output/closed");
    cr_assert_str_eq(read_file(format("%s/sum", out)), "{\"n\":2}");
    cr_assert_neq(access(format("%s/closed", out), F_OK), 0);
}

static Json *download_many(const Agent *agent, const char *paths) {
    return agent_call(agent, "POST", "/files/content", quoted("{'paths':[%s]}", paths));
}

Test(downloads, many_at_once_hold_only_what_is_plainly_allowed) {
    Stack *stack = stack_org(NULL, GUARDING_POLICY);
    Agent *agent = agent_start(stack);
    const char *paths[] = {"output/a", "output/closed", "input/noted"};
    for (size_t i = 0; i < COUNT(paths); i++)
        agent_upload(agent, paths[i], "", "{}");
    agent_upload(agent, "output/empty", "", "");
    agent_upload(agent, "input/pay", "&redactionLevel=sensitive", "{}");
    agent_upload(agent, "output/large", "", format("%*s", 256 * (int)KIB + 1, ""));
    agent_call(agent, "POST", "/files",
               quoted("{'files':[{'path':'output/link','kind':'link','target':'closed'}]}"));
    const char *all = "'output/a','output/closed','outputs/closed','input/noted','output/empty','input/pay',"
                      "'output/large','output/link','output/missing','../x'";
    const char *plain = "{'files':[{'path':'output/a','contentBase64':'e30='},"
                        "{'path':'output/empty','contentBase64':''}]}";
    cr_assert(json_same(download_many(agent, all), json("%s", plain)));
    assert_json(agent_run(agent), "{'labels':[]}");
    download(agent, "input/noted");
    assert_json(download_many(agent, "'input/noted'"), "{'files':[{'path':'input/noted'}]}");
    assert_json(download_many(agent, ""), "{'problem':'invalid_request'}");
    Agent *stranger = agent_enrol(stack, NULL);
    stranger->run = agent->run;
    cr_assert(json_same(json_get(download_many(stranger, "'output/a'"), "problem"),
                        json_get(download(stranger, "output/a"), "problem")));
}

Test(downloads, many_at_once_record_the_sensitive_ones) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack);
    agent_upload(agent, "input/open", "", "1");
    agent_upload(agent, "input/pay", "&redactionLevel=sensitive", "2");
    cr_assert_eq(json_count(json_get(download_many(agent, "'input/open','input/pay'"), "files")), 2);
    Json *read = json_get(stack_await_event(stack, "{'type':'artifact.read'}"), "artifacts");
    cr_assert_eq(json_count(read), 1);
    assert_json(read, "[{'path':'input/pay'}]");
}

Test(downloads, small_files_come_out_many_to_a_request) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, GUARDING_POLICY);
    Agent *agent = agent_start(stack);
    assert_json(
        agent_op(
            agent,
            python_op(
                "for n in range(1200): open(f'output/{n}', 'w').write('x' * (n if n % 100 else 40 * n))\n"
                "open('output/closed', 'w').write('no')")),
        "{'status':'ok'}");
    agent_call(agent, "POST", "/detach", NULL);
    const char *out = scratch_folder();
    int64_t before = gateway_metric(stack, "database_round_trips_total");
    Ran resumed = capgate(stack, "run", "--resume", agent->run, "--out", out);
    cr_assert_lt(gateway_metric(stack, "database_round_trips_total") - before, 1200);
    assert_exit(resumed, 1);
    assert_mentions(resumed.err, "output/closed");
    cr_assert_neq(access(format("%s/closed", out), F_OK), 0);
    for (size_t n = 0; n < 1200; n++)
        cr_assert_eq(strlen(read_file(format("%s/%zu", out, n))), n % 100 ? n : 40 * n);
}

Test(downloads, a_folder_is_guarded_however_its_name_is_spelt) {
    Agent *agent = agent_start(
        stack_org(NULL, "{'rules':[" ALLOW_WORK
                        ",{'id':'pay','effect':'deny','when':{'path':'input/hr/Geh\u00e4lter'}}]}"));
    const char *read = "{'op':'artifact_read','args':{'path':'input/hr/%s/a'}}";
    const char *denied = "{'status':'denied','reason':'policy_denied'}";
    agent_upload(agent, "input/hr/Gehalter/a", "", "{}");
    assert_json(agent_op(agent, format(read, "Gehalter")), "{'status':'ok'}");
    assert_json(agent_op(agent, TRUE_OP), "{'status':'ok'}");
    assert_json(agent_upload(agent, "input/hr/Geha\u0308lter/a", "", "{}"),
                "{'path':'input/hr/Geha\u0308lter/a'}");
    assert_json(agent_op(agent, format(read, "Geha\u0308lter")), "%s", denied);
    assert_json(agent_op(agent, TRUE_OP), "%s", denied);
    assert_json(download(agent, "input/hr/Geha%CC%88lter/a"), "{'problem':'policy_denied'}");
}

Test(downloads, a_waiting_request_gets_nothing_once_its_token_is_revoked) {
    skip_unless(path_search(test_arena(), "curl"), "curl");
    Stack *stack = stack_org(NULL, ASKING_POLICY);
    Agent *agent = agent_start(stack);
    Visitor *expert = visitor_as(stack, "expert");
    const char *version = text_at(visit_get(expert, "/v1/approvals").json, "/version");
    Background *waiting = background_start(
        TEXTS("curl", "-sS", "--noproxy", "*", "-v", "-N", "-w", "\\n", "--cacert",
              text_at(stack->context, "/caFile"), "-H", format("Authorization: Bearer %s", expert->token),
              format("%s/v1/approvals?waitMs=60000&seen=%s", expert->url, version)),
        (Texts){0});
    assert_eventually(mentions(background_errors(waiting), "> GET"));
    answer_with(visit_get(expert, "/v1/me"), 200);
    assert_exit(capgate(stack, "revoke", "token", expert->id), 0);
    agent_send(agent, "ask", write_op("output/ask/a", "x"));
    const char *line = background_line(waiting);
    assert_mentions(line, "revoked");
    cr_assert_not(mentions(line, "output/ask/a"));
}
