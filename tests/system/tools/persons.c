/* Tools that use each person's own secret. */
#include "tests/system/tools/rig.h"

#include "tests/support/visitor.h"

#define OWN_BEARER "'auth':{'type':'bearer','secret':'key','per':'person'}"
#define KEYED_WRITE \
    "'effect':'write','idempotencyKey':'{id}','request':{'method':'POST','headers':{'X-Call':'{call.id}'}}," \
    "'input':{'type':'object','properties':{'id':{'type':'string'}},'required':['id']}"

static void set_for(const Stack *stack, const char *name, const char *person, const char *value) {
    assert_exit(capgate_with_input(stack, value, "secret", "set", name, "--person", person), 0);
}

/* The Authorization header with which the agent's call reached the vendor. */
static const char *sent_by(const Agent *agent, const char *vendor, const char *tool) {
    assert_json(call(agent, tool, "{}"), "{'status':'ok'}");
    return text_at(last_request(vendor), "/headers/authorization");
}

Test(persons, each_has_their_own_secret_and_nobody_falls_back_on_the_orgs) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_empty_org();
    apply_tools(stack, tool_at("own", vendor, "{" OWN_BEARER "}"), tool_at("shared", vendor, "{" BEARER "}"),
                profile_at("api", vendor, "{" OWN_BEARER "}"));
    stack_set_secret(stack, "key", "of-the-org");
    assert_exit(
        capgate_with_input(stack, "of-the-specialist", "secret", "set", "key", "--specialist", "default"), 0);
    set_for(stack, "key", "ANA@example.com", "of-ana-first");
    set_for(stack, "key", "bo", "of-bo-first");
    Agent *ana = agent_start_for(stack, "Ana@example.com"), *bo = agent_start_for(stack, "bo");
    for (int round = 0; round < 2; round++) { /* the second finds them cached */
        cr_assert_str_eq(sent_by(ana, vendor, "own"), "Bearer of-ana-first");
        cr_assert_str_eq(sent_by(ana, vendor, "shared"), "Bearer of-the-specialist");
        cr_assert_str_eq(sent_by(bo, vendor, "own"), "Bearer of-bo-first");
    }
    assert_json(request(bo, "{'profile':'api','path':'/a'}"), "{'status':'ok'}");
    assert_json(last_request(vendor), "{'headers':{'authorization':'Bearer of-bo-first'}}");
    cr_assert_eq(
        count_matches(stack_events(stack, ana->run), "{'type':'tool.finished','account':'ana@example.com'}"),
        2);
    set_for(stack, "key", "ana@example.com", "of-ana-second");
    cr_assert_str_eq(sent_by(ana, vendor, "own"), "Bearer of-ana-second");

    size_t seen = requests_seen(vendor);
    assert_exit(capgate(stack, "secret", "remove", "key", "--person", "Ana@Example.com"), 0);
    Json *lacking = call(ana, "own", "{}");
    assert_json(lacking, "{'status':'failed','reason':'secret_unavailable'}");
    const char *link = text_at(lacking, "/result/connectUrl");
    assert_mentions(link, format("/#/connections?org=%s&secret=key&person=ana%%40example.com", stack->org));
    assert_mentions(text_at(lacking, "/message"), link);

    Agent *saying = agent_enrol(stack, NULL);
    agent_claim(saying, "'onBehalfOf':'bo'");
    Json *unbound = call(saying, "own", "{}");
    assert_json(unbound, "{'status':'failed','reason':'secret_unavailable'}");
    assert_mentions(text_at(unbound, "/message"), "bound to nobody");

    /* A row that is moved to another person does not open. */
    stack_sql(stack,
              format("update secrets set person = 'cy' where org = '%s' and person = 'bo'", stack->org));
    Json *moved = call(agent_start_for(stack, "cy"), "own", "{}");
    assert_json(moved, "{'reason':'secret_unavailable'}");
    assert_mentions(text_at(moved, "/message"), "altered or moved");
    cr_assert_eq(requests_seen(vendor), seen);
}

Test(persons, a_member_changes_and_sees_only_their_own) {
    Stack *stack = stack_empty_org();
    apply_tools(stack, tool_at("own", "https://crm.example/a", "{" OWN_BEARER "}"),
                tool_at("shared", "https://crm.example/a", "{'auth':{'type':'bearer','secret':'common'}}"));
    stack_set_secret(stack, "common", CANARY);
    set_for(stack, "key", "bo", CANARY);
    Visitor *member = visitor_as(stack, "member"), *admin = visitor_admin(stack);
    const Json *own = json("{'value':'mine-alone','person':'Member@example.com'}");
    assert_json(answer_with(visit(member, "PUT", "/v1/secrets/key", own), 201),
                "{'person':'member@example.com','state':'connected','origins':['https://crm.example']}");
    assert_refused(visit(member, "PUT", "/v1/secrets/common", own), "invalid_request", "from each person");
    Texts others = TEXTS("'person':'bo'", "'specialist':'default'", "'origins':[]");
    for (size_t i = 0; i < others.count; i++)
        assert_refused(visit(member, "PUT", "/v1/secrets/key", json("{'value':'x',%s}", others.items[i])),
                       "forbidden", "Only an admin");
    assert_refused(
        visit(admin, "PUT", "/v1/secrets/key", json("{'value':'x','person':'bo','specialist':'a'}")),
        "invalid_request", "one or the other");
    assert_refused(visit(member, "DELETE", "/v1/secrets/key?person=bo", NULL), "forbidden", "Only an admin");
    assert_refused(visit(member, "DELETE", "/v1/secrets/common", NULL), "forbidden", "Only an admin");
    assert_refused(visit_get(member, "/v1/secrets?person=bo"), "forbidden", "only its own");
    assert_refused(visit_get(member, "/v1/secrets/common"), "not_found", "never been");
    assert_json(visit_get(member, "/v1/secrets").json, "{'secrets':[{'person':'member@example.com'}]}");
    assert_json(
        visit_get(member, "/v1/connections").json,
        "{'person':'member@example.com','connections':[{'secret':'key','per':'person','method':'value'}]}");
    cr_assert_eq(json_count(json_get(visit_get(admin, "/v1/connections").json, "connections")), 2);
    cr_assert_eq(json_count(capgate(stack, "secret", "list", "--json").lines), 3);
    assert_json(capgate(stack, "secret", "list", "--person", "BO", "--json").lines, "[{'person':'bo'}]");
    answer_with(visit(member, "DELETE", "/v1/secrets/key?person=member@example.com", NULL), 204);
    stack_await_event(
        stack, "{'type':'admin.secret.deleted','person':'member@example.com','actor':{'role':'member'}}");
    assert_json(visit_get(member, "/v1/secrets/key").json, "{'secrets':[{'state':'ended'}]}");
}

Test(persons, no_key_replays_one_persons_write_to_another) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_empty_org();
    apply_tools(stack, tool_at("own", vendor, "{" KEYED_WRITE "," OWN_BEARER "}"),
                tool_at("shared", vendor, "{" KEYED_WRITE "}"));
    set_for(stack, "key", "ana", "of-ana-alone");
    set_for(stack, "key", "bo", "of-bo-alone");
    Agent *ana = agent_start_for(stack, "ana"), *bo = agent_start_for(stack, "bo"),
          *nobody = agent_start(stack), *again = agent_start_for(stack, "ANA");
    assert_json(call(ana, "own", "{'id':'1'}"), "{'status':'ok'}");
    assert_json(call(bo, "own", "{'id':'1'}"), "{'status':'ok'}");
    Json *sent = mock_requests(vendor);
    assert_json(sent, "[{'headers':{'authorization':'Bearer of-ana-alone'}},"
                      "{'headers':{'authorization':'Bearer of-bo-alone'}}]");
    cr_assert_str_neq(text_at(sent, "/0/headers/x-call"), text_at(sent, "/1/headers/x-call"));
    assert_json(call(again, "own", "{'id':'1'}"), "{'result':{'replayOf':{'runId':'%s'}}}", ana->run);
    assert_json(call(nobody, "own", "{'id':'1'}"), "{'reason':'secret_unavailable'}");

    /* In the org's one account it is one write, of which the others learn nothing. */
    assert_json(call(ana, "shared", "{'id':'1'}"), "{'status':'ok'}");
    const Agent *others[] = {bo, nobody};
    for (size_t i = 0; i < COUNT(others); i++) {
        Json *refused = call(others[i], "shared", "{'id':'1'}");
        assert_json(refused, "{'reason':'idempotency_conflict'}");
        cr_assert_not(mentions(shown(refused), ana->run));
    }
    assert_json(call(again, "shared", "{'id':'1'}"), "{'result':{'replayOf':{'runId':'%s'}}}", ana->run);
    cr_assert_eq(requests_seen(vendor), 3);

    /* A name that was only said counts if no runner could be bound at the time. */
    agent_claim(nobody, "'onBehalfOf':'Ana'");
    assert_json(call(nobody, "shared", "{'id':'2'}"), "{'status':'ok'}");
    assert_json(call(ana, "shared", "{'id':'2'}"), "{'reason':'idempotency_conflict'}");
    stack_sql(stack, format("UPDATE runs SET predates_binding = true WHERE id = '%s'", nobody->run));
    assert_json(call(ana, "shared", "{'id':'2'}"), "{'result':{'replayOf':{'runId':'%s'}}}", nobody->run);
    assert_json(call(bo, "shared", "{'id':'2'}"), "{'reason':'idempotency_conflict'}");
}

Test(persons, tokens_stay_apart_through_a_rekeying_and_a_change_outdates_one_org) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_private(NO_FLAGS);
    apply_tools(stack,
                tool_at("oauth", vendor,
                        format("{'auth':{'type':'oauth2-client-credentials','secret':'pair','per':'person',"
                               "'tokenUrl':'%s/token'}}",
                               vendor)));
    assert_exit(capgate(stack, "org", "create", "other"), 0);
    const char *versions = "select version, secrets_version from identity_version, orgs where org = 'other'";
    const char *before = stack_sql(stack, versions);
    set_for(stack, "pair", "ana", "same:" CANARY);
    set_for(stack, "pair", "bo", "same:" CANARY);
    cr_assert_str_eq(stack_sql(stack, versions), before);

    Agent *ana = agent_start_for(stack, "ana"), *bo = agent_start_for(stack, "bo");
    const char *hers = sent_by(ana, vendor, "oauth"), *his = sent_by(bo, vendor, "oauth");
    cr_assert_str_neq(hers, his);
    const char *key_file = format("%s/keys/secrets.key", stack->directory);
    size_t old_size = bytes_trim(bytes_of(read_file(key_file))).size;
    assert_exit(capgate(stack, "secret", "add-key", key_file), 0);
    assert_json(capgate(stack, "secret", "rekey", "--json").lines,
                "[{'secrets':2,'tokens':2,'unopened':[]}]");
    write_file(stack->directory, "keys/secrets.key", read_file(key_file) + old_size);
    cr_assert_str_eq(sent_by(ana, vendor, "oauth"), hers);
    assert_exit(capgate(stack, "secret", "remove", "pair", "--person", "ana"), 0);
    cr_assert_str_eq(sent_by(bo, vendor, "oauth"), his);
    cr_assert_str_eq(stack_sql(stack, "select person from oauth_tokens"), "bo");
}

Test(persons, an_approver_sees_whose_account_it_is_and_the_call_uses_that_one) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_empty_org();
    write_file(stack->config, "tools/own.json", shown(tool_at("own", vendor, "{" OWN_BEARER "}")));
    stack_apply(stack, "{'allowedOps':['tool_call'],'allowedExecutables':[],'allowedTools':['own']}",
                "{'rules':[{'id':'ask','effect':'require_approval','when':{'op':['tool_call']}}]}");
    set_for(stack, "key", "ana", "of-ana-alone");
    set_for(stack, "key", "expert@example.com", "of-the-approver");
    Agent *ana = agent_start_for(stack, "Ana");
    Json *waiting = call(ana, "own", "{}");
    const char *id = text_at(waiting, "/approvalId");
    Visitor *expert = visitor_as(stack, "expert");
    const char *told = "{'onBehalfOf':'Ana','onBehalfOfVerified':true,'account':'ana'}";
    assert_json(visit_get(expert, "/v1/approvals/%s", id).json, "%s", told);
    assert_json(visit_get(expert, "/v1/approvals").json, "{'approvals':[%s]}", told);
    assert_mentions(capgate(stack, "approvals", "show", id).out, "Account of");
    answer_with(visit_post(expert, format("/v1/approvals/%s/approve", id), "{}"), 200);
    stack_await_event(stack, "{'type':'tool.finished','account':'ana'}");
    assert_json(mock_requests(vendor), "[{'headers':{'authorization':'Bearer of-ana-alone'}}]");
}
