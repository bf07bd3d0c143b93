/* Mounting, in the supervisor's own mount namespace. The host never sees these mounts, and the kernel removes
 * them however the supervisor ends. Nothing mounted here honours set-id bits. */
#pragma once

#include "lib/base/text.h"

#include <sys/types.h>

/* Moves this process into a mount namespace of its own, and without root into a user namespace as well. */
MUST_USE Result mounts_isolate(void);

MUST_USE Result mount_tmpfs(const char *target, uid_t owner, int64_t bytes, int64_t files);

MUST_USE Result mount_resize_tmpfs(int root, int64_t bytes, int64_t files);
/* A private set of a few pseudo-terminals. */
MUST_USE Result mount_terminals(const char *target);

typedef struct {
    bool writable;
    bool devices;
    bool dates_reads; /* every read or mapping of a file sets its access time */
    bool mapped;      /* owners are shown as this user namespace maps them */
    int mapping;
} BindOptions;

/* Shows `source` (relative to `folder`; "" is the folder itself), with whatever is mounted in it. */
MUST_USE Result mount_bind(int folder, const char *source, const char *target, BindOptions options);
/* A copy of what is mounted at `source`, attached nowhere. Later mounts in the original appear in it, and
 * none goes the other way. `read_only` is for its top alone. */
MUST_USE Result mount_copy(int folder, const char *source, bool read_only, int *copy);
/* Covers `place` with an overlay on `lower` whose changes go to `place`/upper. */
MUST_USE Result mount_overlay(const char *lower, const char *place, uid_t owner);
MUST_USE Result mount_make_read_only(const char *target);
/* What happens to it and to the mounts beneath it no longer reaches their copies. */
MUST_USE Result mount_make_private(const char *target);
/* Unmounts it and all beneath it, then removes the mount point. */
bool mount_remove(const char *target);

/* A new folder with that owner and group. */
MUST_USE Result folder_make_owned(int parent, const char *name, uid_t owner);
/* The group that goes with a uid: the same number, but our own group for our own uid. */
gid_t group_of(uid_t owner);
