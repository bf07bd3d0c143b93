#include "lib/store/events.h"

#include "lib/base/clock.h"
#include "lib/store/columns.h"
#include "lib/store/hints.h"
#include "lib/store/pool.h"

#include <sys/param.h>

STATEMENT(insert_pending,
          "INSERT INTO pending_events (time, type, run_id, op_id, reason, body)"
          " SELECT unnest($1::bigint[]), unnest($2::text[]), unnest($3::text[]), unnest($4::text[]),"
          " unnest($5::text[]), unnest($6::bytea[]) WHERE current_org() <> ''",
          .idle_without_org = true);
STATEMENT(find_pending_orgs, "SELECT orgs_with_pending_events()");
STATEMENT(sequence, "SELECT sequence_events($1)");
STATEMENT(read_head, "SELECT position FROM ledger_heads");
/* The first position at or after a time, and the last before one. Each lies within the ledger's disorder of
 * the event that is nearest in time. Under row-level security a sum reaches an index only from a subquery,
 * and OFFSET 0 keeps the planner from walking the positions instead. */
STATEMENT(
    find_first_since,
    "SELECT min(position) FROM (SELECT position FROM events WHERE time >= (SELECT $1::bigint) AND time <="
    " (SELECT (SELECT min(time) FROM events WHERE time >= $1) + disorder FROM ledger_heads) OFFSET 0) near");
STATEMENT(
    find_last_until,
    "SELECT max(position) FROM (SELECT position FROM events WHERE time < (SELECT $1::bigint) AND time >="
    " (SELECT (SELECT max(time) FROM events WHERE time < $1) - disorder FROM ledger_heads) OFFSET 0) near");

/* The times have narrowed the positions already, so "+ 0" keeps them from being counted twice in the plan. */
#define MATCHING_EVENTS \
    "SELECT position, body FROM events WHERE position > $1 AND position < $2" \
    " AND ($3::text IS NULL OR run_id = $3) AND ($4::text IS NULL OR op_id = $4)" \
    " AND ($5::text IS NULL OR type = $5) AND ($6::text IS NULL OR (type > $6 AND type < $6 || '~'))" \
    " AND ($7::text IS NULL OR reason = $7)" \
    " AND ($8::bigint IS NULL OR time + 0 >= $8) AND ($9::bigint IS NULL OR time + 0 < $9)"
SEARCH_STATEMENT(read_oldest_first, MATCHING_EVENTS " ORDER BY position LIMIT $10");
SEARCH_STATEMENT(read_newest_first, MATCHING_EVENTS " ORDER BY position DESC LIMIT $10");

/* No index has a family of types in order of position. So this steps from type to type through the index of
 * types, takes a page of positions from each, and merges those. */
#define EVENTS_OF_FAMILY(order) \
    "WITH RECURSIVE family (member) AS (SELECT min(type) FROM events WHERE type > $3 AND type < $4 UNION " \
    "ALL" \
    " SELECT (SELECT min(type) FROM events WHERE type > member AND type < $4) FROM family WHERE member IS " \
    "NOT NULL)" \
    " SELECT position, body FROM events WHERE position = ANY (ARRAY(SELECT position FROM family, LATERAL" \
    " (SELECT position FROM events WHERE type = member AND position > $1 AND position < $2" \
    " AND ($5::bigint IS NULL OR time + 0 >= $5) AND ($6::bigint IS NULL OR time + 0 < $6)" \
    " ORDER BY position " order " LIMIT $7) page ORDER BY position " order \
    " LIMIT $7)) ORDER BY position " order
SEARCH_STATEMENT(read_family_oldest_first, EVENTS_OF_FAMILY("ASC"));
SEARCH_STATEMENT(read_family_newest_first, EVENTS_OF_FAMILY("DESC"));

typedef struct {
    ParamArray times, types, run_ids, op_ids, reasons, bodies;
} Appended;

static void queue_appended(Tx *tx, void *state) {
    const Appended *all = state;
    tx_queue(tx, &insert_pending,
             PARAMS(all->times, all->types, all->run_ids, all->op_ids, all->reasons, all->bodies), NULL);
    tx_on_commit(tx, hint_send_here, EVENTS_PENDING_TOPIC);
}

void events_append(Tx *tx, const Event *event) {
    Arena *arena = tx_outgoing(tx);
    Appended *all = tx_gather(tx, queue_appended, sizeof *all);
    Event timed = *event;
    if (!timed.time)
        timed.time = wall_ms();
    ARRAY_ADD(arena, &all->times, timed.time);
    ARRAY_ADD(arena, &all->types, text_copy(arena, event->type));
    ARRAY_ADD(arena, &all->run_ids, text_copy(arena, event->run_id));
    ARRAY_ADD(arena, &all->op_ids, text_copy(arena, event->op_id));
    ARRAY_ADD(arena, &all->reasons, event_reason(event));
    ARRAY_ADD(arena, &all->bodies, event_encode(arena, tx_org(tx), &timed));
}

Result events_record(Db *db, const char *org, const Event *event) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    events_append(tx, event);
    return tx_commit(tx);
}

const char *events_topic(Arena *arena, const char *org) {
    return text_format(arena, "events:%s", org);
}

Result events_pending_orgs(Db *db, Arena *arena, Texts *orgs) {
    return db_texts(db, arena, NULL, &find_pending_orgs, NO_PARAMS, orgs);
}

Result events_sequence(Db *db, const char *org, int64_t limit, int64_t *moved) {
    AUTO_ARENA Arena *arena = arena_new();
    TRY(db_read(db, arena, org, &sequence, PARAMS(limit), INTO(moved)));
    if (*moved > 0)
        hint_send(db, events_topic(arena, org));
    return ok();
}

static int64_t number_or(const Rows *rows, int64_t fallback) {
    return rows->count > 0 && !row_null(rows_at(rows, 0), 0) ? row_int(rows_at(rows, 0), 0) : fallback;
}

/* Narrows the filter's positions to those that can match. Nothing past the head does, so a reader may go on
 * from there and miss nothing. */
static Result bound_positions(Tx *tx, EventFilter *filter, int64_t *head) {
    Rows heads, first, last;
    tx_queue(tx, &read_head, NO_PARAMS, &heads);
    if (filter->since)
        tx_queue(tx, &find_first_since, PARAMS(filter->since), &first);
    if (filter->until)
        tx_queue(tx, &find_last_until, PARAMS(filter->until), &last);
    TRY(tx_flush(tx));
    *head = number_or(&heads, 0);
    filter->before = MIN(filter->before > 0 ? filter->before : INT64_MAX, *head + 1);
    if (filter->since)
        filter->after = MAX(filter->after, number_or(&first, *head + 1) - 1);
    if (filter->until)
        filter->before = MIN(filter->before, number_or(&last, 0) + 1);
    return ok();
}

static void queue_page(Tx *tx, const EventFilter *filter, Rows *rows) {
    bool family = filter->type && text_ends_with(filter->type, ".");
    Param since = param_int_or_null(filter->since), until = param_int_or_null(filter->until);
    if (family && !filter->run_id && !filter->op_id && !filter->reason)
        tx_queue(tx, filter->newest_first ? &read_family_newest_first : &read_family_oldest_first,
                 PARAMS(filter->after, filter->before, filter->type,
                        text_format(tx_arena(tx), "%s~", filter->type), since, until, filter->limit),
                 rows);
    else
        tx_queue(tx, filter->newest_first ? &read_newest_first : &read_oldest_first,
                 PARAMS(filter->after, filter->before, filter->run_id, filter->op_id,
                        family ? NULL : filter->type, family ? filter->type : NULL, filter->reason, since,
                        until, filter->limit),
                 rows);
}

Result events_read(Db *db, Arena *arena, const char *org, const EventFilter *filter, EventPage *page) {
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    EventFilter bounded = *filter;
    Rows rows = {0};
    *page = (EventPage){0};
    TRY(bound_positions(tx, &bounded, &page->head));
    if (bounded.after < bounded.before - 1)
        queue_page(tx, &bounded, &rows);
    TRY(tx_commit(tx));
    FOR_EACH_ROW(row, &rows) {
        PUSH(arena, page, (StoredEvent){row_int(row, 0), row_bytes(row, 1)});
    }
    return ok();
}

Result events_head(Db *db, const char *org, int64_t *head) {
    return db_read(db, NULL, org, &read_head, NO_PARAMS, INTO(head));
}

Result events_sequencing_delay(Db *db, int64_t *ms) {
    STATEMENT(read_delay, "SELECT sequencing_delay()");
    return db_read(db, NULL, NULL, &read_delay, NO_PARAMS, INTO(ms));
}
