/* The plan of a sandbox: all that can be settled from a grant before its op and files are known. Making one
 * is a pure function, so equal plans share started slots, and the plan's hash is evidence's profileHash. */
#pragma once

#include "lib/wire/view.h"

#define SANDBOX_UID "1000" /* as programs see it */
#define SANDBOX_HOSTNAME "sandbox"
#define SANDBOX_SHELL_PATH "/runtime/bin/capgate-shell"
#define LAUNCH_TREE "/sandbox" /* where bwrap finds the finished tree; see mount_stage.h */

typedef struct {
    SandboxMode mode;
    Hash image;
    Texts runtime_paths; /* sorted; none lies within another, or within the host's libraries */
    Texts executables;   /* allowed and helpers, sorted */
    Limits limits;
    bool linked; /* it has a network, so its slots never serve an op that has none */
    WorkspaceView view;
    bool server;    /* it is for a local MCP server */
    Texts writable; /* the only folders of the workspace that a server may write */
    Hash hash;
} Plan;

/* A folder of a slot that is mounted in its copy of the plan's root. */
typedef struct {
    const char *part;
    const char *place;
    bool read_only; /* itself; what is mounted in it stays as it is */
} Graft;
enum { GRAFT_COUNT = 3 };
extern const Graft slot_grafts[GRAFT_COUNT];

/* bwrap's whole command line. Ends with NULL. */
extern const char *const bwrap_arguments[];
/* The host's folders that a root without an image shows. Ends with NULL. */
extern const char *const host_library_folders[];

/* Strings point into the grant. Fails for a grant that no sandbox may be built for. */
MUST_USE Result plan_make(Arena *arena, const Grant *grant, Plan *plan);
Plan plan_copy(Arena *arena, const Plan *plan);

/* Whether `path` is `folder` or lies beneath it, going by their names. */
bool path_within(const char *path, const char *folder);
