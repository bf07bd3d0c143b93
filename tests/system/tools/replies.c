/* Replies as vendors really send them: in other charsets, sloppy, compressed and large. */
#include "tests/system/tools/rig.h"

#define MASKS_EMAIL "'redact':{'mask':['/**/email']}"
#define SAYS \
    "'input':{'type':'object','properties':{'hex':{'type':'string'},'type':{'type':'string'}," \
    "'encoding':{'type':'string'}},'required':['hex']}"
#define SAID_AS "'query':{'Content-Type':'{type}','Content-Encoding':'{encoding}'}"

static Json *say(const Agent *agent, const char *tool, const char *type, Bytes body) {
    return call(agent, tool, format("{'hex':'%s','type':'%s'}", hex_encode(test_arena(), body), type));
}

static Agent *agent_with_echoes(Stack *stack, const char *vendor) {
    const char *url = format("%s/say/{hex}", vendor);
    apply_tools(stack, tool_at("read", url, "{" SAYS ",'request':{" SAID_AS "}," BEARER "}"),
                tool_at("masked", url, "{" SAYS ",'request':{" SAID_AS "}," MASKS_EMAIL "}"),
                tool_at("faulty", url, "{" SAYS ",'request':{" SAID_AS "},'reply':{'faults':['/error']}}"),
                tool_at("write", url, "{" SAYS ",'effect':'write','request':{'method':'POST'," SAID_AS "}}"),
                profile_at("site", vendor, "{}"));
    stack_set_secret(stack, "key", CANARY);
    return agent_start(stack);
}

Test(replies, text_is_read_in_its_declared_charset_and_no_other) {
    Agent *agent = agent_with_echoes(stack_empty_org(), mock_start("replies", CANARY, NO_FLAGS));
    assert_json(say(agent, "read", "text/csv; charset=ISO-8859-1", BYTES("M\xfcller;K\xf6ln")),
                "{'status':'ok','result':{'body':'Müller;Köln'}}");
    assert_json(say(agent, "read", "text/plain;Charset=\\\"windows-1252\\\"", BYTES("\x80 5")),
                "{'result':{'body':'€ 5'}}");
    assert_json(say(agent, "read", "text/plain; charset=utf-16", BYTES("\xff\xfeh\0i\0")),
                "{'result':{'body':'hi'}}");
    assert_json(
        say(agent, "masked", "application/json; charset=latin1", BYTES("{\"email\":1,\"n\":\"K\xf6ln\"}")),
        "{'result':{'body':{'email':'[redacted]','n':'Köln'}}}");
    assert_json(say(agent, "faulty", "text/xml; charset=ISO-8859-1",
                    BYTES("<?xml version='1.0' encoding='ISO-8859-1'?><r><error>gel\xf6scht</error></r>")),
                "{'reason':'vendor_error','result':{'fault':{'message':'gelöscht'}}}");
    assert_json(
        request(
            agent,
            "{'profile':'site','method':'GET','path':'/say/f6?Content-Type=text/plain;charset%3Dlatin1'}"),
        "{'result':{'body':'ö','headers':{'content-type':'text/plain;charset=utf-8'}}}");

    assert_json(say(agent, "read", "application/json; charset=Shift_JIS", BYTES("[\"\x93\xfa\\n\"]")),
                "{'result':{'body':['日\\n']}}");

    /* What cannot be converted stays as it came, in an artifact. */
    Texts types = TEXTS("text/csv", "text/csv; charset=klingon", "text/csv; charset=us-ascii",
                        "image/png; charset=latin1");
    for (size_t i = 0; i < types.count; i++)
        assert_json(say(agent, "read", types.items[i], BYTES("K\xf6ln")),
                    "{'status':'ok','artifacts':[{'size':4}]}");
    /* Read as it is labelled, this would be the secret in other letters. */
    assert_json(say(agent, "read", "text/plain; charset=utf-16le", BYTES(CANARY "!!")),
                "{'result':{'body':'[redacted:secret]!!'}}");
}

Test(replies, of_repeated_keys_the_last_counts_and_none_escapes_redaction) {
    Agent *agent = agent_with_echoes(stack_empty_org(), mock_start("replies", CANARY, NO_FLAGS));
    Texts tools = TEXTS("read", "write");
    for (size_t i = 0; i < tools.count; i++)
        assert_json(say(agent, tools.items[i], "application/json", BYTES("{\"total\":2,\"total\":3}")),
                    "{'status':'ok','result':{'body':{'total':3}}}");
    Json *line = say(agent, "masked", "application/json",
                     BYTES("{\"email\":\"a@b.c\",\"n\":NaN,\"email\":\"d@e.f\"}"));
    cr_assert_str_eq(shown(json_find(line, "/result/body")), quoted("{'n':'NaN','email':'[redacted]'}"));
    assert_json(call(agent, "read", "{'hex':'00','hex':'01'}"),
                "{'status':'denied','reason':'invalid_request'}");
}

Test(replies, a_field_is_redacted_in_any_unicode_spelling) {
    Stack *stack = stack_empty_org();
    const char *url = format("%s/say/{hex}", mock_start("replies", CANARY, NO_FLAGS));
    apply_tools(stack,
                tool_at("pay", url, "{" SAYS ",'request':{" SAID_AS "},'redact':{'mask':['/Gehälter']}}"));
    Json *line =
        say(agent_start(stack), "pay", "application/json", BYTES("{\"Geha\\u0308lter\":1,\"Gehalter\":2}"));
    assert_json(line, "{'result':{'body':{'Geha\\u0308lter':'[redacted]','Gehalter':2}}}");
}

Test(replies, a_wrong_charset_takes_nothing_past_redaction) {
    Stack *stack = stack_empty_org();
    const char *url = format("%s/say/{hex}", mock_start("replies", CANARY, NO_FLAGS));
    apply_tools(stack,
                tool_at("pay", url, "{" SAYS ",'request':{" SAID_AS "},'redact':{'mask':['/Gehälter']}}"),
                tool_at("mail", url, "{" SAYS ",'request':{" SAID_AS "},'redact':{'patterns':['email']}}"));
    Agent *agent = agent_start(stack);
    cr_expect_str_eq(
        shown(json_find(say(agent, "pay", "application/json;charset=ISO-8859-1", BYTES("{\"Gehälter\":1}")),
                        "/result/body")),
        quoted("{'Gehälter':'[redacted]'}"));
    /* Some vendors let the caller choose the label. Under these, the address would be other letters. */
    Texts types = TEXTS("text/plain; charset=utf-16le", "text/plain; charset=IBM037");
    for (size_t i = 0; i < types.count; i++) {
        assert_json(say(agent, "mail", types.items[i], BYTES("ada@example.com.")),
                    "{'result':{'body':'[redacted:email].'}}");
        assert_json(say(agent, "mail", types.items[i], BYTES("ada@example.com \xf6\x01")),
                    "{'result':{'body':'[redacted:email] \\ufffd\\u0001'}}");
    }
    assert_json(say(agent, "mail", "text/plain; charset=utf-16le", BYTES("a\0@\0b\0c\0.\0d\0e\0")),
                "{'result':{'body':'[redacted:email]'}}");
    assert_json(say(agent, "mail", "text/plain; charset=latin1", BYTES("K\xf6ln ada@example.com")),
                "{'result':{'body':'Köln [redacted:email]'}}");
    assert_json(say(agent, "mail", "text/plain; charset=iso-2022-jp", BYTES("\x1b$B$\"\x1b(B")),
                "{'result':{'body':'あ'}}");
}

Test(replies, compression_is_undone_whole_or_not_at_all) {
    Agent *agent = agent_with_echoes(stack_empty_org(), mock_start("replies", CANARY, NO_FLAGS));
    const char *member = "1f8b0800000000000003cbc80400ac2a93d802000000"; /* printf hi | gzip -n */
    assert_json(call(agent, "read", format("{'hex':'%s%s','encoding':'gzip'}", member, member)),
                "{'result':{'body':'hihi'}}");
    Json *cut = call(agent, "read", format("{'hex':'%.30s','encoding':'gzip'}", member));
    assert_json(cut, "{'reason':'invalid_reply','result':{'body':null}}");
    assert_mentions(text_at(cut, "/message"), "cut short");
    assert_mentions(text_at(call(agent, "read", "{'hex':'0b0280','encoding':'br'}"), "/message"),
                    "other than gzip");
}

typedef struct {
    const Agent *agent;
    const char *tool;
} Fetch;

static void fetch_large(void *context) {
    const Fetch *fetch = context;
    Json *line = call(fetch->agent, fetch->tool, "{}");
    assert_json(line, "{'status':'ok','result':{'bodyTruncated':true}}");
    assert_mentions(text_at(line, "/result/bodyHead"), "\"email\":\"[redacted]\"");
    cr_assert_gt(int_at(line, "/result/bodySize"), 3 * MIB);
}

Test(replies, that_do_not_fit_in_memory_together_take_turns) {
    const char *vendor = mock_start("replies", CANARY, NO_FLAGS);
    Stack *stack = stack_private(TEXTS("--gateway-flag=--memory-budget=32M"));
    apply_tools(stack,
                tool_at("rows", format("%s/rows/4500000", vendor), "{'timeoutMs':300000," MASKS_EMAIL "}"),
                tool_at("tiny", format("%s/tiny/4500000", vendor), "{'timeoutMs':300000," MASKS_EMAIL "}"),
                tool_at("swells", format("%s/tiny/4500000", vendor), "{'redact':{'mask':['/rows/*']}}"),
                tool_at("vast", format("%s/tiny/20000000", vendor), "{" MASKS_EMAIL "}"));
    Agent *agent = agent_start(stack);
    Fetch fetches[] = {{agent, "rows"}, {agent, "tiny"}};
    TaskGroup group = {0};
    for (size_t i = 0; i < 8; i++)
        task_group_spawn(test_loop(), &group, fetch_large, &fetches[i % 2]);
    task_group_wait(test_loop(), &group);
    Texts past = TEXTS("swells", "vast");
    for (size_t i = 0; i < past.count; i++) {
        Json *line = call(agent, past.items[i], "{}");
        assert_json(line, "{'status':'failed','reason':'too_large','result':{'body':null}}");
        assert_mentions(text_at(line, "/message"), "--memory-budget");
    }
}

Test(replies, a_write_whose_reply_cannot_be_stored_says_so) {
    const char *url = format("%s/text/3000000", mock_start("replies", CANARY, NO_FLAGS));
    Stack *stack = stack_clocked(NO_FLAGS);
    apply_tools(stack, tool_at("read", url, "{}"),
                tool_at("write", url, "{'effect':'write','request':{'method':'POST'}}"));
    stack_sql(stack,
              "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
              " RAISE 'could not extend file' USING ERRCODE = 'disk_full'; END $$;"
              " CREATE TRIGGER no_room BEFORE INSERT ON chunks FOR EACH ROW EXECUTE FUNCTION no_room()");
    Agent *agent = agent_start(stack);
    agent_send(agent, "write", tool_op("write", "{}"));
    assert_eventually(
        mentions(read_file(format("%s/logs/postgres.log", stack->directory)), "ERROR:  could not extend"));
    assert_json(agent_call(agent, "GET", "/ops/write?waitMs=600", NULL), "{'status':'running'}");
    clock_advance_timers(30 * SECOND_MS); /* for so long the gateway tries again */
    Json *line = agent_await(agent, "write");
    assert_json(line, "{'status':'ok','result':{'status':200,'bodySize':3000000}}");
    assert_mentions(text_at(line, "/result/bodyLost"), "took effect");
    cr_assert_null(json_find(line, "/result/bodyRef"));
    stack_await_event(stack, "{'type':'tool.finished','tool':'write','bodyLost':true}");
    assert_json(call(agent, "read", "{}"), "{'status':'failed'}");
}
