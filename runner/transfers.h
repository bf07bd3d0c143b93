/* Files that move while a run goes on, for the program that started the runner. It asks on a socket of its
 * own, apart from the op lines, and hands over open descriptors: no request ever names a local file.
 * docs/python.md describes the frames. */
#pragma once

#include "runner/job.h"

typedef struct Transfers Transfers;

/* Checks, before a run is claimed, that `fd` is such a socket. */
MUST_USE Result transfers_check(int64_t fd);
Transfers *transfers_start(RunnerJob *job, int socket);
/* Takes no more requests, and waits for those under way. NULL is fine. */
void transfers_finish(Transfers *transfers);
