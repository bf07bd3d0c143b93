#include "gateway/drivers/drivers.h"

#include "gateway/dispatch/dispatch.h"
#include "proxy/redact.h"

const Executor sandbox_executor = {
    .execute = sandbox_execute, .check_room = sandbox_check_room, .must_wait = sandbox_must_wait};

const Driver *driver_for(OpKind kind) {
    static const Driver plain = {.executor = &sandbox_executor};
    static const Driver *const drivers[OP_KIND_COUNT] = {
        [OP_ARTIFACT_READ] = &artifact_read_driver, [OP_ARTIFACT_WRITE] = &artifact_write_driver,
        [OP_EXEC_ARGV] = &exec_argv_driver,         [OP_TOOL_CALL] = &tool_call_driver,
        [OP_HTTP_REQUEST] = &http_request_driver,   [OP_BROWSER_STEP] = &browser_step_driver,
        [OP_EXEC_CODE] = &exec_code_driver,         [OP_SESSION_STEP] = &session_step_driver,
        [OP_ARTIFACT_EDIT] = &artifact_edit_driver,
    };
    return drivers[kind] ? drivers[kind] : &plain;
}

void redact_members(Arena *arena, uint32_t patterns, Json *result, Texts names) {
    for (size_t i = 0; i < names.count; i++) {
        Bytes text = json_bytes(json_get(result, names.items[i]));
        if (text.data)
            json_set_bytes(result, names.items[i], redact_text(arena, patterns, text));
    }
}
