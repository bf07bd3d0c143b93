/* Loopback ports that a deployment can keep from one start to the next. */
#pragma once

#include "lib/base/result.h"

/* Leaves *port alone if it is free; otherwise, or if it is 0, chooses one that is. */
MUST_USE Result port_choose(int64_t *port);
