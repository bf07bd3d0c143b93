#include "lib/base/loop.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/scheduler.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

struct Watch {
    LIST_ENTRY(Watch) in_loop;
    struct event event;
    Loop *loop;
    WatchFunction *function;
    void *context;
    int fd;
    int events;
};

/* libevent warns of what its callers here handle, such as a regular file that epoll refuses. */
static void log_fatal_only(int severity, const char *message) {
    if (severity == EVENT_LOG_ERR)
        log_error("libevent: %s", message);
}

/* A standard stream that was closed must not become one of the loop's own descriptors. Its stand-in is open
 * the wrong way, so using it still fails. */
static void standard_streams_reserve(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) != fd)
            return;
}

Loop *loop_new(void) {
    standard_streams_reserve();
    signal(SIGPIPE, SIG_IGN);
    event_set_log_callback(log_fatal_only);
    Loop *loop = allocate(sizeof *loop);
    struct event_config *config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV |
                                      EVENT_BASE_FLAG_PRECISE_TIMER);
    loop->events = event_base_new_with_config(config);
    event_config_free(config);
    if (!loop->events) {
        log_error("cannot make an event loop");
        abort();
    }
    STAILQ_INIT(&loop->ready);
    STAILQ_INIT(&loop->yielded);
    TAILQ_INIT(&loop->untrimmed);
    return loop;
}

void loop_free(Loop *loop) {
    if (!loop)
        return;
    for (Watch *watch = LIST_FIRST(&loop->watches), *next; watch; watch = next) {
        next = LIST_NEXT(watch, in_loop);
        watch_free(watch);
    }
    STAILQ_CONCAT(&loop->ready, &loop->yielded);
    for (Task *task = STAILQ_FIRST(&loop->ready), *next; task; task = next) {
        next = STAILQ_NEXT(task, in_queue);
        if (!task->fiber)
            free(task);
    }
    while (loop->spare_count > 0)
        fiber_free(loop->spare_fibers[--loop->spare_count]);
    event_base_free(loop->events);
    free(loop);
}

void loop_turn(Loop *loop, bool may_block) {
    if (loop->polling || loop->current) {
        log_error("the event loop was entered from within itself");
        abort();
    }
    bool blocks = may_block && STAILQ_EMPTY(&loop->ready) && STAILQ_EMPTY(&loop->yielded);
    loop->polling = true;
    event_base_loop(loop->events, EVLOOP_ONCE | (blocks ? EVLOOP_NO_EXIT_ON_EMPTY : EVLOOP_NONBLOCK));
    loop->polling = false;
    tasks_run_ready(loop);
}

static void set_flag(void *flag, int events) {
    (void)events;
    *(bool *)flag = true;
}

void loop_run(Loop *loop, int64_t drain_ms) {
    while (!loop->stopping)
        loop_turn(loop, true);
    bool expired = false;
    Watch *timer = watch_timer(loop, set_flag, &expired);
    watch_timer_set(timer, drain_ms);
    /* A thread at work still uses memory that the caller is about to free. */
    while ((loop->task_count > 0 && !expired) || loop->asides.inside > 0)
        loop_turn(loop, true);
    watch_free(timer);
}

void loop_stop(Loop *loop) {
    loop->stopping = true;
    tasks_wake_idle(loop);
}

bool loop_stopping(const Loop *loop) {
    return loop->stopping;
}

static void stop(void *loop, int events) {
    (void)events;
    loop_stop(loop);
}

void loop_stop_on_signals(Loop *loop) {
    watch_signal(loop, SIGINT, stop, loop);
    watch_signal(loop, SIGTERM, stop, loop);
}

struct timeval timeval_of(int64_t ms) {
    const int64_t longest = 3650 * DAY_MS;
    if (ms < 0 || ms > longest)
        ms = ms < 0 ? 0 : longest;
    return (struct timeval){ms / SECOND_MS, ms % SECOND_MS * 1000};
}

static void fire(int fd, short what, void *context) {
    (void)fd;
    Watch *watch = context;
    watch->function(watch->context, (what & EV_READ ? READABLE : 0) | (what & EV_WRITE ? WRITABLE : 0));
}

static Watch *watch_new(Loop *loop, int fd, short what, WatchFunction *function, void *context) {
    Watch *watch = allocate(sizeof *watch);
    *watch = (Watch){.loop = loop, .function = function, .context = context, .fd = fd};
    event_assign(&watch->event, loop->events, fd, what, fire, watch);
    LIST_INSERT_HEAD(&loop->watches, watch, in_loop);
    return watch;
}

Watch *watch_fd(Loop *loop, int fd, int events, WatchFunction *function, void *context) {
    Watch *watch = watch_new(loop, fd, 0, function, context);
    watch_fd_change(watch, events);
    return watch;
}

void watch_fd_change(Watch *watch, int events) {
    if (events == watch->events)
        return;
    watch->events = events;
    event_del(&watch->event);
    short what = (short)(EV_PERSIST | (events & READABLE ? EV_READ : 0) | (events & WRITABLE ? EV_WRITE : 0));
    event_assign(&watch->event, watch->loop->events, watch->fd, what, fire, watch);
    if (events != 0 && event_add(&watch->event, NULL) < 0)
        log_error("descriptor %d cannot be watched", watch->fd);
}

Watch *watch_timer(Loop *loop, WatchFunction *function, void *context) {
    return watch_new(loop, -1, 0, function, context);
}

void watch_timer_set(Watch *watch, int64_t after_ms) {
    event_del(&watch->event);
    struct timeval delay = timeval_of(after_ms);
    if (after_ms != FOREVER)
        event_add(&watch->event, &delay);
}

Watch *watch_signal(Loop *loop, int number, WatchFunction *function, void *context) {
    Watch *watch = watch_new(loop, number, EV_SIGNAL | EV_PERSIST, function, context);
    event_add(&watch->event, NULL);
    return watch;
}

void watch_free(Watch *watch) {
    if (!watch)
        return;
    event_del(&watch->event);
    LIST_REMOVE(watch, in_loop);
    free(watch);
}
