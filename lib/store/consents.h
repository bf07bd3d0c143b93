/* Consents under way, and what befalls a connected account's secret. Only ciphertext passes here. */
#pragma once

#include "lib/store/secrets.h"

/* A hint (hints.h) that the number of revoked connections may have changed. */
#define CONNECTIONS_TOPIC "connections"

typedef struct {
    const char *name;
    const char *person; /* NULL for the org's account */
    Hash state_hash;
    Hash begun_with;
    Texts origins;
    const char *key_id;
    Bytes box;
    bool expired;
} StoredConsent;

/* Takes the place of any other for the same account. */
void consent_put(Tx *tx, const StoredConsent *consent, int64_t lifetime_ms);
/* Removes it, so that only one caller gets it. Zeroed if there is none. */
MUST_USE Result consent_take(Tx *tx, Hash state_hash, StoredConsent *consent);

/* The current version of exactly this secret's name, specialist and person. Zeroed if there is none. */
MUST_USE Result secret_find_current(Db *db, Arena *arena, const char *org, const StoredSecret *which,
                                    StoredSecret *secret);
/* These three change this very version, if it is still current, and say whether that was news. */
MUST_USE Result secret_mark_revoked(Tx *tx, const StoredSecret *secret, bool *changed);
MUST_USE Result secret_mark_restored(Tx *tx, const StoredSecret *secret, bool *changed);
MUST_USE Result secret_want_scope(Tx *tx, const StoredSecret *secret, const char *scope, bool *changed);
/* Whether nobody has renewed the token since it was read. */
MUST_USE Result oauth_token_is_latest(Tx *tx, const StoredOauthToken *token, bool *latest);
/* An empty first generation, for oauth_token_save(). */
void oauth_token_create(Tx *tx, const StoredSecret *secret, Hash id);

/* Of every org. */
MUST_USE Result connections_count_revoked(Db *db, int64_t *count);
