/* What a definition may say of a local MCP server. */
#include "policy/ceiling.h"
#include "tests/support/mocks.h"

static Json *definition(const char *more) {
    Json *tool = json("{'name':'t','description':'A tool.','effect':'read','input':{'type':'object'},"
                      "'mcp':{'server':'s','list':true,'command':['/usr/bin/node']}}");
    lay_over(tool, json("%s", more));
    return tool;
}

static const LocalServer *server_of(const char *more) {
    return tool_decoded(definition(more))->mcp->local;
}

Test(local_server, a_mistake_is_named) {
    const char *cases[][2] = {
        {"{'mcp':{'command':['node']}}", "absolute path"},
        {"{'mcp':{'command':['/workspace/output/server']}}", "is made for each sandbox"},
        {"{'mcp':{'helpers':['git']}}", "mcp.helpers"},
        {"{'mcp':{'runtimePaths':['/proc']}}", "mcp.runtimePaths"},
        {"{'mcp':{'env':{'HTTPS_PROXY':'a'}}}", "the sandbox sets this itself"},
        {"{'mcp':{'domains':['*.example']}}", "wildcards"},
        {"{'mcp':{'profiles':['a/b']}}", "a profile's name"},
        {"{'mcp':{'files':{'read':['output/../state']}}}", "mcp.files.read"},
        {"{'mcp':{'files':{'read':['/workspace']}}}", "name each folder"},
        {"{'mcp':{'files':{'read':['state/.agent/a']}}}", "private home"},
        {"{'mcp':{'files':{'write':['input/a']}}}", "input/ is read-only"},
        {"{'mcp':{'tool':'a'}}", "does not go with list"},
        {"{'mcp':{'list':false,'tool':'a'}}", "mcp.pinned: missing field"},
        {"{'auth':{'type':'bearer','secret':'a'}}", "gets no secret"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fails(tool_decode(test_arena(), definition(cases[i][0]), &(Tool){0}, NULL),
                     REASON_INVALID_REQUEST, cases[i][1]);
}

Test(local_server, folders_are_spelt_one_way_and_only_equal_servers_share_a_session) {
    const LocalServer *server = server_of("{'mcp':{'files':{'read':['outputs/','state/a/b','state/"
                                          "a-b'],'write':['/workspace/output/c','state/a']}}}");
    cr_assert_str_eq(texts_join(test_arena(), server->reach.shown, " "), "output state/a state/a-b");
    cr_assert_str_eq(texts_join(test_arena(), server->reach.writable, " "), "output/c state/a");
    cr_assert_not(op_id_valid(server->session_id));
    cr_assert_str_neq(server->session_id, server_of("{}")->session_id);
    cr_assert_str_eq(server_of("{'name':'other','effect':'write'}")->session_id, server_of("{}")->session_id);
}

static Result ceiling_over(const Manifest *manifest, const char *more) {
    Op call = {.kind = OP_TOOL_CALL};
    return ceiling_check(manifest, SANDBOX_WORKSPACE_WRITE,
                         op_on_server(test_arena(), &call, server_of(more)));
}

Test(local_server, the_manifest_bounds_its_network_and_its_root) {
    Manifest manifest = {.allowed_ops = OP_BIT(OP_TOOL_CALL), .environment = ENVIRONMENT_DEVELOPMENT};
    const char *paths = "{'mcp':{'runtimePaths':['/opt']}}";
    assert_ok(ceiling_over(&manifest, paths));
    assert_fails(ceiling_over(&manifest, "{'mcp':{'profiles':['a']}}"), REASON_NETWORK_NOT_ALLOWED,
                 "proxy-only");
    manifest.environment = ENVIRONMENT_PRODUCTION;
    assert_fails(ceiling_over(&manifest, "{}"), REASON_EXECUTABLE_NOT_ALLOWED,
                 "only from the manifest's image");
    manifest.image = hash_of(BYTES("an image"));
    assert_ok(ceiling_over(&manifest, "{}"));
    assert_fails(ceiling_over(&manifest, paths), REASON_EXECUTABLE_NOT_ALLOWED, "the whole root");
}
