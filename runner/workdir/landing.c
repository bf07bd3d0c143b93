#include "runner/workdir/landing.h"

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

Landing landing_new(Arena *arena, const History *history, const LinkRule *link_rule, bool recorded) {
    return (Landing){
        arena, history, link_rule, recorded, .stranded = map_new_in(arena), .id = new_id(arena, "step")};
}

LandingItem *landing_add(Landing *landing, const char *path, Version before, Version after, void *owner) {
    if (before.present && after.present && (before.kind == ENTRY_FOLDER) != (after.kind == ENTRY_FOLDER)) {
        landing_add(landing, path, before, (Version){0}, owner);
        before = (Version){0};
    }
    LandingItem *item = NEW(landing->arena, LandingItem);
    *item = (LandingItem){{path, before, after}, owner};
    PUSH(landing->arena, &landing->items, item);
    return item;
}

void landing_strand(Landing *landing, Hash content) {
    if (hash_present(content) && !hash_equal(content, hash_of(BYTES(""))))
        map_put(landing->stranded, hash_bytes(&content), landing);
}

void landing_refuse(Landing *landing, LandingItem *item, Result why) {
    if (item->refusal)
        return;
    Result *kept = NEW(landing->arena, Result);
    *kept = why;
    item->refusal = kept;
    item->landed = false;
    landing->incomplete = true;
    landing->transient |= why.reason == REASON_INTERNAL;
    landing_strand(landing, item->change.after.hash);
}

static bool moves_content(const Change *change) {
    return !version_alike(&change->before, &change->after) && !version_is(&change->before, ENTRY_FOLDER) &&
           !version_is(&change->after, ENTRY_FOLDER);
}

bool landing_needs_content(const LandingItem *item) {
    return version_is(&item->change.after, ENTRY_FILE) && moves_content(&item->change);
}

static int beneath(const Landing *landing, const char *path, int flags) {
    return open_beneath(landing->history->root, path, flags | O_NONBLOCK, 0600, RESOLVE_NO_SYMLINKS);
}

/* In the nearest folder that exists, which is on the same file system as the place. */
static void draft_name(Landing *landing, LandingItem *item) {
    Arena *arena = landing->arena;
    const char *folder = item->change.path;
    for (bool found = false; !found;) {
        folder = path_directory(arena, folder);
        AUTO_CLOSE int fd = beneath(landing, folder, O_PATH | O_DIRECTORY);
        found = fd >= 0 || text_equal(folder, ".");
    }
    item->change.draft =
        text_format(arena, "%s/%s%s", folder, landing->history->drafts, random_hex(arena, 8));
}

Result landing_stage(Landing *landing, LandingItem *item, int *fd) {
    draft_name(landing, item);
    *fd = beneath(landing, item->change.draft, O_RDWR | O_CREAT | O_EXCL);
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

Result landing_staged(Landing *landing, LandingItem *item, int fd) {
    Change *change = &item->change;
    AUTO_CLOSE int replaced =
        version_is(&change->before, ENTRY_FILE) ? beneath(landing, change->path, O_RDONLY) : -1;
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

static bool is_waiting(const LandingItem *item) {
    return !item->refusal && !item->landed;
}

static bool waits_for_a_removal(Arena *arena, const Map *removed, const char *path) {
    for (; map_count(removed) > 0 && !text_equal(path, "."); path = path_directory(arena, path))
        if (map_get(removed, bytes_of(path)))
            return true;
    return false;
}

static int by_turn(const void *left, const void *right) {
    const LandingItem *one = *(LandingItem *const *)left, *other = *(LandingItem *const *)right;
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
static void rank(Landing *landing, const Map *families) {
    Map *arriving = map_new_in(landing->arena);
    LandingItem **items = landing->items.items;
    for (size_t i = 0; i < landing->items.count; i++)
        if (items[i]->phase == PHASE_REPLACE && landing_needs_content(items[i]))
            map_put(arriving, hash_bytes(&items[i]->change.after.hash), items[i]);
    for (MapCursor at = {0}; map_next(families, &at);) {
        LandingItem *item = at.value;
        const LandingItem *next = item->phase == PHASE_REPLACE ? item : NULL;
        while (next && item->rank < RANK_MAX &&
               (next = map_get(arriving, hash_bytes(&next->change.before.hash))))
            item->rank++;
    }
}

/* A database and its companions make sense only together, so they all change in the last one's turn. */
static void put_in_order(Landing *landing) {
    Arena *arena = landing->arena;
    Map *removed = map_new_in(arena), *last = map_new_in(arena);
    LandingItem **items = landing->items.items;
    for (size_t i = 0; i < landing->items.count; i++)
        if (!items[i]->change.after.present)
            map_put(removed, bytes_of(items[i]->change.path), items[i]);
    for (size_t i = 0; i < landing->items.count; i++) {
        LandingItem *item = items[i];
        const Change *change = &item->change;
        bool link = version_is(&change->after, ENTRY_LINK);
        if (!change->after.present)
            item->phase = change->before.kind == ENTRY_FOLDER ? PHASE_REMOVE_FOLDER : PHASE_REMOVE;
        else if (waits_for_a_removal(arena, removed, change->path))
            item->phase = link ? PHASE_LINK_LATE : PHASE_ADD_LATE;
        else
            item->phase = link ? PHASE_LINK : change->before.present ? PHASE_REPLACE : PHASE_ADD;
        item->family = moves_content(change) ? family_head(arena, change->path) : change->path;
        const LandingItem *kin = map_get(last, bytes_of(item->family));
        if (moves_content(change) && !link && item->phase <= PHASE_REMOVE &&
            (!kin || kin->phase < item->phase))
            map_put(last, bytes_of(item->family), item);
    }
    rank(landing, last);
    for (size_t i = 0; i < landing->items.count; i++) {
        const LandingItem *kin = map_get(last, bytes_of(items[i]->family));
        if (kin && moves_content(&items[i]->change) && items[i]->phase <= PHASE_REPLACE) {
            items[i]->phase = kin->phase;
            items[i]->rank = kin->rank;
        }
    }
    if (landing->items.count > 1)
        qsort(items, landing->items.count, sizeof(LandingItem *), by_turn);
}

static void hold_if_need_be(Landing *landing, LandingItem *item) {
    bool last_copy =
        moves_content(&item->change) && map_get(landing->stranded, hash_bytes(&item->change.before.hash));
    if (is_waiting(item) &&
        (last_copy || (landing->incomplete && item->phase >= PHASE_REMOVE && !landing->removed))) {
        landing_refuse(landing, item, fail(REASON_CONFLICT, "another change of the op was not copied"));
        item->held = true;
    }
}

static void hold_back(Landing *landing) {
    for (size_t stranded = SIZE_MAX; stranded != map_count(landing->stranded);) {
        stranded = map_count(landing->stranded);
        for (size_t i = 0; i < landing->items.count; i++)
            hold_if_need_be(landing, landing->items.items[i]);
    }
}

/* How many items, from this one on, change together. */
static size_t family_size(const Landing *landing, size_t first) {
    LandingItem *const *items = landing->items.items + first;
    size_t count = 1;
    while (first + count < landing->items.count && items[count]->phase == items[0]->phase &&
           moves_content(&items[0]->change) && moves_content(&items[count]->change) &&
           !version_is(&items[0]->change.after, ENTRY_LINK) &&
           text_equal(items[count]->family, items[0]->family))
        count++;
    return count;
}

static Result family_change(Landing *landing, LandingItem *const *members, size_t count, bool trial) {
    for (size_t i = 0; i < count; i++)
        if (members[i]->refusal)
            return fail(REASON_CONFLICT, "it belongs with %s, which was not changed",
                        members[i]->change.path);
    const Change *change = &members[0]->change;
    if (landing->link_rule && version_is(&change->after, ENTRY_LINK))
        TRY(link_check(landing->link_rule, change->path, change->after.target));
    if (trial && members[0]->phase == PHASE_LINK_LATE) /* its place is not free yet */
        return ok();
    int root = landing->history->root;
    if (moves_content(change))
        return place_family(root, members, count, trial);
    return trial ? ok() : place_alone(root, members[0]);
}

/* A trial takes the leases and compares, and changes nothing. */
static void phase_run(Landing *landing, LandingPhase phase, bool trial) {
    for (size_t first = 0, count = 1; first < landing->items.count; first += count) {
        LandingItem *const *members = landing->items.items + first;
        count = family_size(landing, first);
        if (members[0]->phase != phase)
            continue;
        /* Whatever is still in a folder is the person's, and so the folder stays; nothing is lost by that. */
        bool incomplete = landing->incomplete;
        for (size_t i = 0; i < count; i++)
            hold_if_need_be(landing, members[i]);
        Result changed = family_change(landing, members, count, trial);
        for (size_t i = 0; i < count && failed(changed); i++)
            landing_refuse(landing, members[i], changed);
        if (phase == PHASE_REMOVE_FOLDER)
            landing->incomplete = incomplete;
    }
}

static void links_run(Landing *landing, LandingPhase phase) {
    Arena *arena = landing->arena;
    Map *links = map_new_in(arena);
    for (size_t i = 0; i < landing->items.count; i++)
        if (landing->items.items[i]->phase == phase && is_waiting(landing->items.items[i]))
            map_put(links, bytes_of(landing->items.items[i]->change.path), landing->items.items[i]);
    bool checked = landing->link_rule && map_count(links) > 0;
    Texts sound = checked ? links_sound(arena, landing->link_rule) : (Texts){0}, made = {0};
    phase_run(landing, phase, false);
    for (MapCursor at = {0}; checked && map_next(links, &at);)
        if (((LandingItem *)at.value)->landed)
            PUSH(arena, &made, ((LandingItem *)at.value)->change.path);
    Texts unsound = checked ? links_unsound(arena, landing->link_rule, sound, made) : (Texts){0};
    for (size_t i = 0; i < unsound.count; i++) {
        LandingItem *item = map_get(links, bytes_of(unsound.items[i]));
        place_take_back(landing->history->root, item);
        landing_refuse(landing, item, fail(REASON_PATH_NOT_WRITABLE, LINK_UNSOUND));
    }
}

static void drafts_clear(Landing *landing, LandingPhase from, LandingPhase to) {
    for (size_t i = 0; i < landing->items.count; i++)
        if (landing->items.items[i]->phase >= from && landing->items.items[i]->phase <= to)
            place_clear_draft(landing->arena, landing->history->root, landing->items.items[i]);
}

static Result flush(const Landing *landing, bool folders) {
    if (landing->items.count > FLUSHED_SINGLY_MAX)
        return syncfs(landing->history->root) < 0 ? fail_errno("cannot write to the folder") : ok();
    for (size_t i = 0; i < landing->items.count; i++) {
        const LandingItem *item = landing->items.items[i];
        const char *path = folders        ? path_directory(landing->arena, item->change.path)
                           : item->staged ? item->change.draft
                                          : NULL;
        AUTO_CLOSE int fd = path ? beneath(landing, path, O_RDONLY) : -1;
        if (fd >= 0 && fsync(fd) < 0 && errno != EINVAL)
            return fail_errno("cannot write %s", item->change.path);
    }
    return ok();
}

static Result apply(Landing *landing, const char *step) {
    phase_run(landing, PHASE_ADD, false);
    phase_run(landing, PHASE_REPLACE, false);
    links_run(landing, PHASE_LINK);
    phase_run(landing, PHASE_REMOVE, true);
    phase_run(landing, PHASE_REMOVE, false);
    drafts_clear(landing, PHASE_ADD, PHASE_REMOVE);
    phase_run(landing, PHASE_REMOVE_FOLDER, false);
    landing->removed = !landing->incomplete;
    phase_run(landing, PHASE_ADD_LATE, false);
    links_run(landing, PHASE_LINK_LATE);
    drafts_clear(landing, PHASE_ADD_LATE, PHASE_LINK_LATE);
    for (size_t i = landing->items.count; i-- > 0;)
        place_finish_folder(landing->history->root, landing->items.items[i]);
    Changes landed = {0};
    for (size_t i = 0; i < landing->items.count; i++) {
        const Change *change = &landing->items.items[i]->change;
        if (landing->items.items[i]->landed)
            PUSH(landing->arena, &landed, (Change){change->path, change->before, change->after});
    }
    TRY(flush(landing, true));
    return journal_close(landing->history, step, landed);
}

/* A folder can give way to a file only if the op removes all that is in it. */
static void folders_check(Landing *landing) {
    Map *removed = map_new_in(landing->arena), *added = map_new_in(landing->arena);
    for (size_t i = 0; i < landing->items.count; i++) {
        LandingItem *item = landing->items.items[i];
        map_put(item->change.after.present ? added : removed, bytes_of(item->change.path), item);
    }
    for (MapCursor at = {0}; map_next(removed, &at);) {
        AUTO_ARENA Arena *arena = arena_new();
        const Change *change = &((LandingItem *)at.value)->change;
        LandingItem *successor = NULL;
        for (const char *path = change->path;
             change->before.kind == ENTRY_FOLDER && !successor && !text_equal(path, ".");
             path = path_directory(arena, path))
            successor = map_get(removed, bytes_of(path)) ? map_get(added, bytes_of(path)) : NULL;
        AUTO_CLOSE int folder = successor ? beneath(landing, change->path, O_RDONLY | O_DIRECTORY) : -1;
        Texts names = {0};
        if (folder >= 0)
            ignore(directory_list_at(arena, folder, ".", &names)); /* the removal meets the same fault */
        for (size_t i = 0; i < names.count; i++)
            if (!map_get(removed, bytes_of(path_join(arena, change->path, names.items[i]))))
                landing_refuse(landing, successor,
                               fail(REASON_CONFLICT, "the person has files in that folder"));
    }
}

static Result content_keep(Landing *landing, ContentKeeper *keeper, LandingItem *item, bool arriving) {
    const Change *change = &item->change;
    if (!is_waiting(item) || !moves_content(change) ||
        !version_is(arriving ? &change->after : &change->before, ENTRY_FILE))
        return ok();
    AUTO_CLOSE int fd = beneath(landing, arriving ? change->draft : change->path, O_RDONLY);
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

static Result contents_keep(Landing *landing) {
    TRY(directory_make(landing->history->session, 0700));
    AUTO_CLOSE int session = open(landing->history->session, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    ContentKeeper keeper = {landing->arena, session, map_new_in(landing->arena)};
    for (int arriving = 1; arriving >= 0; arriving--) {
        for (size_t i = 0; i < landing->items.count; i++) {
            Result kept = content_keep(landing, &keeper, landing->items.items[i], arriving);
            if (failed(kept))
                landing_refuse(landing, landing->items.items[i], kept);
        }
        hold_back(landing);
    }
    return content_keeper_flush(&keeper);
}

static Result journal(Landing *landing, const char *step) {
    Changes changes = {0};
    for (size_t i = 0; i < landing->items.count; i++) {
        LandingItem *item = landing->items.items[i];
        if (!item->refusal && !item->change.draft && moves_content(&item->change))
            draft_name(landing, item);
        if (item->refusal && landing->transient)
            landing_discard(landing, item);
        item->change.beside = item->refusal != NULL;
        if (!item->refusal || item->staged)
            PUSH(landing->arena, &changes, item->change);
    }
    TRY(flush(landing, false));
    TRY(history_check_folder(landing->history));
    return journal_write(landing->history, step, changes);
}

void landing_discard(Landing *landing, LandingItem *item) {
    AUTO_CLOSE int parent = -1;
    if (item->change.draft &&
        succeeded(parent_open(landing->history->root, item->change.draft, false, &parent)))
        unlinkat(parent, path_base(item->change.draft), 0);
    item->change.draft = NULL;
    item->staged = false;
}

void landing_abandon(Landing *landing) {
    for (size_t i = 0; i < landing->items.count; i++)
        landing_discard(landing, landing->items.items[i]);
}

Result landing_commit(Landing *landing) {
    put_in_order(landing);
    phase_run(landing, PHASE_REPLACE, true);
    phase_run(landing, PHASE_LINK, true);
    phase_run(landing, PHASE_REMOVE, true);
    phase_run(landing, PHASE_LINK_LATE, true);
    folders_check(landing);
    hold_back(landing);
    bool any = false;
    for (size_t i = 0; i < landing->items.count; i++)
        any |= !landing->items.items[i]->refusal || landing->items.items[i]->staged;
    const char *step = landing->recorded ? text_format(landing->arena, "%s/%s.jsonl",
                                                       path_base(landing->history->session), landing->id)
                                         : NULL;
    Result prepared = any ? contents_keep(landing) : ok();
    if (any && succeeded(prepared))
        prepared = journal(landing, step);
    if (any && succeeded(prepared))
        return apply(landing, step);
    landing_abandon(landing);
    for (size_t i = 0; i < landing->items.count; i++)
        landing_refuse(landing, landing->items.items[i], prepared);
    return ok();
}

Result landing_recover(const History *history, const LinkRule *link_rule) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *step = NULL;
    Changes changes = {0};
    Result found = journal_read(history, arena, &step, &changes);
    if (failed(found))
        return found.reason == REASON_NOT_FOUND ? ok() : found;
    notice("finishing the changes to %s that were interrupted", history->folder);
    Landing landing = landing_new(arena, history, step ? link_rule : NULL, step != NULL);
    for (const Change *change = changes.items; change < changes.items + changes.count; change++) {
        LandingItem *item = landing_add(&landing, change->path, change->before, change->after, NULL);
        item->change = *change;
        item->staged = landing_needs_content(item);
        if (change->beside)
            landing_refuse(&landing, item, fail_plainly(REASON_CONFLICT));
    }
    put_in_order(&landing);
    return apply(&landing, step);
}
