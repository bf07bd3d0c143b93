/* A coding agent's job, on a real npm package with a planted bug. The coding test does it over MCP from the
 * unedited preset, and the benchmark also does it with no sandbox. Every step asserts its result. */
#pragma once

#include "tests/support/stack.h"

typedef struct {
    const char *command;
    int64_t ns;
} TimedStep;

typedef struct {
    Stack *stack;
    const char *registry; /* its URL */
    const char *project;  /* the folder on this host */
    const char *home;     /* without a sandbox, what stands for state/ */
    Background *mcp;      /* NULL for no sandbox */
    int approvals;
    const Json *notes;     /* of the last call */
    LIST(TimedStep) steps; /* without the time that a person took */
} Coder;

/* A path among what scripts/setup has fetched. */
const char *cache_path(const char *relative);

/* Starts the registry and applies the preset. Skips the test if the packages have not been fetched. */
Coder coder_prepare(void);
/* Each call starts from a new copy of the package and an empty home, and leaves no server running. */
void coder_work(Coder *coder, bool sandboxed);
