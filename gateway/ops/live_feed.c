#include "gateway/ops/live_feed.h"

#include "gateway/ops/transition.h"
#include "lib/base/log.h"
#include "lib/store/hints.h"
#include "proxy/call.h"

#include <string.h>

/* A pattern never spans lines, so the redactor is given whole ones; a line longer than this goes in parts. */
#define HELD_LINE_MAX ((size_t)(64 * KIB))

typedef enum { LIVE_STDOUT, LIVE_STDERR } LiveStream;

LiveFeed live_feed_new(Db *db, const PermitTerms *terms) {
    return (LiveFeed){
        .db = db, .terms = terms, .unsent = {buffer_new(BUFFER_ROOMY), buffer_new(BUFFER_ROOMY)}};
}

void live_feed_free(LiveFeed *feed) {
    for (size_t i = 0; i < COUNT(feed->unsent); i++)
        buffer_free(&feed->unsent[i]);
}

/* A local MCP server's progress, which is in whole lines, is redacted as its tool's results are. */
static Bytes redact_progress(Arena *arena, const Tool *tool, Bytes lines) {
    if (!redaction_names_fields(&tool->redact))
        return redact_text(arena, tool->redact.patterns, lines);
    AUTO_BUFFER Buffer clean = buffer_new(BUFFER_ROOMY);
    for (Bytes line; lines.size && bytes_split(&lines, '\n', &line);)
        buffer_printf(&clean, "%s\n", text_before(arena, text_from(arena, line), " "));
    return buffer_take(&clean, arena);
}

static void send_front(LiveFeed *feed, int64_t number, LiveStream stream, size_t size) {
    if (size == 0)
        return;
    AUTO_ARENA Arena *arena = arena_new();
    const AttemptKey *key = &feed->terms->key;
    Bytes piece = bytes_copy(arena, bytes_slice(buffer_bytes(&feed->unsent[stream]), 0, size));
    buffer_consume(&feed->unsent[stream], size);
    piece = feed->terms->op->server
                ? redact_progress(arena, feed->terms->call->tool, piece)
                : redact_text(arena, feed->terms->publication->manifest.redact_patterns, piece);
    AUTO_TX Tx *tx = tx_begin(feed->db, arena, key->org);
    tx_set(tx, "synchronous_commit", "off");
    live_output_append(tx, (LiveSource){key->run_id, key->op_id, key->attempt, number},
                       stream == LIVE_STDOUT ? "stdout" : "stderr", utf8_repair(arena, piece));
    hint_on_commit(tx, op_topic(arena, key->org, key->run_id, key->op_id));
    log_failure(tx_commit(tx), "keeping live output");
}

static void pass_on(LiveFeed *feed, int64_t number, LiveStream stream, Bytes piece) {
    if (piece.size == 0)
        return;
    buffer_append(&feed->unsent[stream], piece);
    Bytes unsent = buffer_bytes(&feed->unsent[stream]);
    size_t size = utf8_whole_prefix(unsent);
    if (feed->terms->publication->manifest.redact_patterns != 0 || feed->terms->op->server) {
        const char *newline = memrchr(unsent.data, '\n', unsent.size);
        if (newline || unsent.size < HELD_LINE_MAX)
            size = newline ? (size_t)(newline - unsent.data) + 1 : 0;
    }
    send_front(feed, number, stream, size);
}

void live_feed_add(LiveFeed *feed, int64_t number, Bytes output, Bytes errors) {
    if (number > 0 && number <= feed->last_piece)
        return;
    feed->last_piece = number;
    pass_on(feed, number, LIVE_STDOUT, output);
    pass_on(feed, number, LIVE_STDERR, errors);
}

void live_feed_flush(LiveFeed *feed) {
    for (LiveStream stream = LIVE_STDOUT; stream <= LIVE_STDERR; stream++)
        send_front(feed, 0, stream, feed->unsent[stream].size);
}
