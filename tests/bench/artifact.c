/* A large artifact into a run and out again, beside PostgreSQL's COPY of the same bytes in the same chunks;
 * and the gateway's peak memory meanwhile. */
#include "lib/store/blobs.h"
#include "tests/bench/support/measure.h"
#include "tests/bench/support/process.h"
#include "tests/support/agent.h"

#include <endian.h>
#include <fcntl.h>
#include <libpq-fe.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    double in_ns, out_ns;
    double unchecked_ns; /* out to a client that, like COPY's, does not hash what it gets */
} Timing;

/* Random, so that nothing on the way can compress it. */
static int make_file(size_t chunks, Hash *hash) {
    int fd = open(scratch_folder(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    cr_assert(fd >= 0);
    char *chunk = NEW_ARRAY(test_arena(), char, BLOB_CHUNK_SIZE);
    Hasher hasher = hasher_new();
    for (size_t i = 0; i < chunks; i++) {
        random_fill(chunk, BLOB_CHUNK_SIZE);
        hasher_add(&hasher, (Bytes){chunk, BLOB_CHUNK_SIZE});
        assert_ok(fd_write_all(fd, (Bytes){chunk, BLOB_CHUNK_SIZE}));
    }
    *hash = hasher_finish(&hasher);
    cr_assert(fsync(fd) == 0 && lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}

static double download_unchecked(const Remote *remote, const char *path, int64_t size) {
    int64_t began = monotonic_ns();
    HttpCall call = {.url = format("%s%s", remote->url, path), .timeout_ms = FOREVER, .reach = REACH_PRIVATE};
    AUTO_HTTP_STREAM HttpStream *stream = NULL;
    assert_ok(http_open(remote->client, test_arena(), &call, &stream));
    for (Bytes piece = BYTES("-"); piece.size > 0; size -= (int64_t)piece.size)
        assert_ok(http_read(stream, &piece));
    cr_assert_eq(size, 0);
    return (double)(monotonic_ns() - began);
}

static double hashing_ns(size_t chunks) {
    Bytes chunk = {NEW_ARRAY(test_arena(), char, BLOB_CHUNK_SIZE), BLOB_CHUNK_SIZE};
    Hasher hasher = hasher_new();
    int64_t began = monotonic_ns();
    for (size_t i = 0; i < chunks; i++)
        hasher_add(&hasher, chunk);
    return (double)(monotonic_ns() - began);
}

static Timing through_gateway(const Agent *agent, int fd, Hash hash) {
    AUTO_CLOSE int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
    Transfer upload = {fd}, download = {sink, .hasher = hasher_new()};
    RemoteCall put = {"PUT", format("/v1/runs/%s/files?path=input/big", agent->run), .upload = &upload};
    RemoteCall get = {"GET", format("/v1/runs/%s/files/content?path=input/big", agent->run),
                      .download = &download};
    int64_t began = monotonic_ns();
    assert_ok(remote_call(&agent->runner->remote, test_arena(), &put, NULL));
    int64_t stored = monotonic_ns();
    assert_ok(remote_call(&agent->runner->remote, test_arena(), &get, NULL));
    Timing timing = {(double)(stored - began), (double)(monotonic_ns() - stored)};
    cr_assert(hash_equal(hasher_finish(&download.hasher), hash));
    timing.unchecked_ns = download_unchecked(&agent->runner->remote, get.path, download.done);
    return timing;
}

static void expect(PGconn *connection, PGresult *result, ExecStatusType status) {
    cr_assert_eq(PQresultStatus(result), status, "%s", PQerrorMessage(connection));
    PQclear(result);
}

static void put(PGconn *connection, const void *data, size_t size) {
    cr_assert_eq(PQputCopyData(connection, data, (int)size), 1);
}

static void copy_in(PGconn *connection, int fd, size_t chunks) {
    static const char header[19] = "PGCOPY\n\377\r\n";
    const uint16_t fields = htobe16(1), trailer = UINT16_MAX;
    const uint32_t size = htobe32(BLOB_CHUNK_SIZE);
    char *chunk = NEW_ARRAY(test_arena(), char, BLOB_CHUNK_SIZE);
    expect(connection, PQexec(connection, "COPY peer FROM STDIN (FORMAT binary)"), PGRES_COPY_IN);
    put(connection, header, sizeof header);
    for (size_t i = 0; i < chunks; i++) {
        cr_assert(pread(fd, chunk, BLOB_CHUNK_SIZE, (off_t)(i * BLOB_CHUNK_SIZE)) ==
                  (ssize_t)BLOB_CHUNK_SIZE);
        put(connection, &fields, sizeof fields);
        put(connection, &size, sizeof size);
        put(connection, chunk, BLOB_CHUNK_SIZE);
    }
    put(connection, &trailer, sizeof trailer);
    cr_assert_eq(PQputCopyEnd(connection, NULL), 1);
    expect(connection, PQgetResult(connection), PGRES_COMMAND_OK);
}

static void copy_out(PGconn *connection, size_t chunks) {
    expect(connection, PQexec(connection, "COPY peer TO STDOUT (FORMAT binary)"), PGRES_COPY_OUT);
    size_t total = 0;
    char *row = NULL;
    for (int size; (size = PQgetCopyData(connection, &row, 0)) > 0; PQfreemem(row))
        total += (size_t)size;
    expect(connection, PQgetResult(connection), PGRES_COMMAND_OK);
    cr_assert(total > chunks * BLOB_CHUNK_SIZE);
}

static Timing through_copy(const Stack *stack, int fd, size_t chunks) {
    stack_sql(stack,
              "CREATE TABLE peer (content bytea); ALTER TABLE peer ALTER content SET STORAGE EXTERNAL");
    PGconn *connection = PQconnectdb(text_at(stack->context, "/databaseUrl"));
    int64_t began = monotonic_ns();
    copy_in(connection, fd, chunks);
    int64_t stored = monotonic_ns();
    copy_out(connection, chunks);
    Timing timing = {(double)(stored - began), (double)(monotonic_ns() - stored)};
    PQfinish(connection);
    stack_sql(stack, "DROP TABLE peer");
    stack_sql(stack, "CHECKPOINT");
    return timing;
}

static void report_rate(const char *work, double size, double our_ns, double their_ns, double at_least) {
    report_figure(&(Figure){format("a %.0f MiB artifact %s", size / (double)MIB, work), UNIT_BYTES_PER_SECOND,
                            size * 1e9 / our_ns, "COPY", size * 1e9 / their_ns, .at_least = at_least});
}

Test(artifact, in_and_out) {
    size_t chunks = bench_rounds((size_t)GIB / BLOB_CHUNK_SIZE);
    double size = (double)(chunks * BLOB_CHUNK_SIZE);
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, NULL);
    Hash hash;
    AUTO_CLOSE int fd = make_file(chunks, &hash);
    Timing theirs = through_copy(stack, fd, chunks);
    Timing ours = through_gateway(agent_start(stack), fd, hash);
    report_rate("in", size, ours.in_ns, theirs.in_ns, 0);
    report_rate("out", size, ours.out_ns, theirs.out_ns, 0.6);
    report_figure(&(Figure){"the same, which the client hashes", UNIT_BYTES_PER_SECOND,
                            size * 1e9 / ours.out_ns, "SHA-256 alone", size * 1e9 / hashing_ns(chunks)});
    report_rate("out, not hashed by the client", size, ours.unchecked_ns, theirs.out_ns, 0);
    report_rate("in and out", size, ours.in_ns + ours.out_ns, theirs.in_ns + theirs.out_ns, 0.5);
    report_figure(&(Figure){"the gateway's peak memory meanwhile", UNIT_BYTES,
                            process_peak_bytes(stack_pid(stack, "gateway")), .at_most = 64e6});
}
