/* Extends each org's Merkle tree over its newly sequenced events, and signs checkpoints.
 * It signs only what continues a checkpoint that a ledger key signed, and that extends the last one that this
 * process saw. Otherwise the org's checkpoints stop until an operator declares a new epoch.
 * notary_step() and notary_catch_up() yield. */
#pragma once

#include "gateway/frame/gateway.h"
#include "lib/store/ledger.h"

typedef struct Notary Notary;

/* `trusted` has the key's own public half, and those of retired keys. Lives as long as the arena. */
Notary *notary_new(Arena *arena, Db *db, SigningKey key, PublicKeys trusted);
Notary *notary_of(const Gateway *gateway);
PublicKeys notary_keys(const Notary *notary);

/* Signs a checkpoint over a bounded number of further events; *behind is how many are still left. */
MUST_USE Result notary_step(Notary *notary, const char *org, int64_t *behind);
/* Brings every event committed before the call under a checkpoint. `state` is filled even if that is refused.
 */
MUST_USE Result notary_catch_up(Notary *notary, Arena *arena, const char *org, LedgerState *state);
