/* What surrounds every mode's work: inputs are checked, a run is claimed and filled, signals are handled,
 * and at the end the run is closed and its outputs are fetched. A run with an op that may still happen is
 * left open. job_run() and job_read_lines() yield; job_stop() is safe from a callback. */
#pragma once

#include "runner/chain.h"
#include "runner/program.h"

enum { EXIT_BY_SIGNAL = 128 }; /* plus the signal's number, as in a shell */

typedef struct RunnerJob RunnerJob;
typedef Result JobFunction(RunnerJob *job, void *context);

struct RunnerJob {
    RunnerProgram *program;
    RunChain chain;
    HttpCancel stop;   /* set once the work should take nothing new and return */
    int signal;        /* what stopped it, if one did */
    LineReader *input; /* the work's own, while it has one: stopped with the job */
    Bytes unread;      /* input that job_read_lines() reads before stdin, and afterwards what it has left */
    bool handed_over;  /* another runner goes on from this run, and delivers --out */
    bool serving;      /* the work is a server, which a signal ends in the ordinary way */
    /* Optional: the work takes the signals itself. It is a callback, so it must not yield. */
    void (*on_signal)(void *context, int signal);
    void *signal_context;
    RunEnding ending;
    Result ended; /* how ending the run went, once it has been tried */
    TaskGroup stopping;
};

/* What the flags ask of the run. A mode may add to it. */
RunOrder job_order(const RunnerOptions *options);
/* Fails if the work does, or if the run did not end as asked. */
MUST_USE Result job_run(RunnerProgram *program, RunOrder order, JobFunction *work, void *context);
/* Ends the job early, as the signal would. SIGINT cancels the run. Any other leaves it for another runner if
 * it waits for a person, has a pending op or --detach was given, and else cancels it too. */
void job_stop(RunnerJob *job, int signal);
/* Gives each line of stdin, numbered from 0, a task and an arena, until stdin ends or the job stops. */
typedef void LineHandler(void *context, Arena *arena, Line line, size_t number);
MUST_USE Result job_read_lines(RunnerJob *job, size_t line_max, size_t at_once, LineHandler *handle,
                               void *context);
