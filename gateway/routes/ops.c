#include "gateway/auth/admission.h"
#include "gateway/frame/claims.h"
#include "gateway/frame/paging.h"
#include "gateway/ops/access.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/lifetime.h"
#include "gateway/ops/record.h"
#include "gateway/ops/submit.h"
#include "gateway/ops/telling.h"
#include "gateway/ops/views.h"
#include "lib/base/clock.h"
#include "lib/ledger/ending.h"
#include "lib/store/hints.h"
#include "lib/store/live_output.h"

#define WAIT_FIELD \
    { INT_FIELD("waitMs", Query, wait_ms), .max = 5 * MINUTE_MS, .fallback = 30 * SECOND_MS }
#define CANCEL_WAIT_MS (10 * SECOND_MS)

typedef struct {
    const char *id;
    int64_t wait_ms;
    bool live;
    int64_t after;
    bool open;
    bool sentences;
    bool readable;
    EndingKind ending;
    const char *cursor;
    int64_t limit;
} Query;

static const Shape submit_query = {
    sizeof(Query),
    (const Field[]){
        {TEXT_FIELD("id", Query, id), .help = "The op's id, if its body has none."},
        WAIT_FIELD,
        {BOOL_FIELD("live", Query, live), .help = "Pass on a program's output at once, even if it is brief."},
        {0}}};
static const Shape wait_query = {sizeof(Query), (const Field[]){WAIT_FIELD, {0}}};
static const Shape output_query = {sizeof(Query),
                                   (const Field[]){WAIT_FIELD, {INT_FIELD("after", Query, after)}, {0}}};
static const Shape inspect_query = {
    sizeof(Query),
    (const Field[]){
        {BOOL_FIELD("readable", Query, readable), .help = "Add the request as a person reads it."}, {0}}};
static const Shape list_query = {
    sizeof(Query),
    (const Field[]){
        {BOOL_FIELD("open", Query, open), .help = "Only ops that have no final status."},
        {ENUM_FIELD("ending", Query, ending, ending_trouble_names), .help = "Only ops that ended so."},
        {BOOL_FIELD("sentences", Query, sentences),
         .help = "Say what each op asked for, to a role that may read it."},
        {TEXT_FIELD("cursor", Query, cursor)},
        LIMIT_FIELD(Query),
        {0}}};

static Result check_id(const char *id) {
    if (id && !op_id_valid(id))
        return fail(REASON_INVALID_REQUEST, "id: use 1 to %d letters, digits and _ - . :", OP_ID_MAX);
    return ok();
}

/* A refusal would say that the request did nothing. So if there is no room for a large result, the answer is
 * that of a wait that ended too soon, and the client fetches the result, which can be refused. */
static Result reply_line(Request *request, const char *op_id, Bytes line) {
    if (line.size <= CLAIM_FREE / 2 || text_equal(request->http->method, "GET"))
        return reply_encoded(request, 200, line);
    if (succeeded(reply_if_room(request, 200, line)))
        return ok();
    OpRecord unfinished = {
        .id = op_id, .run_id = request_parameter(request, "run"), .status = STATUS_RUNNING, .attempt = 1};
    return reply_encoded(request, 200, op_line(request->arena, &unfinished));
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

static const Field refusal_fields[] = {
    {TEXT_FIELD("id", Refusal, id), .required = true},
    {TEXT_FIELD("reason", Refusal, reason), .required = true},
    {TEXT_FIELD("message", Refusal, message), .required = true},
    {BYTES_FIELD("line", Refusal, line), .max = 64 * KIB, .help = "What the agent wrote."},
    {0},
};
static const Shape refusal_shape = {sizeof(Refusal), refusal_fields};

static Result record_refusal(Request *request) {
    const Refusal *body = request->body;
    Reason reason = reason_from_name(body->reason);
    const char *event = reason > REASON_OK ? reason_event(reason) : "";
    if (!text_ends_with(event, ".denied") || text_starts_with(event, "approval."))
        return fail(REASON_INVALID_REQUEST, "reason: this is not one for which a runner refuses an op");
    Result refusal = fail(reason, "%s", body->message);
    Submission submission = {.id = body->id,
                             .body = body->line.data ? body->line : BYTES(""),
                             .refusal = &refusal,
                             .refused_by_runner = true};
    return submit_and_reply(request, &submission, 0);
}

/* A revocation of the holder ends the run and withholds the result. Anyone else is checked after the wait. */
static Result reply_awaited(Request *request, int64_t wait_ms, bool holder) {
    EditTarget target = request_target(request);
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
    EditTarget target = request_target(request);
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

static Result stop_op(RunEdit *edit, void *context) {
    const Request *request = context;
    TRY(run_check_held(edit, &request->caller));
    OpRecord *op;
    TRY(edit_require_op(edit, request_parameter(request, "op"), &op));
    op_stop(edit, op, REASON_CANCELLED, caller_actor(&request->caller));
    return ok();
}

static Result cancel(Request *request) {
    TRY(run_edit(request->gateway, request->arena, request_target(request), stop_op, request));
    return reply_awaited(request, CANCEL_WAIT_MS, true);
}

static Result ops_in(Request *request, const char *org, ListPage *page, Json *rows) {
    const Query *query = request->query;
    Arena *arena = rows->arena;
    OpFilter filter = {.limit = page->wanted,
                       .open_only = query->open,
                       .ending = query->ending ? ending_trouble_names[query->ending] : NULL,
                       .request_max = query->sentences ? TOLD_WITH_PAGE_MAX : 0};
    Run run;
    OpRecords ops;
    TRY(request_run(request, request_parameter(request, "run"), &run));
    TRY(cursor_number(page->cursor, &filter.after));
    TRY(claim_more(request->claim, (size_t)(filter.limit * filter.request_max)));
    TRY(ops_list(request->db, arena, org, run.id, filter, &ops));
    for (const OpRecord *op = ops.items; op < ops.items + ops.count; op++)
        page_add(page, rows, op_summary(arena, op), (RowPlace){.cursor = number_cursor(arena, op->number)});
    return query->sentences ? ops_add_sentences(request, &run, ops, rows) : ok();
}

static Result list(Request *request) {
    const Query *query = request->query;
    return reply_paged(request, &(Pager){"ops", ops_in, PAGE_ASCENDING, query->cursor, query->limit});
}

static Result reply_chunks(Request *request, LiveChunks chunks, bool done) {
    Json *reply = json_new_object(request->arena), *rows = json_set_array(reply, "chunks");
    for (size_t i = 0; i < chunks.count; i++) {
        Json *row = json_append_object(rows);
        json_set_int(row, "sequence", chunks.items[i].sequence);
        json_set_text(row, "stream", chunks.items[i].stream);
        json_set_bytes(row, "text", chunks.items[i].text);
    }
    json_set_bool(reply, "done", done);
    return reply_json(request, 200, reply);
}

static Result output(Request *request) {
    const Query *query = request->query;
    EditTarget target = request_target(request);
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
            return reply_chunks(request, chunks, final && chunks.count == 0);
        hint_wait(watch, left_ms < SECOND_MS ? left_ms : SECOND_MS);
    }
}

const Route ops_routes[] = {
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/ops", ALLOW_RUNNER, submit, "Submit an op.",
     .query = &submit_query, .checks_revocation = true},
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/refusals", ALLOW_RUNNER, record_refusal,
     "Record an op that the runner refused.", .body = &refusal_shape, .checks_revocation = true},
    {MACHINE_LISTENER, "GET", "/v1/runs/{run}/ops/{op}", ALLOW_RUNNER, fetch, "Wait for an op's result.",
     .query = &wait_query},
    {PEOPLE_LISTENER, "GET", "/v1/runs/{run}/ops/{op}", ALLOW_READERS, inspect,
     "Show an op, with its request and result.", .query = &inspect_query},
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/ops/{op}/cancel", ALLOW_RUNNER, cancel, "Cancel an op."},
    {BOTH_LISTENERS, "GET", "/v1/runs/{run}/ops", ALLOW_RUNNER | ALLOW_READERS, list,
     "List a run's ops, oldest first.", .query = &list_query},
    {BOTH_LISTENERS, "GET", "/v1/runs/{run}/ops/{op}/output", ALLOW_CONTENT_READERS, output,
     "Follow a running program's output.", .query = &output_query},
    {0},
};
