#include "lib/store/runners.h"

#include "lib/store/row_json.h"

Result bootstrap_tokens_insert(Tx *tx, BootstrapToken *token, Hash secret_hash, int64_t lifetime_ms,
                               const char *created_by, const char *issuer_id, SignInBound bound,
                               bool *revoked) {
    STATEMENT(insert_bootstrap_token,
              "INSERT INTO bootstrap_tokens (id, secret_hash, specialist, build_hash, expires_at, "
              "created_by, issuers, sign_in) "
              "SELECT $1, $2, specialist, hash, least(now_ms() + $4, $8, sign_in_end($7)), $5, "
              "token_lineage($6), $7 FROM builds "
              "WHERE org = current_org() AND hash = $3 "
              "RETURNING specialist, expires_at, is_revoked('build', hash_text(build_hash))");
    Rows rows;
    TRY(tx_query(tx, &insert_bootstrap_token,
                 PARAMS(token->id, secret_hash, token->build, lifetime_ms, created_by, issuer_id,
                        bound.session, param_int_or_null(bound.ends_at)),
                 &rows));
    if (!rows.count)
        return fail(REASON_RUNNER_UNKNOWN,
                    "build %s is not registered in this org; see `capgate runner build`",
                    hash_text(token->build).text);
    Row row = rows_at(&rows, 0);
    token->specialist = row_text(row, 0);
    token->expires_at = row_int(row, 1);
    *revoked = row_bool(row, 2);
    return ok();
}

Result bootstrap_tokens_org(Db *db, Arena *arena, Hash secret_hash, const char **org) {
    STATEMENT(find_bootstrap_org, "SELECT org_of_bootstrap_token($1)");
    Rows rows;
    TRY(db_query(db, arena, NULL, &find_bootstrap_org, PARAMS(secret_hash), &rows));
    *org = row_text(rows_at(&rows, 0), 0);
    return ok();
}

Result runners_enrol(Tx *tx, Hash secret_hash, const char *runner_id, Hash request_hash,
                     Enrolment *enrolment) {
    STATEMENT(insert_runner, "INSERT INTO runners (id, specialist, build_hash, token_id, request_hash) "
                             "SELECT $2, specialist, build_hash, id, $3 FROM bootstrap_tokens "
                             "WHERE org = current_org() AND secret_hash = $1 ON CONFLICT DO NOTHING");
    STATEMENT(read_enrolment, "SELECT t.id, t.specialist, t.build_hash, t.expires_at, r.id, r.request_hash, "
                              "revocation_of(r.id, NULL), now_ms() "
                              "FROM bootstrap_tokens t JOIN runners r ON (r.org, r.token_id) = (t.org, t.id) "
                              "WHERE t.org = current_org() AND t.secret_hash = $1");
    tx_queue(tx, &insert_runner, PARAMS(secret_hash, runner_id, request_hash), NULL);
    Rows rows;
    TRY(tx_query(tx, &read_enrolment, PARAMS(secret_hash), &rows));
    if (!rows.count)
        return fail(REASON_UNAUTHENTICATED, "the bootstrap token is unknown");
    Row row = rows_at(&rows, 0);
    *enrolment = (Enrolment){
        .token = {tx_org(tx), row_text(row, 0), row_text(row, 1), row_hash(row, 2), row_int(row, 3)},
        .runner_id = row_text(row, 4),
        .request_hash = row_hash(row, 5),
        .revoked = row_text(row, 6),
        .now = row_int(row, 7),
    };
    return ok();
}

Result runners_find(Db *db, Arena *arena, const char *org, const char *id, Hash manifest_hash,
                    StoredRunner *runner) {
    STATEMENT(
        find_runner,
        "SELECT r.id, r.specialist, r.build_hash, b.name, b.build_id, r.manifest_hash, held.policy_hash, "
        "r.runner_version, r.supported_ops, r.sandbox_mode, r.booted_at, b.manifest_hash, newest.hash, "
        "newest.policy_hash, revocation_of(r.id, $2), now_ms() FROM runners r "
        "JOIN builds b ON (b.org, b.hash) = (r.org, r.build_hash) "
        "JOIN specialists s ON (s.org, s.name) = (r.org, r.specialist) "
        "JOIN manifests newest ON (newest.org, newest.hash) = (s.org, s.manifest_hash) "
        "LEFT JOIN manifests held ON (held.org, held.hash) = (r.org, r.manifest_hash) "
        "WHERE r.org = current_org() AND r.id = $1");
    Rows rows;
    TRY(db_query(db, arena, org, &find_runner, PARAMS(id, manifest_hash), &rows));
    if (!rows.count)
        return fail(REASON_RUNNER_UNKNOWN, "runner %s never enrolled in this deployment", id);
    Row row = rows_at(&rows, 0);
    *runner = (StoredRunner){
        .registration = {row_text(row, 0), row_text(row, 1), row_hash(row, 2), row_text(row, 3),
                         row_text(row, 4), row_hash(row, 5), row_hash(row, 6), row_text(row, 7),
                         row_texts(row, 8), row_text(row, 9), row_int(row, 10)},
        .sealed_manifest = row_hash(row, 11),
        .newest_manifest = row_hash(row, 12),
        .newest_policy = row_hash(row, 13),
        .revoked = row_text(row, 14),
        .now = row_int(row, 15),
    };
    return ok();
}

void runners_register(Tx *tx, const Registration *registration) {
    STATEMENT(register_runner,
              "UPDATE runners SET registered_at = now_ms(), manifest_hash = $2, runner_version = $3, "
              "supported_ops = $4, sandbox_mode = $5, booted_at = $6 WHERE org = current_org() AND id = $1");
    tx_queue(tx, &register_runner,
             PARAMS(registration->runner_id, registration->manifest_hash, registration->runner_version,
                    registration->supported_ops, registration->sandbox_mode, registration->booted_at),
             NULL);
}

Result runners_list(Db *db, const char *org, const RunnerFilter *filter, Json *runners) {
    SEARCH_STATEMENT(
        list_runners,
        "SELECT r.id, r.org, r.specialist, r.build_hash, b.name, r.token_id, r.manifest_hash, "
        "r.runner_version, r.supported_ops, r.sandbox_mode, r.enrolled_at, r.registered_at, r.booted_at, "
        "revocation_of(r.id, NULL) IS NOT NULL "
        "FROM runners r JOIN builds b ON (b.org, b.hash) = (r.org, r.build_hash) "
        "WHERE r.org = current_org() "
        "AND ($1::text IS NULL OR r.specialist = $1) AND ($2::text IS NULL OR r.id < $2) "
        "ORDER BY r.id DESC LIMIT $3");
    static const Cell cells[] = {
        {"id", CELL_TEXT},           {"org", CELL_TEXT},           {"specialist", CELL_TEXT},
        {"runnerHash", CELL_HASH},   {"buildName", CELL_TEXT},     {"tokenId", CELL_TEXT},
        {"manifestHash", CELL_HASH}, {"runnerVersion", CELL_TEXT}, {"supportedOps", CELL_TEXTS},
        {"sandboxMode", CELL_TEXT},  {"enrolledAt", CELL_TIME},    {"registeredAt", CELL_TIME},
        {"bootedAt", CELL_TIME},     {"revoked", CELL_BOOL},       {0}};
    return db_list(db, org, &list_runners, PARAMS(filter->specialist, filter->before, filter->limit), cells,
                   runners);
}

void certificates_insert(Tx *tx, Hash fingerprint, const char *holder, Texts hosts, int64_t expires_at,
                         bool renewable) {
    STATEMENT(insert_certificate,
              "INSERT INTO certificates (fingerprint, holder, hosts, expires_at, renewable) "
              "VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING");
    tx_queue(tx, &insert_certificate, PARAMS(fingerprint, holder, hosts, expires_at, renewable), NULL);
}

Result certificates_renew(Tx *tx, Hash fingerprint, bool ended, Hash request_hash, bool *renewed) {
    STATEMENT(renew_certificate,
              "UPDATE certificates SET renewed_for = $3 WHERE org = current_org() AND fingerprint = $1 "
              "AND (NOT $2 OR (renewable AND coalesce(renewed_for, $3) = $3))");
    Rows rows;
    TRY(tx_query(tx, &renew_certificate, PARAMS(fingerprint, ended, request_hash), &rows));
    *renewed = rows.affected > 0;
    return ok();
}
