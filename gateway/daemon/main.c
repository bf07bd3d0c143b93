/* capgate-gateway from start to stop: flags, database, services, listeners, reloading and draining. */
#include "gateway/daemon/serve.h"
#include "gateway/drivers/drivers.h"
#include "gateway/frame/credentials.h"
#include "gateway/frame/metrics.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/systemd.h"
#include "lib/base/version.h"
#include "lib/store/migrate.h"
#include "lib/wire/modes.h"

#include <signal.h>
#include <stdalign.h>
#include <stdio.h>

#define RELOAD_CHECK_MS SECOND_MS

typedef struct {
    const char *environment;
    const char *database_url;
    const char *database_password_file;
    int64_t database_connections;
    int64_t database_timeout_ms;
    const char *machine_listen;
    const char *people_listen;
    CredentialFiles files;
    int64_t connections_max;
    int64_t requests_max;
    int64_t idle_timeout_ms;
    int64_t drain_ms;
    bool log_requests;
} Options;

#define AT(member) offsetof(Options, member)
static const Flag own_flags[] = {
    {"environment", FLAG_TEXT, AT(environment), "NAME", "development, staging or production.",
     .required = true},
    {"database-url", FLAG_TEXT, AT(database_url), "URL", "PostgreSQL, as the role capgate_gateway.",
     .required = true},
    {"database-password-file", FLAG_TEXT, AT(database_password_file), "FILE", "That role's password."},
    {"database-connections", FLAG_NUMBER, AT(database_connections), "N", "The most to open.",
     .fallback = "16"},
    {"database-timeout", FLAG_DURATION, AT(database_timeout_ms), "TIME",
     "How long a statement, or a wait for a connection, may take.", .fallback = "30s"},
    {"machine-listen", FLAG_TEXT, AT(machine_listen), "ADDRESS",
     "For runners and workers: HOST:PORT or fd:N.", .fallback = "127.0.0.1:8444"},
    {"people-listen", FLAG_TEXT, AT(people_listen), "ADDRESS", "For the command and the dashboard.",
     .fallback = "127.0.0.1:8443"},
    {"tls-certificate", FLAG_TEXT, AT(files.certificate), "FILE", "The gateway's certificate and its chain.",
     .required = true},
    {"tls-key", FLAG_TEXT, AT(files.key), "FILE", "Its private key.", .required = true},
    {"people-tls-certificate", FLAG_TEXT, AT(files.people_certificate), "FILE",
     "Another certificate for the people listener, such as one that browsers trust."},
    {"people-tls-key", FLAG_TEXT, AT(files.people_key), "FILE", "Its private key."},
    {"ca-certificate", FLAG_TEXT, AT(files.ca_certificate), "FILE",
     "The authority that issues runners' and workers' certificates, and its chain.", .required = true},
    {"ca-key", FLAG_TEXT, AT(files.ca_key), "FILE", "Its private key.", .required = true},
    {"client-authorities", FLAG_TEXT, AT(files.client_authorities), "FILE",
     "What client certificates must chain to, if not --ca-certificate."},
    {"manifest-key", FLAG_TEXTS, AT(files.manifest_keys), "PATH",
     "A public key that may sign manifests, or a folder of *.pub files.", .required = true},
    {"connections-max", FLAG_NUMBER, AT(connections_max), "N", "Open connections on each listener.",
     .fallback = "16384"},
    {"requests-max", FLAG_NUMBER, AT(requests_max), "N", "Requests in progress, which orgs share.",
     .fallback = "16000"},
    {"idle-timeout", FLAG_DURATION, AT(idle_timeout_ms), "TIME", "How long a connection may be silent.",
     .fallback = "60s"},
    {"drain-timeout", FLAG_DURATION, AT(drain_ms), "TIME", "How long work under way may go on after SIGTERM.",
     .fallback = "30s"},
    {"log-requests", FLAG_SWITCH, AT(log_requests), NULL,
     "Log each request, and each op that is carried out."},
    {0},
};

typedef struct {
    Gateway gateway;
    Options *options;
    size_t services_started;
    Hash stamp; /* of the credential files, when they were last tried */
    Signal hangup;
} Daemon;

static size_t aligned(size_t size) {
    return (size + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
}

/* The options and every service's state lie in one block, so that one table of flags fills them all. */
static void parse_flags(Daemon *daemon, int argc, char **argv) {
    Arena *arena = daemon->gateway.arena;
    LIST(Flag) flags = {0};
    for (const Flag *flag = own_flags; flag->name; flag++)
        PUSH(arena, &flags, *flag);
    LIST(size_t) offsets = {0};
    size_t size = aligned(sizeof(Options));
    for (const Service *const *service = gateway_services; *service; service++) {
        for (const Flag *flag = (*service)->flags; flag && flag->name; flag++) {
            PUSH(arena, &flags, *flag);
            flags.items[flags.count - 1].offset += size;
        }
        PUSH(arena, &offsets, size);
        size += aligned((*service)->state_size);
    }
    PUSH(arena, &flags, (Flag){0});

    char *block = arena_alloc(arena, 1, size);
    daemon->options = (Options *)block;
    daemon->gateway.states = NEW_ARRAY(arena, void *, offsets.count);
    for (size_t i = 0; i < offsets.count; i++)
        daemon->gateway.states[i] = block + offsets.items[i];
    flags_parse_daemon(arena, argc, argv, "Decides, dispatches and records what runners ask for.",
                       flags.items, block);
}

static void adopt_credentials(Gateway *gateway, Credentials *credentials) {
    static const Metric expiry = {"capgate_certificate_expiry_timestamp_seconds",
                                  "When the gateway's own certificate expires.",
                                  METRIC_GAUGE,
                                  {0}};
    credentials_free(gateway->credentials);
    gateway->credentials = credentials;
    gateway->tls = credentials->machine;
    gateway->tls_generation++;
    metric_set(gateway->metrics, &expiry, NO_LABELS, (double)credentials->expires_at / SECOND_MS);
}

static Result listen_with(const Daemon *daemon, const Credentials *credentials) {
    /* The machines' last, since the clients that it cuts off cannot be put back. */
    TRY(http_server_reload_tls(daemon->gateway.people, credentials->people));
    return http_server_reload_tls(daemon->gateway.machine, credentials->machine);
}

static Result reload(Daemon *daemon) {
    Gateway *gateway = &daemon->gateway;
    Credentials *fresh = NULL;
    TRY(credentials_load(&daemon->options->files, gateway->credentials, &fresh));
    Result result = listen_with(daemon, fresh);
    if (failed(result)) {
        log_failure(listen_with(daemon, gateway->credentials), "restoring the certificates");
        credentials_free(fresh);
        return result;
    }
    adopt_credentials(gateway, fresh);
    log_info("reloaded certificates and keys");
    return ok();
}

static void on_hangup(void *context, int events) {
    (void)events;
    Daemon *daemon = context;
    daemon->stamp = (Hash){0};
    signal_wake_all(&daemon->hangup);
}

static void tend_listeners(void *context) {
    Daemon *daemon = context;
    Loop *loop = daemon->gateway.loop;
    while (signal_wait_idle(loop, &daemon->hangup, RELOAD_CHECK_MS) || !loop_stopping(loop)) {
        Hash stamp = credentials_stamp(&daemon->options->files);
        if (hash_equal(stamp, daemon->stamp))
            continue;
        daemon->stamp = stamp;
        log_failure(reload(daemon), "keeping the certificates and keys in use");
    }
    /* The machine listener stays open, since workers still have results to bring. */
    log_info("draining");
    http_server_drain(daemon->gateway.people);
}

static Result open_database(Gateway *gateway, const Options *options) {
    Secret *password = NULL;
    if (options->database_password_file) {
        TRY(in_context(secret_read(options->database_password_file, &password), "--database-password-file"));
        secret_tie(gateway->arena, password);
    }
    DbOptions pool = {options->database_url, password, .connections = options->database_connections,
                      .timeout_ms = options->database_timeout_ms};
    TRY(db_open(gateway->loop, &pool, &gateway->db));
    return migrate_check_gateway(gateway->db);
}

static Result open_listener(Daemon *daemon, Listener listener, const char *address, TlsFiles tls,
                            HttpServer **server) {
    Site *site = site_new(&daemon->gateway, listener);
    HttpServerOptions options = {
        .address = address,
        .tls = tls,
        .handler = site_serve,
        .context = site,
        .connections_max = (size_t)daemon->options->connections_max,
        .idle_timeout_ms = daemon->options->idle_timeout_ms,
        .short_heads = listener == MACHINE_LISTENER,
    };
    return http_server_start(daemon->gateway.loop, &options, server);
}

static Result start(Daemon *daemon) {
    Gateway *gateway = &daemon->gateway;
    const Options *options = daemon->options;
    if (name_index(environment_names, options->environment) <= 0)
        return fail(REASON_USAGE, "--environment is development, staging or production");
    gateway->environment = options->environment;
    if (options->requests_max < 1)
        return fail(REASON_USAGE, "--requests-max must be at least 1");
    gateway->requests.limit = options->requests_max;
    gateway->logs_requests = options->log_requests;

    Credentials *credentials = NULL;
    daemon->stamp = credentials_stamp(&options->files);
    TRY(credentials_load(&options->files, NULL, &credentials));
    adopt_credentials(gateway, credentials);
    TRY(open_database(gateway, options));
    for (size_t i = 0; gateway_services[i]; daemon->services_started = ++i)
        if (gateway_services[i]->start)
            TRY(in_context(gateway_services[i]->start(gateway, gateway->states[i]), "%s",
                           gateway_services[i]->name));
    TRY(open_listener(daemon, MACHINE_LISTENER, options->machine_listen, credentials->machine,
                      &daemon->gateway.machine));
    TRY(open_listener(daemon, PEOPLE_LISTENER, options->people_listen, credentials->people,
                      &daemon->gateway.people));
    gateway->people_port = http_server_port(daemon->gateway.people);
    task_spawn(gateway->loop, tend_listeners, daemon);

    log_info("capgate-gateway %s (%s) serves %s", CAPGATE_VERSION, gateway->id, gateway->environment);
    systemd_announce_ready();
    printf("ready machine=%d people=%d\n", http_server_port(daemon->gateway.machine),
           http_server_port(daemon->gateway.people));
    return fflush(stdout) == 0 ? ok() : fail_errno("writing to stdout");
}

static void stop(Daemon *daemon) {
    Gateway *gateway = &daemon->gateway;
    if (gateway->machine)
        http_server_stop(gateway->machine);
    if (gateway->people)
        http_server_stop(gateway->people);
    for (size_t i = daemon->services_started; i-- > 0;)
        if (gateway_services[i]->stop)
            gateway_services[i]->stop(gateway, gateway->states[i]);
    shares_free(&gateway->requests);
    db_close(gateway->db);
    loop_free(gateway->loop);
    credentials_free(gateway->credentials);
}

int gateway_main(int argc, char **argv) {
    AUTO_ARENA Arena *arena = arena_new();
    Daemon daemon = {.gateway = {.arena = arena,
                                 .services = gateway_services,
                                 .id = new_id(arena, "gateway"),
                                 .metrics = metrics_new(arena),
                                 .driver_for = driver_for}};
    parse_flags(&daemon, argc, argv);
    fd_raise_limit(SIZE_MAX);
    Loop *loop = daemon.gateway.loop = loop_new();
    loop_stop_on_signals(loop);
    watch_signal(loop, SIGHUP, on_hangup, &daemon);

    Result started = start(&daemon);
    if (log_failure(started, "starting"))
        loop_stop(loop);
    loop_run(loop, daemon.options->drain_ms);
    stop(&daemon);
    if (succeeded(started))
        return 0;
    return started.reason == REASON_USAGE ? 2 : 1;
}
