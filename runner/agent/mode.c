/* The runner in front of a confined agent: starts it, passes on its streams, answers its MCP requests, and
 * gives its exit code. The agent lives in one run's session, so there is no chain of runs here, and a new
 * configuration is not followed. */
#include "lib/base/clock.h"
#include "policy/advice.h"
#include "runner/agent/orphan.h"
#include "runner/agent/relay.h"
#include "runner/agent/requests.h"
#include "runner/mcp/calls.h"

#include <signal.h>
#include <stdlib.h>

#define END_WARNING_MS (15 * MINUTE_MS)
#define RUN_CHECK_MS (5 * SECOND_MS)
enum { EXIT_RUN_ENDED = 124, EXIT_AGENT_LOST = 125, EXIT_NOT_STARTED = 126 };
enum { LAST_WAIT_MS = 5000, STOP_PATIENCE_MS = 3000, TERM_MAX = 64 };

typedef struct {
    RunnerProgram *program;
    RunnerJob *job;
    McpServer server;
    Console console;
    Steps steps;
    Relay relay;
    int early_signal; /* one that came before the agent had started */
    const Json *last; /* the line of the `wait` that asks how it ended */
    bool winding_up;  /* Ctrl-C now ends the run at once */
    TaskGroup tasks;
} Hosting;

static void folder_sync(void *context) {
    Hosting *hosting = context;
    Result synced = workdir_sync(hosting->server.workdir, hosting->steps.run);
    if (failed(synced) && synced.reason != REASON_CANCELLED)
        notice("--workdir: %s", synced.message);
}

/* A start that waits for a person is withdrawn, since nobody would be there for the agent. */
static void on_signal(void *context, int signal) {
    Hosting *hosting = context;
    if (hosting->relay.attachment && !(hosting->winding_up && signal == SIGINT)) {
        relay_signal(&hosting->relay, signal);
        return;
    }
    hosting->early_signal = signal;
    hosting->job->on_signal = NULL;
    job_stop(hosting->job, SIGINT);
}

static Bytes start_line(const Hosting *hosting) {
    const RunnerProgram *program = hosting->program;
    Arena *arena = program->arena;
    Texts argv = texts_copy(arena, program->words);
    const char *meant = program_meant(arena, &hosting->steps.run->manifest, argv.items[0], NULL);
    if (meant)
        argv.items[0] = meant;
    const char *network = program->options.network;
    Json *args = JSON_OF(arena, {"sessionId", AGENT_SESSION_ID},
                         {"network", network ? network : network_mode_names[NETWORK_PROXY_ONLY]});
    json_set(args, "argv", json_new_texts(arena, argv));
    json_set_bool(args, "background", true);
    Json *agent = json_set_object(args, "agent");
    json_set_bool(agent, "ownTools", program->options.own_tools);
    if (hosting->console.interactive) {
        Json *terminal = json_set_object(agent, "terminal");
        const char *term = getenv("TERM");
        json_set_int(terminal, "rows", hosting->relay.size.ws_row);
        json_set_int(terminal, "columns", hosting->relay.size.ws_col);
        if (term && term[0] != '.' && name_is_plain(term, TERM_MAX, "-_.+"))
            json_set_text(terminal, "term", term);
        if (texts_contain(TEXTS("truecolor", "24bit"), getenv("COLORTERM")))
            json_set_bool(terminal, "trueColor", true);
    }
    Json *op = JSON_OF(arena, {"op", op_names[OP_EXEC_ARGV]});
    json_set(op, "args", args);
    return json_compact(arena, op);
}

/* An agent without its own tools first meets the folder in a call, which waits for the copying. */
static Result start(Hosting *hosting) {
    HeldRun *run = hosting->steps.run;
    Workdir *workdir = hosting->server.workdir;
    if (workdir && !mode_lets_ops_write_output(run->mode))
        return fail(REASON_PATH_NOT_WRITABLE,
                    "a read-only run has no output/ for --workdir; use --in instead");
    if (hosting->steps.workdir)
        TRY(in_context(workdir_sync(workdir, run), "--workdir"));
    hosting->relay.size = console_size();
    Json *line = op_submit(run, hosting->program->arena, &(OpSubmission){{start_line(hosting)}});
    TRY(step_outcome(line));
    if (hosting->early_signal)
        return fail_plainly(REASON_CANCELLED);
    hosting->steps.process_id = json_get_text(line, "id");
    if (workdir && !hosting->steps.workdir)
        task_group_spawn(hosting->server.loop, &hosting->tasks, folder_sync, hosting);
    return ok();
}

static void serve_requests(void *context) {
    Hosting *hosting = context;
    requests_serve(hosting->program->arena, &hosting->server, hosting->relay.attachment);
}

/* False once the agent has been asked to end, and its time for that is up. */
static bool await_change(Hosting *hosting) {
    Relay *relay = &hosting->relay;
    int64_t left = relay->stop_signal ? relay->stop_by - monotonic_ms() : RUN_CHECK_MS;
    if (relay->stop_signal)
        hosting->steps.run->runner->remote.patience_ms = STOP_PATIENCE_MS;
    if (left > 0)
        signal_wait(hosting->server.loop, &relay->changed, left);
    return left > 0;
}

/* False if the agent had to be given up. */
static bool await_end(Hosting *hosting) {
    const HeldRun *run = hosting->steps.run;
    int64_t fifth = run->manifest.max_runtime_ms / 5,
            margin = fifth < END_WARNING_MS ? fifth : END_WARNING_MS;
    for (bool warned = false; !hosting->relay.exited && !hosting->relay.lost.reason && !run->ended;) {
        if (!warned && run->ends_at - wall_ms() < margin) {
            notice("the run's time is up at %s, and the agent ends with it", time_text(run->ends_at).text);
            warned = true;
        }
        if (!await_change(hosting))
            return false;
    }
    return true;
}

static void ask_how_it_ended(void *context) {
    Hosting *hosting = context;
    Json *more = json_new_object(hosting->program->arena);
    json_set_int(more, "timeoutMs", LAST_WAIT_MS);
    hosting->last = steps_send(&hosting->steps, hosting->program->arena, STEP_WAIT, more);
    /* A step that failed over its files has left them to the next, which keeps both versions. */
    if (result_reason(hosting->last) == REASON_WORKSPACE_CONFLICT)
        hosting->last = steps_send(&hosting->steps, hosting->program->arena, STEP_WAIT, more);
    signal_wake_all(&hosting->relay.changed);
}

static Result verdict(Hosting *hosting) {
    RunnerProgram *program = hosting->program;
    HeldRun *run = hosting->steps.run;
    const Relay *relay = &hosting->relay;
    if (!hosting->last) {
        program->exit_code = EXIT_BY_SIGNAL + relay->stop_signal;
        if (relay->stop_signal != SIGPIPE && !relay->exited)
            notice("the agent did not end by itself, and is killed");
        return relay->unwritten.reason ? relay->unwritten : ok();
    }
    const Json *outcome = json_get(hosting->last, "result");
    Result asked = step_outcome(hosting->last);
    if (succeeded(asked) && !json_truth(json_get(outcome, "running"))) {
        int64_t signal = json_int_or(json_get(outcome, "signal"), 0);
        program->exit_code =
            (int)(signal > 0 ? EXIT_BY_SIGNAL + signal : json_int_or(json_get(outcome, "exitCode"), 1));
        if (relay->stop_signal == SIGPIPE)
            program->exit_code = EXIT_BY_SIGNAL + SIGPIPE;
        if (relay->unwritten.reason)
            return relay->unwritten;
        if (relay->exited)
            return ok();
    }
    ignore(run_check_in(run, false));
    program->exit_code = run->ended ? EXIT_RUN_ENDED : EXIT_AGENT_LOST;
    if (run->ended) {
        Result why = run_end(run, RUN_FINISH); /* it fails with the way in which the run did end */
        return in_context(failed(why) ? why : fail_plainly(REASON_RUN_ENDED), "the agent ended with its run");
    }
    if (hosting->steps.closed.reason)
        return in_context(hosting->steps.closed, "the agent ended with its session");
    if (failed(asked))
        return in_context(asked, "cannot tell how the agent ended");
    return in_context(relay->lost.reason ? relay->lost : fail_plainly(REASON_CONNECTION_RESET),
                      "the connection to the agent was lost");
}

/* The session is closed first, which keeps its last files and ends every step, whatever becomes of the run.
 */
static void wind_up(Hosting *hosting) {
    RunnerJob *job = hosting->job;
    McpServer *server = &hosting->server;
    HeldRun *run = hosting->steps.run;
    hosting->winding_up = true;
    attachment_stop(hosting->relay.attachment);
    chain_close_sessions(&job->chain);
    if (calls_abandon(server) > 0)
        job_stop(job, SIGHUP);
    task_group_wait(server->loop, &job->stopping);
    task_group_wait(server->loop, &hosting->tasks);
    task_group_wait(server->loop, &server->tasks);
    job->on_signal = NULL;
    relay_free(&hosting->relay);
    attachment_close(hosting->relay.attachment);
    calls_release(server);
    arena_free(server->catalog_arena);
    if (server->workdir && (run->ended || run->abort.cancelled))
        run_leave(run);
    if (server->workdir && (run->left || hosting->steps.closed.reason))
        folder_sync(hosting);
}

static Result work(RunnerJob *job, void *context) {
    Hosting *hosting = context;
    Loop *loop = job->program->loop;
    Relay *relay = &hosting->relay;
    hosting->job = hosting->server.job = job;
    hosting->steps.run = job->chain.run;
    job->serving = true;
    job->on_signal = on_signal;
    job->signal_context = hosting;
    Result started = start(hosting);
    if (failed(started)) {
        job->program->exit_code =
            hosting->early_signal ? EXIT_BY_SIGNAL + hosting->early_signal : EXIT_NOT_STARTED;
        return in_context(started, "the agent did not start");
    }
    relay->attachment = attachment_open(job->chain.run, hosting->steps.process_id);
    relay_start(relay);
    task_group_spawn(loop, &hosting->tasks, serve_requests, hosting);
    task_group_spawn(loop, &hosting->tasks, steps_keep_exchanging, &hosting->steps);

    bool ended = await_end(hosting);
    steps_stop(&hosting->steps);
    relay_finish(relay);
    if (ended)
        task_group_spawn(loop, &hosting->tasks, ask_how_it_ended, hosting);
    while (ended && !hosting->last)
        ended = await_change(hosting);
    for (size_t i = 0; i < hosting->steps.refusals.count; i++)
        notice("%s", hosting->steps.refusals.items[i]);
    Result told = verdict(hosting);
    wind_up(hosting);
    if (failed(told) && job->stop.cancelled) /* a job that was stopped does not tell of its work */
        notice("%s (%s)", told.message, reason_name(told.reason));
    return told;
}

static Result options_check(const RunnerProgram *program) {
    const RunnerOptions *options = &program->options;
    if (options->network && name_index(network_mode_names, options->network) < 0)
        return fail(REASON_USAGE, "--network must be one of: %s",
                    texts_join(program->arena, texts_of(network_mode_names), ", "));
    for (size_t i = 0; i < program->words.count; i++)
        if (!utf8_valid(bytes_of(program->words.items[i])))
            return fail(REASON_USAGE, "argument %zu is not UTF-8 text", i);
    return mcp_options_check(options);
}

static void recover_if_vacated(Runner *runner, const RunOrder *order) {
    if (workdir_was_vacated(order->context))
        orphan_recover(runner, order);
}

static Result run(RunnerProgram *program) {
    const RunnerOptions *options = &program->options;
    TRY(options_check(program));
    Hosting hosting = {program, .server = {.loop = program->loop,
                                           .options = options,
                                           .exchanges = map_new_in(program->arena),
                                           .calls = map_new_in(program->arena),
                                           .own_session = AGENT_SESSION_ID}};
    RunOrder order = job_order(options);
    if (options->workdir)
        TRY(in_context(workdir_open(program->arena, options, NULL, &order, &hosting.server.workdir),
                       "--workdir"));
    if (options->workdir && !options->from_run)
        order.prepare = recover_if_vacated;
    hosting.console = console_new(program->loop);
    if (options->own_tools) {
        /* At a terminal silence mostly means waiting for the person, and in a batch job, work. */
        hosting.steps.follow_up_max_ms = hosting.console.interactive ? DAY_MS : MINUTE_MS;
        hosting.steps.workdir = hosting.server.workdir;
        hosting.server.share_files = steps_exchange;
        hosting.server.share_context = &hosting.steps;
    }
    hosting.relay = (Relay){.console = &hosting.console, .steps = &hosting.steps};
    Result result = job_run(program, order, work, &hosting);
    console_free(&hosting.console);
    return result;
}

static const Flag flags[] = {AGENT_FLAGS, {0}};
const RunnerMode agent_mode = {"agent", "Run an agent in a sandbox, on this terminal or these pipes.",
                               "-- PROGRAM [ARG]...", flags, run};
