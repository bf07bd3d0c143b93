/* Tasks: straight-line code that waits without holding a thread. Each has a stack of its own (512 KiB,
 * committed as touched) and runs until it waits, so state shared between tasks needs no locks.
 *
 * To wait is to *yield*: other tasks run meanwhile, and may change or free whatever is shared. Here, every
 * function that takes a Loop can yield but the two that spawn. Outside any task, they run the loop until
 * done. */
#pragma once

#include "lib/base/loop.h"
#include "lib/base/text.h"

typedef struct Task Task;
typedef void TaskFunction(void *context);

/* The task starts once the caller waits or returns to the loop. */
void task_spawn(Loop *loop, TaskFunction *function, void *context);
/* Lets everything else that is ready, I/O included, run first. */
void task_yield(Loop *loop);
/* False if the loop is stopping: while (task_sleep(loop, 1000)) sweep(); */
bool task_sleep(Loop *loop, int64_t ms);

/* Runs a long computation on a thread of its own and waits for it, so that other tasks go on. The function
 * must not wait, nor change anything that another task uses, a shared arena included. */
void task_aside(Loop *loop, TaskFunction *function, void *context);
/* The same for a call that blocks, or that changes its thread. It takes no turn behind other such work, and
 * never runs on the loop's thread: false, with errno set, if there is no other. */
MUST_USE bool task_on_thread(Loop *loop, TaskFunction *function, void *context);

/* A condition that tasks wait on. Zeroed is ready for use; it must not move or go away under a waiter.
 * It keeps no state: test what you are waiting for in a loop. Waking is safe from callbacks. */
typedef struct {
    struct Waiter *first;
    struct Waiter *last;
} Signal;

/* False on timeout. `timeout_ms` may be FOREVER. */
bool signal_wait(Loop *loop, Signal *signal, int64_t timeout_ms);
/* The same, but also false as soon as the loop is stopping: for idle background tasks and long polls. */
bool signal_wait_idle(Loop *loop, Signal *signal, int64_t timeout_ms);
/* Waits for the signal or for input, and says whether it was input. */
bool signal_wait_fd(Loop *loop, Signal *signal, int fd, int64_t timeout_ms);
void signal_wake_one(Signal *signal); /* the longest waiter */
void signal_wake_all(Signal *signal);

/* Lets at most `most` tasks be inside at once; with 1, it is a lock. Zeroed is empty. */
typedef struct {
    size_t inside;
    Signal left;
} Semaphore;

void semaphore_enter(Loop *loop, Semaphore *semaphore, size_t most);
void semaphore_leave(Semaphore *semaphore);

/* Tasks that someone waits for. Zeroed is empty. */
typedef struct {
    size_t running;
    Signal ended;
} TaskGroup;
void task_group_spawn(Loop *loop, TaskGroup *group, TaskFunction *function, void *context);
void task_group_wait(Loop *loop, TaskGroup *group);
/* Calls `step` for each index below `count`, in `width` tasks. The first failure stops it, and is returned.
 */
typedef Result TaskStep(void *context, size_t index);
MUST_USE Result task_for_each(Loop *loop, size_t count, size_t width, TaskStep *step, void *context);

/* The READABLE and WRITABLE bits that became true, or 0 on timeout. */
int task_wait_fd(Loop *loop, int fd, int events, int64_t timeout_ms);
/* On a non-blocking descriptor. *got is 0 at the end of the stream. The timeout bounds each silence. */
MUST_USE Result task_read(Loop *loop, int fd, void *data, size_t size, int64_t timeout_ms, size_t *got);
MUST_USE Result task_write(Loop *loop, int fd, Bytes bytes, int64_t timeout_ms);
