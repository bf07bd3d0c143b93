/* Tearing down a slot whose processes have ended, and harvesting its files on the way. Each step sets its
 * flag in the slot's Cleanup, and none is skipped because another failed. */
#pragma once

#include "sandbox/supervisor/collect.h"
#include "sandbox/supervisor/slot.h"

typedef struct {
    Arena *arena;
    const WorkspaceTree *tree; /* what the op saw */
    bool areas[AREA_TMP];
    bool of_program; /* then a volume that overflows stops it, where it would fail the harvest */
    bool stopped;    /* only logs/ changes, and the files of output/ become `unfinished` */

    int pack; /* -1 if nothing was written; the caller closes it */
    WorkspaceDelta changes;
    WorkspaceDelta unfinished;
    Omissions omissions;
    Result overflow; /* quota_exceeded if that stopped it */
} Harvest;

/* The result is the harvest's. With a NULL harvest, the files are just dropped. */
MUST_USE Result slot_tear_down(Slot *slot, Harvest *harvest);
