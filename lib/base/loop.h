/* The event loop (libevent): descriptors, timers and Unix signals, on one thread.
 * Most code runs in tasks (task.h); callbacks are for wrapping libraries. A callback must not wait. */
#pragma once

#include "lib/base/result.h"

typedef struct Loop Loop;
typedef struct Watch Watch;

enum { READABLE = 1, WRITABLE = 2 };
#define FOREVER INT64_MAX

/* Also makes the process ignore SIGPIPE. */
Loop *loop_new(void);
/* Frees its watches too. Tasks that still wait are abandoned. */
void loop_free(Loop *loop);
/* Runs until loop_stop(), then until every task has ended or `drain_ms` has passed. */
void loop_run(Loop *loop, int64_t drain_ms);
/* From now on task_sleep() returns false at once, which is how background tasks learn to end. */
void loop_stop(Loop *loop);
bool loop_stopping(const Loop *loop);
void loop_stop_on_signals(Loop *loop); /* SIGINT and SIGTERM */

/* `events` is READABLE and WRITABLE bits for a descriptor, and 0 otherwise. */
typedef void WatchFunction(void *context, int events);

/* Level-triggered, until changed or freed. Free the watch before closing the descriptor. */
Watch *watch_fd(Loop *loop, int fd, int events, WatchFunction *function, void *context);
void watch_fd_change(Watch *watch, int events);
/* Fires once each time it is set. 0 is the loop's next turn; FOREVER disarms it. */
Watch *watch_timer(Loop *loop, WatchFunction *function, void *context);
void watch_timer_set(Watch *watch, int64_t after_ms);
Watch *watch_signal(Loop *loop, int number, WatchFunction *function, void *context);
void watch_free(Watch *watch); /* NULL is fine, and so is a call from its own callback */
