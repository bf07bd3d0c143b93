/* Decisions for a policy's author: dry runs, and what recorded ops were decided on. */
#include "gateway/frame/claims.h"
#include "gateway/frame/paging.h"
#include "gateway/ops/access.h"
#include "gateway/ops/decide.h"
#include "gateway/ops/facts.h"
#include "gateway/ops/steps.h"

typedef struct {
    Json *op;
    Json *args;
    const char *unused;
    const char *run_id;
    const char *specialist;
    Texts run_labels;
    unsigned redaction_level;
    bool explain;
} Question;

static const Shape question_shape = SHAPE(
    Question, {JSON_FIELD("op", Question, op), .required = true, .help = "The op's name."},
    {JSON_FIELD("args", Question, args), .help = "Its arguments."},
    {TEXT_FIELD("id", Question, unused), .help = "Ignored, so that an agent's line can be sent as it is."},
    {TEXT_FIELD("correlationId", Question, unused), .help = "Ignored."},
    {TEXT_FIELD("createdAt", Question, unused), .help = "Ignored."},
    {TEXT_FIELD("runId", Question, run_id), .max = OP_ID_MAX,
     .help = "Decide it in this run as it stands, not in a new one."},
    {TEXT_FIELD("specialist", Question, specialist), .max = OP_ID_MAX,
     .help = "Whose newest policy decides in a new run."},
    {TEXTS_FIELD("runLabels", Question, run_labels), .max = 256,
     .help = "Labels to suppose besides the run's."},
    {ENUM_FIELD("redactionLevel", Question, redaction_level, redaction_level_names),
     .help = "Suppose that it reads this."},
    {BOOL_FIELD("explain", Question, explain), .help = "Also say what each rule made of it."});

static Result answer(Request *request, const Publication *publication, const Run *run, const Op *op) {
    const Question *question = request->body;
    Arena *arena = request->arena;
    Subject subject;
    Facts facts;
    TRY(subject_prepare(request->gateway, arena, request->org, question->run_id, publication, op, &subject));
    TRY(subject_parse_body(&subject, arena, request->claim));
    Run fresh = {0};
    if (!run)
        TRY(manifest_run_mode(&publication->manifest, NULL, &fresh.mode));
    AUTO_TX Tx *tx = request_tx(request);
    TRY(facts_gather(tx,
                     &(FactsQuery){.subject = &subject,
                                   .policy = publication->policy,
                                   .run = run ? run : &fresh,
                                   .sensitive = question->redaction_level > 0,
                                   .labels = question->run_labels},
                     &facts));
    Decision decision = subject_decide(arena, &subject, publication->policy, &facts);
    Result taken =
        decision.effect == EFFECT_DENY ? ok() : step_foresee(arena, run ? run : &fresh, subject.op);
    if (failed(taken))
        decision = (Decision){EFFECT_DENY, NULL, decision.policy_hash, taken.reason, taken.message};
    if (run)
        TRY(caps_apply(tx, run, &decision));
    Json *reply = decision_encode(arena, &decision);
    if (question->explain)
        json_set(reply, "rules", policy_explain(arena, publication->policy, &facts));
    return reply_json(request, 200, reply);
}

static Result dry_run(Request *request) {
    const Question *question = request->body;
    const Publication *publication = NULL;
    Run run;
    if (question->run_id) {
        TRY(request_run(request, question->run_id, &run));
        TRY(publication_get(request->gateway, request->arena, request->org, run.manifest_hash, &publication));
    } else {
        TRY(request_publication(request, question->specialist ? question->specialist : DEFAULT_SPECIALIST,
                                &publication));
    }
    Json *line = json_new_object(request->arena);
    json_set(line, "op", question->op);
    json_set(line, "args", question->args);
    Op op;
    Result decoded = op_decode_within(request->arena, line, &request->gateway->limits, &op);
    if (succeeded(decoded))
        return answer(request, publication, question->run_id ? &run : NULL, &op);
    Decision denial = {EFFECT_DENY, NULL, policy_hash(publication->policy), decoded.reason, decoded.message};
    return reply_json(request, 200, decision_encode(request->arena, &denial));
}

typedef struct {
    PageQuery page;
    const char *op_id;
    bool paths;
} Listing;

static const Shape listing_shape =
    SHAPE(Listing, PAGE_FIELDS,
          {TEXT_FIELD("opId", Listing, op_id), .max = OP_ID_MAX, .help = "Only the op with this id."},
          {BOOL_FIELD("paths", Listing, paths), .help = "List the files that each program could read."});

typedef struct {
    OpRecord op;
    SandboxMode mode;
    Reason reason;
    bool readable;
    const Json *request;
    Facts facts;
    Bytes referenced;
    bool step;
    Json *programs;
    bool agent, own_tools;
} Recorded;

static const Shape recorded_shape = REPLY(
    "RecordedDecision", Recorded, ALWAYS(TEXT, "runId", OpRecord, run_id), ALWAYS(TEXT, "opId", OpRecord, id),
    ALWAYS(TIME, "time", OpRecord, created_at), ALWAYS(TEXT, "decision", OpRecord, decision),
    IF_SET(TEXT, "ruleId", OpRecord, rule_id), IF_SET(REASON, "reason", Recorded, reason),
    ALWAYS(ENUM, "sandboxMode", Recorded, mode, sandbox_mode_names),
    ALWAYS(TEXTS, "runLabels", OpRecord, run_labels), ALWAYS(TEXTS, "clearedRules", OpRecord, cleared_rules),
    ALWAYS(EITHER, "redactionLevel", OpRecord, reads_sensitive, redaction_level_names),
    WHEN(readable, TREE, "request", Recorded, request, &any_object_shape),
    WHEN(readable, TEXTS, "readPaths", Recorded, facts.read_paths),
    IF_SET(TEXTS, "sentPaths", Recorded, facts.sent_paths),
    IF_SET(TEXTS, "savedPaths", Recorded, facts.saved_paths),
    WHEN(readable, TEXT, "resolvedPath", Recorded, facts.resolved_path),
    WHEN(readable, INT, "contentRefSize", Recorded, facts.content_ref_size),
    WHEN(readable, BYTES, "referencedRequest", Recorded, referenced),
    WHEN(step, ENUM, "sessionNetwork", Recorded, op.session_network, network_mode_names),
    IF_SET(BOOL, "agent", Recorded, agent), IF_SET(BOOL, "ownTools", Recorded, own_tools),
    WHEN(step, TREES, "sessionPrograms", Recorded, programs, &any_object_shape));

/* As an op that can be decoded again. */
static void add_program(Json *programs, const Op *program) {
    if (!program)
        return;
    Json *line = json_append_object(programs);
    json_set_text(line, "id", program->id);
    json_set_text(line, "op", op_names[program->kind]);
    json_set(line, "args", program->args);
}

static Result add_request(Request *request, Arena *arena, const Run *run, Recorded *row) {
    const OpRecord *record = &row->op;
    const Publication *publication = NULL;
    Subject subject;
    Op op;
    if (!record->request.data || !request_may_read(request, record->sensitive))
        return ok();
    Result parsed = op_parse_claimed(request->claim, arena, record->request, &op);
    if (failed(parsed))
        return failure_is_crowding(parsed) ? parsed : ok();
    TRY(request_begin_read(request, run, record->sensitive,
                           (Event){"capability.viewed", .op_id = record->id}));
    TRY(publication_get(request->gateway, arena, request->org, run->manifest_hash, &publication));
    TRY(subject_prepare(request->gateway, arena, request->org, run->id, publication, &op, &subject));
    AUTO_TX Tx *tx = tx_begin(request->db, arena, request->org);
    Facts facts;
    TRY(facts_gather(
        tx,
        &(FactsQuery){.subject = &subject,
                      .run = run,
                      .op = record,
                      .moment = FACTS_AS_DECIDED,
                      .paths = ((const Listing *)request->query)->paths ? PATHS_ALL : PATHS_NONE},
        &facts));
    row->readable = true;
    row->request = json_new_encoded(arena, record->request);
    row->facts = facts;
    row->referenced = subject.referenced_request;
    row->step = record->session_opened > 0 && !subject.op->server && op.step != STEP_CLOSE;
    row->agent = facts.op->agent != NULL;
    row->own_tools = row->agent && facts.op->agent->own_tools;
    row->programs = json_new_array(arena);
    add_program(row->programs, facts.programs.recipient);
    for (size_t i = 0; i < facts.programs.bystanders.count; i++)
        add_program(row->programs, facts.programs.bystanders.items[i]);
    return ok();
}

static Result add_recorded(Request *request, const Run *run, const char *op_id, ListPage *page,
                           size_t *page_bytes) {
    AUTO_ARENA Arena *arena = arena_new();
    Recorded row = {.mode = run->mode};
    TRY(op_get(request->db, arena, request->org, run->id, op_id, WITH_REQUEST, &row.op));
    if (!row.op.decision)
        return fail(REASON_NOT_FOUND, "Step %s has no decision: its turn in its session has not come.",
                    op_id);
    row.reason = text_equal(row.op.decision, "deny") ? row.op.reason : REASON_OK;
    size_t held = claim_size(request->claim);
    TRY(add_request(request, arena, run, &row));
    Bytes written = shape_write(request->arena, &recorded_shape, &row);
    claim_set(request->claim, held + written.size);
    *page_bytes += written.size;
    page_add(page, json_new_encoded(request->arena, written),
             (RowPlace){.cursor = number_cursor(request->arena, row.op.number)});
    return ok();
}

/* A row may be large, and reading it may be recorded, so none is made that the page would not hold. */
static Result recorded_in(Request *request, ListPage *page) {
    const Listing *listing = request->query;
    size_t page_bytes = 0;
    Run run;
    TRY(request_run(request, request_parameter(request, "run"), &run));
    if (listing->op_id)
        return add_recorded(request, &run, listing->op_id, page, &page_bytes);
    OpFilter filter = {.limit = page->wanted, .decided_only = true};
    OpRecords ops = {0};
    TRY(cursor_number(page->cursor, &filter.after));
    TRY(ops_list(request->db, page->arena, page->org, run.id, filter, &ops));
    while (page->rows->count < ops.count && (int64_t)page->rows->count < listing->page.limit &&
           page_bytes < (size_t)(4 * MIB))
        TRY(add_recorded(request, &run, ops.items[page->rows->count].id, page, &page_bytes));
    page->cut_short = page->rows->count < ops.count;
    return ok();
}

const Route decisions_routes[] = {
    {ON_PEOPLE("POST", "/v1/decisions"), .allowed = ALLOW_READERS, .body = &question_shape,
     .handler = dry_run, .reply = &decision_shape,
     .summary = "Say how an op would be decided. Nothing runs, and nothing is recorded."},
    {ON_PEOPLE("GET", "/v1/runs/{run}/decisions"), .allowed = ALLOW_EXPERT | ALLOW_AUDITOR,
     .query = &listing_shape, .list = recorded_in, .order = PAGE_ASCENDING,
     .reply = PAGE_OF("decisions", &recorded_shape),
     .summary = "List a run's decisions, with all that each was made on."},
    {0},
};
