#include "lib/store/workspaces.h"

#include <sys/param.h>

#define PAST_EVERY_NAME "\U0010FFFF\U0010FFFF"

const Column file_columns[] = {
    {NAMED_COLUMN("path", WorkspaceFile, entry.path), .written = ON_INSERT},
    {NAMED_COLUMN("content_hash", WorkspaceFile, entry.content_hash), .written = ON_INSERT},
    {NAMED_COLUMN("size", WorkspaceFile, entry.size), .written = ON_INSERT},
    {NAMED_COLUMN("mode", WorkspaceFile, entry.mode), .written = ON_INSERT},
    {NAMED_COLUMN("kind", WorkspaceFile, entry.kind), .written = ON_INSERT, .names = entry_kind_names},
    {NAMED_COLUMN("modified_ns", WorkspaceFile, entry.modified_ns), .written = ON_INSERT},
    {NAMED_COLUMN("target", WorkspaceFile, entry.target), .written = ON_INSERT},
    {COLUMN(WorkspaceFile, sensitive), .written = ON_INSERT},
    {NAMED_COLUMN("deleted", WorkspaceFile, entry.deleted), .on_request = true},
    {COLUMN(WorkspaceFile, changed_in), .on_request = true},
    {0},
};

/* The files that only the newer of two versions has, then those that only the older has. $4 says whether the
 * older is being left. `size >= 0` lets the index of additions serve. */
ROW_STATEMENT(read_difference, file_columns,
              "SELECT {columns}, NOT $4 AS deleted FROM " WORKSPACE_ROWS " AND size >= 0"
              " AND from_version > $2 AND from_version <= $3 AND coalesce(to_version > $3, true)" AND_SHOWN_IN
              "$5 UNION ALL SELECT {columns}, $4 FROM " WORKSPACE_ROWS
              " AND to_version > $2 AND to_version <= $3 AND from_version - $2 <= 0" AND_SHOWN_IN "$5");
/* The same from version 0, for a view that may be a small part of the whole. */
ROW_STATEMENT(read_home, file_columns,
              "SELECT {columns}, false AS deleted FROM " ROWS_OF_VIEW "'home' AND path >= '" AGENT_HOME
              "' AND path < '" AGENT_HOME "0'");
#define CHANGED_ROWS \
    "SELECT {columns}, coalesce(to_version <= $3, false) AS deleted FROM " WORKSPACE_ROWS AND_SHOWN_IN \
    "'shared'"
ROW_STATEMENT(read_changes, file_columns,
              "SELECT DISTINCT ON (path) * FROM (" CHANGED_ROWS
              " AND size >= 0 AND from_version > $2 AND from_version <= $3 UNION ALL " CHANGED_ROWS
              " AND to_version > $2 AND to_version <= $3) touched ORDER BY path, deleted LIMIT $4");
STATEMENT(find_stranger,
          "SELECT FROM unnest($3::bytea[]) wanted (hash) WHERE"
          " (SELECT true FROM " ROWS_OF_VIEW "$4 AND content_hash = hash LIMIT 1) IS NULL LIMIT 1");
ROW_STATEMENT(find_files, file_columns,
              "SELECT found.* FROM unnest($3::text[]) wanted (name), LATERAL (SELECT {columns}"
              " FROM " ROWS_OF_VIEW
              "$4 AND path = name ORDER BY path DESC, from_version DESC LIMIT 1) found");
ROW_STATEMENT(list_files, file_columns,
              "SELECT {columns} FROM " ROWS_OF_VIEW "$8 AND path >= $3 AND path < $3 || $6"
              " AND path > $4 AND kind <> ALL ($7::text[]) ORDER BY path LIMIT $5");
/* A line that is mostly history is left behind, since a listing walks all of a line's rows. */
STATEMENT(continue_line,
          "WITH source AS (UPDATE runs SET workspace_continued = true, workspace_line = "
          "coalesce(workspace_line, id)"
          " WHERE id = $1 AND ended_at IS NOT NULL AND NOT workspace_continued"
          " AND NOT EXISTS (SELECT FROM " WORKSPACE_ROWS " AND to_version IS NOT NULL OFFSET $3)"
          " RETURNING workspace_line, workspace_version, workspace_sum, home_sum)"
          " UPDATE runs SET (workspace_line, workspace_since, workspace_version, workspace_sum, home_sum) ="
          " (source.workspace_line, source.workspace_version, source.workspace_version, source.workspace_sum,"
          " source.home_sum) FROM source WHERE id = $2");
ROW_STATEMENT(copy_files, file_columns,
              "INSERT INTO workspace_files (run_id, from_version, {columns})"
              " SELECT $3, 1, {columns} FROM " ROWS_OF_VIEW "'whole'");
STATEMENT(
    copy_sum,
    "UPDATE runs SET workspace_version = 1,"
    " (workspace_sum, home_sum) = (SELECT workspace_sum, home_sum FROM runs WHERE id = $1) WHERE id = $2");

WorkspaceHead workspace_seen(WorkspaceHead head, WorkspaceView view) {
    bool has_home = hash_present(head.home_hash);
    if (view == VIEW_HOME) {
        head.hash = has_home ? head.home_hash : workspace_empty_hash();
        head.sensitive_files = head.home_sensitive_files;
    } else if (view == VIEW_WHOLE && has_home) {
        head.hash = head.whole_hash;
        head.sensitive_files += head.home_sensitive_files;
    }
    return head;
}

/* What every path of the view starts with, which lets the index pass over the others. */
static const char *common_prefix(WorkspaceView view) {
    return view == VIEW_HOME ? AGENT_HOME : "";
}

static void mark_home(WorkspaceFiles files) {
    for (size_t i = 0; i < files.count; i++)
        files.items[i].sensitive |= path_in_agent_home(files.items[i].entry.path);
}

Result workspace_delta(Db *db, Arena *arena, const char *org, const char *run_id, int64_t from, int64_t to,
                       WorkspaceView view, WorkspaceDelta *delta) {
    *delta = (WorkspaceDelta){0};
    if (from == to)
        return ok();
    Rows rows;
    if (view == VIEW_HOME && from == 0)
        TRY(db_query(db, arena, org, &read_home, PARAMS(run_id, to), &rows));
    else
        TRY(db_query(db, arena, org, &read_difference,
                     PARAMS(run_id, MIN(from, to), MAX(from, to), from < to, workspace_view_names[view]),
                     &rows));
    WorkspaceFile file;
    Map *arriving = map_new_in(arena);
    FOR_EACH_ROW(row, &rows) {
        row_read(row, INTO_RECORD(&file));
        if (!file.entry.deleted)
            map_put(arriving, bytes_of(file.entry.path), &rows);
    }
    /* Removals come first, so that a folder can take the place of a file. */
    FOR_EACH_ROW(row, &rows) {
        row_read(row, INTO_RECORD(&file));
        if (!map_get(arriving, bytes_of(file.entry.path)))
            PUSH(arena, delta, (WorkspaceEntry){.path = file.entry.path, .deleted = true});
    }
    FOR_EACH_ROW(row, &rows) {
        row_read(row, INTO_RECORD(&file));
        if (!file.entry.deleted)
            PUSH(arena, delta, file.entry);
    }
    return ok();
}

Result workspace_changes(Tx *tx, const char *run_id, int64_t since, int64_t version, int64_t limit,
                         WorkspaceFiles *changes) {
    return tx_read(tx, &read_changes, PARAMS(run_id, since, version, limit), INTO_LIST(changes));
}

Result workspace_holds_blobs(Db *db, const char *org, const char *run_id, int64_t version, WorkspaceView view,
                             const Hash *hashes, size_t count) {
    AUTO_ARENA Arena *arena = arena_new();
    ParamArray wanted = {0};
    for (size_t i = 0; i < count; i++)
        ARRAY_ADD(arena, &wanted, hashes[i]);
    bool lacks_some;
    TRY(db_read(db, arena, org, &find_stranger, PARAMS(run_id, version, wanted, workspace_view_names[view]),
                WHETHER_ANY(&lacks_some)));
    return lacks_some ? fail(REASON_NOT_FOUND, "The op's workspace has no such content.") : ok();
}

Result workspace_files_find(Tx *tx, const char *run_id, int64_t version, WorkspaceView view, Texts paths,
                            WorkspaceFiles *files) {
    TRY(tx_read(tx, &find_files, PARAMS(run_id, version, paths, workspace_view_names[view]),
                INTO_LIST(files)));
    mark_home(*files);
    return ok();
}

Result workspace_file_find(Tx *tx, const char *run_id, int64_t version, WorkspaceView view, const char *path,
                           WorkspaceFile *file) {
    WorkspaceFiles found;
    TRY(workspace_files_find(tx, run_id, version, view, TEXTS(path), &found));
    if (found.count == 0)
        return fail(REASON_NOT_FOUND, "Run %s has no file %s.", run_id, path);
    *file = found.items[0];
    return ok();
}

Result workspace_list(Tx *tx, const char *run_id, int64_t version, WorkspaceFilter filter,
                      WorkspaceFiles *files) {
    Texts omitted = {0};
    for (EntryKind kind = ENTRY_FILE; kind <= ENTRY_FOLDER; kind++)
        if (filter.omitted & 1U << kind)
            PUSH(tx_arena(tx), &omitted, entry_kind_names[kind]);
    TRY(tx_read(tx, &list_files,
                PARAMS(run_id, version, filter.prefix ? filter.prefix : common_prefix(filter.view),
                       filter.after ? filter.after : "", param_int_or_null(filter.limit), PAST_EVERY_NAME,
                       omitted, workspace_view_names[filter.view]),
                INTO_LIST(files)));
    mark_home(*files);
    return ok();
}

Result workspace_readable_paths(Tx *tx, const char *run_id, int64_t version, WorkspaceView view,
                                Texts *paths) {
    WorkspaceFiles files;
    TRY(workspace_list(tx, run_id, version, (WorkspaceFilter){.omitted = 1U << ENTRY_FOLDER, .view = view},
                       &files));
    *paths = (Texts){0};
    for (size_t i = 0; i < files.count; i++)
        PUSH(tx_arena(tx), paths, files.items[i].entry.path);
    return ok();
}

Result workspace_paths_since(Tx *tx, const char *run_id, int64_t first, int64_t version, WorkspaceView view,
                             int64_t limit, Texts *paths) {
    STATEMENT(list_held_paths,
              "SELECT array(SELECT DISTINCT path FROM " WORKSPACE_ROWS " AND kind <> 'folder'"
              " AND path >= $6 AND path < $6 || $7" AND_SHOWN_IN
              "$5 AND from_version <= $3 AND (to_version IS NULL OR to_version > (SELECT "
              "workspace_version"
              " FROM ops WHERE ops.run_id = $1 AND number > 0 AND number = $2)) ORDER BY "
              "path LIMIT $4)");
    return tx_read(tx, &list_held_paths,
                   PARAMS(run_id, first, version, limit, workspace_view_names[view], common_prefix(view),
                          PAST_EVERY_NAME),
                   INTO(paths));
}

Result workspace_folders_sensitive(Tx *tx, const char *run_id, int64_t version, Texts folders,
                                   bool *sensitive) {
    STATEMENT(find_sensitive_in_folders,
              "SELECT FROM unnest($3::text[]) wanted (folder) WHERE (SELECT true FROM " SNAPSHOT_ROWS
              " AND path >= folder AND path < folder || '0' AND starts_with(path || '/', folder || '/')"
              " AND sensitive LIMIT 1) LIMIT 1");
    return tx_read(tx, &find_sensitive_in_folders, PARAMS(run_id, version, folders), WHETHER_ANY(sensitive));
}

Result workspace_inherit(Tx *tx, const char *from_run_id, const char *to_run_id, WorkspaceHead *head) {
    Rows continued;
    TRY(tx_query(tx, &continue_line, PARAMS(from_run_id, to_run_id, head->files), &continued));
    if (continued.affected > 0)
        return ok();
    tx_queue(tx, &copy_files, PARAMS(from_run_id, head->version, to_run_id), NULL);
    tx_queue(tx, &copy_sum, PARAMS(from_run_id, to_run_id), NULL);
    head->version = 1;
    return ok();
}

Result workspace_version_of(Db *db, const char *org, const char *run_id, WorkspaceView view, Hash hash,
                            int64_t *version) {
    STATEMENT(version_with_hash,
              "SELECT workspace_version FROM ops WHERE org = current_org() AND run_id = $1 "
              "AND number > 0 AND workspace_hash = $2 AND workspace_view = $3 ORDER BY number DESC LIMIT 1");
    return db_read(db, NULL, org, &version_with_hash, PARAMS(run_id, hash, workspace_view_names[view]),
                   INTO(version));
}
