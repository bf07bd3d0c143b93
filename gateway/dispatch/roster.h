/* The workers: what an operator enrolled, and what each has told this gateway. A worker is known by the name
 * in its certificate, and gets in only while that name is enrolled. Only the functions that return a Result
 * yield. */
#pragma once

#include "gateway/dispatch/dispatch.h"

/* The open reply down which a worker's assignments go. */
typedef struct {
    HttpRequest *http;
    Buffer outbox;
    Signal changed;
} WorkerChannel;

/* Lives as long as the gateway. Its times are monotonic. */
typedef struct {
    const char *name;
    bool enrolled;
    bool draining;
    PublicKey evidence_key;

    Arena *status_arena;
    WorkerStatus status;
    WorkerChannel *channel; /* NULL while it has none */
    int64_t channel_count;  /* how many it has opened */
    int64_t heard_at;
    int64_t left_at;
    int64_t announced_at;

    int64_t assigned;      /* by this gateway */
    int64_t elsewhere;     /* by others, as last heard */
    int64_t sessions;      /* when one was last about to open */
    int64_t resting_until; /* after a fault */
    int64_t full_until;    /* after its supervisor turned an op away */
    int64_t full_pause_ms; /* grows while it goes on doing so */
    Map *snapshots;        /* run -> SentSnapshot */
} RosterWorker;

/* Reads the enrolled workers and the living gateways, and counts this one among them. */
MUST_USE Result roster_refresh(Dispatch *dispatch);
void roster_free(Dispatch *dispatch);
/* The caller's entry. Fails with misdirected for another gateway's request, and forbidden if not enrolled. */
MUST_USE Result roster_caller(Request *request, RosterWorker **worker);

/* Keeps its status. True if it or its supervisor has restarted since the last. */
bool worker_hear(RosterWorker *worker, const WorkerStatus *status);
/* Whether it is in touch and has a supervisor; and whether it is not draining or stopping either. */
bool worker_present(const RosterWorker *worker);
bool worker_takes_ops(const RosterWorker *worker);
/* Whether other gateways' ops may have filled it, so that its supervisor could well turn the next away. */
bool worker_seems_full(const RosterWorker *worker, int64_t assigned);
/* Why a worker with this supervisor and pinned key is NO_GO; none is GO. */
Shortfalls worker_shortfalls(Arena *arena, const SupervisorHello *supervisor, PublicKey pinned);
/* Nothing happens while it has no channel. */
void worker_send(RosterWorker *worker, const Parcel *parcel);

/* The version of a view of a run's workspace that a supervisor was sent last, so that it gets only the
 * changes since. It is a guess: a supervisor that has another says so. Zeroed if there is none. */
typedef struct {
    int64_t version;
    Hash hash;
} SentSnapshot;

SentSnapshot worker_snapshot(const RosterWorker *worker, const char *org, const char *run_id,
                             WorkspaceView view);
void worker_set_snapshot(RosterWorker *worker, const char *org, const char *run_id, WorkspaceView view,
                         SentSnapshot snapshot);
