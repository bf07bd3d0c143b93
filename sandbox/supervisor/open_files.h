/* What a frozen session's processes are doing with the workspace's files, as its /proc shows. A process can
 * hide from this, so it may only ever add care. */
#pragma once

#include "lib/base/map.h"

typedef struct {
    bool mapped;
    bool mapped_to_write;
    bool open_to_write;
    bool open_to_map; /* for reading and writing, so a mapping can come and go */
    bool locked;      /* through a descriptor that can write */
} FileUse;

/* By workspace path. `proc` is the sandbox's /proc. */
const Map *open_files_find(Arena *arena, int proc);
FileUse open_files_use(const Map *open_files, const char *path);
