/* A slot: one sandbox, for one op or session. It is started from a plan alone, so it can wait with the shell
 * as its only process. The op's files are mounted into it when they are known.
 *
 * - No caller gets a slot until /proc has shown its shell confined, under the planned uid, cgroup and root.
 * - Its volumes are never collected while any of its processes may live.
 * - Each step of its teardown sets a flag in its Cleanup, and none is skipped because another failed. Its uid
 * is used again only if all are set.
 *
 * Starting, linking, mounting, killing, reaping and tearing down all yield. */
#pragma once

#include "lib/process/child.h"
#include "sandbox/link/link.h"
#include "sandbox/supervisor/cgroup.h"
#include "sandbox/supervisor/child_task.h"
#include "sandbox/supervisor/collect.h"
#include "sandbox/supervisor/plan.h"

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

/* What an op left in its slot. The caller sets the first group of fields. */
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

/* launch.c */

/* The plan must outlive the slot. */
MUST_USE Result slot_start(Host *host, const Plan *plan, const char *root, Slot **slot);
/* A pipe for a program's output. `ours` does not block. */
MUST_USE Result slot_make_output(const Slot *slot, int *ours, int *theirs);
/* As sandbox_unavailable, with the cause's message and errno. */
MUST_USE Result sandbox_unbuilt(Result cause);

/* slot.c */

const char *slot_area_path(const Slot *slot, WorkspaceArea area);
bool slot_alive(const Slot *slot); /* and has said nothing since */
bool slot_running(const Slot *slot);
/* Opens its link, unless it has one. */
MUST_USE Result slot_link(Slot *slot, Links *links);
/* `tree` is NULL for the empty workspace. */
MUST_USE Result slot_mount_workspace(Slot *slot, const WorkspaceTree *tree, OpWorkspaceRule rule);
/* The same for a session, which gets a lasting volume for every area. They start empty unless the host has
 * overlays. */
MUST_USE Result slot_mount_lasting(Slot *slot, const WorkspaceTree *tree);
/* For an agent, once the lasting volumes have its snapshot and before it starts. Its home is made if need be,
 * and mounted by itself: so it is writable in every mode, and cannot be removed or replaced. */
MUST_USE Result slot_mount_home(const Slot *slot);
/* Whether they may write all of the area; and whether any of it, as they may an agent's home. */
bool slot_programs_write(const Slot *slot, WorkspaceArea area);
bool slot_programs_change(const Slot *slot, WorkspaceArea area);
/* Once a server's session has its first files, among which are the folders that it may write. */
MUST_USE Result slot_mount_server_folders(const Slot *slot);
/* Runs a child task as the sandbox's user, with the lasting volumes beside the plan's own descriptors. */
MUST_USE Result slot_run_task(const Slot *slot, ChildTaskPlan plan);
/* Takes its mounts out of the stage, after which no more can be added. The sandbox keeps them. */
void slot_unstage(Slot *slot);
/* The name of a writable place that has no room left, or NULL. */
const char *slot_full_place(const Slot *slot);

/* teardown.c, in the order of use */

/* Kills every process in it: the shell is their process 1. */
void slot_kill(Slot *slot);
/* Waits until no process is left. */
void slot_reap(Slot *slot);
/* The result is the harvest's. With a NULL harvest, the files are just dropped. */
MUST_USE Result slot_tear_down(Slot *slot, Harvest *harvest);
void slot_free(Slot *slot);
/* All four, for one whose files nobody wants. */
void slot_discard(Slot *slot);
