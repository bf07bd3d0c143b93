#include "tests/support/local_server.h"

#include "lib/wire/mcp_peer.h"

Json *node_server(const char *name, const char *program, Texts arguments, const char *more) {
    const char *node = "/usr/bin/node";
    skip_unless(file_exists(node) && file_exists(source_path("tests/node/" REAL_SERVER("everything"))),
                "Node and the packages of tests/node (scripts/setup node)");
    const char *folder = source_path("tests/node");
    Json *server = json("{'server':'%s','command':['%s','%s/%s'],'runtimePaths':['%s']}", name, node, folder,
                        program, folder);
    for (size_t i = 0; i < arguments.count; i++)
        json_append(json_get(server, "command"), json_new_text(test_arena(), arguments.items[i]));
    lay_over(server, json("%s", more ? more : "{}"));
    return server;
}

static Json *tool_of(const Json *server, const char *name, const char *effect, const Json *own) {
    Json *tool = json("{'name':'%s','description':'A tool.','effect':'%s','inputDialect':'json-schema',"
                      "'input':{'type':'object'},'timeoutMs':180000}",
                      name, effect);
    json_set(tool, "mcp", set_members(json_clone(test_arena(), server), own));
    return tool;
}

Json *server_lister(const Json *server) {
    return tool_of(server, text_at(server, "/server"), "read", json("{'list':true}"));
}

static Json *pin_of(const Json *listed) {
    return json("{'tool':'%s','pinned':'%s'}", text_at(listed, "/name"), hash_text(mcp_pin(listed)).text);
}

Json *server_tool(const Json *server, const Json *listed, const char *name) {
    const Json *tool = find_match(json_find(listed, "/result/tools"), "{'name':'%s'}", name);
    cr_assert(tool, "no %s in %.2000s", name, shown(listed));
    return tool_of(server, name, "write", pin_of(tool));
}

Json *mock_server_tool(const char *name, const char *manner, const char *more) {
    const char *program = source_path("tests/mocks/stdio_server.py");
    Json *server = json("{'server':'%s','command':['/usr/bin/python3','-S','%s','%s'],'runtimePaths':['%s']}",
                        manner, program, manner, source_path("tests/mocks"));
    Json *tool =
        tool_of(server, name, "read", pin_of(json("{'name':'run','inputSchema':{'type':'object'}}")));
    lay_over(tool, json("%s", more ? more : "{}"));
    return tool;
}

const char *mock_server_op(const char *name, const char *code) {
    const char *text = shown(json_new_text(test_arena(), code));
    return tool_op(name, format("{'code':%s}", with_each_replaced(text, "'", "\\u0027")));
}
