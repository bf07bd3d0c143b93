/* Decisions for a policy's author: dry runs, and what recorded ops were decided on. */
#include "gateway/frame/claims.h"
#include "gateway/frame/paging.h"
#include "gateway/ops/access.h"
#include "gateway/ops/facts.h"
#include "lib/store/rule_matches.h"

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

static const Field question_fields[] = {
    {JSON_FIELD("op", Question, op), .required = true, .help = "The op's name."},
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
    {BOOL_FIELD("explain", Question, explain), .help = "Also say what each rule made of it."},
    {0},
};
static const Shape question_shape = {.size = sizeof(Question), .fields = question_fields};

static Result apply_caps(Tx *tx, const Run *run, Decision *decision) {
    for (size_t i = 0; i < decision->caps.count; i++) {
        const RuleCap *cap = &decision->caps.items[i];
        RuleMatches matches;
        TRY(rule_matches_read(tx, run, cap->rule_id, cap->per_minute > 0, &matches));
        decision_apply_cap(tx_arena(tx), decision, cap, matches.in_run, matches.in_last_minute);
    }
    return ok();
}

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
    if (run)
        TRY(apply_caps(tx, run, &decision));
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
    const char *cursor;
    int64_t limit;
    const char *op_id;
    bool paths;
} Listing;

static const Field listing_fields[] = {
    {TEXT_FIELD("cursor", Listing, cursor), .help = "The nextCursor of the page before."},
    LIMIT_FIELD(Listing),
    {TEXT_FIELD("opId", Listing, op_id), .max = OP_ID_MAX, .help = "Only the op with this id."},
    {BOOL_FIELD("paths", Listing, paths), .help = "List the files that each program could read."},
    {0},
};
static const Shape listing_shape = {.size = sizeof(Listing), .fields = listing_fields};

static Result add_request(Request *request, const Run *run, const OpRecord *record, Json *row) {
    Arena *arena = row->arena;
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
    json_set(row, "request", json_new_encoded(arena, record->request));
    json_set(row, "readPaths", json_new_texts(arena, facts.read_paths));
    json_set_text(row, "resolvedPath", facts.resolved_path);
    json_set_int(row, "contentRefSize", facts.content_ref_size);
    json_set_bytes(row, "referencedRequest", subject.referenced_request);
    return ok();
}

static Result add_recorded(Request *request, const Run *run, const char *op_id, ListPage *page, Json *rows,
                           size_t *page_bytes) {
    AUTO_ARENA Arena *arena = arena_new();
    OpRecord record;
    TRY(op_get(request->db, arena, request->org, run->id, op_id, WITH_REQUEST, &record));
    Json *row = json_new_object(arena);
    json_set_text(row, "runId", run->id);
    json_set_text(row, "opId", record.id);
    json_set_time(row, "time", record.created_at);
    json_set_text(row, "decision", record.decision);
    json_set_text(row, "ruleId", record.rule_id);
    json_set_text(row, "reason", text_equal(record.decision, "deny") ? reason_name(record.reason) : NULL);
    json_set_text(row, "sandboxMode", sandbox_mode_names[run->mode]);
    json_set(row, "runLabels", json_new_texts(arena, record.run_labels));
    json_set(row, "clearedRules", json_new_texts(arena, record.cleared_rules));
    json_set_text(row, "redactionLevel", redaction_level_names[record.reads_sensitive]);
    size_t held = claim_size(request->claim);
    TRY(add_request(request, run, &record, row));
    Bytes written = json_compact(request->arena, row);
    claim_set(request->claim, held + written.size);
    *page_bytes += written.size;
    page_add(page, rows, json_new_encoded(request->arena, written),
             (RowPlace){.cursor = number_cursor(request->arena, record.number)});
    return ok();
}

/* A row may be large, and reading it may be recorded, so none is made that the page would not hold. */
static Result recorded_in(Request *request, const char *org, ListPage *page, Json *rows) {
    const Listing *listing = request->query;
    size_t page_bytes = 0;
    Run run;
    TRY(request_run(request, request_parameter(request, "run"), &run));
    if (listing->op_id)
        return add_recorded(request, &run, listing->op_id, page, rows, &page_bytes);
    OpFilter filter = {.limit = page->wanted};
    OpRecords ops = {0};
    TRY(cursor_number(page->cursor, &filter.after));
    TRY(ops_list(request->db, rows->arena, org, run.id, filter, &ops));
    while (rows->count < ops.count && (int64_t)rows->count < listing->limit && page_bytes < (size_t)(4 * MIB))
        TRY(add_recorded(request, &run, ops.items[rows->count].id, page, rows, &page_bytes));
    page->cut_short = rows->count < ops.count;
    return ok();
}

static Result list_recorded(Request *request) {
    const Listing *listing = request->query;
    return reply_paged(request,
                       &(Pager){"decisions", recorded_in, PAGE_ASCENDING, listing->cursor, listing->limit});
}

const Route decisions_routes[] = {
    {PEOPLE_LISTENER, "POST", "/v1/decisions", ALLOW_READERS, dry_run,
     "Say how an op would be decided. Nothing runs, and nothing is recorded.", .body = &question_shape},
    {PEOPLE_LISTENER, "GET", "/v1/runs/{run}/decisions", ALLOW_EXPERT | ALLOW_AUDITOR, list_recorded,
     "List a run's decisions, with all that each was made on.", .query = &listing_shape},
    {0},
};
