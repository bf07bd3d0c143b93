/* The secrets that an org's published tools need, so that a person can see what there is to connect. */
#include "gateway/auth/names.h"
#include "gateway/tools/tools.h"

typedef enum { CONNECT_BY_VALUE, CONNECT_BY_CONSENT } ConnectMethod;

typedef struct {
    const char *secret;
    ToolAuthOwner per;
    ConnectMethod method;
    ToolAuthType type;
    Texts origins;
    int64_t tools;
} Connection;

typedef struct {
    const char *person;
    Json *connections;
} Needs;

static const char *const owner_names[] = {"org", "person", NULL};
static const char *const method_names[] = {"value", "consent", NULL};
static const Shape connection_shape =
    REPLY("Connection", Connection, ALWAYS(TEXT, "secret", Connection, secret),
          ALWAYS(ENUM, "per", Connection, per, owner_names),
          ALWAYS(ENUM, "method", Connection, method, method_names),
          ALWAYS(ENUM, "authType", Connection, type, tool_auth_names),
          ALWAYS(TEXTS, "origins", Connection, origins), ALWAYS(INT, "tools", Connection, tools));
static const Shape needs_shape = REPLY(NULL, Needs, ALWAYS(TEXT, "person", Needs, person),
                                       ALWAYS(TREES, "connections", Needs, connections, &connection_shape));

static void add_tool(Arena *arena, const Tool *tool, Map *connections) {
    const ToolAuth *auth = &tool->auth;
    Bytes key = bytes_of(text_format(arena, "%s %s", owner_names[auth->per], auth->secret));
    Connection *connection = map_get(connections, key);
    if (!connection) {
        connection = NEW(arena, Connection);
        *connection =
            (Connection){.secret = auth->secret,
                         .per = auth->per,
                         .method = auth->type == AUTH_OAUTH2_CODE ? CONNECT_BY_CONSENT : CONNECT_BY_VALUE,
                         .type = auth->type};
        map_put(connections, key, connection);
    }
    connection->tools++;
    for (size_t i = 0; i < tool->origins.count; i++)
        if (!texts_contain(connection->origins, tool->origins.items[i]))
            PUSH(arena, &connection->origins, tool->origins.items[i]);
}

static Result list_connections(Request *request) {
    Arena *arena = request->arena;
    bool oversees = role_allowed(request->caller.role, ALLOW_OPS | ALLOW_AUDITOR);
    Needs needs = {.connections = json_new_array(arena)};
    TRY(person_key_of(arena, "your name", request->caller.name, &needs.person));
    ManifestHashes manifests;
    TRY(secrets_users(request->db, arena, request->org, "", &manifests));
    Map *connections = map_new_in(arena);
    for (size_t i = 0; i < manifests.count; i++) {
        const Publication *publication;
        TRY(publication_on_record(request->gateway, arena, request->org, manifests.items[i], &publication));
        for (size_t k = 0; publication && k < publication->tools.count; k++) {
            const Tool *tool = &publication->tools.items[k];
            if (tool->auth.secret && (oversees || tool->auth.per == AUTH_PER_PERSON))
                add_tool(arena, tool, connections);
        }
    }
    for (MapCursor at = {0}; map_next(connections, &at);)
        json_append(needs.connections, shape_encode(arena, &connection_shape, at.value));
    return reply_shape(request, 200, &needs_shape, &needs);
}

const Route connections_routes[] = {
    {ON_PEOPLE("GET", "/v1/connections"), .allowed = ALLOW_PEOPLE, .handler = list_connections,
     .reply = &needs_shape,
     .summary = "List the secrets that published tools take from each person; for admins, ops and auditors, "
                "the org's too."},
    {0},
};
