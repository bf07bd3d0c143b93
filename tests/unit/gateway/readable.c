/* The readable view of a request: what it says, and that it leaves nothing out. */
#include "gateway/approvals/readable.h"

#include "gateway/drivers/drivers.h"
#include "tests/support/check.h"

#include <stdlib.h>

#define LINES_INPUT \
    "'input':{'type':'object','required':['reference','lines'],'properties':{'reference':{'type':'string'}," \
    "'currency':{'default':'EUR','title':'Paid " \
    "in'},'memo':{},'lines':{'type':'array','items':{'type':'object'," \
    "'properties':{'side':{},'amount':{},'accountId':{},'entity':{}}}}}}"

static Result decode_tool(const char *display, Tool *tool) {
    return tool_decode(test_arena(),
                       json("{'name':'post_entry','effect':'write'," LINES_INPUT
                            ",'request':{'method':'POST','url':'https://vendor.example/'},'display':%s}",
                            display),
                       tool, NULL);
}

/* Through its text, as a client gets it. */
static Json *readable_of(const Json *request, const Tool *tool, const Outgoing *outgoing) {
    Op op;
    Json *parsed = NULL;
    assert_ok(op_decode(test_arena(), request, &op));
    assert_ok(json_parse(
        test_arena(),
        json_compact(test_arena(), readable_request(test_arena(), driver_for(op.kind), &op, tool, outgoing)),
        &parsed));
    return parsed;
}

static Json *entry(const char *display, const char *lines) {
    Tool tool;
    assert_ok(decode_tool(display, &tool));
    return readable_of(
        json("{'op':'tool_call','args':{'tool':'post_entry','input':{'lines':%s,'reference':'JE-7'}}}",
             lines),
        &tool, NULL);
}

Test(readable, a_request_says_that_it_sends_a_file) {
    assert_json(readable_of(json("{'op':'http_request','args':{'profile':'api','method':'PUT','path':'/a',"
                                 "'bodyFile':'input/b'}}"),
                            NULL, NULL),
                "{'sentence':'Send a PUT request to /a at api, with the file input/b'}");
}

Test(readable, a_display_gives_the_sentence_labels_and_totals) {
    const char *lines =
        "[{'side':'debit','amount':0.1,'accountId':'61'},{'side':'debit','amount':'9007199254740993.20'},"
        "{'side':'credit','amount':-5e-3,'entity':{'id':'7'}}]";
    assert_json(
        entry("{'sentence':'Post {reference} in "
              "{currency}','labels':[{'field':'lines.accountId','label':'Account'}],"
              "'totals':[{'label':'Debits','sum':'lines.amount','where':{'side':'debit'}},"
              "{'label':'Credits','sum':'lines.amount','where':{'side':'credit'}},{'label':'Sides','sum':'"
              "lines.side'}]}",
              lines),
        "{'sentence':'Post JE-7 in "
        "EUR','totals':[{'label':'Debits','value':'9007199254740993.30'},{'value':'-0.005'},"
        "{'value':'(cannot be added up)'}],'fields':[{'label':'Reference','value':'JE-7'},{'label':'Lines',"
        "'columns':[{'label':'Account'},{'label':'Side'},{'label':'Amount','numeric':true},{'label':'Entity: "
        "Id'}],"
        "'rows':[['61','debit','0.1',''],['','debit','9007199254740993.20',''],['','credit','-5e-3','7']]},"
        "{'label':'Paid in','value':'EUR'},{'label':'Tool','value':'post_entry'}]}");
    assert_json(entry("{'sentence':'Post {memo}'}", lines),
                "{'sentence':'Post entry: Reference JE-7, Paid in EUR'}");
    assert_json(
        entry("{'totals':[{'label':'All','sum':'lines.amount'}]}", "[{'amount':9e37},{'amount':9e37}]"),
        "{'totals':[{'value':'(cannot be added up)'}]}");
}

Test(readable, titles_and_order_come_through_references) {
    Tool tool;
    assert_ok(tool_decode(
        test_arena(),
        json("{'name':'pay','effect':'write','request':{'method':'POST','url':'https://vendor.example/'},"
             "'inputDialect':'json-schema','input':{'$ref':'#/$defs/Pay','$defs':{"
             "'Pay':{'properties':{'to':{'anyOf':[{'items':{'$ref':'#/$defs/To'}},{'type':'null'}]}}},"
             "'To':{'properties':{'iban':{'title':'Account'}},'required':['iban']}}}}"),
        &tool, NULL));
    assert_json(
        readable_of(json("{'op':'tool_call','args':{'tool':'pay','input':{'to':[{'memo':'a','iban':'b'},{'"
                         "iban':'c'}]}}}"),
                    &tool, NULL),
        "{'fields':[{'label':'To','columns':[{'label':'Account'},{'label':'Memo'}]},{'label':'Tool'}]}");
}

Test(readable, a_display_names_only_what_the_input_can_hold) {
    const char *const cases[][2] = {
        {"{'sentence':'Post {referense}'}", "display: sentence: {referense} is not a property"},
        {"{'labels':[{'field':'lines.acount','label':'A'}]}", "lines.acount"},
        {"{'totals':[{'label':'A','sum':'amount'}]}", "totals: \"amount\" is not"},
        {"{'totals':[{'label':'A','sum':'lines.amount','where':{'sied':1}}]}", "lines.sied"},
        {"{'totals':[{'label':'A','sum':'lines.amount','where':1}]}", "must be an object"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        Tool tool;
        Result decoded = decode_tool(cases[i][0], &tool);
        cr_assert_eq(decoded.reason, REASON_INVALID_REQUEST, "%s", cases[i][0]);
        assert_mentions(decoded.message, cases[i][1]);
    }
}

static Json *random_value(unsigned *seed, int depth, Texts *leaves) {
    static const char *const keys[] = {"a", "b", "A", "a.b", "", "a b", "c_d", "cD"};
    int kind = depth == 0 ? 0 : rand_r(seed) % 4;
    if (kind == 0) {
        PUSH(test_arena(), leaves, format("<%zu>", leaves->count));
        return json_new_text(test_arena(), leaves->items[leaves->count - 1]);
    }
    Json *value = json(kind == 1 ? "[]" : "{}");
    size_t first = (size_t)rand_r(seed), count = (size_t)rand_r(seed) % 4;
    for (size_t i = 0; i < count; i++) {
        Json *member = random_value(seed, depth - 1, leaves);
        if (kind == 1)
            json_append(value, member);
        else
            json_set(value, keys[(first + i) % COUNT(keys)], member);
    }
    return value;
}

Test(readable, every_value_of_any_input_is_shown) {
    size_t tables = 0;
    for (unsigned round = 0, seed = 1; round < 3000; round++) {
        Texts leaves = {0};
        Json *request = json("{'op':'tool_call','args':{'tool':'any','input':{}}}");
        json_set(json_find(request, "/args/input"), "x", random_value(&seed, 4, &leaves));
        const char *text = shown(json_get(readable_of(request, NULL, NULL), "fields"));
        tables += mentions(text, "\"rows\"");
        for (size_t i = 0; i < leaves.count; i++)
            cr_assert(mentions(text, leaves.items[i]), "%s lacks %s", shown(request), leaves.items[i]);
    }
    cr_assert_gt(tables, 20);
}

Test(readable, lookalikes_are_quoted_and_an_overlong_request_says_so) {
    Json *request = json(
        "{'op':'tool_call','args':{'tool':'any','input':{'a':false,'b':'false','c':'','d':'x ','e':[]}}}");
    Json *fields = json_get(readable_of(request, NULL, NULL), "fields");
    const char *const expected[] = {"false", "\"false\"", "\"\"", "\"x \"", "(none)"};
    for (size_t i = 0; i < COUNT(expected); i++)
        cr_assert_str_eq(json_get_text(json_at(fields, i), "value"), expected[i]);
    Json *list = json_set_array(json_find(request, "/args/input"), "f"), *row = json("{'n':1}");
    for (int i = 0; i < OUTLINE_VALUES_MAX - 7; i++)
        json_append(list, row);
    cr_assert_null(json_get(readable_of(request, NULL, NULL), "truncated"));
    json_append(list, row);
    assert_json(readable_of(request, NULL, NULL), "{'truncated':true}");
}

static Json *held(const char *type, const char *body) {
    Outgoing outgoing = {"POST", "https://shop.example/order?k=a+b", HTTP_HEADERS({"content-type", type}),
                         bytes_of(body)};
    return readable_of(json("{'op':'browser_step','args':{'action':'click','selector':'#send'}}"), NULL,
                       &outgoing);
}

Test(readable, a_form_is_its_fields_and_an_irregular_one_is_its_text) {
    const char *plain = "application/x-www-form-urlencoded", *multipart = "multipart/form-data; boundary=--b";
    assert_json(
        held(plain, "name=Zo%C3%AB+Li&name=2"),
        "{'sentence':'Send a POST request to https://shop.example/order','fields':[{'label':'Form','fields':"
        "[{'label':'name','value':'Zoë "
        "Li'},{'label':'name','value':'2'}]},{'label':'Query','fields':[{'value':'a b'}]},"
        "{'value':'POST'},{'label':'Address'},{'label':'Headers'},{'fields':[{'value':'click'},{'value':'#"
        "send'}]}]}");
    const char *upload = "----b\r\nContent-Disposition: form-data; name=\"memo\"\r\n\r\nMarch\r\n"
                         "----b\r\nContent-Disposition: form-data; name=\"scan\"; filename=\"a.pdf\"\r\n"
                         "Content-Type: application/pdf\r\n\r\n%PDF\xff\r\n----b--\r\n";
    assert_json(json_find(held(multipart, upload), "/fields/0/fields"),
                "[{'label':'memo','value':'March'},{'label':'scan','fields':[{'value':'a.pdf'},{'value':'"
                "application/pdf'},"
                "{'value':'5 bytes'},{'value':'%s'}]}]",
                hash_text(hash_of(BYTES("%PDF\xff"))).text);
    const char *const irregular[][2] = {
        {plain, "name=Zo%EB"},
        {multipart, "----b\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n1\r\n----b--\r\nafterwards"},
        {multipart, "----b\r\nContent-Disposition: form-data; name=\"a\"\r\nX: y\r\n\r\n1\r\n----b--\r\n"}};
    for (size_t i = 0; i < COUNT(irregular); i++)
        cr_assert_str_eq(text_at(held(irregular[i][0], irregular[i][1]), "/fields/0/value"), irregular[i][1]);
}

Test(readable, no_field_hides_as_a_file_or_behind_a_stray_byte) {
    const char *plain = "application/x-www-form-urlencoded", *multipart = "multipart/form-data; boundary=b";
    const char *const cases[][2] = {
        {multipart,
         "--b\r\nContent-Disposition: form-data; name=\"sum\"; filename=\"\"\r\n\r\nEUR 9000\r\n--b--"},
        {multipart,
         "--b\r\nContent-Disposition: form-data; name=\"a\\\"; filename=\"x\"\r\n\r\nEUR 9000\r\n--b--"},
        {multipart, "--b\r\nContent-Disposition: form-data; name=\"sum\"\r\n\r\nEUR 9000\xff\r\n--b--"},
        {multipart, "--b\r\nContent-Disposition: form-data; name=\"sum\"\r\n\r\nEUR 9000\r\n--b--\r\n\xff"},
        {plain, "x=\xff&sum=EUR 9000"},
        {"application/json", "{\"x\":\"\xff\",\"sum\":\"EUR 9000\"}"},
        {"application/octet-stream", "\xff EUR 9000"}};
    for (size_t i = 0; i < COUNT(cases); i++)
        cr_expect(mentions(shown(held(cases[i][0], cases[i][1])), "EUR 9000"), "case %zu", i);
}

Test(readable, names_that_read_alike_are_told_apart) {
    assert_json(entry("{}", "[{'accountId':1},{'account_id':2,'side':'x'}]"),
                "{'fields':[{},{'columns':[{'label':'Account id (accountId)'},{'label':'Account id "
                "(account_id)'},{'label':'Side'}]},{},{}]}");
    Json *request =
        json("{'op':'tool_call','args':{'tool':'any','input':{'Amount':5,'amount':9000,'to':1}}}");
    assert_json(readable_of(request, NULL, NULL),
                "{'sentence':'Any: Amount (Amount) 5, Amount (amount) 9000, To 1'}");
}

Test(readable, a_sentence_keeps_arguments_apart_and_tells_of_standard_input) {
    Json *request = json("{'op':'exec_argv','args':{'argv':['/usr/bin/sh','a b'],'stdin':'rm x'}}");
    json_append(json_find(request, "/args/argv"), json_new_text(test_arena(), "c\" \"d"));
    cr_assert_str_eq(text_at(readable_of(request, NULL, NULL), "/sentence"),
                     "Run sh \"a b\" \"c\\\" \\\"d\" with input \"rm x\"");
}

/* An op that was refused for the size of its defaults is shown too. */
Test(readable, defaults_take_bounded_memory_and_give_no_partial_total) {
    Json *definition = json(
        "{'name':'post','effect':'write','request':{'method':'POST','url':'https://vendor.example/'},"
        "'input':{'type':'object','properties':{'lines':{'items':{'properties':{'fee':{'default':1}}}}}},"
        "'display':{'totals':[{'label':'Fees','sum':'lines.fee'}]}}");
    for (int i = 0; i < 60; i++)
        json_set(json_find(definition, "/input/properties/lines/items/properties"), format("p%d", i),
                 json("{'default':0}"));
    Tool tool;
    assert_ok(tool_decode(test_arena(), definition, &tool, NULL));
    Json *request = json("{'op':'tool_call','args':{'tool':'post','input':{'lines':[]}}}"), *row = json("{}");
    for (int i = 0; i < 40000; i++)
        json_append(json_find(request, "/args/input/lines"), row);
    Op op;
    assert_ok(op_decode(test_arena(), request, &op));
    AUTO_ARENA Arena *arena = arena_new();
    Json *readable = readable_request(arena, driver_for(op.kind), &op, &tool, NULL);
    cr_assert_lt(arena_size(arena), 40 * MIB, "%zu bytes", arena_size(arena));
    assert_json(readable, "{'truncated':true,'totals':[{'value':'(cannot be added up)'}]}");
}

Test(readable, an_edit_shows_each_replacement) {
    assert_json(
        readable_of(json("{'op':'artifact_edit','args':{'path':'output/a','edits':[{'old':'x','new':'y'},"
                         "{'old':'z','new':'w','all':true}]}}"),
                    NULL, NULL),
        "{'sentence':'Make 2 edits to output/a','fields':[{'label':'File','value':'output/a'},"
        "{'label':'Edit 1','fields':[{'label':'Replace','value':'x'},{'label':'With','value':'y'}]},"
        "{'label':'Edit 2','fields':[{'label':'Replace every','value':'z'},{'label':'With','value':'w'}]}]}");
}
