/* Orgs and tokens. */
#include "tests/support/visitor.h"

Test(tokens, name_a_person_hold_roles_in_several_orgs_and_are_stored_hashed) {
    Stack *stack = stack_org(NULL, NULL);
    const char *other = format("%s-b", stack->org);
    assert_exit(capgate(stack, "org", "create", other), 0);
    Ran made = capgate(stack, "token", "create", "żaneta@example.com", "--role", "expert", "--role",
                       format("%s:auditor", other), "--json");
    assert_exit(made, 0);
    const char *secret = text_at(made.lines, "/0/token"), *id = text_at(made.lines, "/0/id");
    Visitor *person = visitor_person(stack, secret);
    assert_json(
        visit_get(person, "/v1/me").json,
        "{'person':'żaneta@example.com','orgs':[{'org':'%s','role':'expert'},{'org':'%s','role':'auditor'}]}",
        stack->org, other);
    assert_refused(visit_get(person, "/v1/tokens"), "forbidden", "expert");
    answer_with(visit_get(person, "/v1/tokens?org=%s", other), 200);
    assert_refused(visit_get(person, "/v1/events?org=demo"), "not_found", "no role");
    person->org = NULL;
    assert_refused(visit_get(person, "/v1/events"), "invalid_request", "reaches 2 orgs");
    cr_assert_not(mentions(stack_sql(stack, "select t::text from tokens t"), secret + 4));
    stack_await_event(
        stack, "{'type':'admin.token.created','tokenId':'%s','role':'expert','actor':{'role':'admin'}}", id);
    cr_assert_not(mentions(shown(stack_events(stack, NULL)), secret + 4));

    /* One org's operators end it in their org alone. */
    answer_with(
        visit_post(visitor_as(stack, "ops"), "/v1/revocations", "{'kind':'token','subject':'%s'}", id), 201);
    assert_json(visit_get(person, "/v1/me").json, "{'orgs':[{'org':'%s'}]}", other);
    assert_mentions(capgate(stack, "revoke", "token", secret).err, "never the token");
    assert_exit(capgate(stack, "revoke", "token", id, "--org", other), 0);
    assert_refused(visit_get(person, "/v1/me"), "revoked", "token");

    /* Without --org it ends in all of its orgs, though CAPGATE_ORG names one. */
    made = capgate(stack, "token", "create", "lost", "--role", "ops", "--role", format("%s:ops", other),
                   "--json");
    Ran revoked = capgate(stack, "revoke", "token", text_at(made.lines, "/0/id"), "--json");
    assert_exit(revoked, 0);
    cr_assert_eq(json_count(revoked.lines), 2);
    assert_refused(visit_get(visitor_person(stack, text_at(made.lines, "/0/token")), "/v1/me"), "revoked",
                   "token");

    made = capgate(stack, "token", "create", "brief", "--role", "ops", "--lifetime", "1ms", "--json");
    assert_refused(visit_get(visitor_person(stack, text_at(made.lines, "/0/token")), "/v1/me"),
                   "unauthenticated", "expired at");
}

static Visitor *issued_by(const Visitor *issuer, const Stack *stack, const char *org) {
    Json *made = answer_with(
        visit_post(issuer, "/v1/tokens", "{'person':'p','roles':[{'org':'%s','role':'admin'}]}", org), 201);
    Visitor *holder = visitor_person(stack, text_at(made, "/token"));
    holder->id = text_at(made, "/id");
    return holder;
}

Test(tokens, revoking_one_revokes_what_it_issued) {
    Stack *stack = stack_org(NULL, NULL);
    Visitor *admin = visitor_admin(stack), *stolen = issued_by(admin, stack, "*"),
            *child = issued_by(stolen, stack, stack->org), *grandchild = issued_by(child, stack, stack->org),
            *bystander = issued_by(admin, stack, stack->org);
    const char *build = text_at(capgate(stack, "runner", "builds").lines, "/0/runnerHash");
    Visitor *runner = visitor_enrol(
        stack, text_at(answer_with(
                           visit_post(grandchild, "/v1/bootstrap-tokens", "{'runnerHash':'%s'}", build), 201),
                       "/token"));
    assert_json(capgate(stack, "token", "list", "--issued-by", stolen->id).lines, "[{'id':'%s'},{'id':'%s'}]",
                grandchild->id, child->id);

    assert_refused(visit_post(grandchild, "/v1/revocations", "{'kind':'token','subject':'%s'}", child->id),
                   "conflict", "--keep-issued");
    answer_with(visit_get(child, "/v1/me"), 200);
    assert_exit(capgate(stack, "revoke", "token", stolen->id, "--keep-issued"), 0);
    assert_refused(visit_get(stolen, "/v1/me"), "revoked", "token");
    answer_with(visit_get(child, "/v1/me"), 200);
    answer_with(visit_get(runner, "/v1/manifest"), 200);

    assert_mentions(capgate(stack, "revoke", "token", stolen->id).out, "in every org, with 3 more");
    assert_refused(visit_get(child, "/v1/me"), "revoked", "token");
    assert_refused(visit_get(grandchild, "/v1/me"), "revoked", "token");
    assert_refused(visit_get(runner, "/v1/manifest"), "revoked", "token");
    answer_with(visit_get(bystander, "/v1/me"), 200);

    /* An org's own admin: the revocation is that org's. */
    Visitor *deputy = issued_by(bystander, stack, stack->org);
    assert_json(capgate(stack, "revoke", "token", bystander->id, "--json").lines,
                "[{'org':'%s','alsoRevoked':['%s']}]", stack->org, deputy->id);
    assert_refused(visit_get(deputy, "/v1/me"), "revoked", "token");
    stack_await_event(stack, "{'type':'admin.revoked','subject':'%s','issuedBy':'%s'}", deputy->id,
                      bystander->id);
}

Test(tokens, an_orgs_admin_reaches_no_further_than_that_org) {
    Stack *stack = stack_org(NULL, NULL);
    Visitor *admin = visitor_as(stack, "admin");
#define GRANT "{'person':'%s','roles':[{'org':'%s','role':'admin'}]}"
    answer_with(visit_post(admin, "/v1/tokens", GRANT, "deputy", stack->org), 201);
    assert_refused(visit_post(admin, "/v1/tokens", GRANT, "deputy", "*"), "forbidden", "only an admin");
    assert_refused(visit_post(admin, "/v1/tokens", GRANT, "deputy", "system"), "invalid_request", "system");
    assert_refused(visit_post(admin, "/v1/tokens", GRANT, "deputy", "demo"), "not_found", "no role");
    assert_refused(visit_post(admin, "/v1/tokens", GRANT, "depu\\u202ety", stack->org), "invalid_request",
                   "invisible");
    assert_refused(visit_post(visitor_as(stack, "ops"), "/v1/tokens", GRANT, "deputy", stack->org),
                   "forbidden", "none of your roles");
    assert_refused(visit_post(admin, "/v1/orgs", "{'name':'mine'}"), "forbidden", "whole deployment");
    assert_refused(visit_post(admin, "/v1/worker-certificates", "{'name':'w','csr':''}"), "forbidden",
                   "whole deployment");
    assert_refused(visit_get(admin, "/v1/events?org=system"), "not_found", "no role");
    assert_json(visit_get(admin, "/v1/orgs").json, "{'orgs':[{'name':'%s','role':'admin'}]}", stack->org);

    Ran bad = capgate(stack, "org", "create", "Acme Inc", "system", stack->org);
    assert_exit(bad, 1);
    assert_mentions(bad.err, "lower-case");
    assert_mentions(bad.err, "reserved");
    assert_mentions(bad.out, "exists already");
}

Test(tokens, the_first_admin_is_made_on_the_database_and_recorded) {
    Stack *stack = stack_org(NULL, NULL);
    Ran made = capgate(stack, "token", "first-admin", "rescuer", "--database-url",
                       text_at(stack->context, "/databaseUrl"), "--json");
    assert_exit(made, 0);
    Visitor *rescuer = visitor_person(stack, text_at(made.lines, "/0/token"));
    const Json *events =
        json_get(answer_with(visit_get(rescuer, "/v1/events?org=system&type=admin."), 200), "events");
    cr_assert(
        find_match(events, "{'type':'admin.token.created','person':'rescuer','actor':{'name':'database'}}"));
    assert_exit(capgate(stack, "revoke", "token", text_at(visit_get(rescuer, "/v1/me").json, "/tokenId")), 0);
    assert_refused(visit_get(rescuer, "/v1/me"), "revoked", "token");
}

Test(orgs, fifty_are_one_folder_one_apply_and_one_renewal) {
    Stack *stack = stack_org(NULL, NULL);
    for (int i = 0; i < 50; i++)
        write_file(stack->config, format("orgs/%s-%d.json", stack->org, i),
                   quoted("{'vars':{'realm':'%d'}}", i));
    assert_exit(capgate(stack, "apply", stack->config, "--all", "--no-build"), 0);
    Texts roles = {0};
    for (int i = 0; i < 50; i++)
        PUSH(test_arena(), &roles, format("{'org':'%s-%d','role':'admin'}", stack->org, i));
    Json *token = answer_with(visit_post(visitor_admin(stack), "/v1/tokens", "{'person':'cron','roles':[%s]}",
                                         texts_join(test_arena(), roles, ",")),
                              201);
    const char *file = write_file(scratch_folder(), "token", text_at(token, "/token"));
    assert_exit(run_program(TEXTS(build_path("cmd/capgate"), "manifest", "renew", "--all-orgs", "--dir",
                                  stack->directory),
                            TEXTS(format("CAPGATE_TOKEN_FILE=%s", file)), NULL),
                0);
    cr_assert_str_eq(
        stack_sql(stack, format("select count(distinct org), count(*) from manifests where org like '%s-%%'",
                                stack->org)),
        "50|100");
}
