/* Connected accounts against a scripted vendor. tests/node/consent.test.mjs has a real one, and the
 * pages. */
#include "tests/system/tools/rig.h"

#include "lib/wire/mcp_peer.h"
#include "tests/support/person.h"

#include <string.h>

#define PLAIN_SECRET "s3cret-of-the-vendor"

typedef struct {
    const char *vendor;
    Stack *stack;
    Person *admin;
    Agent *agent;
} Scene;

static Json *api_tool(const char *vendor, const char *name, const char *auth) {
    Json *tool = tool_at(name, format("%s/me", vendor),
                         format("{'auth':{'type':'oauth2-authorization-code','secret':'crm','scope':'read',"
                                "'authorizeUrl':'%s/authorize','tokenUrl':'%s/token','revokeUrl':'%s/revoke',"
                                "'clientId':'known','clientSecret':'crm-client'}}",
                                vendor, vendor, vendor));
    lay_over(json_get(tool, "auth"), json("%s", auth));
    return tool;
}

static Json *mcp_tool(const char *vendor, const char *auth) {
    Hash pin = mcp_pin(json("{'name':'me','inputSchema':{'type':'object'}}"));
    Json *tool = json("{'name':'me','effect':'read','allowPrivateAddress':true,"
                      "'mcp':{'server':'crm','tool':'me','url':'%s/mcp'},"
                      "'auth':{'type':'oauth2-authorization-code','secret':'crm'}}",
                      vendor);
    json_set_hash(json_get(tool, "mcp"), "pinned", pin);
    lay_over(json_get(tool, "auth"), json("%s", auth));
    return tool;
}

static Scene scene_new(Stack *stack, const char *auth, bool mcp) {
    Scene scene = {mock_start("issuer", PLAIN_SECRET, NO_FLAGS), stack};
    apply_tools(stack, mcp ? mcp_tool(scene.vendor, auth) : api_tool(scene.vendor, "me", auth));
    if (!mcp)
        stack_set_secret(stack, "crm-client", PLAIN_SECRET);
    scene.admin = person_new(stack, "root@example.com", TEXTS("admin"));
    scene.agent = agent_start(stack);
    return scene;
}

static Json *begin(Person *person, const char *body) {
    return person_call(person, "POST", "/v1/secrets/crm/connect", body);
}

/* What the vendor sends back once `login` has consented there. */
static Json *consent(const Scene *scene, Person *person, const char *login) {
    const char *url = text_at(begin(person, "{}"), "/url");
    cr_assert(text_starts_with(url, format("%s/authorize?", scene->vendor)), "%s", url);
    return mock_get(scene->vendor, format("%s&login=%s", url + strlen(scene->vendor), login));
}

static Json *finish(Person *person, const Json *answer) {
    return person_call(person, "POST", "/v1/oauth/answers", shown(answer));
}

static void connect_as(const Scene *scene, const char *login) {
    assert_json(finish(scene->admin, consent(scene, scene->admin, login)), "{'name':'crm'}");
}

static void assert_asked_to_connect(const Scene *scene, const char *tool, const char *why) {
    Json *result = call(scene->agent, tool, "{}");
    assert_json(
        result,
        "{'reason':'secret_unavailable','result':{'connectUrl':'%s/#/connections?org=%s&secret=crm'}}",
        text_at(scene->stack->context, "/apiUrl"), scene->stack->org);
    assert_mentions(shown(result), why);
}

static void assert_acts_as(const Scene *scene, const char *login) {
    Json *result = call(scene->agent, "me", "{}");
    assert_json(result, "{'status':'ok'}");
    assert_mentions(shown(result), quoted("'login':'%s','token':'[redacted:secret]'", login));
}

static size_t requests_to(const Scene *scene, const char *target) {
    return count_matches(mock_requests(scene->vendor), "{'target':'%s'}", target);
}

static Json *listed(const Scene *scene) {
    return find_match(capgate(scene->stack, "secret", "list").lines, "{'name':'crm'}");
}

Test(connections, a_grant_is_refreshed_with_rotation_found_revoked_mended_and_given_back) {
    Scene scene = scene_new(stack_org(NULL, NULL), "{}", false);
    assert_asked_to_connect(&scene, "me", "is not connected");
    assert_command_fails(capgate_with_input(scene.stack, "pasted", "secret", "set", "crm"),
                         "invalid_request");
    Background *waiting = stack_background(scene.stack, TEXTS("secret", "connect", "crm", "--json"));
    assert_mentions(text_at(background_json(waiting), "/url"), "/#/connections?");
    connect_as(&scene, "first");
    assert_json(background_json(waiting), "{'connected':true,'version':1}");
    assert_exit(background_finish(waiting, 0), 0);
    assert_acts_as(&scene, "first");
    for (size_t round = 1; round <= 2; round++) {
        cr_assert_eq(requests_to(&scene, "/token"), round);
        mock_get(scene.vendor, "/expire-tokens");
        assert_acts_as(&scene, "first");
    }

    /* Neither an outage nor a wrong client secret is a revocation. */
    mock_get(scene.vendor, "/expire-tokens");
    mock_get(scene.vendor, "/set?down=1");
    assert_json(call(scene.agent, "me", "{}"), "{'result':{'status':401}}");
    mock_get(scene.vendor, "/set?down=");
    stack_set_secret(scene.stack, "crm-client", "mistyped");
    assert_json(call(scene.agent, "me", "{}"), "{'result':{'status':401}}");
    stack_set_secret(scene.stack, "crm-client", PLAIN_SECRET);
    assert_acts_as(&scene, "first");

    mock_get(scene.vendor, "/revoke-grants?login=first");
    assert_asked_to_connect(&scene, "me", "was revoked by the vendor");
    size_t seen = requests_seen(scene.vendor);
    assert_asked_to_connect(&scene, "me", "was revoked by the vendor");
    cr_assert_eq(requests_seen(scene.vendor), seen);
    assert_json(listed(&scene), "{'state':'revoked','issuer':'%s','scope':'read'}", scene.vendor);
    connect_as(&scene, "second");
    assert_acts_as(&scene, "second");

    assert_exit(capgate(scene.stack, "secret", "remove", "crm"), 0);
    assert_json(mock_get(scene.vendor, "/set"), "{'grants':0}");
    assert_asked_to_connect(&scene, "me", "is not connected");
    connect_as(&scene, "third");
    mock_get(scene.vendor, "/set?down=1");
    assert_exit(capgate(scene.stack, "secret", "remove", "crm"), 0);
    cr_assert_null(listed(&scene));
    stack_await_event(scene.stack, "{'type':'secret.give_back_failed'}");
    Json *events = stack_events(scene.stack, NULL);
    cr_assert_eq(count_matches(events, "{'type':'secret.revoked','why':'invalid_grant'}"), 1);
    cr_assert_eq(count_matches(events, "{'type':'secret.given_back'}"), 1);
    cr_assert_not(mentions(shown(events), PLAIN_SECRET));
}

Test(connections, a_token_with_no_expiry_and_no_refresh_token_lasts_until_the_vendor_refuses_it) {
    Scene scene = scene_new(stack_org(NULL, NULL), "{}", false);
    mock_get(scene.vendor, "/set?bare=1");
    connect_as(&scene, "first");
    stack_sql(scene.stack, format("UPDATE oauth_tokens SET renew_at = 1, expires_at = 1 WHERE org = '%s'",
                                  scene.stack->org));
    assert_acts_as(&scene, "first");

    /* One 401 proves little, so it locks nobody out. */
    mock_get(scene.vendor, "/set?refusing=1");
    assert_asked_to_connect(&scene, "me", "has expired, or was revoked");
    assert_json(listed(&scene), "{'state':'revoked'}");
    mock_get(scene.vendor, "/set?refusing=");
    assert_acts_as(&scene, "first");
    assert_json(listed(&scene), "{'state':'connected'}");
    stack_await_event(scene.stack, "{'type':'secret.restored','secret':'crm'}");

    mock_get(scene.vendor, "/expire-tokens");
    assert_asked_to_connect(&scene, "me", "has expired, or was revoked");
    assert_json(listed(&scene), "{'state':'revoked'}");
    cr_assert_eq(requests_to(&scene, "/token"), 1);
}

Test(connections, a_consent_is_finished_once_in_time_and_only_under_the_sign_in_that_began_it) {
    Scene scene = scene_new(stack_org(NULL, NULL), "{'per':'person'}", false);
    Person *ana = person_new(scene.stack, "ana@example.com", TEXTS("member")),
           *ana_elsewhere = person_new(scene.stack, "ana@example.com", TEXTS("member")),
           *bo = person_new(scene.stack, "bo@example.com", TEXTS("member"));
    Person *others[] = {bo, scene.admin, ana_elsewhere};
    for (size_t i = 0; i < COUNT(others); i++) {
        if (others[i] != ana_elsewhere)
            assert_json(begin(others[i], "{'person':'ana@example.com'}"), "{'problem':'forbidden'}");
        Json *answer = consent(&scene, ana, "ana");
        assert_json(finish(others[i], answer), "{'problem':'forbidden'}");
        assert_json(finish(ana, answer), "{'problem':'not_found'}");
    }
    Json *replaced = consent(&scene, ana, "ana"), *late = consent(&scene, ana, "ana");
    assert_json(finish(ana, replaced), "{'problem':'not_found'}");
    stack_sql(scene.stack, format("UPDATE consents SET expires_at = 1 WHERE org = '%s'", scene.stack->org));
    assert_json(finish(ana, late),
                "{'problem':'not_found','detail':'This consent has expired; connect again.'}");
    assert_json(finish(ana, set_members(consent(&scene, ana, "ana"), json("{'error':'access_denied'}"))),
                "{'problem':'vendor_auth_failed','detail':'The vendor gave no consent: access_denied'}");
    Json *mixed_up =
        finish(ana, set_members(consent(&scene, ana, "ana"), json("{'iss':'https://other.example'}")));
    assert_json(mixed_up, "{'problem':'vendor_auth_failed'}");
    assert_mentions(text_at(mixed_up, "/detail"), "from the issuer https://other.example");
    cr_assert_eq(requests_to(&scene, "/token"), 0);

    Json *answer = consent(&scene, ana, "ana");
    assert_json(finish(ana, answer), "{'person':'ana@example.com','version':1}");
    assert_json(finish(ana, answer), "{'problem':'not_found'}");
    cr_assert_eq(requests_to(&scene, "/token"), 1);
}

Test(connections, a_grant_serves_only_the_tools_and_the_vendor_that_it_was_made_for) {
    Scene scene = scene_new(stack_org(NULL, NULL), "{}", false);
    assert_json(begin(person_new(scene.stack, "ana@example.com", TEXTS("member")), "{}"),
                "{'problem':'forbidden'}");
    connect_as(&scene, "first");
    const char *vendor = scene.vendor, *elsewhere = mock_start("issuer", PLAIN_SECRET, NO_FLAGS);
    Json *moved = api_tool(vendor, "moved", "{}");
    json_set_text(json_get(moved, "request"), "url", format("%s/me", elsewhere));
    apply_tools(scene.stack, api_tool(vendor, "me", "{}"), moved,
                api_tool(vendor, "other", format("{'tokenUrl':'%s/other'}", vendor)),
                tool_at("raw", format("%s/me", vendor), "{'auth':{'type':'bearer','secret':'crm'}}"));
    scene.agent = agent_start(scene.stack);
    assert_acts_as(&scene, "first");
    size_t seen = requests_seen(vendor);
    assert_asked_to_connect(&scene, "moved", "was not connected for");
    assert_asked_to_connect(&scene, "other", "another server or client");
    assert_mentions(shown(call(scene.agent, "raw", "{}")), "only oauth2-authorization-code can use");
    cr_assert_eq(requests_seen(vendor) + requests_seen(elsewhere), seen);
    assert_json(begin(scene.admin, "{}"), "{'problem':'conflict'}");
}

Test(connections, one_client_is_registered_for_an_issuer_until_the_issuer_forgets_it) {
    Scene scene = scene_new(stack_org(NULL, NULL), "{}", true);
    assert_json(finish(scene.admin, set_members(consent(&scene, scene.admin, "first"),
                                                json("{'iss':'%s/'}", scene.vendor))),
                "{'problem':'vendor_auth_failed'}");
    cr_assert_eq(requests_to(&scene, "/token"), 0);
    connect_as(&scene, "first");
    assert_acts_as(&scene, "first");
    cr_assert_eq(requests_to(&scene, "/register"), 1);
    mock_get(scene.vendor, "/expire-tokens");
    assert_acts_as(&scene, "first");

    mock_get(scene.vendor, "/expire-tokens");
    mock_get(scene.vendor, "/forget-clients");
    assert_asked_to_connect(&scene, "me", "was revoked by the vendor");
    connect_as(&scene, "second");
    assert_acts_as(&scene, "second");
    cr_assert_eq(requests_to(&scene, "/register"), 2);
}

Test(connections, a_server_may_ask_for_more_scopes_three_times_in_a_row) {
    Scene scene = scene_new(stack_org(NULL, NULL), "{}", true);
    connect_as(&scene, "first");
    for (int round = 1; round <= 3; round++) {
        mock_get(scene.vendor, format("/set?needs=more%d", round));
        assert_asked_to_connect(&scene, "me", "lacks a scope");
        connect_as(&scene, "first");
        assert_acts_as(&scene, "first");
    }
    assert_json(listed(&scene), "{'scope':'read more1 more2 more3'}");
    mock_get(scene.vendor, "/set?needs=more4");
    assert_json(call(scene.agent, "me", "{}"), "{'reason':'vendor_auth_failed'}");
}

Test(connections, no_server_raises_a_definitions_scope_or_draws_a_clients_secret_to_its_own_issuer) {
    Scene scene = scene_new(stack_org(NULL, NULL),
                            "{'scope':'read','clientId':'known','clientSecret':'crm-client'}", true);
    assert_exit(capgate_with_input(scene.stack, PLAIN_SECRET, "secret", "set", "crm-client", "--origin",
                                   "https://issuer.example"),
                0);
    Json *refused = begin(scene.admin, "{}");
    assert_json(refused, "{'problem':'secret_unavailable'}");
    assert_mentions(text_at(refused, "/detail"), format("secret set crm-client --origin %s", scene.vendor));
    assert_exit(capgate_with_input(scene.stack, PLAIN_SECRET, "secret", "set", "crm-client", "--origin",
                                   scene.vendor),
                0);
    connect_as(&scene, "first");
    assert_acts_as(&scene, "first");
    mock_get(scene.vendor, "/set?needs=admin");
    assert_json(call(scene.agent, "me", "{}"), "{'reason':'vendor_auth_failed'}");
    connect_as(&scene, "first");
    assert_json(listed(&scene), "{'scope':'read'}");
    cr_assert_eq(requests_to(&scene, "/register"), 0);
}

Test(connections, another_gateway_finishes_a_consent_and_a_grant_outlasts_a_rekeying) {
    Scene scene = scene_new(stack_private(NO_FLAGS), "{}", false);
    Person there = *scene.admin;
    there.remote.url = text_at(stack_second_gateway(scene.stack, NO_FLAGS)->context, "/apiUrl");
    assert_json(finish(&there, consent(&scene, scene.admin, "first")), "{'name':'crm'}");
    assert_exit(
        capgate(scene.stack, "secret", "add-key", format("%s/keys/secrets.key", scene.stack->directory)), 0);
    assert_json(json_at(capgate(scene.stack, "secret", "rekey", "--json").lines, 0),
                "{'secrets':2,'tokens':1,'unopened':[]}");
    mock_get(scene.vendor, "/expire-tokens");
    assert_acts_as(&scene, "first");
}
