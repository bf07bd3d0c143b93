/* Prints the route table as JSON, with the schemas of its bodies and replies, for scripts/schemas. */
#include "gateway/daemon/serve.h"
#include "lib/base/version.h"

#include <stdio.h>

static void route_describe(Arena *arena, const Route *route, Json *row, Json *shapes) {
    static const char *const scopes[] = {
        [ONE_ORG] = "one", [MANY_ORGS] = "many", [NO_ORG] = "none", [WHOLE_DEPLOYMENT] = "none"};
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
    const Shape *body = route->body ? route->body : route->reads;
    json_set(row, "query", route->query ? shape_schema(arena, route->query) : NULL);
    json_set(row, "body", body ? shape_schema_shared(arena, body, shapes) : NULL);
    json_set_text(row, "upload", route->upload);
    json_set(row, "reply", route->reply ? shape_schema_shared(arena, route->reply, shapes) : NULL);
    json_set_text(row, "mediaType", route->media_type);
    Json *statuses = json_set_array(row, "statuses");
    json_append(statuses, json_new_int(arena, route_status(route)));
    if (route->other_status)
        json_append(statuses, json_new_int(arena, route->other_status));
}

int main(void) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *table = json_new_object(arena), *rows = json_set_array(table, "routes");
    json_set_text(table, "version", CAPGATE_VERSION);
    Json *shapes = json_set_object(table, "shapes");
    json_set(table, "problem", shape_schema_shared(arena, &problem_shape, shapes));
    Routes routes = gateway_routes(arena);
    for (size_t i = 0; i < routes.count; i++)
        route_describe(arena, routes.items[i], json_append_object(rows), shapes);
    puts(json_compact(arena, table).data);
    return 0;
}
