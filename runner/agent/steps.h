/* The steps that a runner sends to its agent's session. Each one exchanges files: the agent's home and, with
 * own tools, the workspace. They are ops, and are recorded, so they are sent only when something may have
 * changed. All yield but steps_note_activity() and steps_stop(). */
#pragma once

#include "runner/ops.h"
#include "runner/workdir/workdir.h"

typedef struct {
    HeldRun *run;
    const char *process_id; /* the agent's */
    Workdir *workdir;       /* only if the agent itself works in it */
    Result closed; /* has a reason once a step has heard that the session closed, which is said once */

    int64_t active_since, active_at; /* of what no exchange has followed yet; 0 if there is none */
    int64_t follow_up_max_ms; /* with own tools: the longest that a silent agent goes without an exchange */
    Texts refusals;           /* the first few programs that it could not start, in the run's arena */
    uint64_t refreshes_asked, refreshes_done;
    Reason complaint; /* the last that the person was told of */
    bool stopped;
    Signal changed;
} Steps;

/* The step's line. `more` has further arguments, and may be NULL. */
Json *steps_send(Steps *steps, Arena *arena, StepAction action, Json *more);
/* A line's status as a Result. */
MUST_USE Result step_outcome(const Json *line);
/* Exchanges files with the workspace now. `steps` is a Steps. */
MUST_USE Result steps_exchange(void *steps);

/* A task of a Steps: exchanges files, also with the folder, after activity and when asked to, until stopped.
 */
void steps_keep_exchanging(void *context);
void steps_note_activity(Steps *steps);
/* Brings the person's latest changes in the folder to the agent, and waits a moment for that. */
void steps_refresh(Steps *steps);
void steps_stop(Steps *steps);
