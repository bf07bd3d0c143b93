/* What importing an MCP server works out before anything is started, and what it makes of a list of tools. */
#include "cli/config/host_paths.h"
#include "cli/config/servers.h"
#include "cli/import/mcp.h"
#include "tests/support/check.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NODE_SCRIPT "#!/usr/bin/env node\n"
#define ELF "\177ELF"

static const char *home;

static void put(const char *name, const char *content) {
    cr_assert_eq(chmod(write_file(home, name, content), 0755), 0);
}

static void link_to(const char *name, const char *target) {
    const char *path = path_join(test_arena(), home, name);
    assert_ok(directory_make(path_directory(test_arena(), path), 0755));
    cr_assert_eq(symlink(target, path), 0);
}

/* A home with Node as nvm installs it, and a project that has a server among its packages. */
static void furnish(void) {
    home = path_real(test_arena(), scratch_folder());
    put(".nvm/v20/bin/node", ELF);
    put("app/package.json", "{}");
    put("app/.env", "KEY=1");
    put("app/node_modules/@acme/server/package.json", "{\"bin\":{\"acme\":\"dist/index.js\"}}");
    put("app/node_modules/@acme/server/dist/index.js", NODE_SCRIPT);
    link_to("app/node_modules/.bin/acme", "../@acme/server/dist/index.js");
    setenv("HOME", home, 1);
    setenv("PATH", format("%s/.nvm/v20/bin", home), 1);
    cr_assert_eq(chdir(format("%s/app", home)), 0);
}

TestSuite(local_server, .init = furnish);

static Result define(ImportOptions options, Texts words, Json *server) {
    options.prefix = "p";
    return mcp_local_define(test_arena(), &options, words, format("%s/state", home), server);
}

/* With ~ for the home. */
static Json *defined(ImportOptions options, Texts words) {
    Json *server = json("{}");
    assert_ok(define(options, words, server));
    return json("%s", with_each_replaced(shown(server), home, "~"));
}

#define NO_FLAGS ((ImportOptions){0})
#define assert_refused(options, words, part) \
    assert_fails(define(options, words, json("{}")), REASON_USAGE, part)

Test(local_server, an_installed_package_is_found_however_it_is_typed) {
    put("app/node_modules/.bin/shim",
        "#!/bin/sh\nexec node \"$basedir/../@acme/server/dist/index.js\" \"$@\"\n");
    Texts ways[] = {TEXTS("node", format("%s/app/node_modules/@acme/server/dist/index.js", home), "x"),
                    TEXTS("node", "node_modules/@acme/server/dist/index.js", "x"),
                    TEXTS("node", "node_modules/.bin/acme", "x"),
                    TEXTS("node_modules/.bin/acme", "x"),
                    TEXTS("node_modules/.bin/shim", "x"),
                    TEXTS("../app/node_modules/@acme/server", "x"),
                    TEXTS("npx", "-y", "@acme/server", "x"),
                    TEXTS("npx", "acme", "x")};
    for (size_t i = 0; i < COUNT(ways); i++)
        assert_json(defined(NO_FLAGS, ways[i]),
                    "{'command':['~/.nvm/v20/bin/node','~/app/node_modules/@acme/server/dist/index.js','x'],"
                    "'runtimePaths':['~/.nvm/v20/bin/node','~/app/node_modules']}");
}

static Texts cautions(ImportOptions options) {
    Json *server = json("{}");
    Texts notes = {0};
    assert_ok(define(options, TEXTS("npx", "acme"), server));
    mcp_local_caution(test_arena(), server, &notes);
    return notes;
}

Test(local_server, the_operator_hears_of_secrets_that_are_shown_and_of_state_that_may_not_last) {
    put("app/deploy.pem", "");
    cr_assert_eq(cautions((ImportOptions){.write = TEXTS("output")}).count, 0);
    Texts notes = cautions((ImportOptions){.show = TEXTS("."), .write = TEXTS("state/notes")});
    cr_assert_eq(notes.count, 2);
    cr_assert(mentions(notes.items[0], ": .env, deploy.pem."), "%s", notes.items[0]);
    cr_assert(mentions(notes.items[1], "state/notes lasts"), "%s", notes.items[1]);
}

Test(local_server, a_later_read_takes_back_the_right_to_write) {
    Json *server = json("{}");
    assert_ok(define(NO_FLAGS, TEXTS("npx", "acme", "/workspace/output", "/workspace/logs"), server));
    assert_ok(define((ImportOptions){.read = TEXTS("/workspace/output/")}, (Texts){0}, server));
    cr_assert(json_same(json_get(server, "files"), json("{'read':['output'],'write':['logs']}")), "%s",
              shown(server));
}

Test(local_server, a_global_package_is_shown_without_the_others) {
    put(".nvm/v20/lib/node_modules/@acme/one/index.js", NODE_SCRIPT);
    link_to(".nvm/v20/bin/one", "../lib/node_modules/@acme/one/index.js");
    assert_json(defined(NO_FLAGS, TEXTS("one")),
                "{'runtimePaths':['~/.nvm/v20/bin/node','~/.nvm/v20/lib/node_modules/@acme/one']}");
}

Test(local_server, a_program_gets_the_libraries_beside_it_if_it_looks_there) {
    put("kit/lib/libown.so.1", "");
    put("kit/bin/plain", ELF);
    put("kit/bin/linked", ELF " $ORIGIN/../lib");
    assert_json(defined(NO_FLAGS, TEXTS("../kit/bin/plain")), "{'runtimePaths':['~/kit/bin/plain']}");
    assert_json(defined(NO_FLAGS, TEXTS("../kit/bin/linked")),
                "{'runtimePaths':['~/kit/bin/linked','~/kit/lib']}");
}

Test(local_server, a_script_gets_the_code_that_it_names_and_nothing_else) {
    put("app/server.js", "import './lib/a.js'; read('./.env'); read('./keys.json'); import '../outside.js';"
                         "import './link.js'; import './.hidden/c.js'");
    put("app/lib/a.js", "require(\"../b\")");
    Texts others = TEXTS("app/b.js", "app/unused.js", "app/keys.json", "outside.js", "app/.hidden/c.js");
    for (size_t i = 0; i < others.count; i++)
        put(others.items[i], "");
    link_to("app/link.js", ".env");
    assert_json(defined(NO_FLAGS, TEXTS("node", "server.js")),
                "{'runtimePaths':['~/.nvm/v20/bin/node','~/app/b.js','~/app/lib/a.js','~/app/node_modules',"
                "'~/app/package.json','~/app/server.js']}");
    put("app/dist/index.js", "");
    assert_json(
        defined(NO_FLAGS, TEXTS("node", "dist/index.js")),
        "{'runtimePaths':['~/.nvm/v20/bin/node','~/app/dist','~/app/node_modules','~/app/package.json']}");
}

Test(local_server, a_virtual_environment_is_shown_without_its_settings) {
    put("py/bin/python3", ELF);
    put("py/lib/os.py", "");
    put("app/.venv/pyvenv.cfg", "");
    put("app/.venv/pip.conf", "");
    put("app/.venv/lib/site.py", "");
    link_to("app/.venv/bin/python", format("%s/py/bin/python3", home));
    put("app/.venv/bin/serve", format("#!%s/app/.venv/bin/python\n", home));
    const char *environment = "'~/app/.venv/bin','~/app/.venv/lib','~/app/.venv/pyvenv.cfg'";
    assert_json(defined(NO_FLAGS, TEXTS(".venv/bin/serve")),
                "{'command':['~/app/.venv/bin/python','~/app/.venv/bin/serve'],"
                "'runtimePaths':[%s,'~/py/bin/python3','~/py/lib']}",
                environment);
    put("app/server.py", "import os, util\nfrom tools import find\n");
    put("app/tools/find.py", "from .words import split\n");
    Texts others = TEXTS("app/util.py", "app/tools/words.py", "app/tools/unused.py");
    for (size_t i = 0; i < others.count; i++)
        put(others.items[i], "");
    assert_json(
        defined(NO_FLAGS, TEXTS(".venv/bin/python", "server.py")),
        "{'runtimePaths':[%s,'~/app/server.py','~/app/tools/find.py','~/app/tools/words.py','~/app/util.py',"
        "'~/py/bin/python3','~/py/lib']}",
        environment);
}

Test(local_server, a_launcher_that_downloads_gets_advice) {
    assert_refused(NO_FLAGS, TEXTS("npx", "-y", "@acme/other@1.2", "x"),
                   "--prefix ~/mcp-servers/p '@acme/other@1.2'`, and import with `--mcp -- "
                   "~/mcp-servers/p/node_modules/@acme/other` and the same arguments");
    assert_refused(NO_FLAGS, TEXTS("npx", "-p", "kit", "serve"), "~/mcp-servers/p/node_modules/.bin/serve`");
    assert_refused(NO_FLAGS, TEXTS("uvx", "fetcher@1.0"),
                   "pip install 'fetcher==1.0'`, and import with `--mcp -- ~/mcp-servers/p/bin/fetcher`");
    assert_refused(NO_FLAGS, TEXTS("docker", "run", "x"), "import it with --mcp-url");
    assert_fails(define(NO_FLAGS, TEXTS("absent"), json("{}")), REASON_NOT_FOUND,
                 "no program or script absent");
}

Test(local_server, workspace_paths_among_its_arguments_become_its_files) {
    Texts words = TEXTS("npx", "acme", "/workspace/output/", "--from=/workspace/input/a.csv");
    assert_json(defined((ImportOptions){.env = TEXTS("DB=/workspace/state/db/x.sqlite")}, words),
                "{'files':{'read':['input'],'write':['output','state/db']}}");
    Json *narrow = defined((ImportOptions){.read = TEXTS("output")}, words);
    cr_assert(json_same(json_get(narrow, "files"), json("{'read':['output','input']}")));
    assert_json(defined(NO_FLAGS, TEXTS("npx", "acme", "/workspace")),
                "{'files':{'read':['input'],'write':['output']}}");
    cr_assert_null(json_get(defined(NO_FLAGS, TEXTS("npx", "acme", "/api", "https://a.example/b")), "files"));
}

Test(local_server, a_path_of_the_host_is_shown_only_on_request) {
    put("notes/a.txt", "");
    put(".ssh/config", "");
    assert_refused(NO_FLAGS, TEXTS("npx", "acme", "../notes"),
                   format("capgate mcp --workdir %s/notes`", home));
    assert_refused((ImportOptions){.env = TEXTS(format("DB=%s/new.db", home))}, TEXTS("npx", "acme"),
                   "/workspace/state/data/new.db");
    Json *server =
        defined((ImportOptions){.show = TEXTS("../notes")}, TEXTS("npx", "acme", "--root=../notes"));
    cr_assert_str_eq(text_at(server, "/command/2"), "--root=~/notes");
    cr_assert_str_eq(text_at(server, "/runtimePaths/2"), "~/notes");
    assert_refused((ImportOptions){.show = TEXTS("..")}, TEXTS("npx", "acme"), "the server your home folder");
    assert_refused((ImportOptions){.show = TEXTS("../.ssh")}, TEXTS("npx", "acme"), "where keys are kept");
}

Test(local_server, a_variable_may_not_hold_a_secret) {
    assert_refused((ImportOptions){.env = TEXTS("GITHUB_TOKEN=abc")}, TEXTS("npx", "acme"),
                   "looks like a secret");
    assert_json(
        defined((ImportOptions){.env = TEXTS("GITHUB_TOKEN=unused", "MAX_TOKENS=5")}, TEXTS("npx", "acme")),
        "{'env':{'GITHUB_TOKEN':'unused','MAX_TOKENS':'5'}}");
}

Test(local_server, edits_stay_until_the_command_is_another) {
    Json *server = json("{}");
    assert_ok(define(NO_FLAGS, TEXTS("npx", "acme", "/workspace/output"), server));
    set_members(server, json("{'files':{'read':['output']}}"));
    const char *edited = shown(server);
    assert_ok(define(NO_FLAGS, (Texts){0}, server));
    assert_ok(define(NO_FLAGS, TEXTS("npx", "acme", "/workspace/output"), server));
    cr_assert_str_eq(shown(server), edited);
    assert_ok(define(NO_FLAGS, TEXTS("npx", "acme"), server));
    cr_assert_null(json_get(server, "files"));
}

static void list_add(McpToolList *list, const char *name, const char *more) {
    Json *listed = set_members(json("{'inputSchema':{'type':'object'}}"), json("%s", more));
    PUSH(test_arena(), &list->tools, (McpListedTool){name, listed, mcp_pin(listed)});
}

static Result convert(ImportOptions options, const McpToolList *list, Import *import) {
    *import = (Import){.source = "p", .server = json("{'url':'https://a.example/mcp'}")};
    return mcp_tools_define(test_arena(), &options, list, import);
}

Test(server_tools, any_names_become_valid_and_distinct_in_any_order) {
    Random random = {7};
    Texts pieces = TEXTS("a", "_", " ", "/", "é", ".", "\033", "a-rather-long-part-of-a-name");
    McpToolList list = {0}, reversed = {0};
    Texts own = {0};
    while (own.count < 300) {
        const char *name = "";
        for (size_t left = 1 + random_below(&random, 6); left > 0; left--)
            name = format("%s%s", name, pieces.items[random_below(&random, pieces.count)]);
        if (!texts_contain(own, name))
            PUSH(test_arena(), &own, name);
    }
    for (size_t i = 0; i < own.count; i++) {
        list_add(&list, own.items[i], "{}");
        list_add(&reversed, own.items[own.count - 1 - i], "{}");
    }
    Import one, other;
    assert_ok(convert(NO_FLAGS, &list, &one));
    assert_ok(convert(NO_FLAGS, &reversed, &other));
    cr_assert_eq(one.tools.count, own.count);
    Texts seen = {0};
    for (size_t i = 0; i < own.count; i++) {
        const char *name = text_at(one.tools.items[i], "/name");
        cr_assert(name_is_plain(name, 64, "_-.") && !texts_contain(seen, name), "%s", name);
        cr_assert_str_eq(name, text_at(other.tools.items[own.count - 1 - i], "/name"));
        if (name_is_plain(own.items[i], 62, "_-."))
            cr_assert_str_eq(name, format("p_%s", own.items[i]));
        PUSH(test_arena(), &seen, name);
    }
}

Test(server_tools, claims_change_nothing_unless_the_operator_says_so) {
    McpToolList list = {0};
    list_add(&list, "find", "{'annotations':{'readOnlyHint':true},'description':'Finds.\\nCafé.'}");
    list_add(&list, "post", "{'description':'Posts.\\udb40\\udc41'}");
    list_add(&list, "far", "{'inputSchema':{'type':'object','$ref':'https://a.example/schema'}}");
    Import import;
    assert_ok(convert(NO_FLAGS, &list, &import));
    assert_json(import.tools.items[0],
                "{'effect':'write','mcp':{'tool':'find','claims':{'readOnlyHint':true}}}");
    cr_assert(import.tools.count == 2 && import.reads.count == 0 && import.notes.count == 1);
    assert_mentions(import.notes.items[0], "p_post.json has characters that an editor may not show");
    cr_assert_str_eq(import.skipped.items[0].name, "p_far");
    assert_mentions(import.skipped.items[0].cause, "$ref");
    assert_ok(convert((ImportOptions){.claimed_reads = true}, &list, &import));
    cr_assert_str_eq(texts_join(test_arena(), import.reads, " "), "p_find");
    assert_ok(convert((ImportOptions){.reads = TEXTS("find,p_post"), .only = TEXTS("post")}, &list, &import));
    cr_assert_str_eq(texts_join(test_arena(), import.reads, " "), "p_post");
    assert_fails(convert((ImportOptions){.reads = TEXTS("finds")}, &list, &import), REASON_USAGE,
                 "no tool finds; did you mean find?");
}

Test(mcp_import, a_tools_own_redaction_uncovers_nothing_that_its_server_hides) {
    const Json *server = json("{'redact':{'mask':['/pin'],'patterns':['card'],'keep':['/a']}}");
    const Json *tool = json("{'mcp':{},'redact':{'mask':['/email'],'drop':['/note'],'keep':['/b']}}");
    assert_json(tool_with_server(test_arena(), tool, server),
                "{'redact':{'mask':['/email','/pin'],'drop':['/note'],'patterns':['card'],'keep':['/b']}}");
    assert_json(tool_with_server(test_arena(), json("{'mcp':{},'redact':{}}"), server),
                "{'redact':{'mask':['/pin'],'patterns':['card'],'keep':['/a']}}");
    assert_json(tool, "{'redact':{'mask':['/email']}}");
}
