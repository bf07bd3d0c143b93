#include "sandbox/supervisor/plan.h"

#include "lib/base/file.h"
#include "sandbox/supervisor/session_rules.h"

#include <stdlib.h>
#include <string.h>

/* The tree comes finished, because bwrap reads the whole mount table for each mount that it makes. --dev-bind
 * takes each mount as it is, and the new user namespace then locks its flags. The session is new already:
 * launch.c makes it. */
// clang-format off
const char *const bwrap_arguments[] = {
    "bwrap",
    "--unshare-user", "--unshare-ipc", "--unshare-pid", "--unshare-net", "--unshare-uts", "--unshare-cgroup",
    "--uid", SANDBOX_UID, "--gid", SANDBOX_UID, "--hostname", SANDBOX_HOSTNAME,
    "--cap-drop", "ALL", "--die-with-parent", "--as-pid-1", "--clearenv",
    "--dev-bind", LAUNCH_TREE, "/", "--proc", "/proc", "--chdir", "/",
    "--", SANDBOX_SHELL_PATH, NULL};
// clang-format on

const Graft slot_grafts[GRAFT_COUNT] = {
    {"workspace", "/workspace", .read_only = true},
    {"private", "/runtime/private"},
    {"tmp", "/tmp"},
};

const char *const host_library_folders[] = {"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", NULL};
static const char *const sandbox_folders[] = {"/proc", "/sys", "/dev", "/workspace", "/runtime", NULL};

bool path_within(const char *path, const char *folder) {
    size_t size = strlen(folder);
    return text_equal(folder, "/") ||
           (strncmp(path, folder, size) == 0 && (!path[size] || path[size] == '/'));
}

static bool within_any(const char *path, Texts folders) {
    for (size_t i = 0; i < folders.count; i++)
        if (path_within(path, folders.items[i]))
            return true;
    return false;
}

static Texts sorted_union(Arena *arena, Texts first, Texts second) {
    Texts all = {0}, unique = {0};
    texts_append(arena, &all, first);
    texts_append(arena, &all, second);
    texts_sort(all);
    for (size_t i = 0; i < all.count; i++)
        if (i == 0 || !text_equal(all.items[i], all.items[i - 1]))
            PUSH(arena, &unique, all.items[i]);
    return unique;
}

static Result plan_runtime_paths(Arena *arena, Texts written, Texts *planned) {
    Texts sorted = sorted_union(arena, written, (Texts){0});
    for (size_t i = 0; i < sorted.count; i++) {
        const char *path = sorted.items[i];
        if (!path_is_normal(path) || texts_contain(TEXTS("/", "/etc", "/tmp", "/var", "/var/tmp"), path) ||
            within_any(path, texts_of(sandbox_folders)))
            return fail(REASON_SANDBOX_UNAVAILABLE,
                        "runtimePaths: %s would cover a part of the sandbox itself; name a narrower path.",
                        path);
        if (!within_any(path, *planned) && !within_any(path, texts_of(host_library_folders)))
            PUSH(arena, planned, path);
    }
    return ok();
}

static Hash hash_plan(const Plan *plan) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *profile = json_new_object(arena);
    json_set(profile, "arguments", json_new_texts(arena, texts_of(bwrap_arguments)));
    json_set(profile, "executables", json_new_texts(arena, plan->executables));
    json_set_hash(profile, "image", plan->image);
    json_set(profile, "limits", shape_encode(arena, &limits_shape, &plan->limits));
    json_set_bool(profile, "linked", plan->linked);
    json_set_text(profile, "mode", sandbox_mode_names[plan->mode]);
    Json *mounts = json_set_object(profile, "mounts");
    for (size_t i = 0; i < GRAFT_COUNT; i++)
        json_set_text(mounts, slot_grafts[i].place, slot_grafts[i].read_only ? "read-only" : "writable");
    json_set(profile, "runtimePaths", json_new_texts(arena, plan->runtime_paths));
    json_set(profile, "serverWrites", plan->server ? json_new_texts(arena, plan->writable) : NULL);
    json_set_text(profile, "view", plan->view == VIEW_SHARED ? NULL : workspace_view_names[plan->view]);
    return hash_of(json_compact(arena, profile));
}

Result plan_make(Arena *arena, const Grant *grant, Plan *plan) {
    *plan = (Plan){.mode = grant->mode,
                   .image = grant->image,
                   .limits = grant->limits,
                   .linked = grant->network != NETWORK_OFF,
                   .view = view_of_grant(grant)};
    if (grant->mode > SANDBOX_DANGER_FULL_ACCESS)
        return fail(REASON_GRANT_INVALID, "%s is not a file mode.", sandbox_mode_names[grant->mode]);
    if (grant->mode == SANDBOX_DANGER_FULL_ACCESS && grant->environment != ENVIRONMENT_DEVELOPMENT)
        return fail(REASON_GRANT_INVALID, "danger-full-access is for development only.");
    if (grant->environment == ENVIRONMENT_PRODUCTION && !hash_present(grant->image))
        return fail(REASON_GRANT_INVALID, "A production sandbox needs an image.");
    if (hash_present(grant->image) && grant->runtime_paths.count > 0)
        return fail(REASON_GRANT_INVALID, "An image is the whole root; it takes no runtimePaths.");
    TRY(plan_runtime_paths(arena, grant->runtime_paths, &plan->runtime_paths));
    plan->executables = sorted_union(arena, grant->allowed_executables, grant->helper_executables);
    if (grant->session && session_rules[grant->session->kind].plan)
        TRY(session_rules[grant->session->kind].plan(arena, grant, plan));
    plan->hash = hash_plan(plan);
    return ok();
}

Plan plan_copy(Arena *arena, const Plan *plan) {
    Plan copy = *plan;
    copy.runtime_paths = texts_copy(arena, plan->runtime_paths);
    copy.executables = texts_copy(arena, plan->executables);
    copy.writable = texts_copy(arena, plan->writable);
    copy.limits.cpu_max = json_clone(arena, plan->limits.cpu_max);
    return copy;
}
