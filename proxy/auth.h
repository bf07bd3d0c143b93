/* Adding a credential to a request, in each of the ways that a tool can name. Pure: time is a parameter. */
#pragma once

#include "lib/wire/scrub.h"
#include "proxy/call.h"

/* A secret's parts. They are wiped with the arena. */
typedef struct {
    const char *id;    /* a user, a client id, an access key id */
    const char *value; /* a token, password or key; a public OAuth2 client has none */
    const char *refresh_token;
    const char *session_token;
    const char *access_token;   /* for OAuth2: set by whoever holds the tokens */
    struct ConsentTerms *terms; /* in place of the first four, for a connected account; see consent.h */
} VendorSecret;

/* Reads a stored value as the tool's kind of authentication needs it, and teaches the scrubber its parts.
 * secret_unavailable, saying what form it should have and nothing of what it holds. */
MUST_USE Result vendor_secret_parse(Arena *arena, const Tool *tool, Bytes stored, Scrubber *scrubber,
                                    VendorSecret *secret);

/* For a value that is about to be set: invalid_request, naming what copying and pasting left in it, or why it
 * does not suit the tool. */
MUST_USE Result secret_check_pasted(Bytes value);
MUST_USE Result vendor_secret_check(const Tool *tool, Bytes value);

/* Changes the call's own headers and query. What it derives from the secret, it teaches the scrubber. */
MUST_USE Result auth_apply(Arena *arena, const VendorSecret *secret, int64_t now, Scrubber *scrubber,
                           Call *call);
/* The value of an Authorization header. */
const char *auth_basic(Arena *arena, const char *user, const char *password, Scrubber *scrubber);
