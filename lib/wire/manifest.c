#include "lib/wire/manifest.h"

#include "lib/base/clock.h"
#include "lib/wire/canonical.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LIST_MAX 4096
#define TOOLS_MAX 16384
#define YEAR_MS (366 * DAY_MS)

static Result fill_defaults(Arena *arena, void *value) {
    Manifest *manifest = value;
    if (manifest->grace_ms < 0)
        manifest->grace_ms = manifest->max_runtime_ms;
    if (!manifest->limits.cpu_millis)
        manifest->limits = limits_default(arena);
    for (size_t i = 0; i < manifest->allowed_domains.count; i++)
        manifest->allowed_domains.items[i] = text_lower(arena, manifest->allowed_domains.items[i]);
    manifest->sorted_tools = (Texts){0};
    texts_append(arena, &manifest->sorted_tools, manifest->allowed_tools);
    texts_sort(manifest->sorted_tools);
    return ok();
}

static const Field manifest_fields[] = {
    {TEXT_FIELD("$schema", Manifest, schema), .help = "For editors."},
    {TEXT_FIELD("org", Manifest, org), .help = "The org that it is signed for. Filled in."},
    {TEXT_FIELD("specialist", Manifest, specialist),
     .help = "The agent role that it is signed for. Filled in."},
    {TEXT_FIELD("runnerVersion", Manifest, runner_version), .required = true, .min = 1, .max = 64,
     .help = "The version of the runner that it is written for."},
    {ENUM_FIELD("environment", Manifest, environment, environment_names), .required = true,
     .help = "Must be the gateway's."},
    {TEXT_FIELD("eventSchemaVersion", Manifest, event_schema_version), .required = true,
     .help = "Always \"v1\"."},
    {ENUM_SET_FIELD("allowedOps", Manifest, allowed_ops, op_names), .help = "The ops that rules may allow."},
    {TEXTS_FIELD("allowedTools", Manifest, allowed_tools), .max = TOOLS_MAX,
     .help = "Tools and HTTP profiles, each defined in tools/NAME.json."},
    {TEXTS_FIELD("allowedExecutables", Manifest, allowed_executables), .max = LIST_MAX,
     .help = "What argv[0] may be: absolute paths, and no shell."},
    {TEXTS_FIELD("helperExecutables", Manifest, helper_executables), .max = LIST_MAX,
     .help = "Programs, or folders of them, that only child processes may start."},
    {TEXTS_FIELD("sandboxModes", Manifest, sandbox_modes), .max = 16,
     .help = "File modes that a run may take, its default first; and network-off or network-proxy-only."},
    {ENUM_FIELD("networkPolicy", Manifest, network_policy, network_mode_names),
     .help = "The most network that a program may ask for. Default off."},
    {TEXTS_FIELD("allowedDomains", Manifest, allowed_domains), .max = LIST_MAX,
     .help = "Exact host names, for ports 80 and 443, or HOST:PORT."},
    {TEXTS_FIELD("allowedAddressRanges", Manifest, allowed_address_ranges), .max = 256,
     .help = "Private CIDR ranges that those names may resolve to."},
    {INT_FIELD("maxRuntimeMs", Manifest, max_runtime_ms), .required = true, .min = 1, .max = YEAR_MS,
     .help = "How long a run may last, without its time paused for a person."},
    {INT_FIELD("maxOutputBytes", Manifest, max_output_bytes), .required = true, .min = 1, .max = GIB,
     .help = "The most output that one result holds inline."},
    {INT_FIELD("graceMs", Manifest, grace_ms), .max = YEAR_MS, .fallback = -1,
     .help = "How long after expiresAt runs may go on. Default maxRuntimeMs."},
    {HASH_FIELD("image", Manifest, image), .help = "The digest of the sandbox's root."},
    {TEXTS_FIELD("runtimePaths", Manifest, runtime_paths), .max = 256,
     .help = "Without an image: host paths, such as a virtualenv, that sandboxes see read-only."},
    {TEXT_MAP_FIELD("env", Manifest, env), .max = 256, .help = "Variables for every program. Never secrets."},
    {OBJECT_FIELD("limits", Manifest, limits, &limits_shape), .help = "What one sandbox may use."},
    {ENUM_SET_FIELD("redactPatterns", Manifest, redact_patterns, redact_pattern_names),
     .help = "What to mask in inline output and logs."},
    {HASH_FIELD("promptBundleHash", Manifest, prompt_bundle_hash),
     .help = "Your own hash of the agent's prompts, recorded with each run."},
    {HASH_FIELD("policyHash", Manifest, policy_hash), .help = "Filled in."},
    {HASH_FIELD("toolsHash", Manifest, tools_hash), .help = "Filled in."},
    {HASH_FIELD("manifestHash", Manifest, manifest_hash), .help = "Filled in."},
    {TIME_FIELD("createdAt", Manifest, created_at), .help = "Filled in when absent."},
    {TIME_FIELD("expiresAt", Manifest, expires_at),
     .help = "From then on it admits no run. Filled in when absent."},
    {0},
};
const Shape manifest_shape = {.size = sizeof(Manifest), .fields = manifest_fields, .check = fill_defaults};

Result manifest_hash(const Json *document, Hash *hash) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *rest = json_clone(arena, document);
    json_remove(rest, "manifestHash");
    return canonical_hash(rest, NUMBERS_AS_DOUBLES, hash);
}

const char *const manifest_filled_fields[] = {"org",       "specialist", "policyHash",   "toolsHash",
                                              "createdAt", "expiresAt",  "manifestHash", NULL};

static Result decode_finished(Arena *arena, const Json *json, Manifest *manifest) {
    TRY(manifest_decode_draft(arena, json, manifest, NULL));
    for (const char *const *field = manifest_filled_fields; *field; field++)
        if (!json_get(json, *field))
            return fail(REASON_INVALID_REQUEST, "%s: missing; `capgate manifest sign` fills it in", *field);
    Hash actual;
    TRY(manifest_hash(json, &actual));
    if (!hash_equal(actual, manifest->manifest_hash))
        return fail(REASON_HASH_MISMATCH, "manifestHash: the manifest hashes to %s; sign it again",
                    hash_text(actual).text);
    return ok();
}

Result manifest_parse(Arena *arena, Bytes text, Manifest *manifest) {
    Json *json = NULL;
    TRY(json_parse(arena, text, &json));
    return decode_finished(arena, json, manifest);
}

Result manifest_finish(Arena *arena, Json *document, Manifest *manifest) {
    Hash hash;
    TRY(manifest_hash(document, &hash));
    json_set_hash(document, "manifestHash", hash);
    return decode_finished(arena, document, manifest);
}

Envelope manifest_sign(Arena *arena, const SigningKey *key, const Manifest *manifest) {
    Bytes payload = {0};
    /* Decoding has hashed the document, so its numbers fit. */
    ignore(canonical_json(arena, manifest->document, NUMBERS_AS_DOUBLES, &payload));
    return envelope_sign(arena, key, MANIFEST_KIND, MANIFEST_VERSION, payload);
}

Result manifest_open(Arena *arena, const Envelope *envelope, PublicKeys trusted, Manifest *manifest) {
    TRY(envelope_verify(envelope, MANIFEST_KIND, MANIFEST_VERSION, trusted));
    return in_context(manifest_parse(arena, envelope->payload, manifest), "manifest");
}

bool manifest_allows_op(const Manifest *manifest, OpKind kind) {
    return kind != OP_UNSET && (manifest->allowed_ops & OP_BIT(kind));
}

static int by_name(const void *name, const void *listed) {
    return strcmp(name, *(const char *const *)listed);
}

bool manifest_allows_tool(const Manifest *manifest, const char *name) {
    Texts sorted = manifest->sorted_tools;
    return name && sorted.count > 0 &&
           bsearch(name, sorted.items, sorted.count, sizeof *sorted.items, by_name);
}

bool manifest_lists_mode(const Manifest *manifest, SandboxMode mode) {
    return texts_contain(manifest->sandbox_modes, sandbox_mode_names[mode]);
}

/* The first of the listed modes that lies in this range of the enum, or -1. */
static int first_listed(const Manifest *manifest, SandboxMode low, SandboxMode high) {
    for (size_t i = 0; i < manifest->sandbox_modes.count; i++) {
        int mode = name_index(sandbox_mode_names, manifest->sandbox_modes.items[i]);
        if (mode >= (int)low && mode <= (int)high)
            return mode;
    }
    return -1;
}

Result manifest_run_mode(const Manifest *manifest, const char *asked, SandboxMode *mode) {
    int first = first_listed(manifest, SANDBOX_READ_ONLY, SANDBOX_DANGER_FULL_ACCESS);
    *mode = first < 0 ? SANDBOX_READ_ONLY : (SandboxMode)first;
    if (!asked || text_equal(asked, sandbox_mode_names[*mode]))
        return ok();
    int chosen = name_index(sandbox_mode_names, asked);
    if (chosen < 0 || chosen > SANDBOX_DANGER_FULL_ACCESS || !texts_contain(manifest->sandbox_modes, asked))
        return fail(REASON_SANDBOX_MODE_NOT_ALLOWED,
                    "the manifest's sandboxModes lists no file mode \"%s\"; leave it out to get %s", asked,
                    sandbox_mode_names[*mode]);
    *mode = (SandboxMode)chosen;
    return ok();
}

bool manifest_network_off(const Manifest *manifest) {
    return first_listed(manifest, SANDBOX_NETWORK_OFF, SANDBOX_NETWORK_PROXY_ONLY) == SANDBOX_NETWORK_OFF;
}

NetworkMode manifest_network_ceiling(const Manifest *manifest, SandboxMode mode) {
    bool linked = manifest_lists_mode(manifest, SANDBOX_NETWORK_PROXY_ONLY);
    if (manifest_network_off(manifest) || !(linked || mode == SANDBOX_DANGER_FULL_ACCESS))
        return NETWORK_OFF;
    if (manifest->network_policy == NETWORK_FULL && mode != SANDBOX_DANGER_FULL_ACCESS)
        return NETWORK_ALLOWLIST;
    return manifest->network_policy;
}

int64_t manifest_output_limit(const Manifest *manifest, const Op *op) {
    int64_t asked = op->max_output_bytes;
    return asked > 0 && asked < manifest->max_output_bytes ? asked : manifest->max_output_bytes;
}

bool domains_allow(Texts allowed_domains, const char *host, int port) {
    size_t length = strlen(host);
    for (size_t i = 0; length && !strchr(host, ':') && i < allowed_domains.count; i++) {
        const char *entry = allowed_domains.items[i];
        if (strncasecmp(entry, host, length) != 0)
            continue;
        int64_t listed = 0;
        if (entry[length] == '\0'
                ? port == 80 || port == 443
                : entry[length] == ':' && text_to_int(entry + length + 1, &listed) && listed == port)
            return true;
    }
    return false;
}
