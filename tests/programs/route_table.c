/* Prints the route table and some field tables as JSON, for scripts/schemas. */
#include "gateway/daemon/serve.h"
#include "lib/base/version.h"
#include "lib/ledger/receipt.h"
#include "lib/wire/dispatch.h"
#include "lib/wire/envelope.h"
#include "policy/decision.h"

#include <stdio.h>

static void route_describe(Arena *arena, const Route *route, Json *row) {
    static const char *const scopes[] = {[ONE_ORG] = "one", [MANY_ORGS] = "many", [NO_ORG] = "none"};
    json_set_text(row, "method", route->method);
    json_set_text(row, "path", route->path);
    json_set_text(row, "summary", route->summary);
    json_set_text(row, "scope", scopes[route->scope]);
    Texts listeners = {0}, callers = {0};
    if (route->listener & PEOPLE_LISTENER)
        PUSH(arena, &listeners, "people");
    if (route->listener & MACHINE_LISTENER)
        PUSH(arena, &listeners, "machine");
    for (Role role = ROLE_ADMIN; role_names[role] && route->listener & PEOPLE_LISTENER; role++)
        if (role_allowed(role, route->allowed))
            PUSH(arena, &callers, role_names[role]);
    if (route->allowed & ALLOW_RUNNER)
        PUSH(arena, &callers, "runner");
    if (route->allowed & ALLOW_WORKER)
        PUSH(arena, &callers, "worker");
    json_set(row, "listeners", json_new_texts(arena, listeners));
    json_set(row, "callers",
             json_new_texts(arena, route->allowed & ALLOW_ANYONE ? TEXTS("anyone") : callers));
    json_set(row, "body", route->body ? shape_schema(arena, route->body) : NULL);
    json_set(row, "query", route->query ? shape_schema(arena, route->query) : NULL);
}

int main(void) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *table = json_new_object(arena), *rows = json_set_array(table, "routes");
    json_set_text(table, "version", CAPGATE_VERSION);
    Routes routes = gateway_routes(arena);
    for (size_t i = 0; i < routes.count; i++)
        route_describe(arena, routes.items[i], json_append_object(rows));
    Json *shapes = json_set_object(table, "shapes");
    json_set(shapes, "Envelope", shape_schema(arena, &envelope_shape));
    json_set(shapes, "Receipt", shape_schema(arena, &receipt_shape));
    json_set(shapes, "Requirement", shape_schema(arena, &requirement_shape));
    json_set(shapes, "Shortfall", shape_schema(arena, &shortfall_shape));
    json_set(shapes, "Heartbeat", shape_schema(arena, &heartbeat_shape));
    json_set(shapes, "HeartbeatReply", shape_schema(arena, &heartbeat_reply_shape));
    puts(json_compact(arena, table).data);
    return 0;
}
