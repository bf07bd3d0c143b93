#include "proxy/auth.h"
#include "tests/support/mocks.h"

#include <string.h>

#define ID "'input':{'type':'object','properties':{'id':{'type':'string'},'q':{}},'required':['id']}"

Test(definitions, a_mistake_is_named) {
    const char *cases[][3] = {
        {"https://{id}.example/", "{" ID "}", "request.url: input may fill the path and query, but not"},
        {"https://a.example{id}", "{" ID "}", "but not the scheme, host or port"},
        {"https://a.example/{ids}", "{" ID "}", "{ids} is not a property"},
        {"https://a.example/{q}", "{" ID "}", "must be required"},
        {"https://a.example/{id", "{" ID "}", "a brace must enclose a name"},
        {"https://user:word@a.example/", "{}", "user name or password"},
        {"https://a.example/", "{'input':{'type':'object','nullable':true}}",
         "input.nullable: unsupported keyword"},
        {"https://a.example/", "{'input':{'type':'object','properties':{'a':{'$ref':'#/b'}}}}",
         "input.properties.a.$ref: \"#/b\" names nothing"},
        {"https://a.example/", "{'input':{'type':'object','properties':{'a':{'format':'ipv4'}}}}", "format"},
        {"https://a.example/", "{'input':{'type':'object','properties':{'a':{'pattern':'('}}}}",
         "parenthesis"},
        {"https://a.example/", "{'input':{'type':'object','properties':{'a':{'minimum':1,'default':0}}}}",
         "default: must be at least 1"},
        {"https://a.example/", "{'request':{'headers':{'Host':'b'}}}", "not a header that a tool may set"},
        {"https://a.example/", "{'request':{'headers':{'Authorization':'b'}}}", "belongs in auth"},
        {"https://a.example/", "{'request':{'cases':[{'when':{},'url':'https://b.example/'}]}}",
         "request's origin"},
        {"https://a.example/", "{'auth':{'type':'header','secret':'a'}}", "auth.name: missing field"},
        {"https://a.example/", "{'auth':{'type':'bearer','secret':'a','region':'b'}}",
         "does not go with bearer"},
        {"https://a.example/", "{'redact':{'mask':['email']}}", "is not a selector"},
        {"https://a.example/", "{" ID ",'idempotencyKey':'{id}'}", "is for a write"},
        {"https://a.example/", "{'effect':'write','idempotencyKey':'same'}", "must use the input"},
        {"https://a.example/", "{'auditKeys':{'a':'/id'}}", "/input/ or /body/"},
        {"https://a.example/", "{'redirectDomains':['*.example']}", "wildcards"},
        {"https://a.example/", "{" ID ",'request':{'paging':{'start':'q','rows':''}}}",
         "required or have a default"},
        {"https://a.example/", "{" ID ",'request':{'paging':{'start':'id'}}}", "paging.rows: missing field"},
        {"https://a.example/", "{" ID ",'request':{'paging':{'start':'q','style':'cursor'}}}",
         "paging.next: missing field"},
        {"https://a.example/", "{" ID ",'request':{'paging':{'start':'z','next':'/n'}}}",
         "must name an input"},
        {"https://a.example/", "{" ID ",'request':{'paging':{'start':'q','style':'link'}}}",
         "a parameter of query"},
        {"https://a.example/",
         "{'auth':{'type':'oauth2-client-credentials','secret':'a','tokenUrl':'https://a.example/',"
         "'tokenParams':{'client_secret':'b'}}}",
         "a credential belongs"},
        {"https://a.example/", "{'name':'exec_argv'}", "is the name of an op"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Tool tool;
        const Json *culprit = NULL;
        assert_fails(tool_decode(test_arena(), tool_at("t", cases[i][0], cases[i][1]), &tool, &culprit),
                     REASON_INVALID_REQUEST, cases[i][2]);
        cr_assert_not_null(culprit);
    }
}

Test(definitions, each_keyword_takes_the_nearest_good_value_and_refuses_the_bad) {
    const char *cases[][3] = {
        {"{'type':'integer'}", "3.0", "3.5"},
        {"{'type':['string','null']}", "null", "false"},
        {"{'enum':[1,'a']}", "1.0", "'1'"},
        {"{'const':{'a':1}}", "{'a':1}", "{'a':2}"},
        {"{'maximum':9007199254740992}", "9007199254740992", "9007199254740993"},
        {"{'minimum':0.1}", "0.10", "0.09999999999999999999"},
        {"{'exclusiveMinimum':0}", "1e-400", "-0"},
        {"{'exclusiveMaximum':5}", "4.9", "5"},
        {"{'maxLength':4}", "'żółw'", "'zolwy'"},
        {"{'minLength':1}", "'a'", "''"},
        {"{'pattern':'^[0-9]+$'}", "'12'", "'12\\n'"},
        {"{'format':'date'}", "'2028-02-29'", "'2027-02-29'"},
        {"{'format':'date-time'}", "'2027-01-05T09:00:00+01:00'", "'2027-01-05'"},
        {"{'format':'uuid'}", "'3f1c9a52-7be4-4d0a-9c55-0e8a1b2c3d4e'",
         "'3f1c9a52-7be4-4d0a-9c55-0e8a1b2c3d4e0'"},
        {"{'format':'email'}", "'a@b.example'", "'a@b.example,c@d.example'"},
        {"{'items':{'type':'number'}}", "[1]", "[1,'2']"},
        {"{'minItems':1}", "[1]", "[]"},
        {"{'maxItems':0}", "[]", "[1]"},
        {"{'properties':{'a':{}}}", "{'a':1}", "{'a\\u0000':1}"},
        {"{'properties':{},'additionalProperties':{'type':'string'}}", "{'b':''}", "{'b':1}"},
        {"{'required':['a']}", "{'a':1,'b':2}", "{'b':2}"},
        {"{'anyOf':[{'required':['a']},{'required':['b']}]}", "{'a':1,'b':2}", "{}"},
        {"{'oneOf':[{'required':['a']},{'required':['b']}]}", "{'b':2}", "{'a':1,'b':2}"},
        {"{'allOf':[{'minimum':1},{'maximum':2}]}", "2", "3"},
        {"{'not':{'pattern':'x'}}", "'a'", "'axa'"},
    };
    const Schema *schema;
    const Json *culprit;
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_ok(
            schema_compile(test_arena(), json("%s", cases[i][0]), "input", SCHEMA_CLOSED, &schema, &culprit));
        cr_assert(schema_check(schema, json("%s", cases[i][1]), "input").reason == REASON_OK, "%s",
                  cases[i][0]);
        cr_assert(schema_check(schema, json("%s", cases[i][2]), "input").reason == REASON_INVALID_REQUEST,
                  "%s", cases[i][0]);
    }
    assert_ok(schema_compile(test_arena(), json("{'not':{'pattern':'^(0+)+$'}}"), "input", SCHEMA_CLOSED,
                             &schema, &culprit));
    assert_fails(schema_check(schema, json("'%060d!'", 0), "input"), REASON_TOO_LARGE, "too costly");
}

Test(definitions, no_argument_changes_the_structure_of_a_request) {
    const Tool *tool = tool_decoded(tool_at(
        "t", "https://a.example/v1/{id}/x",
        "{" ID ",'request':{'method':'POST','query':{'q':'<{id}>','z':'1'},'body':{'text':'<{id}>'}}}"));
    const char *pieces[] = {"/", "..",   ".",    "?",  "#", "&",    "=", "%", "%2e", "\\",
                            "@", "{id}", "${x}", "\"", " ", "\r\n", "é", "a", ";"};
    Random random = {11};
    size_t accepted = 0;
    for (int round = 0; round < 2000; round++) {
        const char *id = "";
        for (size_t count = random_below(&random, 5); count > 0; count--)
            id = format("%s%s", id, pieces[random_below(&random, COUNT(pieces))]);
        Json *input = json_new_object(test_arena()), *body;
        json_set_text(input, "id", id);
        Call call;
        if (failed(call_from_input(test_arena(), tool, input, "1", &call))) {
            cr_assert(!*id || strchr(id, '.') || mentions(id, "%2e"), "%s", id);
            continue;
        }
        accepted++;
        Url next;
        HttpParameters query;
        cr_assert_str_eq(call.url.path, format("/v1/%s/x", percent_encode(test_arena(), bytes_of(id))));
        assert_ok(url_resolve(test_arena(), &call.url, call.url.path, &next));
        cr_assert_str_eq(next.path, call.url.path);
        assert_ok(http_parameters_parse(test_arena(), bytes_of(call.url.query), &query));
        cr_assert(query.count == 2 && text_equal(query.items[0].value, format("<%s>", id)));
        assert_ok(json_parse(test_arena(), call.body, &body));
        cr_assert(body->count == 1 && text_equal(text_at(body, "/text"), format("<%s>", id)));
    }
    cr_assert(accepted > 1000);
}

Test(definitions, a_profile_keeps_its_caller_inside) {
    const Tool *tool = tool_decoded(
        profile_at("p", "https://a.example/api/",
                   "{'profile':{'pathPrefixes':['/"
                   "v1'],'headers':{'X-Tenant':'a'}},'auth':{'type':'query','secret':'s','name':'key'}}"));
    Call call;
    assert_ok(call_from_profile(test_arena(), tool,
                                &(Op){.method = "GET", .url_path = "/v1/a..b/ż ${x}?q=../y"}, &call));
    cr_assert_str_eq(url_text(test_arena(), &call.url),
                     "https://a.example/api/v1/a..b/%C5%BC%20$%7Bx%7D?q=../y");
    const char *paths[] = {"v1",        "//b.example/v1",   "@b.example/", "/v1/..",
                           "/v1/..;/x", "/v1/%252e%252e/x", "/v1/..%2fx",  "/v1\\..\\x",
                           "/v1/%",     "/v1?k%65y=1"};
    for (size_t i = 0; i < COUNT(paths); i++)
        assert_fails(
            call_from_profile(test_arena(), tool, &(Op){.method = "GET", .url_path = paths[i]}, &call),
            REASON_INVALID_REQUEST, "path:");
    const char *names[] = {"AUTHORIZATION",
                           "Proxy-Authorization",
                           "Cookie",
                           "Host",
                           "Connection",
                           "TE",
                           "Upgrade",
                           "Content-Length",
                           "x_tenant",
                           "X-HTTP-Method-Override",
                           "X-Forwarded-Host",
                           "Range",
                           "Base-Url-Override",
                           "a b"};
    for (size_t i = 0; i < COUNT(names); i++)
        cr_assert_not(call_header_allowed(tool, names[i]), "%s", names[i]);
    cr_assert(call_header_allowed(tool, "If-None-Match"));
    tool = tool_decoded(profile_at("p", "https://a.example", "{'profile':{'callerHeaders':['Range']}}"));
    cr_assert(call_header_allowed(tool, "range") && !call_header_allowed(tool, "Accept"));
}

Test(definitions, the_hash_pins_only_the_vars_that_a_tool_uses) {
    Json *definition = tool_at("t", "https://a.example/{vars.realm}", NULL);
    TextPair vars[] = {{"realm", "1"}, {"other", "2"}}, changed = {"realm", "3"};
    Hash hash = tool_decoded(tool_with_vars(test_arena(), definition, (TextPairs){vars, 1}))->hash;
    cr_assert(
        hash_equal(hash, tool_decoded(tool_with_vars(test_arena(), definition, (TextPairs){vars, 2}))->hash));
    cr_assert_not(hash_equal(
        hash, tool_decoded(tool_with_vars(test_arena(), definition, (TextPairs){&changed, 1}))->hash));
}

/* "get-vanilla" of AWS's published test suite, with its example key. */
Test(definitions, signature_version_4_gives_the_published_answer) {
    const Tool *tool = tool_decoded(
        tool_at("t", "https://example.amazonaws.com/",
                "{'auth':{'type':'aws-sigv4','secret':'s','region':'us-east-1','service':'service'}}"));
    Call call;
    int64_t now;
    assert_ok(call_from_input(test_arena(), tool, json("{}"), "1", &call));
    assert_ok(time_parse("2015-08-30T12:36:00Z", &now));
    VendorSecret secret = {"AKIDEXAMPLE", "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY"};
    assert_ok(auth_apply(test_arena(), &secret, now, scrubber_new(test_arena()), &call));
    cr_assert_str_eq(http_header(call.headers, "Authorization"),
                     "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, "
                     "SignedHeaders=host;x-amz-date, "
                     "Signature=5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31");
}
