#include "gateway/tools/tools.h"
#include "lib/base/clock.h"

/* Past this, an agent is better off being told when to come back. */
#define PATIENCE_MS (5 * SECOND_MS)
#define CANCEL_CHECK_MS 250

struct Lane {
    Arena *arena;
    Map *lanes;
    Bytes key;
    int64_t users; /* those inside and those who wait */
    int64_t inside;
    Signal freed;
};

static const char *limit_name(const ToolWork *work) {
    const Tool *tool = work->call.tool;
    return tool->rate_limit.group ? text_format(work->arena, "group:%s", tool->rate_limit.group) : tool->name;
}

Result tool_admit(void *context) {
    ToolWork *work = context;
    const ToolRateLimit *limit = &work->call.tool->rate_limit;
    if (!limit->calls)
        return ok();
    int64_t half_left = (work->vendor.deadline - monotonic_ms()) / 2, wait_ms;
    if (half_left <= 0)
        return fail_plainly(REASON_TIMEOUT);
    TurnRequest request = {limit_name(work), limit->calls, limit->per_ms,
                           half_left < PATIENCE_MS ? half_left : PATIENCE_MS};
    TRY(tool_turn_take(work->db, work->org, &request, &wait_ms));
    if (wait_ms > request.patience_ms)
        return fail(REASON_RATE_LIMITED, "%s allows %lld calls in %lld ms; try again in %lld ms.",
                    work->call.tool->name, (long long)limit->calls, (long long)limit->per_ms,
                    (long long)wait_ms);
    return vendor_pause(&work->vendor, wait_ms);
}

static Lane *lane_join(ToolWork *work) {
    Bytes key = bytes_of(text_format(work->arena, "%s %s", work->org, limit_name(work)));
    Lane *lane = map_get(work->service->lanes, key);
    if (!lane) {
        Arena *arena = arena_new();
        lane = NEW(arena, Lane);
        *lane = (Lane){.arena = arena, .lanes = work->service->lanes, .key = bytes_copy(arena, key)};
        map_put(lane->lanes, key, lane);
    }
    lane->users++;
    return lane;
}

static void lane_part(Lane *lane) {
    signal_wake_one(&lane->freed);
    if (--lane->users > 0)
        return;
    map_remove(lane->lanes, lane->key);
    arena_free(lane->arena);
}

Result lane_enter(ToolWork *work, Lane **lane) {
    int64_t width = work->call.tool->rate_limit.concurrent;
    if (!width)
        return ok();
    Lane *joined = lane_join(work);
    int64_t give_up = (monotonic_ms() + work->vendor.deadline) / 2;
    while (joined->inside >= width && !work->cancel.cancelled && monotonic_ms() < give_up)
        signal_wait(work->vendor.loop, &joined->freed, CANCEL_CHECK_MS);
    if (joined->inside < width) {
        joined->inside++;
        *lane = joined;
        return ok();
    }
    lane_part(joined);
    TRY(vendor_pause(&work->vendor, 0));
    return fail(REASON_RATE_LIMITED, "%s allows %lld calls at once; try again when some have ended.",
                work->call.tool->name, (long long)width);
}

void lane_leave(Lane **lane) {
    if (!*lane)
        return;
    (*lane)->inside--;
    lane_part(*lane);
    *lane = NULL;
}
