/* A step whose changes the gateway does not merge. */
#include "tests/support/agent.h"
#include "tests/support/sleeper.h"

#define STEP(argv) "{'op':'exec_argv','args':{'argv':[" argv "],'sessionId':'default'}}"

Test(refused, changes_are_kept_at_once_and_merged_by_the_next_step) {
    Agent *agent = agent_start(
        stack_org("{'allowedOps':['artifact_write','exec_argv','session_step'],"
                  "'allowedExecutables':['/usr/bin/python3','/usr/bin/true','/usr/bin/cat']}",
                  "{'rules':[{'id':'work','effect':'allow','when':{'op':['artifact_write','exec_argv']}}]}"));
    const char *code =
        gate_code("for name in 'both', 'own': open('output/' + name, 'w').write('ours')", "pass");
    Json *op = json("%s", python_op(code));
    json_set_text(json_get(op, "args"), "sessionId", "default");
    agent_call(agent, "POST", "/ops?id=slow&waitMs=0", shown(op));
    sleeper_pid(code);
    assert_json(agent_op(agent, "{'op':'artifact_write','args':{'path':'output/both','content':'theirs'}}"),
                "{'status':'ok'}");
    gate_open(code, 1);
    Json *line = agent_await(agent, "slow");
    assert_json(line, "{'reason':'workspace_conflict',"
                      "'result':{'unfinished':[{'path':'output/both'},{'path':'output/own'}]}}");
    assert_mentions(text_at(line, "/message"), "Do not repeat it");

    line = agent_op(agent, STEP("'/usr/bin/true'"));
    const char *beside = text_at(line, "/result/violations/0/name");
    assert_json(agent_op(agent, format("{'op':'exec_argv','args':{'argv':['/usr/bin/cat','output/both',"
                                       "'output/own','%s']}}",
                                       beside)),
                "{'result':{'stdout':'theirsoursours'}}");
}
