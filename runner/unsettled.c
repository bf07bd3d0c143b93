#include "runner/unsettled.h"

typedef struct {
    Arena *arena;
    const char *id;
    const char *run_id;
    Hash request;
} UnsettledOp;

bool unsettled_any(const Unsettled *unsettled) {
    return unsettled->by_id && map_count(unsettled->by_id) > 0;
}

static void forget(Unsettled *unsettled, const char *id) {
    UnsettledOp *entry = map_remove(unsettled->by_id, bytes_of(id));
    if (!entry)
        return;
    if (map_get(unsettled->by_request, hash_bytes(&entry->request)) == entry)
        map_remove(unsettled->by_request, hash_bytes(&entry->request));
    arena_free(entry->arena);
}

void unsettled_add(Unsettled *unsettled, const Op *op, const Json *result) {
    if (!unsettled->by_id)
        *unsettled = (Unsettled){map_new(), map_new()};
    const char *id = json_get_text(result, "id");
    if (map_get(unsettled->by_id, bytes_of(id)))
        return;
    Arena *arena = arena_new();
    UnsettledOp *entry = NEW(arena, UnsettledOp);
    *entry = (UnsettledOp){arena, text_copy(arena, id), text_copy(arena, json_get_text(result, "runId")),
                           op_request_hash(op)};
    map_put(unsettled->by_id, bytes_of(entry->id), entry);
    map_put(unsettled->by_request, hash_bytes(&entry->request), entry);
}

static const UnsettledOp *repeated(const Unsettled *unsettled, const Op *op) {
    if (!op || !unsettled_any(unsettled))
        return NULL;
    Hash request = op_request_hash(op);
    const UnsettledOp *entry = op->id ? map_get(unsettled->by_id, bytes_of(op->id))
                                      : map_get(unsettled->by_request, hash_bytes(&request));
    return entry && hash_equal(entry->request, request) ? entry : NULL;
}

Json *unsettled_submit(Unsettled *unsettled, Run *run, Arena *arena, const Submission *submission,
                       const Op *op) {
    const UnsettledOp *entry = repeated(unsettled, op);
    if (!entry)
        return op_submit(run, arena, submission);
    Submission again = *submission;
    again.id = text_copy(arena, entry->id);
    again.in_doubt = true;
    Json *result = NULL;
    if (!text_equal(entry->run_id, run->id)) {
        Run left = {.runner = run->runner, .id = text_copy(arena, entry->run_id)};
        result = op_follow(&left, arena, again.id, submission->until);
        if (!result) /* it never arrived there, and now it cannot */
            forget(unsettled, again.id);
    }
    if (!result)
        result = op_submit(run, arena, &again);
    if (op_status_final(result_status(result)))
        forget(unsettled, again.id);
    return result;
}

bool unsettled_report(const Unsettled *unsettled, Runner *runner) {
    bool settled = true;
    for (MapCursor at = {0}; unsettled->by_id && map_next(unsettled->by_id, &at);) {
        const UnsettledOp *entry = at.value;
        AUTO_ARENA Arena *arena = arena_new();
        Json *result =
            op_follow(&(Run){.runner = runner, .id = entry->run_id}, arena, entry->id, UNTIL_TAKEN);
        notice("op %s of run %s, which was pending, %s%s", entry->id, entry->run_id,
               result ? "is now: " : "has not reached the gateway",
               result ? json_get_text(result, "status") : "");
        settled &= !result || op_status_final(result_status(result));
    }
    return settled;
}

void unsettled_free(Unsettled *unsettled) {
    for (MapCursor at = {0}; unsettled->by_id && map_next(unsettled->by_id, &at);)
        arena_free(((UnsettledOp *)at.value)->arena);
    map_free(unsettled->by_id);
    map_free(unsettled->by_request);
    *unsettled = (Unsettled){0};
}
