/* Finding what a session has changed in the workspace that it holds. A scan looks at every file in the upper
 * layers and reads those that its cache cannot vouch for. It runs in a child task, and the session must be
 * frozen. scanner_run() and scanner_close() yield. */
#pragma once

#include "sandbox/supervisor/slot.h"

typedef struct {
    const Slot *slot;
    int proc;               /* the sandbox's, borrowed */
    Map *written[AREA_TMP]; /* see Recollection */
    int stat_cache;
    int closings;
} Scanner;

typedef struct {
    const Workspace *held;
    WorkspaceDelta incoming; /* about to be merged, so nothing at these paths may be missed */
    bool packs;
    bool thorough; /* reads every file, since a program can hide a write from the cache */
    bool last;     /* leaves out what is past the limits, where it would fail */
} ScanPlan;

typedef struct {
    WorkspaceDelta changes;
    WorkspaceDelta own; /* those and the strays, as an exchange takes them */
    Omissions omissions;
    Room rooms[AREA_TMP];
    int pack; /* -1 unless it packed something; the caller closes it */
} Scan;

void scanner_open(const Slot *slot, int proc, Scanner *scanner);
void scanner_close(Scanner *scanner);
/* For each entry that joins the held workspace. */
void scanner_note(Scanner *scanner, const WorkspaceEntry *entry);
/* False if a scan would have found nothing just now. The session need not be frozen. */
bool scanner_has_work(const Scanner *scanner);
MUST_USE Result scanner_run(Arena *arena, Scanner *scanner, ScanPlan plan, Scan *scan);
