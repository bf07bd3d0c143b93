#include "tests/support/check.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

typedef struct {
    Signal signal;
    Buffer trace;
    size_t started;
    int fd;
} Shared;

static void wait_in_turn(void *context) {
    Shared *shared = context;
    size_t number = shared->started++;
    if (signal_wait(test_loop(), &shared->signal, FOREVER))
        buffer_printf(&shared->trace, "%zu", number);
}

Test(task, waiters_wake_oldest_first) {
    Shared shared = {.trace = buffer_new(KIB)};
    TaskGroup group = {0};
    for (int i = 0; i < 4; i++)
        task_group_spawn(test_loop(), &group, wait_in_turn, &shared);
    cr_assert_eq(shared.started, 0);
    task_yield(test_loop());
    signal_wake_one(&shared.signal);
    task_yield(test_loop());
    cr_assert_str_eq(shared.trace.data, "0");
    signal_wake_all(&shared.signal);
    task_group_wait(test_loop(), &group);
    cr_assert_str_eq(buffer_take(&shared.trace, test_arena()).data, "0123");
}

static void wake_all(void *signal) {
    signal_wake_all(signal);
}

Test(task, a_wait_for_input_or_a_signal_says_which_came) {
    Signal signal = {0};
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    task_spawn(test_loop(), wake_all, &signal);
    cr_assert_not(signal_wait_fd(test_loop(), &signal, ends[0], FOREVER));
    cr_assert_not(signal_wait_fd(test_loop(), &signal, ends[0], 1));
    close(ends[1]);
    cr_assert(signal_wait_fd(test_loop(), &signal, ends[0], FOREVER));
    close(ends[0]);
    FILE *regular = tmpfile(); /* which epoll refuses */
    cr_assert(signal_wait_fd(test_loop(), &signal, fileno(regular), FOREVER));
    cr_assert_eq(fclose(regular), 0);
    cr_assert(!signal.first && !signal.last);
}

Test(task, a_wait_that_times_out_leaves_the_signal) {
    Signal signal = {0};
    cr_assert_not(signal_wait(test_loop(), &signal, 1));
    cr_assert_null(signal.first);
    cr_assert_null(signal.last);
}

static void sleep_until_stopped(void *context) {
    while (task_sleep(test_loop(), HOUR_MS))
        continue;
    ((Shared *)context)->started++;
}

Test(task, stopping_wakes_ten_thousand_sleepers) {
    Shared shared = {0};
    for (int i = 0; i < 10000; i++)
        task_spawn(test_loop(), sleep_until_stopped, &shared);
    loop_stop_on_signals(test_loop());
    for (int i = 0; i < 100; i++)
        task_yield(test_loop());
    cr_assert_eq(shared.started, 0);
    raise(SIGTERM);
    loop_run(test_loop(), MINUTE_MS);
    cr_assert_eq(shared.started, 10000);
}

static void write_a_megabyte(void *context) {
    Shared *shared = context;
    assert_ok(
        task_write(test_loop(), shared->fd, (Bytes){arena_alloc(test_arena(), MIB, 1), MIB}, MINUTE_MS));
    close(shared->fd);
}

Test(task, a_pipe_carries_more_than_it_holds) {
    int ends[2];
    cr_assert_eq(pipe2(ends, O_NONBLOCK), 0);
    char data[4096];
    size_t got, total = 0;
    assert_fails(task_read(test_loop(), ends[0], data, sizeof data, 1, &got), REASON_TIMEOUT, "1 ms");
    task_spawn(test_loop(), write_a_megabyte, &(Shared){.fd = ends[1]});
    do {
        assert_ok(task_read(test_loop(), ends[0], data, sizeof data, MINUTE_MS, &got));
        total += got;
    } while (got > 0);
    cr_assert_eq(total, MIB);
}

Test(task, a_regular_file_is_always_ready) {
    AUTO_CLOSE int fd = open(write_file(scratch_folder(), "file", "x"), O_RDONLY);
    cr_assert_eq(task_wait_fd(test_loop(), fd, READABLE, FOREVER), READABLE);
}

static void await_a_byte(void *context) {
    char byte;
    const Shared *shared = context;
    if (read(shared->fd, &byte, 1) != 1)
        abort();
}

static void compute_aside(void *shared) {
    task_aside(test_loop(), await_a_byte, shared);
}

/* Each computation ends only once this task, on the loop, has let it. */
Test(task, the_loop_goes_on_while_more_work_is_set_aside_than_has_threads) {
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    TaskGroup group = {0};
    Shared shared = {.fd = ends[0]};
    for (int i = 0; i < 5; i++)
        task_group_spawn(test_loop(), &group, compute_aside, &shared);
    task_sleep(test_loop(), 20);
    cr_assert_eq(group.running, 5);
    cr_assert_eq(write(ends[1], "12345", 5), 5);
    task_group_wait(test_loop(), &group);
}
