/* The approvals inbox. Every route covers all of a person's orgs unless ?org= names one. */
#include "gateway/approvals/approvals.h"

#include "store/blobs.h"
#include "store/events.h"
#include "store/hints.h"
#include "wire/browser.h"

#include <stdlib.h>
#include <string.h>

#define COMMENT_MAX (4 * KIB)

static const char *const listed_states[] = {"all",     "pending", "approved", "denied",
                                            "expired", "voided",  NULL};

typedef struct {
    ApprovalState state;
    const char *run_id;
    const char *cursor;
    int64_t limit;
    Hash seen;
    int64_t wait_ms;
} Listing;

static const Field listing_fields[] = {
    {ENUM_FIELD("state", Listing, state, listed_states), .fallback = APPROVAL_PENDING,
     .help = "Default pending."},
    {TEXT_FIELD("runId", Listing, run_id), .max = OP_ID_MAX, .help = "Only this run's."},
    {TEXT_FIELD("cursor", Listing, cursor), .max = OP_ID_MAX, .help = "The nextCursor of the page before."},
    {INT_FIELD("limit", Listing, limit), .min = 1, .max = 1000, .fallback = 100, .help = "Default 100."},
    {HASH_FIELD("seen", Listing, seen), .help = "The version of the page that the caller has."},
    {INT_FIELD("waitMs", Listing, wait_ms), .max = MINUTE_MS,
     .help = "How long to wait for the page to differ from that."},
    {0},
};
static const Shape listing_shape = {.size = sizeof(Listing), .fields = listing_fields};

static int oldest_first(const void *left, const void *right) {
    return strcmp(((const Approval *)left)->id, ((const Approval *)right)->id);
}

static int newest_first(const void *left, const void *right) {
    return strcmp(((const Approval *)right)->id, ((const Approval *)left)->id);
}

static Result read_page(Request *request, Arena *arena, Json **page) {
    const Listing *listing = request->query;
    ApprovalFilter filter = {listing->state, listing->run_id, listing->cursor, listing->limit + 1,
                             LISTED_REQUEST_MAX};
    Approvals found = {0};
    for (size_t i = 0; i < request->orgs.count; i++)
        TRY(approvals_list(request->db, arena, request->orgs.items[i], &filter, &found));
    if (found.count)
        qsort(found.items, found.count, sizeof(Approval),
              listing->state == APPROVAL_PENDING ? oldest_first : newest_first);
    *page = json_new_object(arena);
    Json *rows = json_set_array(*page, "approvals");
    for (size_t i = 0; i < found.count && i < (size_t)listing->limit; i++)
        json_append(rows, approval_encode(arena, &found.items[i], &request->caller));
    if (found.count > (size_t)listing->limit)
        json_set_text(*page, "nextCursor", found.items[listing->limit - 1].id);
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

static Result view_approval(Request *request, Json **shown) {
    Approval approval = {0};
    TRY(find_approval(request, request_parameter(request, "approval"), &approval));
    Json *view = approval_encode(request->arena, &approval, &request->caller);
    if (approval.sensitive && json_get(view, "request")) {
        Actor reader = {request->caller.name, role_names[caller_role_in(&request->caller, approval.org)]};
        TRY(events_record(request->db, approval.org,
                          &(Event){"capability.viewed", .run_id = approval.run_id, .op_id = approval.op_id,
                                   .actor = reader}));
    }
    *shown = view;
    return approval_add_details(request, &approval, view);
}

static Result show_approval(Request *request) {
    Json *view = NULL;
    TRY(view_approval(request, &view));
    return reply_json(request, 200, view);
}

static Result show_screenshot(Request *request) {
    Json *view = NULL;
    Hash hash;
    Bytes picture;
    TRY(view_approval(request, &view));
    const char *named = json_get_text(view, "screenshot");
    if (!named || !hash_parse(named, &hash))
        return fail(REASON_NOT_FOUND, "This approval has no screenshot that your role may see.");
    TRY(blob_get(request->db, request->arena, json_get_text(view, "org"), hash, BROWSER_FILE_MAX, &picture));
    http_set_header(request->http, "Content-Disposition", "attachment");
    http_reply(request->http, 200, "application/octet-stream", picture);
    return ok();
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

static const Field ballot_fields[] = {
    {TEXT_FIELD("id", Ballot, id), .required = true, .max = OP_ID_MAX, .help = "The approval."},
    {TEXT_FIELD("org", Ballot, org), .max = OP_ID_MAX, .help = "Its org, which saves a search."},
    {ENUM_FIELD("decision", Ballot, choice, choice_names), .required = true},
    /* From here on, the body of the routes for one approval. */
    {TEXT_FIELD("comment", Ballot, comment), .max = COMMENT_MAX, .help = "The agent receives it."},
    {BOOL_FIELD("clear", Ballot, clear),
     .help = "Also clear the rule for the rest of the run, if it allows that."},
    {HASH_FIELD("requestHash", Ballot, request_hash), .help = "Refuse unless this is the request's hash."},
    {0},
};
static const Shape ballot_shape = {.size = sizeof(Ballot), .fields = ballot_fields};
static const Shape single_shape = {.size = sizeof(Ballot), .fields = ballot_fields + 3};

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
            *view = approval_encode(request->arena, &approval, &request->caller);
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

static const Field batch_fields[] = {
    {OBJECTS_FIELD("votes", Batch, ballots, &ballot_shape), .required = true, .min = 1, .max = 500},
    {0},
};
static const Shape batch_shape = {.size = sizeof(Batch), .fields = batch_fields};

static Result decide_many(Request *request) {
    const Batch *batch = request->body;
    Json *reply = json_new_object(request->arena), *results = json_set_array(reply, "results");
    for (size_t i = 0; i < batch->ballots.count; i++) {
        Json *view = NULL, *entry = json_append_object(results);
        Result decided = decide(request, &batch->ballots.items[i], batch->ballots.count > 1, &view);
        json_set_text(entry, "id", batch->ballots.items[i].id);
        json_set(entry, "approval", view);
        if (failed(decided)) {
            json_set_text(entry, "reason", reason_name(decided.reason));
            json_set_text(entry, "message", decided.message);
        }
    }
    return reply_json(request, 200, reply);
}

#define DECIDERS (ALLOW_OPS | ALLOW_EXPERT)

const Route approvals_routes[] = {
    {PEOPLE_LISTENER, "GET", "/v1/approvals", ALLOW_READERS, list_approvals,
     "List approvals: pending ones oldest first, others newest first.", .query = &listing_shape,
     .scope = MANY_ORGS},
    {PEOPLE_LISTENER, "GET", "/v1/approvals/{approval}", ALLOW_READERS, show_approval,
     "Show an approval with its whole request and its snapshot's files.", .scope = MANY_ORGS},
    {PEOPLE_LISTENER, "GET", "/v1/approvals/{approval}/screenshot", ALLOW_READERS, show_screenshot,
     "The page that made a held browser request, as a PNG.", .scope = MANY_ORGS},
    {PEOPLE_LISTENER, "POST", "/v1/approvals/{approval}/approve", DECIDERS, approve, "Approve an op.",
     .body = &single_shape, .scope = MANY_ORGS},
    {PEOPLE_LISTENER, "POST", "/v1/approvals/{approval}/deny", DECIDERS, deny, "Deny an op.",
     .body = &single_shape, .scope = MANY_ORGS},
    {PEOPLE_LISTENER, "POST", "/v1/approvals/votes", DECIDERS, decide_many,
     "Decide many approvals, each in a transaction of its own.", .body = &batch_shape, .scope = MANY_ORGS},
    {0},
};
