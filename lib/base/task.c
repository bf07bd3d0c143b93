#include "lib/base/task.h"

#include "lib/base/clock.h"
#include "lib/base/scheduler.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/event_struct.h>
#include <stdlib.h>
#include <unistd.h>

/* Tasks that keep waking each other still let I/O in this often. */
#define RESUMES_PER_TURN 512
/* Once there are many tasks, one that has waited this long keeps only the stack that it is using. */
#define TRIM_AFTER_MS 50

/* One wait, on the stack of whoever waits. */
typedef struct Waiter {
    Loop *loop;
    Task *task; /* NULL outside any task */
    Signal *signal;
    struct Waiter *previous;
    struct Waiter *next;
    LIST_ENTRY(Waiter) in_idle;
    TAILQ_ENTRY(Waiter) in_untrimmed;
    int64_t untrimmed_since; /* 0 unless it is in that list */
    bool woken;
    int outcome;
} Waiter;

static void spawn(Loop *loop, TaskGroup *group, TaskFunction *function, void *context) {
    Task *task = allocate(sizeof *task);
    *task = (Task){.function = function, .context = context, .group = group};
    loop->task_count++;
    STAILQ_INSERT_TAIL(&loop->ready, task, in_queue);
}

void task_spawn(Loop *loop, TaskFunction *function, void *context) {
    spawn(loop, NULL, function, context);
}

static void finish(Loop *loop, Task *task) {
    if (loop->spare_count < SPARE_FIBERS_MAX)
        loop->spare_fibers[loop->spare_count++] = task->fiber;
    else
        fiber_free(task->fiber);
    loop->task_count--;
    if (task->group && --task->group->running == 0)
        signal_wake_all(&task->group->ended);
    free(task);
}

static void leave_untrimmed(Waiter *waiter) {
    if (waiter->untrimmed_since)
        TAILQ_REMOVE(&waiter->loop->untrimmed, waiter, in_untrimmed);
    waiter->untrimmed_since = 0;
}

static void trim_stacks(Loop *loop) {
    for (Waiter *oldest; (oldest = TAILQ_FIRST(&loop->untrimmed)) &&
                         monotonic_ms() - oldest->untrimmed_since >= TRIM_AFTER_MS;) {
        leave_untrimmed(oldest);
        fiber_trim(oldest->task->fiber);
    }
}

void tasks_run_ready(Loop *loop) {
    trim_stacks(loop);
    STAILQ_CONCAT(&loop->ready, &loop->yielded);
    for (int budget = RESUMES_PER_TURN; budget > 0 && !STAILQ_EMPTY(&loop->ready); budget--) {
        Task *task = STAILQ_FIRST(&loop->ready);
        STAILQ_REMOVE_HEAD(&loop->ready, in_queue);
        if (!task->fiber) {
            task->fiber = loop->spare_count > 0 ? loop->spare_fibers[--loop->spare_count] : fiber_new();
            fiber_assign(task->fiber, task->function, task->context);
        }
        loop->current = task;
        bool ended = fiber_resume(task->fiber);
        loop->current = NULL;
        if (ended)
            finish(loop, task);
    }
}

void task_yield(Loop *loop) {
    if (!loop->current) {
        loop_turn(loop, false);
        return;
    }
    STAILQ_INSERT_TAIL(&loop->yielded, loop->current, in_queue);
    fiber_suspend(loop->current->fiber);
}

enum { SIGNALLED = 4 }; /* a wait's outcome, beside READABLE and WRITABLE */

static void leave_signal(Waiter *waiter) {
    Signal *signal = waiter->signal;
    if (signal) {
        *(waiter->previous ? &waiter->previous->next : &signal->first) = waiter->next;
        *(waiter->next ? &waiter->next->previous : &signal->last) = waiter->previous;
    }
}

static void wake(Waiter *waiter, int outcome) {
    if (waiter->woken)
        return;
    waiter->woken = true;
    waiter->outcome = outcome;
    leave_signal(waiter);
    if (waiter->task)
        STAILQ_INSERT_TAIL(&waiter->loop->ready, waiter->task, in_queue);
}

static void on_event(int fd, short what, void *waiter) {
    (void)fd;
    wake(waiter, (what & EV_READ ? READABLE : 0) | (what & EV_WRITE ? WRITABLE : 0));
}

/* Waits for the descriptor (or -1), the timeout, or wake(). */
static int wait_for(Waiter *waiter, int fd, int events, int64_t timeout_ms) {
    struct event event;
    struct timeval timeout = timeval_of(timeout_ms);
    short what = (short)((events & READABLE ? EV_READ : 0) | (events & WRITABLE ? EV_WRITE : 0));
    event_assign(&event, waiter->loop->events, fd, what, on_event, waiter);
    bool armed = events != 0 || timeout_ms != FOREVER;
    /* What epoll refuses, such as a regular file, never blocks. */
    if (armed && event_add(&event, timeout_ms == FOREVER ? NULL : &timeout) < 0) {
        leave_signal(waiter);
        return events;
    }
    if (waiter->task && waiter->loop->task_count > SPARE_FIBERS_MAX) {
        waiter->untrimmed_since = monotonic_ms();
        TAILQ_INSERT_TAIL(&waiter->loop->untrimmed, waiter, in_untrimmed);
    }
    if (waiter->task)
        fiber_suspend(waiter->task->fiber);
    leave_untrimmed(waiter);
    while (!waiter->woken)
        loop_turn(waiter->loop, true);
    if (armed)
        event_del(&event);
    return waiter->outcome;
}

static int wait_on(Loop *loop, Signal *signal, int fd, int64_t timeout_ms, bool idle) {
    Waiter waiter = {loop, loop->current, signal, signal->last};
    *(signal->last ? &signal->last->next : &signal->first) = &waiter;
    signal->last = &waiter;
    if (idle)
        LIST_INSERT_HEAD(&loop->idle, &waiter, in_idle);
    int outcome = wait_for(&waiter, fd, fd < 0 ? 0 : READABLE, timeout_ms);
    if (idle)
        LIST_REMOVE(&waiter, in_idle);
    return outcome; // NOLINT(clang-analyzer-core.StackAddressEscape): wake() took it off the signal
}

bool signal_wait(Loop *loop, Signal *signal, int64_t timeout_ms) {
    return wait_on(loop, signal, -1, timeout_ms, false) == SIGNALLED;
}

bool signal_wait_fd(Loop *loop, Signal *signal, int fd, int64_t timeout_ms) {
    return wait_on(loop, signal, fd, timeout_ms, false) == READABLE;
}

bool signal_wait_idle(Loop *loop, Signal *signal, int64_t timeout_ms) {
    return !loop->stopping && wait_on(loop, signal, -1, timeout_ms, true) == SIGNALLED;
}

bool task_sleep(Loop *loop, int64_t ms) {
    Signal never = {0};
    signal_wait_idle(loop, &never, ms);
    return !loop->stopping;
}

void tasks_wake_idle(Loop *loop) {
    for (Waiter *waiter = LIST_FIRST(&loop->idle); waiter; waiter = LIST_NEXT(waiter, in_idle))
        wake(waiter, 0);
}

void signal_wake_one(Signal *signal) {
    if (signal->first)
        wake(signal->first, SIGNALLED);
}

void signal_wake_all(Signal *signal) {
    while (signal->first)
        wake(signal->first, SIGNALLED);
}

void semaphore_enter(Loop *loop, Semaphore *semaphore, size_t most) {
    while (semaphore->inside >= most)
        signal_wait(loop, &semaphore->left, FOREVER);
    semaphore->inside++;
}

void semaphore_leave(Semaphore *semaphore) {
    semaphore->inside--;
    signal_wake_one(&semaphore->left);
}

void task_group_spawn(Loop *loop, TaskGroup *group, TaskFunction *function, void *context) {
    group->running++;
    spawn(loop, group, function, context);
}

void task_group_wait(Loop *loop, TaskGroup *group) {
    while (group->running > 0)
        signal_wait(loop, &group->ended, FOREVER);
}

typedef struct {
    TaskStep *step;
    void *context;
    size_t count, next;
    Result outcome;
} Steps;

static void take_steps(void *context) {
    Steps *steps = context;
    while (steps->next < steps->count && succeeded(steps->outcome)) {
        Result done = steps->step(steps->context, steps->next++);
        if (succeeded(steps->outcome))
            steps->outcome = done;
    }
}

Result task_for_each(Loop *loop, size_t count, size_t width, TaskStep *step, void *context) {
    Steps steps = {.step = step, .context = context, .count = count, .outcome = ok()};
    TaskGroup group = {0};
    for (size_t i = 0; i < count && i < width; i++)
        task_group_spawn(loop, &group, take_steps, &steps);
    task_group_wait(loop, &group);
    return steps.outcome;
}

int task_wait_fd(Loop *loop, int fd, int events, int64_t timeout_ms) {
    Waiter waiter = {loop, loop->current};
    return wait_for(&waiter, fd, events, timeout_ms);
}

static Result await_retry(Loop *loop, int fd, int event, int64_t timeout_ms) {
    const char *verb = event == READABLE ? "read" : "write";
    if (errno == EPIPE || errno == ECONNRESET)
        return fail(REASON_CONNECTION_RESET, "cannot %s: the other side hung up", verb);
    if (errno != EAGAIN && errno != EINTR)
        return fail_errno("cannot %s", verb);
    if (task_wait_fd(loop, fd, event, timeout_ms) == 0)
        return fail(REASON_TIMEOUT, "could not %s for %lld ms", verb, (long long)timeout_ms);
    return ok();
}

Result task_read(Loop *loop, int fd, void *data, size_t size, int64_t timeout_ms, size_t *got) {
    *got = 0;
    ssize_t count;
    while ((count = read(fd, data, size)) < 0)
        TRY(await_retry(loop, fd, READABLE, timeout_ms));
    *got = (size_t)count;
    return ok();
}

Result task_write(Loop *loop, int fd, Bytes bytes, int64_t timeout_ms) {
    while (bytes.size > 0) {
        ssize_t written = write(fd, bytes.data, bytes.size);
        if (written < 0)
            TRY(await_retry(loop, fd, WRITABLE, timeout_ms));
        else
            bytes = bytes_slice(bytes, (size_t)written, SIZE_MAX);
    }
    return ok();
}
