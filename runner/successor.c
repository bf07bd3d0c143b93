#include "runner/successor.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/process/child.h"
#include "policy/ceiling.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define HANDOVER_VARIABLE "CAPGATE_HANDOVER"
#define TOKEN_FLAG "--bootstrap-token-file="
#define PATIENCE_MS (2 * MINUTE_MS)

Successor successor_new(RunnerProgram *program) {
    const char *given = getenv(LAUNCHER_VARIABLE), *colon = given ? strchr(given, ':') : NULL;
    int64_t fd = 0;
    if (!colon || !text_to_int(text_before(program->arena, given, ":"), &fd) || fd < 0 || fd > INT_MAX)
        return (Successor){program, program->arena};
    return (Successor){program, program->arena, (int)fd, text_copy(program->arena, colon + 1)};
}

Hash successor_mark(const Successor *successor) {
    char target[PATH_MAX];
    ssize_t size = successor->link ? readlink(successor->link, target, sizeof target) : -1;
    return size < 0 ? (Hash){0} : hash_of((Bytes){target, (size_t)size});
}

static Result seal_check(const Build *ours, Arena *arena, Bytes program, const Manifest *wanted) {
    Seal seal;
    Manifest sealed;
    TRY(seal_read(arena, program, &seal));
    TRY(manifest_open(arena, &seal.manifest, ours->trusted, &sealed));
    if (!text_equal(sealed.org, ours->manifest.org) ||
        !text_equal(sealed.specialist, ours->manifest.specialist) ||
        sealed.environment != ours->manifest.environment || sealed.created_at < ours->manifest.created_at)
        return fail(REASON_MANIFEST_STALE, "it is older, or for another org, specialist or environment");
    if (seal.minimal)
        return fail(REASON_USAGE, "it is a minimal one, which cannot serve MCP");
    return wanted ? ceiling_check_within(wanted, &sealed) : ok();
}

Result successor_check(const Successor *successor, Arena *arena, const Manifest *wanted, const char **path) {
    const Build *ours = &successor->program->build;
    char real[PATH_MAX];
    Bytes program;
    if (!successor->link)
        return fail(
            REASON_MANIFEST_WIDENS_SEAL,
            "this server was started as one particular build, so it must be restarted with a new one");
    if (!realpath(successor->link, real))
        return fail_errno("%s", successor->link);
    TRY(file_read(arena, real, RUNNER_PROGRAM_MAX, &program));
    if (hash_equal(hash_of(program), ours->hash))
        return fail(REASON_MANIFEST_WIDENS_SEAL,
                    "no runner has been built for it on this machine; `capgate runner build` makes one");
    TRY(in_context(seal_check(ours, arena, program, wanted), "the build %s", path_base(real)));
    *path = text_copy(arena, real);
    ChildOutput output;
    ChildPlan trial = {TEXTS(*path, "seal"), .inherit_environment = true};
    TRY(child_run(successor->program->loop, arena, &trial, BYTES(""), PATIENCE_MS, &output));
    if (output.exit_code != 0)
        return fail(REASON_INTERNAL, "%s does not start: %s", *path, output.err.data);
    return ok();
}

Result successor_enlist(Successor *successor, const char *path) {
    Arena *arena = successor->arena;
    char packet[LAUNCHER_PACKET_MAX];
    ssize_t size = -1;
    if (send(successor->launcher, path, strlen(path), MSG_NOSIGNAL) >= 0 &&
        task_wait_fd(successor->program->loop, successor->launcher, READABLE, PATIENCE_MS))
        size = recv(successor->launcher, packet, sizeof packet, 0);
    if (size <= 0) {
        successor->link = NULL; /* a late reply would be taken for that of the next request */
        return fail(REASON_UNAVAILABLE, "the process that starts new builds has ended; restart the server");
    }
    Json *reply = NULL;
    TRY(json_parse(arena, (Bytes){packet, (size_t)size}, &reply));
    const char *message = json_get_text(reply, "message");
    if (!json_get_text(reply, "token")) {
        Reason reason = reason_from_name(json_get_text(reply, "reason"));
        return fail(reason ? reason : REASON_INVALID_REPLY, "the new build cannot be enrolled: %s",
                    message ? message : "no token came");
    }
    successor->path = text_copy(arena, path);
    successor->token = json_get_text(reply, "token");
    return ok();
}

/* A file in memory that stays open across exec. */
static Result offer(Bytes content, int *fd) {
    *fd = memfd_create("capgate-handover", 0);
    if (*fd < 0)
        return fail_errno("cannot make a file in memory");
    TRY(fd_write_all(*fd, content));
    return lseek(*fd, 0, SEEK_SET) < 0 ? fail_errno("cannot rewind a file in memory") : ok();
}

Result successor_become(const Successor *successor, const Json *handover) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_CLOSE int token = -1, state = -1;
    const char *spent = successor->program->options.bootstrap_token_file;
    int64_t spent_fd = 0;
    if (text_starts_with(spent, "fd:") && text_to_int(spent + strlen("fd:"), &spent_fd) &&
        spent_fd > STDERR_FILENO)
        close((int)spent_fd);
    TRY(offer(bytes_of(successor->token), &token));
    TRY(offer(json_compact(arena, handover), &state));
    Texts ours = successor->program->line, line = TEXTS(successor->path);
    for (size_t i = 0; i < ours.count; i++)
        PUSH(arena, &line,
             text_starts_with(ours.items[i], TOKEN_FLAG) ? text_format(arena, TOKEN_FLAG "fd:%d", token)
                                                         : ours.items[i]);
    PUSH(arena, &line, NULL);
    if (setenv(HANDOVER_VARIABLE, text_format(arena, "%d", state), 1) == 0)
        execv(successor->path, (char *const *)line.items);
    return fail_errno("cannot start %s", successor->path);
}

Result successor_inherit(Arena *arena, Json **handover) {
    const char *given = getenv(HANDOVER_VARIABLE);
    int64_t number = 0;
    *handover = NULL;
    if (!given)
        return ok();
    if (!text_to_int(given, &number) || number <= STDERR_FILENO || number > INT_MAX)
        return fail(REASON_USAGE, HANDOVER_VARIABLE " is the runner's own, and must not be set");
    AUTO_CLOSE int fd = (int)number;
    AUTO_ARENA Arena *scratch = arena_new();
    Bytes text;
    TRY(in_context(fd_read_all(scratch, fd, SSIZE_MAX, &text), HANDOVER_VARIABLE));
    return json_parse(arena, text, handover);
}
