/* Runners that are bound to a person: who may bind whom, what the certificate says, and what is recorded. */
#include "tests/support/agent.h"
#include "tests/support/visitor.h"

#include <libpq-fe.h>

static Answer mint_for(const Stack *stack, const Visitor *visitor, const char *person) {
    Json *builds = answer_with(visit_get(visitor_admin(stack), "/v1/builds"), 200);
    return visit(visitor, "POST", "/v1/bootstrap-tokens",
                 JSON_OF(test_arena(), {"runnerHash", text_at(builds, "/builds/0/runnerHash")},
                         {"onBehalfOf", person}));
}

Test(binding, only_an_admin_or_a_delegator_binds_someone_else) {
    Stack *stack = stack_org(NULL, NULL);
    Visitor *member = visitor_as(stack, "member"), *provisioner = visitor_as(stack, "provisioner"),
            *delegator = visitor_as(stack, "delegator");
    assert_refused(mint_for(stack, member, "ana"), "forbidden", "only to its own person");
    assert_refused(mint_for(stack, provisioner, "ana"), "forbidden", "only to its own person");
    assert_refused(mint_for(stack, visitor_as(stack, "expert"), "expert@example.com"), "forbidden",
                   "/v1/bootstrap-tokens");
    assert_json(answer_with(mint_for(stack, member, "MEMBER@example.com"), 201),
                "{'onBehalfOf':'MEMBER@example.com'}");
    assert_json(answer_with(mint_for(stack, member, NULL), 201), "{'onBehalfOf':'member@example.com'}");
    answer_with(mint_for(stack, provisioner, "provisioner@example.com"), 201);
    cr_assert_null(json_get(answer_with(mint_for(stack, provisioner, NULL), 201), "onBehalfOf"));
    assert_json(answer_with(mint_for(stack, delegator, "ana"), 201), "{'onBehalfOf':'ana'}");
    stack_await_event(stack, "{'type':'admin.bootstrap_token.created','onBehalfOf':'ana',"
                             "'actor':{'name':'delegator@example.com','role':'delegator'}}");
    Texts unfit = TEXTS("ana\nbo", " ", "\u200b", "a\x1b[2J");
    for (size_t i = 0; i < unfit.count; i++)
        assert_refused(mint_for(stack, delegator, unfit.items[i]), "invalid_request", "must name a person");
}

Test(binding, lasts_through_a_renewal_and_admits_no_other_name) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_enrol_for(stack, NULL, "Żaneta Nowak/HR, 100%");
    assert_ok(runner_certify(agent->runner, false));
    const char *bound = "{'onBehalfOf':'Żaneta Nowak/HR, 100%','onBehalfOfVerified':true}";
    assert_json(agent_claim(agent, NULL), "%s", bound);
    assert_json(agent_claim(agent, "'onBehalfOf':' z\u0307aneta nowak/hr, 100%'"), "%s", bound);
    assert_json(agent_op(agent, LIST_OP), "{'status':'ok'}");
    Json *events = stack_events(stack, agent->run);
    cr_assert_eq(count_matches(events, "%s", bound), json_count(events));
    assert_json(agent_claim(agent, "'onBehalfOf':'Zaneta Nowak/HR, 100%'"), "{'problem':'forbidden'}");
    stack_await_event(stack, "{'type':'run.rejected','reason':'forbidden','onBehalfOfVerified':true}");
    stack_await_event(stack, "{'type':'runner.certificate.renewed','onBehalfOfVerified':true}");
    assert_json(answer_with(visit_get(visitor_admin(stack), "/v1/runners"), 200),
                "{'runners':[{'onBehalfOf':'%s'}]}", "Żaneta Nowak/HR, 100%");

    Agent *unbound = agent_enrol(stack, NULL);
    Json *said = agent_claim(unbound, "'onBehalfOf':'ana'");
    assert_json(said, "{'onBehalfOf':'ana'}");
    cr_assert_null(json_get(said, "onBehalfOfVerified"));
    cr_assert_eq(count_matches(stack_events(stack, unbound->run), "{'onBehalfOfVerified':true}"), 0);
}

static Ran run_as(const Stack *stack, const Visitor *person, Texts flags) {
    const char *file = write_file(scratch_folder(), "token", person->token);
    Texts command = TEXTS(build_path("cmd/capgate"), "run", "--dir", stack->directory, "--org", stack->org);
    return run_program(texts_then(command, flags), TEXTS(format("CAPGATE_TOKEN_FILE=%s", file)),
                       quoted(LIST_OP "\n"));
}

static Json *run_behind(const Stack *stack, Ran ran) {
    assert_exit(ran, 0);
    return answer_with(visit_get(visitor_admin(stack), "/v1/runs/%s", text_at(ran.lines, "/0/runId")), 200);
}

Test(binding, the_command_binds_with_its_flag_as_far_as_the_role_may) {
    Stack *stack = stack_org(NULL, NULL);
    Visitor *admin = visitor_admin(stack), *member = visitor_as(stack, "member");
    assert_json(run_behind(stack, run_as(stack, member, (Texts){0})),
                "{'onBehalfOf':'member@example.com','onBehalfOfVerified':true}");
    assert_command_fails(run_as(stack, member, TEXTS("--on-behalf-of", "ana")), "forbidden");

    Ran said = run_as(stack, visitor_as(stack, "provisioner"), TEXTS("--on-behalf-of", "ana"));
    assert_mentions(said.err, "recorded as unverified");
    assert_json(run_behind(stack, said), "{'onBehalfOf':'ana'}");
    cr_assert_null(json_get(run_behind(stack, said), "onBehalfOfVerified"));

    assert_json(run_behind(stack, run_as(stack, admin, TEXTS("--on-behalf-of", "a\tb"))),
                "{'onBehalfOf':'a\\tb'}");

    Json *left = run_behind(stack, run_as(stack, admin, TEXTS("--on-behalf-of", "ana", "--detach")));
    assert_json(left, "{'onBehalfOf':'ana','onBehalfOfVerified':true,'detached':true}");
    const char *id = text_at(left, "/id");
    assert_command_fails(run_as(stack, member, TEXTS("--resume", id)), "not_found");
    assert_command_fails(run_as(stack, admin, TEXTS("--resume", id, "--on-behalf-of", "bo")), "not_found");
    Ran unbound = run_as(stack, admin, TEXTS("--from-run", id));
    assert_command_fails(unbound, "not_found");
    assert_mentions(unbound.err, "--on-behalf-of");
    assert_json(run_behind(stack, run_as(stack, admin, TEXTS("--from-run", id, "--on-behalf-of", "Ana"))),
                "{'fromRun':'%s'}", id);
    assert_json(run_behind(stack, run_as(stack, admin, TEXTS("--resume", id))),
                "{'id':'%s','state':'finished'}", id);
}

Test(binding, a_person_goes_on_from_a_run_that_an_earlier_release_made_for_them) {
    Stack *stack = stack_org(NULL, NULL);
    Visitor *admin = visitor_admin(stack);
    Ran said = run_as(stack, visitor_as(stack, "provisioner"), TEXTS("--on-behalf-of", "Ana", "--detach"));
    const char *id = text_at(run_behind(stack, said), "/id");
    Texts as_ana = TEXTS("--from-run", id, "--on-behalf-of", "ana");
    assert_command_fails(run_as(stack, admin, as_ana), "not_found");
    stack_sql(
        stack,
        format("UPDATE runs SET predates_binding = DEFAULT, labels = '{untrusted}' WHERE id = '%s'", id));
    assert_json(run_behind(stack, run_as(stack, admin, as_ana)),
                "{'fromRun':'%s','labels':['untrusted'],'onBehalfOfVerified':true}", id);
    assert_command_fails(run_as(stack, admin, TEXTS("--from-run", id, "--on-behalf-of", "bo")), "not_found");
    Json *resumed = run_behind(stack, run_as(stack, admin, TEXTS("--resume", id)));
    assert_json(resumed, "{'id':'%s','state':'finished'}", id);
    cr_assert_null(json_get(resumed, "onBehalfOfVerified"));
}

Test(binding, waits_until_no_gateway_of_an_earlier_release_is_left) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, NULL);
    Visitor *admin = visitor_admin(stack);
    const char *keys[] = {"dbname", "application_name", NULL},
               *values[] = {text_at(stack->context, "/databaseUrl"), "capgate", NULL};
    PGconn *earlier = PQconnectdbParams(keys, values, 1);
    cr_assert_eq(PQstatus(earlier), CONNECTION_OK);
    assert_refused(mint_for(stack, visitor_as(stack, "member"), NULL), "conflict", "an earlier release");
    Ran said = run_as(stack, admin, TEXTS("--on-behalf-of", "ana"));
    assert_mentions(said.err, "recorded as unverified");
    cr_assert_null(json_get(run_behind(stack, said), "onBehalfOfVerified"));

    /* Its cached secrets go by this version. */
    const char *version = "SELECT version FROM identity_version", *before = stack_sql(stack, version);
    assert_exit(
        capgate_with_input(stack, "a-long-value", "secret", "set", "key", "--origin", "https://a.example"),
        0);
    cr_assert_str_neq(stack_sql(stack, version), before);

    PQfinish(earlier);
    assert_eventually(mint_for(stack, admin, "ana").status == 201);
}

Test(binding, an_open_call_is_joined_only_for_its_own_person) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *ana = agent_start_for(stack, "ana"), *saying = agent_enrol(stack, NULL);
    agent_claim(saying, "'onBehalfOf':'ana'");
    const char *opening = quoted("{'id':'call','requestHash':'%s'}", hash_text(hash_of(BYTES("x"))).text);
    assert_json(agent_call(ana, "POST", "/open-calls", opening), "{'state':'new'}");
    const Agent *others[] = {saying, agent_start_for(stack, "bo")};
    for (size_t i = 0; i < COUNT(others); i++)
        assert_json(agent_call(others[i], "POST", "/open-calls", quoted("{'id':'call'}")),
                    "{'problem':'not_found'}");
    assert_json(agent_call(agent_start_for(stack, "Ana"), "POST", "/open-calls", quoted("{'id':'call'}")),
                "{'state':'joined','runId':'%s'}", ana->run);
}
