/* Agents and approvers who keep a cluster busy, and remember everything that it told them. They retry only
 * as the runner itself does. */
#pragma once

#include "tests/support/agent.h"
#include "tests/support/person.h"

typedef struct {
    const char *run, *id;
    const char *payment;    /* its key at the bank, if it is one */
    const char *refusal;    /* the reason that it must be denied for, if any */
    Hash output;            /* of the one file that it writes, where that is known */
    const char *approval;   /* as acknowledged */
    int approvals, denials; /* votes that were acknowledged */
    bool is_step;     /* of its run's session; if it has an `output`, it prints the steps that ran there */
    const Json *line; /* its final result */
} SentOp;

typedef struct {
    const char *id;
    const char *journal; /* what output/journal must hold: the id of each append that was `ok` */
    const Json *upload;
} SentRun;

typedef struct {
    LIST(SentOp *) ops;
    LIST(SentRun *) runs;
    Texts complaints; /* requests that ended in a problem */
    size_t programs_run, payments_made;

    Person *approvers[2];
    bool stopping;
    TaskGroup clients;
} Load;

Load *load_start(const Stack *stack, uint64_t seed);
/* Returns once every client has finished its run. */
void load_stop(Load *load);
bool op_ended_as(const SentOp *op, const char *status_or_reason);
