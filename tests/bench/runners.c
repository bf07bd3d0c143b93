/* A thousand runners, each with its own certificate, open connection and run: the gateway's memory, and how
 * long after a revocation is sent the last of them has been refused. */
#include "tests/bench/support/measure.h"
#include "tests/bench/support/process.h"
#include "tests/support/visitor.h"

#include <stdlib.h>
#include <string.h>

enum { JOINING_AT_ONCE = 8 };

typedef struct {
    const Stack *stack;
    Visitor *admin;
    const char *build;
    size_t wanted;
    LIST(struct Member *) members;
} Fleet;

typedef struct Member {
    Visitor *runner;
    const char *heartbeat;
    Answer answer;
} Member;

static void join(void *context) {
    Fleet *fleet = context;
    while (fleet->members.count < fleet->wanted) {
        Member *member = NEW(test_arena(), Member);
        PUSH(test_arena(), &fleet->members, member);
        Json *token = answer_with(
            visit_post(fleet->admin, "/v1/bootstrap-tokens", "{'runnerHash':'%s'}", fleet->build), 201);
        member->runner = visitor_enrol(fleet->stack, text_at(token, "/token"));
        Json *report = registration_of(member->runner);
        answer_with(visit(member->runner, "POST", "/v1/registrations", report), 200);
        Json *run = answer_with(
            visit_post(member->runner, "/v1/runs", "{'manifestHash':'%s'}", text_at(report, "/manifestHash")),
            201);
        member->heartbeat = format("/v1/runs/%s/heartbeat", text_at(run, "/id"));
    }
}

static void beat(void *context) {
    Member *member = context;
    member->answer = visit_post(member->runner, member->heartbeat, "{}");
}

static void all_beat(const Fleet *fleet, int status) {
    TaskGroup group = {0};
    for (size_t i = 0; i < fleet->members.count; i++)
        task_group_spawn(test_loop(), &group, beat, fleet->members.items[i]);
    task_group_wait(test_loop(), &group);
    for (size_t i = 0; i < fleet->members.count; i++)
        answer_with(fleet->members.items[i]->answer, status);
}

static double number_after(const char *text, const char *label) {
    const char *at = strstr(text, label);
    cr_assert_not_null(at, "%s", label);
    return strtod(at + strlen(label), NULL);
}

Test(runners, a_thousand_at_once) {
    fd_raise_limit(SIZE_MAX);
    Stack *stack = stack_private(TEXTS("--gateway-flag=--idle-timeout=10m"));
    stack_apply(stack, NULL, NULL);
    Fleet fleet = {stack, visitor_admin(stack), .wanted = bench_rounds(1000)};
    fleet.build = text_at(visit_get(fleet.admin, "/v1/builds").json, "/builds/0/runnerHash");
    TaskGroup group = {0};
    for (int i = 0; i < JOINING_AT_ONCE; i++)
        task_group_spawn(test_loop(), &group, join, &fleet);
    task_group_wait(test_loop(), &group);

    all_beat(&fleet, 200); /* opens again any connection that idled out meanwhile */
    int64_t began = monotonic_ns();
    all_beat(&fleet, 200);
    double ordinary = (double)(monotonic_ns() - began);
    double open = number_after(visit_get(fleet.admin, "/metrics").text,
                               "capgate_http_connections{listener=\"machine\"} ");
    cr_assert_geq(open, (double)fleet.wanted);

    began = monotonic_ns();
    answer_with(visit_post(fleet.admin, "/v1/revocations", "{'kind':'build','subject':'%s'}", fleet.build),
                201);
    all_beat(&fleet, 403);
    double refused = (double)(monotonic_ns() - began);
    assert_eventually(text_equal(stack_sql(stack, "select count(*) from runs where state = 'active'"), "0"));
    double ended =
        1e6 *
        strtod(stack_sql(stack, "select max(ended_at) - (select revoked_at from revocations) from runs"),
               NULL);

    double peak = process_peak_bytes(stack_pid(stack, "gateway"));
    const char *crowd = format("%zu connected runners", fleet.wanted);
    report_figure(
        &(Figure){format("the gateway's peak memory with %s", crowd), UNIT_BYTES, peak, .at_most = 200e6});
    report_figure(&(Figure){format("a revocation, until all of %s are refused", crowd), UNIT_NANOSECONDS,
                            refused, .at_most = 1e9});
    report_figure(&(Figure){"the same", UNIT_NANOSECONDS, refused, "a heartbeat from each", ordinary});
    report_figure(
        &(Figure){"the same, until all their runs have ended", UNIT_NANOSECONDS, ended, .at_most = 1e9});
}
