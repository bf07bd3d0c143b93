/* `capgate apply` reaching a running server: by a rollover within its seal, and by a new build beyond it. */
#include "tests/support/approvals.h"
#include "tests/support/mcp_client.h"

#include <signal.h>
#include <unistd.h>

#define OK "{'structuredContent':{'status':'ok'}}"
#define CHANGED "{'method':'notifications/tools/list_changed'}"
#define PROGRAMS(more) "'allowedExecutables':['/usr/bin/python3','/usr/bin/cat'" more "]"
#define WC "{'argv':['/usr/bin/wc','-c','output/made']}"
#define ALLOW "{'id':'all','effect':'allow','when':{}}"
#define ASK "{'id':'ask','effect':'require_approval','when':{'op':'artifact_write'}}"
#define SESSION_OPS "'allowedOps':['artifact_read','artifact_write','exec_argv','session_step']"

typedef struct {
    Background *server;
    size_t changes; /* notifications so far */
} Client;

static Json *response(Client *client) {
    Json *message = NULL;
    while (json_matches(message = background_json(client->server), json(CHANGED)))
        client->changes++;
    return message;
}

static Json *ask(Client *client, const char *tool, const char *arguments) {
    background_send(client->server, call_message(1, tool, arguments));
    Json *answer = response(client);
    cr_assert(json_get(answer, "result"), "%s", shown(answer));
    return json_get(answer, "result");
}

static Json *settle(Client *client, const char *tool, const char *arguments) {
    Json *result = ask(client, tool, arguments);
    while (text_equal(text_at(result, "/structuredContent/status"), "pending"))
        result = ask(client, "op_wait", format("{'id':'%s'}", text_at(result, "/structuredContent/id")));
    return result;
}

static const char *listing(Client *client) {
    background_send(client->server, quoted("{'jsonrpc':'2.0','id':2,'method':'tools/list'}"));
    return shown(response(client));
}

static Client serve(const Stack *stack, Texts flags) {
    Client client = {stack_background(stack, texts_then(TEXTS("mcp"), flags))};
    assert_json(exchange(client.server, "{'jsonrpc':'2.0','id':0,'method':'initialize',"
                                        "'params':{'protocolVersion':'2025-11-25'}}"),
                "{'result':{'capabilities':{'tools':{'listChanged':true}}}}");
    return client;
}

static const char *run_of(const Json *result) {
    return text_at(result, "/structuredContent/runId");
}

static const char *notes_of(const Json *result) {
    const Json *notes = json_find(result, "/structuredContent/notes");
    return notes ? shown(notes) : "";
}

/* Starts a process that writes output/NAME once it is let through, and then stays. Returns its code. */
static const char *start_writer(Client *client, const char *name) {
    const char *after = format("open('output/%s','w').write('late'); import os, sys; p = sys.executable\n"
                               "os.execv(p, [p, '-c', 'import time; time.sleep(' + '600) # %s %d'])",
                               name, name, getpid());
    const char *code = gate_code("", with_each_replaced(after, "'", "\""));
    assert_json(settle(client, "exec_argv", format("{'background':true,%s", python_arguments(code) + 1)), OK);
    gate_open(code, 1);
    const char *staying = format("import time; time.sleep(600) # %s %d", name, getpid());
    assert_eventually(sleeper_is_running(staying));
    return staying;
}

Test(reload, a_server_follows_each_apply_with_its_files) {
    Stack *stack = stack_org("{" PROGRAMS("") "," SESSION_OPS "}", NULL);
    const char *folder = scratch_folder(), *out = scratch_folder();
    const char *input = write_file(scratch_folder(), "given", "first");
    write_file(folder, "mine", "person");
    Client client = serve(stack, TEXTS("--workdir", folder, "--in", input, "--out", out, "--fresh"));
    assert_json(settle(&client, "artifact_write", "{'path':'logs/unshared','content':'kept'}"), OK);
    assert_json(settle(&client, "artifact_write", "{'path':'output/made','content':'agent'}"), OK);
    Json *denied = settle(&client, "exec_argv", WC);
    assert_json(denied, "{'structuredContent':{'reason':'executable_not_allowed'}}");
    const char *writer = start_writer(&client, "before-widening");
    write_file(path_directory(test_arena(), input), "given", "second");

    /* Wider: the very next call is the new build's. */
    stack_apply(stack, "{" PROGRAMS(",'/usr/bin/wc'") "," SESSION_OPS "}", NULL);
    Json *widened = settle(&client, "exec_argv", WC);
    assert_json(widened, "{'structuredContent':{'result':{'stdout':'5 output/made\\n'}}}");
    cr_assert_str_neq(run_of(widened), run_of(denied));
    assert_mentions(notes_of(widened), "applied a new configuration");
    assert_mentions(notes_of(widened), "closed these sessions: default");
    assert_mentions(listing(&client), "/usr/bin/wc");
    cr_assert_eq(client.changes, 1);
    cr_assert_not(sleeper_is_running(writer));
    cr_assert_str_eq(read_file(format("%s/before-widening", folder)), "late");
    assert_json(settle(&client, "session_step", "{'action':'list'}"),
                "{'structuredContent':{'reason':'session_closed'}}");
    assert_json(
        settle(&client, "exec_argv", "{'argv':['/usr/bin/cat','logs/unshared','input/given','output/mine']}"),
        "{'structuredContent':{'result':{'stdout':'keptfirstperson'}}}");
    assert_mentions(capgate(stack, "workdir", "diff", folder).out, "made");

    /* Only a rule: a new run, and the same tools. */
    start_writer(&client, "before-the-rule");
    const char *rules = "{'rules':[" ALLOW ",{'id':'no','effect':'deny','when':{'path':'output/barred'}}]}";
    stack_apply(stack, "{" PROGRAMS(",'/usr/bin/wc'") "," SESSION_OPS "}", rules);
    assert_json(settle(&client, "artifact_write", "{'path':'output/barred','content':''}"),
                "{'structuredContent':{'reason':'policy_denied'}}");
    cr_assert_str_eq(read_file(format("%s/before-the-rule", folder)), "late");
    const char *step = "{'argv':['/usr/bin/cat','output/before-the-rule'],'sessionId':'default'}";
    assert_json(settle(&client, "exec_argv", step), "{'structuredContent':{'reason':'session_closed'}}");
    assert_json(settle(&client, "exec_argv", step), "{'structuredContent':{'result':{'stdout':'late'}}}");
    cr_assert_eq(client.changes, 1);

    /* Narrower: an idle client is told unasked. */
    stack_apply(stack, "{" PROGRAMS("") "," SESSION_OPS "}", NULL);
    assert_json(background_json(client.server), CHANGED);
    cr_assert_not(mentions(listing(&client), "/usr/bin/wc"));
    assert_json(settle(&client, "exec_argv", WC),
                "{'structuredContent':{'reason':'executable_not_allowed'}}");

    assert_json(settle(&client, "exec_argv", step), "{'structuredContent':{'reason':'session_closed'}}");
    writer = start_writer(&client, "before-leaving");
    assert_exit(background_finish(client.server, 0), 0);
    cr_assert_str_eq(read_file(format("%s/before-leaving", folder)), "late");
    cr_assert_str_eq(read_file(format("%s/before-leaving", out)), "late");
    cr_assert_not(sleeper_is_running(writer));
    cr_assert_eq(count_matches(capgate(stack, "runs", "list", "--state", "all", "--json").lines,
                               "{'state':'finished'}"),
                 4);
}

Test(reload, a_move_waits_for_an_approval_and_hands_its_result_on) {
    const char *rules = "{'rules':[" ALLOW "," ASK "]}";
    const char *write =
        format("{'path':'output/made','contentBase64':'%s'}", base64_encode(test_arena(), BYTES("K\xf6ln!")));
    Stack *stack = stack_org("{" PROGRAMS("") "}", rules);
    Client client = serve(stack, TEXTS("--answer-within", "100ms"));
    const char *asked = text_at(ask(&client, "artifact_write", write), "/structuredContent/id");
    const char *approval = stack_await_approval(stack);
    stack_apply(stack, "{" PROGRAMS(",'/usr/bin/wc'") "}", rules);
    Json *held = ask(&client, "exec_argv", WC);
    assert_json(held, "{'structuredContent':{'status':'pending'}}");
    assert_mentions(text_at(held, "/structuredContent/message"), "new configuration");
    assert_eventually(
        mentions(text_at(ask(&client, "exec_argv", WC), "/structuredContent/message"), approval));
    Json *read = ask(&client, "artifact_read", "{'path':'output/made'}");
    cr_assert_eq(client.changes, 0);

    assert_exit(capgate(stack, "approvals", "approve", approval), 0);
    assert_json(background_json(client.server), CHANGED);
    assert_json(settle(&client, "op_wait", format("{'id':'%s'}", text_at(held, "/structuredContent/id"))),
                "{'structuredContent':{'result':{'stdout':'5 output/made\\n'}}}");
    assert_json(settle(&client, "op_wait", format("{'id':'%s'}", text_at(read, "/structuredContent/id"))),
                "{'structuredContent':{'result':{'content':'Köln!'}}}");
    assert_json(ask(&client, "artifact_write", write), "{'structuredContent':{'status':'ok','id':'%s'}}",
                asked);
    assert_exit(background_finish(client.server, SIGTERM), 0);
}

Test(reload, a_background_process_with_an_open_call_does_not_keep_the_old_rules) {
    Receiver *vendor = receiver_start();
    Stack *stack = stack_empty_org();
    apply_with_tools(stack, vendor, NULL, ALLOW);
    const char *manifest =
        "{'sandboxModes':['network-proxy-only'],'networkPolicy':'proxy-only','allowedTools':['crm_lookup','"
        "crm_refund'],'allowedOps':['artifact_list','exec_argv','session_step','tool_call']}";
    stack_apply(stack, manifest, "{'rules':[" ALLOW "," REFUND_RULE("") "]}");
    Client client = serve(stack, (Texts){0});
    const char *code =
        "import os, urllib.request\n"
        "urllib.request.urlopen(os.environ['CAPGATE_URL'] + '/tools/crm_refund', b'{\"amount\":1}')";
    assert_json(settle(&client, "exec_argv",
                       format("{'background':true,'network':'proxy-only',%s", python_arguments(code) + 1)),
                OK);
    stack_await_approval(stack);
    stack_apply(stack, manifest, "{'rules':[{'id':'no','effect':'deny','when':{}}]}");
    Json *listed = settle(&client, "artifact_list", "{}");
    assert_json(listed, "{'structuredContent':{'reason':'policy_denied'}}");
    assert_mentions(notes_of(listed), "closed these sessions: default");
    cr_assert_eq(json_count(vendor->requests), 0);
    assert_exit(background_finish(client.server, 0), 0);
}

static void await_refusal(Client *client, const char *run, const char *why) {
    assert_eventually(mentions(background_errors(client->server), why));
    Json *result = settle(client, "artifact_list", "{}");
    assert_json(result, "{'structuredContent':{'status':'ok','runId':'%s'}}", run);
    assert_mentions(notes_of(result), why);
    cr_assert_eq(client->changes, 0);
}

Test(reload, a_change_that_cannot_be_taken_leaves_the_old_run_serving) {
    Stack *stack = stack_org("{" PROGRAMS("") "}", NULL);
    const char *build =
        text_at(json_at(capgate(stack, "apply", stack->config, "--json").lines, 0), "/runner");
    Client client = serve(stack, TEXTS("--workdir", stack->config)),
           pinned = serve(stack, TEXTS("--runner", build));
    const char *pinned_run = run_of(settle(&pinned, "artifact_list", "{}"));

    /* The agent's edit of the shared config folder is only a file, and a renewal is no change. */
    const char *edit =
        "p='output/manifest.json'; s=open(p).read(); open(p,'w').write(s.replace('bin/cat','bin/wc'))";
    const char *run =
        run_of(settle(&client, "exec_argv", python_arguments(with_each_replaced(edit, "'", "\""))));
    assert_mentions(read_file(format("%s/manifest.json", stack->config)), "/usr/bin/wc");
    assert_exit(capgate(stack, "manifest", "renew"), 0);
    assert_exit(capgate(stack, "runner", "build"), 0);
    assert_json(settle(&client, "exec_argv", WC),
                "{'structuredContent':{'reason':'executable_not_allowed','runId':'%s'}}", run);

    Ran applied = capgate(stack, "apply", stack->config, "--no-build");
    assert_exit(applied, 0);
    assert_mentions(applied.err, "an agent that shares this folder last changed manifest.json");
    await_refusal(&client, run, "allows more than this runner's seal");
    await_refusal(&pinned, pinned_run, "must be restarted");

    stack_apply(stack, "{" PROGRAMS("") ",'sandboxModes':['read-only']}", NULL);
    await_refusal(&client, run, "no output/ for --workdir");
    cr_assert_not(mentions(capgate(stack, "apply", stack->config, "--dry-run").err, "an agent"));

    /* The newest manifest, with another's signature. */
    stack_sql(
        stack,
        format(
            "update manifests m set envelope = convert_to((convert_from(m.envelope, 'UTF8')::jsonb ||"
            " (select jsonb_build_object('signature', convert_from(envelope, 'UTF8')::jsonb -> 'signature')"
            " from manifests where org = m.org order by created_at limit 1))::text, 'UTF8')"
            " where (org, hash) = (select org, manifest_hash from specialists where org = '%s')",
            stack->org));
    await_refusal(&client, run, "checked with this build's keys");

    stack_apply(stack, "{" PROGRAMS(",'/usr/bin/wc'") "}", NULL);
    assert_json(settle(&client, "exec_argv", "{'argv':['/usr/bin/wc','output/manifest.json']}"),
                "{'structuredContent':{'result':{'exitCode':0}}}");
    assert_exit(background_finish(client.server, 0), 0);
    assert_exit(background_finish(pinned.server, 0), 0);
}
