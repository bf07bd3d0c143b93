#include "sandbox/supervisor/session_files.h"

#include "lib/base/file.h"
#include "sandbox/supervisor/exchange_task.h"
#include "sandbox/supervisor/freezer.h"
#include "sandbox/supervisor/scanner.h"

#include <stdlib.h>
#include <string.h>

#define TOLD_MAX 1024

struct SessionFiles {
    Slot *slot;
    WorkspaceCache *cache;
    Snapshot lower;  /* held, so that it does not change beneath the overlays */
    Snapshot missed; /* of the last step, if that ended before it received */
    Freezer freezer;
    Scanner scanner;
    Allowance allowance;
    bool has_folders; /* a server's, which are mounted once it has received */
    bool dead;        /* no process is left */
    bool broken;      /* an exchange failed half way, so nothing says what the session itself changed */

    Workspace *held; /* the last snapshot that it received, and what has been collected since */
    Map *told;       /* the omissions that a step has reported */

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
        scanner_note(&files->scanner, &entries.items[i]);
        workspace_put(files->held, &entries.items[i]);
    }
}

static Result run_exchange(SessionFiles *files, SandboxJob *job, ExchangeTask task) {
    task.held = files->held;
    task.proc = files->freezer.proc;
    return exchange_task_run(job, &files->allowance, task, &files->broken);
}

/* Receiving. */

static WorkspaceDelta compare_with_snapshot(const SessionFiles *files, const SandboxJob *job) {
    const WorkspaceTree *tree = job->snapshot.tree;
    WorkspaceDelta incoming = {0};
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

/* Only when several ops have run since the last step are the two compared in full, and that is in memory. */
static WorkspaceDelta find_incoming(const SessionFiles *files, const SandboxJob *job) {
    const Grant *grant = &job->order.grant;
    Hash hash = workspace_hash_of(files->held);
    if (hash_equal(hash, grant->workspace_hash))
        return (WorkspaceDelta){0};
    return hash_equal(hash, grant->base_hash) ? job->order.delta : compare_with_snapshot(files, job);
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
    if (files->step.collected)
        allowance_note_merged(&files->allowance, files->step.rooms);
    workspace_cache_leave(files->cache, &files->missed);
    arena_free(files->step.arena);
    memset(&files->step, 0, sizeof files->step);
    files->step.arena = arena_new();
    files->step.id = text_copy(files->step.arena, grant->op_id);
}

static Result merge(SessionFiles *files, SandboxJob *job, WorkspaceDelta incoming) {
    AUTO_ARENA Arena *arena = arena_new();
    Scan scan;
    TRY(scanner_run(arena, &files->scanner, (ScanPlan){files->held, incoming}, &scan));
    Exchange exchange = exchange_plan_merge(arena, files->held, scan.own, incoming);
    TRY(run_exchange(files, job, (ExchangeTask){exchange, .goes_out = true, .goes_back = true}));
    hold_entries(files, incoming);
    return ok();
}

static Result leave_alone(SessionFiles *files, SandboxJob *job, pid_t spared) {
    Arena *arena = files->step.arena;
    Scan scan;
    TRY(scanner_run(arena, &files->scanner, (ScanPlan){files->held, .thorough = true}, &scan));
    Exchange exchange = exchange_plan_undo(arena, files->held, scan.own);
    TRY(run_exchange(files, job, (ExchangeTask){exchange, .goes_out = true}));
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
    if (succeeded(received) && !hash_equal(workspace_hash_of(files->held), job->order.grant.workspace_hash))
        received = fail(REASON_HASH_MISMATCH, "The delta does not lead to the step's workspace.");
    if (succeeded(received) && alone)
        received = leave_alone(files, job, spared);
    if (succeeded(received))
        received = allowance_enforce(&files->allowance);
    if (freezes && succeeded(received)) /* or they stay so until they are killed */
        freezer_thaw(&files->freezer);
    return blame_full_disk(in_context(received, "The session could not be given the workspace's changes"),
                           REASON_WORKER_LOST);
}

Result session_files_receive(SessionFiles *files, SandboxJob *job, pid_t spared) {
    if (files->broken || files->step.alone)
        return fail(REASON_SESSION_CLOSED, "The session's files could not be kept in order.");
    const SessionTerms *terms = job->order.grant.session;
    /* All the processes in a server's session are the server, which an approved call needs. */
    TRY(receive(files, job, terms->alone && !terms->server, spared));
    if (terms->server && !files->has_folders) {
        files->has_folders = true;
        return slot_mount_server_folders(files->slot);
    }
    return terms->opens && terms->agent ? slot_mount_home(files->slot) : ok();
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
    ScanPlan plan = {files->held, .packs = true, .thorough = files->dead && !files->slot->host->quotas,
                     .last = files->dead};
    Scan scan;
    TRY(scanner_run(job->arena, &files->scanner, plan, &scan));
    for (size_t i = 0; i < scan.changes.count; i++) {
        const char *path = scan.changes.items[i].path;
        const WorkspaceEntry *old = workspace_find(files->held, path);
        PUSH(files->step.arena, &files->step.replaced,
             entry_copy(files->step.arena, old ? *old : (WorkspaceEntry){.path = path, .deleted = true}));
    }
    hold_entries(files, scan.changes);
    files->step.collected = true;
    memcpy(files->step.rooms, scan.rooms, sizeof files->step.rooms);
    tell_omissions(files, &scan.omissions, &job->harvest.omissions);
    job->harvest.changes = scan.changes;
    if (scan.pack >= 0)
        job->harvest.pack = scan.pack;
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
    files->step.alone = false;
    Result back = run_exchange(files, job, (ExchangeTask){.exchange.aside = aside, .goes_back = true});
    files->broken |= failed(back);
    return back;
}

/* A failure leaves a session that cannot go on. */
static Result let_others_back(SessionFiles *files, SandboxJob *job, bool ends_started) {
    TRY(put_back(files, job));
    TRY(allowance_enforce(&files->allowance));
    return freezer_release(&files->freezer, ends_started);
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
    bool begun = text_equal(files->step.id, job->order.grant.op_id);
    if (files->broken || (files->step.alone && !begun))
        return ok();
    if (!begun)
        begin_step(files, &job->order.grant);
    if (!has_received(files, job)) {
        files->missed = workspace_cache_hold(&job->snapshot);
        return ok();
    }
    bool alone = files->step.alone;
    if (!alone && !scanner_has_work(&files->scanner)) {
        files->step.collected = true;
        return ok();
    }
    Result frozen = freezer_freeze(&files->freezer);
    Result collected = failed(frozen) ? frozen : harvest(files, job);
    Result back = !alone ? ok() : failed(frozen) ? frozen : let_others_back(files, job, ends_started);
    if (failed(back)) /* or the others would stay frozen; the closing collects what they changed */
        slot_kill(files->slot);
    freezer_thaw(&files->freezer);
    return explain(failed(back) ? back : collected);
}

/* The gateway merges an unasked closing against the last step's snapshot. */
static Result catch_up(SessionFiles *files, SandboxJob *job) {
    job->snapshot = files->missed;
    Result merged = merge(files, job, compare_with_snapshot(files, job));
    job->snapshot = (Snapshot){0};
    return merged;
}

Result session_files_close(SessionFiles *files, SandboxJob *job) {
    files->dead = true;
    files->broken |= !files->slot->cleanup.process_tree_reaped;
    /* The others' changes come back, and are collected with the step's. */
    if (files->step.alone && !files->broken) {
        ignore(harvest(files, job));
        ignore(put_back(files, job));
        session_files_take_back(files);
        job->harvest.changes = (WorkspaceDelta){0};
        fd_close(&job->harvest.pack);
    }
    if (files->broken)
        return explain(fail(REASON_SESSION_CLOSED, "its files were left in an unknown state."));
    if (job->snapshot.run && !has_received(files, job))
        TRY(receive(files, job, false, 0));
    if (!job->snapshot.run && files->missed.run)
        TRY(explain(catch_up(files, job)));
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
                            .told = map_new(),
                            .step.arena = arena_new()};
    Result opened_proc = freezer_open(slot, &files->freezer);
    scanner_open(slot, files->freezer.proc, &files->scanner);
    TRY(opened_proc);
    TRY(slot_mount_lasting(slot, tree));
    files->allowance = allowance_new(slot);
    files->broken = false;
    return ok();
}

void session_files_free(SessionFiles *files) {
    if (!files)
        return;
    scanner_close(&files->scanner);
    freezer_close(&files->freezer);
    workspace_cache_leave(files->cache, &files->lower);
    workspace_cache_leave(files->cache, &files->missed);
    map_free(files->told);
    workspace_free(files->held);
    arena_free(files->step.arena);
    free(files);
}
