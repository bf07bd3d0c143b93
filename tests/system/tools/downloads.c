#include "tests/system/tools/files.h"

static Json *download(const Agent *agent, const char *input) {
    return call(agent, "download", input);
}

static void assert_failed(const Json *line, const char *reason, const char *part) {
    assert_json(line, "{'status':'failed','reason':'%s'}", reason);
    assert_mentions(text_at(line, "/message"), part);
    cr_assert_null(json_find(line, "/result/bodyRef"), "%s", shown(line));
    cr_assert_eq(json_count(json_get(line, "artifacts")), 0);
}

Test(downloads, a_file_is_kept_exactly_past_the_limit_on_replies) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS),
               *cdn = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_private(
        TEXTS("--gateway-flag=--vendor-reply-max=64K", "--gateway-flag=--artifact-max=3000000"));
    apply_with_rules(
        stack, ",'limits':{'workspaceLogsMaxBytes':100000}", ALLOW_ALL,
        TOOLS(download_tool("download", vendor,
                            format("{" BEARER ",'redirectDomains':['%s']}", cdn + sizeof "http:/")),
              download_tool("small", vendor, "{'reply':{'maxBytes':10}}"),
              download_tool("export", vendor, "{'reply':{'faults':['/error']}}"),
              download_tool("make", vendor, "{'effect':'write'," BEARER "}"),
              profile_at("api", vendor, NULL)));
    stack_set_secret(stack, "key", CANARY);
    Agent *agent = agent_start(stack);
    const char *noise = hash_of_noise(vendor, 3000000);

    Texts ways = TEXTS("plain", "chunks", "gzip");
    for (size_t i = 0; i < ways.count; i++)
        assert_json(
            download(agent, format("{'what':'%s','size':3000000,'to':'output/a/%zu'}", ways.items[i], i)),
            "{'status':'ok','result':{'status':200,'body':null,'bodySize':3000000,'bodyHash':'%s',"
            "'path':'output/a/%zu'}}",
            noise, i);
    cr_assert_str_eq(python_says(agent, "print('sha256:' + hashlib.sha256(open('output/a/1', 'rb').read())"
                                        ".hexdigest(), os.listdir('logs'))"),
                     format("%s []\n", noise));
    stack_await_event(stack, "{'type':'tool.finished','replyBytes':3000000,'replyHash':'%s'}", noise);
    assert_json(
        download(agent, "{'size':0}"),
        "{'result':{'bodySize':0,'contentType':'application/pdf'},'artifacts':[{'contentHash':'%s'}]}",
        hash_of_text(""));
    const char *small = hash_of_noise(vendor, 100000);
    assert_json(request(agent, "{'profile':'api','path':'/files/plain?size=100000','saveAs':'logs/b'}"),
                "{'result':{'bodyHash':'%s','path':'logs/b'}}", small);
    mock_script(vendor, TEXTS("cut", format("redirect %s/files/plain?size=100000", cdn)));
    assert_json(download(agent, "{}"), "{'status':'ok','result':{'bodyHash':'%s'}}", small);
    cr_assert_null(json_find(last_request(cdn), "/headers/authorization"));
    assert_json(call(agent, "export", "{'size':100000}"), "{'result':{'bodyHash':'%s'}}", small);
    assert_json(call(agent, "small", "{'size':10}"), "{'status':'ok'}");

    /* None of these leaves anything at its path. */
    for (size_t i = 0; i < ways.count; i++)
        assert_failed(download(agent, format("{'what':'%s','size':3000001,'to':'output/no'}", ways.items[i])),
                      "too_large", "--artifact-max");
    assert_failed(download(agent, "{'size':100001,'to':'logs/no'}"), "too_large", "workspaceLogsMaxBytes");
    assert_failed(call(agent, "small", "{'size':11}"), "too_large", "reply.maxBytes");
    assert_failed(download(agent, "{'what':'missing','size':65537,'to':'output/no'}"), "too_large", "65536");
    assert_json(download(agent, "{'what':'missing','size':3,'to':'output/no'}"),
                "{'status':'ok','result':{'status':404,'body':'...'}}");
    assert_failed(call(agent, "export", "{'what':'fault','to':'output/no'}"), "vendor_error",
                  "No such export");
    mock_script(vendor, TEXTS("202", "cut", "cut", "cut"));
    assert_json(download(agent, "{'to':'output/no'}"),
                "{'result':{'status':202,'body':{'message':'Not now.'}}}");
    assert_failed(download(agent, "{'to':'output/no'}"), "connection_reset", "");
    Texts leaks = TEXTS("binary", "chunks", "gzip", "large");
    for (size_t i = 0; i < leaks.count; i++)
        assert_failed(download(agent, format("{'from':'leak','what':'%s','to':'output/no'}", leaks.items[i])),
                      "invalid_reply", "holds the credential");
    Json *made = call(agent, "make", "{'from':'leak','what':'text','to':'output/no'}");
    assert_json(made, "{'status':'ok','result':{'status':200,'body':null}}");
    assert_mentions(text_at(made, "/result/bodyLost"), "holds the credential");
    cr_assert_str_eq(python_says(agent, "print(os.listdir('output'), os.listdir('logs'))"), "['a'] ['b']\n");
}

Test(downloads, saving_is_held_to_what_a_write_is) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_empty_org();
    const char *rules = ALLOW_ALL
        ",{'id':'no-hooks','effect':'deny','when':{'op':['artifact_write'],'path':['output/.git']}},"
        "{'id':'ask','effect':'require_approval','when':{'tool':['make','fetch']}},"
        "{'id':'hr','effect':'none','when':{'tool':'payslip'},'markSensitive':true},"
        "{'id':'private','effect':'deny','when':{'op':['artifact_read'],'redactionLevel':['sensitive']}}";
    const Json *const *tools =
        TOOLS(download_tool("download", vendor, NULL), download_tool("payslip", vendor, NULL),
              download_tool("fetch", vendor, NULL), download_tool("make", vendor, "{'effect':'write'}"),
              profile_at("api", vendor, "{'redact':{'mask':['/email']}}"), profile_at("plain", vendor, NULL));
    apply_with_rules(stack, "", rules, tools);
    Agent *agent = agent_start(stack);
    python_says(agent,
                "os.chdir('output'); os.mkdir('real'); os.mkdir('sealed', 0o555)\n"
                "open('run', 'w'); os.chmod('run', 0o755); open('fixed', 'w'); os.chmod('fixed', 0o444)\n"
                "for name, to in dict(git='.git', inside='../input', out='/tmp', link='real').items():\n"
                "    os.symlink(to, name)");
    const char *refusals[][3] = {
        {"output/.git/hooks/pre-commit", "policy_denied", "counts as an artifact_write"},
        {"output/git/config", "policy_denied", "no-hooks"},
        {"input/a", "path_not_writable", "read-only"},
        {"output/inside/a", "path_not_writable", "read-only"},
        {"output/fixed", "path_not_writable", "permissions"},
        {"output/sealed/a", "path_not_writable", "permissions"},
        {"output/out/a", "path_outside_workspace", "link"},
        {"output/../a", "path_outside_workspace", ""},
        {"state/.agent/a", "path_outside_workspace", "private home"},
        {"output/real", "invalid_request", "is a folder"},
        {"output/run/a", "invalid_request", "is a file"},
    };
    for (size_t i = 0; i < COUNT(refusals); i++)
        assert_denied(download(agent, format("{'to':'%s'}", refusals[i][0])), refusals[i][1], refusals[i][2]);
    assert_denied(request(agent, "{'profile':'api','saveAs':'output/a'}"), "tool_not_allowed", "redacts");
    cr_assert_eq(requests_seen(vendor), 0);
    assert_json(download(agent, "{'size':3,'to':'output/link/a'}"), "{'status':'ok'}");
    assert_json(download(agent, "{'size':4,'to':'output/run'}"), "{'status':'ok'}");
    cr_assert_str_eq(python_says(agent, "for name in 'real/a', 'run':\n"
                                        "    found = os.lstat('output/' + name)\n"
                                        "    print(found.st_size, oct(found.st_mode))"),
                     "3 0o100644\n4 0o100755\n");

    /* Someone else writes the path first. The vendor's file is not lost, and a write does not look undone. */
    Person *approver = person_new(stack, "approver", TEXTS("admin"));
    Texts late = TEXTS("fetch", "make");
    for (size_t i = 0; i < late.count; i++) {
        const char *name = late.items[i];
        const char *id = ask_approval(agent, name, tool_op(name, "{'size':5,'to':'output/late'}"));
        put(agent, "output/late", "", name);
        assert_json(cast_vote(approver, id, "approve", NULL), "{'state':'approved'}");
        Json *line = agent_await(agent, name);
        assert_json(line, "%s", i ? "{'status':'ok'}" : "{'status':'failed','reason':'workspace_conflict'}");
        assert_mentions(text_at(line, "/result/bodyRef"), "art_");
        cr_assert(!json_find(line, "/result/path") && (!i || json_find(line, "/result/notSaved")));
        assert_json(agent_op(agent, "{'op':'artifact_read','args':{'path':'output/late'}}"),
                    "{'result':{'content':'%s'}}", name);
    }

    assert_json(call(agent, "payslip", "{'size':3,'to':'output/payslip'}"), "{'status':'ok'}");
    assert_denied(agent_op(agent, "{'op':'artifact_read','args':{'path':'output/payslip'}}"), "policy_denied",
                  "private");

    apply_with_rules(stack, ",'sandboxModes':['read-only']", rules, tools);
    agent = agent_start(stack);
    assert_denied(download(agent, "{'to':'output/a'}"), "path_not_writable", "read-only");
    assert_json(download(agent, "{'to':'logs/a'}"), "{'status':'ok'}");
    apply_with_rules(stack, ",'redactPatterns':['card']", rules, tools);
    agent = agent_start(stack);
    assert_json(download(agent, "{'size':9}"), "{'result':{'bodyHash':'%s'}}", hash_of_noise(vendor, 9));
    assert_denied(request(agent, "{'profile':'plain','saveAs':'output/a'}"), "tool_not_allowed",
                  "redactPatterns");
}

Test(downloads, rules_on_size_see_the_most_that_could_be_saved) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_empty_org();
    apply_with_rules(
        stack, ",'limits':{'workspaceLogsMaxBytes':100000}",
        ALLOW_ALL ",{'id':'big','effect':'deny','when':{'op':'artifact_write','outputBytes':{'gt':100000}}}",
        TOOLS(download_tool("download", vendor, NULL),
              download_tool("small", vendor, "{'reply':{'maxBytes':100000}}")));
    Agent *agent = agent_start(stack);
    assert_denied(download(agent, "{'to':'output/a'}"), "policy_denied", "\"big\"");
    assert_json(download(agent, "{'to':'logs/a'}"), "{'status':'ok'}");
    assert_json(call(agent, "small", "{'to':'output/a'}"), "{'status':'ok'}");
}
