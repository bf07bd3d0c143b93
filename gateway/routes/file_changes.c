/* What has changed in a run's workspace, so that a copy of it is kept up to date at the cost of the changes.
 */
#include "gateway/ops/access.h"
#include "gateway/ops/views.h"
#include "lib/store/workspace_changes.h"

enum { CHANGES_MAX = 1000 };

typedef struct {
    int64_t since;
} Query;

static const Field fields[] = {
    {INT_FIELD("since", Query, since), .help = "The workspace's version that the caller knows."}, {0}};
static const Shape query_shape = {sizeof(Query), fields};

static Result list_changes(Request *request) {
    const Query *query = request->query;
    AUTO_TX Tx *tx = request_tx(request);
    Run run;
    WorkspaceFiles changes = {0};
    TRY(request_run_in(request, tx, &run));
    if (query->since < run.workspace.version)
        TRY(workspace_changes(tx, run.id, query->since, run.workspace.version, CHANGES_MAX + 1, &changes));
    Json *reply = json_new_object(request->arena);
    json_set_int(reply, "version", run.workspace.version);
    json_set_bool(reply, "complete", changes.count <= CHANGES_MAX);
    Json *files = json_set_array(reply, "files"), *removed = json_set_array(reply, "removed");
    for (size_t i = 0; i < changes.count && changes.count <= CHANGES_MAX; i++) {
        if (changes.items[i].entry.deleted)
            json_append(removed, json_new_text(request->arena, changes.items[i].entry.path));
        else
            json_append(files, workspace_file_json(request->arena, &changes.items[i]));
    }
    return reply_json(request, 200, reply);
}

const Route file_changes_routes[] = {
    {BOTH_LISTENERS, "GET", "/v1/runs/{run}/files/changes", ALLOW_RUNNER | ALLOW_READERS, list_changes,
     "List what was written or removed since a version of the workspace.", .query = &query_shape},
    {0},
};
