#include "cli/launcher.h"

#include "cli/launch.h"
#include "cli/runner_build.h"
#include "lib/base/file.h"
#include "runner/successor.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { RUNNER_FD = 3 };

static Result mint(Cli *cli, const char *link, const char *asked, Texts served, const char *person,
                   Json **reply) {
    char current[PATH_MAX];
    if (!realpath(link, current) || !text_equal(current, asked))
        return fail(REASON_CONFLICT, "another build has been made meanwhile");
    if (texts_contain(served, current))
        return fail(REASON_FORBIDDEN, "this server has had its token for that build");
    return bootstrap_token_mint(cli, current, person, LAUNCH_TOKEN_LIFETIME_MS, reply);
}

/* It keeps none of the streams whose end a client waits for, and no share in a local deployment. */
static _Noreturn void serve(Cli *cli, const char *link, const char *program, const char *person, int runner) {
    int nothing = open("/dev/null", O_RDWR);
    if (setsid() < 0 || nothing < 0 || dup2(nothing, STDIN_FILENO) < 0 || dup2(nothing, STDOUT_FILENO) < 0 ||
        dup2(nothing, STDERR_FILENO) < 0 || dup2(runner, RUNNER_FD) < 0)
        _exit(EXIT_REFUSED);
    closefrom(RUNNER_FD + 1);
    cli->loop = loop_new();
    Texts served = TEXTS(program);
    char asked[LAUNCHER_PACKET_MAX];
    for (ssize_t size; (size = recv(RUNNER_FD, asked, sizeof asked - 1, 0)) > 0;) {
        asked[size] = '\0';
        AUTO_ARENA Arena *arena = arena_new();
        Cli once = *cli; /* with a connection of its own, and the person's token as it is now */
        once.arena = once.lasting = arena;
        once.api = NULL;
        Json *reply = NULL;
        Result minted = mint(&once, link, asked, served, person, &reply);
        if (succeeded(minted))
            PUSH(cli->arena, &served, text_copy(cli->arena, asked));
        else
            reply = JSON_OF(arena, {"reason", reason_name(minted.reason)}, {"message", minted.message});
        Bytes packet = json_compact(arena, reply);
        if (send(RUNNER_FD, packet.data, packet.size, MSG_NOSIGNAL) < 0)
            break;
    }
    _exit(EXIT_DONE);
}

Result launcher_start(Cli *cli, const char *program, const char *person) {
    const char *link = path_join(cli->arena, path_directory(cli->arena, program), CURRENT_BUILD_LINK);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0)
        return fail_errno("cannot make a socket pair");
    pid_t child = fork();
    if (child == 0)
        serve(cli, link, program, person, ends[1]);
    close(ends[1]);
    if (child < 0 || setenv(LAUNCHER_VARIABLE, text_format(cli->arena, "%d:%s", ends[0], link), 1) < 0)
        return fail_errno("cannot start the launcher");
    return ok();
}
