/* The checks that OpenID Connect Core 3.1.3.7 asks of an ID token. Pure: time is a parameter. */
#pragma once

#include "lib/wire/json.h"

typedef struct {
    const char *issuer;
    const char *client_id;
    const char *nonce;
    const Json *key_set; /* the provider's JWKS */
    int64_t now;
} IdTokenTerms;

/* Takes RS256 and ES256 only. Fails with unauthenticated, naming the check. */
MUST_USE Result id_token_open(Arena *arena, const char *token, const IdTokenTerms *terms, Json **claims);
