/* Bytes between a gateway and a real worker: live output, and many and large files. */
#include "tests/support/sleeper.h"
#include "tests/system/workers/stand_in.h"

#include <signal.h>
#include <stdlib.h>

Test(transfers, a_watcher_can_leave_live_output_and_rejoin_it) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack);
    const char *code =
        gate_code("import os, time\n"
                  "for byte in 'one 🐢\\n'.encode(): os.write(1, bytes([byte])); time.sleep(0.01)",
                  "os.write(2, b'two\\n'); os.write(1, b'three\\n'); time.sleep(120)");
    agent_call(agent, "POST", "/ops?live=true&waitMs=0&id=talk", quoted("%s", python_op(code)));
    Background *watcher = stack_background(stack, TEXTS("ops", "output", agent->run, "talk", "--json"));
    const char *heard = "";
    Json *chunk = NULL;
    while (!mentions(heard, "\n"))
        heard = format("%s%s", heard, text_at(chunk = background_json(watcher), "/text"));
    cr_assert_str_eq(heard, "one 🐢\n");
    background_finish(watcher, SIGKILL);
    gate_open(code, 1);

    watcher = stack_background(stack, TEXTS("ops", "output", agent->run, "talk", "--after",
                                            format("%lld", (long long)int_at(chunk, "/sequence"))));
    cr_assert_str_eq(background_line(watcher), "three");
    assert_json(agent_call(agent, "GET", "/ops/talk?waitMs=0", NULL), "{'status':'running'}");
    agent_call(agent, "POST", "/ops/talk/cancel", NULL);
    Ran rest = background_finish(watcher, 0);
    assert_exit(rest, 0);
    cr_assert_str_eq(rest.err, "two\n");
    assert_json(agent_await(agent, "talk"), "{'status':'cancelled','result':{'stdout':'one 🐢\\nthree\\n'}}");
}

#define DIGEST_OF_OUTPUT \
    "import hashlib, os\n" \
    "print(hashlib.sha256(b''.join(open('output/' + n, 'rb').read() for n in " \
    "sorted(os.listdir('output')))).hexdigest())"

Test(transfers, many_and_large_files_go_out_and_come_back) {
    Agent *agent = agent_start(stack_org(NULL, NULL));
    Json *made = agent_op(
        agent,
        python_op(
            "import os\n"
            "sizes = [7] * 1100 + [0] * 2000 + [0, 0, 256 << 10, (256 << 10) + 1, 5 << 20] + [200000] * 30\n"
            "for n, size in enumerate(sizes): open(f'output/{n}', "
            "'wb').write(os.urandom(size))\n" DIGEST_OF_OUTPUT));
    assert_json(made, "{'status':'ok','result':{'exitCode':0}}");
    cr_assert_eq(json_count(json_get(made, "artifacts")), 1000);
    const char *counted =
        format("select count(distinct path) from artifacts where run_id = '%s'", agent->run);
    cr_assert_str_eq(stack_sql(agent->stack, counted), "3135");
    assert_json(stack_await_event(agent->stack, "{'type':'artifact.batch_created'}"),
                "{'fileList':{'count':3135,'firstId':'%s'}}", text_at(made, "/artifacts/0/id"));
    cr_assert_eq(count_matches(stack_events(agent->stack, agent->run), "{'type':'artifact.created'}"), 0);
    /* A new run, so that the supervisor has none of it. */
    assert_json(agent_claim(agent, format("'fromRun':'%s'", agent->run)), "{'workspace':{'files':3135}}");
    Json *read = agent_op(agent, python_op(DIGEST_OF_OUTPUT));
    cr_assert_str_eq(text_at(read, "/result/stdout"), text_at(made, "/result/stdout"));
}

Test(transfers, a_run_takes_over_the_files_that_its_source_left_on_the_host) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, NULL);
    Agent *agent = agent_start(stack);
    const char *count =
        python_op("import os; print(sum(len(open('output/' + n).read()) for n in os.listdir('output')))");
    agent_op(agent, python_op("for n in range(1000): open(f'output/{n}', 'w').write(f'{n:04}')"));
    assert_json(agent_op(agent, count), "{'result':{'stdout':'4000\\n'}}");
    /* So that any file which is fetched again is seen to be. */
    stack_sql(stack, "update blobs set content = 'lost' where size = 4");
    agent_call(agent, "POST", "/finish", NULL);
    agent_claim(agent, format("'fromRun':'%s'", agent->run));
    assert_json(agent_op(agent, count), "{'result':{'stdout':'4000\\n'}}");

    agent_call(agent, "POST", "/finish", NULL);
    agent_claim(agent, format("'fromRun':'%s'", agent->run));
    agent_upload(agent, "output/0", "", "longer");
    agent_call(agent, "DELETE", "/files?path=output/1", NULL);
    assert_json(agent_op(agent, count), "{'result':{'stdout':'3998\\n'}}");
}
