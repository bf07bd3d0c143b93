#include "tests/system/tools/files.h"

#define FORM \
    "{'effect':'write','input':{'type':'object','properties':{'files':{},'name':{},'note':{},'tags':{}," \
    "'meta':{}}},'request':{'method':'POST','multipart':[{'name':'note','value':'{note}'}," \
    "{'name':'docs[]','file':'{files}','filename':'{name}'},{'name':'tag','value':'{tags}'}," \
    "{'name':'meta','value':'{meta}'}]}}"

static Json *upload(const Agent *agent, const char *path) {
    return call(agent, "upload", format("{'path':'%s'}", path));
}

Test(uploads, files_arrive_whole_as_bodies_and_as_forms) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_empty_org();
    apply_with_rules(
        stack, "", ALLOW_ALL,
        TOOLS(upload_tool("upload", format("%s/files/upload", vendor), NULL),
              upload_tool("search", format("%s/files/upload", vendor), "{'effect':'read'}"),
              upload_tool("s3", format("%s/auth/aws", vendor),
                          "{'auth':{'type':'aws-sigv4','secret':'aws','region':'eu-west-1','service':'s3'}}"),
              upload_tool("hook", format("%s/auth/digest", vendor),
                          "{'auth':{'type':'hmac','secret':'key','name':'X-Signature',"
                          "'message':'{call.bodySha256}'}}"),
              tool_at("form", format("%s/files/form", vendor), FORM), download_tool("download", vendor, NULL),
              tool_at("convert", format("%s/files/echo", vendor),
                      "{'request':{'method':'POST','multipart':[{'name':'a','file':'output/"
                      "big'}]},'reply':{'file':true}}"),
              profile_at("api", vendor, "{'profile':{'methods':['PUT']}}")));
    stack_set_secret(stack, "aws", "ID:" CANARY);
    Agent *agent = agent_start(stack);
    const char *noise = hash_of_noise(vendor, 300000), *csv = "\xef\xbb\xbfid\r\n--\r\n";
    const char *artifact =
        text_at(call(agent, "download", "{'size':300000,'to':'output/scan.pdf'}"), "/result/bodyRef");
    put(agent, "input/a.csv", "", csv);
    put(agent, "input/empty", "", "");

    const char *sources[][2] = {{"/workspace/output/scan.pdf", noise},
                                {artifact, noise},
                                {"input/a.csv", hash_of_text(csv)},
                                {"input/empty", hash_of_text("")}};
    for (size_t i = 0; i < COUNT(sources); i++)
        assert_json(upload(agent, sources[i][0]), "{'status':'ok','result':{'body':{'hash':'%s'}}}",
                    sources[i][1]);
    assert_json(last_request(vendor),
                "{'headers':{'content-type':'application/octet-stream','content-length':'0'}}");
    stack_await_event(stack, "{'type':'tool.finished','sentFiles':[{'size':300000,'contentHash':'%s'}]}",
                      noise);
    Json *sent =
        request(agent, "{'profile':'api','method':'PUT','path':'/files/upload','bodyFile':'input/a.csv'}");
    assert_json(sent, "{'result':{'body':{'hash':'%s'}}}", hash_of_text(csv));
    Ran receipt = capgate(stack, "receipt", agent->run, text_at(sent, "/id"));
    assert_mentions(capgate_with_input(stack, receipt.out, "receipt", "verify").out,
                    format("With file %.19s, size %zu", hash_of_text(csv), strlen(csv)));
    assert_json(call(agent, "s3", "{'path':'output/scan.pdf'}"), "{'result':{'status':200}}");
    assert_json(call(agent, "hook", "{'path':'output/scan.pdf'}"), "{'reason':'secret_unavailable'}");
    Json *unsent = stack_await_event(stack, "{'type':'tool.finished','reason':'secret_unavailable'}");
    cr_assert_null(json_get(unsent, "sentFiles"));
    stack_set_secret(stack, "key", CANARY);
    assert_json(call(agent, "hook", "{'path':'output/scan.pdf'}"), "{'result':{'status':200}}");

    assert_json(call(agent, "form",
                     "{'files':['input/a.csv','output/scan.pdf','input/empty','input/a.csv'],"
                     "'note':'Köln\\r\\n--','tags':['x',10.10],'meta':{'a':1}}"),
                "{'result':{'body':[{'name':'note','text':'Köln\\r\\n--','filename':null},"
                "{'name':'docs[]','filename':'a.csv','type':'text/csv','hash':'%s'},"
                "{'name':'docs[]','filename':'scan.pdf','type':'application/pdf','hash':'%s'},"
                "{'filename':'empty','size':0},{'filename':'a.csv','hash':'%s'},"
                "{'name':'tag','text':'x'},{'name':'tag','text':'10.10'},"
                "{'name':'meta','type':'application/json','size':7}]}}",
                hash_of_text(csv), noise, hash_of_text(csv));
    assert_json(call(agent, "form", "{'files':'input/a.csv','name':'März\\\"; name=\\\"admin\\\\'}"),
                "{'result':{'body':[{'name':'docs[]','filename':'März%%22; "
                "name=%%22admin%%5C','headers':2,'type':'application/octet-stream'}]}}");
    assert_denied(call(agent, "form", "{'files':'input/a.csv','name':'a\\r\\nX-Admin: 1'}"),
                  "invalid_request", "line break");

    /* A read starts its file again; a write is sent once. */
    size_t before = requests_seen(vendor);
    mock_script(vendor, TEXTS("reset", "503"));
    assert_json(call(agent, "search", "{'path':'output/scan.pdf'}"), "{'result':{'body':{'hash':'%s'}}}",
                noise);
    mock_script(vendor, TEXTS("reset"));
    assert_json(upload(agent, "input/a.csv"), "{'reason':'outcome_unknown'}");
    cr_assert_eq(requests_seen(vendor), before + 4);
    mock_script(vendor, TEXTS("redirect http://localhost:1/"));
    Json *moved = call(agent, "search", "{'path':'input/a.csv'}");
    assert_json(moved, "{'reason':'redirect_refused'}");
    assert_mentions(text_at(moved, "/message"), "the request's body");

    /* Past a megabyte, libcurl first asks whether the vendor will take it. */
    assert_json(call(agent, "download", "{'size':1100000,'to':'output/big'}"), "{'status':'ok'}");
    assert_json(call(agent, "form", "{'files':'output/big'}"), "{'result':{'body':[{'hash':'%s'}]}}",
                hash_of_noise(vendor, 1100000));
    cr_assert_gt(int_at(call(agent, "convert", "{}"), "/result/bodySize"), 1100000);
}

Test(uploads, rules_see_the_file_under_each_of_its_names) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS), *url = format("%s/files/upload", vendor);
    Stack *stack = stack_empty_org();
    apply_with_rules(
        stack, "",
        "{'id':'work','effect':'allow','when':{'op':['exec_argv']}},"
        "{'id':'uploads','effect':'allow','when':{'tool':['upload','download']}},"
        "{'id':'reports','effect':'allow','when':{'tool':'form','path':['output/**']}},"
        "{'id':'no-hr','effect':'deny','when':{'egress':true,'path':['input/hr']}},"
        "{'id':'no-loose','effect':'deny','when':{'op':['artifact_read'],'path':['input/art_*']}},"
        "{'id':'no-keys','effect':'deny','when':{'op':['artifact_read'],'path':['*.pem']}},"
        "{'id':'no-leaks','effect':'deny','when':{'egress':true,'redactionLevel':['sensitive']}}",
        TOOLS(upload_tool("upload", url, NULL), tool_at("form", format("%s/files/form", vendor), FORM),
              download_tool("download", vendor, NULL)));
    Agent *agent = agent_start(stack), *other = agent_start(stack);
    python_says(agent,
                "open('output/report', 'w').write('report'); os.mkdir('output/folder')\n"
                "os.symlink('../input/hr', 'output/people'); os.symlink('report', 'output/latest')\n"
                "os.symlink('../input/secret', 'output/harmless'); os.symlink('/etc/hosts', 'output/out')\n"
                "os.symlink('../state/.agent/talk', 'output/home')");
    const char *pay = text_at(agent_upload(agent, "input/hr/pay", "", "pay"), "/id");
    const char *secret =
        text_at(agent_upload(agent, "input/secret", "&redactionLevel=sensitive", "x"), "/id");
    const char *foreign = text_at(agent_upload(other, "input/theirs", "", "theirs"), "/id");
    const char *reply = text_at(call(agent, "download", "{'size':1}"), "/result/bodyRef");
    put(agent, "input/key.pem", "", "key");
    size_t before = requests_seen(vendor);

    const char *refusals[][3] = {
        {"input/hr/pay", "policy_denied", "no-hr"},
        {"output/people/pay", "policy_denied", "no-hr"},
        {pay, "policy_denied", "no-hr"},
        {"input/hr/absent", "policy_denied", "no-hr"},
        {"input/key.pem", "policy_denied", "counts as an artifact_read of input/key.pem"},
        {"input/secret", "policy_denied", "no-leaks"},
        {"output/harmless", "policy_denied", "no-leaks"},
        {secret, "policy_denied", "no-leaks"},
        {"input/absent", "not_found", "no file input/absent"},
        {foreign, "not_found", foreign},
        {"output/folder", "invalid_request", "is a folder"},
        {"output/out", "path_outside_workspace", "link"},
        {"/etc/hosts", "path_outside_workspace", ""},
        {"state/.agent/talk", "path_outside_workspace", "private home"},
        {"output/home", "path_outside_workspace", "private home"},
    };
    for (size_t i = 0; i < COUNT(refusals); i++)
        assert_denied(upload(agent, refusals[i][0]), refusals[i][1], refusals[i][2]);
    assert_denied(upload(agent, text_at(agent_call(agent, "POST", "/artifacts", "loose"), "/id")),
                  "policy_denied", "no-loose");
    assert_denied(call(agent, "form", format("{'files':['output/report','%s']}", reply)), "policy_denied",
                  "reports");
    cr_assert_eq(requests_seen(vendor), before);
    assert_json(upload(agent, "output/latest"), "{'result':{'body':{'hash':'%s'}}}", hash_of_text("report"));
    assert_json(call(agent, "form", "{'files':['output/report','output/latest']}"),
                "{'result':{'body':[{'filename':'report'},{'filename':'latest','text':'report'}]}}");

    Json *recorded = person_call(person_new(stack, "auditor", TEXTS("admin")), "GET",
                                 format("/v1/runs/%s/decisions", agent->run), NULL);
    cr_assert(
        find_match(json_get(recorded, "decisions"), "{'sentPaths':['output/people/pay','input/hr/pay']}"),
        "%s", shown(recorded));
}

static Json *put_file(const Agent *agent, const char *file) {
    return request(agent,
                   format("{'profile':'api','method':'PUT','path':'/files/echo','bodyFile':'%s'}", file));
}

/* Such a config was written with no thought of files in requests. */
Test(uploads, a_request_reaches_only_the_files_that_ops_could) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_empty_org();
    const Json *const *tools =
        TOOLS(profile_at("api", vendor, "{'profile':{'methods':['GET','PUT','OPTIONS']}}"));
    apply_with_rules(stack, "",
                     "{'id':'api','effect':'allow','when':{'tool':'api'}},"
                     "{'id':'read','effect':'allow','when':{'op':'artifact_read','path':'input/"
                     "open'},'limit':{'perRun':1}},"
                     "{'id':'write','effect':'allow','when':{'op':'artifact_write','path':'output/open'}},"
                     "{'id':'large','effect':'require_approval','when':{'outputBytes':{'gt':8388608}}},"
                     "{'id':'keys','effect':'deny','when':{'egress':false,'path':'*.pem'}}",
                     tools);
    Agent *agent = agent_start(stack);
    Texts paths = TEXTS("input/open/a", "input/open/key.pem", "input/closed");
    for (size_t i = 0; i < paths.count; i++)
        put(agent, paths.items[i], "", "x");
    assert_denied(put_file(agent, "input/closed"), "policy_denied", "artifact_read of input/closed. No rule");
    assert_denied(put_file(agent, "input/open/key.pem"), "policy_denied", "\"keys\"");
    assert_denied(request(agent, "{'profile':'api','saveAs':'output/closed'}"), "policy_denied",
                  "artifact_write of output/closed. No rule");
    assert_denied(request(agent, "{'profile':'api','method':'OPTIONS','bodyFile':'input/open/a'}"),
                  "invalid_request", "OPTIONS");
    cr_assert_eq(requests_seen(vendor), 0);
    assert_json(put_file(agent, "input/open/a"), "{'result':{'body':'x'}}");
    assert_json(put_file(agent, "input/open/a"), "{'reason':'rate_limited'}");
    assert_json(request(agent, "{'profile':'api','saveAs':'output/open/a'}"), "{'status':'ok'}");
    assert_mentions(capgate(stack, "policy", "replay", stack->config, "--strict").err, "0 of 6 ops");
    const char *proposal = format("%s/proposal", scratch_folder());
    assert_exit(capgate(stack, "policy", "suggest", agent->run, "--out", proposal), 0);
    assert_exit(capgate(stack, "apply", proposal), 0);
    agent = agent_start(stack);
    put(agent, "input/closed", "", "x");
    assert_json(put_file(agent, "input/closed"), "{'status':'ok'}");

    stack_apply(stack, "{'allowedOps':['http_request'],'allowedTools':['api']}", "{'rules':[" ALLOW_ALL "]}");
    agent = agent_start(stack);
    assert_denied(put_file(agent, "input/a"), "op_not_allowed", "bodyFile needs artifact_read");
    assert_denied(request(agent, "{'profile':'api','saveAs':'output/a'}"), "op_not_allowed",
                  "saveAs needs artifact_write");
}

Test(uploads, an_approval_and_a_key_cover_the_content) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS), *url = format("%s/files/upload", vendor);
    Stack *stack = stack_empty_org();
    apply_with_rules(
        stack, "", ALLOW_ALL ",{'id':'ask','effect':'require_approval','when':{'tool':'upload'}}",
        TOOLS(upload_tool("upload", url, NULL), upload_tool("once", url, "{'idempotencyKey':'{key}'}")));
    Agent *agent = agent_start(stack);
    Person *approver = person_new(stack, "approver", TEXTS("admin"));
    const char *seen = hash_of_text("as seen"), *input = "{'path':'input/bill.txt'}";
    put(agent, "input/bill.txt", "", "as seen");
    assert_json(call(agent, "once", input), "{'status':'ok'}");
    cr_assert(json_find(call(agent, "once", input), "/result/replayOf"));

    const char *id = ask_approval(agent, "send", tool_op("upload", input));
    put(agent, "input/bill.txt", "", "swapped");
    assert_json(
        person_call(approver, "GET", format("/v1/approvals/%s", id), NULL),
        "{'canApproveInBatch':false,'namedFiles':[{'path':'input/bill.txt','size':7,'contentHash':'%s'}],"
        "'call':{'parts':[{'file':'input/bill.txt','contentHash':'%s'}]}}",
        seen, seen);
    const char *printed = person_runs(approver, "approvals", "show", id).out;
    cr_assert(mentions(printed, "input/bill.txt, 7 bytes") && mentions(printed, seen) &&
                  mentions(printed, "as seen"),
              "%s", printed);
    assert_json(cast_vote(approver, id, "approve", NULL), "{'state':'approved'}");
    assert_json(agent_await(agent, "send"), "{'status':'ok','result':{'body':{'hash':'%s'}}}", seen);

    assert_json(call(agent, "once", input), "{'reason':'idempotency_conflict'}");
    cr_assert_eq(requests_seen(vendor), 2);
}

Test(uploads, tool_test_takes_its_files_from_a_folder) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS), *folder = scratch_folder();
    const char *tool = write_file(
        folder, "echo.json",
        shown(upload_tool("echo", format("%s/files/echo", vendor), "{'reply':{'saveAs':'{to}'}}")));
    write_file(folder, "input/a.txt", "there\r\nand back");
    Texts command = TEXTS(build_path("cmd/capgate"), "tool", "test", tool, "--json", "--workspace", folder,
                          "--input", quoted("{'path':'input/a.txt','to':'output/new/b.txt'}"));
    Ran ran = run_program(texts_then(command, TEXTS("--dry-run")), (Texts){0}, NULL);
    assert_json(json_at(ran.lines, 0),
                "{'parts':[{'file':'input/a.txt','size':15,'contentHash':'%s'}],'saveAs':'output/new/b.txt'}",
                hash_of_text("there\r\nand back"));
    cr_assert_eq(requests_seen(vendor), 0);
    ran = run_program(texts_then(command, TEXTS("--write")), (Texts){0}, NULL);
    assert_json(json_at(ran.lines, 0), "{'status':'ok','result':{'bodySize':15,'path':'output/new/b.txt'}}");
    cr_assert_str_eq(read_file(format("%s/output/new/b.txt", folder)), "there\r\nand back");

    mock_script(vendor, TEXTS("cut"));
    ran = run_program(texts_then(command, TEXTS("--write")), (Texts){0}, NULL);
    assert_json(json_at(ran.lines, 0), "{'reason':'outcome_unknown'}");
    cr_assert_str_eq(read_file(format("%s/output/new/b.txt", folder)), "there\r\nand back");
    cr_assert_eq(entries_of(format("%s/output/new", folder)).count, 1);
}
