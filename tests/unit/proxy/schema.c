#include "proxy/schema.h"
#include "lib/base/file.h"
#include "lib/base/task.h"
#include "proxy/call.h"
#include "tests/support/mocks.h"

#include <fcntl.h>
#include <string.h>

#define DRAFT_7 "'$schema':'http://json-schema.org/draft-07/schema#'"

static Result compile(const Json *source, SchemaStyle style, const Schema **schema) {
    const Json *culprit = NULL;
    Result result = schema_compile(test_arena(), source, "input", style, schema, &culprit);
    cr_assert(succeeded(result) || culprit);
    return result;
}

static const Schema *compiled(const char *text, SchemaStyle style) {
    const Schema *schema = NULL;
    assert_ok(compile(json("%s", text), style, &schema));
    return schema;
}

/* Each row is a schema, a value that fits, one that does not, and what is said of that. */
static void assert_verdicts(const char *rows[][4], size_t count, SchemaStyle style) {
    for (size_t i = 0; i < count; i++) {
        const Schema *schema = compiled(rows[i][0], style);
        Result good = schema_check(schema, json("%s", rows[i][1]), "input");
        cr_assert(succeeded(good), "%s: %s", rows[i][0], good.message);
        assert_fails(schema_check(schema, json("%s", rows[i][2]), "input"), REASON_INVALID_REQUEST,
                     rows[i][3]);
    }
}

Test(schema, agrees_with_the_published_suite) {
    const char *folder = vectors_path("json-schema");
    Texts files = {0};
    assert_ok(directory_list_at(test_arena(), AT_FDCWD, folder, &files));
    size_t agreed = 0, refused = 0, refused_schemas = 0;
    for (size_t f = 0; f < files.count; f++) {
        if (!text_ends_with(files.items[f], ".json"))
            continue;
        Bytes text;
        Json *groups = NULL;
        assert_ok(file_read(test_arena(), path_join(test_arena(), folder, files.items[f]), MIB, &text));
        assert_ok(json_parse(test_arena(), text, &groups));
        for (size_t g = 0; g < groups->count; g++) {
            const Json *group = json_at(groups, g), *cases = json_get(group, "tests");
            const Schema *schema = NULL;
            Result made = compile(json_get(group, "schema"), SCHEMA_STANDARD, &schema);
            if (failed(made)) {
                cr_assert(mentions(made.message,
                                   "$ref: \"https://json-schema.org/draft/2020-12/schema\" is outside") ||
                              mentions(made.message, "$dynamicRef: \"#addons\" names more than one"),
                          "%s: %s", text_at(group, "/description"), made.message);
                refused += cases->count;
                refused_schemas++;
                continue;
            }
            for (size_t c = 0; c < cases->count; c++, agreed++) {
                const Json *one = json_at(cases, c);
                Result result = schema_check(schema, json_get(one, "data"), "input");
                cr_expect(result.reason ==
                              (json_truth(json_get(one, "valid")) ? REASON_OK : REASON_INVALID_REQUEST),
                          "%s: %s: %s", text_at(group, "/description"), text_at(one, "/description"),
                          result.message);
            }
        }
    }
    cr_assert_str_eq(
        format("%zu cases agree; %zu, in %zu schemas, are refused", agreed, refused, refused_schemas),
        "1211 cases agree; 8, in 4 schemas, are refused");
}

Test(schema, a_standard_schema_names_the_field_at_fault) {
    const char *pets =
        "{'properties':{'pet':{'oneOf':[{'$ref':'#/$defs/Cat'},{'$ref':'#/$defs/Dog'}]}},'$defs':{"
        "'Cat':{'properties':{'kind':{'const':'cat'},'lives':{'type':'integer'}}},"
        "'Dog':{'properties':{'kind':{'enum':['dog']}},'required':['name']}}}";
    const char *rows[][4] = {
        {"{'properties':{'a':{'type':'string','format':'uri','x-order':1,'default':7}}}", "{'a':'?','b':1}",
         "{'a':1}", "input.a: must be of type string"},
        {"{'properties':{'name':{'type':'string'},'kids':{'items':{'$ref':'#'}}}}", "{'kids':[{'kids':[]}]}",
         "{'kids':[{},{'kids':[{'name':1}]}]}", "input.kids[1].kids[0].name: must be of type string"},
        {"{'properties':{'to':{'anyOf':[{'$ref':'#/$defs/To'},{'type':'null'}]}},"
         "'$defs':{'To':{'type':'object','required':['city']}}}",
         "{'to':null}", "{'to':{}}", "input.to.city: missing field"},
        {pets, "{'pet':{'kind':'cat'}}", "{'pet':{'kind':'cat','lives':'9'}}",
         "input.pet.lives: must be of type"},
        {pets, "{'pet':{'kind':'dog','name':''}}", "{'pet':{'kind':'eel'}}",
         "input.pet: must fit exactly one of [{\"prop"},
        {"{'$ref':'#/components/schemas/a~1b','components':{'schemas':{'a/b':{'items':{'$ref':'#n'}}}},"
         "'$defs':{'n':{'$anchor':'n','minimum':1}}}",
         "[1]", "[0]", "input[0]: must be at least 1"},
        {"{'$id':'https://a.example/x/y.json','$ref':'../z.json','$defs':{'z':{'$id':'/z.json','const':1}}}",
         "1", "2", "must be 1"},
        {"{'$dynamicRef':'#n','$defs':{'n':{'$dynamicAnchor':'n','const':1}}}", "1", "2", "must be 1"},
        {"{'allOf':[{'properties':{'a':true}}],'unevaluatedProperties':false}", "{'a':1}", "{'a':1,'b':2}",
         "input.b: is not allowed"},
        {"{'prefixItems':[true],'contains':{'const':2},'unevaluatedItems':false}", "[1,2]", "[1,2,3]",
         "input[2]: is not allowed"},
        {"{'patternProperties':{'^x-':true},'additionalProperties':false}", "{'x-a':1}", "{'a':1}",
         "any that matches ^x-"},
        {"{'propertyNames':{'maxLength':1}}", "{'a':1}", "{'ab':1}", "input.ab: its name must fit"},
        {"{'dependentRequired':{'a':['b']}}", "{'b':1}", "{'a':1}", "input.b: missing field"},
        {"{'if':{'minimum':5},'then':{'multipleOf':5},'else':{'const':1}}", "10", "7", "a multiple of 5"},
        {"{'uniqueItems':true}", "[1,'1',[1],{'a':1},10000000000000000001,10000000000000000002]",
         "[0,{'a':1,'b':[2]},{'b':[2.0],'a':1e0}]", "[1] and [2] are equal"},
        {"{'type':'integer'}", "1234567890123456789012e3", "1234567890123456789012e-1", "of type integer"},
        {"{'multipleOf':0.01}", "19.99", "19.990000000000000001", "a multiple of 0.01"},
        {"{'multipleOf':1024}", "1e400", "1e9", "a multiple of 1024"},
        {"{" DRAFT_7 ",'items':[{'type':'string'}],'additionalItems':false}", "['a']", "['a',1]",
         "input[1]: is not allowed"},
        {"{" DRAFT_7 ",'dependencies':{'a':['b'],'c':{'maxProperties':1}}}", "{'a':1,'b':2}", "{'b':1,'c':2}",
         "at most 1 fields"},
        {"{" DRAFT_7 ",'$ref':'#n','maximum':0,'definitions':{'n':{'$id':'#n','minimum':1}}}", "1", "0",
         "at least 1"},
        {"{'$schema':'http://json-schema.org/draft-04/schema#','minimum':1,'exclusiveMinimum':true}", "2",
         "1", "more than 1"},
    };
    assert_verdicts(rows, COUNT(rows), SCHEMA_STANDARD);
}

Test(schema, patterns_mean_what_they_do_in_javascript) {
    const char *rows[][3] = {
        {"^.$", "'😀'", "'\\r'"},
        {"^a$", "'a'", "'a\\n'"},
        {"^\\s+$", "'\\u00a0\\ufeff\\u000b'", "'\\u0085'"},
        {"^[\\S]+$", "'a😀\\u0085'", "'\\u3000'"},
        {"^[^\\s@]+$", "'a'", "'a\\u2028'"},
        {"^\\d\\w$", "'1a'", "'١é'"},
        {"^\\v$", "'\\u000b'", "'\\n'"},
        {"^[^]$|[]", "'\\n'", "''"},
        {"^[\\w-.]+$", "'a-b.c'", "'a,b'"},
        {"^[[:a]+$", "'[:a'", "'b'"},
        {"^a{,2}$", "'a{,2}'", "'a'"},
        {"^\\p{Letter}\\p{gc=Lu}\\p{Script=Greek}$", "'éAπ'", "'1Aπ'"},
        {"^\\u{1F600}\\uD83D\\uDE00[^\\uD800-\\uDFFF]$", "'😀😀a'", "'😀a'"},
        {"^(?:(a)|b)\\1$", "'b'", "'a'"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *schema = format("{'pattern':'%s'}", with_each_replaced(rows[i][0], "\\", "\\\\"));
        assert_verdicts(
            (const char *[][4]){{schema, rows[i][1], rows[i][2], format("must match %s", rows[i][0])}}, 1,
            SCHEMA_STANDARD);
    }
}

Test(schema, multiples_agree_with_whole_numbers) {
    uint64_t seed = 22;
    for (int round = 0; round < 2000; round++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        int divisor = 1 + (int)(seed >> 56) % 200,
            number = (int)(seed >> 40 & 0xfff) * (seed >> 39 & 1 ? divisor : 5);
        int scale = (int)(seed >> 30 & 63) - 32;
        const Schema *schema = compiled(format("{'multipleOf':%de%d}", divisor, scale), SCHEMA_STANDARD);
        cr_assert_eq(succeeded(schema_check(schema, json("-%d.0e%d", number, scale), "")),
                     number % divisor == 0, "%d of %d", number, divisor);
    }
}

Test(schema, what_cannot_be_checked_is_refused_by_name) {
    const char *rows[][2] = {
        {"{'properties':{'a':{'$ref':'https://a.example/s.json'}}}",
         "input.properties.a.$ref: \"https://a.example/s.json\" is outside"},
        {"{'$ref':'other.json#/a'}", "none is fetched"},
        {"{'$ref':'#/$defs/a'}", "\"#/$defs/a\" names nothing"},
        {"{'$ref':'#a','$defs':{'a':{'$anchor':'a'},'b':{'$anchor':'a'}}}", "names more than one"},
        {"{'$ref':'#'}", "lead back to it"},
        {"{'items':{'$ref':'#/$defs/a'},'$defs':{'a':{'anyOf':[{'not':{'$ref':'#/$defs/a'}}]}}}",
         "lead back to it"},
        {"{'$recursiveRef':'#'}", "$recursiveRef: unsupported"},
        {"{'$schema':'https://a.example/dialect'}",
         "input.$schema: \"https://a.example/dialect\" is not a draft"},
        {"{'properties':{'a':{'required':true}}}", "input.properties.a.required: must be an array"},
        {"{'multipleOf':0}", "multipleOf: must be more than 0"},
        {"{'patternProperties':{'(':true}}", "not a regular expression"},
        {"{'allOf':[1]}", "input.allOf[0]: must be an object"},
    };
    for (size_t i = 0; i < COUNT(rows); i++)
        assert_fails(compile(json("%s", rows[i][0]), SCHEMA_STANDARD, &(const Schema *){0}),
                     REASON_INVALID_REQUEST, rows[i][1]);
}

Test(schema, a_written_reference_is_as_closed_as_its_place) {
    const char *line = "'$defs':{'line':{'properties':{'sku':{},'count':{'type':'integer','default':1}}}}";
    const char *lines = format("{'properties':{'lines':{'items':{'$ref':'#/$defs/line'}}},%s}", line);
    const char *rows[][4] = {
        {lines, "{'lines':[{'sku':1}]}", "{'lines':[{'skus':1}]}",
         "input.lines[0].skus: unknown field; did you mean \"sku\""},
        {format("{'allOf':[{'$ref':'#/$defs/line'}],%s}", line), "{'other':1}", "{'count':''}",
         "input.count: must be"},
        {"{'properties':{},'patternProperties':{'^x':{}}}", "{'x':1}", "{'y':1}", "unknown field"},
    };
    assert_verdicts(rows, COUNT(rows), SCHEMA_CLOSED);
    const Json *given = json("{'lines':[{},{'count':2.0}]}");
    cr_assert_str_eq(shown(schema_complete(test_arena(), compiled(lines, SCHEMA_CLOSED), given, SIZE_MAX)),
                     quoted("{'lines':[{'count':1},{'count':2}]}"));
    cr_assert_str_eq(shown(schema_complete(test_arena(), compiled(lines, SCHEMA_STANDARD), given, SIZE_MAX)),
                     quoted("{'lines':[{},{'count':2}]}"));
    const char *mistakes[][2] = {
        {"{'$defs':{'unused':{'minimun':1}}}",
         "input.$defs.unused.minimun: unsupported keyword; did you mean"},
        {"{'$ref':'#/$defs/a','properties':{},'$defs':{'a':{}}}", "cannot stand beside properties"},
        {"{'properties':{'next':{'$ref':'#','default':{}}}}",
         "input.properties.next.default: the defaults within it never end"},
    };
    for (size_t i = 0; i < COUNT(mistakes); i++)
        assert_fails(compile(json("%s", mistakes[i][0]), SCHEMA_CLOSED, &(const Schema *){0}),
                     REASON_INVALID_REQUEST, mistakes[i][1]);
}

static Result decode(const char *url, const char *more, Tool *tool) {
    const char *input =
        "'inputDialect':'json-schema','input':{'$ref':'#/$defs/Ask','$defs':{"
        "'Ask':{'allOf':[{'properties':{'id':{'type':'integer'},'page':{'default':1}},'required':['id']},"
        "{'properties':{'to':{'anyOf':[{'$ref':'#/$defs/To'},{'type':'null'}]},'nest':{'$ref':'#/$defs/"
        "Nest'}}}]},"
        "'To':{'type':'object','properties':{'city':{}},'additionalProperties':false},"
        "'Nest':{'items':{'$ref':'#/$defs/Nest'}}}}";
    return tool_decode(test_arena(), tool_at("t", url, format("{%s%s}", input, more)), tool, NULL);
}

Test(schema, templates_labels_and_paging_read_through_references) {
    Tool tool;
    Call call;
    assert_ok(decode(
        "https://a.example/{id}",
        ",'request':{'query':{'city':'{to.city}','page':'{page}'},'paging':{'start':'page','next':'/n'}},"
        "'display':{'labels':[{'field':'nest.a','label':'A'}]}",
        &tool));
    assert_ok(call_from_input(test_arena(), &tool, json("{'id':7.0,'to':{'city':'Oslo'}}"), "id", &call));
    cr_assert_str_eq(url_text(test_arena(), &call.url), "https://a.example/7?city=Oslo");
    assert_fails(decode("https://a.example/{page}", "", &tool), REASON_INVALID_REQUEST,
                 "{page} must be required");
    assert_fails(decode("https://a.example/", ",'request':{'query':{'a':'{to.town}'}}", &tool),
                 REASON_INVALID_REQUEST, "{to.town} is not a property");
    assert_fails(
        decode("https://a.example/", ",'display':{'labels':[{'field':'to.town','label':'A'}]}", &tool),
        REASON_INVALID_REQUEST, "\"to.town\" is not a property");
}

/* $defs 0 to `count`, each of which but the last is `link` with NEXT for a reference to the one after it. */
static Json *chain(size_t count, const char *link) {
    Json *schema = json("{'$ref':'#/$defs/0'}"), *links = json_set_object(schema, "$defs");
    for (size_t i = 0; i <= count; i++)
        json_add_member(
            links, bytes_of(format("%zu", i)),
            json("%s", i < count ? with_each_replaced(link, "NEXT", format("{'$ref':'#/$defs/%zu'}", i + 1))
                                 : "{}"));
    return schema;
}

static Json *nested(int depth) {
    Json *value = json("[]");
    for (Json *outer; --depth > 0; value = outer)
        json_append(outer = json("[]"), value);
    return value;
}

static void try_the_limits(void *context) {
    const Schema *schema = NULL;
    assert_ok(compile(chain(8, "{'allOf':[NEXT,NEXT]}"), SCHEMA_STANDARD, &schema));
    assert_fails(compile(chain(60, "{'allOf':[NEXT,NEXT]}"), SCHEMA_STANDARD, &schema),
                 REASON_INVALID_REQUEST, "multiply");
    assert_fails(compile(chain(3000, "NEXT"), SCHEMA_STANDARD, &schema), REASON_INVALID_REQUEST,
                 "too long a chain");
    assert_ok(compile(chain(3000, "{'items':NEXT}"), SCHEMA_STANDARD, &schema));
    assert_ok(schema_check(schema, nested(JSON_GIVEN_DEPTH_MAX), "input"));
    assert_fails(
        compile(chain(60, "{'properties':{'a':NEXT,'b':NEXT},'default':{}}"), SCHEMA_CLOSED, &schema),
        REASON_INVALID_REQUEST, "are too many");

    schema = compiled("{'allOf':[{'items':{'$ref':'#'}},{'items':{'$ref':'#'}}]}", SCHEMA_STANDARD);
    assert_ok(schema_check(schema, nested(10), "input"));
    assert_fails(schema_check(schema, nested(60), "input"), REASON_TOO_LARGE, "too costly");
    schema = compiled("{'anyOf':[{'maxItems':0},{'items':{'$ref':'#'}}]}", SCHEMA_STANDARD);
    assert_ok(schema_check(schema, nested(JSON_GIVEN_DEPTH_MAX), "input"));
    schema =
        compiled("{'not':{'not':{'anyOf':[{'maxItems':0},{'contains':{'$ref':'#'}}]}}}", SCHEMA_STANDARD);
    assert_ok(schema_check(schema, nested(70), "input"));
    assert_fails(schema_check(schema, nested(JSON_GIVEN_DEPTH_MAX), "input"), REASON_TOO_LARGE, "too deep");

    Json *ids = json("[]");
    while (ids->count < 50000)
        json_append(ids, json_new_int(test_arena(), INT64_MAX - (int64_t)ids->count));
    assert_ok(schema_check(compiled("{'uniqueItems':true}", SCHEMA_STANDARD), ids, "input"));
    *(bool *)context = true;
}

Test(schema, references_cost_little_and_fit_the_stack_of_a_task) {
    bool done = false;
    TaskGroup group = {0};
    task_group_spawn(test_loop(), &group, try_the_limits, &done);
    task_group_wait(test_loop(), &group);
    cr_assert(done);
}
