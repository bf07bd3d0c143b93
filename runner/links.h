/* Which of an agent's links may be made in a person's folder. One that leads elsewhere would have the
 * person's own programs read or write there. */
#pragma once

#include "lib/base/map.h"

#define LINK_UNSOUND \
    "it is a link that, with another, leads out of the folder or to a name that is not shared"

typedef struct {
    int root;
    /* Whether a link may lead to this path beneath the root. */
    bool (*allows)(const void *context, const char *path);
    const void *context;
} LinkRule;

/* path_not_writable unless the target is relative, has ".." only at its start, and is resolved by the kernel
 * to an allowed name beneath the root. That name need not exist. A ".." after a name is refused because a
 * later change to that name could move it. */
MUST_USE Result link_check(const LinkRule *rule, const char *path, const char *target);

/* A new link can change where others lead. So the folder's sound links are listed before any is made, and
 * links_unsound() then names those of the `made` ones that must be taken back. */
Texts links_sound(Arena *arena, const LinkRule *rule);
Texts links_unsound(Arena *arena, const LinkRule *rule, Texts sound_before, Texts made);
