#include "tests/system/tools/rig.h"

static Json *lister(const char *name, const char *url, const char *start, const char *schema,
                    const char *paging) {
    return tool_at(
        name, url,
        format("{'input':{'type':'object','properties':{'%s':%s,'size':{'type':'integer','default':10}}},"
               "'request':{'query':{'%s':'{%s}','size':'{size}'},'paging':{'start':'%s',%s}},"
               "'redact':{'keep':['/rows/id']}}",
               start, schema, start, start, start, paging));
}

#define FROM_0 "{'type':'integer','default':0}"
#define FROM_1 "{'type':'integer','default':1}"
#define TEXT "{'type':'string'}"

Test(paging, following_next_page_gives_each_row_once) {
    const char *vendor = mock_start("pages", CANARY, NO_FLAGS);
    const struct {
        const char *path, *start, *schema, *paging;
        int size, calls;
    } cases[] = {
        {"counted", "offset", FROM_0, "'size':'size','rows':'/rows'", 10, 3},
        {"counted", "page", FROM_1, "'size':'size','rows':'/rows'", 10, 3},
        {"counted", "page", "{'type':'string','default':'1'}", "'style':'page','size':'size','rows':'/rows'",
         5, 6},
        /* The vendor gives fewer rows than were asked for. */
        {"counted", "offset", FROM_0, "'rows':'/rows'", 50, 4},
        {"stripe", "offset", FROM_0, "'size':'size','rows':'/rows','more':'/has_more'", 50, 3},
        {"stripe", "after", TEXT, "'next':'/rows/*/id','more':'/has_more'", 10, 3},
        {"slack", "cursor", TEXT, "'next':'/response_metadata/next_cursor'", 10, 3},
        {"cloudwatch", "cursor", TEXT, "'next':'/nextForwardToken'", 10, 4},
        {"github", "page", "{'type':'integer'}", "'style':'link'", 10, 3},
        {"graph", "cursor", TEXT, "'style':'link','next':'/@odata.nextLink'", 10, 3},
    };
    const Json *tools[COUNT(cases) + 1] = {0};
    for (size_t i = 0; i < COUNT(cases); i++)
        tools[i] = lister(format("list%zu", i), format("%s/%s", vendor, cases[i].path), cases[i].start,
                          cases[i].schema, cases[i].paging);
    Stack *stack = stack_empty_org();
    stack_apply_tools(stack, NULL, tools);
    Agent *agent = agent_start(stack);
    for (size_t i = 0; i < COUNT(cases); i++) {
        int seen = 0, calls = 0;
        for (Json *next = json("{}"); next && calls < 10; calls++) {
            Json *line = call(agent, format("list%zu", i),
                              shown(set_members(json("{'size':%d}", cases[i].size), next)));
            assert_json(line, "{'status':'ok','result':{'status':200}}");
            const Json *rows = json_find(line, "/result/body/rows");
            for (size_t row = 0; row < json_count(rows); row++)
                cr_assert_str_eq(shown(json_at(rows, row)), quoted("{'id':'row_%d'}", seen++), "case %zu", i);
            next = json_find(line, "/result/nextPage");
        }
        cr_assert(seen == 25 && calls == cases[i].calls, "case %zu: %d rows in %d calls", i, seen, calls);
    }
}

Test(paging, a_next_page_that_cannot_be_asked_for_is_not_taken_for_the_end) {
    const char *vendor = mock_start("pages", CANARY, NO_FLAGS);
    Stack *stack = stack_empty_org();
    apply_tools(
        stack, lister("link", format("%s/github", vendor), "cursor", TEXT, "'style':'link'"),
        lister("cursor", format("%s/stripe", vendor), "after", TEXT, "'next':'/next','more':'/has_more'"));
    Agent *agent = agent_start(stack);
    const char *cases[][2] = {{"link", "lacks the parameter cursor"}, {"cursor", "more follows"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        Json *line = call(agent, cases[i][0], "{}");
        assert_json(line, "{'status':'failed','reason':'invalid_reply'}");
        assert_mentions(text_at(line, "/message"), cases[i][1]);
    }
}
