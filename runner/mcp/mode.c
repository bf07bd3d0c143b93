/* The runner as an MCP server. Its chain is continuous: when a run ends, the next has its workspace. */
#include "runner/mcp/calls.h"

#include <signal.h>

typedef struct {
    McpServer server;
    McpListener *listener; /* NULL on stdio */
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
    Result served = serving->listener ? mcp_serve_http(server, serving->listener) : mcp_serve_stdio(server);
    if (calls_abandon(server) > 0)
        job_stop(job, SIGHUP);
    task_group_wait(server->loop, &server->tasks);
    if (server->workdir)
        workdir_copy_out(server);
    calls_release(server);
    arena_free(server->catalog_arena);
    return served;
}

static Result run(RunnerProgram *program) {
    RunnerOptions *options = &program->options;
    Serving serving = {{.loop = program->loop,
                        .options = options,
                        .exchanges = map_new_in(program->arena),
                        .calls = map_new_in(program->arena)}};
    if (!options->workdir && options->includes.count > 0)
        return fail(REASON_USAGE, "--include needs --workdir");
    if (options->fresh && (!options->workdir || options->from_run))
        return fail(REASON_USAGE, "--fresh needs --workdir, and does not go with --from-run");
    if (options->answer_within_ms < 1)
        return fail(REASON_USAGE, "--answer-within must be at least 1ms");
    if (options->listen)
        TRY(mcp_listener_prepare(program->arena, options, &serving.listener));
    RunOrder order = job_order(options);
    if (options->workdir)
        TRY(in_context(
            workdir_open(program->arena, &program->build.seal, options, &order, &serving.server.workdir),
            "--workdir"));
    options->continuous = true;
    return job_run(program, order, work, &serving);
}

static const Flag flags[] = {MCP_FLAGS, {0}};
const RunnerMode mcp_mode = {"mcp", "Serve the manifest's ops and tools over the Model Context Protocol.",
                             NULL, flags, run};
