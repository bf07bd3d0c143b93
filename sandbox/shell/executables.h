/* The programs that a sandbox may start. Landlock enforces the list; the shell also looks at each execve(),
 * to name what it refuses and to stop the dynamic loader being started as a program itself. */
#pragma once

#include "lib/base/map.h"
#include "lib/wire/grant.h"
#include "sandbox/shell/protocol.h"

typedef struct {
    bool any;
    int ruleset; /* -1 without Landlock */
    Map *listed; /* of files and folders, by path with links resolved; in the workspace, as written */
    Texts areas; /* the folders of /workspace in which some are listed */
} Executables;

MUST_USE Result executables_prepare(Arena *arena, const ShellSetup *setup, Executables *executables);
/* Once the workspace is mounted. */
MUST_USE Result executables_admit_workspace(const Executables *executables);
/* Binds the calling process and its children. False, with errno set, if it could not. */
MUST_USE bool executables_enforce(const Executables *executables);
/* What stops the open file from being started: its own path, and those of a script's interpreters. */
Texts executables_obstacles(Arena *arena, const Executables *executables, int file);
/* Opens an op's argv[0], if the grant lets it be one. */
MUST_USE Result executables_open_program(Arena *arena, const Executables *executables, const Grant *grant,
                                         const char *path, int *program);
/* Of an open file, with links resolved. */
char *executable_path(Arena *arena, int fd);
/* For an agent without its own tools. Leaves only its program, the helpers that are its parts (files named
 * PROGRAM-something), and their interpreters, one that `#!/usr/bin/env` finds on the search path included. */
MUST_USE Result executables_keep_to_agent(Arena *arena, Executables *executables, const Grant *grant,
                                          const char *program, const char *search_path);
