#include "runner/workdir/placing.h"

#include "runner/draft.h"
#include "runner/streams.h"
#include "runner/workdir/filter.h"
#include "runner/workdir/lease.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { CONFLICT_HASH_DIGITS = 8, CONFLICT_STEM_MAX = 220 };

static Result edited(void) {
    return fail(REASON_CONFLICT, "the person changed it too");
}

/* Whether a hidden name holds this version. A rename alters the stamp, so size and time must tell. */
static bool holds(int folder, const char *name, const FileVersion *version) {
    AUTO_ARENA Arena *arena = arena_new();
    struct stat status;
    const char *target = NULL;
    if (version_is(version, ENTRY_LINK))
        return succeeded(link_read(arena, folder, name, &target)) && text_equal(target, version->target);
    return version->present && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(status.st_mode) && status.st_size == version->size &&
           workspace_time_of(status.st_mtim) == version->modified_ns;
}

/* Sets `applied` if the change has been made already. */
static Result compare(int root, int parent, const WriteLeases *leases, ChangeItem *item) {
    AUTO_ARENA Arena *arena = arena_new();
    const FileChange *change = &item->change;
    const char *name = path_base(change->path);
    int fd = leases_file(leases, name);
    struct stat status;
    FileVersion found;
    if (fd < 0) {
        TRY(version_read(arena, parent, name, &found));
        if (version_is(&found, ENTRY_FILE)) /* it has come since the leases were taken */
            return edited();
    } else {
        if (fstat(fd, &status) < 0)
            return fail_to_change("cannot read it");
        found = version_of_status(&status);
        found.hash = change->before.hash;
        if (!stamp_matches(item->stamp, &status))
            TRY(content_hash(fd, -1, &found.hash));
        item->stamp = version_alike(&found, &change->before) ? stamp_of(&status) : (Stamp){0};
    }
    /* Where letter case makes no difference, this may be the very file that is to be removed. */
    if (!change->before.present && version_is(&found, ENTRY_FILE) && change->draft &&
        faccessat(root, change->draft, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return edited();
    /* A folder in the place of a file that was to go is the one that the same journal made. */
    item->applied =
        version_alike(&found, &change->after) || (!change->after.present && version_is(&found, ENTRY_FOLDER));
    return item->applied || version_equal(&found, &change->before) ? ok() : edited();
}

/* The same call with `back` set undoes it. */
static Result swap(int root, int parent, const FileChange *change, bool back) {
    AUTO_CLOSE int hiding = -1;
    TRY(parent_open(root, change->draft, false, &hiding));
    const char *name = path_base(change->path), *hidden = path_base(change->draft);
    if (!back && version_is(&change->after, ENTRY_LINK) &&
        version_make_link(hiding, hidden, &change->after) < 0 && errno != EEXIST)
        return fail_to_change("cannot make the link");
    if (!back && change->after.present && !holds(hiding, hidden, &change->after))
        return edited();
    if (change->before.present && change->after.present) {
        /* Where names cannot be exchanged, the lease and the comparison before it have to do. */
        if (renameat2(hiding, hidden, parent, name, RENAME_EXCHANGE) == 0 ||
            (errno == EINVAL && !back && renameat(hiding, hidden, parent, name) == 0))
            return ok();
        return errno == ENOENT ? edited() : fail_to_change("cannot replace it");
    }
    Result moved = change->after.present != back ? rename_unless_taken(hiding, hidden, parent, name)
                                                 : rename_unless_taken(parent, name, hiding, hidden);
    return moved.reason == REASON_CONFLICT || moved.reason == REASON_NOT_FOUND ? edited() : moved;
}

void place_take_back(int root, ChangeItem *item) {
    AUTO_CLOSE int parent = -1;
    if (item->applied && succeeded(parent_open(root, item->change.path, false, &parent)))
        item->applied = failed(swap(root, parent, &item->change, true));
}

/* An editor saves by renaming over a file, which no lease prevents. */
static Result displaced_check(int root, const FileChange *change) {
    AUTO_CLOSE int hiding = -1;
    TRY(parent_open(root, change->draft, false, &hiding));
    const char *hidden = path_base(change->draft);
    bool there = faccessat(hiding, hidden, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    return !there || holds(hiding, hidden, &change->before) ? ok() : edited();
}

Result place_family(int root, ChangeItem *const *members, size_t count, bool trial) {
    AUTO_CLOSE int parent = -1;
    Result opened =
        parent_open(root, members[0]->change.path, !trial && members[0]->change.after.present, &parent);
    if (failed(opened) && !members[0]->change.after.present && opened.reason != REASON_INTERNAL) {
        for (size_t i = 0; i < count; i++)
            members[i]->applied = true; /* with the folder that they were in */
        return ok();
    }
    if (failed(opened) && opened.reason != REASON_INTERNAL)
        return trial && !members[0]->change.before.present ? ok()
                                                           : fail(REASON_CONFLICT, "%s", opened.message);
    TRY(opened);
    if (trial && faccessat(parent, ".", W_OK, AT_EACCESS) < 0)
        return fail_to_change("cannot change its folder");
    AUTO_LEASES WriteLeases leases = LEASES_NONE;
    TRY(leases_take(parent, path_base(members[0]->family), &leases));
    for (size_t i = 0; i < count; i++)
        TRY(compare(root, parent, &leases, members[i]));
    Result placed = ok();
    for (size_t i = 0; i < count && !trial && succeeded(placed); i++) {
        ChangeItem *item = members[i];
        if (item->applied)
            continue;
        placed = swap(root, parent, &item->change, false);
        item->applied = item->moved = succeeded(placed);
        if (item->moved && item->change.before.present)
            placed = displaced_check(root, &item->change);
    }
    /* A program that is held up by a lease has found the old file already, and would write to it. */
    if (succeeded(placed))
        placed = leases_check(&leases);
    for (size_t i = count; failed(placed) && i-- > 0;)
        if (members[i]->moved)
            place_take_back(root, members[i]);
    return placed;
}

Result place_alone(int root, ChangeItem *item) {
    const FileChange *change = &item->change;
    const char *name = path_base(change->path);
    AUTO_CLOSE int parent = -1;
    Result opened = parent_open(root, change->path, !change->before.present, &parent);
    if (!change->after.present) {
        item->applied =
            failed(opened) ? opened.reason != REASON_INTERNAL
                           : unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno == ENOENT || errno == ENOTDIR;
        return item->applied ? ok() : fail(REASON_CONFLICT, "the person has files in it");
    }
    if (failed(opened))
        return opened.reason == REASON_INTERNAL ? opened : fail(REASON_CONFLICT, "%s", opened.message);
    if (!change->before.present) {
        item->moved = mkdirat(parent, name, (mode_t)change->after.mode | S_IRWXU) == 0;
        if (!item->moved && errno != EEXIST)
            return fail_to_change("cannot make the folder");
    }
    AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == EACCES ? fail_to_change("cannot read it") : edited();
    FileVersion found = version_of_status(&status);
    found.hash = change->before.hash;
    bool as_expected = found.size == change->before.size && version_equal(&found, &change->before);
    if (change->after.kind == ENTRY_FOLDER) {
        item->moved |= as_expected;
        item->applied = version_is(&found, ENTRY_FOLDER);
    } else if (as_expected) {
        TRY(version_stamp_on(fd, &change->after));
        item->applied = true;
    } else {
        item->applied = version_equal(&found, &change->after);
    }
    return item->applied ? ok() : edited();
}

void place_finish_folder(int root, ChangeItem *item) {
    if (!item->moved || !version_is(&item->change.after, ENTRY_FOLDER))
        return;
    Result finished = folder_stamp(root, item->change.path, &item->change.after);
    if (failed(finished))
        notice("%s", finished.message);
}

/* Under a name that tells of its content, so that the same version is saved once. */
static const char *save_beside(Arena *arena, int root, int hiding, const FileChange *change) {
    const char *hidden = path_base(change->draft), *place = change->path;
    AUTO_CLOSE int parent = -1;
    if (failed(parent_open(root, place, false, &parent))) {
        place = change->draft + (text_starts_with(change->draft, "./") ? 2 : 0);
        parent = fcntl(hiding, F_DUPFD_CLOEXEC, 0);
    }
    FileVersion saved, taken;
    ignore(version_read(arena, hiding, hidden, &saved)); /* the name then tells nothing */
    Bytes stem = bytes_slice(bytes_of(path_base(change->path)), 0, CONFLICT_STEM_MAX);
    stem.size = utf8_whole_prefix(stem);
    const char *name = text_format(arena, "%.*s" CONFLICT_MARK "%.*s", BYTES_FORMAT(stem),
                                   CONFLICT_HASH_DIGITS, hash_hex(saved.hash).text);
    Result moved = rename_unless_taken(hiding, hidden, parent, name);
    if (moved.reason == REASON_CONFLICT && hash_present(saved.hash) &&
        succeeded(version_read(arena, parent, name, &taken)) && version_alike(&saved, &taken)) {
        unlinkat(hiding, hidden, 0);
    } else if (failed(moved)) {
        name = text_format(arena, "%s-%s", name, random_hex(arena, 2));
        if (failed(rename_unless_taken(hiding, hidden, parent, name)))
            return NULL;
    }
    return text_format(arena, "%.*s%s", (int)(path_base(place) - place), place, name);
}

void place_clear_draft(Arena *arena, int root, ChangeItem *item) {
    const FileChange *change = &item->change;
    AUTO_CLOSE int hiding = -1;
    if (!change->draft || (item->moved && item->applied && !change->before.present) ||
        failed(parent_open(root, change->draft, false, &hiding)))
        return;
    const char *hidden = path_base(change->draft);
    if (faccessat(hiding, hidden, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    AUTO_LEASES WriteLeases leases = LEASES_NONE;
    bool spare = false;
    if (changeset_needs_content(item) && !item->staged)
        spare = true;
    else if (holds(hiding, hidden, &change->after) && !holds(hiding, hidden, &change->before))
        spare = item->applied || change->after.kind == ENTRY_LINK;
    else
        spare = item->applied && succeeded(leases_take(hiding, hidden, &leases)) &&
                holds(hiding, hidden, &change->before);
    if (spare) {
        unlinkat(hiding, hidden, 0);
        return;
    }
    leases_release(&leases);
    item->saved_as = save_beside(arena, root, hiding, change);
}
