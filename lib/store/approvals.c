#include "lib/store/approvals.h"

#include "lib/store/row_json.h"

const char *const approval_state_names[] = {"", "pending", "approved", "denied", "expired", "voided", NULL};

STATEMENT(
    insert_approval,
    "INSERT INTO approvals (id, run_id, op_id, workspace_version, workspace_hash, requirements, created_at, "
    "expires_at, names_files) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)");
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
    "SELECT a.org, a.id, a.run_id, a.op_id, a.workspace_version, a.workspace_hash, a.requirements, " \
    "a.created_at, " \
    "a.expires_at, a.state, a.reason, a.decided_at, o.op, o.tool, o.correlation_id, " \
    "CASE WHEN o.status = 'running' AND o.waiting_attempt = o.attempt THEN 'queued' ELSE o.status END, " \
    "o.request_hash, " \
    "CASE WHEN length(o.request) <= $1::bigint AND (" whole " OR NOT o.sensitive) " \
    "THEN o.request END, length(o.request), r.specialist, " \
    "r.on_behalf_of, " \
    "r.labels, r.manifest_hash, r.policy_hash, r.manifest_expires_at + r.grace_ms, " \
    "revocation_of(r.runner_id, r.manifest_hash), now_ms(), " \
    "(SELECT json_agg(json_build_array(person, role, approves, clears, comment, time, (" \
    "    SELECT min(revoked_at) FROM revocations WHERE org IN (current_org(), 'system') AND kind = 'token' " \
    "AND subject = " \
    "v.token_id" \
    "), aliases) ORDER BY number)::text FROM approval_votes v WHERE org = a.org AND approval_id = a.id), " \
    "o.sensitive, o.op = 'browser_step' OR " \
    "coalesce(a.names_files, o.op IN ('exec_argv', 'artifact_read') AND a.workspace_version > 0) OR " \
    "(o.op = 'artifact_write' AND position('\"contentRef\":' IN o.request) > 0) IS TRUE OR " \
    "(o.op = 'http_request' AND position('\"requestRef\":' IN o.request) > 0) IS TRUE " \
    "FROM (SELECT * FROM approvals WHERE org = current_org() AND " page ") a, " \
    "LATERAL (SELECT * FROM ops WHERE org = a.org AND run_id = a.run_id AND id = a.op_id LIMIT 1) o, " \
    "LATERAL (SELECT * FROM runs WHERE org = a.org AND id = a.run_id LIMIT 1) r"

STATEMENT(select_approval, SELECT_APPROVALS("true", "id = $2"));
SEARCH_STATEMENT(list_oldest_approvals,
                 SELECT_APPROVALS("false", "($2::text IS NULL OR state = $2) AND ($3::text IS NULL OR run_id "
                                           "= $3) AND ($4::text IS NULL OR id > $4) "
                                           "AND ($6::text IS NULL OR id = $6) ORDER BY id LIMIT $5"));
SEARCH_STATEMENT(
    list_newest_approvals,
    SELECT_APPROVALS(
        "false",
        "($2::text IS NULL OR state = $2) AND ($3::text IS NULL OR run_id = $3) "
        "AND ($4::text IS NULL OR id < $4) AND ($6::text IS NULL OR id = $6) ORDER BY id DESC LIMIT $5"));
STATEMENT(select_due_approvals, "SELECT org, id FROM approvals_due($1)");
STATEMENT(select_snapshot_files,
          "SELECT path, size, content_hash, CASE WHEN sensitive THEN 'sensitive' ELSE 'normal' END, "
          "(SELECT id FROM artifacts WHERE org = f.org AND content_hash = f.content_hash "
          " ORDER BY run_id = $1 DESC, sensitive = f.sensitive DESC LIMIT 1) "
          "FROM (SELECT * FROM " WORKSPACE_ROWS ") f WHERE from_version <= $2 "
          "AND (to_version IS NULL OR to_version > $2) AND kind = 'file' ORDER BY path LIMIT $3");
#define IN_SNAPSHOT \
    " FROM " WORKSPACE_ROWS " AND from_version <= $2" \
    " AND (to_version IS NULL OR to_version > $2)"
STATEMENT(select_files_at,
          "SELECT " WORKSPACE_FILE_COLUMNS " FROM (SELECT DISTINCT ON (path) * FROM ("
          "SELECT *, false AS beneath" IN_SNAPSHOT " AND kind = 'file' AND path = ANY($3::text[]) UNION ALL"
          " SELECT found.*, true FROM unnest($4::text[]) folder, LATERAL (SELECT *" IN_SNAPSHOT
          " AND kind = 'file' AND path > folder || '/' AND path < folder || '0' ORDER BY path LIMIT $5) found"
          ") every ORDER BY path, beneath) named ORDER BY beneath, path LIMIT $5");
STATEMENT(select_links,
          "SELECT " WORKSPACE_FILE_COLUMNS IN_SNAPSHOT " AND kind = 'link' ORDER BY path LIMIT $3");
STATEMENT(select_matching, "SELECT " WORKSPACE_FILE_COLUMNS IN_SNAPSHOT
                           " AND kind <> 'folder' AND path ~ $3 ORDER BY path LIMIT $4");

void approval_insert(Tx *tx, const Approval *approval) {
    Json *requirements = json_new_array(tx_arena(tx));
    for (size_t i = 0; i < approval->requirements.count; i++)
        json_append(requirements,
                    shape_encode(tx_arena(tx), &requirement_shape, &approval->requirements.items[i]));
    tx_queue(tx, &insert_approval,
             PARAMS(approval->id, approval->run_id, approval->op_id, approval->workspace_version,
                    hash_bytes(&approval->workspace_hash), json_compact(tx_arena(tx), requirements),
                    approval->created_at, approval->expires_at, approval->refers),
             NULL);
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

static Result read_lists(Arena *arena, Bytes requirements, Bytes votes, Approval *approval) {
    Json *list = NULL;
    TRY(json_parse(arena, requirements, &list));
    for (size_t i = 0; i < json_count(list); i++) {
        Requirement requirement;
        TRY(shape_decode(arena, &requirement_shape, json_at(list, i), &requirement));
        PUSH(arena, &approval->requirements, requirement);
    }
    TRY(json_parse(arena, votes.data ? votes : BYTES("[]"), &list));
    for (size_t i = 0; i < json_count(list); i++) {
        const Json *vote = json_at(list, i), *names = json_at(vote, 7);
        int64_t revoked_at = json_int_or(json_at(vote, 6), 0);
        bool revoked = revoked_at && (!approval->decided_at || revoked_at < approval->decided_at);
        Texts aliases = {0};
        for (size_t k = 0; k < json_count(names); k++)
            PUSH(arena, &aliases, json_text(json_at(names, k)));
        PUSH(arena, &approval->votes,
             (Vote){json_text(json_at(vote, 0)), json_text(json_at(vote, 1)), NULL,
                    json_truth(json_at(vote, 2)), json_truth(json_at(vote, 3)), json_text(json_at(vote, 4)),
                    json_int_or(json_at(vote, 5), 0), revoked_at, revoked, .aliases = aliases});
    }
    return ok();
}

static Result read_approval(Row row, Approval *approval) {
    *approval = (Approval){
        .org = row_text(row, 0),
        .id = row_text(row, 1),
        .run_id = row_text(row, 2),
        .op_id = row_text(row, 3),
        .workspace_version = row_int(row, 4),
        .workspace_hash = row_hash(row, 5),
        .created_at = row_int(row, 7),
        .expires_at = row_int(row, 8),
        .state = (ApprovalState)row_enum(row, 9, approval_state_names),
        .reason = row_text(row, 10),
        .decided_at = row_int(row, 11),
        .op = row_text(row, 12),
        .tool = row_text(row, 13),
        .correlation_id = row_text(row, 14),
        .op_status = row_text(row, 15),
        .request_hash = row_hash(row, 16),
        .request = row_bytes(row, 17),
        .request_size = row_int(row, 18),
        .specialist = row_text(row, 19),
        .on_behalf_of = row_text(row, 20),
        .run_labels = row_texts(row, 21),
        .manifest_hash = row_hash(row, 22),
        .policy_hash = row_hash(row, 23),
        .run_ends_at = row_int(row, 24),
        .revoked = row_text(row, 25),
        .read_at = row_int(row, 26),
        .sensitive = row_bool(row, 28),
        .refers = row_bool(row, 29),
    };
    return read_lists(row.rows->arena, row_bytes(row, 6), row_bytes(row, 27), approval);
}

static Result find(Tx *tx, const char *id, int64_t request_max, Approval *approval) {
    Rows rows;
    TRY(tx_query(tx, &select_approval, PARAMS(request_max, id), &rows));
    if (rows.count == 0)
        return fail(REASON_NOT_FOUND, "there is no approval %s; see `capgate approvals list`", id);
    return read_approval(rows_at(&rows, 0), approval);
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
    Rows rows;
    const char *state = filter->state ? approval_state_names[filter->state] : NULL;
    TRY(db_query(db, arena, org, filter->newest_first ? &list_newest_approvals : &list_oldest_approvals,
                 PARAMS(filter->request_max, state, filter->run_id, filter->after, filter->limit, filter->id),
                 &rows));
    FOR_EACH_ROW(row, &rows) {
        Approval approval;
        TRY(read_approval(row, &approval));
        PUSH(arena, approvals, approval);
    }
    return ok();
}

Result approvals_due(Db *db, Arena *arena, int64_t limit, Approvals *approvals) {
    Rows rows;
    TRY(db_query(db, arena, NULL, &select_due_approvals, PARAMS(limit), &rows));
    FOR_EACH_ROW(row, &rows) {
        PUSH(arena, approvals, (Approval){row_text(row, 0), row_text(row, 1)});
    }
    return ok();
}

Result snapshot_links(Tx *tx, const char *run_id, int64_t version, int64_t limit, WorkspaceFiles *links) {
    return workspace_files_query(tx, &select_links, PARAMS(run_id, version, limit), links);
}

Result snapshot_matching(Tx *tx, const char *run_id, int64_t version, const char *pattern, int64_t limit,
                         WorkspaceFiles *files) {
    return workspace_files_query(tx, &select_matching, PARAMS(run_id, version, pattern, limit), files);
}

Result snapshot_files_at(Tx *tx, const char *run_id, int64_t version, Texts paths, Texts folders,
                         int64_t limit, WorkspaceFiles *files) {
    return workspace_files_query(tx, &select_files_at, PARAMS(run_id, version, paths, folders, limit), files);
}

Result approval_files(Db *db, const Approval *approval, int64_t limit, Json *files) {
    static const Cell cells[] = {{"path", CELL_TEXT},        {"size", CELL_INT},
                                 {"contentHash", CELL_HASH}, {"redactionLevel", CELL_TEXT},
                                 {"artifactId", CELL_TEXT},  {0}};
    return db_list(db, approval->org, &select_snapshot_files,
                   PARAMS(approval->run_id, approval->workspace_version, limit), cells, files);
}
