/* The worker, as one op's connection: what the supervisor asks of it. Nothing that it sends is trusted. */
#pragma once

#include "lib/base/clock.h"
#include "lib/wire/supervision.h"

#define PEER_SEND_TIMEOUT_MS (10 * SECOND_MS)

typedef struct {
    Loop *loop;
    int socket;
} Peer;

typedef LIST(BlobNeed) BlobNeeds;

/* Each gives a regular file that the arena closes, or fails with cancelled. */
MUST_USE Result peer_fetch_blobs(Arena *arena, Peer peer, BlobNeeds needs, int *file);
MUST_USE Result peer_fetch_image(Arena *arena, Peer peer, int *file);
MUST_USE Result peer_send(Peer peer, const Frame *frame);
void peer_refuse(Peer peer, Result why);
