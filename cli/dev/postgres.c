#include "cli/dev/postgres.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/store/db.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define OLDEST_VERSION 14
#define NEWEST_VERSION 40
#define START_TIMEOUT_MS (5 * MINUTE_MS)

const char *postgres_url(Arena *arena, int64_t port, const char *user, const Secret *password,
                         const char *database) {
    return text_format(arena, "postgresql://%s%s%s@127.0.0.1:%ld/%s?sslmode=disable", user,
                       password ? ":" : "", password ? secret_reveal(password).data : "", port, database);
}

/* Debian's place, then Red Hat's. */
static const char *programs_of_version(Arena *arena, int64_t version) {
    const char *places[] = {text_format(arena, "/usr/lib/postgresql/%ld/bin", version),
                            text_format(arena, "/usr/pgsql-%ld/bin", version)};
    for (size_t i = 0; i < COUNT(places); i++)
        if (file_exists(path_join(arena, places[i], "initdb")))
            return places[i];
    return NULL;
}

/* The version that made the data, or else the newest. */
static Result find_programs(Arena *arena, const char *data, const char **programs) {
    Bytes written;
    int64_t needed = 0;
    *programs = NULL;
    if (succeeded(file_read(arena, path_join(arena, data, "PG_VERSION"), KIB, &written)) &&
        text_to_int(text_from(arena, bytes_trim(written)), &needed))
        *programs = programs_of_version(arena, needed);
    for (int version = NEWEST_VERSION; !needed && !*programs && version >= OLDEST_VERSION; version--)
        *programs = programs_of_version(arena, version);
    const char *on_path = *programs ? NULL : path_search(arena, "initdb");
    if (on_path)
        *programs = path_directory(arena, on_path);
    if (*programs)
        return ok();
    if (needed)
        return fail(REASON_UNAVAILABLE, "%s needs PostgreSQL %ld, which is not installed", data, needed);
    return fail(REASON_UNAVAILABLE,
                "PostgreSQL %d or later is not installed; on Debian or Ubuntu: sudo apt install postgresql",
                OLDEST_VERSION);
}

/* Under another name until it is whole, so an interrupted start leaves nothing half made. */
static Result make_cluster(Loop *loop, Arena *arena, const PostgresPlan *plan, const char *programs,
                           const Daemon *server) {
    const char *draft = path_join(arena, plan->folder, "draft");
    const char *password_file = path_join(arena, plan->folder, "password");
    TRY(tree_remove_at(AT_FDCWD, draft));
    TRY(file_replace(password_file, secret_reveal(plan->password), 0600));
    TRY(account_give(server->account, password_file));
    const char *draft_inside = INHERITED_FOLDER "/draft", *password_inside = INHERITED_FOLDER "/password";
    Daemon initdb = *server;
    initdb.name = "database's set-up";
    initdb.pid_path = NULL;
    /* A named zone spares it a search through all of them. */
    initdb.environment = TEXTS("TZ=UTC", "LC_ALL=C");
    initdb.argv = TEXTS(path_join(arena, programs, "initdb"), "--pgdata", draft_inside, "--pwfile",
                        password_inside, "--username=postgres", "--auth=scram-sha-256", "--encoding=UTF8",
                        "--locale=C", "--no-sync", "--no-instructions");
    TRY(daemon_start(&initdb));
    bool ended = child_wait(loop, &initdb.child, START_TIMEOUT_MS);
    daemon_stop(loop, &initdb);
    (void)unlink(password_file);
    if (!ended || initdb.child.exit_code != 0)
        return daemon_check(loop, &initdb);
    if (rename(draft, path_join(arena, plan->folder, "data")) != 0)
        return fail_errno("%s", draft);
    return ok();
}

static Texts server_arguments(Arena *arena, const PostgresPlan *plan, const char *programs) {
    const char *data = "-D" INHERITED_FOLDER "/data";
    Texts argv = texts_copy(arena, TEXTS(path_join(arena, programs, "postgres"), data,
                                         text_format(arena, "--port=%ld", plan->port),
                                         "--listen_addresses=127.0.0.1", "--unix_socket_directories="));
    for (size_t i = 0; i < plan->settings.count; i++)
        PUSH(arena, &argv, text_format(arena, "--%s", plan->settings.items[i]));
    return argv;
}

/* PostgreSQL refuses root, so under root it runs as whoever owns the data already. */
static const Account *server_account(Arena *arena, const char *data) {
    struct stat status;
    if (geteuid() != 0 || stat(data, &status) != 0 || status.st_uid == 0)
        return account_unprivileged(arena, "postgres");
    Account *owner = NEW(arena, Account);
    *owner = (Account){status.st_uid, status.st_gid};
    return owner;
}

Result postgres_prepare(Loop *loop, Arena *arena, const PostgresPlan *plan, Daemon *daemon) {
    const char *data = path_join(arena, plan->folder, "data"), *programs = NULL;
    TRY(find_programs(arena, data, &programs));
    daemon->name = "database";
    daemon->account = server_account(arena, data);
    daemon->inherited_folder = plan->folder;
    daemon->stop_signal = SIGINT; /* its "fast" shutdown, which does not wait for clients */
    daemon->argv = server_arguments(arena, plan, programs);
    TRY(directory_make(plan->folder, 0700));
    TRY(account_give(daemon->account, plan->folder));
    if (!file_exists(data))
        return make_cluster(loop, arena, plan, programs, daemon);
    /* After a crash of the host, the pid in this file may be some other program's. */
    (void)unlink(path_join(arena, data, "postmaster.pid"));
    return ok();
}

Result postgres_await(Loop *loop, const PostgresPlan *plan, Daemon *daemon) {
    AUTO_ARENA Arena *arena = arena_new();
    DbOptions options = {.url = postgres_url(arena, plan->port, "postgres", plan->password, "postgres")};
    for (;;) {
        Db *db = NULL;
        Result result = db_open(loop, &options, &db);
        db_close(db);
        if (succeeded(result) || monotonic_ms() - daemon->started_at > START_TIMEOUT_MS ||
            bytes_contains(bytes_of(result.message), BYTES("authentication failed")))
            return result;
        TRY(daemon_check(loop, daemon));
        if (!task_sleep(loop, 10))
            return fail_plainly(REASON_CANCELLED);
    }
}
