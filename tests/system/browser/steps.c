/* Each action, on real Chromium and a local site. */
#include "tests/support/shop.h"

#define OK "{'status':'ok'}"

Test(steps, an_error_page_is_the_ending_of_the_step_that_asked_for_it) {
    Shop *shop = shop_enter(NULL, NULL, NULL);
    Json *line = shop_visit(shop, "/absent");
    assert_json(line, "{'status':'ok','result':{'status':404}}");
    shop_read(shop);
    assert_json(capgate(shop->stack, "ops", "list", text_at(line, "/runId")).lines,
                "[{'ending':{'text':'vendor answered 404'}},{'ending':{'text':'ok'}}]");
}

Test(steps, navigates_reads_and_leaves_artifacts) {
    Shop *shop = shop_enter(NULL, NULL, NULL);
    assert_json(shop_step(shop, "'action':'read'"), "{'status':'failed','reason':'browser_closed'}");
    Json *line = shop_visit(shop, "/");
    assert_json(line, "{'status':'ok','result':{'title':'Shop','status':200,'violations':[]},"
                      "'artifacts':[{'kind':'screenshot'}],"
                      "'evidence':{'sessionOpen':true,'cleanup':{'processTreeReaped':false}}}");
    assert_mentions(text_at(line, "/result/url"), shop->site);
    const char *text = shop_read(shop);
    assert_mentions(text, "# The shop\nFresh every day.\n[@1 link \"Order\" /order?k=");
    assert_mentions(text, "| Tea | 3.50\n");
    assert_mentions(text, "button \"Off\" disabled]");
    line = shop_step(shop, "'action':'screenshot'");
    Ran picture = capgate(shop->stack, "artifacts", "get", text_at(line, "/result/screenshotRef"));
    cr_assert(text_starts_with(picture.out, "\x89PNG"), "%s", picture.err);

    line = shop_step(shop, "'action':'click','selector':'#prices'");
    assert_json(line, "{'status':'ok','result':{'downloads':[{'name':'prices.csv','size':9}]}}");
    const char *download = text_at(find_match(json_get(line, "artifacts"), "{'kind':'output'}"), "/id");
    cr_assert_str_eq(capgate(shop->stack, "artifacts", "get", download).out, "tea,3.50\n");

    assert_json(shop_step(shop, "'action':'click','selector':'@1'"), "{'result':{'title':'Order'}}");
    assert_json(shop_step(shop, "'action':'click','selector':'@1'"), "{'reason':'selector_not_found'}");
    assert_json(shop_step(shop, "'action':'type','selector':'[name=name]','text':'Zoë'"), OK);
    assert_json(shop_step(shop, "'action':'press','text':'!'"), OK);
    assert_json(shop_step(shop, "'action':'select','selector':'select','text':'Large'"), OK);
    assert_json(shop_step(shop, "'action':'click','selector':'[name=gift]'"), OK);
    text = shop_read(shop);
    assert_mentions(text, "text \"Name\" value=\"Zoë!\" required]");
    assert_mentions(text, "select \"size\" \"Small\" *\"Large\"]");
    assert_mentions(text, "checkbox \"Gift\" checked]");
    line = shop_step(shop, "'action':'select','selector':'select','text':'Huge'");
    assert_json(line, "{'status':'failed','reason':'element_unusable'}");
    assert_mentions(text_at(line, "/message"), "only \"Small\", \"Large\"");
    assert_json(shop_step(shop, "'action':'click','selector':'<<'"), "{'reason':'invalid_request'}");
    assert_json(shop_step(shop, "'action':'press','text':'Entre'"), "{'reason':'invalid_request'}");

    line = shop_step(shop, "'action':'close'");
    assert_json(line, "{'status':'ok','evidence':{'cleanup':{'processTreeReaped':true,'cgroupRemoved':true,"
                      "'workspaceTornDown':true,'quotaReleased':true}}}");
    Json *trace = capgate(shop->stack, "artifacts", "get", text_at(line, "/result/traceRef")).lines;
    assert_json(json_at(trace, 0), "{'action':'navigate','outcome':'ok','page':{'title':'Shop'}}");
    cr_assert(find_match(trace, "{'action':'click','selector':'@1','outcome':'selector_not_found'}"));
    assert_json(shop_step(shop, "'action':'read'"), "{'reason':'browser_closed'}");
}

Test(steps, no_page_stalls_the_session) {
    Shop *shop = shop_enter(NULL, NULL, NULL);
    assert_json(shop_visit(shop, "/"), OK);
    assert_json(
        shop_step(shop, "'action':'click','selector':'#confirm'"),
        "{'status':'ok','result':{'dialogs':[{'type':'confirm','message':'Sure?','accepted':false}]}}");
    assert_mentions(shop_read(shop), "declined");
    assert_json(shop_step(shop, "'action':'click','selector':'#prompt','acceptDialog':true,'text':'Ana'"),
                OK);
    assert_mentions(shop_read(shop), "Hello Ana");
    assert_json(shop_step(shop, "'action':'click','selector':'#half'"), OK);
    assert_mentions(shop_read(shop), "half \xef\xbf\xbd");
    assert_json(shop_step(shop, "'action':'click','selector':'#later'"), OK);
    assert_json(shop_step(shop, "'action':'wait','text':'arrived'"), OK);
    assert_json(shop_step(shop, "'action':'wait','selector':'#never','timeoutMs':300"),
                "{'status':'timeout'}");
    assert_json(shop_step(shop, "'action':'click','selector':'#never'"),
                "{'status':'failed','reason':'selector_not_found','artifacts':[{'kind':'screenshot'}]}");
    assert_json(shop_step(shop, "'action':'click','selector':'#off'"), "{'reason':'element_unusable'}");

    assert_json(shop_step(shop, "'action':'navigate','url':'%s/slow?s=60','timeoutMs':500", shop->site),
                "{'status':'timeout','evidence':{'sessionOpen':true}}");
    assert_json(shop_step(shop, "'action':'navigate','url':'%s/slow?s=0.3'", shop->site),
                "{'status':'ok','result':{'title':'Slow'}}");
    assert_json(shop_visit(shop, "/stuck"), OK);
    assert_json(shop_step(shop, "'action':'click','selector':'button','timeoutMs':2000"),
                "{'status':'timeout'}");
    assert_json(shop_visit(shop, "/"), "{'status':'ok','result':{'title':'Shop'}}");
    assert_json(shop_step(shop, "'action':'close'"), OK);
}

Test(steps, reaches_only_allowed_domains) {
    Shop *shop = shop_enter(NULL, NULL, NULL);
    const char *refused = format("{'status':'denied','reason':'network_not_allowed','result':{'title':'Shop',"
                                 "'violations':[{'kind':'network','name':'%s'}]}}",
                                 shop->outside);
    assert_json(shop_step(shop, "'action':'navigate','url':'http://%s/'", shop->outside),
                "{'status':'denied','reason':'network_not_allowed'}");
    assert_json(shop_visit(shop, "/"), OK);
    assert_json(shop_step(shop, "'action':'click','selector':'#away'"), "%s", refused);
    assert_json(shop_step(shop, "'action':'click','selector':'#popaway'"), "%s", refused);
    assert_json(shop_visit(shop, "/leave"), "%s", refused);
    assert_json(shop_step(shop, "'action':'click','selector':'#pop'"),
                "{'status':'ok','result':{'title':'Order'}}");

    assert_json(shop_visit(shop, "/frames"), "{'status':'ok','result':{'violations':[{'name':'%s'}]}}",
                shop->outside);
    assert_json(shop_step(shop, "'action':'click','selector':'#inside'"), OK);
    assert_mentions(shop_read(shop), "button \"Pressed\"]");
    assert_json(shop_step(shop, "'action':'close'"), OK);

    Json *seen = shop_seen(shop), *events = stack_events(shop->stack, shop->agent->run);
    cr_assert(find_match(seen, "{'path':'/leave'}"));
    cr_assert_not(find_match(seen, "{'host':'%s'}", shop->outside), "%s", shown(seen));
    cr_assert_eq(count_matches(events, "{'type':'network.denied','host':'localhost'}"), 4, "%s",
                 shown(events));
    cr_assert(find_match(events, "{'type':'network.allowed','host':'localhost'}"));
}

Test(steps, the_link_refuses_a_private_address) {
    Shop *shop = shop_enter(NULL, "{'allowedAddressRanges':[]}", NULL);
    assert_json(shop_visit(shop, "/"), "{'status':'denied','reason':'address_not_allowed'}");
    cr_assert_eq(json_count(shop_seen(shop)), 0);
    assert_json(shop_step(shop, "'action':'close'"), OK);
}

Test(steps, says_when_there_is_no_chromium) {
    Shop *shop = shop_enter(NULL, "{'env':{'CHROMIUM_PATH':'/usr/lib/absent/chromium'}}", NULL);
    Json *line = shop_visit(shop, "/");
    assert_json(line, "{'status':'failed','reason':'browser_unavailable',"
                      "'evidence':{'cleanup':{'processTreeReaped':true}}}");
    assert_mentions(text_at(line, "/message"), "no Chromium at /usr/lib/absent/chromium");
}

Test(steps, an_open_connection_is_decided_again_before_the_next_step) {
    Shop *shop =
        shop_enter(NULL, NULL,
                   "{'rules':[{'id':'all','effect':'allow','when':{}},"
                   "{'id':'seen','effect':'none','when':{'browserAction':'screenshot'},'addLabels':['seen']},"
                   "{'id':'stay','effect':'deny','when':{'runLabels':'seen','host':'127.0.0.1'}}]}");
    const char *closed = "{'type':'network.denied','ruleId':'stay','closed':true}";
    assert_json(shop_visit(shop, "/watched"), OK);
    assert_json(shop_step(shop, "'action':'click','selector':'button'"), OK);
    assert_json(shop_step(shop, "'action':'wait','text':'Streaming'"), OK);
    cr_assert_not(find_match(stack_events(shop->stack, shop->agent->run), "%s", closed));

    Json *line = shop_step(shop, "'action':'screenshot'");
    assert_json(line, "{'status':'ok','result':{'violations':[{'name':'%s','reason':'policy_denied'}]}}",
                shop->second + strlen("http://"));
    assert_json(find_match(stack_events(shop->stack, shop->agent->run), "%s", closed), "{'opId':'%s'}",
                text_at(line, "/id"));
    assert_json(shop_step(shop, "'action':'close'"), OK);
}

Test(steps, under_the_starter_browsing_asks_once_a_file_is_sensitive) {
    Shop *shop = shop_enter(NULL, NULL, NULL);
    Stack *stack = shop->stack;
    write_file(stack->config, "policy.json", read_file(source_path("cli/starter/policy.json")));
    assert_exit(capgate(stack, "apply", stack->config), 0);
    shop->agent = agent_start(stack);
    assert_json(shop_visit(shop, "/"), OK);
    agent_upload(shop->agent, "input/pay", "&redactionLevel=sensitive", "Ana 9000");
    Json *read = agent_op(shop->agent, "{'op':'artifact_read','args':{'path':'input/pay'}}");
    assert_exit(capgate(stack, "approvals", "approve", text_at(read, "/approvalId")), 0);
    assert_json(agent_await(shop->agent, text_at(read, "/id")), OK);

    Json *visit = shop_visit(shop, "/order");
    assert_json(visit, "{'status':'awaiting_approval'}");
    cr_assert_not(find_match(shop_seen(shop), "{'path':'/order'}"));
    assert_exit(capgate(stack, "approvals", "approve", text_at(visit, "/approvalId")), 0);
    assert_json(agent_await(shop->agent, text_at(visit, "/id")),
                "{'status':'ok','result':{'title':'Order'}}");
}
