/* `capgate secret connect`: prints the link at which an account is connected, and waits until it has been. */
#pragma once

#include "cli/command.h"

/* `person` may be NULL. Yields. */
MUST_USE Result account_connect(Cli *cli, const char *name, const char *person, int64_t wait_ms);
