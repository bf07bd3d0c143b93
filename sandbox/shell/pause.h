/* Holds a sandbox's other processes still, so that they see several of the shell's steps as one. */
#pragma once

#include "lib/base/text.h"

#include <sys/types.h>

typedef LIST(pid_t) Paused;

/* Stops those that are not stopped already, and waits briefly until none of their threads runs. */
Paused pause_others(Arena *arena);
void pause_end(Paused paused);
