#include "tests/support/clock.h"

#include "tests/clock/shift.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static ClockShift unshared, *shift = &unshared;

/* Test programs are linked with --wrap=clock_gettime, which gives these two their names. */
int real_clock_gettime(clockid_t clock, struct timespec *now) __asm__("__real_clock_gettime");
int shifted_clock_gettime(clockid_t clock, struct timespec *now) __asm__("__wrap_clock_gettime");

int shifted_clock_gettime(clockid_t clock, struct timespec *now) {
    if (real_clock_gettime(clock, now) != 0)
        return -1;
    if (clock == CLOCK_REALTIME)
        timespec_advance(now, shift->wall_ns);
    return 0;
}

void clock_share(void) {
    /* A copy, since daemons run as users who may not be able to enter the checkout. */
    const char *folder = scratch_folder(), *library = format("%s/shift.so", folder),
               *path = format("%s/ahead", folder);
    Bytes code;
    assert_ok(file_read(test_arena(), build_path("tests/shift.so"), MIB, &code));
    assert_ok(file_replace(library, code, 0755));
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    cr_assert(ftruncate(fd, sizeof *shift) == 0);
    ClockShift *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    cr_assert(shared != MAP_FAILED);
    shared->wall_ns = shift->wall_ns;
    shift = shared;
    const char *options = getenv("ASAN_OPTIONS");
    setenv("ASAN_OPTIONS", format("%s:verify_asan_link_order=0", options ? options : ""), 1);
    setenv(CLOCK_SHIFT_VARIABLE, path, 1);
    setenv("LD_PRELOAD", library, 1);
}

void clock_advance(int64_t ms) {
    cr_assert_geq(ms, 0, "the test has outlasted the time that it meant to skip");
    shift->wall_ns += ms * (SECOND_NS / SECOND_MS);
}

void clock_advance_timers(int64_t ms) {
    shift->monotonic_ns += ms * (SECOND_NS / SECOND_MS);
}
