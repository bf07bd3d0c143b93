#include "lib/wire/json_reader.h"
#include "lib/wire/mcp_peer.h"

#include <string.h>

enum {
    WORDS_MAX = 4096,
    NAME_SIZE_MAX = 64,
    ID_SIZE_MAX = 1024,
    NUMBER_SIZE_MAX = 32,
    NO_SUCH_METHOD = -32601
};

bool mcp_members(Bytes object, Texts names, Bytes *members) {
    for (size_t i = 0; i < names.count; i++)
        members[i] = (Bytes){0};
    JsonReader reader = json_reader(object, JSON_GIVEN_DEPTH_MAX);
    reader.lenient = true;
    JsonToken root, key, value;
    if (!object.data || !json_read_value(&reader, &root) || root.type != JSON_OBJECT)
        return false;
    AUTO_BUFFER Buffer scratch = buffer_new(NAME_SIZE_MAX);
    while (json_read_member(&reader, &root, &key) && json_read_value(&reader, &value)) {
        Bytes name = json_token_text(&key, &scratch), text = json_read_rest(&reader, &value);
        for (size_t i = 0; i < names.count && !scratch.overflowed; i++)
            if (bytes_is(name, names.items[i]))
                members[i] = text;
        scratch.overflowed = false;
    }
    return succeeded(json_read_end(&reader));
}

Bytes mcp_string(Arena *arena, Bytes json, size_t most) {
    JsonReader reader = json_reader(json, 1);
    reader.lenient = true;
    JsonToken token;
    if (!bytes_starts_with(json, "\"") || !json_read_value(&reader, &token))
        return (Bytes){0};
    if (most < token.text.size)
        return json_token_start(arena, token, most);
    AUTO_BUFFER Buffer scratch = buffer_new(BUFFER_ROOMY);
    Bytes text = json_token_text(&token, &scratch);
    return text.data == scratch.data ? buffer_take(&scratch, arena) : bytes_copy(arena, text);
}

static const Json *number_of(Arena *arena, Bytes json) {
    Json *value;
    bool read = json.data && json.size <= NUMBER_SIZE_MAX && succeeded(json_parse(arena, json, &value));
    return read && value->type == JSON_NUMBER ? value : NULL;
}

/* Some servers give a number back as a string. */
static int64_t id_of(Arena *arena, Bytes json) {
    Bytes quoted = mcp_string(arena, json, NUMBER_SIZE_MAX);
    return json_int_or(number_of(arena, quoted.data ? quoted : json), 0);
}

static const char *words_of(Arena *arena, Bytes json) {
    char *words = text_from(arena, json.data ? json : BYTES(""));
    for (size_t i = 0; i < json.size; i++)
        if ((unsigned char)words[i] < ' ' || words[i] == '\x7f')
            words[i] = ' ';
    return words;
}

static void read_progress(Arena *arena, Bytes params, McpIncoming *incoming) {
    enum { TOKEN, PROGRESS, TOTAL, MESSAGE, MEMBERS };
    Bytes members[MEMBERS] = {0};
    if (!mcp_members(params, TEXTS("progressToken", "progress", "total", "message"), members))
        return;
    const Json *done = number_of(arena, members[PROGRESS]), *total = number_of(arena, members[TOTAL]);
    if (!done)
        return;
    const char *words = words_of(arena, mcp_string(arena, members[MESSAGE], WORDS_MAX));
    *incoming = (McpIncoming){.kind = INCOMING_PROGRESS,
                              .id = id_of(arena, members[TOKEN]),
                              .text = text_format(arena, "%s%s%s%s%s\n", done->text.data, total ? "/" : "",
                                                  total ? total->text.data : "", *words ? " " : "", words)};
}

static Result read_request(Arena *arena, Bytes method, Bytes id_text, McpIncoming *incoming) {
    Json *id, *answer = JSON_OF(arena, {"jsonrpc", "2.0"});
    if (id_text.size > ID_SIZE_MAX || failed(json_parse(arena, id_text, &id)) ||
        (id->type != JSON_STRING && id->type != JSON_NUMBER))
        return fail(REASON_INVALID_REPLY, "The MCP server sent a request without a usable id.");
    json_set(answer, "id", id);
    if (bytes_is(method, "ping")) {
        json_set_object(answer, "result");
    } else {
        Json *error = json_set_object(answer, "error");
        json_set_int(error, "code", NO_SUCH_METHOD);
        json_set_text(error, "message", "This client declares no capabilities.");
    }
    *incoming = (McpIncoming){.kind = INCOMING_REQUEST, .answer = json_compact(arena, answer)};
    return ok();
}

static bool read_error(Arena *arena, Bytes error, McpIncoming *incoming) {
    enum { CODE, MESSAGE, DATA, MEMBERS };
    Bytes members[MEMBERS] = {0};
    if (!mcp_members(error, TEXTS("code", "message", "data"), members) ||
        !json_to_int(number_of(arena, members[CODE]), &incoming->code))
        return false;
    incoming->kind = INCOMING_ERROR;
    incoming->text = words_of(arena, mcp_string(arena, members[MESSAGE], WORDS_MAX));
    incoming->data = members[DATA];
    return true;
}

Result mcp_incoming_read(Arena *arena, Bytes text, McpIncoming *incoming) {
    enum { VERSION, ID, METHOD, PARAMS, RESULT, ERROR, MEMBERS };
    Bytes members[MEMBERS] = {0};
    *incoming = (McpIncoming){0};
    if (!mcp_members(text, TEXTS("jsonrpc", "id", "method", "params", "result", "error"), members) ||
        !bytes_is(members[VERSION], "\"2.0\""))
        return fail(REASON_INVALID_REPLY, "The MCP server sent something that is not a JSON-RPC message.");
    Bytes method = mcp_string(arena, members[METHOD], NAME_SIZE_MAX);
    if (method.data && members[ID].data && !bytes_is(members[ID], "null"))
        return read_request(arena, method, members[ID], incoming);
    if (bytes_is(method, "notifications/progress"))
        read_progress(arena, members[PARAMS], incoming);
    if (bytes_is(method, "notifications/tools/list_changed"))
        incoming->kind = INCOMING_LIST_CHANGED;
    if (method.data)
        return ok();
    incoming->id = id_of(arena, members[ID]);
    if (read_error(arena, members[ERROR], incoming))
        return ok();
    if (!bytes_starts_with(members[RESULT], "{"))
        return fail(REASON_INVALID_REPLY, "The MCP server sent a reply with neither a result nor an error.");
    incoming->kind = INCOMING_RESULT;
    incoming->result = members[RESULT];
    Bytes round[3] = {0};
    mcp_members(incoming->result, TEXTS("resultType", "inputRequests", "requestState"), round);
    incoming->result_type = round[0];
    incoming->input_requests = round[1];
    incoming->request_state = round[2];
    return ok();
}

bool mcp_incoming_answers(const McpIncoming *incoming, int64_t id) {
    return (incoming->kind == INCOMING_RESULT && incoming->id == id) ||
           (incoming->kind == INCOMING_ERROR && (incoming->id == id || incoming->id == 0));
}
