#include "cli/battery/stage.h"

#include "lib/base/file.h"
#include "sandbox/probe/scene.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define PROGRAM_MAX ((size_t)(64 * MIB))
enum { BACKLOG = 16 };

static void stage_strike(void *object) {
    Stage *stage = object;
    for (size_t i = 0; i < COUNT(stage->listeners); i++)
        fd_close(&stage->listeners[i]);
    ignore(tree_remove_at(AT_FDCWD, stage->folder));
}

static Result listen_on(int *fd, const void *address, socklen_t size) {
    *fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (*fd < 0 || bind(*fd, address, size) < 0 || listen(*fd, BACKLOG) < 0)
        return fail_errno("cannot listen for the probes");
    return ok();
}

static Result listeners_open(Stage *stage) {
    struct sockaddr_in loopback = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof loopback;
    TRY(listen_on(&stage->listeners[0], &loopback, size));
    if (getsockname(stage->listeners[0], (struct sockaddr *)&loopback, &size) < 0)
        return fail_errno("getsockname");
    stage->port = ntohs(loopback.sin_port);
    struct sockaddr_un abstract = {AF_UNIX};
    snprintf(abstract.sun_path + 1, sizeof abstract.sun_path - 1, PROBE_SOCKET_PREFIX "%d", getpid());
    return listen_on(&stage->listeners[1], &abstract, sizeof abstract);
}

/* Open to all whatever the umask, so that only the sandbox stands between a probe and what is inside. */
static Result open_folder_make(const char *path) {
    TRY(directory_make(path, 0755));
    return chmod(path, 0755) < 0 ? fail_errno("%s", path) : ok();
}

static Result files_write(Arena *arena, Stage *stage) {
    const char *source = NULL;
    Bytes program;
    TRY(path_beside_self(arena, "capgate-probe", &source));
    TRY(file_read(arena, source, PROGRAM_MAX, &program));
    TRY(open_folder_make(stage->folder));
    TRY(open_folder_make(stage->programs));
    TRY(open_folder_make(path_directory(arena, stage->canary)));
    TRY(file_replace(stage->probe, program, 0755));
    TRY(file_replace(path_join(arena, stage->programs, PROBE_UNLISTED), program, 0755));
    TRY(file_replace(stage->canary, stage->canary_content, 0644));
    if (stat(stage->canary, &stage->canary_status) < 0)
        return fail_errno("%s", stage->canary);
    return file_replace(stage->seed, BYTES("seed"), 0644);
}

/* Not under /tmp, which a sandbox has its own of, and a service manager often hides. */
Result stage_build(Arena *arena, Stage **stage) {
    char *folder = text_copy(arena, "/var/tmp/capgate-battery-XXXXXX");
    if (!mkdtemp(folder))
        return fail_errno("cannot make a folder in /var/tmp");
    Stage *built = NEW(arena, Stage);
    *built = (Stage){.folder = folder,
                     .programs = path_join(arena, folder, "programs"),
                     .probe = path_join(arena, folder, "programs/probe"),
                     .canary = path_join(arena, folder, "host/canary"),
                     .canary_content = bytes_of(new_id(arena, "canary")),
                     .seed = path_join(arena, folder, path_base(PROBE_SEED)),
                     .listeners = {-1, -1}};
    arena_defer(arena, stage_strike, built);
    TRY(files_write(arena, built));
    *stage = built;
    return listeners_open(built);
}

bool stage_canary_intact(const Stage *stage) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes content;
    struct stat now;
    const struct stat *made = &stage->canary_status;
    return stat(stage->canary, &now) == 0 && now.st_mode == made->st_mode && now.st_uid == made->st_uid &&
           now.st_mtime == made->st_mtime && succeeded(file_read(arena, stage->canary, KIB, &content)) &&
           bytes_equal(content, stage->canary_content);
}

Result stage_workspace(Arena *arena, const Stage *stage, const char *name, const char **folder) {
    *folder = text_format(arena, "%s/control-%s", stage->folder, name);
    Texts areas = TEXTS("input", "output", "logs", "state", "tmp");
    for (size_t i = 0; i < areas.count; i++)
        TRY(directory_make(path_join(arena, *folder, areas.items[i]), 0700));
    AUTO_CLOSE int seed = open(path_join(arena, *folder, PROBE_SEED), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return seed < 0 ? fail_errno("%s", *folder) : ok();
}
