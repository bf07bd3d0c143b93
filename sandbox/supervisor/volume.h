/* A volume: one of a sandbox's writable places, bounded in bytes and files by a project quota or else as a
 * tmpfs. Where the workspace has files there already, it holds the upper layer of an overlay on them.
 * volume_fill() yields. */
#pragma once

#include "sandbox/supervisor/tree.h"

#define VOLUME_ASIDE "aside"

typedef struct {
    const char *path; /* in the slot; NULL where there is no volume */
    int64_t max_bytes;
    int64_t max_files;
    uint32_t project; /* 0 for a tmpfs */
    const char *name; /* with a project: its folder in the host's work folder */
    int base;
    int upper;   /* holds what was written, and without an overlay all the rest */
    int visible; /* what the sandbox sees; -1 without an overlay */
    int lower;   /* the files that were there before; -1 if there were none */
    int root;    /* a session's: the folder above what the sandbox sees, which also has VOLUME_ASIDE */
} Volume;

/* Whether the filesystem that this is on enforces project quotas, and this process may set them. */
bool quotas_available(int filesystem);

/* `path`, `max_bytes` and `max_files` must be set. `index` tells a user's volumes apart. */
MUST_USE Result volume_mount(Arena *arena, Host *host, Volume *volume, uid_t owner, unsigned index);
MUST_USE Result volume_overlay(const Host *host, Volume *volume, const char *lower, uid_t owner);
/* Where there can be no overlay: copies the area's files in, and makes room for them. */
MUST_USE Result volume_fill(const Host *host, Volume *volume, const WorkspaceTree *tree, WorkspaceArea area);
/* For a session. The supervisor can then write to it even where the sandbox cannot, and can rename a file
 * out of the sandbox's sight. `lower` shows a whole tree that has this area, or is NULL. Resize it next. */
MUST_USE Result volume_make_lasting(const Host *host, Volume *volume, WorkspaceArea area, const char *lower,
                                    uid_t owner, bool writable);
/* Sets what it may hold in all, which is never less than it holds. */
MUST_USE Result volume_resize(const Host *host, Volume *volume, int64_t bytes, int64_t files);
bool volume_is_copy(const Volume *volume);
bool volume_written(const Volume *volume);
/* Whether the filesystem that `fd` is on, a volume or any tmpfs, has no room left to speak of. */
bool place_is_full(int fd);
/* Whether dropping all that it holds would keep the supervisor busy. */
bool place_is_heavy(int fd);

/* In a child task, as the owner. A tmpfs needs no emptying: it goes with its last descriptor. */
MUST_USE Result volume_empty(const Volume *volume);
void volume_close(Volume *volume);
/* Once it is unmounted and emptied. Clears the flags that do not hold. */
void volume_release(const Host *host, const Volume *volume, Cleanup *cleanup);
