#include "gateway/ledger/notary.h"

#include "lib/base/map.h"
#include "lib/base/task.h"

#include <string.h>

#define EVENTS_PER_STEP 2048
#define SEQUENCED_PER_TURN 10000
#define AUDIT_NAME_MAX 128

/* The newest checkpoint of an org that this process has signed or checked. */
typedef struct {
    const char *origin; /* NULL before the first */
    Frontier tree;
    Semaphore turn;
} Seen;

struct Notary {
    Arena *arena;
    Db *db;
    SigningKey key;
    PublicKeys trusted;
    Map *seen; /* by org */
};

Notary *notary_new(Arena *arena, Db *db, SigningKey key, PublicKeys trusted) {
    Notary *notary = NEW(arena, Notary);
    *notary = (Notary){arena, db, key, trusted, map_new_in(arena)};
    return notary;
}

PublicKeys notary_keys(const Notary *notary) {
    return notary->trusted;
}

static void remember(Notary *notary, Seen *seen, const char *origin, const Frontier *tree) {
    if (!text_equal(seen->origin, origin))
        seen->origin = text_copy(notary->arena, origin);
    seen->tree = *tree;
}

static Result check_not_rolled_back(Notary *notary, Arena *arena, const char *org, const Seen *seen,
                                    const Checkpoint *stored, MerkleStore store) {
    if (!seen->origin || strcmp(stored->origin, seen->origin) > 0)
        return ok();
    if (stored->size >= seen->tree.size) {
        MerkleProof proof;
        TRY(merkle_prove_consistency(arena, store, seen->tree.size, stored->size, &proof));
        if (merkle_extends(stored->root, stored->size, frontier_root(&seen->tree), seen->tree.size, proof))
            return ok();
    }
    bool declared;
    TRY(ledger_epoch_pending(notary->db, org, stored->size, &declared));
    if (declared)
        return ok();
    return fail(REASON_LEDGER_INVALID,
                "the database no longer holds the %ld events that were signed; if it was restored, "
                "declare that with `capgate ledger new-epoch`",
                seen->tree.size);
}

/* Makes `seen` the database's newest checkpoint, if that is one to build on. */
static Result resume(Notary *notary, Arena *arena, const char *org, const LedgerState *state, Seen *seen) {
    Checkpoint stored = {ledger_origin(arena, org, NULL), 0, hash_of(BYTES(""))};
    if (state->note.data)
        TRY(checkpoint_parse(arena, state->note, &stored));
    if (text_equal(stored.origin, seen->origin) && stored.size == seen->tree.size &&
        hash_equal(stored.root, frontier_root(&seen->tree)))
        return ok();
    if (state->note.data && !note_signed_by(arena, state->note, stored.origin, notary->trusted))
        return fail(REASON_LEDGER_INVALID,
                    "no ledger key signed the checkpoint at position %ld; if the key was "
                    "replaced, name the old one with --retired-ledger-key",
                    stored.size);
    if (!ledger_origin_is_of(stored.origin, org))
        return fail(REASON_LEDGER_INVALID, "the checkpoint at position %ld is another org's", stored.size);
    MerkleStore store = ledger_tree(notary->db, arena, org);
    Frontier tree = {0};
    TRY(frontier_load(store, stored.size, &tree));
    if (!hash_equal(frontier_root(&tree), stored.root))
        return fail(REASON_LEDGER_INVALID, "the stored tree is not the one signed at position %ld",
                    stored.size);
    TRY(check_not_rolled_back(notary, arena, org, seen, &stored, store));
    remember(notary, seen, stored.origin, &tree);
    return ok();
}

static void collect_audit_keys(Arena *arena, LedgerItem item, AuditKeys *keys) {
    Json *event = NULL;
    if (!bytes_contains(item.bytes, BYTES("\"auditKeys\":")) || failed(json_parse(arena, item.bytes, &event)))
        return;
    const Json *named = json_get(event, "auditKeys");
    AuditKey key = {.run_id = json_get_text(event, "runId"),
                    .op_id = json_get_text(event, "opId"),
                    .position = item.position};
    for (size_t i = 0; key.run_id && key.op_id && json_type(named) == JSON_OBJECT && i < named->count; i++) {
        Bytes name = named->items[i].key;
        key.name =
            text_from(arena, bytes_slice(name, 0, utf8_whole_prefix(bytes_slice(name, 0, AUDIT_NAME_MAX))));
        for (size_t j = 0; j < json_count(named->items[i].value); j++) {
            key.value = json_bytes(json_at(named->items[i].value, j));
            PUSH(arena, keys, key);
        }
    }
}

typedef struct {
    const char *origin;
    Frontier tree;
    TreeGrowth growth;
    AuditKeys keys;
} Extension;

/* Stops at a gap. */
static void absorb(Arena *arena, const char *org, LedgerItems events, Extension *next) {
    AUTO_BUFFER Buffer line = buffer_new(BUFFER_ROOMY);
    for (size_t i = 0; i < events.count && events.items[i].position == next->tree.size + 1; i++) {
        LedgerItem event = events.items[i];
        buffer_clear(&line);
        event_write(&line, event.position, event.bytes);
        Hash completed[MERKLE_HEIGHT_MAX];
        int top = frontier_push(&next->tree, merkle_leaf(buffer_bytes(&line)), completed);
        for (int height = 0; height <= top; height += TILE_HEIGHT)
            PUSH(arena, &next->growth.levels[height / TILE_HEIGHT], completed[height]);
        const char *epoch = ledger_declared_epoch(arena, event.bytes);
        if (epoch)
            next->origin = ledger_origin(arena, org, epoch);
        collect_audit_keys(arena, event, &next->keys);
    }
}

static Result extend(Notary *notary, const char *org, Seen *seen, int64_t *behind) {
    AUTO_ARENA Arena *arena = arena_new();
    LedgerState state;
    TRY(ledger_state(notary->db, arena, org, &state));
    TRY(resume(notary, arena, org, &state, seen));
    int64_t size = seen->tree.size;
    *behind = state.sequenced > size ? state.sequenced - size : 0;
    if (!*behind)
        return ok();

    LedgerItems events;
    TRY(ledger_events(notary->db, arena, org, size,
                      *behind > EVENTS_PER_STEP ? size + EVENTS_PER_STEP : state.sequenced, &events));
    Extension next = {seen->origin, seen->tree, {.old_size = size}};
    absorb(arena, org, events, &next);
    if (next.tree.size == size)
        return fail(REASON_LEDGER_INVALID, "the event at position %ld is missing", size + 1);

    Checkpoint checkpoint = {next.origin, next.tree.size, frontier_root(&next.tree)};
    AUTO_TX Tx *tx = tx_begin(notary->db, arena, org);
    Rows added;
    ledger_extend(tx, &next.growth, checkpoint.size, checkpoint_sign(arena, &notary->key, &checkpoint),
                  &added);
    audit_keys_insert(tx, next.keys);
    Result committed = tx_commit(tx);
    if (committed.reason == REASON_CONFLICT || (succeeded(committed) && !added.affected)) {
        TRY(ledger_state(notary->db, arena, org, &state));
        if (state.size > size)
            return ok(); /* another gateway was first */
        return fail(REASON_LEDGER_INVALID, "the checkpoints past position %ld are missing", size);
    }
    TRY(committed);
    remember(notary, seen, next.origin, &next.tree);
    *behind = state.sequenced - next.tree.size;
    return ok();
}

Result notary_step(Notary *notary, const char *org, int64_t *behind) {
    Seen *seen = map_get(notary->seen, bytes_of(org));
    if (!seen) {
        seen = NEW(notary->arena, Seen);
        map_put(notary->seen, bytes_of(org), seen);
    }
    semaphore_enter(db_loop(notary->db), &seen->turn, 1);
    Result result = extend(notary, org, seen, behind);
    semaphore_leave(&seen->turn);
    return result;
}

Result notary_catch_up(Notary *notary, Arena *arena, const char *org, LedgerState *state) {
    int64_t moved, behind;
    Result sequenced = events_sequence(notary->db, org, SEQUENCED_PER_TURN, &moved);
    TRY(ledger_state(notary->db, arena, org, state));
    if (sequenced.reason == REASON_CONFLICT)
        return fail(REASON_LEDGER_INVALID, "there is an event past position %ld that no gateway put there",
                    state->sequenced);
    TRY(sequenced);
    int64_t wanted = state->sequenced;
    do {
        TRY(notary_step(notary, org, &behind));
        TRY(ledger_state(notary->db, arena, org, state));
    } while (behind && state->size < wanted);
    return ok();
}
