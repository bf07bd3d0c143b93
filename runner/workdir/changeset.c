#include "runner/workdir/changeset.h"

#include "runner/draft.h"
#include "runner/streams.h"
#include "runner/workdir/lease.h"
#include "runner/workdir/placing.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACCESS_LIST "system.posix_acl_access"
enum { ACCESS_LIST_MAX = 4096, RANK_MAX = 1000 };

ChangeSet changeset_new(Arena *arena, const History *history, const LinkRule *link_rule, bool recorded) {
    return (ChangeSet){
        arena, history, link_rule, recorded, .stranded = map_new_in(arena), .id = new_id(arena, "step")};
}

ChangeItem *changeset_add(ChangeSet *set, const char *path, FileVersion before, FileVersion after,
                          void *owner) {
    if (before.present && after.present && (before.kind == ENTRY_FOLDER) != (after.kind == ENTRY_FOLDER)) {
        changeset_add(set, path, before, (FileVersion){0}, owner);
        before = (FileVersion){0};
    }
    ChangeItem *item = NEW(set->arena, ChangeItem);
    *item = (ChangeItem){{path, before, after}, owner};
    PUSH(set->arena, &set->items, item);
    return item;
}

void changeset_strand(ChangeSet *set, Hash content) {
    if (hash_present(content) && !hash_equal(content, hash_of(BYTES(""))))
        map_put(set->stranded, hash_bytes(&content), set);
}

void changeset_refuse(ChangeSet *set, ChangeItem *item, Result why) {
    if (item->refusal)
        return;
    Result *kept = NEW(set->arena, Result);
    *kept = why;
    item->refusal = kept;
    item->applied = false;
    set->incomplete = true;
    set->transient |= why.reason == REASON_INTERNAL;
    changeset_strand(set, item->change.after.hash);
}

static bool moves_content(const FileChange *change) {
    return !version_alike(&change->before, &change->after) && !version_is(&change->before, ENTRY_FOLDER) &&
           !version_is(&change->after, ENTRY_FOLDER);
}

bool changeset_needs_content(const ChangeItem *item) {
    return version_is(&item->change.after, ENTRY_FILE) && moves_content(&item->change);
}

static int beneath(const ChangeSet *set, const char *path, int flags) {
    return open_beneath(set->history->root, path, flags | O_NONBLOCK, 0600, RESOLVE_NO_SYMLINKS);
}

/* In the nearest folder that exists, which is on the same file system as the place. */
static void draft_name(ChangeSet *set, ChangeItem *item) {
    Arena *arena = set->arena;
    const char *folder = item->change.path;
    for (bool found = false; !found;) {
        folder = path_directory(arena, folder);
        AUTO_CLOSE int fd = beneath(set, folder, O_PATH | O_DIRECTORY);
        found = fd >= 0 || text_equal(folder, ".");
    }
    item->change.draft = text_format(arena, "%s/%s%s", folder, set->history->drafts, random_hex(arena, 8));
}

Result changeset_stage(ChangeSet *set, ChangeItem *item, int *fd) {
    draft_name(set, item);
    *fd = beneath(set, item->change.draft, O_RDWR | O_CREAT | O_EXCL);
    return *fd < 0 ? fail_to_change("cannot write it") : ok();
}

/* A replaced file keeps its access list, without which the group's bits would mean more than they did, and
 * its owner where we may give it, as when root serves a person's folder. */
static Result ownership_copy(int from, int to) {
    struct stat status;
    char list[ACCESS_LIST_MAX];
    if (fstat(from, &status) < 0 ||
        (fchown(to, status.st_uid, status.st_gid) < 0 && errno != EPERM && errno != EINVAL))
        return fail_to_change("cannot keep its owner");
    ssize_t size = fgetxattr(from, ACCESS_LIST, list, sizeof list);
    if (size < 0 && errno != ERANGE) {
        fremovexattr(to, ACCESS_LIST);
        return ok();
    }
    return size < 0 || fsetxattr(to, ACCESS_LIST, list, (size_t)size, 0) < 0
               ? fail_to_change("cannot keep its access list")
               : ok();
}

Result changeset_staged(ChangeSet *set, ChangeItem *item, int fd) {
    FileChange *change = &item->change;
    AUTO_CLOSE int replaced =
        version_is(&change->before, ENTRY_FILE) ? beneath(set, change->path, O_RDONLY) : -1;
    if (replaced >= 0)
        TRY(ownership_copy(replaced, fd));
    TRY(version_stamp_on(fd, &change->after));
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_to_change("cannot write it");
    Hash hash = change->after.hash;
    change->after = version_of_status(&status); /* as exactly as this file system keeps it */
    change->after.hash = hash;
    item->staged = true;
    return ok();
}

static bool is_waiting(const ChangeItem *item) {
    return !item->refusal && !item->applied;
}

static bool waits_for_a_removal(Arena *arena, const Map *removed, const char *path) {
    for (; map_count(removed) > 0 && !text_equal(path, "."); path = path_directory(arena, path))
        if (map_get(removed, bytes_of(path)))
            return true;
    return false;
}

static int by_turn(const void *left, const void *right) {
    const ChangeItem *one = *(ChangeItem *const *)left, *other = *(ChangeItem *const *)right;
    if (one->phase != other->phase)
        return one->phase < other->phase ? -1 : 1;
    if (one->rank != other->rank)
        return one->rank < other->rank ? -1 : 1;
    int order = strcmp(one->family, other->family);
    if (order == 0)
        order = other->change.after.present - one->change.after.present;
    return one->phase == PHASE_REMOVE_FOLDER ? -order : order;
}

/* When files move along a row of names, as logs do, each is replaced only once its content has arrived. */
static void rank(ChangeSet *set, const Map *families) {
    Map *arriving = map_new_in(set->arena);
    ChangeItem **items = set->items.items;
    for (size_t i = 0; i < set->items.count; i++)
        if (items[i]->phase == PHASE_REPLACE && changeset_needs_content(items[i]))
            map_put(arriving, hash_bytes(&items[i]->change.after.hash), items[i]);
    for (MapCursor at = {0}; map_next(families, &at);) {
        ChangeItem *item = at.value;
        const ChangeItem *next = item->phase == PHASE_REPLACE ? item : NULL;
        while (next && item->rank < RANK_MAX &&
               (next = map_get(arriving, hash_bytes(&next->change.before.hash))))
            item->rank++;
    }
}

/* A database and its companions make sense only together, so they all change in the last one's turn. */
static void put_in_order(ChangeSet *set) {
    Arena *arena = set->arena;
    Map *removed = map_new_in(arena), *last = map_new_in(arena);
    ChangeItem **items = set->items.items;
    for (size_t i = 0; i < set->items.count; i++)
        if (!items[i]->change.after.present)
            map_put(removed, bytes_of(items[i]->change.path), items[i]);
    for (size_t i = 0; i < set->items.count; i++) {
        ChangeItem *item = items[i];
        const FileChange *change = &item->change;
        bool link = version_is(&change->after, ENTRY_LINK);
        if (!change->after.present)
            item->phase = change->before.kind == ENTRY_FOLDER ? PHASE_REMOVE_FOLDER : PHASE_REMOVE;
        else if (waits_for_a_removal(arena, removed, change->path))
            item->phase = link ? PHASE_LINK_LATE : PHASE_ADD_LATE;
        else
            item->phase = link ? PHASE_LINK : change->before.present ? PHASE_REPLACE : PHASE_ADD;
        item->family = moves_content(change) ? family_head(arena, change->path) : change->path;
        const ChangeItem *kin = map_get(last, bytes_of(item->family));
        if (moves_content(change) && !link && item->phase <= PHASE_REMOVE &&
            (!kin || kin->phase < item->phase))
            map_put(last, bytes_of(item->family), item);
    }
    rank(set, last);
    for (size_t i = 0; i < set->items.count; i++) {
        const ChangeItem *kin = map_get(last, bytes_of(items[i]->family));
        if (kin && moves_content(&items[i]->change) && items[i]->phase <= PHASE_REPLACE) {
            items[i]->phase = kin->phase;
            items[i]->rank = kin->rank;
        }
    }
    if (set->items.count > 1)
        qsort(items, set->items.count, sizeof(ChangeItem *), by_turn);
}

static void hold_if_need_be(ChangeSet *set, ChangeItem *item) {
    bool last_copy =
        moves_content(&item->change) && map_get(set->stranded, hash_bytes(&item->change.before.hash));
    if (is_waiting(item) &&
        (last_copy || (set->incomplete && item->phase >= PHASE_REMOVE && !set->removed))) {
        changeset_refuse(set, item, fail(REASON_CONFLICT, "another change of the op was not copied"));
        item->held = true;
    }
}

static void hold_back(ChangeSet *set) {
    for (size_t stranded = SIZE_MAX; stranded != map_count(set->stranded);) {
        stranded = map_count(set->stranded);
        for (size_t i = 0; i < set->items.count; i++)
            hold_if_need_be(set, set->items.items[i]);
    }
}

/* How many items, from this one on, change together. */
static size_t family_size(const ChangeSet *set, size_t first) {
    ChangeItem *const *items = set->items.items + first;
    size_t count = 1;
    while (first + count < set->items.count && items[count]->phase == items[0]->phase &&
           moves_content(&items[0]->change) && moves_content(&items[count]->change) &&
           !version_is(&items[0]->change.after, ENTRY_LINK) &&
           text_equal(items[count]->family, items[0]->family))
        count++;
    return count;
}

static Result family_change(ChangeSet *set, ChangeItem *const *members, size_t count, bool trial) {
    for (size_t i = 0; i < count; i++)
        if (members[i]->refusal)
            return fail(REASON_CONFLICT, "it belongs with %s, which was not changed",
                        members[i]->change.path);
    const FileChange *change = &members[0]->change;
    if (set->link_rule && version_is(&change->after, ENTRY_LINK))
        TRY(link_check(set->link_rule, change->path, change->after.target));
    if (trial && members[0]->phase == PHASE_LINK_LATE) /* its place is not free yet */
        return ok();
    int root = set->history->root;
    if (moves_content(change))
        return place_family(root, members, count, trial);
    return trial ? ok() : place_alone(root, members[0]);
}

/* A trial takes the leases and compares, and changes nothing. */
static void phase_run(ChangeSet *set, ChangePhase phase, bool trial) {
    for (size_t first = 0, count = 1; first < set->items.count; first += count) {
        ChangeItem *const *members = set->items.items + first;
        count = family_size(set, first);
        if (members[0]->phase != phase)
            continue;
        /* Whatever is still in a folder is the person's, and so the folder stays; nothing is lost by that. */
        bool incomplete = set->incomplete;
        for (size_t i = 0; i < count; i++)
            hold_if_need_be(set, members[i]);
        Result changed = family_change(set, members, count, trial);
        for (size_t i = 0; i < count && failed(changed); i++)
            changeset_refuse(set, members[i], changed);
        if (phase == PHASE_REMOVE_FOLDER)
            set->incomplete = incomplete;
    }
}

static void links_run(ChangeSet *set, ChangePhase phase) {
    Arena *arena = set->arena;
    Map *links = map_new_in(arena);
    for (size_t i = 0; i < set->items.count; i++)
        if (set->items.items[i]->phase == phase && is_waiting(set->items.items[i]))
            map_put(links, bytes_of(set->items.items[i]->change.path), set->items.items[i]);
    bool checked = set->link_rule && map_count(links) > 0;
    Texts sound = checked ? links_sound(arena, set->link_rule) : (Texts){0}, made = {0};
    phase_run(set, phase, false);
    for (MapCursor at = {0}; checked && map_next(links, &at);)
        if (((ChangeItem *)at.value)->applied)
            PUSH(arena, &made, ((ChangeItem *)at.value)->change.path);
    Texts unsound = checked ? links_unsound(arena, set->link_rule, sound, made) : (Texts){0};
    for (size_t i = 0; i < unsound.count; i++) {
        ChangeItem *item = map_get(links, bytes_of(unsound.items[i]));
        place_take_back(set->history->root, item);
        changeset_refuse(set, item, fail(REASON_PATH_NOT_WRITABLE, LINK_UNSOUND));
    }
}

static void drafts_clear(ChangeSet *set, ChangePhase from, ChangePhase to) {
    for (size_t i = 0; i < set->items.count; i++)
        if (set->items.items[i]->phase >= from && set->items.items[i]->phase <= to)
            place_clear_draft(set->arena, set->history->root, set->items.items[i]);
}

static Result flush(const ChangeSet *set, bool folders) {
    if (set->items.count > FLUSHED_SINGLY_MAX)
        return syncfs(set->history->root) < 0 ? fail_errno("cannot write to the folder") : ok();
    for (size_t i = 0; i < set->items.count; i++) {
        const ChangeItem *item = set->items.items[i];
        const char *path = folders        ? path_directory(set->arena, item->change.path)
                           : item->staged ? item->change.draft
                                          : NULL;
        AUTO_CLOSE int fd = path ? beneath(set, path, O_RDONLY) : -1;
        if (fd >= 0 && fsync(fd) < 0 && errno != EINVAL)
            return fail_errno("cannot write %s", item->change.path);
    }
    return ok();
}

static Result apply(ChangeSet *set, const char *step) {
    phase_run(set, PHASE_ADD, false);
    phase_run(set, PHASE_REPLACE, false);
    links_run(set, PHASE_LINK);
    phase_run(set, PHASE_REMOVE, true);
    phase_run(set, PHASE_REMOVE, false);
    drafts_clear(set, PHASE_ADD, PHASE_REMOVE);
    phase_run(set, PHASE_REMOVE_FOLDER, false);
    set->removed = !set->incomplete;
    phase_run(set, PHASE_ADD_LATE, false);
    links_run(set, PHASE_LINK_LATE);
    drafts_clear(set, PHASE_ADD_LATE, PHASE_LINK_LATE);
    for (size_t i = set->items.count; i-- > 0;)
        place_finish_folder(set->history->root, set->items.items[i]);
    FileChanges applied = {0};
    for (size_t i = 0; i < set->items.count; i++) {
        const FileChange *change = &set->items.items[i]->change;
        if (set->items.items[i]->applied)
            PUSH(set->arena, &applied, (FileChange){change->path, change->before, change->after});
    }
    TRY(flush(set, true));
    return journal_close(set->history, step, applied);
}

/* A folder can give way to a file only if the op removes all that is in it. */
static void folders_check(ChangeSet *set) {
    Map *removed = map_new_in(set->arena), *added = map_new_in(set->arena);
    for (size_t i = 0; i < set->items.count; i++) {
        ChangeItem *item = set->items.items[i];
        map_put(item->change.after.present ? added : removed, bytes_of(item->change.path), item);
    }
    for (MapCursor at = {0}; map_next(removed, &at);) {
        AUTO_ARENA Arena *arena = arena_new();
        const FileChange *change = &((ChangeItem *)at.value)->change;
        ChangeItem *successor = NULL;
        for (const char *path = change->path;
             change->before.kind == ENTRY_FOLDER && !successor && !text_equal(path, ".");
             path = path_directory(arena, path))
            successor = map_get(removed, bytes_of(path)) ? map_get(added, bytes_of(path)) : NULL;
        AUTO_CLOSE int folder = successor ? beneath(set, change->path, O_RDONLY | O_DIRECTORY) : -1;
        Texts names = {0};
        if (folder >= 0)
            ignore(directory_list_at(arena, folder, ".", &names)); /* the removal meets the same fault */
        for (size_t i = 0; i < names.count; i++)
            if (!map_get(removed, bytes_of(path_join(arena, change->path, names.items[i]))))
                changeset_refuse(set, successor,
                                 fail(REASON_CONFLICT, "the person has files in that folder"));
    }
}

static Result content_keep(ChangeSet *set, ContentKeeper *keeper, ChangeItem *item, bool arriving) {
    const FileChange *change = &item->change;
    if (!is_waiting(item) || !moves_content(change) ||
        !version_is(arriving ? &change->after : &change->before, ENTRY_FILE))
        return ok();
    AUTO_CLOSE int fd = beneath(set, arriving ? change->draft : change->path, O_RDONLY);
    struct stat status;
    if (arriving)
        return fd < 0 ? fail_to_change("cannot read it") : content_keep_arriving(keeper, fd, &change->after);
    if (fd < 0 && errno == EACCES)
        return fail_to_change("cannot read it");
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return fail(REASON_CONFLICT, "the person changed it too");
    item->stamp = stamp_of(&status);
    return content_keep_leaving(keeper, fd, &change->before);
}

static Result contents_keep(ChangeSet *set) {
    TRY(directory_make(set->history->session, 0700));
    AUTO_CLOSE int session = open(set->history->session, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    ContentKeeper keeper = {set->arena, session, map_new_in(set->arena)};
    for (int arriving = 1; arriving >= 0; arriving--) {
        for (size_t i = 0; i < set->items.count; i++) {
            Result kept = content_keep(set, &keeper, set->items.items[i], arriving);
            if (failed(kept))
                changeset_refuse(set, set->items.items[i], kept);
        }
        hold_back(set);
    }
    return content_keeper_flush(&keeper);
}

static Result journal(ChangeSet *set, const char *step) {
    FileChanges changes = {0};
    for (size_t i = 0; i < set->items.count; i++) {
        ChangeItem *item = set->items.items[i];
        if (!item->refusal && !item->change.draft && moves_content(&item->change))
            draft_name(set, item);
        if (item->refusal && set->transient)
            changeset_discard(set, item);
        item->change.beside = item->refusal != NULL;
        if (!item->refusal || item->staged)
            PUSH(set->arena, &changes, item->change);
    }
    TRY(flush(set, false));
    TRY(history_check_folder(set->history));
    return journal_write(set->history, step, changes);
}

void changeset_discard(ChangeSet *set, ChangeItem *item) {
    AUTO_CLOSE int parent = -1;
    if (item->change.draft && succeeded(parent_open(set->history->root, item->change.draft, false, &parent)))
        unlinkat(parent, path_base(item->change.draft), 0);
    item->change.draft = NULL;
    item->staged = false;
}

void changeset_abandon(ChangeSet *set) {
    for (size_t i = 0; i < set->items.count; i++)
        changeset_discard(set, set->items.items[i]);
}

Result changeset_commit(ChangeSet *set) {
    put_in_order(set);
    phase_run(set, PHASE_REPLACE, true);
    phase_run(set, PHASE_LINK, true);
    phase_run(set, PHASE_REMOVE, true);
    phase_run(set, PHASE_LINK_LATE, true);
    folders_check(set);
    hold_back(set);
    bool any = false;
    for (size_t i = 0; i < set->items.count; i++)
        any |= !set->items.items[i]->refusal || set->items.items[i]->staged;
    const char *step = set->recorded
                           ? text_format(set->arena, "%s/%s.jsonl", path_base(set->history->session), set->id)
                           : NULL;
    Result prepared = any ? contents_keep(set) : ok();
    if (any && succeeded(prepared))
        prepared = journal(set, step);
    if (any && succeeded(prepared))
        return apply(set, step);
    changeset_abandon(set);
    for (size_t i = 0; i < set->items.count; i++)
        changeset_refuse(set, set->items.items[i], prepared);
    return ok();
}

Result changeset_recover(const History *history, const LinkRule *link_rule) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *step = NULL;
    FileChanges changes = {0};
    Result found = journal_read(history, arena, &step, &changes);
    if (failed(found))
        return found.reason == REASON_NOT_FOUND ? ok() : found;
    notice("finishing the changes to %s that were interrupted", history->folder);
    ChangeSet set = changeset_new(arena, history, step ? link_rule : NULL, step != NULL);
    for (const FileChange *change = changes.items; change < changes.items + changes.count; change++) {
        ChangeItem *item = changeset_add(&set, change->path, change->before, change->after, NULL);
        item->change = *change;
        item->staged = changeset_needs_content(item);
        if (change->beside)
            changeset_refuse(&set, item, fail_plainly(REASON_CONFLICT));
    }
    put_in_order(&set);
    return apply(&set, step);
}
