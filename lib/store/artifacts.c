#include "lib/store/artifacts.h"

#include "lib/base/map.h"
#include "lib/store/workspaces.h"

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

const Column artifact_columns[] = {
    {COLUMN(Artifact, id), .written = ON_INSERT},
    {COLUMN(Artifact, number)},
    {COLUMN(Artifact, run_id), .written = ON_INSERT},
    {COLUMN(Artifact, op_id), .written = ON_INSERT},
    {COLUMN(Artifact, kind), .written = ON_INSERT, .names = artifact_kind_names},
    {COLUMN(Artifact, label), .written = ON_INSERT},
    {COLUMN(Artifact, path), .written = ON_INSERT},
    {NAMED_COLUMN("content_hash", Artifact, blob.hash), .written = ON_INSERT},
    {NAMED_COLUMN("size", Artifact, blob.size), .written = ON_INSERT},
    {COLUMN(Artifact, sensitive), .written = ON_INSERT},
    {COLUMN(Artifact, metadata), .written = ON_INSERT},
    {COLUMN(Artifact, created_at), .written = ON_INSERT},
    {0},
};

WRITE_STATEMENT(insert_artifacts, artifact_columns, ON_INSERT,
                "INSERT INTO artifacts ({columns}) SELECT {arrays}");
ROW_STATEMENT(find_artifact, artifact_columns, "SELECT {columns} FROM artifacts WHERE id = $1");
/* OFFSET keeps each look-up a probe of the index of contents. */
ROW_STATEMENT(
    find_twins, artifact_columns,
    "SELECT found.* FROM (SELECT DISTINCT unnest($2::bytea[])) wanted (its_hash), LATERAL"
    " (SELECT {columns} FROM artifacts WHERE content_hash = its_hash AND run_id = $1 AND op_id IS NULL"
    " AND coalesce(path, '') = ANY ($3::text[]) OFFSET 0) found");
ROW_SEARCH(
    list_artifacts, artifact_columns,
    "SELECT {columns} FROM artifacts WHERE number > 0 AND number > $1 AND ($2::text IS NULL OR run_id = $2)"
    " AND ($3::text IS NULL OR op_id = $3) AND ($4::text IS NULL OR kind = $4)"
    " AND ($6 AND " IN_AGENT_HOME ") IS NOT TRUE ORDER BY number LIMIT $5");

void artifacts_insert(Tx *tx, Artifacts artifacts) {
    tx_write_all(tx, &insert_artifacts, NO_PARAMS, artifacts.items, artifacts.count);
}

Result artifact_missing(const char *id) {
    return fail(REASON_NOT_FOUND, "There is no artifact %s.", id);
}

Result artifact_find(Db *db, Arena *arena, const char *org, const char *id, Artifact *artifact) {
    TRY(db_read(db, arena, org, &find_artifact, PARAMS(id), INTO_RECORD(artifact)));
    return artifact->id ? ok() : artifact_missing(id);
}

Result artifact_find_in(Tx *tx, const char *id, Artifact *artifact) {
    TRY(tx_read(tx, &find_artifact, PARAMS(id), INTO_RECORD(artifact)));
    return artifact->id ? ok() : artifact_missing(id);
}

Result artifacts_find_twins(Tx *tx, Artifacts uploads) {
    Arena *arena = tx_arena(tx);
    Map *by_path = map_new_in(arena);
    ParamArray hashes = {0}, paths = {0};
    for (Artifact *upload = uploads.items; upload < uploads.items + uploads.count; upload++) {
        const char *path = upload->path ? upload->path : "";
        map_put(by_path, bytes_of(path), upload);
        ARRAY_ADD(arena, &hashes, upload->blob.hash);
        ARRAY_ADD(arena, &paths, path);
    }
    Rows rows;
    TRY(tx_query(tx, &find_twins, PARAMS(uploads.items->run_id, hashes, paths), &rows));
    FOR_EACH_ROW(row, &rows) {
        Artifact found;
        row_read(row, INTO_RECORD(&found));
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
    const char *kind = filter->kind ? artifact_kind_names[filter->kind] : NULL;
    return db_read(
        db, arena, org, &list_artifacts,
        PARAMS(filter->after, filter->run_id, filter->op_id, kind, filter->limit, filter->without_home),
        INTO_LIST(artifacts));
}

Result artifact_approval(Tx *tx, const char *run_id, const char *path, Hash hash, const char **id) {
    STATEMENT(find_writers_approval,
              "SELECT o.approval_id FROM artifacts a, ops o WHERE a.run_id = $1 AND a.path = $2"
              " AND a.content_hash = $3 AND o.org = a.org AND o.run_id = a.run_id AND o.id = a.op_id"
              " AND o.approved ORDER BY a.number DESC LIMIT 1");
    return tx_read(tx, &find_writers_approval, PARAMS(run_id, path, hash), INTO(id));
}

Result artifacts_find_held(Db *db, Arena *arena, const char *org, const char *run_id, const char *op_id,
                           const char *approval_id, HeldBlobs *held) {
    /* An op holds one request after another, each with a screenshot and perhaps downloads. */
    enum { HELD_ARTIFACTS_MAX = 10000 };
    Artifacts all = {0};
    TRY(artifacts_list(db, arena, org, &(ArtifactFilter){run_id, op_id, .limit = HELD_ARTIFACTS_MAX}, &all));
    *held = (HeldBlobs){0};
    for (size_t i = 0; i < all.count; i++) {
        const Artifact *artifact = &all.items[i];
        Json *metadata = NULL;
        if (artifact->metadata.data)
            TRY(json_parse(arena, artifact->metadata, &metadata));
        if (approval_id && !text_equal(json_get_text(metadata, "approvalId"), approval_id))
            continue;
        if (artifact->kind == ARTIFACT_SCREENSHOT)
            held->screenshot = artifact->blob.hash;
        else if (artifact->kind == ARTIFACT_TRACE && text_equal(artifact->label, HELD_REQUEST_LABEL))
            held->request = artifact->blob.hash;
    }
    return ok();
}
