/* One connection of the worker. Nothing that it sends is trusted. Every frame comes through peer_receive(),
 * which holds it to the table in peer.c of what may be sent, and when. Every function here yields. */
#pragma once

#include "lib/base/clock.h"
#include "lib/wire/supervision.h"

typedef struct {
    Loop *loop;
    int socket;
} Peer;

typedef LIST(BlobNeed) BlobNeeds;

/* Where a connection stands. It carries one exchange, and never returns to PEER_OPENING. */
typedef enum {
    PEER_OPENING,
    PEER_GREETED, /* it stays open for as long as the worker lives */
    PEER_OWES_BLOBS,
    PEER_OWES_IMAGE,
    PEER_OP_RUNS,
    PEER_LINKED_OP_RUNS,
} PeerState;

/* Fails with invalid_request for a frame that the state does not allow, and otherwise only if the connection
 * is of no more use. */
MUST_USE Result peer_receive(Arena *arena, Peer peer, PeerState state, Frame *frame);
/* Each gives a regular file that the arena closes, or fails with cancelled. */
MUST_USE Result peer_fetch_blobs(Arena *arena, Peer peer, BlobNeeds needs, int *file);
MUST_USE Result peer_fetch_image(Arena *arena, Peer peer, int *file);
MUST_USE Result peer_send(Peer peer, const Frame *frame);
void peer_refuse(Peer peer, Result why);
