#include "gateway/ops/server_facts.h"

#include "gateway/ops/read_paths.h"

Result server_facts_load(Tx *tx, const FactsQuery *query, const Run *run, FactsLoaded *loaded) {
    const LocalServer *server = query->subject->op->server;
    SessionFacts *session = &loaded->session;
    session->sees_files = false; /* not all of them */
    if (server->reach.shown.count == 0 || run->workspace.version == 0)
        return ok();
    if (run->workspace.sensitive_files > 0 && !session->sensitive)
        TRY(workspace_folders_sensitive(tx, run->id, run->workspace.version, server->reach.shown,
                                        &session->sensitive));
    if (query->paths == PATHS_NONE ||
        (query->paths == PATHS_THAT_TELL && !policy_tests_workspace_paths(query->policy)))
        return ok();
    return read_paths_of(query->subject->gateway, tx, query->paths == PATHS_ALL ? NULL : query->policy, run,
                         (ReadScope){VIEW_SHARED, session->opened, server}, &loaded->readable_paths);
}
