#include "runner/fetching.h"

#include "lib/base/file.h"
#include "lib/base/map.h"

enum { REQUESTS_AT_ONCE = 8, BATCHED_FILE_MAX = 32 * KIB, BATCH_BYTES = MIB, BATCH_FILES = 500 };

/* The files of one request, by index. */
typedef struct {
    LIST(size_t) members;
    int64_t bytes;
} FetchBatch;

typedef struct {
    Run *run;
    Outputs outputs;
    ArrivalStep *step;
    void *context;
    LIST(FetchBatch *) batches;
} Fetching;

Result arrival_write(const Arrival *arrival, int fd) {
    return arrival->content.data
               ? in_context(fd_write_all(fd, arrival->content), "output/%s", arrival->output->path)
               : output_fetch(arrival->run, arrival->output, fd);
}

/* The gateway leaves out a file that it has something to say about, which is then downloaded alone. */
static Result batch_read(const Fetching *fetching, const FetchBatch *batch, Arena *arena, Map *contents) {
    Json *body = json_new_object(arena), *paths = json_set_array(body, "paths"), *reply = NULL;
    for (size_t i = 0; i < batch->members.count; i++) {
        const Output *output = &fetching->outputs.items[batch->members.items[i]];
        json_append(paths, json_new_text(arena, text_format(arena, "output/%s", output->path)));
    }
    Result read = run_call(fetching->run, arena,
                           (RemoteCall){"POST", "/files/content", json_compact(arena, body)}, &reply);
    if (read.reason == REASON_TOO_LARGE) /* for a gateway with low limits, each goes alone */
        return ok();
    TRY(in_context(read, "cannot download the files"));
    const Json *files = json_get(reply, "files");
    for (size_t i = 0; i < json_count(files); i++) {
        const Json *file = json_at(files, i);
        Bytes path = json_bytes(json_get(file, "path")),
              encoded = json_bytes(json_get(file, "contentBase64"));
        Bytes *content = NEW(arena, Bytes);
        if (!path.data || !encoded.data || !base64_decode(arena, encoded, content))
            return fail(REASON_INVALID_REPLY, "the gateway sent a file without its path or content");
        map_put(contents, path, content);
    }
    return ok();
}

static Result batch_fetch(void *context, size_t number) {
    const Fetching *fetching = context;
    const FetchBatch *batch = fetching->batches.items[number];
    AUTO_ARENA Arena *arena = arena_new();
    Map *contents = map_new_in(arena);
    if (batch->members.count > 1)
        TRY(batch_read(fetching, batch, arena, contents));
    for (size_t i = 0; i < batch->members.count; i++) {
        size_t index = batch->members.items[i];
        Arrival arrival = {fetching->run, &fetching->outputs.items[index]};
        const Bytes *content =
            map_get(contents, bytes_of(text_format(arena, "output/%s", arrival.output->path)));
        if (content && hash_equal(hash_of(*content), arrival.output->version.hash))
            arrival.content = content->data ? *content : BYTES("");
        TRY(fetching->step(fetching->context, index, &arrival));
    }
    return ok();
}

Result fetch_each(Run *run, Outputs outputs, ArrivalStep *step, void *context) {
    AUTO_ARENA Arena *arena = arena_new();
    Fetching fetching = {run, outputs, step, context};
    FetchBatch *filling = NULL;
    for (size_t i = 0; i < outputs.count; i++) {
        const Version *version = &outputs.items[i].version;
        if (!version_is(version, ENTRY_FILE))
            continue;
        bool small = version->size <= BATCHED_FILE_MAX;
        FetchBatch *batch = small ? filling : NULL;
        if (!batch || batch->members.count == BATCH_FILES || batch->bytes >= BATCH_BYTES) {
            batch = NEW(arena, FetchBatch);
            PUSH(arena, &fetching.batches, batch);
        }
        PUSH(arena, &batch->members, i);
        batch->bytes += version->size;
        filling = small ? batch : filling;
    }
    return task_for_each(run->runner->loop, fetching.batches.count, REQUESTS_AT_ONCE, batch_fetch, &fetching);
}
