/* One event for very many files, each of which can still be listed, downloaded and proved. */
#include "tests/support/agent.h"

static Json *write_files(const Agent *agent, const char *id, int count) {
    const char *code = format("for n in range(%d): open(f'output/%s-{n}é', 'w').write(str(n))", count, id);
    agent_send(agent, id, python_op(code));
    Json *line = agent_await(agent, id);
    while (text_equal(text_at(line, "/status"), "running"))
        line = agent_await(agent, id);
    assert_json(line, "{'status':'ok','result':{'exitCode':0}}");
    return line;
}

static Ran verify(const Stack *stack, const Json *receipt) {
    return capgate_with_input(stack, json_compact(test_arena(), receipt).data, "receipt", "verify");
}

Test(many_files, share_one_event_and_are_each_in_the_receipt) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack);
    write_files(agent, "few", 100);
    write_files(agent, "many", 2101);
    agent_upload(agent, "input/later", "", "not in the list");
    stack_await_event(stack, "{'type':'sandbox.exec.finished','opId':'many'}");
    Json *events = stack_events(stack, agent->run);
    cr_assert_eq(count_matches(events, "{'type':'artifact.created','opId':'few'}"), 100);
    cr_assert_eq(count_matches(events, "{'type':'artifact.created','opId':'many'}"), 0);
    cr_assert_eq(count_matches(events, "{'type':'artifact.batch_created'}"), 1);

    Json *receipt = json_at(capgate(stack, "receipt", agent->run, "many").lines, 0);
    assert_json(receipt, "{'summary':{'fileList':{'count':2101}}}");
    assert_exit(verify(stack, receipt), 0);
    Json *lines = json_get(receipt, "fileList"), *last = NULL;
    cr_assert_eq(json_count(lines), 2101);
    assert_ok(json_parse(test_arena(), json_bytes(json_at(lines, 2100)), &last));
    const char *content = capgate(stack, "artifacts", "get", text_at(last, "/id")).out;
    cr_assert_str_eq(format("output/many-%sé", content), text_at(last, "/path"));
    cr_assert_str_eq(hash_text(hash_of(bytes_of(content))).text, text_at(last, "/contentHash"));

    lines->count--;
    assert_command_fails(verify(stack, receipt), "ledger_invalid");
    json_set_text(last, "path", "output/forged");
    json_append(lines, json_new_bytes(test_arena(), json_compact(test_arena(), last)));
    assert_mentions(verify(stack, receipt).err, "list of files");

    agent_call(agent, "POST", "/finish", NULL);
    assert_exit(capgate(stack, "retention", "erase", agent->run), 0);
    receipt = json_at(capgate(stack, "receipt", agent->run, "many").lines, 0);
    cr_assert_null(json_get(receipt, "fileList"));
    assert_exit(verify(stack, receipt), 0);
}
