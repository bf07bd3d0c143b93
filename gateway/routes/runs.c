#include "gateway/ops/access.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/lifetime.h"
#include "gateway/ops/views.h"

#include <stdlib.h>
#include <string.h>

static Result claim(Request *request) {
    Run run;
    TRY(run_claim(request, request->body, &run));
    return reply_json(request, 201, run_json(request->arena, &run));
}

static Result show(Request *request) {
    Run run;
    TRY(request_run(request, request_parameter(request, "run"), &run));
    return reply_json(request, 200, run_json(request->arena, &run));
}

typedef Result RunAction(RunEdit *edit, const Caller *caller);

typedef struct {
    RunAction *action;
    const Caller *caller;
    Json *shown;
} Acting;

static Result act_and_show(RunEdit *edit, void *context) {
    Acting *acting = context;
    TRY(acting->action(edit, acting->caller));
    acting->shown = run_json(edit->arena, &edit->run);
    return ok();
}

static Result act(Request *request, RunAction *action) {
    Acting acting = {action, &request->caller};
    TRY(run_edit(request->gateway, request->arena, request_target(request), act_and_show, &acting));
    return reply_json(request, 200, acting.shown);
}

static Result end_as_finished(RunEdit *edit, const Caller *caller) {
    TRY(run_check_held(edit, caller));
    return run_end(edit, RUN_FINISHED, REASON_OK, caller_actor(caller));
}

static Result end_as_cancelled(RunEdit *edit, const Caller *caller) {
    if (caller->kind != CALLER_PERSON)
        TRY(run_check_held(edit, caller));
    return run_end(edit, RUN_CANCELLED, REASON_CANCELLED, caller_actor(caller));
}

static Result heartbeat(Request *request) {
    return act(request, run_check_held);
}

static Result finish(Request *request) {
    return act(request, end_as_finished);
}

static Result cancel(Request *request) {
    return act(request, end_as_cancelled);
}

static Result detach(Request *request) {
    return act(request, run_detach);
}

static Result resume(Request *request) {
    return act(request, run_resume);
}

static Result reclaim(Request *request) {
    return act(request, run_reclaim);
}

static const char *const listed_states[] = {"all",       "active", "paused", "finished",
                                            "cancelled", "failed", NULL};

typedef struct {
    unsigned state;
    const char *specialist;
    const char *search;
    const char *cursor;
    int64_t limit;
} Listing;

static const Field listing_fields[] = {
    {ENUM_FIELD("state", Listing, state, listed_states)},
    {TEXT_FIELD("specialist", Listing, specialist)},
    {TEXT_FIELD("search", Listing, search), .max = 256,
     .help = "Part of an id, a correlation id, a label or whom the run acts for."},
    {TEXT_FIELD("cursor", Listing, cursor)},
    LIMIT_FIELD(Listing),
    {0},
};
static const Shape listing_shape = {sizeof(Listing), listing_fields};

/* A cursor is the last run's time and id: "TIME/ID". */
static Result read_cursor(Arena *arena, const char *cursor, RunFilter *filter) {
    if (!cursor)
        return ok();
    size_t digits = strcspn(cursor, "/");
    filter->before_id = cursor[digits] ? cursor + digits + 1 : "";
    return cursor_number(text_from(arena, (Bytes){cursor, digits}), &filter->before_time);
}

static int newest_first(const void *left, const void *right) {
    const Run *one = left, *other = right;
    if (one->claimed_at != other->claimed_at)
        return one->claimed_at > other->claimed_at ? -1 : 1;
    return strcmp(other->id, one->id);
}

static Result list(Request *request) {
    const Listing *query = request->query;
    Arena *arena = request->arena;
    RunFilter filter = {query->state ? listed_states[query->state] : NULL, query->specialist, query->search,
                        .limit = query->limit + 1};
    TRY(read_cursor(arena, query->cursor, &filter));
    Runs runs = {0};
    for (size_t i = 0; i < request->orgs.count; i++)
        TRY(runs_list(request->db, arena, request->orgs.items[i], &filter, &runs));
    if (runs.count > 1)
        qsort(runs.items, runs.count, sizeof *runs.items, newest_first);
    Json *rows = json_new_array(arena);
    const char *cursor = NULL;
    for (size_t i = 0; i < runs.count && i < (size_t)query->limit; i++) {
        const Run *run = &runs.items[i];
        json_append(rows, run_json(arena, run));
        if (i + 1 == (size_t)query->limit && i + 1 < runs.count)
            cursor = text_format(arena, "%s/%s", number_cursor(arena, run->claimed_at), run->id);
    }
    return reply_page(request, "runs", rows, cursor);
}

const Route runs_routes[] = {
    {MACHINE_LISTENER, "POST", "/v1/runs", ALLOW_RUNNER, claim, "Claim a run.", .body = &claim_shape},
    {PEOPLE_LISTENER, "GET", "/v1/runs", ALLOW_READERS, list, "List runs, newest first.",
     .query = &listing_shape, .scope = MANY_ORGS},
    {BOTH_LISTENERS, "GET", "/v1/runs/{run}", ALLOW_RUNNER | ALLOW_READERS, show, "Show a run."},
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/heartbeat", ALLOW_RUNNER, heartbeat, "Keep holding a run."},
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/finish", ALLOW_RUNNER, finish, "End a run as finished."},
    {BOTH_LISTENERS, "POST", "/v1/runs/{run}/cancel", ALLOW_RUNNER | ALLOW_OPS, cancel,
     "End a run and stop its ops."},
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/detach", ALLOW_RUNNER, detach,
     "Leave a run for another runner."},
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/resume", ALLOW_RUNNER, resume, "Take over a run."},
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/reclaim", ALLOW_RUNNER, reclaim,
     "Take back a run, unless another runner has held it since."},
    {0},
};
