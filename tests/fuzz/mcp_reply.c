/* What an MCP server sends: a stream of events, the messages in them, a list of tools and a tool's result. */
#include "lib/wire/mcp_peer.h"
#include "lib/wire/sse.h"
#include "proxy/mcp_result.h"
#include "tests/fuzz/fuzz.h"

static Bytes events_in(Arena *arena, Bytes input, size_t step) {
    AUTO_SSE SseReader reader = sse_new();
    AUTO_BUFFER Buffer all = buffer_new(BUFFER_ROOMY);
    for (size_t at = 0; at < input.size; at += step)
        for (Bytes piece = bytes_slice(input, at, step); sse_take(&reader, &piece);) {
            buffer_printf(&all, "%s %lld %zu ", reader.last_id, (long long)reader.retry_ms, reader.data.size);
            buffer_append(&all, buffer_bytes(&reader.data));
        }
    return buffer_take(&all, arena);
}

static Result always(void *context, Arena *arena, const McpOutgoing *outgoing, McpIncoming *reply) {
    require(succeeded(json_parse(arena, outgoing->text, &(Json *){NULL})));
    *reply = *(const McpIncoming *)context;
    return ok();
}

static void check_result(Arena *arena, Bytes result, const Redaction *redaction) {
    Scrubber *scrubber = scrubber_new(arena);
    scrubber_add(scrubber, BYTES("hunter2hunter2"));
    Bytes clean;
    Json *tree;
    bool cut;
    if (refused(mcp_result_rewrite(arena, redaction, scrubber, result, 64 * result.size + 4 * KIB, &clean)))
        return;
    require(succeeded(json_parse(arena, clean, &tree)) && !bytes_contains(clean, BYTES("hunter2hunter2")));
    require(succeeded(
        json_parse(arena, json_compact(arena, mcp_result_present(arena, clean, 100, 100, &cut)), &tree)));
    mcp_result_data(arena, clean);
}

static void fuzz(Arena *arena, Bytes input) {
    require(bytes_equal(events_in(arena, input, 1), events_in(arena, input, input.size)));
    McpIncoming incoming;
    if (refused(mcp_incoming_read(arena, input, &incoming)))
        return;
    require(!incoming.answer.data || succeeded(json_parse(arena, incoming.answer, &(Json *){NULL})));
    if (incoming.kind != INCOMING_RESULT && incoming.kind != INCOMING_ERROR)
        return;
    McpPeer peer = {always, &incoming};
    McpToolList list;
    Bytes result;
    bool answered;
    if (refused(mcp_peer_open(arena, &peer)))
        peer.revision = MCP_REVISION;
    for (size_t i = 0, listed = !refused(mcp_peer_list(arena, &peer, &list)); listed && i < list.tools.count;
         i++) {
        const McpListedTool *tool = &list.tools.items[i];
        require(refused(mcp_check_pin(&list, tool->name, tool->pin)) == (tool->flaw != NULL));
    }
    if (refused(mcp_peer_call(arena, &peer, "a", json_new_object(arena), &result, &answered)))
        return;
    check_result(arena, result, &(Redaction){.patterns = 7});
    check_result(arena, result, &(Redaction){.keep = TEXTS("/a"), .mask = TEXTS("/a/b")});
}
