#include "proxy/tool_server.h"

#include "lib/wire/canonical.h"
#include "lib/wire/manifest.h"
#include "lib/wire/view.h"

typedef const char *EntryFlaw(Arena *arena, const char *entry);

static const char *profile_flaw(Arena *arena, const char *name) {
    (void)arena;
    return secret_name_valid(name) ? NULL : "write a profile's name";
}

static Result check_entries(Arena *arena, const char *list, Texts entries, EntryFlaw *flaw_of,
                            const char **pointer) {
    for (size_t i = 0; i < entries.count; i++) {
        const char *flaw = flaw_of(arena, entries.items[i]);
        *pointer = text_format(arena, "/mcp/%s/%zu", list, i);
        if (flaw)
            return fail(REASON_INVALID_REQUEST, "%s", flaw);
    }
    return ok();
}

static Result add_folders(Arena *arena, const char *list, Texts written, Texts *folders,
                          const char **pointer) {
    for (size_t i = 0; i < written.count; i++) {
        const char *folder = NULL;
        *pointer = text_format(arena, "/mcp/files/%s/%zu", list, i);
        Result spelt = workspace_folder_path(arena, written.items[i], &folder);
        if (succeeded(spelt))
            spelt = path_check_shared(folder);
        if (failed(spelt))
            return fail(REASON_INVALID_REQUEST, "%s", spelt.message);
        if (!*folder)
            return fail(REASON_INVALID_REQUEST,
                        "name each folder: input, output, logs, state, or one in them");
        if (text_equal(list, "write") && workspace_area(folder) == AREA_INPUT)
            return fail(REASON_INVALID_REQUEST, "input/ is read-only; list it under read");
        PUSH(arena, folders, folder);
    }
    return ok();
}

static Texts outermost(Arena *arena, Texts folders) {
    Texts sorted = texts_copy(arena, folders), kept = {0};
    texts_sort(sorted);
    for (size_t i = 0; i < sorted.count; i++)
        if (!folders_hold(kept, sorted.items[i]))
            PUSH(arena, &kept, sorted.items[i]);
    return kept;
}

static Result name_session(Arena *arena, const Json *mcp, LocalServer *server) {
    Json *shared = json_new_object(arena);
    json_set_from(shared, mcp,
                  TEXTS("command", "helpers", "runtimePaths", "env", "files", "domains", "profiles"));
    Hash hash;
    TRY(canonical_hash(shared, NUMBERS_AS_WRITTEN, &hash));
    server->session_id =
        text_format(arena, SERVER_SESSION_PREFIX "%s~%.12s", server->reach.name, hash_hex(hash).text);
    return ok();
}

Result tool_server_check(Arena *arena, const Tool *tool, const char **pointer) {
    ToolMcp *mcp = tool->mcp;
    TRY(check_entries(arena, "command", (Texts){mcp->command.items, 1}, root_path_flaw, pointer));
    TRY(check_entries(arena, "helpers", mcp->helpers, helper_entry_flaw, pointer));
    TRY(check_entries(arena, "runtimePaths", mcp->runtime_paths, root_path_flaw, pointer));
    TRY(check_entries(arena, "domains", mcp->domains, domain_entry_flaw, pointer));
    TRY(check_entries(arena, "profiles", mcp->profiles, profile_flaw, pointer));
    *pointer = "/mcp/env";
    TRY(env_check(mcp->env, NULL, &(const Json *){NULL}));

    LocalServer *server = NEW(arena, LocalServer);
    *server = (LocalServer){.reach = {.name = mcp->server, .profiles = mcp->profiles},
                            .network = mcp->domains.count    ? NETWORK_ALLOWLIST
                                       : mcp->profiles.count ? NETWORK_PROXY_ONLY
                                                             : NETWORK_OFF,
                            .command = mcp->command,
                            .helpers = mcp->helpers,
                            .runtime_paths = mcp->runtime_paths,
                            .env = mcp->env};
    for (size_t i = 0; i < mcp->domains.count; i++)
        PUSH(arena, &server->domains, text_lower(arena, mcp->domains.items[i]));
    Texts folders = {0};
    TRY(add_folders(arena, "write", mcp->files.write, &folders, pointer));
    server->reach.writable = outermost(arena, folders);
    TRY(add_folders(arena, "read", mcp->files.read, &folders, pointer));
    server->reach.shown = outermost(arena, folders);
    mcp->local = server;
    return name_session(arena, json_get(tool->definition, "mcp"), server);
}
