/* One listener's handling of a request: route, authenticate, decode, call the handler, answer, measure. */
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
/* An HttpHandler, whose context is the site. */
void site_serve(HttpRequest *http, void *context);
