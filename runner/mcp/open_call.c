#include "runner/mcp/open_call.h"

typedef enum { CALL_NEW, CALL_JOINED, CALL_UNDECIDED } CallState;
static const char *const state_names[] = {"new", "joined", "undecided", NULL};

Result open_call_open(Run *run, Arena *arena, const char *id, Hash request, OpenCall *call) {
    AUTO_ARENA Arena *scratch = arena_new();
    Json *body = json_new_object(scratch), *reply = NULL;
    json_set_text(body, "id", id);
    json_set_hash(body, "requestHash", request);
    json_set_text(body, "askedAt", call->asked_at);
    TRY(run_call(run, scratch, (RemoteCall){"POST", "/open-calls", json_compact(scratch, body)}, &reply));
    int state = name_index(state_names, json_get_text(reply, "state"));
    const char *run_id = json_get_text(reply, "runId"), *op_id = json_get_text(reply, "opId");
    bool named = run_id && op_id && hash_parse(json_get_text(reply, "requestHash"), &call->request);
    if (state < 0 || (state == CALL_JOINED && !named))
        return fail(REASON_INVALID_REPLY, "the gateway did not say whether the call is a new one");
    call->undecided = state == CALL_UNDECIDED;
    if (!call->asked_at)
        call->asked_at = text_copy(arena, json_get_text(reply, "askedAt"));
    if (state != CALL_JOINED)
        return ok();
    call->run_id = text_copy(arena, run_id);
    call->op_id = text_copy(arena, op_id);
    return ok();
}

void open_call_close(Runner *runner, const char *op_id) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *path = text_format(arena, "/v1/open-calls/%s", percent_encode(arena, bytes_of(op_id)));
    ignore(runner_call(runner, arena,
                       &(RemoteCall){"DELETE", path, .once = true, .cancel = &runner->stopping}, NULL));
}
