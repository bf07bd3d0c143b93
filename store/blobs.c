#include "store/blobs.h"

#include "base/clock.h"
#include "store/bucket.h"
#include "store/pool.h"

STATEMENT(put_small, "INSERT INTO blobs (hash, size, content) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
/* In one order, so that two of these with content in common cannot deadlock. */
STATEMENT(
    put_many,
    "INSERT INTO blobs (hash, size, content) SELECT hash, length(content), content"
    " FROM unnest($1::bytea[], $2::bytea[]) given (hash, content) ORDER BY hash ON CONFLICT DO NOTHING");
/* So that content which the org has already is not collected before the caller refers to it. */
STATEMENT(keep_one, "SELECT keep_blobs(ARRAY[$1::bytea])");
STATEMENT(keep_all, "SELECT keep_blobs($1)");
STATEMENT(begin_upload, "INSERT INTO blob_uploads (id) VALUES ($1)");
STATEMENT(touch_upload, "UPDATE blob_uploads SET active_at = now_ms() WHERE id = $1");
STATEMENT(abandon_upload, "UPDATE blob_uploads SET active_at = 0 WHERE id = $1 AND active_at IS NOT NULL");
STATEMENT(put_chunk, "INSERT INTO blob_chunks (upload, number, content) VALUES ($1, $2, $3)");
STATEMENT(count_chunks, "SELECT count(*) FROM blob_chunks WHERE upload = $1");
/* If the org has this content already, the upload is marked as long idle and left to the sweeper. */
STATEMENT(end_upload, "WITH stored AS (INSERT INTO blobs (upload, hash, size) VALUES ($1, $2, $3)"
                      "                ON CONFLICT DO NOTHING RETURNING 1)"
                      " UPDATE blob_uploads SET active_at = CASE WHEN NOT EXISTS (TABLE stored) THEN 0 END"
                      " WHERE id = $1");
STATEMENT(find_blob, "SELECT size, content, upload, (SELECT in_bucket FROM blob_uploads WHERE id = upload)"
                     " FROM blobs WHERE hash = $1");
STATEMENT(get_chunk, "SELECT content FROM blob_chunks WHERE upload = $1 AND number = $2");
STATEMENT(find_idle_orgs, "SELECT orgs_with_idle_uploads(now_ms() - $1)");
STATEMENT(drop_idle_upload, "DELETE FROM blob_uploads WHERE id = (SELECT id FROM blob_uploads"
                            " WHERE active_at <= now_ms() - $1 LIMIT 1 FOR UPDATE SKIP LOCKED)");

struct BlobWriter {
    Db *db;
    const char *org;
    const char *upload;
    int64_t limit, size;
    bool in_bucket;
    int64_t chunks; /* or parts */
    int64_t touched_at;
    Hasher hasher;
    Buffer unsent;
    Result state;
};

struct BlobReader {
    Db *db;
    const char *org;
    Blob blob;
    Bytes content; /* of a small blob */
    const char *upload;
    bool in_bucket;
    int64_t offset;
    Arena *chunk_arena;
    Bytes chunk; /* the chunk or part last fetched */
    size_t chunk_number;
};

static void queue_small(Tx *tx, Blob blob, Bytes content) {
    tx_queue(tx, &keep_one, PARAMS(blob.hash), NULL);
    tx_queue(tx, &put_small, PARAMS(blob.hash, blob.size, content.data ? content : BYTES("")), NULL);
}

Blob blob_put(Tx *tx, Bytes content) {
    Blob blob = {hash_of(content), (int64_t)content.size};
    if (content.size <= BLOB_CHUNK_SIZE) {
        queue_small(tx, blob, content);
        return blob;
    }
    const char *upload = new_id(tx_arena(tx), "upload");
    tx_queue(tx, &begin_upload, PARAMS(upload), NULL);
    for (size_t number = 0; number * BLOB_CHUNK_SIZE < content.size; number++) {
        Bytes chunk = bytes_slice(content, number * BLOB_CHUNK_SIZE, BLOB_CHUNK_SIZE);
        tx_queue(tx, &put_chunk, PARAMS(upload, number, chunk), NULL);
    }
    tx_queue(tx, &keep_one, PARAMS(blob.hash), NULL);
    tx_queue(tx, &end_upload, PARAMS(upload, blob.hash, blob.size), NULL);
    return blob;
}

Result blobs_store_small(Db *db, const char *org, const Bytes *contents, size_t count, Blob *blobs) {
    AUTO_ARENA Arena *arena = arena_new();
    Column hashes = {0}, all = {0};
    for (size_t i = 0; i < count; i++) {
        blobs[i] = (Blob){hash_of(contents[i]), (int64_t)contents[i].size};
        COLUMN_ADD(arena, &hashes, blobs[i].hash);
        COLUMN_ADD(arena, &all, contents[i].data ? contents[i] : BYTES(""));
    }
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    tx_queue(tx, &keep_all, PARAMS(hashes), NULL);
    tx_queue(tx, &put_many, PARAMS(hashes, all), NULL);
    return tx_commit(tx);
}

static void release_writer(void *object) {
    buffer_free(&((BlobWriter *)object)->unsent);
}

BlobWriter *blob_writer_new(Db *db, Arena *arena, const char *org, int64_t limit) {
    BlobWriter *writer = NEW(arena, BlobWriter);
    *writer = (BlobWriter){.db = db,
                           .org = text_copy(arena, org),
                           .upload = new_id(arena, "upload"),
                           .limit = limit,
                           .touched_at = monotonic_ms(),
                           .hasher = hasher_new(),
                           .in_bucket = pool_bucket(db) != NULL,
                           .unsent = buffer_new(pool_bucket(db) ? BUCKET_PART_SIZE : BLOB_CHUNK_SIZE),
                           .state = ok()};
    arena_defer(arena, release_writer, writer);
    return writer;
}

/* Chunks do not wait for the disk one by one: blob_finish() counts them, and its commit covers them all. */
static Result send_chunk(BlobWriter *writer) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(writer->db, arena, writer->org);
    tx_set(tx, "synchronous_commit", "off");
    if (writer->chunks == 0)
        tx_queue(tx, &begin_upload, PARAMS(writer->upload), NULL);
    if (monotonic_ms() - writer->touched_at > MINUTE_MS) {
        writer->touched_at = monotonic_ms();
        tx_queue(tx, &touch_upload, PARAMS(writer->upload), NULL);
    }
    tx_queue(tx, &put_chunk, PARAMS(writer->upload, writer->chunks, buffer_bytes(&writer->unsent)), NULL);
    writer->chunks++;
    buffer_clear(&writer->unsent);
    return tx_commit(tx);
}

static Result send_part(BlobWriter *writer) {
    TRY(bucket_put_part(writer->db, writer->org, writer->upload, writer->chunks++,
                        buffer_bytes(&writer->unsent)));
    buffer_clear(&writer->unsent);
    return ok();
}

static Result take_bytes(BlobWriter *writer, Bytes bytes) {
    if ((int64_t)bytes.size > writer->limit - writer->size)
        return fail(REASON_TOO_LARGE, "the content is larger than the limit of %ld bytes", writer->limit);
    writer->size += (int64_t)bytes.size;
    while (bytes.size > 0) {
        if (writer->unsent.size == writer->unsent.limit)
            TRY(writer->in_bucket ? send_part(writer) : send_chunk(writer));
        Bytes part = bytes_slice(bytes, 0, writer->unsent.limit - writer->unsent.size);
        hasher_add(&writer->hasher, part);
        buffer_append(&writer->unsent, part);
        bytes = (Bytes){bytes.data + part.size, bytes.size - part.size};
    }
    return ok();
}

/* What has arrived may be what filled the storage, so it is given to the next sweep. */
static Result abandon_if_refused(const BlobWriter *writer, Result result) {
    if (result.reason != REASON_STORAGE_FULL && result.reason != REASON_STORAGE_REFUSED)
        return result;
    AUTO_ARENA Arena *arena = arena_new();
    ignore(db_query(writer->db, arena, writer->org, &abandon_upload, PARAMS(writer->upload), &(Rows){0}));
    return result;
}

Result blob_write(BlobWriter *writer, Bytes bytes) {
    if (succeeded(writer->state))
        writer->state = abandon_if_refused(writer, take_bytes(writer, bytes));
    return writer->state;
}

static Result queue_last_chunk(Tx *tx, BlobWriter *writer) {
    Rows rows;
    tx_queue(tx, &put_chunk, PARAMS(writer->upload, writer->chunks, buffer_bytes(&writer->unsent)), NULL);
    TRY(tx_query(tx, &count_chunks, PARAMS(writer->upload), &rows));
    if (row_int(rows_at(&rows, 0), 0) != writer->chunks + 1)
        return fail(REASON_UNAVAILABLE, "the database restarted during the upload; send it again");
    return ok();
}

static Result commit_upload(BlobWriter *writer, Hash expected, Blob *blob) {
    writer->state = fail(REASON_INTERNAL, "the upload has ended");
    *blob = (Blob){hasher_finish(&writer->hasher), writer->size};
    if (hash_present(expected) && !hash_equal(expected, blob->hash))
        return fail(REASON_HASH_MISMATCH, "the content has the hash %s, not %s", hash_text(blob->hash).text,
                    hash_text(expected).text);
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(writer->db, arena, writer->org);
    if ((size_t)blob->size <= BLOB_CHUNK_SIZE) {
        queue_small(tx, *blob, buffer_bytes(&writer->unsent));
        return tx_commit(tx);
    }
    TRY(writer->in_bucket ? send_part(writer) : queue_last_chunk(tx, writer));
    buffer_free(&writer->unsent);
    tx_queue(tx, &keep_one, PARAMS(blob->hash), NULL);
    tx_queue(tx, &end_upload, PARAMS(writer->upload, blob->hash, blob->size), NULL);
    return tx_commit(tx);
}

Result blob_finish(BlobWriter *writer, Hash expected, Blob *blob) {
    TRY(writer->state);
    return abandon_if_refused(writer, commit_upload(writer, expected, blob));
}

static void release_reader(void *object) {
    arena_free(((BlobReader *)object)->chunk_arena);
}

Result blob_open(Db *db, Arena *arena, const char *org, Hash hash, BlobReader **reader) {
    Rows rows;
    *reader = NEW(arena, BlobReader);
    TRY(db_query(db, arena, org, &find_blob, PARAMS(hash), &rows));
    if (rows.count == 0)
        return fail(REASON_NOT_FOUND, "there is no content with the hash %s", hash_text(hash).text);
    Row row = rows_at(&rows, 0);
    **reader = (BlobReader){.db = db,
                            .org = text_copy(arena, org),
                            .blob = {hash, row_int(row, 0)},
                            .content = row_bytes(row, 1),
                            .upload = row_text(row, 2),
                            .in_bucket = row_bool(row, 3)};
    arena_defer(arena, release_reader, *reader);
    return ok();
}

int64_t blob_size(const BlobReader *reader) {
    return reader->blob.size;
}

static size_t chunk_size(const BlobReader *reader) {
    return reader->in_bucket ? BUCKET_PART_SIZE : BLOB_CHUNK_SIZE;
}

static Result fetch_chunk(BlobReader *reader, size_t number) {
    arena_free(reader->chunk_arena);
    Arena *arena = reader->chunk_arena = arena_new();
    Bytes chunk = reader->chunk = (Bytes){0};
    if (reader->in_bucket) {
        TRY(bucket_get_part(reader->db, arena, reader->org, reader->upload, (int64_t)number, &chunk));
    } else {
        Rows rows;
        TRY(db_query(reader->db, arena, reader->org, &get_chunk, PARAMS(reader->upload, number), &rows));
        chunk = rows.count > 0 ? row_bytes(rows_at(&rows, 0), 0) : chunk;
    }
    size_t whole = chunk_size(reader), left = (size_t)reader->blob.size - number * whole;
    if (chunk.size != (left < whole ? left : whole))
        return fail(REASON_INTERNAL, "chunk %zu of %s is missing or damaged", number,
                    hash_text(reader->blob.hash).text);
    reader->chunk = chunk;
    reader->chunk_number = number;
    return ok();
}

Result blob_read(BlobReader *reader, Bytes *piece) {
    *piece = BYTES("");
    if (reader->offset >= reader->blob.size)
        return ok();
    size_t number = (size_t)reader->offset / chunk_size(reader);
    if (reader->upload && (!reader->chunk.data || reader->chunk_number != number))
        TRY(fetch_chunk(reader, number));
    *piece = bytes_slice(reader->upload ? reader->chunk : reader->content,
                         (size_t)reader->offset % chunk_size(reader), BLOB_CHUNK_SIZE);
    reader->offset += (int64_t)piece->size;
    return ok();
}

Result blob_get(Db *db, Arena *arena, const char *org, Hash hash, size_t limit, Bytes *content) {
    BlobReader *reader = NULL;
    TRY(blob_open(db, arena, org, hash, &reader));
    if ((size_t)reader->blob.size > limit)
        return fail(REASON_TOO_LARGE, "the content has %ld bytes, over the limit of %zu", reader->blob.size,
                    limit);
    if (!reader->upload) {
        *content = reader->content;
        return ok();
    }
    AUTO_BUFFER Buffer whole = buffer_new(limit);
    for (Bytes piece; reader->offset < reader->blob.size; buffer_append(&whole, piece))
        TRY(blob_read(reader, &piece));
    *content = buffer_take(&whole, arena);
    return ok();
}

/* One upload to a transaction, since each may hold a gigabyte. */
static Result sweep_org(Db *db, const char *org, int64_t idle_ms, int64_t *removed) {
    for (Rows rows = {.affected = 1}; rows.affected > 0 && !loop_stopping(db_loop(db));
         *removed += rows.affected) {
        AUTO_ARENA Arena *arena = arena_new();
        TRY(db_query(db, arena, org, &drop_idle_upload, PARAMS(idle_ms), &rows));
    }
    return ok();
}

Result blobs_sweep_uploads(Db *db, int64_t idle_ms, int64_t *removed) {
    AUTO_ARENA Arena *arena = arena_new();
    Rows orgs;
    *removed = 0;
    TRY(db_query(db, arena, NULL, &find_idle_orgs, PARAMS(idle_ms), &orgs));
    FOR_EACH_ROW(row, &orgs) {
        TRY(sweep_org(db, row_text(row, 0), idle_ms, removed));
    }
    return ok();
}

Result blobs_get_unchunked(Db *db, Arena *arena, const char *org, const Blob *blobs, size_t count,
                           Bytes *contents) {
    STATEMENT(
        unchunked_blobs,
        "SELECT (SELECT content FROM blobs WHERE org = current_org() AND hash = wanted.hash "
        "        AND size = wanted.size) "
        "FROM unnest($1::bytea[], $2::bigint[]) WITH ORDINALITY wanted (hash, size, place) ORDER BY place");
    Column hashes = {0}, sizes = {0};
    for (size_t i = 0; i < count; i++) {
        COLUMN_ADD(arena, &hashes, blobs[i].hash);
        COLUMN_ADD(arena, &sizes, blobs[i].size);
    }
    Rows rows;
    TRY(db_query(db, arena, org, &unchunked_blobs, PARAMS(hashes, sizes), &rows));
    FOR_EACH_ROW(row, &rows) {
        contents[row.index] = row_bytes(row, 0);
    }
    return ok();
}
