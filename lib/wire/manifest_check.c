/* What a field table cannot say about a manifest: the form of each list's entries, and rules across fields.
 */
#include "lib/base/file.h"
#include "lib/wire/manifest.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

/* Gives the fix for a bad entry, or NULL for a good one. */
typedef const char *EntryCheck(Arena *arena, const char *entry);

static const char *const shells[] = {"sh",     "bash",   "dash",  "ash",     "zsh",     "ksh",     "mksh",
                                     "lksh",   "oksh",   "pdksh", "csh",     "tcsh",    "fish",    "rbash",
                                     "rzsh",   "rksh",   "yash",  "posh",    "sash",    "elvish",  "xonsh",
                                     "nu",     "pwsh",   "env",   "busybox", "toybox",  "xargs",   "sudo",
                                     "su",     "doas",   "nohup", "setsid",  "timeout", "nice",    "stdbuf",
                                     "chroot", "script", "watch", "runuser", "unshare", "nsenter", NULL};

bool executable_is_shell(const char *path) {
    const char *name = path_base(path);
    for (const char *const *shell = shells; *shell; shell++) {
        if (!text_starts_with(name, *shell))
            continue;
        /* Also under the names that packages give them: ksh93, zsh-5.9, bash-static, sh.distrib. */
        const char *rest = name + strlen(*shell);
        rest += strspn(rest, "0123456789.-");
        if (!*rest || text_equal(rest, "static") || text_equal(rest, "distrib"))
            return true;
    }
    return false;
}

static bool lies_under(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

static const char *check_spelling(const char *path) {
    if (path[0] != '/')
        return "write the absolute path, such as \"/usr/bin/python3\"";
    if (!path_is_normal(path) || strlen(path) > WORKSPACE_PATH_MAX)
        return "write a path beneath / with no \".\", \"..\", doubled or final slash";
    return strpbrk(path, "*?") ? "patterns are not allowed; list each path" : NULL;
}

const char *root_path_flaw(Arena *arena, const char *path) {
    static const char *const own[] = {"/proc", "/sys", "/dev", "/workspace", "/runtime"};
    const char *fix = check_spelling(path);
    if (fix)
        return fix;
    for (size_t i = 0; i < COUNT(own); i++)
        if (lies_under(path, own[i]))
            return text_format(arena, "%s is made for each sandbox; name something in the read-only root",
                               own[i]);
    return NULL;
}

static const char *check_executable(Arena *arena, const char *path) {
    if (executable_is_shell(path))
        return "a shell or launcher would run any command; list the programs themselves, and if one of them "
               "starts a shell, put that in helperExecutables";
    if (lies_under(path, "/workspace"))
        return "this list is for the read-only root; put a path of the workspace in helperExecutables";
    return root_path_flaw(arena, path);
}

const char *helper_entry_flaw(Arena *arena, const char *path) {
    if (!lies_under(path, "/workspace"))
        return root_path_flaw(arena, path);
    return workspace_area_folder(arena, path) ? check_spelling(path)
                                              : "name /workspace/input, /workspace/output, /workspace/state "
                                                "or /workspace/tmp, or a path in one";
}

static const char *check_tool(Arena *arena, const char *name) {
    (void)arena;
    return name_is_plain(name, OP_ID_MAX, "_-.") ? NULL
                                                 : "name each tool in full, with letters, digits, _ and -";
}

static const char *check_mode(Arena *arena, const char *name) {
    if (name_index(sandbox_mode_names, name) >= 0)
        return NULL;
    const char *nearest = texts_nearest(texts_of(sandbox_mode_names), name);
    return nearest ? text_format(arena, "did you mean \"%s\"?", nearest)
                   : text_format(arena, "the modes are %s",
                                 texts_join(arena, texts_of(sandbox_mode_names), ", "));
}

const char *domain_entry_flaw(Arena *arena, const char *entry) {
    if (strchr(entry, '*'))
        return "wildcards are not allowed; list each host name";
    if (strchr(entry, '/'))
        return "write only the host name, such as \"api.example.com\" or \"api.example.com:8443\"";
    const char *host = text_before(arena, entry, ":"), *colon = strchr(entry, ':');
    int64_t port = 0;
    if (colon && (!text_to_int(colon + 1, &port) || port < 1 || port > 65535))
        return "a port after the colon must be from 1 to 65535";
    if (!name_is_plain(host, 253, "_-.") || host[0] == '.' || text_ends_with(host, ".") || strstr(host, ".."))
        return "write an exact host name in ASCII (xn-- for others), with no dot at either end";
    return NULL;
}

static const char *check_range(Arena *arena, const char *entry) {
    const char *address = text_before(arena, entry, "/"), *slash = strchr(entry, '/');
    bool six = strchr(address, ':');
    struct in6_addr parsed;
    int64_t bits = -1;
    if (slash && text_to_int(slash + 1, &bits) && bits >= 0 && bits <= (six ? 128 : 32) &&
        inet_pton(six ? AF_INET6 : AF_INET, address, &parsed) == 1)
        return NULL;
    return "write a range such as \"10.20.0.0/16\"";
}

static const struct {
    const char *field;
    EntryCheck *check;
} lists[] = {
    {"allowedExecutables", check_executable},
    {"helperExecutables", helper_entry_flaw},
    {"runtimePaths", root_path_flaw},
    {"allowedTools", check_tool},
    {"sandboxModes", check_mode},
    {"allowedDomains", domain_entry_flaw},
    {"allowedAddressRanges", check_range},
};

static Result check_lists(Arena *arena, const Json *document, const Json **culprit) {
    for (size_t i = 0; i < COUNT(lists); i++) {
        const Json *list = json_get(document, lists[i].field);
        for (size_t k = 0; k < json_count(list); k++) {
            *culprit = json_at(list, k);
            const char *entry = json_text(*culprit), *fix = lists[i].check(arena, entry);
            if (fix)
                return fail(REASON_INVALID_REQUEST, "%s[%zu]: \"%s\" is refused; %s", lists[i].field, k,
                            text_printable(arena, bytes_slice(bytes_of(entry), 0, 120)), fix);
        }
    }
    return ok();
}

Result env_check(TextPairs env, const Json *source, const Json **culprit) {
    for (size_t i = 0; i < env.count; i++) {
        const char *name = env.items[i].key;
        *culprit = json_at(source, i);
        if (!name_is_plain(name, 256, "_") || (name[0] >= '0' && name[0] <= '9'))
            return fail(REASON_INVALID_REQUEST, "env: a name has letters, digits and _, and no digit first");
        const char *suffix = strrchr(name, '_');
        bool proxy = suffix && strcasecmp(suffix, "_proxy") == 0;
        if (proxy || text_equal(name, "RUN_ID") || text_starts_with(name, "CAPGATE_"))
            return fail(REASON_INVALID_REQUEST, "env.%s: the sandbox sets this itself; remove it", name);
    }
    return ok();
}

static Result refuse(const Manifest *manifest, const char *field, const Json **culprit, const char *fix) {
    *culprit = json_get(manifest->document, field);
    return fail(REASON_INVALID_REQUEST, "%s: %s", field, fix);
}

static Result check_environment(const Manifest *manifest, const Json **culprit) {
    bool danger = manifest_lists_mode(manifest, SANDBOX_DANGER_FULL_ACCESS);
    if (manifest->environment != ENVIRONMENT_DEVELOPMENT && danger)
        return refuse(manifest, "sandboxModes", culprit,
                      "danger-full-access is for development only; remove it");
    if (manifest->environment != ENVIRONMENT_DEVELOPMENT && manifest->network_policy == NETWORK_FULL)
        return refuse(manifest, "networkPolicy", culprit, "full is for development only; use allowlist");
    bool runs_programs = false; /* the agent's own, or that of a session */
    for (OpKind kind = OP_UNSET + 1; kind < OP_KIND_COUNT; kind++)
        runs_programs |= manifest_allows_op(manifest, kind) &&
                         (op_spec(kind)->runs_program || OP_TAKES(op_spec(kind), session_id));
    if (manifest->environment == ENVIRONMENT_PRODUCTION && runs_programs && !hash_present(manifest->image))
        return refuse(manifest, "image", culprit,
                      "production runs programs only from a pinned image; give the digest that "
                      "`capgate image import` prints");
    if (hash_present(manifest->image) && manifest->runtime_paths.count)
        return refuse(manifest, "runtimePaths", culprit, "an image is the whole root; put these paths in it");
    return ok();
}

Result manifest_decode_draft(Arena *arena, const Json *json, Manifest *manifest, const Json **culprit) {
    const Json *unused = NULL;
    TRY(shape_decode_at(arena, &manifest_shape, json, NULL, manifest, culprit));
    manifest->document = json;
    culprit = culprit ? culprit : &unused;
    TRY(check_lists(arena, manifest->document, culprit));
    TRY(env_check(manifest->env, json_get(json, "env"), culprit));
    TRY(check_environment(manifest, culprit));
    if (!text_equal(manifest->event_schema_version, "v1"))
        return refuse(manifest, "eventSchemaVersion", culprit, "the only version is \"v1\"");
    if (manifest->created_at && manifest->expires_at && manifest->expires_at <= manifest->created_at)
        return refuse(manifest, "expiresAt", culprit,
                      "it is not after createdAt; give a later time, or remove it to have one filled in");
    return ok();
}
