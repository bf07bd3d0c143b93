/* The approvals inbox. Every route covers all of a person's orgs unless ?org= names one. */
#include "gateway/approvals/approvals.h"
#include "gateway/auth/admission.h"
#include "gateway/ops/access.h"

#include "gateway/approvals/telling.h"
#include "gateway/frame/paging.h"
#include "lib/store/blobs.h"
#include "lib/store/events.h"
#include "lib/store/hints.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define COMMENT_MAX (4 * KIB)

static const char *const listed_states[] = {"all",     "pending", "approved", "denied",
                                            "expired", "voided",  NULL};

typedef enum { ORDER_USUAL, ORDER_OLDEST, ORDER_NEWEST } Order;
static const char *const order_names[] = {"", "oldest", "newest", NULL};

typedef struct {
    PageQuery page;
    ApprovalState state;
    Order order;
    const char *search;
    const char *id;
    const char *run_id;
    Hash seen;
    int64_t wait_ms;
} Listing;

static const Shape listing_shape = SHAPE(
    Listing,
    {ENUM_FIELD("state", Listing, state, listed_states), .fallback = APPROVAL_PENDING,
     .help = "Default pending."},
    {ENUM_FIELD("order", Listing, order, order_names),
     .help = "Default oldest for pending ones, else newest."},
    {TEXT_FIELD("search", Listing, search), .max = 200,
     .help = "Words that a row must all hold, in any letter case. A page may then be short and still have a "
             "nextCursor."},
    {TEXT_FIELD("id", Listing, id), .max = OP_ID_MAX, .help = "Only this one, to follow how it stands."},
    {TEXT_FIELD("runId", Listing, run_id), .max = OP_ID_MAX, .help = "Only this run's."},
    {TEXT_FIELD("cursor", Listing, page.cursor), .max = OP_ID_MAX,
     .help = "The nextCursor of the page before."},
    {INT_FIELD("limit", Listing, page.limit), .min = 1, .max = 1000, .fallback = 100, .help = "Default 100."},
    {HASH_FIELD("seen", Listing, seen), .help = "The version of the page that the caller has."},
    {INT_FIELD("waitMs", Listing, wait_ms), .max = MINUTE_MS,
     .help = "How long to wait for the page to differ from that."});

static bool is_newest_first(const Listing *listing) {
    return listing->order ? listing->order == ORDER_NEWEST : listing->state != APPROVAL_PENDING;
}

static Result approvals_in(Request *request, ListPage *page) {
    const Listing *listing = request->query;
    ApprovalFilter filter = {
        listing->state, is_newest_first(listing), listing->id, listing->run_id, page->cursor,
        page->wanted,   LISTED_REQUEST_MAX};
    Approvals found = {0};
    TRY(approvals_list(request->db, page->arena, page->org, &filter, &found));
    for (const Approval *one = found.items; one < found.items + found.count; one++)
        page_add(page, approval_encode(page->arena, one, &request->caller, NULL),
                 (RowPlace){.key = one->id, .cursor = one->id});
    return ok();
}

static void add_values(Buffer *out, const Json *json) {
    if (json_type(json) == JSON_STRING || json_type(json) == JSON_NUMBER)
        buffer_printf(out, "%s\n", json->text.data);
    for (size_t i = 0; i < json_count(json); i++)
        add_values(out, json_at(json, i));
}

static Bytes folded(Arena *arena, const char *text) {
    char *result = (char *)utf8proc_NFKC_Casefold((const uint8_t *)text);
    arena_defer(arena, free, result);
    return bytes_of(result ? result : text);
}

/* It reads the row as the caller would get it, so a search tells nothing that the list would not. */
static bool row_matches(const Json *row, const char *search) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
    Json *searched = json_new_object(arena), *readable = NULL;
    json_set_from(searched, row,
                  TEXTS("id", "org", "runId", "opId", "specialist", "onBehalfOf", "runLabels", "op", "tool",
                        "ruleId", "description"));
    if (json_get(row, "readable") && succeeded(json_parse(arena, json_get(row, "readable")->text, &readable)))
        json_set(searched, "readable", readable);
    add_values(&text, searched);
    Bytes whole = folded(arena, buffer_bytes(&text).data);
    for (Bytes words = folded(arena, search), word; bytes_split(&words, ' ', &word);)
        if (word.size > 0 && !bytes_contains(whole, word))
            return false;
    return true;
}

static const Shape page_shape = DOCUMENT(NULL, HAS(OBJECTS, "approvals", .shape = &approval_shape),
                                         MAY_HAVE(TEXT, "nextCursor"), HAS(HASH, "version"));

/* One read fills a page. A search looks at SEARCHED_MIN rows even for a small page, and leaves the rest to
 * the cursor. */
static Result read_page(Request *request, Arena *arena, Json **page) {
    enum { SEARCHED_MIN = 500, VIEWS_MAX = 32 * MIB };
    const Listing *listing = request->query;
    PageQuery query = listing->page;
    if (listing->search && query.limit < SEARCHED_MIN)
        query.limit = SEARCHED_MIN;
    Json *found = json_new_array(arena), *rows = json_new_array(arena);
    const char *next = NULL;
    TRY(page_read(request, is_newest_first(listing) ? PAGE_DESCENDING : PAGE_ASCENDING, query, found, &next));
    size_t at = 0, full = arena_size(arena) + VIEWS_MAX;
    int64_t turn_began = monotonic_ms();
    for (; at < found->count && rows->count < (size_t)listing->page.limit && arena_size(arena) < full; at++) {
        telling_take_turns(request->gateway, &turn_began);
        Json *row = json_at(found, at);
        TRY(approval_add_readable(request->gateway, row));
        if (!listing->search || row_matches(row, listing->search))
            json_append(rows, row);
    }
    if (at > 0 && at < found->count)
        next = json_get_text(json_at(found, at - 1), "id");
    *page = reply_around(request, rows);
    json_set_text(*page, "nextCursor", next);
    return ok();
}

static Result list_approvals(Request *request) {
    enum { POLL_MS = 3000, CALM_MS = 100 };
    const Listing *listing = request->query;
    Loop *loop = request->gateway->loop;
    int64_t deadline = monotonic_ms() + listing->wait_ms;
    AUTO_HINT HintWatch *watch = hint_watch(request->db, APPROVALS_TOPIC);
    for (;;) {
        AUTO_ARENA Arena *arena = arena_new();
        Json *page = NULL;
        TRY(read_page(request, arena, &page));
        Hash version = hash_of(json_compact(arena, page));
        int64_t left_ms = deadline - monotonic_ms();
        if (!hash_equal(version, listing->seen) || left_ms <= 0 || loop_stopping(loop) ||
            http_client_gone(request->http)) {
            if (listing->wait_ms > 0)
                TRY(request_recheck(request));
            json_set_hash(page, "version", version);
            return reply_json(request, 200, page);
        }
        if (hint_wait(watch, left_ms < POLL_MS ? left_ms : POLL_MS))
            task_sleep(loop, CALM_MS);
    }
}

static Result find_approval(Request *request, const char *id, Approval *approval) {
    for (size_t i = 0; i < request->orgs.count; i++) {
        AUTO_TX Tx *tx = tx_begin(request->db, request->arena, request->orgs.items[i]);
        Result found = approval_find(tx, id, approval);
        if (found.reason != REASON_NOT_FOUND)
            return found;
    }
    return fail(REASON_NOT_FOUND, "there is no approval %s; see `capgate approvals list`", id);
}

static Result record_reading(Request *request, const Approval *approval, Event event) {
    event.run_id = approval->run_id;
    event.op_id = approval->op_id;
    event.actor = (Actor){request->caller.name, role_names[caller_role_in(&request->caller, approval->org)]};
    return events_record(request->db, approval->org, &event);
}

static Result view_approval(Request *request, Approval *approval, ApprovalDetails *details) {
    TRY(find_approval(request, request_parameter(request, "approval"), approval));
    if (approval->sensitive && approval_shows_request(approval, &request->caller))
        TRY(record_reading(request, approval, (Event){"capability.viewed"}));
    return approval_details(request, approval, details);
}

static Result show_approval(Request *request) {
    Approval approval = {0};
    ApprovalDetails details = {0};
    TRY(view_approval(request, &approval, &details));
    return reply_json(request, 200, approval_encode(request->arena, &approval, &request->caller, &details));
}

static Result show_screenshot(Request *request) {
    Approval approval = {0};
    ApprovalDetails details = {0};
    TRY(view_approval(request, &approval, &details));
    if (!hash_present(details.screenshot))
        return fail(REASON_NOT_FOUND, "This approval has no screenshot that your role may see.");
    return reply_blob(request, approval.org, details.screenshot);
}

typedef struct {
    const char *path;
} FileQuery;

static const Shape file_shape = SHAPE(FileQuery, {TEXT_FIELD("path", FileQuery, path), .required = true,
                                                  .help = "That of one of the approval's namedFiles."});

static Result show_named_file(Request *request) {
    const char *path = ((const FileQuery *)request->query)->path;
    Approval approval = {0};
    ApprovalDetails details = {0};
    TRY(view_approval(request, &approval, &details));
    const ApprovalFile *file = NULL;
    for (size_t i = 0; i < details.named_files.count; i++)
        if (text_equal(details.named_files.items[i].path, path))
            file = &details.named_files.items[i];
    if (!file || !file->can_read)
        return fail(REASON_NOT_FOUND, "%s names no file %s that your role may read.", approval.id, path);
    Json *references = json_new_array(request->arena);
    json_append(references, shape_encode(request->arena, &approval_file_shape, file));
    if (file->sensitive)
        TRY(record_reading(request, &approval, (Event){"capability.viewed", .artifacts = references}));
    return reply_blob(request, approval.org, file->blob.hash);
}

typedef enum { CHOICE_UNSET, CHOICE_APPROVE, CHOICE_DENY } Choice;
static const char *const choice_names[] = {"", "approve", "deny", NULL};

typedef struct {
    const char *id;
    const char *org;
    Choice choice;
    const char *comment;
    bool clear;
    Hash request_hash;
} Ballot;

// clang-format off
#define BALLOT_FIELDS \
    {TEXT_FIELD("comment", Ballot, comment), .max = COMMENT_MAX, .help = "The agent receives it."}, \
    {BOOL_FIELD("clear", Ballot, clear), \
     .help = "Also clear the rule for the rest of the run, if it allows that."}, \
    {HASH_FIELD("requestHash", Ballot, request_hash), .help = "Refuse unless this is the request's hash."}
// clang-format on
static const Shape single_shape = SHAPE(Ballot, BALLOT_FIELDS);
static const Shape ballot_shape =
    SHAPE(Ballot, {TEXT_FIELD("id", Ballot, id), .required = true, .max = OP_ID_MAX, .help = "The approval."},
          {TEXT_FIELD("org", Ballot, org), .max = OP_ID_MAX, .help = "Its org, which saves a search."},
          {ENUM_FIELD("decision", Ballot, choice, choice_names), .required = true}, BALLOT_FIELDS);

static Result decide(Request *request, const Ballot *ballot, bool in_batch, Json **view) {
    bool approves = ballot->choice == CHOICE_APPROVE;
    for (size_t i = 0; i < request->orgs.count; i++) {
        const char *org = request->orgs.items[i];
        if (ballot->org && !text_equal(ballot->org, org))
            continue;
        Vote vote = {request->caller.name,      role_names[caller_role_in(&request->caller, org)],
                     request->caller.token_id,  approves,
                     approves && ballot->clear, ballot->comment,
                     .in_batch = in_batch,      .aliases = request->caller.aliases};
        Approval approval;
        Result cast = approval_vote(request->gateway, request->arena, org, ballot->id, vote,
                                    ballot->request_hash, &approval);
        if (succeeded(cast))
            *view = approval_encode(request->arena, &approval, &request->caller, NULL);
        if (cast.reason != REASON_NOT_FOUND)
            return cast;
    }
    return fail(REASON_NOT_FOUND, "there is no approval %s; see `capgate approvals list`", ballot->id);
}

static Result decide_one(Request *request, Choice choice) {
    Ballot *ballot = request->body;
    ballot->id = request_parameter(request, "approval");
    ballot->choice = choice;
    Json *view = NULL;
    TRY(decide(request, ballot, false, &view));
    return reply_json(request, 200, view);
}

static Result approve(Request *request) {
    return decide_one(request, CHOICE_APPROVE);
}

static Result deny(Request *request) {
    return decide_one(request, CHOICE_DENY);
}

typedef struct {
    LIST(Ballot) ballots;
} Batch;

static const Shape batch_shape = SHAPE(
    Batch, {OBJECTS_FIELD("votes", Batch, ballots, &ballot_shape), .required = true, .min = 1, .max = 500});

typedef struct {
    const char *id;
    Json *approval;
    Reason reason;
    const char *message;
} VoteResult;

static const Shape result_shape =
    REPLY("VoteResult", VoteResult, ALWAYS(TEXT, "id", VoteResult, id),
          IF_SET(TREE, "approval", VoteResult, approval, &approval_shape),
          IF_SET(REASON, "reason", VoteResult, reason), IF_SET(TEXT, "message", VoteResult, message));

static Result decide_many(Request *request) {
    const Batch *batch = request->body;
    Json *results = json_new_array(request->arena);
    for (size_t i = 0; i < batch->ballots.count; i++) {
        VoteResult result = {.id = batch->ballots.items[i].id};
        Result decided =
            decide(request, &batch->ballots.items[i], batch->ballots.count > 1, &result.approval);
        result.reason = decided.reason;
        result.message = failed(decided) ? decided.message : NULL;
        json_append(results, shape_encode(request->arena, &result_shape, &result));
    }
    return reply_rows(request, 200, results);
}

#define DECIDERS (ALLOW_OPS | ALLOW_EXPERT)

const Route approvals_routes[] = {
    {ON_PEOPLE("GET", "/v1/approvals"), .allowed = ALLOW_READERS, .scope = MANY_ORGS, .query = &listing_shape,
     .handler = list_approvals, .list = approvals_in, .reply = &page_shape,
     .summary = "List or search approvals."},
    {ON_PEOPLE("GET", "/v1/approvals/{approval}"), .allowed = ALLOW_READERS, .scope = MANY_ORGS,
     .handler = show_approval, .reply = &approval_shape,
     .summary = "Show an approval with its whole request and its snapshot's files."},
    {ON_PEOPLE("GET", "/v1/approvals/{approval}/screenshot"), .allowed = ALLOW_READERS, .scope = MANY_ORGS,
     .handler = show_screenshot, .media_type = BYTES_MEDIA_TYPE,
     .summary = "The page that made a held browser request, as a PNG."},
    {ON_PEOPLE("GET", "/v1/approvals/{approval}/file"), .allowed = ALLOW_READERS, .scope = MANY_ORGS,
     .query = &file_shape, .handler = show_named_file, .media_type = BYTES_MEDIA_TYPE,
     .summary = "A file that the request names, as it is in the approval's snapshot."},
    {ON_PEOPLE("POST", "/v1/approvals/{approval}/approve"), .allowed = DECIDERS, .scope = MANY_ORGS,
     .body = &single_shape, .handler = approve, .reply = &approval_shape, .summary = "Approve an op."},
    {ON_PEOPLE("POST", "/v1/approvals/{approval}/deny"), .allowed = DECIDERS, .scope = MANY_ORGS,
     .body = &single_shape, .handler = deny, .reply = &approval_shape, .summary = "Deny an op."},
    {ON_PEOPLE("POST", "/v1/approvals/votes"), .allowed = DECIDERS, .scope = MANY_ORGS, .body = &batch_shape,
     .handler = decide_many, .reply = LIST_OF("results", &result_shape),
     .summary = "Decide many approvals, each in a transaction of its own."},
    {0},
};
