#include "lib/store/manifests.h"

#include "lib/store/columns.h"
#include "lib/wire/envelope.h"

Result manifests_envelope(Db *db, Arena *arena, const char *org, Hash hash, Bytes *envelope) {
    STATEMENT(find_envelope, "SELECT envelope FROM manifests WHERE org = current_org() AND hash = $1");
    return db_read(db, arena, org, &find_envelope, PARAMS(hash), INTO(envelope));
}

Result manifests_documents(Db *db, Arena *arena, const char *org, Hash hash, PublishedDocuments *documents) {
    STATEMENT(find_documents, "SELECT m.envelope, p.content, t.content FROM manifests m "
                              "JOIN documents p ON (p.org, p.hash) = (m.org, m.policy_hash) "
                              "JOIN documents t ON (t.org, t.hash) = (m.org, m.tools_hash) "
                              "WHERE m.org = current_org() AND m.hash = $1");
    TRY(db_read(db, arena, org, &find_documents, PARAMS(hash),
                INTO(&documents->envelope, &documents->policy, &documents->tools)));
    if (!documents->envelope.data)
        return fail(REASON_NOT_FOUND, "manifest %s has not been published in this org", hash_text(hash).text);
    return ok();
}

Result manifests_newest(Db *db, const char *org, const char *specialist, Hash *hash) {
    STATEMENT(find_newest, "SELECT manifest_hash FROM specialists WHERE org = current_org() AND name = $1");
    TRY(db_read(db, NULL, org, &find_newest, PARAMS(specialist), INTO(hash)));
    if (!hash_present(*hash))
        return fail(REASON_NOT_FOUND, "no manifest is published for specialist %s of %s; run `capgate apply`",
                    specialist, org);
    return ok();
}

Result manifests_lock(Tx *tx, const Manifest *manifest, const char *key_id, PublishingState *state) {
    STATEMENT(add_specialist, "INSERT INTO specialists (name) VALUES ($1) ON CONFLICT DO NOTHING");
    STATEMENT(lock_specialist,
              "SELECT FROM specialists WHERE org = current_org() AND name = $1 FOR NO KEY UPDATE");
    STATEMENT(read_publishing_state,
              "SELECT m.hash, m.created_at, m.key_id, now_ms(), "
              "CASE WHEN is_revoked('manifest', hash_text($2)) THEN 'manifest' "
              "WHEN is_revoked('key', $3) THEN 'key' END "
              "FROM specialists s LEFT JOIN manifests m ON (m.org, m.hash) = (s.org, s.manifest_hash) "
              "WHERE s.org = current_org() AND s.name = $1");
    tx_queue(tx, &add_specialist, PARAMS(manifest->specialist), NULL);
    tx_queue(tx, &lock_specialist, PARAMS(manifest->specialist), NULL);
    return tx_read(
        tx, &read_publishing_state, PARAMS(manifest->specialist, manifest->manifest_hash, key_id),
        INTO(&state->newest, &state->newest_created_at, &state->newest_key_id, &state->now, &state->revoked));
}

void manifests_publish(Tx *tx, const Manifest *manifest, const char *key_id, PublishedDocuments documents,
                       const char *published_by) {
    STATEMENT(insert_documents,
              "INSERT INTO documents (hash, content) VALUES ($1, $2), ($3, $4) ON CONFLICT DO NOTHING");
    STATEMENT(
        insert_manifest,
        "INSERT INTO manifests (hash, specialist, policy_hash, tools_hash, key_id, envelope, created_at, "
        "expires_at, published_by) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) "
        "ON CONFLICT (org, hash) DO UPDATE SET key_id = excluded.key_id, envelope = excluded.envelope, "
        "published_at = excluded.published_at, published_by = excluded.published_by");
    STATEMENT(make_newest,
              "UPDATE specialists SET manifest_hash = $2 WHERE org = current_org() AND name = $1");
    tx_queue(tx, &insert_documents,
             PARAMS(manifest->policy_hash, documents.policy, manifest->tools_hash, documents.tools), NULL);
    tx_queue(tx, &insert_manifest,
             PARAMS(manifest->manifest_hash, manifest->specialist, manifest->policy_hash,
                    manifest->tools_hash, key_id, documents.envelope, manifest->created_at,
                    manifest->expires_at, published_by),
             NULL);
    tx_queue(tx, &make_newest, PARAMS(manifest->specialist, manifest->manifest_hash), NULL);
}

const Shape publication_row =
    DOCUMENT("Publication", HAS(TEXT, "org"), HAS(TEXT, "specialist"), HAS(HASH, "manifestHash"),
             HAS(HASH, "policyHash"), HAS(HASH, "toolsHash"), HAS(TEXT, "keyId"), HAS(TIME, "createdAt"),
             HAS(TIME, "expiresAt"), HAS(TIME, "publishedAt"), HAS(TEXT, "publishedBy"), HAS(BOOL, "current"),
             HAS(BOOL, "revoked"), MAY_HAVE(OBJECT, "manifest", .shape = &envelope_shape),
             MAY_HAVE(OBJECT, "policy", .shape = SCHEMA_FILE("Policy")),
             MAY_HAVE(OBJECT, "tools", .shape = &any_object_shape));

Result manifests_list(Db *db, const ManifestFilter *filter, ListPage *page) {
    SEARCH_STATEMENT(
        list_manifests,
        "SELECT m.org, m.specialist, m.hash, m.policy_hash, m.tools_hash, m.key_id, m.created_at, "
        "m.expires_at, m.published_at, m.published_by, m.hash = s.manifest_hash, "
        "revocation_of(NULL, m.hash) IS NOT NULL, "
        "concat_ws('/', m.published_at, m.specialist, hash_text(m.hash)) "
        "FROM manifests m JOIN specialists s ON (s.org, s.name) = (m.org, m.specialist) "
        "WHERE m.org = current_org() AND ($4::text IS NULL OR m.specialist = $4) "
        "AND ($5::bytea IS NULL OR m.hash = $5) AND ($6 OR m.hash = s.manifest_hash) "
        "AND ($2::text IS NULL OR (m.specialist >= split_part($2, '/', 1) "
        "AND (m.specialist > split_part($2, '/', 1) "
        "OR (m.published_at, hash_text(m.hash)) < ($1, split_part($2, '/', 2))))) "
        "ORDER BY m.specialist, m.published_at DESC, hash_text(m.hash) DESC LIMIT $3");
    return db_list_page(db, &list_manifests,
                        PARAMS(PAGE_PARAMS(page), filter->specialist, filter->hash, filter->history),
                        &publication_row, page);
}

const Shape specialist_row = DOCUMENT("Specialist", HAS(TEXT, "org"), HAS(TEXT, "name"),
                                      MAY_HAVE(HASH, "manifestHash"), MAY_HAVE(TIME, "expiresAt"));

Result specialists_list(Db *db, const char *org, Json *specialists) {
    STATEMENT(list_specialists, "SELECT s.org, s.name, m.hash, m.expires_at FROM specialists s "
                                "JOIN manifests m ON (m.org, m.hash) = (s.org, s.manifest_hash) "
                                "WHERE s.org = current_org() ORDER BY s.name");
    return db_list(db, org, &list_specialists, NO_PARAMS, &specialist_row, specialists);
}

const Shape build_row = DOCUMENT("Build", HAS(TEXT, "org"), HAS(TEXT, "specialist"), HAS(HASH, "runnerHash"),
                                 HAS(TEXT, "name"), HAS(TEXT, "buildId"), HAS(HASH, "manifestHash"),
                                 HAS(TIME, "createdAt"), HAS(TEXT, "createdBy"), HAS(BOOL, "revoked"));

Result builds_list(Db *db, const char *specialist, Hash hash, ListPage *page) {
    SEARCH_STATEMENT(
        list_builds,
        "SELECT org, specialist, hash, name, build_id, manifest_hash, created_at, created_by, "
        "is_revoked('build', hash_text(hash)), created_at || '/' || hash_text(hash) "
        "FROM builds WHERE org = current_org() "
        "AND ($4::text IS NULL OR specialist = $4) AND ($5::bytea IS NULL OR hash = $5) "
        "AND ($2::text IS NULL OR (created_at <= $1 AND (created_at, hash_text(hash)) < ($1, $2))) "
        "ORDER BY created_at DESC, hash_text(hash) DESC LIMIT $3");
    return db_list_page(db, &list_builds, PARAMS(PAGE_PARAMS(page), specialist, hash), &build_row, page);
}

Result builds_insert(Tx *tx, const NewBuild *build, const char *specialist, const char *created_by,
                     bool *created) {
    STATEMENT(insert_build,
              "INSERT INTO builds (hash, specialist, name, build_id, manifest_hash, created_by) "
              "VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING");
    return tx_read(
        tx, &insert_build,
        PARAMS(build->hash, specialist, build->name, build->build_id, build->manifest_hash, created_by),
        WHETHER_ANY(created));
}
