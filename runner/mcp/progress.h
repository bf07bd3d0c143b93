/* An MCP server's progress, on its way to the agent's client. The gateway keeps it as the op's live output,
 * one line for each notification: "3/10 Copying". */
#pragma once

#include "runner/run.h"

typedef struct {
    double done;
    double total;        /* 0 if the server names none */
    const char *message; /* may be NULL */
} ServerProgress;

/* False for a line that is not one. Pure. */
bool progress_parse(Arena *arena, Bytes line, ServerProgress *progress);

/* Follows an op's output in a task of its own, and wakes `news` when there is more. */
typedef struct ProgressFeed ProgressFeed;
ProgressFeed *progress_follow(Arena *arena, const HeldRun *run, const char *op_id, Signal *news);
/* The oldest that has not been taken. NULL has none. */
bool progress_take(ProgressFeed *feed, Arena *arena, ServerProgress *progress);
/* Yields. It must be called before the arena ends; NULL is fine. */
void progress_stop(ProgressFeed *feed);
