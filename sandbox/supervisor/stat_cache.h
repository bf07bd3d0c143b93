/* The hashes of a session's files, by inode and change time, so that a collection reads only what changed. It
 * lives in a file that only child tasks read and write, while the session is frozen. A change time misses
 * some writes, so these files are read again:
 *
 * - one changed in the clock's present tick, which could change again within it;
 * - one that a process has mapped for writing;
 * - on a tmpfs, where a mapping need never touch that time: one that was closed after writing, and one that
 *   is open for reading and writing and has a new access time, which each mapping gives it.
 *
 * A program that sets out to can still hide a write. So the cache is not asked before an approved step, about
 * a file that is to be written over, or when a tmpfs is read for the last time. */
#pragma once

#include "lib/base/map.h"
#include "lib/wire/hash.h"

#include <sys/stat.h>

typedef struct StatCache StatCache;

/* `saved` is -1 at first. On a tmpfs, nothing is kept without `closings`, an inotify instance that lasts as
 * long as the cache. `open_files` is from open_files_find(). */
StatCache *stat_cache_load(Arena *arena, int saved, bool on_tmpfs, int closings, const Map *open_files);
/* It will not be found. */
void stat_cache_doubt(StatCache *cache, const char *path);
/* The files that follow are in this folder. */
void stat_cache_enter(StatCache *cache, int folder);
bool stat_cache_find(const StatCache *cache, const char *path, const struct stat *status, Hash *hash);
void stat_cache_keep(StatCache *cache, const char *path, const struct stat *status, Hash hash);
/* Only what was kept since it was loaded. */
MUST_USE Result stat_cache_save(StatCache *cache, int file);
