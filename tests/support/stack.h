/* A real deployment for system tests: `capgate dev`, driven through the capgate command.
 * Most tests take an org of their own on the stack that their test program shares. */
#pragma once

#include "tests/support/clock.h"
#include "tests/support/command.h"

typedef struct {
    const char *directory; /* CAPGATE_DIR */
    const char *org;
    const char *config; /* the folder last applied */
    Json *context;      /* context.json */
    Background *dev;    /* NULL on the shared stack */
} Stack;

/* False in tests, so that no deadline depends on a busy disk. The benchmarks define it as true. */
extern const bool stack_flushes_commits;

/* A new org on the shared stack, with this manifest and policy applied; see stack_apply(). */
Stack *stack_org(const char *manifest, const char *policy);
/* The same with nothing applied, for a test whose first step is to apply something of its own. */
Stack *stack_empty_org(void);
/* One more org on this stack, with the usual manifest and policy. */
Stack *stack_add_org(const Stack *stack, const char *org);
/* A stack for this test alone, with org `demo`: for tests that kill, restart or reconfigure a daemon.
 * `flags` go to `capgate dev`. */
Stack *stack_private(Texts flags);
/* The same on the test's clock, which clock_advance() moves. Leases and a runner's silence are allowed an
 * hour, so that a jump ends only what the test gave a shorter life. */
Stack *stack_clocked(Texts flags);
/* folder/state, with an empty PostgreSQL cluster in it: a copy of one that the test program makes once. In
 * the guest, where even that is slow, it is a whole deployment that scripts/guest made. */
const char *stack_directory(const char *folder);
void stack_stop(Stack *stack, int signal);
void stack_start(Stack *stack, Texts flags);
/* Starts one more gateway beside the stack's, with these flags of its own, and returns a stack that talks to
 * it. */
Stack *stack_second_gateway(const Stack *stack, Texts flags);
/* Reads the output of a `capgate dev` command until it says that it is ready. */
void dev_await_ready(Background *dev);
void stack_read_context(Stack *stack);
/* The worker of `capgate dev` takes no more ops. Returns its name. */
const char *stack_drain_worker(const Stack *stack);
/* `daemon` is "gateway", "worker", "supervisor" or "postgres". */
pid_t stack_pid(const Stack *stack, const char *daemon);
void stack_signal(const Stack *stack, const char *daemon, int signal);
/* Ends the lease of every running op, as time would once its gateway has died. */
void stack_lapse_leases(const Stack *stack);

/* Writes stack->config and applies it. `manifest` holds the fields that differ from a development manifest
 * allowing the artifact ops and exec_argv of /usr/bin/{python3,true,cat}; a NULL policy allows every op.
 * Both use ' for ". Files already in stack->config, such as tools/, are applied too. */
void stack_apply(Stack *stack, const char *manifest, const char *policy);

/* The capgate command, aimed at this stack and org through CAPGATE_DIR and CAPGATE_ORG. */
Ran stack_command(const Stack *stack, const char *input, Texts arguments);
Background *stack_background(const Stack *stack, Texts arguments);
#define capgate(stack, ...) stack_command(stack, NULL, TEXTS(__VA_ARGS__))
#define capgate_with_input(stack, input, ...) stack_command(stack, input, TEXTS(__VA_ARGS__))

#define TRUE_OP "{'op':'exec_argv','args':{'argv':['/usr/bin/true']}}"
#define LIST_OP "{'op':'artifact_list','args':{}}"

/* One `capgate run` of these ops (with ' for "); the array of its results. */
Json *stack_run(const Stack *stack, Texts ops);
#define run_ops(stack, ...) stack_run(stack, TEXTS(__VA_ARGS__))
#define run_op(stack, op) json_at(run_ops(stack, op), 0)
/* An exec_argv op of `/usr/bin/python3 -c CODE`, for run_ops(); the code is taken as written. */
const char *python_op(const char *code);

/* The org's events; only one run's unless `run_id` is NULL. */
Json *stack_events(const Stack *stack, const char *run_id);
/* Waits for an event of the org that matches the pattern, and returns it. */
Json *stack_await_event(const Stack *stack, const char *pattern, ...) PRINTF(2);
/* Runs SQL as the superuser; the output of `psql -At`, without its last newline. */
const char *stack_sql(const Stack *stack, const char *sql);
/* The content of a file that context.json names, such as "/caFile". */
const char *stack_file(const Stack *stack, const char *pointer);
