/* An array of a definition, an input and the vendor's reply, which is text if it is a string. No input may
 * move a call off its tool's origin or break a header. */
#include "proxy/call.h"
#include "proxy/reply.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static Result prepare(Arena *arena, const Tool *tool, const Json *given, Call *call) {
    if (!tool->profile)
        return call_from_input(arena, tool, given, "id", call);
    Json *request = json_new_object(arena);
    json_set_text(request, "op", "http_request");
    json_set(request, "args", given);
    Op op;
    TRY(op_decode(arena, request, &op));
    if (op.reference || !op.tool)
        return fail_plainly(REASON_INVALID_REQUEST);
    return call_from_profile(arena, tool, &op, call);
}

static void read_reply(Arena *arena, const Call *call, int status, const Json *given) {
    const char *text = json_text(given);
    Scrubber *scrubber = scrubber_new(arena);
    VendorReply reply = {0};
    reply_read_head(arena, call, scrubber, status, (HttpHeaders){0}, &reply);
    refused(reply_read_body(arena, call, scrubber, text ? "text/xml" : "application/json",
                            text ? bytes_of(text) : json_compact(arena, given), MIB, &reply));
    Json *again;
    require(utf8_valid(json_compact(arena, reply_encode(arena, call, &reply))));
    require(reply.form != BODY_JSON || succeeded(json_parse(arena, reply.content, &again)));
}

static void fuzz(Arena *arena, Bytes input) {
    Json *parts;
    Tool tool;
    Call call = {0};
    if (refused(json_parse(arena, input, &parts)) || json_count(parts) != 3 ||
        refused(tool_decode(arena, json_at(parts, 0), &tool, NULL)) ||
        refused(prepare(arena, &tool, json_at(parts, 1), &call)))
        return;
    Url sent;
    require(succeeded(url_parse(arena, url_text(arena, &call.url), &sent)));
    require(text_equal(sent.origin, tool.base.origin));
    for (size_t i = 0; i < call.headers.count; i++)
        require(!strpbrk(call.headers.items[i].value, "\r\n"));
    read_reply(arena, &call, 200, json_at(parts, 2));
    read_reply(arena, &call, 429, json_at(parts, 2));
}
