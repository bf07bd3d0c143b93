/* Figures for the dashboard: ops over time, denials by reason, latency, and what needs a banner. */
#include "lib/store/overview.h"

#include "gateway/frame/gateway.h"
#include "lib/base/clock.h"

#include <math.h>
#include <stdlib.h>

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

static const Field query_fields[] = {
    {ENUM_FIELD("range", Query, range, range_names), .help = "How far back; the default is an hour."}, {0}};
static const Shape query_shape = {sizeof(Query), query_fields};

typedef struct {
    int64_t requested;
    int64_t denied;
    int64_t finished;
    int64_t by_step[DURATION_STEPS];
} Tally;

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

static void tally_write(const Tally *tally, Json *object) {
    json_set_int(object, "ops", tally->requested);
    json_set_int(object, "denied", tally->denied);
    if (tally->finished > 0) {
        json_set_int(object, "medianMs", percentile_ms(tally, 50));
        json_set_int(object, "p95Ms", percentile_ms(tally, 95));
    }
}

static Result overview(Request *request) {
    unsigned range = ((const Query *)request->query)->range;
    const int64_t period_ms = ranges[range].period_ms;
    const size_t periods = ranges[range].periods;
    int64_t now;
    TRY(db_now(request->db, &now));
    int64_t since = (now / period_ms + 1 - (int64_t)periods) * period_ms;

    Json *reply = json_new_object(request->arena), *denials = json_set_object(reply, "denials");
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
    tally_write(&total, reply);
    json_set_int(reply, "periodMs", period_ms);
    Json *series = json_set_array(reply, "periods");
    for (size_t i = 0; i < periods; i++) {
        Json *period = json_append_object(series);
        json_set_time(period, "start", since + (int64_t)i * period_ms);
        tally_write(&tallies[i], period);
    }
    return reply_json(request, 200, reply);
}

static Result warnings(Request *request) {
    Json *reply = json_new_object(request->arena), *runs = json_set_array(reply, "dangerFullAccess");
    for (size_t i = 0; i < request->orgs.count; i++)
        TRY(dangerous_runs_list(request->db, request->orgs.items[i], wall_ms() - DANGER_LINGERS_MS, runs));
    return reply_json(request, 200, reply);
}

const Route overview_routes[] = {
    {PEOPLE_LISTENER, "GET", "/v1/overview", ALLOW_READERS, overview,
     "Ops, denials by reason and latency over time.", .query = &query_shape, .scope = MANY_ORGS},
    {PEOPLE_LISTENER, "GET", "/v1/warnings", ALLOW_READERS, warnings,
     "Runs that use danger-full-access, or did in the last ten minutes.", .scope = MANY_ORGS},
    {0},
};
