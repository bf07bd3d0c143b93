/* How orgs share a worker's browsers. */
#include "tests/support/approvals.h"
#include "tests/support/shop.h"

#include <signal.h>
#include <stdlib.h>

#define OK "{'status':'ok'}"

static Json *open_session(const Shop *shop, const char *id) {
    return shop_step(shop, "'action':'navigate','sessionId':'%s','url':'%s/order?k=%s'", id, shop->site,
                     shop->stack->org);
}

static Json *hold_form(const Shop *shop, const char *id) {
    assert_json(open_session(shop, id), OK);
    Json *line = shop_step(shop, "'action':'click','sessionId':'%s','selector':'#send'", id);
    assert_json(line, "{'status':'awaiting_approval'}");
    return line;
}

static Shop *another_run(const Shop *shop) {
    Shop *other = NEW(test_arena(), Shop);
    *other = *shop;
    other->agent = agent_start(shop->stack);
    return other;
}

static Json *approve(const Shop *shop, const Json *line) {
    Person *expert = person_new(shop->stack, new_id(test_arena(), "expert"), TEXTS("expert"));
    cr_assert_not(json_get(cast_vote(expert, text_at(line, "/approvalId"), "approve", "{}"), "problem"));
    return agent_await(shop->agent, text_at(line, "/id"));
}

Test(shares, an_org_that_holds_every_browser_gives_way_down_to_its_share) {
    setenv("CAPGATE_BROWSERS", "3", 1);
    Stack *stack = stack_private((Texts){0});
    Shop *oldest = shop_enter(stack, NULL, NULL), *newest = another_run(oldest), *idle = another_run(oldest);
    Json *oldest_form = hold_form(oldest, "form"), *newest_form = hold_form(newest, "form");
    assert_json(open_session(idle, "idle"), OK);
    assert_json(open_session(idle, "more"), "{'reason':'browser_unavailable'}");

    /* A session with no request waiting goes first, although it was used last. */
    Shop *second = shop_enter(stack_add_org(stack, "second"), NULL, NULL);
    assert_json(open_session(second, "one"), OK);
    assert_json(stack_await_event(stack, "{'type':'browser.closed'}"),
                "{'cause':'displaced','sessionId':'idle','artifacts':[{'kind':'trace'}]}");
    assert_json(shop_step(idle, "'action':'read','sessionId':'idle'"), "{'reason':'browser_closed'}");

    /* Two against one is as even as three can be, so neither org takes from the other. */
    Json *refused = open_session(second, "two");
    assert_json(refused, "{'reason':'browser_unavailable'}");
    assert_mentions(text_at(refused, "/message"), "has its share");
    assert_json(open_session(idle, "idle"), "{'reason':'browser_unavailable'}");

    assert_json(open_session(shop_enter(stack_add_org(stack, "third"), NULL, NULL), "one"), OK);
    assert_json(approve(oldest, oldest_form), "{'status':'failed','reason':'browser_closed'}");
    cr_assert_eq(count_matches(shop_seen(oldest), "{'method':'POST'}"), 0);
    assert_json(approve(newest, newest_form), OK);
    cr_assert_eq(count_matches(shop_seen(oldest), "{'method':'POST'}"), 1);
    stack_stop(stack, SIGTERM);
}

Test(shares, long_steps_do_not_keep_another_org_out) {
    setenv("CAPGATE_BROWSERS", "2", 1);
    Stack *stack = stack_private((Texts){0});
    Shop *busy = shop_enter(stack, NULL, NULL);
    const char *const ids[] = {"a", "b"};
    for (size_t i = 0; i < COUNT(ids); i++)
        assert_json(open_session(busy, ids[i]), OK);
    for (size_t i = 0; i < COUNT(ids); i++)
        agent_send(busy->agent, ids[i],
                   format("{'op':'browser_step','args':{'action':'wait','sessionId':'%s','text':'Never',"
                          "'timeoutMs':3600000}}",
                          ids[i]));
    assert_eventually(find_match(capgate(stack, "worker", "list").lines, "{'running':2}"));

    assert_json(open_session(shop_enter(stack_add_org(stack, "second"), NULL, NULL), "one"), OK);
    Json *stopped = agent_await(busy->agent, "a");
    assert_json(stopped, "{'status':'failed','reason':'browser_closed','artifacts':[{'kind':'trace'}]}");
    assert_mentions(text_at(stopped, "/message"), "more than its share");
    assert_json(agent_call(busy->agent, "GET", "/ops/b?waitMs=0", NULL), "{'status':'running'}");
    agent_call(busy->agent, "POST", "/finish", NULL);
    stack_stop(stack, SIGTERM);
}
