#include "gateway/frame/router.h"
#include "gateway/daemon/serve.h"
#include "gateway/frame/metrics.h"
#include "gateway/frame/paging.h"
#include "tests/support/check.h"

static const Route routes[] = {
    {ON_PEOPLE("GET", "/{file...}")},     {ON_BOTH("GET", "/v1/runs/{run}/ops/{op}")},
    {ON_PEOPLE("GET", "/v1/runs/{run}")}, {ON_PEOPLE("GET", "/v1/runs/latest")},
    {ON_MACHINE("POST", "/v1/runs")},
};

static Result match(Listener listener, const char *method, const char *path, RouteMatch *found) {
    Routes all = {0};
    for (size_t i = 0; i < COUNT(routes); i++)
        PUSH(test_arena(), &all, &routes[i]);
    return router_match(router_new(test_arena(), all, listener), test_arena(), method, path, found);
}

Test(router, prefers_literals_and_decodes_parameters) {
    RouteMatch found;
    assert_ok(match(PEOPLE_LISTENER, "GET", "/v1/runs/latest", &found));
    cr_assert_eq(found.route, &routes[3]);
    assert_ok(match(MACHINE_LISTENER, "GET", "/v1/runs/a%2Fb/ops/%C3%A9+", &found));
    cr_assert_str_eq(found.parameters[0], "a/b");
    cr_assert_str_eq(found.parameters[1], "é+");
    assert_ok(match(PEOPLE_LISTENER, "GET", "/v1/runs/a/other", &found));
    cr_assert_str_eq(found.parameters[0], "v1/runs/a/other");
    cr_assert_null(found.parameters[1]);
    assert_ok(match(PEOPLE_LISTENER, "GET", "/", &found));
    cr_assert_str_eq(found.parameters[0], "");
}

Test(router, refuses_by_name) {
    RouteMatch found;
    assert_fails(match(MACHINE_LISTENER, "GET", "/v1/runs/a", &found), REASON_NOT_FOUND, "no such path");
    assert_fails(match(MACHINE_LISTENER, "POST", "/v1/runsx", &found), REASON_NOT_FOUND, "no such path");
    assert_fails(match(MACHINE_LISTENER, "POST", "/v1/run", &found), REASON_NOT_FOUND, "no such path");
    assert_fails(match(MACHINE_LISTENER, "GET", "/v1/runs/a/ops/b/", &found), REASON_NOT_FOUND,
                 "no such path");
    assert_fails(match(PEOPLE_LISTENER, "GET", "", &found), REASON_NOT_FOUND, "no such path");
    assert_fails(match(MACHINE_LISTENER, "GET", "/v1/runs//ops/b", &found), REASON_NOT_FOUND, "no such path");
    assert_fails(match(MACHINE_LISTENER, "GET", "/v1/runs", &found), REASON_METHOD_NOT_ALLOWED, "POST");
    assert_fails(match(PEOPLE_LISTENER, "GET", "/v1/runs/a%00", &found), REASON_INVALID_REQUEST, "UTF-8");
    assert_fails(match(PEOPLE_LISTENER, "GET", "/v1/runs/%ff", &found), REASON_INVALID_REQUEST, "UTF-8");
}

Test(routes, are_distinct_described_and_say_who_may_call) {
    Routes all = gateway_routes(test_arena());
    for (size_t i = 0; i < all.count; i++) {
        const Route *route = all.items[i];
        cr_assert(route->allowed && (route->handler || route->list) && route->summary, "%s", route->path);
        bool for_machines = route->allowed & (ALLOW_RUNNER | ALLOW_WORKER | ALLOW_ANYONE);
        cr_assert(for_machines || route->listener == PEOPLE_LISTENER, "%s", route->path);
        cr_assert(text_equal(route->method, "GET") || !(route->allowed & ALLOW_AUDITOR) ||
                      text_starts_with(route->path, "/v1/decisions") || route->scope == NO_ORG,
                  "an auditor may %s %s", route->method, route->path);
        for (size_t j = 0; j < i; j++)
            cr_assert_not((route->listener & all.items[j]->listener) &&
                              text_equal(route->path, all.items[j]->path) &&
                              text_equal(route->method, all.items[j]->method),
                          "%s %s is there twice", route->method, route->path);
    }
}

static const Field *field_of(const Shape *shape, const char *name) {
    for (const Field *field = shape->fields; field->name; field++)
        if (text_equal(field->name, name))
            return field;
    return NULL;
}

Test(routes, declare_one_kind_of_body_and_all_that_their_paging_needs) {
    Routes all = gateway_routes(test_arena());
    for (size_t i = 0; i < all.count; i++) {
        const Route *route = all.items[i];
        cr_assert(!(route->reply && route->media_type), "%s", route->path);
        cr_assert(!!route->body + !!route->reads + !!route->upload <= 1, "%s", route->path);
        cr_assert(!route->list || route->reply, "%s", route->path);
        if (route->order == PAGE_WHOLE)
            continue;
        cr_assert(route->list && route->query && field_of(route->reply, "nextCursor"), "%s", route->path);
        const Field *cursor = field_of(route->query, "cursor"), *limit = field_of(route->query, "limit");
        cr_assert(cursor && cursor->offset == offsetof(PageQuery, cursor), "%s", route->path);
        cr_assert(limit && limit->offset == offsetof(PageQuery, limit) && limit->max > 0, "%s", route->path);
    }
}

Test(routes, only_stopping_work_is_served_beyond_a_share) {
    Routes all = gateway_routes(test_arena());
    Texts paths = {0};
    for (size_t i = 0; i < all.count; i++)
        if (all.items[i]->stops_work)
            PUSH(test_arena(), &paths, all.items[i]->path);
    cr_assert_eq(paths.count, 3);
    cr_assert(texts_contain(paths, "/v1/runs/{run}/sessions/{session}/close"));
    cr_assert(texts_contain(paths, "/v1/runs/{run}/cancel") &&
              texts_contain(paths, "/v1/runs/{run}/ops/{op}/cancel"));
}

/* The request has no connection, so a reply that was sent would crash the test. */
Test(routes, cannot_send_a_reply_that_they_do_not_declare) {
    const Shape declared = DOCUMENT(NULL, HAS(TEXT, "id")), other = DOCUMENT(NULL, HAS(TEXT, "id"));
    Request request = {.arena = test_arena(), .route = &(Route){.status = 201, .reply = &declared}};
    assert_fails(reply_json(&request, 200, json("{'id':'a'}")), REASON_INTERNAL, "this 200 reply");
    assert_fails(reply_encoded(&request, &other, BYTES("{}"), false), REASON_INTERNAL, "this 201 reply");
    assert_fails(reply_bytes(&request, 201, "text/html", BYTES("")), REASON_INTERNAL, "this 201 reply");
    assert_fails(reply_bytes(&request, 204, NULL, BYTES("")), REASON_INTERNAL, "this 204 reply");
    assert_fails(reply_stream(&request, -1), REASON_INTERNAL, "this 200 reply");
    request.route = &(Route){.media_type = BYTES_MEDIA_TYPE};
    assert_fails(reply_json(&request, 200, json("{}")), REASON_INTERNAL, "this 200 reply");
    assert_fails(reply_bytes(&request, 200, "text/html", BYTES("")), REASON_INTERNAL, "this 200 reply");
}

Test(metrics, are_written_as_prometheus_reads_them) {
    static const Metric count = {"things_total", "Things.", METRIC_COUNTER, {"kind"}};
    static const Metric delay = {"delay_seconds", "Delay.", METRIC_HISTOGRAM, {0}};
    Metrics *metrics = metrics_new(test_arena());
    metric_add(metrics, &count, LABELS("a\"b\n"), 2);
    metric_add(metrics, &count, LABELS("a\"b\n"), 1);
    metric_observe(metrics, &delay, NO_LABELS, 0.5);
    metric_observe(metrics, &delay, NO_LABELS, 100);
    AUTO_BUFFER Buffer out = buffer_new(MIB);
    metrics_write(metrics, &out);
    assert_mentions(out.data, "# TYPE things_total counter\nthings_total{kind=\"a\\\"b\\n\"} 3\n");
    assert_mentions(out.data, "delay_seconds_bucket{le=\"0.25\"} 0\ndelay_seconds_bucket{le=\"0.5\"} 1\n");
    assert_mentions(out.data, "{le=\"+Inf\"} 2\ndelay_seconds_sum 100.5\ndelay_seconds_count 2\n");
}
