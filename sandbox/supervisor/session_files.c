#include "sandbox/supervisor/session_files.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "sandbox/shell/content.h"
#include "sandbox/supervisor/child_task.h"
#include "sandbox/supervisor/exchange.h"
#include "sandbox/supervisor/freezer.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#define BLOCK_BYTES (4 * KIB)
#define TOLD_MAX 1024

typedef struct {
    Room limit;   /* what one op may write */
    Room kept;    /* what the volume holds of the workspace, which does not count against that */
    Room allowed; /* in all, as last set */
    Map *written; /* see Recollection */
} Area;

struct SessionFiles {
    Slot *slot;
    WorkspaceCache *cache;
    Snapshot lower; /* held, so that it does not change beneath the overlays */
    Freezer freezer;
    bool dead;   /* no process is left */
    bool broken; /* an exchange failed half way, so nothing says what the session itself changed */

    Workspace *held; /* the last snapshot that it received, and what has been collected since */
    Area areas[AREA_TMP];
    int stat_cache;
    int closings;
    Map *told; /* the omissions that a step has reported */

    struct { /* the last step that received */
        Arena *arena;
        const char *id;
        bool alone;              /* the others are held, */
        OwnChanges aside;        /* and these are out of sight */
        bool collected;          /* then: */
        WorkspaceDelta replaced; /* what `held` had where the step changed it */
        Room rooms[AREA_TMP];
    } step;
};

static void hold_entries(SessionFiles *files, WorkspaceDelta entries) {
    for (size_t i = 0; i < entries.count; i++) {
        const WorkspaceEntry *entry = &entries.items[i];
        Map *written = files->areas[workspace_area(entry->path)].written;
        if (entry->deleted)
            map_remove(written, bytes_of(entry->path));
        else
            map_put(written, bytes_of(entry->path), files);
        workspace_put(files->held, entry);
    }
}

static Result allow_room(SessionFiles *files, WorkspaceArea area, Room extra) {
    Area *own = &files->areas[area];
    Room all = {own->limit.bytes + own->kept.bytes + extra.bytes,
                own->limit.files + own->kept.files + extra.files};
    if (all.bytes == own->allowed.bytes && all.files == own->allowed.files)
        return ok();
    own->allowed = all;
    return volume_resize(files->slot->host, &files->slot->volumes[area], all.bytes, all.files);
}

/* `plan` leaves its first descriptors free for the task's own. */
static Result run_as_sandbox(const SessionFiles *files, ChildTaskPlan plan) {
    size_t count = 4;
    plan.uid = files->slot->user->uid;
    plan.fds[count++] = files->freezer.proc;
    plan.fds[count++] = files->stat_cache;
    plan.fds[count++] = files->closings;
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++) {
        const Volume *volume = &files->slot->volumes[area];
        const int fds[] = {volume->root, volume->upper, volume->visible, volume->lower};
        for (size_t i = 0; i < COUNT(fds); i++)
            plan.fds[count++] = fds[i];
    }
    return child_task_run(files->slot->host->loop, &plan);
}

/* Scanning: what has the session changed in `held`? */

typedef struct {
    const SessionFiles *files;
    int pack;
    int listing, stray_listing, next_cache;
    struct {
        Omissions omissions;
        Room rooms[AREA_TMP];
    } answer;
    WorkspaceDelta changes;
    WorkspaceDelta with_strays; /* as an exchange takes them */
} Scan;

static bool may_have_changed(const SessionFiles *files, WorkspaceArea area) {
    return slot_programs_write(files->slot, area) &&
           (map_count(files->areas[area].written) > 0 || volume_written(&files->slot->volumes[area]));
}

static bool any_may_have_changed(const SessionFiles *files) {
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++)
        if (may_have_changed(files, area))
            return true;
    return false;
}

static Result scan_in_child(void *context) {
    Scan *scan = context;
    const SessionFiles *files = scan->files;
    AUTO_ARENA Arena *arena = arena_new();
    Recollection again = {.cache =
                              stat_cache_load(arena, files->stat_cache, !files->slot->host->quotas,
                                              files->closings, mapped_files(arena, files->freezer.proc))};
    Collection collection = {.before = files->held, .pack = scan->pack, .again = &again};
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++) {
        again.written = files->areas[area].written;
        again.room = (Room){0};
        if (may_have_changed(files, area))
            TRY(collect_volume(arena, &files->slot->volumes[area], area_names[area], &collection));
        scan->answer.rooms[area] = again.room;
    }
    scan->answer.omissions = collection.omissions;
    for (size_t i = 0; i < again.strays.count; i++)
        TRY(content_write(scan->stray_listing,
                          (Bytes){again.strays.items[i], strlen(again.strays.items[i]) + 1}));
    TRY(stat_cache_save(again.cache, scan->next_cache));
    return content_write(scan->listing, workspace_delta_write(arena, collection.changes));
}

static Result read_listing(Arena *arena, int listing, Bytes *bytes) {
    off_t size = lseek(listing, 0, SEEK_END);
    if (size < 0 || (size_t)size > WORKSPACE_DELTA_BYTES_MAX)
        return fail(REASON_QUOTA_EXCEEDED, "The session changed too many files.");
    return content_read(arena, listing, 0, (size_t)size, bytes);
}

static Result scan_files(Arena *arena, SessionFiles *files, int pack, Scan *scan) {
    *scan = (Scan){.files = files, .pack = pack};
    if (!any_may_have_changed(files))
        return ok();
    AUTO_CLOSE int listing = -1, strays = -1, cache = -1;
    TRY(content_in_memory(NULL, 0, &listing));
    TRY(content_in_memory(NULL, 0, &strays));
    TRY(content_in_memory(NULL, 0, &cache));
    *scan = (Scan){files, pack, listing, strays, cache};
    Result scanned = run_as_sandbox(files, (ChildTaskPlan){.function = scan_in_child,
                                                           .context = scan,
                                                           .fds = {pack, listing, strays, cache},
                                                           .answer = &scan->answer,
                                                           .answer_size = sizeof scan->answer});
    fd_close(&files->stat_cache); /* the task has used up the closings that it must be read with */
    TRY(scanned);
    files->stat_cache = fd_take(&cache);
    Bytes bytes;
    TRY(read_listing(arena, listing, &bytes));
    TRY(workspace_delta_read(arena, bytes, &scan->changes));
    TRY(read_listing(arena, strays, &bytes));
    scan->with_strays = scan->changes;
    for (Bytes path; bytes.size > 0 && bytes_split(&bytes, '\0', &path);)
        if (workspace_area(path.data) >= AREA_INPUT && workspace_area(path.data) < AREA_TMP)
            PUSH(arena, &scan->with_strays, (WorkspaceEntry){.path = path.data});
    return ok();
}

/* Exchanging. */

typedef struct {
    SessionFiles *files;
    const WorkspaceTree *tree;
    Exchange exchange;
    bool goes_out;  /* the exchange is carried out, */
    bool goes_back; /* and what it set aside is put back */
    int pack;
    Result packed;
    Omissions conflicts;
} Exchanging;

/* The sandbox's user may not read the tree, so the supervisor copies out what is needed. */
static void pack_contents(void *context) {
    Exchanging *exchanging = context;
    WorkspaceDelta contents = exchanging->exchange.contents;
    for (size_t i = 0; i < contents.count && succeeded(exchanging->packed); i++) {
        const WorkspaceEntry *file = &contents.items[i];
        AUTO_CLOSE int from =
            open_beneath(exchanging->tree->folder, file->path, O_RDONLY, 0, RESOLVE_NO_SYMLINKS);
        exchanging->packed = from < 0 ? fail_errno("%s", file->path)
                                      : content_copy(from, 0, file->size, exchanging->pack, NULL);
    }
}

static Result exchange_in_child(void *context) {
    Exchanging *exchanging = context;
    SessionFiles *files = exchanging->files;
    AUTO_ARENA Arena *arena = arena_new();
    if (exchanging->goes_out)
        TRY(exchange_carry_out(&exchanging->exchange, files->slot->volumes, files->held, exchanging->pack,
                               mapped_files(arena, files->freezer.proc)));
    return exchanging->goes_back
               ? exchange_put_back(exchanging->exchange.aside, files->slot->volumes, &exchanging->conflicts)
               : ok();
}

/* At most: each may also need the folders above it, or leave a whiteout. */
static void add_room_for(const WorkspaceEntry *entry, Room *rooms) {
    Room *room = &rooms[workspace_area(entry->path)];
    room->bytes += entry->size;
    for (const char *slash = entry->path; (slash = strchr(slash + 1, '/'));) {
        room->bytes += 2 * BLOCK_BYTES;
        room->files += 2;
    }
}

static void tell_conflicts(SandboxJob *job, const Omissions *conflicts) {
    for (size_t i = 0; i < conflicts->count && i < VIOLATIONS_MAX; i++) {
        const char *name = conflicts->items[i].path;
        const char *path = text_from(
            job->arena, utf8_repair(job->arena, (Bytes){name, strnlen(name, sizeof conflicts->items->path)}));
        job_add_violation(
            job, (Violation){VIOLATION_PATH, path, reason_name(REASON_WORKSPACE_CONFLICT),
                             text_format(job->arena,
                                         "Another op changed a file that the session had changed too. "
                                         "The session's version is now %s.",
                                         path)});
    }
}

/* The quota is lifted meanwhile, since the session may have filled its volumes. */
static Result run_exchange(SandboxJob *job, Exchanging *exchanging) {
    SessionFiles *files = exchanging->files;
    const Exchange *exchange = &exchanging->exchange;
    if (exchange->aside.count + exchange->removals.count + exchange->additions.count == 0)
        return ok();
    AUTO_CLOSE int pack = -1;
    if (exchange->contents.count > 0) {
        TRY(host_scratch_file(files->slot->host, &pack));
        exchanging->pack = pack;
        exchanging->packed = ok();
        exchanging->tree = job->snapshot.tree;
        task_aside(files->slot->host->loop, pack_contents, exchanging);
        TRY(exchanging->packed);
    }
    Room needed[AREA_TMP] = {0};
    for (size_t i = 0; i < exchange->aside.count; i++)
        add_room_for(&(WorkspaceEntry){.path = exchange->aside.items[i].entry.path}, needed);
    for (size_t i = 0; i < exchange->removals.count; i++)
        add_room_for(&(WorkspaceEntry){.path = exchange->removals.items[i].path}, needed);
    for (size_t i = 0; i < exchange->additions.count; i++)
        add_room_for(&exchange->additions.items[i], needed);
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++)
        if (needed[area].files > 0)
            TRY(allow_room(files, area,
                           (Room){needed[area].bytes + files->slot->volumes[area].max_bytes,
                                  needed[area].files + files->slot->volumes[area].max_files}));

    files->broken = true;
    TRY(run_as_sandbox(files, (ChildTaskPlan){.function = exchange_in_child,
                                              .context = exchanging,
                                              .fds = {pack},
                                              .answer = &exchanging->conflicts,
                                              .answer_size = sizeof exchanging->conflicts}));
    files->broken = false;
    tell_conflicts(job, &exchanging->conflicts);
    for (size_t i = 0; i < exchange->additions.count; i++) {
        const WorkspaceEntry *entry = &exchange->additions.items[i];
        Room *kept = &files->areas[workspace_area(entry->path)].kept;
        kept->bytes += (entry->size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
        kept->files++;
    }
    return ok();
}

static Result restore_limits(SessionFiles *files) {
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++)
        TRY(allow_room(files, area, (Room){0}));
    return ok();
}

/* Receiving. */

/* Only when several ops have run since the last step are the two compared in full, and that is in memory. */
static WorkspaceDelta find_incoming(const SessionFiles *files, const SandboxJob *job) {
    const Grant *grant = &job->order.grant;
    const WorkspaceTree *tree = job->snapshot.tree;
    Hash hash = workspace_hash_of(files->held);
    WorkspaceDelta incoming = {0};
    if (hash_equal(hash, grant->workspace_hash))
        return incoming;
    if (hash_equal(hash, grant->base_hash))
        return job->order.delta;
    for (MapCursor at = {0}; map_next(workspace_entries(files->held), &at);)
        if (!tree || !map_get(workspace_entries(tree->workspace), at.key))
            PUSH(job->arena, &incoming,
                 (WorkspaceEntry){.path = text_from(job->arena, at.key), .deleted = true});
    for (MapCursor at = {0}; tree && map_next(workspace_entries(tree->workspace), &at);) {
        const WorkspaceEntry *entry = at.value, *old = map_get(workspace_entries(files->held), at.key);
        if (!old || !workspace_entries_equal(old, entry))
            PUSH(job->arena, &incoming, *entry);
    }
    return incoming;
}

void session_files_take_back(SessionFiles *files) {
    hold_entries(files, files->step.replaced);
    files->step.replaced = (WorkspaceDelta){0};
    files->step.collected = false;
}

/* Only what the gateway has merged makes room for more. */
static void begin_step(SessionFiles *files, const Grant *grant) {
    if (!text_equal(grant->session->merged_step, files->step.id))
        session_files_take_back(files);
    for (WorkspaceArea area = AREA_INPUT; files->step.collected && area < AREA_TMP; area++)
        if (slot_programs_write(files->slot, area))
            files->areas[area].kept = files->step.rooms[area];
    arena_free(files->step.arena);
    memset(&files->step, 0, sizeof files->step);
    files->step.arena = arena_new();
    files->step.id = text_copy(files->step.arena, grant->op_id);
}

static Result merge(SessionFiles *files, SandboxJob *job, WorkspaceDelta incoming) {
    AUTO_ARENA Arena *arena = arena_new();
    Scan own;
    TRY(scan_files(arena, files, -1, &own));
    Exchange exchange = exchange_plan_merge(arena, files->held, own.with_strays, incoming);
    TRY(run_exchange(job, &(Exchanging){files, .exchange = exchange, .goes_out = true, .goes_back = true}));
    hold_entries(files, incoming);
    if (!hash_equal(workspace_hash_of(files->held), job->order.grant.workspace_hash))
        return fail(REASON_HASH_MISMATCH, "The delta does not lead to the step's workspace.");
    return ok();
}

static Result leave_alone(SessionFiles *files, SandboxJob *job, pid_t spared) {
    Arena *arena = files->step.arena;
    Scan own;
    TRY(scan_files(arena, files, -1, &own));
    Exchange exchange = exchange_plan_undo(arena, files->held, own.with_strays);
    TRY(run_exchange(job, &(Exchanging){files, .exchange = exchange, .goes_out = true}));
    files->step.aside = exchange.aside;
    files->step.alone = true;
    return freezer_hold(&files->freezer, spared);
}

static Result receive(SessionFiles *files, SandboxJob *job, bool alone, pid_t spared) {
    begin_step(files, &job->order.grant);
    WorkspaceDelta incoming = find_incoming(files, job);
    bool freezes = !files->dead && (incoming.count > 0 || alone);
    Result received = freezes ? freezer_freeze(&files->freezer) : ok();
    if (succeeded(received) && incoming.count > 0)
        received = merge(files, job, incoming);
    if (succeeded(received) && alone)
        received = leave_alone(files, job, spared);
    if (succeeded(received))
        received = restore_limits(files);
    if (freezes && succeeded(received)) /* or they stay so until they are killed */
        freezer_thaw(&files->freezer);
    return blame_full_disk(in_context(received, "The session could not be given the workspace's changes"),
                           REASON_WORKER_LOST);
}

Result session_files_receive(SessionFiles *files, SandboxJob *job, pid_t spared) {
    if (files->broken)
        return fail(REASON_SESSION_CLOSED, "The session's files could not be kept in order.");
    return receive(files, job, job->order.grant.session->alone, spared);
}

/* Collecting. */

/* A socket in the workspace would otherwise be reported by every step. */
static void tell_omissions(SessionFiles *files, const Omissions *all, Omissions *told) {
    for (size_t i = 0; i < all->count && i < VIOLATIONS_MAX && told->count < VIOLATIONS_MAX; i++) {
        Bytes path = {all->items[i].path, strnlen(all->items[i].path, sizeof all->items->path)};
        if (map_count(files->told) >= TOLD_MAX || !map_put(files->told, path, files))
            told->items[told->count++] = all->items[i];
    }
}

static Result harvest(SessionFiles *files, SandboxJob *job) {
    AUTO_CLOSE int pack = -1;
    if (any_may_have_changed(files))
        TRY(host_scratch_file(files->slot->host, &pack));
    Scan scan;
    TRY(scan_files(job->arena, files, pack, &scan));
    for (size_t i = 0; i < scan.changes.count; i++) {
        const char *path = scan.changes.items[i].path;
        const WorkspaceEntry *old = workspace_find(files->held, path);
        PUSH(files->step.arena, &files->step.replaced,
             entry_copy(files->step.arena, old ? *old : (WorkspaceEntry){.path = path, .deleted = true}));
    }
    hold_entries(files, scan.changes);
    files->step.collected = true;
    memcpy(files->step.rooms, scan.answer.rooms, sizeof files->step.rooms);
    tell_omissions(files, &scan.answer.omissions, &job->harvest.omissions);
    job->harvest.changes = scan.changes;
    if (scan.changes.count > 0)
        job->harvest.pack = fd_take(&pack);
    return ok();
}

/* After the step's harvest. If that failed, any path may have been changed. */
static Result put_back(SessionFiles *files, SandboxJob *job) {
    AUTO_ARENA Arena *arena = arena_new();
    Map *changed = map_new_in(arena);
    for (size_t i = 0; i < files->step.replaced.count; i++)
        if (!workspace_entries_alike(&files->step.replaced.items[i], &job->harvest.changes.items[i]))
            map_put(changed, bytes_of(files->step.replaced.items[i].path), changed);
    OwnChanges aside = files->step.aside;
    for (size_t i = 0; i < aside.count; i++)
        aside.items[i].contested =
            !files->step.collected || map_get(changed, bytes_of(aside.items[i].entry.path));
    files->step.aside = (OwnChanges){0};
    TRY(run_exchange(job, &(Exchanging){files, .exchange.aside = aside, .goes_back = true}));
    return restore_limits(files);
}

static Result collect_frozen(SessionFiles *files, SandboxJob *job, bool ends_started) {
    Result harvested = harvest(files, job);
    if (!files->step.alone)
        return harvested;
    files->step.alone = false;
    if (!files->dead)
        TRY(freezer_release(&files->freezer, ends_started));
    TRY(put_back(files, job));
    return harvested;
}

static Result explain(Result collected) {
    return blame_full_disk(in_context(collected, "The session's changes were not collected"),
                           REASON_WORKER_LOST);
}

/* Whether `held` is this step's snapshot, against which the gateway will merge. */
static bool has_received(const SessionFiles *files, const SandboxJob *job) {
    return text_equal(files->step.id, job->order.grant.op_id) &&
           hash_equal(workspace_hash_of(files->held), job->order.grant.workspace_hash);
}

Result session_files_collect(SessionFiles *files, SandboxJob *job, bool ends_started) {
    if (!text_equal(files->step.id, job->order.grant.op_id))
        begin_step(files, &job->order.grant);
    if (files->broken || !has_received(files, job))
        return ok();
    if (!files->step.alone && !any_may_have_changed(files))
        return explain(harvest(files, job));
    Result collected = freezer_freeze(&files->freezer);
    if (succeeded(collected))
        collected = collect_frozen(files, job, ends_started);
    files->broken |= files->step.alone;
    freezer_thaw(&files->freezer);
    return explain(collected);
}

Result session_files_close(SessionFiles *files, SandboxJob *job) {
    files->dead = true;
    files->broken |= !files->slot->cleanup.process_tree_reaped;
    if (files->step.alone &&
        !files->broken) { /* the others' changes come back, and are collected with the step's */
        ignore(collect_frozen(files, job, false));
        session_files_take_back(files);
        job->harvest.changes = (WorkspaceDelta){0};
        fd_close(&job->harvest.pack);
    }
    if (files->broken)
        return explain(fail(REASON_SESSION_CLOSED, "its files were left in an unknown state."));
    if (job->snapshot.run && !has_received(files, job))
        TRY(receive(files, job, false, 0));
    return explain(harvest(files, job));
}

/* Opening and freeing. */

Result session_files_open(SandboxJob *job, SessionFiles **opened) {
    Slot *slot = job->slot;
    const WorkspaceTree *tree = slot->host->overlays ? job->snapshot.tree : NULL;
    SessionFiles *files = *opened = allocate(sizeof *files);
    *files = (SessionFiles){.slot = slot,
                            .cache = &job->supervisor->workspaces,
                            .lower = tree ? workspace_cache_hold(&job->snapshot) : (Snapshot){0},
                            .broken = true,
                            .held = tree ? workspace_copy(tree->workspace) : workspace_new(),
                            .stat_cache = -1,
                            .closings = -1,
                            .told = map_new(),
                            .step.arena = arena_new()};
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++)
        files->areas[area].written = map_new();
    TRY(freezer_open(slot, &files->freezer));
    if (!slot->host->quotas && (files->closings = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) < 0)
        log_warning(
            "Each step of a session will read all that it has written; raise fs.inotify.max_user_instances.");
    TRY(slot_mount_lasting(slot, tree));
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++)
        files->areas[area].limit = (Room){slot->volumes[area].max_bytes, slot->volumes[area].max_files};
    files->broken = false;
    return ok();
}

static void close_descriptor(void *fd) {
    fd_close(fd);
}

void session_files_free(SessionFiles *files) {
    if (!files)
        return;
    task_aside(files->cache->host->loop, close_descriptor, &files->closings); /* the kernel takes its time */
    fd_close(&files->stat_cache);
    freezer_close(&files->freezer);
    workspace_cache_leave(files->cache, &files->lower);
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++)
        map_free(files->areas[area].written);
    map_free(files->told);
    workspace_free(files->held);
    arena_free(files->step.arena);
    free(files);
}
