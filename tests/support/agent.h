/* A registered runner inside the test's own process. It sends whatever it is told, with none of a runner's
 * own checks, so that a test meets the gateway's. */
#pragma once

#include "runner/runner.h"
#include "tests/support/stack.h"

typedef struct {
    const Stack *stack;
    Runner *runner;
    const char *run; /* the id of the one it claimed last */
    bool renews;     /* a certificate that has ended, as the shipped runner does, and then calls again */
} Agent;

/* Enrols with the build last made for the stack's org and this specialist (NULL for the default one). */
Agent *agent_enrol(const Stack *stack, const char *specialist);
/* That, and a claim. */
Agent *agent_start(const Stack *stack);
/* The same two, with a runner that is bound to this person. */
Agent *agent_enrol_for(const Stack *stack, const char *specialist, const char *person);
Agent *agent_start_for(const Stack *stack, const char *person);
/* `more` has further members of the claim (with ' for "), or is NULL. The run, or a problem as below. */
Json *agent_claim(Agent *agent, const char *more);

/* The reply; for a problem, {"problem": REASON, "detail": MESSAGE}. */
Json *reply_or_problem(Remote *remote, const RemoteCall *call);
/* The same, as the agent. `body` is sent as it is, and may be NULL.
 * A path that does not start with /v1 is taken to be beneath the agent's run. */
Json *agent_call(const Agent *agent, const char *method, const char *path, const char *body);
/* These take an op with ' for ". One waits for its result or for a person to be needed; the other does not.
 */
Json *agent_op(const Agent *agent, const char *op);
Json *agent_send(const Agent *agent, const char *id, const char *op);
Json *agent_await(const Agent *agent, const char *id);
/* `query` is more parameters, such as "&executable=true". */
Json *agent_upload(const Agent *agent, const char *path, const char *query, const char *content);
