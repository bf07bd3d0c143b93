/* Becoming a newer build. A manifest that is wider than the seal needs the build that was made for it, so a
 * server that `capgate mcp` started executes that build in its own process, keeping its streams.
 *
 * - The runner cannot enrol that build. Its *launcher* (cli/launch.h) holds the person's token, and mints one
 *   bootstrap token for each build that `capgate apply` makes current.
 * - It becomes only a build of the same org, specialist and environment, whose sealed manifest one of its own
 *   keys has signed.
 *
 * successor_check() and successor_enlist() yield. */
#pragma once

#include "runner/program.h"

/* "FD:LINK": a packet socket to the launcher, and the link that leads to the current build. A request is that
 * build's path, and the reply is JSON with `token`, or with `reason` and `message`. */
#define LAUNCHER_VARIABLE "CAPGATE_LAUNCHER"
enum { LAUNCHER_PACKET_MAX = 8192 };

typedef struct {
    RunnerProgram *program;
    Arena *arena; /* outlasts the runner */
    int launcher;
    const char *link; /* NULL without a launcher */
    const char *path; /* with `token`, once a build has been enlisted */
    const char *token;
} Successor;

Successor successor_new(RunnerProgram *program);
/* Changes whenever another build is made current. It costs one system call. */
Hash successor_mark(const Successor *successor);
/* Finds the current build, and checks that it starts and can hold `wanted`, which may be NULL. */
MUST_USE Result successor_check(const Successor *successor, Arena *arena, const Manifest *wanted,
                                const char **path);
/* Has the launcher mint its token. */
MUST_USE Result successor_enlist(Successor *successor, const char *path);
/* Executes it with this program's arguments, and returns only on failure. */
MUST_USE Result successor_become(const Successor *successor, const Json *handover);
/* What the last build handed to this one; NULL if this is the first. */
MUST_USE Result successor_inherit(Arena *arena, Json **handover);
