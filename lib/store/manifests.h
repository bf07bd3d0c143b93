/* Specialists, the manifests published for them, and the runner builds made from those. */
#pragma once

#include "lib/store/row_json.h"
#include "lib/wire/manifest.h"

typedef struct {
    Bytes envelope;
    Bytes policy;
    Bytes tools;
} PublishedDocuments;

/* The envelope alone, for runners that ask often; absent if the org never published it. */
MUST_USE Result manifests_envelope(Db *db, Arena *arena, const char *org, Hash hash, Bytes *envelope);
/* not_found if the org never published it. */
MUST_USE Result manifests_documents(Db *db, Arena *arena, const char *org, Hash hash,
                                    PublishedDocuments *documents);
/* not_found if there is no such specialist. */
MUST_USE Result manifests_newest(Db *db, const char *org, const char *specialist, Hash *hash);

/* What a new publication must be held against. */
typedef struct {
    Hash newest; /* absent for a new specialist */
    int64_t newest_created_at;
    const char *newest_key_id;
    const char *revoked; /* "manifest" or "key", for the one to be published */
    int64_t now;
} PublishingState;

/* Creates the manifest's specialist if need be, and locks it. */
MUST_USE Result manifests_lock(Tx *tx, const Manifest *manifest, const char *key_id, PublishingState *state);
void manifests_publish(Tx *tx, const Manifest *manifest, const char *key_id, PublishedDocuments documents,
                       const char *published_by);

typedef struct {
    const char *specialist;
    Hash hash;
    bool history; /* older ones too */
} ManifestFilter;

/* These append descriptions to an array. */
MUST_USE Result manifests_list(Db *db, const ManifestFilter *filter, ListPage *page);
extern const Shape publication_row;
MUST_USE Result specialists_list(Db *db, const char *org, Json *specialists);
extern const Shape specialist_row;
MUST_USE Result builds_list(Db *db, const char *specialist, Hash hash, ListPage *page);
extern const Shape build_row;

typedef struct {
    Hash hash;
    const char *name;
    const char *build_id;
    Hash manifest_hash;
} NewBuild;

/* *created is false if the build is known already. */
MUST_USE Result builds_insert(Tx *tx, const NewBuild *build, const char *specialist, const char *created_by,
                              bool *created);
