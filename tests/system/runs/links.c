/* Ops that name a path with links in it. */
#include "tests/system/runs/common.h"

static void make_links(const Agent *agent, const char *pairs) {
    assert_json(agent_op(agent, python_op(format(
                                    "import os\nfor path, target in %s: os.symlink(target, path)", pairs))),
                "{'status':'ok','result':{'exitCode':0,'violations':[]}}");
}

static const char *list_op(const char *args) {
    return format("{'op':'artifact_list','args':{%s}}", args);
}

Test(links, get_past_no_rule) {
    Stack *stack =
        stack_org(NULL, "{'rules':[" ALLOW_WORK "," ASK_RULE ",{'id':'hr','effect':'deny','when':"
                        "{'op':['artifact_read','artifact_list'],'path':['input/hr/**','output/named']}}]}");
    Agent *agent = agent_start(stack);
    agent_upload(agent, "input/hr/pay", "", "secret");
    agent_upload(agent, "input/menu", "", "soup");
    make_links(
        agent,
        "[('output/pay', '../input/hr/pay'), ('output/in', '/workspace/inputs'), ('output/hop', 'in/hr'),"
        " ('output/named', 'in/menu'), ('output/out', '/etc/passwd'), ('output/loop', 'loop'),"
        " ('output/later', 'ask/x'), ('output/new', 'made/here'), ('output/up', '../..')]");
    assert_json(agent_op(agent, read_op("output/in/menu")), "{'result':{'content':'soup'}}");
    static const char *const denied[] = {"output/pay", "output/in/hr/pay", "output/hop/pay", "output/named"};
    for (size_t i = 0; i < COUNT(denied); i++)
        assert_json(agent_op(agent, read_op(denied[i])), "{'status':'denied','ruleId':'hr'}");
    Json *listed = agent_op(agent, list_op("'path':'output/hop'"));
    assert_json(listed, "{'status':'denied','ruleId':'hr'}");
    assert_mentions(text_at(listed, "/message"), "output/hop leads to input/hr.");
    assert_json(agent_call(agent, "GET", "/files/content?path=output/hop/pay", NULL),
                "{'problem':'not_found'}");

    static const char *const outside[] = {"output/out", "output/loop", "output/up/etc/passwd"};
    for (size_t i = 0; i < COUNT(outside); i++) {
        assert_json(agent_op(agent, read_op(outside[i])), "{'reason':'path_outside_workspace'}");
        assert_json(agent_op(agent, write_op(outside[i], "x")), "{'reason':'path_outside_workspace'}");
    }
    assert_json(agent_op(agent, write_op("output/in/menu", "x")),
                "{'status':'denied','reason':'path_not_writable'}");
    assert_json(agent_op(agent, write_op("output/new", "x")),
                "{'status':'ok','artifacts':[{'path':'output/made/here'}]}");

    /* The approval is for where the link led when the person was asked. */
    Json *asked = agent_op(agent, write_op("output/later", "approved"));
    assert_json(asked, "{'status':'awaiting_approval','ruleId':'ask'}");
    const char *swap = shown(json("{'files':[{'path':'output/later','kind':'link','target':'other'}]}"));
    assert_json(agent_call(agent, "POST", "/files", swap), "{'artifacts':[]}");
    approve(stack, asked);
    assert_json(agent_await(agent, text_at(asked, "/id")),
                "{'status':'ok','artifacts':[{'path':'output/ask/x'}]}");
}

Test(links, hide_neither_a_sensitive_file_nor_a_log) {
    Agent *agent = agent_start(stack_org(
        "{'redactPatterns':['email']}", "{'rules':[" ALLOW_WORK ",{'id':'private','effect':'deny',"
                                        "'when':{'op':['artifact_read'],'redactionLevel':['sensitive']}}]}"));
    make_links(agent, "[('output/people', '../input/people'), ('output/log', '../logs/mail')]");
    agent_op(agent, write_op("logs/mail", "ana@example.com"));
    assert_json(agent_op(agent, read_op("output/log")), "{'result':{'content':'[redacted:email]'}}");
    agent_upload(agent, "input/people", "", "nobody");
    assert_json(agent_op(agent, read_op("output/people")), "{'status':'ok'}");
    agent_upload(agent, "input/people", "&redactionLevel=sensitive", "ana");
    assert_json(agent_op(agent, read_op("output/people")), "{'status':'denied','ruleId':'private'}");
}

Test(links, and_folders_are_listed_only_with_a_depth) {
    Agent *agent = agent_start(stack_org(NULL, NULL));
    assert_json(
        agent_op(agent, python_op("import os\nos.makedirs('output/d/e'); open('output/d/f', 'w').write('x')\n"
                                  "os.symlink('d', 'output/l'); os.utime('output/d', ns=(0, 1500000001))\n"
                                  "open('output/shut', 'w'); os.chmod('output/shut', 0)")),
        "{'result':{'exitCode':0}}");
    assert_json(agent_op(agent, list_op("")),
                "{'result':{'entries':[{'path':'output/d/f','size':1},{'path':'output/shut'}]}}");
    assert_json(
        agent_op(agent, list_op("'path':'output','depth':1")),
        "{'result':{'entries':[{'path':'output/"
        "d','kind':'folder','modifiedAt':'1970-01-01T00:00:01.500000001Z'},"
        "{'path':'output/l','kind':'link','target':'d'},{'path':'output/shut','kind':'file','size':0}]}}");
    assert_json(
        agent_op(agent, list_op("'path':'output/l','depth':1")),
        "{'result':{'entries':[{'path':'output/d/e','kind':'folder'},{'path':'output/d/f','kind':'file'}]}}");
    assert_json(
        agent_op(agent, list_op("'depth':1")),
        "{'result':{'entries':[{'path':'input'},{'path':'logs'},{'path':'output'},{'path':'state'}]}}");

    agent_op(agent, python_op("import os\nfor i in range(600): os.makedirs(f'state/{i:03}/in')"));
    Json *page = agent_op(agent, list_op("'path':'state','depth':2"));
    cr_assert_str_eq(text_at(page, "/result/entries/999/path"), "state/499/in");
    page = agent_op(agent, list_op(format("'path':'state','depth':2,'cursor':'%s'",
                                          text_at(page, "/result/nextCursor"))));
    cr_assert_str_eq(text_at(page, "/result/entries/0/path"), "state/500");
    cr_assert_eq(json_count(json_find(page, "/result/entries")), 200);
}
