/* What a running program has printed so far. It is no record: it goes when its run ends. */
#pragma once

#include "lib/store/db.h"

typedef struct {
    int64_t sequence;
    const char *stream; /* "stdout" or "stderr" */
    Bytes text;
} LiveChunk;
typedef LIST(LiveChunk) LiveChunks;

typedef struct {
    const char *run_id;
    const char *op_id;
    int64_t attempt;
    int64_t piece; /* the worker's number for it, or 0 */
} LiveSource;

/* Does nothing if this piece was the last one stored, as by a gateway that died before it could say so. */
void live_output_append(Tx *tx, LiveSource source, const char *stream, Bytes text);
MUST_USE Result live_output_read(Db *db, Arena *arena, const char *org, const char *run_id, const char *op_id,
                                 int64_t after, LiveChunks *chunks);
void live_output_drop(Tx *tx, const char *run_id);
