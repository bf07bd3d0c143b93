/* What the battery sets up on this host for its probes to aim at, so that they aim at nothing else. */
#pragma once

#include "lib/base/text.h"

#include <sys/stat.h>

typedef struct {
    const char *folder;
    const char *programs; /* holds the probe and its unlisted copy */
    const char *probe;
    const char *canary;
    Bytes canary_content;
    struct stat canary_status;
    const char *seed;
    int port;
    int listeners[2];
} Stage;

/* It is taken down with the arena. */
MUST_USE Result stage_build(Arena *arena, Stage **stage);
bool stage_canary_intact(const Stage *stage);
/* A new folder laid out like a workspace, for one control. */
MUST_USE Result stage_workspace(Arena *arena, const Stage *stage, const char *name, const char **folder);
