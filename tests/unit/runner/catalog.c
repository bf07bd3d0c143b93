#include "runner/mcp/catalog.h"

#include "tests/support/check.h"

static Json *catalog_of(const char *fields, const char *definitions) {
    Manifest manifest;
    assert_ok(manifest_decode_draft(
        test_arena(),
        json("{'runnerVersion':'1.0.0','environment':'development','eventSchemaVersion':'v1',"
             "'maxRuntimeMs':1000,'maxOutputBytes':1000,%s}",
             fields),
        &manifest, NULL));
    return catalog_describe(test_arena(), &manifest, SANDBOX_WORKSPACE_WRITE, json("%s", definitions), false,
                            &(const ToolIndex *){0});
}

Test(catalog, offers_only_what_the_manifest_allows) {
    Json *tools = catalog_of("'allowedOps':['exec_argv'],'allowedExecutables':['/usr/bin/awk'],"
                             "'sandboxModes':['workspace-write'],'networkPolicy':'off'",
                             "[{'name':'crm','effect':'read'}]");
    assert_json(tools, "[{'name':'exec_argv','annotations':{'openWorldHint':false}},{'name':'op_wait'}]");
    assert_mentions(text_at(tools, "/0/description"), "/usr/bin/awk");
    cr_assert_null(json_find(tools, "/0/inputSchema/properties/network"));
}

Test(catalog, names_hosts_profiles_and_tools) {
    Json *tools =
        catalog_of("'allowedOps':['exec_argv','tool_call','http_request','browser_step'],"
                   "'allowedTools':['refund','books','exec_argv'],'allowedDomains':['docs.example'],"
                   "'allowedExecutables':['/usr/bin/awk'],"
                   "'sandboxModes':['workspace-write','network-proxy-only'],'networkPolicy':'allowlist'",
                   "[{'name':'refund','effect':'write','input':{'required':['amount']}},{'name':'exec_argv'},"
                   "{'name':'books','profile':{'pathPrefixes':['/v3/']}}]");
    assert_json(tools,
                "[{'inputSchema':{'properties':{'network':{'enum':['off','proxy-only','allowlist']}}}},"
                "{'inputSchema':{'properties':{'tool':{'enum':['refund','exec_argv']}}}},"
                "{'inputSchema':{'properties':{'profile':{'enum':['books']}}}},{'name':'browser_step'},"
                "{'name':'refund','inputSchema':{'type':'object','required':['amount']},"
                "'annotations':{'readOnlyHint':false,'destructiveHint':true}},{'name':'op_wait'}]");
    assert_mentions(text_at(tools, "/2/description"), "/v3/");
    assert_mentions(text_at(tools, "/3/description"), "docs.example");
}

Test(catalog, leaves_out_what_the_manifest_makes_unusable) {
    const char *every_op =
        "'allowedOps':['exec_argv','tool_call','http_request','browser_step','exec_code','session_step']";
    assert_json(catalog_of(every_op, "[]"), "[{'name':'op_wait'}]");
    assert_json(catalog_of(format("%s,'allowedExecutables':['/usr/bin/awk']", every_op), "[]"),
                "[{'name':'exec_argv','inputSchema':{'properties':{'sessionId':{},'background':{}}}},"
                "{'name':'session_step'},{'name':'op_wait'}]");

    Json *tools =
        catalog_of("'allowedOps':['exec_argv','exec_code'],'allowedExecutables':['/usr/bin/python3']", "[]");
    assert_json(tools,
                "[{'inputSchema':{'properties':{'sessionId':{}}}},{'name':'exec_code'},{'name':'op_wait'}]");
    cr_assert_null(json_find(tools, "/0/inputSchema/properties/background"));
    cr_assert_null(json_find(tools, "/0/inputSchema/properties/agent"));
    tools = catalog_of("'allowedOps':['exec_argv'],'allowedExecutables':['/usr/bin/python3']", "[]");
    cr_assert(!mentions(shown(tools), "sessionId") && !mentions(shown(tools), "background"));
}
