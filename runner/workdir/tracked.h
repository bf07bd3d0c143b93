/* What is known of each path in a shared folder. Each side is compared with what it had when the two last
 * agreed. Those can differ, as when the folder's copy got a narrower mode or a coarser time. */
#pragma once

#include "runner/versions.h"

typedef struct {
    const char *path;
    FileVersion local;
    FileVersion remote;
    FileVersion agreed_local;
    FileVersion agreed_remote;
    Stamp stamp;    /* of the file when `local` was read */
    bool shared;    /* its name is known to pass the filter */
    bool sensitive; /* in the workspace */
    bool told;      /* the agent has heard that `remote` could not be copied */
    bool seen;      /* by the look or listing that is under way */
} Tracked;

/* The maps go by path. */
typedef struct {
    Arena *arena;
    Map *all;
    Map *due;     /* those of which a side has changed */
    Map *unsaved; /* those whose agreed versions or stamp have changed */
    Map *targets;
} Tracker;

/* Lives as long as the arena. */
void tracker_init(Arena *arena, Tracker *tracker);
Tracked *tracker_get(Tracker *tracker, const char *path); /* adds it if need be */
/* A copy whose target lasts as long as the tracker. */
FileVersion tracker_keep(Tracker *tracker, FileVersion version);
/* Frees it if neither side has or had it. */
void tracker_tidy(Tracker *tracker, Tracked *tracked);

void tracked_set_local(Tracker *tracker, Tracked *tracked, FileVersion local, Stamp stamp);
void tracked_set_remote(Tracker *tracker, Tracked *tracked, FileVersion remote);
void tracked_agree(Tracker *tracker, Tracked *tracked);
/* Counts the agent's change as dealt with, so that the person's version goes into the workspace. */
void tracked_person_wins(Tracker *tracker, Tracked *tracked);

bool tracked_changed_by_agent(const Tracked *tracked);
bool tracked_changed_by_person(const Tracked *tracked);
