/* What the gateway lists of a run's tools and HTTP profiles. Each entry is fetched once, and lasts as long as
 * the run. Fetching yields. */
#pragma once

#include "runner/run.h"

/* All of them, or NULL if the run has none. */
MUST_USE Result run_tools(HeldRun *run, const Json **tools);
/* One of them, or NULL, as also for a NULL name. Among many, only that one is fetched. */
MUST_USE Result run_tool(HeldRun *run, const char *name, const Json **tool);
const Json *run_tool_if_known(const HeldRun *run, const char *name); /* fetches nothing */
