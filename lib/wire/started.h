/* The record of the programs that an agent starts: one line of JSON for each, written by its shell before the
 * program runs. Each report carries the lines from the last offset that a grant has confirmed, so a report
 * that is lost loses none, and the gateway skips those that it has. Pure. */
#pragma once

#include "lib/wire/shape.h"

/* Of one program's arguments, with a byte for the end of each. */
#define STARTED_ARGUMENTS_MAX ((size_t)(16 * KIB))
/* Of the lines that no grant has confirmed. At this, the agent can start nothing more until one does. */
#define STARTED_UNCONFIRMED_MAX (8 * MIB)

typedef struct {
    int64_t time;
    const char *path; /* with links resolved */
    Texts argv;
    bool truncated; /* argv is only the start of them */
} StartedProgram;
extern const Shape started_program_shape;
