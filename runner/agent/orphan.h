/* An agent whose runner was killed runs on, and its latest files and conversation are only in its session. */
#pragma once

#include "runner/run.h"

/* For an order whose `from_run` has lost its runner for certain. If that run's agent is still there, takes
 * the run over as soon as the gateway allows, closes its sessions, which keeps their files, and finishes it.
 * A failure is a notice. It yields. */
void orphan_recover(Runner *runner, const RunOrder *order);
