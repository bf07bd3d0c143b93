/* Submitting, awaiting and cancelling ops, for runners; reading and resolving them, for people. */
#include "gateway/approvals/telling.h"
#include "gateway/auth/admission.h"
#include "gateway/frame/claims.h"
#include "gateway/frame/paging.h"
#include "gateway/ledger/history.h"
#include "gateway/ops/access.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/record.h"
#include "gateway/ops/submit.h"
#include "gateway/ops/transition.h"
#include "gateway/ops/views.h"
#include "lib/base/clock.h"
#include "lib/ledger/ending.h"
#include "lib/ledger/story.h"
#include "lib/store/events.h"
#include "lib/store/hints.h"
#include "lib/store/live_output.h"

#define WAIT_FIELD \
    { INT_FIELD("waitMs", Query, wait_ms), .max = 5 * MINUTE_MS, .fallback = 30 * SECOND_MS }
#define CANCEL_WAIT_MS (10 * SECOND_MS)

typedef struct {
    PageQuery page;
    const char *id;
    int64_t wait_ms;
    bool live;
    int64_t after;
    bool open;
    bool sentences;
    bool without_upkeep;
    bool readable;
    EndingKind ending;
} Query;

static const Shape submit_query = SHAPE(
    Query, {TEXT_FIELD("id", Query, id), .help = "The op's id, if its body has none."}, WAIT_FIELD,
    {BOOL_FIELD("live", Query, live), .help = "Pass on a program's output at once, even if it is brief."});
static const Shape wait_query = SHAPE(Query, WAIT_FIELD);
static const Shape output_query = SHAPE(Query, WAIT_FIELD, {INT_FIELD("after", Query, after)});
static const Shape inspect_query =
    SHAPE(Query, {BOOL_FIELD("readable", Query, readable), .help = "Add the request as a person reads it."});
static const Shape list_query =
    SHAPE(Query, {BOOL_FIELD("open", Query, open), .help = "Only ops that have no final status."},
          {ENUM_FIELD("ending", Query, ending, ending_trouble_names), .help = "Only ops that ended so."},
          {BOOL_FIELD("sentences", Query, sentences),
           .help = "Say what each op asked for, to a role that may read it."},
          {BOOL_FIELD("withoutUpkeep", Query, without_upkeep),
           .help = "Leave out the steps that only listed or waited in an agent's session."},
          PAGE_FIELDS);

static Result check_id(const char *id) {
    if (id && !op_id_valid(id))
        return fail(REASON_INVALID_REQUEST, "id: use 1 to %d letters, digits and _ - . :", OP_ID_MAX);
    return ok();
}

/* A refusal would say that the request did nothing. So if there is no room for a large result, the answer is
 * that of a wait that ended too soon, and the client fetches the result, which can be refused. */
static Result reply_line(Request *request, const char *op_id, Bytes line) {
    bool large = line.size > CLAIM_FREE / 2 && !text_equal(request->http->method, "GET");
    Result sent = reply_encoded(request, &op_line_shape, line, large);
    if (succeeded(sent) || !large)
        return sent;
    OpRecord unfinished = {
        .id = op_id, .run_id = request_parameter(request, "run"), .status = STATUS_RUNNING, .attempt = 1};
    return reply_encoded(request, &op_line_shape, op_line(request->arena, &unfinished), false);
}

static Result submit_and_reply(Request *request, Submission *submission, int64_t wait_ms) {
    TRY(check_id(submission->id));
    submission->org = request->org;
    submission->run_id = request_parameter(request, "run");
    submission->runner = &request->caller;
    submission->claim = request->claim;
    Submitted submitted;
    TRY(op_submit(request->gateway, request->arena, submission, &submitted));
    if (!submitted.line.data) {
        Awaited awaited = {request->org,     submission->run_id, submitted.op_id, wait_ms,
                           submitted.status, submitted.permit,   request->http};
        TRY(op_await(request->gateway, request->arena, &awaited, &submitted.line));
    }
    return reply_line(request, submitted.op_id, submitted.line);
}

static Result submit(Request *request) {
    const Query *query = request->query;
    Submission submission = {.id = query->id, .live = query->live};
    Result read = request_read(request, &submission.body);
    if (read.reason != REASON_TOO_LARGE)
        TRY(read);
    if (failed(read) || !submission.body.data)
        submission.body = BYTES("");
    submission.refusal = failed(read) ? &read : NULL;
    return submit_and_reply(request, &submission, query->wait_ms);
}

typedef struct {
    const char *id;
    const char *reason;
    const char *message;
    Bytes line;
} Refusal;

static const Shape refusal_shape =
    SHAPE(Refusal, {TEXT_FIELD("id", Refusal, id), .required = true},
          {TEXT_FIELD("reason", Refusal, reason), .required = true},
          {TEXT_FIELD("message", Refusal, message), .required = true},
          {BYTES_FIELD("line", Refusal, line), .max = 64 * KIB, .help = "What the agent wrote."});

static Result record_refusal(Request *request) {
    const Refusal *body = request->body;
    Reason reason = reason_from_name(body->reason);
    if (!reason_is_refusal(reason))
        return fail(REASON_INVALID_REQUEST, "reason: this is not one for which a runner refuses an op");
    Result refusal = fail(reason, "%s", body->message);
    Submission submission = {.id = body->id,
                             .body = body->line.data ? body->line : BYTES(""),
                             .refusal = &refusal,
                             .refused_by_runner = true};
    return submit_and_reply(request, &submission, 0);
}

static EditTarget op_target(const Request *request) {
    return (EditTarget){request->org, request_parameter(request, "run"), request_parameter(request, "op")};
}

/* A revocation of the holder ends the run and withholds the result. Anyone else is checked after the wait. */
static Result reply_awaited(Request *request, int64_t wait_ms, bool holder) {
    EditTarget target = op_target(request);
    Bytes line;
    TRY(op_await(request->gateway, request->arena,
                 &(Awaited){target.org, target.run_id, target.op_id, wait_ms, .http = request->http}, &line));
    if (!holder)
        TRY(request_recheck(request));
    return reply_line(request, target.op_id, line);
}

static Result fetch(Request *request) {
    Run run;
    TRY(request_run(request, request_parameter(request, "run"), &run));
    return reply_awaited(request, ((const Query *)request->query)->wait_ms,
                         text_equal(run.runner_id, request->caller.name));
}

static const Shape listed_shape = DOCUMENT_AFTER(&op_summary_shape, "ListedOp", MAY_HAVE(TEXT, "sentence"));
/* With its stored request, and the members of its stored line. */
static const Shape inspected_shape = DOCUMENT_AFTER(
    &op_summary_shape, "InspectedOp", MAY_HAVE(BOOL, "withheld"), MAY_HAVE(JSON, "request"),
    MAY_HAVE(OBJECTS, "artifacts", .shape = &artifact_reference_shape), MAY_HAVE(BOOL, "erased"),
    MAY_HAVE(TEXT, "eventType"), MAY_HAVE(TEXT, "message"), MAY_HAVE(TEXT, "warning"),
    MAY_HAVE(JSON, "result"), MAY_HAVE(OBJECT, "evidence", .shape = SCHEMA_FILE("Evidence")),
    MAY_HAVE(OBJECT, "readable", .shape = &readable_shape));

/* What could not be decoded is shown as the text that it was. */
static Json *stored_json(Arena *arena, Bytes stored) {
    Json *json = NULL;
    return stored.data && succeeded(json_parse_shallow(arena, stored, 1, &json))
               ? json
               : json_new_bytes(arena, stored);
}

typedef struct {
    Arena *arena;
    const OpRecord *op;
    Json *shown;
} Showing;

static void show_contents(void *context) {
    const Showing *showing = context;
    Arena *arena = showing->arena;
    json_set(showing->shown, "request", stored_json(arena, showing->op->request));
    const Json *line = stored_json(arena, op_line(arena, showing->op));
    for (size_t i = 0; json_type(line) == JSON_OBJECT && i < line->count; i++)
        json_set(showing->shown, line->items[i].key.data, line->items[i].value);
}

static Result inspect(Request *request) {
    EditTarget target = op_target(request);
    Arena *arena = request->arena;
    Run run;
    OpRecord op;
    TRY(request_run(request, target.run_id, &run));
    TRY(op_get(request->db, arena, target.org, run.id, target.op_id, WITH_REQUEST | WITH_RESULT, &op));
    Json *shown = op_summary(arena, &op);
    if (!request_may_read(request, op.sensitive)) {
        json_set_bool(shown, "withheld", true);
        return reply_json(request, 200, shown);
    }
    TRY(request_begin_read(request, &run, op.sensitive, (Event){"capability.viewed", .op_id = op.id}));
    size_t size = op.request.size + op.result.size;
    /* What was loaded may wait for a thread only if it is counted. */
    TRY(claim_admit(request->claim, claim_size(request->claim) + 2 * size, 0));
    claim_work(request->claim, size, show_contents, &(Showing){arena, &op, shown});
    Json *readable = NULL, *artifacts = NULL;
    if (((const Query *)request->query)->readable)
        TRY(op_readable(request, arena, &run, &op, &readable));
    json_set(shown, "readable", readable);
    if (json_get(shown, "artifacts"))
        TRY(json_parse(arena, json_compact(arena, json_get(shown, "artifacts")), &artifacts));
    TRY(artifacts_add_versions(request, run.id, artifacts));
    json_set(shown, "artifacts", artifacts);
    return reply_json(request, 200, shown);
}

static Result stop_op(RunEdit *edit, const Request *request) {
    TRY(run_check_held(edit, &request->caller));
    const OpRecord *op;
    TRY(edit_require_op(edit, request_parameter(request, "op"), &op));
    return op_stop(edit, op, REASON_CANCELLED, caller_actor(&request->caller));
}

static Result cancel(Request *request) {
    EditLoop loop = {request->gateway, request->arena, op_target(request)};
    while (edit_begin(&loop))
        edit_commit(&loop, stop_op(loop.edit, request));
    TRY(loop.result);
    return reply_awaited(request, CANCEL_WAIT_MS, true);
}

static Result ops_in(Request *request, ListPage *page) {
    const Query *query = request->query;
    Arena *arena = page->arena;
    OpFilter filter = {.limit = page->wanted,
                       .open_only = query->open,
                       .without_upkeep = query->without_upkeep,
                       .ending = query->ending ? ending_trouble_names[query->ending] : NULL,
                       .request_max = query->sentences ? TOLD_WITH_PAGE_MAX : 0};
    Run run;
    OpRecords ops;
    TRY(request_run(request, request_parameter(request, "run"), &run));
    TRY(cursor_number(page->cursor, &filter.after));
    TRY(claim_more(request->claim, (size_t)(filter.limit * filter.request_max)));
    TRY(ops_list(request->db, arena, page->org, run.id, filter, &ops));
    for (const OpRecord *op = ops.items; op < ops.items + ops.count; op++)
        page_add(page, op_summary(arena, op), (RowPlace){.cursor = number_cursor(arena, op->number)});
    return query->sentences ? ops_add_sentences(request, &run, ops, page->rows) : ok();
}

typedef struct {
    LiveChunks chunks;
    bool done;
} Output;

static const Shape chunk_shape = REPLY("Chunk", LiveChunk, ALWAYS(INT, "sequence", LiveChunk, sequence),
                                       ALWAYS(CHOICE, "stream", LiveChunk, stream, NAMES("stdout", "stderr")),
                                       ALWAYS(BYTES, "text", LiveChunk, text));
static const Shape output_shape = REPLY(NULL, Output, ALWAYS(OBJECTS, "chunks", Output, chunks, &chunk_shape),
                                        ALWAYS(BOOL, "done", Output, done));

static Result output(Request *request) {
    const Query *query = request->query;
    EditTarget target = op_target(request);
    Run run;
    TRY(request_run(request, target.run_id, &run));
    int64_t deadline = monotonic_ms() + query->wait_ms;
    AUTO_HINT HintWatch *watch =
        hint_watch(request->db, op_topic(request->arena, target.org, run.id, target.op_id));
    for (;;) {
        AUTO_ARENA Arena *arena = arena_new();
        OpRecord op;
        LiveChunks chunks;
        /* The status first: whatever an op that has ended printed is stored by then. */
        TRY(op_get(request->db, arena, target.org, run.id, target.op_id, 0, &op));
        TRY(live_output_read(request->db, arena, target.org, run.id, op.id, query->after, &chunks));
        int64_t left_ms = deadline - monotonic_ms();
        bool final = op_status_final(op.status);
        if (chunks.count > 0)
            TRY(request_recheck(request));
        if (chunks.count > 0 && request->caller.kind == CALLER_PERSON) {
            /* Again, since a running op can turn sensitive and then print what made it so. */
            TRY(op_get(request->db, arena, target.org, run.id, target.op_id, 0, &op));
            TRY(request_begin_read(request, &run, op.sensitive,
                                   (Event){"capability.viewed", .op_id = op.id}));
        }
        if (chunks.count > 0 || final || left_ms <= 0 || http_client_gone(request->http) ||
            loop_stopping(request->gateway->loop))
            return reply_shape(request, 200, &output_shape, &(Output){chunks, final && chunks.count == 0});
        hint_wait(watch, left_ms < SECOND_MS ? left_ms : SECOND_MS);
    }
}

/* Ops that ended as outcome_unknown, and what a person found had really happened. */

static const char *const outcome_names[] = {"", "happened", "did_not_happen", NULL};

typedef struct {
    unsigned outcome;
    const char *comment;
} Resolution;

static const Shape resolution_shape =
    SHAPE(Resolution, {ENUM_FIELD("outcome", Resolution, outcome, outcome_names), .required = true},
          {TEXT_FIELD("comment", Resolution, comment), .max = 4096});

static Result resolve_op(RunEdit *edit, const Request *request, const OpRecord **resolved) {
    const Resolution *resolution = request->body;
    const char *outcome = outcome_names[resolution->outcome];
    TRY(edit_require_op(edit, request_parameter(request, "op"), resolved));
    const OpRecord *op = *resolved;
    if (op_state(op) == STATE_RESOLVED)
        return text_equal(op->resolution, outcome)
                   ? ok()
                   : fail(REASON_ALREADY_DECIDED, "%s has resolved op %s as %s.", op->resolved_by, op->id,
                          op->resolution);
    if (op_state(op) != STATE_UNKNOWN)
        return fail(REASON_CONFLICT, "Op %s is %s; only an outcome_unknown needs resolving.", op->id,
                    op_status_names[op->status]);
    Json *details = op_details(edit, op);
    json_set_text(details, "outcome", outcome);
    Event event = op_event(edit, op, "admin.op.resolved");
    event.actor = caller_actor(&request->caller);
    event.details = details;
    return op_apply(edit, op,
                    &(OpChange){INPUT_RESOLVED, .resolution = outcome, .comment = resolution->comment,
                                .actor = &event.actor, .event = &event});
}

static Result resolve(Request *request) {
    const OpRecord *op = NULL;
    EditLoop loop = {request->gateway, request->arena, op_target(request)};
    while (edit_begin(&loop))
        edit_commit(&loop, resolve_op(loop.edit, request, &op));
    TRY(loop.result);
    return reply_json(request, 200, op_summary(request->arena, op));
}

static const Shape unresolved_shape =
    DOCUMENT_AFTER(&op_summary_shape, "UnresolvedOp", HAS(TEXT, "org"),
                   MAY_HAVE(OBJECT, "auditKeys", .shape = &any_object_shape));

/* A page's key is "RUN/OP". The audit keys are what a person looks up at the vendor. */
static Result unresolved_in(Request *request, ListPage *page) {
    Arena *arena = page->arena;
    Bytes op_id = bytes_of(page->key ? page->key : ""), run_id = BYTES("");
    bytes_split(&op_id, '/', &run_id);
    OpRecord after = {.run_id = text_from(arena, run_id),
                      .id = op_id.data ? op_id.data : "",
                      .ended_at = page->key ? page->time : 0};
    OpRecords ops;
    TRY(ops_unresolved(request->db, arena, page->org, &after, page->wanted, &ops));
    for (const OpRecord *op = ops.items; op < ops.items + ops.count; op++) {
        AUTO_ARENA Arena *scratch = arena_new();
        OpHistory history;
        TRY(op_history(request->db, scratch, page->org, op->run_id, op->id, 0, &history));
        const Json *keys = json_get(op_story(scratch, history.events, op->id), "auditKeys");
        Json *row = op_summary(arena, op);
        json_set_text(row, "org", page->org);
        json_set(row, "auditKeys", keys ? json_clone(arena, keys) : NULL);
        const char *cursor = text_format(arena, "%s/%ld/%s/%s", page->org, op->ended_at, op->run_id, op->id);
        page_add(page, row, (RowPlace){.cursor = cursor});
    }
    return ok();
}

const Route ops_routes[] = {
    {ON_MACHINE("POST", "/v1/runs/{run}/ops"), .allowed = ALLOW_RUNNER, .checks_revocation = true,
     .query = &submit_query, .handler = submit, .reads = SCHEMA_FILE("Op"), .reply = &op_line_shape,
     .summary = "Submit an op."},
    {ON_MACHINE("POST", "/v1/runs/{run}/refusals"), .allowed = ALLOW_RUNNER, .checks_revocation = true,
     .body = &refusal_shape, .handler = record_refusal, .reply = &op_line_shape,
     .summary = "Record an op that the runner refused."},
    {ON_MACHINE("GET", "/v1/runs/{run}/ops/{op}"), .allowed = ALLOW_RUNNER, .query = &wait_query,
     .handler = fetch, .reply = &op_line_shape, .summary = "Wait for an op's result."},
    {ON_PEOPLE("GET", "/v1/runs/{run}/ops/{op}"), .allowed = ALLOW_READERS, .query = &inspect_query,
     .handler = inspect, .reply = &inspected_shape, .summary = "Show an op, with its request and result."},
    {ON_MACHINE("POST", "/v1/runs/{run}/ops/{op}/cancel"), .allowed = ALLOW_RUNNER, .handler = cancel,
     .stops_work = true, .reply = &op_line_shape, .summary = "Cancel an op."},
    {ON_BOTH("GET", "/v1/runs/{run}/ops"), .allowed = ALLOW_RUNNER | ALLOW_READERS, .query = &list_query,
     .list = ops_in, .order = PAGE_ASCENDING, .reply = PAGE_OF("ops", &listed_shape),
     .summary = "List a run's ops, oldest first."},
    {ON_BOTH("GET", "/v1/runs/{run}/ops/{op}/output"), .allowed = ALLOW_CONTENT_READERS,
     .query = &output_query, .handler = output, .reply = &output_shape,
     .summary = "Follow a running program's output."},
    {ON_PEOPLE("GET", "/v1/unresolved-ops"), .allowed = ALLOW_READERS, .scope = MANY_ORGS,
     .query = &page_query_shape, .list = unresolved_in, .order = PAGE_BY_ORG,
     .reply = PAGE_OF("ops", &unresolved_shape), .summary = "List ops whose outcome nobody knows yet."},
    {ON_PEOPLE("POST", "/v1/runs/{run}/ops/{op}/resolve"), .allowed = ALLOW_OPS | ALLOW_EXPERT,
     .body = &resolution_shape, .handler = resolve, .reply = &listed_shape,
     .summary = "Record how an outcome_unknown really ended."},
    {0},
};
