#include "runner/mcp/preview.h"

#include "lib/base/clock.h"
#include "runner/mcp/excerpt.h"
#include "runner/ops.h"

#define PATIENCE_MS (2 * SECOND_MS)

static const char *const stream_names[] = {"stdout", "stderr", NULL};

typedef struct {
    Preview *preview;
    Runner *runner;
    const char *route;
    int64_t room; /* of each stream */
    HttpCancel cancel;
    bool done;
    Signal ended;
} Fetch;

static void preview_free(void *context) {
    Preview *preview = context;
    for (size_t i = 0; i < COUNT(preview->streams); i++)
        buffer_free(&preview->streams[i]);
}

Preview *preview_new(Arena *arena) {
    Preview *preview = NEW(arena, Preview);
    *preview = (Preview){.streams = {buffer_new(BUFFER_ROOMY), buffer_new(BUFFER_ROOMY)}};
    arena_defer(arena, preview_free, preview);
    return preview;
}

/* False if the chunk is not new, as when two requests wait for one call. */
static bool chunk_add(Preview *preview, const Json *chunk, int64_t room) {
    int64_t sequence = json_int_or(json_get(chunk, "sequence"), 0);
    int index = name_index(stream_names, json_get_text(chunk, "stream"));
    if (sequence <= preview->sequence || index < 0)
        return false;
    preview->sequence = sequence;
    Buffer *stream = &preview->streams[index];
    buffer_append(stream, json_bytes(json_get(chunk, "text")));
    buffer_consume(stream, stream->size - excerpt_tail(buffer_bytes(stream), room).size);
    return true;
}

static void fetch_chunks(void *context) {
    Fetch *fetch = context;
    for (bool more = true; more;) {
        AUTO_ARENA Arena *arena = arena_new();
        const char *path =
            text_format(arena, "%s?waitMs=0&after=%lld", fetch->route, (long long)fetch->preview->sequence);
        Json *reply = NULL;
        ignore(runner_call(fetch->runner, arena,
                           &(RemoteCall){"GET", path, .once = true, .cancel = &fetch->cancel}, &reply));
        const Json *chunks = json_get(reply, "chunks");
        more = false;
        for (size_t i = 0; i < json_count(chunks); i++)
            more |= chunk_add(fetch->preview, json_at(chunks, i), fetch->room);
    }
    fetch->done = true;
    signal_wake_all(&fetch->ended);
}

Json *preview_update(Preview *preview, const HeldRun *run, Arena *arena, const char *op_id, int64_t room) {
    Fetch fetch = {preview, run->runner,
                   text_format(arena, "/v1/runs/%s%s", run->id, op_route(arena, op_id, "/output")), room / 2};
    Loop *loop = run->runner->loop;
    TaskGroup fetching = {0};
    task_group_spawn(loop, &fetching, fetch_chunks, &fetch);
    if (!fetch.done)
        signal_wait(loop, &fetch.ended, PATIENCE_MS);
    http_cancel(&fetch.cancel);
    task_group_wait(loop, &fetching);
    Json *shown = json_new_object(arena);
    for (size_t i = 0; i < COUNT(preview->streams); i++)
        if (preview->streams[i].size > 0)
            json_set_bytes(shown, stream_names[i], buffer_bytes(&preview->streams[i]));
    return json_count(shown) > 0 ? shown : NULL;
}
