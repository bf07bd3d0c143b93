#include "lib/ledger/export.h"

#include "lib/wire/event.h"

#include <stdio.h>
#include <string.h>

#define LINE_MAX_BYTES ((size_t)(64 * MIB))
#define EVENT_START "{\"position\":"

void export_write_header(Buffer *out, const char *org, int64_t size) {
    buffer_append_text(out, "{\"ledger\":");
    buffer_append_quoted(out, bytes_of(org));
    buffer_printf(out, ",\"version\":1,\"size\":%ld}\n", size);
}

void export_write_leaves(Buffer *out, int64_t from, Bytes hashes) {
    AUTO_ARENA Arena *arena = arena_new();
    buffer_printf(out, "{\"leaves\":\"%s\",\"from\":%ld}\n", base64_encode(arena, hashes), from);
}

void export_write_event(Buffer *out, int64_t position, Bytes encoded) {
    event_write(out, position, encoded);
    buffer_append_byte(out, '\n');
}

void export_write_checkpoint(Buffer *out, Bytes note) {
    buffer_append_text(out, "{\"checkpoint\":");
    buffer_append_quoted(out, note);
    buffer_append_text(out, "}\n");
}

struct Verifier {
    Arena *arena;
    PublicKeys trusted;
    Checkpoints kept;
    Buffer partial; /* a line that has not ended yet */
    int64_t lines;
    int64_t promised; /* by the header */
    char origin[256];
    int64_t epoch_began; /* the position that declared it */
    Frontier tree;
    int64_t leaves_from, leaves_count;
    Hash leaves[EXPORT_LEAVES_MAX];
    int64_t foreign_size; /* of the last checkpoint that no trusted key signed */
    Verified verified;
};

static void release_partial(void *buffer) {
    buffer_free(buffer);
}

Verifier *verifier_new(Arena *arena, PublicKeys trusted, Checkpoints kept) {
    Verifier *verifier = NEW(arena, Verifier);
    verifier->arena = arena;
    verifier->trusted = trusted;
    verifier->kept = kept;
    verifier->partial = buffer_new(LINE_MAX_BYTES);
    verifier->foreign_size = -1;
    verifier->verified.last.size = -1;
    arena_defer(arena, release_partial, &verifier->partial);
    return verifier;
}

static Result missing(int64_t first, int64_t last) {
    if (first == last)
        return fail(REASON_LEDGER_INVALID, "the event at position %ld is missing", first);
    return fail(REASON_LEDGER_INVALID, "the events at positions %ld to %ld are missing", first, last);
}

static Result enter_epoch(Verifier *verifier, Arena *scratch, const char *epoch) {
    const char *origin = ledger_origin(scratch, verifier->verified.org, epoch);
    if (snprintf(verifier->origin, sizeof verifier->origin, "%s", origin) >= (int)sizeof verifier->origin)
        return fail(REASON_LEDGER_INVALID, "line %ld names an origin that is too long", verifier->lines);
    verifier->epoch_began = verifier->tree.size;
    return ok();
}

static Result lost(const Verifier *verifier, const Checkpoint *kept, const char *how) {
    if (strcmp(kept->origin, verifier->origin) < 0)
        return fail(REASON_LEDGER_INVALID,
                    "the kept checkpoint of %ld events is from before the restore declared at position %ld, "
                    "which lost some of them",
                    kept->size, verifier->epoch_began);
    return fail(REASON_LEDGER_INVALID, "the kept checkpoint covers positions 1 to %ld, %s", kept->size, how);
}

static Result hold_to_kept(const Verifier *verifier) {
    for (size_t i = 0; i < verifier->kept.count; i++) {
        const Checkpoint *kept = &verifier->kept.items[i];
        if (kept->size == verifier->tree.size && !hash_equal(kept->root, frontier_root(&verifier->tree)))
            return lost(verifier, kept, "and this ledger has other events there: history was rewritten");
    }
    return ok();
}

static Result take_event(Verifier *verifier, Bytes line) {
    int64_t position = 0, expected = verifier->tree.size + 1;
    for (size_t at = strlen(EVENT_START);
         at < line.size && line.data[at] >= '0' && line.data[at] <= '9' && position < INT64_MAX / 16; at++)
        position = position * 10 + (line.data[at] - '0');
    if (position > expected)
        return missing(expected, position - 1);
    if (position < expected)
        return fail(REASON_LEDGER_INVALID,
                    "an event at position %ld is repeated or out of order, after position %ld", position,
                    expected - 1);
    Hash leaf = merkle_leaf(line);
    int64_t recorded = position - verifier->leaves_from;
    if (recorded >= 0 && recorded < verifier->leaves_count && !hash_equal(leaf, verifier->leaves[recorded]))
        return fail(REASON_LEDGER_INVALID, "the event at position %ld is not the one that was recorded there",
                    position);
    frontier_push(&verifier->tree, leaf, NULL);
    if (bytes_contains(line, BYTES(EPOCH_EVENT))) {
        AUTO_ARENA Arena *scratch = arena_new();
        const char *epoch = ledger_declared_epoch(scratch, line);
        if (epoch)
            TRY(enter_epoch(verifier, scratch, epoch));
        verifier->verified.restores += epoch != NULL;
    }
    return hold_to_kept(verifier);
}

static Result take_header(Verifier *verifier, Arena *scratch, const Json *header) {
    const char *org = json_get_text(header, "ledger");
    if (!org || json_int_or(json_get(header, "version"), 0) != 1)
        return fail(REASON_LEDGER_INVALID,
                    "this does not begin as the output of `capgate ledger export` does");
    verifier->verified.org = text_copy(verifier->arena, org);
    verifier->promised = json_int_or(json_get(header, "size"), 0);
    for (size_t i = 0; i < verifier->kept.count; i++)
        if (!ledger_origin_is_of(verifier->kept.items[i].origin, org))
            return fail(REASON_LEDGER_INVALID, "the kept checkpoint is of %s, and this is the ledger of %s",
                        verifier->kept.items[i].origin, org);
    return enter_epoch(verifier, scratch, NULL);
}

static Result take_leaves(Verifier *verifier, Arena *scratch, const Json *line) {
    Bytes hashes;
    verifier->leaves_from = json_int_or(json_get(line, "from"), 0);
    if (verifier->leaves_from < 1 || !base64_decode(scratch, json_bytes(json_get(line, "leaves")), &hashes) ||
        hashes.size % HASH_SIZE || hashes.size > sizeof verifier->leaves)
        return fail(REASON_LEDGER_INVALID, "line %ld does not hold leaf hashes", verifier->lines);
    memcpy(verifier->leaves, hashes.data, hashes.size);
    verifier->leaves_count = (int64_t)(hashes.size / HASH_SIZE);
    return ok();
}

/* The last checkpoint covers all before it, so earlier ones may be by keys that have since been retired. */
static Result take_checkpoint(Verifier *verifier, Arena *scratch, Bytes note) {
    Checkpoint checkpoint;
    Result opened = checkpoint_open(scratch, note, verifier->trusted, &checkpoint);
    if (opened.reason == REASON_SIGNATURE_INVALID) {
        verifier->foreign_size = checkpoint.size;
        return ok();
    }
    TRY(in_context(opened, "line %ld", verifier->lines));
    Verified *verified = &verifier->verified;
    int64_t size = verifier->tree.size, sound = verified->last.size > 0 ? verified->last.size : 0;
    if (checkpoint.size > size)
        return missing(size + 1, checkpoint.size);
    if (checkpoint.size < size)
        return fail(REASON_LEDGER_INVALID,
                    "the event at position %ld comes before a checkpoint that lacks it", checkpoint.size + 1);
    if (!hash_equal(checkpoint.root, frontier_root(&verifier->tree)))
        return fail(REASON_LEDGER_INVALID,
                    "the events at positions %ld to %ld are not the ones that were signed", sound + 1, size);
    if (!text_equal(checkpoint.origin, verifier->origin))
        return fail(REASON_LEDGER_INVALID,
                    "the checkpoint at position %ld is of %s, where the events declare %s", size,
                    checkpoint.origin, verifier->origin);
    verified->last = (Checkpoint){verifier->origin, size, checkpoint.root};
    verified->checkpoints++;
    return ok();
}

static Result take_line(Verifier *verifier, Bytes line) {
    verifier->lines++;
    if (line.size && line.data[line.size - 1] == '\r')
        line.size--;
    if (!line.size)
        return ok();
    if (verifier->verified.org && bytes_starts_with(line, EVENT_START))
        return take_event(verifier, line);
    AUTO_ARENA Arena *scratch = arena_new();
    Json *parsed = NULL;
    if (failed(json_parse(scratch, line, &parsed)))
        parsed = NULL;
    if (!verifier->verified.org)
        return take_header(verifier, scratch, parsed);
    if (json_get_text(parsed, "leaves"))
        return take_leaves(verifier, scratch, parsed);
    if (json_get_text(parsed, "checkpoint"))
        return take_checkpoint(verifier, scratch, json_bytes(json_get(parsed, "checkpoint")));
    return fail(REASON_LEDGER_INVALID, "line %ld, after position %ld, is not as it was exported",
                verifier->lines, verifier->tree.size);
}

Result verifier_feed(Verifier *verifier, Bytes piece) {
    while (piece.size) {
        const char *end = memchr(piece.data, '\n', piece.size);
        Bytes line = {piece.data, end ? (size_t)(end - piece.data) : piece.size};
        piece = bytes_slice(piece, line.size + 1, piece.size);
        if (!end || verifier->partial.size) {
            buffer_append(&verifier->partial, line);
            TRY(buffer_check(&verifier->partial, "a line of the ledger"));
            if (!end)
                break;
            line = buffer_bytes(&verifier->partial);
        }
        TRY(take_line(verifier, line));
        buffer_clear(&verifier->partial);
    }
    return ok();
}

Result verifier_finish(Verifier *verifier, Verified *verified) {
    TRY(verifier_feed(verifier, BYTES("\n")));
    int64_t size = verifier->tree.size, covered = verifier->verified.last.size;
    if (!verifier->verified.org)
        return fail(REASON_LEDGER_INVALID, "there is nothing to verify: the input is empty");
    if (verifier->promised > size)
        return missing(size + 1, verifier->promised);
    if (covered < size && verifier->foreign_size == size)
        return fail(REASON_LEDGER_INVALID, "no trusted key signed the last checkpoint, at position %ld",
                    size);
    if (covered < size)
        return fail(REASON_LEDGER_INVALID, "no checkpoint covers the events from position %ld on",
                    covered > 0 ? covered + 1 : 1);
    for (size_t i = 0; i < verifier->kept.count; i++)
        if (verifier->kept.items[i].size > size)
            return lost(verifier, &verifier->kept.items[i],
                        text_format(verifier->arena, "and this ledger ends at position %ld", size));
    *verified = verifier->verified;
    return ok();
}
