/* Links, folders, modes and times, as the API takes and lists them. */
#include "tests/system/runs/common.h"

#define WHEN "2001-02-03T04:05:06.123456789Z"

static Json *place(const Agent *agent, const char *entries) {
    return agent_call(agent, "POST", "/files", shown(json("{'files':[%s]}", entries)));
}

Test(entries, uploads_keep_kinds_modes_and_times) {
    Agent *agent = agent_start(stack_org(NULL, NULL));
    const char *batch = "{'path':'output/d','kind':'folder','mode':448,'modifiedAt':'" WHEN "'},"
                        "{'path':'output/d/link','kind':'link','target':'/etc/passwd'},"
                        "{'path':'state/empty','contentBase64':'','mode':0}";
    Json *placed = place(agent, batch);
    cr_assert_eq(json_count(json_get(placed, "artifacts")), 1, "%s", shown(placed));
    int64_t version = int_at(agent_run(agent), "/workspace/version");
    assert_json(place(agent, batch), "{'artifacts':[{'id':'%s'}]}", text_at(placed, "/artifacts/0/id"));
    cr_assert_eq(int_at(agent_run(agent), "/workspace/version"), version);
    agent_upload(agent, "input/key", "&mode=384&modifiedAt=" WHEN, "k");

    assert_json(agent_call(agent, "GET", "/files?entries=all", NULL),
                "{'files':[{'path':'input/key','kind':'file','mode':384,'modifiedAt':'" WHEN "','size':1},"
                "{'path':'output/d','kind':'folder','mode':448,'modifiedAt':'" WHEN "'},"
                "{'path':'output/d/link','kind':'link','target':'/etc/passwd'},"
                "{'path':'state/empty','mode':0,'executable':false}]}");
    assert_json(agent_call(agent, "GET", "/files", NULL),
                "{'files':[{'path':'input/key'},{'path':'state/empty'}]}");
    assert_json(agent_call(agent, "GET", "/files/content?path=output/d/link", NULL),
                "{'problem':'invalid_request'}");

    agent_call(agent, "DELETE", "/files?path=output/d", NULL);
    assert_json(agent_run(agent), "{'workspace':{'files':4}}");
    assert_json(place(agent, "{'path':'output/d','deleted':true},{'path':'output/d/link','deleted':true},"
                             "{'path':'output/e','kind':'folder'}"),
                "{'artifacts':[]}");
    assert_json(agent_call(agent, "GET", "/files?entries=all&prefix=output/", NULL),
                "{'files':[{'path':'output/e','mode':493}]}");
}

Test(entries, an_upload_that_makes_no_sense_changes_nothing) {
    Agent *agent = agent_start(stack_org(NULL, NULL));
    place(agent, "{'path':'output/link','kind':'link','target':'../input'}");
    static const char *const refused[][3] = {
        {"{'path':'output/link/x','contentBase64':''}", "workspace_conflict", "both a link and a folder"},
        {"{'path':'output/a'}", "invalid_request", "contentBase64"},
        {"{'path':'output/a','kind':'folder','contentBase64':''}", "invalid_request", "contentBase64"},
        {"{'path':'output/a','kind':'link'}", "invalid_request", "needs a target"},
        {"{'path':'output/a','kind':'folder','target':'b'}", "invalid_request", "Only a link"},
        {"{'path':'output/a','kind':'folder','mode':2541}", "invalid_request", "mode"},
        {"{'path':'output/a','kind':'folder','modifiedAt':'9999-01-01T00:00:00Z'}", "invalid_request",
         "2254"},
        {"{'path':'logs/a','kind':'folder'}", "path_not_writable", "logs/a"},
    };
    for (size_t i = 0; i < COUNT(refused); i++) {
        Json *reply = place(agent, format("{'path':'output/fine','kind':'folder'},%s", refused[i][0]));
        assert_json(reply, "{'problem':'%s'}", refused[i][1]);
        assert_mentions(shown(reply), refused[i][2]);
    }
    assert_json(agent_run(agent), "{'workspace':{'files':1}}");
}

Test(entries, ops_that_import_one_module_at_once_all_keep_their_files) {
    Agent *agent = agent_start(stack_org(NULL, NULL));
    agent_upload(agent, "output/util.py", "", "name = 'output/%s'");
    for (int i = 0; i < 4; i++)
        agent_send(
            agent, format("op%d", i),
            python_op(format("import sys, time; sys.path.insert(0, 'output'); import util\n"
                             "open(util.name %% %d, 'w'); open('state/same', 'w').write('x'); time.sleep(.5)",
                             i)));
    for (int i = 0; i < 4; i++) {
        Json *line = agent_await(agent, format("op%d", i));
        assert_json(line, "{'status':'ok','result':{'exitCode':0}}");
        cr_assert_not(mentions(shown(json_get(line, "artifacts")), "state/"));
    }
    assert_json(agent_call(agent, "GET", "/files", NULL),
                "{'files':[{'path':'output/0'},{'path':'output/1'},{'path':'output/2'},{'path':'output/3'},"
                "{'kind':'file'},{'path':'output/util.py'},{'path':'state/same'}]}");
}
