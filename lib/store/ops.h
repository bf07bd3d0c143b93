/* Ops as rows: the request, the decision and what it was made on, the present attempt, and the result. The
 * table in ops.c says which members are stored, and which may change after the insert. Whoever changes an op
 * holds its run's row lock; only a lease is renewed without it. What returns a Result may yield. */
#pragma once

#include "lib/store/columns.h"
#include "lib/wire/op.h"
#include "lib/wire/view.h"

/* What an op is in an agent's story. Upkeep is a step that only lists or waits in an agent's session, and
 * its end is such a wait that returned its exit code. */
typedef enum { PART_NONE, PART_MODEL_CALL, PART_AGENT_START, PART_AGENT_END, PART_UPKEEP } OpPart;
extern const char *const op_part_names[];

typedef struct {
    const char *run_id;
    const char *id;
    int64_t number;
    OpKind kind; /* OP_UNSET if the request could not be made out */
    const char *tool;
    OpPart part;
    const char *correlation_id;
    const char *parent_id;
    const char *runner_id;
    Hash runner_hash;
    bool live;
    int64_t created_at;
    Hash request_hash; /* absent once erased, as is the salt */
    Bytes salt;

    const char *decision;
    const char *rule_id;
    Texts run_labels;
    Texts cleared_rules;
    bool reads_sensitive;
    bool sensitive;
    bool external;
    int64_t workspace_version;
    WorkspaceView workspace_view;
    Hash workspace_hash; /* of that view */
    const char *approval_id;
    bool approved;
    const char *approval_comment;
    bool waited;
    bool queues; /* it is a call from a sandbox that takes its place in a paused run's queue */

    const char *session_id; /* of a step of a session of processes; else NULL */
    bool behind;            /* it waits for an earlier step, and has no decision yet */
    int64_t session_opened; /* the number of the op that opened the session that it was decided for */
    NetworkMode session_network;
    Texts session_programs; /* the steps whose programs may have been running there */

    OpStatus status;
    Reason reason;
    int64_t attempt;
    const char *attempt_token;
    int64_t lease_expires_at;
    Reason cancel_reason; /* REASON_OK unless the running attempt is to stop */
    int64_t started_at;
    int64_t ended_at;
    int64_t exit_code;
    int64_t http_status;  /* of the vendor's reply; 0 if there was none */
    int64_t input_tokens; /* of a model call, as its provider counted them */
    int64_t output_tokens;
    int64_t waiting_attempt; /* see op_awaits_worker() */
    bool offered;            /* while it does: a worker has the grant, and may have accepted it */

    const char *resolution;
    const char *resolution_comment;
    const char *resolved_by;
    int64_t resolved_at;

    /* These can be large, so only op_get() reads them. */
    Bytes request;
    Bytes result;
    int64_t request_size; /* known to ops_list() too */
    /* If a new op has these, they are stored in place of its request, which is read back as any other. */
    const struct RequestPieces *pieces;
    Bytes request_root; /* these two are ops_insert()'s own */
    int64_t pieced_size;
    const char *sentence; /* what such a request asks; known to ops_list() */
    /* While it awaits approval: when its run's manifest ends, if the approval would outlast that. Known to
     * op_get(), and to the edit that asked. */
    int64_t cut_short_at;
} OpRecord;
typedef LIST(OpRecord) OpRecords;
extern const Column op_columns[];

/* Whether its attempt has begun, and no worker has taken it yet. It is then shown as queued. */
bool op_awaits_worker(const OpRecord *op);

/* Queues a look-up of ids[i] in run_ids[i]. */
void ops_find(Tx *tx, Texts run_ids, Texts ids, Rows *rows);
OpRecords ops_from_rows(const Rows *rows);
/* A run's ops that have no final status, oldest first. Flushes. */
MUST_USE Result ops_open(Tx *tx, const char *run_id, OpRecords *ops);
/* The ids of those queued ops whose turn has come: each that was approved or must be dispatched again; each
 * step that is now the first of its session; and, once nothing waits for a person or is still running after a
 * wait, the oldest of the rest. A call from a sandbox is started only by the task that answers it, so it is
 * left out unless it is `call_id`, which may be NULL. */
MUST_USE Result ops_startable(Db *db, Arena *arena, const char *org, const char *run_id, const char *call_id,
                              Texts *ids);
/* Whether that last condition holds. Flushes. */
MUST_USE Result ops_queue_moves(Tx *tx, const char *run_id, bool *moves);

/* Those of the run's ops that have these ids, with their requests. Flushes. */
MUST_USE Result ops_requests(Tx *tx, const char *run_id, Texts ids, OpRecords *ops);
/* The last `limit` steps of the same session that were started before this one, and its `session_programs`,
 * newest first, with their requests if those have at most `request_max` bytes. */
MUST_USE Result ops_earlier_steps(Db *db, Arena *arena, const char *org, const OpRecord *step, int64_t limit,
                                  int64_t request_max, OpRecords *ops);

/* The last `limit` calls to the same model profile before this one that its provider accepted, newest first,
 * with the sizes of their requests. Sensitive ones are left out unless this one is. */
MUST_USE Result ops_earlier_model_calls(Db *db, Arena *arena, const char *org, const OpRecord *call,
                                        int64_t limit, OpRecords *ops);

enum { WITH_REQUEST = 1, WITH_RESULT = 2 };
MUST_USE Result op_get(Db *db, Arena *arena, const char *org, const char *run_id, const char *id,
                       int contents, OpRecord *op);
MUST_USE Result op_missing(const char *run_id, const char *id);

/* It takes the request out of a record that has pieces. */
void ops_insert(Tx *tx, OpRecords ops);
/* Keeps the stored result if the struct has none, and a lease that was renewed meanwhile. */
void op_update(Tx *tx, const OpRecord *before, const OpRecord *op);

typedef struct {
    int64_t after; /* a number */
    int64_t limit;
    bool open_only;
    bool decided_only;
    bool without_upkeep; /* that has ended well */
    const char *ending;  /* see OP_ENDED_AS; may be NULL */
    int64_t request_max; /* requests of at most this size are read too */
} OpFilter;

/* Oldest first. */
MUST_USE Result ops_list(Db *db, Arena *arena, const char *org, const char *run_id, OpFilter filter,
                         OpRecords *ops);
/* The org's outcome_unknown ops that nobody has resolved, oldest first. Of `after`, the end time and the ids
 * count. */
MUST_USE Result ops_unresolved(Db *db, Arena *arena, const char *org, const OpRecord *after, int64_t limit,
                               OpRecords *ops);

typedef struct {
    const char *run_id;
    const char *op_id;
    int64_t attempt;
    Reason verdict;  /* out: REASON_OK, or why the attempt must stop */
    int64_t left_ms; /* out: of its lease */
} Lease;

/* Reads each verdict, and extends to `lease_ms` the leases of which a third is gone. Takes no run's lock. */
MUST_USE Result leases_renew(Db *db, const char *org, Lease *leases, size_t count, int64_t lease_ms);
