#include "lib/store/workers.h"

#include "lib/store/hints.h"

#include <string.h>

STATEMENT(enrol_worker, "INSERT INTO workers (name, evidence_key) VALUES ($1, $2) "
                        "ON CONFLICT (name) DO UPDATE SET evidence_key = excluded.evidence_key" WAS_CREATED);
STATEMENT(drain_worker, "UPDATE workers SET draining = $2 WHERE name = $1");
STATEMENT(remove_worker, "DELETE FROM workers WHERE name = $1");
STATEMENT(announce_worker, "UPDATE workers SET announced = $2, announced_at = now_ms() WHERE name = $1");
STATEMENT(list_workers, "SELECT name, evidence_key, draining, announced, now_ms() - announced_at, "
                        "announced_at FROM workers ORDER BY name");
STATEMENT(check_in_gateway,
          "WITH seen AS (INSERT INTO gateways VALUES ($1, now_ms()) "
          "              ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at), "
          "gone AS (DELETE FROM gateways WHERE id IN (SELECT id FROM gateways "
          "         WHERE id <> $1 AND seen_at < now_ms() - 10 * $2::bigint FOR UPDATE SKIP LOCKED)) "
          "SELECT id FROM gateways WHERE seen_at > now_ms() - $2::bigint UNION SELECT $1");
STATEMENT(check_out_gateway, "DELETE FROM gateways WHERE id = $1");

static Result require_enrolled(const Rows *rows, const char *name) {
    if (rows->affected == 0)
        return fail(REASON_NOT_FOUND, "No worker named %s is enrolled; see capgate worker enrol.", name);
    return ok();
}

void workers_enrol(Tx *tx, const char *name, PublicKey evidence_key, Rows *created) {
    Bytes key = {(const char *)evidence_key.bytes, sizeof evidence_key.bytes};
    tx_queue(tx, &enrol_worker, PARAMS(name, key), created);
    hint_on_commit(tx, WORKERS_TOPIC);
}

Result workers_set_draining(Tx *tx, const char *name, bool draining) {
    Rows rows;
    TRY(tx_query(tx, &drain_worker, PARAMS(name, draining), &rows));
    hint_on_commit(tx, WORKERS_TOPIC);
    return require_enrolled(&rows, name);
}

Result workers_remove(Tx *tx, const char *name) {
    Rows rows;
    TRY(tx_query(tx, &remove_worker, PARAMS(name), &rows));
    hint_on_commit(tx, WORKERS_TOPIC);
    return require_enrolled(&rows, name);
}

Result workers_announce(Db *db, const char *name, Bytes status) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(db, arena, NULL);
    tx_set(tx, "synchronous_commit", "off");
    Rows rows;
    tx_queue(tx, &announce_worker, PARAMS(name, status), &rows);
    TRY(tx_commit(tx));
    return require_enrolled(&rows, name);
}

Result workers_list(Db *db, Arena *arena, StoredWorkers *workers) {
    Rows rows;
    TRY(db_query(db, arena, NULL, &list_workers, NO_PARAMS, &rows));
    *workers = (StoredWorkers){0};
    FOR_EACH_ROW(row, &rows) {
        StoredWorker worker = {.name = row_text(row, 0),
                               .draining = row_bool(row, 2),
                               .announced = row_bytes(row, 3),
                               .announced_at = row_int(row, 5),
                               .silent_ms = row_int(row, 4)};
        memcpy(worker.evidence_key.bytes, row_bytes(row, 1).data, sizeof worker.evidence_key.bytes);
        PUSH(arena, workers, worker);
    }
    return ok();
}

Result gateways_check_in(Db *db, Arena *arena, const char *id, int64_t silence_ms, Texts *alive) {
    return db_texts(db, arena, NULL, &check_in_gateway, PARAMS(id, silence_ms), alive);
}

Result gateways_check_out(Db *db, const char *id) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(db, arena, NULL);
    tx_set_timeout(tx, 1000);
    tx_queue(tx, &check_out_gateway, PARAMS(id), NULL);
    return tx_commit(tx);
}
