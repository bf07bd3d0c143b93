/* A job's bytes, both ways: blobs and images in, live output and results out. */
#include "sandbox/worker/job.h"

#include "lib/base/file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PACK_INLINE_MAX (256 * KIB)
#define RESULT_KEPT_MS (10 * MINUTE_MS)
#define TRANSFER_SILENCE_MS MINUTE_MS
enum { PAUSE_FIRST_MS = 20, PAUSE_MAX_MS = 500 };

/* False if the worker is stopping. */
static bool pause_for_retry(Worker *worker, int64_t *pause) {
    *pause = pause_after(*pause, PAUSE_FIRST_MS, PAUSE_MAX_MS);
    return task_sleep(worker->loop, *pause);
}

static Result spool_open(const Worker *worker, int *fd) {
    AUTO_ARENA Arena *arena = arena_new();
    char *path = path_join(arena, worker->options.state_directory, "spool-XXXXXX");
    *fd = mkostemp(path, O_CLOEXEC);
    if (*fd < 0 || unlink(path) < 0)
        return fail_errno("cannot make a file in %s", worker->options.state_directory);
    return ok();
}

static Result download(WorkerJob *job, const GatewayCall *call, int fd) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_GATEWAY_REPLY GatewayReply reply = {0};
    TRY(gateway_open(job->worker, arena, call, &reply));
    for (;;) {
        Bytes piece;
        TRY(http_read(reply.stream, &piece));
        if (piece.size == 0)
            return lseek(fd, 0, SEEK_SET) < 0 ? fail_errno("cannot rewind a file") : ok();
        TRY(fd_write_all(fd, piece));
    }
}

static Result fetch(WorkerJob *job, const char *path, const Parcel *parcel, int *fd) {
    AUTO_ARENA Arena *arena = arena_new();
    GatewayCall call = {job->gateway_id, path, parcel_bytes(arena, parcel), .silence_ms = TRANSFER_SILENCE_MS,
                        .cancel = &job->stopped};
    int64_t give_up_at = 0;
    for (int64_t pause = 0;;) {
        fd_close(fd);
        TRY(spool_open(job->worker, fd));
        Result fetched = download(job, &call, *fd);
        give_up_at = give_up_at ? give_up_at : monotonic_ms() + job->lease_ms;
        if (!call_may_be_retried(fetched) || monotonic_ms() >= give_up_at ||
            !pause_for_retry(job->worker, &pause))
            return fetched;
    }
}

Result job_fetch_blobs(WorkerJob *job, Bytes needs, int *fd) {
    AUTO_ARENA Arena *arena = arena_new();
    size_t count = needs.size / sizeof(BlobNeed);
    BlobNeed *aligned = NEW_ARRAY(arena, BlobNeed, count + 1);
    memcpy(aligned, needs.data, count * sizeof(BlobNeed));
    Parcel parcel = {PARCEL_BLOBS, {job->grant_text, blob_needs_write(arena, aligned, count)}};
    return fetch(job, "/v1/worker/blobs", &parcel, fd);
}

Result job_fetch_image(WorkerJob *job, int *fd) {
    return fetch(job, "/v1/worker/image", &(Parcel){PARCEL_IMAGE, {job->grant_text}}, fd);
}

enum { OUTPUT_PAUSE_MS = 250, OUTPUT_PIECE_MAX = 256 * KIB };

/* Unless a client waits for every piece, output goes a few times a second, and what is left when the program
 * ends is dropped. So a brief program costs no request, and a chatty one few. False if it was dropped. */
static bool await_output_turn(WorkerJob *job) {
    int64_t due = monotonic_ms() + OUTPUT_PAUSE_MS;
    while (!job->grant.live && !job->conversed && monotonic_ms() < due)
        signal_wait(job->worker->loop, &job->changed, due - monotonic_ms());
    return job->grant.live || !job->conversed;
}

static Bytes take_output(Arena *arena, Buffer *unsent) {
    Bytes piece = bytes_copy(arena, bytes_slice(buffer_bytes(unsent), 0, OUTPUT_PIECE_MAX));
    if (piece.size > 0)
        buffer_consume(unsent, piece.size);
    return piece;
}

/* Pieces are numbered, so one that may have arrived can be sent again. After a loss nothing more is sent: a
 * watcher sees a true prefix of the output, and the result has all of it. */
static void send_output(void *context) {
    WorkerJob *job = context;
    while ((job->unsent[0].size || job->unsent[1].size) && !job->output_failed && await_output_turn(job)) {
        AUTO_ARENA Arena *arena = arena_new();
        Parcel parcel = {PARCEL_OUTPUT,
                         {job->grant_text, take_output(arena, &job->unsent[0]),
                          take_output(arena, &job->unsent[1]),
                          bytes_of(text_format(arena, "%ld", ++job->output_pieces))}};
        GatewayCall call = {job->gateway_id, "/v1/worker/output", .body = parcel_bytes(arena, &parcel)};
        for (int64_t pause = 0; !job->output_failed;) {
            Result sent = gateway_send(job->worker, arena, &call, NULL);
            if (succeeded(sent))
                break;
            job->output_failed = !call_may_be_retried(sent) || monotonic_ms() >= job->lease_until ||
                                 !pause_for_retry(job->worker, &pause);
        }
    }
    buffer_free(&job->unsent[0]);
    buffer_free(&job->unsent[1]);
}

void job_pass_output(WorkerJob *job, const Frame *frame) {
    if (job->output_failed || frame->parts[1].size == 0)
        return;
    buffer_append(&job->unsent[bytes_is(frame->parts[0], "stderr")], frame->parts[1]);
    if (job->output_sender.running == 0)
        task_group_spawn(job->worker->loop, &job->output_sender, send_output, job);
}

static Result attach_pack(Buffer *body, int pack_fd, GatewayCall *call) {
    struct stat status;
    if (fstat(pack_fd, &status) < 0)
        return fail_errno("cannot read the op's outputs");
    if (status.st_size > PACK_INLINE_MAX) {
        call->tail_fd = pack_fd;
        call->tail_size = status.st_size;
        return ok();
    }
    size_t size = (size_t)status.st_size;
    if (size && pread(pack_fd, buffer_reserve(body, size), size, 0) != status.st_size)
        return fail_errno("cannot read the op's outputs");
    buffer_advance(body, size);
    return ok();
}

Result report_deliver(Worker *worker, const char *gateway_id, const Parcel *parcel, int pack_fd) {
    AUTO_BUFFER Buffer body = buffer_new(BUFFER_ROOMY);
    const char *path = parcel->type == PARCEL_CLOSING ? "/v1/worker/closings" : "/v1/worker/reports";
    GatewayCall call = {.gateway_id = gateway_id, .path = path, .silence_ms = TRANSFER_SILENCE_MS};
    parcel_write(&body, parcel);
    if (pack_fd >= 0)
        TRY(attach_pack(&body, pack_fd, &call));
    call.body = buffer_bytes(&body);
    for (int64_t pause = 0, give_up_at = monotonic_ms() + RESULT_KEPT_MS;;) {
        AUTO_ARENA Arena *arena = arena_new();
        Result sent = gateway_send(worker, arena, &call, NULL);
        if (!call_may_be_retried(sent) || monotonic_ms() >= give_up_at || !pause_for_retry(worker, &pause))
            return sent;
    }
}
