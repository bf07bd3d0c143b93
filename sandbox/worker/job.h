/* One grant in the worker's hands, from its assignment until a gateway has acknowledged what came of it.
 *
 * - A job whose lease no gateway renews hangs up on its supervisor, which kills the sandbox.
 *   A session of processes loses only that step.
 * - A report is kept, and sent again, until a gateway has committed or refused it.
 * - An op that could reach outside and whose report is refused ends as outcome_unknown.
 *
 * The functions that return a Result yield. */
#pragma once

#include "sandbox/worker/lines.h"

typedef struct {
    Worker *worker;
    Arena *arena;
    const char *gateway_id;
    Bytes grant_text;
    Hash grant_hash;
    Grant grant; /* not verified */
    Bytes request;
    Bytes delta;

    int64_t accepted_at; /* monotonic */
    int64_t lease_ms;
    int64_t lease_until; /* 0 once a gateway has said that it lapsed */
    HttpCancel stopped;  /* set when it is to stop; ends its fetches */
    Signal changed;

    int socket; /* to the supervisor */
    bool cancel_sent;
    bool paused;
    bool conversed; /* the supervisor has said its last */

    Buffer unsent[2]; /* live stdout and stderr */
    int64_t output_pieces;
    bool output_failed;
    TaskGroup output_sender;

    int link; /* where its egress process asks, or -1. A browser's next step takes it over */
    TaskGroup relay;
    int64_t calls_waiting; /* for a person */
} WorkerJob;

/* Takes the arena that holds the parcel. An assignment that is already in hand is ignored. */
void job_accept(Worker *worker, const char *gateway_id, Arena *arena, const Parcel *assignment);
/* Cancels it, or for lease_lapsed kills its sandbox outright. */
void job_stop(WorkerJob *job, Reason reason);
bool job_is_step_of(const WorkerJob *job, const Grant *opening);
/* Kills every sandbox, when the worker can wait no longer. */
void jobs_abandon(Worker *worker);

/* transfers.c */

/* Fetch what a frame of the supervisor asks for into a file that has no name. */
MUST_USE Result job_fetch_blobs(WorkerJob *job, Bytes needs, int *fd);
MUST_USE Result job_fetch_image(WorkerJob *job, int *fd);
/* Passes a FRAME_OUTPUT on without waiting; what arrives while one request is under way forms the next. */
void job_pass_output(WorkerJob *job, const Frame *frame);
/* Sends the parcel, and the pack if `pack_fd` is not -1, until a gateway acknowledges or refuses it. */
MUST_USE Result report_deliver(Worker *worker, const char *gateway_id, const Parcel *parcel, int pack_fd);
