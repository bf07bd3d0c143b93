#include "lib/base/clock.h"
#include "runner/outputs.h"
#include "runner/uploads.h"
#include "runner/workdir/changeset.h"
#include "runner/workdir/lease.h"
#include "runner/workdir/sync.h"

#include <string.h>

typedef struct {
    Workdir *workdir;
    Arena *arena;
    ChangeSet set;
    Map *planned; /* the last item of each path */
    Map *leaving; /* the files that the agent removed, by content */
    size_t narrowed;
} Pull;

/* What the agent wrote under a name that is not shared stays in the workspace. A repository or a folder of
 * packages is expected to, so the op's removals go on unless their content went there. */
static void withhold(Pull *pull, const Tracked *tracked, FilterVerdict verdict) {
    Workdir *workdir = pull->workdir;
    if (tracked->told || !tracked->remote.present || tracked->remote.kind == ENTRY_FOLDER)
        return;
    changeset_strand(&pull->set, tracked->remote.hash);
    bool expected = verdict == FILTER_BULK || verdict == FILTER_TOOLING;
    pull->set.incomplete |= !expected;
    const char *part = filter_withheld_part(pull->arena, &workdir->filter, tracked->path);
    const char *key = text_format(pull->arena, "/%s", part);
    /* Python writes these by itself, and nobody misses them. */
    if (!text_equal(path_base(part), "__pycache__") &&
        !map_put(expected ? workdir->announced : pull->planned, bytes_of(key), workdir))
        workdir_note_failure(workdir, part, "to",
                             fail(REASON_PATH_NOT_WRITABLE, "files of that name are not shared"));
}

/* A database is one thing with its companions, so a change to any of them counts. */
static bool person_changed_family(Pull *pull, const Tracked *tracked) {
    if (!version_alike(&tracked->local, &tracked->agreed_local))
        return true;
    AUTO_ARENA Arena *arena = arena_new();
    const char *head = family_head(arena, tracked->path);
    for (size_t i = 0;
         i < FAMILY_SIZE && tracked->remote.kind == ENTRY_FILE && tracked->local.kind == ENTRY_FILE; i++) {
        const Tracked *kin = map_get(pull->workdir->tracker.all, bytes_of(family_member(arena, head, i)));
        if (kin && version_is(&kin->local, ENTRY_FILE) && !version_alike(&kin->local, &kin->agreed_local) &&
            !version_alike(&kin->local, &kin->remote))
            return true;
    }
    return false;
}

static ChangeItem *item_add(Pull *pull, Tracked *tracked, FileVersion after) {
    const Tracked *moved = after.present ? map_get(pull->leaving, hash_bytes(&after.hash)) : NULL;
    if (after.present)
        after.mode =
            version_mode_allowed(&after, moved && !tracked->local.present ? &moved->local : &tracked->local);
    if (moved && after.kind == ENTRY_FILE)
        after.mode = version_mode_allowed(&after, &moved->local);
    if (after.present) /* or the next look could not tell it from one that is gone */
        after.mode |= after.kind == ENTRY_FOLDER ? S_IRUSR | S_IXUSR : S_IRUSR;
    bool widened = version_is(&tracked->local, after.kind) && after.present &&
                   tracked->remote.mode & ~tracked->agreed_remote.mode & ~after.mode;
    if (widened && !tracked->told && pull->narrowed++ == 0)
        workdir_note(
            pull->workdir,
            "Permissions are never widened in the person's folder, so output/%s has mode %04o there.",
            tracked->path, (unsigned)after.mode);
    ChangeItem *item = changeset_add(&pull->set, tracked->path, tracked->local, after, tracked);
    item->stamp = tracked->stamp;
    map_put(pull->planned, bytes_of(tracked->path), item);
    return item;
}

static void plan(Pull *pull, Tracked *tracked) {
    Tracker *tracker = &pull->workdir->tracker;
    /* A session's version of a file that the person changed too. Its writer may not have finished. */
    if (version_is(&tracked->remote, ENTRY_FILE) &&
        filter_shares_conflict_copy(&pull->workdir->filter, tracked->path))
        tracked->shared = true;
    FilterVerdict verdict =
        tracked->shared ? FILTER_SHARED : filter_judge(&pull->workdir->filter, tracked->path);
    bool same_content = version_alike(&tracked->local, &tracked->remote);
    if (version_equal(&tracked->local, &tracked->remote)) {
        tracked_agree(tracker, tracked);
    } else if (verdict != FILTER_SHARED && !tracked->agreed_local.present) {
        withhold(pull, tracked, verdict);
    } else if (verdict != FILTER_SHARED || /* it was shared under other flags */
               (same_content ? tracked_changed_by_person(tracked)
                             : version_alike(&tracked->remote, &tracked->agreed_remote))) {
        tracked_person_wins(tracker, tracked);
    } else {
        ChangeItem *item = item_add(pull, tracked, tracked->remote);
        if (!same_content && person_changed_family(pull, tracked))
            changeset_refuse(&pull->set, item, fail(REASON_CONFLICT, "the person changed it too"));
    }
}

/* A workspace need not list the folders above a file. Undo has to know of those that are made for it. */
static void folders_plan(Pull *pull, const char *path) {
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        Bytes name = {path, (size_t)(slash - path)};
        const Tracked *known = map_get(pull->workdir->tracker.all, name);
        ChangeItem *item = map_get(pull->planned, name);
        bool gives_way = item && !item->change.after.present && !item->refusal;
        if (!gives_way && (item || (known && known->local.present)))
            continue;
        Tracked *folder = tracker_get(&pull->workdir->tracker, text_from(pull->arena, name));
        FileVersion made = version_is(&folder->remote, ENTRY_FOLDER)
                               ? folder->remote
                               : (FileVersion){true, ENTRY_FOLDER, .mode = WORKSPACE_MODE_FOLDER};
        made.mode = version_mode_allowed(&made, &(FileVersion){0});
        made.modified_ns = wall_ns();
        if (gives_way && item->change.before.kind == ENTRY_FOLDER) /* only its entry is gone */
            item->change.after = item->change.before;
        else
            map_put(pull->planned, name,
                    changeset_add(&pull->set, folder->path, (FileVersion){0}, made, folder));
    }
}

static Result fetch(Pull *pull, ChangeItem *item, const OutputContent *content) {
    const Tracked *tracked = item->owner;
    AUTO_CLOSE int fd = -1;
    TRY(changeset_stage(&pull->set, item, &fd));
    Result fetched = output_write(content, fd);
    if (fetched.reason == REASON_NOT_FOUND || fetched.reason == REASON_INVALID_REQUEST)
        fetched.reason = REASON_HASH_MISMATCH; /* it is no longer a file */
    TRY(fetched);
    if (filter_hides_content(&pull->workdir->filter, tracked->path, fd))
        return fail(REASON_PATH_NOT_WRITABLE, "files that hold a private key are not shared");
    return changeset_staged(&pull->set, item, fd);
}

static Result stage(void *context, size_t index, const OutputContent *content) {
    Pull *pull = context;
    ChangeItem *item = pull->set.items.items[index];
    Result staged = fetch(pull, item, content);
    if (!failure_concerns_one_file(staged))
        return staged;
    item->refusal = NULL; /* this is the graver news */
    changeset_refuse(&pull->set, item, staged);
    changeset_discard(&pull->set, item);
    return ok();
}

/* In the places of the set's items. */
static Outputs contents_needed(const Pull *pull) {
    Outputs needed = {0};
    for (size_t i = 0; i < pull->set.items.count; i++) {
        const ChangeItem *item = pull->set.items.items[i];
        const Tracked *tracked = item->owner;
        PUSH(pull->arena, &needed,
             changeset_needs_content(item) ? (Output){tracked->path, tracked->remote} : (Output){0});
    }
    return needed;
}

/* False if each side keeps its own version. */
static bool settle(Pull *pull, const ChangeItem *item) {
    Workdir *workdir = pull->workdir;
    Tracker *tracker = &workdir->tracker;
    Tracked *tracked = item->owner;
    const FileChange *change = &item->change;
    if (item->applied) {
        tracked_set_local(tracker, tracked, change->after, (Stamp){0});
        if (version_alike(&tracked->local, &tracked->remote))
            tracked_agree(tracker, tracked);
        else if (change->after.present)
            tracked_person_wins(tracker, tracked);
        else
            tracked->agreed_local = tracked->local; /* what takes its place comes next */
        if (!change->after.present)
            sensitive_unmark(&workdir->sensitive, tracked->path);
        if (item->saved_as)
            workdir_note(workdir,
                         "Conflict: the person wrote to output/%s as it was changed. Theirs is saved in "
                         "their folder as %s",
                         tracked->path, item->saved_as);
        return true;
    }
    if (item->saved_as)
        workdir_note(workdir,
                     "Conflict: the person's version of output/%s stands, because %s. The agent's is saved "
                     "in their folder as %s",
                     tracked->path, item->refusal->message, item->saved_as);
    else if (pull->set.transient || (change->after.present && (item->refusal->reason != REASON_CONFLICT ||
                                                               changeset_needs_content(item))))
        return false;
    else if (!item->held)
        workdir_note(workdir, "Conflict: the person's version of output/%s stands, because %s.%s",
                     tracked->path, item->refusal->message,
                     change->after.present ? "" : " It was not removed.");
    tracked_person_wins(tracker, tracked);
    return true;
}

static void settle_all(Pull *pull) {
    Workdir *workdir = pull->workdir;
    size_t held = 0;
    const char *example = NULL;
    for (size_t i = 0; i < pull->set.items.count; i++) {
        const ChangeItem *item = pull->set.items.items[i];
        Tracked *tracked = item->owner;
        if (item->held && !item->change.after.present && !tracked->told && held++ == 0)
            example = tracked->path;
        if (settle(pull, item))
            continue;
        if (!tracked->told && (!item->held || item->change.after.present))
            workdir_note_failure(workdir, tracked->path, "to", *item->refusal);
        tracked->told = true;
        /* A full disk may have room next time. Anything else waits until a side changes. */
        if (!pull->set.transient)
            map_remove(workdir->tracker.due, bytes_of(tracked->path));
    }
    if (held > 0)
        workdir_note(
            workdir,
            "Since not all of the changes could be copied, nothing was removed from the person's folder: "
            "output/%s%s is there still, %s.",
            example, held > 1 ? text_format(pull->arena, ", with %zu more,", held - 1) : "",
            pull->set.transient ? "until they can be" : "and is back in the workspace");
}

Result workdir_pull(Workdir *workdir, HeldRun *run) {
    AUTO_ARENA Arena *arena = arena_new();
    Pull pull = {workdir, arena, changeset_new(arena, &workdir->history, &workdir->link_rule, true),
                 map_new_in(arena), map_new_in(arena)};
    LIST(Tracked *) changed = {0};
    for (MapCursor at = {0}; map_next(workdir->tracker.due, &at);) {
        Tracked *tracked = at.value;
        if (!tracked_changed_by_agent(tracked))
            continue;
        PUSH(arena, &changed, tracked);
        if (!tracked->remote.present && version_is(&tracked->local, ENTRY_FILE) && tracked->local.size > 0)
            map_put(pull.leaving, hash_bytes(&tracked->local.hash), tracked);
    }
    for (size_t i = 0; i < changed.count; i++) {
        Tracked *tracked = changed.items[i];
        plan(&pull, tracked);
        if (tracked->sensitive && tracked->remote.present && tracked->remote.kind != ENTRY_FOLDER &&
            (tracked->shared || map_get(pull.planned, bytes_of(tracked->path))))
            sensitive_mark(&workdir->sensitive, tracked->path, tracked->remote.hash);
    }
    for (size_t i = 0, count = pull.set.items.count; i < count; i++)
        if (pull.set.items.items[i]->change.after.present)
            folders_plan(&pull, pull.set.items.items[i]->change.path);
    TRY(sensitive_save(&workdir->sensitive));
    Result staged = outputs_fetch_each(run, contents_needed(&pull), stage, &pull);
    if (failed(staged)) {
        changeset_abandon(&pull.set);
        return staged;
    }
    Result committed = pull.set.items.count > 0 ? changeset_commit(&pull.set) : ok();
    for (size_t i = 0; i < changed.count; i++)
        if (!map_get(pull.planned, bytes_of(changed.items[i]->path)) &&
            tracked_changed_by_agent(changed.items[i]))
            map_remove(workdir->tracker.due, bytes_of(changed.items[i]->path));
    settle_all(&pull);
    TRY(committed);
    /* A refusal may mean that the folder is not as it was last seen. */
    return pull.set.incomplete ? scan_folder(&workdir->scan, true) : ok();
}
