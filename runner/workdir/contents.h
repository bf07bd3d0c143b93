/* The contents that the undo history keeps, in content-defined chunks, so that an edit costs about what it
 * changed. A session's folder holds each chunk as HASH, and the list of a longer content's as HASH.chunks.
 *
 * A small file is kept whole. Of a large one, only the chunks that leave the shared folder are: the others
 * are read back from the files that still have them. */
#pragma once

#include "lib/base/map.h"
#include "runner/versions.h"

#define CONTENT_LARGE (8 * MIB)
/* Past this many files, flushing their whole file system costs less than flushing each. */
enum { FLUSHED_SINGLY_MAX = 8 };

typedef struct {
    Arena *arena;
    int session;
    Map *staying; /* the chunks of the large files that arrive in this step */
    size_t stored;
} ContentKeeper;

/* Keep all that arrive before any that leaves. One that leaves is a conflict unless it still has the
 * version's hash. */
MUST_USE Result content_keep_arriving(ContentKeeper *keeper, int fd, const FileVersion *version);
MUST_USE Result content_keep_leaving(ContentKeeper *keeper, int fd, const FileVersion *version);
/* Makes what was kept last through a power cut. */
MUST_USE Result content_keeper_flush(const ContentKeeper *keeper);

typedef struct {
    Arena *arena;
    Texts sessions; /* the folders to look in */
    int root;
    Texts large_files; /* beneath the root; each is read once, when a chunk is missing */
    Map *found;        /* where their chunks lie */
} ContentFinder;

/* Writes the content to an empty file that is open for reading too. not_found if part of it is gone. */
MUST_USE Result content_restore(ContentFinder *finder, Hash content, int fd);
