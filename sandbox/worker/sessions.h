/* The sessions that this host has open, as the worker follows them between their steps.
 *
 * - A session that closes between steps has no op to answer. Its supervisor reports that on a connection of
 * the session's own, and the worker passes it on under the opening grant, after the reports of its steps,
 * until a gateway has taken it.
 * - A process session runs on through a short loss of the gateways. It is closed when none has answered for
 *   --session-grace, and when the worker is to stop.
 * - Every heartbeat names the sessions, and one that a gateway says has ended is closed. A process
 *   session that has gone without a report of its own is named as gone, until its end is on record.
 *
 * Only sessions_keep() yields. */
#pragma once

#include "sandbox/worker/job.h"

/* `socket` is a FRAME_SESSION's, and stays the caller's. */
MUST_USE Result session_follow(const WorkerJob *opening, int socket);
/* Takes the descriptor. Only the step that opened a session can give it a link. */
void session_take_link(const WorkerJob *step, int link);
/* `terminal` is a FRAME_TERMINAL's, and stays the caller's. */
MUST_USE Result session_take_terminal(const WorkerJob *opening, int terminal);
/* The step's report may not have been committed. If the session closes without another step, its closing
 * report brings that step's changes again. */
void session_doubt_step(const WorkerJob *step);

/* A task: closes the process sessions when the worker is cut off, or is to stop. */
void sessions_keep(void *worker);
/* Whether a process session is open, or its last files are still on their way to a gateway. */
bool sessions_hold_files(const Worker *worker);

SessionNames sessions_to_ask_about(const Worker *worker, Arena *arena);
void sessions_ended(Worker *worker, SessionNames ended);
