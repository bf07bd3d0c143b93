
#include "cli/api.h"
#include "cli/config/apply.h"
#include "cli/dev/credentials.h"
#include "cli/dev/deployment.h"
#include "cli/print.h"
#include "lib/base/file.h"
#include "lib/net/client.h"

#include <signal.h>

#define READY_TIMEOUT_MS (3 * MINUTE_MS)
#define RESTART_PAUSE_MS SECOND_MS
#define RENEWAL_PERIOD_MS HOUR_MS
#define RENEWAL_RETRY_MS MINUTE_MS

typedef bool ReadyTest(const Deployment *deployment, const Json *report);

static void client_release(void *client) {
    http_client_free(client);
}

static Result await_report(Deployment *deployment, ReadyTest *ready, const char *awaited) {
    Cli *cli = deployment->cli;
    AUTO_ARENA Arena *outer = arena_new();
    TlsFiles tls = {0};
    TRY(file_read(outer, path_join(outer, cli->directory, CA_CERTIFICATE_FILE), MIB, &tls.authorities));
    HttpClient *client = http_client_new(cli->loop, tls);
    arena_defer(outer, client_release, client);
    HttpCall call = {.url = text_format(outer, "%s/readyz", loopback_url(outer, deployment->ports.people)),
                     .reach = REACH_ANY,
                     .timeout_ms = 10 * SECOND_MS};
    for (int64_t deadline = monotonic_ms() + READY_TIMEOUT_MS; monotonic_ms() < deadline;) {
        AUTO_ARENA Arena *arena = arena_new();
        HttpReply reply;
        Json *report = NULL;
        Result read = http_send(client, arena, &call, &reply);
        if (succeeded(read))
            read = json_parse(arena, reply.body, &report);
        for (int kind = 0; kind < DAEMON_COUNT; kind++)
            if (deployment->daemons[kind].started_at)
                TRY(daemon_check(cli->loop, &deployment->daemons[kind]));
        if (succeeded(read) && ready(deployment, report))
            return ok();
        if (failed(read) && !deployment->daemons[GATEWAY].started_at)
            return in_context(read, "is `capgate dev` running?");
        if (!task_sleep(cli->loop, 10))
            return fail_plainly(REASON_CANCELLED);
    }
    return fail(REASON_TIMEOUT, "the %s did not become ready; see %s/logs", awaited, deployment->folder);
}

/* With a connection of its own, since the token and the authority may have changed since the last call. */
static Cli fresh_cli(const Deployment *deployment, Arena *arena) {
    return (Cli){.arena = arena,
                 .lasting = arena,
                 .loop = deployment->cli->loop,
                 .directory = deployment->cli->directory};
}

static bool gateway_answers(const Deployment *deployment, const Json *report) {
    (void)deployment;
    return json_type(report) == JSON_OBJECT;
}

static bool worker_heard(const Deployment *deployment, const Json *report) {
    if (!deployment->name)
        return json_int_or(json_find(report, "/sandbox/workers"), 0) > 0;
    /* A further worker must be told from the others, and from its own earlier self. */
    AUTO_ARENA Arena *arena = arena_new();
    Cli cli = fresh_cli(deployment, arena);
    Json *reply = NULL;
    const Json *workers = succeeded(api_get(&cli, "/v1/workers", &reply)) ? json_get(reply, "workers") : NULL;
    int64_t started_at = wall_ms() - (monotonic_ms() - deployment->daemons[WORKER].started_at), seen_at = 0;
    for (size_t i = 0; i < json_count(workers); i++) {
        const Json *worker = json_at(workers, i);
        if (text_equal(json_get_text(worker, "name"), deployment->name) && json_get(worker, "capacity"))
            return succeeded(time_parse(json_get_text(worker, "seenAt"), &seen_at)) && seen_at >= started_at;
    }
    return false;
}

Result upkeep_await_gateway(Deployment *deployment) {
    return await_report(deployment, gateway_answers, "gateway");
}

Result upkeep_await_worker(Deployment *deployment) {
    return await_report(deployment, worker_heard, "worker");
}

Result upkeep_renew_manifests(const Deployment *deployment) {
    AUTO_ARENA Arena *arena = arena_new();
    Cli cli = fresh_cli(deployment, arena);
    Result renewed = manifests_renew(&cli, &(RenewOrder){.all = true, .quiet = true});
    return renewed.reason == REASON_NOT_FOUND ? ok() : renewed; /* a new deployment has none */
}

static Result restart(Deployment *deployment, DaemonKind kind) {
    daemon_stop(deployment->cli->loop, &deployment->daemons[kind]);
    return daemon_start(&deployment->daemons[kind]);
}

/* The first `capgate dev` renews what is shared; a further gateway notices its files change. */
static Result renew(Deployment *deployment) {
    bool renewed = false, first = !deployment->name, has_worker = deployment->daemons[WORKER].started_at != 0;
    if (first)
        TRY(credentials_ensure(deployment->cli->directory, &renewed));
    if (first && renewed) {
        TRY(restart(deployment, GATEWAY));
        TRY(upkeep_await_gateway(deployment));
    }
    if (has_worker)
        TRY(program_renew_worker(deployment, &renewed));
    if (has_worker && renewed)
        TRY(restart(deployment, WORKER));
    if (!first)
        return ok();
    TRY(records_renew_token(deployment));
    return upkeep_renew_manifests(deployment);
}

static void revive(Deployment *deployment, Daemon *daemon) {
    Cli *cli = deployment->cli;
    if (!daemon->started_at || monotonic_ms() - daemon->started_at < RESTART_PAUSE_MS)
        return;
    Result state = daemon_check(cli->loop, daemon);
    if (succeeded(state))
        return;
    print_notice(cli, "Starting the %s again: %s", daemon->name, state.message);
    Result started = daemon_start(daemon);
    if (failed(started))
        print_notice(cli, "%s", started.message);
}

static void on_child(void *context, int events) {
    (void)events;
    signal_wake_all(context);
}

/* By the wall clock, which also runs while a laptop sleeps. */
void upkeep_run(Deployment *deployment) {
    Cli *cli = deployment->cli;
    Signal child_ended = {0};
    Watch *watch = watch_signal(cli->loop, SIGCHLD, on_child, &child_ended);
    int64_t renew_at = wall_ms() + RENEWAL_PERIOD_MS;
    while (!loop_stopping(cli->loop)) {
        CLI_SCRATCH(cli);
        for (int kind = 0; kind < DAEMON_COUNT; kind++)
            revive(deployment, &deployment->daemons[kind]);
        if (wall_ms() >= renew_at) {
            Result renewal = renew(deployment);
            if (failed(renewal))
                print_notice(cli, "Renewal failed, and will be tried again: %s", renewal.message);
            renew_at = wall_ms() + (failed(renewal) ? RENEWAL_RETRY_MS : RENEWAL_PERIOD_MS);
        }
        signal_wait_idle(cli->loop, &child_ended, RESTART_PAUSE_MS);
    }
    watch_free(watch);
}
