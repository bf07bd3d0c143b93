#include "tests/system/faults/callers.h"

#include "tests/support/vendors.h"

#include <signal.h>

#define GIVE_UP_MS (3 * MINUTE_MS)

bool line_says(const Json *line, const char *status_or_reason) {
    return text_equal(json_get_text(line, "status"), status_or_reason) ||
           text_equal(json_get_text(line, "reason"), status_or_reason);
}

/* `name` is an op's, or with `tool` a tool's. */
static const Json *ask(const Caller *caller, bool tool, const char *name, const char *arguments) {
    const char *request =
        caller->mcp
            ? format("{'jsonrpc':'2.0','id':1,'method':'tools/call','params':{'name':'%s','arguments':%s}}",
                     name, arguments)
        : tool ? tool_op(name, arguments)
               : format("{'op':'%s','args':%s}", name, arguments);
    background_send(caller->process, quoted("%s", request));
    const Json *reply = background_json(caller->process);
    const Json *line = caller->mcp ? json_find(reply, "/result/structuredContent") : reply;
    cr_assert(json_get_text(line, "status"), "%s answered %s", caller->name, shown(reply));
    return line;
}

static const Json *ask_until_final(Caller *caller, bool tool, const char *name, const char *arguments) {
    for (int64_t give_up = monotonic_ms() + GIVE_UP_MS;; task_sleep(test_loop(), 100)) {
        const Json *line = ask(caller, tool, name, arguments);
        if (!line_says(line, "pending") || monotonic_ms() >= give_up)
            return line;
        caller->pendings++;
    }
}

/* `tool` is NULL for an append. */
static void make_call(Caller *caller, const char *tool, const char *refusal) {
    Told *told = NEW(test_arena(), Told);
    *told = (Told){format("%s-%zu", caller->name, caller->calls.count), tool != NULL, refusal};
    PUSH(test_arena(), &caller->calls, told);
    told->line = tool ? ask_until_final(caller, true, tool, format("{'reference':'%s'}", told->reference))
                      : ask_until_final(caller, false, "exec_argv",
                                        format("{'argv':['/usr/bin/tee','-a','output/calls'],'stdin':'%s '}",
                                               told->reference));
    caller->successes += line_says(told->line, "ok");
}

static void work(void *context) {
    static const char *const tools[] = {NULL, "transfer", "transfer_asked"};
    Caller *caller = context;
    while (!caller->all->stopping && task_sleep(test_loop(), 100))
        make_call(caller,
                  caller->all->holding ? "transfer_asked"
                                       : tools[random_below(&caller->random, COUNT(tools))],
                  NULL);
}

/* A request that fails is made again in the next round. */
static void approve_all(void *context) {
    Callers *callers = context;
    while (!callers->stopped && task_sleep(test_loop(), 200)) {
        const Json *pending =
            json_get(person_call(callers->approver, "GET", "/v1/approvals?state=pending", NULL), "approvals");
        for (size_t i = 0; i < json_count(pending) && !callers->holding; i++)
            if (text_equal(json_get_text(json_at(pending, i), "ruleId"), "asked"))
                person_call(callers->approver, "POST",
                            format("/v1/approvals/%s/approve", text_at(json_at(pending, i), "/id")), "{}");
    }
}

Callers *callers_start(const Stack *stack, uint64_t seed) {
    Callers *callers = NEW(test_arena(), Callers);
    *callers = (Callers){stack, .approver = person_new(stack, "approver-3", TEXTS("expert"))};
    Random seeds = {seed};
    const char *patience = format("--patience=%dms", CALLER_PATIENCE_MS);
    callers->each[0] = (Caller){callers,
                                "run",
                                false,
                                stack_background(stack, TEXTS("run", "--continuous", patience)),
                                {random_next(&seeds)}};
    callers->each[1] = (Caller){callers,
                                "mcp",
                                true,
                                stack_background(stack, TEXTS("mcp", "--answer-within=1s", patience)),
                                {random_next(&seeds)}};
    /* Before any fault, so that the self-check is sure of a call that failed and of one that did not. */
    for (size_t i = 0; i < COUNT(callers->each); i++) {
        make_call(&callers->each[i], "transfer_barred", "policy_denied");
        make_call(&callers->each[i], NULL, NULL);
    }
    for (size_t i = 0; i < COUNT(callers->each); i++)
        task_group_spawn(test_loop(), &callers->callers, work, &callers->each[i]);
    task_group_spawn(test_loop(), &callers->approving, approve_all, callers);
    return callers;
}

static bool runs_asking(const Callers *callers, size_t count) {
    return text_equal(stack_sql(callers->stack,
                                "select count(distinct run_id) from ops"
                                " where tool = 'transfer_asked' and status = 'awaiting_approval'"),
                      format("%zu", count));
}

void callers_hold(Callers *callers) {
    callers->holding = true;
    assert_eventually(runs_asking(callers, COUNT(callers->each)));
}

void callers_release(Callers *callers) {
    const char *last = stack_sql(callers->stack, "select max(created_at) from ops");
    const char *waiting = format("select count(*) from ops where tool = 'transfer_asked'"
                                 " and status = 'awaiting_approval' and created_at <= %s",
                                 last);
    callers->holding = false;
    assert_eventually(text_equal(stack_sql(callers->stack, waiting), "0"));
}

void callers_signal(const Callers *callers, int signal) {
    for (size_t i = 0; i < COUNT(callers->each); i++)
        cr_assert_eq(kill(background_pid(callers->each[i].process), signal), 0);
}

void callers_stop(Callers *callers) {
    callers->stopping = true;
    task_group_wait(test_loop(), &callers->callers);
    const char *open = "select count(*) from ops where result is null and run_id in"
                       " (select run_id from ops where tool like 'transfer%')";
    assert_eventually(text_equal(stack_sql(callers->stack, open), "0"));
    callers->stopped = true;
    task_group_wait(test_loop(), &callers->approving);
    for (size_t i = 0; i < COUNT(callers->each); i++) {
        Caller *caller = &callers->each[i];
        const Json *line = ask_until_final(caller, false, "artifact_read", "{'path':'output/calls'}");
        caller->journal = json_find_text(line, "/result/content");
        caller->exit = background_finish(caller->process, 0);
    }
}
