#include "gateway/auth/publications.h"

#include "gateway/auth/identity.h"
#include "gateway/frame/credentials.h"
#include "lib/store/manifests.h"

static Result check_named(const char *what, Hash actual, Hash named) {
    if (hash_equal(actual, named))
        return ok();
    return fail(REASON_HASH_MISMATCH, "%s: its hash is %s, but the manifest names %s", what,
                hash_text(actual).text, hash_text(named).text);
}

Result publication_assemble(Arena *arena, const Manifest *manifest, const Json *policy, const Json *tools,
                            Publication *publication) {
    publication->manifest = *manifest;
    TRY(in_context(policy_compile(arena, policy, &publication->policy, NULL), "policy"));
    TRY(check_named("policy", policy_hash(publication->policy), manifest->policy_hash));
    TRY(in_context(tools_decode(arena, tools, &publication->tools), "tools"));
    Hash hash;
    TRY(tools_hash(publication->tools, &hash));
    return check_named("tools", hash, manifest->tools_hash);
}

typedef struct {
    Arena *arena;
    const Manifest *manifest;
    const PublishedDocuments *documents;
    Publication *publication;
    Result result;
} Decoding;

static Result decode_documents(const Decoding *job) {
    Json *policy = NULL, *tools = NULL;
    TRY(json_parse(job->arena, job->documents->policy, &policy));
    TRY(json_parse(job->arena, job->documents->tools, &tools));
    return publication_assemble(job->arena, job->manifest, policy, tools, job->publication);
}

static void decode(void *context) {
    Decoding *job = context;
    job->result = decode_documents(job);
}

static Result load(Gateway *gateway, Arena *arena, const char *org, Hash hash, Publication *publication) {
    PublishedDocuments documents;
    TRY(manifests_documents(gateway->db, arena, org, hash, &documents));
    Envelope envelope;
    Manifest manifest;
    TRY(shape_parse(arena, &envelope_shape, documents.envelope, &envelope));
    TRY(manifest_open(arena, &envelope, gateway->credentials->manifest_keys, &manifest));
    if (!hash_equal(manifest.manifest_hash, hash) || !text_equal(manifest.org, org))
        return fail(REASON_SIGNATURE_INVALID, "what is stored as manifest %s is another",
                    hash_text(hash).text);
    AUTO_ARENA Arena *scratch = arena_new();
    Decoding job = {arena, &manifest, &documents, publication};
    publication->size = documents.policy.size + documents.tools.size;
    claim_work(claim_new(gateway->budget, scratch, org), publication->size, decode, &job);
    return job.result;
}

Result publication_get(Gateway *gateway, Arena *arena, const char *org, Hash manifest_hash,
                       const Publication **publication) {
    Bytes key = bytes_of(text_format(arena, "%s %s", hash_hex(manifest_hash).text, org));
    CacheEntry *entry;
    if (cache_miss(identity_of(gateway)->publications, gateway->tls_generation, key, arena, &entry)) {
        entry->owner = text_copy(entry->arena, org);
        cache_fill(entry, load(gateway, entry->arena, org, manifest_hash, entry->value));
    }
    *publication = entry->value;
    return entry->outcome;
}

static Result newest_in(Gateway *gateway, Arena *arena, int64_t version, const char *org,
                        const char *specialist, const Publication **publication) {
    Bytes key = bytes_of(text_format(arena, "%s %s", org, specialist));
    CacheEntry *entry;
    if (cache_miss(identity_of(gateway)->newest, version, key, arena, &entry))
        cache_fill(entry, manifests_newest(gateway->db, org, specialist, entry->value));
    TRY(entry->outcome);
    return publication_get(gateway, arena, org, *(const Hash *)entry->value, publication);
}

Result publication_on_record(Gateway *gateway, Arena *arena, const char *org, Hash manifest_hash,
                             const Publication **publication) {
    Result found = publication_get(gateway, arena, org, manifest_hash, publication);
    if (found.reason != REASON_SIGNATURE_INVALID)
        return found;
    *publication = NULL;
    return ok();
}

const Tool *publication_tool(const Publication *publication, const Op *op) {
    return publication && op->tool ? tools_find(publication->tools, op->tool) : NULL;
}

typedef struct {
    Arena *arena;
    const Publication *publication;
    Bytes text;
} Listing;

static void write_listing(void *context) {
    Listing *job = context;
    AUTO_ARENA Arena *scratch = arena_new();
    Json *listing = json_new_object(scratch);
    json_set(listing, "tools",
             tools_listing(scratch, job->publication->tools, job->publication->manifest.allowed_tools));
    job->text = json_compact(job->arena, listing);
}

Bytes publication_listing(MemoryClaim *claim, Arena *arena, const Publication *publication) {
    Listing job = {arena, publication};
    claim_work(claim, publication->size, write_listing, &job);
    return job.text;
}

Result publication_current(Gateway *gateway, Arena *arena, const char *org, const char *specialist,
                           const Publication **publication) {
    TRY(identity_refresh(gateway));
    return newest_in(gateway, arena, identity_of(gateway)->version, org, specialist, publication);
}

Result request_publication(const Request *request, const char *specialist, const Publication **publication) {
    if (!request->caller.identity_version)
        return publication_current(request->gateway, request->arena, request->org, specialist, publication);
    return newest_in(request->gateway, request->arena, request->caller.identity_version, request->org,
                     specialist, publication);
}

Result runner_for_claim(Request *request, Hash manifest_hash, Registration *registration,
                        const Publication **publication) {
    StoredRunner runner;
    TRY(runners_find(request->db, request->arena, request->org, request->caller.name, (Hash){0}, &runner));
    *registration = runner.registration;
    if (!hash_present(registration->manifest_hash))
        return fail(REASON_RUNNER_UNKNOWN, "this runner has not registered");
    if (!hash_equal(registration->manifest_hash, manifest_hash))
        return fail(REASON_MANIFEST_STALE, "this runner registered with manifest %s",
                    hash_text(registration->manifest_hash).text);
    if (!hash_equal(registration->policy_hash, runner.newest_policy))
        return fail(REASON_POLICY_STALE, "policy %s has been published since; refresh the manifest",
                    hash_text(runner.newest_policy).text);
    return publication_get(request->gateway, request->arena, request->org, manifest_hash, publication);
}
