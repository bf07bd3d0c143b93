/* Reading an org's ledger: pages by position, and a stream of server-sent events that resumes. */
#include "lib/store/events.h"
#include "gateway/auth/admission.h"

#include "gateway/frame/paging.h"
#include "lib/base/clock.h"
#include "lib/ledger/ending.h"
#include "lib/store/hints.h"

#define PAGE_MAX 1000
#define CATCH_UP_MAX 10000
#define POLL_MS SECOND_MS
#define KEEP_ALIVE_MS (15 * SECOND_MS)

typedef enum { OLDEST_FIRST, NEWEST_FIRST } Order;
static const char *const order_names[] = {"oldest", "newest", NULL};

typedef struct {
    EventFilter filter;
    Order order;
    int64_t cursor;
    bool endings;
} Query;

// clang-format off
#define FILTER_FIELDS \
    {INT_FIELD("after", Query, filter.after), .help = "Only events past this position."}, \
    {TEXT_FIELD("runId", Query, filter.run_id), .max = 1024, .help = "Only this run's events."}, \
    {TEXT_FIELD("opId", Query, filter.op_id), .max = 1024, .help = "Only events of the op with this id."}, \
    {TEXT_FIELD("type", Query, filter.type), .max = 128, .help = "One type, or a family such as \"run.\"."}, \
    {TEXT_FIELD("reason", Query, filter.reason), .max = 128, .help = "Only events with this reason."}, \
    {TIME_FIELD("since", Query, filter.since), .help = "Only events at or after this time."}, \
    {TIME_FIELD("until", Query, filter.until), .help = "Only events before this time."}
// clang-format on

/* A misspelt reason would look like a ledger in which that never happened. */
static Result check_query(Arena *arena, void *value) {
    const char *asked = ((const Query *)value)->filter.reason;
    if (!asked || reason_from_name(asked) > REASON_OK)
        return ok();
    Texts known = {0};
    for (Reason reason = REASON_OK + 1; reason < REASON_COUNT; reason++)
        PUSH(arena, &known, reason_name(reason));
    const char *nearest = texts_nearest(known, asked);
    return fail(REASON_INVALID_REQUEST, "reason: there is no \"%s\"%s", asked,
                nearest ? text_format(arena, "; did you mean \"%s\"?", nearest) : "");
}

static const Field page_fields[] = {
    FILTER_FIELDS,
    {INT_FIELD("before", Query, filter.before), .min = 1, .help = "Only events short of this position."},
    {ENUM_FIELD("order", Query, order, order_names), .help = "Which end comes first."},
    {INT_FIELD("limit", Query, filter.limit), .min = 1, .max = PAGE_MAX, .fallback = 100,
     .help = "Events a page."},
    {INT_FIELD("cursor", Query, cursor), .min = 1, .help = "The last page's nextCursor."},
    {BOOL_FIELD("endings", Query, endings),
     .help = "Also say how ops ended, by the position that records it."},
    {0},
};
static const Shape page_query = {sizeof(Query), page_fields, check_query};

static const Field stream_fields[] = {FILTER_FIELDS, {0}};
static const Shape stream_shape = {sizeof(Query), stream_fields, check_query};

static EventFilter page_filter(const Query *query) {
    EventFilter filter = query->filter;
    filter.newest_first = query->order == NEWEST_FIRST;
    if (query->cursor)
        *(filter.newest_first ? &filter.before : &filter.after) = query->cursor;
    return filter;
}

typedef struct {
    const Json *events;
    int64_t head;
    const char *next;
    const Json *endings;
} Page;

static const Shape actor_shape = DOCUMENT("Actor", MAY_HAVE(TEXT, "name"), MAY_HAVE(TEXT, "role"));
/* As event_write() gives it. */
static const Shape event_shape =
    PARTIAL_DOCUMENT("Event", HAS(INT, "position"), HAS(TEXT, "type"), HAS(TEXT, "org"), HAS(TIME, "time"),
                     MAY_HAVE(TEXT, "runId"), MAY_HAVE(TEXT, "opId"), MAY_HAVE(TEXT, "correlationId"),
                     MAY_HAVE(HASH, "runnerHash"), MAY_HAVE(HASH, "policyHash"),
                     MAY_HAVE(HASH, "manifestHash"), MAY_HAVE(HASH, "requestHash"),
                     MAY_HAVE(HASH, "resultHash"), MAY_HAVE(OBJECT, "actor", .shape = &actor_shape),
                     MAY_HAVE(TEXT, "onBehalfOf"), MAY_HAVE(BOOL, "onBehalfOfVerified"), MAY_HAVE(TEXT, "op"),
                     MAY_HAVE(TEXT, "tool"), MAY_HAVE(TEXT, "ruleId"), MAY_HAVE(TEXT, "decision"),
                     MAY_HAVE(TEXT, "reason"), MAY_HAVE(INT, "durationMs"), MAY_HAVE(INT, "exitCode"),
                     MAY_HAVE(OBJECTS, "artifacts", .shape = &any_object_shape),
                     MAY_HAVE(OBJECT, "evidence", .shape = SCHEMA_FILE("Evidence")));
static const Shape page_shape =
    REPLY(NULL, Page, ALWAYS(TREES, "events", Page, events, &event_shape), ALWAYS(INT, "head", Page, head),
          IF_SET(TEXT, "nextCursor", Page, next), IF_SET(TREE, "endings", Page, endings, &any_object_shape));

static Json *endings_of(Arena *arena, const EventPage *page) {
    Json *endings = json_new_object(arena);
    for (const StoredEvent *stored = page->items; stored < page->items + page->count; stored++) {
        Json *event = NULL;
        if (succeeded(json_parse_shallow(arena, stored->encoded, 1, &event)) && json_get(event, "resultHash"))
            json_set(endings, text_format(arena, "%ld", stored->position), ending_of_record(arena, event));
    }
    return endings;
}

static Result list(Request *request) {
    const Query *query = request->query;
    EventFilter filter = page_filter(query);
    int64_t moved = 0;
    /* So that a caller finds the events of whatever it has just been told is done. */
    if (!query->cursor)
        TRY(events_sequence(request->db, request->org, CATCH_UP_MAX, &moved));
    EventPage page;
    TRY(events_read(request->db, request->arena, request->org, &filter, &page));

    AUTO_BUFFER Buffer events = buffer_new(BUFFER_ROOMY);
    buffer_append_byte(&events, '[');
    for (size_t i = 0; i < page.count; i++) {
        buffer_append_text(&events, i > 0 ? "," : "");
        event_write(&events, page.items[i].position, page.items[i].encoded);
    }
    buffer_append_byte(&events, ']');
    TRY(buffer_check(&events, "the page"));
    Page reply = {json_new_encoded(request->arena, buffer_bytes(&events)), page.head,
                  .endings = query->endings ? endings_of(request->arena, &page) : NULL};
    if ((int64_t)page.count == filter.limit)
        reply.next = number_cursor(request->arena, page.items[page.count - 1].position);
    return reply_shape(request, 200, &page_shape, &reply);
}

typedef struct {
    const char *org;
    int64_t position;
} Head;

static const Shape head_shape =
    REPLY("LedgerHead", Head, ALWAYS(TEXT, "org", Head, org), ALWAYS(INT, "position", Head, position));

static Result head_in(Request *request, ListPage *page) {
    Head head = {.org = page->org};
    TRY(events_head(request->db, head.org, &head.position));
    json_append(page->rows, shape_encode(page->arena, &head_shape, &head));
    return ok();
}

typedef enum { SERVER_SENT_EVENTS, JSON_LINES } Framing;

/* Sends one page and moves the filter past it. */
static Result send_page(Request *request, const char *org, Framing framing, EventFilter *filter,
                        size_t *sent) {
    AUTO_ARENA Arena *arena = arena_new();
    EventPage page;
    TRY(events_read(request->db, arena, org, filter, &page));
    /* After the read, so that nothing committed since a revocation is sent. */
    TRY(request_recheck(request));
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    for (size_t i = 0; i < page.count; i++) {
        if (framing == SERVER_SENT_EVENTS)
            buffer_printf(&out, "id: %ld\ndata: ", page.items[i].position);
        event_write(&out, page.items[i].position, page.items[i].encoded);
        buffer_append_text(&out, framing == SERVER_SENT_EVENTS ? "\n\n" : "\n");
    }
    TRY(buffer_check(&out, "the page"));
    if (page.count == PAGE_MAX)
        filter->after = page.items[page.count - 1].position;
    else if (page.head > filter->after)
        filter->after = page.head;
    *sent = page.count;
    return page.count > 0 ? http_stream_write(request->http, buffer_bytes(&out)) : ok();
}

static Result follow(Request *request, EventFilter *filter) {
    AUTO_HINT HintWatch *grown = hint_watch(request->db, events_topic(request->arena, request->org));
    TRY(http_stream_write(request->http, BYTES("retry: 1000\n\n")));
    int64_t spoke_at = monotonic_ms();
    while (!loop_stopping(request->gateway->loop) && !http_client_gone(request->http)) {
        size_t sent = 0;
        TRY(send_page(request, request->org, SERVER_SENT_EVENTS, filter, &sent));
        if (monotonic_ms() - spoke_at >= KEEP_ALIVE_MS) {
            TRY(http_stream_write(request->http, BYTES(":\n\n")));
            spoke_at = monotonic_ms();
        }
        if (sent < PAGE_MAX)
            hint_wait(grown, POLL_MS);
    }
    return ok();
}

static Result stream(Request *request) {
    EventFilter filter = ((const Query *)request->query)->filter;
    filter.limit = PAGE_MAX;
    const char *last_seen = http_header(request->http->headers, "Last-Event-ID");
    if (last_seen && *last_seen && (!text_to_int(last_seen, &filter.after) || filter.after < 0))
        return fail(REASON_INVALID_REQUEST, "Last-Event-ID must be an event's position");
    http_set_header(request->http, "X-Accel-Buffering", "no"); /* or nginx holds events back */
    TRY(reply_stream(request, -1));
    /* Whatever ends it, the client connects again and is then told what is wrong. */
    ignore(follow(request, &filter));
    http_stream_end(request->http);
    return ok();
}

static Result export(Request *request) {
    TRY(reply_stream(request, -1));
    for (size_t i = 0; i < request->orgs.count; i++) {
        const char *org = request->orgs.items[i];
        EventFilter filter = ((const Query *)request->query)->filter;
        filter.limit = PAGE_MAX;
        int64_t moved = 0, head = 0;
        TRY(events_sequence(request->db, org, CATCH_UP_MAX, &moved));
        TRY(events_head(request->db, org, &head));
        filter.before = head + 1;
        for (size_t sent = PAGE_MAX; sent == PAGE_MAX;)
            TRY(send_page(request, org, JSON_LINES, &filter, &sent));
    }
    http_stream_end(request->http);
    return ok();
}

const Route events_routes[] = {
    {ON_PEOPLE("GET", "/v1/events"), .allowed = ALLOW_READERS, .query = &page_query, .handler = list,
     .reply = &page_shape, .summary = "Read a page of the ledger."},
    {ON_PEOPLE("GET", "/v1/events/stream"), .allowed = ALLOW_READERS, .query = &stream_shape,
     .handler = stream, .media_type = "text/event-stream",
     .summary = "Follow the ledger as server-sent events."},
    {ON_PEOPLE("GET", "/v1/events/export"), .allowed = ALLOW_READERS, .scope = MANY_ORGS,
     .query = &stream_shape, .handler = export, .media_type = "application/jsonl",
     .summary = "Every matching event as JSON lines, oldest first, one org after another."},
    {ON_PEOPLE("GET", "/v1/events/heads"), .allowed = ALLOW_READERS, .scope = MANY_ORGS, .list = head_in,
     .reply = LIST_OF("heads", &head_shape), .summary = "The last position of each org's ledger."},
    {0},
};
