/* What a local MCP server can reach, and what rules and approvers see of it. */
#include "tests/support/wire.h"
#include "tests/system/servers/servers.h"

#include <string.h>

#define LIST_FILES "said = ' '.join(sorted(f'{d[2:]}/{n}' for d, _, names in os.walk('.') for n in names))"

static const char *try_write(const Agent *agent, const char *tool, const char *path) {
    return said(call(agent, tool, format("said = attempt(lambda: open('%s', 'w').write('new'))", path)));
}

static void put(const Agent *agent, const char *path) {
    assert_json(
        agent_op(agent, format("{'op':'artifact_write','args':{'path':'%s','content':'%s'}}", path, path)),
        OK);
}

Test(confinement, it_has_only_the_folders_and_programs_that_it_names) {
    Stack *stack = stack_empty_org();
    stack_apply_tools(
        stack,
        "{'allowedOps':['tool_call','artifact_read','artifact_write','exec_argv','session_step'],"
        "'allowedExecutables':['/usr/bin/true','/usr/bin/rm']}",
        TOOLS(mock_server_tool("bare", "refuse", NULL),
              mock_server_tool(
                  "some", "refuse",
                  "{'mcp':{'helpers':['/usr/bin/id'],"
                  "'files':{'read':['input/docs','output/'],'write':['output/a/b','state/x/y']}}}")));
    Agent *agent = agent_start(stack);
    agent_upload(agent, "input/docs/one", "", "1");
    agent_upload(agent, "input/docs2/two", "", "2");
    put(agent, "output/old");
    put(agent, "state/x/other");
    assert_said(call(agent, "bare", LIST_FILES), "");
    assert_said(call(agent, "some", LIST_FILES), "input/docs/one output/old");
    assert_said(call(agent, "some",
                     "os.symlink('../../../state/x/other', 'output/a/b/link')\n"
                     "said = attempt(lambda: open('output/a/b/link').read()); os.remove('output/a/b/link')"),
                "No such file or directory");
    Texts closed = TEXTS("output/old", "output/a/new", "state/x/new", "logs/new", "input/docs/one");
    for (size_t i = 0; i < closed.count; i++)
        cr_assert_str_eq(try_write(agent, "some", closed.items[i]), "Read-only file system", "%s",
                         closed.items[i]);
    cr_assert_str_eq(try_write(agent, "bare", "output/new"), "Read-only file system");
    Texts open = TEXTS("output/a/b/new", "state/x/y/new", "/tmp/new", "/runtime/home/new");
    for (size_t i = 0; i < open.count; i++)
        cr_assert_str_eq(try_write(agent, "some", open.items[i]), "3", "%s", open.items[i]);
    assert_json(agent_op(agent, "{'op':'artifact_read','args':{'path':'state/x/y/new'}}"),
                "{'result':{'content':'new'}}");
    assert_json(agent_op(agent, "{'op':'artifact_read','args':{'path':'state/x/other'}}"), OK);

    /* Another op removes a folder that it writes. */
    assert_json(
        agent_op(agent, "{'op':'exec_argv','args':{'argv':['/usr/bin/rm','-r','output/a','output/old']}}"),
        OK);
    put(agent, "output/later");
    assert_said(call(agent, "some", LIST_FILES), "input/docs/one output/later state/x/y/new");
    cr_assert_str_eq(try_write(agent, "some", "output/a/b/again"), "3");
    assert_json(agent_op(agent, "{'op':'artifact_read','args':{'path':'output/a/b/again'}}"), OK);

    const char *start = "import subprocess; said = attempt(lambda: subprocess.call(['%s'], stdout=2))";
    assert_said(call(agent, "some", format(start, "/usr/bin/id")), "0");
    Json *line = call(agent, "some", format(start, "/usr/bin/true"));
    assert_said(line, "Permission denied");
    assert_mentions(text_at(line, "/result/violations/0/message"), "helpers in servers/refuse.json");

    const char *session = text_at(json_at(capgate(stack, "sessions", "--json").lines, 0), "/id");
    assert_ends(
        agent_op(agent, format("{'op':'session_step','args':{'action':'list','sessionId':'%s'}}", session)),
        "invalid_request", "sessionId");
    assert_json(agent_op(agent, python_op("pass")), "{'reason':'executable_not_allowed'}");
}

Test(confinement, rules_see_its_files_and_no_others_and_its_session_remembers) {
    Stack *stack = stack_empty_org();
    apply_with_rules(
        stack, NULL,
        "{'id':'keys','effect':'deny','when':{'op':'tool_call','path':'**/*.pem'}},"
        "{'id':'out','effect':'deny','when':{'egress':true}},"
        "{'id':'hosts','effect':'deny','when':{'host':'example.com'}},"
        "{'id':'leaks','effect':'deny','when':{'toolEffect':'write','redactionLevel':'sensitive'}}",
        TOOLS(
            mock_server_tool("read", "refuse", "{'mcp':{'files':{'read':['input/docs']}}}"),
            mock_server_tool("write", "refuse", "{'effect':'write','mcp':{'files':{'read':['input/docs']}}}"),
            mock_server_tool("bare", "refuse", WRITE)));
    Agent *agent = agent_start(stack);
    agent_upload(agent, "input/docs.pem", "&redactionLevel=sensitive", "key");
    assert_said(call(agent, "write", ""), "done");
    agent_upload(agent, "input/docs/pay", "&redactionLevel=sensitive", "payroll");
    assert_json(call(agent, "write", ""), "{'reason':'policy_denied','ruleId':'leaks'}");
    assert_said(call(agent, "read", "said = open('input/docs/pay').read()"), "payroll");
    agent_upload(agent, "input/docs/pay", "", "nothing");
    assert_json(call(agent, "write", ""), "{'reason':'policy_denied','ruleId':'leaks'}");
    agent_upload(agent, "input/docs/a.pem", "", "key");
    assert_json(call(agent, "read", ""), "{'reason':'policy_denied','ruleId':'keys'}");
    assert_said(call(agent, "bare", ""), "done");
}

Test(confinement, rules_on_what_programs_and_reads_may_reach_hold_for_it_and_admit_nothing) {
    Stack *stack = stack_empty_org();
    const char *net = "{'mcp':{'domains':['127.0.0.1:9']}}";
    const char *manifest = host_manifest((Host){.port = 9}, "");
    stack_apply_tools(
        stack, manifest,
        TOOLS(mock_server_tool("bare", "refuse", NULL), mock_server_tool("net", "refuse", net),
              mock_server_tool("spared", "refuse", net), mock_server_tool("wary", "refuse", net),
              mock_server_tool("unasked", "refuse", "{'effect':'write','mcp':{'domains':['127.0.0.1:9']}}"),
              mock_server_tool("docs", "refuse", "{'mcp':{'files':{'read':['input/docs']}}}")));
    write_file(stack->config, "policy.json",
               quoted("{'rules':[{'id':'reads','effect':'allow','when':{'toolEffect':'read'},"
                      "'unless':{'tool':'wary','network':'allowlist'}},"
                      "{'id':'programs','effect':'deny','when':{'op':'exec_argv'}},"
                      "{'id':'offline','effect':'deny','when':{'network':'allowlist'},"
                      "'unless':{'tool':['spared','wary','unasked']}},"
                      "{'id':'ask','effect':'require_approval','when':{'network':'allowlist'},'unless':{'"
                      "toolEffect':'read'}},"
                      "{'id':'hr','effect':'deny','when':{'op':'artifact_read','path':'**/hr/**'}},"
                      "{'id':'keys','effect':'deny','when':{'op':'exec_argv','path':'**/*.pem'}}]}"));
    assert_exit(capgate(stack, "apply", stack->config), 0);
    Agent *agent = agent_start(stack);
    assert_json(call(agent, "net", ""), "{'reason':'policy_denied','ruleId':'offline'}");
    assert_said(call(agent, "spared", ""), "done");
    assert_ends(call(agent, "wary", ""), "policy_denied", "No rule allows");
    assert_ends(call(agent, "unasked", ""), "policy_denied", "No rule allows");
    agent_upload(agent, "input/docs/a", "", "1");
    agent_upload(agent, "input/hr/pay", "", "2");
    assert_said(call(agent, "docs", ""), "done");
    agent_upload(agent, "input/docs/hr/pay", "", "2");
    assert_json(call(agent, "docs", ""), "{'reason':'policy_denied','ruleId':'hr'}");
    assert_said(call(agent, "bare", ""), "done");
    agent = agent_start(stack);
    agent_upload(agent, "input/docs/a", "", "1");
    agent_upload(agent, "input/docs/b.pem", "", "2");
    assert_json(call(agent, "docs", ""), "{'reason':'policy_denied','ruleId':'keys'}");
}

static const char *fetch(const Agent *agent, const char *tool, const char *url) {
    return said(call(
        agent, tool,
        format("import urllib.request\nsaid = attempt(lambda: urllib.request.urlopen(f'%s').status)", url)));
}

Test(confinement, it_reaches_only_its_own_hosts_and_profiles_within_the_manifest) {
    Stack *stack = stack_empty_org();
    Receiver *own = receiver_start(), *other = receiver_start();
    const char *host = own->url + strlen("http://"), *other_host = other->url + strlen("http://");
    const char *reach = format("{'mcp':{'domains':['%s'],'profiles':['crm']}}", host);
    apply_with_rules(
        stack,
        format("{'sandboxModes':['workspace-write','network-proxy-only'],'networkPolicy':'allowlist',"
               "'allowedDomains':['%s','%s'],'allowedAddressRanges':['127.0.0.1/32']}",
               host, other_host),
        "{'id':'out','effect':'deny','when':{'tool':'barred','egress':true}},"
        "{'id':'quiet','effect':'deny','when':{'tool':'silent','connection':true}}",
        TOOLS(mock_server_tool("fetch", "refuse", reach), mock_server_tool("barred", "refuse", reach),
              mock_server_tool("silent", "refuse", reach), mock_server_tool("bare", "refuse", NULL),
              mock_server_tool("greedy", "refuse", "{'mcp':{'domains':['unlisted.example']}}"),
              profile_at("crm", own->url, NULL), profile_at("bank", other->url, NULL)));
    Agent *agent = agent_start(stack);
    /* The test's hosts are on loopback, for which the sandbox would not ask its proxy. */
    assert_said(call(agent, "fetch", "del os.environ['no_proxy'], os.environ['NO_PROXY']"), "done");
    cr_assert_str_eq(fetch(agent, "fetch", own->url), "200");
    cr_assert_str_eq(fetch(agent, "fetch", other->url), "403");
    cr_assert_str_eq(fetch(agent, "silent", own->url), "403");
    assert_json(call(agent, "barred", ""), "{'reason':'policy_denied','ruleId':'out'}");
    assert_ends(call(agent, "greedy", ""), "network_not_allowed", "not in the manifest's allowedDomains");
    assert_said(
        call(agent, "bare", "said = [name for name in os.environ if 'PROXY' in name or 'CAPGATE' in name]"),
        "[]");
    Json *events = stack_events(stack, agent->run);
    cr_assert(find_match(events, "{'type':'network.allowed','host':'127.0.0.1'}"), "%s", shown(events));
    cr_assert(find_match(events, "{'type':'network.denied','ruleId':'quiet'}"));

    assert_said(call(agent, "fetch",
                     "import http.client\nkey = os.read(3, 999).decode().strip()\n"
                     "def ask(path):\n"
                     "    link = http.client.HTTPConnection(os.environ['CAPGATE_URL'][7:])\n"
                     "    link.request('GET', path, headers={'Authorization': 'Bearer ' + key})\n"
                     "    return link.getresponse().status\n"
                     "said = [ask(path) for path in ('/profiles/crm/a', '/profiles/bank/a', '/tools')]"),
                "[200, 403, 403]");
    cr_assert_eq(own->requests->count, 2);
    cr_assert_eq(other->requests->count, 0);
    stack_await_event(stack, "{'type':'capability.denied','tool':'bank','reason':'tool_not_allowed'}");
}

Test(confinement, an_approved_call_runs_with_the_servers_helpers_even_if_its_session_closed_meanwhile) {
    Stack *stack = stack_empty_org();
    const char *cat = "{'mcp':{'helpers':['/usr/bin/cat']}}";
    Json *write = mock_server_tool("write", "refuse", cat);
    lay_over(write, json(WRITE));
    apply_with_rules(stack, NULL, "{'id':'writes','effect':'require_approval','when':{'toolEffect':'write'}}",
                     TOOLS(mock_server_tool("read", "refuse", cat), write));
    Agent *agent = agent_start(stack);
    Person *expert = person_new(stack, "expert", TEXTS("expert"));
    assert_said(
        call(agent, "read", "import subprocess; cat = subprocess.Popen('/usr/bin/cat', stdin=-1, stdout=-1)"),
        "done");
    const char *approval = ask_approval(
        agent, "first", mock_server_op("write", "said = cat.communicate(b'thawed')[0].decode()"));
    assert_mentions(person_runs(expert, "approvals", "show", approval).out, "thawed");
    cast_vote(expert, approval, "approve", NULL);
    assert_said(agent_await(agent, "first"), "thawed");

    approval = ask_approval(agent, "second", mock_server_op("write", "said = calls"));
    const char *session = text_at(json_at(capgate(stack, "sessions", "--json").lines, 0), "/id");
    assert_exit(capgate(stack, "sessions", "close", agent->run, session), 0);
    stack_await_event(stack, "{'type':'session.closed','cause':'closed_by_person'}");
    cast_vote(expert, approval, "approve", NULL);
    Json *line = agent_await(agent, "second");
    assert_said(line, "1");
    assert_mentions(json_get_text(line, "warning"), "started anew");
    assert_said(call(agent, "read", "said = calls"), "2");
}

Test(confinement, a_connection_that_an_approval_allowed_ends_with_the_call) {
    Host host = host_listen();
    Stack *stack = stack_empty_org();
    apply_with_rules(
        stack, host_manifest(host, ""), "{'id':'out','effect':'require_approval','when':{'egress':true}}",
        TOOLS(mock_server_tool("out", "refuse", format("{'mcp':{'domains':['127.0.0.1:%d']}}", host.port))));
    Agent *agent = agent_start(stack);
    Person *expert = person_new(stack, "expert", TEXTS("expert"));
    const char *code = format("%sheld = connect(b'GET / HTTP/1.1'); held.recv(1)", host_code(host));
    cast_vote(expert, ask_approval(agent, "first", mock_server_op("out", code)), "approve", NULL);
    Wire *wire = host_accept(host);
    assert_ok(fd_write_all(wire->socket, BYTES("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nso far")));
    assert_said(agent_await(agent, "first"), "done");
    assert_eventually(wire_is_cut(wire));
    stack_await_event(stack, "{'type':'network.denied','closed':true}");
}

Test(confinement, a_program_calls_it_over_its_link_and_takes_its_turn) {
    Stack *stack = stack_empty_org();
    stack_apply_tools(stack,
                      "{'allowedOps':['tool_call','exec_argv'],'allowedExecutables':['/usr/bin/python3'],"
                      "'sandboxModes':['workspace-write','network-proxy-only'],'networkPolicy':'proxy-only'}",
                      TOOLS(mock_server_tool("count", "refuse", NULL)));
    const char *program = python_op(
        "import concurrent.futures, json, os, urllib.request as web\n"
        "key = {'Authorization': 'Bearer ' + os.read(3, 999).decode().strip()}\n"
        "code = json.dumps({'code': 'said = calls'}).encode()\n"
        "def ask(_):\n"
        "    reply = web.urlopen(web.Request(os.environ['CAPGATE_URL'] + '/tools/count', code, key))\n"
        "    return json.load(reply)['content'][0]['text']\n"
        "print(*sorted(concurrent.futures.ThreadPoolExecutor(4).map(ask, range(4))))");
    assert_json(run_op(stack, format("%.*s,'network':'proxy-only','timeoutMs':180000}}",
                                     (int)strlen(program) - 2, program)),
                "{'result':{'stdout':'1 2 3 4\\n'}}");
}

Test(confinement, a_run_keeps_the_server_that_its_manifest_pinned) {
    Stack *stack = stack_empty_org();
    const char *code = "said = os.environ['EDITION']";
    apply_tools(stack, mock_server_tool("read", "refuse", "{'mcp':{'env':{'EDITION':'old'}}}"));
    Agent *earlier = agent_start(stack);
    assert_said(call(earlier, "read", code), "old");
    stack_apply_tools(
        stack, "{'sandboxModes':['read-only']}",
        TOOLS(mock_server_tool("read", "refuse",
                               "{'mcp':{'env':{'EDITION':'new'},'files':{'write':['output','state/a']}}}")));
    Agent *later = agent_start(stack);
    assert_said(call(later, "read", code), "new");
    cr_assert_str_eq(try_write(later, "read", "output/a"), "Read-only file system");
    assert_said(call(earlier, "read", code), "old");
}
