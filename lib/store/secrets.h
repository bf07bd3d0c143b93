/* Sealed secrets, the OAuth2 tokens got with them, and which master key seals. Only ciphertext passes here.
 */
#pragma once

#include "lib/store/db.h"

/* The `specialist` of every person's secret. */
#define PERSON_SCOPE "(person)"

typedef struct {
    const char *name;
    const char *specialist; /* "" for the whole org */
    int64_t version;
    Texts origins;
    const char *key_id; /* this and `box` are absent once the version has ended */
    Bytes box;
    int64_t created_at;
    const char *created_by;
    int64_t ended_at;
    const char *person; /* a person_key(), or NULL if it is nobody's own */
    int64_t revoked_at; /* by the vendor */
    /* Of an account that was connected by consent; see consents.h. */
    const char *issuer;
    const char *scope;
    const char *wanted_scope;
} StoredSecret;
typedef LIST(StoredSecret) StoredSecrets;

/* The one that a run uses: its specialist's own, else the org's. not_found if there is neither. */
MUST_USE Result secret_find_for_run(Db *db, Arena *arena, const char *org, const char *run_id,
                                    const char *name, StoredSecret *secret);
/* That person's own, and no other. not_found if they have none. */
MUST_USE Result secret_find_for_person(Db *db, Arena *arena, const char *org, const char *person,
                                       const char *name, StoredSecret *secret);
/* Names one version of a secret; and gives those of such names that are neither ended nor revoked. */
const char *secret_version_key(Arena *arena, const StoredSecret *secret);
MUST_USE Result secrets_still_current(Db *db, Arena *arena, const char *org, Texts keys, Texts *current);
/* With a name, every version of it; with NULL, each current secret. With a person, only theirs. */
MUST_USE Result secrets_list(Tx *tx, const char *name, const char *person, StoredSecrets *secrets);
/* Waits for other writers of it, then erases the current version and its tokens. Sets `version` to the
 * highest there has been, or 0; *existed says whether one was current. */
MUST_USE Result secret_end(Tx *tx, StoredSecret *secret, bool *existed);
void secret_insert(Tx *tx, const StoredSecret *secret);
/* The newest manifest of each specialist of the org, or of the one named. */
typedef LIST(Hash) ManifestHashes;
MUST_USE Result secrets_users(Db *db, Arena *arena, const char *org, const char *specialist,
                              ManifestHashes *manifests);

typedef struct {
    Hash id;
    int64_t generation; /* 0 before the first token */
    const char *key_id;
    Bytes box;
    bool fresh;
    bool valid;
} StoredOauthToken;
typedef LIST(StoredOauthToken) StoredOauthTokens;

/* Zeroed but for its id if there is none. */
MUST_USE Result oauth_token_find(Db *db, Arena *arena, const char *org, Hash id, StoredOauthToken *token);
/* *won is false if another holds the lease, or has renewed the token since it was read. */
MUST_USE Result oauth_token_lease(Db *db, const char *org, const StoredSecret *secret,
                                  const StoredOauthToken *token, int64_t lease_ms, bool *won);
MUST_USE Result oauth_token_keep_lease(Db *db, const char *org, const StoredOauthToken *token,
                                       int64_t lease_ms);
/* Both end the lease. */
void oauth_token_save(Tx *tx, const StoredOauthToken *token, int64_t renew_in_ms, int64_t expires_in_ms);
void oauth_token_give_up(Tx *tx, const StoredOauthToken *token);

/* The key to seal with, or NULL for the oldest. It stays so until the transaction ends. */
MUST_USE Result sealing_key_hold(Tx *tx, const char **key_id);
MUST_USE Result sealing_key_switch(Tx *tx, const char *key_id);
MUST_USE Result orgs_sealed_under_other_keys(Db *db, Arena *arena, const char *key_id, Texts *orgs);
/* Locks the org's secrets and tokens that are under any other key. */
MUST_USE Result sealed_under_other_keys(Tx *tx, const char *key_id, StoredSecrets *secrets,
                                        StoredOauthTokens *tokens);
void secret_reseal(Tx *tx, const StoredSecret *secret);
void oauth_token_reseal(Tx *tx, const StoredOauthToken *token);
