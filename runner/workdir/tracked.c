#include "runner/workdir/tracked.h"

#include <stdlib.h>
#include <string.h>

static void release(void *all) {
    for (MapCursor at = {0}; map_next(all, &at);)
        free(at.value);
}

void tracker_init(Arena *arena, Tracker *tracker) {
    *tracker = (Tracker){arena, map_new_in(arena), map_new_in(arena), map_new_in(arena), map_new_in(arena)};
    arena_defer(arena, release, tracker->all);
}

Tracked *tracker_get(Tracker *tracker, const char *path) {
    Tracked *tracked = map_get(tracker->all, bytes_of(path));
    if (tracked)
        return tracked;
    size_t size = strlen(path) + 1;
    tracked = allocate(sizeof *tracked + size);
    tracked->path = memcpy(tracked + 1, path, size);
    map_put(tracker->all, bytes_of(path), tracked);
    return tracked;
}

FileVersion tracker_keep(Tracker *tracker, FileVersion version) {
    if (!version.target)
        return version;
    char *kept = map_get(tracker->targets, bytes_of(version.target));
    if (!kept) {
        kept = text_copy(tracker->arena, version.target);
        map_put(tracker->targets, bytes_of(kept), kept);
    }
    version.target = kept;
    return version;
}

void tracker_tidy(Tracker *tracker, Tracked *tracked) {
    if (tracked->local.present || tracked->remote.present || tracked->agreed_local.present ||
        tracked->agreed_remote.present)
        return;
    map_remove(tracker->due, bytes_of(tracked->path));
    map_remove(tracker->unsaved, bytes_of(tracked->path));
    free(map_remove(tracker->all, bytes_of(tracked->path)));
}

static void enlist(Map *list, Tracked *tracked) {
    map_put(list, bytes_of(tracked->path), tracked);
}

void tracked_set_local(Tracker *tracker, Tracked *tracked, FileVersion local, Stamp stamp) {
    if (!version_equal(&local, &tracked->local))
        enlist(tracker->due, tracked);
    if (stamp.inode && !IDENTICAL(&stamp, &tracked->stamp))
        enlist(tracker->unsaved, tracked);
    tracked->local = tracker_keep(tracker, local);
    tracked->stamp = stamp;
}

void tracked_set_remote(Tracker *tracker, Tracked *tracked, FileVersion remote) {
    if (!version_equal(&remote, &tracked->remote)) {
        enlist(tracker->due, tracked);
        tracked->told = false;
    }
    tracked->remote = tracker_keep(tracker, remote);
}

void tracked_agree(Tracker *tracker, Tracked *tracked) {
    tracked->agreed_local = tracked->local;
    tracked->agreed_remote = tracked->remote;
    enlist(tracker->unsaved, tracked);
}

void tracked_person_wins(Tracker *tracker, Tracked *tracked) {
    tracked->agreed_local = tracked->agreed_remote = tracked->remote;
    enlist(tracker->unsaved, tracked);
    enlist(tracker->due, tracked);
}

bool tracked_changed_by_agent(const Tracked *tracked) {
    return !version_equal(&tracked->remote, &tracked->agreed_remote);
}

bool tracked_changed_by_person(const Tracked *tracked) {
    return !version_equal(&tracked->local, &tracked->agreed_local);
}
