/* What a server says of the token that it wants (WWW-Authenticate, RFC 9110 and 6750), and sets of OAuth2
 * scopes, which are written as words with spaces between. NULL is the empty set. Pure. */
#pragma once

#include "lib/net/http.h"

#define SCOPES_SIZE_MAX 8192

/* Each is NULL if the server did not give it. */
typedef struct {
    const char *error;
    const char *scope;
    const char *resource_metadata;
} BearerChallenge;

/* The first Bearer challenge among these headers. What cannot be read ends its header. */
BearerChallenge challenge_read(Arena *arena, HttpHeaders headers);

/* Whether it holds only the characters that RFC 6749 allows, and at most SCOPES_SIZE_MAX of them. */
bool scopes_valid(const char *scopes);
bool scopes_cover(const char *held, const char *wanted);
/* `held`, followed by each of `more` that it lacks. */
const char *scopes_join(Arena *arena, const char *held, const char *more);
