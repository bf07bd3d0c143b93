#include "tests/support/mcp_fixture.h"

#include "lib/net/client.h"
#include "lib/wire/mcp_peer.h"

#include <stdlib.h>

static const char *start_node(Texts arguments, Texts environment) {
    const char *node =
        getenv("CAPGATE_TEST_NODE") ? getenv("CAPGATE_TEST_NODE") : path_search(test_arena(), "node");
    skip_unless(
        node && file_exists(source_path("tests/node/node_modules/@modelcontextprotocol/server-everything")),
        "Node and the packages of tests/node (scripts/setup node)");
    const char *cache = format("NODE_COMPILE_CACHE=%s", build_path("node-cache"));
    Background *server =
        background_start(texts_then(TEXTS(node), arguments), texts_then(environment, TEXTS(cache)));
    for (;;) {
        const char *line = background_line(server);
        if (text_starts_with(line, "http://127.0.0.1:"))
            return line;
    }
}

const char *mcp_fixture_start(void) {
    return start_node(TEXTS(source_path("tests/node/mcp-fixture.mjs")), (Texts){0});
}

const char *mcp_everything_start(void) {
    const char *program = "tests/node/node_modules/@modelcontextprotocol/server-everything/dist/index.js";
    return start_node(
        TEXTS("--import", source_path("tests/node/loopback.mjs"), source_path(program), "streamableHttp"),
        TEXTS("PORT=0"));
}

Json *mcp_fixture_set(const char *origin, const char *changes) {
    HttpClient *client = http_client_new(test_loop(), (TlsFiles){0});
    HttpCall call = {
        .url = format("%s/control", origin), .body = bytes_of(quoted("%s", changes)), .reach = REACH_PRIVATE};
    HttpReply reply;
    Json *record;
    assert_ok(http_send(client, test_arena(), &call, &reply));
    http_client_free(client);
    assert_ok(json_parse(test_arena(), reply.body, &record));
    return record;
}

Json *mcp_fixture_requests(const char *origin, const char *method) {
    Json *all = json_get(mcp_fixture_set(origin, "{}"), "requests"), *chosen = json_new_array(test_arena());
    for (size_t i = 0; i < all->count; i++)
        if (text_equal(json_get_text(json_at(all, i), "method"), method))
            json_append(chosen, json_at(all, i));
    return chosen;
}

Json *mcp_fixture_tool(const char *name, const char *url, const char *tool, const char *more) {
    bool echo = text_equal(tool, "echo");
    Json *listed = json("{'description':'%s','inputSchema':{'type':'object','properties':{%s}}}",
                        echo ? "Gives its input back." : tool,
                        echo ? "'region':{'type':'string','x-mcp-header':'Region'}" : "");
    Json *definition =
        json("{'name':'%s','effect':'read','inputDialect':'json-schema','allowPrivateAddress':true,"
             "'timeoutMs':600000,'mcp':{'server':'fixture','tool':'%s','pinned':'%s','url':'%s'}}",
             name, tool, hash_text(mcp_pin(listed)).text, url);
    json_set(definition, "input", json_get(listed, "inputSchema"));
    lay_over(definition, json("%s", more ? more : "{}"));
    return definition;
}
