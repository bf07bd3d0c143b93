/* What pending approvals cost a gateway, and how soon an approved write leaves it. */
#include "tests/support/approvals.h"

#include "tests/bench/support/measure.h"
#include "tests/bench/support/process.h"

enum { RUNS = 20 };

static void note_arrival(void *arrived_ns) {
    *(int64_t *)arrived_ns = monotonic_ns();
}

/* From sending the approval to the vendor having the whole request. */
static double time_to_dispatch(const Agent *agent, Person *approver, Receiver *vendor) {
    Samples samples = {0};
    int64_t arrived_ns = 0;
    vendor->on_request = note_arrival;
    vendor->context = &arrived_ns;
    for (size_t round = 0; round < bench_rounds(200); round++) {
        const char *op_id = new_id(test_arena(), "op"), *id = ask_approval(agent, op_id, refund_op(1));
        task_sleep(test_loop(), 20);
        int64_t started_ns = monotonic_ns();
        assert_json(cast_vote(approver, id, "approve", NULL), "{'state':'approved'}");
        assert_json(agent_await(agent, op_id), "{'status':'ok'}");
        samples_add(test_arena(), &samples, arrived_ns - started_ns);
    }
    vendor->on_request = NULL;
    return samples_median(samples);
}

static void fill_run(void *agent) {
    for (size_t i = 0; i < bench_rounds(10000 / RUNS); i++)
        ask_approval(agent, format("op%zu", i), refund_op(1));
}

Test(approvals, pending_and_dispatched) {
    Stack *stack = stack_private((Texts){0});
    Receiver *vendor = receiver_start();
    apply_with_tools(stack, vendor, NULL, REFUND_RULE(""));
    Agent *agent = agent_start(stack);
    double idle = process_threads(stack_pid(stack, "gateway"));
    TaskGroup group = {0};
    for (int i = 0; i < RUNS; i++)
        task_group_spawn(test_loop(), &group, fill_run, agent_start(stack));
    task_group_wait(test_loop(), &group);
    const char *pending = stack_sql(stack, "select count(*) from approvals where state = 'pending'");
    report_figure(&(Figure){format("gateway threads with %s approvals pending", pending), UNIT_COUNT,
                            process_threads(stack_pid(stack, "gateway")), "idle", idle, .at_most = 1});

    Person *here = person_new(stack, "here", TEXTS("expert"));
    report_figure(&(Figure){"approval to dispatch, median", UNIT_NANOSECONDS,
                            time_to_dispatch(agent, here, vendor), .at_most = 10e6});
    Person *there = person_new(stack_second_gateway(stack, (Texts){0}), "there", TEXTS("expert"));
    report_figure(&(Figure){"the same, approved at another gateway", UNIT_NANOSECONDS,
                            time_to_dispatch(agent, there, vendor), .at_most = 10e6});
}
