#include "lib/store/events.h"

#include "tests/support/database.h"

#define WRITERS 6
#define EVENTS_EACH 40

static EventPage read_page(Db *db, const char *org, EventFilter filter) {
    EventPage page;
    filter.limit = filter.limit ? filter.limit : 1000;
    assert_ok(events_read(db, test_arena(), org, &filter, &page));
    return page;
}

static const char *positions(Db *db, EventFilter filter) {
    EventPage page = read_page(db, "acme", filter);
    Texts found = {0};
    for (size_t i = 0; i < page.count; i++)
        PUSH(test_arena(), &found, format("%ld", page.items[i].position));
    return texts_join(test_arena(), found, " ");
}

static Json *parsed(const StoredEvent *event) {
    Json *value = NULL;
    assert_ok(json_parse(test_arena(), event->encoded, &value));
    return value;
}

Test(events, filters_and_pages) {
    Db *db = test_database()->db;
    const Event events[] = {
        {"run.started", 1000, "r1"},
        {"runner.started", 2000},
        {"capability.denied", 3000, "r1", "a", .reason = REASON_POLICY_DENIED},
        {"capability.denied", 4000, "r2", "a", .reason = REASON_UNKNOWN_OP},
        {"run.finished", 5000, "r1"},
    };
    Tx *tx = tx_begin(db, test_arena(), "acme");
    for (size_t i = 0; i < COUNT(events); i++)
        events_append(tx, &events[i]);
    assert_ok(tx_commit(tx));
    cr_assert_str_eq(positions(db, (EventFilter){0}), "");
    int64_t moved = 0;
    assert_ok(events_sequence(db, "acme", 100, &moved));

    cr_assert_str_eq(positions(db, (EventFilter){.after = 1, .limit = 2}), "2 3");
    cr_assert_str_eq(positions(db, (EventFilter){.before = 5, .newest_first = true, .limit = 3}), "4 3 2");
    cr_assert_str_eq(positions(db, (EventFilter){.run_id = "r1"}), "1 3 5");
    cr_assert_str_eq(positions(db, (EventFilter){.run_id = "r2", .op_id = "a"}), "4");
    cr_assert_str_eq(positions(db, (EventFilter){.type = "run."}), "1 5");
    cr_assert_str_eq(positions(db, (EventFilter){.type = "run"}), "");
    cr_assert_str_eq(positions(db, (EventFilter){.type = "%."}), "");
    cr_assert_str_eq(positions(db, (EventFilter){.reason = "policy_denied"}), "3");
    cr_assert_str_eq(positions(db, (EventFilter){.since = 2000, .until = 4000}), "2 3");
    cr_assert_eq(read_page(db, "zenith", (EventFilter){0}).count, 0);
}

Test(events, a_range_of_times_is_exact_however_the_clocks_disagree) {
    Db *db = test_database()->db;
    Random random = {3};
    int64_t times[200], moved = 0;
    for (size_t i = 0; i < COUNT(times); i++) {
        times[i] = 1000 + 10 * (int64_t)i - (int64_t)random_below(&random, i < 100 ? 30 : 300);
        assert_ok(events_record(db, "acme", &(Event){"test.timed", times[i]}));
        if (random_below(&random, 4) == 0 || i == COUNT(times) - 1)
            assert_ok(events_sequence(db, "acme", 1000, &moved));
    }
    for (int round = 0; round < 200; round++) {
        EventFilter filter = {.since = 900 + (int64_t)random_below(&random, 2200)};
        filter.until = filter.since + (int64_t)random_below(&random, 400);
        Texts wanted = {0};
        for (size_t i = 0; i < COUNT(times); i++)
            if (filter.since <= times[i] && times[i] < filter.until)
                PUSH(test_arena(), &wanted, format("%zu", i + 1));
        cr_assert_str_eq(positions(db, filter), texts_join(test_arena(), wanted, " "));
    }
}

Test(events, a_page_of_a_family_is_that_of_its_types_merged) {
    Db *db = test_database()->db;
    const char *const types[] = {"run", "run.a", "run.a.b", "run.z", "runner.a", "path.a"};
    Random random = {5};
    bool in_family[100];
    int64_t moved = 0;
    Tx *tx = tx_begin(db, test_arena(), "acme");
    for (size_t i = 0; i < COUNT(in_family); i++) {
        const char *type = types[random_below(&random, COUNT(types))];
        in_family[i] = text_starts_with(type, "run.");
        events_append(tx, &(Event){type, 1001 + (int64_t)i});
    }
    assert_ok(tx_commit(tx));
    assert_ok(events_sequence(db, "acme", 1000, &moved));
    for (int round = 0; round < 100; round++) {
        EventFilter filter = {.type = "run.",
                              .after = (int64_t)random_below(&random, 60),
                              .until = 1030 + (int64_t)random_below(&random, 80),
                              .limit = 1 + (int64_t)random_below(&random, 20),
                              .newest_first = round % 2};
        Texts wanted = {0};
        for (int64_t i = 1; i <= 100 && (int64_t)wanted.count < filter.limit; i++) {
            int64_t position = filter.newest_first ? 101 - i : i;
            if (in_family[position - 1] && position > filter.after && 1000 + position < filter.until)
                PUSH(test_arena(), &wanted, format("%ld", position));
        }
        cr_assert_str_eq(positions(db, filter), texts_join(test_arena(), wanted, " "));
    }
}

Test(events, keep_their_bytes_and_cannot_be_changed_by_the_gateway) {
    STATEMENT(change, "UPDATE events SET body = ''");
    STATEMENT(erase, "DELETE FROM events");
    STATEMENT(erase_pending, "DELETE FROM pending_events");
    STATEMENT(plant, "INSERT INTO events (position, time, type, body) VALUES (9, 0, 'planted', '')");
    Db *db = test_database()->db;
    Event event = {"tool.called",
                   .details = json("{'amount':10.10,'name':'a\\u0000b','type':'forged','position':7}")};
    int64_t moved = 0;
    assert_ok(events_record(db, "acme", &event));
    assert_ok(events_sequence(db, "acme", 100, &moved));
    const char *stored = read_page(db, "acme", (EventFilter){0}).items[0].encoded.data;
    assert_mentions(stored, "{\"amount\":10.10,\"name\":\"a\\u0000b\",\"org\":\"acme\",");
    cr_assert(!mentions(stored, "forged") && !mentions(stored, "position"));

    const Statement *barred[] = {&change, &erase, &erase_pending, &plant};
    for (size_t i = 0; i < COUNT(barred); i++)
        assert_fails(db_query(db, test_arena(), "acme", barred[i], NO_PARAMS, NULL), REASON_INTERNAL,
                     "permission denied");
}

typedef struct {
    Db *db;
    int64_t number;
} Writer;

/* Holds each insert for a while, so that commits land out of the order of insertion, and rolls some back. */
static void write_and_sequence(void *context) {
    const Writer *writer = context;
    Random random = {(uint64_t)writer->number + 1};
    for (int64_t written = 0, moved; written < EVENTS_EACH;) {
        AUTO_TX Tx *tx = tx_begin(writer->db, test_arena(), "acme");
        events_append(
            tx, &(Event){"test.written", .exit_code = SOME(writer->number), .duration_ms = SOME(written)});
        assert_ok(tx_flush(tx));
        task_sleep(test_loop(), (int64_t)random_below(&random, 4));
        if (random_below(&random, 5) == 0)
            continue;
        assert_ok(tx_commit(tx));
        written++;
        assert_ok(events_sequence(writer->db, "acme", 3, &moved));
    }
}

Test(events, a_reader_misses_nothing_while_many_gateways_write_and_sequence) {
    TestDatabase *database = test_database();
    Writer writers[WRITERS];
    TaskGroup group = {0};
    for (int i = 0; i < WRITERS; i++)
        writers[i] = (Writer){test_pool(database->url), i};
    for (int i = 0; i < WRITERS; i++)
        task_group_spawn(test_loop(), &group, write_and_sequence, &writers[i]);

    int64_t seen = 0, next_of[WRITERS] = {0};
    for (bool writing = true; writing; task_sleep(test_loop(), 3)) {
        writing = group.running > 0;
        EventPage page = read_page(database->db, "acme", (EventFilter){.after = seen});
        for (size_t i = 0; i < page.count; i++) {
            const Json *event = parsed(&page.items[i]);
            cr_assert_eq(page.items[i].position, ++seen);
            cr_assert_eq(int_at(event, "/durationMs"), next_of[int_at(event, "/exitCode")]++);
        }
    }
    cr_assert_eq(seen, WRITERS * EVENTS_EACH);
}
