/* What sets each kind of session apart on a sandbox host, and how orgs share the places for one kind.
 * Everything here is pure. */
#pragma once

#include "sandbox/supervisor/plan.h"

typedef struct {
    OpHandler handler; /* of the ops that may be its steps */
    /* Narrows the plan that the grant would give any other op. */
    Result (*plan)(Arena *arena, const Grant *grant, Plan *plan);
    bool has_workspace;
    bool opens_anew; /* a grant that `opens` never enters a session that is there */
    int64_t per_run;
    int64_t grace_ms; /* what a step has beyond its own timeout */

    Reason closed;         /* there is no such session */
    Reason crashed;        /* its program has ended */
    Reason unavailable;    /* this host has no room for it */
    const char *title;     /* for messages: the kind's name at the start of a sentence, */
    const char *places;    /* what a worker has a number of, */
    const char *opener;    /* the step that starts one, */
    const char *cut_short; /* and what is known of a step that was stopped for another org's sake */
} SessionRules;
extern const SessionRules session_rules[SESSION_KINDS];

/* The operator's, for one kind. */
typedef struct {
    int64_t capacity;
    int64_t idle_ms;
} SessionLimits;

/* What closing a session would cost its org, least first. */
typedef enum { LOSES_STATE, LOSES_HELD_REQUEST, LOSES_AGENT, LOSES_STEP, MUST_FINISH_STEP } SessionLoss;

typedef struct {
    const char *org;
    const char *run_id;
    bool server;  /* an MCP server's */
    bool closing; /* already, for another cause */
    SessionLoss loss;
    int64_t used_at;
    struct Session *session;
} SessionPlace;
typedef LIST(SessionPlace) SessionPlaces;

/* Whether the grant may open its session, given the places of its kind that are `taken`. If none is free,
 * *displaced must close first: one that is closing anyway, or else the cheapest of the org that has the most,
 * provided that this org is not left with fewer than the grant's. */
MUST_USE Result session_find_place(const Grant *grant, SessionPlaces taken, int64_t capacity,
                                   const SessionPlace **displaced);
