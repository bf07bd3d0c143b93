#include "cli/config/preset.h"

#include "cli/config/host_paths.h"
#include "cli/config/schemas.h"
#include "lib/base/embedded.h"
#include "lib/base/file.h"
#include "lib/net/address.h"
#include "lib/wire/manifest.h"
#include "lib/wire/url.h"

#include <fnmatch.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysinfo.h>
#include <unistd.h>

typedef struct {
    const char *kind;
    Texts hosts;
    Texts variables;                 /* that point its clients at another URL */
    const char *plain_http_variable; /* that must name a host which has no TLS */
} Registry;

typedef struct {
    const char *name;
    Texts presets;
    Texts programs; /* names, for argv[0]. A host that has none of them lacks the toolchain */
    Texts helpers;  /* names, or patterns of absolute paths */
    Texts installs; /* patterns of folders that hold this toolchain, with a bin/, and nothing else */
    Texts parts;    /* of an install, if the sandbox is to see only these: the rest may hold a login */
    TextPairs env;
    Registry registry;
} Toolchain;

typedef struct {
    LIST(Toolchain) toolchains;
} Catalogue;

typedef LIST(EmbeddedFile) ConfigFiles;

static const Shape registry_shape =
    SHAPE(Registry, {TEXT_FIELD("kind", Registry, kind)}, {TEXTS_FIELD("hosts", Registry, hosts)},
          {TEXTS_FIELD("variables", Registry, variables)},
          {TEXT_FIELD("plainHttpVariable", Registry, plain_http_variable)});
static const Shape toolchain_shape =
    SHAPE(Toolchain, {TEXT_FIELD("name", Toolchain, name)}, {TEXTS_FIELD("presets", Toolchain, presets)},
          {TEXTS_FIELD("programs", Toolchain, programs)}, {TEXTS_FIELD("helpers", Toolchain, helpers)},
          {TEXTS_FIELD("installs", Toolchain, installs)}, {TEXTS_FIELD("parts", Toolchain, parts)},
          {TEXT_MAP_FIELD("env", Toolchain, env)},
          {OBJECT_FIELD("registry", Toolchain, registry, &registry_shape)});
static const Shape catalogue_shape =
    SHAPE(Catalogue, {OBJECTS_FIELD("toolchains", Catalogue, toolchains, &toolchain_shape)});

static Bytes starter_file(const char *path) {
    const EmbeddedFile *file = embedded_starter;
    while (file->path && !text_equal(file->path, path))
        file++;
    return file->content;
}

static void add_entry(Json *manifest, const char *field, const char *entry) {
    Json *list = json_get(manifest, field);
    for (size_t i = 0; i < json_count(list); i++)
        if (text_equal(json_text(json_at(list, i)), entry))
            return;
    json_append(list, json_new_text(manifest->arena, entry));
}

/* Those that a sandbox can start: it has the system's folders, so a link that leads elsewhere is broken. */
static Texts system_programs(Arena *arena, Texts names) {
    Texts found = {0}, folders = TEXTS("/usr/local/bin", "/usr/bin", "/bin");
    folders.count -= text_equal(path_real(arena, "/bin"), "/usr/bin");
    for (size_t i = 0; i < names.count * folders.count; i++) {
        const char *path = path_join(arena, folders.items[i % folders.count], names.items[i / folders.count]);
        const char *real = access(path, X_OK) == 0 ? path_real(arena, path) : NULL;
        if (real && (text_starts_with(real, "/usr/") || text_starts_with(real, "/bin/")))
            PUSH(arena, &found, path);
    }
    return found;
}

/* The real path of a folder that matches, or NULL. Version managers link to installs elsewhere, such as
 * ~/.local, which hold more than the toolchain. So a link may lead only to another folder that the pattern
 * names. */
static const char *own_install(Arena *arena, const char *pattern, const char *folder) {
    const char *real = path_real(arena, folder), *wild = strchr(pattern, '*');
    if (!wild || !real)
        return real;
    const char *above =
        path_directory(arena, text_from(arena, (Bytes){pattern, (size_t)(wild + 1 - pattern)}));
    Texts tops = paths_matching(arena, NULL, above);
    const char *top = tops.count == 1 ? path_real(arena, tops.items[0]) : NULL;
    return top && text_starts_with(real, top) &&
                   fnmatch(pattern + strlen(above), real + strlen(top), FNM_PATHNAME) == 0
               ? real
               : NULL;
}

/* The install whose program is first on the person's PATH. Failing that, and if the system has none, the last
 * of the first pattern that has any. */
static const char *find_install(Arena *arena, const Toolchain *toolchain, bool system_has_one) {
    const char *name = toolchain->programs.items[0], *on_path = path_search(arena, name), *fallback = NULL;
    const char *used = on_path ? path_real(arena, on_path) : NULL;
    for (size_t i = 0; i < toolchain->installs.count; i++) {
        Texts folders = paths_matching(arena, NULL, toolchain->installs.items[i]);
        for (size_t k = folders.count; k-- > 0;) {
            const char *folder = own_install(arena, toolchain->installs.items[i], folders.items[k]);
            const char *program = folder ? text_format(arena, "%s/bin/%s", folder, name) : NULL;
            if (!program || !text_equal(path_real(arena, program), program))
                continue;
            if (text_equal(program, used))
                return folder;
            fallback = fallback ? fallback : folder;
        }
    }
    return system_has_one ? NULL : fallback;
}

static void add_install(Arena *arena, Json *manifest, const Toolchain *toolchain, const char *folder) {
    for (size_t i = 0; i < toolchain->programs.count; i++) {
        const char *path = text_format(arena, "%s/bin/%s", folder, toolchain->programs.items[i]);
        if (access(path, X_OK) == 0)
            add_entry(manifest, "allowedExecutables", path);
    }
    for (size_t i = 0; i < MAX(toolchain->parts.count, 1); i++) {
        const char *shown =
            toolchain->parts.count ? path_join(arena, folder, toolchain->parts.items[i]) : folder;
        if (!text_equal(path_real(arena, shown), shown))
            continue;
        add_entry(manifest, "helperExecutables", shown);
        if (!text_starts_with(folder, "/usr/"))
            add_entry(manifest, "runtimePaths", shown);
    }
    Json *env = json_get(manifest, "env");
    json_set_text(env, "PATH", text_format(arena, "%s/bin:%s", folder, json_get_text(env, "PATH")));
}

/* False, with nothing added, if this host lacks it. */
static bool add_toolchain(Arena *arena, Json *manifest, const Toolchain *toolchain) {
    Texts programs = system_programs(arena, toolchain->programs);
    const char *install = find_install(arena, toolchain, programs.count > 0);
    if (!install && programs.count == 0)
        return false;
    if (install)
        add_install(arena, manifest, toolchain, install);
    for (size_t i = 0; i < programs.count; i++)
        add_entry(manifest, "allowedExecutables", programs.items[i]);
    for (size_t i = 0; i < toolchain->helpers.count; i++) {
        const char *helper = toolchain->helpers.items[i];
        Texts paths =
            helper[0] == '/' ? paths_matching(arena, NULL, helper) : system_programs(arena, TEXTS(helper));
        for (size_t k = 0; k < paths.count; k++)
            add_entry(manifest, "helperExecutables", paths.items[k]);
    }
    for (size_t i = 0; i < toolchain->env.count; i++)
        json_set_text(json_get(manifest, "env"), toolchain->env.items[i].key, toolchain->env.items[i].value);
    return true;
}

/* The proxy dials a literal or private address only if a range has it, so each gets a range of its own. */
static Result add_addresses(Arena *arena, Json *manifest, const char *host) {
    Address address;
    bool literal = address_parse(host, &address);
    struct addrinfo *found = NULL;
    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return ok(); /* the sandbox's host may know a name that this one does not */
    Result result = ok();
    for (struct addrinfo *at = found; at && succeeded(result); at = at->ai_next) {
        if (!address_from_socket(at->ai_addr, &address) ||
            (!literal && address_kind(address) == ADDRESS_PUBLIC))
            continue;
        result = address_check(address, REACH_ANY);
        AddressText shown = address_text(address);
        add_entry(manifest, "allowedAddressRanges",
                  text_format(arena, "%s/%d", shown.text, strchr(shown.text, ':') ? 128 : 32));
    }
    freeaddrinfo(found);
    return result;
}

/* `registry` is NULL for a host that no variable points at. */
static Result add_mirror(Arena *arena, Json *manifest, const Registry *registry, const char *written) {
    Url url;
    Result parsed = url_parse(arena, written, &url);
    if (failed(parsed) || url.query)
        return fail(
            REASON_USAGE,
            "--registry takes an http or https URL with no login or query, since programs can read it%s%s",
            failed(parsed) ? ": " : "", failed(parsed) ? parsed.message : "");
    if (strchr(url.host, ':'))
        return fail(REASON_USAGE, "--registry takes a host name or an IPv4 address");
    add_entry(manifest, "allowedDomains", text_format(arena, "%s:%d", url.host, url.port));
    Json *env = json_get(manifest, "env");
    for (size_t i = 0; registry && i < registry->variables.count; i++)
        json_set_text(env, registry->variables.items[i], written);
    if (registry && registry->plain_http_variable && !url.secure)
        json_set_text(env, registry->plain_http_variable, url.authority);
    return in_context(add_addresses(arena, manifest, url.host), "--registry");
}

static Result add_registries(Arena *arena, Json *manifest, const Catalogue *present, Texts asked) {
    Texts kinds = {0}, mirrored = {0};
    LIST(const Registry *) settable = {0};
    for (size_t i = 0; i < present->toolchains.count; i++) {
        const Registry *registry = &present->toolchains.items[i].registry;
        if (registry->variables.count > 0) {
            PUSH(arena, &kinds, registry->kind);
            PUSH(arena, &settable, registry);
        }
    }
    for (size_t i = 0; i < asked.count; i++) {
        const char *kind = text_before(arena, asked.items[i], "=:"), *rest = asked.items[i] + strlen(kind);
        if (*rest != '=') {
            TRY(add_mirror(arena, manifest, NULL, asked.items[i]));
            continue;
        }
        size_t k = 0;
        while (k < kinds.count && !text_equal(kinds.items[k], kind))
            k++;
        if (k == kinds.count)
            return fail(REASON_USAGE,
                        "--registry: \"%s\" is not a kind that this preset has on this host (%s)", kind,
                        texts_join(arena, kinds, ", "));
        if (texts_contain(mirrored, kind))
            return fail(REASON_USAGE, "--registry: %s is given twice; name further hosts by their URL alone",
                        kind);
        PUSH(arena, &mirrored, kind);
        TRY(add_mirror(arena, manifest, settable.items[k], rest + 1));
    }
    for (size_t i = 0; i < present->toolchains.count; i++) {
        const Registry *registry = &present->toolchains.items[i].registry;
        for (size_t k = 0; k < registry->hosts.count && !texts_contain(mirrored, registry->kind); k++)
            add_entry(manifest, "allowedDomains", registry->hosts.items[k]);
    }
    return ok();
}

/* An SDK's base URL ends in /v1, but a profile's paths begin with that. */
static Result point_model(Arena *arena, Json *tool, const char *written) {
    Url url;
    if (failed(url_parse(arena, written, &url)) || url.query)
        return fail(REASON_USAGE, "--model-url takes an http or https URL with no login or query");
    Bytes path = bytes_of(url.path);
    path.size -= text_ends_with(url.path, "/");
    path.size -= text_ends_with(text_from(arena, path), "/v1") ? strlen("/v1") : 0;
    json_set_text(json_get(tool, "profile"), "baseUrl",
                  text_format(arena, "%s%.*s", url.origin, BYTES_FORMAT(path)));
    Json *found = json_new_object(arena);
    Json *private_ranges = json_set_array(found, "allowedAddressRanges");
    TRY(in_context(add_addresses(arena, found, url.host), "--model-url"));
    if (json_count(private_ranges) > 0)
        json_set_bool(tool, "allowPrivateAddress", true);
    return ok();
}

/* A recipe names its model. Any other agent gets each, since it costs nothing until its secret is set. */
static Result add_agent(Arena *arena, Json *manifest, const PresetOrder *order, PresetReport *report,
                        ConfigFiles *files) {
    const AgentProgram *agent = order->agent;
    add_entry(manifest, "allowedExecutables", agent->argv.items[0]);
    for (size_t i = 0; i < agent->helpers.count; i++)
        add_entry(manifest, "helperExecutables", agent->helpers.items[i]);
    for (size_t i = 0; i < agent->shown.count; i++)
        add_entry(manifest, "runtimePaths", agent->shown.items[i]);
    Json *models = NULL, *env = json_get(manifest, "env");
    TRY(json_parse(arena, starter_file("preset/models.json"), &models));
    for (size_t i = 0; i < models->count; i++) {
        const char *name = models->items[i].key.data;
        Json *tool = json_get(json_at(models, i), "tool"), *variables = json_get(json_at(models, i), "env");
        if (agent->recipe && !text_equal(agent->recipe->model, name))
            continue;
        if (order->model_url)
            TRY(point_model(arena, tool, order->model_url));
        add_entry(manifest, "allowedTools", name);
        for (size_t k = 0; k < variables->count; k++)
            json_set(env, variables->items[k].key.data, json_at(variables, k));
        PUSH(arena, files,
             (EmbeddedFile){text_format(arena, "tools/%s.json", name), json_pretty(arena, tool)});
        PUSH(arena, &report->secrets, json_find_text(tool, "/auth/secret"));
    }
    for (size_t i = 0; agent->recipe && i < agent->recipe->env.count; i++)
        json_set_text(env, agent->recipe->env.items[i].key, agent->recipe->env.items[i].value);
    return ok();
}

static void lower_limit(Json *manifest, const char *name, int64_t most) {
    Json *limits = json_get(manifest, "limits");
    if (most > 0 && most < json_int_or(json_get(limits, name), 0))
        json_set_int(limits, name, most);
}

static Result make_manifest(Arena *arena, const PresetOrder *order, PresetReport *report,
                            ConfigFiles *files) {
    Catalogue all, present = {0};
    Json *manifest = NULL;
    TRY(shape_parse(arena, &catalogue_shape, starter_file("preset/toolchains.json"), &all));
    TRY(json_parse(arena, starter_file("preset/manifest.json"), &manifest));
    for (size_t i = 0; i < all.toolchains.count; i++) {
        const Toolchain *toolchain = &all.toolchains.items[i];
        if (!texts_contain(toolchain->presets, order->name))
            continue;
        bool found = add_toolchain(arena, manifest, toolchain);
        if (found)
            PUSH(arena, &present.toolchains, *toolchain);
        Texts *names = found ? &report->found : &report->missing;
        PUSH(arena, names, toolchain->name);
    }
    if (report->found.count + report->missing.count == 0)
        return fail(REASON_USAGE, "there is no preset \"%s\"; use coding or data", order->name);
    TRY(add_registries(arena, manifest, &present, order->registries));
    if (order->agent)
        TRY(add_agent(arena, manifest, order, report, files));
    json_set_text(manifest, "specialist", order->specialist);
    lower_limit(manifest, "cpuMax", get_nprocs());
    lower_limit(manifest, "memoryMaxBytes", get_phys_pages() * getpagesize() / 2 / MIB * MIB);

    Manifest decoded;
    TRY(manifest_decode_draft(arena, manifest, &decoded, NULL));
    report->hosts = decoded.allowed_domains;
    report->address_ranges = decoded.allowed_address_ranges;
    report->runtime_paths = decoded.runtime_paths;
    PUSH(arena, files, (EmbeddedFile){"manifest.json", json_pretty(arena, manifest)});
    return ok();
}

Result preset_write(Arena *arena, const char *folder, const PresetOrder *order, PresetReport *report) {
    *report = (PresetReport){0};
    if (!order->name && (order->registries.count > 0 || order->agent))
        return fail(REASON_USAGE, "%s needs --preset", order->agent ? "--agent" : "--registry");
    if (order->model_url && !order->agent)
        return fail(REASON_USAGE, "--model-url needs --agent");
    ConfigFiles files = {0};
    PUSH(arena, &files,
         (EmbeddedFile){"policy.json", starter_file(order->name ? "preset/policy.json" : "policy.json")});
    if (order->name)
        TRY(make_manifest(arena, order, report, &files));
    else
        PUSH(arena, &files, (EmbeddedFile){"manifest.json", starter_file("manifest.json")});
    for (size_t i = files.count; i-- > 0;)
        if (file_exists(path_join(arena, folder, files.items[i].path)))
            return fail(REASON_CONFLICT, "%s exists already; choose an empty folder",
                        path_join(arena, folder, files.items[i].path));
    TRY(directory_make(path_join(arena, folder, "tools"), 0755));
    for (size_t i = 0; i < files.count; i++)
        TRY(file_replace(path_join(arena, folder, files.items[i].path), files.items[i].content, 0644));
    return schemas_save(arena, path_join(arena, folder, "schemas"));
}
