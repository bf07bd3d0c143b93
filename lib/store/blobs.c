#include "lib/store/blobs.h"

#include "lib/store/chunks.h"
#include "lib/store/columns.h"

STATEMENT(put_small, "INSERT INTO blobs (hash, size, content) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
/* Given in the order of their hashes, so that two of these with content in common cannot deadlock. The update
 * is that of keep_blobs(). */
STATEMENT(put_many,
          "INSERT INTO blobs (hash, size, content, created_at, check_at)"
          " SELECT hash, length(content), content, (SELECT now_ms()), (SELECT now_ms() + blob_grace_ms())"
          " FROM (SELECT unnest($1::bytea[]), unnest($2::bytea[])) given (hash, content)"
          " ON CONFLICT (org, hash) DO UPDATE SET check_at = excluded.check_at"
          " WHERE blobs.check_at < excluded.check_at - blob_grace_ms() / 2");
/* So that content which the org has already is not collected before the caller refers to it. */
STATEMENT(keep_one, "SELECT keep_blobs(ARRAY[$1::bytea])");
STATEMENT(abandon_upload, "UPDATE blob_uploads SET active_at = 0 WHERE id = $1 AND active_at IS NOT NULL");
/* If the org has this content already, the upload is marked as long idle and left to the sweeper. */
STATEMENT(end_upload, "WITH stored AS (INSERT INTO blobs (upload, hash, size) VALUES ($1, $2, $3)"
                      "                ON CONFLICT DO NOTHING RETURNING 1)"
                      " UPDATE blob_uploads SET active_at = CASE WHEN NOT EXISTS (TABLE stored) THEN 0 END"
                      " WHERE id = $1");
STATEMENT(find_blob, "SELECT size, content, upload, (SELECT in_bucket FROM blob_uploads WHERE id = upload)"
                     " FROM blobs WHERE hash = $1");
STATEMENT(find_idle_orgs, "SELECT orgs_with_idle_uploads(now_ms() - $1)");
STATEMENT(drop_idle_upload, "DELETE FROM blob_uploads WHERE id = (SELECT id FROM blob_uploads"
                            " WHERE active_at <= now_ms() - $1 LIMIT 1 FOR UPDATE SKIP LOCKED)");

struct BlobWriter {
    Db *db;
    const char *org;
    const char *upload;
    int64_t limit, size;
    int64_t chunks;
    Hasher hasher;
    Buffer unsent;
    Result state;
};

/* Some chunks that follow each other, fetched by a task of their own. It may outlive its reader. */
typedef struct {
    Arena *arena; /* holds all of this */
    Db *db;
    const char *org;
    ChunkSource source;
    int64_t first;
    Chunks chunks;
    Result result;
    bool done, abandoned;
    Signal ended;
} Stretch;

struct BlobReader {
    Db *db;
    const char *org;
    Blob blob;
    ChunkSource source;
    int64_t offset;
    Bytes unread; /* of the current chunk, or of a small blob */
    Stretch *current;
    size_t taken;  /* of its chunks */
    Stretch *next; /* on its way while the caller passes on the current one */
};

/* A writer has its window and a copy on its way to the database. A reader has one window and the next. */
size_t blob_stream_memory(const Db *db, int64_t size) {
    return 2 * (size >= 0 && (size_t)size < chunks_window(db) ? (size_t)size : chunks_window(db));
}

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
    chunks_put(tx, upload, chunks_cut(tx_outgoing(tx), &content, 0, true));
    tx_queue(tx, &keep_one, PARAMS(blob.hash), NULL);
    tx_queue(tx, &end_upload, PARAMS(upload, blob.hash, blob.size), NULL);
    return blob;
}

Result blobs_store_small(Db *db, const char *org, const Bytes *contents, size_t count, Blob *blobs) {
    AUTO_ARENA Arena *arena = arena_new();
    Chunks all = {NEW_ARRAY(arena, Chunk, count), count};
    for (size_t i = 0; i < count; i++) {
        blobs[i] = (Blob){hash_of(contents[i]), (int64_t)contents[i].size};
        all.items[i] = (Chunk){.hash = blobs[i].hash, .content = contents[i].data ? contents[i] : BYTES("")};
    }
    chunks_sort(all);
    Param arrays[2] = {0};
    for (size_t i = 0; i < count; i++)
        if (!chunks_repeat(all, i))
            arrays_add_row(arena, arrays, PARAMS(all.items[i].hash, all.items[i].content));
    return db_execute(db, org, &put_many, (Params){arrays, COUNT(arrays)});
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
                           .hasher = hasher_new(),
                           .unsent = buffer_new(chunks_window(db)),
                           .state = ok()};
    arena_defer(arena, release_writer, writer);
    return writer;
}

static Result send_chunks(BlobWriter *writer, bool at_end) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes rest = buffer_bytes(&writer->unsent);
    Chunks chunks = chunks_cut(arena, &rest, writer->chunks, at_end);
    TRY(chunks_store(writer->db, writer->org, writer->upload, chunks));
    writer->chunks += (int64_t)chunks.count;
    buffer_consume(&writer->unsent, writer->unsent.size - rest.size);
    return ok();
}

static Result take_bytes(BlobWriter *writer, Bytes bytes) {
    if ((int64_t)bytes.size > writer->limit - writer->size)
        return fail(REASON_TOO_LARGE, "the content is larger than the limit of %ld bytes", writer->limit);
    writer->size += (int64_t)bytes.size;
    while (bytes.size > 0) {
        if (writer->unsent.size == writer->unsent.limit)
            TRY(send_chunks(writer, false));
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
    ignore(db_execute(writer->db, writer->org, &abandon_upload, PARAMS(writer->upload)));
    return result;
}

Result blob_write(BlobWriter *writer, Bytes bytes) {
    if (succeeded(writer->state))
        writer->state = abandon_if_refused(writer, take_bytes(writer, bytes));
    return writer->state;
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
    TRY(send_chunks(writer, true));
    buffer_free(&writer->unsent);
    TRY(chunks_check(tx, writer->upload, writer->chunks));
    tx_queue(tx, &keep_one, PARAMS(blob->hash), NULL);
    tx_queue(tx, &end_upload, PARAMS(writer->upload, blob->hash, blob->size), NULL);
    return tx_commit(tx);
}

Result blob_finish(BlobWriter *writer, Hash expected, Blob *blob) {
    TRY(writer->state);
    return abandon_if_refused(writer, commit_upload(writer, expected, blob));
}

static void stretch_fetch(void *context) {
    Stretch *stretch = context;
    stretch->result = chunks_fetch(stretch->db, stretch->arena, stretch->org, stretch->source, stretch->first,
                                   &stretch->chunks);
    stretch->done = true;
    signal_wake_all(&stretch->ended);
    if (stretch->abandoned)
        arena_free(stretch->arena);
}

static Stretch *stretch_begin(const BlobReader *reader, int64_t first) {
    Arena *arena = arena_new();
    Stretch *stretch = NEW(arena, Stretch);
    ChunkSource source = {text_copy(arena, reader->source.upload), reader->source.in_parts};
    *stretch = (Stretch){arena, reader->db, text_copy(arena, reader->org), source, first};
    task_spawn(db_loop(reader->db), stretch_fetch, stretch);
    return stretch;
}

static void stretch_release(Stretch *stretch) {
    if (stretch && stretch->done)
        arena_free(stretch->arena);
    else if (stretch)
        stretch->abandoned = true;
}

static void release_reader(void *object) {
    BlobReader *reader = object;
    stretch_release(reader->current);
    stretch_release(reader->next);
    reader->current = reader->next = NULL;
}

Result blob_open(Db *db, Arena *arena, const char *org, Hash hash, BlobReader **reader) {
    Rows rows;
    *reader = NEW(arena, BlobReader);
    TRY(db_query(db, arena, org, &find_blob, PARAMS(hash), &rows));
    if (rows.count == 0)
        return fail(REASON_NOT_FOUND, "there is no content with the hash %s", hash_text(hash).text);
    BlobReader *opened = *reader;
    *opened = (BlobReader){.db = db, .org = text_copy(arena, org), .blob.hash = hash};
    rows_read(&rows,
              INTO(&opened->blob.size, &opened->unread, &opened->source.upload, &opened->source.in_parts));
    arena_defer(arena, release_reader, *reader);
    return ok();
}

int64_t blob_size(const BlobReader *reader) {
    return reader->blob.size;
}

static Result advance(BlobReader *reader) {
    Stretch *next = reader->next = reader->next ? reader->next : stretch_begin(reader, 0);
    while (!next->done)
        signal_wait(db_loop(reader->db), &next->ended, FOREVER);
    TRY(next->result);
    int64_t end = reader->offset;
    for (size_t i = 0; i < next->chunks.count; i++)
        end += (int64_t)next->chunks.items[i].content.size;
    if (next->chunks.count == 0 || end > reader->blob.size)
        return fail(REASON_INTERNAL, "chunk %ld of %s is missing or damaged", next->first,
                    hash_text(reader->blob.hash).text);
    stretch_release(reader->current);
    reader->current = next;
    reader->taken = 0;
    reader->next =
        end < reader->blob.size ? stretch_begin(reader, next->first + (int64_t)next->chunks.count) : NULL;
    return ok();
}

Result blob_read(BlobReader *reader, Bytes *piece) {
    *piece = BYTES("");
    if (reader->offset >= reader->blob.size)
        return ok();
    while (reader->unread.size == 0) {
        if (!reader->current || reader->taken == reader->current->chunks.count)
            TRY(advance(reader));
        reader->unread = reader->current->chunks.items[reader->taken++].content;
    }
    *piece = bytes_slice(reader->unread, 0, BLOB_CHUNK_SIZE);
    reader->unread = bytes_slice(reader->unread, piece->size, SIZE_MAX);
    reader->offset += (int64_t)piece->size;
    return ok();
}

Result blob_get(Db *db, Arena *arena, const char *org, Hash hash, size_t limit, Bytes *content) {
    BlobReader *reader = NULL;
    TRY(blob_open(db, arena, org, hash, &reader));
    if ((size_t)reader->blob.size > limit)
        return fail(REASON_TOO_LARGE, "the content has %ld bytes, over the limit of %zu", reader->blob.size,
                    limit);
    if (!reader->source.upload) {
        *content = reader->unread;
        return ok();
    }
    AUTO_BUFFER Buffer whole = buffer_new(limit);
    for (Bytes piece; reader->offset < reader->blob.size; buffer_append(&whole, piece))
        TRY(blob_read(reader, &piece));
    release_reader(reader);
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
    Texts orgs;
    *removed = 0;
    TRY(db_texts(db, arena, NULL, &find_idle_orgs, PARAMS(idle_ms), &orgs));
    for (size_t i = 0; i < orgs.count; i++)
        TRY(sweep_org(db, orgs.items[i], idle_ms, removed));
    return ok();
}

Result blobs_get_unchunked(Db *db, Arena *arena, const char *org, const Blob *blobs, size_t count,
                           Bytes *contents) {
    STATEMENT(
        unchunked_blobs,
        "SELECT (SELECT content FROM blobs WHERE org = current_org() AND hash = wanted.hash "
        "        AND size = wanted.size) "
        "FROM unnest($1::bytea[], $2::bigint[]) WITH ORDINALITY wanted (hash, size, place) ORDER BY place");
    ParamArray hashes = {0}, sizes = {0};
    for (size_t i = 0; i < count; i++) {
        ARRAY_ADD(arena, &hashes, blobs[i].hash);
        ARRAY_ADD(arena, &sizes, blobs[i].size);
    }
    Rows rows;
    TRY(db_query(db, arena, org, &unchunked_blobs, PARAMS(hashes, sizes), &rows));
    FOR_EACH_ROW(row, &rows) {
        contents[row.index] = row_bytes(row, 0);
    }
    return ok();
}
