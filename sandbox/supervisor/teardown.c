/* The end of a slot: its processes, then its cgroups and mounts, then its files. */
#include "sandbox/supervisor/slot.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "sandbox/shell/content.h"
#include "sandbox/supervisor/child_task.h"

#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_PATIENCE_MS (30 * SECOND_MS)

/* Reaps the children in its process group that have ended, and tells whether another is left. While one is,
 * the group's number cannot have passed to a stranger. */
static bool group_lives(const Slot *slot) {
    for (siginfo_t ended = {0};
         slot->group && waitid(P_PGID, (id_t)slot->group, &ended, WEXITED | WNOHANG) == 0;)
        if (!ended.si_pid)
            return true;
    return false;
}

void slot_kill(Slot *slot) {
    slot->cleanup.cgroup_killed = true;
    child_stop(slot->host->loop, &slot->bwrap, SIGKILL, FOREVER);
    if (slot->shell >= 0)
        syscall(SYS_pidfd_send_signal, slot->shell, SIGKILL, NULL, 0);
    else if (group_lives(slot))
        kill(-slot->group, SIGKILL);
    cgroup_kill_held(&slot->cgroup);
}

/* A namespace's process 1 ends only after the kernel has reaped all the others. One that never became a ready
 * shell has no pidfd to wait on. */
static bool await_exit(const Slot *slot) {
    Loop *loop = slot->host->loop;
    if (slot->shell >= 0)
        return task_wait_fd(loop, slot->shell, READABLE, EXIT_PATIENCE_MS) && !group_lives(slot);
    for (int64_t give_up = monotonic_ms() + EXIT_PATIENCE_MS; group_lives(slot);
         signal_wait(loop, &(Signal){0}, 1))
        if (monotonic_ms() > give_up)
            return false;
    return true;
}

void slot_reap(Slot *slot) {
    bool reaped = await_exit(slot);
    if (!reaped) {
        slot_kill(slot);
        reaped = await_exit(slot);
    }
    slot->cleanup.process_tree_reaped = reaped;
    slot->group = 0;
}

/* What the child task is to collect and empty, and what it answers. */
typedef struct {
    const Slot *slot;
    bool collects[AREA_TMP + 1];
    const Harvest *harvest;
    int listing; /* the changes, as a delta */
    Collection collection;
    struct {
        Omissions omissions;
        Result overflow;
        bool emptied;
    } answer;
} Clearing;

static Result collect_area(Arena *arena, Clearing *clearing, WorkspaceArea area) {
    return clearing->collects[area] ? collect_volume(arena, &clearing->slot->volumes[area], area_names[area],
                                                     &clearing->collection)
                                    : ok();
}

/* All of the areas, or after a failure none. */
static Result collect_together(Arena *arena, Clearing *clearing, const WorkspaceArea *areas, size_t count) {
    Collection *collection = &clearing->collection;
    size_t changes = collection->changes.count;
    uint32_t omissions = collection->omissions.count;
    off_t packed = lseek(collection->pack, 0, SEEK_CUR);
    Result collected = ok();
    for (size_t i = 0; i < count && succeeded(collected); i++)
        collected = collect_area(arena, clearing, areas[i]);
    if (succeeded(collected))
        return ok();
    collection->changes.count = changes;
    collection->omissions.count = omissions;
    if (ftruncate(collection->pack, packed) < 0 || lseek(collection->pack, packed, SEEK_SET) < 0)
        return fail_errno("packing");
    return collected;
}

/* Unfinished files come last, as they do in the pack. */
static Result collect_all(Clearing *clearing) {
    AUTO_ARENA Arena *arena = arena_new();
    Collection *collection = &clearing->collection;
    Result collected = collect_together(arena, clearing, (WorkspaceArea[]){AREA_LOGS}, 1);
    if (succeeded(collected) && !clearing->harvest->stopped)
        collected = collect_together(arena, clearing, (WorkspaceArea[]){AREA_OUTPUT, AREA_STATE}, 2);
    if (collected.reason == REASON_QUOTA_EXCEEDED && collection->overflowed && clearing->harvest->of_program)
        clearing->answer.overflow = collected;
    else
        TRY(collected);
    collection->salvages = clearing->harvest->stopped || collection->overflowed;
    if (collection->salvages)
        TRY(collect_area(arena, clearing, AREA_OUTPUT));
    clearing->answer.omissions = collection->omissions;
    return content_write(clearing->listing, workspace_delta_write(arena, collection->changes));
}

static Result clear(void *context) {
    Clearing *clearing = context;
    Result collected = clearing->listing >= 0 ? collect_all(clearing) : ok();
    clearing->answer.emptied = true;
    for (WorkspaceArea area = AREA_INPUT; area <= AREA_TMP; area++)
        if (failed(volume_empty(&clearing->slot->volumes[area])))
            clearing->answer.emptied = false;
    return collected;
}

static bool needs_child_task(const Slot *slot, const Harvest *harvest, Clearing *clearing) {
    bool needed = slot->folder >= 0 && place_is_heavy(slot->folder);
    for (WorkspaceArea area = AREA_INPUT; area <= AREA_TMP; area++) {
        const Volume *volume = &slot->volumes[area];
        if (!volume_written(volume))
            continue;
        clearing->collects[area] = harvest && area < AREA_TMP && harvest->areas[area];
        needed |= clearing->collects[area] || volume->project || place_is_heavy(volume->base);
    }
    return needed;
}

static Result open_harvest(Host *host, Harvest *harvest, Clearing *clearing) {
    if (!clearing->collects[AREA_OUTPUT] && !clearing->collects[AREA_LOGS] && !clearing->collects[AREA_STATE])
        return ok();
    TRY(host_scratch_file(host, &harvest->pack));
    clearing->collection.before = harvest->tree ? harvest->tree->workspace : NULL;
    clearing->collection.pack = harvest->pack;
    clearing->harvest = harvest;
    return content_in_memory(NULL, 0, &clearing->listing);
}

static Result start_clearing(Clearing *clearing, ChildTask *task) {
    const Slot *slot = clearing->slot;
    ChildTaskPlan plan = {.function = clear,
                          .context = clearing,
                          .uid = slot->user->uid,
                          .fds = {slot->folder, clearing->listing, clearing->collection.pack},
                          .answer = &clearing->answer,
                          .answer_size = sizeof clearing->answer};
    size_t count = 3;
    for (WorkspaceArea area = AREA_INPUT; area <= AREA_TMP; area++) {
        const Volume *volume = &slot->volumes[area];
        const int fds[] = {volume->base, volume->upper, volume->visible, volume->lower, volume->root};
        for (size_t i = 0; i < COUNT(fds); i++)
            plan.fds[count++] = fds[i];
    }
    return child_task_start(&plan, task);
}

static Result read_harvest(const Clearing *clearing, Harvest *harvest) {
    off_t size = lseek(clearing->listing, 0, SEEK_END);
    if (size < 0 || (size_t)size > WORKSPACE_DELTA_BYTES_MAX)
        return fail(REASON_QUOTA_EXCEEDED, "The op changed too many files.");
    Bytes listing;
    TRY(content_read(harvest->arena, clearing->listing, 0, (size_t)size, &listing));
    harvest->omissions = clearing->answer.omissions;
    const Result *overflow = &clearing->answer.overflow;
    if (overflow->reason == REASON_QUOTA_EXCEEDED) {
        harvest->overflow =
            fail(REASON_QUOTA_EXCEEDED, "%.*s", (int)sizeof overflow->message, overflow->message);
        harvest->stopped = true;
    }
    WorkspaceDelta all;
    TRY(workspace_delta_read(harvest->arena, listing, &all));
    harvest->changes = all;
    for (size_t i = 0; harvest->stopped && i < all.count; i++)
        if (workspace_area(all.items[i].path) == AREA_OUTPUT)
            PUSH(harvest->arena, &harvest->unfinished, all.items[i]);
    harvest->changes.count -= harvest->unfinished.count;
    return ok();
}

/* The volumes are unmounted first and live on in their descriptors. The task ends up holding the last of
 * those, so the time it takes to free a full tmpfs is not the supervisor's. */
Result slot_tear_down(Slot *slot, Harvest *harvest) {
    Host *host = slot->host;
    Cleanup *cleanup = &slot->cleanup;
    Cleanup of_egress = {0};
    cgroup_remove(host->loop, &slot->cgroup, cleanup);
    cgroup_remove(host->loop, &slot->egress_cgroup, &of_egress);
    cleanup->cgroup_removed &= of_egress.cgroup_removed;
    /* The sandbox's own copies of the mounts go only with its last process. */
    cleanup->workspace_torn_down = mount_remove(slot->path) && cleanup->process_tree_reaped;

    Clearing clearing = {.slot = slot, .listing = -1, .collection.pack = -1};
    ChildTask task = {0};
    Result harvested = ok(), cleared = ok();
    bool needed = needs_child_task(slot, cleanup->process_tree_reaped ? harvest : NULL, &clearing);
    if (needed && harvest)
        harvested = open_harvest(host, harvest, &clearing);
    if (needed)
        cleared = start_clearing(&clearing, &task);
    fd_close(&slot->folder);
    for (WorkspaceArea area = AREA_INPUT; area <= AREA_TMP; area++)
        volume_close(&slot->volumes[area]);
    if (needed && succeeded(cleared))
        cleared = child_task_wait(host->loop, &task);
    if (needed && !clearing.answer.emptied && host->quotas)
        cleanup->workspace_torn_down = false;

    cleanup->quota_released = true;
    for (WorkspaceArea area = AREA_INPUT; area <= AREA_TMP; area++)
        volume_release(host, &slot->volumes[area], cleanup);

    AUTO_CLOSE int listing = clearing.listing;
    TRY(harvested);
    TRY(cleared);
    return harvest && listing >= 0 ? read_harvest(&clearing, harvest) : ok();
}

void slot_discard(Slot *slot) {
    slot_kill(slot);
    slot_reap(slot);
    link_close(&slot->link, slot->arena, &(Violations){0});
    ignore(slot_tear_down(slot, NULL));
    slot_free(slot);
}

void slot_free(Slot *slot) {
    if (!cleanup_complete(slot->cleanup))
        log_error("%s was not wholly cleaned up; its uid is not used again until a restart.",
                  path_base(slot->path));
    else if (slot->user)
        slot->user->taken = false;
    fd_close(&slot->shell);
    fd_close(&slot->control);
    fd_close(&slot->outputs[0]);
    fd_close(&slot->outputs[1]);
    arena_free(slot->arena);
}
