/* For blobs.c: the chunks of an upload. An org keeps each chunk once, in PostgreSQL or in its bucket, for as
 * long as some upload names it. Only bytes that were handed in are ever named, so knowing a hash gains
 * nothing. What takes a Db yields. */
#pragma once

#include "lib/store/db.h"

typedef struct {
    int64_t number; /* its place in the upload */
    Hash hash;
    Bytes content;
} Chunk;
typedef LIST(Chunk) Chunks;

/* How many bytes of chunks travel together, at most. */
size_t chunks_window(const Db *db);

/* Cuts chunks off the front of `*rest`, and numbers them from `first`. Unless `at_end`, it leaves what more
 * bytes could make longer. */
Chunks chunks_cut(Arena *arena, Bytes *rest, int64_t first, bool at_end);
/* By hash, which is the order of locking. Equal ones are then neighbours, and all but the first repeat. */
void chunks_sort(Chunks chunks);
bool chunks_repeat(Chunks sorted, size_t index);
/* Adds them to an upload, which chunk 0 begins, and sends the bytes of those that the org lacks. It does not
 * wait for the disk, so a restart of the database may lose some: see chunks_check(). */
MUST_USE Result chunks_store(Db *db, const char *org, const char *upload, Chunks chunks);
/* Queues a whole upload, whose bytes go to PostgreSQL. */
void chunks_put(Tx *tx, const char *upload, Chunks chunks);
/* Fails unless the upload has this many chunks. The transaction's commit then covers them all. Flushes. */
MUST_USE Result chunks_check(Tx *tx, const char *upload, int64_t count);

typedef struct {
    const char *upload;
    bool in_parts; /* stored in a bucket by version 1.0.0 */
} ChunkSource;

/* A window of them from `first` on, in order; none if that one is missing. Their hashes may be absent. */
MUST_USE Result chunks_fetch(Db *db, Arena *arena, const char *org, ChunkSource source, int64_t first,
                             Chunks *chunks);
