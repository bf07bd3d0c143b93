/* What is known of each path in a shared folder, and the look at the folder that brings it up to date.
 * A file is read again only if its stamp has changed. */
#pragma once

#include "base/map.h"
#include "runner/workdir/filter.h"
#include "wire/hash.h"

typedef struct {
    Hash hash; /* absent: no such file */
    bool executable;
} Version;
bool version_equal(Version left, Version right);

typedef struct {
    uint64_t inode;
    int64_t size;
    int64_t changed_ns;
} Stamp;

typedef struct {
    const char *path;
    Version agreed; /* what both sides last had */
    Version local;
    Version remote;
    Stamp stamp; /* of the file when `local` was read; zero if that cannot be trusted */
    bool seen;
    Version stuck_local; /* the pair that could not be reconciled, so that it is said once */
    Version stuck_remote;
} Tracked;

typedef struct {
    int root;
    Filter filter;
    int64_t files_max;
    Map *tracked; /* by path; each is one allocation */
} Scan;

Tracked *scan_track(Scan *scan, const char *path);
/* Whether the file can be read, and the filter lets its opening bytes through. */
bool scan_shares_content(const Scan *scan, const char *path, int fd);
/* Sets `local` of every path. Links, special files and what the filter hides count as absent. */
MUST_USE Result scan_folder(Scan *scan);
