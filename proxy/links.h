/* Headers of a reply that point somewhere: Location and its like, and Link (RFC 8288). Pure. */
#pragma once

#include "proxy/tool.h"

typedef struct {
    Bytes target;     /* between the angle brackets */
    Bytes parameters; /* as written, from the first semicolon on */
} WebLink;

/* Takes the first link off a Link header's value; false if there is none. */
bool link_header_take(Bytes *rest, WebLink *link);
/* The target of the first link whose `rel` has "next"; NULL if there is none. */
const char *link_header_next(Arena *arena, const char *value);

/* A profile as a program in a sandbox sees it. */
typedef struct {
    const Tool *tool;
    const Url *asked; /* the vendor's URL that answered */
    const char *base; /* the program's URL for the profile's baseUrl, with no final slash */
} ProxiedProfile;

/* The header's value, with each URL beneath the profile's baseUrl leading back through the proxy. */
const char *links_through_proxy(Arena *arena, const ProxiedProfile *profile, const char *name,
                                const char *value);
