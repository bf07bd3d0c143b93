/* Walks every route and every table, so that a new one is tested for authentication and tenancy unasked. */
#include "gateway/daemon/serve.h"
#include "tests/support/agent.h"
#include "tests/support/visitor.h"

#include <string.h>

#define PRIVATE_TEXT "only-the-victim-knows"

/* What to put in a parameter or field of this name: something of the victim's, or the like that nobody has.
 */
typedef struct {
    const char *name;
    const char *real;
    const char *absent;
} Handle;
typedef LIST(Handle) Handles;

static void add_handle(Handles *handles, Texts names, const char *real) {
    char *absent = text_copy(test_arena(), real);
    char *last = absent + strlen(absent) - 1;
    *last = *last == 'a' ? 'b' : 'a';
    for (size_t i = 0; i < names.count; i++)
        PUSH(test_arena(), handles, (Handle){names.items[i], real, absent});
}

static const char *handle_for(Handles handles, const char *name, bool real) {
    for (size_t i = 0; i < handles.count; i++)
        if (text_equal(handles.items[i].name, name))
            return real ? handles.items[i].real : handles.items[i].absent;
    return NULL;
}

static Handles furnish(Stack *victim, const char *person) {
    Visitor *admin = visitor_admin(victim);
    Agent *agent = agent_start_for(victim, person);
    Json *upload = agent_upload(agent, "input/ledger.csv", "", PRIVATE_TEXT);
    assert_json(agent_op(agent, "{'id':'op-read','op':'artifact_read','args':{'path':'input/ledger.csv'}}"),
                "{'status':'ok'}");
    Json *waiting =
        agent_op(agent, "{'op':'artifact_write','args':{'path':'output/a','content':'" PRIVATE_TEXT "'}}");
    assert_exit(capgate_with_input(victim, PRIVATE_TEXT, "secret", "set", "vendor", "--origin",
                                   "https://vendor.example"),
                0);
    Json *hold = answer_with(visit_post(admin, "/v1/holds", "{'comment':'" PRIVATE_TEXT "'}"), 201);
    answer_with(visit(admin, "PUT", "/v1/retention", json("{'filesMs':86400000}")), 200);
    Json *run = visit_get(admin, "/v1/runs/%s", agent->run).json;

    Handles handles = {0};
    add_handle(&handles, TEXTS("run", "runId", "fromRun", "search"), agent->run);
    add_handle(&handles, TEXTS("op", "opId"), "op-read");
    add_handle(&handles, TEXTS("artifact"), text_at(upload, "/id"));
    add_handle(&handles, TEXTS("digest", "contentHash"), text_at(upload, "/contentHash"));
    add_handle(&handles, TEXTS("path"), "input/ledger.csv");
    add_handle(&handles, TEXTS("approval", "ids"), text_at(waiting, "/approvalId"));
    add_handle(&handles, TEXTS("hash", "manifestHash"), text_at(run, "/manifestHash"));
    add_handle(&handles, TEXTS("runnerHash"), text_at(run, "/runnerHash"));
    add_handle(&handles, TEXTS("runner", "runnerId"), text_at(run, "/runnerId"));
    add_handle(&handles, TEXTS("name"), "vendor");
    add_handle(&handles, TEXTS("hold"), text_at(hold, "/id"));
    add_handle(&handles, TEXTS("tokenId"), visitor_as(victim, "expert")->id);
    return handles;
}

static Json *object_for(const Shape *shape, Handles handles, bool real);

/* NULL for an optional field that names nothing. */
static Json *value_for(const Field *field, Handles handles, bool real) {
    const char *handle = handle_for(handles, field->name, real);
    if (!handle && !field->required)
        return NULL;
    switch (field->type) {
    case FIELD_INT:
        return json_new_int(test_arena(), field->min);
    case FIELD_BOOL:
        return json("true");
    case FIELD_TIME:
    case FIELD_TIME_NS:
        return json("'%s'", time_text(wall_ms()).text);
    case FIELD_HASH:
        return json("'%s'", handle ? handle : hash_text(hash_of(BYTES("x"))).text);
    case FIELD_ENUM:
        return json("'%s'", field->names[!*field->names[0]]);
    case FIELD_TEXTS:
        return json("['%s']", handle ? handle : "x");
    case FIELD_OBJECT:
    case FIELD_POINTER:
        return object_for(field->shape, handles, real);
    case FIELD_OBJECTS:
        return json("[%s]", shown(object_for(field->shape, handles, real)));
    default:
        return json("'%s'", handle ? handle : "x");
    }
}

static Json *object_for(const Shape *shape, Handles handles, bool real) {
    Json *object = json("{}");
    for (const Field *field = shape ? shape->fields : &(Field){0}; field->name; field++)
        json_set(object, field->name, value_for(field, handles, real));
    return object;
}

static Answer try_route(const Visitor *visitor, const Route *route, Handles handles, bool real,
                        const char *org) {
    AUTO_BUFFER Buffer path = buffer_new(MIB);
    for (const char *at = route->path; *at; at++) {
        if (*at != '{') {
            buffer_append_byte(&path, *at);
            continue;
        }
        const char *value = handle_for(handles, format("%.*s", (int)strcspn(at + 1, ".}"), at + 1), real);
        buffer_append_text(&path, value ? value : "x");
        at = strchr(at, '}');
    }
    Json *query = object_for(route->query, handles, real);
    json_set_text(query, "org", org);
    for (size_t i = 0; i < query->count; i++)
        buffer_printf(&path, "%c%s=%s", i ? '&' : '?', query->items[i].key.data,
                      percent_encode(test_arena(), query->items[i].value->type == JSON_BOOL
                                                       ? BYTES("true")
                                                       : query->items[i].value->text));
    bool has_body = !text_equal(route->method, "GET") && !text_equal(route->method, "DELETE");
    return visit(visitor, route->method, path.data, has_body ? object_for(route->body, handles, real) : NULL);
}

/* Asking for the victim's things must look just like asking for things that do not exist. */
static void assert_indistinguishable(const Route *route, Answer real, Answer absent, Handles handles) {
    const char *seen = real.text;
    for (size_t i = 0; i < handles.count; i++)
        if (!mentions(absent.text, handles.items[i].real))
            seen = with_each_replaced(seen, handles.items[i].real, handles.items[i].absent);
    cr_assert(real.status == absent.status && real.status && real.status < 500 &&
                  (real.status < 300 || text_equal(seen, absent.text)),
              "%s %s:\n%d %.500s\n%d %.500s", route->method, route->path, real.status, real.text,
              absent.status, absent.text);
    cr_assert(!mentions(real.text, PRIVATE_TEXT) &&
                  (real.status >= 300 || !mentions(real.text, handle_for(handles, "victim", true))),
              "%s %s: %.1000s", route->method, route->path, real.text);
}

#define TENANT_TABLES \
    "select c.oid::regclass as name, c.* from pg_class c join pg_attribute a on a.attrelid = c.oid " \
    "where relkind in ('r', 'p') and relnamespace = 'public'::regnamespace and attname = 'org'"

/* Of everything that the org has, once its ledger is at rest. A run's row also holds the times of sweeps. */
static const char *org_digest(const Stack *stack) {
    assert_exit(capgate(stack, "ledger", "checkpoint"), 0);
    return stack_sql(
        stack,
        format("select name, md5(query_to_xml(format('select to_jsonb(t) - ''{check_at,seen_at}''::text[] "
               "from %%s t where org = %%L order by 1', name, '%s'), true, false, '')::text) "
               "from (" TENANT_TABLES ") tables order by 1",
               stack->org));
}

static const char asking_policy[] =
    "{'rules':[{'id':'read','effect':'allow','when':{'op':['artifact_read','artifact_list']}},"
    "{'id':'" PRIVATE_TEXT "','effect':'require_approval','when':{'op':['artifact_write']}}]}";

static void assert_nothing_named_in_a_body_is_found(const Agent *agent, const Visitor *admin,
                                                    Handles handles) {
    const char *references[] = {"artifact", "contentHash"};
    for (size_t i = 0; i < COUNT(references); i++)
        assert_json(
            agent_op(agent, format("{'op':'artifact_write','args':{'path':'output/x','contentRef':'%s'}}",
                                   handle_for(handles, references[i], true))),
            "{'reason':'not_found'}");
    assert_refused(visit_post(admin, "/v1/bootstrap-tokens", "{'runnerHash':'%s'}",
                              handle_for(handles, "runnerHash", true)),
                   "runner_unknown", "");
    const char *subjects[][2] = {
        {"manifest", "hash"}, {"build", "runnerHash"}, {"certificate", "runner"}, {"token", "tokenId"}};
    for (size_t i = 0; i < COUNT(subjects); i++)
        assert_refused(visit_post(admin, "/v1/revocations", "{'kind':'%s','subject':'%s'}", subjects[i][0],
                                  handle_for(handles, subjects[i][1], true)),
                       "not_found", "");
    assert_json(agent_call(agent, "POST", "/v1/runs",
                           quoted("{'manifestHash':'%s','fromRun':'%s'}",
                                  hash_text(agent->runner->held.manifest.manifest_hash).text,
                                  handle_for(handles, "run", true))),
                "{'problem':'not_found'}");
}

Test(tenants, no_route_reads_changes_or_reveals_anything_of_another_orgs) {
    Stack *victim = stack_org(NULL, asking_policy), *stack = stack_org(NULL, NULL);
    Handles handles = furnish(victim, NULL);
    add_handle(&handles, TEXTS("victim"), victim->org);
    Visitor *owner = visitor_as(victim, "admin"), *admin = visitor_as(stack, "admin"),
            *runner = visitor_runner(stack);
    answer_with(visit(runner, "POST", "/v1/registrations", registration_of(runner)), 200);
    admin->org = NULL;
    const char *before = org_digest(victim);

    Routes routes = gateway_routes(test_arena());
    size_t owners_finds = 0;
    for (size_t i = 0; i < routes.count; i++) {
        const Route *route = routes.items[i];
        const Visitor *callers[] = {route->listener & MACHINE_LISTENER ? runner : NULL,
                                    route->listener & PEOPLE_LISTENER ? admin : NULL};
        for (size_t j = 0; j < COUNT(callers) && !(route->allowed & ALLOW_ANYONE); j++) {
            if (!callers[j])
                continue;
            assert_indistinguishable(route, try_route(callers[j], route, handles, true, NULL),
                                     try_route(callers[j], route, handles, false, NULL), handles);
            assert_indistinguishable(
                route, try_route(callers[j], route, handles, true, victim->org),
                try_route(callers[j], route, handles, false, handle_for(handles, "victim", false)), handles);
        }
        if (callers[1] && text_equal(route->method, "GET") && strchr(route->path, '{'))
            owners_finds += try_route(owner, route, handles, true, NULL).status == 200;
    }
    cr_assert_geq(owners_finds, 12, "the handles must lead somewhere, and led to %zu things", owners_finds);
    assert_nothing_named_in_a_body_is_found(agent_start(stack), admin, handles);
    cr_assert_str_eq(org_digest(victim), before);
}

static Visitor *registered_for(const Stack *stack, const char *person) {
    Json *token = bootstrap_token(stack, person ? format("'onBehalfOf':'%s',", person) : "");
    Visitor *runner = visitor_enrol(stack, text_at(token, "/token"));
    answer_with(visit(runner, "POST", "/v1/registrations", registration_of(runner)), 200);
    return runner;
}

/* Another of the owner's runners finds the run; those of the strangers find nothing, and change nothing. */
static void assert_run_is_private(const char *owner, const char *as_spelled, const char *const strangers[2]) {
    Stack *stack = stack_org(NULL, asking_policy);
    Handles all = furnish(stack, owner), handles = {0};
    for (size_t i = 0; i < all.count; i++) /* the manifest and the build are common to them all */
        if (texts_contain(TEXTS("run", "runId", "fromRun", "op", "opId", "artifact", "path"),
                          all.items[i].name))
            PUSH(test_arena(), &handles, all.items[i]);
    const char *run = handle_for(handles, "run", true);
    add_handle(&handles, TEXTS("victim"), run);
    const char *state =
        format("select to_jsonb(runs) - '{check_at,seen_at}'::text[] from runs where id = '%s'", run);
    const char *before = stack_sql(stack, state);
    Visitor *own = registered_for(stack, as_spelled),
            *others[] = {registered_for(stack, strangers[0]), registered_for(stack, strangers[1])};
    Routes routes = gateway_routes(test_arena());
    size_t owners_finds = 0;
    for (size_t i = 0; i < routes.count; i++) {
        const Route *route = routes.items[i];
        if (!(route->allowed & ALLOW_RUNNER))
            continue;
        for (size_t k = 0; k < COUNT(others); k++)
            assert_indistinguishable(route, try_route(others[k], route, handles, true, NULL),
                                     try_route(others[k], route, handles, false, NULL), handles);
        if (text_equal(route->method, "GET"))
            owners_finds += try_route(own, route, handles, true, NULL).status == 200;
    }
    cr_assert_geq(owners_finds, 10, "the handles must lead somewhere, and led to %zu things", owners_finds);
    Json *claim = json("{'manifestHash':'%s','fromRun':'%s'}", handle_for(all, "manifestHash", true), run);
    Json *repeated = json("{'manifestHash':'%s','id':'%s'}", handle_for(all, "manifestHash", true), run);
    for (size_t k = 0; k < COUNT(others); k++) {
        assert_refused(visit(others[k], "POST", "/v1/runs", claim), "not_found", "fromRun");
        assert_refused(visit(others[k], "POST", "/v1/runs", repeated), "conflict", "choose a new one");
        assert_json(agent_op(agent_start_for(stack, strangers[k]),
                             format("{'op':'artifact_write','args':{'path':'output/x','contentRef':'%s'}}",
                                    handle_for(handles, "artifact", true))),
                    "{'reason':'not_found'}");
    }
    answer_with(visit(own, "POST", "/v1/runs", claim), 201);
    cr_assert_str_eq(stack_sql(stack, state), before);
}

Test(tenants, no_route_shows_a_persons_run_to_another_runner) {
    assert_run_is_private("Zoë", "zoe\u0308", (const char *[]){"Zoe", NULL});
}

Test(tenants, no_route_shows_a_bound_runner_a_run_that_is_nobodys) {
    assert_run_is_private(NULL, NULL, (const char *[]){"ana", "admin"});
}

static Credential foreign_certificate(const Visitor *like) {
    Certificate certificate;
    assert_ok(certificate_parse(test_arena(), like->credential.chain, &certificate));
    return credential_of_new_authority("capgate dev", certificate.identity, (Texts){0}, &(Bytes){0});
}

Test(tenants, every_route_turns_away_strangers_and_roles_that_it_does_not_name) {
    Stack *stack = stack_org(NULL, NULL);
    Visitor *runner = visitor_runner(stack), *nobody = visitor_machine(stack, (Credential){0});
    Visitor *foreigner = visitor_machine(stack, foreign_certificate(runner));
    Visitor *stranger = visitor_person(stack, NULL), *guesser = visitor_person(stack, "cgp_0");
    Visitor *people[ROLE_DELEGATOR + 1];
    for (Role role = ROLE_OPS; role <= ROLE_DELEGATOR; role++)
        people[role] = visitor_as(stack, role_names[role]);

    Routes routes = gateway_routes(test_arena());
    Handles none = {0};
    for (size_t i = 0; i < routes.count; i++) {
        const Route *route = routes.items[i];
        if (route->allowed & ALLOW_ANYONE)
            continue;
        if (route->listener & MACHINE_LISTENER) {
            assert_refused(try_route(nobody, route, none, true, NULL), "unauthenticated", "certificate");
            assert_refused(try_route(foreigner, route, none, true, NULL), "certificate_invalid", "");
            if (!(route->allowed & ALLOW_RUNNER))
                assert_refused(try_route(runner, route, none, true, NULL), "forbidden", "runner");
        }
        if (!(route->listener & PEOPLE_LISTENER))
            continue;
        assert_refused(try_route(stranger, route, none, true, NULL), "unauthenticated", "");
        assert_refused(try_route(guesser, route, none, true, NULL), "unauthenticated", "no such token");
        for (Role role = ROLE_OPS; role <= ROLE_DELEGATOR; role++) {
            if (!role_allowed(role, route->allowed))
                assert_refused(try_route(people[role], route, none, true, NULL), "forbidden", route->path);
        }
    }
}

/* As the gateway's role in one org, with no filter of the application's. */
static const char table_walk[] =
    "do $$ declare t record; seen bigint; theirs jsonb; walked int := 0; column_name text; begin "
    "for t in " TENANT_TABLES " loop "
    "  assert t.relrowsecurity and t.relforcerowsecurity, t.name || ' lacks forced row-level security'; "
    "  execute format('select to_jsonb(t) from %s t where org = ''VICTIM'' limit 1', t.name) into theirs; "
    "  walked := walked + (theirs is not null)::int; "
    "  select attname into column_name from pg_attribute where attrelid = t.oid and attnum > 0 and not "
    "attisdropped "
    "    and has_column_privilege('capgate_gateway', t.oid, attnum, 'UPDATE') limit 1; "
    "  set local role capgate_gateway; perform set_config('capgate.org', 'CALLER', true); "
    "  if has_table_privilege(t.oid, 'SELECT') then "
    "    execute format('select count(*) from %s where org <> current_org()', t.name) into seen; "
    "    assert seen = 0, t.name || ' shows another org'; end if; "
    "  if has_table_privilege(t.oid, 'DELETE') then "
    "    execute format('delete from %s where org <> current_org()', t.name); get diagnostics seen = "
    "row_count; "
    "    assert seen = 0, t.name || ' let another org delete'; end if; "
    "  if column_name is not null then "
    "    execute format('update %s set %I = %2$I where org <> current_org()', t.name, column_name); "
    "    get diagnostics seen = row_count; assert seen = 0, t.name || ' let another org update'; end if; "
    "  begin execute format('insert into %s overriding system value select * from "
    "jsonb_populate_record(null::%1$s, $1)', t.name) "
    "      using coalesce(theirs, '{\"org\":\"VICTIM\"}'); raise '% let another org insert', t.name; "
    "  exception when insufficient_privilege then null; end; "
    "  reset role; "
    "end loop; assert walked >= 20, 'only ' || walked || ' tables had rows to hide'; end $$";

Test(tenants, nor_does_sql_as_the_gateways_role) {
    Stack *victim = stack_org(NULL, asking_policy);
    furnish(victim, NULL);
    assert_exit(capgate(victim, "ledger", "checkpoint"), 0);
    const char *walk = with_each_replaced(table_walk, "VICTIM", victim->org);
    stack_sql(victim, with_each_replaced(walk, "CALLER", "demo"));
    stack_sql(victim, with_each_replaced(walk, "CALLER", ""));

    /* A table without an org holds no tenant's data; one that is added must be thought about, and listed. */
    cr_assert_str_eq(
        stack_sql(
            victim,
            "select relname from pg_class where relkind in ('r', 'p', 'v', 'm') "
            "and relnamespace = 'public'::regnamespace and oid not in (select oid from (" TENANT_TABLES
            ") t) "
            "and has_any_column_privilege('capgate_gateway', oid, 'SELECT, INSERT, UPDATE') and "
            "relname not in "
            "('schema_migrations', 'identity_version', 'workers', 'gateways', 'sealing_key', 'blob_bucket', "
            "'any_revocation')"),
        "");
    assert_exit(capgate(victim, "revoke", "token", visitor_as(victim, "ops")->id), 0);
    const char *beyond_system =
        "set capgate.org = '%s'; select (select count(*) from any_revocation) > count(*) "
        "from revocations where org = 'system'";
    cr_assert_str_eq(stack_sql(victim, format(beyond_system, victim->org)), "t");
    cr_assert_str_eq(stack_sql(victim, format(beyond_system, "stranger")), "f");
    cr_assert_str_eq(
        stack_sql(victim,
                  "select conname from pg_constraint where contype = 'f' "
                  "and confrelid in (select oid from (" TENANT_TABLES ") t) "
                  "and pg_get_constraintdef(oid) !~ '^FOREIGN KEY \\(org[,)].* REFERENCES \\w+\\(org[,)]'"),
        "");
    cr_assert_str_eq(
        stack_sql(
            victim,
            "select rolsuper or rolbypassrls or pg_has_role(oid, 'capgate_owner', 'MEMBER') "
            "or pg_has_role(oid, 'capgate_definer', 'MEMBER') or exists (select from "
            "unnest(array['events', 'checkpoints', 'ledger_hashes', 'revocations']) t where "
            "has_table_privilege(oid, t, 'DELETE, TRUNCATE') or has_any_column_privilege(oid, t, 'UPDATE')) "
            "from pg_roles where rolname = 'capgate_gateway'"),
        "f");
}
