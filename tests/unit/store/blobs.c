#include "store/blobs.h"

#include "tests/support/database.h"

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

Test(blobs, every_size_comes_back_whole_and_from_any_offset) {
    Db *db = test_database()->db;
    Random random = {11};
    const size_t sizes[] = {
        0, 1, BLOB_CHUNK_SIZE - 1, BLOB_CHUNK_SIZE, BLOB_CHUNK_SIZE + 1, 2 * BLOB_CHUNK_SIZE, 900001};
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
    Bytes kept = noise(&random, 3 * BLOB_CHUNK_SIZE), other = noise(&random, 2 * BLOB_CHUNK_SIZE), read;
    Blob blob;
    assert_ok(blob_finish(write_in_pieces(db, &random, kept), (Hash){0}, &blob));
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
    cr_assert_str_eq(test_sql(database, "SELECT count(*) FROM blob_chunks"), "3");
    assert_stored(db, "acme", kept);
}

Test(blobs, a_lost_chunk_is_never_passed_off_as_content) {
    TestDatabase *database = test_database();
    Random random = {13};
    Bytes content = noise(&random, 3 * BLOB_CHUNK_SIZE), read;
    Blob blob;
    BlobWriter *writer = write_in_pieces(database->db, &random, content);
    test_sql(database, "DELETE FROM blob_chunks WHERE number = 1");
    assert_fails(blob_finish(writer, (Hash){0}, &blob), REASON_UNAVAILABLE, "send it again");

    assert_ok(blob_finish(write_in_pieces(database->db, &random, content), (Hash){0}, &blob));
    test_sql(database, "DELETE FROM blob_chunks WHERE number = 1");
    assert_fails(blob_get(database->db, test_arena(), "acme", blob.hash, MIB, &read), REASON_INTERNAL,
                 "chunk 1");
}
