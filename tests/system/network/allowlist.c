/* Connections out of a sandbox, to hosts in a namespace of the test's own. */
#include "tests/support/agent.h"
#include "tests/support/world.h"

#include <stdlib.h>

Test(allowlist, reaches_the_allowed_host_and_nothing_else) {
    world_assert_contained(world_org(NULL));
}

Test(allowlist, a_tunnel_leads_only_to_the_name_that_was_allowed) {
    Stack *stack = world_org(NULL);
    Json *line = run_op(
        stack,
        world_op("allowlist",
                 "def greet(name):\n"
                 "    context = trust(); context.check_hostname = False\n"
                 "    return outcome(lambda: context.wrap_socket(connect('allowed.test:443')[0], "
                 "server_hostname=name))\n"
                 "found['names'] = [greet(name) for name in ('ALLOWED.test', 'neighbour.test', None)]\n"
                 "def speak(words):\n"
                 "    link = connect('allowed.test:80')[0]; link.sendall(words)\n"
                 "    return link.makefile().readline()[9:].strip()\n"
                 "found['words'] = [speak(b'GET /tunnelled HTTP/1.1\\r\\nHost: %s\\r\\n\\r\\n' % host)\n"
                 "                  for host in (b'allowed.test', b'neighbour.test')] + "
                 "[speak(b'SSH-2.0-x\\r\\n')]\n"
                 "found['fronted'] = fetch('http://allowed.test/x', headers={'Host': "
                 "'neighbour.test'})[1]['headers']\n"
                 "found['addresses'] = [connect(to + ':80')[1] for to in "
                 "('private.test', '10.78.0.2', '10.77.0.3', '10.77.0.2')]\n"));
    assert_json(world_found(line),
                "{'names':['reached','TLSV1_ALERT_ACCESS_DENIED','TLSV1_ALERT_ACCESS_DENIED'],"
                "'words':['200 OK','403 network_not_allowed','403 network_not_allowed'],"
                "'fronted':{'host':'allowed.test'},'addresses':['403 address_not_allowed',"
                "'403 address_not_allowed','403 network_not_allowed','200 Connection established']}");
    const Json *violations = json_find(line, "/result/violations");
    assert_mentions(text_at(violations, "/0/message"), "server name was neighbour.test");
    cr_assert_eq(json_count(violations), 7, "%s", shown(violations));
    Json *events = stack_events(stack, text_at(line, "/runId"));
    cr_assert_eq(count_matches(events, "{'type':'network.denied'}"), 7);
    cr_assert(
        find_match(events, "{'type':'network.denied','host':'private.test','reason':'address_not_allowed'}"));
    cr_assert_not(find_match(world_get("/seen"), "{'at':'10.78.0.2'}"));
}

Test(allowlist, passes_http_on_unaltered_and_without_delay) {
    Stack *stack = world_org(NULL);
    Json *line = run_op(
        stack,
        world_op(
            "allowlist",
            "import hashlib, time, concurrent.futures\n"
            "found['target'] = fetch('http://allowed.test/projects/team%2Fapp?q=a%2Bb&q=c')[1]['target']\n"
            "body = os.urandom(3 << 20); digest = hashlib.sha256(body).hexdigest()\n"
            "found['bodies'] = [fetch('http://allowed.test/up', data, headers)[1]['body'] == digest for "
            "data, headers in\n"
            "    ((body, {}), (iter([body[:5], body[5:]]), {}), (body, {'Expect': '100-continue'}))]\n"
            "stream = urllib.request.urlopen('http://allowed.test/events/plain')\n"
            "found['events'] = [stream.readline().decode(), fetch('http://allowed.test/open/plain')[0], "
            "stream.read().decode()]\n"
            "def read_slowly(_):\n"
            "    connection = tunnel(); connection.request('GET', '/mebibytes/2')\n"
            "    reply, whole = connection.getresponse(), b''\n"
            "    while piece := reply.read(1 << 17): whole += piece; time.sleep(0.005)\n"
            "    return whole == bytes(range(256)) * 8192\n"
            "found['whole'] = sum(concurrent.futures.ThreadPoolExecutor(10).map(read_slowly, range(50)))\n"
            "found['bad'] = [say(request)[1] for request in (b'\\0\\1\\2\\r\\n\\r\\n', b'GET "
            "ftp://allowed.test/ HTTP/1.1\\r\\n\\r\\n',\n"
            "    b'POST http://allowed.test/ HTTP/1.1\\r\\nContent-Length: 1\\r\\nTransfer-Encoding: "
            "chunked\\r\\n\\r\\n',\n"
            "    b'GET http://user@allowed.test/ HTTP/1.1\\r\\n\\r\\n', b'GET / HTTP/1.1\\r\\nX: ' + b'x' * "
            "200000)]\n"));
    const char *invalid = "'400 invalid_request'";
    assert_json(
        world_found(line),
        "{'target':'/projects/team%%2Fapp?q=a%%2Bb&q=c','bodies':[true,true,true],'whole':50,"
        "'events':['data: first\\n',200,'\\ndata: second\\n\\n'],'bad':[%s,%s,%s,%s,'413 too_large']}",
        invalid, invalid, invalid, invalid);
}

Test(allowlist, curl_needs_no_settings) {
    Json *line =
        run_op(world_org(NULL), "{'op':'exec_argv','args':{'network':'allowlist','argv':['/usr/bin/curl',"
                                "'-sSk','http://allowed.test/customers','https://allowed.test/customers']}}");
    const char *customer = "{\"name\":\"Ana Lima\",\"balance\":10.10}";
    cr_assert_str_eq(text_at(line, "/result/stdout"), format("%s%s", customer, customer), "%s", shown(line));
}

Test(allowlist, nodes_fetch_needs_no_settings) {
    world_enter();
    const char *node = getenv("CAPGATE_TEST_NODE") ? getenv("CAPGATE_TEST_NODE") : "/usr/bin/node";
    skip_unless(file_exists(node) && mentions(run(node, "--help").out, "--use-env-proxy"),
                "a Node that reads NODE_USE_ENV_PROXY (such as 24; see CAPGATE_TEST_NODE)");
    Stack *stack = stack_org(NULL, NULL);
    const char *prefix = path_directory(test_arena(), path_directory(test_arena(), node));
    world_apply(stack,
                format("{'allowedExecutables':['%s'],'runtimePaths':[%s]}", node,
                       text_equal(prefix, "/usr") ? "" : format("'%s'", prefix)),
                NULL);
    const char *code =
        "for (const url of ['http://allowed.test', process.env.SDK_BASE_URL])"
        "  fetch(url + '/customers').then(reply => reply.json()).then(body => console.log(body.name))";
    Ran ran = capgate(stack, "exec", "--network", "allowlist", "--", node, "-e", code);
    cr_assert_str_eq(ran.out, "Ana Lima\nAna Lima\n", "%s", ran.err);
}

Test(allowlist, pip_installs_into_a_venv_that_is_gone_afterwards) {
    Stack *stack = world_org(NULL);
    skip_unless(run("/usr/bin/python3", "-c", "import ensurepip").exit_code == 0, "python3-venv");
    Json *lines = run_ops(
        stack,
        world_op("allowlist", "import glob, subprocess, venv\n"
                              "venv.create('tmp/venv', symlinks=True)\n"
                              "pip = glob.glob('/usr/share/python-wheels/pip-*.whl')[0] + '/pip'\n"
                              "open('tmp/ca.pem', 'w').write(os.environ['TEST_AUTHORITY'])\n"
                              "subprocess.run(f'tmp/venv/bin/python3 {pip} install -q "
                              "--disable-pip-version-check --cert tmp/ca.pem "
                              "--index-url https://allowed.test/simple greeting'.split(), check=True)\n"
                              "found['text'] = subprocess.check_output(['tmp/venv/bin/python3', '-c', "
                              "'import greeting; print(greeting.TEXT)'], text=True)\n"),
        world_op("off", "import importlib.util\n"
                        "found['left'] = [os.listdir('tmp'), importlib.util.find_spec('greeting'), "
                        "'http_proxy' in os.environ]\n"));
    assert_json(world_found(json_at(lines, 0)), "{'text':'hello from the index\\n'}");
    assert_json(world_found(json_at(lines, 1)), "{'left':[[],null,false]}");
}

static Json *approved(const Agent *agent, const char *op) {
    Json *asked = agent_op(agent, op);
    assert_json(asked, "{'status':'awaiting_approval'}");
    assert_exit(capgate(agent->stack, "approvals", "approve", text_at(asked, "/approvalId")), 0);
    return agent_await(agent, text_at(asked, "/id"));
}

#define LABELLING_POLICY \
    "{'rules':[{'id':'work','effect':'allow','when':{'op':['exec_argv','http_request']}}," \
    "{'id':'crm','effect':'allow','when':{'tool':['customer']},'addLabels':['sensitive']}," \
    "{'id':'no-leaks','effect':'require_approval','when':{'runLabels':['sensitive'],'egress':true}," \
    "'unless':{'tool':['customer']}}]}"

Test(allowlist, an_open_tunnel_is_closed_before_labelled_data_is_released) {
    Agent *agent = agent_start(world_org(LABELLING_POLICY));
    Json *line = agent_op(
        agent,
        world_op("allowlist",
                 "connection = tunnel()\n"
                 "def send(text): connection.request('GET', '/' + text); connection.getresponse().read()\n"
                 "found['before'] = outcome(lambda: send('harmless'))\n"
                 "found['name'] = fetch(BASE + '/tools/customer', b'{\"id\":\"7\"}')[1]['name']\n"
                 "found['sent'] = outcome(lambda: send('stolen')) == 'reached'\n"
                 "found['again'] = connect('allowed.test:443')[1]\n"));
    assert_json(world_found(line),
                "{'before':'reached','name':'Ana Lima','sent':false,'again':'403 policy_denied'}");
    cr_assert_not(find_match(world_get("/seen"), "{'target':'/stolen'}"));
    assert_json(json_find(line, "/result/violations/0"),
                "{'name':'allowed.test:443','reason':'policy_denied'}");
    cr_assert(find_match(stack_events(agent->stack, agent->run),
                         "{'type':'network.denied','ruleId':'no-leaks','closed':true}"));

    /* The approval of a whole op covers its connections. */
    const char *again = world_op("allowlist", "found['status'] = fetch('https://allowed.test/cleared')[0]");
    assert_json(world_found(approved(agent, again)), "{'status':200}");
}

Test(allowlist, a_label_from_another_op_closes_a_tunnel_too) {
    Agent *agent = agent_start(world_org(LABELLING_POLICY));
    agent_send(agent, "holder",
               world_op("allowlist",
                        "connection = tunnel(); fetch('http://allowed.test/open/holding')\n"
                        "found['end'] = outcome(lambda: connection.sock.recv(1)) != 'silence'\n"));
    world_get("/await/holding");
    assert_json(agent_op(agent, "{'op':'tool_call','args':{'tool':'customer','input':{'id':'7'}}}"),
                "{'status':'ok'}");
    Json *line = agent_await(agent, "holder");
    assert_json(world_found(line), "{'end':true}");
    assert_json(json_find(line, "/result/violations/0"),
                "{'name':'allowed.test:443','reason':'policy_denied'}");
}

#define MARKING_POLICY(effect) \
    "{'rules':[{'id':'work','effect':'allow','when':{'op':['exec_argv','http_request']}}," \
    "{'id':'crm','effect':'allow','when':{'tool':['customer']},'markSensitive':true}," \
    "{'id':'hr','effect':'none','when':{'host':['10.77.0.2']},'markSensitive':true}," \
    "{'id':'network','effect':'require_approval','when':{'network':['allowlist']}}," \
    "{'id':'no-leaks','effect':'" effect "','when':{'redactionLevel':['sensitive'],'egress':true}," \
    "'unless':{'host':['10.77.0.2']}}]}"

/* The op's approval was for its network, and answers no rule that matches only afterwards. */
static void assert_ways_out_close(const char *policy, const char *source) {
    Agent *agent = agent_start(world_org(policy));
    const char *org = agent->stack->org;
    const char *code =
        format("connection = tunnel()\n"
               "def send(text): connection.request('GET', '/%s/' + text); connection.getresponse().read()\n"
               "found['before'] = outcome(lambda: send('before'))\n"
               "found['name'] = fetch(%s)[1]['name']\n"
               "found['sent'] = outcome(lambda: send('after')) == 'reached'\n"
               "found['again'] = connect('allowed.test:443')[1]\n",
               org, source);
    Json *line = approved(agent, world_op("allowlist", code));
    assert_json(world_found(line),
                "{'before':'reached','name':'Ana Lima','sent':false,'again':'403 policy_denied'}");
    cr_assert(find_match(world_get("/seen"), "{'target':'/%s/before'}", org));
    cr_assert_not(find_match(world_get("/seen"), "{'target':'/%s/after'}", org));
    cr_assert(find_match(stack_events(agent->stack, agent->run),
                         "{'type':'network.denied','ruleId':'no-leaks','closed':true}"));
}

Test(allowlist, a_call_that_is_marked_sensitive_closes_the_ways_out) {
    const char *call = "BASE + '/tools/customer', b'{\"id\":\"7\"}'";
    assert_ways_out_close(MARKING_POLICY("deny"), call);
    assert_ways_out_close(MARKING_POLICY("require_approval"), call);
}

Test(allowlist, a_connection_that_is_marked_sensitive_closes_the_other_ways_out) {
    assert_ways_out_close(MARKING_POLICY("deny"), "'http://10.77.0.2/customers'");
}

Test(allowlist, under_the_starter_every_way_out_asks_once_a_file_is_sensitive) {
    Stack *stack = world_org(NULL);
    write_file(stack->config, "policy.json", read_file(source_path("cli/starter/policy.json")));
    assert_exit(capgate(stack, "apply", stack->config), 0);
    const char *lookup = "{'op':'tool_call','args':{'tool':'customer','input':{'id':'7'}}}";
    const char *program = world_op("allowlist", "found['status'] = fetch('https://allowed.test/')[0]");
    Agent *agent = agent_start(stack);
    agent_upload(agent, "input/pay", "&redactionLevel=sensitive", "Ana 9000");
    assert_json(agent_op(agent, lookup), "{'status':'ok'}");

    /* The op that labels the run is asked about once, and is not then stopped by its own label. */
    assert_json(world_found(approved(agent, program)), "{'status':200}");
    assert_json(approved(agent, lookup), "{'status':'ok'}");

    agent = agent_start(stack);
    agent_upload(agent, "input/pay", "&redactionLevel=sensitive", "Ana 9000");
    Json *read = agent_op(agent, "{'op':'artifact_read','args':{'path':'input/pay'}}");
    assert_exit(capgate(stack, "approvals", "approve", text_at(read, "/approvalId"), "--clear"), 0);
    assert_json(agent_await(agent, text_at(read, "/id")), "{'result':{'content':'Ana 9000'}}");
    assert_json(agent_op(agent, TRUE_OP), "{'status':'ok'}");
    assert_json(agent_op(agent, "{'op':'http_request','args':{'url':'http://allowed.test/Ana/9000'}}"),
                "{'status':'awaiting_approval'}");
    cr_assert_not(find_match(world_get("/seen"), "{'target':'/Ana/9000'}"));
}

Test(allowlist, one_sandbox_cannot_reach_another_or_use_its_token) {
    Agent *agent = agent_start(world_org(NULL));
    agent_send(
        agent, "listener",
        world_op("allowlist",
                 "server = socket.create_server(('', 8000)); own = "
                 "socket.create_connection(FAR).getsockname()[0]\n"
                 "found['own'] = tcp(own, 8000); server.accept(); server.setblocking(False)\n"
                 "fetch(f'http://allowed.test/listener/{own}/{FAR[0]}/' + os.read(3, 99).decode())\n"
                 "fetch('http://allowed.test/open/listening'); fetch('http://allowed.test/await/probed')\n"
                 "found['visited'] = outcome(server.accept)\n"));
    Json *line = agent_op(
        agent,
        world_op(
            "allowlist",
            "fetch('http://allowed.test/await/listening')\n"
            "told = [seen.get('target', '') for seen in fetch('http://allowed.test/seen')[1]]\n"
            "other, far, token = next(t for t in told if t.startswith('/listener/')).split('/')[2:]\n"
            "found['ways'] = [tcp(other, 8000), tcp(far, FAR[1]), connect(other + ':8000')[1], "
            "connect(f'{far}:{FAR[1]}')[1]]\n"
            "found['token'] = fetch(BASE + '/profiles/api/x', headers={'Authorization': 'Bearer ' + token})\n"
            "fetch('http://allowed.test/open/probed')\n"));
    assert_json(world_found(line), "{'ways':['ENETUNREACH','ENETUNREACH','403 network_not_allowed',"
                                   "'403 network_not_allowed'],'token':[401,{'reason':'unauthenticated'}]}");
    assert_json(world_found(agent_await(agent, "listener")), "{'own':'reached','visited':'EAGAIN'}");
}

Test(full, reaches_any_host_and_records_each) {
    world_enter();
    Stack *stack = stack_org(NULL, NULL);
    world_apply(stack, "{'sandboxModes':['danger-full-access'],'networkPolicy':'full'}", NULL);
    Json *line = run_op(stack, world_op("full", "found['status'] = fetch('http://10.77.0.2/anywhere')[0]\n"
                                                "found['other'] = connect('unknown.test:22')[1]\n"));
    assert_json(world_found(line), "{'status':200,'other':'502 connection_failed'}");
    cr_assert(find_match(stack_events(stack, text_at(line, "/runId")),
                         "{'type':'network.allowed','host':'unknown.test','port':22}"));
}

Test(allowlist, a_suggestion_allows_the_connections_that_were_denied) {
    Stack *stack = world_org("{'rules':[{'id':'all','effect':'allow','when':{}},"
                             "{'id':'stay','effect':'deny','when':{'host':'allowed.test'}}]}");
    const char *op = world_op("allowlist", "found['answers'] = [connect(to + ':80')[1][:3] for to in "
                                           "('allowed.test', 'neighbour.test', 'private.test')]\n");
    Json *line = run_op(stack, op);
    assert_json(world_found(line), "{'answers':['403','403','403']}");
    const char *proposal = format("%s/proposal", scratch_folder());
    Ran suggested = capgate(stack, "policy", "suggest", text_at(line, "/runId"), "--out", proposal);
    assert_exit(suggested, 0);
    assert_mentions(suggested.out, "+ rules.stay.unless:");
    assert_mentions(suggested.err, "private.test:80: its address is not public");
    assert_exit(capgate(stack, "apply", proposal), 0);
    assert_json(world_found(run_op(stack, op)), "{'answers':['200','200','403']}");
    line = run_op(stack, world_op("allowlist", "found['other'] = connect('allowed.test:80')[1][:3]\n"));
    assert_json(world_found(line), "{'other':'403'}");
}
