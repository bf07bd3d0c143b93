#include "lib/store/chunks.h"

#include "lib/base/chunker.h"
#include "lib/store/bucket.h"
#include "lib/store/columns.h"
#include "lib/store/pool.h"

#include <stdlib.h>
#include <string.h>

STATEMENT(begin_upload, "INSERT INTO blob_uploads (id) VALUES ($1)");
STATEMENT(touch_upload, "UPDATE blob_uploads SET active_at = now_ms() WHERE id = $1");
/* Chunks are locked in the order of their hashes, here and by release_chunks() in the migrations. */
STATEMENT(
    name_known,
    "INSERT INTO blob_chunks (upload, number, hash) SELECT $1, place, its_hash FROM"
    " (SELECT * FROM unnest($2::integer[], $3::bytea[]) given (place, its_hash) ORDER BY its_hash) wanted,"
    " LATERAL (SELECT FROM chunks WHERE hash = its_hash FOR KEY SHARE) held"
    " WHERE EXISTS (SELECT FROM blob_uploads WHERE id = $1) RETURNING number");
/* The update changes nothing, but locks a chunk that is there already until it has been named. */
STATEMENT(add_chunk, "INSERT INTO chunks (hash, size, content, upload, number) VALUES ($1, $2, $3, $4, $5)"
                     " ON CONFLICT (org, hash) DO UPDATE SET number = NULL WHERE false");
STATEMENT(name_chunk, "INSERT INTO blob_chunks (upload, number, hash) VALUES ($1, $2, $3)");
/* Another upload brought the same chunk meanwhile. */
STATEMENT(drop_spare_object,
          "UPDATE blob_objects SET dropped = true WHERE upload = $1 AND number = $2 AND NOT"
          " (SELECT coalesce(upload = $1 AND number = $2, false) FROM chunks WHERE hash = $3)");
STATEMENT(count_chunks, "SELECT count(*) FROM blob_chunks WHERE upload = $1");
/* Of the next 16, those that fit $3 bytes. Only these are read from where PostgreSQL keeps large values. */
STATEMENT(
    read_chunks,
    "SELECT place, content, hash, upload, number FROM (SELECT *, sum(size) OVER (ORDER BY place) AS reach"
    " FROM (SELECT p.number AS place, coalesce(p.content, c.content) AS content, p.hash, c.upload, c.number,"
    " coalesce(length(p.content), c.size) AS size FROM blob_chunks p"
    " LEFT JOIN LATERAL (SELECT * FROM chunks WHERE hash = p.hash OFFSET 0) c ON true"
    " WHERE p.upload = $1 AND p.number >= $2 ORDER BY p.number LIMIT 16) coming) summed"
    " WHERE reach <= $3 ORDER BY place");
STATEMENT(read_parts, "SELECT number, NULL::bytea, hash, upload, number FROM blob_objects"
                      " WHERE upload = $1 AND number = $2");

/* A bucket is slower to answer, so it gets more at once. */
size_t chunks_window(const Db *db) {
    return (pool_bucket(db) ? 4 : 2) * CHUNK_MAX;
}

Chunks chunks_cut(Arena *arena, Bytes *rest, int64_t first, bool at_end) {
    Chunks chunks = {0};
    while (rest->size >= (at_end ? 1 : CHUNK_MAX)) {
        Bytes content = bytes_slice(*rest, 0, chunk_cut(*rest));
        Chunk chunk = {first++, hash_of(content), content};
        PUSH(arena, &chunks, chunk);
        *rest = bytes_slice(*rest, content.size, SIZE_MAX);
    }
    return chunks;
}

static int by_hash(const void *left, const void *right) {
    const Chunk *one = left, *other = right;
    return memcmp(one->hash.bytes, other->hash.bytes, HASH_SIZE);
}

void chunks_sort(Chunks chunks) {
    if (chunks.count > 0)
        qsort(chunks.items, chunks.count, sizeof(Chunk), by_hash);
}

bool chunks_repeat(Chunks sorted, size_t index) {
    return index > 0 && hash_equal(sorted.items[index].hash, sorted.items[index - 1].hash);
}

static void queue_new(Tx *tx, const char *upload, Chunks sorted, bool in_bucket) {
    for (size_t i = 0; i < sorted.count; i++) {
        const Chunk *chunk = &sorted.items[i];
        if (!chunks_repeat(sorted, i) && in_bucket) {
            tx_queue(tx, &add_chunk, PARAMS(chunk->hash, chunk->content.size, NULL, upload, chunk->number),
                     NULL);
            tx_queue(tx, &drop_spare_object, PARAMS(upload, chunk->number, chunk->hash), NULL);
        } else if (!chunks_repeat(sorted, i)) {
            tx_queue(tx, &add_chunk, PARAMS(chunk->hash, chunk->content.size, chunk->content, NULL, NULL),
                     NULL);
        }
        tx_queue(tx, &name_chunk, PARAMS(upload, chunk->number, chunk->hash), NULL);
    }
}

void chunks_put(Tx *tx, const char *upload, Chunks chunks) {
    tx_queue(tx, &begin_upload, PARAMS(upload), NULL);
    chunks_sort(chunks);
    queue_new(tx, upload, chunks, false);
}

static Result upload_lost(void) {
    return fail(REASON_UNAVAILABLE,
                "the upload was silent for too long, or the database restarted during it; send it again");
}

/* Names the chunks that the org has, and gives back the others, sorted by hash. */
static Result reuse(Db *db, Arena *arena, const char *org, const char *upload, Chunks chunks,
                    Chunks *lacking) {
    int64_t first = chunks.items->number;
    ParamArray numbers = {0}, hashes = {0};
    for (size_t i = 0; i < chunks.count; i++) {
        ARRAY_ADD(arena, &numbers, chunks.items[i].number);
        ARRAY_ADD(arena, &hashes, chunks.items[i].hash);
    }
    Rows live, named;
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    tx_set(tx, "synchronous_commit", "off");
    tx_queue(tx, first == 0 ? &begin_upload : &touch_upload, PARAMS(upload), &live);
    tx_queue(tx, &name_known, PARAMS(upload, numbers, hashes), &named);
    TRY(tx_commit(tx));
    if (live.affected != 1)
        return upload_lost();
    bool *known = NEW_ARRAY(arena, bool, chunks.count);
    FOR_EACH_ROW(row, &named) {
        known[row_int(row, 0) - first] = true;
    }
    for (size_t i = 0; i < chunks.count; i++)
        if (!known[i])
            PUSH(arena, lacking, chunks.items[i]);
    chunks_sort(*lacking);
    return ok();
}

Result chunks_store(Db *db, const char *org, const char *upload, Chunks chunks) {
    AUTO_ARENA Arena *arena = arena_new();
    Chunks lacking = {0};
    if (chunks.count > 0)
        TRY(reuse(db, arena, org, upload, chunks, &lacking));
    if (lacking.count == 0)
        return ok();
    bool in_bucket = pool_bucket(db) != NULL;
    if (in_bucket) {
        BucketObjects objects = {0};
        for (size_t i = 0; i < lacking.count; i++)
            if (!chunks_repeat(lacking, i))
                PUSH(arena, &objects,
                     (BucketObject){upload, lacking.items[i].number, lacking.items[i].hash,
                                    lacking.items[i].content});
        TRY(bucket_put(db, org, objects));
    }
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    Rows live;
    tx_set(tx, "synchronous_commit", "off");
    TRY(tx_query(tx, &touch_upload, PARAMS(upload), &live));
    if (live.affected != 1)
        return upload_lost();
    queue_new(tx, upload, lacking, in_bucket);
    return tx_commit(tx);
}

Result chunks_check(Tx *tx, const char *upload, int64_t count) {
    int64_t stored;
    TRY(tx_read(tx, &count_chunks, PARAMS(upload), INTO(&stored)));
    return stored == count ? ok() : upload_lost();
}

Result chunks_fetch(Db *db, Arena *arena, const char *org, ChunkSource source, int64_t first,
                    Chunks *chunks) {
    Rows rows;
    TRY(source.in_parts
            ? db_query(db, arena, org, &read_parts, PARAMS(source.upload, first), &rows)
            : db_query(db, arena, org, &read_chunks, PARAMS(source.upload, first, chunks_window(db)), &rows));
    *chunks = (Chunks){0};
    BucketObjects objects = {0};
    FOR_EACH_ROW(row, &rows) {
        Chunk chunk = {row_int(row, 0), row_hash(row, 2), row_bytes(row, 1)};
        if (chunk.number != first + (int64_t)row.index || (!chunk.content.data && row_null(row, 3)))
            break;
        PUSH(arena, chunks, chunk);
        if (!chunk.content.data)
            PUSH(arena, &objects, (BucketObject){row_text(row, 3), row_int(row, 4), chunk.hash});
    }
    if (objects.count > 0)
        TRY(bucket_get(db, arena, org, objects));
    for (size_t i = 0, taken = 0; i < chunks->count && taken < objects.count; i++)
        if (!chunks->items[i].content.data)
            chunks->items[i].content = objects.items[taken++].content;
    return ok();
}
