/* Checkpoints: a tree's size and root in a signed note, as C2SP's tlog-checkpoint and signed-note define
 * them. The origin, which is also the key's name, is "capgate/ORG", and "capgate/ORG/EPOCH" after a restore.
 */
#pragma once

#include "lib/ledger/merkle.h"
#include "lib/wire/keys.h"

/* The event that declares a new epoch, named by its `epoch`. */
#define EPOCH_EVENT "ledger.epoch.started"

typedef struct {
    const char *origin;
    int64_t size;
    Hash root;
} Checkpoint;

/* `epoch` is NULL for the first. A later epoch's origin sorts after an earlier one's. */
char *ledger_origin(Arena *arena, const char *org, const char *epoch);
bool ledger_origin_is_of(const char *origin, const char *org);
/* The epoch that this encoded event declares, or NULL. */
const char *ledger_declared_epoch(Arena *arena, Bytes event);

Bytes checkpoint_sign(Arena *arena, const SigningKey *key, const Checkpoint *checkpoint);
/* Reads it without looking at any signature. Fails with ledger_invalid. */
MUST_USE Result checkpoint_parse(Arena *arena, Bytes note, Checkpoint *checkpoint);
/* The same, and signature_invalid unless one of the keys signed it. */
MUST_USE Result checkpoint_open(Arena *arena, Bytes note, PublicKeys trusted, Checkpoint *checkpoint);

/* Whether one of the keys, under this name, signed the note. Other signatures are skipped. */
MUST_USE bool note_signed_by(Arena *arena, Bytes note, const char *name, PublicKeys trusted);
/* "NAME+ID+KEY", as other verifiers and witnesses take a key. */
char *note_verifier_key(Arena *arena, const char *name, PublicKey key);
