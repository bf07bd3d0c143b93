#include "runner/mcp/catalog.h"

#include "lib/wire/ops/offer.h"
#include "runner/mcp/calls.h"
#include "runner/mcp/schema.h"
#include "runner/mcp/search.h"
#include "runner/tools.h"

/* Some models refuse a request with more than 128 tools. An entry has annotations beside its definition. */
enum { ENTRIES_MAX = 128, LISTED_BYTES_MAX = 96 * KIB, ENTRY_BYTES = 100 };

#define WORKDIR_ADVICE \
    "output/ is a live copy of the person's own folder: their files are there, and what you change or " \
    "delete " \
    "there is changed on their machine."

static void entry_add(Json *tools, const char *name, const char *description, const Json *schema,
                      OpHints hints) {
    Json *tool = json_append_object(tools);
    json_set_text(tool, "name", name);
    json_set_text(tool, "description", description);
    json_set(tool, "inputSchema", schema);
    Json *annotations = json_set_object(tool, "annotations");
    json_set_bool(annotations, "readOnlyHint", hints.read_only);
    json_set_bool(annotations, "destructiveHint", hints.destructive);
    json_set_bool(annotations, "idempotentHint", hints.idempotent);
    json_set_bool(annotations, "openWorldHint", hints.open_world);
}

static void op_add(Json *tools, OpOffer offer, OpKind kind) {
    const OpSpec *spec = op_spec(kind);
    offer.description = buffer_new(BUFFER_ROOMY);
    offer.schema = shape_schema(offer.arena, spec->args);
    offer.hints = (OpHints){.destructive = true, .open_world = true};
    buffer_append_text(&offer.description, spec->help);
    if (spec->offer)
        spec->offer(&offer);
    if (offer.has_workdir && spec->workspace != FILES_NONE)
        buffer_append_text(&offer.description, " " WORKDIR_ADVICE);
    if (!offer.unusable)
        entry_add(tools, op_names[kind], buffer_bytes(&offer.description).data, offer.schema, offer.hints);
    buffer_free(&offer.description);
}

/* A tool named like an op is reached through tool_call. */
static void definition_add(Json *tools, const Json *definition) {
    const char *name = json_get_text(definition, "name");
    if (json_get(definition, "profile") || name_index(op_names, name) >= 0 || text_equal(name, MCP_WAIT_TOOL))
        return;
    AUTO_BUFFER Buffer description = buffer_new(BUFFER_ROOMY);
    const char *own = json_get_text(definition, "description");
    buffer_append_text(&description, own ? own : name);
    Json *schema = schema_for_models(tools->arena, json_get(definition, "input"), &description);
    bool reads = text_equal(json_get_text(definition, "effect"), "read");
    entry_add(tools, name, buffer_bytes(&description).data, schema,
              (OpHints){.read_only = reads, .destructive = !reads, .idempotent = reads, .open_world = true});
}

static ToolEntries usable_of(Arena *arena, const Manifest *manifest, const Json *definitions) {
    ToolEntries usable = {0};
    for (size_t i = 0; i < json_count(definitions); i++) {
        const Json *definition = json_at(definitions, i);
        if (manifest_allows_tool(manifest, json_get_text(definition, "name")) &&
            manifest_allows_op(manifest, json_get(definition, "profile") ? OP_HTTP_REQUEST : OP_TOOL_CALL))
            PUSH(arena, &usable, definition);
    }
    return usable;
}

/* An HTTP profile has no entry, but is described in that of http_request. */
static bool fit_the_list(const Manifest *manifest, ToolEntries usable) {
    AUTO_ARENA Arena *arena = arena_new();
    size_t size = 0, entries = 1; /* MCP_WAIT_TOOL */
    for (OpKind kind = OP_UNSET + 1; kind < OP_KIND_COUNT; kind++)
        entries += manifest_allows_op(manifest, kind);
    for (size_t i = 0; size <= LISTED_BYTES_MAX && i < usable.count; i++) {
        size += ENTRY_BYTES + json_compact(arena, usable.items[i]).size;
        entries += !json_get(usable.items[i], "profile");
    }
    return entries <= ENTRIES_MAX && size <= LISTED_BYTES_MAX;
}

Json *catalog_describe(Arena *arena, const Manifest *manifest, SandboxMode mode, const Json *definitions,
                       bool has_workdir, const ToolIndex **unlisted) {
    ToolEntries usable = usable_of(arena, manifest, definitions);
    *unlisted = fit_the_list(manifest, usable) ? NULL : tool_index_new(arena, usable);
    OpOffer offer = {.arena = arena,
                     .manifest = manifest,
                     .mode = mode,
                     .definitions = definitions,
                     .has_workdir = has_workdir,
                     .search_tool = *unlisted ? MCP_SEARCH_TOOL : NULL};
    Json *tools = json_new_array(arena);
    for (OpKind kind = OP_UNSET + 1; kind < OP_KIND_COUNT; kind++)
        if (manifest_allows_op(manifest, kind))
            op_add(tools, offer, kind);
    if (*unlisted)
        entry_add(tools, MCP_SEARCH_TOOL, search_describe(arena, *unlisted),
                  shape_schema(arena, &search_shape), (OpHints){.read_only = true, .idempotent = true});
    for (size_t i = 0; !*unlisted && i < usable.count; i++)
        definition_add(tools, usable.items[i]);
    Json *schema = shape_schema(arena, &wait_shape);
    entry_add(
        tools, MCP_WAIT_TOOL,
        "Go on waiting for a call that was answered as pending, because it is slow or needs a person's "
        "approval. Gives that call's result, or says again that it is pending. It never runs anything twice. "
        "With part, it reads on in a result that was shortened.",
        schema, (OpHints){.read_only = true});
    return tools;
}

/* The catalog outlives the run, so it keeps nothing of the run's. */
static Result catalog_renew(McpServer *server, HeldRun *run) {
    const Json *tools = NULL;
    TRY(in_context(run_tools(run, &tools), "cannot list the tools"));
    arena_free(server->catalog_arena);
    Arena *arena = server->catalog_arena = arena_new();
    server->catalog =
        catalog_describe(arena, &run->manifest, run->mode, tools ? json_clone(arena, tools) : NULL,
                         server->workdir != NULL, &server->unlisted);
    server->catalog_manifest = run->manifest.manifest_hash;
    return ok();
}

Result catalog_unlisted(McpServer *server, const ToolIndex **unlisted) {
    RunChain *chain = &server->job->chain;
    if (!hash_equal(server->catalog_manifest, chain->run->manifest.manifest_hash)) {
        Result renewed = catalog_renew(server, chain_enter(chain));
        chain_leave(chain);
        TRY(renewed);
    }
    *unlisted = server->unlisted;
    return ok();
}

Result catalog_tools(McpServer *server, Arena *arena, Json **tools) {
    TRY(catalog_unlisted(server, &(const ToolIndex *){0}));
    *tools = json_clone(arena, server->catalog);
    return ok();
}

const char *catalog_instructions(const McpServer *server, Arena *arena) {
    const HeldRun *run = server->job->chain.run;
    return text_format(
        arena,
        "These tools work in a sandboxed workspace, under a policy, and every call is recorded. "
        "There is no shell. Paths start with input/ (read-only), output/, logs/ or state/. %s A refusal "
        "says what to do instead, so do not repeat the same call. If a call is answered as pending, "
        "it is still under way: call " MCP_WAIT_TOOL " with its id. A long result is shortened, and its "
        "notes say how to get the rest. This server serves org %s as specialist %s, through the gateway at "
        "%s.",
        server->workdir ? WORKDIR_ADVICE : "Put what the person should get under output/.", run->manifest.org,
        run->manifest.specialist, run->runner->remote.url);
}
