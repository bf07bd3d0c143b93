#include "lib/store/approvals.h"

#include "lib/store/pieces.h"

const char *const approval_state_names[] = {"", "pending", "approved", "denied", "expired", "voided", NULL};

const Column approval_columns[] = {
    {COLUMN(Approval, org)},
    {COLUMN(Approval, id), .written = ON_INSERT},
    {COLUMN(Approval, run_id), .written = ON_INSERT},
    {COLUMN(Approval, op_id), .written = ON_INSERT},
    {COLUMN(Approval, workspace_version), .written = ON_INSERT},
    {COLUMN(Approval, workspace_hash), .written = ON_INSERT},
    {NAMED_COLUMN("requirements", Approval, requirements_json), .written = ON_INSERT},
    {COLUMN(Approval, created_at), .written = ON_INSERT},
    {COLUMN(Approval, expires_at), .written = ON_INSERT},
    {COLUMN(Approval, refers), .written = ON_INSERT},
    {COLUMN(Approval, state), .names = approval_state_names},
    {COLUMN(Approval, reason)},
    {COLUMN(Approval, decided_at)},
    {COLUMN(Approval, op)},
    {COLUMN(Approval, tool)},
    {COLUMN(Approval, correlation_id)},
    {COLUMN(Approval, op_status)},
    {COLUMN(Approval, request_hash)},
    {COLUMN(Approval, request)},
    {COLUMN(Approval, request_size)},
    {COLUMN(Approval, sensitive)},
    {COLUMN(Approval, specialist)},
    {COLUMN(Approval, on_behalf_of)},
    {COLUMN(Approval, on_behalf_of_verified)},
    {COLUMN(Approval, run_labels)},
    {COLUMN(Approval, manifest_hash)},
    {COLUMN(Approval, policy_hash)},
    {COLUMN(Approval, run_ends_at)},
    {COLUMN(Approval, revoked)},
    {COLUMN(Approval, read_at)},
    {NAMED_COLUMN("votes", Approval, votes_json)},
    {0},
};

static const Field vote_fields[] = {
    {TEXT_FIELD("person", Vote, person)},
    {TEXT_FIELD("role", Vote, role)},
    {BOOL_FIELD("approves", Vote, approves)},
    {BOOL_FIELD("clears", Vote, clears)},
    {TEXT_FIELD("comment", Vote, comment)},
    {INT_FIELD("time", Vote, time)},
    {TEXTS_FIELD("aliases", Vote, aliases)},
    {INT_FIELD("revoked_at", Vote, revoked_at)},
    {0},
};
static const Shape vote_shape = {sizeof(Vote), vote_fields, .open = true};

WRITE_STATEMENT(insert_approval, approval_columns, ON_INSERT,
                "INSERT INTO approvals ({columns}) VALUES ({values})");
STATEMENT(close_approval, "UPDATE approvals SET state = $2, reason = $3, decided_at = now_ms() "
                          "WHERE org = current_org() AND id = $1 AND decided_at IS NULL");
STATEMENT(insert_vote,
          "INSERT INTO approval_votes (approval_id, person, role, token_id, approves, clears, comment, "
          "time, aliases) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)");
STATEMENT(lock_run_of_approval,
          "SELECT FROM runs WHERE org = current_org() AND id = "
          "(SELECT run_id FROM approvals WHERE org = current_org() AND id = $1) FOR UPDATE");

/* $1 is the largest request to read, and a sensitive one is read only if `whole`. The page is chosen first,
 * so that only its rows are joined. */
#define SELECT_APPROVALS(whole, page) \
    "SELECT {columns} FROM (SELECT * FROM approvals WHERE org = current_org() AND " page ") a," \
    " LATERAL (SELECT op, tool, correlation_id, request_hash, sensitive, " OP_REQUEST_SIZE \
    " AS request_size," \
    "  CASE WHEN status = 'running' AND waiting_attempt = attempt THEN 'queued' ELSE status END AS " \
    "op_status," \
    "  CASE WHEN " OP_REQUEST_SIZE " <= $1::bigint AND (" whole " OR NOT sensitive) THEN " OP_REQUEST \
    " END AS request" \
    "  FROM ops WHERE org = a.org AND run_id = a.run_id AND id = a.op_id LIMIT 1) o," \
    " LATERAL (SELECT specialist, on_behalf_of, person IS NOT NULL AS on_behalf_of_verified," \
    "  labels AS run_labels, manifest_hash, policy_hash," \
    "  manifest_expires_at + grace_ms AS run_ends_at, revocation_of(runner_id, manifest_hash) AS revoked," \
    "  now_ms() AS read_at FROM runs WHERE org = a.org AND id = a.run_id LIMIT 1) r," \
    " LATERAL (SELECT coalesce(json_agg(vote ORDER BY number), '[]') AS votes FROM" \
    "  (SELECT *, (SELECT min(revoked_at) FROM revocations WHERE org IN (current_org(), 'system')" \
    "   AND kind = 'token' AND subject = token_id) AS revoked_at" \
    "  FROM approval_votes WHERE org = a.org AND approval_id = a.id) vote) v"
#define MATCHING \
    "($2::text IS NULL OR state = $2) AND ($3::text IS NULL OR run_id = $3) AND ($6::text IS NULL OR id = " \
    "$6)"

ROW_STATEMENT(select_approval, approval_columns, SELECT_APPROVALS("true", "id = $2"));
ROW_SEARCH(list_oldest_approvals, approval_columns,
           SELECT_APPROVALS("false", MATCHING " AND ($4::text IS NULL OR id > $4) ORDER BY id LIMIT $5"));
ROW_SEARCH(list_newest_approvals, approval_columns,
           SELECT_APPROVALS("false",
                            MATCHING " AND ($4::text IS NULL OR id < $4) ORDER BY id DESC LIMIT $5"));
ROW_STATEMENT(select_due_approvals, approval_columns, "SELECT org, id FROM approvals_due($1)");
STATEMENT(select_snapshot_files,
          "SELECT path, size, content_hash, CASE WHEN sensitive OR " IN_AGENT_HOME
          " THEN 'sensitive' ELSE 'normal' END, "
          "(SELECT id FROM artifacts WHERE org = f.org AND content_hash = f.content_hash "
          " ORDER BY run_id = $1 DESC, sensitive = f.sensitive DESC LIMIT 1) "
          "FROM (SELECT * FROM " ROWS_OF_VIEW "$4) f WHERE kind = 'file' ORDER BY path LIMIT $3");
ROW_STATEMENT(
    select_files_at, file_columns,
    "SELECT {columns} FROM (SELECT DISTINCT ON (path) * FROM (SELECT *, false AS beneath FROM " SNAPSHOT_ROWS
    " AND kind = 'file' AND path = ANY($3::text[]) UNION ALL"
    " SELECT found.*, true FROM unnest($4::text[]) folder, LATERAL (SELECT * FROM " SNAPSHOT_ROWS
    " AND kind = 'file' AND path > folder || '/' AND path < folder || '0' ORDER BY path LIMIT $5) found"
    ") every ORDER BY path, beneath) named ORDER BY beneath, path LIMIT $5");
ROW_STATEMENT(select_links, file_columns,
              "SELECT {columns} FROM " SNAPSHOT_ROWS " AND kind = 'link' ORDER BY path LIMIT $3");
ROW_STATEMENT(select_matching, file_columns,
              "SELECT {columns} FROM " SNAPSHOT_ROWS
              " AND kind <> 'folder' AND path ~ $3 ORDER BY path LIMIT $4");

void approval_insert(Tx *tx, const Approval *approval) {
    Json *requirements = json_new_array(tx_arena(tx));
    for (size_t i = 0; i < approval->requirements.count; i++)
        json_append(requirements,
                    shape_encode(tx_arena(tx), &requirement_shape, &approval->requirements.items[i]));
    Approval stored = *approval;
    stored.requirements_json = json_compact(tx_arena(tx), requirements);
    tx_write(tx, &insert_approval, NO_PARAMS, &stored, NULL);
}

void approval_close(Tx *tx, const char *id, ApprovalState state, const char *reason) {
    tx_queue(tx, &close_approval, PARAMS(id, approval_state_names[state], reason), NULL);
}

void approval_add_vote(Tx *tx, const char *id, const Vote *vote) {
    tx_queue(tx, &insert_vote,
             PARAMS(id, vote->person, vote->role, vote->token_id, vote->approves, vote->clears, vote->comment,
                    vote->time, vote->aliases),
             NULL);
}

static Result read_lists(Arena *arena, Approval *approval) {
    Json *list = NULL;
    TRY(json_parse(arena, approval->requirements_json, &list));
    for (size_t i = 0; i < json_count(list); i++) {
        Requirement requirement;
        TRY(shape_decode(arena, &requirement_shape, json_at(list, i), &requirement));
        PUSH(arena, &approval->requirements, requirement);
    }
    TRY(json_parse(arena, approval->votes_json, &list));
    for (size_t i = 0; i < json_count(list); i++) {
        Vote vote;
        TRY(shape_decode(arena, &vote_shape, json_at(list, i), &vote));
        vote.revoked = vote.revoked_at && (!approval->decided_at || vote.revoked_at < approval->decided_at);
        PUSH(arena, &approval->votes, vote);
    }
    return ok();
}

static Result find(Tx *tx, const char *id, int64_t request_max, Approval *approval) {
    Approval found;
    TRY(tx_read(tx, &select_approval, PARAMS(request_max, id), INTO_RECORD(&found)));
    if (!found.id)
        return fail(REASON_NOT_FOUND, "there is no approval %s; see `capgate approvals list`", id);
    *approval = found;
    return read_lists(tx_arena(tx), approval);
}

Result approval_lock(Tx *tx, const char *id, Approval *approval) {
    tx_queue(tx, &lock_run_of_approval, PARAMS(id), NULL);
    return find(tx, id, 0, approval);
}

Result approval_find(Tx *tx, const char *id, Approval *approval) {
    return find(tx, id, INT64_MAX, approval);
}

Result approvals_list(Db *db, Arena *arena, const char *org, const ApprovalFilter *filter,
                      Approvals *approvals) {
    size_t first = approvals->count;
    const char *state = filter->state ? approval_state_names[filter->state] : NULL;
    TRY(db_read(db, arena, org, filter->newest_first ? &list_newest_approvals : &list_oldest_approvals,
                PARAMS(filter->request_max, state, filter->run_id, filter->after, filter->limit, filter->id),
                APPEND_TO(approvals)));
    for (size_t i = first; i < approvals->count; i++)
        TRY(read_lists(arena, &approvals->items[i]));
    return ok();
}

Result approvals_due(Db *db, Arena *arena, int64_t limit, Approvals *approvals) {
    return db_read(db, arena, NULL, &select_due_approvals, PARAMS(limit), APPEND_TO(approvals));
}

Result snapshot_links(Tx *tx, const char *run_id, int64_t version, int64_t limit, WorkspaceFiles *links) {
    return tx_read(tx, &select_links, PARAMS(run_id, version, limit), INTO_LIST(links));
}

Result snapshot_matching(Tx *tx, const char *run_id, int64_t version, const char *pattern, int64_t limit,
                         WorkspaceFiles *files) {
    return tx_read(tx, &select_matching, PARAMS(run_id, version, pattern, limit), INTO_LIST(files));
}

Result snapshot_files_at(Tx *tx, const char *run_id, int64_t version, Texts paths, Texts folders,
                         int64_t limit, WorkspaceFiles *files) {
    return tx_read(tx, &select_files_at, PARAMS(run_id, version, paths, folders, limit), INTO_LIST(files));
}

const Shape snapshot_file_row =
    DOCUMENT("SnapshotFile", HAS(TEXT, "path"), HAS(INT, "size"), HAS(HASH, "contentHash"),
             HAS(TEXT, "redactionLevel", .names = redaction_level_names), MAY_HAVE(TEXT, "artifactId"));

Result approval_files(Db *db, const Approval *approval, WorkspaceView view, int64_t limit, Json *files) {
    return db_list(db, approval->org, &select_snapshot_files,
                   PARAMS(approval->run_id, approval->workspace_version, limit, workspace_view_names[view]),
                   &snapshot_file_row, files);
}
