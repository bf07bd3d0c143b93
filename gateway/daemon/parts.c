/* The gateway's services, and the route tables that the build found. */
#include "generated/parts.h"
#include "gateway/daemon/serve.h"

extern const Service limits_service, memory_service, identity_service, sign_in_service, blobs_service,
    retention_service, sequencer_service, ledger_service, read_paths_service, pipeline_service,
    sweeper_service, approvals_service, tools_service, connections_service, notices_service,
    server_files_service, dispatch_service;

/* They start in this order, and stop in the reverse. */
const Service *const gateway_services[] = {&limits_service,       &memory_service,      &identity_service,
                                           &sign_in_service,      &blobs_service,       &retention_service,
                                           &sequencer_service,    &ledger_service,      &read_paths_service,
                                           &pipeline_service,     &sweeper_service,     &approvals_service,
                                           &tools_service,        &connections_service, &notices_service,
                                           &server_files_service, &dispatch_service,    NULL};

#define DECLARE_ROUTES(name) extern const Route name##_routes[];
#define LIST_ROUTES(name) name##_routes,
ROUTE_GROUPS(DECLARE_ROUTES)
static const Route *const tables[] = {ROUTE_GROUPS(LIST_ROUTES)};

Routes gateway_routes(Arena *arena) {
    Routes routes = {0};
    for (size_t i = 0; i < COUNT(tables); i++)
        for (const Route *route = tables[i]; route->path; route++)
            PUSH(arena, &routes, route);
    return routes;
}
