/* The budget for the memory that requests, ops and vendors' replies hold. */
#include "gateway/frame/gateway.h"
#include "gateway/frame/metrics.h"

#include <inttypes.h>
#include <malloc.h>

#define BUDGET_USUAL (512 * MIB)
#define BUDGET_LEAST (16 * MIB)

typedef struct {
    int64_t budget;
} Memory;

static const Flag flags[] = {
    {"memory-budget", FLAG_NUMBER, offsetof(Memory, budget), "BYTES",
     "For large requests and replies. Default 512M, or more if the limits on size are raised."},
    {0},
};

static int64_t larger(int64_t left, int64_t right) {
    return left > right ? left : right;
}

static Result start(Gateway *gateway, void *state) {
    int64_t budget = ((const Memory *)state)->budget;
    if (budget == 0)
        budget =
            larger(BUDGET_USUAL, larger(8 * gateway->limits.vendor_reply_max, 64 * gateway->limits.body_max));
    if (budget < BUDGET_LEAST)
        return fail(REASON_USAGE, "--memory-budget must be at least %" PRId64 "M", BUDGET_LEAST / MIB);
    gateway->budget = budget_new(gateway->loop, gateway->arena, (size_t)budget);
    /* Left alone, glibc raises this as far as 32 MiB, and then keeps what large requests have given back. */
    mallopt(M_MMAP_THRESHOLD, 2 * MIB);
    mallopt(M_TRIM_THRESHOLD, 8 * MIB);
    return ok();
}

static void measure(Gateway *gateway, void *state) {
    (void)state;
    static const Metric held = {"capgate_memory_claimed_bytes", "Of --memory-budget.", METRIC_GAUGE};
    static const Metric waiting = {"capgate_memory_waiting", "Requests and replies that wait for memory.",
                                   METRIC_GAUGE};
    BudgetUse use = budget_use(gateway->budget);
    metric_set(gateway->metrics, &held, NO_LABELS, (double)use.held);
    metric_set(gateway->metrics, &waiting, NO_LABELS, (double)use.waiting);
}

const Service memory_service = {"memory", sizeof(Memory), flags, start, .measure = measure};
