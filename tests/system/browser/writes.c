/* Requests that write are held for a person, and a secret is in none of what anyone can see. */
#include "tests/support/approvals.h"
#include "tests/support/shop.h"

#define OK "{'status':'ok'}"

static Json *approval_of(Person *person, const Json *line) {
    assert_json(line, "{'status':'awaiting_approval'}");
    return person_call(person, "GET", format("/v1/approvals/%s", text_at(line, "/approvalId")), NULL);
}

static Json *decide(const Shop *shop, Person *person, const Json *line, const char *decision,
                    const char *body) {
    assert_json(line, "{'status':'awaiting_approval'}");
    cr_assert_not(json_get(cast_vote(person, text_at(line, "/approvalId"), decision, body), "problem"));
    return agent_await(shop->agent, text_at(line, "/id"));
}

static size_t writes_seen(const Shop *shop) {
    Json *seen = shop_seen(shop);
    return json_count(seen) - count_matches(seen, "{'method':'GET'}");
}

Test(writes, a_form_is_held_shown_and_sent_once) {
    Shop *shop = shop_enter(NULL, NULL, NULL);
    Person *expert = person_new(shop->stack, "ana", TEXTS("expert"));
    assert_json(shop_visit(shop, "/order"), OK);
    assert_json(shop_step(shop, "'action':'type','selector':'[name=name]','text':'Bo'"), OK);
    Json *line = shop_step(shop, "'action':'click','selector':'#send','requiresApproval':false");
    Json *approval = approval_of(expert, line);
    assert_json(
        approval,
        "{'ruleId':'(browser)','call':{'method':'POST','url':'%s/ordered?k=%s','body':'name=Bo&size=s'}}",
        shop->site, shop->stack->org);
    assert_mentions(person_runs(expert, "approvals", "show", text_at(approval, "/id")).out,
                    "  Form\n    name  Bo\n    size  s\n");
    assert_mentions(person_runs(expert, "approvals", "show", "--exact", text_at(approval, "/id")).out,
                    "name=Bo&size=s");
    Ran picture = person_runs(expert, "approvals", "screenshot", text_at(approval, "/id"));
    cr_assert(text_starts_with(picture.out, "\x89PNG"), "%s", picture.err);
    assert_json(decide(shop, expert, line, "deny", "{}"), "{'status':'denied','reason':'approval_denied'}");
    assert_mentions(shop_read(shop), "value=\"Bo\"");

    line = shop_step(shop, "'action':'press','selector':'[name=name]','text':'Enter'");
    assert_json(line, "{'status':'awaiting_approval'}");
    cr_assert_eq(writes_seen(shop), 0);
    line = decide(shop, expert, line, "approve", "{}");
    assert_json(line,
                "{'status':'ok','result':{'title':'Thanks','writes':[{'method':'POST','outcome':'sent'}]}}");
    assert_mentions(shop_read(shop), "Got name=Bo&size=s");
    cr_assert_eq(writes_seen(shop), 1);

    /* One question, and it shows the request, even of a form that uses GET. */
    assert_json(shop_visit(shop, "/order"), OK);
    line = shop_step(shop, "'action':'submit','selector':'#search'");
    assert_json(approval_of(expert, line), "{'call':{'method':'GET'}}");
    cr_assert_not(find_match(shop_seen(shop), "{'path':'/found'}"));
    assert_json(decide(shop, expert, line, "approve", "{}"), "{'status':'ok','result':{'title':'Thanks'}}");
    assert_json(shop_step(shop, "'action':'close'"), OK);
}

Test(writes, a_denied_step_owns_up_to_a_request_that_it_sent_before) {
    Shop *shop = shop_enter(NULL, NULL, NULL);
    Person *expert = person_new(shop->stack, "ana", TEXTS("expert"));
    Json *second = decide(shop, expert, shop_visit(shop, "/twice"), "approve", "{}");
    assert_json(approval_of(expert, second), "{'call':{'body':'two'}}");
    Json *line = decide(shop, expert, second, "deny", "{}");
    assert_json(line, "{'status':'denied','reason':'approval_denied'}");
    assert_mentions(text_at(line, "/message"), "earlier request");
    cr_assert_eq(writes_seen(shop), 1);
}

Test(writes, scripts_and_workers_are_held_too) {
    Shop *shop = shop_enter(NULL, NULL, NULL);
    Person *expert = person_new(shop->stack, "ana", TEXTS("expert"));
    Json *line = shop_visit(shop, "/eager");
    assert_json(approval_of(expert, line), "{'call':{'method':'POST','body':'eager'}}");
    assert_json(decide(shop, expert, line, "deny", "{}"), "{'status':'denied','reason':'approval_denied'}");
    assert_json(shop_visit(shop, "/order"), OK);
    assert_json(shop_step(shop, "'action':'click','selector':'#quiet'"), OK);
    assert_json(shop_step(shop, "'action':'wait','text':'no socket'"), OK);

    line = shop_step(shop, "'action':'click','selector':'#worker'");
    if (json_matches(line, json(OK))) /* a worker starts in its own time */
        line = shop_step(shop, "'action':'wait','selector':'#never'");
    assert_json(approval_of(expert, line), "{'call':{'method':'PUT','body':'worker'}}");
    assert_json(decide(shop, expert, line, "deny", "{}"), "{'status':'denied','reason':'approval_denied'}");
    cr_assert_eq(writes_seen(shop), 0);
    cr_assert_not(find_match(shop_seen(shop), "{'path':'/socket'}"));

    line = shop_step(shop, "'action':'click','selector':'#script'");
    assert_json(decide(shop, expert, line, "approve", "{}"), OK);
    assert_mentions(shop_read(shop), "deleted 200");
    cr_assert_eq(writes_seen(shop), 1);
    assert_json(shop_step(shop, "'action':'close'"), OK);
}

Test(writes, rules_see_the_held_request) {
    const char *rules = "{'rules':[{'id':'all','effect':'allow','when':{'op':'browser_step'}},"
                        "{'id':'keep','effect':'deny','when':{'browserAction':'submit','method':'DELETE'}},"
                        "{'id':'forms','effect':'require_approval','when':{'browserAction':'submit'},"
                        "'approval':{'clearable':true}}]}";
    Shop *shop = shop_enter(NULL, NULL, rules);
    Person *expert = person_new(shop->stack, "ana", TEXTS("expert"));
    assert_json(shop_visit(shop, "/order"), OK);
    assert_json(shop_step(shop, "'action':'click','selector':'#script'"),
                "{'reason':'policy_denied','ruleId':'keep'}");
    Json *line = shop_step(shop, "'action':'submit','selector':'#send'");
    assert_json(approval_of(expert, line), "{'ruleId':'forms','call':{'method':'POST'}}");
    assert_json(decide(shop, expert, line, "approve", "{'clear':true}"), OK);
    assert_json(shop_visit(shop, "/order"), OK);
    assert_json(shop_step(shop, "'action':'click','selector':'#send'"),
                "{'status':'ok','result':{'title':'Thanks'}}");
    cr_assert_eq(writes_seen(shop), 2);
    assert_json(shop_step(shop, "'action':'close'"), OK);
}

static const char *screenshot_hash(const Json *line) {
    return text_at(find_match(json_get(line, "artifacts"), "{'kind':'screenshot'}"), "/contentHash");
}

static const char *rows_holding(const Shop *shop, const char *text) {
    return stack_sql(
        shop->stack,
        format("SELECT count(*) FROM (SELECT content AS data FROM blobs UNION ALL SELECT content FROM "
               "chunks UNION ALL SELECT result FROM ops) kept WHERE position('%s' IN data) > 0",
               text));
}

Test(writes, a_step_that_fails_after_its_form_has_left_is_not_a_plain_failure) {
    Shop *shop = shop_enter(NULL, NULL, NULL);
    Person *expert = person_new(shop->stack, "ana", TEXTS("expert"));
    assert_json(shop_visit(shop, "/tardy"), OK);
    Json *line = shop_step(shop, "'action':'click','selector':'#send','timeoutMs':10000");
    line = decide(shop, expert, line, "approve", "{}");
    assert_json(line,
                "{'status':'failed','reason':'outcome_unknown','result':{'writes':[{'outcome':'sent'}]}}");
    assert_mentions(text_at(line, "/message"), "ended as timeout");
    cr_assert_eq(writes_seen(shop), 1);
    assert_json(capgate(shop->stack, "ops", "unresolved").lines, "[{'id':'%s'}]", text_at(line, "/id"));
}

Test(writes, logging_in_exposes_no_password) {
    Shop *shop = shop_enter(NULL, NULL, NULL);
    Person *expert = person_new(shop->stack, "ana", TEXTS("expert"));
    assert_exit(
        capgate_with_input(shop->stack, SHOP_PASSWORD, "secret", "set", "shop", "--origin", shop->site), 0);
    const char *typing = "'action':'type','selector':'[name=password]','text':'{{secret:shop}}'";
    assert_json(shop_step(shop, "'action':'navigate','url':'%s/login'", shop->second), OK);
    assert_json(shop_step(shop, "%s", typing), "{'status':'failed','reason':'secret_unavailable'}");
    assert_json(shop_visit(shop, "/login"), OK);
    assert_json(shop_step(shop, "'action':'type','selector':'[name=password]','text':'{{secret:none}}'"),
                "{'reason':'secret_unavailable'}");
    assert_json(shop_step(shop, "'action':'type','selector':'[name=user]','text':'{{secret:shop}}'"),
                "{'reason':'invalid_request'}");

    /* Even an approved form takes the value nowhere else. */
    assert_json(shop_step(shop, "%s", typing), OK);
    assert_json(
        decide(shop, expert, shop_step(shop, "'action':'click','selector':'#elsewhere'"), "approve", "{}"),
        "{'result':{'title':'Refused'}}");
    cr_assert_not(mentions(shown(shop_seen(shop)), "c0rrect"));

    assert_json(shop_visit(shop, "/login"), OK);
    assert_json(shop_step(shop, "%s", typing), OK);
    assert_json(shop_step(shop, "'action':'click','selector':'#show'"), OK);
    assert_mentions(shop_read(shop), "value=\"{{secret:shop}}\"");
    Json *line = shop_step(shop, "'action':'click','selector':'#enter'");
    assert_json(approval_of(expert, line), "{'call':{'body':'user=&password={{secret:shop}}'}}");
    Json *account = decide(shop, expert, line, "approve", "{}");
    assert_json(account, "{'status':'ok','result':{'title':'Account'}}");
    cr_assert_str_eq(shop_read(shop), "Welcome. Yours is [redacted:secret]");
    cr_assert_str_eq(screenshot_hash(account), screenshot_hash(shop_visit(shop, "/masked")));
    assert_json(shop_visit(shop, "/whoami"), OK);
    cr_assert_str_eq(shop_read(shop), "user=ana");

    /* Neither another id nor another run has that login. */
    assert_json(shop_step(shop, "'action':'navigate','sessionId':'other','url':'%s/whoami'", shop->site), OK);
    assert_json(shop_step(shop, "'action':'read','sessionId':'other'"), "{'result':{'text':'nobody'}}");
    assert_json(shop_step(shop, "'action':'close','sessionId':'other'"), OK);
    Shop stranger = *shop;
    stranger.agent = agent_start(shop->stack);
    assert_json(shop_step(&stranger, "'action':'read'"), "{'reason':'browser_closed'}");

    assert_json(shop_step(shop, "'action':'close'"), OK);
    cr_assert_str_neq(rows_holding(shop, "password={{secret:shop}}"), "0");
    cr_assert_str_eq(rows_holding(shop, "c0rrect"), "0");
}

Test(writes, a_redirect_carries_no_password_to_another_origin) {
    Shop *shop = shop_enter(NULL, NULL, NULL);
    Person *expert = person_new(shop->stack, "ana", TEXTS("expert"));
    assert_exit(
        capgate_with_input(shop->stack, SHOP_PASSWORD, "secret", "set", "shop", "--origin", shop->site), 0);
    assert_json(shop_visit(shop, "/login"), OK);
    assert_json(shop_step(shop, "'action':'type','selector':'[name=password]','text':'{{secret:shop}}'"), OK);
    Json *line = shop_step(shop, "'action':'click','selector':'#onward'");
    for (int asked = 0; asked < 2 && text_equal(text_at(line, "/status"), "awaiting_approval"); asked++)
        line = decide(shop, expert, line, "approve", "{}");
    line = shop_step(shop, "'action':'wait','text':'Welcome','timeoutMs':1000");
    if (text_equal(text_at(line, "/status"), "awaiting_approval"))
        decide(shop, expert, line, "approve", "{}");
    const Json *seen = shop_seen(shop);
    assert_mentions(text_at(find_match(seen, "{'path':'/onward'}"), "/body"), "c0rrect");
    cr_assert_not(mentions(shown(find_match(seen, "{'path':'/account'}")), "c0rrect"), "%s", shown(seen));
}
