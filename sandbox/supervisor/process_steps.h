/* The steps of a session of processes. The shell starts, signals and feeds a process; the supervisor reads
 * its output, waits for it, and writes each result. Every step passes through the shell, so that all that
 * happened before it, violations included, has been heard of by its end.
 *
 * A step that fails, runs out of time or is cancelled leaves the session open. It yields. */
#pragma once

#include "sandbox/supervisor/process_table.h"
#include "sandbox/supervisor/sessions.h"

/* Serves a job that has its session's turn. False if the session cannot go on. */
bool process_step(SandboxJob *job);
