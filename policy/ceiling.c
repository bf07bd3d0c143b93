#include "policy/ceiling.h"

#include "lib/wire/built.h"
#include "lib/wire/ops/session_step.h"
#include "lib/wire/url.h"
#include "lib/wire/view.h"
#include "policy/advice.h"
#include "policy/browser.h"
#include "policy/server.h"

/* These checks are on every op's path, so they allocate only to explain a refusal. */
static Result not_listed(Reason reason, const char *field, const char *asked, Texts listed,
                         const char *advice) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *shown = text_printable(arena, bytes_slice(bytes_of(asked), 0, 120));
    if (listed.count == 0)
        return fail(reason, "\"%s\" is not allowed: the manifest's %s is empty", shown, field);
    return fail(reason, "\"%s\" is not in the manifest's %s; %s: %s", shown, field, advice,
                texts_join(arena, listed, ", "));
}

static Result check_kind(const Manifest *manifest, const Op *op) {
    OpKind asked = op_kind_lacking(manifest, op);
    if (!asked)
        return ok();
    if (asked != op->kind && (op->body_file || op->save_as))
        return fail(REASON_OP_NOT_ALLOWED, "%s needs %s in the manifest's allowedOps; leave it out",
                    op_spec(asked)->workspace == FILES_WRITE_ONE ? "saveAs" : "bodyFile", op_names[asked]);
    if (asked != op->kind)
        return fail(REASON_OP_NOT_ALLOWED,
                    "sessionId and background need %s in the manifest's allowedOps; leave them out",
                    op_names[asked]);
    const char *names[OP_KIND_COUNT] = {0};
    size_t count = 0;
    for (OpKind kind = OP_UNSET + 1; kind < OP_KIND_COUNT; kind++)
        if (manifest_allows_op(manifest, kind))
            names[count++] = op_names[kind];
    return not_listed(REASON_OP_NOT_ALLOWED, "allowedOps", op_names[asked], texts_of(names), "use one of");
}

static Result check_program(const Manifest *manifest, SandboxMode mode, const char *program) {
    if (mode == SANDBOX_DANGER_FULL_ACCESS && !path_is_normal(program))
        return fail(REASON_EXECUTABLE_NOT_ALLOWED, "argv[0] must be the program's absolute path");
    if (mode == SANDBOX_DANGER_FULL_ACCESS || texts_contain(manifest->allowed_executables, program) ||
        program_is_built(manifest->environment, manifest->helper_executables, program))
        return ok();
    return refuse_program(manifest, program);
}

static Result check_exec(const Manifest *manifest, SandboxMode mode, const Op *op) {
    if (op->argv.count == 0 && mode != SANDBOX_DANGER_FULL_ACCESS &&
        !op_interpreter(manifest->allowed_executables))
        return fail(REASON_EXECUTABLE_NOT_ALLOWED,
                    "the manifest's allowedExecutables has no Python to run the code; add one named python, "
                    "python3 or python3.N, such as /usr/bin/python3");
    TRY(check_program(manifest, mode, op_argv(op, manifest->allowed_executables).items[0]));
    NetworkMode ceiling = manifest_network_ceiling(manifest, mode);
    if (op->network > ceiling)
        return fail(
            REASON_NETWORK_NOT_ALLOWED,
            "network \"%s\" is more than the manifest's sandboxModes and networkPolicy give this run; "
            "ask for \"%s\"",
            network_mode_names[op->network], network_mode_names[ceiling]);
    return ok();
}

Result ceiling_check_write(SandboxMode mode, const char *path) {
    WorkspaceArea area = workspace_area(path);
    if (area == AREA_LOGS || (area_is_like_output(area) && mode_lets_ops_write_output(mode)))
        return ok();
    if (!mode_lets_ops_write_output(mode))
        return fail(REASON_PATH_NOT_WRITABLE, "this run is read-only; it can write only under logs/");
    return fail(REASON_PATH_NOT_WRITABLE, "input/ is read-only; write under output/ or logs/");
}

static Result check_tool(const Manifest *manifest, const char *tool) {
    if (manifest_allows_tool(manifest, tool))
        return ok();
    return not_listed(REASON_TOOL_NOT_ALLOWED, "allowedTools", tool, manifest->allowed_tools, "use one of");
}

Result ceiling_check_host(const Manifest *manifest, const char *host, int port) {
    if (domains_allow(manifest->allowed_domains, host, port))
        return ok();
    AUTO_ARENA Arena *arena = arena_new();
    const char *asked = port == 80 || port == 443 ? host : text_format(arena, "%s:%d", host, port);
    return not_listed(REASON_NETWORK_NOT_ALLOWED, "allowedDomains", asked, manifest->allowed_domains,
                      "use one of");
}

static Result check_url(const Manifest *manifest, const char *text) {
    AUTO_ARENA Arena *arena = arena_new();
    Url url;
    TRY(url_parse(arena, text_before(arena, text, "#"), &url));
    return ceiling_check_host(manifest, url.host, url.port);
}

Result ceiling_check(const Manifest *manifest, SandboxMode mode, const Op *op) {
    TRY(check_kind(manifest, op));
    TRY(path_check_shared(op->path));
    if (op_spec(op->kind)->workspace == FILES_WRITE_ONE)
        TRY(ceiling_check_write(mode, op->path));
    if (op_spec(op->kind)->runs_program)
        TRY(check_exec(manifest, mode, op));
    if (op->tool)
        TRY(check_tool(manifest, op->tool));
    TRY(server_check_ceiling(manifest, mode, op));
    TRY(browser_check_ceiling(manifest, op));
    return op->url ? check_url(manifest, op->url) : ok();
}

static Result check_subset(const char *field, Texts newer, Texts sealed) {
    for (size_t i = 0; i < newer.count; i++)
        if (!texts_contain(sealed, newer.items[i]))
            return fail(REASON_MANIFEST_WIDENS_SEAL,
                        "%s adds \"%s\" to this build's seal; build a new runner", field, newer.items[i]);
    return ok();
}

Result ceiling_check_within(const Manifest *newer, const Manifest *sealed) {
    if (newer->environment != sealed->environment)
        return fail(REASON_ENVIRONMENT_MISMATCH, "the manifest is for %s, and this build for %s",
                    environment_names[newer->environment], environment_names[sealed->environment]);
    for (OpKind kind = OP_UNSET + 1; kind < OP_KIND_COUNT; kind++)
        if (manifest_allows_op(newer, kind) && !manifest_allows_op(sealed, kind))
            return check_subset("allowedOps", TEXTS(op_names[kind]), (Texts){0});
    if (manifest_lists_mode(newer, SANDBOX_DANGER_FULL_ACCESS) &&
        !manifest_lists_mode(sealed, SANDBOX_DANGER_FULL_ACCESS))
        return check_subset("sandboxModes", TEXTS(sandbox_mode_names[SANDBOX_DANGER_FULL_ACCESS]),
                            (Texts){0});
    for (size_t i = 0; i < newer->allowed_tools.count; i++)
        if (!manifest_allows_tool(sealed, newer->allowed_tools.items[i]))
            return check_subset("allowedTools", TEXTS(newer->allowed_tools.items[i]), (Texts){0});
    TRY(check_subset("allowedExecutables", newer->allowed_executables, sealed->allowed_executables));
    return check_subset("helperExecutables", newer->helper_executables, sealed->helper_executables);
}
