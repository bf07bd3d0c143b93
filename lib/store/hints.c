#include "lib/store/hints.h"

#include "lib/base/log.h"
#include "lib/store/pool.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

/* NOTIFY takes one lock for the whole cluster, so hints gather this long and go outside the work's commits.
 */
#define GATHER_MS 10
#define PAYLOAD_MAX 7900
#define TOPIC_MAX 1000
#define RECONNECT_MS 500

STATEMENT(listen_for_hints, "LISTEN capgate_hints");
STATEMENT(notify_hints, "SELECT pg_notify('capgate_hints', payload) FROM unnest($1::text[]) payload");

typedef TAILQ_HEAD(, HintWatch) Watchers;

struct HintWatch {
    TAILQ_ENTRY(HintWatch) link;
    Hints *hints;
    Signal signal;
    bool hinted;
    char topic[];
};

struct Hints {
    Db *db;
    uint64_t sender; /* the first line of each payload, by which a pool knows its own */
    Map *watchers;
    Map *unsent;
    bool sending, listening, closing;
    Signal listener_news;
    TaskGroup tasks;
};

Hints *hints_new(Db *db) {
    Hints *hints = allocate(sizeof *hints);
    *hints = (Hints){.db = db, .watchers = map_new(), .unsent = map_new()};
    random_fill(&hints->sender, sizeof hints->sender);
    return hints;
}

void hints_free(Hints *hints) {
    hints->closing = true;
    signal_wake_all(&hints->listener_news);
    task_group_wait(db_loop(hints->db), &hints->tasks);
    map_free(hints->watchers);
    map_free(hints->unsent);
    free(hints);
}

static void wake(Watchers *watchers) {
    for (HintWatch *watch = watchers ? TAILQ_FIRST(watchers) : NULL; watch; watch = TAILQ_NEXT(watch, link)) {
        watch->hinted = true;
        signal_wake_all(&watch->signal);
    }
}

static const char *sender_line(Arena *arena, const Hints *hints) {
    return text_format(arena, "%016lx\n", hints->sender);
}

static Texts take_payloads(Arena *arena, Hints *hints) {
    Texts payloads = {0};
    AUTO_BUFFER Buffer payload = buffer_new(PAYLOAD_MAX + 1);
    for (MapCursor at = {0}; map_next(hints->unsent, &at);) {
        if (payload.size + at.key.size >= PAYLOAD_MAX)
            PUSH(arena, &payloads, buffer_take(&payload, arena).data);
        if (payload.size == 0)
            buffer_append_text(&payload, sender_line(arena, hints));
        buffer_printf(&payload, "%.*s\n", BYTES_FORMAT(at.key));
    }
    PUSH(arena, &payloads, buffer_take(&payload, arena).data);
    map_free(hints->unsent);
    hints->unsent = map_new();
    return payloads;
}

static void send_hints(void *context) {
    Hints *hints = context;
    while (map_count(hints->unsent) > 0) {
        task_sleep(db_loop(hints->db), GATHER_MS);
        AUTO_ARENA Arena *arena = arena_new();
        Texts payloads = take_payloads(arena, hints);
        ignore(
            db_query(hints->db, arena, NULL, &notify_hints, PARAMS(payloads), NULL)); /* watchers poll too */
    }
    hints->sending = false;
}

void hint_send_here(Db *db, const char *topic) {
    wake(map_get(pool_hints(db)->watchers, bytes_of(topic)));
}

void hint_send(Db *db, const char *topic) {
    Hints *hints = pool_hints(db);
    hint_send_here(db, topic);
    if (strlen(topic) > TOPIC_MAX || !utf8_valid(bytes_of(topic)))
        return;
    map_put(hints->unsent, bytes_of(topic), hints);
    if (!hints->sending)
        task_group_spawn(db_loop(db), &hints->tasks, send_hints, hints);
    hints->sending = true;
}

void hint_on_commit(Tx *tx, const char *topic) {
    tx_on_commit(tx, hint_send, text_copy(tx_arena(tx), topic));
}

static void deliver_notifications(Hints *hints, PGconn *handle) {
    AUTO_ARENA Arena *arena = arena_new();
    for (PGnotify *notice; (notice = PQnotifies(handle)); PQfreemem(notice)) {
        if (text_starts_with(notice->extra, sender_line(arena, hints)))
            continue;
        for (Bytes rest = bytes_of(notice->extra), topic; bytes_split(&rest, '\n', &topic);)
            wake(map_get(hints->watchers, topic));
    }
}

static void on_readable(void *context, int events) {
    (void)events;
    signal_wake_all(context);
}

static void listen_until_lost(Hints *hints, Connection *connection) {
    AUTO_ARENA Arena *arena = arena_new();
    Call call = {.statement = &listen_for_hints};
    if (failed(
            connection_exchange(connection, arena, (Calls){&call, 1}, pool_options(hints->db)->timeout_ms)))
        return;
    /* Whatever was sent before now was missed. */
    for (MapCursor at = {0}; map_next(hints->watchers, &at);)
        wake(at.value);
    for (bool more = true; more && !hints->closing && PQconsumeInput(connection->handle);) {
        deliver_notifications(hints, connection->handle);
        /* Made anew each time, because libpq closes the socket as it finds it dead. */
        Watch *watch = watch_fd(connection->loop, PQsocket(connection->handle), READABLE, on_readable,
                                &hints->listener_news);
        more = signal_wait_idle(connection->loop, &hints->listener_news, FOREVER);
        watch_free(watch);
    }
}

static void listen_for_ever(void *context) {
    Hints *hints = context;
    Loop *loop = db_loop(hints->db);
    while (!hints->closing && !loop_stopping(loop)) {
        Connection *connection = NULL;
        if (succeeded(pool_connect(hints->db, &connection))) {
            if (connection->behind_pooler) {
                log_info("PostgreSQL is behind a pooler, so other gateways' changes are noticed by polling");
                connection_close(connection);
                return;
            }
            listen_until_lost(hints, connection);
            connection_close(connection);
        }
        if (!hints->closing)
            signal_wait_idle(loop, &hints->listener_news, RECONNECT_MS);
    }
}

HintWatch *hint_watch(Db *db, const char *topic) {
    Hints *hints = pool_hints(db);
    if (!hints->listening)
        task_group_spawn(db_loop(db), &hints->tasks, listen_for_ever, hints);
    hints->listening = true;

    Watchers *watchers = map_get(hints->watchers, bytes_of(topic));
    if (!watchers) {
        watchers = allocate(sizeof *watchers);
        TAILQ_INIT(watchers);
        map_put(hints->watchers, bytes_of(topic), watchers);
    }
    size_t size = strlen(topic) + 1;
    HintWatch *watch = allocate(sizeof *watch + size);
    watch->hints = hints;
    memcpy(watch->topic, topic, size);
    TAILQ_INSERT_TAIL(watchers, watch, link);
    return watch;
}

void hint_cleanup(HintWatch **watch) {
    if (!*watch)
        return;
    Map *by_topic = (*watch)->hints->watchers;
    Watchers *watchers = map_get(by_topic, bytes_of((*watch)->topic));
    TAILQ_REMOVE(watchers, *watch, link);
    if (TAILQ_EMPTY(watchers))
        free(map_remove(by_topic, bytes_of((*watch)->topic)));
    free(*watch);
    *watch = NULL;
}

bool hint_wait(HintWatch *watch, int64_t timeout_ms) {
    if (!watch->hinted)
        signal_wait_idle(db_loop(watch->hints->db), &watch->signal, timeout_ms);
    return hint_take(watch);
}

bool hint_take(HintWatch *watch) {
    bool hinted = watch->hinted;
    watch->hinted = false;
    return hinted;
}
