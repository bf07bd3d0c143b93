#include "proxy/tool.h"
#include "tests/support/check.h"

#include <string.h>

static Result verdict(const char *schema_text, const Json *value) {
    const Schema *schema = NULL;
    const Json *culprit = NULL;
    assert_ok(
        schema_compile(test_arena(), json("%s", schema_text), "input", SCHEMA_CLOSED, &schema, &culprit));
    return schema_check(schema, value, "input");
}

static Json *letters(size_t count, const char *end) {
    char *text = memset(arena_alloc(test_arena(), count + 1, 1), 'a', count);
    return json_new_text(test_arena(), format("%s%s", text, end));
}

static Json *copies(size_t count, const Json *value) {
    Json *array = json("[]");
    while (array->count < count)
        json_append(array, value);
    return array;
}

static const char *codes(size_t count) {
    Json *array = json("[]");
    while (array->count < count)
        json_append(array, json("'c%zu'", array->count));
    return json_compact(test_arena(), array).data;
}

Test(schema_cost, work_that_outgrows_the_value_is_refused) {
    assert_fails(verdict("{'pattern':'[a-z]+[0-9]'}", letters(100000, "")), REASON_TOO_LARGE, "too costly");
    assert_fails(verdict("{'pattern':'^(a+)\\\\1[0-9]'}", letters(100000, "")), REASON_TOO_LARGE,
                 "too costly");
    const char *each = "{'items':{'not':{'pattern':'^(a+)+$'}}}";
    assert_ok(verdict(each, copies(10, letters(10, "!"))));
    assert_fails(verdict(each, copies(10000, letters(10, "!"))), REASON_TOO_LARGE, "too costly");
    assert_fails(verdict(format("{'items':{'not':{'enum':%s}}}", codes(5000)), copies(10000, json("'x'"))),
                 REASON_TOO_LARGE, "too costly");
}

/* Each pattern has 20 bytes, and its code about 60,000. */
static Json *with_patterns(size_t count) {
    Json *schema = json("{'type':'object'}");
    json_set(schema, "allOf",
             json_clone(test_arena(), copies(count, json("{'pattern':'(?:[a-z][0-9]){700}'}"))));
    return schema;
}

Test(schema_cost, long_names_are_charged) {
    Json *schema = json("{'$defs':{'a':{}}}"), *value = json("{}");
    const Json *name = letters(MIB, "");
    json_set(json_find(schema, "/$defs/a"), "required", copies(1, name));
    json_set(schema, "allOf", copies(9000, json("{'$ref':'#/$defs/a'}")));
    json_set_int(value, json_text(name), 1);
    assert_fails(verdict(shown(schema), value), REASON_TOO_LARGE, "too costly");
}

Test(schema_cost, short_definitions_cannot_take_endless_memory) {
    AUTO_ARENA Arena *arena = arena_new();
    assert_fails(schema_compile(arena, with_patterns(400), "input", SCHEMA_STANDARD, &(const Schema *){0},
                                &(const Json *){0}),
                 REASON_TOO_LARGE, "patterns take more than 16 MiB");
    Json *document = json("{}");
    for (size_t i = 0; i < 25; i++) {
        Json *tool =
            json("{'name':'t%zu','effect':'read','request':{'method':'GET','url':'https://a.example'}}", i);
        json_set(tool, "input", with_patterns(200));
        json_set(document, format("t%zu", i), tool);
    }
    assert_fails(tools_decode(arena, document, &(Tools){0}), REASON_TOO_LARGE, "more than 256 MiB");
}

Test(schema_cost, large_ordinary_values_pass) {
    assert_ok(verdict("{'pattern':'^[A-Za-z0-9+/]*={0,2}$'}", letters(6 * MIB, "==")));
    assert_ok(verdict("{'pattern':'^(.)\\\\1\\\\u0061$'}", letters(3, "")));
    const char *rows = format("{'items':{'properties':{'mail':{'pattern':'^[^@ ]+@[^@ ]+[.][a-z]+$'},"
                              "'country':{'anyOf':[{'enum':%s},{'type':'null'}]}}}}",
                              codes(250));
    assert_ok(verdict(rows, copies(10000, json("{'mail':'ada.lovelace@example.com','country':'c249'}"))));
    assert_ok(verdict(rows, copies(10000, json("{'mail':'ada.lovelace@example.com','country':null}"))));
}
