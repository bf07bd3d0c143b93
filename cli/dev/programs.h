/* How `capgate dev` starts each of capgate's own daemons. Its settings go in CAPGATE_* variables, so that any
 * flag which the user passes on wins over them. */
#pragma once

#include "cli/dev/deployment.h"

MUST_USE Result program_plan_gateway(Deployment *deployment);
/* The worker and its supervisor. Issues the worker's certificate. */
MUST_USE Result program_plan_worker(Deployment *deployment);
MUST_USE Result program_renew_worker(const Deployment *deployment, bool *renewed);
