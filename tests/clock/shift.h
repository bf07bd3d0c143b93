/* How far a test has set its clocks ahead: the content of the file that CLOCK_SHIFT_VARIABLE names. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

#define CLOCK_SHIFT_VARIABLE "CAPGATE_TEST_CLOCK"

typedef struct {
    _Atomic int64_t wall_ns;
    _Atomic int64_t monotonic_ns;
} ClockShift;

static inline void timespec_advance(struct timespec *time, int64_t by_ns) {
    const int64_t second_ns = 1000000000, ns = time->tv_sec * second_ns + time->tv_nsec + by_ns;
    *time = (struct timespec){.tv_sec = ns / second_ns, .tv_nsec = ns % second_ns};
}
