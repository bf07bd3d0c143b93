/* What a client needs to keep a copy of a workspace. */
#include "tests/support/agent.h"

Test(file_changes, a_version_is_listed_as_it_was_and_every_later_change_is_named) {
    Agent *agent = agent_start(stack_org(NULL, NULL));
    agent_upload(agent, "output/old", "", "1");
    agent_upload(agent, "output/brief", "", "2");
    agent_upload(agent, "output/old", "", "33");
    agent_call(agent, "DELETE", "/files?path=output/brief", NULL);
    assert_json(agent_call(agent, "GET", "/files?version=1", NULL),
                "{'files':[{'path':'output/old','size':1}]}");
    assert_json(
        agent_call(agent, "GET", "/files/changes?since=1", NULL),
        "{'version':4,'complete':true,'files':[{'path':'output/old','size':2}],'removed':['output/brief']}");
    assert_json(agent_call(agent, "GET", "/files/changes?since=4", NULL), "{'files':[],'removed':[]}");
}

Test(file_changes, an_upload_with_a_base_replaces_nothing_that_it_has_not_seen) {
    Agent *agent = agent_start(stack_org(NULL, NULL));
    agent_upload(agent, "output/a", "", "seen");
    agent_upload(agent, "output/a", "", "unseen");
    assert_json(agent_upload(agent, "output/a", "&baseVersion=1", "mine"),
                "{'problem':'workspace_conflict'}");
    assert_json(agent_call(agent, "POST", "/files",
                           quoted("{'baseVersion':1,'files':[{'path':'output/a','deleted':true}]}")),
                "{'problem':'workspace_conflict'}");
    for (int sent = 0; sent < 2; sent++)
        assert_json(agent_upload(agent, "output/a", "&baseVersion=2", "mine"), "{'size':4}");
}
