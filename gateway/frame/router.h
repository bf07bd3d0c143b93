/* Finds the route for a method and a path. It does no I/O and knows nothing of callers. */
#pragma once

#include "gateway/frame/gateway.h"

typedef struct Router Router;

/* Of those routes that the listener serves. Lives as long as the arena. */
Router *router_new(Arena *arena, Routes routes, Listener listener);

typedef struct {
    const Route *route;
    const char *parameters[ROUTE_PARAMETERS_MAX]; /* decoded, in the path's order */
    Texts methods;                                /* after method_not_allowed: those that the path takes */
} RouteMatch;

/* Fails with not_found, method_not_allowed, or invalid_request for a parameter that is not text. */
MUST_USE Result router_match(const Router *router, Arena *arena, const char *method, const char *raw_path,
                             RouteMatch *match);
