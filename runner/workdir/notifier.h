/* Has the kernel say which files of a folder have changed, so that a large one need not be looked through for
 * each op. Whenever it cannot say for certain, the answer is to look at everything. */
#pragma once

#include "lib/base/map.h"

typedef struct {
    int fd;
    Map *folders;  /* their paths, by watch */
    bool complete; /* every folder is watched */
} Notifier;

/* Lives as long as the arena. */
void notifier_init(Arena *arena, Notifier *notifier);
/* Starts over. Then add each folder before listing it; `prefix` is "" or ends in a slash. */
void notifier_restart(Notifier *notifier);
void notifier_add(Notifier *notifier, int folder, const char *prefix);
/* Adds the files and links that have changed to `paths`, as keys. False if that is not the whole story. */
bool notifier_changes(Notifier *notifier, Map *paths);
