#include "lib/store/open_calls.h"

#include "lib/base/clock.h"
#include "lib/store/columns.h"
#include "lib/wire/op.h"

#define JOINABLE_MS (7 * DAY_MS)
#define KEPT_MS (90 * DAY_MS)

const Column open_call_columns[] = {
    {COLUMN(OpenCall, op_id)},
    {COLUMN(OpenCall, run_id)},
    {COLUMN(OpenCall, request_hash)},
    {COLUMN(OpenCall, labels), .sql = "r.labels"},
    {COLUMN(OpenCall, call_id)},
    {COLUMN(OpenCall, holder_run)},
    {COLUMN(OpenCall, holder_runner), .sql = "h.runner_id"},
    {COLUMN(OpenCall, holder_seen_at),
     .sql = "CASE WHEN h.state = 'active' AND NOT h.detached THEN h.seen_at END"},
    {0},
};

#define CALLS_OF_AGENT \
    "SELECT {columns} FROM open_calls c" \
    " JOIN runs r ON (r.org, r.id) = (c.org, c.run_id) JOIN runs h ON (h.org, h.id) = (c.org, c.holder_run)" \
    " WHERE r.specialist = $1 AND r.correlation_id IS NOT DISTINCT FROM $3" \
    " AND coalesce('verified ' || r.person, 'said ' || r.on_behalf_of) IS NOT DISTINCT FROM $2"

STATEMENT(find_any_alike, "SELECT WHERE EXISTS (SELECT FROM open_calls WHERE op_id = $1)"
                          " OR EXISTS (SELECT FROM open_calls WHERE call_id = $1)"
                          " OR EXISTS (SELECT FROM open_calls WHERE request_hash = $2)");
ROW_SEARCH(find_open_call, open_call_columns, CALLS_OF_AGENT " AND (c.op_id = $4 OR c.call_id = $4) LIMIT 1");
/* A program's request means the same only on the same files. */
ROW_SEARCH(find_twin_call, open_call_columns,
           CALLS_OF_AGENT
           " AND c.request_hash = $4 AND h.runner_id <> $5"
           " AND (h.state <> 'active' OR h.detached OR h.seen_at <= $6)"
           " AND EXISTS (SELECT FROM ops o WHERE (o.org, o.run_id, o.id) = (c.org, c.run_id, c.op_id)"
           " AND o.request_hash = $4 AND (o.op <> ALL ($9) OR o.workspace_hash = $7)"
           " AND CASE WHEN o.ended_at IS NULL THEN o.external OR o.approval_id IS NOT NULL"
           " ELSE o.external AND o.attempt > 0 AND o.ended_at > now_ms() - $8 END)"
           " ORDER BY holder_seen_at NULLS FIRST, c.opened_at LIMIT 1");
/* A call that its run turned away is opened again in the runner's next. */
STATEMENT(insert_open_call,
          "INSERT INTO open_calls AS old (op_id, run_id, request_hash, call_id, holder_run)"
          " VALUES ($1, $2, $3, $1, $2) ON CONFLICT (org, op_id) DO UPDATE SET run_id = $2, holder_run = $2"
          " WHERE old.request_hash = $3 AND old.holder_run = old.run_id"
          " AND (SELECT runner_id FROM runs WHERE id = old.holder_run) = $4");
STATEMENT(prune_open_calls, "DELETE FROM open_calls WHERE op_id = ANY (ARRAY(SELECT op_id FROM open_calls"
                            " WHERE opened_at < $1 ORDER BY opened_at LIMIT 8 FOR UPDATE SKIP LOCKED))");
STATEMENT(take_open_call,
          "UPDATE open_calls SET call_id = $3, holder_run = $4 WHERE op_id = $1 AND holder_run = $2");
STATEMENT(delete_open_call, "DELETE FROM open_calls c WHERE op_id = $1"
                            " AND (SELECT runner_id FROM runs WHERE id = c.holder_run) = $2");

/* As CALLS_OF_AGENT compares it. What a runner merely said never matches a verified person. */
static const char *for_whom(Tx *tx, const Run *run) {
    if (run->person)
        return text_format(tx_arena(tx), "verified %s", run->person);
    return run->on_behalf_of ? text_format(tx_arena(tx), "said %s", run->on_behalf_of) : NULL;
}

Result open_calls_have_alike(Tx *tx, const char *id, Hash request_hash, bool *any) {
    return tx_read(tx, &find_any_alike, PARAMS(id, request_hash), WHETHER_ANY(any));
}

Result open_call_find(Tx *tx, const Run *run, const char *id, OpenCall *call) {
    return tx_read(tx, &find_open_call, PARAMS(run->specialist, for_whom(tx, run), run->correlation_id, id),
                   INTO_RECORD(call));
}

Result open_call_find_twin(Tx *tx, const Run *run, Hash request_hash, int64_t unseen_since, OpenCall *call) {
    Texts programs = {0};
    for (OpKind kind = OP_UNSET + 1; kind < OP_KIND_COUNT; kind++)
        if (op_spec(kind)->runs_program)
            PUSH(tx_arena(tx), &programs, op_names[kind]);
    return tx_read(tx, &find_twin_call,
                   PARAMS(run->specialist, for_whom(tx, run), run->correlation_id, request_hash,
                          run->runner_id, unseen_since, run->workspace.hash, JOINABLE_MS, programs),
                   INTO_RECORD(call));
}

void open_call_insert(Tx *tx, const Run *run, const char *op_id, Hash request_hash) {
    tx_queue(tx, &prune_open_calls, PARAMS(run->read_at - KEPT_MS), NULL);
    tx_queue(tx, &insert_open_call, PARAMS(op_id, run->id, request_hash, run->runner_id), NULL);
}

Result open_call_take(Tx *tx, const OpenCall *call, const Run *run, const char *call_id, bool *taken) {
    return tx_read(tx, &take_open_call, PARAMS(call->op_id, call->holder_run, call_id, run->id),
                   WHETHER_ANY(taken));
}

Result open_call_delete(Db *db, Arena *arena, const char *org, const char *runner_id, const char *op_id) {
    return db_query(db, arena, org, &delete_open_call, PARAMS(op_id, runner_id), NULL);
}
