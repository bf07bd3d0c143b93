/* Loopback ports that a deployment can keep from one start to the next. */
#pragma once

#include "lib/base/result.h"

/* Leaves *port alone if it is free; otherwise, or if it is 0, chooses one that is. Until this process
 * ends, no other deployment chooses that port, even while its server is not up. */
MUST_USE Result port_choose(int64_t *port);
