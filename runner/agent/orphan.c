#include "runner/agent/orphan.h"

#include "lib/base/clock.h"
#include "lib/wire/agent.h"
#include "runner/sessions.h"
#include "runner/streams.h"

#define TAKEOVER_MAX_MS (45 * SECOND_MS)
enum { TAKEOVER_RETRY_MS = 250 };

static Result step_note(const Json *op, void *run) {
    sessions_inherit_step(run, op);
    return ok();
}

static Result sessions_learn(HeldRun *run) {
    return run_each(run, "/ops?limit=1000", "ops", step_note, run);
}

/* If the gateway cannot say, the claim that follows reports why. */
static bool has_agent(Runner *runner, const char *run_id) {
    AUTO_ARENA Arena *arena = arena_new();
    HeldRun run = {runner, arena, run_id, .released = true};
    Json *state = NULL;
    return succeeded(run_call(&run, arena, (RemoteCall){"GET", ""}, &state)) &&
           !json_get_text(state, "endedAt") && succeeded(sessions_learn(&run)) &&
           sessions_is_open(&run, AGENT_SESSION_ID);
}

static Result take_over(Runner *runner, const char *run_id, HeldRun **run) {
    for (int64_t deadline = monotonic_ms() + TAKEOVER_MAX_MS;; task_sleep(runner->loop, TAKEOVER_RETRY_MS)) {
        Result taken = run_begin(runner, &(RunOrder){.resume = run_id}, run);
        if (taken.reason != REASON_RUN_HELD || monotonic_ms() >= deadline)
            return taken;
    }
}

static Result wind_up(HeldRun *run) {
    TRY(sessions_learn(run));
    sessions_close(run);
    return run_end(run, RUN_FINISH);
}

void orphan_recover(Runner *runner, const RunOrder *order) {
    if (!has_agent(runner, order->from_run))
        return;
    notice("the last agent of this folder lost its runner; stopping it and keeping its work, which takes up "
           "to 30 seconds");
    HeldRun *run = NULL;
    Result recovered = take_over(runner, order->from_run, &run);
    if (succeeded(recovered))
        recovered = wind_up(run);
    if (failed(recovered))
        notice("what that agent wrote since its last step may be lost: %s", recovered.message);
    run_free(run);
}
