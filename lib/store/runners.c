#include "lib/store/runners.h"

#include "lib/store/columns.h"

Result bootstrap_tokens_insert(Tx *tx, BootstrapToken *token, Hash secret_hash, int64_t lifetime_ms,
                               const char *created_by, const char *issuer_id, SignInBound bound,
                               bool *revoked) {
    STATEMENT(insert_bootstrap_token,
              "INSERT INTO bootstrap_tokens (id, secret_hash, specialist, build_hash, expires_at, "
              "created_by, issuers, sign_in, on_behalf_of) "
              "SELECT $1, $2, specialist, hash, least(now_ms() + $4, $8, sign_in_end($7)), $5, "
              "token_lineage($6), $7, $9 FROM builds "
              "WHERE org = current_org() AND hash = $3 "
              "RETURNING specialist, expires_at, is_revoked('build', hash_text(build_hash))");
    TRY(tx_read(tx, &insert_bootstrap_token,
                PARAMS(token->id, secret_hash, token->build, lifetime_ms, created_by, issuer_id,
                       bound.session, param_int_or_null(bound.ends_at), token->on_behalf_of),
                INTO(&token->specialist, &token->expires_at, revoked)));
    if (!token->specialist)
        return fail(REASON_RUNNER_UNKNOWN,
                    "build %s is not registered in this org; see `capgate runner build`",
                    hash_text(token->build).text);
    return ok();
}

Result earlier_gateway_connected(Db *db, bool *connected) {
    STATEMENT(find_earlier_gateway, "SELECT earlier_gateway_connected()");
    return db_read(db, NULL, NULL, &find_earlier_gateway, NO_PARAMS, INTO(connected));
}

Result bootstrap_tokens_org(Db *db, Arena *arena, Hash secret_hash, const char **org) {
    STATEMENT(find_bootstrap_org, "SELECT org_of_bootstrap_token($1)");
    return db_read(db, arena, NULL, &find_bootstrap_org, PARAMS(secret_hash), INTO(org));
}

const Column enrolment_columns[] = {
    {NAMED_COLUMN("org", RunnerEnrolment, token.org), .sql = "t.org"},
    {NAMED_COLUMN("token_id", RunnerEnrolment, token.id), .sql = "t.id"},
    {NAMED_COLUMN("specialist", RunnerEnrolment, token.specialist), .sql = "t.specialist"},
    {NAMED_COLUMN("build_hash", RunnerEnrolment, token.build), .sql = "t.build_hash"},
    {NAMED_COLUMN("expires_at", RunnerEnrolment, token.expires_at)},
    {NAMED_COLUMN("on_behalf_of", RunnerEnrolment, token.on_behalf_of)},
    {COLUMN(RunnerEnrolment, runner_id), .sql = "r.id"},
    {COLUMN(RunnerEnrolment, request_hash)},
    {COLUMN(RunnerEnrolment, revoked), .sql = "revocation_of(r.id, NULL)"},
    {COLUMN(RunnerEnrolment, now), .sql = "now_ms()"},
    {0},
};

Result runners_enrol(Tx *tx, Hash secret_hash, const char *runner_id, Hash request_hash,
                     RunnerEnrolment *enrolment) {
    STATEMENT(insert_runner, "INSERT INTO runners (id, specialist, build_hash, token_id, request_hash) "
                             "SELECT $2, specialist, build_hash, id, $3 FROM bootstrap_tokens "
                             "WHERE org = current_org() AND secret_hash = $1 ON CONFLICT DO NOTHING");
    ROW_STATEMENT(read_enrolment, enrolment_columns,
                  "SELECT {columns} FROM bootstrap_tokens t, "
                  "LATERAL (SELECT * FROM runners WHERE token_id = t.id LIMIT 1) r "
                  "WHERE t.org = current_org() AND t.secret_hash = $1");
    tx_queue(tx, &insert_runner, PARAMS(secret_hash, runner_id, request_hash), NULL);
    TRY(tx_read(tx, &read_enrolment, PARAMS(secret_hash), INTO_RECORD(enrolment)));
    return enrolment->runner_id ? ok() : fail(REASON_UNAUTHENTICATED, "the bootstrap token is unknown");
}

const Column runner_columns[] = {
    {NAMED_COLUMN("runner_id", StoredRunner, registration.runner_id), .sql = "r.id"},
    {NAMED_COLUMN("specialist", StoredRunner, registration.specialist), .sql = "r.specialist"},
    {NAMED_COLUMN("runner_hash", StoredRunner, registration.runner_hash), .sql = "r.build_hash"},
    {NAMED_COLUMN("build_name", StoredRunner, registration.build_name), .sql = "b.name"},
    {NAMED_COLUMN("build_id", StoredRunner, registration.build_id)},
    {NAMED_COLUMN("manifest_hash", StoredRunner, registration.manifest_hash), .sql = "r.manifest_hash"},
    {NAMED_COLUMN("policy_hash", StoredRunner, registration.policy_hash), .sql = "held.policy_hash"},
    {NAMED_COLUMN("runner_version", StoredRunner, registration.runner_version)},
    {NAMED_COLUMN("supported_ops", StoredRunner, registration.supported_ops)},
    {NAMED_COLUMN("sandbox_mode", StoredRunner, registration.sandbox_mode)},
    {NAMED_COLUMN("booted_at", StoredRunner, registration.booted_at)},
    {COLUMN(StoredRunner, sealed_manifest), .sql = "b.manifest_hash"},
    {COLUMN(StoredRunner, newest_manifest), .sql = "newest.hash"},
    {COLUMN(StoredRunner, newest_policy), .sql = "newest.policy_hash"},
    {COLUMN(StoredRunner, revoked), .sql = "revocation_of(r.id, $2)"},
    {COLUMN(StoredRunner, now), .sql = "now_ms()"},
    {0},
};

Result runners_find(Db *db, Arena *arena, const char *org, const char *id, Hash manifest_hash,
                    StoredRunner *runner) {
    ROW_STATEMENT(find_runner, runner_columns,
                  "SELECT {columns} FROM runners r "
                  "JOIN builds b ON (b.org, b.hash) = (r.org, r.build_hash) "
                  "JOIN specialists s ON (s.org, s.name) = (r.org, r.specialist) "
                  "JOIN manifests newest ON (newest.org, newest.hash) = (s.org, s.manifest_hash) "
                  "LEFT JOIN manifests held ON (held.org, held.hash) = (r.org, r.manifest_hash) "
                  "WHERE r.org = current_org() AND r.id = $1");
    TRY(db_read(db, arena, org, &find_runner, PARAMS(id, manifest_hash), INTO_RECORD(runner)));
    if (!runner->registration.runner_id)
        return fail(REASON_RUNNER_UNKNOWN, "runner %s never enrolled in this deployment", id);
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

const Shape runner_row =
    DOCUMENT("Runner", HAS(TEXT, "id"), HAS(TEXT, "org"), HAS(TEXT, "specialist"), HAS(HASH, "runnerHash"),
             HAS(TEXT, "buildName"), HAS(TEXT, "tokenId"), MAY_HAVE(HASH, "manifestHash"),
             MAY_HAVE(TEXT, "runnerVersion"), MAY_HAVE(TEXTS, "supportedOps"), MAY_HAVE(TEXT, "sandboxMode"),
             HAS(TIME, "enrolledAt"), MAY_HAVE(TIME, "registeredAt"), MAY_HAVE(TIME, "bootedAt"),
             HAS(BOOL, "revoked"), MAY_HAVE(TEXT, "onBehalfOf"));

Result runners_list(Db *db, const char *org, const RunnerFilter *filter, Json *runners) {
    SEARCH_STATEMENT(
        list_runners,
        "SELECT r.id, r.org, r.specialist, r.build_hash, b.name, r.token_id, r.manifest_hash, "
        "r.runner_version, r.supported_ops, r.sandbox_mode, r.enrolled_at, r.registered_at, r.booted_at, "
        "revocation_of(r.id, NULL) IS NOT NULL, "
        "(SELECT on_behalf_of FROM bootstrap_tokens t WHERE (t.org, t.id) = (r.org, r.token_id)) "
        "FROM runners r JOIN builds b ON (b.org, b.hash) = (r.org, r.build_hash) "
        "WHERE r.org = current_org() "
        "AND ($1::text IS NULL OR r.specialist = $1) AND ($2::text IS NULL OR r.id < $2) "
        "ORDER BY r.id DESC LIMIT $3");
    return db_list(db, org, &list_runners, PARAMS(filter->specialist, filter->before, filter->limit),
                   &runner_row, runners);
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
    return tx_read(tx, &renew_certificate, PARAMS(fingerprint, ended, request_hash), WHETHER_ANY(renewed));
}
