/* The shell's three file ops, each on paths that the kernel resolves beneath the workspace's descriptor. */
#pragma once

#include "lib/wire/grant.h"

#define ARTIFACT_LIST_PAGE 1000

MUST_USE Result shell_artifact_read(Arena *arena, int workspace, const Grant *grant, const Op *args,
                                    Json *result);
/* `content` holds the bytes of a contentRef, and is otherwise -1. */
MUST_USE Result shell_artifact_write(Arena *arena, int workspace, const Grant *grant, const Op *args,
                                     int content, Json *result);
MUST_USE Result shell_artifact_list(Arena *arena, int workspace, const Op *args, Json *result);
