/* A browser session that closes by itself (idle, or with its run) has no op to answer. Its supervisor reports
 * that on a connection of the session's own, and the worker passes it on under the grant that opened it. */
#include "sandbox/worker/job.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "sandbox/worker/supervisor.h"

#include <fcntl.h>

enum { LOOK_EVERY_MS = 250 };

static void await_closing(void *context) {
    Job *job = context;
    Loop *loop = job->worker->loop;
    while (!task_wait_fd(loop, job->socket, READABLE, LOOK_EVERY_MS) && !loop_stopping(loop))
        continue;
    Frame report;
    if (!loop_stopping(loop) &&
        succeeded(frame_receive(loop, job->arena, job->socket, MIB, SUPERVISOR_TIMEOUT_MS, &report))) {
        Parcel closing = {PARCEL_CLOSING, {{0}, report.parts[0], report.parts[1], report.parts[2]}};
        log_failure(job_deliver(job, closing, report.has_fd ? report.fd : -1), "reporting a closed browser");
    }
    fd_close(&job->socket);
    arena_free(job->arena);
}

void job_follow_session(const Job *opening, int socket) {
    Arena *arena = arena_new();
    Job *job = NEW(arena, Job);
    *job = (Job){.worker = opening->worker,
                 .arena = arena,
                 .gateway_id = text_copy(arena, opening->gateway_id),
                 .grant_text = bytes_copy(arena, opening->grant_text),
                 .lease_until = INT64_MAX,
                 .socket = fcntl(socket, F_DUPFD_CLOEXEC, 0)};
    if (job->socket < 0)
        arena_free(arena);
    else
        task_spawn(job->worker->loop, await_closing, job);
}
