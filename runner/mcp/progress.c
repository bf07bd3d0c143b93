#include "runner/mcp/progress.h"

#include "runner/ops.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* What a slow client has not taken by then is stale. */
#define UNREAD_MAX ((size_t)(64 * KIB))
enum { LONG_POLL_MS = 20000, PAUSE_MS = 100 };

struct ProgressFeed {
    Runner *runner;
    const char *route;
    Signal *news;
    int64_t sequence; /* of the last chunk that was read */
    Buffer unread;
    HttpCancel cancel;
    TaskGroup task;
};

static bool number_parse(Arena *arena, Bytes text, double *number) {
    Json *value = NULL;
    if (failed(json_parse(arena, text, &value)) || json_type(value) != JSON_NUMBER)
        return false;
    *number = json_double(value);
    return isfinite(*number);
}

bool progress_parse(Arena *arena, Bytes line, ServerProgress *progress) {
    Bytes numbers, done;
    *progress = (ServerProgress){0};
    if (!bytes_split(&line, ' ', &numbers) || !bytes_split(&numbers, '/', &done))
        return false;
    progress->message = line.size > 0 ? text_from(arena, line) : NULL;
    return number_parse(arena, done, &progress->done) &&
           (numbers.size == 0 || number_parse(arena, numbers, &progress->total));
}

/* The op may not have reached the gateway yet, and the gateway may be away: neither ends the feed. */
static void follow(void *context) {
    ProgressFeed *feed = context;
    while (!feed->cancel.cancelled) {
        AUTO_ARENA Arena *arena = arena_new();
        const char *path =
            text_format(arena, "%s?waitMs=%d&after=%" PRId64, feed->route, LONG_POLL_MS, feed->sequence);
        Json *reply = NULL;
        RemoteCall call = {"GET", path, .wait_ms = LONG_POLL_MS, .once = true, .cancel = &feed->cancel};
        ignore(runner_call(feed->runner, arena, &call, &reply));
        const Json *chunks = json_get(reply, "chunks");
        if (feed->unread.size > UNREAD_MAX)
            buffer_clear(&feed->unread);
        for (size_t i = 0; i < json_count(chunks); i++) {
            const Json *chunk = json_at(chunks, i);
            feed->sequence = json_int_or(json_get(chunk, "sequence"), feed->sequence);
            if (text_equal(json_get_text(chunk, "stream"), "stdout"))
                buffer_append(&feed->unread, json_bytes(json_get(chunk, "text")));
        }
        signal_wake_all(feed->news);
        if (json_truth(json_get(reply, "done")))
            return;
        if (json_count(chunks) == 0 && !feed->cancel.cancelled)
            signal_wait(feed->runner->loop, &feed->cancel.signal, PAUSE_MS);
    }
}

ProgressFeed *progress_follow(Arena *arena, const HeldRun *run, const char *op_id, Signal *news) {
    ProgressFeed *feed = NEW(arena, ProgressFeed);
    *feed = (ProgressFeed){
        .runner = run->runner,
        .route = text_format(arena, "/v1/runs/%s%s", run->id, op_route(arena, op_id, "/output")),
        .news = news,
        .unread = buffer_new(BUFFER_ROOMY)};
    task_group_spawn(run->runner->loop, &feed->task, follow, feed);
    return feed;
}

bool progress_take(ProgressFeed *feed, Arena *arena, ServerProgress *progress) {
    for (const char *end;
         feed && feed->unread.size && (end = memchr(feed->unread.data, '\n', feed->unread.size));) {
        size_t size = (size_t)(end - feed->unread.data);
        bool parsed = progress_parse(arena, (Bytes){feed->unread.data, size}, progress);
        buffer_consume(&feed->unread, size + 1);
        if (parsed)
            return true;
    }
    return false;
}

void progress_stop(ProgressFeed *feed) {
    if (!feed)
        return;
    http_cancel(&feed->cancel);
    task_group_wait(feed->runner->loop, &feed->task);
    buffer_free(&feed->unread);
}
