/* An exported ledger, and its verifier. It is JSON lines:
 *
 *   {"ledger":"acme","version":1,"size":2}     first: the org, and how many events follow
 *   {"leaves":"...","from":1}                  the leaf hashes that were recorded for the next events
 *   {"position":1,...}                         an event; the line's own bytes are its leaf
 *   {"checkpoint":"..."}                       a signed note over all the events before it
 *
 * Only checkpoints are trusted. The recorded leaves serve to name the very event that was changed. */
#pragma once

#include "lib/ledger/checkpoint.h"

#define EXPORT_LEAVES_MAX 1024

void export_write_header(Buffer *out, const char *org, int64_t size);
/* `hashes` holds at most EXPORT_LEAVES_MAX, end to end. */
void export_write_leaves(Buffer *out, int64_t from, Bytes hashes);
void export_write_event(Buffer *out, int64_t position, Bytes encoded);
void export_write_checkpoint(Buffer *out, Bytes note);

typedef LIST(Checkpoint) Checkpoints;

/* Takes an export in pieces of any size, in constant memory. Lives as long as the arena. */
typedef struct Verifier Verifier;

/* `kept` are checkpoints from elsewhere, already opened, that the ledger must still contain. */
Verifier *verifier_new(Arena *arena, PublicKeys trusted, Checkpoints kept);
/* Both fail with ledger_invalid, naming the place. */
MUST_USE Result verifier_feed(Verifier *verifier, Bytes piece);

typedef struct {
    const char *org;
    Checkpoint last; /* covers every event */
    int64_t checkpoints;
    int64_t restores; /* epochs declared */
} Verified;

MUST_USE Result verifier_finish(Verifier *verifier, Verified *verified);
