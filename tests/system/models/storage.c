/* Model requests are stored by what is new, and are read, approved, proved and erased like any other. */
#include "tests/support/agent.h"
#include "tests/support/talks.h"
#include "tests/support/visitor.h"

static const char *call_id(const Stack *stack, const char *run_id, const char *order) {
    return stack_sql(stack, format("select id from ops where run_id = '%s' and part = 'model_call'"
                                   " order by %s limit 1",
                                   run_id, order));
}

/* How many of the org's requests are stored as pieces, and how many of those have the hash that was decided.
 */
static const char *whole_requests(const Stack *stack) {
    return stack_sql(stack, format("select count(*), count(*) filter (where request_hash = sha256("
                                   "pieces_joined(run_id, pieces_joined(run_id, request_root)))) from ops"
                                   " where org = (select set_config('capgate.org', '%s', true))"
                                   " and request_root is not null",
                                   stack->org));
}

static Json *shown_op(const Stack *stack, const char *run_id, const char *id) {
    return visit_get(visitor_admin(stack), "/v1/runs/%s/ops/%s?readable=true", run_id, id).json;
}

Test(storage, a_conversation_that_grows_to_a_megabyte_is_stored_about_once) {
    Stack *stack = stack_private((Texts){0});
    talk_apply(stack, NULL);
    int64_t stored; /* of the 15 MB that are sent */
    Json *line = talk_at_length(stack, 30, &stored), *grown = json_get(world_found(line), "grown");
    cr_assert_lt(stored, 3000000, "%lld bytes", (long long)stored);
    cr_assert_str_eq(whole_requests(stack), "31|31");

    const char *run_id = text_at(line, "/runId"), *last = call_id(stack, run_id, "number desc");
    Json *op = shown_op(stack, run_id, last);
    cr_assert_str_eq(hash_hex(hash_of(json_bytes(json_find(op, "/request/args/body")))).text,
                     text_at(grown, "/hash"));
    cr_assert_str_eq(text_at(op, "/result/answer/text"), text_at(grown, "/answer"));
    assert_json(op, "{'outputTokens':300,'readable':{'totals':[{'value':'chatter'},{'value':'2 of 59'}]}}");
    cr_assert_lt(json_compact(test_arena(), json_get(op, "readable")).size, 32 * KIB);

    Ran receipt = capgate(stack, "receipt", run_id, last, "--with-contents");
    assert_json(capgate_with_input(stack, receipt.out, "receipt", "verify", "--json").lines,
                "[{'withContents':true,'summary':{'model':'chatter','usage':{'outputTokens':300}}}]");
    Json *forged = json_at(capgate(stack, "receipt", run_id, last).lines, 0);
    json_set_int(json_find(forged, "/summary/usage"), "outputTokens", 1);
    assert_mentions(capgate_with_input(stack, shown(forged), "receipt", "verify").err, "summary's usage");
}

#define LONG_ANSWERS_ASK \
    "{'rules':[{'id':'work','effect':'allow','when':{'op':['exec_argv','http_request']}}," \
    "{'id':'long','effect':'require_approval','when':{'tool':['anthropic'],'input':{'/" \
    "max_tokens':{'gt':1000}}}}]}"

static const char *pieces_with(const Stack *stack, const char *text) {
    return stack_sql(stack, format("select count(*) > 0 from request_pieces where org = '%s'"
                                   " and position('%s' in content) > 0",
                                   stack->org, text));
}

Test(storage, an_approver_sees_what_is_new_and_erasing_takes_only_that) {
    Stack *stack = stack_empty_org();
    talk_apply(stack, LONG_ANSWERS_ASK);
    Agent *agent = agent_start(stack);
    agent_send(agent, "talk",
               world_op("proxy-only", talk_code("main, side = Talk(), Talk()\n"
                                                "main.say('old ' * 2 + 'news ' + prose(100000))\n"
                                                "side.say('by the way')\n"
                                                "main.say('the ' + 'diagnosis\\x1b[2J', 2000)\n")));
    Json *listed = NULL;
    assert_eventually(json_count(listed = capgate(stack, "approvals", "list", "--json").lines) == 1);
    const char *approval = text_at(listed, "/0/id"),
               *told = capgate(stack, "approvals", "show", approval).out;
    assert_mentions(told, "Ask chatter at anthropic: the diagnosis");
    assert_mentions(told, "2 of 3");
    assert_mentions(told, "3. User");
    cr_assert_not(mentions(told, "old news") || mentions(told, "\x1b"), "%s", told);
    assert_mentions(capgate(stack, "approvals", "show", approval, "--exact").out, "old news");
    assert_exit(capgate(stack, "approvals", "approve", approval), 0);
    world_found(agent_await(agent, "talk"));
    const char *last = call_id(stack, agent->run, "number desc");
    agent_op(
        agent,
        format("{'op':'http_request','args':{'profile':'anthropic','method':'POST','path':'/v1/messages',"
               "'body':{'model':'chatter','%0100d':null}}}",
               0));
    assert_json(shown_op(stack, agent->run, call_id(stack, agent->run, "number desc")),
                "{'reason':'tool_not_allowed','readable':{'truncated':true}}");
    assert_json(agent_call(agent, "POST", "/finish", NULL), "{'state':'finished'}");

    assert_json(shown_op(stack, agent->run, last), "{'status':'ok','part':'model_call'}");
    cr_assert_str_eq(pieces_with(stack, "diagnosis"), "t");
    assert_exit(capgate(stack, "retention", "erase", agent->run, last), 0);
    cr_assert_str_eq(pieces_with(stack, "diagnosis"), "f");
    cr_assert_not(
        mentions(shown(visit_get(visitor_admin(stack), "/v1/runs/%s/ops?sentences=true", agent->run).json),
                 "the diagnosis"));
    cr_assert_null(json_get(shown_op(stack, agent->run, last), "request"));
    cr_assert_str_eq(whole_requests(stack), "3|3");
    assert_exit(capgate(stack, "retention", "erase", agent->run), 0);
    cr_assert_str_eq(pieces_with(stack, ""), "f");
    assert_exit(
        capgate_with_input(stack, capgate(stack, "receipt", agent->run, last).out, "receipt", "verify"), 0);
}
