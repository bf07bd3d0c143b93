/* Many files of one folder, replaced together. All are first written to a hidden folder inside it and made
 * durable, so a full disk changes nothing. They are then renamed into place, in order. */
#pragma once

#include "lib/base/text.h"

typedef struct {
    const char *path; /* beneath the folder */
    Bytes content;    /* absent to remove it */
} StagedFile;
typedef LIST(StagedFile) StagedFiles;

/* The caller holds the folder's lock. A file that is replaced keeps its mode. */
MUST_USE Result staging_commit(Arena *arena, const char *folder, StagedFiles files);
