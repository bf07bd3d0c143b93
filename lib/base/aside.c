#include "lib/base/scheduler.h"

#include "lib/base/file.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#define ASIDES_MAX 4
/* So that where cores are few, the loop's thread and the database still get one at once. */
#define ASIDE_NICENESS 15

typedef struct Aside {
    TaskFunction *function;
    void *context;
    int done;
    pthread_t thread;
    struct Aside *next;
} Aside;

/* Those that this thread has started and not joined. */
static _Thread_local Aside *unjoined;

static void join_once(const Aside *aside) {
    for (Aside **at = &unjoined; *at; at = &(*at)->next) {
        if (*at == aside) {
            pthread_join(aside->thread, NULL);
            *at = aside->next;
            return;
        }
    }
}

/* Unlike glibc's allocator, ASan's can be left locked in a child that is forked beside another thread. */
#ifdef __SANITIZE_ADDRESS__
static void join_all(void) {
    while (unjoined)
        join_once(unjoined);
}

__attribute__((constructor)) static void join_before_forks(void) {
    pthread_atfork(join_all, NULL, NULL);
}
#endif

static void *run_aside(void *context) {
    const Aside *aside = context;
    aside->function(aside->context);
    eventfd_write(aside->done, 1);
    return NULL;
}

/* Signals stay with the loop's thread. */
static bool start_thread(pthread_t *thread, Aside *aside) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run_aside, aside);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error == 0)
        pthread_setname_np(*thread, "aside");
    errno = error;
    return error == 0;
}

bool task_on_thread(Loop *loop, TaskFunction *function, void *context) {
    AUTO_CLOSE int done = eventfd(0, EFD_CLOEXEC);
    Aside aside = {function, context, done};
    if (done < 0 || !start_thread(&aside.thread, &aside))
        return false;
    aside.next = unjoined;
    unjoined = &aside;
    task_wait_fd(loop, done, READABLE, FOREVER);
    join_once(&aside);
    return true;
}

static void run_humbly(void *context) {
    const Aside *work = context;
    setpriority(PRIO_PROCESS, (id_t)gettid(), ASIDE_NICENESS);
    work->function(work->context);
}

void task_aside(Loop *loop, TaskFunction *function, void *context) {
    semaphore_enter(loop, &loop->asides, ASIDES_MAX);
    if (!task_on_thread(loop, run_humbly, &(Aside){function, context}))
        function(context);
    semaphore_leave(&loop->asides);
}
