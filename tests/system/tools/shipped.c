#include "tests/system/tools/rig.h"

#define NANGO_KEY "3f1c9a52-7be4-4d0a-9c55-0e8a1b2c3d4e"
#define JUMIO_IDS \
    "'accountId':'11111111-1111-4111-8111-111111111111','workflowExecutionId':'22222222-2222-4222-8222-" \
    "222222222222'"

static Stack *books(const char *nango, const char *connection) {
    Stack *stack = stack_empty_org();
    write_file(stack->config, format("orgs/%s.json", stack->org),
               quoted("{'vars':{'realmId':'9341452148978632','connectionId':'%s'}}", connection));
    apply_tools(stack, shipped_tool("quickbooks_query", "https://api.nango.dev", nango),
                shipped_tool("quickbooks_journal_entry", "https://api.nango.dev", nango));
    stack_set_secret(stack, "nango", NANGO_KEY);
    return stack;
}

/* A backquote stands for an apostrophe. */
static Json *query(const Agent *agent, const char *statement, const char *more) {
    const char *text = with_each_replaced(statement, "`", "\\u0027");
    return call(agent, "quickbooks_query", format("{'query':'%s'%s}", text, more));
}

Test(shipped, quickbooks_query_pages_and_hides_people) {
    const char *nango = mock_start("nango", NANGO_KEY, NO_FLAGS);
    Agent *agent = agent_start(books(nango, "acme-books"));
    Json *page = query(agent, "SELECT * FROM Customer", "");
    assert_json(page, "{'status':'ok','result':{'nextPage':{'startPosition':101}}}");
    cr_assert_str_eq(shown(json_find(page, "/result/body/rows/0")),
                     quoted("{'Id':'1','Active':true,'Balance':19.99}"));
    assert_mentions(shown(page), "\"Balance\":10.10}");
    cr_assert_not(mentions(shown(page), "xample"), "%s", shown(page));
    page = query(agent, "SELECT * FROM Customer", ",'startPosition':201");
    cr_assert_eq(json_count(json_find(page, "/result/body/rows")), 50);
    cr_assert_null(json_find(page, "/result/nextPage"));

    assert_json(query(agent, "select count(*) from Customer", ""), "{'result':{'body':{'totalCount':250}}}");
    assert_json(query(agent, "SELECT * FROM Customer MAXRESULTS 1", ""),
                "{'result':{'body':{'rows':[{'Id':'1'}]}}}");
    assert_json(query(agent, "SELECT * FROM Customer WHERE DisplayName = `O\\\\`Brien Example`", ""),
                "{'result':{'body':{'rows':[{'Id':'1'}]}}}");
    cr_assert_str_eq(shown(json_find(query(agent, "SELECT * FROM Invoice", ""), "/result/body/rows/0")),
                     quoted("{'Id':'130','DocNumber':'1037','TotalAmt':362.10,'Balance':19.99,'CustomerRef':{"
                            "'value':'1'},'CustomField':[{}]}"));
    assert_json(query(agent, "SELECT * FROM Customer WHERE DisplayName = `${accessToken}; count`", ""),
                "{'status':'ok','result':{'body':{'rows':[]}}}");
    assert_mentions(text_at(last_request(nango), "/target"),
                    "%27%24%7BaccessToken%7D%3B%20count%27%20STARTPOSITION%201");

    size_t sent = requests_seen(nango);
    assert_json(query(agent, "DELETE FROM Customer", ""), "{'status':'denied','reason':'invalid_request'}");
    assert_json(query(agent, "SELECT * FROM Customer; DELETE FROM Customer", ""),
                "{'reason':'invalid_request'}");
    cr_assert_eq(requests_seen(nango), sent);
}

Test(shipped, quickbooks_query_finds_every_shape_of_fault) {
    const char *nango = mock_start("nango", NANGO_KEY, NO_FLAGS);
    Agent *agent = agent_start(books(nango, "acme-books"));
    const char *cases[][2] = {
        {"fault", "{'reason':'vendor_error','result':{'status':200,'fault':{'code':'4001','message':'Invalid "
                  "query'}}}"},
        {"inner-fault", "{'reason':'vendor_error','result':{'fault':{'code':'4001'}}}"},
        {"xml", "{'reason':'vendor_error','result':{'status':200,'body':null,'fault':{'code':'10000'}}}"},
        {"lower-case", "{'reason':'vendor_auth_failed','result':{'fault':{'code':'3200'}}}"},
        {"throttle", "{'reason':'rate_limited','result':{'retryAfterMs':60000,'fault':{'code':'3001'}}}"},
        {"nango-throttle", "{'status':'ok'}"},
        {"unreachable", "{'status':'ok'}"},
        {"empty-500", "{'status':'ok'}"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        mock_script(nango, TEXTS(cases[i][0]));
        assert_json(query(agent, "SELECT * FROM Account", ""), "%s", cases[i][1]);
    }
    assert_mentions(text_at(query(agent, "SELECT Id FROM Account", ""), "/message"),
                    "4000; Error parsing query");
    assert_json(query(agent_start(books(nango, "another")), "SELECT * FROM Account", ""),
                "{'reason':'vendor_error','result':{'status':400,'fault':{'code':'server_error'}}}");
}

static const char *entry(const char *reference, const char *credit) {
    return tool_op(
        "quickbooks_journal_entry",
        format("{'reference':'%s','date':'2027-01-31','lines':[{'postingType':'Debit','accountId':'7','"
               "amount':10.10},"
               "{'postingType':'Credit','accountId':'35','amount':%s,'entityType':'Vendor','entityId':'3'}]}",
               reference, credit));
}

static void resolve(const Stack *stack, const Json *line, const char *how) {
    assert_json(line, "{'status':'failed','reason':'outcome_unknown'}");
    assert_exit(capgate(stack, "ops", "resolve", text_at(line, "/runId"), text_at(line, "/id"), how), 0);
}

Test(shipped, another_specialist_neither_repeats_a_write_nor_reads_its_result) {
    const char *nango = mock_start("nango", NANGO_KEY, NO_FLAGS);
    Stack *stack = books(nango, "acme-books");
    Json *first = agent_op(agent_start(stack), entry("A", "10.10"));
    assert_json(first, "{'status':'ok'}");
    assert_exit(capgate(stack, "apply", stack->config, "--specialist", "other"), 0);
    Agent *other = agent_enrol(stack, "other");
    agent_claim(other, NULL);
    Json *line = agent_op(other, entry("A", "10.10"));
    assert_json(line, "{'status':'denied','reason':'idempotency_conflict'}");
    cr_assert(!json_get(line, "result") && !mentions(shown(line), text_at(first, "/runId")));
    cr_assert_eq(requests_seen(nango), 1);
    assert_json(agent_op(other, entry("B", "10.10")), "{'status':'ok'}");
}

Test(shipped, a_journal_entry_is_posted_once_whatever_is_retried) {
    const char *nango = mock_start("nango", NANGO_KEY, NO_FLAGS);
    Stack *stack = books(nango, "acme-books");
    Agent *agent = agent_start(stack), *later = agent_start(stack);
    assert_json(agent_op(agent, entry("A", "9")),
                "{'reason':'vendor_error','result':{'fault':{'code':'2300'}}}");
    Json *first = agent_op(agent, entry("A", "10.10"));
    assert_json(first, "{'status':'ok','result':{'body':{'id':'200','reference':'A'}}}");
    cr_assert_str_eq(
        text_at(last_request(nango), "/body"),
        quoted("{'DocNumber':'A','TxnDate':'2027-01-31','Line':[{'DetailType':'JournalEntryLineDetail','"
               "Amount':10.10,"
               "'JournalEntryLineDetail':{'PostingType':'Debit','AccountRef':{'value':'7'}}},{'DetailType':'"
               "JournalEntryLineDetail',"
               "'Amount':10.10,'JournalEntryLineDetail':{'PostingType':'Credit','AccountRef':{'value':'35'},"
               "'Entity':{'Type':'Vendor','EntityRef':{'value':'3'}}}}]}"));
    assert_json(agent_op(later, entry("A", "10.10")),
                "{'status':'ok','result':{'body':{'id':'200'},'replayOf':{'opId':'%s'}}}",
                text_at(first, "/id"));
    assert_json(agent_op(later, entry("A", "11")), "{'status':'denied','reason':'idempotency_conflict'}");
    stack_sql(stack,
              format("update ops set status = 'failed', reason = 'revoked' where org = '%s' and id = '%s'",
                     stack->org, text_at(first, "/id")));
    assert_json(agent_op(later, entry("A", "10.10")), "{'status':'ok','result':{'body':null,'replayOf':{}}}");
    cr_assert_eq(requests_seen(nango), 2);

    agent_send(agent, "race", entry("B", "10.10"));
    agent_send(later, "race", entry("B", "10.10"));
    assert_json(agent_await(agent, "race"), "{'result':{'body':{'id':'201'}}}");
    assert_json(agent_await(later, "race"), "{'result':{'body':{'id':'201'}}}");
    cr_assert_eq(requests_seen(nango), 3);

    mock_script(nango, TEXTS("lose-reply", "lose-request", "empty-500"));
    Json *posted = agent_op(agent, entry("C", "10.10")), *lost = agent_op(agent, entry("D", "10.10")),
         *misjudged = agent_op(agent, entry("E", "10.10"));
    assert_json(agent_op(later, entry("C", "10.10")),
                "{'status':'denied','reason':'idempotency_unresolved'}");
    resolve(stack, posted, "--happened");
    resolve(stack, lost, "--did-not-happen");
    resolve(stack, misjudged, "--did-not-happen");
    assert_json(agent_op(later, entry("C", "10.10")), "{'status':'ok','result':{'replayOf':{'opId':'%s'}}}",
                text_at(posted, "/id"));
    cr_assert_eq(requests_seen(nango), 6);
    assert_json(agent_op(later, entry("D", "10.10")), "{'status':'ok','result':{'body':{'id':'204'}}}");
    /* The person was wrong about this one, and the same requestid saves them. */
    assert_json(agent_op(later, entry("E", "10.10")), "{'status':'ok','result':{'body':{'id':'203'}}}");
    assert_json(query(later, "SELECT count(*) FROM JournalEntry", ""),
                "{'result':{'body':{'totalCount':5}}}");
    stack_await_event(stack,
                      "{'type':'tool.finished','auditKeys':{'reference':['D'],'journalEntry':['204']}}");
}

Test(shipped, a_write_gets_a_new_id_after_a_refusal_and_keeps_it_after_an_unknown_outcome) {
    const char *nango = mock_start("nango", NANGO_KEY, NO_FLAGS);
    Stack *stack = books(nango, "acme-books");
    Agent *agent = agent_start(stack);
    mock_script(nango, TEXTS("closed-period", "closed-period", "lose-reply"));
    for (int i = 0; i < 2; i++)
        assert_json(agent_op(agent, entry("A", "10.10")),
                    "{'reason':'vendor_error','result':{'fault':{'code':'6210'}}}");
    resolve(stack, agent_op(agent, entry("A", "10.10")), "--did-not-happen");
    assert_json(agent_op(agent_start(stack), entry("A", "10.10")),
                "{'status':'ok','result':{'body':{'id':'200'}}}");
    Json *sent = mock_requests(nango);
    cr_assert_str_neq(text_at(sent, "/0/target"), text_at(sent, "/1/target"));
    cr_assert_str_neq(text_at(sent, "/1/target"), text_at(sent, "/2/target"));
    cr_assert_str_eq(text_at(sent, "/2/target"), text_at(sent, "/3/target"));
    assert_json(query(agent, "SELECT count(*) FROM JournalEntry", ""),
                "{'result':{'body':{'totalCount':1}}}");
}

Test(shipped, jumio_lookup_uses_the_region_reuses_its_token_and_masks_identity) {
    Stack *stack = stack_clocked((Texts){0});
    const char *jumio = mock_start("jumio", "client:jumio-secret", NO_FLAGS), *tokens = "{'method':'POST'}";
    write_file(stack->config, format("orgs/%s.json", stack->org), quoted("{'vars':{'region':'emea-1'}}"));
    apply_tools(stack, shipped_tool("jumio_lookup", "https://", format("%s/", jumio)));
    stack_set_secret(stack, "jumio", "client:jumio-secret");
    Agent *agent = agent_start(stack);
    mock_script(jumio, TEXTS("old-token"));
    assert_json(call(agent, "jumio_lookup", "{" JUMIO_IDS ",'view':'status'}"),
                "{'status':'ok','result':{'body':{'status':'PROCESSED'}}}");
    assert_mentions(text_at(last_request(jumio), "/target"), "/status");
    clock_advance(10 * MINUTE_MS); /* the old token's life */
    size_t before = requests_seen(jumio), fetched = count_matches(mock_requests(jumio), "%s", tokens);

    Json *details = call(agent, "jumio_lookup", "{" JUMIO_IDS "}");
    assert_json(
        details,
        "{'result':{'body':{'status':'PROCESSED','decision':{'type':'REJECTED'},"
        "'capabilities':{'extraction':[{'data':{'firstName':'[redacted]','dateOfBirth':'[redacted]'}}]}}}}");
    cr_assert_not(mentions(shown(details), "PERSONAL"), "%s", shown(details));
    cr_assert_eq(requests_seen(jumio), before + 2, "the token's own end was not heeded");

    mock_script(jumio, TEXTS("throttle"));
    assert_json(call(agent_start(stack), "jumio_lookup", "{" JUMIO_IDS "}"), "{'status':'ok'}");
    assert_json(call(agent, "jumio_lookup",
                     "{'accountId':'11111111-1111-4111-8111-111111111111','workflowExecutionId':'11111111-"
                     "1111-4111-8111-111111111111'}"),
                "{'reason':'vendor_error','result':{'status':404}}");
    assert_json(call(agent, "jumio_lookup", "{'accountId':'x','workflowExecutionId':'y'}"),
                "{'reason':'invalid_request'}");
    cr_assert_eq(count_matches(mock_requests(jumio), "%s", tokens), fetched + 1);
}
