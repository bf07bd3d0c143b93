#include "lib/wire/view.h"

#include "lib/wire/agent.h"

const char *const workspace_view_names[] = {"shared", "home", "whole", NULL};

bool path_in_agent_home(const char *path) {
    return path && (text_equal(path, AGENT_HOME) || text_starts_with(path, AGENT_HOME "/"));
}

Result path_check_shared(const char *path) {
    if (path_in_agent_home(path))
        return fail(REASON_PATH_OUTSIDE_WORKSPACE, AGENT_HOME
                    " is a confined agent's private home, which no op can reach; use another path");
    return ok();
}

bool view_shows(WorkspaceView view, const char *path) {
    return view != (path_in_agent_home(path) ? VIEW_SHARED : VIEW_HOME);
}

WorkspaceView view_of_session(bool agent, bool own_tools) {
    return !agent ? VIEW_SHARED : own_tools ? VIEW_WHOLE : VIEW_HOME;
}

WorkspaceView view_of_grant(const Grant *grant) {
    return grant->session ? view_of_session(grant->session->agent, grant->session->own_tools) : VIEW_SHARED;
}
