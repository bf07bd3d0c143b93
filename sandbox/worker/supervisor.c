#include "sandbox/worker/supervisor.h"

#include "lib/base/file.h"
#include "lib/base/log.h"

#include <stdlib.h>

enum { RETRY_FIRST_MS = 10, RETRY_MAX_MS = 250, LOOK_MS = 250, HEALTH_INTERVAL_MS = 10000, IDLE_MS = 2000 };

/* worker->runs holds these by "ORG/RUN", least recently used or asked about first. */
typedef struct {
    int64_t looked_at;
    bool ended;
} KeptRun;

static Bytes run_key(Arena *arena, const char *org, const char *run_id) {
    return bytes_of(text_format(arena, "%s/%s", org, run_id));
}

static RunName run_name(Arena *arena, Bytes key) {
    Bytes org = {0};
    bytes_split(&key, '/', &org);
    return (RunName){text_from(arena, org), text_from(arena, key)};
}

void run_used(Worker *worker, const char *org, const char *run_id) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes key = run_key(arena, org, run_id);
    KeptRun *run = map_remove(worker->runs, key);
    run = run ? run : allocate(sizeof *run);
    run->looked_at = monotonic_ms();
    map_put(worker->runs, key, run);
}

RunNames runs_to_ask_about(Worker *worker, Arena *arena) {
    RunNames idle = {0};
    for (MapCursor at = {0}; idle.count < HEARTBEAT_RUNS_MAX && map_next(worker->runs, &at);) {
        if (monotonic_ms() - ((const KeptRun *)at.value)->looked_at < IDLE_MS)
            break;
        PUSH(arena, &idle, run_name(arena, at.key));
    }
    for (size_t i = 0; i < idle.count; i++)
        run_used(worker, idle.items[i].org, idle.items[i].run_id);
    return idle;
}

void runs_ended(Worker *worker, RunNames runs) {
    AUTO_ARENA Arena *arena = arena_new();
    for (size_t i = 0; i < runs.count; i++) {
        KeptRun *run = map_get(worker->runs, run_key(arena, runs.items[i].org, runs.items[i].run_id));
        if (run)
            run->ended = true;
    }
}

static Result exchange(Worker *worker, Arena *arena, const Frame *question, int *socket, Frame *answer) {
    TRY(frame_connect(worker->loop, worker->options.supervisor_socket, socket));
    TRY(frame_send(worker->loop, *socket, question, SUPERVISOR_TIMEOUT_MS));
    TRY(frame_receive(worker->loop, arena, *socket, MIB, SUPERVISOR_TIMEOUT_MS, answer));
    if (answer->type == FRAME_REFUSED)
        return refusal_of(answer);
    return answer->type == question->type ? ok() : fail_plainly(REASON_INVALID_REPLY);
}

static void drop_ended_runs(Worker *worker) {
    AUTO_ARENA Arena *arena = arena_new();
    RunNames ended = {0};
    for (MapCursor at = {0}; map_next(worker->runs, &at);) {
        if (!((const KeptRun *)at.value)->ended)
            continue;
        PUSH(arena, &ended, run_name(arena, at.key));
        free(map_remove(worker->runs, at.key));
    }
    for (size_t i = 0; i < ended.count; i++) {
        AUTO_CLOSE int socket = -1;
        Frame drop = {FRAME_DROP_RUN, {bytes_of(ended.items[i].org), bytes_of(ended.items[i].run_id)}},
              answer;
        if (log_failure(exchange(worker, arena, &drop, &socket, &answer), "dropping an ended run's files"))
            run_used(worker, ended.items[i].org, ended.items[i].run_id); /* so it is asked about again */
    }
}

static Result ask_health(Worker *worker, int *socket) {
    AUTO_ARENA Arena *arena = arena_new();
    Frame answer;
    SupervisorHello *hello = NEW(arena, SupervisorHello);
    TRY(exchange(worker, arena, &(Frame){FRAME_HELLO, {bytes_of(worker->supervisor ? "" : HELLO_FIRST)}},
                 socket, &answer));
    TRY(shape_parse(arena, &supervisor_hello_shape, answer.parts[0], hello));
    if (!worker->supervisor) {
        log_info("the supervisor has the %s backend and is %s", sandbox_backend_names[hello->backend],
                 hello->shortfalls.count ? "NO_GO for production" : "GO");
        signal_wake_all(&worker->changed);
    }
    arena_free(worker->supervisor_arena);
    worker->supervisor_arena = arena;
    worker->supervisor = hello;
    arena = NULL;
    return ok();
}

/* The first hello's connection stays open, and ends only with the supervisor. */
static Result attend(Worker *worker) {
    AUTO_CLOSE int socket = -1;
    TRY(ask_health(worker, &socket));
    for (int64_t asked_at = monotonic_ms(); !loop_stopping(worker->loop);) {
        if (signal_wait_fd(worker->loop, &worker->stopped, socket, LOOK_MS))
            break;
        drop_ended_runs(worker);
        if (monotonic_ms() - asked_at >= HEALTH_INTERVAL_MS) {
            AUTO_CLOSE int again = -1;
            log_failure(ask_health(worker, &again), "asking the supervisor's health");
            asked_at = monotonic_ms();
        }
    }
    return fail(REASON_CONNECTION_RESET, "it hung up");
}

void supervisor_keep(void *context) {
    Worker *worker = context;
    int64_t pause = RETRY_FIRST_MS;
    for (bool complained = false;; pause = pause_after(pause, RETRY_FIRST_MS, RETRY_MAX_MS)) {
        Result ended = attend(worker);
        if (worker->supervisor) {
            worker->supervisor = NULL;
            arena_cleanup(&worker->supervisor_arena);
            signal_wake_all(&worker->changed);
            complained = false;
            pause = RETRY_FIRST_MS;
        }
        for (MapCursor at = {0}; map_next(worker->runs, &at);)
            free(map_remove(worker->runs, at.key));
        if (!task_sleep(worker->loop, pause))
            return;
        if (!complained && pause == RETRY_MAX_MS)
            complained = log_failure(ended, "reaching the supervisor");
    }
}
