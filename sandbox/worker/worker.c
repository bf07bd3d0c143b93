#include "sandbox/worker/worker.h"

#include "lib/base/file.h"
#include "lib/base/flags.h"
#include "lib/base/log.h"
#include "lib/base/systemd.h"
#include "lib/base/version.h"
#include "lib/wire/url.h"
#include "sandbox/worker/identity.h"
#include "sandbox/worker/job.h"
#include "sandbox/worker/lines.h"
#include "sandbox/worker/sessions.h"
#include "sandbox/worker/supervisor.h"

#include <signal.h>
#include <unistd.h>

enum { DRAIN_LOOK_MS = 20, EXIT_GRACE_MS = 3000 };

static const Flag flags[] = {
    {"gateway-url", FLAG_TEXTS, offsetof(WorkerOptions, gateway_urls), "URL",
     "A gateway's machine listener, or a TCP balancer in front of several.", .required = true},
    {"tls-certificate", FLAG_TEXT, offsetof(WorkerOptions, certificate_file), "FILE",
     "This worker's certificate, from capgate worker enrol.", .required = true},
    {"tls-key", FLAG_TEXT, offsetof(WorkerOptions, key_source), "FILE", "The certificate's key.",
     .required = true},
    {"ca-file", FLAG_TEXT, offsetof(WorkerOptions, ca_file), "FILE",
     "The authority that gateways must chain to.", .required = true},
    {"supervisor-socket", FLAG_TEXT, offsetof(WorkerOptions, supervisor_socket), "SOCKET",
     "The supervisor's socket.", .required = true},
    {"state-dir", FLAG_TEXT, offsetof(WorkerOptions, state_directory), "FOLDER",
     "Where the renewed certificate and files in transit are kept.", .required = true},
    {"drain-timeout", FLAG_DURATION, offsetof(WorkerOptions, drain_ms), "TIME",
     "How long running ops get to finish after SIGTERM. A second signal stops at once.", .fallback = "60s"},
    {"session-grace", FLAG_DURATION, offsetof(WorkerOptions, session_grace_ms), "TIME",
     "How long sessions keep running while no gateway can be reached.", .fallback = "2m"},
    {0},
};

WorkerStatus worker_status(const Worker *worker) {
    return (WorkerStatus){worker->instance, CAPGATE_VERSION, worker->stopping,
                          (int64_t)map_count(worker->jobs), worker->supervisor};
}

static void stop(Worker *worker) {
    loop_stop(worker->loop);
    signal_wake_all(&worker->stopped);
}

static void drain(void *context) {
    Worker *worker = context;
    int64_t deadline = monotonic_ms() + worker->options.drain_ms;
    if (map_count(worker->jobs))
        log_info("stopping once %zu ops have finished", map_count(worker->jobs));
    while ((map_count(worker->jobs) || sessions_hold_files(worker)) && monotonic_ms() < deadline &&
           task_sleep(worker->loop, DRAIN_LOOK_MS))
        continue;
    stop(worker);
    jobs_abandon(worker);
    lines_close(worker);
}

static void on_signal(void *context, int events) {
    (void)events;
    Worker *worker = context;
    if (worker->stopping) {
        stop(worker);
        return;
    }
    worker->stopping = true;
    signal_wake_all(&worker->changed);
    task_spawn(worker->loop, drain, worker);
}

static Result prepare(Worker *worker) {
    Texts *urls = &worker->options.gateway_urls;
    for (size_t i = 0; i < urls->count; i++) {
        Url url;
        TRY(in_context(url_parse(worker->arena, urls->items[i], &url), "--gateway-url"));
        if (!url.secure || !text_equal(url.path, "/") || url.query)
            return fail(REASON_USAGE, "--gateway-url must be https://HOST:PORT, with no path.");
        urls->items[i] = url.origin;
    }
    TRY(directory_make(worker->options.state_directory, 0700));
    if (access(worker->options.state_directory, W_OK) < 0)
        return fail_errno("cannot write to %s", worker->options.state_directory);
    return identity_load(worker);
}

static void serve(Worker *worker) {
    fd_raise_limit(SIZE_MAX);
    worker->loop = loop_new();
    worker->anywhere = http_client_new(worker->loop, worker->tls);
    watch_signal(worker->loop, SIGTERM, on_signal, worker);
    watch_signal(worker->loop, SIGINT, on_signal, worker);
    task_spawn(worker->loop, supervisor_keep, worker);
    task_spawn(worker->loop, lines_keep, worker);
    task_spawn(worker->loop, sessions_keep, worker);
    task_spawn(worker->loop, identity_keep, worker);
    systemd_announce_ready();
    loop_run(worker->loop, EXIT_GRACE_MS);
    http_client_free(worker->anywhere);
    loop_free(worker->loop);
}

int worker_main(int argc, char **argv) {
    AUTO_ARENA Arena *arena = arena_new();
    Worker worker = {.arena = arena,
                     .instance = new_id(arena, "worker"),
                     .lines = map_new_in(arena),
                     .runs = map_new_in(arena),
                     .jobs = map_new_in(arena),
                     .sessions = map_new_in(arena),
                     .agents = map_new_in(arena),
                     .heard_at = monotonic_ms()};
    flags_parse_daemon(arena, argc, argv, "Carries ops between the gateways and this host's supervisor.",
                       flags, &worker.options);
    bool unfit = log_failure(prepare(&worker), "starting");
    if (!unfit)
        serve(&worker);
    arena_free(worker.identity_arena);
    arena_free(worker.gateways_arena);
    return unfit;
}
