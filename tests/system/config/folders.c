#include "tests/support/person.h"

#include <signal.h>

#define TOOL \
    "{'name':'ledger','description':'Read żółw.','effect':'read','input':{'type':'object'},\n" \
    "'request':{'method':'GET','url':'https://books.example/{vars.realm}/entries'}}"

static const char *starter(const Stack *stack) {
    const char *folder = format("%s/config", scratch_folder());
    assert_exit(capgate(stack, "init", folder), 0);
    return folder;
}

static void edit(const char *folder, const char *name, const char *field, const char *value) {
    Json *document = NULL;
    assert_ok(json_parse(test_arena(), bytes_of(read_file(format("%s/%s", folder, name))), &document));
    json_set(document, field, json("%s", value));
    write_file(folder, name, json_pretty(test_arena(), document).data);
}

Test(folders, the_starter_is_clean_runs_work_and_asks_before_each_risk) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = starter(stack);
    assert_mentions(capgate(stack, "init", folder).err, "exists already");
    assert_exit(capgate(stack, "policy", "check", folder, "--strict"), 0);
    Ran first = capgate(stack, "apply", folder, "--json");
    assert_json(first.lines, "[{'state':'published'}]");
    assert_json(capgate(stack, "apply", folder, "--json").lines, "[{'state':'unchanged','runner':'%s'}]",
                text_at(first.lines, "/0/runner"));
    assert_json(run_op(stack, TRUE_OP), "{'status':'ok'}");

    static const char *const risks[][2] = {
        {"'op':{'op':'browser_step','args':{'action':'submit'}}", "browser-submits"},
        {"'op':{'op':'http_request','args':{'url':'https://a.example/','method':'PUT'}}", "vendor-writes"},
        {"'op':{'op':'tool_call','args':{'tool':'a'}},'toolEffect':'export','host':'a.example'", "exports"},
        {"'op':{'op':'exec_argv','args':{'argv':['/usr/bin/true'],'network':'proxy-only'}}",
         "networked-programs"},
        {"'op':{'op':'exec_argv','args':{'argv':['/usr/bin/true'],'maxOutputBytes':9000000}}",
         "large-outputs"},
        {"'op':{'op':'http_request','args':{'url':'https://db.prod.example/'}}", "production-hosts"},
        {"'op':{'op':'exec_argv','args':{'argv':['/usr/local/bin/kubectl']}}", "infrastructure-programs"},
        {"'op':" TRUE_OP ",'redactionLevel':'sensitive'", "sensitive-artifacts"}};
    Texts tests = {0};
    for (size_t i = 0; i < COUNT(risks); i++)
        PUSH(test_arena(), &tests,
             format("{'name':'%s','expect':'require_approval','rule':'%s',%s}", risks[i][1], risks[i][1],
                    risks[i][0]));
    edit(folder, "policy.json", "tests", format("[%s]", texts_join(test_arena(), tests, ",")));
    assert_mentions(capgate(stack, "policy", "test", folder).out, "8 passed, 0 failed");

    edit(folder, "policy.json", "tests", "[{'name':'nothing runs','expect':'deny','op':" TRUE_OP "}]");
    assert_exit(capgate(stack, "policy", "test", folder), 1);
    assert_mentions(capgate(stack, "apply", folder).err, "test \"nothing runs\" fails");
    assert_json(capgate(stack, "manifest", "list").lines, "[{'manifestHash':'%s'}]",
                text_at(first.lines, "/0/manifestHash"));
}

Test(folders, no_shipped_policy_adds_a_label_that_it_does_not_test) {
    static const char *const folders[] = {"cli/starter", "examples/bookkeeping/config",
                                          "examples/identity-check/config"};
    for (size_t i = 0; i < COUNT(folders); i++)
        assert_exit(run(build_path("cmd/capgate"), "policy", "check", source_path(folders[i]), "--strict"),
                    0);
}

Test(folders, shipped_policies_ask_before_every_way_out_of_a_sensitive_run) {
    static const char *const policies[] = {"cli/starter/policy.json",
                                           "examples/bookkeeping/config/policy.json"};
    static const char *const ways_out[] = {
        "{'op':'tool_call','args':{'tool':'quickbooks_query'}},'toolEffect':'read','host':'a.example'",
        "{'op':'http_request','args':{'url':'https://a.example/'}}",
        "{'op':'browser_step','args':{'action':'navigate','url':'https://a.example/'}}",
        "{'op':'browser_step','args':{'action':'type','selector':'a','text':'b'}}",
        "{'op':'exec_argv','args':{'argv':['/usr/bin/true'],'network':'allowlist'}}"};
    Texts tests = {0};
    for (size_t i = 0; i < 2 * COUNT(ways_out); i++)
        PUSH(test_arena(), &tests,
             format("{'name':'%zu','expect':'require_approval','runLabels':['sensitive'],'redactionLevel':'%"
                    "s','op':%s}",
                    i, i % 2 ? "sensitive" : "normal", ways_out[i / 2]));
    for (size_t i = 0; i < COUNT(policies); i++) {
        const char *folder = scratch_folder();
        const char *file = write_file(folder, "policy.json", read_file(source_path(policies[i])));
        edit(folder, "policy.json", "tests", format("[%s]", texts_join(test_arena(), tests, ",")));
        assert_mentions(run(build_path("cmd/capgate"), "policy", "test", file).out, "10 passed, 0 failed");
    }
}

Test(folders, faults_name_the_file_the_place_the_field_and_the_fix) {
    static const char *const cases[][3] = {
        {"manifest.json", "{\n 'runnerVersion':'1',\n 'allowedOp':[]}",
         "manifest.json:3:14: allowedOp: unknown field; did you mean \"allowedOps\"?"},
        {"manifest.json", "{\n 'a':1,\n}", "line 3"},
        {"manifest.json", "", "manifest.json: "},
        {"policy.json", "{'rules':[\n{'id':'a','effect':'alow','when':{}}]}",
         "policy.json:2:20: rule \"a\": effect:"},
        {"policy.json", "{'rules':[],'rules':[]}", "rules"},
        {"tools/other.json",
         "{'name':'a','description':'A.','effect':'read','input':{'type':'object'},'request':{'method':'GET',"
         "'url':'https://a.example/'}}",
         "rename the file to a.json"},
        {"orgs/acme.json", "{'rules':[\n{'id':'workspace','effect':'deny','when':{}}]}",
         "orgs/acme.json:2:7: rule \"workspace\": id: another rule has this id"},
        {"orgs/Acme.json", "{}", "lower-case"},
    };
    const Stack nowhere = {scratch_folder(), "acme"};
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *folder = starter(&nowhere);
        write_file(folder, cases[i][0], quoted("%s", cases[i][1]));
        Ran ran = capgate(&nowhere, "apply", folder);
        assert_exit(ran, 1);
        assert_mentions(ran.err, cases[i][2]);
    }
    const char *folder = starter(&nowhere);
    edit(folder, "manifest.json", "expiresAt", "'2020-01-01T00:00:00Z'");
    assert_mentions(capgate(&nowhere, "apply", folder).err, "expiresAt: that time has passed");
    edit(folder, "manifest.json", "allowedTools", "['crm']");
    assert_mentions(capgate(&nowhere, "apply", folder).err, "there is no tools/crm.json");
}

Test(folders, files_load_with_the_same_hashes_however_an_editor_saved_them) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = starter(stack);
    write_file(folder, "tools/ledger.json", quoted(TOOL));
    write_file(folder, format("orgs/%s.json", stack->org), quoted("{'vars':{'realm':'1'}}"));
    assert_json(capgate(stack, "apply", folder, "--json").lines, "[{'state':'published'}]");
    write_file(folder, "tools/.#ledger.json", "an editor's lock");
    write_file(folder, "tools/ledger.json~", "its backup");
    const char *resave = "import glob, sys\n"
                         "for path in glob.glob(sys.argv[1] + '/**/*.json', recursive=True):\n"
                         "    text = open(path, encoding=sys.argv[2]).read().replace('  ', '\\t')\n"
                         "    open(path, 'w', encoding=sys.argv[3], newline='\\r\\n').write(text + '\\n')\n";
    static const char *const encodings[] = {"utf-8", "utf-8-sig", "utf-16"};
    for (size_t i = 1; i < COUNT(encodings); i++) {
        assert_exit(run("/usr/bin/python3", "-c", resave, folder, encodings[i - 1], encodings[i]), 0);
        assert_json(capgate(stack, "apply", folder, "--json").lines, "[{'state':'unchanged'}]");
    }
}

Test(folders, fifty_orgs_are_one_apply_and_one_renew) {
    Stack *stack = stack_private((Texts){0});
    const char *folder = starter(stack);
    write_file(folder, "tools/ledger.json", quoted(TOOL));
    edit(folder, "manifest.json", "allowedTools", "['ledger']");
    for (int i = 0; i < 50; i++)
        write_file(folder, format("orgs/client-%02d.json", i),
                   i == 49 ? "{}" : quoted("{'vars':{'realm':'%d'}}", i));
    assert_mentions(capgate(stack, "apply", folder, "--all").err, "for org client-49");
    write_file(folder, "orgs/client-49.json",
               quoted("{'vars':{'realm':'49'},'rules':[{'id':'idle','effect':'deny','when':{'op':'exec_argv',"
                      "'argv':['x']}}]}"));
    cr_assert_eq(count_matches(capgate(stack, "apply", folder, "--all", "--dry-run", "--json").lines,
                               "{'state':'would_publish'}"),
                 50);
    cr_assert_eq(json_count(capgate(stack, "org", "list").lines), 1);
    Ran applied = capgate(stack, "apply", folder, "--all", "--no-build", "--json");
    cr_assert_eq(count_matches(applied.lines, "{'state':'published'}"), 50, "%s", applied.err);
    cr_assert_eq(count_matches(applied.lines, "{'policyHash':'%s'}", text_at(applied.lines, "/0/policyHash")),
                 49);
    cr_assert_eq(count_matches(applied.lines, "{'toolsHash':'%s'}", text_at(applied.lines, "/0/toolsHash")),
                 1);

    write_file(folder, "orgs/client-07.json", quoted("{'vars':{'realm':'moved'}}"));
    Ran dry = capgate(stack, "apply", folder, "--all", "--dry-run");
    assert_mentions(dry.out, "client-07/default would change:\n  - tools.ledger.vars.realm: \"7\"\n  + "
                             "tools.ledger.vars.realm: \"moved\"\n");
    assert_mentions(dry.out, "client-08/default is up to date.");

    cr_assert_eq(count_matches(capgate(stack, "manifest", "renew", "--all-orgs", "--if-due", "--json").lines,
                               "{'state':'unchanged'}"),
                 51);
    Ran renewed = capgate(stack, "manifest", "renew", "--all-orgs", "--json");
    cr_assert_eq(count_matches(renewed.lines, "{'state':'renewed'}"), 51);
    cr_assert(find_match(renewed.lines, "{'org':'client-00','toolsHash':'%s'}",
                         text_at(applied.lines, "/0/toolsHash")));
    assert_json(run_op(stack, TRUE_OP), "{'status':'ok'}");
    stack->org = "client-49";
    assert_json(capgate(stack, "apply", folder, "--json").lines, "[{'state':'unchanged'}]");
    assert_json(run_op(stack, "{'op':'exec_argv','args':{'argv':['/usr/bin/true','x']}}"),
                "{'ruleId':'idle'}");
}

Test(manifests, are_signed_apart_from_the_gateway_and_verified_before_renewal) {
    Stack *stack = stack_org(NULL, NULL);
    const Stack offline = {scratch_folder(), stack->org};
    const char *key = format("%s/other.key", offline.directory),
               *file = format("%s/signed.json", offline.directory);
    assert_exit(capgate(&offline, "keygen", key), 0);
    assert_mentions(capgate(&offline, "keygen", key).err, "exists already");
    assert_exit(capgate(&offline, "manifest", "sign", stack->config, "--key", key, "--out", file), 0);
    assert_exit(capgate(&offline, "manifest", "verify", file, "--trust", format("%s.pub", key)), 0);
    assert_mentions(capgate(stack, "manifest", "verify", file, "--json").err, "signature_invalid");
    assert_mentions(capgate(stack, "manifest", "publish", file, "--json").err, "signature_invalid");
    assert_mentions(capgate(stack, "manifest", "renew", "--key", key).err, "give --trust");

    const char *own = format("%s/manifest.key", stack->directory);
    assert_exit(
        capgate(&offline, "manifest", "sign", stack->config, "--key", own, "--out", file, "--lifetime", "2d"),
        0);
    assert_exit(capgate(stack, "manifest", "verify", file), 0);
    Ran published = capgate(stack, "manifest", "publish", file, "--json");
    const char *hash = text_at(published.lines, "/0/manifestHash");
    assert_json(capgate(stack, "manifest", "show").lines, "[{'manifest':{'manifestHash':'%s'}}]", hash);
    edit(offline.directory, "signed.json", "policy", "{'rules':[]}");
    assert_mentions(capgate(stack, "manifest", "verify", file).err,
                    "not what the manifest's policyHash pins");

    assert_exit(capgate(stack, "revoke", "manifest", hash), 0);
    Ran refused = capgate(stack, "manifest", "renew");
    assert_exit(refused, 1);
    assert_mentions(refused.err, "revoked");
    assert_exit(capgate(stack, "apply", stack->config), 0);
    assert_json(run_op(stack, TRUE_OP), "{'status':'ok'}");
}

Test(manifests, renewal_moves_an_expired_manifest_to_a_new_key) {
    clock_share();
    Stack *stack = stack_private((Texts){0});
    const char *key = format("%s/new.key", scratch_folder()),
               *old = format("%s/manifest.key.pub", stack->directory);
    Ran made = capgate(stack, "keygen", key, "--json");
    stack_stop(stack, SIGTERM);
    stack_start(stack, TEXTS(format("--gateway-flag=--manifest-key=%s", old),
                             format("--gateway-flag=--manifest-key=%s.pub", key)));
    stack->org = "brief";
    Ran brief = capgate(stack, "apply", starter(stack), "--lifetime", "10m", "--json");
    clock_advance(11 * MINUTE_MS);
    assert_mentions(capgate_with_input(stack, quoted(TRUE_OP), "run").err, "expired");
    assert_json(
        capgate(stack, "manifest", "renew", "--key", key, "--trust", old, "--lifetime", "1d", "--json").lines,
        "[{'state':'renewed','keyId':'%s'}]", text_at(made.lines, "/0/keyId"));
    assert_exit(capgate(stack, "revoke", "key", text_at(brief.lines, "/0/keyId"), "--org", stack->org), 0);
    assert_json(run_op(stack, TRUE_OP), "{'status':'ok'}");
}
