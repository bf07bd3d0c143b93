#include "tests/system/tools/rig.h"

/* The secret's middle, which survives the URL, JSON and HTML escapes that leave letters alone, and cuts of
 * each other disguise. PostgreSQL's dump writes bytes in hex, so each is looked for in that form too. */
static void assert_no_canary(const char *place, Bytes text) {
    Arena *arena = test_arena();
    Texts traces = {0};
    Texts escaped = TEXTS("Vb2~kZ9", "%6b%5a%39", "&#107;&#90;&#57;", "u006b\\u005a", "u006b\\\\u005a",
                          "KZ9?MW4", "cookie-value");
    for (size_t i = 0; i < escaped.count; i++)
        PUSH(arena, &traces, escaped.items[i]);
    PUSH(arena, &traces, hex_encode(arena, BYTES("Vb2~kZ9")));
    for (size_t shift = 0; shift < 3; shift++) {
        PUSH(arena, &traces, base64_encode(arena, bytes_slice(BYTES(CANARY), 9 + shift, 9)));
        PUSH(arena, &traces, base64url_encode(arena, bytes_slice(BYTES(CANARY), 9 + shift, 9)));
    }
    for (size_t i = 0; i < traces.count; i++) {
        Bytes trace = bytes_of(traces.items[i]);
        cr_assert_not(bytes_contains(text, trace) || bytes_contains(text, bytes_of(hex_encode(arena, trace))),
                      "%s holds %s: %.2000s", place, trace.data, text.data);
    }
    Bytes wide = BYTES("V\0b\0002\0~\0k\0Z\0");
    cr_assert_not(bytes_contains(text, wide) || bytes_contains(text, bytes_of(hex_encode(arena, wide))),
                  "%s holds it in UTF-16", place);
}

static void assert_nothing_kept(const Stack *stack) {
    assert_no_canary("the ledger", bytes_of(shown(stack_events(stack, NULL))));
    Ran dump = run("pg_dump", text_at(stack->context, "/databaseUrl"));
    assert_exit(dump, 0);
    assert_mentions(dump.out, hex_encode(test_arena(), BYTES("[redacted:secret]")));
    assert_no_canary("the database", bytes_of(dump.out));
    Ran metrics = run("curl", "-sS", "--noproxy", "*", "--cacert", text_at(stack->context, "/caFile"),
                      format("%s/metrics", text_at(stack->context, "/apiUrl")));
    assert_mentions(metrics.out, "capgate_");
    assert_no_canary("the metrics", bytes_of(metrics.out));
    Ran logs = run("grep", "-r", "", format("%s/logs", stack->directory));
    assert_mentions(logs.out, "gateway");
    assert_no_canary("the logs", bytes_of(logs.out));
}

Test(canaries, a_secret_that_a_vendor_echoes_is_found_nowhere) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS), *url = format("%s/leak/{where}", vendor);
    const char *input =
        "'input':{'type':'object','properties':{'where':{'type':'string'}},'required':['where']}";
    Stack *stack = stack_empty_org();
    apply_tools(
        stack, tool_at("plain", url, format("{%s," BEARER "}", input)),
        tool_at(
            "faulty", url,
            format("{%s,'auth':{'type':'query','secret':'key','name':'key'},'reply':{'faults':['/error']}}",
                   input)),
        profile_at("raw", vendor, "{'auth':{'type':'basic','secret':'key','username':'ada'}}"));
    stack_set_secret(stack, "key", CANARY);
    Agent *agent = agent_start(stack);
    Texts places = TEXTS("json", "error", "xml", "text", "binary", "chunks", "gzip", "large", "headers",
                         "redirect", "broken", "garbage");
    for (size_t i = 0; i < places.count; i++) {
        const char *where = places.items[i], *argument = format("{'where':'%s'}", where);
        const Json *raw = request(agent, format("{'profile':'raw','path':'/leak/%s'}", where));
        assert_no_canary(where, bytes_of(shown(raw)));
        assert_no_canary(where, bytes_of(shown(call(agent, "plain", argument))));
        assert_no_canary(where, bytes_of(shown(call(agent, "faulty", argument))));
        if (text_equal(where, "garbage"))
            assert_json(raw, "{'reason':'invalid_reply'}");
        else
            assert_mentions(shown(raw), "[redacted:secret]");
    }
    cr_assert_eq(requests_seen(vendor), 3 * places.count);

    Json *artifacts = capgate(stack, "artifacts", "--json").lines;
    cr_assert_eq(json_count(artifacts), 6, "%s", shown(artifacts));
    for (size_t i = 0; i < artifacts->count; i++) {
        Ran content = capgate(stack, "artifacts", "get", text_at(json_at(artifacts, i), "/id"));
        assert_exit(content, 0);
        Bytes bytes = {content.out, (size_t)int_at(json_at(artifacts, i), "/size")};
        cr_assert(bytes_contains(bytes, BYTES("[redacted:secret]")));
        assert_no_canary("an artifact", bytes);
    }
    Ran listing = capgate(stack, "secret", "list", "key");
    assert_mentions(listing.out, "key");
    assert_no_canary("the listing", bytes_of(listing.out));
    assert_nothing_kept(stack);
}
