#include "lib/store/blobs.h"

#include "lib/base/chunker.h"
#include "lib/store/retention.h"
#include "tests/support/database.h"

#include <stdlib.h>
#include <string.h>

static Bytes noise(Random *random, size_t size) {
    char *data = NEW_ARRAY(test_arena(), char, size + 1);
    for (size_t i = 0; i < size; i++)
        data[i] = (char)random_next(random);
    return (Bytes){data, size};
}

static BlobWriter *write_in_pieces(Db *db, Random *random, Bytes content) {
    BlobWriter *writer = blob_writer_new(db, test_arena(), "acme", GIB);
    for (size_t done = 0; done < content.size;) {
        Bytes piece = bytes_slice(content, done, random_below(random, 2 * BLOB_CHUNK_SIZE));
        assert_ok(blob_write(writer, piece));
        done += piece.size;
    }
    return writer;
}

static void assert_stored(Db *db, const char *org, Bytes content) {
    Bytes read;
    assert_ok(blob_get(db, test_arena(), org, hash_of(content), content.size, &read));
    cr_assert(bytes_equal(read, content));
}

static int64_t count(const TestDatabase *database, const char *table) {
    return strtol(test_sql(database, "SELECT count(*) FROM %s", table), NULL, 10);
}

Test(blobs, every_size_comes_back_whole_and_from_any_offset) {
    Db *db = test_database()->db;
    Random random = {11};
    const size_t sizes[] = {0,
                            1,
                            BLOB_CHUNK_SIZE - 1,
                            BLOB_CHUNK_SIZE,
                            BLOB_CHUNK_SIZE + 1,
                            2 * BLOB_CHUNK_SIZE,
                            900001,
                            2 * CHUNK_MAX,
                            2 * CHUNK_MAX + 1,
                            5000001};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        Bytes content = noise(&random, sizes[i]);
        Blob blob;
        BlobReader *reader = NULL;
        assert_ok(blob_finish(write_in_pieces(db, &random, content), hash_of(content), &blob));
        assert_stored(db, "acme", content);
        assert_fails(blob_open(db, test_arena(), "zenith", blob.hash, &reader), REASON_NOT_FOUND,
                     "no content");

        Tx *tx = tx_begin(db, test_arena(), "zenith");
        blob_put(tx, content);
        assert_ok(tx_commit(tx));
        assert_stored(db, "zenith", content);
    }
}

Test(blobs, what_is_refused_repeated_or_abandoned_is_swept_and_the_rest_stays) {
    TestDatabase *database = test_database();
    Db *db = database->db;
    Random random = {12};
    Bytes kept = noise(&random, 3 * BLOB_CHUNK_SIZE), other = noise(&random, 3 * CHUNK_MAX), read;
    Blob blob;
    assert_ok(blob_finish(write_in_pieces(db, &random, kept), (Hash){0}, &blob));
    int64_t chunks = count(database, "chunks");
    assert_ok(blob_finish(write_in_pieces(db, &random, kept), (Hash){0}, &blob));
    assert_fails(blob_finish(write_in_pieces(db, &random, other), hash_of(kept), &blob), REASON_HASH_MISMATCH,
                 "has the hash");
    assert_fails(blob_write(blob_writer_new(db, test_arena(), "acme", 10), other), REASON_TOO_LARGE,
                 "10 bytes");
    assert_fails(blob_get(db, test_arena(), "acme", hash_of(kept), 100, &read), REASON_TOO_LARGE,
                 "limit of 100");

    int64_t removed = 0;
    assert_ok(blobs_sweep_uploads(db, HOUR_MS, &removed));
    cr_assert_eq(removed, 1, "only the repeat may go while the other could still be under way");
    assert_ok(blobs_sweep_uploads(db, 0, &removed));
    cr_assert_eq(removed, 1);
    cr_assert_eq(count(database, "chunks"), chunks);
    assert_stored(db, "acme", kept);
}

Test(blobs, a_lost_chunk_is_never_passed_off_as_content) {
    TestDatabase *database = test_database();
    Random random = {13};
    Bytes content = noise(&random, 3 * CHUNK_MAX), read;
    Blob blob;
    BlobWriter *writer = write_in_pieces(database->db, &random, content);
    test_sql(database, "DELETE FROM blob_chunks WHERE number = 1");
    assert_fails(blob_finish(writer, (Hash){0}, &blob), REASON_UNAVAILABLE, "send it again");

    assert_ok(blob_finish(write_in_pieces(database->db, &random, content), (Hash){0}, &blob));
    test_sql(database, "DELETE FROM blob_chunks WHERE number = 1");
    assert_fails(blob_get(database->db, test_arena(), "acme", blob.hash, GIB, &read), REASON_INTERNAL,
                 "chunk 1");
}

/* Nothing refers to these tests' blobs, so one goes as soon as it is looked at. */
static void forget(const TestDatabase *database, Bytes content) {
    int64_t seen = 0, removed = 0;
    test_sql(database, "UPDATE blobs SET check_at = 0 WHERE hash = '\\x%s'", hash_hex(hash_of(content)).text);
    assert_ok(blobs_collect(database->db, 10, &seen, &removed));
    assert_ok(blobs_sweep_uploads(database->db, HOUR_MS, &removed));
}

static Bytes with_insertion(Bytes content, size_t at, const char *text) {
    AUTO_BUFFER Buffer edited = buffer_new(BUFFER_ROOMY);
    buffer_append(&edited, bytes_slice(content, 0, at));
    buffer_append_text(&edited, text);
    buffer_append(&edited, bytes_slice(content, at, SIZE_MAX));
    return buffer_take(&edited, test_arena());
}

Test(blobs, an_edit_costs_a_chunk_or_two_and_erasing_it_leaves_only_what_is_shared) {
    TestDatabase *database = test_database();
    Random random = {14};
    Bytes original = noise(&random, 6 * MIB), edited = with_insertion(original, 3 * MIB, "a secret");
    Blob blob;
    assert_ok(blob_finish(write_in_pieces(database->db, &random, original), (Hash){0}, &blob));
    int64_t chunks = count(database, "chunks");
    assert_ok(blob_finish(write_in_pieces(database->db, &random, edited), (Hash){0}, &blob));
    cr_assert(count(database, "chunks") <= chunks + 2);
    assert_stored(database->db, "acme", edited);
    const char *secrets = "chunks WHERE position('a secret' IN content) > 0";
    cr_assert_eq(count(database, secrets), 1);
    forget(database, edited);
    cr_assert_eq(count(database, secrets), 0);
    cr_assert_eq(count(database, "chunks"), chunks);
    assert_stored(database->db, "acme", original);
    forget(database, original);
    cr_assert_eq(count(database, "chunks"), 0);
}

Test(blobs, content_that_repeats_itself_is_kept_once_for_each_org) {
    TestDatabase *database = test_database();
    Bytes zeroes = {NEW_ARRAY(test_arena(), char, 5 * CHUNK_MAX), 5 * CHUNK_MAX};
    Blob blob;
    assert_ok(blob_finish(write_in_pieces(database->db, &(Random){15}, zeroes), (Hash){0}, &blob));
    Tx *tx = tx_begin(database->db, test_arena(), "zenith");
    blob_put(tx, zeroes);
    assert_ok(tx_commit(tx));
    cr_assert_str_eq(test_sql(database, "SELECT string_agg(org, ' ' ORDER BY org) FROM chunks"),
                     "acme zenith");
    assert_stored(database->db, "acme", zeroes);
    assert_stored(database->db, "zenith", zeroes);
}

typedef struct {
    const TestDatabase *database;
    Bytes shared;
    int number;
} Churner;

static void churn(void *context) {
    const Churner *churner = context;
    Random random = {(uint64_t)churner->number};
    for (int round = 0; round < 5; round++) {
        Bytes own = with_insertion(churner->shared, random_below(&random, churner->shared.size),
                                   format("%d %d", churner->number, round));
        Blob blob;
        assert_ok(blob_finish(write_in_pieces(churner->database->db, &random, own), (Hash){0}, &blob));
        assert_stored(churner->database->db, "acme", own);
        forget(churner->database, own);
    }
}

Test(blobs, chunks_that_are_reused_while_they_are_collected_are_neither_lost_nor_left) {
    TestDatabase *database = test_database();
    Bytes shared = noise(&(Random){16}, 5 * MIB / 2);
    Churner churners[3];
    TaskGroup group = {0};
    for (int i = 0; i < (int)COUNT(churners); i++) {
        churners[i] = (Churner){database, shared, i + 1};
        task_group_spawn(test_loop(), &group, churn, &churners[i]);
    }
    task_group_wait(test_loop(), &group);
    cr_assert_eq(count(database, "chunks"), 0);
}

Test(blobs, a_reader_may_be_left_while_it_reads_ahead) {
    Db *db = test_database()->db;
    Random random = {17};
    Bytes content = noise(&random, 4 * MIB), piece;
    Blob blob;
    assert_ok(blob_finish(write_in_pieces(db, &random, content), (Hash){0}, &blob));
    Arena *arena = arena_new();
    BlobReader *reader = NULL;
    assert_ok(blob_open(db, arena, "acme", blob.hash, &reader));
    assert_ok(blob_read(reader, &piece));
    cr_assert(piece.size > 0 && bytes_equal(piece, bytes_slice(content, 0, piece.size)));
    arena_free(arena);
    assert_stored(db, "acme", content);
    assert_eventually(db_usage(db).busy == 0);
}

Test(blobs, an_upload_that_holds_its_own_bytes_is_read_and_collected) {
    TestDatabase *database = test_database();
    size_t size = 9 * BLOB_CHUNK_SIZE;
    Bytes content = {memset(NEW_ARRAY(test_arena(), char, size), 'x', size), size};
    test_sql(database, "INSERT INTO blob_uploads VALUES ('acme', 'old', NULL)");
    test_sql(database,
             "INSERT INTO blob_chunks SELECT 'acme', 'old', n, repeat('x', %zu)::bytea FROM "
             "generate_series(0, 8) n",
             BLOB_CHUNK_SIZE);
    test_sql(database, "INSERT INTO blobs (org, hash, size, upload) VALUES ('acme', '\\x%s', %zu, 'old')",
             hash_hex(hash_of(content)).text, size);
    assert_stored(database->db, "acme", content);
    forget(database, content);
    cr_assert_eq(count(database, "blob_chunks"), 0);
}
