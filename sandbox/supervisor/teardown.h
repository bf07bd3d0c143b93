/* Tearing down a slot whose processes have ended, and harvesting its files on the way. Each step sets its
 * flag in the slot's Cleanup, and none is skipped because another failed. */
#pragma once

#include "sandbox/supervisor/collect.h"
#include "sandbox/supervisor/slot.h"

typedef struct {
    Arena *arena;
    const Tree *tree; /* what the op saw */
    bool areas[AREA_TMP];
    bool salvages; /* output/ is no part of the changes, and its files become `unfinished` */

    int pack; /* -1 if nothing was written; the caller closes it */
    WorkspaceDelta changes;
    WorkspaceDelta unfinished;
    Omissions omissions;
} Harvest;

/* The result is the harvest's. With a NULL harvest, the files are just dropped. */
MUST_USE Result slot_tear_down(Slot *slot, Harvest *harvest);
