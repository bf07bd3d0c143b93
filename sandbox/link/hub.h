/* The hub: a network namespace of the supervisor's own that holds the far end of every link and nothing else.
 * It has no way out and forwards nothing; nftables admits each link to one port of its own far address. Only
 * descriptors keep it alive, so a crash leaves no interface, rule or lease behind. */
#pragma once

#include "lib/base/task.h"

typedef struct Hub Hub;

/* These yield, and fail with proxy_only_unavailable. A hub takes one call at a time. */
MUST_USE Result hub_open(Loop *loop, Hub **hub);
void hub_close(Hub *hub); /* NULL is fine */

/* Joins the network namespace to the hub under this lease, and gives a socket that listens at the far end.
 * The pair goes when that namespace does. */
MUST_USE Result hub_connect(Hub *hub, uint32_t lease, int namespace, int *listener);
/* A socket that listens at 127.0.0.1 in that namespace. It may be asked for beside another call. */
MUST_USE Result hub_listen_inside(Hub *hub, int namespace, int port, int *listener);
/* From now on every packet of that link is dropped. */
MUST_USE Result hub_disconnect(Hub *hub, uint32_t lease);

/* Whether the kernel has all that a hub and a link are made of. The message names what it lacks. */
MUST_USE Result hub_trial(Loop *loop);
