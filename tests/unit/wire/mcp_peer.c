/* The client's side of MCP, against scripted replies. */
#include "lib/wire/mcp_peer.h"
#include "lib/wire/sse.h"
#include "tests/support/check.h"

typedef struct {
    Texts replies; /* the members beside jsonrpc and id, or "" for silence; the last one repeats */
    size_t used;
    Json *sent;
} Script;

static Result play(void *context, Arena *arena, const McpOutgoing *outgoing, McpIncoming *reply) {
    Script *script = context;
    Json *message;
    assert_ok(json_parse(test_arena(), outgoing->text, &message));
    json_append(script->sent, message);
    if (!outgoing->id)
        return ok();
    const char *members = script->replies.items[script->used];
    script->used += script->used + 1 < script->replies.count;
    const char *text = quoted("{'jsonrpc':'2.0','id':%lld,%s}", (long long)outgoing->id, members);
    return *members ? mcp_incoming_read(arena, bytes_of(text), reply) : ok();
}

static McpPeer peer_of(const char *revision, Texts replies) {
    Script *script = NEW(test_arena(), Script);
    *script = (Script){texts_copy(test_arena(), replies), .sent = json_new_array(test_arena())};
    return (McpPeer){play, script, revision};
}

static const Json *sent(const McpPeer *peer) {
    return ((const Script *)peer->context)->sent;
}

#define NEW_SERVER "'result':{'supportedVersions':['2026-07-28']}"
#define OLD_SERVER(revision) "'result':{'protocolVersion':'" revision "'}"
#define UNSUPPORTED(revision) "'error':{'code':-32022,'message':'','data':{'supported':['" revision "']}}"

Test(mcp_peer, finds_the_revision) {
    static const char *const cases[][3] = {
        {NEW_SERVER, "", MCP_REVISION},
        {UNSUPPORTED("2026-07-28"), NEW_SERVER, MCP_REVISION},
        {"", UNSUPPORTED("2026-07-28"), MCP_REVISION},
        {UNSUPPORTED("2025-11-25"), OLD_SERVER("2025-11-25"), "2025-11-25"},
        {"'error':{'code':-32601,'message':''}", OLD_SERVER("2025-06-18"), "2025-06-18"},
        {"'result':{}", OLD_SERVER("2025-03-26"), "2025-03-26"},
        {"", OLD_SERVER("2024-11-05"), "2024-11-05"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        McpPeer peer = peer_of(NULL, TEXTS(cases[i][0], cases[i][1]));
        assert_ok(mcp_peer_open(test_arena(), &peer));
        cr_assert_str_eq(peer.revision, cases[i][2]);
        cr_assert_eq(count_matches(sent(&peer), "{'method':'notifications/initialized'}"),
                     !mcp_peer_is_stateless(&peer));
    }
    McpPeer peer = peer_of(NULL, TEXTS("", OLD_SERVER("1999-01-01")));
    assert_fails(mcp_peer_open(test_arena(), &peer), REASON_INVALID_REPLY, "none of the revisions");
}

#define LISTED(name, more) "{'name':'" name "','inputSchema':{}" more "}"

Test(mcp_peer, a_list_is_paged_and_bounded) {
    McpToolList list;
    McpPeer peer = peer_of(
        MCP_SESSION_REVISION,
        TEXTS("'result':{'ttlMs':9,'nextCursor':'','tools':[" LISTED("a", "") "," LISTED("b", "") "]}",
              "'result':{'ttlMs':5,'nextCursor':null,'tools':[" LISTED("a", ",'icons':[]") "," LISTED(
                  "b", ",'title':'B'") "," LISTED("c", ",'execution':{'taskSupport':'required'}") "]}"));
    assert_ok(mcp_peer_list(test_arena(), &peer, &list));
    assert_json(sent(&peer), "[{},{'params':{'cursor':''}}]");
    cr_assert(list.tools.count == 3 && list.ttl_ms == 5);
    Hash pin = mcp_pin(json("{'inputSchema':{}}"));
    assert_ok(mcp_check_pin(&list, "a", pin));
    assert_fails(mcp_check_pin(&list, "b", pin), REASON_TOOL_CHANGED, "listed twice");
    assert_fails(mcp_check_pin(&list, "c", pin), REASON_TOOL_CHANGED, "only as a task");
    assert_fails(mcp_check_pin(&list, "d", pin), REASON_TOOL_CHANGED, "no longer lists");
    Texts pinned = TEXTS("title", "description", "inputSchema", "outputSchema", "annotations");
    for (size_t i = 0; i < pinned.count; i++) {
        Json *changed = set_members(json("{'inputSchema':{}}"), json("{'%s':{'a':1}}", pinned.items[i]));
        assert_fails(mcp_check_pin(&list, "a", mcp_pin(changed)), REASON_TOOL_CHANGED, "have changed");
    }

    peer = peer_of(MCP_REVISION, TEXTS("'result':{'tools':[],'nextCursor':'x'}"));
    assert_fails(mcp_peer_list(test_arena(), &peer, &list), REASON_INVALID_REPLY, "without end");
    Texts pages = {0};
    for (int i = 0; i < MCP_LIST_PAGES_MAX; i++)
        PUSH(test_arena(), &pages, format("'result':{'tools':[],'nextCursor':'%d'}", i));
    peer = peer_of(MCP_REVISION, pages);
    assert_fails(mcp_peer_list(test_arena(), &peer, &list), REASON_TOO_LARGE, "1000 pages");
    pages.items[MCP_LIST_PAGES_MAX - 1] = "'result':{'tools':[]}";
    peer = peer_of(MCP_REVISION, pages);
    assert_ok(mcp_peer_list(test_arena(), &peer, &list));
}

#define AGAIN(more) "'result':{'resultType':'input_required'" more "}"

Test(mcp_peer, a_call_is_repeated_only_with_the_servers_state) {
    Bytes result;
    bool answered;
    McpPeer peer =
        peer_of(MCP_REVISION, TEXTS(AGAIN(",'requestState':'\\u00e9'"), "'result':{'content':[]}"));
    assert_ok(mcp_peer_call(test_arena(), &peer, "t", json("{'n':19.990}"), &result, &answered));
    assert_json(sent(&peer), "[{'id':1},{'id':2,'params':{'requestState':'é','_meta':{'progressToken':2}}}]");
    assert_mentions(shown(sent(&peer)), "19.990");
    peer = peer_of(MCP_REVISION, TEXTS(AGAIN(",'requestState':'s','inputRequests':{'a':{}}")));
    assert_fails(mcp_peer_call(test_arena(), &peer, "t", json("{}"), &result, &answered), REASON_VENDOR_ERROR,
                 "person's input");
    cr_assert(answered && sent(&peer)->count == 1);
    peer = peer_of(MCP_REVISION, TEXTS(AGAIN(",'requestState':'s'")));
    assert_fails(mcp_peer_call(test_arena(), &peer, "t", json("{}"), &result, &answered), REASON_VENDOR_ERROR,
                 "16 times");
    cr_assert(!answered);
}

static McpIncoming incoming(const char *members) {
    McpIncoming read;
    assert_ok(mcp_incoming_read(test_arena(), bytes_of(quoted("{'jsonrpc':'2.0',%s}", members)), &read));
    return read;
}

Test(mcp_peer, a_servers_requests_are_answered_and_its_progress_is_one_line) {
    cr_assert_str_eq(incoming("'id':'x','method':'ping'").answer.data,
                     quoted("{'jsonrpc':'2.0','id':'x','result':{}}"));
    assert_mentions(incoming("'id':1,'method':'sampling/createMessage'").answer.data, "-32601");
    McpIncoming progress =
        incoming("'method':'notifications/progress','params':{'progressToken':4,'progress':1.5,"
                 "'total':3,'message':'a\\nb\\u001b'}");
    cr_assert(progress.id == 4 && text_equal(progress.text, "1.5/3 a b \n"));
    cr_assert_eq(incoming("'method':'notifications/message'").kind, INCOMING_IGNORED);
    assert_fails(mcp_incoming_read(test_arena(), BYTES("{\"id\":1,\"result\":{}}"), &progress),
                 REASON_INVALID_REPLY, "JSON-RPC");
}

Test(mcp_peer, events_are_the_same_however_the_stream_is_cut) {
    Bytes stream = BYTES("\xef\xbb\xbfid: 1\r\nretry: 20\r\ndata:\r\n\r\n: note\ndata: a\rdata:  b\r\revent: "
                         "other\ndata: c\n\n"
                         "event: message\nretry: soon\nid: 2\ndata:d\n\nid: 3\ndata: cut");
    Random random = {1};
    for (int round = 0; round < 200; round++) {
        AUTO_SSE SseReader reader = sse_new();
        const char *events = "";
        for (size_t at = 0, size; at < stream.size; at += size)
            for (Bytes piece = bytes_slice(stream, at, size = 1 + random_below(&random, 9));
                 sse_take(&reader, &piece);)
                events = format("%s[%s]", events, reader.data.data);
        cr_assert_str_eq(events, "[a\n b][d]");
        cr_assert(text_equal(reader.last_id, "2") && reader.retry_ms == 20);
    }
}
