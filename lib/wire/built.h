/* The one exception to "argv[0] is an entry of allowedExecutables": in development it may be a program that
 * an op built or installed. The ceiling, the rules and the shell all ask here. Pure. */
#pragma once

#include "lib/base/text.h"
#include "lib/wire/modes.h"

/* Whether `path`, as written, is at or beneath an entry of `helpers` that lies in the workspace. Never true
 * outside development. Where the path leads is for the shell to check. */
bool program_is_built(Environment environment, Texts helpers, const char *path);
/* Those entries; none outside development. */
Texts built_program_folders(Arena *arena, Environment environment, Texts helpers);
