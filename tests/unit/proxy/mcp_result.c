/* What an agent is given of an MCP tool's result. */
#include "proxy/mcp_result.h"
#include "tests/support/check.h"

#define SECRET "hunter2/hunter2+hunter2"

static Bytes rewritten(Redaction redaction, const char *result) {
    Scrubber *scrubber = scrubber_new(test_arena());
    scrubber_add(scrubber, BYTES(SECRET));
    Bytes clean;
    assert_ok(
        mcp_result_rewrite(test_arena(), &redaction, scrubber, bytes_of(quoted("%s", result)), MIB, &clean));
    return clean;
}

static Json *cleaned(Redaction redaction, const char *result) {
    Json *tree;
    assert_ok(json_parse(test_arena(), rewritten(redaction, result), &tree));
    return tree;
}

static const char *encoded(const char *text) {
    return base64_encode(test_arena(), bytes_of(text));
}

Test(mcp_result, secrets_and_patterns_are_found_in_every_kind_of_block) {
    Json *result =
        cleaned((Redaction){.patterns = 1U << PATTERN_EMAIL | 1U << PATTERN_CARD},
                format("{'_meta':{'a':1},'structuredContent':['" SECRET "'],'content':["
                       "{'type':'text','text':'first','text':'" SECRET " ada@example.com','_meta':{}},"
                       "{'type':'text','text':'{\\\"to\\\": \\\"ada\\\\u0040example.com\\\", \\\"n\\\": "
                       "4111111111111111}'},"
                       "{'type':'resource','resource':{'uri':'mailto:ada@example.com','blob':'%s'}},"
                       "{'type':'image','data':'%s'},{'type':'image','data':'AAA+4111111111111111+AAA'}]}",
                       encoded("to ada@example.com"), encoded("x" SECRET)));
    assert_json(result,
                "{'isError':false,'structuredContent':['[redacted:secret]'],'content':["
                "{'text':'[redacted:secret] [redacted:email]'},"
                "{'text':'{\\\"to\\\":\\\"[redacted:email]\\\",\\\"n\\\":\\\"[redacted:card]\\\"}'},"
                "{'resource':{'uri':'mailto:[redacted:email]','blob':'%s'}},"
                "{'data':'%s'},{'data':'AAA+4111111111111111+AAA'}]}",
                encoded("to [redacted:email]"), encoded("x[redacted:secret]"));
    cr_assert(!mentions(shown(result), "_meta"));
}

Test(mcp_result, fields_are_redacted_in_both_copies_of_the_data_and_nothing_else_is_shown) {
    const char *result =
        "{'structuredContent':{'id':1,'name':'Ada','pin':7},'content':["
        "{'type':'text','text':'{\\\"id\\\": 1.0, \\\"name\\\": \\\"Ada\\\", \\\"pin\\\": 7}'},"
        "{'type':'text','text':'Ada'},{'type':'image','data':'QWRh'},"
        "{'type':'resource','resource':{'uri':'Ada','text':'[{\\\"name\\\":\\\"Ada\\\"}]'}}]}";
    Json *clean = cleaned((Redaction){.keep = TEXTS("/id", "/pin"), .mask = TEXTS("/pin")}, result);
    assert_json(clean, "{'structuredContent':{'id':1,'pin':'[redacted]'}}");
    cr_assert_str_eq(text_at(clean, "/content/0/text"), "{\"id\":1.0,\"pin\":\"[redacted]\"}");
    assert_mentions(text_at(clean, "/content/1/text"), "withheld");
    cr_assert(!mentions(shown(clean), "Ada") && !mentions(shown(clean), "QWRh"));
    assert_mentions(text_at(cleaned((Redaction){0}, result), "/content/0/text"),
                    "{\"id\": 1.0, \"name\": \"Ada\"");
}

Test(mcp_result, a_copy_of_the_data_in_another_shape_is_withheld) {
    const char *text = "'{\\\"id\\\":1,\\\"pin\\\":4242}'";
    const char *listed = format("{'content':[{'type':'text','text':%s}],"
                                "'structuredContent':{'result':[{'id':1,'pin':4242}]}}",
                                text);
    const char *wrapped =
        format("{'content':[{'type':'text','text':%s}],'structuredContent':{'result':%s}}", text, text);
    const char *results[] = {listed, wrapped};
    for (size_t i = 0; i < COUNT(results); i++)
        assert_json(cleaned((Redaction){.drop = TEXTS("/pin")}, results[i]),
                    "{'content':[{'text':'{\\\"id\\\":1}'}],'structuredContent':null}");
    Json *clean = cleaned((Redaction){.mask = TEXTS("/result/pin")}, listed);
    assert_json(clean, "{'structuredContent':{'result':[{'id':1,'pin':'[redacted]'}]}}");
    assert_mentions(text_at(clean, "/content/0/text"), "found only in structuredContent");
    assert_json(cleaned((Redaction){.drop = TEXTS("/**/pin")}, listed),
                "{'content':[{'text':'{\\\"id\\\":1}'}],'structuredContent':{'result':[{'id':1}]}}");
}

Test(mcp_result, a_file_is_redacted_however_its_base64_is_written) {
    Texts blobs = TEXTS("Pz8/IGFkYUBleGFtcGxlLmNvbQ",
                        "Pz8_IGFkYUBleGFtcGxlLmNvbQ==", "Pz8/IGFkYUBl\\r\\neGFtcGxlLmNvbQ==\\n");
    for (size_t i = 0; i < blobs.count; i++) {
        const char *result =
            format("{'content':[{'type':'resource','resource':{'blob':'%s'}}]}", blobs.items[i]);
        cr_assert_str_eq(text_at(cleaned((Redaction){.patterns = 1U << PATTERN_EMAIL}, result),
                                 "/content/0/resource/blob"),
                         encoded("??? [redacted:email]"));
    }
}

Test(mcp_result, images_have_an_allowance_of_their_own) {
    const char *image = format("{'type':'image','data':'%0400d'}", 0);
    Bytes clean = rewritten((Redaction){0},
                            format("{'content':[%s,{'type':'text','text':'%0200d'},%s]}", image, 0, image));
    static const struct {
        size_t limit, images_max, blocks;
        bool cut;
    } cases[] = {{2000, 0, 3, false},
                 {300, 900, 3, false},
                 {200, 900, 3, true},
                 {300, 500, 2, true},
                 {300, 0, 1, true}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        bool cut;
        Json *result = json(
            "%s", shown(mcp_result_present(test_arena(), clean, cases[i].limit, cases[i].images_max, &cut)));
        cr_assert(cut == cases[i].cut && json_count(json_get(result, "content")) == cases[i].blocks,
                  "%zu: %s", i, shown(result));
    }
}
