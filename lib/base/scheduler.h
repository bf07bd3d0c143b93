/* What loop.c and task.c share. */
#pragma once

#include "lib/base/fiber.h"
#include "lib/base/task.h"

#include <sys/queue.h>
#include <sys/time.h>

#define SPARE_FIBERS_MAX 128

struct Task {
    STAILQ_ENTRY(Task) in_queue;
    Fiber *fiber; /* NULL until it starts */
    TaskFunction *function;
    void *context;
    TaskGroup *group;
};

STAILQ_HEAD(TaskQueue, Task);

struct Loop {
    struct event_base *events;
    LIST_HEAD(, Watch) watches;
    LIST_HEAD(, Waiter) idle; /* those that loop_stop() wakes */
    struct TaskQueue ready;
    struct TaskQueue yielded;
    TAILQ_HEAD(, Waiter) untrimmed; /* waiting tasks, longest first, whose stacks are as they left them */
    Task *current;
    size_t task_count;
    Fiber *spare_fibers[SPARE_FIBERS_MAX];
    size_t spare_count;
    Semaphore asides; /* threads at work for task_aside() */

    bool polling;
    bool stopping;
};

/* Handles the events that are due, waiting for one if `may_block` and no task is ready; then runs tasks. */
void loop_turn(Loop *loop, bool may_block);
void tasks_run_ready(Loop *loop);
void tasks_wake_idle(Loop *loop);
struct timeval timeval_of(int64_t ms);
