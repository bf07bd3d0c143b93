#include "cli/dev/deployment.h"

#include "cli/config/apply.h"
#include "cli/context.h"
#include "cli/dev/credentials.h"
#include "cli/dev/postgres.h"
#include "cli/scope.h"
#include "lib/base/file.h"

#include <unistd.h>

#define WORKER_FOLDER "worker"
/* Relative, because a socket's path holds only 107 bytes. */
#define SOCKET_NAME "supervisor.sock"

static Result plan_program(Deployment *deployment, DaemonKind kind, const char *name, Texts flags) {
    Arena *arena = deployment->cli->arena;
    Daemon *daemon = deployment_daemon(deployment, kind, name);
    const char *path = NULL;
    TRY(path_beside_self(arena, text_format(arena, "capgate-%s", name), &path));
    if (kind == SUPERVISOR)
        daemon->argv = scope_command(deployment->cli);
    PUSH(arena, &daemon->argv, path);
    texts_append(arena, &daemon->argv, flags);
    return ok();
}

static void set(Deployment *deployment, DaemonKind kind, const char *variable, const char *value) {
    Arena *arena = deployment->cli->arena;
    PUSH(arena, &deployment->daemons[kind].environment, text_format(arena, "CAPGATE_%s=%s", variable, value));
}

Result program_plan_gateway(Deployment *deployment) {
    Arena *arena = deployment->cli->arena;
    const Ports *ports = &deployment->ports;
    TRY(plan_program(deployment, GATEWAY, "gateway", deployment->options->gateway_flags));
    deployment->daemons[GATEWAY].directory = deployment->cli->directory;
    const char *settings[][2] = {
        {"ENVIRONMENT", deployment->options->environment},
        {"DATABASE_URL", postgres_url(arena, ports->database, "capgate_gateway", NULL, "postgres")},
        {"DATABASE_PASSWORD_FILE", GATEWAY_PASSWORD_FILE},
        {"MACHINE_LISTEN", text_format(arena, "127.0.0.1:%ld", ports->machine)},
        {"PEOPLE_LISTEN", text_format(arena, "127.0.0.1:%ld", ports->people)},
        /* As in a sign-in link, since a browser keeps its session for one name of a host. */
        {"PUBLIC_URL", text_format(arena, "https://127.0.0.1:%ld", ports->people)},
        {"TLS_CERTIFICATE", GATEWAY_CERTIFICATE_FILE},
        {"TLS_KEY", GATEWAY_KEY_FILE},
        {"CA_CERTIFICATE", CA_CERTIFICATE_FILE},
        {"CA_KEY", CA_KEY_FILE},
        {"MANIFEST_KEY", MANIFEST_KEY_FILE ".pub"},
        {"GRANT_KEY", GRANT_KEY_FILE},
        {"LEDGER_KEY", LEDGER_KEY_FILE},
        {"SECRETS_KEY", SECRETS_KEY_FILE},
    };
    for (size_t i = 0; i < COUNT(settings); i++)
        set(deployment, GATEWAY, settings[i][0], settings[i][1]);
    return ok();
}

static Result plan_supervisor(Deployment *deployment, const Account *worker) {
    const Cli *cli = deployment->cli;
    TRY(plan_program(deployment, SUPERVISOR, "supervisor", deployment->options->supervisor_flags));
    deployment->daemons[SUPERVISOR].directory = deployment->folder;
    const char *settings[][2] = {
        {"ENVIRONMENT", deployment->options->environment},
        {"SOCKET", WORKER_FOLDER "/" SOCKET_NAME},
        {"STATE_DIR", path_join(cli->arena, deployment->folder, "supervisor")},
        {"WORKER_USER", text_format(cli->arena, "%u", worker ? worker->uid : geteuid())},
        /* Relative, since a comma in the directory's name would split this variable. */
        {"GRANT_KEY", deployment->name ? "../../" GRANT_KEY_FILE ".pub" : GRANT_KEY_FILE ".pub"},
        {"EVIDENCE_KEY", context_path(cli, EVIDENCE_KEY_FILE)},
    };
    for (size_t i = 0; i < COUNT(settings); i++)
        set(deployment, SUPERVISOR, settings[i][0], settings[i][1]);
    return ok();
}

static const char *worker_name(const Deployment *deployment) {
    return deployment->name ? deployment->name : FIRST_WORKER;
}

Result program_renew_worker(const Deployment *deployment, bool *renewed) {
    const Daemon *worker = &deployment->daemons[WORKER];
    return credentials_ensure_worker(deployment->cli->directory, worker_name(deployment), worker->directory,
                                     worker->account, renewed);
}

Result program_plan_worker(Deployment *deployment) {
    Arena *arena = deployment->cli->arena;
    Daemon *worker = &deployment->daemons[WORKER];
    TRY(plan_program(deployment, WORKER, "worker", deployment->options->worker_flags));
    worker->directory = path_join(arena, deployment->folder, WORKER_FOLDER);
    worker->account = account_unprivileged(arena, "nobody");
    if (worker->account) {
        worker->inherited_folder = path_directory(arena, worker->argv.items[0]);
        worker->argv.items[0] = INHERITED_FOLDER "/capgate-worker";
    }
    const char *settings[][2] = {
        {"GATEWAY_URL", loopback_url(arena, deployment->ports.machine)},
        {"TLS_CERTIFICATE", WORKER_CERTIFICATE_FILE},
        {"TLS_KEY", WORKER_KEY_FILE},
        {"CA_FILE", CA_CERTIFICATE_FILE},
        {"SUPERVISOR_SOCKET", SOCKET_NAME},
        {"STATE_DIR", "state"},
    };
    for (size_t i = 0; i < COUNT(settings); i++)
        set(deployment, WORKER, settings[i][0], settings[i][1]);
    bool renewed = false;
    TRY(program_renew_worker(deployment, &renewed));
    return plan_supervisor(deployment, worker->account);
}
