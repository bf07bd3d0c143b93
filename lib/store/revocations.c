#include "lib/store/revocations.h"

#include "lib/store/columns.h"

Result revocations_insert(Tx *tx, const Revocation *revocation, bool *created) {
    STATEMENT(insert_revocation, "INSERT INTO revocations (kind, subject, comment, revoked_by) "
                                 "VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING");
    return tx_read(tx, &insert_revocation,
                   PARAMS(revocation->kind, revocation->subject, revocation->comment, revocation->revoked_by),
                   WHETHER_ANY(created));
}

Result revocations_insert_issued(Tx *tx, const Revocation *revocation, Texts *ids) {
    STATEMENT(insert_issued,
              "INSERT INTO revocations (kind, subject, comment, revoked_by) "
              "SELECT 'token', id, 'With its issuer ' || $1::text || '.', $2 FROM tokens_issued_by($1) id "
              "ON CONFLICT DO NOTHING RETURNING subject");
    Rows rows;
    TRY(tx_query(tx, &insert_issued, PARAMS(revocation->subject, revocation->revoked_by), &rows));
    *ids = (Texts){0};
    FOR_EACH_ROW(row, &rows) {
        PUSH(tx_arena(tx), ids, row_text(row, 0));
    }
    return ok();
}

Result revocations_subject_known(Tx *tx, const char *kind, const char *subject, bool *known) {
    STATEMENT(find_subject,
              "SELECT CASE $1::text "
              "WHEN 'key' THEN EXISTS (SELECT FROM manifests WHERE org = current_org() AND key_id = $2) "
              "WHEN 'manifest' THEN EXISTS (SELECT FROM manifests WHERE org = current_org() AND hash = $3) "
              "WHEN 'build' THEN EXISTS (SELECT FROM builds WHERE org = current_org() AND hash = $3) "
              "WHEN 'certificate' THEN EXISTS (SELECT FROM runners WHERE org = current_org() AND id = $2) "
              "ELSE EXISTS (SELECT FROM tokens WHERE org = current_org() AND id = $2) "
              "OR EXISTS (SELECT FROM bootstrap_tokens WHERE org = current_org() AND id = $2) END");
    Hash hash;
    if (!hash_parse(subject, &hash))
        hash = (Hash){0};
    return tx_read(tx, &find_subject, PARAMS(kind, subject, hash), INTO(known));
}

Result revocations_certificate_holder(Tx *tx, Hash fingerprint, const char **holder) {
    STATEMENT(find_holder, "SELECT certificate_holder($1)");
    return tx_read(tx, &find_holder, PARAMS(fingerprint), INTO(holder));
}

const Shape revocation_row = DOCUMENT("Revocation", HAS(TEXT, "org"), HAS(TEXT, "kind"), HAS(TEXT, "subject"),
                                      MAY_HAVE(TEXT, "comment"), HAS(TIME, "revokedAt"),
                                      HAS(TEXT, "revokedBy"), MAY_HAVE(TEXTS, "alsoRevoked"));

Result revocations_list(Db *db, const char *kind, const char *subject, ListPage *page) {
    SEARCH_STATEMENT(list_revocations,
                     "SELECT org, kind, subject, comment, revoked_at, revoked_by, "
                     "concat_ws('/', revoked_at, kind, subject) FROM revocations "
                     "WHERE org = current_org() AND ($4::text IS NULL OR (kind, subject) = ($4, $5)) "
                     "AND ($2::text IS NULL OR (revoked_at, kind, subject) < "
                     "($1, split_part($2, '/', 1), substr($2, strpos($2, '/') + 1))) "
                     "ORDER BY revoked_at DESC, kind DESC, subject DESC LIMIT $3");
    return db_list_page(db, &list_revocations, PARAMS(PAGE_PARAMS(page), kind, subject), &revocation_row,
                        page);
}

STATEMENT(check_machine,
          "SELECT CASE WHEN is_revoked('certificate', $1) OR is_revoked('certificate', hash_text($2)) "
          "THEN 'certificate' ELSE revocation_of($1, NULL) END");

Result revocations_of_machine(Db *db, Arena *arena, const char *org, const char *name, Hash fingerprint,
                              const char **kind) {
    return db_read(db, arena, org, &check_machine, PARAMS(name, fingerprint), INTO(kind));
}

Result revocations_of_machine_in(Tx *tx, const char *name, Hash fingerprint, const char **kind) {
    return tx_read(tx, &check_machine, PARAMS(name, fingerprint), INTO(kind));
}

Result revocations_of_keys(Db *db, Arena *arena, const char *org, Texts key_ids, Texts *revoked) {
    STATEMENT(check_keys, "SELECT id FROM unnest($1::text[]) id WHERE is_revoked('key', id)");
    return db_texts(db, arena, org, &check_keys, PARAMS(key_ids), revoked);
}
