/* The worker's view of its supervisor: whether it is there, its health, and which runs' files it keeps.
 * Only supervisor_keep() yields. */
#pragma once

#include "sandbox/worker/worker.h"

/* Bounds each silence within one exchange. */
#define SUPERVISOR_TIMEOUT_MS MINUTE_MS

/* A task: keeps worker->supervisor up to date, and has the files of ended runs dropped. */
void supervisor_keep(void *worker);

void run_used(Worker *worker, const char *org, const char *run_id);
/* Runs that have been idle for a while and were not asked about lately. */
RunNames runs_to_ask_about(Worker *worker, Arena *arena);
void runs_ended(Worker *worker, RunNames runs);
