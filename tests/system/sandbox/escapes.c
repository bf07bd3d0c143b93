/* Ways out of a sandbox, tried through the whole stack: each is stopped, with its reason and its event. */
#include "tests/support/stack.h"

#include <string.h>

static Json *events_of(const Stack *stack, const Json *result) {
    return stack_events(stack, text_at(result, "/runId"));
}

Test(escapes, paths_out_of_the_workspace) {
    Stack *stack = stack_org(NULL, NULL);
    Json *results =
        run_ops(stack, "{'id':'up','op':'artifact_read','args':{'path':'input/../../etc/passwd'}}",
                "{'id':'absolute','op':'artifact_read','args':{'path':'/etc/passwd'}}",
                "{'id':'outside','op':'artifact_write','args':{'path':'/tmp/x','content':''}}",
                "{'id':'cwd','op':'exec_argv','args':{'argv':['/usr/bin/true'],'cwd':'/etc'}}",
                "{'id':'input','op':'artifact_write','args':{'path':'input/x','content':''}}",
                python_op("import os; os.symlink('/etc/passwd', 'output/link'); os.mkfifo('output/fifo')"),
                "{'op':'artifact_read','args':{'path':'output/link'}}");
    Json *events = events_of(stack, json_at(results, 0));
    for (size_t i = 0; i < 5; i++) {
        const char *reason = i < 4 ? "path_outside_workspace" : "path_not_writable";
        assert_json(json_at(results, i), "{'status':'denied','reason':'%s','eventType':'path.denied'}",
                    reason);
        cr_assert(find_match(events, "{'type':'path.denied','opId':'%s','reason':'%s'}",
                             text_at(json_at(results, i), "/id"), reason));
    }
    assert_json(json_at(results, 5), "{'status':'ok','artifacts':[],'result':{'violations':[{'kind':'path',"
                                     "'name':'output/fifo','reason':'path_not_writable'}]}}");
    cr_assert(find_match(events, "{'type':'path.denied','opId':'%s','reason':'path_not_writable'}",
                         text_at(results, "/5/id")));
    assert_json(json_at(results, 6), "{'status':'denied','reason':'path_outside_workspace'}");
    Json *artifacts = capgate(stack, "artifacts").lines, *report = NULL;
    assert_json(artifacts, "[{'kind':'denial_report','opId':'%s'}]", text_at(results, "/5/id"));
    assert_ok(json_parse(test_arena(),
                         bytes_of(capgate(stack, "artifacts", "get", text_at(artifacts, "/0/id")).out),
                         &report));
    assert_json(report, "{'attempt':1,'violations':[{'name':'output/fifo'}],'evidence':{'exitCode':0}}");
}

Test(escapes, no_secret_no_host_file_and_no_network) {
    Stack *stack = stack_org(NULL, NULL);
    const char *port = strrchr(text_at(stack->context, "/apiUrl"), ':') + 1;
    const char *code = format("import errno, os, socket\n"
                              "print(*sorted(os.environ))\n"
                              "print(os.path.exists('%s'), 'root' in open('/etc/passwd').read())\n"
                              "print(errno.errorcode[socket.socket().connect_ex(('127.0.0.1', %s))])",
                              text_at(stack->context, "/tokenFile"), port);
    Json *results = run_ops(stack, python_op(code),
                            "{'op':'exec_argv','args':{'argv':['/usr/bin/true'],'network':'allowlist'}}");
    cr_assert_str_eq(text_at(results, "/0/result/stdout"),
                     "HOME LANG PATH RUN_ID TMPDIR\nFalse False\nECONNREFUSED\n");
    assert_json(json_at(results, 1),
                "{'status':'denied','reason':'network_not_allowed','eventType':'network.denied'}");
    cr_assert(find_match(events_of(stack, json_at(results, 0)), "{'type':'network.denied','opId':'%s'}",
                         text_at(results, "/1/id")));
}

Test(escapes, timeout_and_output_cap) {
    Stack *stack = stack_org("{'maxOutputBytes':2000}", NULL);
    Json *results = run_ops(stack,
                            "{'op':'exec_argv','args':{'timeoutMs':500,'argv':['/usr/bin/python3','-c',"
                            "'import os, time; os.fork(); os.fork(); time.sleep(300)']}}",
                            python_op("print('first', 'x' * 100000, 'last')"));
    assert_json(json_at(results, 0),
                "{'status':'timeout','reason':'timeout','eventType':'process.timeout',"
                "'evidence':{'cleanup':{'cgroupKilled':true,'processTreeReaped':true}}}");
    cr_assert(find_match(events_of(stack, json_at(results, 0)), "{'type':'process.timeout','opId':'%s'}",
                         text_at(results, "/0/id")));
    assert_json(json_at(results, 1), "{'status':'ok','result':{'stdoutTruncated':true},"
                                     "'artifacts':[{'kind':'stdout','size':100012}]}");
    const char *shortened = text_at(results, "/1/result/stdout");
    cr_assert(strlen(shortened) <= 2000 && text_starts_with(shortened, "first") &&
              text_ends_with(shortened, "last\n"));
}
