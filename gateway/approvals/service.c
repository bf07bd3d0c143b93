/* Expires the approvals that nobody decided in time. Any number of gateways may do so at once. */
#include "gateway/approvals/approvals.h"

#include "lib/base/log.h"

enum { SWEEP_EVERY_MS = 500, SWEEP_AT_MOST = 200 };

/* True if there may be more. */
static bool sweep(Gateway *gateway) {
    AUTO_ARENA Arena *arena = arena_new();
    Approvals due = {0};
    if (log_failure(approvals_due(gateway->db, arena, SWEEP_AT_MOST, &due), "looking for expired approvals"))
        return false;
    size_t expired = 0;
    for (size_t i = 0; i < due.count && !loop_stopping(gateway->loop); i++)
        expired +=
            !log_failure(approval_expire(gateway, due.items[i].org, due.items[i].id), "expiring an approval");
    return expired == SWEEP_AT_MOST;
}

static void keep_sweeping(void *context) {
    Gateway *gateway = context;
    for (bool more = false; task_sleep(gateway->loop, more ? 1 : SWEEP_EVERY_MS);)
        more = sweep(gateway);
}

static Result start(Gateway *gateway, void *state) {
    (void)state;
    task_spawn(gateway->loop, keep_sweeping, gateway);
    return ok();
}

const Service approvals_service = {"approvals", .start = start};
