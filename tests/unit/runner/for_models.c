/* What MCP does for a model, where it is pure: taking arguments, listing schemas and cutting text. */
#include "runner/mcp/arguments.h"
#include "runner/mcp/excerpt.h"
#include "runner/mcp/parts.h"
#include "runner/mcp/schema.h"
#include "tests/support/check.h"

#include <string.h>

#define assert_same(value, wanted) cr_assert_str_eq(shown(value), shown(json("%s", wanted)))

Test(arguments, an_op_takes_what_has_one_meaning) {
    static const struct {
        OpKind kind;
        const char *sent, *taken;
    } cases[] = {
        {OP_EXEC_ARGV,
         "{'argv':['/a',5],'cwd':null,'sessionId':'','timeoutMs':'50','network':'OFF','stdin':''}",
         "{'argv':['/a','5'],'timeoutMs':50,'network':'off','stdin':''}"},
        {OP_EXEC_ARGV, "{'argv':'[\\u0022/a\\u0022]','background':'true'}",
         "{'argv':['/a'],'background':true}"},
        {OP_EXEC_ARGV, "{'argv':'ls -l','timeoutMs':'1s','other':null}",
         "{'argv':'ls -l','timeoutMs':'1s','other':null}"},
        {OP_ARTIFACT_READ, "{'path':null}", "{'path':null}"},
        {OP_ARTIFACT_WRITE, "{'path':'a','content':'[1]','contentRef':''}", "{'path':'a','content':'[1]'}"},
        {OP_ARTIFACT_EDIT, "{'edits':{'old':'1','new':'','all':null}}", "{'edits':[{'old':'1','new':''}]}"},
        {OP_HTTP_REQUEST, "{'body':'{}','headers':null}", "{'body':'{}'}"},
        {OP_HTTP_REQUEST, "{'headers':{'X-Page':2,'X-None':null}}", "{'headers':{'X-Page':'2'}}"},
        {OP_TOOL_CALL, "{'input':'{}'}", "{'input':{}}"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_same(
            arguments_for_shape(test_arena(), op_spec(cases[i].kind)->args, json("%s", cases[i].sent)),
            cases[i].taken);
}

Test(arguments, a_tool_takes_what_its_schema_leaves_one_meaning) {
    static const char *const cases[][3] = {
        {"{'type':'number'}", "'19.990'", "{'x':19.990}"},
        {"{'type':'integer'}", "'007'", "{'x':'007'}"},
        {"{'type':'number'}", "''", "{'x':''}"},
        {"{'type':'number'}", "null", "{}"},
        {"{'type':['number','null']}", "null", "{'x':null}"},
        {"{}", "null", "{'x':null}"},
        {"{'type':['number','string']}", "'7'", "{'x':'7'}"},
        {"{'type':'string'}", "12345678901234567", "{'x':'12345678901234567'}"},
        {"{'type':'string'}", "1e3", "{'x':1e3}"},
        {"{'type':'boolean'}", "'no'", "{'x':'no'}"},
        {"{'type':'array','items':{'type':'string'}}", "'a, b'", "{'x':'a, b'}"},
        {"{'enum':['EUR','USD']}", "'eur'", "{'x':'EUR'}"},
        {"{'enum':['mW','MW']}", "'mw'", "{'x':'mw'}"},
        {"{'enum':['mW','MW']}", "'MW'", "{'x':'MW'}"},
        {"{'anyOf':[{'type':'array','items':{'type':'integer'}},{'type':'null'}]}", "['1']", "{'x':[1]}"},
        {"{'properties':{'a':{'type':'string'}},'required':['a']}", "{'a':null}", "{'x':{'a':null}}"},
        {"{'oneOf':[{'properties':{'a':{'type':'integer'}}},{'required':['b']}]}", "{'a':'1'}",
         "{'x':{'a':'1'}}"},
        {"{'properties':{'a':{}},'additionalProperties':{'type':'integer'}}", "{'a':'1','b':'2'}",
         "{'x':{'a':'1','b':2}}"},
        {"{'allOf':[{'properties':{'a':{'type':'integer'}}}]}", "{'a':'1'}", "{'x':{'a':1}}"},
        {"{'anyOf':[{'$ref':'#/properties/x/$defs/a%20b'},{'type':'null'}],'$defs':{'a "
         "b':{'type':'integer'}}}",
         "'1'", "{'x':1}"},
        {"{'properties':{'n':{'type':'integer'},'up':{'$ref':'#'}}}", "{'up':{'x':{'n':'1'}}}",
         "{'x':{'up':{'x':{'n':1}}}}"},
        {"{'anyOf':[{'$ref':'#/properties/x'},{'$ref':'#/properties/x'},{'$ref':'#/properties/x'}]}", "'1'",
         "{'x':'1'}"},
        {"{'prefixItems':[{'type':'string'}],'items':{'type':'integer'}}", "['1','2']", "{'x':['1',2]}"},
        {"{'patternProperties':{'^a':{}},'additionalProperties':{'type':'integer'}}", "{'a':'1'}",
         "{'x':{'a':'1'}}"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Json *taken = arguments_for_tool(test_arena(),
                                         json("{'name':'t','input':{'properties':{'x':%s}}}", cases[i][0]),
                                         json("{'args':{'tool':'t','input':{'x':%s}}}", cases[i][1]));
        assert_same(json_find(taken, "/args/input"), cases[i][2]);
    }
}

Test(schema, what_model_apis_refuse_moves_into_the_description) {
    AUTO_BUFFER Buffer description = buffer_new(MIB);
    assert_same(schema_for_models(test_arena(), NULL, &description), "{'type':'object','properties':{}}");
    cr_assert_eq(description.size, 0);
    assert_same(
        schema_for_models(test_arena(),
                          json("{'properties':{'tags':{'type':'array'}},'not':{'required':['x']},'oneOf':["
                               "{'properties':{'id':{'type':'string'}},'required':['id']},"
                               "{'properties':{'id':{'type':'integer'},'tags':{'minItems':1}}}]}"),
                          &description),
        "{'properties':{'tags':{'type':'array','items':{}},"
        "'id':{'anyOf':[{'type':'string'},{'type':'integer'}]}},'type':'object'}");
    assert_mentions(description.data, "\"required\":[\"id\"]");
}

Test(schema, references_still_lead_somewhere_in_what_is_listed) {
    const char *rows[][2] = {
        {"{'$ref':'#/$defs/a','$defs':{'a':{'properties':{'b':{'type':'array'}},'required':['b']}}}",
         "{'type':'object','properties':{'b':{'items':{}}},'required':['b'],'$defs':{'a':{}}}"},
        {"{'anyOf':[{'properties':{'a':{'minimum':1},'b':{'$ref':'#/anyOf/0/properties/a'}}}]}",
         "{'properties':{'b':{'$ref':'#/$defs/capgate.arguments/anyOf/0/properties/a'}},"
         "'$defs':{'capgate.arguments':{'anyOf':[{'properties':{'a':{'minimum':1}}}]}}}"},
        {"{'properties':{'at':{'type':'array','items':[{'type':'number'}],'additionalItems':false}}}",
         "{'properties':{'at':{'prefixItems':[{'type':'number'}],'items':false}}}"},
        {"{'allOf':[{'$ref':'#'},{'$ref':'#'}]}", "{'type':'object','properties':{}}"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        AUTO_BUFFER Buffer description = buffer_new(MIB);
        Json *listed = schema_for_models(test_arena(), json("%s", rows[i][0]), &description);
        assert_json(listed, "%s", rows[i][1]);
        cr_assert(!json_get(listed, "$ref") && !json_get(listed, "anyOf"));
    }
}

Test(parts, pages_fit_their_room_and_add_up_to_the_whole) {
    static const char *const pieces[] = {"a", "\n", "\"", "\x01", "\xc3\xa9", "\xf0\x9f\x90\xa2"};
    Random random = {7};
    KeptParts parts = {0};
    for (int round = 0; round < 200; round++) {
        AUTO_BUFFER Buffer whole = buffer_new(MIB), joined = buffer_new(MIB);
        for (size_t n = random_below(&random, 300); n > 0; n--)
            buffer_append_text(&whole, pieces[random_below(&random, COUNT(pieces))]);
        int64_t room = 8 + (int64_t)random_below(&random, 100);
        Bytes tail = excerpt_tail(buffer_bytes(&whole), room);
        cr_assert(utf8_valid(tail) && excerpt_cost(tail) <= room &&
                  tail.data + tail.size == buffer_bytes(&whole).data + whole.size);
        parts_keep(&parts, "op_1", "stdout", buffer_bytes(&whole));
        for (int64_t offset = 0; offset >= 0;) {
            Json *page = NULL;
            assert_ok(parts_read(&parts, test_arena(), "op_1", "stdout", offset, room, &page));
            cr_assert(utf8_valid(json_bytes(json_get(page, "text"))));
            cr_assert_leq((int64_t)strlen(shown(json_get(page, "text"))), room + 2);
            buffer_append(&joined, json_bytes(json_get(page, "text")));
            offset = json_int_or(json_get(page, "nextOffset"), -1);
        }
        cr_assert(bytes_equal(buffer_bytes(&joined), buffer_bytes(&whole)), "round %d", round);
    }
    Json *page = NULL;
    parts_keep(&parts, "op_2", "body", (Bytes){arena_alloc(test_arena(), 32 * MIB, 1), 32 * MIB});
    assert_fails(parts_read(&parts, test_arena(), "op_1", "stdout", 0, 100, &page), REASON_NOT_FOUND,
                 "newer results");
    assert_ok(parts_read(&parts, test_arena(), "op_2", "body", 0, 100, &page));
    parts_free(&parts);
}
