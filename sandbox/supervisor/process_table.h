/* The processes that a session's steps have started, as the supervisor knows them: their output, and how each
 * ended. The supervisor makes every pipe itself and drains it all the time, so a process never waits for a
 * step.
 *
 * - Memory is bounded: each stream by unread.h, all of them together by shedding from the longest, and the
 *   table by forgetting a process that has ended.
 * - Processes that flood their pipes are slowed, so that they cannot spend the supervisor's processor time.
 *
 * Nothing here yields. */
#pragma once

#include "lib/base/map.h"
#include "lib/base/task.h"
#include "lib/wire/op.h"
#include "sandbox/shell/protocol.h"
#include "sandbox/supervisor/survivors.h"
#include "sandbox/supervisor/unread.h"

enum { PROCESSES_KEPT_MAX = BACKGROUND_PROCESSES_MAX + 16 };

#define SESSION_UNREAD_MAX (16 * UNREAD_MAX)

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
    int64_t output_max; /* of the step that started it, which is what rules saw */
    bool left_others;   /* running, when it ended */
    bool end_told;      /* by a step's result */
    int pipes[2];       /* stdout and stderr; they do not block */
    ProcessStream streams[2];
} Process;

struct ProcessTable {
    Loop *loop;
    Map *all;         /* by id, oldest first */
    Process *console; /* the shell's own stdout and stderr, which an interpreter inherits; it is not listed */
    bool whole_words; /* see unread.h */
    int64_t paced_until; /* when all that has been read would have been, at the allowed rate; in bytes */
    Survivors survivors;
    /* A step's wait: *wait_over is set and `changed` woken once process_wait_is_over(). */
    const Process *awaited;
    bool awaits_output;
    bool *wait_over;
    Signal *changed;
};

MUST_USE Result process_table_new(Loop *loop, const int console[2], bool whole_words, Signal *changed,
                                  ProcessTable **table);
void process_table_free(ProcessTable *table); /* NULL is fine */
/* Takes over the pipes. */
Process *process_table_add(ProcessTable *table, const char *id, Texts argv, const int pipes[2]);
/* Makes room for a process that stays after its step. */
void process_table_keep(Process *process);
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
/* Whether it has ended; or, `for_output`, whether it has some or can have no more. */
bool process_wait_is_over(const Process *process, bool for_output);
