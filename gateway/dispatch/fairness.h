/* Whose op goes next, and to which worker. These are pure functions of the loads and the time.
 *
 * - A free place goes to the org that holds the fewest, and among equals to the one served longest ago.
 * - Long ops compete for places. So an org that holds more than another one that is at work leaves a part of
 *   each worker free.
 * - Short ops compete for processors. So while a much quieter org is at work, a busy one may have only a few
 *   ops starting at once. An org that is alone is never held back. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    STARTING_MS = 100, /* for so long after it got its place, an op counts as starting */
    PACING_MS = 2000,  /* for so long after an op, an org is at work for the sake of pacing */
    RESERVING_MS =
        60000,        /* and for so long for the sake of the reserve; after that it has no effect at all */
    RESERVE_PART = 8, /* one place in so many */
    GIVE_WAY_MS = 25,
};

#define NO_CHOICE SIZE_MAX

typedef struct {
    int64_t holding;
    int64_t starting; /* of those */
    int64_t waiting;
    int64_t served;    /* the number of its last placement */
    int64_t active_at; /* when one of its ops last came or went */
    int64_t placed_at;
    bool passed_over; /* no worker has room for any of its waiting ops */
} OrgLoad;

typedef struct {
    size_t org; /* an index, or NO_CHOICE */
    bool leaves_reserve;
    bool paced; /* some org was held back, so ask again soon */
} OrgChoice;

/* `burst` is how many ops a busy org may have starting. */
OrgChoice fairness_choose_org(const OrgLoad *orgs, size_t count, int64_t burst, int64_t now);

/* A worker as one op sees it. Zeroed if that op cannot go there. */
typedef struct {
    int64_t capacity;
    int64_t assigned;  /* by this gateway */
    int64_t elsewhere; /* by others */
    int64_t sessions;  /* counted only for a step, for which each weighs as much as a full worker */
    bool has_files;    /* of the op's run, which makes up for being fuller by half */
} WorkerLoad;

/* The least loaded of those that have room, or NO_CHOICE. */
size_t fairness_choose_worker(const WorkerLoad *workers, size_t count, bool leaves_reserve);
