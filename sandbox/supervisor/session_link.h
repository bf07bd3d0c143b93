/* A session's ways to the outside: its link, and the connection on which its worker waits for its closing.
 *
 * - A browser's link is served only by a running step's worker, so it makes no connection between steps. A
 *   process session's is served for as long as the session lasts.
 * - Open connections are decided again, and the barred ones shut, before a step brings anything in.
 * - What a person approved is in force only from the step's release, when the other processes are frozen,
 * until session_link_end_step(), before they thaw.
 *
 * All of these yield. The first three do nothing for a session without a network. */
#pragma once

#include "sandbox/supervisor/sessions.h"

/* Before the step's files are received. If it fails, none may be. */
MUST_USE Result session_link_begin_step(SandboxJob *job);
/* Just before the shell is given the step. */
MUST_USE Result session_link_release_step(SandboxJob *job);
/* If it fails, the session must close with its other processes still frozen. */
MUST_USE Result session_link_end_step(SandboxJob *job);

/* Until the session has closed or its worker has gone, takes each FRAME_CANCEL of the worker's: [a cause to
 * close for, or nothing; the Hash of a step's grant if its report may not have been committed]. */
void session_attend_worker(Session *session);
