/* The dashboard's own files, which hold no data, so that anyone may read them; and its figures: ops over
 * time, denials by reason, latency, and what needs a banner. */
#include "gateway/frame/gateway.h"
#include "lib/base/clock.h"
#include "lib/base/embedded.h"
#include "lib/store/overview.h"

#include <math.h>
#include <stdlib.h>

#define HTML_MEDIA_TYPE "text/html; charset=utf-8"
#define CONTENT_POLICY \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; " \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; " \
    "trusted-types 'none'"

static const char *media_type(const char *path) {
    static const TextPair types[] = {{".html", HTML_MEDIA_TYPE},
                                     {".css", "text/css; charset=utf-8"},
                                     {".js", "text/javascript; charset=utf-8"},
                                     {".svg", "image/svg+xml"}};
    for (size_t i = 0; i < COUNT(types); i++)
        if (text_ends_with(path, types[i].key))
            return types[i].value;
    return BYTES_MEDIA_TYPE;
}

static Result send_file(Request *request, const char *path) {
    const EmbeddedFile *file = embedded_dashboard;
    while (file->path && !text_equal(file->path, path))
        file++;
    if (!file->path)
        return fail(REASON_NOT_FOUND, "the dashboard has no such file");
    HttpRequest *http = request->http;
    const char *tag = text_format(request->arena, "\"%.32s\"", hash_hex(hash_of(file->content)).text);
    http_set_header(http, "Content-Security-Policy", CONTENT_POLICY);
    http_set_header(http, "Cross-Origin-Opener-Policy", "same-origin");
    http_set_header(http, "Referrer-Policy", "no-referrer");
    http_set_header(http, "Cache-Control", "no-cache");
    http_set_header(http, "ETag", tag);
    if (text_equal(http_header(http->headers, "If-None-Match"), tag))
        return reply_bytes(request, 304, NULL, BYTES(""));
    return reply_bytes(request, 200, media_type(path), file->content);
}

static Result front_page(Request *request) {
    return send_file(request, "index.html");
}

static Result asset(Request *request) {
    return send_file(request, request_parameter(request, "path"));
}

#define DURATION_STEPS 128
#define DANGER_LINGERS_MS (10 * MINUTE_MS)

static const char *const range_names[] = {"hour", "day", "week", NULL};

static const struct {
    int64_t counted_ms; /* the rows that are read */
    int64_t period_ms;
    size_t periods;
} ranges[] = {{MINUTE_MS, MINUTE_MS, 60}, {HOUR_MS, HOUR_MS, 24}, {HOUR_MS, 4 * HOUR_MS, 42}};

typedef struct {
    unsigned range;
} Query;

static const Shape query_shape = SHAPE(
    Query, {ENUM_FIELD("range", Query, range, range_names), .help = "How far back; the default is an hour."});

typedef struct {
    int64_t start;
    int64_t requested;
    int64_t denied;
    int64_t finished;
    int64_t by_step[DURATION_STEPS];
    bool timed; /* and so it has these */
    int64_t median_ms, p95_ms;
} Tally;

typedef struct {
    Tally total;
    Json *denials;
    int64_t period_ms;
    LIST(Tally) periods;
} Overview;

static const Shape tally_shape =
    REPLY(NULL, Tally, ALWAYS(INT, "ops", Tally, requested), ALWAYS(INT, "denied", Tally, denied),
          WHEN(timed, INT, "medianMs", Tally, median_ms), WHEN(timed, INT, "p95Ms", Tally, p95_ms));
static const Shape period_shape =
    REPLY_AFTER(&tally_shape, "Period", Tally, ALWAYS(TIME, "start", Tally, start));
static const Shape overview_shape =
    REPLY_AFTER(&tally_shape, NULL, Overview, ALWAYS(TREE, "denials", Overview, denials, &any_object_shape),
                ALWAYS(INT, "periodMs", Overview, period_ms),
                ALWAYS(OBJECTS, "periods", Overview, periods, &period_shape));

static void tally_add(Tally *tally, const OpCount *count) {
    if (text_equal(count->measure, "requested")) {
        tally->requested += count->count;
    } else if (text_equal(count->measure, "denied")) {
        tally->denied += count->count;
    } else {
        unsigned long step = strtoul(count->label, NULL, 10);
        tally->by_step[step < DURATION_STEPS ? step : DURATION_STEPS - 1] += count->count;
        tally->finished += count->count;
    }
}

/* The top of the step in which the percentile falls, so at most a fifth too high. */
static int64_t percentile_ms(const Tally *tally, int64_t percent) {
    int step = 0;
    for (int64_t below = tally->by_step[0]; below * 100 < tally->finished * percent;)
        below += tally->by_step[++step];
    return (int64_t)exp2(step / 4.0) - 1;
}

static Tally tally_finish(Tally tally, int64_t start) {
    tally.start = start;
    tally.timed = tally.finished > 0;
    tally.median_ms = percentile_ms(&tally, 50);
    tally.p95_ms = percentile_ms(&tally, 95);
    return tally;
}

static Result overview(Request *request) {
    unsigned range = ((const Query *)request->query)->range;
    const int64_t period_ms = ranges[range].period_ms;
    const size_t periods = ranges[range].periods;
    int64_t now;
    TRY(db_now(request->db, &now));
    int64_t since = (now / period_ms + 1 - (int64_t)periods) * period_ms;

    Json *denials = json_new_object(request->arena);
    Tally total = {0}, *tallies = NEW_ARRAY(request->arena, Tally, periods);
    for (size_t i = 0; i < request->orgs.count; i++) {
        AUTO_ARENA Arena *arena = arena_new();
        OpCounts counts = {0};
        TRY(op_counts_read(request->db, arena, request->orgs.items[i], ranges[range].counted_ms, since,
                           &counts));
        for (size_t j = 0; j < counts.count; j++) {
            const OpCount *count = &counts.items[j];
            size_t period = (size_t)((count->start - since) / period_ms);
            tally_add(&tallies[period < periods ? period : periods - 1], count);
            tally_add(&total, count);
            if (text_equal(count->measure, "denied"))
                json_set_int(denials, count->label,
                             json_int_or(json_get(denials, count->label), 0) + count->count);
        }
    }
    for (size_t i = 0; i < periods; i++)
        tallies[i] = tally_finish(tallies[i], since + (int64_t)i * period_ms);
    return reply_shape(request, 200, &overview_shape,
                       &(Overview){tally_finish(total, since), denials, period_ms, {tallies, periods}});
}

static Result dangerous_in(Request *request, ListPage *page) {
    return dangerous_runs_list(request->db, page->org, wall_ms() - DANGER_LINGERS_MS, page->rows);
}

const Route dashboard_routes[] = {
    {ON_PEOPLE("GET", "/"), .allowed = ALLOW_ANYONE, .handler = front_page, .media_type = HTML_MEDIA_TYPE,
     .other_status = 304, .summary = "The dashboard."},
    {ON_PEOPLE("GET", "/inspector/{path...}"), .allowed = ALLOW_ANYONE, .handler = asset,
     .media_type = ANY_MEDIA_TYPE, .other_status = 304, .summary = "One of the dashboard's files."},
    {ON_PEOPLE("GET", "/v1/overview"), .allowed = ALLOW_READERS, .scope = MANY_ORGS, .query = &query_shape,
     .handler = overview, .reply = &overview_shape,
     .summary = "Ops, denials by reason and latency over time."},
    {ON_PEOPLE("GET", "/v1/warnings"), .allowed = ALLOW_READERS, .scope = MANY_ORGS, .list = dangerous_in,
     .reply = LIST_OF("dangerFullAccess", &run_name_row),
     .summary = "Runs that use danger-full-access, or did in the last ten minutes."},
    {0},
};
