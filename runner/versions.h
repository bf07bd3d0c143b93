/* What lies at one path, in a workspace or on this host, and how it is read from a disk. */
#pragma once

#include "lib/base/file.h"
#include "lib/wire/workspace.h"

#include <sys/stat.h>

/* Zeroed means that nothing is there. */
typedef struct {
    bool present;
    EntryKind kind;
    Hash hash; /* of a file */
    int64_t size;
    int64_t mode;
    int64_t modified_ns;
    const char *target; /* of a link */
} FileVersion;

bool version_is(const FileVersion *version, EntryKind kind);
/* The same kind and content. */
bool version_alike(const FileVersion *left, const FileVersion *right);
/* Also the same mode and, for files, the same time. A folder's time follows whatever happens in it. */
bool version_equal(const FileVersion *left, const FileVersion *right);

/* The members that the gateway's listings have. NULL stands for an absent version. */
Json *version_encode(Arena *arena, const FileVersion *version);
MUST_USE Result version_decode(Arena *arena, const Json *json, FileVersion *version);

/* All but a file's hash and a link's target. Absent for a device, a pipe or a socket. */
FileVersion version_of_status(const struct stat *status);
/* Follows no link. Fails for a special file, and for a link whose target is not UTF-8. */
MUST_USE Result version_read(Arena *arena, int folder, const char *name, FileVersion *version);
MUST_USE Result link_read(Arena *arena, int folder, const char *name, const char **target);
/* Hashes a file from its start, copying it to `copy` unless that is -1. */
MUST_USE Result content_hash(int fd, int copy, Hash *hash);

/* For a failed change to this host's files, by errno: internal_error if it may pass, as a full disk does, and
 * otherwise path_not_writable. */
MUST_USE Result fail_to_change(const char *what);

/* The mode that an agent's entry gets on this host: it lets nobody read or write who could not read or write
 * what it `succeeds`, or, if that is absent or of another kind, whom the umask keeps out. */
int64_t version_mode_allowed(const FileVersion *wanted, const FileVersion *succeeds);
/* Gives an open file or folder the version's mode and time. */
MUST_USE Result version_stamp_on(int fd, const FileVersion *version);
/* Makes a link with the version's target and time. Like symlinkat(), it returns -1 and sets errno. */
int version_make_link(int folder, const char *name, const FileVersion *version);

/* Enough of a file's status to tell that it has not changed. Zeroed matches nothing. */
typedef struct {
    int64_t inode;
    int64_t changed_ns;
} Stamp;

/* Zeroed for a file so young that it could change again within one tick of its file system's clock. */
Stamp stamp_of(const struct stat *status);
bool stamp_matches(Stamp stamp, const struct stat *status);
