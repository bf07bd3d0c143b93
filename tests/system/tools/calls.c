#include "tests/system/tools/rig.h"

#include <string.h>

#define WRITE "'effect':'write','request':{'method':'POST','body':{'amount':10.10}}"

Test(calls, arguments_stay_text_and_replies_keep_their_digits) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_empty_org();
    apply_tools(stack,
                tool_at("person", format("%s/people/{id}", vendor),
                        "{'input':{'type':'object','properties':{'id':{'type':'string'},'q':{'type':'string'}"
                        ",'tag':{'type':'string'}},'required':['id']},"
                        "'request':{'query':{'q':'{q}'},'headers':{'X-Tag':'{tag}'}}," BEARER
                        ",'auditKeys':{'person':'/body/id','asked':'/input/id'},"
                        "'redact':{'mask':['/email'],'drop':['/name'],'patterns':['card','nationalId']}}"));
    stack_set_secret(stack, "key", CANARY);
    Json *lines = run_ops(
        stack, tool_op("person", "{'id':'a/b?c=d#e@f','q':'x&key=${y}','tag':'{id}'}"),
        tool_op("person", "{'id':'../admin'}"), tool_op("person", "{'id':'1','tag':'a\\r\\nHost: b'}"),
        tool_op("person", "{'Id':'1'}"), tool_op("person", "{'id':1}"), tool_op("nobody", "{}"));
    cr_assert_str_eq(
        shown(json_find(lines, "/0/result/body")),
        quoted(
            "{'id':'42','email':'[redacted]','balance':19.99,'fee':10.10,'ledgerId':12345678901234567890123,"
            "'note':'Card [redacted:card], SSN [redacted:nationalId].'}"));
    assert_json(mock_requests(vendor),
                "[{'target':'/people/"
                "a%%2Fb%%3Fc%%3Dd%%23e%%40f?q=x%%26key%%3D%%24%%7By%%7D','headers':{'x-tag':'{id}'}}]");
    Texts complaints =
        TEXTS("path step", "line break", "did you mean \"id\"", "input.id: must be of type string");
    for (size_t i = 0; i < complaints.count; i++) {
        assert_json(json_at(lines, i + 1), "{'status':'denied','reason':'invalid_request'}");
        assert_mentions(text_at(json_at(lines, i + 1), "/message"), complaints.items[i]);
    }
    assert_json(json_at(lines, 5), "{'status':'denied','reason':'tool_not_allowed'}");
    stack_await_event(stack, "{'type':'capability.requested','auditKeys':{'asked':['a/b?c=d#e@f']}}");
    stack_await_event(stack, "{'type':'tool.finished','tool':'person','auditKeys':{'person':['42']}}");

    stack_apply_tools(
        stack, "{'redactPatterns':['email']}",
        (const Json *const[]){tool_at("person", format("%s/people", vendor), "{" BEARER "}"), NULL});
    assert_json(run_op(stack, tool_op("person", "{}")),
                "{'result':{'body':{'name':'Ada Example','email':'[redacted:email]'}}}");
}

Test(calls, each_failure_has_its_own_reason_and_the_run_goes_on) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS), *url = format("%s/thing", vendor);
    Stack *stack = stack_empty_org();
    apply_tools(stack, tool_at("once", url, "{'retries':0}"), tool_at("hasty", url, "{'timeoutMs':5000}"),
                tool_at("small", url, "{'reply':{'maxBytes':100000}}"),
                tool_at("closed", "http://127.0.0.1:1/", "{'retries':0}"),
                tool_at("public", url, "{'allowPrivateAddress':false}"),
                tool_at("named", format("https://localhost%s/", strrchr(vendor, ':')),
                        "{'allowPrivateAddress':false}"));
    Agent *agent = agent_start(stack);
    const struct {
        const char *tool, *quirk, *status, *reason;
    } cases[] = {
        {"hasty", "hang", "timeout", "vendor_timeout"},
        {"once", "reset", "failed", "connection_reset"},
        {"once", "cut", "failed", "connection_reset"},
        {"once", "garbage", "failed", "invalid_reply"},
        {"once", "not-json", "failed", "invalid_reply"},
        {"once", "flood", "failed", "too_large"},
        {"small", "bomb", "failed", "too_large"},
        {"once", "redirect http://127.0.0.1:1/", "failed", "redirect_refused"},
        {"closed", NULL, "failed", "connection_failed"},
        {"public", NULL, "denied", "address_not_allowed"},
        {"named", NULL, "denied", "address_not_allowed"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        size_t before = requests_seen(vendor);
        if (cases[i].quirk)
            mock_script(vendor, TEXTS(cases[i].quirk));
        assert_json(call(agent, cases[i].tool, "{}"), "{'status':'%s','reason':'%s'}", cases[i].status,
                    cases[i].reason);
        cr_assert_eq(requests_seen(vendor), before + (cases[i].quirk != NULL), "%s", cases[i].reason);
    }
    assert_json(call(agent, "once", "{}"), "{'status':'ok','result':{'status':200,'body':{'done':true}}}");
    stack_await_event(stack, "{'type':'network.denied','reason':'address_not_allowed','tool':'named'}");
}

Test(calls, reads_are_retried_on_one_connection_and_writes_are_never_sent_twice) {
    const char *vendor = mock_start("vendor", CANARY, NO_FLAGS), *url = format("%s/thing", vendor);
    Stack *stack = stack_empty_org();
    apply_tools(stack, tool_at("read", url, "{'retries':3}"), tool_at("write", url, "{" WRITE "}"),
                tool_at("unreachable", "http://127.0.0.1:1/", "{" WRITE ",'retries':1}"));
    Agent *agent = agent_start(stack);
    mock_script(vendor, TEXTS("reset", "503", "429 1", "redirect /moved"));
    int64_t began = monotonic_ms();
    assert_json(call(agent, "read", "{}"), "{'status':'ok','result':{'status':200}}");
    cr_assert(monotonic_ms() - began >= SECOND_MS, "Retry-After was not honoured");
    assert_json(last_request(vendor), "{'target':'/moved'}");
    mock_script(vendor, TEXTS("429 3600"));
    assert_json(call(agent, "read", "{}"), "{'status':'ok','result':{'status':429,'retryAfterMs':3600000}}");
    call(agent, "read", "{}");
    Json *reads = mock_requests(vendor);
    cr_assert_eq(json_count(reads), 7);
    cr_assert_eq(int_at(reads, "/5/port"), int_at(reads, "/6/port"));

    const char *quirks[][2] = {{"reset", "{'status':'failed','reason':'outcome_unknown'}"},
                               {"cut", "{'reason':'outcome_unknown'}"},
                               {"503 0", "{'status':'ok','result':{'status':503}}"},
                               {"429 0", "{'status':'ok','result':{'status':429}}"},
                               {"redirect /moved", "{'status':'ok','result':{'status':307}}"}};
    for (size_t i = 0; i < COUNT(quirks); i++) {
        mock_script(vendor, TEXTS(quirks[i][0]));
        assert_json(call(agent, "write", "{}"), "%s", quirks[i][1]);
        cr_assert_eq(requests_seen(vendor), 8 + i);
        cr_assert_neq(int_at(last_request(vendor), "/port"), int_at(reads, "/6/port"));
    }
    cr_assert_str_eq(text_at(last_request(vendor), "/body"), "{\"amount\":10.10}");
    assert_json(call(agent, "unreachable", "{}"), "{'status':'failed','reason':'connection_failed'}");
}

Test(calls, a_slow_vendor_delays_no_other_and_limits_hold) {
    const char *slow = mock_start("vendor", CANARY, NO_FLAGS),
               *quick = mock_start("vendor", CANARY, NO_FLAGS);
    Stack *stack = stack_empty_org();
    apply_tools(stack, tool_at("slow", slow, "{'timeoutMs':120000,'rateLimit':{'concurrent':3}}"),
                tool_at("write", slow, "{" WRITE "}"),
                tool_at("quick", quick, "{'rateLimit':{'calls':2,'perMs':3600000}}"));
    Agent *agent = agent_start(stack);
    mock_script(slow, TEXTS("hang", "hang", "hang", "hang", "hang"));
    for (int i = 0; i < 5; i++)
        agent_send(agent, format("slow-%d", i), tool_op("slow", "{}"));
    assert_eventually(requests_seen(slow) == 3);
    assert_json(call(agent, "quick", "{}"), "{'status':'ok'}");
    assert_json(call(agent_start(stack), "quick", "{}"), "{'status':'ok'}");
    assert_json(call(agent, "quick", "{}"), "{'status':'denied','reason':'rate_limited'}");
    cr_assert_eq(requests_seen(quick), 2);
    cr_assert_eq(requests_seen(slow), 3);

    agent_send(agent, "write", tool_op("write", "{}"));
    assert_eventually(requests_seen(slow) == 4);
    agent_call(agent, "POST", "/ops/write/cancel", NULL);
    agent_call(agent, "POST", "/ops/slow-0/cancel", NULL);
    assert_json(agent_await(agent, "write"), "{'reason':'outcome_unknown'}");
    assert_json(agent_await(agent, "slow-0"), "{'status':'cancelled'}");
    assert_eventually(requests_seen(slow) == 5);
    mock_get(slow, "/release");
    for (int i = 1; i < 5; i++)
        assert_json(agent_await(agent, format("slow-%d", i)), "{'status':'ok'}");
}

Test(calls, http_request_stays_within_its_profile_or_the_allowed_domains) {
    const char *vendor = mock_start("vendor", "git-token", NO_FLAGS), *authority = vendor + strlen("http://");
    Stack *stack = stack_empty_org();
    Json *profile =
        profile_at("git", format("%s/api", vendor),
                   "{'profile':{'methods':['GET','POST'],'pathPrefixes':['/projects']}," BEARER "}");
    const char *named = format("localhost%s", strrchr(authority, ':'));
    stack_apply_tools(
        stack,
        format("{'allowedDomains':['%s'],'allowedAddressRanges':['127.0.0.0/8'],'maxOutputBytes':10000,"
               "'networkPolicy':'allowlist','sandboxModes':['workspace-write','network-proxy-only']}",
               named),
        (const Json *const[]){profile, NULL});
    stack_set_secret(stack, "key", "git-token");
    Agent *agent = agent_start(stack);
    assert_json(
        request(
            agent,
            "{'profile':'git','path':'/projects/team%2Fapp?q=a%2Bb&q=c','headers':{'Accept':'text/csv'}}"),
        "{'status':'ok','result':{'status':200,'headers':{'content-type':'application/"
        "json'},'body':{'done':true}}}");
    assert_json(last_request(vendor),
                "{'target':'/api/projects/team%%2Fapp?q=a%%2Bb&q=c','headers':{'accept':'text/"
                "csv','authorization':'Bearer git-token'}}");

    const char *refusals[][2] = {
        {"'path':'/projects-secret'", "tool_not_allowed"},
        {"'path':'/projects','method':'DELETE'", "tool_not_allowed"},
        {"'path':'/projects/%2e%2e/admin'", "invalid_request"},
        {"'path':'/projects','headers':{'authorization':'x'}", "invalid_request"},
        {"'path':'/projects','headers':{'Host':'x'}", "invalid_request"},
        {"'path':'/projects','headers':{'Transfer-Encoding':'chunked'}", "invalid_request"},
    };
    for (size_t i = 0; i < COUNT(refusals); i++)
        assert_json(request(agent, format("{'profile':'git',%s}", refusals[i][0])),
                    "{'status':'denied','reason':'%s'}", refusals[i][1]);
    assert_json(request(agent, format("{'url':'%s/'}", vendor)),
                "{'status':'denied','reason':'network_not_allowed'}");
    cr_assert_eq(requests_seen(vendor), 1);

    Json *stored =
        agent_upload(agent, "input/request.json", "",
                     quoted("\xef\xbb\xbf{'method':'post','path':'/projects','body':{'price':10.10}}\r\n"));
    assert_json(request(agent, format("{'profile':'git','requestRef':'%s'}", text_at(stored, "/id"))),
                "{'status':'ok'}");
    cr_assert_str_eq(text_at(last_request(vendor), "/body"), "{\"price\":10.10}");

    stored = agent_upload(agent, "input/bytes.json", "",
                          quoted("{'method':'POST','path':'/projects','bodyBase64':'YQBi'}"));
    assert_json(request(agent, format("{'profile':'git','requestRef':'%s'}", text_at(stored, "/id"))),
                "{'status':'ok'}");
    cr_assert(bytes_equal(json_bytes(json_get(last_request(vendor), "body")), BYTES("a\0b")));
    const char *flawed[][2] = {{"{'body':'a','bodyBase64':'YQ=='}", "not both"},
                               {"{'profile':'other'}", "belongs in the op"}};
    for (size_t i = 0; i < COUNT(flawed); i++) {
        stored = agent_upload(agent, format("input/flawed-%zu.json", i), "", quoted("%s", flawed[i][0]));
        Json *line = request(agent, format("{'profile':'git','requestRef':'%s'}", text_at(stored, "/id")));
        assert_json(line, "{'status':'denied','reason':'invalid_request'}");
        assert_mentions(text_at(line, "/message"), flawed[i][1]);
    }

    Json *large = request(agent, format("{'url':'http://%s/leak/large'}", named));
    assert_json(large, "{'status':'ok','result':{'body':null,'bodyTruncated':true}}");
    cr_assert_null(json_find(last_request(vendor), "/headers/authorization"));
    cr_assert_eq(int_at(large, "/artifacts/0/size"), int_at(large, "/result/bodySize"));
    cr_assert_str_eq(text_at(large, "/artifacts/0/id"), text_at(large, "/result/bodyRef"));
    Json *listing = agent_call(agent, "GET", "/tools", NULL);
    cr_assert_str_eq(shown(listing), quoted("{'tools':[{'name':'git','timeoutMs':30000,'profile':{'methods':["
                                            "'GET','POST'],'pathPrefixes':['/projects']}}]}"));
}
