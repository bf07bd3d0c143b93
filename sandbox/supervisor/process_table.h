/* The processes that a session's steps have started, as the supervisor knows them: their output, and how each
 * ended. The supervisor makes every pipe itself and drains it all the time, so a process never waits for a
 * step.
 *
 * - Memory is bounded: each stream by unread.h, and the table by forgetting the oldest process that has
 * ended.
 * - A process that floods its pipe is slowed, so that it cannot spend the supervisor's processor time.
 *
 * Nothing here yields. */
#pragma once

#include "lib/base/map.h"
#include "lib/base/task.h"
#include "lib/wire/op.h"
#include "sandbox/shell/protocol.h"
#include "sandbox/supervisor/unread.h"

enum { PROCESSES_KEPT_MAX = BACKGROUND_PROCESSES_MAX + 16 };

typedef struct ProcessTable ProcessTable;

typedef struct {
    struct Process *process;
    Watch *input;
    Watch *rest;
    Unread unread;
    bool ended; /* it has no writer left */
} ProcessStream;

typedef struct Process {
    Arena *arena;
    ProcessTable *table;
    const char *id;
    Texts argv; /* shortened, to be listed */
    bool running;
    pid_t pid; /* in the sandbox, while it runs */
    int wait_status;
    int pipes[2]; /* stdout and stderr; they do not block */
    ProcessStream streams[2];
} Process;

struct ProcessTable {
    Loop *loop;
    Map *all;         /* by id, oldest first */
    Process *console; /* the shell's own stdout and stderr, which an interpreter inherits; it is not listed */
    /* A step's wait: *wait_over is set and `changed` woken when `awaited` ends, or has output if that is
     * asked. */
    const Process *awaited;
    bool awaits_output;
    bool *wait_over;
    Signal *changed;
};

MUST_USE Result process_table_new(Loop *loop, const int console[2], Signal *changed, ProcessTable **table);
void process_table_free(ProcessTable *table); /* NULL is fine */
/* Takes over the pipes. */
Process *process_table_add(ProcessTable *table, const char *id, Texts argv, const int pipes[2]);
void process_table_remove(Process *process);
/* A SHELL_SPAWNED or SHELL_REAPED. */
void process_table_note(ProcessTable *table, const ShellMessage *message);

/* While its pipes are lent, a step reads them itself. */
void process_lend_pipes(Process *process, bool lent);
/* Reads what is in its pipes now. */
void process_catch_up(Process *process);
bool process_has_output(const Process *process);
/* Whether it, or a child that it left, can still write. */
bool process_has_writers(const Process *process);
