/* The moves by which a ChangeSet changes the person's folder. Each is one rename, and what it displaces lies
 * under the change's hidden name until it is known that nobody wrote to it meanwhile. */
#pragma once

#include "runner/workdir/changeset.h"

/* Adds, replaces or removes files and links of one family, under its leases: all of them, or none. */
MUST_USE Result place_family(int root, ChangeItem *const *members, size_t count, bool trial);
/* Makes or removes a folder, or sets a mode and time. */
MUST_USE Result place_alone(int root, ChangeItem *item);
void place_take_back(int root, ChangeItem *item);
/* Removes what lies under the hidden name, or saves it beside its place if it exists nowhere else. */
void place_clear_draft(Arena *arena, int root, ChangeItem *item);
/* A folder gets its mode and time once all that goes into it is there. */
void place_finish_folder(int root, ChangeItem *item);
