/* What `tool import` does to a config folder. */
#include "tests/support/command.h"

#include <sys/stat.h>
#include <unistd.h>

#define MANIFEST(ops, tools) \
    "{\r\n\t\"runnerVersion\" :\"1.0.0\", \"environment\": \"development\",\r\n\t\"eventSchemaVersion\": " \
    "\"v1\",\r\n" \
    "\t\"allowedOps\": [ \"artifact_read\"" ops \
    " ],\r\n\t\"maxRuntimeMs\": 1000, \"maxOutputBytes\": 1e4" tools "\r\n}"

static const char *new_folder(void) {
    const char *folder = format("%s/config", scratch_folder());
    assert_exit(run(build_path("cmd/capgate"), "init", folder), 0);
    return folder;
}

static Ran import_with(const char *folder, const char *title, const char *paths, Texts flags) {
    return run_program(
        texts_then(TEXTS(build_path("cmd/capgate"), "tool", "import", folder, "--openapi", "-"), flags),
        (Texts){0},
        quoted("{'openapi':'3.1.0','info':{'title':'%s'},'servers':[{'url':'https://"
               "api.example'}],'paths':{%s}}",
               title, paths));
}

static Json *import(const char *folder, const char *paths) {
    Ran ran = import_with(folder, "Shop", paths, TEXTS("--json", "--auth", "bearer"));
    assert_exit(ran, 0);
    return json_at(ran.lines, 0);
}

static Json *saved(const char *folder, const char *name) {
    Json *value = NULL;
    assert_ok(json_parse(test_arena(), bytes_of(read_file(format("%s/%s.json", folder, name))), &value));
    return value;
}

static void edit(const char *folder, const char *name, const char *members) {
    write_file(folder, format("%s.json", name), shown(set_members(saved(folder, name), json("%s", members))));
}

Test(folder, the_manifest_changes_only_in_its_two_lists) {
    const char *folder = new_folder(),
               *path = write_file(folder, "manifest.json", "\xef\xbb\xbf" MANIFEST("", ""));
    cr_assert_eq(chmod(path, 0600), 0);
    assert_json(import(folder, "'/a':{'get':{},'put':{}}"),
                "{'added':['get_a','put_a'],'secrets':['shop'],'warnings':[]}");
    cr_assert_str_eq(
        read_file(path),
        "\xef\xbb\xbf" MANIFEST(", \"tool_call\"", ",\r\n\t\"allowedTools\": [\"get_a\", \"put_a\"]"));
    struct stat status;
    cr_assert(stat(path, &status) == 0 && (status.st_mode & 0777) == 0600);
}

Test(folder, a_second_import_shows_what_changed_and_keeps_edits) {
    const char *folder = new_folder();
    const char *first = "'/a':{'get':{'summary':'One.'},'put':{},'post':{},'patch':{},'delete':{},'head':{}}";
    import(folder, first);
    edit(folder, "tools/get_a",
         "{'description':'Mine.','redact':{'mask':['/email']},'auth':{'type':'basic','secret':'own'}}");
    edit(folder, "tools/put_a", "{'effect':'read'}");
    edit(folder, "tools/post_a", "{'effect':'read'}");
    edit(folder, "tools/patch_a", "{'retries':0}");
    edit(folder, "manifest", "{'allowedTools':['get_a','put_a','post_a','patch_a','delete_a']}");
    const char *edited = read_file(format("%s/tools/get_a.json", folder));
    assert_json(import(folder, first), "{'added':[],'changed':[],'removed':[],'unchanged':6,'warnings':[]}");
    cr_assert_str_eq(read_file(format("%s/tools/get_a.json", folder)), edited);

    const char *more = "'parameters':[{'name':'q','in':'query','schema':{'type':'string'}}]";
    Json *report = import(
        folder,
        format("'/a':{'get':{'summary':'Two.',%s},'put':{},'post':{%s},'head':{},'options':{}}", more, more));
    assert_json(report, "{'added':['options_a'],'removed':['delete_a','patch_a'],'unchanged':2,'changed':["
                        "{'name':'get_a','members':['request.query','input']},"
                        "{'name':'post_a','members':['request.query','input','effect']}]}");
    assert_mentions(shown(report), "tools/get_a.json keeps your description");
    assert_json(saved(folder, "tools/get_a"),
                "{'description':'Mine.','redact':{'mask':['/email']},'auth':{'secret':'own'},"
                "'request':{'query':{'q':'{q}'}}}");
    assert_json(saved(folder, "tools/put_a"), "{'effect':'read'}");
    assert_json(saved(folder, "tools/post_a"), "{'effect':'write'}");
    assert_json(saved(folder, "manifest"), "{'allowedTools':['get_a','put_a','post_a','options_a']}");
    cr_assert_str_eq(texts_join(test_arena(), entries_of(format("%s/tools", folder)), " "),
                     "get_a.json head_a.json options_a.json patch_a.json.removed post_a.json put_a.json");
}

Test(folder, what_was_not_asked_for_or_cannot_be_imported_now_stays) {
    const char *folder = new_folder();
    import(folder, "'/a':{'get':{},'put':{}}");
    Ran one = import_with(folder, "Shop", "'/a':{'get':{},'put':{}}",
                          TEXTS("--json", "--auth", "bearer", "--only", "get_a"));
    assert_json(json_at(one.lines, 0), "{'removed':[],'unchanged':1}");
    assert_json(import(folder, "'/a':{'get':{},'put':{'parameters':[3]}}"),
                "{'removed':[],'skipped':[{'name':'put_a'}]}");
    assert_command_fails(import_with(folder, "Shop", "", (Texts){0}), "invalid_request");
    assert_json(import(folder, "'/a':{'get':{},'put':{}}"), "{'unchanged':2}");
}

Test(folder, no_other_tool_is_overwritten) {
    const char *folder = new_folder();
    const char *own =
        quoted("{'name':'get_a','effect':'read','request':{'method':'GET','url':'https://own.example'}}");
    write_file(folder, "tools/get_a.json", own);
    assert_exit(
        import_with(folder, "Other", "'/a':{'put':{}}", TEXTS("--auth", "bearer", "--secret", "shop")), 0);
    Json *report = import(folder, "'/a':{'get':{},'put':{},'post':{}}");
    assert_json(report, "{'added':['post_a'],'removed':[]}");
    assert_mentions(text_at(report, "/skipped/0/cause"), "is hand-written");
    assert_mentions(text_at(report, "/skipped/1/cause"), "was imported from Other");
    assert_mentions(text_at(report, "/warnings/0"), "The secret shop is also that of put_a");
    cr_assert_str_eq(read_file(format("%s/tools/get_a.json", folder)), own);
    assert_json(saved(folder, "manifest"), "{'allowedTools':['put_a','post_a']}");
}

Test(folder, a_failure_changes_nothing_and_an_unfinished_import_is_finished) {
    const char *folder = new_folder(), *manifest = read_file(format("%s/manifest.json", folder));
    write_file(folder, "manifest.json", "{\"allowedOps\": 3}");
    Ran refused = import_with(folder, "Shop", "'/a':{'get':{}}", (Texts){0});
    assert_command_fails(refused, "invalid_request");
    assert_mentions(refused.err, "manifest.json");
    cr_assert_not(file_exists(format("%s/tools/get_a.json", folder)));

    write_file(folder, "manifest.json", manifest);
    import(folder, "'/a':{'get':{}}");
    write_file(folder, "manifest.json", manifest);
    write_file(folder, ".importing/0", "{");
    cr_assert_eq(unlink(format("%s/imports.json", folder)), 0);
    assert_json(import(folder, "'/a':{'get':{}}"), "{'unchanged':1}");
    assert_json(saved(folder, "manifest"), "{'allowedTools':['get_a']}");
    cr_assert_not(file_exists(format("%s/.importing", folder)));
}

Test(folder, the_report_gives_next_steps_and_warns_of_a_policy_that_denies) {
    const char *folder = new_folder();
    write_file(folder, "policy.json",
               quoted("{'rules':[{'id':'reads','effect':'allow','when':{'toolEffect':['read']}}]}"));
    Ran ran = import_with(folder, "Shop\\u001b[2J", "'/a':{'get':{},'put':{}},'x\\nforged':{'get':{}}",
                          TEXTS("--auth", "bearer"));
    assert_exit(ran, 0);
    assert_mentions(ran.out, format("capgate apply %s\n  capgate secret set shop_2j", folder));
    assert_mentions(ran.out, "https://api.example");
    assert_mentions(ran.out, "does not start with /");
    cr_assert_not(mentions(ran.out, "\033") || mentions(ran.out, "\nforged"), "%s", ran.out);
    assert_mentions(ran.err, "policy.json would deny put_a.");
    ran = import_with(folder, "Shop\\nforged", "", (Texts){0});
    assert_mentions(ran.err, "forged has no tools");
    cr_assert_not(mentions(ran.err, "\nforged"), "%s", ran.err);
}

Test(folder, another_api_of_the_same_title_does_not_remove_the_first) {
    const char *folder = new_folder(), *other = "'/health':{'get':{}},'/b':{'get':{}}";
    import(folder, "'/health':{'get':{}},'/a':{'get':{},'put':{}}");
    Ran refused = import_with(folder, "Shop", other, (Texts){0});
    assert_command_fails(refused, "invalid_request");
    assert_mentions(refused.err, "would remove 2 of the 3 tools");
    assert_json(saved(folder, "manifest"), "{'allowedTools':['get_health','get_a','put_a']}");
    assert_exit(import_with(folder, "Shop", other, TEXTS("--replace")), 0);
    assert_json(saved(folder, "manifest"), "{'allowedTools':['get_health','get_b']}");
}

Test(folder, an_api_that_was_renamed_keeps_its_tools_and_its_secret) {
    const char *folder = new_folder(), *paths = "'/a':{'get':{}}";
    import(folder, paths);
    Ran refused = import_with(folder, "Shop 2", paths, (Texts){0});
    assert_command_fails(refused, "invalid_request");
    assert_mentions(refused.err, "--title");
    Ran ran = import_with(folder, "Shop 2", paths, TEXTS("--json", "--auth", "bearer", "--title", "Shop"));
    assert_json(json_at(ran.lines, 0), "{'unchanged':1,'secrets':['shop']}");
}

Test(folder, tools_that_a_usual_gateway_would_not_take_get_a_warning) {
    const char *folder = new_folder();
    const char *paths =
        format("'/a':{'get':{'parameters':[{'name':'q','in':'query','description':'%*s'}]}}", 1000000, "");
    for (int i = 0; i < 7; i++)
        paths = format("%s,'/%d':{'$ref':'#/paths/~1a'}", paths, i);
    assert_json(import(folder, paths), "{'warnings':[]}");
    assert_mentions(text_at(import(folder, format("%s,'/b':{'$ref':'#/paths/~1a'}", paths)), "/warnings/0"),
                    "come to 9 MiB");
}

Test(folder, one_flag_gives_each_person_their_own_account_and_leaving_it_out_does_not_undo_that) {
    const char *folder = new_folder(), *paths = "'/a':{'get':{}}";
    Ran ran = import_with(folder, "Shop", paths, TEXTS("--auth", "bearer", "--per-person"));
    assert_exit(ran, 0);
    assert_mentions(ran.out, "capgate secret set shop --person WHO < FILE");
    assert_mentions(ran.out, "Nobody may approve their own");
    ran = import_with(folder, "Shop", paths, TEXTS("--auth", "bearer"));
    cr_assert_neq(ran.exit_code, 0);
    assert_mentions(ran.err, "Add --per-person, or --shared-account");
    assert_json(saved(folder, "tools/get_a"), "{'auth':{'type':'bearer','per':'person'}}");
    assert_exit(import_with(folder, "Shop", paths, TEXTS("--auth", "bearer", "--shared-account")), 0);
    cr_assert_null(json_find(saved(folder, "tools/get_a"), "/auth/per"));
}

Test(folder, flags_give_the_consent_that_a_description_lacks) {
    const char *folder = new_folder(), *paths = "'/a':{'get':{}}";
    Texts flags = TEXTS("--auth", "oauth", "--client-id", "ours");
    assert_mentions(import_with(folder, "Shop", paths, flags).err, "needs the vendor's --authorize-url");
    flags = texts_then(flags, TEXTS("--authorize-url", "https://id.example/ask"));
    assert_mentions(import_with(folder, "Shop", paths, flags).err, "go together");
    Ran ran =
        import_with(folder, "Shop", paths,
                    texts_then(flags, TEXTS("--token-url", "https://id.example/token", "--scope", "a b")));
    assert_exit(ran, 0);
    assert_mentions(ran.err, "/v1/oauth/callback");
    assert_json(
        saved(folder, "tools/get_a"),
        "{'auth':{'type':'oauth2-authorization-code','secret':'shop','per':'person','clientId':'ours',"
        "'authorizeUrl':'https://id.example/ask','tokenUrl':'https://id.example/token','scope':'a b'}}");
}
