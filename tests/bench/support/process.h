/* What the kernel says of a running process. */
#pragma once

#include "tests/support/stack.h"

double process_threads(pid_t pid);
double process_peak_bytes(pid_t pid);
