/* Dispatch carries sandboxed ops to the workers that have dialled this gateway, and their reports back.
 * All that it keeps can be learned again from the workers and the database, so a gateway may die at any time.
 *
 * In reading order: roster.h has the workers, and channel.c keeps in touch with them. placement.h queues an
 * op for one, by the rules of fairness.h. attempt.h signs its grant and waits. Under that grant the worker
 * may fetch (supplies.c), ask for its sandbox (link.c) and report (reports.c).
 *
 * Everything here yields, but for dispatch_of(), sandbox_check_room() and sandbox_must_wait(). */
#pragma once

#include "gateway/ops/driver.h"
#include "gateway/ops/permit.h"
#include "lib/wire/dispatch.h"

typedef struct {
    const char *grant_key_source;
    int64_t queue_max;
    int64_t queue_wait_ms;
    int64_t burst;
    int64_t worker_wait_ms;
    int64_t image_max_bytes;
    int64_t org_sessions_max;

    Gateway *gateway;
    SigningKey grant_key;
    Map *workers;   /* name -> RosterWorker */
    Map *attempts;  /* grant hash -> SandboxAttempt */
    Map *attachees; /* an attachment's name -> the runner that listens here; see attachments.c */
    Map *images;    /* "ORG/DIGEST" of those found since the last refresh */
    struct Placement *placement;
    Arena *gateways_arena;
    Texts gateways;
} Dispatch;

extern const Service dispatch_service;
Dispatch *dispatch_of(const Gateway *gateway);
/* Takes in a change of the workers or the images at once, and not at the next look. */
MUST_USE Result dispatch_refresh(Dispatch *dispatch);

/* The Executor of sandboxed ops. */
void sandbox_execute(Gateway *gateway, Permit *permit, Arena *arena, Outcome *outcome);
MUST_USE Result sandbox_check_room(Gateway *gateway, const char *org);
bool sandbox_must_wait(Gateway *gateway, const PermitTerms *terms);

/* The workers' routes. */
RouteHandler serve_assignments, serve_heartbeat;              /* channel.c */
RouteHandler serve_blobs, serve_image;                        /* supplies.c */
RouteHandler serve_link;                                      /* link.c */
RouteHandler receive_output, receive_report, receive_closing; /* reports.c */

/* attachments.c: the first two are the runner's routes. */
typedef struct {
    int64_t attempt;
} AttachQuery;
RouteHandler serve_attachment, receive_runner_segment, receive_worker_segment;
