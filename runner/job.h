/* What surrounds every mode's work: inputs checked, a run claimed and filled, signals heeded, and at the end
 * the run closed and its outputs fetched. */
#pragma once

#include "runner/program.h"
#include "runner/session.h"

enum { EXIT_BY_SIGNAL = 128 }; /* plus the signal's number, as in a shell */

typedef struct Job Job;
typedef Result JobFunction(Job *job, void *context);

struct Job {
    Program *program;
    Session session;
    HttpCancel stop;   /* set once the work should take nothing new and return */
    int signal;        /* what stopped it, if one did */
    LineReader *input; /* the work's own, while it has one: stopped with the job */
    bool serving;      /* the work is a server, which a signal ends in the ordinary way */
    RunEnding ending;
    Result ended; /* how ending the run went, once it has been tried */
    TaskGroup stopping;
};

/* Fails if the work does, or if the run did not end as asked. */
MUST_USE Result job_run(Program *program, JobFunction *work, void *context);
/* The same, for a mode that adds to what the flags ask of the run. */
RunOrder job_order(const RunnerOptions *options);
MUST_USE Result job_run_as(Program *program, const RunOrder *order, JobFunction *work, void *context);

/* Ends the job early, as the signal would. SIGINT cancels the run. Any other leaves it for another runner if
 * it waits for a person, has a pending op or --detach was given, and else cancels it too. */
void job_stop(Job *job, int signal);
