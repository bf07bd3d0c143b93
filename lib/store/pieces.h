/* Requests that are stored by what is new. A request is cut into pieces of about 2 KiB where its content
 * says, and a run keeps each piece once, under its hash. The list of those hashes is stored as pieces too, so
 * an op's row holds only the *root*: the list of the list's pieces. Pieces are written in their op's
 * transaction, are shared with no other run, and go when the last op that names them is erased. */
#pragma once

#include "lib/store/db.h"

typedef struct RequestPieces {
    Bytes root;
    ParamArray hashes, contents;
} RequestPieces;

/* In a statement on `ops`: an op's request and its size, however it is stored. */
#define OP_REQUEST "coalesce(request, pieces_joined(run_id, pieces_joined(run_id, request_root)))"
#define OP_REQUEST_SIZE "coalesce(octet_length(request), pieced_size)"

/* Pure. The pieces point into `request`, which must not be empty. */
RequestPieces pieces_cut(Arena *arena, Bytes request);
/* Queues them all; those that the run has already are not written again. The caller holds the run's lock. */
void pieces_put(Tx *tx, const char *run_id, const RequestPieces *pieces);
