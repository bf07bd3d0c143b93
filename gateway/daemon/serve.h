/* One listener's handling of a request, always in this order: find the route, admit the caller, take a share
 * of the requests in progress, decode, call the handler, answer, measure. Only a route that allows anyone
 * skips admission. Outside development, the cause of an internal error goes to the log and not to the caller.
 */
#pragma once

#include "gateway/frame/gateway.h"

/* The gateway's parts: its services, ending with NULL, and every route of every table. */
extern const Service *const gateway_services[];
Routes gateway_routes(Arena *arena);
/* The whole of capgate-gateway; returns its exit code. */
int gateway_main(int argc, char **argv);

typedef struct Site Site;

/* Lives as long as the gateway. */
Site *site_new(Gateway *gateway, Listener listener);
/* An HttpHandler, whose context is the site. It yields. */
void site_serve(HttpRequest *http, void *context);
