/* Does for runs what no request will: ends those that are revoked, out of time or abandoned, recovers
 * attempts whose gateway died, and starts ops that nobody woke. Every gateway sweeps; the run's lock keeps
 * them apart. */
#include "gateway/auth/revocation.h"
#include "gateway/ops/batch.h"
#include "gateway/ops/pipeline.h"
#include "gateway/ops/queue.h"
#include "gateway/ops/record.h"
#include "gateway/ops/transition.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/store/hints.h"
#include "lib/store/waiting_calls.h"

/* A revocation is dated before it commits, so each look goes this far back. */
#define REVOCATION_OVERLAP_MS (5 * SECOND_MS)
enum { SWEEP_EVERY_MS = 500, DUE_MAX = 512 };

typedef struct {
    Gateway *gateway;
    EditTarget target;
} Visit;

static int64_t earlier(int64_t left, int64_t right) {
    return left < right ? left : right;
}

/* With its gateway gone it could never start, and would hold up the run's queue. */
static Result recover_waiting_call(RunEdit *edit, const OpRecord *call, int64_t *look_at) {
    int64_t until = 0;
    TRY(waiting_call_read(edit->tx, edit->run.id, call->id, &until));
    if (until > edit->now)
        *look_at = earlier(*look_at, until);
    return until && until <= edit->now ? op_stop(edit, call, REASON_CANCELLED, SYSTEM_ACTOR) : ok();
}

/* Lowers *look_at to when an op needs the next look. */
static Result recover_ops(RunEdit *edit, int64_t *look_at) {
    EditedOps open;
    TRY(edit_open_ops(edit, &open));
    for (size_t i = 0; i < open.count; i++) {
        const OpRecord *op = open.items[i];
        if (op->status == STATUS_RUNNING && op->lease_expires_at <= edit->now)
            TRY(op_apply(edit, op, &(OpChange){INPUT_LOST, .verdict = fail_plainly(REASON_LEASE_LAPSED)}));
        if (op->parent_id && op->attempt == 0 && !op->ended_at)
            TRY(recover_waiting_call(edit, op, look_at));
        edit->wake |= op_state(op) == STATE_QUEUED ? !edit->run.paused_at : op->status == STATUS_QUEUED;
    }
    return ok();
}

static Result inspect(RunEdit *edit, int64_t abandon_ms) {
    Run *run = &edit->run;
    int64_t look_at = INT64_MAX;
    TRY(recover_ops(edit, &look_at));
    if (run->state != RUN_ACTIVE)
        return ok();
    /* While it is paused only the manifest's clock runs; its end asks for a new look. */
    run->check_at = (run->paused_at ? run->manifest_expires_at + run->grace_ms : run_ends_at(run)) + 1;
    edit_check_by(edit, look_at);
    if (run->detached || run->paused_at)
        return ok();
    int64_t abandoned_at = run->seen_at + abandon_ms;
    if (abandoned_at <= edit->now && run->open_ops == 0)
        return run_end(edit, RUN_FAILED, REASON_RUN_ABANDONED, SYSTEM_ACTOR);
    run->check_at = earlier(run->check_at, abandoned_at > edit->now ? abandoned_at : edit->now + SECOND_MS);
    return ok();
}

static void visit_run(void *context) {
    Visit *visit = context;
    AUTO_ARENA Arena *arena = arena_new();
    EditLoop loop = {visit->gateway, arena, visit->target};
    while (edit_begin(&loop))
        edit_commit(&loop, inspect(loop.edit, pipeline_of(visit->gateway)->abandon_ms));
    log_failure(loop.result, "sweeping a run");
}

/* All at once, so that each org's share one batch. */
static void visit_all(Gateway *gateway, Arena *arena, OrgRunsList orgs) {
    TaskGroup group = {0};
    for (const OrgRuns *org = orgs.items; org && org < orgs.items + orgs.count; org++) {
        for (size_t i = 0; i < org->ids.count; i++) {
            Visit *visit = NEW(arena, Visit);
            *visit = (Visit){gateway, {org->org, org->ids.items[i]}};
            task_group_spawn(gateway->loop, &group, visit_run, visit);
            if (group.running >= DUE_MAX)
                task_group_wait(gateway->loop, &group);
        }
    }
    task_group_wait(gateway->loop, &group);
}

static Result sweep(Gateway *gateway, int64_t *revocations_since) {
    AUTO_ARENA Arena *arena = arena_new();
    int64_t now;
    OrgRunsList revoked, due;
    TRY(db_now(gateway->db, &now));
    TRY(runs_revoked(gateway->db, arena, *revocations_since, &revoked));
    visit_all(gateway, arena, revoked);
    if (revoked.count == 0)
        *revocations_since = now - REVOCATION_OVERLAP_MS;
    TRY(runs_due(gateway->db, arena, DUE_MAX, &due));
    visit_all(gateway, arena, due);
    return ok();
}

static void runs_sweep(void *context) {
    Gateway *gateway = context;
    AUTO_HINT HintWatch *revocations = hint_watch(gateway->db, REVOCATIONS_TOPIC);
    int64_t revocations_since = 0;
    bool failing = false;
    while (!loop_stopping(gateway->loop)) {
        Result swept = sweep(gateway, &revocations_since);
        if (!failing)
            log_failure(swept, "sweeping runs");
        failing = failed(swept);
        if (hint_wait(revocations, SWEEP_EVERY_MS))
            hint_send_here(gateway->db, STOPS_TOPIC);
    }
}

static Result start(Gateway *gateway, void *state) {
    (void)state;
    task_spawn(gateway->loop, leases_keep, gateway);
    task_spawn(gateway->loop, woken_runs_serve, gateway);
    task_spawn(gateway->loop, runs_sweep, gateway);
    return ok();
}

/* The pipeline's background tasks. */
const Service sweeper_service = {.name = "sweeper", .start = start};
