/* An org's content, named by hash and kept in its own row or in shared chunks (chunks.h). It is streamed both
 * ways in constant memory, and no connection is held between calls, so a slow client costs the pool nothing.
 */
#pragma once

#include "lib/store/db.h"

/* Up to this size, a blob sits in its own row. */
#define BLOB_CHUNK_SIZE ((size_t)(256 * KIB))

typedef struct {
    Hash hash;
    int64_t size;
} Blob;

/* Bytes already in memory, queued in the caller's transaction. Storing a blob again changes nothing. */
Blob blob_put(Tx *tx, Bytes content);
/* Commits many of at most BLOB_CHUNK_SIZE at once; blobs[i] becomes that of contents[i]. */
MUST_USE Result blobs_store_small(Db *db, const char *org, const Bytes *contents, size_t count, Blob *blobs);
/* A whole blob; not_found, or too_large past `limit`. */
MUST_USE Result blob_get(Db *db, Arena *arena, const char *org, Hash hash, size_t limit, Bytes *content);

/* What a writer or a reader of this many bytes may hold at once; -1 is an unknown size. */
size_t blob_stream_memory(const Db *db, int64_t size);

/* Lives as long as the arena. What an unfinished writer stored is swept away later. */
typedef struct BlobWriter BlobWriter;
BlobWriter *blob_writer_new(Db *db, Arena *arena, const char *org, int64_t limit);
MUST_USE Result blob_write(BlobWriter *writer, Bytes bytes); /* too_large past the limit */
/* Commits it. hash_mismatch, storing nothing, if `expected` is present and differs. */
MUST_USE Result blob_finish(BlobWriter *writer, Hash expected, Blob *blob);

/* Lives as long as the arena. */
typedef struct BlobReader BlobReader;
MUST_USE Result blob_open(Db *db, Arena *arena, const char *org, Hash hash, BlobReader **reader);
int64_t blob_size(const BlobReader *reader);
/* The next bytes, good until the next call; empty at the end. */
MUST_USE Result blob_read(BlobReader *reader, Bytes *piece);

/* Removes, in every org, the uploads that have been silent for `idle_ms`, and the chunks that only they had.
 */
MUST_USE Result blobs_sweep_uploads(Db *db, int64_t idle_ms, int64_t *removed);

/* In one round trip, contents[i] for each blob that sits in its own row; absent for the others. */
MUST_USE Result blobs_get_unchunked(Db *db, Arena *arena, const char *org, const Blob *blobs, size_t count,
                                    Bytes *contents);
