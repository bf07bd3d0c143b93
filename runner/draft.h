/* A file on its way into one of the person's folders. It is written under a hidden name beside its place, so
 * nobody sees half of it, and its path follows no link, so it cannot land outside the folder. */
#pragma once

#include "runner/versions.h"

#define DRAFT_PREFIX ".capgate-draft"

typedef struct {
    int parent;
    int fd;
    const char *name;        /* its place in `parent` */
    const char *hidden_name; /* NULL once nothing lies under it */
} Draft;

/* AUTO_DRAFT Draft draft = DRAFT_NONE; whatever still has the hidden name is removed. */
#define AUTO_DRAFT __attribute__((cleanup(draft_discard)))
#define DRAFT_NONE ((Draft){.parent = -1, .fd = -1})
void draft_discard(Draft *draft);

/* Makes the folders on the way. Until it is given a mode, only its owner can read it. */
MUST_USE Result draft_open(Arena *arena, int root, const char *path, Draft *draft);
/* Gives it its name, in the place of any file that has it. */
MUST_USE Result draft_place(Draft *draft);

/* The folder that holds `path`, reached through no link. */
MUST_USE Result parent_open(int root, const char *path, bool make, int *parent);
/* conflict if something has the new name. */
MUST_USE Result rename_unless_taken(int from_folder, const char *from, int to_folder, const char *to);
/* Gives a folder the version's mode and time. */
MUST_USE Result folder_stamp(int root, const char *path, const FileVersion *version);
