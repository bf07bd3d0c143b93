/* A slot: one sandbox, for one op. It is started from a plan alone, so it can wait, confined and observed,
 * with the shell as its only process. The op's files are mounted into it when they are known. */
#pragma once

#include "lib/process/child.h"
#include "sandbox/link/link.h"
#include "sandbox/supervisor/cgroup.h"
#include "sandbox/supervisor/plan.h"
#include "sandbox/supervisor/tree.h"
#include "sandbox/supervisor/volume.h"

typedef struct {
    Arena *arena;
    Host *host;
    const Plan *plan;
    const char *path; /* a tmpfs in the stage: /tmp, /runtime/private, and the workspace's mount points */
    int folder;
    User *user;
    Cgroup cgroup;
    Cgroup egress_cgroup;         /* once it has had a link */
    Volume volumes[AREA_TMP + 1]; /* by area */

    Child bwrap;     /* until the shell is ready */
    pid_t group;     /* the process group of bwrap and the shell; 0 unless they run */
    pid_t shell_pid; /* as the host sees it */
    int shell;       /* a pidfd */
    int control;
    int outputs[2]; /* stdout and stderr; these three do not block */
    Link link;      /* until a job takes it over */

    Observed observed;
    Cleanup cleanup;
} Slot;

/* Returns once the shell is ready and has been seen to be confined. The plan must outlive the slot. */
MUST_USE Result slot_start(Host *host, const Plan *plan, const char *root, Slot **slot);
bool slot_alive(const Slot *slot); /* and has said nothing since */
bool slot_running(const Slot *slot);
/* Opens its link, unless it has one. */
MUST_USE Result slot_link(Slot *slot, Links *links);
/* `tree` is NULL for the empty workspace. */
MUST_USE Result slot_mount_workspace(Slot *slot, const WorkspaceTree *tree, OpKind op);
/* Takes its mounts out of the stage, after which no more can be added. The sandbox keeps them. */
void slot_unstage(Slot *slot);
/* The name of a writable place that has no room left, or NULL. */
const char *slot_full_place(const Slot *slot);

/* Kills every process in it: the shell is their process 1. */
void slot_kill(Slot *slot);
/* Waits until no process is left. */
void slot_reap(Slot *slot);
/* Kills, reaps, tears down and frees one whose files nobody wants. */
void slot_discard(Slot *slot);
/* After slot_reap() and slot_tear_down(). */
void slot_free(Slot *slot);
