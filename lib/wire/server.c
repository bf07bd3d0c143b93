#include "lib/wire/server.h"

#include <string.h>

const Shape server_reach_shape =
    SHAPE(ServerReach, {TEXT_FIELD("name", ServerReach, name), .required = true},
          {TEXTS_FIELD("shown", ServerReach, shown)}, {TEXTS_FIELD("writable", ServerReach, writable)},
          {TEXTS_FIELD("profiles", ServerReach, profiles)});

const Shape server_call_shape =
    SHAPE(ServerCall, {TEXT_FIELD("tool", ServerCall, tool)}, {HASH_FIELD("pinned", ServerCall, pinned)},
          {JSON_FIELD("arguments", ServerCall, arguments)});

static const Shape answer_shape = SHAPE(
    ServerAnswer, {BOOL_FIELD("sent", ServerAnswer, sent)}, {BOOL_FIELD("answered", ServerAnswer, answered)},
    {INT_FIELD("code", ServerAnswer, code), .min = INT64_MIN},
    {BOOL_FIELD("restarted", ServerAnswer, restarted)}, {BOOL_FIELD("ended", ServerAnswer, ended)});

bool folders_hold(Texts folders, const char *path) {
    for (size_t i = 0; i < folders.count; i++) {
        size_t size = strlen(folders.items[i]);
        if (strncmp(path, folders.items[i], size) == 0 && (!path[size] || path[size] == '/'))
            return true;
    }
    return false;
}

Texts server_writable(Arena *arena, const ServerReach *reach, SandboxMode mode) {
    Texts folders = {0};
    for (size_t i = 0; i < reach->writable.count; i++)
        if (workspace_area(reach->writable.items[i]) == AREA_LOGS || mode_lets_programs_write_output(mode))
            PUSH(arena, &folders, reach->writable.items[i]);
    return folders;
}

const Op *op_on_server(Arena *arena, const Op *op, const LocalServer *server) {
    Op *step = NEW(arena, Op);
    *step = *op;
    step->server = server;
    step->session_id = server->session_id;
    step->network = server->network;
    return step;
}

/* A line of flags, and then the result as it came, so that nobody escapes or parses it twice. */
Bytes server_answer_write(Arena *arena, const ServerAnswer *answer) {
    AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
    buffer_append(&text, json_line(arena, shape_encode(arena, &answer_shape, answer)));
    buffer_append(&text, answer->result);
    return buffer_take(&text, arena);
}

Result server_answer_read(Arena *arena, Bytes text, ServerAnswer *answer) {
    enum { FLAGS_MAX = 256 };
    const char *end =
        text.size ? memchr(text.data, '\n', text.size < FLAGS_MAX ? text.size : FLAGS_MAX) : NULL;
    if (!end)
        return fail(REASON_INVALID_REPLY, "The sandbox's answer is malformed.");
    size_t size = (size_t)(end - text.data) + 1;
    TRY(shape_parse(arena, &answer_shape, bytes_slice(text, 0, size), answer));
    if (size < text.size)
        answer->result = bytes_slice(text, size, text.size);
    return ok();
}
