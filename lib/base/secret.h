/* Bytes that must not leak: locked in memory where the host allows, wiped on release, and opaque,
 * so that every use is a visible call to secret_reveal(). */
#pragma once

#include "lib/base/text.h"

typedef struct Secret Secret;

#define AUTO_SECRET __attribute__((cleanup(secret_cleanup)))
Secret *secret_new(Bytes bytes);
/* A zeroed secret, with a pointer for filling it in place. */
Secret *secret_blank(size_t size, void **bytes);
Secret *secret_random(size_t size);
/* In a forked child it then reads as zeros, and must not be freed. */
void secret_keep_from_children(Secret *secret);
void secret_free(Secret *secret);
void secret_cleanup(Secret **secret);
Secret *secret_tie(Arena *arena, Secret *secret); /* freed with the arena */

Bytes secret_reveal(const Secret *secret);                  /* ends in an uncounted NUL */
bool secret_matches(const Secret *secret, Bytes candidate); /* in constant time */

/* Reads a text secret of at most 1 MiB from a path, "-" (stdin) or "fd:N". A byte-order mark and
 * line ends at its end are dropped; an empty one is refused. */
MUST_USE Result secret_read(const char *source, Secret **secret);
