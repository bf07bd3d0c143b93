/* The hashes of a session's files, by inode and change time, so that a collection reads only what changed. It
 * lives in a file that only child tasks read and write, while the session is frozen. A change time misses
 * three kinds of write, so these files are read again:
 *
 * - one changed in the clock's present tick, which could change again within it;
 * - one that a process has mapped for writing;
 * - on a tmpfs, where a mapping need never touch the time, one that was closed after writing.
 *
 * A program that hides a write from it only keeps that write from leaving its own session. */
#pragma once

#include "lib/base/map.h"
#include "lib/wire/hash.h"

#include <sys/stat.h>

typedef struct StatCache StatCache;

/* `saved` is -1 at first. On a tmpfs, nothing is kept without `closings`, an inotify instance that lasts as
 * long as the cache. `mapped` is from mapped_files(). */
StatCache *stat_cache_load(Arena *arena, int saved, bool on_tmpfs, int closings, const Map *mapped);
/* The files that follow are in this folder. */
void stat_cache_enter(StatCache *cache, int folder);
bool stat_cache_find(const StatCache *cache, const char *path, const struct stat *status, Hash *hash);
void stat_cache_keep(StatCache *cache, const char *path, const struct stat *status, Hash hash);
/* Only what was kept since it was loaded. */
MUST_USE Result stat_cache_save(StatCache *cache, int file);

/* The workspace paths that the processes in a sandbox's /proc have mapped. Each value is a bool: whether one
 * can write to the file that way. */
Map *mapped_files(Arena *arena, int proc);
