#include "tests/system/tools/rig.h"

#include <string.h>

#define FILE_TOOL \
    "'request':{'headers':{'Connection-Id':'acme'}},'auth':{'type':'query','secret':'key','name':'key'}"

static const char *authority_of(const char *url) {
    return strstr(url, "://") + 3;
}

static Json *redirected(const Agent *agent, const char *tool, const char *vendor, const char *target) {
    mock_script(vendor, TEXTS(format("redirect %s", target)));
    return call(agent, tool, "{}");
}

static void assert_refused(const Json *line, const char *part) {
    assert_json(line, "{'status':'failed','reason':'redirect_refused'}");
    assert_mentions(text_at(line, "/message"), part);
    cr_assert_not(mentions(shown(line), "Signature") || mentions(shown(line), "kZ9"), "%s", shown(line));
}

Test(redirects, a_read_follows_to_an_allowed_host_without_its_credential) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS),
               *files = mock_start("vendor", CANARY, NO_FLAGS),
               *unlisted = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_empty_org();
    stack_apply_tools(
        stack, format("{'allowedDomains':['%s','%s']}", authority_of(files), authority_of(vendor)),
        (const Json *const[]){
            tool_at("query", vendor, "{" FILE_TOOL "}"), tool_at("bearer", vendor, "{" BEARER "}"),
            tool_at("own", vendor, format("{" BEARER ",'redirectDomains':['%s']}", authority_of(unlisted))),
            tool_at("search", vendor, "{'request':{'method':'POST','body':{'q':'private'}}}"), NULL});
    stack_set_secret(stack, "key", CANARY);
    Agent *agent = agent_start(stack);
    Texts tools = TEXTS("query", "bearer");
    for (size_t i = 0; i < tools.count; i++) {
        assert_json(
            redirected(agent, tools.items[i], vendor, format("%s/March 2027.pdf?Signature=a%%2Bb", files)),
            "{'status':'ok','result':{'status':200,'body':{'done':true}}}");
        Json *seen = last_request(files);
        cr_assert_str_eq(text_at(seen, "/target"), "/March%202027.pdf?Signature=a%2Bb");
        cr_assert_not(mentions(shown(seen), "kZ9") || mentions(shown(seen), "acme"), "%s", shown(seen));
    }

    stack_await_event(stack, "{'type':'tool.finished','origin':'%s','redirectOrigins':['%s']}", vendor,
                      files);

    /* The other host does not get to choose a request that has the credential. */
    mock_script(files, TEXTS(format("redirect %s/people", vendor)));
    assert_json(redirected(agent, "bearer", vendor, files), "{'result':{'status':401}}");

    size_t before = requests_seen(files);
    assert_refused(redirected(agent, "bearer", vendor, format("%s/?Signature=1", unlisted)),
                   authority_of(unlisted));
    assert_refused(redirected(agent, "search", vendor, files), "the request's body");
    assert_refused(redirected(agent, "query", vendor,
                              format("%s/?key=%s", files, percent_encode(test_arena(), BYTES(CANARY)))),
                   "holds the credential");
    cr_assert_eq(requests_seen(files), before);
    cr_assert_eq(requests_seen(unlisted), 0);
    assert_json(redirected(agent, "own", vendor, unlisted), "{'status':'ok','result':{'status':200}}");
    cr_assert_null(json_find(last_request(unlisted), "/headers/authorization"));
}

Test(redirects, a_rule_about_the_other_host_holds) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS),
               *files = mock_start("vendor", CANARY, NO_FLAGS);
    const char *named = format("localhost%s", strrchr(files, ':'));
    const char *effects[] = {"deny", "require_approval", "allow"};
    for (size_t i = 0; i < COUNT(effects); i++) {
        Stack *stack = stack_empty_org();
        write_file(stack->config, "tools/file.json", shown(tool_at("file", vendor, NULL)));
        stack_apply(stack,
                    format("{'allowedOps':['tool_call'],'allowedExecutables':[],'allowedTools':['file'],'"
                           "allowedDomains':['%s']}",
                           named),
                    format("{'rules':[{'id':'tools','effect':'allow','when':{'op':['tool_call']}},"
                           "{'id':'files','effect':'%s','when':{'host':['localhost']}}]}",
                           effects[i]));
        Json *line = redirected(agent_start(stack), "file", vendor, format("http://%s/", named));
        bool allowed = text_equal(effects[i], "allow");
        if (allowed)
            assert_json(line, "{'status':'ok'}");
        else
            assert_refused(line, "the policy");
        cr_assert_eq(requests_seen(files), allowed);
    }
}

Test(redirects, are_decided_on_the_facts_of_their_call) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS),
               *files = mock_start("vendor", CANARY, NO_FLAGS);
    const char *named = format("localhost%s", strrchr(files, ':'));
    Stack *stack = stack_empty_org();
    write_file(stack->config, "tools/file.json", shown(tool_at("file", vendor, NULL)));
    stack_apply(
        stack,
        format("{'allowedOps':['tool_call'],'allowedExecutables':[],'allowedTools':['file'],"
               "'allowedDomains':['%s']}",
               named),
        "{'rules':[{'id':'tools','effect':'allow','when':{},'addLabels':['seen'],'markSensitive':true},"
        "{'id':'once','effect':'deny','when':{'runLabels':['seen']}},"
        "{'id':'no-leaks','effect':'deny','when':{'redactionLevel':['sensitive']}},"
        "{'id':'admin','effect':'deny','when':{'host':['localhost'],'urlPath':['/admin']}}]}");
    assert_refused(redirected(agent_start(stack), "file", vendor, format("http://%s/admin", named)),
                   "the policy");
    cr_assert_eq(requests_seen(files), 0);
    /* A call is not stopped by the label and level that it brings about itself. */
    assert_json(redirected(agent_start(stack), "file", vendor, format("http://%s/a", named)),
                "{'status':'ok'}");
}
