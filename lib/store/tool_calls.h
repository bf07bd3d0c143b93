/* What holds across all of an org's calls to a tool, on every gateway: its rate limit and idempotency keys.
 */
#pragma once

#include "lib/store/db.h"

typedef struct {
    const char *name;
    int64_t calls;
    int64_t per_ms;
    int64_t patience_ms;
} TurnRequest;

/* How long until the request may go. The turn is taken unless that is past its patience. */
MUST_USE Result tool_turn_take(Db *db, const char *org, const TurnRequest *request, int64_t *wait_ms);

typedef struct {
    const char *tool;
    Hash key_hash;
    Hash input_hash;
    const char *run_id;
    const char *op_id;
} KeyClaim;

typedef enum {
    KEY_BUSY, /* its holder is still at work, or gave it up just now: ask again */
    KEY_OURS,
    KEY_SPENT,
    KEY_UNRESOLVED, /* nobody knows whether its holder's write happened */
} KeyState;

typedef struct {
    KeyState state;
    bool same_input;
    int64_t refusals; /* how often the vendor has refused the claim's input */
    const char *specialist;
    const char *person;       /* its run's, or NULL */
    const char *earlier_name; /* its run's on_behalf_of, if that predates binding */
    const char *run_id;
    const char *op_id;
    Bytes result_line; /* absent if the holder did not end as ok, or its result was erased */
} KeyHolder;

/* Commits the claim if the key is free, or if a person has said that its holder's write did not happen. */
MUST_USE Result idempotency_claim(Db *db, Arena *arena, const char *org, const KeyClaim *claim,
                                  KeyHolder *holder);
/* For a write that certainly did not happen: the vendor `refused` it, or it never left. */
MUST_USE Result idempotency_release(Db *db, const char *org, const KeyClaim *claim, bool refused);
