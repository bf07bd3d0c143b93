/* One grant in the worker's hands, from its assignment until a gateway has acknowledged what came of it. */
#pragma once

#include "sandbox/worker/lines.h"

typedef struct {
    Worker *worker;
    Arena *arena;
    const char *gateway_id;
    Bytes grant_text;
    Hash grant_hash;
    Bytes request;
    Bytes delta;
    bool external; /* it can reach the outside */

    int64_t accepted_at; /* monotonic */
    int64_t lease_ms;
    int64_t lease_until; /* 0 once a gateway has said that it lapsed */
    HttpCancel stopped;  /* set when it is to stop; ends its fetches */
    Signal changed;

    int socket; /* to the supervisor */
    Watch *watch;
    bool readable;
    bool cancel_sent;

    Buffer unsent[2];    /* live stdout and stderr */
    bool output_awaited; /* the grant's `live` */
    bool conversed;      /* the supervisor has said its last */
    int64_t output_pieces;
    bool output_failed;
    TaskGroup output_sender;

    int link;         /* where its egress process asks, or -1 */
    bool link_shared; /* a browser session's, which its next step takes over */
    bool link_asked;
    bool link_released;
    Signal link_changed;
    TaskGroup relay;
    int64_t calls_waiting; /* for a person */
    bool paused;
} Job;

/* Takes the arena that holds the parcel. An assignment that is already in hand is ignored. */
void job_accept(Worker *worker, const char *gateway_id, Arena *arena, const Parcel *assignment);
/* Cancels it, or for lease_lapsed kills its sandbox outright. */
void job_stop(Job *job, Reason reason);
/* Kills every sandbox, when the worker can wait no longer. */
void jobs_abandon(Worker *worker);

/* transfers.c */

/* Fetch what a frame of the supervisor asks for into a file that has no name. */
MUST_USE Result job_fetch_blobs(Job *job, Bytes needs, int *fd);
MUST_USE Result job_fetch_image(Job *job, int *fd);
/* Passes a FRAME_OUTPUT on without waiting; what arrives while one request is under way forms the next. */
void job_pass_output(Job *job, const Frame *frame);
/* Sends the parcel, whose first part is filled in here, and the pack if `pack_fd` is not -1, until a gateway
 * acknowledges or refuses it. */
MUST_USE Result job_deliver(Job *job, Parcel parcel, int pack_fd);

/* relay.c: a task that serves job->link until the egress process is gone. */
void job_relay(void *job);

/* sessions.c: waits, in a task of its own, on the socket of a FRAME_SESSION. */
void job_follow_session(const Job *opening, int socket);
