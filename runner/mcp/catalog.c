#include "runner/mcp/catalog.h"

#include "runner/mcp/calls.h"

#include <inttypes.h>

#define WORKDIR_ADVICE \
    "output/ is a live copy of the person's own folder: their files are there, and what you change or " \
    "delete " \
    "there is changed on their machine."

typedef struct {
    Arena *arena;
    const Manifest *manifest;
    SandboxMode mode;
    const Json *definitions;
    bool has_workdir;
    Json *tools;
} Catalog;

typedef struct {
    bool read_only;
    bool destructive;
    bool idempotent;
    bool open_world;
} Hints;

/* One entry while it is written. */
typedef struct {
    Buffer description;
    Json *schema;
    Hints hints;
} Entry;

static void entry_add(Catalog *catalog, const char *name, const char *description, const Json *schema,
                      Hints hints) {
    Json *tool = json_append_object(catalog->tools);
    json_set_text(tool, "name", name);
    json_set_text(tool, "description", description);
    json_set(tool, "inputSchema", schema);
    Json *annotations = json_set_object(tool, "annotations");
    json_set_bool(annotations, "readOnlyHint", hints.read_only);
    json_set_bool(annotations, "destructiveHint", hints.destructive);
    json_set_bool(annotations, "idempotentHint", hints.idempotent);
    json_set_bool(annotations, "openWorldHint", hints.open_world);
}

/* Narrows a property to these values, or drops it if there are none. */
static void choices_set(const Catalog *catalog, const Entry *entry, const char *property, Texts choices) {
    Json *properties = json_get(entry->schema, "properties");
    if (choices.count == 0)
        json_remove(properties, property);
    else
        json_set(json_get(properties, property), "enum", json_new_texts(catalog->arena, choices));
}

static void list_say(const Catalog *catalog, Entry *entry, const char *lead, Texts items) {
    if (items.count > 0)
        buffer_printf(&entry->description, " %s: %s.", lead, texts_join(catalog->arena, items, ", "));
}

static Texts definition_names(const Catalog *catalog, bool profiles) {
    Texts names = {0};
    for (size_t i = 0; i < json_count(catalog->definitions); i++) {
        const Json *definition = json_at(catalog->definitions, i);
        const char *name = json_get_text(definition, "name");
        if (name && (json_get(definition, "profile") != NULL) == profiles &&
            texts_contain(catalog->manifest->allowed_tools, name))
            PUSH(catalog->arena, &names, name);
    }
    return names;
}

static void read_describe(const Catalog *catalog, Entry *entry) {
    buffer_printf(&entry->description,
                  " One call returns at most %" PRId64 " bytes; if `truncated`, call again with `offset`.",
                  catalog->manifest->max_output_bytes);
    entry->hints = (Hints){.read_only = true, .idempotent = true};
}

static void write_describe(const Catalog *catalog, Entry *entry) {
    if (!mode_lets_ops_write_output(catalog->mode))
        buffer_append_text(&entry->description, " In this run only logs/ can be written.");
    entry->hints = (Hints){.destructive = catalog->has_workdir, .idempotent = true};
}

static void list_describe(const Catalog *catalog, Entry *entry) {
    (void)catalog;
    buffer_append_text(&entry->description, " Start here to see which files you were given.");
    entry->hints = (Hints){.read_only = true, .idempotent = true};
}

static void exec_describe(const Catalog *catalog, Entry *entry) {
    const Manifest *manifest = catalog->manifest;
    if (catalog->mode == SANDBOX_DANGER_FULL_ACCESS)
        buffer_append_text(&entry->description, " argv[0] is any program's absolute path.");
    else if (manifest->allowed_executables.count == 0)
        buffer_append_text(&entry->description, " No program is allowed in this run.");
    else
        list_say(catalog, entry, "argv[0] must be exactly one of", manifest->allowed_executables);
    list_say(catalog, entry, "Those may in turn start", manifest->helper_executables);
    buffer_append_text(&entry->description,
                       " input/ is read-only, and background processes end with the call.");
    if (!mode_lets_programs_write_output(catalog->mode))
        buffer_append_text(&entry->description, " In this run a program cannot write output/.");
    NetworkMode ceiling = manifest_network_ceiling(manifest, catalog->mode);
    if (ceiling == NETWORK_OFF)
        buffer_append_text(&entry->description, " There is no network, so nothing can be installed.");
    else if (ceiling == NETWORK_ALLOWLIST)
        list_say(catalog, entry, "With network \"allowlist\" it can reach", manifest->allowed_domains);
    choices_set(catalog, entry, "network",
                (Texts){(const char **)network_mode_names, ceiling == NETWORK_OFF ? 0 : (size_t)ceiling + 1});
    entry->hints = (Hints){.destructive = catalog->has_workdir || ceiling != NETWORK_OFF,
                           .open_world = ceiling != NETWORK_OFF};
}

static void tool_call_describe(const Catalog *catalog, Entry *entry) {
    Texts names = definition_names(catalog, false);
    buffer_append_text(&entry->description, names.count > 0
                                                ? " Each is also listed under its own name, with its schema."
                                                : " This run has none.");
    if (names.count > 0)
        choices_set(catalog, entry, "tool", names);
    json_set_text(json_find(entry->schema, "/properties/input"), "type", "object");
    entry->hints = (Hints){.destructive = true, .open_world = true};
}

static void http_describe(const Catalog *catalog, Entry *entry) {
    Texts names = definition_names(catalog, true);
    for (size_t i = 0; i < json_count(catalog->definitions); i++) {
        const Json *definition = json_at(catalog->definitions, i);
        const char *name = json_get_text(definition, "name");
        const char *description = json_get_text(definition, "description");
        if (name && texts_contain(names, name))
            buffer_printf(&entry->description, " Profile %s, %s: %s", name,
                          json_compact(catalog->arena, json_get(definition, "profile")).data,
                          description ? description : "");
    }
    choices_set(catalog, entry, "profile", names);
    list_say(catalog, entry, "`url` may name these hosts", catalog->manifest->allowed_domains);
    if (catalog->manifest->allowed_domains.count == 0)
        choices_set(catalog, entry, "url", (Texts){0});
    entry->hints = (Hints){.destructive = true, .open_world = true};
}

static void browser_describe(const Catalog *catalog, Entry *entry) {
    list_say(catalog, entry, "It can reach only", catalog->manifest->allowed_domains);
    entry->hints = (Hints){.destructive = true, .open_world = true};
}

static void (*const describers[OP_KIND_COUNT])(const Catalog *catalog, Entry *entry) = {
    [OP_ARTIFACT_READ] = read_describe,   [OP_ARTIFACT_WRITE] = write_describe,
    [OP_ARTIFACT_LIST] = list_describe,   [OP_EXEC_ARGV] = exec_describe,
    [OP_TOOL_CALL] = tool_call_describe,  [OP_HTTP_REQUEST] = http_describe,
    [OP_BROWSER_STEP] = browser_describe,
};

static void op_add(Catalog *catalog, OpKind kind) {
    const OpSpec *spec = op_spec(kind);
    Entry entry = {buffer_new(BUFFER_ROOMY), shape_schema(catalog->arena, spec->args)};
    buffer_append_text(&entry.description, spec->help);
    describers[kind](catalog, &entry);
    if (catalog->has_workdir && spec->handler == HANDLER_SHELL)
        buffer_append_text(&entry.description, " " WORKDIR_ADVICE);
    entry_add(catalog, spec->name, buffer_bytes(&entry.description).data, entry.schema, entry.hints);
    buffer_free(&entry.description);
}

/* A tool named like an op is reached through tool_call. */
static void definition_add(Catalog *catalog, const Json *definition, Texts callable) {
    const char *name = json_get_text(definition, "name");
    if (!name || !texts_contain(callable, name) || name_index(op_names, name) >= 0 ||
        text_equal(name, MCP_WAIT_TOOL))
        return;
    const Json *input = json_get(definition, "input");
    Json *schema =
        json_type(input) == JSON_OBJECT ? json_clone(catalog->arena, input) : json_new_object(catalog->arena);
    json_set_text(schema, "type", "object");
    bool reads = text_equal(json_get_text(definition, "effect"), "read");
    const char *description = json_get_text(definition, "description");
    entry_add(catalog, name, description ? description : name, schema,
              (Hints){.read_only = reads, .destructive = !reads, .idempotent = reads, .open_world = true});
}

Json *catalog_describe(Arena *arena, const Manifest *manifest, SandboxMode mode, const Json *definitions,
                       bool has_workdir) {
    Catalog catalog = {arena, manifest, mode, definitions, has_workdir, json_new_array(arena)};
    for (OpKind kind = OP_UNSET + 1; kind < OP_KIND_COUNT; kind++)
        if (manifest_allows_op(manifest, kind))
            op_add(&catalog, kind);
    Texts callable =
        manifest_allows_op(manifest, OP_TOOL_CALL) ? definition_names(&catalog, false) : (Texts){0};
    for (size_t i = 0; i < json_count(definitions); i++)
        definition_add(&catalog, json_at(definitions, i), callable);
    Json *schema = shape_schema(arena, &wait_shape);
    entry_add(
        &catalog, MCP_WAIT_TOOL,
        "Go on waiting for a call that was answered as pending, because it is slow or needs a person's "
        "approval. Gives that call's result, or says again that it is pending. It never runs anything twice.",
        schema, (Hints){.read_only = true});
    return catalog.tools;
}

static Result catalog_renew(McpServer *server, Run *run) {
    AUTO_ARENA Arena *arena = arena_new();
    const Json *tools = NULL;
    TRY(in_context(run_tools(run, &tools), "cannot list the tools"));
    arena_free(server->catalog_arena);
    server->catalog_arena = arena_new();
    server->catalog = json_clone(server->catalog_arena, catalog_describe(arena, &run->manifest, run->mode,
                                                                         tools, server->workdir != NULL));
    server->catalog_manifest = run->manifest.manifest_hash;
    return ok();
}

Result catalog_tools(McpServer *server, Arena *arena, Json **tools) {
    Session *session = &server->job->session;
    if (!hash_equal(server->catalog_manifest, session->run->manifest.manifest_hash)) {
        Result renewed = catalog_renew(server, session_enter(session));
        session_leave(session);
        TRY(renewed);
    }
    *tools = json_clone(arena, server->catalog);
    return ok();
}

const char *catalog_instructions(const McpServer *server, Arena *arena) {
    return text_format(
        arena,
        "These tools work in a sandboxed workspace, under a policy, and every call is recorded. "
        "There is no shell. Paths start with input/ (read-only), output/ or logs/. %s A refusal "
        "says what to do instead, so do not repeat the same call. If a call is answered as pending, "
        "it is still under way: call " MCP_WAIT_TOOL " with its id.",
        server->workdir ? WORKDIR_ADVICE : "Put what the person should get under output/.");
}
