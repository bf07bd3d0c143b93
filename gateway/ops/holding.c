#include "gateway/ops/holding.h"

#include "gateway/auth/names.h"
#include "gateway/auth/revocation.h"
#include "gateway/ops/pipeline.h"
#include "gateway/ops/record.h"
#include "gateway/ops/session_memory.h"
#include "gateway/ops/transition.h"
#include "lib/store/events.h"
#include "lib/store/retention.h"
#include "lib/store/rule_matches.h"
#include "policy/lifecycle.h"

enum { SEEN_PRECISION_MS = 1000 };

static Result check_claim(Arena *arena, void *value) {
    (void)arena;
    const Claim *claim = value;
    if (claim->id && !op_id_valid(claim->id))
        return fail(REASON_INVALID_REQUEST, "id: use 1 to %d letters, digits and _ - . :", OP_ID_MAX);
    return ok();
}

static const Field claim_fields[] = {
    {TEXT_FIELD("id", Claim, id), .help = "The run's id; sending the claim again then gives the same run."},
    {HASH_FIELD("manifestHash", Claim, manifest_hash), .required = true},
    {TEXT_FIELD("sandboxMode", Claim, sandbox_mode), .max = 64},
    {TEXT_FIELD("onBehalfOf", Claim, on_behalf_of), .min = 1, .max = 256,
     .help = "The person it acts for, who cannot approve its ops. A bound runner may name only its own; any "
             "other's word selects no secret."},
    {TEXT_FIELD("correlationId", Claim, correlation_id), .min = 1, .max = 256},
    {TEXT_FIELD("fromRun", Claim, from_run), .max = OP_ID_MAX,
     .help = "Start with this run's files and labels."},
    {BOOL_FIELD("keepCounts", Claim, keep_counts),
     .help = "Also go on from its counts towards perRun limits."},
    {0},
};
const Shape claim_shape = {sizeof(Claim), claim_fields, .check = check_claim};

Run run_blank(const char *org, const char *id, const Manifest *manifest, SandboxMode mode, int64_t now) {
    Run run = {
        .org = org,
        .id = id,
        .specialist = manifest->specialist,
        .manifest_hash = manifest->manifest_hash,
        .policy_hash = manifest->policy_hash,
        .mode = mode,
        .claimed_at = now,
        .max_runtime_ms = manifest->max_runtime_ms,
        .manifest_expires_at = manifest->expires_at,
        .grace_ms = manifest->grace_ms,
        .seen_at = now,
        .state = RUN_ACTIVE,
        .reason = REASON_OK,
        .workspace.hash = workspace_empty_hash(),
        .read_at = now,
    };
    run.check_at = run_ends_at(&run) + 1;
    return run;
}

Result run_create(Tx *tx, Run *run, const Run *source, Actor actor, bool *taken) {
    if (source) {
        run->from_run = source->id;
        run->labels = source->labels;
        sessions_inherit(tx_arena(tx), run, source);
        run->workspace = source->workspace;
        run->workspace.version = source->workspace.files > 0 ? source->workspace.version : 0;
    }
    Rows inserted;
    run_insert(tx, run, &inserted);
    TRY(tx_flush(tx));
    *taken = inserted.affected == 0;
    if (*taken)
        return ok();
    if (run->workspace.version > 0)
        TRY(workspace_inherit(tx, run->from_run, run->id, &run->workspace));
    Json *details = json_new_object(tx_arena(tx));
    json_set_text(details, "specialist", run->specialist);
    json_set_text(details, "sandboxMode", sandbox_mode_names[run->mode]);
    json_set_text(details, "fromRun", run->from_run);
    json_set(details, "labels", json_new_texts(tx_arena(tx), run->labels));
    json_set_hash(details, "workspaceHash", run->workspace.hash);
    Event event = run_event(run, "run.started");
    event.actor = actor;
    event.details = details;
    events_append(tx, &event);
    return ok();
}

/* Which program does the work, under which documents. */
static void record_provenance(Tx *tx, const Run *run, const Registration *runner, const Manifest *manifest) {
    Arena *arena = tx_arena(tx);
    Json *build = json_new_object(arena), *boot = json_new_object(arena), *dates = json_new_object(arena);
    json_set_text(build, "specialist", run->specialist);
    json_set_text(build, "buildName", runner->build_name);
    json_set_text(build, "buildId", runner->build_id);
    run_record(tx, run, "runner.selected", build);
    json_set_text(boot, "runnerVersion", runner->runner_version);
    json_set_text(boot, "environment", environment_names[manifest->environment]);
    json_set(boot, "supportedOps", json_new_texts(arena, runner->supported_ops));
    json_set_time(boot, "bootedAt", runner->booted_at);
    run_record(tx, run, "runner.started", boot);
    json_set_time(dates, "createdAt", manifest->created_at);
    json_set_time(dates, "expiresAt", manifest->expires_at);
    json_set_hash(dates, "toolsHash", manifest->tools_hash);
    json_set_hash(dates, "promptBundleHash", manifest->prompt_bundle_hash);
    run_record(tx, run, "runner.manifest.loaded", dates);
    run_record(tx, run, "runner.policy.loaded", NULL);
}

static Result lock_source(Tx *tx, const char *id, const Caller *runner, const Run **source) {
    Rows rows;
    runs_lock(tx, TEXTS(id), &rows);
    TRY(tx_flush(tx));
    if (rows.count == 0)
        return run_missing(id);
    *source = runs_from_rows(&rows).items;
    TRY(run_check_visible(*source, runner));
    return workspace_check_whole(tx, id);
}

static Result claim_anew(Request *request, const Claim *claim, Run *run) {
    const Caller *runner = &request->caller;
    if (runner->person && claim->on_behalf_of &&
        !text_equal(person_key(request->arena, claim->on_behalf_of), runner->person))
        return fail(REASON_FORBIDDEN, "This runner is bound to %s, and cannot act for anyone else.",
                    runner->on_behalf_of);
    Registration registration;
    const Publication *publication;
    TRY(runner_for_claim(request, claim->manifest_hash, &registration, &publication));
    const Manifest *manifest = &publication->manifest;
    SandboxMode mode;
    TRY(manifest_run_mode(manifest, claim->sandbox_mode, &mode));

    AUTO_TX Tx *tx = request_tx(request);
    const Run *source = NULL;
    if (claim->from_run)
        TRY(in_context(lock_source(tx, claim->from_run, runner, &source), "fromRun"));
    RunnerStanding standing;
    TRY(runner_standing(tx, runner->name, claim->manifest_hash, &standing));
    TRY(revocation_verdict(standing.revoked));
    TRY(lifecycle_admit(manifest, standing.now));

    *run = run_blank(request->org, claim->id ? claim->id : new_id(request->arena, "run"), manifest, mode,
                     standing.now);
    run->runner_id = runner->name;
    run->runner_hash = runner->build;
    run->on_behalf_of = runner->person ? runner->on_behalf_of : claim->on_behalf_of;
    run->person = runner->person;
    run->correlation_id = claim->correlation_id;
    int64_t abandoned_at = standing.now + pipeline_of(request->gateway)->abandon_ms;
    if (abandoned_at < run->check_at)
        run->check_at = abandoned_at;
    record_provenance(tx, run, &registration, manifest);
    bool taken;
    TRY(run_create(tx, run, source, caller_actor(runner), &taken));
    if (taken)
        return fail(REASON_CONFLICT, "Another run has the id %s; choose a new one.", run->id);
    if (source && claim->keep_counts)
        rule_matches_copy(tx, source->id, run->id);
    TRY(tx_commit(tx));
    run_cache_put(pipeline_of(request->gateway)->runs, run, NULL);
    return ok();
}

static bool claimed_before(Request *request, const Claim *claim, Run *run) {
    return claim->id && succeeded(run_get(request->db, request->arena, request->org, claim->id, run)) &&
           text_equal(run->runner_id, request->caller.name) &&
           hash_equal(run->manifest_hash, claim->manifest_hash);
}

Result run_claim(Request *request, const Claim *claim, Run *run) {
    Result result = claim_anew(request, claim, run);
    if (succeeded(result) || failure_is_transient(result))
        return result;
    if (result.reason != REASON_REVOKED && claimed_before(request, claim, run))
        return ok();
    Event event = {.type = "run.rejected",
                   .correlation_id = claim->correlation_id,
                   .runner_hash = request->caller.build,
                   .manifest_hash = claim->manifest_hash,
                   .actor = caller_actor(&request->caller),
                   .on_behalf_of =
                       request->caller.person ? request->caller.on_behalf_of : claim->on_behalf_of,
                   .on_behalf_of_verified = request->caller.person != NULL,
                   .reason = result.reason};
    TRY(events_record(request->db, request->org, &event));
    return result;
}

Result run_check_visible(const Run *run, const Caller *caller) {
    bool own = text_equal(run->person, caller->person) ||
               (run->predates_binding && name_has_key(run->on_behalf_of, caller->person));
    if (caller->kind == CALLER_PERSON || (text_equal(run->specialist, caller->specialist) && own))
        return ok();
    return run_missing(run->id);
}

Result run_check_holder(const Run *run, const Caller *runner) {
    TRY(run_check_visible(run, runner));
    if (!text_equal(run->runner_id, runner->name) || run->detached)
        return fail(REASON_RUN_NOT_HELD, "This runner does not hold run %s; resume it first.", run->id);
    return ok();
}

Result run_check_held(RunEdit *edit, const Caller *runner) {
    const Run *run = &edit->run;
    TRY(run_check_holder(run, runner));
    if (run->state == RUN_ACTIVE && edit->now - run->seen_at >= SEEN_PRECISION_MS)
        edit->run.seen_at = edit->now;
    return ok();
}

Result run_detach(RunEdit *edit, const Caller *runner) {
    Run *run = &edit->run;
    if (run->detached && text_equal(run->runner_id, runner->name))
        return ok();
    TRY(run_check_held(edit, runner));
    if (run->state != RUN_ACTIVE)
        return ok();
    run->detached = true;
    edit->run.seen_at = edit->now;
    run_record(edit->tx, run, "run.detached", NULL);
    return ok();
}

Result run_resume(RunEdit *edit, const Caller *runner) {
    Run *run = &edit->run;
    TRY(run_check_visible(run, runner));
    if (run->state != RUN_ACTIVE)
        return run_refusal(run);
    bool own = text_equal(run->runner_id, runner->name);
    if (own && !run->detached)
        return run_check_held(edit, runner);
    if (!run->detached && run->pending_approvals == 0 && edit->now - run->seen_at < HOLD_MS)
        return fail(REASON_RUN_HELD, "Runner %s holds run %s; it must detach, or be silent for %d seconds.",
                    run->runner_id, run->id, (int)(HOLD_MS / SECOND_MS));
    RunnerStanding standing;
    TRY(runner_standing(edit->tx, runner->name, run->manifest_hash, &standing));
    TRY(revocation_verdict(standing.revoked));
    if (!standing.registered)
        return fail(REASON_RUNNER_UNKNOWN, "A runner must register before it resumes a run.");

    Json *details = json_new_object(edit->arena);
    json_set_text(details, "previousRunnerId", run->runner_id);
    run->runner_id = text_copy(edit->arena, runner->name);
    run->runner_hash = runner->build;
    run->detached = false;
    edit->run.seen_at = edit->now;
    edit_check_by(edit, edit->now);
    run_record(edit->tx, run, "runner.selected", NULL);
    run_record(edit->tx, run, "run.resumed", details);
    return ok();
}

Result run_reclaim(RunEdit *edit, const Caller *runner) {
    TRY(run_check_visible(&edit->run, runner));
    if (!text_equal(edit->run.runner_id, runner->name))
        return fail(REASON_RUN_NOT_HELD, "Another runner has taken over run %s.", edit->run.id);
    return run_resume(edit, runner);
}
