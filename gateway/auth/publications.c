#include "gateway/auth/publications.h"

#include "gateway/auth/identity.h"
#include "gateway/frame/credentials.h"
#include "lib/store/manifests.h"

#define CACHED_MAX 1024

typedef struct {
    Arena *arena;
    Publication publication;
    size_t holders;
    bool loaded;
    Result outcome;
    Signal on_loaded;
} Entry;

struct PublicationCache {
    Map *entries;       /* by hash and org, oldest first */
    int64_t generation; /* of the trusted keys that they were verified with */
};

static void release(void *object) {
    Entry *entry = object;
    if (--entry->holders == 0)
        arena_free(entry->arena);
}

static void shrink(PublicationCache *cache, size_t size) {
    for (MapCursor at = {0}; map_count(cache->entries) > size && map_next(cache->entries, &at);)
        release(map_remove(cache->entries, at.key));
}

static void empty(void *cache) {
    shrink(cache, 0);
}

PublicationCache *publication_cache_new(Arena *arena) {
    PublicationCache *cache = NEW(arena, PublicationCache);
    cache->entries = map_new_in(arena);
    arena_defer(arena, empty, cache);
    return cache;
}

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

/* The signature is checked again here, so that writing to the database is not enough to publish. */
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
    Json *policy = NULL, *tools = NULL;
    TRY(json_parse(arena, documents.policy, &policy));
    TRY(json_parse(arena, documents.tools, &tools));
    return publication_assemble(arena, &manifest, policy, tools, publication);
}

Result publication_get(Gateway *gateway, Arena *arena, const char *org, Hash manifest_hash,
                       const Publication **publication) {
    PublicationCache *cache = identity_of(gateway)->publications;
    if (cache->generation != gateway->tls_generation)
        empty(cache);
    cache->generation = gateway->tls_generation;

    Bytes key = bytes_of(text_format(arena, "%s %s", hash_hex(manifest_hash).text, org));
    Entry *entry = map_get(cache->entries, key);
    bool first = !entry;
    if (first) {
        Arena *own = arena_new();
        entry = NEW(own, Entry);
        *entry = (Entry){.arena = own, .holders = 1};
        shrink(cache, CACHED_MAX - 1);
        map_put(cache->entries, key, entry);
    }
    entry->holders++;
    if (first) {
        entry->outcome = load(gateway, entry->arena, org, manifest_hash, &entry->publication);
        entry->loaded = true;
        signal_wake_all(&entry->on_loaded);
        if (failed(entry->outcome) && map_get(cache->entries, key) == entry) {
            map_remove(cache->entries, key);
            entry->holders--;
        }
    }
    while (!entry->loaded)
        signal_wait(gateway->loop, &entry->on_loaded, FOREVER);
    arena_defer(arena, release, entry);
    *publication = &entry->publication;
    return entry->outcome;
}

static Result newest_in(Gateway *gateway, Arena *arena, Memory *memory, const char *org,
                        const char *specialist, const Publication **publication) {
    Bytes key = bytes_of(text_format(arena, "%s %s", org, specialist));
    Hash *hash = map_get(memory->newest, key);
    if (!hash) {
        Hash found;
        TRY(manifests_newest(gateway->db, org, specialist, &found));
        hash = NEW(memory->arena, Hash);
        *hash = found;
        map_put(memory->newest, key, hash);
    }
    return publication_get(gateway, arena, org, *hash, publication);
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

Result publication_current(Gateway *gateway, Arena *arena, const char *org, const char *specialist,
                           const Publication **publication) {
    Memory *memory = NULL;
    TRY(memory_recall(identity_of(gateway)->keeper, arena, &memory));
    return newest_in(gateway, arena, memory, org, specialist, publication);
}

Result request_publication(const Request *request, const char *specialist, const Publication **publication) {
    if (!request->caller.memory)
        return publication_current(request->gateway, request->arena, request->org, specialist, publication);
    return newest_in(request->gateway, request->arena, request->caller.memory, request->org, specialist,
                     publication);
}
