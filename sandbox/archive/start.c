/* The callers' side of capgate-archive. */
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "sandbox/archive/private.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#define ANSWER_BYTES_MAX ((size_t)(8 * KIB))
#define UNPACK_TIMEOUT_MS HOUR_MS

const Shape archive_answer_shape =
    SHAPE(ArchiveAnswer, {TEXT_FIELD("reason", ArchiveAnswer, reason)},
          {TEXT_FIELD("message", ArchiveAnswer, message)}, {BOOL_FIELD("diskFull", ArchiveAnswer, disk_full)},
          {HASH_FIELD("digest", ArchiveAnswer, packed.digest)},
          {INT_FIELD("entries", ArchiveAnswer, packed.entries)},
          {INT_FIELD("leftOut", ArchiveAnswer, packed.left_out)});

Result archive_program_open(int *program) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *path = NULL;
    TRY(path_beside_self(arena, "capgate-archive", &path));
    *program = open(path, O_RDONLY | O_CLOEXEC);
    return *program < 0 ? fail_errno("%s", path) : ok();
}

typedef struct {
    const char *command;
    int program, source, target;
    bool change_user;
    uid_t user;
    int64_t timeout_ms;
} ArchiveJob;

/* It is started through its descriptor, since its path may lie where its user cannot look. */
static Result run_job(Loop *loop, const ArchiveJob *job, PackedImage *packed) {
    AUTO_ARENA Arena *arena = arena_new();
    const ChildFd fds[] = {{job->source, ARCHIVE_SOURCE_FD},
                           {job->target, ARCHIVE_TARGET_FD},
                           {job->program, ARCHIVE_PROGRAM_FD}};
    ChildPlan plan = {.argv = TEXTS(text_format(arena, "/proc/self/fd/%d", ARCHIVE_PROGRAM_FD), job->command),
                      .directory = "/",
                      .fds = fds,
                      .fd_count = COUNT(fds),
                      .change_user = job->change_user,
                      .uid = job->user,
                      .gid = job->user,
                      .parent_death_signal = SIGKILL};
    ChildOutput output;
    TRY(in_context(child_run(loop, arena, &plan, BYTES(""), job->timeout_ms, &output), "capgate-archive"));
    ArchiveAnswer answer;
    if (output.exit_code != 0 || output.out.size > ANSWER_BYTES_MAX ||
        failed(shape_parse(arena, &archive_answer_shape, output.out, &answer)))
        return fail(REASON_INTERNAL, "capgate-archive ended with status %d and no answer. %.200s",
                    output.exit_code, output.err.data);
    if (answer.reason) {
        Reason reason = reason_from_name(answer.reason);
        Result failure = fail(reason ? reason : REASON_INTERNAL, "%s", answer.message ? answer.message : "");
        failure.error = answer.disk_full ? ENOSPC : 0;
        return failure;
    }
    *packed = answer.packed;
    return ok();
}

Result image_pack(Loop *loop, int program, int source, int out, PackedImage *packed) {
    ArchiveJob job = {
        .command = "pack", .program = program, .source = source, .target = out, .timeout_ms = FOREVER};
    return run_job(loop, &job, packed);
}

Result image_unpack(Loop *loop, int program, int tar, int root, uid_t owner) {
    ArchiveJob job = {.command = "unpack",
                      .program = program,
                      .source = tar,
                      .target = root,
                      .change_user = geteuid() == 0,
                      .user = owner,
                      .timeout_ms = UNPACK_TIMEOUT_MS};
    return run_job(loop, &job, &(PackedImage){0});
}
