/* The stored side of an org's Merkle tree: its hashes, its checkpoints, and the events as an export needs
 * them. */
#pragma once

#include "lib/ledger/checkpoint.h"
#include "lib/store/events.h"

#define TILE_HEIGHT 8
#define TILE_WIDTH (1 << TILE_HEIGHT)
#define TILE_LEVELS (MERKLE_HEIGHT_MAX / TILE_HEIGHT + 1)

typedef struct {
    Bytes note;   /* the newest checkpoint; absent before the first */
    int64_t size; /* its size, by the database's word */
    int64_t signed_at;
    int64_t sequenced; /* the last position that the sequencer gave out */
    int64_t stored;    /* the last position that has an event */
} LedgerState;

MUST_USE Result ledger_state(Db *db, Arena *arena, const char *org, LedgerState *state);
MUST_USE Result ledger_orgs_behind(Db *db, Arena *arena, Texts *orgs);
/* Whether an epoch is declared past this position. */
MUST_USE Result ledger_epoch_pending(Db *db, const char *org, int64_t after, bool *pending);

/* The events, recorded leaf hashes and checkpoints of positions (after, through]. `after` is a multiple of
 * the tile's width if leaves are wanted. Of checkpoints that lie close together, only the last is given. */
typedef struct {
    int64_t position;
    Bytes bytes;
} LedgerItem;
typedef LIST(LedgerItem) LedgerItems;

MUST_USE Result ledger_events(Db *db, Arena *arena, const char *org, int64_t after, int64_t through,
                              LedgerItems *events);
/* Leaves come in unbroken runs, each with the position of its first. */
MUST_USE Result ledger_proofs(Db *db, Arena *arena, const char *org, int64_t after, int64_t through,
                              LedgerItems *leaves, LedgerItems *checkpoints);
/* The first position past `after` that has an event or a checkpoint, or 0. */
MUST_USE Result ledger_next_position(Db *db, const char *org, int64_t after, int64_t *position);

/* Reads each tile once. Lives as long as the arena; use it outside any transaction. */
MerkleStore ledger_tree(Db *db, Arena *arena, const char *org);
/* Reads in one round trip the tiles of a proof about `position`: those above it, and the tree's right edge.
 */
MUST_USE Result ledger_tree_prepare(MerkleStore tree, int64_t position, int64_t size);

typedef LIST(Hash) Hashes;

/* What a tree gained in growing from `old_size`: the hashes of each level. */
typedef struct {
    int64_t old_size;
    Hashes levels[TILE_LEVELS];
} TreeGrowth;

/* After the commit, added->affected is 0 if another gateway had extended the tree first. The commit fails
 * with conflict if the hashes are there without their checkpoint. */
void ledger_extend(Tx *tx, const TreeGrowth *growth, int64_t size, Bytes note, Rows *added);

/* Orgs whose webhooks have not heard of the newest checkpoint, nor of any for this long. */
MUST_USE Result ledger_orgs_to_announce(Db *db, Arena *arena, int64_t interval_ms, Texts *orgs);
/* Marks the newest checkpoint as announced. *note is absent if another gateway has just done so. */
MUST_USE Result ledger_claim_announcement(Tx *tx, int64_t interval_ms, Bytes *note);

typedef struct {
    const char *name;
    Bytes value;
    const char *run_id;
    const char *op_id;
    int64_t position;
} AuditKey;
typedef LIST(AuditKey) AuditKeys;

void audit_keys_insert(Tx *tx, AuditKeys keys);
/* One for each op, newest first. `name` may be NULL. */
MUST_USE Result audit_keys_find(Db *db, Arena *arena, const char *org, const char *name, Bytes value,
                                int64_t limit, AuditKeys *found);
