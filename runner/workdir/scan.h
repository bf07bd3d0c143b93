/* The look at a shared folder that brings each path's `local` up to date. A file is read again only if its
 * stamp has changed. Special files, unreadable ones and what the filter hides count as absent. */
#pragma once

#include "runner/workdir/filter.h"
#include "runner/workdir/history.h"
#include "runner/workdir/tracked.h"

/* Has the kernel say which files of a folder have changed, so that a large one need not be looked through for
 * each op. Whenever it cannot say for certain, the answer is to look at everything. */
typedef struct {
    int fd;
    Map *folders;  /* their paths, by watch */
    bool complete; /* every folder is watched */
} Notifier;

typedef struct {
    const History *history;
    const Filter *filter;
    Tracker *tracker;
    int64_t files_max;
    Notifier notifier;
    int64_t whole_at; /* when all of the folder was last looked at */
    Map *aliased;     /* files with several names, which can change unannounced */
    Map *withheld;    /* paths that the defaults keep out and the agent might miss */
} Scan;

/* Lives as long as the arena. */
void scan_init(Arena *arena, const History *history, const Filter *filter, Tracker *tracker, Scan *scan);
/* The caller holds the history's lock and has finished any journal, so hidden files of that history are left
 * over from a crash, and are removed. With `whole`, it relies on no notification. */
MUST_USE Result scan_folder(Scan *scan, bool whole);
