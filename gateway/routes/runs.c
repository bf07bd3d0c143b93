/* Claiming, holding, ending and listing runs, and the tools that one may use. */
#include "gateway/auth/publications.h"
#include "gateway/frame/paging.h"
#include "gateway/ops/access.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/transition.h"
#include "gateway/ops/views.h"
#include "lib/ledger/ending.h"
#include "lib/store/endings.h"

#include <string.h>

static Result claim(Request *request) {
    Run run;
    TRY(run_claim(request, request->body, &run));
    return reply_json(request, 201, run_json(request->arena, &run, NULL));
}

static Result add_model_tokens(Request *request, const Run *run, Json *shown) {
    const Publication *publication;
    TRY(publication_on_record(request->gateway, request->arena, run->org, run->manifest_hash, &publication));
    RunTokens tokens = {.max = publication ? publication->manifest.limits.model_tokens_max : 0};
    TRY(model_tokens_of_run(request->db, request->arena, run->org, run->id, &tokens.own, &tokens.chain));
    if (tokens.chain || tokens.max)
        json_set(shown, "modelTokens", shape_encode(request->arena, &run_tokens_shape, &tokens));
    return ok();
}

static Result show(Request *request) {
    Run run;
    EndingCounts *counts = NULL;
    TRY(request_run(request, request_parameter(request, "run"), &run));
    if (request->caller.kind == CALLER_PERSON)
        TRY(endings_count(request->db, request->arena, run.org, TEXTS(run.id), &counts));
    Json *shown = run_json(request->arena, &run, counts);
    TRY(add_model_tokens(request, &run, shown));
    return reply_json(request, 200, shown);
}

static Result act(Request *request, Result (*action)(RunEdit *edit, const Caller *caller)) {
    Run run = {0};
    EditLoop loop = request_edit(request);
    while (edit_begin(&loop)) {
        Result verdict = action(loop.edit, &request->caller);
        run = loop.edit->run;
        edit_commit(&loop, verdict);
    }
    TRY(loop.result);
    return reply_json(request, 200, run_json(request->arena, &run, NULL));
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
    PageQuery page;
    unsigned state;
    const char *specialist;
    const char *search;
    int64_t since, until;
    EndingKind ending;
} Listing;

static const Shape listing_shape =
    SHAPE(Listing, {ENUM_FIELD("state", Listing, state, listed_states)},
          {TEXT_FIELD("specialist", Listing, specialist)},
          {TEXT_FIELD("search", Listing, search), .max = 256,
           .help = "Part of an id, a correlation id, a label or whom the run acts for, in any case."},
          {TIME_FIELD("since", Listing, since), .help = "Only runs that began at or after this time."},
          {TIME_FIELD("until", Listing, until), .help = "Only runs that began before this time."},
          {ENUM_FIELD("ending", Listing, ending, ending_trouble_names),
           .help = "Only runs with an op that ended so."},
          PAGE_FIELDS);

/* A cursor is the last run's time and id: "TIME/ID". */
static Result read_cursor(Arena *arena, const char *cursor, RunFilter *filter) {
    if (!cursor)
        return ok();
    size_t digits = strcspn(cursor, "/");
    filter->before_id = cursor[digits] ? cursor + digits + 1 : "";
    return cursor_number(text_from(arena, (Bytes){cursor, digits}), &filter->before_time);
}

static Result runs_in(Request *request, ListPage *page) {
    const Listing *query = request->query;
    Arena *arena = page->arena;
    RunFilter filter = {.state = query->state ? listed_states[query->state] : NULL,
                        .specialist = query->specialist,
                        .search = query->search,
                        .since = query->since,
                        .until = query->until,
                        .ending = query->ending ? ending_trouble_names[query->ending] : NULL,
                        .limit = page->wanted};
    TRY(read_cursor(arena, page->cursor, &filter));
    Runs runs = {0};
    TRY(runs_list(request->db, arena, page->org, &filter, &runs));
    Texts ids = {0};
    for (size_t i = 0; i < runs.count; i++)
        PUSH(arena, &ids, runs.items[i].id);
    EndingCounts *counts = NULL;
    TRY(endings_count(request->db, arena, page->org, ids, &counts));
    for (size_t i = 0; i < runs.count; i++) {
        const Run *run = &runs.items[i];
        const char *cursor = text_format(arena, "%ld/%s", run->claimed_at, run->id);
        page_add(page, run_json(arena, run, &counts[i]), (RowPlace){run->claimed_at, run->id, cursor});
    }
    return ok();
}

typedef struct {
    const char *name;
} ToolsQuery;

static const Shape tools_query_shape =
    SHAPE(ToolsQuery, {TEXT_FIELD("name", ToolsQuery, name), .help = "Only the one of this name."});

static Result list_tools(Request *request) {
    Run run;
    TRY(request_run(request, request_parameter(request, "run"), &run));
    const Publication *publication;
    TRY(publication_get(request->gateway, request->arena, request->org, run.manifest_hash, &publication));
    const char *name = ((const ToolsQuery *)request->query)->name;
    if (!name)
        return reply_encoded(request, request->route->reply,
                             publication_listing(request->claim, request->arena, publication), false);
    const Tool *tool =
        manifest_allows_tool(&publication->manifest, name) ? tools_find(publication->tools, name) : NULL;
    return reply_rows(request, 200,
                      tools_listing(request->arena, (Tools){(Tool *)tool, tool != NULL}, TEXTS(name)));
}

const Route runs_routes[] = {
    {ON_MACHINE("POST", "/v1/runs"), .allowed = ALLOW_RUNNER, .body = &claim_shape, .handler = claim,
     .status = 201, .reply = &run_shape, .summary = "Claim a run."},
    {ON_PEOPLE("GET", "/v1/runs"), .allowed = ALLOW_READERS, .scope = MANY_ORGS, .query = &listing_shape,
     .list = runs_in, .order = PAGE_DESCENDING, .reply = PAGE_OF("runs", &run_shape),
     .summary = "List runs, newest first."},
    {ON_BOTH("GET", "/v1/runs/{run}"), .allowed = ALLOW_RUNNER | ALLOW_READERS, .handler = show,
     .reply = &run_shape, .summary = "Show a run."},
    {ON_MACHINE("POST", "/v1/runs/{run}/heartbeat"), .allowed = ALLOW_RUNNER, .handler = heartbeat,
     .reply = &run_shape, .summary = "Keep holding a run."},
    {ON_MACHINE("POST", "/v1/runs/{run}/finish"), .allowed = ALLOW_RUNNER, .handler = finish,
     .reply = &run_shape, .summary = "End a run as finished."},
    {ON_BOTH("POST", "/v1/runs/{run}/cancel"), .allowed = ALLOW_RUNNER | ALLOW_OPS | ALLOW_EXPERT,
     .handler = cancel, .stops_work = true, .reply = &run_shape, .summary = "End a run and stop its ops."},
    {ON_MACHINE("POST", "/v1/runs/{run}/detach"), .allowed = ALLOW_RUNNER, .handler = detach,
     .reply = &run_shape, .summary = "Leave a run for another runner."},
    {ON_MACHINE("POST", "/v1/runs/{run}/resume"), .allowed = ALLOW_RUNNER, .handler = resume,
     .reply = &run_shape, .summary = "Take over a run."},
    {ON_MACHINE("POST", "/v1/runs/{run}/reclaim"), .allowed = ALLOW_RUNNER, .handler = reclaim,
     .reply = &run_shape, .summary = "Take back a run, unless another runner has held it since."},
    {ON_BOTH("GET", "/v1/runs/{run}/tools"), .allowed = ALLOW_RUNNER | ALLOW_READERS,
     .query = &tools_query_shape, .handler = list_tools, .reply = LIST_OF("tools", &listed_tool_shape),
     .summary = "List the tools and HTTP profiles that a run may use."},
    {0},
};
