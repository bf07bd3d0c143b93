/* Agents that work through the shipped `capgate run` and `capgate mcp`, which have little patience. They
 * believe what they are told: a pending call is repeated without an id, and a failed one is given up. One
 * person approves whatever they have asked for, whether or not they still wait for it. */
#pragma once

#include "tests/support/person.h"

enum { CALLER_PATIENCE_MS = 500 };

typedef struct {
    const char *reference; /* its key at the bank, or the word that it appends to the journal */
    bool pays;
    const char *refusal; /* the reason that it must be denied for, if any */
    const Json *line;    /* the last that its agent was told */
} Told;

typedef struct Callers Callers;

typedef struct {
    Callers *all;
    const char *name;
    bool mcp;
    Background *process;
    Random random;
    LIST(Told *) calls;
    size_t successes, pendings;
    const char *journal; /* as it read it last of all; NULL if it could not */
    Ran exit;
} Caller;

struct Callers {
    const Stack *stack;
    Caller each[2];
    Person *approver;
    bool holding, stopping, stopped;
    TaskGroup callers, approving;
};

Callers *callers_start(const Stack *stack, uint64_t seed);
/* Returns once each has a payment that waits for the approver, who leaves it waiting. */
void callers_hold(Callers *callers);
/* Returns once the approver has caught up. */
void callers_release(Callers *callers);
void callers_signal(const Callers *callers, int signal);
/* Lets everything that they asked for happen, and then closes their input. */
void callers_stop(Callers *callers);
bool line_says(const Json *line, const char *status_or_reason);
