#include "cli/config/folder.h"

#include "cli/config/servers.h"
#include "lib/base/file.h"
#include "lib/base/map.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define NAME_ADVICE "use up to 63 lower-case letters, digits, - and _, with a letter or digit first"

static bool name_valid(const char *name) {
    return name_is_plain(name, 63, "-_") && !strpbrk(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") &&
           !strchr("-_", *name);
}

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static const char *stem(Arena *arena, const char *path) {
    const char *name = path_base(path);
    return text_from(arena, (Bytes){name, strlen(name) - strlen(".json")});
}

/* Editors leave locks and backups beside what they save: .#a.json, ._a.json, a.json~. */
static Result list_json_files(Arena *arena, const char *folder, const char *subfolder, Texts *paths) {
    const char *path = path_join(arena, folder, subfolder);
    Texts names = {0};
    if (file_exists(path))
        TRY(directory_list_at(arena, AT_FDCWD, path, &names));
    for (size_t i = 0; i < names.count; i++)
        if (names.items[i][0] != '.' && text_ends_with(names.items[i], ".json"))
            PUSH(arena, paths, path_join(arena, path, names.items[i]));
    return ok();
}

static const Field org_fields[] = {
    {TEXT_FIELD("$schema", OrgFile, schema), .help = "For editors."},
    {TEXT_FIELD("description", OrgFile, description), .help = "For readers."},
    {TEXT_MAP_FIELD("vars", OrgFile, vars), .help = "This org's values for the tools' vars."},
    {JSON_FIELD("rules", OrgFile, rules), .help = "Rules that join the shared ones."},
    {0},
};
const Shape org_file_shape = {.size = sizeof(OrgFile), .fields = org_fields};

static Result load_org(Arena *arena, const char *path, OrgFile *org) {
    Source source;
    const Json *culprit = NULL;
    TRY(source_load(arena, path, &source));
    TRY(source_blame(&source, &culprit,
                     shape_decode_at(arena, &org_file_shape, source.json, NULL, org, &culprit)));
    org->source = source;
    org->org = stem(arena, path);
    if (!name_valid(org->org))
        return fail(REASON_INVALID_REQUEST, "%s: the file's name is the org's; " NAME_ADVICE, path);
    if (org->rules && json_type(org->rules) != JSON_ARRAY)
        return fail(REASON_INVALID_REQUEST, "%s: rules: must be a list",
                    source_place(arena, &source, org->rules));
    return ok();
}

static Result load(Arena *arena, const char *path, const char *policy, ConfigFolder *folder) {
    *folder = (ConfigFolder){0};
    if (!is_folder(path) || !file_exists(path_join(arena, path, "manifest.json")))
        return fail(REASON_NOT_FOUND,
                    "%s is not a folder with a manifest.json; `capgate init FOLDER` writes one", path);
    TRY(source_load(arena, path_join(arena, path, "manifest.json"), &folder->manifest));
    TRY(source_load(arena, policy, &folder->policy));
    Texts tools = {0}, servers = {0}, orgs = {0};
    TRY(list_json_files(arena, path, "servers", &servers));
    TRY(list_json_files(arena, path, "tools", &tools));
    TRY(list_json_files(arena, path, "orgs", &orgs));
    for (size_t i = 0; i < tools.count; i++) {
        PUSH(arena, &folder->tools, (Source){0});
        TRY(source_load(arena, tools.items[i], &folder->tools.items[i]));
    }
    for (size_t i = 0; i < servers.count; i++) {
        PUSH(arena, &folder->servers, (Source){0});
        TRY(server_file_load(arena, servers.items[i], &folder->servers.items[i]));
    }
    for (size_t i = 0; i < orgs.count; i++) {
        PUSH(arena, &folder->orgs, (OrgFile){0});
        TRY(load_org(arena, orgs.items[i], &folder->orgs.items[i]));
    }
    return ok();
}

Result config_load(Arena *arena, const char *path, ConfigFolder *folder) {
    return load(arena, path, path_join(arena, path, "policy.json"), folder);
}

Result config_load_draft(Arena *arena, const char *path, ConfigFolder *folder) {
    bool whole = is_folder(path);
    const char *around = whole ? path : path_directory(arena, path);
    const char *policy = whole ? path_join(arena, path, "policy.json") : path;
    if (file_exists(path_join(arena, around, "manifest.json")) || (whole && !file_exists(policy)))
        return load(arena, around, policy, folder);
    *folder = (ConfigFolder){0};
    return source_load(arena, policy, &folder->policy);
}

const char *config_policy_place(Arena *arena, const Config *config, const Json *value) {
    bool own = config->org_file && source_holds(&config->org_file->source, value);
    return source_place(arena, own ? &config->org_file->source : &config->folder->policy, value);
}

static Result compile_policy(Arena *arena, Config *config) {
    const Json *document = config->folder->policy.json, *culprit = NULL;
    if (config->org_file && json_count(config->org_file->rules) &&
        json_type(json_get(document, "rules")) == JSON_ARRAY)
        document = policy_with_rules(arena, document, config->org_file->rules);
    Result compiled = policy_compile(arena, document, &config->policy, &culprit);
    return failed(compiled) ? in_context(compiled, "%s", config_policy_place(arena, config, culprit)) : ok();
}

static const Source *server_of(Arena *arena, const ConfigFolder *folder, const Source *tool) {
    const char *name = json_find_text(tool->json, "/mcp/server");
    const char *ending = name ? text_format(arena, "/%s.json", name) : NULL;
    for (size_t i = 0; ending && i < folder->servers.count; i++)
        if (text_ends_with(folder->servers.items[i].path, ending))
            return &folder->servers.items[i];
    return NULL;
}

static Result decode_tool(Arena *arena, const Config *config, const Source *source, Tool *tool) {
    const OrgFile *org = config->org_file;
    Result decoded = tool_file_decode(arena, source, server_of(arena, config->folder, source),
                                      org ? org->vars : (TextPairs){0}, tool);
    TRY(org ? in_context(decoded, "for org %s", org->org) : decoded);
    if (!text_equal(tool->name, stem(arena, source->path)))
        return fail(REASON_INVALID_REQUEST,
                    "%s: name: it differs from the file's; rename the file to %s.json",
                    source_place(arena, source, json_get(source->json, "name")), tool->name);
    return ok();
}

static Result check_tools_defined(Arena *arena, const Config *config) {
    const Source *source = &config->folder->manifest;
    Texts defined = {0};
    Map *by_name = map_new_in(arena);
    for (size_t i = 0; i < config->tools.count; i++) {
        PUSH(arena, &defined, config->tools.items[i].name);
        map_put(by_name, bytes_of(defined.items[i]), &config->tools.items[i]);
    }
    for (size_t i = 0; i < config->manifest.allowed_tools.count; i++) {
        const char *name = config->manifest.allowed_tools.items[i];
        if (map_get(by_name, bytes_of(name)))
            continue;
        const char *nearest = texts_nearest(defined, name);
        return fail(REASON_INVALID_REQUEST, "%s: allowedTools[%zu]: there is no tools/%s.json; %s",
                    source_place(arena, source, json_at(json_get(source->json, "allowedTools"), i)), i, name,
                    nearest ? text_format(arena, "did you mean \"%s\"?", nearest)
                            : "add it, or remove the name");
    }
    return ok();
}

static Result set_name(Arena *arena, const Source *source, Json *document, const char *field,
                       const char *name) {
    const char *written = json_get_text(document, field);
    if (written && name && !text_equal(written, name))
        return fail(REASON_INVALID_REQUEST,
                    "%s: %s: it says \"%s\", but this is for \"%s\"; remove the field",
                    source_place(arena, source, json_get(source->json, field)), field, written, name);
    name = name ? name : written;
    if (name && !name_valid(name))
        return fail(REASON_INVALID_REQUEST, "\"%s\" cannot name the %s; " NAME_ADVICE, name, field);
    json_set_text(document, field, name);
    return ok();
}

static Result fill_manifest(Arena *arena, Config *config, const char *org, const char *specialist) {
    const Source *source = &config->folder->manifest;
    Json *document = json_clone(arena, source->json);
    TRY(set_name(arena, source, document, "org", org));
    TRY(set_name(arena, source, document, "specialist",
                 specialist || config->manifest.specialist ? specialist : DEFAULT_SPECIALIST));
    Hash tools;
    TRY(tools_hash(config->tools, &tools));
    json_set_hash(document, "policyHash", policy_hash(config->policy));
    json_set_hash(document, "toolsHash", tools);
    json_remove(document, "manifestHash");
    return manifest_decode_draft(arena, document, &config->manifest, NULL);
}

Result config_for(Arena *arena, const ConfigFolder *folder, const char *org, const char *specialist,
                  Config *config) {
    *config = (Config){.folder = folder};
    for (size_t i = 0; i < folder->orgs.count; i++)
        if (text_equal(folder->orgs.items[i].org, org))
            config->org_file = &folder->orgs.items[i];
    if (!folder->manifest.json) {
        config->manifest = (Manifest){
            .specialist = specialist, .environment = ENVIRONMENT_DEVELOPMENT, .max_output_bytes = MIB};
        return compile_policy(arena, config);
    }
    const Json *culprit = NULL;
    TRY(source_blame(&folder->manifest, &culprit,
                     manifest_decode_draft(arena, folder->manifest.json, &config->manifest, &culprit)));
    TRY(compile_policy(arena, config));
    for (size_t i = 0; i < folder->tools.count; i++) {
        PUSH(arena, &config->tools, (Tool){0});
        TRY(decode_tool(arena, config, &folder->tools.items[i], &config->tools.items[i]));
    }
    TRY(check_tools_defined(arena, config));
    return fill_manifest(arena, config, org, specialist);
}

Result config_finish(Arena *arena, const Config *config, int64_t now, int64_t lifetime_ms,
                     Manifest *manifest) {
    const Manifest *draft = &config->manifest;
    const Source *source = &config->folder->manifest;
    if (!draft->created_at && draft->expires_at && draft->expires_at <= now)
        return fail(REASON_MANIFEST_EXPIRED,
                    "%s: expiresAt: that time has passed; give a later one, or remove it",
                    source_place(arena, source, json_get(source->json, "expiresAt")));
    Json *document = json_clone(arena, draft->document);
    if (!draft->created_at)
        json_set_time(document, "createdAt", now);
    if (!draft->expires_at)
        json_set_time(document, "expiresAt",
                      (draft->created_at > now ? draft->created_at : now) + lifetime_ms);
    return source_blame(source, NULL, manifest_finish(arena, document, manifest));
}
