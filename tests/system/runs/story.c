/* What people are told of a run: what each op did and how it ended, and finding runs by that. */
#include "tests/support/visitor.h"
#include "tests/system/runs/common.h"

#include <signal.h>

static const char *ids_in(Ran listed) {
    assert_exit(listed, 0);
    Texts ids = {0};
    for (size_t i = 0; i < json_count(listed.lines); i++)
        PUSH(test_arena(), &ids, text_at(json_at(listed.lines, i), "/id"));
    return texts_join(test_arena(), ids, " ");
}

static void carry_out(const Agent *agent, const char *id, const char *op) {
    agent_send(agent, id, op);
    agent_await(agent, id);
}

Test(story, filters_and_counts_agree_with_each_ops_ending) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack);
    carry_out(agent, "exit", python_op("raise SystemExit(3)"));
    carry_out(agent, "crash", python_op("import os; os.abort()"));
    carry_out(agent, "outside", read_op("/etc/passwd"));
    carry_out(agent, "absent", read_op("input/absent"));
    const char *const others[] = {"fine", "unknown", "happened", "did_not_happen"};
    for (size_t i = 0; i < COUNT(others); i++)
        carry_out(agent, others[i], write_op("output/a", "1"));
    stack_sql(stack, format("update ops set status = 'failed', reason = 'outcome_unknown'"
                            " where run_id = '%s' and op = 'artifact_write' and id <> 'fine'",
                            agent->run));
    assert_exit(capgate(stack, "ops", "resolve", agent->run, "happened", "--happened"), 0);
    assert_exit(capgate(stack, "ops", "resolve", agent->run, "did_not_happen", "--did-not-happen"), 0);

    Json *ops = capgate(stack, "ops", "list", agent->run).lines;
    assert_json(json_at(ops, 0), "{'status':'ok','ending':{'text':'exited 3'}}");
    assert_json(json_at(ops, 1), "{'status':'ok','ending':{'text':'crashed (SIGABRT)'}}");
    const char *const kinds[][2] = {
        {"denied", "outside"}, {"failed", "exit crash absent did_not_happen"}, {"unknown", "unknown"}};
    for (size_t i = 0; i < COUNT(kinds); i++) {
        Ran found = capgate(stack, "ops", "list", agent->run, "--ending", kinds[i][0]);
        const char *pattern = format("{'ending':{'kind':'%s'}}", kinds[i][0]);
        cr_assert_str_eq(ids_in(found), kinds[i][1]);
        cr_assert_eq(count_matches(found.lines, "%s", pattern), json_count(found.lines));
        cr_assert_eq(count_matches(ops, "%s", pattern), json_count(found.lines));
    }
    assert_json(capgate(stack, "runs").lines, "[{'endings':{'denied':1,'failed':4,'unknown':1}}]");
}

Test(story, runs_are_found_by_date_by_denial_and_in_any_case) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_enrol(stack, NULL);
    const char *const people[][2] = {{"Ольга Ёлкина", "ОЛЬГА ёЛКИНА"},
                                     {"Οδυσσέας", "ΟΔΥΣΣΈΑΣ"},
                                     {"Jörg Strauß", "JO\u0308RG STRAUSS"},
                                     {"İpek Işık", "ipek ışık"}};
    const char *runs[COUNT(people)];
    for (size_t i = 0; i < COUNT(people); i++) {
        runs[i] = text_at(agent_claim(agent, format("'onBehalfOf':'%s'", people[i][0])), "/id");
        assert_json(agent_op(agent, i == 1 ? read_op("/etc/passwd") : LIST_OP), "{'status':'%s'}",
                    i == 1 ? "denied" : "ok");
    }
    for (size_t i = 0; i < COUNT(people); i++)
        cr_assert_str_eq(ids_in(capgate(stack, "runs", "--search", people[i][1])), runs[i]);
    cr_assert_str_eq(ids_in(capgate(stack, "runs", "--ending", "denied")), runs[1]);
    cr_assert_str_empty(ids_in(capgate(stack, "runs", "--ending", "failed")));
    assert_mentions(capgate(stack, "runs", "--ending", "sad").err, "denied");

    Json *listed = capgate(stack, "runs").lines;
    cr_assert_str_eq(ids_in(capgate(stack, "runs", "--since", text_at(listed, "/2/claimedAt"), "--until",
                                    text_at(listed, "/0/claimedAt"))),
                     format("%s %s", runs[2], runs[1]));
}

Test(story, pages_over_several_orgs_hold_each_run_once_and_in_order) {
    Stack *stack = stack_org(NULL, NULL), *other = stack_org(NULL, NULL);
    Agent *agents[] = {agent_enrol(stack, NULL), agent_enrol(other, NULL)};
    const char *tag = new_id(test_arena(), "tag");
    for (const char *which = "0010111"; *which; which++)
        agent_claim(agents[*which - '0'], format("'correlationId':'%s'", tag));
    const char *expected =
        stack_sql(stack, format("select string_agg(id || ' ', '' order by claimed_at desc, id desc)"
                                " from runs where correlation_id = '%s'",
                                tag));
    Visitor *admin = visitor_admin(stack);
    for (int limit = 1; limit <= 8; limit++) {
        const char *seen = "", *cursor = NULL;
        do {
            Json *page = answer_with(visit_get(admin, "/v1/runs?org=*&search=%s&limit=%d%s", tag, limit,
                                               cursor ? format("&cursor=%s", cursor) : ""),
                                     200);
            const Json *runs = json_get(page, "runs");
            cursor = json_get_text(page, "nextCursor");
            cr_assert(cursor ? json_count(runs) == (size_t)limit : json_count(runs) > 0);
            for (size_t i = 0; i < json_count(runs); i++)
                seen = format("%s%s ", seen, text_at(json_at(runs, i), "/id"));
        } while (cursor);
        cr_assert_str_eq(seen, expected);
    }
}

Test(story, recorded_decisions_come_in_pages) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack);
    carry_out(agent, "a", LIST_OP);
    carry_out(agent, "b", LIST_OP);
    Visitor *admin = visitor_admin(stack);
    Json *page = answer_with(visit_get(admin, "/v1/runs/%s/decisions?limit=1", agent->run), 200);
    assert_json(page, "{'decisions':[{'opId':'a'}]}");
    page = answer_with(
        visit_get(admin, "/v1/runs/%s/decisions?limit=1&cursor=%s", agent->run, text_at(page, "/nextCursor")),
        200);
    assert_json(page, "{'decisions':[{'opId':'b'}]}");
    cr_assert_null(json_get(page, "nextCursor"));
}

Test(story, a_sentence_goes_only_to_a_role_that_may_read_the_request) {
    Stack *stack =
        stack_org(NULL, "{'rules':[" ALLOW_WORK ",{'id':'pay','effect':'allow','markSensitive':true,"
                        "'when':{'path':['output/pay']}}]}");
    Agent *agent = agent_start(stack);
    carry_out(agent, "long", write_op("output/long", format("%09000d", 0)));
    carry_out(agent, "outside", read_op("/etc/passwd"));
    carry_out(agent, "pay", write_op("output/pay", "1"));
    const char *path = format("/v1/runs/%s/ops?sentences=true", agent->run);
    cr_assert_not(mentions(visit_get(visitor_as(stack, "ops"), "%s", path).text, "sentence"));
    Answer audited = visit_get(visitor_as(stack, "auditor"), "%s", path);
    assert_mentions(text_at(audited.json, "/ops/0/sentence"), "9000 bytes to output/long");
    assert_mentions(text_at(audited.json, "/ops/1/sentence"), "/etc/passwd");
    cr_assert_not(mentions(audited.text, "output/pay"));
    cr_assert_null(find_match(stack_events(stack, agent->run), "{'type':'capability.viewed'}"));
    assert_mentions(visit_get(visitor_as(stack, "expert"), "%s", path).text, "output/pay");
    stack_await_event(stack, "{'type':'capability.viewed','opIds':['pay'],'actor':{'role':'expert'}}");
}

Test(story, an_artifact_says_whether_it_is_the_files_present_version) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack);
    carry_out(agent, "first", write_op("output/a", "1"));
    carry_out(agent, "second", write_op("output/a", "2"));
    carry_out(agent, "other", write_op("output/b", "1"));
    agent_call(agent, "DELETE", "/files?path=output/b", NULL);
    assert_json(capgate(stack, "artifacts", "list", "--run", agent->run).lines,
                "[{'version':'replaced'},{'version':'current'},{'version':'removed'}]");
    assert_json(capgate(stack, "ops", "show", agent->run, "first").lines,
                "[{'artifacts':[{'version':'replaced'}]}]");
}

Test(story, any_programs_output_can_be_followed_and_an_expert_can_cancel_its_run) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack);
    carry_out(agent, "brief", python_op("print('done')"));
    cr_assert_str_eq(capgate(stack, "ops", "output", agent->run, "brief").out, "done\n");

    agent_send(agent, "long", python_op("import time; print('up', flush=True); time.sleep(120)"));
    Background *watcher = stack_background(stack, TEXTS("ops", "output", agent->run, "long"));
    cr_assert_str_eq(background_line(watcher), "up");
    assert_mentions(capgate_as(stack, "auditor", TEXTS("runs", "cancel", agent->run)).err, "forbidden");
    assert_json(agent_call(agent, "GET", "/ops/long?waitMs=0", NULL), "{'status':'running'}");
    assert_exit(capgate_as(stack, "expert", TEXTS("runs", "cancel", agent->run)), 0);
    Ran rest = background_finish(watcher, 0);
    assert_exit(rest, 0);
    cr_assert_str_empty(rest.out);
}

Test(story, following_output_outlasts_the_gateway) {
    Stack *stack = stack_private((Texts){0});
    Agent *agent = agent_start(stack);
    agent_send(agent, "count",
               python_op("import time\nfor n in range(2000): print(n, flush=True); time.sleep(0.05)"));
    Background *watcher = stack_background(stack, TEXTS("ops", "output", agent->run, "count"));
    cr_assert_str_eq(background_line(watcher), "0");
    stack_signal(stack, "gateway", SIGKILL);
    assert_eventually(capgate(stack, "runs").exit_code == 0);
    for (int n = 1; n < 80; n++)
        cr_assert_str_eq(background_line(watcher), format("%d", n));
    assert_mentions(background_finish(watcher, SIGKILL).err, "out of reach");
    assert_exit(capgate(stack, "runs", "cancel", agent->run), 0);
}
