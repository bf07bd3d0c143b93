/* The gateway's side of a sandbox's link: its calls become ops, and its connections are decided by the
 * policy. */
#pragma once

#include "gateway/dispatch/dispatch.h"
#include "lib/wire/link.h"

/* The op whose sandbox asks. Its publication outlives the attempt. */
typedef struct {
    Request *request;
    const Grant *grant;
    const Publication *publication;
} LinkAsker;

/* Answers a LINK_CALL, as a stream of parcels. The request's claim has room for the body's copies. */
MUST_USE Result link_call(const LinkAsker *asker, const LinkCall *call, Bytes body);
/* Decides each destination on the run's labels of this moment, fills in the refusals, and records the lot. */
MUST_USE Result link_decide(const LinkAsker *asker, const Op *op, Destinations *destinations);
