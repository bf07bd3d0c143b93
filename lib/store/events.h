/* The ledger's rows. An event is committed, pending, with the change that it records; sequencing then gives
 * it the org's next position (1, 2, 3, with no gaps), and readers page by position. */
#pragma once

#include "lib/store/db.h"
#include "lib/wire/event.h"

/* Encodes the event now and adds it to the transaction, whose org it belongs to. All that are appended
 * between two flushes are inserted by one statement, in order. */
void events_append(Tx *tx, const Event *event);
/* For an event that goes with no other change: a transaction of its own. */
MUST_USE Result events_record(Db *db, const char *org, const Event *event);

/* Hints (hints.h): here, that some org has pending events; everywhere, that this org's ledger grew. */
#define EVENTS_PENDING_TOPIC "events-pending"
const char *events_topic(Arena *arena, const char *org);

MUST_USE Result events_pending_orgs(Db *db, Arena *arena, Texts *orgs);
/* Gives positions to at most `limit` pending events, oldest first. One caller at a time does so for an org.
 */
MUST_USE Result events_sequence(Db *db, const char *org, int64_t limit, int64_t *moved);

typedef struct {
    int64_t after;  /* a position */
    int64_t before; /* a position; 0 for no bound */
    bool newest_first;
    const char *run_id;
    const char *op_id;
    const char *type; /* exact, or a family such as "run." */
    const char *reason;
    int64_t since, until; /* times: since <= time < until; 0 for no bound */
    int64_t limit;
} EventFilter;

typedef struct {
    int64_t position;
    Bytes encoded;
} StoredEvent;

typedef struct {
    StoredEvent *items;
    size_t count;
    int64_t head; /* the ledger's last position when the page was read */
} EventPage;

MUST_USE Result events_read(Db *db, Arena *arena, const char *org, const EventFilter *filter,
                            EventPage *page);
MUST_USE Result events_head(Db *db, const char *org, int64_t *head);
/* How long the oldest event of any org has been waiting for its position; 0 if none is. */
MUST_USE Result events_sequencing_delay(Db *db, int64_t *ms);
