#include "cli/dev/deployment.h"

#include "cli/context.h"
#include "cli/dev/credentials.h"
#include "cli/dev/ports.h"
#include "cli/dev/postgres.h"
#include "cli/print.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>

#define LEFTOVER_PATIENCE_MS MINUTE_MS

static const Field port_fields[] = {
    {INT_FIELD("people", Ports, people), .max = 65535},
    {INT_FIELD("machine", Ports, machine), .max = 65535},
    {INT_FIELD("database", Ports, database), .max = 65535},
    {0},
};
static const Shape ports_shape = {sizeof(Ports), port_fields};

static Result take_lock(const Deployment *deployment, const char *name, int64_t patience_ms, int *lock) {
    const char *path = path_join(deployment->cli->arena, deployment->folder, name);
    *lock = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    if (*lock < 0)
        return fail_errno("%s", path);
    for (int64_t deadline = monotonic_ms() + patience_ms; flock(*lock, LOCK_EX | LOCK_NB) != 0;) {
        if (errno != EWOULDBLOCK)
            return fail_errno("locking %s", path);
        if (monotonic_ms() >= deadline || !task_sleep(deployment->cli->loop, 20))
            return fail_plainly(REASON_CONFLICT);
    }
    return ok();
}

Result deployment_lock(Deployment *deployment) {
    Arena *arena = deployment->cli->arena;
    const char *folder = deployment->folder;
    TRY(directory_make(folder, 0700));
    Result result = take_lock(deployment, "dev.lock", 0, &deployment->own_lock);
    if (result.reason == REASON_CONFLICT)
        return fail(REASON_CONFLICT,
                    "`capgate dev` is running in %s already; stop it, or give this one another %s", folder,
                    deployment->name ? "--name" : "--dir");
    TRY(result);
    /* Daemons inherit this lock, so it is free only once the last process of an earlier start has gone. */
    result = take_lock(deployment, "daemons.lock", LEFTOVER_PATIENCE_MS, &deployment->daemons_lock);
    if (result.reason == REASON_CONFLICT)
        return fail(REASON_CONFLICT, "daemons of an earlier `capgate dev` are still running; see %s/pids",
                    folder);
    TRY(result);
    TRY(directory_make(path_join(arena, folder, "logs"), 0700));
    return directory_make(path_join(arena, folder, "pids"), 0700);
}

void deployment_close(Deployment *deployment) {
    for (int kind = DAEMON_COUNT - 1; kind >= 0; kind--)
        daemon_stop(deployment->cli->loop, &deployment->daemons[kind]);
    fd_close(&deployment->daemons_lock);
    fd_close(&deployment->own_lock);
}

Daemon *deployment_daemon(Deployment *deployment, DaemonKind kind, const char *name) {
    Arena *arena = deployment->cli->arena;
    deployment->daemons[kind] = (Daemon){
        .name = name,
        .log_path = text_format(arena, "%s/logs/%s.log", deployment->folder, name),
        .pid_path = text_format(arena, "%s/pids/%s", deployment->folder, name),
        .lock = deployment->daemons_lock,
        .stop_signal = SIGTERM,
    };
    return &deployment->daemons[kind];
}

Result deployment_read_ports(Arena *arena, const char *folder, Ports *ports) {
    const char *path = path_join(arena, folder, "ports.json");
    Bytes text = BYTES("{}");
    if (file_exists(path))
        TRY(file_read_text(arena, path, MIB, &text));
    return in_context(shape_parse(arena, &ports_shape, text, ports), "%s", path);
}

Result deployment_choose_ports(Deployment *deployment, bool with_database) {
    Arena *arena = deployment->cli->arena;
    Ports *ports = &deployment->ports;
    TRY(deployment_read_ports(arena, deployment->folder, ports));
    int64_t *wanted[] = {&ports->people, &ports->machine, with_database ? &ports->database : NULL};
    for (size_t i = 0; i < COUNT(wanted) && wanted[i]; i++) {
        int64_t kept = *wanted[i];
        TRY(port_choose(wanted[i]));
        while ((i > 0 && *wanted[i] == ports->people) || (i > 1 && *wanted[i] == ports->machine)) {
            *wanted[i] = 0;
            TRY(port_choose(wanted[i]));
        }
        if (kept && kept != *wanted[i])
            print_notice(deployment->cli, "Another program has port %ld; moving to %ld.", kept, *wanted[i]);
    }
    return file_replace(path_join(arena, deployment->folder, "ports.json"),
                        json_pretty(arena, shape_encode(arena, &ports_shape, ports)), 0644);
}

const char *loopback_url(Arena *arena, int64_t port) {
    return text_format(arena, "https://127.0.0.1:%ld", port);
}

Result deployment_write_context(const Deployment *deployment) {
    const Cli *cli = deployment->cli;
    AUTO_SECRET Secret *password = NULL;
    TRY(secret_read(context_path(cli, SUPERUSER_PASSWORD_FILE), &password));
    CliContext context = {
        .api_url = loopback_url(cli->arena, deployment->ports.people),
        .runner_url = loopback_url(cli->arena, deployment->ports.machine),
        .ca_file = context_path(cli, CA_CERTIFICATE_FILE),
        .token_file = context_path(cli, ADMIN_TOKEN_FILE),
        .database_url =
            postgres_url(cli->arena, deployment->ports.database, "postgres", password, "postgres"),
        .ledger_key_file = context_path(cli, LEDGER_KEY_FILE ".pub"),
        .org = DEV_ORG,
    };
    Json *document = shape_encode(cli->arena, &context_shape, &context);
    return file_replace(path_join(cli->arena, deployment->folder, "context.json"),
                        json_pretty(cli->arena, document), 0600);
}
