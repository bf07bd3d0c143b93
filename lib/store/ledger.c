#include "lib/store/ledger.h"

#include "lib/base/map.h"
#include "lib/store/columns.h"

#include <string.h>

Result ledger_state(Db *db, Arena *arena, const char *org, LedgerState *state) {
    STATEMENT(
        read_ledger_state,
        "SELECT note, size, signed_at, (SELECT position FROM ledger_heads WHERE org = current_org()), "
        "(SELECT max(position) FROM events WHERE org = current_org()) FROM (SELECT) one LEFT JOIN "
        "(SELECT * FROM checkpoints WHERE org = current_org() ORDER BY size DESC LIMIT 1) newest ON true");
    return db_read(db, arena, org, &read_ledger_state, NO_PARAMS,
                   INTO(&state->note, &state->size, &state->signed_at, &state->sequenced, &state->stored));
}

Result ledger_orgs_behind(Db *db, Arena *arena, Texts *orgs) {
    STATEMENT(find_orgs_behind, "SELECT orgs_awaiting_checkpoint()");
    return db_texts(db, arena, NULL, &find_orgs_behind, NO_PARAMS, orgs);
}

Result ledger_epoch_pending(Db *db, const char *org, int64_t after, bool *pending) {
    STATEMENT(find_epoch,
              "SELECT FROM events WHERE org = current_org() AND type = $1 AND position > $2 LIMIT 1");
    return db_read(db, NULL, org, &find_epoch, PARAMS(EPOCH_EVENT, after), WHETHER_ANY(pending));
}

const Column ledger_item_columns[] = {{COLUMN(LedgerItem, position)}, {COLUMN(LedgerItem, bytes)}, {0}};

Result ledger_events(Db *db, Arena *arena, const char *org, int64_t after, int64_t through,
                     LedgerItems *events) {
    ROW_SEARCH(read_span, ledger_item_columns,
               "SELECT position, body AS bytes FROM events "
               "WHERE org = current_org() AND position > $1 AND position <= $2 ORDER BY position");
    return db_read(db, arena, org, &read_span, PARAMS(after, through), INTO_LIST(events));
}

/* A run's `first`, less the hashes before it, is the same for all rows that follow on from each other. */
ROW_STATEMENT(
    read_hashes, ledger_item_columns,
    "SELECT min(first) + 1 AS position, string_agg(hashes, '' ORDER BY first) AS bytes FROM (SELECT first, "
    "hashes,"
    " first + length(hashes) / 32 - sum(length(hashes) / 32) OVER (ORDER BY first) AS run FROM ledger_hashes"
    " WHERE org = current_org() AND level = $1 AND first >= $2 AND first < $3) pieces GROUP BY run ORDER BY "
    "1");

Result ledger_proofs(Db *db, Arena *arena, const char *org, int64_t after, int64_t through,
                     LedgerItems *leaves, LedgerItems *checkpoints) {
    ROW_STATEMENT(read_checkpoints, ledger_item_columns,
                  "SELECT DISTINCT ON (size / 64) size AS position, note AS bytes FROM checkpoints "
                  "WHERE org = current_org() AND size > $1 AND size <= $2 ORDER BY size / 64, size DESC");
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    Rows hashes, notes;
    tx_queue(tx, &read_hashes, PARAMS(0, after, through), &hashes);
    tx_queue(tx, &read_checkpoints, PARAMS(after, through), &notes);
    TRY(tx_commit(tx));
    rows_read(&hashes, INTO_LIST(leaves));
    rows_read(&notes, INTO_LIST(checkpoints));
    return ok();
}

Result ledger_next_position(Db *db, const char *org, int64_t after, int64_t *position) {
    STATEMENT(find_next_position,
              "SELECT least((SELECT min(position) FROM events WHERE org = current_org() AND position > $1), "
              "(SELECT min(size) FROM checkpoints WHERE org = current_org() AND size > $1))");
    return db_read(db, NULL, org, &find_next_position, PARAMS(after), INTO(position));
}

typedef struct {
    Db *db;
    Arena *arena;
    const char *org;
    Map *tiles; /* of Rows, by level and first index */
} StoredTree;

/* The tile's rows. If it is new to the tree, they are filled when `tx` is committed. */
static Rows *want_tile(StoredTree *tree, Tx *tx, int level, int64_t first, bool *queued) {
    int64_t key[] = {level, first};
    Rows *rows = map_get(tree->tiles, (Bytes){(const char *)key, sizeof key});
    if (!rows) {
        rows = NEW(tree->arena, Rows);
        tx_queue(tx, &read_hashes, PARAMS(level, first, first + TILE_WIDTH), rows);
        map_put(tree->tiles, (Bytes){(const char *)key, sizeof key}, rows);
        *queued = true;
    }
    return rows;
}

static Result read_tile(StoredTree *tree, int level, int64_t first, Bytes *hashes) {
    AUTO_TX Tx *tx = tx_begin(tree->db, tree->arena, tree->org);
    bool queued = false;
    const Rows *runs = want_tile(tree, tx, level, first, &queued);
    if (queued)
        TRY(tx_commit(tx));
    LedgerItem run;
    rows_read(runs, INTO_RECORD(&run));
    *hashes = run.position == first + 1 ? run.bytes : BYTES("");
    return ok();
}

static Result stored_subtree(void *context, int height, int64_t index, Hash *root) {
    int64_t count = INT64_C(1) << (height % TILE_HEIGHT), first = index * count, within = first % TILE_WIDTH;
    Bytes hashes;
    TRY(read_tile(context, height / TILE_HEIGHT, first - within, &hashes));
    if (hashes.size < (size_t)(within + count) * HASH_SIZE)
        return fail(REASON_LEDGER_INVALID, "the tree's hashes for positions %ld to %ld are missing",
                    (index << height) + 1, (index + 1) << height);
    Frontier subtree = {0};
    for (int64_t i = within; i < within + count; i++) {
        Hash hash;
        memcpy(hash.bytes, hashes.data + i * HASH_SIZE, HASH_SIZE);
        frontier_push(&subtree, hash, NULL);
    }
    *root = frontier_root(&subtree);
    return ok();
}

MerkleStore ledger_tree(Db *db, Arena *arena, const char *org) {
    StoredTree *tree = NEW(arena, StoredTree);
    *tree = (StoredTree){db, arena, org, map_new_in(arena)};
    return (MerkleStore){stored_subtree, tree};
}

Result ledger_tree_prepare(MerkleStore store, int64_t position, int64_t size) {
    StoredTree *tree = store.context;
    AUTO_TX Tx *tx = tx_begin(tree->db, tree->arena, tree->org);
    bool queued = false;
    int64_t leaf = position > 0 && position <= size ? position - 1 : size - 1;
    for (int level = 0; level < TILE_LEVELS && size >> (level * TILE_HEIGHT) > 0; level++) {
        int64_t on_path = leaf >> (level * TILE_HEIGHT), last = (size >> (level * TILE_HEIGHT)) - 1;
        want_tile(tree, tx, level, on_path - on_path % TILE_WIDTH, &queued);
        want_tile(tree, tx, level, last - last % TILE_WIDTH, &queued);
    }
    return queued ? tx_commit(tx) : ok();
}

void ledger_extend(Tx *tx, const TreeGrowth *growth, int64_t size, Bytes note, Rows *added) {
    /* A statement of its own, so that the next sees what the lock's last holder committed. */
    STATEMENT(lock_tree,
              "SELECT true FROM pg_advisory_xact_lock(hashtextextended('tree ' || current_org(), 0))");
    STATEMENT(
        extend_tree,
        "WITH signed AS (INSERT INTO checkpoints (size, note) SELECT $1::bigint, $2::text WHERE NOT EXISTS "
        "(SELECT FROM checkpoints WHERE org = current_org() AND size > $3) RETURNING 1) "
        "INSERT INTO ledger_hashes (level, first, hashes) "
        "SELECT runs.* FROM signed, unnest($4::integer[], $5::bigint[], $6::bytea[]) runs");
    Arena *arena = tx_arena(tx);
    Param arrays[3] = {0};
    for (int level = 0; level < TILE_LEVELS; level++) {
        Hashes hashes = growth->levels[level];
        for (size_t done = 0; done < hashes.count;) {
            size_t first = (size_t)(growth->old_size >> (level * TILE_HEIGHT)) + done;
            size_t room = TILE_WIDTH - first % TILE_WIDTH;
            size_t count = hashes.count - done < room ? hashes.count - done : room;
            Bytes run = {(const char *)&hashes.items[done], count * HASH_SIZE};
            arrays_add_row(arena, arrays, PARAMS(level, first, run));
            done += count;
        }
    }
    tx_queue(tx, &lock_tree, NO_PARAMS, NULL);
    tx_queue(tx, &extend_tree, PARAMS(size, note.data, growth->old_size, arrays[0], arrays[1], arrays[2]),
             added);
}

Result ledger_orgs_to_announce(Db *db, Arena *arena, int64_t interval_ms, Texts *orgs) {
    STATEMENT(find_orgs_to_announce, "SELECT orgs_with_checkpoint_to_announce($1)");
    return db_texts(db, arena, NULL, &find_orgs_to_announce, PARAMS(interval_ms), orgs);
}

Result ledger_claim_announcement(Tx *tx, int64_t interval_ms, Bytes *note) {
    STATEMENT(claim_announcement,
              "WITH newest AS (SELECT size, note FROM checkpoints WHERE org = current_org() ORDER BY size "
              "DESC LIMIT 1), "
              "claimed AS (INSERT INTO announced_checkpoints AS told (size) SELECT size FROM newest "
              "ON CONFLICT (org) DO UPDATE SET size = excluded.size, announced_at = excluded.announced_at "
              "WHERE told.size <> excluded.size AND told.announced_at <= now_ms() - $1 RETURNING 1) "
              "SELECT note FROM newest, claimed");
    return tx_read(tx, &claim_announcement, PARAMS(interval_ms), INTO(note));
}

void audit_keys_insert(Tx *tx, AuditKeys keys) {
    STATEMENT(insert_audit_keys, "INSERT INTO audit_keys (value_hash, run_id, op_id, name, position) "
                                 "SELECT * FROM unnest($1::bytea[], $2::text[], $3::text[], $4::text[], "
                                 "$5::bigint[]) ON CONFLICT DO NOTHING");
    Param arrays[5] = {0};
    for (const AuditKey *key = keys.items; key < keys.items + keys.count; key++)
        arrays_add_row(tx_arena(tx), arrays,
                       PARAMS(hash_of(key->value), key->run_id, key->op_id, key->name, key->position));
    if (keys.count)
        tx_queue(tx, &insert_audit_keys, (Params){arrays, COUNT(arrays)}, NULL);
}

Result audit_keys_find(Db *db, Arena *arena, const char *org, const char *name, Bytes value, int64_t limit,
                       AuditKeys *found) {
    STATEMENT(find_audit_keys,
              "SELECT min(name), run_id, op_id, min(position) FROM audit_keys "
              "WHERE org = current_org() AND value_hash = $1 AND ($2::text IS NULL OR name = $2) "
              "GROUP BY run_id, op_id ORDER BY 4 DESC LIMIT $3");
    Rows rows;
    TRY(db_query(db, arena, org, &find_audit_keys, PARAMS(hash_of(value), name, limit), &rows));
    *found = (AuditKeys){0};
    FOR_EACH_ROW(row, &rows)
    PUSH(arena, found,
         (AuditKey){row_text(row, 0), value, row_text(row, 1), row_text(row, 2), row_int(row, 3)});
    return ok();
}
