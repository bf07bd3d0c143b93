/* One step of a browser session, as a job. */
#include "sandbox/supervisor/sessions.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "sandbox/shell/content.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LABEL_MAX = 200 };

static Result size_of(int fd, int64_t most, int64_t *size) {
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size > most)
        return fail(REASON_QUOTA_EXCEEDED,
                    "The browser left something other than a file of at most %lld bytes.", (long long)most);
    *size = status.st_size;
    return ok();
}

/* The pack is read back by the attachments' sizes, so part of a file must not stay in it. */
static Result add_to_pack(SandboxJob *job, int fd, Attached *attached) {
    int *pack = &job->harvest.pack;
    if (*pack < 0)
        TRY(host_scratch_file(&job->supervisor->host, pack));
    off_t end = lseek(*pack, 0, SEEK_CUR);
    Result copied = copy_politely(job->peer.loop, fd, attached->size, *pack, &attached->content_hash);
    if (failed(copied) && (ftruncate(*pack, end) < 0 || lseek(*pack, end, SEEK_SET) < 0))
        return fail_errno("dropping part of a file");
    return copied;
}

Result step_attach(SandboxJob *job, AttachedKind kind, const char *label, int fd) {
    Bytes name = utf8_repair(job->arena, (Bytes){label, strnlen(label, LABEL_MAX)});
    Attached attached = {
        kind,
        text_from(job->arena, bytes_slice(name, 0, utf8_whole_prefix(bytes_slice(name, 0, LABEL_MAX))))};
    TRY(size_of(fd, BROWSER_FILE_MAX, &attached.size));
    TRY(in_context(blame_full_disk(add_to_pack(job, fd, &attached), REASON_BROWSER_UNAVAILABLE),
                   "The step may have taken effect, but %s was not kept", attached.label));
    PUSH(job->arena, &job->attachments, attached);
    return ok();
}

static Result take_answer(SandboxJob *job, const ShellMessage *message, int fd) {
    int64_t size = 0;
    TRY(size_of(fd, ANSWER_BYTES_MAX(&job->order.grant), &size));
    TRY(content_read(job->arena, fd, 0, (size_t)size, &job->answer));
    job->session->holding = message->detail != 0;
    return message->number == REASON_OK ? ok() : shell_refusal(message);
}

bool step_take_message(SandboxJob *job, const ShellMessage *message, int fd) {
    if (message->type == SHELL_TRACE && job->session->trace < 0) {
        job->session->trace = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    } else if (message->type == SHELL_ATTACHED && message->number >= 0 && message->number < ATTACHED_TRACE &&
               job->attachments.count < BROWSER_ATTACHMENTS_MAX) {
        Result kept = step_attach(job, (AttachedKind)message->number, message->text, fd);
        if (failed(kept) && job->unkept.reason == REASON_UNSET)
            job->unkept = kept;
    } else if (message->type == SHELL_STEPPED) {
        job->ended = true;
        if (job->unkept.reason != REASON_UNSET)
            job_fail(job, job->unkept);
        job_fail(job, take_answer(job, message, fd));
    } else {
        return false;
    }
    return true;
}

static Result unseal_secret(const SandboxJob *job, int *file) {
    Bytes sealed = job->order.grant.session->sealed_secret;
    if (!sealed.size)
        return ok();
    AUTO_SECRET Secret *secret = key_unseal(&job->supervisor->evidence_key, sealed);
    if (!secret)
        return fail(REASON_SECRET_UNAVAILABLE, "The secret was sealed for another supervisor's key.");
    Bytes plain = secret_reveal(secret);
    return content_in_memory(&plain, 1, file);
}

/* The egress process asks on one socket for the whole session, and only a step's worker answers. So no
 * connection is made between steps. Those that are still open are decided again before the step starts. */
static Result begin(SandboxJob *job) {
    AUTO_CLOSE int secret = -1;
    TRY(unseal_secret(job, &secret));
    TRY(peer_send(job->peer, &(Frame){FRAME_LINK, .has_fd = true, .fd = job->session->link.worker_fd}));
    if (!slot_running(job->slot))
        return fail(REASON_BROWSER_CRASHED, "The browser has ended; navigate again.");
    TRY(link_review(&job->session->link, job->peer.socket, BROWSER_GRACE_MS));
    TRY(job_release(job, secret));
    job->deadline += BROWSER_GRACE_MS;
    return ok();
}

Result step_serve(SandboxJob *job) {
    TRY(session_enter(job));
    Session *session = job->session;
    job->executable_hash = session->executable_hash;
    job->captures[0] = capture_new("stdout", MIB, MIB);
    job->captures[1] = capture_new("stderr", MIB, MIB);
    job->started_at = monotonic_ms();
    job_fail(job, begin(job));
    job_await_end(job);
    job->ended_at = monotonic_ms();
    session->executable_hash = job->executable_hash;
    if (!job->answer.size || job->abandoned || job->order.grant.session->closes)
        session_close(job);
    else
        link_refusals(&session->link, job->arena, &job->violations);
    if (!job->ended)
        job_fail(job, fail(REASON_BROWSER_CRASHED, "The browser has ended; navigate again."));

    Frame report;
    if (!job->abandoned && !log_failure(job_report(job, &report), "writing a report"))
        log_failure(peer_send(job->peer, &report), "sending a report");
    capture_free(&job->captures[0]);
    capture_free(&job->captures[1]);
    fd_close(&job->harvest.pack);
    session_leave(job);
    return ok();
}
