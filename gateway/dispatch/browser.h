/* What is particular to dispatching a browser step: all of a run's sessions are on one worker, a grant may
 * carry a secret or release a held request, and a session's end is recorded whether or not an op asked. */
#pragma once

#include "gateway/dispatch/dispatch.h"
#include "lib/wire/report.h"

/* placement_take(), on the worker that has the run's sessions. */
MUST_USE Result browser_place(Dispatch *dispatch, Arena *arena, Permit *permit, int64_t since,
                              Signal *changed, Worker **worker);
MUST_USE Result browser_complete_grant(Dispatch *dispatch, Arena *arena, const PermitTerms *terms,
                                       const Worker *worker, Grant *grant);
/* Adds the session's end to the outcome. */
void browser_describe(Arena *arena, const Grant *grant, const Report *report, Outcome *outcome);

RouteHandler receive_closing;

/* Its worker has said that the grant's session is closed, or has `refused` the step that was to open it. */
MUST_USE Result browser_forget_session(Db *db, const Grant *grant, bool refused);
/* Records browser.closed for the sessions that went with their workers. A worker's silence counts only as far
 * as this gateway has been up, with its database, to hear it. */
MUST_USE Result browser_record_losses(Dispatch *dispatch, int64_t listening_ms);
