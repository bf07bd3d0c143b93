/* Absolute http and https URLs, split strictly: whatever two parsers might read differently (user names,
 * backslashes, escapes in the host, spaces, fragments) is refused. Pure. */
#pragma once

#include "lib/base/text.h"

typedef struct {
    bool secure;
    const char *host; /* lower case; an IPv6 address has no brackets */
    int port;
    const char *authority; /* as in a Host header: no default port */
    const char *origin;    /* scheme://authority */
    const char *path;      /* as written; at least "/" */
    const char *query;     /* as written, without '?'; NULL if there is none */
} Url;

/* invalid_request, with a message that does not repeat the URL, which may hold a secret. */
MUST_USE Result url_parse(Arena *arena, const char *text, Url *url);
char *url_text(Arena *arena, const Url *url);
/* Where a Location header leads from `base`. Spaces and characters outside ASCII are escaped, as browsers do.
 */
MUST_USE Result url_resolve(Arena *arena, const Url *base, const char *reference, Url *url);
/* False for a path segment that some server would read as "." or "..", or as holding one: also when it is
 * percent-encoded (once or twice), cut by an encoded slash or backslash, or followed by ";parameters". */
bool url_segment_is_plain(Arena *arena, Bytes segment);
/* A query or a form, which may be NULL, with one more parameter. Both name and value are percent-encoded. */
char *url_query_add(Arena *arena, const char *query, const char *name, Bytes value);
/* The query without that parameter; NULL if nothing is left. */
const char *url_query_without(Arena *arena, const char *query, const char *name);
/* The first such parameter's value, decoded as a form's is; absent if there is none. */
Bytes url_query_get(Arena *arena, const char *query, const char *name);
