/* Whether the kernel has what a sandbox's network link is made of: veth and nftables. */
#pragma once

#include "lib/wire/supervision.h"

/* Makes a veth pair and a filter in a child's own network namespace, which ends with it. */
bool link_trial_passes(Shortfall *shortfall);
