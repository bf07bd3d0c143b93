/* The deny battery: every probe run as a real op, beside its control on this host, and judged. */
#pragma once

#include "cli/command.h"

typedef struct {
    const char *key; /* signs the battery's manifest; NULL for the directory's manifest.key */
    Texts only;      /* the probes to run; empty for all */
    bool in_session; /* each probe is also tried as a step of a session */
} BatteryOrder;

/* Uses the deployment in cli->directory, as specialist "battery", or a throwaway one if none is running.
 * Prints a row for each probe, and sets the exit code if any was not stopped. */
MUST_USE Result battery_run(Cli *cli, const BatteryOrder *order);
