#include "gateway/approvals/telling.h"

#include "gateway/approvals/model_call.h"
#include "gateway/auth/publications.h"
#include "gateway/frame/claims.h"
#include "lib/base/clock.h"
#include "lib/base/map.h"

#define TOLD_MAX (4 * MIB)
#define QUOTED_MAX 200
#define TURN_MS 5

static const Shape column_shape = DOCUMENT("ReadableColumn", HAS(TEXT, "label"), MAY_HAVE(BOOL, "numeric"));
static const Shape outline_shape =
    DOCUMENT("ReadableField", HAS(TEXT, "label"), MAY_HAVE(TEXT, "value"),
             MAY_HAVE(OBJECTS, "fields", .shape = &outline_shape),
             MAY_HAVE(OBJECTS, "columns", .shape = &column_shape), MAY_HAVE(OBJECTS, "rows"));
const Shape readable_shape =
    DOCUMENT("Readable", HAS(TEXT, "sentence"), HAS(OBJECTS, "totals", .shape = &outline_shape),
             HAS(OBJECTS, "fields", .shape = &outline_shape), MAY_HAVE(BOOL, "truncated"));

typedef struct {
    Arena *arena;
    const Driver *driver;
    const Op *op;
    const Tool *tool;
    const Outgoing *outgoing;
    Json **readable;
} Rendering;

static void render(void *context) {
    const Rendering *job = context;
    *job->readable = readable_request(job->arena, job->driver, job->op, job->tool, job->outgoing);
}

Result readable_claimed(const Request *request, Arena *arena, const Op *op, size_t size, const Tool *tool,
                        const Outgoing *outgoing, Json **readable) {
    size += outgoing ? outgoing->body.size : 0;
    TRY(claim_more(request->claim, 2 * size));
    claim_work(request->claim, size, render,
               &(Rendering){arena, request->gateway->driver_for(op->kind), op, tool, outgoing, readable});
    return ok();
}

Result op_readable(Request *request, Arena *arena, const Run *run, const OpRecord *op, Json **readable) {
    *readable = NULL;
    if (!op->request.data || (op->request.size > TOLD_MAX && op->part != PART_MODEL_CALL))
        return ok();
    Op decoded;
    Result parsed = op_parse_claimed(request->claim, arena, op->request, &decoded);
    if (failed(parsed))
        return failure_is_crowding(parsed) ? parsed : ok();
    if (op->part == PART_MODEL_CALL)
        TRY(model_call_readable(request, arena, run->org, op, &decoded, readable));
    if (*readable || op->request.size > TOLD_MAX)
        return ok();
    const Publication *publication = NULL;
    TRY(publication_on_record(request->gateway, arena, run->org, run->manifest_hash, &publication));
    return readable_claimed(request, arena, &decoded, op->request.size,
                            publication_tool(publication, &decoded), NULL, readable);
}

/* For a request that is not a valid op: what could be made out of it. */
static const char *quoted_request(Arena *arena, Bytes request) {
    Json *json = NULL;
    bool named = request.size <= TOLD_WITH_PAGE_MAX &&
                 succeeded(json_parse_shallow(arena, request, 1, &json)) && json_get_text(json, "op") &&
                 json_get(json, "args");
    Bytes whole = named ? bytes_of(text_format(arena, "%s %s", json_get_text(json, "op"),
                                               json_compact(arena, json_get(json, "args")).data))
                        : request;
    Bytes start = bytes_slice(whole, 0, QUOTED_MAX);
    return text_format(arena, "Ask for %s%s",
                       text_printable(arena, bytes_slice(start, 0, utf8_whole_prefix(start))),
                       whole.size > QUOTED_MAX ? "\u2026" : "");
}

static Result add_sentence(Request *request, const Run *run, OpRecord op, Json *row) {
    if (op.sentence) {
        json_set_text(row, "sentence", op.sentence);
        return ok();
    }
    AUTO_ARENA Arena *arena = arena_new();
    if (!op.request.data && op.request_size > 0 && op.request_size <= TOLD_MAX) {
        TRY(claim_more(request->claim, (size_t)op.request_size));
        TRY(op_get(request->db, arena, run->org, run->id, op.id, WITH_REQUEST, &op));
    }
    Json *readable = NULL;
    TRY(op_readable(request, arena, run, &op, &readable));
    if (readable)
        json_set_text(row, "sentence", json_get_text(readable, "sentence"));
    else if (op.request.size > 0)
        json_set_text(row, "sentence", quoted_request(arena, op.request));
    return ok();
}

void telling_take_turns(Gateway *gateway, int64_t *turn_began) {
    if (monotonic_ms() - *turn_began < TURN_MS)
        return;
    task_yield(gateway->loop);
    *turn_began = monotonic_ms();
}

Result ops_add_sentences(Request *request, const Run *run, OpRecords ops, Json *rows) {
    Json *details = json_new_object(rows->arena), *sensitive = json_set_array(details, "opIds");
    for (const OpRecord *op = ops.items; op < ops.items + ops.count; op++)
        if (op->sensitive && op->request_size > 0 && request_may_read(request, true))
            json_append(sensitive, json_new_text(rows->arena, op->id));
    if (sensitive->count > 0)
        TRY(request_begin_read(request, run, true, (Event){"capability.viewed", .details = details}));
    size_t claimed = claim_size(request->claim);
    int64_t turn_began = monotonic_ms();
    for (size_t i = 0; i < ops.count; i++) {
        telling_take_turns(request->gateway, &turn_began);
        if (request_may_read(request, ops.items[i].sensitive))
            TRY(add_sentence(request, run, ops.items[i], json_at(rows, i)));
        claim_set(request->claim, claimed);
    }
    return ok();
}

Result artifacts_add_versions(Request *request, const char *run_id, Json *artifacts) {
    AUTO_ARENA Arena *arena = arena_new();
    Texts paths = {0};
    for (size_t i = 0; i < json_count(artifacts); i++)
        if (json_get(json_at(artifacts, i), "path"))
            PUSH(arena, &paths, json_get_text(json_at(artifacts, i), "path"));
    if (paths.count == 0)
        return ok();
    AUTO_TX Tx *tx = tx_begin(request->db, arena, request->org);
    WorkspaceFiles files;
    Run run;
    TRY(run_find(tx, run_id, &run)); /* only now, so that no artifact is newer than its workspace */
    TRY(workspace_files_find(tx, run_id, run.workspace.version, VIEW_WHOLE, paths, &files));
    Map *newest = map_new_in(arena);
    for (size_t i = 0; i < files.count; i++)
        map_put(newest, bytes_of(files.items[i].entry.path), &files.items[i].entry);
    for (size_t i = 0; i < json_count(artifacts); i++) {
        Json *artifact = json_at(artifacts, i);
        const char *path = json_get_text(artifact, "path"), *hash = json_get_text(artifact, "contentHash");
        const WorkspaceEntry *entry = path ? map_get(newest, bytes_of(path)) : NULL;
        if (entry)
            json_set_text(artifact, "version",
                          text_equal(hash_text(entry->content_hash).text, hash) ? "current" : "replaced");
        else if (path)
            json_set_text(artifact, "version", "removed");
    }
    return ok();
}
