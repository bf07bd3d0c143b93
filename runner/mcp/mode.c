/* The runner as an MCP server. Its chain is continuous: when a run ends, the next has its workspace. When it
 * becomes a newer build (reload.h), that gets a *handover*: JSON, which may only grow by additions. */
#include "runner/mcp/calls.h"

#include <signal.h>

enum { NEXT_BUILD_TRIES = 40, NEXT_BUILD_PAUSE_MS = 250 };

typedef struct {
    McpServer server;
    McpListener *listener; /* NULL on stdio */
    const Json *inherited; /* NULL in the first build */
    Json *handover;
} Serving;

static Result workdir_sync_now(McpServer *server) {
    RunChain *chain = &server->job->chain;
    Result synced = workdir_sync(server->workdir, chain_enter(chain));
    chain_leave(chain);
    return synced;
}

/* A large folder takes a while, and a client gives its handshake only so long. Calls wait their turn. */
static void workdir_copy_in(void *context) {
    Result synced = workdir_sync_now(context);
    if (failed(synced) && synced.reason != REASON_CANCELLED)
        notice("--workdir: %s", synced.message);
}

/* Stopping the run cuts off the copying of what its ops had finished. */
static void workdir_copy_out(McpServer *server) {
    task_group_wait(server->loop, &server->job->stopping);
    HeldRun *run = server->job->chain.run;
    if (!run->abort.cancelled)
        return;
    run_leave(run);
    Result synced = workdir_sync(server->workdir, run);
    if (failed(synced))
        notice("--workdir: %s; the next server on this folder copies what is left", synced.message);
}

static Result work(RunnerJob *job, void *context) {
    Serving *serving = context;
    McpServer *server = &serving->server;
    server->job = job;
    job->serving = true;
    if (server->workdir && !mode_lets_ops_write_output(job->chain.run->mode))
        return fail(REASON_PATH_NOT_WRITABLE,
                    "a read-only run has no output/ for --workdir; use --in instead");
    notice("serving org %s as specialist %s", job->chain.run->manifest.org,
           job->chain.run->manifest.specialist);
    if (server->workdir)
        task_group_spawn(server->loop, &server->tasks, workdir_copy_in, server);
    const Json *inherited = serving->inherited;
    Json *handover = serving->handover;
    reload_start(server, inherited);
    calls_restore(server, inherited);
    Result served = serving->listener ? mcp_serve_http(server, serving->listener, inherited, handover)
                                      : mcp_serve_stdio(server, inherited, handover);
    reload_stop(server);
    if (calls_abandon(server) > 0)
        job_stop(job, SIGHUP);
    task_group_wait(server->loop, &server->tasks);
    if (server->workdir)
        workdir_copy_out(server);
    job->handed_over &= succeeded(served) && !job->stop.cancelled;
    if (job->handed_over) {
        chain_close_sessions(&job->chain);
        json_set_text(handover, "run", job->chain.run->id);
        if (server->workdir)
            workdir_save(server->workdir, handover);
        calls_save(server, handover);
        reload_save(server, handover);
    }
    calls_release(server);
    arena_free(server->catalog_arena);
    return served;
}

Result mcp_options_check(const RunnerOptions *options) {
    if (!options->workdir && options->includes.count > 0)
        return fail(REASON_USAGE, "--include needs --workdir");
    if (options->fresh && (!options->workdir || options->from_run))
        return fail(REASON_USAGE, "--fresh needs --workdir, and does not go with --from-run");
    if (options->answer_within_ms < 1)
        return fail(REASON_USAGE, "--answer-within must be at least 1ms");
    return ok();
}

static Result serve(RunnerProgram *program, Serving *serving) {
    RunnerOptions *options = &program->options;
    serving->server.exchanges = map_new_in(program->arena);
    serving->server.calls = map_new_in(program->arena);
    if (serving->inherited) {
        options->from_run = json_get_text(serving->inherited, "run");
        options->inputs = options->sensitive_inputs = (Texts){0};
        options->fresh = false;
    }
    TRY(mcp_options_check(options));
    if (options->listen)
        TRY(mcp_listener_prepare(program->arena, options, serving->inherited, &serving->listener));
    RunOrder order = job_order(options);
    if (options->workdir)
        TRY(in_context(
            workdir_open(program->arena, options, serving->inherited, &order, &serving->server.workdir),
            "--workdir"));
    options->continuous = true;
    return job_run(program, order, work, serving);
}

/* For a build that a further apply has overtaken before it could serve: the next takes what it inherited. */
static Result pass_on(Successor *successor, const Json *inherited, Result refusal) {
    bool overtaken = refresh_may_cure(refusal.reason) || refusal.reason == REASON_MANIFEST_WIDENS_SEAL;
    for (int tries = 0; overtaken && tries < NEXT_BUILD_TRIES; tries++) {
        AUTO_ARENA Arena *scratch = arena_new();
        const char *build = NULL;
        if (succeeded(successor_check(successor, scratch, NULL, &build)) &&
            succeeded(successor_enlist(successor, build)))
            return successor_become(successor, inherited);
        task_sleep(successor->program->loop, NEXT_BUILD_PAUSE_MS);
    }
    return refusal;
}

static Result run(RunnerProgram *program) {
    Arena *lasting = program->arena;
    Successor successor = successor_new(program);
    Json *inherited = NULL, *handover = json_new_object(lasting);
    TRY(successor_inherit(lasting, &inherited));
    Serving serving = {{.loop = program->loop, .options = &program->options, .reload.successor = &successor},
                       .inherited = inherited,
                       .handover = handover};
    program->arena =
        arena_new(); /* so that every connection, key and lock is gone before another build starts */
    Result served = serve(program, &serving);
    arena_free(program->arena);
    program->arena = lasting;
    if (json_get(handover, "run")) {
        if (failed(served))
            notice("%s", served.message);
        served = successor_become(&successor, handover);
    } else if (inherited && !serving.server.job) {
        handover = inherited;
        served = pass_on(&successor, inherited, served);
    } else {
        return served;
    }
    return in_context(served, "the new build cannot serve; start the server again with --from-run %s",
                      json_get_text(handover, "run"));
}

static const Flag flags[] = {MCP_FLAGS, {0}};
const RunnerMode mcp_mode = {"mcp", "Serve the manifest's ops and tools over the Model Context Protocol.",
                             NULL, flags, run};
