#include "gateway/daemon/serve.h"

#include "gateway/auth/admission.h"
#include "gateway/frame/claims.h"
#include "gateway/frame/metrics.h"
#include "gateway/frame/paging.h"
#include "gateway/frame/router.h"
#include "lib/base/clock.h"
#include "lib/base/frames.h"
#include "lib/base/log.h"

#include <string.h>

/* For whoever has shown no certificate or token. */
#define ANONYMOUS_BODY_MAX ((size_t)(64 * KIB))

enum { REQUEST_ID_MAX = 128 };

struct Site {
    Gateway *gateway;
    Listener listener;
    Router *router;
};

Site *site_new(Gateway *gateway, Listener listener) {
    Site *site = NEW(gateway->arena, Site);
    *site = (Site){gateway, listener, router_new(gateway->arena, gateway_routes(gateway->arena), listener)};
    return site;
}

/* A value that does not suit its field stays a string, for the shape to refuse by name. */
static Json *query_value(Arena *arena, const Shape *shape, HttpParameter parameter) {
    const Field *field = shape->fields;
    while (field->name && !text_equal(field->name, parameter.name))
        field++;
    int64_t number;
    if (field->type == FIELD_INT && text_to_int(parameter.value, &number))
        return json_new_int(arena, number);
    if (field->type == FIELD_BOOL && texts_contain(TEXTS("", "true", "false"), parameter.value))
        return json_new_bool(arena, !text_equal(parameter.value, "false"));
    return json_new_text(arena, parameter.value);
}

static OUT_OF_LINE Result decode_query(Request *request) {
    const Shape *shape = request->route->query;
    Json *object = json_new_object(request->arena);
    for (size_t i = 0; i < request->http->query.count; i++) {
        HttpParameter parameter = request->http->query.items[i];
        if (text_equal(parameter.name, "org"))
            continue;
        if (json_get(object, parameter.name))
            return fail(REASON_INVALID_REQUEST, "query: %s is given twice", parameter.name);
        json_set(object, parameter.name, query_value(request->arena, shape, parameter));
    }
    request->query = arena_alloc(request->arena, 1, shape->size);
    return in_context(shape_decode(request->arena, shape, object, request->query), "query");
}

static OUT_OF_LINE Result decode_body(Request *request) {
    Bytes body;
    if (request->caller.kind == CALLER_ANONYMOUS)
        TRY(http_read_body(request->http, ANONYMOUS_BODY_MAX, &body));
    else
        TRY(request_read(request, &body));
    request->body = arena_alloc(request->arena, 1, request->route->body->size);
    Json *json = NULL;
    TRY(json_parse_claimed(request->claim, request->arena, body.size ? body : BYTES("{}"),
                           (int)request->gateway->limits.json_depth_max, &json));
    return shape_decode(request->arena, request->route->body, json, request->body);
}

/* An org's people have a share apart from its runners. No org's name holds a space. */
static const char *memory_holder(const Request *request) {
    switch (request->caller.kind) {
    case CALLER_RUNNER:
        return request->org;
    case CALLER_PERSON:
        return text_format(request->arena, "people of %s",
                           request->org ? request->org : request->caller.name);
    case CALLER_WORKER:
        return "all workers";
    default:
        return "all others";
    }
}

static Result run_handler(Request *request) {
    const Route *route = request->route;
    request->claim = claim_new(request->gateway->budget, request->arena, memory_holder(request));
    if (route->query)
        TRY(decode_query(request));
    if (route->body)
        TRY(decode_body(request));
    if (route->scope == WHOLE_DEPLOYMENT)
        TRY(request_enter_system(request, route->allowed));
    TRY(route->handler ? route->handler(request) : reply_list(request));
    return http_reply_status(request->http) ? ok() : reply_bytes(request, 204, NULL, BYTES(""));
}

/* Workers are left out, since they bring the results that free everything else.   */
static Result run_within_share(Request *request) {
    CallerKind kind = request->caller.kind;
    if (kind == CALLER_WORKER || kind == CALLER_ANONYMOUS || request->route->stops_work)
        return run_handler(request);
    /* A flood by an org's runners must not shut out the people who would stop it. */
    const char *holder = kind == CALLER_RUNNER ? request->org : request->caller.token_id;
    Shares *requests = &request->gateway->requests;
    Result room = shares_check(requests, holder, "requests in progress");
    if (failed(room)) {
        http_set_header(request->http, "Connection", "close");
        return room;
    }
    shares_take(requests, holder);
    Result result = run_handler(request);
    shares_return(requests, holder);
    return result;
}

static Result handle(const Site *site, Request *request) {
    HttpRequest *http = request->http;
    RouteMatch match;
    Result routed = router_match(site->router, request->arena, http->method, http->raw_path, &match);
    if (routed.reason == REASON_METHOD_NOT_ALLOWED)
        http_set_header(http, "Allow", texts_join(request->arena, match.methods, ", "));
    TRY(routed);
    const Route *route = request->route = match.route;
    for (size_t i = 0; i < ROUTE_PARAMETERS_MAX; i++)
        request->parameters[i] = match.parameters[i];

    if (loop_stopping(http->loop) && site->listener == MACHINE_LISTENER && !(route->allowed & ALLOW_WORKER)) {
        http_set_header(http, "Connection", "close");
        return fail(REASON_UNAVAILABLE, "this gateway is shutting down; connect again");
    }
    if (!(route->allowed & ALLOW_ANYONE))
        TRY(site->listener == MACHINE_LISTENER ? admit_machine(request) : admit_person(request));
    return run_within_share(request);
}

static OUT_OF_LINE void refuse(const Site *site, const Request *request, Result failure) {
    HttpRequest *http = request->http;
    int status = reason_status(failure.reason);
    const char *id = request->id;
    if (status == 500) {
        log_line(LOG_LEVEL_ERROR, id, "%s %s: %s", http->method, http->raw_path, failure.message);
        /* The cause may quote the database, so only a developer's gateway repeats it. */
        if (!text_equal(site->gateway->environment, "development"))
            failure =
                fail(REASON_INTERNAL, "something failed inside capgate; the gateway's log has it as %s", id);
    }
    if (failure.reason == REASON_STORAGE_FULL || failure.reason == REASON_STORAGE_REFUSED)
        log_line(LOG_LEVEL_ERROR, id, "%s %s: %s", http->method, http->raw_path, failure.message);
    if (http_reply_status(http) && status == 503)
        log_line(LOG_LEVEL_WARNING, id, "%s %s was cut short: %s", http->method, http->raw_path,
                 failure.message);
    if (http_reply_status(http))
        return;
    static const Metric refusals = {
        "capgate_http_refusals_total", "Requests answered with a problem.", METRIC_COUNTER, {"reason"}};
    metric_add(site->gateway->metrics, &refusals, LABELS(reason_name(failure.reason)), 1);
    if (status == 401 && site->listener == PEOPLE_LISTENER)
        http_set_header(http, "WWW-Authenticate", "Bearer");
    http_reply_problem(http, failure);
}

static OUT_OF_LINE void measure(const Site *site, const Request *request, int64_t elapsed_ns) {
    static const Metric requests = {"capgate_http_requests_total",
                                    "Requests answered.",
                                    METRIC_COUNTER,
                                    {"listener", "method", "route", "code"}};
    static const Metric duration = {"capgate_http_request_duration_seconds",
                                    "Time in the handler.",
                                    METRIC_HISTOGRAM,
                                    {"method", "route"}};
    const char *listener = site->listener == MACHINE_LISTENER ? "machine" : "people";
    const char *method = request->route ? request->route->method : "";
    const char *route = request->route ? request->route->path : "";
    const char *code = text_format(request->arena, "%d", http_reply_status(request->http));
    metric_add(site->gateway->metrics, &requests, LABELS(listener, method, route, code), 1);
    metric_observe(site->gateway->metrics, &duration, LABELS(method, route), (double)elapsed_ns / 1e9);
}

/* The caller's own if it is fit for a log, so that one id can follow a request through several systems. */
static const char *request_id(HttpRequest *http) {
    const char *given = http_header(http->headers, "X-Request-Id");
    return given && http_token_valid(given) && strlen(given) <= REQUEST_ID_MAX ? given
                                                                               : new_id(http->arena, "req");
}

/* No query is logged, since one may hold a sign-in code. */
static OUT_OF_LINE void log_request(const Request *request, Result result, int64_t elapsed_ns) {
    const HttpRequest *http = request->http;
    const char *who = request->caller.name ? request->caller.name : "anonymous";
    log_line(LOG_LEVEL_INFO, request->id, "%s %.512s: %d %s in %.1f ms, for %s%s%s at %s", http->method,
             request->route ? http->raw_path : "(no route)", http_reply_status(http),
             reason_name(result.reason), (double)elapsed_ns / 1e6, who, request->org ? " of " : "",
             request->org ? request->org : "", http->peer_address);
}

void site_serve(HttpRequest *http, void *context) {
    const Site *site = context;
    int64_t began = monotonic_ns();
    Request request = {.gateway = site->gateway, .db = site->gateway->db, .arena = http->arena, .http = http};
    request.id = request_id(http);
    http_set_header(http, "X-Request-Id", request.id);
    if (site->listener == PEOPLE_LISTENER)
        http_set_header(http, "X-Content-Type-Options", "nosniff");
    Result result = handle(site, &request);
    if (failed(result))
        refuse(site, &request, result);
    int64_t elapsed_ns = monotonic_ns() - began;
    measure(site, &request, elapsed_ns);
    if (site->gateway->logs_requests)
        log_request(&request, result, elapsed_ns);
}
