/* Which steps' programs may still have a process in a session, so that rules go on counting them.
 *
 * A process that outlives its parent becomes a child of the shell, and nothing then says where it came from.
 * But it is no older than the program that it descends from. So a program that has ended counts for as long
 * as the shell has a child that is no older, and that no step started. A process can change neither fact.
 *
 * Nothing here yields. */
#pragma once

#include "lib/base/map.h"
#include "lib/wire/op.h"
#include "sandbox/shell/protocol.h"

typedef struct {
    Map *programs; /* by step, oldest first; NULL until the first */
    char step[OP_ID_MAX + 1];
    int64_t step_began; /* in the kernel's ticks since boot */
} Survivors;

/* Before the shell hears of a step. */
void survivors_begin_step(Survivors *survivors, const char *id);
/* A SHELL_SPAWNED or SHELL_REAPED. */
void survivors_note(Survivors *survivors, const ShellMessage *message);
/* Forgets the programs that have left nothing, and gives the steps of the others. `shell` is a host pid. */
Texts survivors_find(Arena *arena, Survivors *survivors, pid_t shell);
void survivors_free(Survivors *survivors);
