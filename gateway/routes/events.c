/* Reading an org's ledger: pages by position, and a stream of server-sent events that resumes. */
#include "lib/store/events.h"
#include "gateway/auth/admission.h"

#include "gateway/frame/gateway.h"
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
static const Shape page_shape = {sizeof(Query), page_fields, check_query};

static const Field stream_fields[] = {FILTER_FIELDS, {0}};
static const Shape stream_shape = {sizeof(Query), stream_fields, check_query};

static EventFilter page_filter(const Query *query) {
    EventFilter filter = query->filter;
    filter.newest_first = query->order == NEWEST_FIRST;
    if (query->cursor)
        *(filter.newest_first ? &filter.before : &filter.after) = query->cursor;
    return filter;
}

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

    AUTO_BUFFER Buffer reply = buffer_new(BUFFER_ROOMY);
    buffer_append_text(&reply, "{\"events\":[");
    for (size_t i = 0; i < page.count; i++) {
        buffer_append_text(&reply, i > 0 ? "," : "");
        event_write(&reply, page.items[i].position, page.items[i].encoded);
    }
    buffer_printf(&reply, "],\"head\":%ld", page.head);
    if ((int64_t)page.count == filter.limit)
        buffer_printf(&reply, ",\"nextCursor\":\"%ld\"", page.items[page.count - 1].position);
    if (query->endings) {
        buffer_append_text(&reply, ",\"endings\":");
        json_write(&reply, endings_of(request->arena, &page));
    }
    buffer_append_byte(&reply, '}');
    TRY(buffer_check(&reply, "the page"));
    return reply_encoded(request, 200, buffer_bytes(&reply));
}

static Result list_heads(Request *request) {
    Json *reply = json_new_object(request->arena), *heads = json_set_array(reply, "heads");
    for (size_t i = 0; i < request->orgs.count; i++) {
        int64_t position = 0;
        TRY(events_head(request->db, request->orgs.items[i], &position));
        Json *head = json_append_object(heads);
        json_set_text(head, "org", request->orgs.items[i]);
        json_set_int(head, "position", position);
    }
    return reply_json(request, 200, reply);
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
    http_stream_begin(request->http, 200, "text/event-stream", -1);
    /* Whatever ends it, the client connects again and is then told what is wrong. */
    ignore(follow(request, &filter));
    http_stream_end(request->http);
    return ok();
}

static Result export(Request *request) {
    http_stream_begin(request->http, 200, "application/jsonl", -1);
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
    {PEOPLE_LISTENER, "GET", "/v1/events", ALLOW_READERS, list, "Read a page of the ledger.",
     .query = &page_shape},
    {PEOPLE_LISTENER, "GET", "/v1/events/stream", ALLOW_READERS, stream,
     "Follow the ledger as server-sent events.", .query = &stream_shape},
    {PEOPLE_LISTENER, "GET", "/v1/events/export", ALLOW_READERS, export,
     "Every matching event as JSON lines, oldest first, one org after another.", .query = &stream_shape,
     .scope = MANY_ORGS},
    {PEOPLE_LISTENER, "GET", "/v1/events/heads", ALLOW_READERS, list_heads,
     "The last position of each org's ledger.", .scope = MANY_ORGS},
    {0},
};
