/* Child tasks: file work that is slow, or that touches what a sandbox wrote. Each runs in a child process
 * with no capabilities (but see reads_own) and only the descriptors named, so it can neither stall the
 * supervisor nor act as it. It is a fork, in which the evidence key reads as zeros (lib/wire/keys.h). It
 * copies, hashes, lists and removes files, and never parses what is in one. Only a Result, with its errno,
 * and an answer of fixed size come back. All but child_task_start() yield. */
#pragma once

#include "lib/process/child.h"

#define CHILD_TASK_FDS_MAX 32

typedef struct {
    Result (*function)(void *context); /* sees a copy of the supervisor's memory */
    void *context;
    uid_t uid;
    int fds[CHILD_TASK_FDS_MAX]; /* zeros and negatives are skipped */
    void *answer;                /* optional: memory that is copied back */
    size_t answer_size;
    bool reads_own; /* without root: it may read the user's own files whatever their modes */
} ChildTaskPlan;

typedef struct {
    Child child;
    Result *shared; /* the answer follows it */
    void *answer;
    size_t answer_size;
} ChildTask;

MUST_USE Result child_task_start(const ChildTaskPlan *plan, ChildTask *task);
/* The function's result. */
MUST_USE Result child_task_wait(Loop *loop, ChildTask *task);
MUST_USE Result child_task_run(Loop *loop, const ChildTaskPlan *plan);
/* tree_remove_at() as a child task. */
MUST_USE Result child_task_remove(Loop *loop, uid_t uid, int folder, const char *name);
