#include "lib/store/workspaces.h"

#define FILE_COLUMNS WORKSPACE_FILE_COLUMNS
#define PAST_EVERY_NAME "\U0010FFFF\U0010FFFF"
#define AT_VERSION " AND from_version <= $2 AND (to_version IS NULL OR to_version > $2)"

/* The files that only the newer of two versions has, then those that only the older has. */
STATEMENT(read_difference, "SELECT " FILE_COLUMNS ", true FROM " WORKSPACE_ROWS " AND size >= 0"
                           " AND from_version > $2 AND from_version <= $3 AND coalesce(to_version > $3, true)"
                           " UNION ALL SELECT " FILE_COLUMNS ", false FROM " WORKSPACE_ROWS
                           " AND to_version > $2 AND to_version <= $3 AND from_version - $2 <= 0");
STATEMENT(count_strangers,
          "SELECT count(*) FROM unnest($3::bytea[]) wanted (hash) WHERE (SELECT true FROM " WORKSPACE_ROWS
          " AND content_hash = hash" AT_VERSION " LIMIT 1) IS NULL");
STATEMENT(find_files, "SELECT found.* FROM unnest($3::text[]) wanted (name), LATERAL (SELECT " FILE_COLUMNS
                      " FROM " WORKSPACE_ROWS AT_VERSION
                      " AND path = name ORDER BY path DESC, from_version DESC LIMIT 1) found");
STATEMENT(list_files, "SELECT " FILE_COLUMNS " FROM " WORKSPACE_ROWS AT_VERSION
                      " AND path >= $3 AND path < $3 || $6 AND path > $4"
                      " AND kind <> ALL ($7::text[]) ORDER BY path LIMIT $5");
/* A line that is mostly history is left behind, since a listing walks all of a line's rows. */
STATEMENT(continue_line,
          "WITH source AS (UPDATE runs SET workspace_continued = true, workspace_line = "
          "coalesce(workspace_line, id)"
          " WHERE id = $1 AND ended_at IS NOT NULL AND NOT workspace_continued"
          " AND NOT EXISTS (SELECT FROM " WORKSPACE_ROWS " AND to_version IS NOT NULL OFFSET $3)"
          " RETURNING workspace_line, workspace_version, workspace_sum)"
          " UPDATE runs SET (workspace_line, workspace_since, workspace_version, workspace_sum) ="
          " (source.workspace_line, source.workspace_version, source.workspace_version, source.workspace_sum)"
          " FROM source WHERE id = $2");
STATEMENT(copy_files, "INSERT INTO workspace_files (run_id, from_version, " FILE_COLUMNS
                      ") SELECT $3, 1, " FILE_COLUMNS " FROM " WORKSPACE_ROWS AT_VERSION);
STATEMENT(copy_sum, "UPDATE runs SET workspace_version = 1,"
                    " workspace_sum = (SELECT workspace_sum FROM runs WHERE id = $1) WHERE id = $2");

WorkspaceFile workspace_file_from_row(Row row) {
    WorkspaceEntry entry = {.path = row_text(row, 0),
                            .content_hash = row_hash(row, 1),
                            .size = row_int(row, 2),
                            .mode = row_int(row, 3),
                            .kind = row_enum(row, 5, entry_kind_names),
                            .modified_ns = row_int(row, 6),
                            .target = row_text(row, 7)};
    return (WorkspaceFile){entry, row_bool(row, 4)};
}

Result workspace_delta(Db *db, Arena *arena, const char *org, const char *run_id, int64_t from, int64_t to,
                       WorkspaceDelta *delta) {
    *delta = (WorkspaceDelta){0};
    if (from == to)
        return ok();
    bool forward = from < to;
    Rows rows;
    TRY(db_query(db, arena, org, &read_difference, PARAMS(run_id, forward ? from : to, forward ? to : from),
                 &rows));
    Map *arriving = map_new_in(arena);
    FOR_EACH_ROW(row, &rows) {
        if (row_bool(row, WORKSPACE_FILE_WIDTH) == forward)
            map_put(arriving, row_bytes(row, 0), &rows);
    }
    /* Removals come first, so that a folder can take the place of a file. */
    FOR_EACH_ROW(row, &rows) {
        if (!map_get(arriving, row_bytes(row, 0)))
            PUSH(arena, delta, (WorkspaceEntry){.path = row_text(row, 0), .deleted = true});
    }
    FOR_EACH_ROW(row, &rows) {
        if (row_bool(row, WORKSPACE_FILE_WIDTH) == forward)
            PUSH(arena, delta, workspace_file_from_row(row).entry);
    }
    return ok();
}

Result workspace_holds_blobs(Db *db, const char *org, const char *run_id, int64_t version, const Hash *hashes,
                             size_t count) {
    AUTO_ARENA Arena *arena = arena_new();
    Column wanted = {0};
    for (size_t i = 0; i < count; i++)
        COLUMN_ADD(arena, &wanted, hashes[i]);
    Rows rows;
    TRY(db_query(db, arena, org, &count_strangers, PARAMS(run_id, version, wanted), &rows));
    if (row_int(rows_at(&rows, 0), 0) > 0)
        return fail(REASON_NOT_FOUND, "The op's workspace has no such content.");
    return ok();
}

Result workspace_files_query(Tx *tx, const Statement *statement, Params params, WorkspaceFiles *files) {
    Rows rows;
    TRY(tx_query(tx, statement, params, &rows));
    *files = (WorkspaceFiles){0};
    FOR_EACH_ROW(row, &rows) {
        PUSH(tx_arena(tx), files, workspace_file_from_row(row));
    }
    return ok();
}

Result workspace_files_find(Tx *tx, const char *run_id, int64_t version, Texts paths, WorkspaceFiles *files) {
    return workspace_files_query(tx, &find_files, PARAMS(run_id, version, paths), files);
}

Result workspace_file_find(Tx *tx, const char *run_id, int64_t version, const char *path,
                           WorkspaceFile *file) {
    WorkspaceFiles found;
    TRY(workspace_files_find(tx, run_id, version, TEXTS(path), &found));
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
    return workspace_files_query(tx, &list_files,
                                 PARAMS(run_id, version, filter.prefix ? filter.prefix : "",
                                        filter.after ? filter.after : "", param_int_or_null(filter.limit),
                                        PAST_EVERY_NAME, omitted),
                                 files);
}

Result workspace_readable_paths(Tx *tx, const char *run_id, int64_t version, Texts *paths) {
    WorkspaceFiles files;
    TRY(workspace_list(tx, run_id, version, (WorkspaceFilter){.omitted = 1U << ENTRY_FOLDER}, &files));
    *paths = (Texts){0};
    for (size_t i = 0; i < files.count; i++)
        PUSH(tx_arena(tx), paths, files.items[i].entry.path);
    return ok();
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

Result workspace_version_of(Db *db, const char *org, const char *run_id, Hash hash, int64_t *version) {
    STATEMENT(version_with_hash,
              "SELECT workspace_version FROM ops WHERE org = current_org() AND run_id = $1 "
              "AND number > 0 AND workspace_hash = $2 ORDER BY number DESC LIMIT 1");
    AUTO_ARENA Arena *arena = arena_new();
    Rows rows;
    TRY(db_query(db, arena, org, &version_with_hash, PARAMS(run_id, hash), &rows));
    *version = rows.count ? row_int(rows_at(&rows, 0), 0) : 0;
    return ok();
}
