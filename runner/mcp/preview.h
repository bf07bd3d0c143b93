/* What a program has printed so far, for a call that is answered as pending. It is only a preview: the op's
 * result has all of it again. */
#pragma once

#include "runner/run.h"

typedef struct {
    int64_t sequence;  /* of the last chunk that was read */
    Buffer streams[2]; /* the ends of stdout and stderr */
} Preview;

/* Lives as long as the arena. */
Preview *preview_new(Arena *arena);
/* {stdout, stderr}: their last lines, in about `room` bytes; NULL if there are none. It asks the gateway for
 * what is new, and yields, but for no more than a moment, whatever becomes of the run or the gateway. */
Json *preview_update(Preview *preview, const HeldRun *run, Arena *arena, const char *op_id, int64_t room);
