/* Giving a started slot what its op needs: a link, and the run's files. */
#include "sandbox/supervisor/slot.h"

#include "lib/base/file.h"
#include "lib/wire/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define EGRESS_MEMORY_BYTES (512 * MIB)

const char *slot_area_path(const Slot *slot, WorkspaceArea area) {
    return text_format(slot->arena, "%s/workspace/%s", slot->path, area_names[area]);
}

bool slot_alive(const Slot *slot) {
    struct pollfd ends[] = {{.fd = slot->shell, .events = POLLIN},
                            {.fd = slot->control, .events = POLLIN},
                            {.fd = slot->link.links ? slot->link.egress.pidfd : -1, .events = POLLIN}};
    return poll(ends, COUNT(ends), 0) == 0;
}

bool slot_running(const Slot *slot) {
    return poll(&(struct pollfd){.fd = slot->shell, .events = POLLIN}, 1, 0) == 0;
}

/* The op's own group would let a program that is near its limits starve or kill its link. */
static Result make_egress_cgroup(Slot *slot) {
    if (slot->egress_cgroup.hierarchy)
        return ok();
    Limits limits = slot->plan->limits;
    limits.pids_max = LINK_CONNECTIONS_MAX; /* a thread for each name that is being resolved */
    limits.memory_max_bytes = EGRESS_MEMORY_BYTES;
    const char *name = text_format(slot->arena, "%s-egress", slot->cgroup.name);
    Result made = cgroup_make(&slot->host->hierarchy, name, &limits, &slot->egress_cgroup);
    if (failed(made)) {
        cgroup_remove(slot->host->loop, &slot->egress_cgroup, &(Cleanup){0});
        slot->egress_cgroup = (Cgroup){0};
    }
    return made;
}

Result slot_link(Slot *slot, Links *links) {
    if (slot->link.links)
        return ok();
    AUTO_CLOSE int namespace =
        open(text_format(slot->arena, "/proc/%d/ns/net", slot->shell_pid), O_RDONLY | O_CLOEXEC);
    /* Only a shell that is still alive proves that the number was its own. */
    if (namespace < 0 || !slot_alive(slot))
        return fail(REASON_SANDBOX_UNAVAILABLE, "The sandbox ended before it had its link.");
    TRY(make_egress_cgroup(slot));
    ChildPlan egress = {.change_user = geteuid() == 0,
                        .uid = slot->user->uid,
                        .gid = slot->user->uid,
                        .cgroup = cgroup_birthplace(&slot->egress_cgroup),
                        .prepare = cgroup_join,
                        .context = &slot->egress_cgroup};
    return link_open(links, namespace, egress, &slot->link);
}

static Result mount_area(Slot *slot, const WorkspaceTree *tree, WorkspaceArea area, bool writable) {
    Volume *volume = &slot->volumes[area];
    if (!tree || !tree->occupied[area])
        return volume->path && !writable ? mount_bind(AT_FDCWD, STAGE_EMPTY, volume->path, (BindOptions){0})
                                         : ok();
    if (!volume->path || !writable)
        return mount_bind(tree->folder, area_names[area], slot_area_path(slot, area), slot->user->view);
    if (!slot->host->overlays)
        return volume_fill(slot->host, volume, tree, area);
    const char *lower = path_join(slot->arena, slot->path, area_names[area]);
    TRY(folder_make_owned(AT_FDCWD, lower, geteuid()));
    TRY(mount_bind(tree->folder, area_names[area], lower, slot->user->view));
    return volume_overlay(slot->host, volume, lower, slot->user->uid);
}

Result slot_mount_workspace(Slot *slot, const WorkspaceTree *tree, OpWorkspaceRule rule) {
    bool writes = rule == FILES_WRITE_ONE || rule == FILES_BY_MODE;
    bool writes_output =
        rule == FILES_WRITE_ONE || (writes && mode_lets_programs_write_output(slot->plan->mode));
    TRY(mount_area(slot, tree, AREA_INPUT, false));
    TRY(mount_area(slot, tree, AREA_OUTPUT, writes_output));
    TRY(mount_area(slot, tree, AREA_STATE, writes_output));
    return mount_area(slot, tree, AREA_LOGS, writes);
}

bool slot_programs_write(const Slot *slot, WorkspaceArea area) {
    if (slot->plan->view == VIEW_HOME)
        return false;
    if (slot->plan->server)
        return texts_contain(slot->plan->writable, area_names[area]);
    return area == AREA_LOGS || (area != AREA_INPUT && mode_lets_programs_write_output(slot->plan->mode));
}

bool slot_programs_change(const Slot *slot, WorkspaceArea area) {
    for (size_t i = 0; i < slot->plan->writable.count; i++)
        if (workspace_area(slot->plan->writable.items[i]) == area)
            return true;
    return slot_programs_write(slot, area) || (area == AREA_STATE && slot->plan->view != VIEW_SHARED);
}

Result slot_mount_lasting(Slot *slot, const WorkspaceTree *tree) {
    const Limits *limits = &slot->plan->limits;
    const char *lower = path_join(slot->arena, slot->path, "lower");
    bool overlays = tree && slot->host->overlays;
    if (overlays) {
        TRY(folder_make_owned(AT_FDCWD, lower, geteuid()));
        TRY(mount_bind(tree->folder, "", lower, slot->user->view));
    }
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++) {
        Volume *volume = &slot->volumes[area];
        if (!volume->path) {
            *volume = (Volume){.path = slot_area_path(slot, area),
                               .max_bytes = limits->workspace_output_max_bytes,
                               .max_files = limits->workspace_files_max};
            TRY(volume_mount(slot->arena, slot->host, volume, slot->user->uid, area));
        }
        TRY(volume_make_lasting(slot->host, volume, area, overlays && tree->occupied[area] ? lower : NULL,
                                slot->user->uid, slot_programs_write(slot, area)));
    }
    return ok();
}

/* Makes one folder of a read-only area writable. */
static Result open_folder(const Slot *slot, const char *path) {
    const Volume *volume = &slot->volumes[workspace_area(path)];
    AUTO_CLOSE int folder = open_beneath(volume->root, path, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
    if (folder < 0)
        return fail_errno("opening %s", path);
    return mount_bind(folder, "", path_join(slot->arena, volume->path, strchr(path, '/') + 1),
                      (BindOptions){.writable = true, .dates_reads = !volume->project});
}

Result slot_mount_server_folders(const Slot *slot) {
    for (size_t i = 0; i < slot->plan->writable.count; i++)
        if (strchr(slot->plan->writable.items[i], '/'))
            TRY(open_folder(slot, slot->plan->writable.items[i]));
    return ok();
}

Result slot_mount_home(const Slot *slot) {
    const Volume *state = &slot->volumes[AREA_STATE];
    Result made = folder_make_owned(state->root, AGENT_HOME, slot->user->uid);
    if (failed(made) && made.error != EEXIST)
        return made;
    return open_folder(slot, AGENT_HOME);
}

Result slot_run_task(const Slot *slot, ChildTaskPlan plan) {
    size_t unused = CHILD_TASK_FDS_MAX;
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++) {
        const Volume *volume = &slot->volumes[area];
        const int fds[] = {volume->root, volume->upper, volume->visible, volume->lower};
        for (size_t i = 0; i < COUNT(fds); i++)
            plan.fds[--unused] = fds[i];
    }
    plan.uid = slot->user->uid;
    return child_task_run(slot->host->loop, &plan);
}

void slot_unstage(Slot *slot) {
    if (succeeded(mount_make_private(slot->path))) /* or the sandbox would lose them too */
        mount_remove(slot->path);
}

const char *slot_full_place(const Slot *slot) {
    for (WorkspaceArea area = AREA_OUTPUT; area <= AREA_TMP; area++)
        if (slot->volumes[area].path && place_is_full(slot->volumes[area].base))
            return text_format(slot->arena, "%s/", area_names[area]);
    return place_is_full(slot->folder) ? "/tmp, /dev/shm and the home folder" : NULL;
}
