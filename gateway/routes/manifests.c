/* Publishing manifests, registering the builds sealed with them, and reading both back. */
#include "lib/store/manifests.h"
#include "gateway/auth/publications.h"
#include "gateway/auth/revocation.h"
#include "gateway/frame/credentials.h"
#include "gateway/frame/paging.h"
#include "lib/store/events.h"
#include "lib/store/revocations.h"
#include "policy/lifecycle.h"

static Result describe(Request *request, ManifestFilter filter, Json **description) {
    Json *found = json_new_array(request->arena);
    TRY(manifests_list(request->db, request->org, &filter, ONE_ROW, found));
    *description = json_at(found, 0);
    return *description ? ok() : fail(REASON_NOT_FOUND, "this org has published no such manifest");
}

static Result add_document(Json *description, const char *name, Bytes text) {
    Json *document = NULL;
    TRY(json_parse(description->arena, text, &document));
    json_set(description, name, document);
    return ok();
}

static Result reply_publication(Request *request, int status, ManifestFilter filter) {
    Json *description = NULL;
    TRY(describe(request, filter, &description));
    Hash hash;
    if (!hash_parse(json_get_text(description, "manifestHash"), &hash))
        return fail_plainly(REASON_INTERNAL);
    PublishedDocuments documents;
    TRY(manifests_documents(request->db, request->arena, request->org, hash, &documents));
    TRY(add_document(description, "manifest", documents.envelope));
    if (request->caller.kind == CALLER_PERSON) {
        TRY(add_document(description, "policy", documents.policy));
        TRY(add_document(description, "tools", documents.tools));
    }
    return reply_json(request, status, description);
}

typedef struct {
    Envelope manifest;
    Json *policy;
    Json *tools;
} Submission;

static const Field submission_fields[] = {
    {OBJECT_FIELD("manifest", Submission, manifest, &envelope_shape), .required = true},
    {JSON_FIELD("policy", Submission, policy), .required = true, .help = "The one that policyHash names."},
    {JSON_FIELD("tools", Submission, tools), .help = "Definitions by name, as toolsHash names them."},
    {0},
};
static const Shape submission_shape = {sizeof(Submission), submission_fields};

static Result check_submission(const Request *request, const Submission *submission,
                               Publication *publication) {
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
    return publication_assemble(request->arena, &manifest, submission->policy, submission->tools,
                                publication);
}

static void queue_publication(Request *request, Tx *tx, const Envelope *envelope,
                              const Publication *publication) {
    Arena *arena = request->arena;
    const Manifest *manifest = &publication->manifest;
    PublishedDocuments documents = {shape_write(arena, &envelope_shape, envelope),
                                    json_compact(arena, policy_document(publication->policy)),
                                    json_compact(arena, tools_document(arena, publication->tools))};
    manifests_publish(tx, manifest, envelope->key_id, documents, request->caller.name);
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
    Publication publication = {0};
    TRY(size_check((int64_t)json_count(json_get(submission->policy, "rules")),
                   request->gateway->limits.policy_rules_max, "rules", "policy-rules-max"));
    TRY(check_submission(request, submission, &publication));
    const Manifest *manifest = &publication.manifest;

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
        queue_publication(request, tx, &submission->manifest, &publication);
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

static const Field filter_fields[] = {
    {TEXT_FIELD("specialist", Listing, filter.specialist)},
    {BOOL_FIELD("history", Listing, filter.history), .help = "Older manifests too."},
    PAGE_FIELDS,
    {0},
};
static const Shape filter_shape = {sizeof(Listing), filter_fields};
static const Field build_filter_fields[] = {
    {TEXT_FIELD("specialist", Listing, filter.specialist)},
    {HASH_FIELD("runnerHash", Listing, filter.hash)},
    PAGE_FIELDS,
    {0},
};
static const Shape build_filter_shape = {sizeof(Listing), build_filter_fields};

static Result manifests_in(Request *request, const char *org, ListPage *page, Json *rows) {
    const Listing *query = request->query;
    return manifests_list(request->db, org, &query->filter, page, rows);
}

static Result list_manifests(Request *request) {
    return reply_page_of_orgs(request, request->orgs, "manifests", manifests_in);
}

static Result list_specialists(Request *request) {
    Json *reply = json_new_object(request->arena);
    Json *specialists = json_set_array(reply, "specialists");
    for (size_t i = 0; i < request->orgs.count; i++)
        TRY(specialists_list(request->db, request->orgs.items[i], specialists));
    return reply_json(request, 200, reply);
}

static Result list_keys(Request *request) {
    Arena *arena = request->arena;
    Json *reply = json_new_object(arena);
    Json *keys = json_set_array(reply, "keys");
    PublicKeys trusted = request->gateway->credentials->manifest_keys;
    Texts ids = {0}, revoked;
    for (size_t i = 0; i < trusted.count; i++) {
        PUSH(arena, &ids, text_copy(arena, key_id(trusted.items[i]).text));
        Json *key = json_append_object(keys);
        json_set_text(key, "keyId", ids.items[i]);
        json_set_text(key, "publicKey", public_key_text(arena, trusted.items[i]));
    }
    TRY(revocations_of_keys(request->db, arena, request->org, ids, &revoked));
    for (size_t i = 0; i < ids.count; i++)
        json_set_bool(json_at(keys, i), "revoked", texts_contain(revoked, ids.items[i]));
    return reply_json(request, 200, reply);
}

static const Field build_fields[] = {
    {HASH_FIELD("runnerHash", NewBuild, hash), .required = true, .help = "Of the build's file."},
    {TEXT_FIELD("name", NewBuild, name), .required = true, .min = 1, .max = 255},
    {TEXT_FIELD("buildId", NewBuild, build_id), .required = true, .min = 1, .max = 128},
    {HASH_FIELD("manifestHash", NewBuild, manifest_hash), .required = true, .help = "The one in its seal."},
    {0},
};
static const Shape build_shape = {sizeof(NewBuild), build_fields};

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
    Json *found = json_new_array(request->arena);
    TRY(builds_list(request->db, request->org, NULL, build->hash, ONE_ROW, found));
    return reply_json(request, created ? 201 : 200, json_at(found, 0));
}

static Result builds_in(Request *request, const char *org, ListPage *page, Json *rows) {
    const Listing *query = request->query;
    return builds_list(request->db, org, query->filter.specialist, query->filter.hash, page, rows);
}

static Result list_builds(Request *request) {
    return reply_page_of_orgs(request, request->orgs, "builds", builds_in);
}

const Route manifests_routes[] = {
    {PEOPLE_LISTENER, "POST", "/v1/manifests", ALLOW_ADMIN, publish,
     "Publish a signed manifest with its policy and tools.", .body = &submission_shape},
    {PEOPLE_LISTENER, "GET", "/v1/manifests", ALLOW_READERS, list_manifests,
     "List each specialist's newest manifest.", .query = &filter_shape, .scope = MANY_ORGS},
    {PEOPLE_LISTENER, "GET", "/v1/manifests/{hash}", ALLOW_READERS, get_manifest,
     "Read a manifest with its policy and tools."},
    {MACHINE_LISTENER, "GET", "/v1/manifest", ALLOW_RUNNER, get_newest,
     "Fetch the caller's newest manifest."},
    {PEOPLE_LISTENER, "GET", "/v1/specialists", ALLOW_READERS, list_specialists, "List specialists.",
     .scope = MANY_ORGS},
    {PEOPLE_LISTENER, "GET", "/v1/keys", ALLOW_OPS | ALLOW_AUDITOR, list_keys,
     "List the keys that may sign manifests."},
    {PEOPLE_LISTENER, "POST", "/v1/builds", ALLOW_ADMIN, register_build,
     "Put a runner build on the allowlist.", .body = &build_shape},
    {PEOPLE_LISTENER, "GET", "/v1/builds", ALLOW_OPS | ALLOW_AUDITOR, list_builds, "List runner builds.",
     .query = &build_filter_shape, .scope = MANY_ORGS},
    {0},
};
