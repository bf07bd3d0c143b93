/* A running program's output, passed to whoever watches as whole characters, and after the redactor. */
#include "lib/store/live_output.h"

#include "gateway/ops/attempt.h"
#include "gateway/ops/record.h"
#include "lib/base/log.h"
#include "lib/store/hints.h"
#include "proxy/redact.h"

#include <string.h>

/* A pattern never spans lines, so the redactor is given whole ones; a line longer than this goes in parts. */
#define HELD_LINE_MAX ((size_t)(64 * KIB))

static void send_front(Permit *permit, int64_t number, LiveStream stream, size_t size) {
    if (size == 0)
        return;
    AUTO_ARENA Arena *arena = arena_new();
    const AttemptKey *key = &permit->terms.key;
    Bytes piece = bytes_copy(arena, bytes_slice(buffer_bytes(&permit->unsent[stream]), 0, size));
    buffer_consume(&permit->unsent[stream], size);
    piece = redact_text(arena, permit->terms.publication->manifest.redact_patterns, piece);
    AUTO_TX Tx *tx = tx_begin(permit->gateway->db, arena, key->org);
    tx_set(tx, "synchronous_commit", "off");
    live_output_append(tx, (LiveSource){key->run_id, key->op_id, key->attempt, number},
                       stream == LIVE_STDOUT ? "stdout" : "stderr", utf8_repair(arena, piece));
    hint_on_commit(tx, op_topic(arena, key->org, key->run_id, key->op_id));
    log_failure(tx_commit(tx), "keeping live output");
}

static void pass_on(Permit *permit, int64_t number, LiveStream stream, Bytes piece) {
    if (piece.size == 0)
        return;
    buffer_append(&permit->unsent[stream], piece);
    Bytes unsent = buffer_bytes(&permit->unsent[stream]);
    size_t size = utf8_whole_prefix(unsent);
    if (permit->terms.publication->manifest.redact_patterns != 0) {
        const char *newline = memrchr(unsent.data, '\n', unsent.size);
        if (newline || unsent.size < HELD_LINE_MAX)
            size = newline ? (size_t)(newline - unsent.data) + 1 : 0;
    }
    send_front(permit, number, stream, size);
}

void permit_output(Permit *permit, int64_t number, Bytes output, Bytes errors) {
    if (permit->standing.reason == REASON_REVOKED || (number > 0 && number <= permit->last_piece))
        return;
    permit->last_piece = number;
    pass_on(permit, number, LIVE_STDOUT, output);
    pass_on(permit, number, LIVE_STDERR, errors);
}

void live_finish(Permit *permit) {
    if (permit->standing.reason == REASON_REVOKED)
        return;
    send_front(permit, 0, LIVE_STDOUT, permit->unsent[LIVE_STDOUT].size);
    send_front(permit, 0, LIVE_STDERR, permit->unsent[LIVE_STDERR].size);
}
