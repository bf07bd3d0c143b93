/* What of a run's workspace an op has. The workspace has two parts, an agent's home and all the rest, and a
 * view is one of them or both. An op's snapshot, its hash, the files that rules judge it on and the changes
 * that it may report are all those of its view, so a sandbox never holds what its view leaves out. Pure. */
#pragma once

#include "lib/wire/grant.h"

typedef enum {
    VIEW_SHARED, /* all but the home: of every op that is not an agent's */
    VIEW_HOME,   /* of an agent */
    VIEW_WHOLE,  /* of an agent with its own tools */
    VIEW_COUNT
} WorkspaceView;
extern const char *const workspace_view_names[];

/* Whether a path in the one spelling is AGENT_HOME or lies beneath it. NULL does not. */
bool path_in_agent_home(const char *path);
/* path_outside_workspace if it does. */
MUST_USE Result path_check_shared(const char *path);

bool view_shows(WorkspaceView view, const char *path);
WorkspaceView view_of_session(bool agent, bool own_tools);
WorkspaceView view_of_grant(const Grant *grant);
