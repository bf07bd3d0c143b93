/* Watching a released sandbox: its output, the shell's messages, the worker's cancel, and the clock. */
#include "sandbox/supervisor/job.h"

#include "lib/base/file.h"
#include "sandbox/supervisor/hints.h"
#include "sandbox/supervisor/sessions.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXECUTABLE_HASHES_MAX 1024
#define EXECUTABLE_BYTES_MAX (4 * GIB)

enum { FROM_STDOUT, FROM_STDERR, FROM_SHELL, FROM_WORKER, SOURCE_COUNT };

static void abandon(SandboxJob *job, Result why) {
    job->abandoned = true;
    job_fail(job, why);
}

static void relay(SandboxJob *job, Capture *capture, Bytes bytes, bool last) {
    const Grant *grant = &job->order.grant;
    if (!op_spec(grant->op)->runs_program || job->abandoned)
        return;
    Result sent = capture_relay(capture, job->peer, bytes, last);
    if (failed(sent))
        abandon(job, sent);
}

void job_take_output(SandboxJob *job, size_t stream, Bytes bytes) {
    Capture *capture = &job->captures[stream];
    job_fail(job, blame_full_disk(capture_add(&job->supervisor->host, capture, bytes), REASON_WORKER_LOST));
    if (capture->flooded)
        job_fail(job,
                 fail(REASON_QUOTA_EXCEEDED,
                      "The program wrote more than %lld bytes to %s and was stopped; write to a file under "
                      "output/ instead.",
                      (long long)capture->kept_max, capture->name));
    relay(job, capture, bytes, false);
}

/* The bytes read: 0 at the end of the stream, and -1 if there are none just now. */
static ssize_t read_output(SandboxJob *job, size_t stream) {
    char chunk[64 * KIB];
    ssize_t size = read(job->outputs[stream], chunk, sizeof chunk);
    if (size > 0)
        job_take_output(job, stream, (Bytes){chunk, (size_t)size});
    return size;
}

/* Hashes are kept by inode and change time, or each op would read its whole interpreter again. */
static Result hash_executable(SandboxJob *job, int file, bool may_change) {
    struct stat status;
    if (fstat(file, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size > EXECUTABLE_BYTES_MAX)
        return fail(REASON_EXECUTABLE_NOT_FOUND, "The program is not a file of at most 4 GiB.");
    Map *known = job->supervisor->executable_hashes;
    int64_t identity[] = {(int64_t)status.st_dev, (int64_t)status.st_ino, status.st_size,
                          status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
    Bytes key = {(const char *)identity, sizeof identity};
    const Hash *remembered = may_change ? NULL : map_get(known, key);
    if (remembered) {
        job->executable_hash = *remembered;
        return ok();
    }
    TRY(copy_politely(job->peer.loop, file, status.st_size, -1, &job->executable_hash));
    if (may_change)
        return shell_send(job->slot->control, &(ShellMessage){.type = SHELL_HASHED}, -1);
    MapCursor oldest = {0};
    if (map_count(known) >= EXECUTABLE_HASHES_MAX && map_next(known, &oldest))
        free(map_remove(known, oldest.key));
    Hash *hash = allocate(sizeof *hash);
    *hash = job->executable_hash;
    free(map_put(known, key, hash));
    return ok();
}

static void take_message(SandboxJob *job, const ShellMessage *message, int fd) {
    bool runs_program = op_spec(job->order.grant.op)->runs_program;
    if (job->session && step_take_message(job, message, fd))
        return;
    if (message->type == SHELL_STARTING && (job->session || !hash_present(job->executable_hash))) {
        job_fail(job, hash_executable(job, fd, message->detail));
    } else if (message->type == SHELL_DENIED_SYSCALL) {
        job_add_violation(
            job, (Violation){VIOLATION_SYSCALL, syscall_name(job->arena, message->number, message->detail)});
    } else if (message->type == SHELL_DENIED_EXECUTABLE) {
        job_add_violation(job, hint_for_start(job->arena, &job->order.grant, message));
    } else if (message->type == (runs_program ? SHELL_EXITED : SHELL_ANSWERED)) {
        job->ended = true;
        job->exited = runs_program;
        job->wait_status = (int)(message->number & 0xffff);
    } else {
        job->ended = true;
        job_fail(job, message->type == SHELL_REFUSED
                          ? shell_refusal(message)
                          : fail(REASON_SANDBOX_UNAVAILABLE, "The shell sent a message out of turn."));
    }
}

bool job_read_messages(SandboxJob *job) {
    while (!job->ended) {
        ShellMessage message;
        AUTO_CLOSE int fd = -1;
        pid_t sender = 0;
        if (failed(shell_receive(job->slot->control, &message, &fd, &sender)))
            return false;
        if (!message.type)
            break;
        if (sender == job->slot->shell_pid)
            take_message(job, &message, fd);
    }
    return true;
}

/* How long the op's clock has stood while its calls waited for people. */
static int64_t time_paused(const SandboxJob *job) {
    int64_t paused = job->paused_ms + (job->paused_at ? monotonic_ms() - job->paused_at : 0);
    return paused < LINK_PAUSE_MAX_MS ? paused : LINK_PAUSE_MAX_MS;
}

static void set_paused(SandboxJob *job, bool paused) {
    job->paused_ms = time_paused(job);
    job->paused_at = paused ? monotonic_ms() : 0;
}

/* A frame out of turn stops the op as a cancel does. */
static void read_worker(SandboxJob *job) {
    Frame frame;
    Result received =
        peer_receive(job->arena, job->peer, job->plan.linked ? PEER_LINKED_OP_RUNS : PEER_OP_RUNS, &frame);
    if (failed(received) && received.reason != REASON_INVALID_REQUEST)
        abandon(job, received);
    else if (failed(received) || frame.type == FRAME_CANCEL)
        job_fail(job, fail_plainly(REASON_CANCELLED));
    else
        set_paused(job, frame.type == FRAME_PAUSE);
}

Result job_heed_worker(SandboxJob *job) {
    while (succeeded(job->outcome) &&
           poll(&(struct pollfd){.fd = job->peer.socket, .events = POLLIN}, 1, 0) > 0)
        read_worker(job);
    return job->abandoned ? fail_plainly(REASON_CANCELLED) : job->outcome;
}

static Result watch_sources(const SandboxJob *job, int events) {
    uint32_t last = job->abandoned ? FROM_SHELL : FROM_WORKER;
    for (uint32_t source = job->outputs ? FROM_STDOUT : FROM_SHELL; source <= last; source++) {
        int fd = source == FROM_SHELL    ? job->slot->control
                 : source == FROM_WORKER ? job->peer.socket
                                         : job->outputs[source];
        if (epoll_ctl(events, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.u32 = source}}) < 0)
            return fail_errno("watching the sandbox");
    }
    return ok();
}

/* False once the shell has gone. */
static bool attend(SandboxJob *job, int events) {
    struct epoll_event ready[SOURCE_COUNT];
    int count = epoll_wait(events, ready, SOURCE_COUNT, 0);
    bool shell_there = true;
    for (int i = 0; i < count; i++) {
        uint32_t source = ready[i].data.u32;
        if (source == FROM_SHELL)
            shell_there = job_read_messages(job);
        else if (source == FROM_WORKER)
            read_worker(job);
        else if (read_output(job, source) == 0)
            epoll_ctl(events, EPOLL_CTL_DEL, job->outputs[source], NULL);
    }
    return shell_there;
}

void job_await_end(SandboxJob *job) {
    AUTO_CLOSE int events = epoll_create1(EPOLL_CLOEXEC);
    job_fail(job, watch_sources(job, events));
    while (succeeded(job->outcome) && !job->ended) {
        int64_t left = job->deadline + time_paused(job) - monotonic_ms();
        int64_t wait_ms = left > 0 ? left : 0;
        if (job->paused_at && left < SECOND_MS) /* a pause may outlast the deadline */
            wait_ms = SECOND_MS;
        /* Another task may fail or end a step. */
        signal_wait_fd(job->peer.loop, job->session ? &job->session->changed : &(Signal){0}, events, wait_ms);
        if (!attend(job, events))
            return;
        if (!job->ended && left <= 0 && !(job->paused_at && time_paused(job) < LINK_PAUSE_MAX_MS))
            job_fail(job, fail(REASON_TIMEOUT,
                               "The op was stopped after %lld ms; raise timeoutMs, or do less in one op.",
                               (long long)job->order.grant.timeout_ms));
    }
}

/* In a session a writer may live on, so this reads only what is there already. */
void job_drain(SandboxJob *job) {
    for (size_t stream = 0; stream < COUNT(job->captures); stream++) {
        int waiting = 0;
        ioctl(job->outputs[stream], FIONREAD, &waiting);
        for (ssize_t size = 1; waiting > 0 && size > 0 && !job->captures[stream].flooded;
             waiting -= (int)size)
            size = read_output(job, stream);
        relay(job, &job->captures[stream], BYTES(""), true);
    }
}

void job_monitor(SandboxJob *job) {
    job_await_end(job);
    job->ended_at = monotonic_ms();
    if (!job->ended)
        slot_kill(job->slot);
    slot_reap(job->slot);
    job_drain(job);
}
