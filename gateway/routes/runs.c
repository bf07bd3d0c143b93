#include "gateway/frame/paging.h"
#include "gateway/ops/access.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/lifetime.h"
#include "gateway/ops/views.h"
#include "lib/ledger/ending.h"
#include "lib/store/endings.h"

#include <string.h>

static Result claim(Request *request) {
    Run run;
    TRY(run_claim(request, request->body, &run));
    return reply_json(request, 201, run_json(request->arena, &run));
}

static Json *counted_run_json(Arena *arena, const Run *run, EndingCounts counts) {
    Json *json = run_json(arena, run), *endings = json_set_object(json, "endings");
    json_set_int(endings, "denied", counts.denied);
    json_set_int(endings, "failed", counts.failed);
    json_set_int(endings, "unknown", counts.unknown);
    return json;
}

static Result show(Request *request) {
    Run run;
    EndingCounts *counts = NULL;
    TRY(request_run(request, request_parameter(request, "run"), &run));
    if (request->caller.kind != CALLER_PERSON)
        return reply_json(request, 200, run_json(request->arena, &run));
    TRY(endings_count(request->db, request->arena, run.org, TEXTS(run.id), &counts));
    return reply_json(request, 200, counted_run_json(request->arena, &run, *counts));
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
    int64_t since, until;
    EndingKind ending;
    const char *cursor;
    int64_t limit;
} Listing;

static const Field listing_fields[] = {
    {ENUM_FIELD("state", Listing, state, listed_states)},
    {TEXT_FIELD("specialist", Listing, specialist)},
    {TEXT_FIELD("search", Listing, search), .max = 256,
     .help = "Part of an id, a correlation id, a label or whom the run acts for, in any case."},
    {TIME_FIELD("since", Listing, since), .help = "Only runs that began at or after this time."},
    {TIME_FIELD("until", Listing, until), .help = "Only runs that began before this time."},
    {ENUM_FIELD("ending", Listing, ending, ending_trouble_names),
     .help = "Only runs with an op that ended so."},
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

static Result runs_in(Request *request, const char *org, ListPage *page, Json *rows) {
    const Listing *query = request->query;
    Arena *arena = rows->arena;
    RunFilter filter = {.state = query->state ? listed_states[query->state] : NULL,
                        .specialist = query->specialist,
                        .search = query->search,
                        .since = query->since,
                        .until = query->until,
                        .ending = query->ending ? ending_trouble_names[query->ending] : NULL,
                        .limit = page->wanted};
    TRY(read_cursor(arena, page->cursor, &filter));
    Runs runs = {0};
    TRY(runs_list(request->db, arena, org, &filter, &runs));
    Texts ids = {0};
    for (size_t i = 0; i < runs.count; i++)
        PUSH(arena, &ids, runs.items[i].id);
    EndingCounts *counts = NULL;
    TRY(endings_count(request->db, arena, org, ids, &counts));
    for (size_t i = 0; i < runs.count; i++) {
        const Run *run = &runs.items[i];
        const char *cursor = text_format(arena, "%s/%s", number_cursor(arena, run->claimed_at), run->id);
        page_add(page, rows, counted_run_json(arena, run, counts[i]),
                 (RowPlace){run->claimed_at, run->id, cursor});
    }
    return ok();
}

static Result list(Request *request) {
    const Listing *query = request->query;
    return reply_paged(request, &(Pager){"runs", runs_in, PAGE_DESCENDING, query->cursor, query->limit});
}

const Route runs_routes[] = {
    {MACHINE_LISTENER, "POST", "/v1/runs", ALLOW_RUNNER, claim, "Claim a run.", .body = &claim_shape},
    {PEOPLE_LISTENER, "GET", "/v1/runs", ALLOW_READERS, list, "List runs, newest first.",
     .query = &listing_shape, .scope = MANY_ORGS},
    {BOTH_LISTENERS, "GET", "/v1/runs/{run}", ALLOW_RUNNER | ALLOW_READERS, show, "Show a run."},
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/heartbeat", ALLOW_RUNNER, heartbeat, "Keep holding a run."},
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/finish", ALLOW_RUNNER, finish, "End a run as finished."},
    {BOTH_LISTENERS, "POST", "/v1/runs/{run}/cancel", ALLOW_RUNNER | ALLOW_OPS | ALLOW_EXPERT, cancel,
     "End a run and stop its ops."},
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/detach", ALLOW_RUNNER, detach,
     "Leave a run for another runner."},
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/resume", ALLOW_RUNNER, resume, "Take over a run."},
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/reclaim", ALLOW_RUNNER, reclaim,
     "Take back a run, unless another runner has held it since."},
    {0},
};
