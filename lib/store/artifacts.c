#include "lib/store/artifacts.h"

#include "lib/base/map.h"

const char *const artifact_kind_names[] = {"",
                                           "input",
                                           "output",
                                           "stdout",
                                           "stderr",
                                           "log",
                                           "screenshot",
                                           "trace",
                                           "validation_report",
                                           "denial_report",
                                           NULL};

#define ARTIFACT_COLUMNS \
    "id, run_id, op_id, kind, label, path, content_hash, size, sensitive, metadata, created_at"
#define SELECT_ARTIFACTS "SELECT " ARTIFACT_COLUMNS ", number FROM artifacts"

STATEMENT(insert_artifacts,
          "INSERT INTO artifacts (" ARTIFACT_COLUMNS ") SELECT * FROM unnest($1::text[], $2::text[],"
          " $3::text[], $4::text[], $5::text[], $6::text[], $7::bytea[], $8::bigint[], $9::boolean[],"
          " $10::bytea[], $11::bigint[])");
STATEMENT(find_artifact, SELECT_ARTIFACTS " WHERE id = $1");
/* OFFSET keeps each look-up a probe of the index of contents. */
STATEMENT(find_twins, "SELECT found.* FROM (SELECT DISTINCT unnest($2::bytea[])) wanted (its_hash), LATERAL"
                      " (" SELECT_ARTIFACTS " WHERE content_hash = its_hash AND run_id = $1 AND op_id IS NULL"
                      " AND coalesce(path, '') = ANY ($3::text[]) OFFSET 0) found");
SEARCH_STATEMENT(list_artifacts,
                 SELECT_ARTIFACTS " WHERE number > 0 AND number > $1 AND ($2::text IS NULL OR run_id = $2)"
                                  " AND ($3::text IS NULL OR op_id = $3) AND ($4::text IS NULL OR kind = $4)"
                                  " ORDER BY number LIMIT $5");

static Artifact artifact_from_row(Row row) {
    return (Artifact){
        .id = row_text(row, 0),
        .run_id = row_text(row, 1),
        .op_id = row_text(row, 2),
        .kind = (ArtifactKind)row_enum(row, 3, artifact_kind_names),
        .label = row_text(row, 4),
        .path = row_text(row, 5),
        .blob = {row_hash(row, 6), row_int(row, 7)},
        .sensitive = row_bool(row, 8),
        .metadata = row_bytes(row, 9),
        .created_at = row_int(row, 10),
        .number = row_int(row, 11),
    };
}

void artifacts_insert(Tx *tx, Artifacts artifacts) {
    if (artifacts.count == 0)
        return;
    Param columns[11] = {0};
    for (const Artifact *one = artifacts.items; one < artifacts.items + artifacts.count; one++)
        columns_add_row(tx_outgoing(tx), columns,
                        PARAMS(one->id, one->run_id, one->op_id, artifact_kind_names[one->kind], one->label,
                               one->path, one->blob.hash, one->blob.size, one->sensitive, one->metadata,
                               one->created_at));
    tx_queue(tx, &insert_artifacts, (Params){columns, COUNT(columns)}, NULL);
}

Result artifact_missing(const char *id) {
    return fail(REASON_NOT_FOUND, "There is no artifact %s.", id);
}

Result artifact_find(Db *db, Arena *arena, const char *org, const char *id, Artifact *artifact) {
    Rows rows;
    TRY(db_query(db, arena, org, &find_artifact, PARAMS(id), &rows));
    if (rows.count == 0)
        return artifact_missing(id);
    *artifact = artifact_from_row(rows_at(&rows, 0));
    return ok();
}

Result artifacts_find_twins(Tx *tx, Artifacts uploads) {
    Arena *arena = tx_arena(tx);
    Map *by_path = map_new_in(arena);
    Column hashes = {0}, paths = {0};
    for (Artifact *upload = uploads.items; upload < uploads.items + uploads.count; upload++) {
        const char *path = upload->path ? upload->path : "";
        map_put(by_path, bytes_of(path), upload);
        COLUMN_ADD(arena, &hashes, upload->blob.hash);
        COLUMN_ADD(arena, &paths, path);
    }
    Rows rows;
    TRY(tx_query(tx, &find_twins, PARAMS(uploads.items->run_id, hashes, paths), &rows));
    FOR_EACH_ROW(row, &rows) {
        Artifact found = artifact_from_row(row);
        Artifact *upload = map_get(by_path, bytes_of(found.path ? found.path : ""));
        bool same_label = found.label ? text_equal(found.label, upload->label) : !upload->label;
        if (!upload->id && same_label && found.sensitive == upload->sensitive &&
            hash_equal(found.blob.hash, upload->blob.hash))
            *upload = found;
    }
    return ok();
}

Result artifacts_list(Db *db, Arena *arena, const char *org, const ArtifactFilter *filter,
                      Artifacts *artifacts) {
    Rows rows;
    TRY(db_query(db, arena, org, &list_artifacts,
                 PARAMS(filter->after, filter->run_id, filter->op_id,
                        filter->kind ? artifact_kind_names[filter->kind] : NULL, filter->limit),
                 &rows));
    *artifacts = (Artifacts){0};
    FOR_EACH_ROW(row, &rows) {
        PUSH(arena, artifacts, artifact_from_row(row));
    }
    return ok();
}

Result artifact_approval(Tx *tx, const char *run_id, const char *path, Hash hash, const char **id) {
    STATEMENT(find_writers_approval,
              "SELECT o.approval_id FROM artifacts a, ops o WHERE a.run_id = $1 AND a.path = $2"
              " AND a.content_hash = $3 AND o.org = a.org AND o.run_id = a.run_id AND o.id = a.op_id"
              " AND o.approved ORDER BY a.number DESC LIMIT 1");
    Rows rows;
    TRY(tx_query(tx, &find_writers_approval, PARAMS(run_id, path, hash), &rows));
    *id = rows.count > 0 ? row_text(rows_at(&rows, 0), 0) : NULL;
    return ok();
}
