/* Advice for a program that failed on a rule of the sandbox which its own error does not name. */
#pragma once

#include "sandbox/supervisor/job.h"

/* SQLite must make files beside a database in WAL mode even to read it. If the op's output has SQLite's error
 * for that, each such database in a read-only folder gets a violation that says what to do. */
void hint_at_databases(SandboxJob *job);
