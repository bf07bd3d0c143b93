#include "gateway/frame/router.h"
#include "gateway/daemon/serve.h"
#include "gateway/frame/metrics.h"
#include "tests/support/check.h"

static const Route routes[] = {
    {PEOPLE_LISTENER, "GET", "/{file...}"},     {BOTH_LISTENERS, "GET", "/v1/runs/{run}/ops/{op}"},
    {PEOPLE_LISTENER, "GET", "/v1/runs/{run}"}, {PEOPLE_LISTENER, "GET", "/v1/runs/latest"},
    {MACHINE_LISTENER, "POST", "/v1/runs"},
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
