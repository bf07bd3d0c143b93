/* Styles, places that name any input, and what a definition may say of files. */
#include "lib/net/form.h"
#include "proxy/call.h"
#include "proxy/template.h"
#include "tests/support/mocks.h"

#define ANY_INPUT "'input':{'type':'object','additionalProperties':true}"

static Result make_call(const char *more, const Json *input, Call *call) {
    const Tool *tool =
        tool_decoded(tool_at("t", "https://a.example/?v=1", format("{" ANY_INPUT ",%s}", more)));
    return call_from_input(test_arena(), tool, input, "1", call);
}

static const char *decoded(const char *encoded) {
    Bytes plain;
    cr_assert(percent_decode(test_arena(), bytes_of(encoded), &plain));
    return plain.data;
}

/* The first six are among the examples of styles in OpenAPI's specification. */
Test(parameters, each_style_spells_arrays_and_objects) {
    const char *cases[][3] = {
        {"comma", "['blue','black']", "color=blue,black"},
        {"comma", "{'R':100,'G':200}", "color=R,100,G,200"},
        {"repeat", "['blue','black']", "color=blue&color=black"},
        {"repeat", "{'R':100,'G':200}", "R=100&G=200"},
        {"pipe", "['blue','black']", "color=blue|black"},
        {"deepObject", "{'R':100,'G':200}", "color[R]=100&color[G]=200"},
        {"space", "['blue',10.10,true]", "color=blue 10.10 true"},
        {"deepObject", "{'a':[{'b':1}],'c':null}", "color[a][0][b]=1"},
        {"repeat", "{'a':[1,2],'b':{'c':3},'d':[{'e':4}]}", "a=1&a=2&b[c]=3&d[0][e]=4"},
        {"json", "{'a':[1]}", "color={\"a\":[1]}"},
        {"repeat", "'blue'", "color=blue"},
        {"repeat", "[]", ""},
        {"pipe", "null", ""},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Call call;
        assert_ok(
            make_call(format("'request':{'method':'POST','query':{'color':'{c}'},'form':{'color':'{c}'},"
                             "'styles':{'color':'%s'}}",
                             cases[i][0]),
                      json("{'c':%s}", cases[i][1]), &call));
        cr_assert_str_eq(decoded(call.body.data), cases[i][2]);
        cr_assert_str_eq(decoded(call.url.query), format("v=1%s%s", *cases[i][2] ? "&" : "", cases[i][2]));
    }
}

Test(parameters, an_object_cannot_set_what_the_definition_does) {
    const char *more = "'request':{'query':{'account_id':'7','all':'{all}'},'styles':{'all':'repeat'}},"
                       "'auth':{'type':'query','secret':'s','name':'key'}";
    Texts taken = TEXTS("account_id", "Account_ID", "account.id", "account_id[]", " account_id", "key", "v");
    Call call;
    for (size_t i = 0; i < taken.count; i++)
        assert_fails(make_call(more, json("{'all':{'%s':1}}", taken.items[i]), &call), REASON_INVALID_REQUEST,
                     "not yours to set");
    assert_ok(make_call(more, json("{'all':{'account':1,'all':2,'keys':3}}"), &call));
    cr_assert_str_eq(call.url.query, "v=1&account_id=7&account=1&all=2&keys=3");
}

Test(parameters, any_name_can_be_placed_and_stays_text) {
    Texts pieces = TEXTS("a", "vars", "call", "input", "item", ".", "[", "]", "{", "}", "~", "/", "1", "&",
                         "=", " ", "ż");
    Random random = {22};
    for (int round = 0; round < 500; round++) {
        const char *name = "";
        for (size_t left = 1 + random_below(&random, 4); left > 0; left--)
            name = format("%s%s", name, pieces.items[random_below(&random, pieces.count)]);
        const char *place = template_place(test_arena(), name);
        Json *input = JSON_OF(test_arena(), {name, name});
        Call call;
        FormFields fields;
        assert_ok(make_call(format("'request':{'method':'POST','query':{'q':'%s'},'form':{'all':'{input}'},"
                                   "'styles':{'all':'repeat'}}",
                                   place),
                            input, &call));
        cr_assert(form_parse_query(test_arena(), bytes_of(call.url.query), 2, &fields), "%s", place);
        cr_assert(bytes_is(fields.items[1].value, name), "%s", place);
        cr_assert(form_parse_query(test_arena(), call.body, 1, &fields), "%s", place);
        cr_assert_str_eq(fields.items[0].name, name);
    }
}

#define SENDING(members) "'request':{'method':'PUT'," members "}"
#define PART(members) SENDING("'multipart':[{'name':'a'," members "}]")
#define HMAC(more) ",'auth':{'type':'hmac','secret':'s','name':'X-Signature'" more "}"

Test(parameters, a_definition_that_cannot_stream_is_refused) {
    const char *cases[][2] = {
        {SENDING("'bodyFile':'{a}'") HMAC(",'message':'{call.bodySha256}'"), NULL},
        {SENDING("'bodyFile':'{a}'") HMAC(""), "auth.message: cannot sign {call.body}"},
        {PART("'file':'{a}'") HMAC(",'message':'{call.path}'"), NULL},
        {PART("'file':'{a}'") HMAC(",'message':'{call.bodySha256}'"), "request.multipart: is streamed"},
        {PART("'file':'{a}'") ",'auth':{'type':'aws-sigv4','secret':'s','region':'r','service':'s3'}",
         "request.multipart: is streamed"},
        {PART("'file':'{a}','value':'b'"), "request.multipart.0: give either"},
        {PART("'file':'output/{call.id}'"), "{call.id} cannot be used here"},
        {SENDING("'bodyFile':'{a}','body':{}"), "give only one"},
        {SENDING("'multipart':[{'name':'a','value':''}],'headers':{'content-type':'a/b'}"), "boundary"},
        {"'request':{'bodyFile':'{a}'}", "does not go with GET"},
        {"'request':{'query':{'a':'{a}'},'styles':{'b':'pipe'}}", "request.styles.b: names no entry"},
        {"'request':{'query':{'a':'{a}'},'styles':{'a':'tab'}}", "must be comma"},
        {"'request':{'query':{'a':'{/a~4}'}}", "a brace must enclose a name"},
        {"'reply':{'file':true,'faults':['/error']}", NULL},
        {"'reply':{'file':true},'redact':{'mask':['/a']}", "reply.file: keeps the reply's bytes"},
        {"'reply':{'saveAs':'{a}'},'redact':{'patterns':['card']}", "reply.saveAs: keeps the reply's bytes"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const Json *definition =
            tool_at("t", "https://a.example/", format("{" ANY_INPUT ",%s}", cases[i][0]));
        if (cases[i][1])
            assert_fails(tool_decode(test_arena(), definition, &(Tool){0}, NULL), REASON_INVALID_REQUEST,
                         cases[i][1]);
        else
            cr_assert_eq(tool_decoded(definition)->timeout_ms, 10 * MINUTE_MS);
    }
}

Test(parameters, a_call_has_a_bounded_number_of_files_and_parts) {
    Json *input = json_new_object(test_arena()), *list = json_set_array(input, "a");
    Call call;
    while (list->count < CALL_FILES_MAX)
        json_append(list, json_new_text(test_arena(), "output/a"));
    assert_ok(make_call(PART("'file':'{a}'"), input, &call));
    assert_fails(make_call(SENDING("'bodyFile':'{a}'"), input, &call), REASON_INVALID_REQUEST,
                 "must be a path");
    while (list->count < CALL_PARTS_MAX)
        json_append(list, json_at(list, 0));
    assert_fails(make_call(PART("'file':'{a}'"), input, &call), REASON_TOO_LARGE, "at most 100 files");
    assert_ok(make_call(PART("'value':'{a}'"), input, &call));
    json_append(list, json_at(list, 0));
    assert_fails(make_call(PART("'value':'{a}'"), input, &call), REASON_TOO_LARGE, "at most 1000 parts");
}
