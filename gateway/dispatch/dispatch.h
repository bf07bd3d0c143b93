/* Dispatch: the workers that have dialled this gateway, and the attempts that it has handed them.
 * All of it is a cache of what workers say and the database holds, so a gateway may die at any time. */
#pragma once

#include "gateway/ops/driver.h"
#include "lib/wire/dispatch.h"

/* The open reply down which a worker's assignments go. */
typedef struct {
    HttpRequest *http;
    Buffer outbox;
    Signal changed;
} Channel;

/* Lives as long as the gateway. */
typedef struct {
    const char *name;
    bool enrolled;
    bool draining;
    PublicKey evidence_key;

    Arena *status_arena;
    WorkerStatus status;
    Channel *channel;      /* NULL while it has none */
    int64_t channel_count; /* how many it has opened */
    int64_t heard_at;      /* monotonic, like every time here */
    int64_t left_at;
    int64_t announced_at;

    int64_t assigned;      /* by this gateway */
    int64_t elsewhere;     /* by others, as last heard */
    int64_t browsers;      /* its sessions, when one was last about to open */
    int64_t resting_until; /* after a fault */
    int64_t full_until;    /* after its supervisor turned an op away */
    int64_t full_pause_ms; /* grows while it goes on doing so */
    Map *trees;            /* run -> Tree: what its supervisor was last sent */
} Worker;

typedef struct {
    int64_t version;
    Hash hash;
} Tree;

typedef struct Delivery Delivery;

/* One grant in a worker's hands. */
typedef struct {
    Permit *permit;
    Worker *worker;
    const char *instance; /* the worker's, when it was given the grant */
    Grant grant;
    Hash grant_hash;
    int64_t confirmed_at; /* when the worker last said that it has it */
    size_t users;         /* requests that are using the permit */
    bool unpacking;       /* a large report on it is being read */
    Delivery *delivery;
    Signal changed;
} Attempt;

typedef struct {
    const char *grant_key_source;
    int64_t queue_max;
    int64_t queue_wait_ms;
    int64_t burst;
    int64_t worker_wait_ms;
    int64_t image_max_bytes;

    Gateway *gateway;
    SigningKey grant_key;
    Map *workers;  /* name -> Worker */
    Map *attempts; /* grant hash -> Attempt */
    Map *shares;   /* org -> its ops that run or wait; see placement.c */
    Map *images;   /* "ORG/DIGEST" of those found since the last refresh */
    int64_t placements;
    int64_t offers;    /* how often places have been offered */
    size_t homed;      /* waiting ops that only one worker can take */
    Watch *next_offer; /* for when an org that is being paced may go on */
    Arena *gateways_arena;
    Texts gateways;
} Dispatch;

extern const Service dispatch_service;
Dispatch *dispatch_of(const Gateway *gateway);

/* The Executor of sandboxed ops. */
void sandbox_execute(Gateway *gateway, Permit *permit, Arena *arena, Outcome *outcome);
MUST_USE Result sandbox_check_room(Gateway *gateway, const char *org);
bool sandbox_must_wait(Gateway *gateway, const PermitTerms *terms);

/* roster.c */

/* Reads the enrolled workers and the living gateways, and counts this one among them. */
MUST_USE Result roster_refresh(Dispatch *dispatch);
void roster_free(Dispatch *dispatch);
/* The caller's entry. Fails with misdirected for another gateway's request, and forbidden if not enrolled. */
MUST_USE Result roster_caller(Request *request, Worker **worker);
void roster_hear(Dispatch *dispatch, Worker *worker, const WorkerStatus *status);
/* Lets attempts and waiting ops look again at a worker that has come, gone or changed. */
void roster_changed(Dispatch *dispatch, const Worker *worker);
/* Whether it is in touch and has a supervisor. */
bool worker_present(const Worker *worker);
/* Why a worker with this supervisor and pinned key is NO_GO; none is GO. */
Shortfalls worker_shortfalls(Arena *arena, const SupervisorHello *supervisor, PublicKey pinned);
/* Nothing happens while it has no channel. */
void worker_send(Worker *worker, const Parcel *parcel);
Tree worker_tree(const Worker *worker, const char *org, const char *run_id); /* the empty one if unknown */
void worker_remember_tree(Worker *worker, const char *org, const char *run_id, Tree tree);
void worker_forget_tree(Worker *worker, const char *org, const char *run_id);

/* placement.c */

/* Takes a place on the worker named `home`, or for NULL on the best one, waiting on `changed` until the
 * permit stops or `since` is too long ago. Records the wait in the op's row. Fails with overloaded, a NO_GO
 * reason, worker_unavailable (browser_closed for a home), or the permit's. */
MUST_USE Result placement_take(Dispatch *dispatch, Permit *permit, const char *home, int64_t since,
                               Signal *changed, Worker **worker);
/* Whether other gateways' ops may have filled it, so that its supervisor could well turn the next away. */
bool worker_seems_full(const Worker *worker, int64_t assigned);
void placement_release(Dispatch *dispatch, const Permit *permit, Worker *worker);
void placement_start(Dispatch *dispatch);
void placement_stop(Dispatch *dispatch);
/* Hands free places to waiting ops, first to the org that holds the fewest. */
void placement_offer(Dispatch *dispatch);
size_t placement_waiting(const Dispatch *dispatch);

/* presented.c */

/* A grant that its worker has shown, of an attempt that is running here or on another gateway. */
typedef struct {
    Worker *worker;
    Grant grant; /* in the request's arena */
    Hash grant_hash;
    int64_t workspace_version;
    Attempt *attempt; /* if it is this gateway's; it cannot end before presented_release() */
    Permit *permit;
} Presented;

#define AUTO_PRESENTED __attribute__((cleanup(presented_release)))
/* Reads the body's parcel, whose first part is the grant, and sets only `worker` and `grant_hash`. */
MUST_USE Result presented_open(Request *request, ParcelReader *body, Parcel *parcel, Presented *presented);
/* The same, and then verifies the grant and sets the rest. lease_lapsed if the attempt is over. */
MUST_USE Result presented_read(Request *request, ParcelReader *body, Parcel *parcel, Presented *presented);
/* The same, but leaves the other parts to parcel_read_rest(). */
MUST_USE Result presented_read_grant(Request *request, ParcelReader *body, Parcel *parcel,
                                     Presented *presented);
/* Gives up `attempt` and `permit`, as a request must before it does anything slow. */
void presented_release(Presented *presented);
/* Verifies a grant, and that it was made for this worker. */
MUST_USE Result grant_of_worker(const Dispatch *dispatch, Arena *arena, const Worker *worker, Bytes text,
                                Grant *grant);
AttemptKey grant_attempt(const Grant *grant);

/* supplies.c: image_invalid unless the org may use this image, which a supervisor may hold for another org.
 */
MUST_USE Result image_check(Dispatch *dispatch, const char *org, Hash digest);

/* delivery.c */

/* What a worker brought back, on its way from the request that brought it to the attempt's executor. */
struct Delivery {
    Arena *arena;
    ParcelType type;
    Outcome outcome;
    Hash workspace_held; /* for PARCEL_NEED_WORKSPACE */
    size_t holders;
    bool acknowledged;
    Signal settled;
};

/* The executor's side: the worker's request succeeds if the outcome is acknowledged before `arena` goes. */
void delivery_hold(Delivery *delivery, Arena *arena);
void delivery_acknowledge(void *delivery);
/* Whether no program was started, and another grant may do better. */
bool delivery_invites_retry(const Delivery *delivery);

/* Handlers of the workers' routes. */
RouteHandler serve_assignments, serve_heartbeat; /* channel.c */
RouteHandler serve_link;                         /* link.c */
RouteHandler serve_blobs, serve_image;           /* supplies.c */
RouteHandler receive_output, receive_report;     /* delivery.c */
