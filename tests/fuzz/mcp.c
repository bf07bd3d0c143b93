/* Whole MCP messages, against a server whose run is already aborted, so that nothing is ever sent. */
#include "runner/mcp/calls.h"
#include "tests/fuzz/fuzz.h"

#define MANIFEST \
    "{\"runnerVersion\":\"1.0.0\",\"environment\":\"development\",\"eventSchemaVersion\":\"v1\"," \
    "\"allowedOps\":[\"artifact_read\",\"exec_argv\"],\"allowedExecutables\":[\"/usr/bin/true\"]," \
    "\"sandboxModes\":[\"workspace-write\"],\"networkPolicy\":\"off\",\"maxRuntimeMs\":1000," \
    "\"maxOutputBytes\":1000}"

static Runner *the_runner(void) {
    static Runner runner;
    if (!runner.loop) {
        runner.loop = loop_new();
        HttpClient *client = http_client_new(runner.loop, (TlsFiles){0});
        runner.remote = (Remote){runner.loop, client, "https://127.0.0.1:1"};
        runner.stopping.cancelled = true;
    }
    return &runner;
}

static bool never(McpExchange *exchange) {
    (void)exchange;
    return false;
}

static void fuzz(Arena *arena, Bytes input) {
    HeldRun run = {the_runner(), arena, "run_1", .mode = SANDBOX_WORKSPACE_WRITE, .abort.cancelled = true};
    Json *document = NULL;
    require(succeeded(json_parse(arena, BYTES(MANIFEST), &document)));
    require(succeeded(manifest_decode_draft(arena, document, &run.manifest, NULL)));
    run.manifest.manifest_hash = hash_of(BYTES(MANIFEST));
    RunnerJob job = {.chain.run = &run};
    McpServer server = {&job, run.runner->loop, &(RunnerOptions){.answer_within_ms = 500, .result_max = KIB},
                        .exchanges = map_new_in(arena), .calls = map_new_in(arena)};
    McpExchange exchange = {&server, arena, "fuzz", .unreachable = never};
    Json *response = mcp_answer(&exchange, input), *again = NULL;
    if (response) {
        require(!json_get(response, "result") != !json_get(response, "error"));
        require(json_get(response, "id") && (exchange.id || json_get(response, "error")));
        require(succeeded(json_parse(arena, json_compact(arena, response), &again)));
    } else {
        require(!exchange.id || !exchange.method);
    }
    task_group_wait(server.loop, &server.tasks);
    require(map_count(server.exchanges) == 0);
    calls_release(&server);
    arena_free(server.catalog_arena);
}
