/* The flags for the limits on size, and how far each may be raised; and the budget for the memory that
 * requests, ops and vendors' replies hold, which follows from them. */
#include "gateway/frame/gateway.h"
#include "gateway/frame/metrics.h"
#include "lib/wire/workspace.h"
#include "policy/policy.h"

#include <inttypes.h>
#include <malloc.h>
#include <sys/param.h>

#define BUDGET_USUAL (512 * MIB)
#define BUDGET_LEAST (16 * MIB)

#define SIZE_FLAG(name, member, unit, help, usual) \
    { name, FLAG_NUMBER, offsetof(SizeLimits, member), unit, help, .fallback = (usual) }

static const Flag flags[] = {
    SIZE_FLAG("body-max", body_max, "BYTES", "The largest JSON body.", "8M"),
    SIZE_FLAG("json-depth-max", json_depth_max, "N", "How deep a JSON body may be nested.", "64"),
    SIZE_FLAG("argv-entries-max", argv_entries_max, "N", "The most entries in an argv.", "4096"),
    SIZE_FLAG("argv-bytes-max", argv_bytes_max, "BYTES", "The largest argv.", "1M"),
    SIZE_FLAG("policy-rules-max", policy_rules_max, "N", "The most rules in a policy.", POLICY_RULES_DEFAULT),
    SIZE_FLAG("artifact-max", artifact_max, "BYTES", "The largest upload.", "1G"),
    SIZE_FLAG("workspace-files-max", workspace_files_max, "N", "The most files in one workspace.", "100000"),
    SIZE_FLAG("vendor-reply-max", vendor_reply_max, "BYTES", "The largest reply taken from a vendor.", "64M"),
    {0},
};

/* Under the least, capgate's own requests would be refused. */
static const SizeLimits least = {.body_max = 128 * KIB, .json_depth_max = 16};
static const SizeLimits most = {
    .body_max = JSON_BODY_MAX,
    .json_depth_max = JSON_GIVEN_DEPTH_MAX,
    .argv_entries_max = OP_ARGV_ENTRIES_MAX,
    .argv_bytes_max = OP_ARGV_BYTES_MAX,
    .policy_rules_max = POLICY_RULES_MAX,
    .artifact_max = 1024 * GIB,
    .workspace_files_max = WORKSPACE_FILES_MAX,
    .vendor_reply_max = GIB,
};

static int64_t value_in(const SizeLimits *limits, const Flag *flag) {
    return *(const int64_t *)((const char *)limits + flag->offset);
}

static Result start(Gateway *gateway, void *state) {
    for (const Flag *flag = flags; flag->name; flag++) {
        int64_t given = value_in(state, flag), low = value_in(&least, flag) ? value_in(&least, flag) : 1;
        if (given < low || given > value_in(&most, flag))
            return fail(REASON_USAGE, "--%s must be from %" PRId64 " to %" PRId64, flag->name, low,
                        value_in(&most, flag));
    }
    gateway->limits = *(const SizeLimits *)state;
    return ok();
}

const Service limits_service = {"limits", sizeof(SizeLimits), flags, start};

static const Flag budget_flags[] = {
    {"memory-budget", FLAG_NUMBER, 0, "BYTES",
     "For large requests and replies. Default 512M, or more if the limits on size are raised."},
    {0},
};

static Result start_budget(Gateway *gateway, void *state) {
    int64_t budget = *(const int64_t *)state;
    int64_t needed = MAX(8 * gateway->limits.vendor_reply_max, 64 * gateway->limits.body_max);
    if (budget == 0)
        budget = MAX(BUDGET_USUAL, needed);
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

const Service memory_service = {"memory", sizeof(int64_t), budget_flags, start_budget, .measure = measure};
