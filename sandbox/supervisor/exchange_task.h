/* Having a child task carry out an exchange in a frozen session. It yields. */
#pragma once

#include "sandbox/supervisor/allowance.h"
#include "sandbox/supervisor/job.h"

typedef struct {
    Exchange exchange;
    bool goes_out;  /* the exchange is carried out, */
    bool goes_back; /* and what it set aside is put back */
    Workspace *held;
    int proc; /* the sandbox's */
} ExchangeTask;

/* Contents come from the job's snapshot, and conflicts go to its violations. Enforce the allowance next.
 * `*broken` is set if it fails half way. */
MUST_USE Result exchange_task_run(SandboxJob *job, Allowance *allowance, ExchangeTask task, bool *broken);
