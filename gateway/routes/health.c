/* What a balancer and a monitor read. */
#include "gateway/frame/gateway.h"
#include "gateway/frame/metrics.h"
#include "lib/base/version.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static const Shape alive_shape = DOCUMENT(NULL, HAS(TEXT, "status"));
static const Shape failing_shape = DOCUMENT("Failing", HAS(TEXT, "part"), HAS(TEXT, "reason"));
/* Each service adds its own members. */
static const Shape readiness_shape =
    PARTIAL_DOCUMENT("Readiness", HAS(BOOL, "ready"), HAS(OBJECTS, "failing", .shape = &failing_shape),
                     HAS(TEXT, "version"), HAS(TEXT, "environment"), MAY_HAVE(JSON, "sandbox"));

static Result alive(Request *request) {
    return reply_encoded(request, &alive_shape, BYTES("{\"status\":\"ok\"}"), false);
}

static void note_failure(Json *reasons, const char *part, Result result) {
    if (succeeded(result))
        return;
    Json *entry = json_append_object(reasons);
    json_set_text(entry, "part", part);
    json_set_text(entry, "reason", reason_name(result.reason));
}

static Result ready(Request *request) {
    Gateway *gateway = request->gateway;
    Json *report = json_new_object(request->arena);
    Json *reasons = json_new_array(request->arena);
    json_set_text(report, "version", CAPGATE_VERSION);
    json_set_text(report, "environment", gateway->environment);
    int64_t now;
    note_failure(reasons, "database", db_now(gateway->db, &now));
    for (size_t i = 0; gateway->services[i]; i++)
        if (gateway->services[i]->readiness)
            note_failure(reasons, gateway->services[i]->name,
                         gateway->services[i]->readiness(gateway, gateway->states[i], report));
    if (loop_stopping(gateway->loop))
        note_failure(reasons, "shutdown", fail_plainly(REASON_UNAVAILABLE));
    json_set_bool(report, "ready", !json_count(reasons));
    json_set(report, "failing", reasons);
    return reply_json(request, json_count(reasons) ? 503 : 200, report);
}

static double resident_bytes(void) {
    FILE *statm = fopen("/proc/self/statm", "re");
    if (!statm)
        return 0;
    char line[128] = "";
    char *resident = fgets(line, sizeof line, statm);
    (void)fclose(statm);
    if (!resident)
        return 0;
    (void)strtod(line, &resident);
    return strtod(resident, NULL) * (double)sysconf(_SC_PAGESIZE);
}

static void measure_process(Metrics *metrics) {
    static const Metric build = {"capgate_build_info", "Always 1.", METRIC_GAUGE, {"version", "commit"}};
    static const Metric memory = {"process_resident_memory_bytes", "Resident memory.", METRIC_GAUGE, {0}};
    static const Metric cpu = {"process_cpu_seconds_total", "User and system time.", METRIC_COUNTER, {0}};
    metric_set(metrics, &build, LABELS(CAPGATE_VERSION, capgate_commit), 1);
    metric_set(metrics, &memory, NO_LABELS, resident_bytes());
    struct rusage usage;
    if (getrusage(RUSAGE_SELF, &usage) == 0)
        metric_set(metrics, &cpu, NO_LABELS,
                   (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                       (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6);
}

static void measure_connections(Gateway *gateway) {
    static const Metric clients = {
        "capgate_http_connections", "Open connections.", METRIC_GAUGE, {"listener"}};
    static const Metric requests = {"capgate_http_requests_in_progress",
                                    "Requests that count against --requests-max.",
                                    METRIC_GAUGE,
                                    {0}};
    static const Metric pool = {
        "capgate_database_connections", "The pool's connections.", METRIC_GAUGE, {"state"}};
    static const Metric waiting = {
        "capgate_database_waiting", "Tasks that wait for a connection.", METRIC_GAUGE, {0}};
    static const Metric trips = {
        "capgate_database_round_trips_total", "Exchanges with PostgreSQL.", METRIC_COUNTER, {0}};
    Metrics *metrics = gateway->metrics;
    metric_set(metrics, &clients, LABELS("machine"), (double)http_server_connections(gateway->machine));
    metric_set(metrics, &clients, LABELS("people"), (double)http_server_connections(gateway->people));
    metric_set(metrics, &requests, NO_LABELS, (double)gateway->requests.held);
    DbUsage usage = db_usage(gateway->db);
    metric_set(metrics, &pool, LABELS("busy"), (double)usage.busy);
    metric_set(metrics, &pool, LABELS("idle"), (double)(usage.open - usage.busy));
    metric_set(metrics, &waiting, NO_LABELS, (double)usage.waiting);
    metric_set(metrics, &trips, NO_LABELS, (double)usage.round_trips);
}

static Result metrics(Request *request) {
    Gateway *gateway = request->gateway;
    measure_process(gateway->metrics);
    measure_connections(gateway);
    for (size_t i = 0; gateway->services[i]; i++)
        if (gateway->services[i]->measure)
            gateway->services[i]->measure(gateway, gateway->states[i]);
    AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
    metrics_write(gateway->metrics, &text);
    return reply_bytes(request, 200, request->route->media_type, buffer_bytes(&text));
}

const Route health_routes[] = {
    {ON_PEOPLE("GET", "/healthz"), .allowed = ALLOW_ANYONE, .handler = alive, .reply = &alive_shape,
     .summary = "Whether the process is serving."},
    {ON_PEOPLE("GET", "/readyz"), .allowed = ALLOW_ANYONE, .handler = ready, .other_status = 503,
     .reply = &readiness_shape, .summary = "Whether it should be sent work, and if not why."},
    {ON_PEOPLE("GET", "/metrics"), .allowed = ALLOW_ANYONE, .handler = metrics,
     .media_type = "text/plain; version=0.0.4; charset=utf-8", .summary = "Prometheus metrics."},
    {0},
};
