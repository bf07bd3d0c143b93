/* capgate dev space and capgate dev prune. */
#include "tests/support/agent.h"

#include <signal.h>

static int64_t files_bytes(const Stack *stack) {
    Ran shown = capgate(stack, "dev", "space");
    assert_exit(shown, 0);
    return int_at(find_match(shown.lines, "{'what':'runs\\u0027 files'}"), "/bytes");
}

static const char *ended_run(Agent *agent, const char *code) {
    agent_claim(agent, NULL);
    assert_json(agent_op(agent, python_op(code)), "{'status':'ok','result':{'exitCode':0}}");
    agent_call(agent, "POST", "/finish", NULL);
    return agent->run;
}

Test(space, prune_frees_ended_runs_and_spares_what_is_held_or_active) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, NULL);
    Agent *agent = agent_enrol(stack, NULL);
    int64_t empty = files_bytes(stack);
    ended_run(agent, "import os; open('output/big', 'wb').write(os.urandom(20_000_000))");
    const char *held = ended_run(agent, "open('output/held', 'w').write('held' * 200_000)");
    assert_exit(capgate(stack, "retention", "hold", held, "--comment", "Needed."), 0);
    agent_claim(agent, NULL);
    agent_upload(agent, "input/active", "", "still here");
    cr_assert_gt(files_bytes(stack), empty + 20000000);

    agent_send(agent, "slow", python_op("import time; time.sleep(600)"));
    assert_command_fails(capgate(stack, "dev", "prune"), "conflict");
    agent_call(agent, "POST", "/ops/slow/cancel", NULL);
    assert_json(agent_await(agent, "slow"), "{'status':'cancelled'}");
    assert_json(capgate(stack, "dev", "prune", "--keep", "1h", "--json").lines, "[{'runsErased':0}]");
    cr_assert_gt(files_bytes(stack), empty + 20000000);

    Ran pruned = capgate(stack, "dev", "prune", "--json");
    assert_json(pruned.lines, "[{'runsErased':1}]");
    assert_mentions(pruned.err, held);
    cr_assert_gt(int_at(pruned.lines, "/0/freedBytes"),
                 19000000 - 16 * MIB); /* the log may begin a segment */
    cr_assert_lt(files_bytes(stack), empty + 2000000);
    assert_json(agent_op(agent, python_op("print(open('input/active').read())")),
                "{'result':{'stdout':'still here\\n'}}");
    agent_claim(agent, format("'fromRun':'%s'", held));
    assert_json(agent_op(agent, python_op("print(len(open('output/held').read()))")),
                "{'result':{'stdout':'800000\\n'}}");
    assert_exit(capgate(stack, "ledger", "verify"), 0);

    stack_stop(stack, SIGTERM);
    assert_json(json_at(capgate(stack, "dev", "space").lines, 0), "{'what':'the database'}");
    assert_command_fails(capgate(stack, "dev", "space", "--dir", scratch_folder()), "not_found");
}
