/* What goes out, and that rules see just that. */
#include "proxy/auth.h"
#include "tests/support/mocks.h"

static Call call_of(const char *url, const char *more, const char *input) {
    Call call;
    assert_ok(
        call_from_input(test_arena(), tool_decoded(tool_at("t", url, more)), json("%s", input), "1", &call));
    return call;
}

static const char *signature_of(Call call, const char *key, const char *time) {
    int64_t now;
    assert_ok(time_parse(time, &now));
    assert_ok(auth_apply(test_arena(), &(VendorSecret){"ID", key}, now, scrubber_new(test_arena()), &call));
    return http_header(call.headers, "Authorization");
}

/* The lifecycle and listing examples of the S3 API reference, with its example key. */
Test(requests, s3_is_signed_as_published) {
    const char *auth = "{'auth':{'type':'aws-sigv4','secret':'s','region':'us-east-1','service':'s3'}}";
    const char *cases[][2] = {
        {"?lifecycle", "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543"},
        {"?prefix=J&max-keys=2", "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        Call call = call_of(format("https://examplebucket.s3.amazonaws.com/%s", cases[i][0]), auth, "{}");
        assert_mentions(
            signature_of(call, "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "2013-05-24T00:00:00Z"),
            format("SignedHeaders=host;x-amz-content-sha256;x-amz-date, Signature=%s", cases[i][1]));
    }
}

/* "post-x-www-form-urlencoded" of AWS's published test suite. */
Test(requests, a_form_is_signed_as_published) {
    Call call = call_of("https://example.amazonaws.com/",
                        "{'request':{'method':'POST','form':{'Param1':'value1'}},"
                        "'auth':{'type':'aws-sigv4','secret':'s','region':'us-east-1','service':'service'}}",
                        "{}");
    assert_mentions(signature_of(call, "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", "2015-08-30T12:36:00Z"),
                    "Signature=ff11897932ad3f4e8b18135d722051e5ac45fc38421b1da7b9d196a0fe09473a");
}

Test(requests, an_argument_stays_text_in_a_form) {
    Call call =
        call_of("https://a.example/",
                "{'input':{'type':'object','properties':{'note':{},'amount':{},'tags':{},'absent':{}}},"
                "'request':{'method':'POST','form':{'note':'{note}','amount':'{amount}',"
                "'tags[]':'{tags}','absent':'{absent}'}}}",
                "{'note':'a+b &amount=9\\r\\nż','amount':10.10,'tags':['x',1]}");
    cr_assert_str_eq(call.body.data, "note=a%2Bb%20%26amount%3D9%0D%0A%C5%BC&amount=10.10&tags%5B%5D=x%2C1");
    cr_assert_str_eq(http_header(call.headers, "Content-Type"), "application/x-www-form-urlencoded");
}

Test(requests, an_idempotency_key_is_the_same_however_a_number_is_written) {
    const char *more =
        "{'effect':'write','input':{'type':'object','properties':{'n':{'type':'number'}},"
        "'required':['n']},'request':{'method':'POST','body':'{input}'},'idempotencyKey':'invoice-{n}'}";
    const char *cases[][2] = {
        {"1042", "1042"}, {"1042.0", "1042"}, {"1.042e3", "1042"}, {"9007199254740993", "9007199254740993"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        Call call = call_of("https://a.example/", more, format("{'n':%s}", cases[i][0]));
        cr_assert_str_eq(call.idempotency_key, format("invoice-%s", cases[i][1]));
        cr_assert_str_eq(call.body.data, quoted("{'n':%s}", cases[i][0]));
    }
}

/* Under a rule that denies amounts over 100, and passes over requests with none. */
static Effect effect_of(const char *args, Bytes referenced) {
    const Policy *policy;
    assert_ok(
        policy_compile(test_arena(),
                       json("{'rules':[{'id':'all','effect':'allow','when':{}},{'id':'large','effect':'deny',"
                            "'when':{'input':{'/amount':{'present':true,'gt':100}}}}]}"),
                       &policy, NULL));
    Tools tools = {0};
    assert_ok(tools_decode(
        test_arena(),
        json("{'p':%s}", shown(profile_at("p", "https://a.example", "{'profile':{'methods':['POST']}}"))),
        &tools));
    Manifest manifest = {.allowed_tools = TEXTS("p"), .sorted_tools = TEXTS("p")};
    Op op;
    Call call;
    assert_ok(op_decode(test_arena(), json("{'op':'http_request','args':{'profile':'p',%s}}", args), &op));
    assert_ok(call_prepare(test_arena(), &manifest, tools, &op, referenced, &call));
    Facts facts = {&op, &manifest};
    call_describe(&call, &facts);
    return policy_apply_rules(test_arena(), policy, &facts).effect;
}

Test(requests, a_value_that_a_server_might_read_otherwise_counts_against_the_op) {
    const struct {
        const char *members;
        Effect effect;
    } cases[] = {
        {"'body':{'amount':5}", EFFECT_ALLOW},
        {"'body':{'amount':500}", EFFECT_DENY},
        {"'body':{'amount':5,'Amount':500}", EFFECT_DENY},
        {"'body':{'AMOUNT':500}", EFFECT_DENY},
        {"'body':{'amount':5},'path':'/x?amounts=1&page=2'", EFFECT_ALLOW},
        {"'body':{'amount':5},'path':'/x?page=2&am%6Funt=500'", EFFECT_DENY},
        {"'path':'/x?amount[]=500'", EFFECT_DENY},
        {"'body':{'amount':5},'headers':{'content-type':'application/vnd.api+json; charset=UTF-8'}",
         EFFECT_ALLOW},
        {"'body':{'amount':5,'a':'&amount=500&'},'headers':{'Content-Type':'application/"
         "x-www-form-urlencoded'}",
         EFFECT_DENY},
        {"'body':{'amount':5},'headers':{'Content-Type':'application/json; charset=utf-7'}", EFFECT_DENY},
        {"'body':{'amount':5},'headers':{'Content-Type':'multipart/form-data, application/json'}",
         EFFECT_DENY},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *members = format("'method':'POST',%s", cases[i].members);
        cr_assert_eq(effect_of(members, (Bytes){0}), cases[i].effect, "%s", members);
        if (mentions(members, "body"))
            cr_assert_eq(effect_of("'requestRef':'art_1'", bytes_of(quoted("\xef\xbb\xbf{%s}\r\n", members))),
                         cases[i].effect, "in a file: %s", members);
    }
}
