/* Publishing manifests, registering the builds sealed with them, and reading both back. */
#include "lib/store/manifests.h"
#include "gateway/auth/publications.h"
#include "gateway/auth/revocation.h"
#include "gateway/frame/credentials.h"
#include "gateway/frame/paging.h"
#include "lib/store/events.h"
#include "lib/store/revocations.h"
#include "policy/lifecycle.h"

static Result add_document(Json *description, const char *name, Bytes text) {
    Json *document = NULL;
    TRY(json_parse(description->arena, text, &document));
    json_set(description, name, document);
    return ok();
}

typedef struct {
    Json *description;
    PublishedDocuments documents; /* the envelope alone, or all */
    Result result;
} Describing;

static Result add_documents(Json *description, const PublishedDocuments *documents) {
    TRY(add_document(description, "manifest", documents->envelope));
    if (!documents->policy.data)
        return ok();
    TRY(add_document(description, "policy", documents->policy));
    return add_document(description, "tools", documents->tools);
}

static void describe(void *context) {
    Describing *job = context;
    job->result = add_documents(job->description, &job->documents);
}

static Result reply_publication(Request *request, int status, ManifestFilter filter) {
    ListPage found = page_of_one(request->arena, request->org);
    TRY(manifests_list(request->db, &filter, &found));
    Json *description = json_at(found.rows, 0);
    if (!description)
        return fail(REASON_NOT_FOUND, "this org has published no such manifest");
    Hash hash;
    if (!hash_parse(json_get_text(description, "manifestHash"), &hash))
        return fail_plainly(REASON_INTERNAL);
    PublishedDocuments documents = {0};
    bool whole = request->caller.kind == CALLER_PERSON;
    TRY(whole ? manifests_documents(request->db, request->arena, request->org, hash, &documents)
              : manifests_envelope(request->db, request->arena, request->org, hash, &documents.envelope));
    Describing job = {description, documents};
    claim_work(request->claim, documents.envelope.size + documents.policy.size + documents.tools.size,
               describe, &job);
    TRY(job.result);
    return reply_json(request, status, description);
}

typedef struct {
    Envelope manifest;
    Json *policy;
    Json *tools;
} Submission;

static const Shape submission_shape = SHAPE(
    Submission, {OBJECT_FIELD("manifest", Submission, manifest, &envelope_shape), .required = true},
    {JSON_FIELD("policy", Submission, policy), .required = true, .help = "The one that policyHash names."},
    {JSON_FIELD("tools", Submission, tools), .help = "Definitions by name, as toolsHash names them."});

typedef struct {
    Arena *arena;
    const Submission *submission;
    Manifest manifest;
    Publication publication;
    PublishedDocuments documents; /* as they are stored */
    Result result;
} Assembly;

static void assemble(void *context) {
    Assembly *job = context;
    Arena *arena = job->arena;
    job->result = publication_assemble(arena, &job->manifest, job->submission->policy, job->submission->tools,
                                       &job->publication);
    if (failed(job->result))
        return;
    job->documents = (PublishedDocuments){shape_write(arena, &envelope_shape, &job->submission->manifest),
                                          json_compact(arena, policy_document(job->publication.policy)),
                                          json_compact(arena, tools_document(arena, job->publication.tools))};
}

static Result check_submission(const Request *request, const Submission *submission, Assembly *job) {
    const Gateway *gateway = request->gateway;
    Manifest manifest;
    TRY(manifest_open(request->arena, &submission->manifest, gateway->credentials->manifest_keys, &manifest));
    if (text_equal(request->org, SYSTEM_ORG))
        return fail(REASON_INVALID_REQUEST, "the org " SYSTEM_ORG " has no runners; name another with --org");
    if (!text_equal(manifest.org, request->org))
        return fail(REASON_INVALID_REQUEST, "the manifest is signed for org %s, not %s", manifest.org,
                    request->org);
    TRY(tenant_name_check("a specialist's name", manifest.specialist));
    if (!text_equal(environment_names[manifest.environment], gateway->environment))
        return fail(REASON_ENVIRONMENT_MISMATCH, "the manifest is for %s, and this gateway serves %s",
                    environment_names[manifest.environment], gateway->environment);
    *job = (Assembly){request->arena, submission, manifest};
    size_t before = arena_size(request->arena);
    int64_t size = request->http->content_length;
    claim_work(request->claim, size < 0 ? SIZE_MAX : (size_t)size, assemble, job);
    claim_set(request->claim, claim_size(request->claim) + arena_size(request->arena) - before);
    return job->result;
}

static void queue_publication(Request *request, Tx *tx, const Envelope *envelope, const Assembly *assembly) {
    Arena *arena = request->arena;
    const Manifest *manifest = &assembly->manifest;
    manifests_publish(tx, manifest, envelope->key_id, assembly->documents, request->caller.name);
    Json *details = json_new_object(arena);
    json_set_text(details, "specialist", manifest->specialist);
    json_set_hash(details, "toolsHash", manifest->tools_hash);
    json_set_text(details, "keyId", envelope->key_id);
    json_set_time(details, "expiresAt", manifest->expires_at);
    events_append(tx, &(Event){"admin.manifest.published", .manifest_hash = manifest->manifest_hash,
                               .policy_hash = manifest->policy_hash, .actor = caller_actor(&request->caller),
                               .details = details});
}

static Result publish(Request *request) {
    const Submission *submission = request->body;
    Assembly assembly = {0};
    TRY(size_check((int64_t)json_count(json_get(submission->policy, "rules")),
                   request->gateway->limits.policy_rules_max, "rules", "policy-rules-max"));
    TRY(check_submission(request, submission, &assembly));
    const Manifest *manifest = &assembly.manifest;

    AUTO_TX Tx *tx = request_tx(request);
    PublishingState state = {0};
    TRY(manifests_lock(tx, manifest, submission->manifest.key_id, &state));
    TRY(revocation_verdict(state.revoked));
    TRY(lifecycle_admit(manifest, state.now));
    if (manifest->created_at < state.newest_created_at)
        return fail(REASON_MANIFEST_STALE,
                    "the newest manifest was created at %s, after this one; sign it anew",
                    time_text(state.newest_created_at).text);
    bool known = hash_equal(state.newest, manifest->manifest_hash) &&
                 text_equal(state.newest_key_id, submission->manifest.key_id);
    if (!known)
        queue_publication(request, tx, &submission->manifest, &assembly);
    TRY(tx_commit(tx));
    return reply_publication(request, known ? 200 : 201,
                             (ManifestFilter){.hash = manifest->manifest_hash, .history = true});
}

static Result get_newest(Request *request) {
    return reply_publication(request, 200, (ManifestFilter){.specialist = request->caller.specialist});
}

static Result get_manifest(Request *request) {
    ManifestFilter filter = {.history = true};
    if (!hash_parse(request_parameter(request, "hash"), &filter.hash) || !hash_present(filter.hash))
        return fail(REASON_NOT_FOUND, "a manifest is named by its hash: sha256: and 64 hex digits");
    return reply_publication(request, 200, filter);
}

typedef struct {
    PageQuery page;
    ManifestFilter filter;
} Listing;

static const Shape filter_shape =
    SHAPE(Listing, {TEXT_FIELD("specialist", Listing, filter.specialist)},
          {BOOL_FIELD("history", Listing, filter.history), .help = "Older manifests too."}, PAGE_FIELDS);
static const Shape build_filter_shape = SHAPE(Listing, {TEXT_FIELD("specialist", Listing, filter.specialist)},
                                              {HASH_FIELD("runnerHash", Listing, filter.hash)}, PAGE_FIELDS);

static Result manifests_in(Request *request, ListPage *page) {
    const Listing *query = request->query;
    return manifests_list(request->db, &query->filter, page);
}

static Result specialists_in(Request *request, ListPage *page) {
    return specialists_list(request->db, page->org, page->rows);
}

typedef struct {
    const char *id, *key;
    bool revoked;
} TrustedKey;

static const Shape key_shape =
    REPLY("ManifestKey", TrustedKey, ALWAYS(TEXT, "keyId", TrustedKey, id),
          ALWAYS(TEXT, "publicKey", TrustedKey, key), ALWAYS(BOOL, "revoked", TrustedKey, revoked));

static Result keys_in(Request *request, ListPage *page) {
    Arena *arena = page->arena;
    PublicKeys trusted = request->gateway->credentials->manifest_keys;
    Texts ids = {0}, keys = {0}, revoked;
    /* Before the query, during which the keys may be reloaded. */
    for (size_t i = 0; i < trusted.count; i++) {
        PUSH(arena, &ids, text_copy(arena, key_id(trusted.items[i]).text));
        PUSH(arena, &keys, public_key_text(arena, trusted.items[i]));
    }
    TRY(revocations_of_keys(request->db, arena, page->org, ids, &revoked));
    for (size_t i = 0; i < ids.count; i++) {
        TrustedKey key = {ids.items[i], keys.items[i], texts_contain(revoked, ids.items[i])};
        json_append(page->rows, shape_encode(arena, &key_shape, &key));
    }
    return ok();
}

static const Shape build_shape = SHAPE(
    NewBuild, {HASH_FIELD("runnerHash", NewBuild, hash), .required = true, .help = "Of the build's file."},
    {TEXT_FIELD("name", NewBuild, name), .required = true, .min = 1, .max = 255},
    {TEXT_FIELD("buildId", NewBuild, build_id), .required = true, .min = 1, .max = 128},
    {HASH_FIELD("manifestHash", NewBuild, manifest_hash), .required = true, .help = "The one in its seal."});

static Result register_build(Request *request) {
    const NewBuild *build = request->body;
    if (!hash_present(build->hash))
        return fail(REASON_INVALID_REQUEST, "runnerHash: no file has this hash");
    const Publication *sealed = NULL;
    TRY(publication_get(request->gateway, request->arena, request->org, build->manifest_hash, &sealed));
    AUTO_TX Tx *tx = request_tx(request);
    bool created;
    TRY(builds_insert(tx, build, sealed->manifest.specialist, request->caller.name, &created));
    Json *details = json_new_object(request->arena);
    json_set_text(details, "specialist", sealed->manifest.specialist);
    json_set_text(details, "buildName", build->name);
    if (created)
        events_append(tx, &(Event){"admin.build.registered", .runner_hash = build->hash,
                                   .manifest_hash = build->manifest_hash,
                                   .policy_hash = sealed->manifest.policy_hash,
                                   .actor = caller_actor(&request->caller), .details = details});
    TRY(tx_commit(tx));
    ListPage found = page_of_one(request->arena, request->org);
    TRY(builds_list(request->db, NULL, build->hash, &found));
    return reply_json(request, created ? 201 : 200, json_at(found.rows, 0));
}

static Result builds_in(Request *request, ListPage *page) {
    const Listing *query = request->query;
    return builds_list(request->db, query->filter.specialist, query->filter.hash, page);
}

const Route manifests_routes[] = {
    {ON_PEOPLE("POST", "/v1/manifests"), .allowed = ALLOW_ADMIN, .body = &submission_shape,
     .handler = publish, .other_status = 201, .reply = &publication_row,
     .summary = "Publish a signed manifest with its policy and tools."},
    {ON_PEOPLE("GET", "/v1/manifests"), .allowed = ALLOW_READERS, .scope = MANY_ORGS, .query = &filter_shape,
     .list = manifests_in, .order = PAGE_BY_ORG, .reply = PAGE_OF("manifests", &publication_row),
     .summary = "List each specialist's newest manifest."},
    {ON_PEOPLE("GET", "/v1/manifests/{hash}"), .allowed = ALLOW_READERS, .handler = get_manifest,
     .reply = &publication_row, .summary = "Read a manifest with its policy and tools."},
    {ON_MACHINE("GET", "/v1/manifest"), .allowed = ALLOW_RUNNER, .handler = get_newest,
     .reply = &publication_row, .summary = "Fetch the caller's newest manifest."},
    {ON_PEOPLE("GET", "/v1/specialists"), .allowed = ALLOW_READERS, .scope = MANY_ORGS,
     .list = specialists_in, .reply = LIST_OF("specialists", &specialist_row),
     .summary = "List specialists."},
    {ON_PEOPLE("GET", "/v1/keys"), .allowed = ALLOW_OPS | ALLOW_AUDITOR, .list = keys_in,
     .reply = LIST_OF("keys", &key_shape), .summary = "List the keys that may sign manifests."},
    {ON_PEOPLE("POST", "/v1/builds"), .allowed = ALLOW_ADMIN, .body = &build_shape, .handler = register_build,
     .other_status = 201, .reply = &build_row, .summary = "Put a runner build on the allowlist."},
    {ON_PEOPLE("GET", "/v1/builds"), .allowed = ALLOW_OPS | ALLOW_AUDITOR, .scope = MANY_ORGS,
     .query = &build_filter_shape, .list = builds_in, .order = PAGE_BY_ORG,
     .reply = PAGE_OF("builds", &build_row), .summary = "List runner builds."},
    {0},
};
