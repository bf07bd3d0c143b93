/* A session's network: connections that outlast steps, and everything that cuts them. */
#include "lib/wire/link.h"
#include "tests/support/sleeper.h"
#include "tests/support/wire.h"

#include <string.h>
#include <unistd.h>

#define OK "{'status':'ok'}"
#define LIST_STEP "{'op':'session_step','args':{'action':'list'}}"

static Json *run_as(const Agent *agent, const char *id, const char *op) {
    agent_send(agent, id, op);
    return agent_await(agent, id);
}

static Wire *start_streaming(const Agent *agent, Host host) {
    assert_json(
        agent_op(agent, networked_step(format("%sstream(connect())", host_code(host)), IN_BACKGROUND)), OK);
    return host_accept(host);
}

static const char *status_step(Host host) {
    return networked_step(format("%sprint(status())", host_code(host)), "");
}

Test(network, a_background_program_connects_between_steps_and_later_steps_reach_its_port) {
    Host host = host_listen();
    Agent *agent = agent_start(stack_org(host_manifest(host, ""), POLICY("")));
    const char *code = gate_code(
        format("%sserver = socket.create_server(('127.0.0.1', 3000)); os.read(3, 99)", host_code(host)),
        "import threading, urllib.request\n"
        "try: urllib.request.urlopen('http://unlisted.example')\n"
        "except OSError: pass\n"
        "threading.Thread(target=stream, args=[connect()]).start()\n"
        "while visit := server.accept()[0]:\n"
        "    visit.recv(9999); visit.sendall(b'HTTP/1.0 200 OK\\r\\n\\r\\nown'); visit.close()\n");
    assert_json(run_as(agent, "server", networked_step(code, IN_BACKGROUND)), OK);
    gate_open(code, 1);
    Wire *wire = host_accept(host);
    Json *events = stack_events(agent->stack, agent->run);
    cr_assert(find_match(events, "{'type':'network.allowed','opId':'server','port':%d}", host.port));
    cr_assert(find_match(events, "{'type':'network.denied','opId':'server','host':'unlisted.example'}"));

    /* This step names no network, and gets the session's. */
    const char *client =
        python_op("import os, urllib.request\n"
                  "print([urllib.request.urlopen(f'http://{name}:3000').read().decode()\n"
                  "       for name in ('127.0.0.1', 'localhost', '0.0.0.0')], os.read(3, 11).decode(),\n"
                  "      'http_proxy' in os.environ)");
    Json *line = agent_op(agent, format("%.*s,'sessionId':'default'}}", (int)strlen(client) - 2, client));
    cr_assert_str_eq(text_at(line, "/result/stdout"), "['own', 'own', 'own'] capgate_op_ True\n", "%s",
                     shown(line));
    assert_json(line,
                "{'result':{'violations':[{'name':'unlisted.example:80','reason':'network_not_allowed'}]}}");
    assert_wire_lives(wire);

    agent_call(agent, "POST", "/cancel", NULL);
    assert_eventually(wire_is_cut(wire) && !sleeper_is_running(code));
    stack_await_event(agent->stack, "{'type':'session.closed','cause':'run_ended'}");
}

Test(network, barred_connections_close_before_a_sensitive_file_enters) {
    Host host = host_listen();
    Agent *agent = agent_start(stack_org(
        host_manifest(host, ""),
        POLICY(
            ",{'id':'no-leaks','effect':'deny','when':{'redactionLevel':'sensitive','host':'127.0.0.1'}}")));
    Wire *wire = start_streaming(agent, host);
    agent_upload(agent, "input/secret", "", "harmless");
    assert_json(agent_op(agent, LIST_STEP), OK);
    assert_eventually(wire_has_heard(wire, "harmless"));

    agent_upload(agent, "input/secret", "&redactionLevel=sensitive", "payroll");
    Json *line = agent_op(agent, networked_step("print(open('input/secret').read())", ""));
    assert_json(line, "{'result':{'stdout':'payroll\\n','violations':[{'reason':'policy_denied'}]}}");
    assert_eventually(wire_is_cut(wire));
    cr_assert_not(wire_has_heard(wire, "payroll"));
    cr_assert(find_match(stack_events(agent->stack, agent->run),
                         "{'type':'network.denied','ruleId':'no-leaks','closed':true}"));

    /* The session remembers, though the file is gone. */
    agent_upload(agent, "input/secret", "", "harmless");
    assert_json(agent_op(agent, status_step(host)), "{'result':{'stdout':'403 policy_denied\\n'}}");
}

Test(network, an_approval_ends_with_its_step_and_a_cleared_rule_lasts) {
    Host host = host_listen();
    Agent *agent = agent_start(
        stack_org(host_manifest(host, ""), POLICY(",{'id':'ask','effect':'require_approval','when':{'network'"
                                                  ":'allowlist'},'approval':{'clearable':true}}")));
    /* The step's child keeps the connection, and tries for another once that is cut. */
    const char *code =
        gate_code(format("%slink = connect()", host_code(host)), "if os.fork() == 0:\n"
                                                                 "    os.setsid()\n"
                                                                 "    try: stream(link)\n"
                                                                 "    except OSError: status()\n"
                                                                 "time.sleep(0.1)");
    Json *asked = agent_send(agent, "once", networked_step(code, ",'timeoutMs':180000"));
    assert_json(asked, "{'status':'awaiting_approval'}");
    assert_exit(capgate(agent->stack, "approvals", "approve", text_at(asked, "/approvalId")), 0);
    Wire *wire = host_accept(host);
    gate_open(code, 1);
    Json *line = agent_await(agent, "once");
    assert_json(line, OK);
    cr_assert(find_match(json_find(line, "/result/violations"), "{'reason':'policy_denied'}"), "%s",
              shown(line));
    assert_eventually(wire_is_cut(wire));
    cr_assert_eq(count_matches(stack_events(agent->stack, agent->run), "{'type':'network.allowed'}"), 1);

    asked = agent_send(agent, "cleared",
                       networked_step(format("%sstream(connect())", host_code(host)), IN_BACKGROUND));
    assert_exit(capgate(agent->stack, "approvals", "approve", text_at(asked, "/approvalId"), "--clear"), 0);
    assert_json(agent_await(agent, "cleared"), OK);
    wire = host_accept(host);
    assert_json(agent_op(agent, LIST_STEP), OK);
    assert_wire_lives(wire);
}

Test(network, a_new_denial_cuts_connections_and_revocation_kills_the_session) {
    Host host = host_listen();
    Stack *stack = stack_org(host_manifest(host, ""), POLICY(""));
    Agent *agent = agent_start(stack);
    const char *code = sleeper_code();
    assert_json(agent_op(agent, networked_step(code, IN_BACKGROUND)), OK);
    Wire *wire = start_streaming(agent, host);
    stack_apply(stack, host_manifest(host, ""),
                POLICY(",{'id':'other','effect':'deny','when':{'host':'b.example'}}"));
    assert_json(agent_op(agent, LIST_STEP), OK);
    assert_wire_lives(wire);
    stack_apply(stack, host_manifest(host, ""),
                POLICY(",{'id':'new','effect':'deny','when':{'host':'127.0.0.1'}}"));
    assert_eventually(wire_is_cut(wire));
    stack_await_event(stack, "{'type':'network.denied','ruleId':'new','closed':true}");

    cr_assert(sleeper_is_running(code));
    const char *manifest = text_at(agent_call(agent, "GET", "", NULL), "/manifestHash");
    assert_exit(capgate(stack, "revoke", "manifest", manifest), 0);
    assert_eventually(!sleeper_is_running(code));
    stack_await_event(stack, "{'type':'session.closed','evidence':{'cleanup':{'processTreeReaped':true}}}");
}

Test(network, a_call_outlasts_steps_and_what_it_brings_is_remembered) {
    Host host = host_listen(), vendor = host_listen();
    Stack *stack = stack_empty_org();
    write_tool_at(stack, vendor);
    stack_apply(stack, host_manifest(host, ",'allowedTools':['customer']"),
                POLICY(",{'id':'crm','effect':'none','when':{'tool':'customer'},'markSensitive':true},"
                       "{'id':'no-leaks','effect':'deny','when':{'redactionLevel':'sensitive','op':'exec_"
                       "argv','host':'127.0.0.1'}}"));
    Agent *agent = agent_start(stack);
    const char *code =
        gate_code(host_code(host),
                  "import json, urllib.request\n"
                  "reply = urllib.request.urlopen(os.environ['CAPGATE_URL'] + '/tools/customer', b'{}')\n"
                  "print(json.load(reply)['name'], status())");
    assert_json(run_as(agent, "caller", networked_step(code, IN_BACKGROUND)), OK);
    gate_open(code, 1);
    Wire *call = host_accept(vendor);
    assert_eventually(wire_has_heard(call, "\r\n\r\n"));
    assert_json(agent_op(agent, LIST_STEP), OK);
    assert_ok(fd_write_all(call->socket, BYTES("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
                                               "Content-Length: 14\r\n\r\n{\"name\":\"Ana\"}")));
    assert_json(
        agent_op(agent,
                 "{'op':'session_step','args':{'action':'wait','processId':'caller','timeoutMs':180000}}"),
        "{'result':{'stdout':'Ana 403 policy_denied\\n'}}");
    cr_assert(find_match(stack_events(stack, agent->run), "{'type':'tool.finished','parentOpId':'caller'}"));
}

/* TCP_LINGER2 has the sandbox's kernel forget the closed socket after a second, and not a minute. */
Test(network, a_host_that_never_closes_does_not_use_up_the_connections) {
    Host host = host_listen();
    Agent *agent = agent_start(stack_org(host_manifest(host, ""), POLICY("")));
    const char *code = gate_code(format("%slinks = [connect(b'GET / HTTP/1.1') for _ in range(%d)]",
                                        host_code(host), LINK_CONNECTIONS_MAX),
                                 "links[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_LINGER2, 1)\n"
                                 "links[0].close()\n"
                                 "stream(connect())");
    assert_json(agent_op(agent, networked_step(code, IN_BACKGROUND)), OK);
    for (int i = 0; i < LINK_CONNECTIONS_MAX; i++)
        host_accept(host);
    gate_open(code, 1);
    assert_wire_lives(host_accept(host));
}
