#include "runner/mcp/search.h"
#include "runner/mcp/catalog.h"
#include "tests/support/check.h"

#include <string.h>

static const ToolIndex *index_of(const Json *tools) {
    ToolEntries entries = {0};
    for (size_t i = 0; i < tools->count; i++)
        PUSH(test_arena(), &entries, json_at(tools, i));
    return tool_index_new(test_arena(), entries);
}

static Json *answer(const ToolIndex *index, const char *arguments) {
    Json *given = NULL;
    assert_ok(search_answer(test_arena(), index, json("%s", arguments), &given));
    cr_assert_leq(strlen(shown(given)), SEARCH_ANSWER_MAX, "%s", arguments);
    return given;
}

Test(search, the_tool_that_is_meant_comes_first) {
    const ToolIndex *index = index_of(json(
        "[{'name':'issues_create-comment','description':'Create an issue comment. It may create an issue "
        "event.'},"
        "{'name':'issues_create','description':'Create an issue. Anyone with pull access to a repository "
        "may.'},"
        "{'name':'issues_list-for-repo','description':'List repository issues'},"
        "{'name':'repos_delete','description':'Delete a repository'},"
        "{'name':'repos_delete-file','description':'Delete a file'},"
        "{'name':'repos_get-content','description':'Get repository content'},"
        "{'name':'getHTTPLog'},{'name':'crm.findPerson','input':{'properties':{'postal_code':{}}}},"
        "{'name':'a1','description':'Überweisung anlegen'},{'name':'a2','description':'請求書を作成する'},"
        "{'name':'a3','description':'Sync with GitHub'},{'name':'create'}]"));
    const char *rows[][2] = {
        {"create an issue", "issues_create"},
        {"Open a new ISSUE", "issues_create"},
        {"commenting on issues", "issues_create-comment"},
        {"list the issues of a repo", "issues_list-for-repo"},
        {"remove repositories", "repos_delete"},
        {"the file in a repo", "repos_get-content"},
        {"erase a file", "repos_delete-file"},
        {"http logs", "getHTTPLog"},
        {"person", "crm.findPerson"},
        {"postalCode", "crm.findPerson"},
        {"ÜBERWEISUNG", "a1"},
        {"請求書", "a2"},
        {"github", "a3"},
        {"synchronise", "a3"},
        {"create", "create"},
    };
    for (size_t i = 0; i < COUNT(rows); i++)
        cr_expect_str_eq(text_at(answer(index, format("{'query':'%s'}", rows[i][0])), "/tools/0/name"),
                         rows[i][1], "%s", rows[i][0]);
    assert_json(answer(index, "{'query':'the zebra'}"), "{'matches':0,'tools':[]}");
    assert_fails(search_answer(test_arena(), index, json("{'tool':'issue_create'}"), &(Json *){0}),
                 REASON_NOT_FOUND, "the nearest is issues_create.");
    assert_fails(search_answer(test_arena(), index, json("{'tool':'a1','path':'/x'}"), &(Json *){0}),
                 REASON_INVALID_REQUEST, "path must name a part");
}

static Json *numbered(size_t count) {
    Json *tools = json("[]");
    while (tools->count < count)
        json_append(tools, json("{'name':'t%zu','description':'Get a thing','input':{}}", tools->count));
    return tools;
}

Test(search, pages_hold_each_match_once) {
    const ToolIndex *index = index_of(numbered(25));
    size_t seen = 0;
    for (int64_t offset = 0; offset >= 0;) {
        Json *page = answer(index, format("{'query':'thing','offset':%ld}", offset));
        for (size_t i = 0; i < json_count(json_get(page, "tools")); i++)
            cr_assert_str_eq(text_at(page, format("/tools/%zu/name", i)), format("t%zu", seen++));
        offset = json_int_or(json_get(page, "nextOffset"), -1);
    }
    cr_assert_eq(seen, 25);
    assert_json(answer(index, "{'query':null,'offset':'24'}"), "{'matches':25,'tools':[{'name':'t24'}]}");
}

static Json *random_value(Random *random, int depth) {
    static const size_t widths[] = {1, 3, 150};
    size_t size = random_below(random, 8) ? 5 : 3000;
    const char *text =
        memset(arena_alloc(test_arena(), size + 1, 1), "a\"\x01"[random_below(random, 3)], size);
    if (depth == 0)
        return json_new_text(test_arena(), text);
    Json *object = json("{}");
    for (size_t n = widths[random_below(random, depth > 2 ? 2 : 3)]; n > 0; n--)
        json_add_member(object, bytes_of(format("%zu%s", n, text)),
                        random_value(random, (int)random_below(random, (size_t)depth)));
    return object;
}

Test(search, no_schema_floods_an_answer) {
    Random random = {22};
    Json *tools = numbered(20);
    for (size_t i = 0; i < tools->count; i++) {
        json_set(json_at(tools, i), "input", random_value(&random, 1 + (int)i % 5));
        json_set_text(json_at(tools, i), "description", format("%zu%03000d", i, 0));
    }
    const ToolIndex *index = index_of(tools);
    for (size_t i = 0; i < tools->count; i++) {
        cr_assert(json_find(answer(index, format("{'query':'t%zu t1 t2 t3 t4 t5 t6 t7 t8 t9'}", i)),
                            "/tools/0/input"));
        cr_assert(json_find(answer(index, format("{'tool':'t%zu'}", i)), "/tool/input"));
    }
}

Test(search, what_was_left_out_of_a_schema_can_be_read) {
    Json *tool = json("{'name':'t','input':{'properties':{'zone':{'enum':[]}}}}"),
         *zones = json_find(tool, "/input/properties/zone/enum");
    while (zones->count < 5000)
        json_append(zones, json("'zone %zu'", zones->count));
    Json *tools = json("[]");
    json_append(tools, tool);
    const ToolIndex *index = index_of(tools);
    Json *first = answer(index, "{'tool':'t'}");
    cr_assert_str_eq(text_at(first, "/tool/input/properties/zone/enum/200"), "(4800 more at offset 200)");
    assert_mentions(text_at(first, "/note"), "path");
    Json *last = answer(index, "{'tool':'t','path':'/input/properties/zone/enum','offset':4998}");
    cr_assert_str_eq(shown(last), quoted("{'part':['zone 4998','zone 4999']}"));
}

static Manifest allowing_all_but_first(const Json *tools) {
    Json *fields = json(
        "{'runnerVersion':'1.0.0','environment':'development','eventSchemaVersion':'v1','maxRuntimeMs':1000,"
        "'maxOutputBytes':1000,'allowedOps':['tool_call','http_request'],'allowedTools':[]}");
    for (size_t i = 1; i < tools->count; i++)
        json_append(json_get(fields, "allowedTools"), json_get(json_at(tools, i), "name"));
    Manifest manifest;
    assert_ok(manifest_decode_draft(test_arena(), fields, &manifest, NULL));
    return manifest;
}

static Json *listed(const Json *tools, const ToolIndex **unlisted) {
    Manifest manifest = allowing_all_but_first(tools);
    return catalog_describe(test_arena(), &manifest, SANDBOX_WORKSPACE_WRITE, tools, false, unlisted);
}

Test(search, takes_the_place_of_too_many_or_too_large_tools) {
    const ToolIndex *unlisted = NULL;
    cr_assert_eq(json_count(listed(numbered(126), &unlisted)), 127);
    cr_assert_null(unlisted);
    Json *tools = numbered(127);
    json_set(json_at(tools, 1), "profile", json("{'methods':['GET']}"));
    cr_assert_eq(json_count(listed(tools, &unlisted)), 128);
    json_append(tools, json("{'name':'more'}"));
    Json *list = listed(tools, &unlisted);
    assert_json(list,
                "[{'name':'tool_call'},{'name':'http_request'},{'name':'tool_search'},{'name':'op_wait'}]");
    cr_assert(!mentions(shown(list), "\"enum\""));
    assert_json(answer(unlisted, "{'tool':'t1'}"), "{'tool':{'profile':{'methods':['GET']}}}");
    cr_assert_null(tool_index_get(unlisted, "t0"), "the manifest does not allow it");

    tools = numbered(3);
    json_set_text(json_get(json_at(tools, 1), "input"), "description", format("%0100000d", 0));
    assert_mentions(text_at(listed(tools, &unlisted), "/1/description"), "They are: t1, t2.");
}

/* This list has more than four bytes to a token. */
Test(search, a_thousand_tools_and_every_op_are_under_5000_tokens) {
    Json *tools = numbered(1001);
    Manifest manifest = allowing_all_but_first(tools);
    manifest.allowed_ops = OP_SET_ALL;
    manifest.allowed_executables = TEXTS("/usr/bin/python3", "/usr/bin/node");
    manifest.allowed_domains = TEXTS("docs.example");
    Json *list = catalog_describe(test_arena(), &manifest, SANDBOX_NETWORK_PROXY_ONLY, tools, true,
                                  &(const ToolIndex *){0});
    assert_mentions(shown(list), "exec_code");
    cr_assert_lt(strlen(shown(list)), 4 * 5000);
}
