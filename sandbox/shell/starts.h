/* Writing the record of the programs that an agent starts (lib/wire/started.h). The file is the supervisor's,
 * so what has been written outlives the shell. A program that cannot be recorded is not started. */
#pragma once

#include "lib/base/result.h"
#include "lib/base/text.h"

#include <sys/types.h>

typedef struct {
    int file; /* -1 outside an agent's session */
    int64_t size;
    int64_t confirmed;
} Starts;

/* Adds the start of `path` by a process that waits in execve(), with its argv at that address. Fails with
 * quota_exceeded if the record is full, and otherwise if the process's memory cannot be read. */
MUST_USE Result starts_add(Starts *starts, const char *path, pid_t process, uint64_t argv);
/* The gateway has the record up to this offset, so that much is freed. */
void starts_confirm(Starts *starts, int64_t offset);
