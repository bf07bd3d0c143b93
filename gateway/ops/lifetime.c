#include "gateway/ops/lifetime.h"

#include "gateway/auth/revocation.h"
#include "gateway/ops/record.h"
#include "lib/store/dead_letters.h"
#include "lib/store/events.h"
#include "lib/store/live_output.h"

Result run_end(RunEdit *edit, RunState state, Reason reason, Actor actor) {
    Run *run = &edit->run;
    if (run->state != RUN_ACTIVE)
        return ok();
    EditedOps open;
    TRY(edit_open_ops(edit, &open));
    run->state = state;
    run->reason = reason;
    run->ended_at = edit->now;
    run->check_at = 0;
    for (size_t i = 0; i < open.count; i++)
        TRY(op_stop(edit, open.items[i], state == RUN_FAILED ? reason : REASON_CANCELLED, actor));
    live_output_drop(edit->tx, run->id);

    Json *details = json_new_object(edit->arena);
    json_set_int(details, "ops", run->op_count);
    json_set_hash(details, "workspaceHash", run->workspace.hash);
    json_set_text(details, "revoked", reason == REASON_REVOKED ? run->revoked : NULL);
    Event event = run_event(run, text_format(edit->arena, "run.%s", run_state_names[state]));
    event.actor = actor;
    event.reason = reason;
    event.duration_ms = SOME(edit->now - run->claimed_at);
    event.details = details;
    events_append(edit->tx, &event);
    if (reason == REASON_MANIFEST_EXPIRED_WITH_GRACE_EXCEEDED) {
        dead_letter_insert(edit->tx, run->id, reason, edit->now);
        event.type = "run.dead_lettered";
        events_append(edit->tx, &event);
    }
    return ok();
}

Result run_enforce_end(RunEdit *edit) {
    const Run *run = &edit->run;
    if (run->state != RUN_ACTIVE)
        return ok();
    Result verdict = run->revoked ? revocation_verdict(run->revoked) : run_check_time(run);
    return failed(verdict) ? run_end(edit, RUN_FAILED, verdict.reason, SYSTEM_ACTOR) : ok();
}

Result run_refusal(const Run *run) {
    if (run->state == RUN_FAILED)
        return fail(run->reason, "%s Start another run.", reason_message(run->reason));
    return fail(REASON_RUN_ENDED, "The run is %s; start another.", run_state_names[run->state]);
}
