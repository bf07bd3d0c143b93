#include "proxy/discovery.h"
#include "tests/support/mocks.h"

#include <string.h>

static void assert_challenge(const char *header, const char *error, const char *scope, const char *metadata) {
    BearerChallenge read = challenge_read(test_arena(), HTTP_HEADERS({"www-authenticate", header}));
    cr_assert(text_equal(read.error, error) && text_equal(read.scope, scope) &&
                  text_equal(read.resource_metadata, metadata),
              "%s", header);
}

Test(consent, a_challenge_is_read_from_the_bearer_scheme_alone) {
    assert_challenge("Bearer error=\"insufficient_scope\", scope=\"a b\", resource_metadata=\"https://h/m\"",
                     "insufficient_scope", "a b", "https://h/m");
    assert_challenge("bearer Scope = a,resource_metadata=https://h/m?x=1", NULL, "a", "https://h/m?x=1");
    assert_challenge("DPoP scope=\"no\", Negotiate YQ==, Bearer scope=\"yes\", Basic error=\"no\"", NULL,
                     "yes", NULL);
    assert_challenge("Bearer realm=\"x\\\", scope=\\\"no\", error=\"a\\\\b\"", "a\\b", NULL, NULL);
    assert_challenge("Basic realm=\"Bearer scope=no\"", NULL, NULL, NULL);
    assert_challenge("Bearer error=one, scope=\"cut", "one", NULL, NULL);
    assert_challenge("", NULL, NULL, NULL);
    BearerChallenge second =
        challenge_read(test_arena(), HTTP_HEADERS({"WWW-Authenticate", "Basic scope=no"},
                                                  {"WWW-Authenticate", "Bearer scope=yes"}));
    cr_assert_str_eq(second.scope, "yes");
}

Test(consent, joined_scopes_hold_each_scope_of_both_and_no_other) {
    static const char *const names[] = {"a", "ab", "b", "a:b", "c"};
    Random random = {7};
    for (int round = 0; round < 200; round++) {
        const char *sets[2] = {"", ""};
        bool drawn[COUNT(names)] = {0};
        for (size_t left = random_below(&random, 7); left > 0; left--) {
            size_t name = random_below(&random, COUNT(names)), set = random_below(&random, 2);
            sets[set] = format("%s %s", sets[set], names[name]);
            drawn[name] = true;
        }
        const char *joined = scopes_join(test_arena(), scopes_join(test_arena(), NULL, sets[0]), sets[1]);
        size_t size = 0;
        for (size_t i = 0; i < COUNT(names); i++) {
            cr_assert_eq(scopes_cover(joined, names[i]), drawn[i]);
            size += drawn[i] ? strlen(names[i]) + 1 : 0;
        }
        cr_assert_eq(joined ? strlen(joined) + 1 : 0, size);
    }
}

static Result read_resource(const char *server, bool private, const char *changes, Discovery *found) {
    *found = (Discovery){.terms.allow_private_address = private};
    assert_ok(url_parse(test_arena(), server, &found->server));
    Json *document = json("{'resource':'%s','authorization_servers':['https://issuer.example/t']}", server);
    return discovery_read_resource(test_arena(), set_members(document, json("%s", changes)), found);
}

#define SERVER "https://mcp.example/api/mcp"

Test(consent, resource_metadata_must_be_about_the_server) {
    Discovery found;
    Texts fitting =
        TEXTS(SERVER, format("%s/", SERVER), "https://mcp.example", "https://MCP.example:443/api");
    for (size_t i = 0; i < fitting.count; i++) {
        assert_ok(read_resource(SERVER, false, format("{'resource':'%s'}", fitting.items[i]), &found));
        cr_assert_str_eq(found.terms.resource, fitting.items[i]);
    }
    Texts others = TEXTS("https://other.example/api/mcp", "https://mcp.example/ap", SERVER "/more",
                         SERVER "#x", "https://mcp.example:444/api/mcp", "http://mcp.example/api/mcp", "");
    for (size_t i = 0; i < others.count; i++)
        assert_fails(read_resource(SERVER, false, format("{'resource':'%s'}", others.items[i]), &found),
                     REASON_INVALID_REPLY, "another resource");
    assert_ok(read_resource(SERVER, false, "{'scopes_supported':['a','b',7,'a']}", &found));
    cr_assert_str_eq(found.terms.scope, "a b");
    assert_fails(read_resource(SERVER, false, "{'scopes_supported':['a\\nb']}", &found), REASON_INVALID_REPLY,
                 "not plain text");
    assert_fails(read_resource(SERVER, false, "{'authorization_servers':[]}", &found), REASON_INVALID_REPLY,
                 "names no issuer");
}

static Result read_issuer(const char *server, bool private, const char *changes, Discovery *found) {
    assert_ok(read_resource(server, private, "{}", found));
    Json *document = json("{'issuer':'https://issuer.example/t','code_challenge_methods_supported':['S256'],"
                          "'authorization_endpoint':'https://issuer.example/a?tenant=1&state=theirs',"
                          "'token_endpoint':'https://issuer.example/token'}");
    return discovery_read_issuer(test_arena(), set_members(document, json("%s", changes)), found);
}

Test(consent, an_issuer_must_name_itself_and_offer_pkce) {
    Discovery found;
    assert_ok(read_issuer(SERVER, false, "{}", &found));
    assert_fails(read_issuer(SERVER, false, "{'issuer':'https://issuer.example/t/'}", &found),
                 REASON_INVALID_REPLY, "calls itself");
    assert_fails(read_issuer(SERVER, false, "{'code_challenge_methods_supported':['plain']}", &found),
                 REASON_INVALID_REPLY, "S256");
    assert_fails(read_issuer(SERVER, false, "{'code_challenge_methods_supported':null}", &found),
                 REASON_INVALID_REPLY, "S256");
}

Test(consent, each_discovered_endpoint_is_held_to_the_servers_own_rules) {
    Discovery found;
    Texts names =
        TEXTS("authorization_endpoint", "token_endpoint", "registration_endpoint", "revocation_endpoint");
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i], *local = format("{'%s':'https://localhost/x'}", name),
                   *plain = format("{'%s':'http://127.0.0.1/x'}", name);
        assert_ok(read_issuer(SERVER, true, local, &found));
        assert_fails(read_issuer(SERVER, false, local, &found), REASON_ADDRESS_NOT_ALLOWED, name);
        assert_ok(read_issuer("http://127.0.0.1/mcp", true, plain, &found));
        assert_fails(read_issuer(SERVER, true, plain, &found), REASON_INVALID_REPLY, "is not https");
        assert_fails(read_issuer(SERVER, true, format("{'%s':'javascript:alert(1)'}", name), &found),
                     REASON_INVALID_REPLY, "not a URL");
    }
}

Test(consent, the_link_keeps_the_endpoints_query_and_has_each_parameter_once) {
    Discovery found;
    assert_ok(read_issuer(SERVER, false, "{}", &found));
    ConsentTerms *terms = &found.terms;
    terms->client.id = "a b&c";
    terms->redirect_uri = "https://gateway.example/back";
    terms->scope = "read offline_access";
    const char *url =
        consent_url(test_arena(), terms, "ours", (TextPairs){&(TextPair){"audience", "api"}, 1});
    Hash proof = hash_of(bytes_of(terms->verifier));
    cr_assert_str_eq(
        url, format("https://issuer.example/a?tenant=1&audience=api&response_type=code&client_id=a%%20b%%26c"
                    "&redirect_uri=https%%3A%%2F%%2Fgateway.example%%2Fback&state=ours"
                    "&code_challenge_method=S256&code_challenge=%s&scope=read%%20offline_access"
                    "&resource=https%%3A%%2F%%2Fmcp.example%%2Fapi%%2Fmcp&prompt=consent",
                    base64url_encode(test_arena(), hash_bytes(&proof))));
}

static Result decode_with(const char *auth) {
    Json *definition =
        json("{'name':'t','effect':'read','request':{'method':'GET','url':'https://api.example/me'},"
             "'auth':{'type':'oauth2-authorization-code','secret':'s','clientId':'c',"
             "'authorizeUrl':'https://id.example/a','tokenUrl':'https://id.example/t'}}");
    Json *changes = json("%s", auth);
    set_members(json_get(definition, "auth"), changes);
    if (json_type(json_get(changes, "clientId")) == JSON_NULL)
        json_remove(json_get(definition, "auth"), "clientId");
    Tool tool;
    return tool_decode(test_arena(), definition, &tool, NULL);
}

Test(consent, a_definition_is_checked_before_anyone_is_sent_to_consent) {
    assert_ok(decode_with(
        "{'revokeUrl':'https://id.example/r','clientSecret':'k','authorizeParams':{'prompt':'login'}}"));
    const char *flaws[][2] = {{"{'clientId':null}", "auth.clientId: missing field"},
                              {"{'authorizeUrl':'http://id.example/a'}", "auth.authorizeUrl: must be https"},
                              {"{'revokeUrl':'https://other.example/r'}", "must be on tokenUrl's origin"},
                              {"{'clientSecret':'s'}", "the name of another secret"},
                              {"{'authorizeParams':{'redirect_uri':'x'}}", "is set by the gateway"},
                              {"{'tokenParams':{'grant_type':'x'}}", "is set by the gateway"}};
    for (size_t i = 0; i < COUNT(flaws); i++)
        assert_fails(decode_with(flaws[i][0]), REASON_INVALID_REQUEST, flaws[i][1]);
}
