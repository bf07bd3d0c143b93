/* --out: a run's output/, copied into a folder of this host. */
#pragma once

#include "runner/run.h"

/* Replaces files of the same names, and follows no link. Modes and links keep the rules of a shared folder.
 */
MUST_USE Result outputs_deliver(Run *run, int folder);
