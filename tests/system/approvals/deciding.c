#include "tests/support/approvals.h"

static Stack *stack;
static Receiver *vendor;

static Agent *start(const char *manifest, const char *rules) {
    stack = stack_empty_org();
    vendor = receiver_start();
    apply_with_tools(stack, vendor, manifest, rules);
    return agent_start(stack);
}

Test(deciding, the_sample_policy_does_what_it_says) {
    Agent *agent =
        start(NULL, WORK_RULE
              ",{'id':'crm','effect':'allow','when':{'tool':['crm_lookup','crm_refund']},'addLabels':['"
              "sensitive']},"
              "{'id':'no-leaks','description':'A person clears every way out.','effect':'require_approval',"
              "'when':{'runLabels':['sensitive'],'egress':true},'unless':{'tool':['crm_lookup']}},"
              "{'id':'large-refunds','effect':'require_approval','when':{'tool':['crm_refund'],'input':{'/"
              "amount':{'gt':10000}}},"
              "'approval':{'roles':['expert'],'count':2}}");
    agent_claim(agent, "'onBehalfOf':'Client'");
    assert_json(agent_op(agent, refund_op(10000)), "{'status':'ok','ruleId':'crm'}");
    assert_json(agent_op(agent, "{'op':'tool_call','args':{'tool':'crm_lookup'}}"), "{'status':'ok'}");
    const char *small = ask_approval(agent, "small", refund_op(5)),
               *large = ask_approval(agent, "large", refund_op(10001));

    Person *ops = person_new(stack, "ops", TEXTS("ops")),
           *first = person_new(stack, "first", TEXTS("expert"));
    assert_json(
        person_call(first, "GET", format("/v1/approvals/%s", small), NULL),
        "{'description':'A person clears every way out.','onBehalfOf':'Client','runLabels':['sensitive'],"
        "'request':{'args':{'input':{'amount':5}}},'call':{'method':'POST','url':'%s/refunds'}}",
        vendor->url);
    assert_json(cast_vote(person_new(stack, "client", TEXTS("admin")), small, "approve", NULL),
                "{'problem':'self_approval'}");
    assert_json(cast_vote(person_new(stack, "auditor", TEXTS("auditor")), small, "approve", NULL),
                "{'problem':'forbidden'}");
    assert_json(cast_vote(ops, small, "approve", "{'comment':'Fine.'}"), "{'state':'approved'}");
    assert_json(agent_await(agent, "small"), "{'status':'ok','approvalComment':'Fine.'}");

    assert_json(cast_vote(ops, large, "approve", NULL), "{'state':'pending','approversNeeded':2}");
    assert_json(cast_vote(first, large, "approve", NULL), "{'state':'pending','approversNeeded':1}");
    assert_json(cast_vote(person_new(stack, "first", TEXTS("expert")), large, "approve", NULL),
                "{'problem':'already_decided'}");
    assert_exit(capgate(stack, "revoke", "token", first->token_id), 0);
    assert_json(cast_vote(person_new(stack, "second", TEXTS("expert")), large, "approve", NULL),
                "{'state':'pending','approversNeeded':1}");
    cr_assert_eq(json_count(vendor->requests), 3);
    assert_json(cast_vote(person_new(stack, "third", TEXTS("expert")), large, "approve", NULL),
                "{'state':'approved'}");
    assert_json(agent_await(agent, "large"), "{'status':'ok'}");
    assert_json(json_at(vendor->requests, 3), "{'body':{'amount':10001}}");
    stack_await_event(stack,
                      "{'type':'approval.approved','opId':'large','actor':{'name':'third','role':'expert'},"
                      "'approvers':[{'name':'ops'},{'name':'second'},{'name':'third'}]}");
}

typedef struct {
    Person *person;
    const char *id, *decision;
    Json *reply;
} Racer;

static void race(void *context) {
    Racer *racer = context;
    racer->reply = cast_vote(racer->person, racer->id, racer->decision, NULL);
}

Test(deciding, of_two_decisions_at_once_one_stands_and_the_other_caller_is_told_which) {
    Agent *agent = start(NULL, REFUND_RULE(""));
    Person *one = person_new(stack, "one", TEXTS("expert")),
           *other = person_new(stack, "other", TEXTS("ops"));
    size_t approved = 0;
    for (int round = 0; round < 8; round++) {
        const char *op_id = format("op%d", round), *id = ask_approval(agent, op_id, refund_op(round));
        Racer racers[] = {{one, id, round % 4 == 1 ? "deny" : "approve"},
                          {other, id, round % 4 == 3 ? "deny" : "approve"}};
        TaskGroup group = {0};
        task_group_spawn(test_loop(), &group, race, &racers[0]);
        task_group_spawn(test_loop(), &group, race, &racers[1]);
        task_group_wait(test_loop(), &group);
        size_t winner = json_get(racers[0].reply, "problem") != NULL;
        const char *state = text_at(racers[winner].reply, "/state");
        assert_json(racers[!winner].reply, "{'problem':'already_decided'}");
        assert_mentions(text_at(racers[!winner].reply, "/detail"),
                        format("%s by %s", state, winner ? "other" : "one"));
        approved += text_equal(state, "approved");
        assert_json(agent_await(agent, op_id), "{'status':'%s'}",
                    text_equal(state, "approved") ? "ok" : "denied");
    }
    cr_assert_eq(json_count(vendor->requests), approved);
}

Test(deciding, waiting_uses_none_of_an_ops_timeout_and_expiry_is_not_denial) {
    Agent *agent =
        start(NULL, "{'id':'programs','effect':'require_approval','when':{'op':'exec_argv'}}," REFUND_RULE(
                        "'expiresAfterMs':5500"));
    const char *slow =
        ask_approval(agent, "slow", "{'op':'exec_argv','args':{'argv':['/usr/bin/true'],'timeoutMs':5000}}");
    const char *left = ask_approval(agent, "left", refund_op(1));
    assert_json(agent_call(agent, "GET", "/ops/slow?waitMs=300", NULL), "{'status':'awaiting_approval'}");
    assert_json(agent_await(agent, "left"),
                "{'status':'failed','reason':'approval_expired','eventType':'approval.expired'}");
    Ran late = capgate(stack, "approvals", "approve", left, slow, "--json");
    assert_exit(late, 1);
    assert_mentions(late.err, "approval_expired");
    assert_json(agent_await(agent, "slow"), "{'status':'ok','result':{'exitCode':0}}");
    stack_await_event(stack, "{'type':'approval.expired','opId':'left'}");
    cr_assert_eq(json_count(vendor->requests), 0);
}

Test(deciding, of_two_pending_only_the_approved_one_happens) {
    Agent *agent = start(NULL, REFUND_RULE("'roles':['expert']"));
    const char *first = ask_approval(agent, "first", refund_op(1)),
               *second = ask_approval(agent, "second", refund_op(2));
    Person *ops = person_new(stack, "ops", TEXTS("ops"));
    assert_json(cast_vote(ops, first, "deny", NULL), "{'problem':'forbidden'}");
    Json *hidden = person_call(ops, "GET", format("/v1/approvals/%s", first), NULL);
    cr_assert(json_get(hidden, "id") && !mentions(shown(hidden), "amount"));
    assert_exit(capgate(stack, "approvals", "approve", second), 0);
    assert_json(agent_await(agent, "second"), "{'status':'ok'}");
    assert_exit(capgate(stack, "approvals", "deny", first, "--comment", "Wrong customer."), 0);
    Json *denied = agent_await(agent, "first");
    assert_json(denied, "{'status':'denied','reason':'approval_denied'}");
    assert_mentions(text_at(denied, "/message"), "Wrong customer.");
    assert_json(vendor->requests, "[{'body':{'amount':2}}]");
    assert_json(agent_call(agent, "GET", "", NULL), "{'state':'active'}");
    cr_assert(!mentions(shown(stack_events(stack, agent->run)), "Wrong customer"));
}

Test(deciding, an_approved_op_runs_on_what_the_approver_saw) {
    Agent *agent = start(NULL, "{'id':'programs','effect':'require_approval','when':{'op':'exec_argv'}}");
    const char *op = "{'op':'exec_argv','args':{'argv':['/usr/bin/cat','input/plan']}}";
    agent_upload(agent, "input/plan", "", "harmless");
    const char *id = ask_approval(agent, "show", op);
    agent_upload(agent, "input/plan", "", "swapped");
    assert_json(agent_send(agent, "show", "{'op':'exec_argv','args':{'argv':['/usr/bin/true']}}"),
                "{'reason':'op_id_conflict'}");

    Person *expert = person_new(stack, "expert", TEXTS("expert"));
    Json *seen = person_call(expert, "GET", format("/v1/approvals/%s", id), NULL);
    assert_json(seen, "{'request':%s,'files':[{'path':'input/plan','contentHash':'%s'}]}", op,
                hash_text(hash_of(BYTES("harmless"))).text);
    cr_assert_str_eq(person_runs(expert, "artifacts", "get", text_at(seen, "/files/0/artifactId")).out,
                     "harmless");
    assert_json(
        cast_vote(expert, id, "approve", format("{'requestHash':'%s'}", text_at(seen, "/workspaceHash"))),
        "{'problem':'hash_mismatch'}");
    assert_json(
        cast_vote(expert, id, "approve", format("{'requestHash':'%s'}", text_at(seen, "/requestHash"))),
        "{'state':'approved'}");
    assert_json(agent_await(agent, "show"), "{'result':{'stdout':'harmless'}}");
    cr_assert_str_neq(ask_approval(agent, "again", op), id);
}

Test(deciding, a_rule_is_cleared_only_where_it_allows_that_and_for_one_run) {
    Agent *agent = start(
        NULL,
        REFUND_RULE(
            "'clearable':true") ",{'id':'lookups','effect':'require_approval','when':{'tool':'crm_lookup'}}");
    const char *lookup = ask_approval(agent, "lookup", "{'op':'tool_call','args':{'tool':'crm_lookup'}}");
    assert_mentions(capgate(stack, "approvals", "approve", lookup, "--clear").err, "cannot be cleared");
    assert_exit(capgate(stack, "approvals", "deny", lookup), 0);
    assert_exit(capgate(stack, "approvals", "approve", ask_approval(agent, "first", refund_op(1)), "--clear"),
                0);
    assert_json(agent_await(agent, "first"), "{'status':'ok'}");
    assert_json(agent_op(agent, refund_op(2)), "{'status':'ok'}");
    stack_await_event(stack, "{'type':'approval.approved','clearedRules':['refunds']}");
    stack_await_event(stack, "{'type':'capability.granted','clearedBy':['refunds']}");
    agent_claim(agent, format("'fromRun':'%s'", agent->run));
    ask_approval(agent, "later", refund_op(3));
}

Test(deciding, a_newer_deny_a_cancel_and_a_revocation_each_stop_what_waits) {
    Agent *agent = start(NULL, REFUND_RULE(""));
    const char *cancelled = ask_approval(agent, "cancelled", refund_op(1)),
               *outrun = ask_approval(agent, "outrun", refund_op(2));
    const char *revoked = ask_approval(agent, "revoked", refund_op(3));
    Person *expert = person_new(stack, "expert", TEXTS("expert"));
    agent_call(agent, "POST", "/ops/cancelled/cancel", NULL);
    assert_json(cast_vote(expert, cancelled, "approve", NULL), "{'problem':'approval_voided'}");

    apply_with_tools(stack, vendor, NULL, "{'id':'frozen','effect':'deny','when':{'toolEffect':'write'}}");
    cast_vote(expert, outrun, "approve", NULL);
    assert_json(agent_await(agent, "outrun"),
                "{'status':'denied','reason':'policy_denied','ruleId':'frozen'}");

    assert_exit(
        capgate(stack, "revoke", "manifest", text_at(agent_call(agent, "GET", "", NULL), "/manifestHash")),
        0);
    assert_json(cast_vote(expert, revoked, "approve", NULL), "{'problem':'approval_voided'}");
    stack_await_event(stack, "{'type':'approval.voided','opId':'revoked'}");
    assert_json(capgate(stack, "approvals", "list", "--state", "voided").lines,
                "[{'reason':'revoked'},{'reason':'cancelled'}]");
    cr_assert_eq(json_count(vendor->requests), 0);
}

Test(deciding, an_entry_outlives_its_runner_and_warns_when_the_manifest_ends_first) {
    start(format("'expiresAt':'%s'", time_text(wall_ms() + HOUR_MS).text), REFUND_RULE(""));
    Ran night = capgate_with_input(stack, quoted("%s\n", refund_op(7)), "run", "--detach");
    assert_exit(night, 0);
    assert_mentions(text_at(night.lines, "/0/warning"), "manifest ends first");
    assert_mentions(night.err, "manifest ends first");
    Json *entry = json_at(capgate(stack, "approvals", "list").lines, 0);
    assert_mentions(text_at(entry, "/warning"), "manifest ends first");
    const char *path = format("/v1/runs/%s/ops/%s", text_at(entry, "/runId"), text_at(entry, "/opId"));
    assert_mentions(shown(person_call(person_new(stack, "reader", TEXTS("expert")), "GET", path, NULL)),
                    "fails unless it is approved");
    apply_with_tools(stack, vendor, NULL, REFUND_RULE(""));
    cr_assert_null(json_get(agent_send(agent_start(stack), "in-time", refund_op(8)), "warning"));
    assert_exit(capgate(stack, "approvals", "approve", text_at(entry, "/id")), 0);
    Agent *morning = agent_enrol(stack, NULL);
    morning->run = text_at(entry, "/runId");
    assert_json(agent_call(morning, "POST", "/resume", NULL), "{'detached':false}");
    assert_json(agent_await(morning, text_at(entry, "/opId")), "{'status':'ok'}");
    assert_json(vendor->requests, "[{'body':{'amount':7}}]");
}

typedef struct {
    Person *person;
    const char *path;
    Json *page;
} Watcher;

static void watch(void *context) {
    Watcher *watcher = context;
    watcher->page = person_call(watcher->person, "GET", watcher->path, NULL);
}

Test(inbox, what_a_list_cannot_show_is_approved_only_by_itself) {
    Agent *agent = start(
        NULL, "{'id':'ask','effect':'require_approval','when':{'op':['artifact_write','artifact_read']}}");
    const char *write = "{'op':'artifact_write','args':{'path':'output/a','content':'";
    agent_upload(agent, "input/secret", "&redactionLevel=sensitive", "s");
    const char *small = ask_approval(agent, "small", format("%s'}}", write)),
               *large = ask_approval(agent, "large", format("%s%20000s'}}", write, "")),
               *sensitive =
                   ask_approval(agent, "read", "{'op':'artifact_read','args':{'path':'input/secret'}}");
    assert_json(capgate(stack, "approvals").lines, "[{'canApproveInBatch':true},{'canApprove':true,'"
                                                   "canApproveInBatch':false},{'canApproveInBatch':false}]");
    Ran together = capgate(stack, "approvals", "approve", small, large, sensitive);
    assert_exit(together, 1);
    assert_mentions(together.err, "approve it by itself");
    assert_json(capgate(stack, "approvals").lines, "[{'id':'%s'},{'id':'%s'}]", large, sensitive);
    assert_exit(capgate(stack, "approvals", "approve", large), 0);
    assert_mentions(capgate(stack, "approvals", "deny", sensitive, large).out,
                    format("%s denied", sensitive));
}

Test(inbox, a_write_that_refers_to_an_artifact_is_approved_only_by_itself) {
    Agent *agent = start(NULL, "{'id':'ask','effect':'require_approval','when':{'op':'artifact_write'}}");
    const char *write = "{'op':'artifact_write','args':{'path':'output/a','%s':'%s'}}";
    const char *artifact = text_at(agent_upload(agent, "input/a", "", "a"), "/id");
    ask_approval(agent, "inline", format(write, "content", artifact));
    ask_approval(agent, "reference", format(write, "contentRef", artifact));
    assert_json(capgate(stack, "approvals").lines,
                "[{'canApproveInBatch':true},{'canApprove':true,'canApproveInBatch':false}]");
}

Test(inbox, thirty_entries_of_two_orgs_are_decided_together_and_recorded_apart) {
    Agent *far = start(NULL, REFUND_RULE(""));
    Agent *near = start(NULL, REFUND_RULE(""));
    Person *expert = person_new(stack, "expert", TEXTS("expert", format("%s:expert", far->stack->org)));
    Watcher watcher = {expert,
                       format("/v1/approvals?waitMs=60000&seen=%s",
                              text_at(person_call(expert, "GET", "/v1/approvals", NULL), "/version"))};
    TaskGroup group = {0};
    task_group_spawn(test_loop(), &group, watch, &watcher);
    task_sleep(test_loop(), 200);
    cr_assert_null(watcher.page);
    Json *votes = json("{'votes':[{'id':'apr_none','decision':'deny'}]}");
    for (int i = 0; i < 30; i++)
        json_append(json_get(votes, "votes"),
                    json("{'id':'%s','decision':'%s'}",
                         ask_approval(i % 2 ? far : near, format("op%d", i), refund_op(i)),
                         i == 4 ? "deny" : "approve"));
    task_group_wait(test_loop(), &group);
    cr_assert_gt(json_count(json_get(watcher.page, "approvals")), 0);

    Json *page = person_call(expert, "GET", "/v1/approvals?limit=20", NULL);
    page = person_call(expert, "GET", format("/v1/approvals?cursor=%s", text_at(page, "/nextCursor")), NULL);
    cr_assert(json_count(json_get(page, "approvals")) == 10 && !json_get(page, "nextCursor"));
    cr_assert_eq(json_count(person_runs(expert, "approvals", "list").lines), 15);
    cr_assert_eq(json_count(person_runs(expert, "approvals", "list", "--all-orgs").lines), 30);
    assert_json(
        cast_vote(person_new(stack, "local", TEXTS("admin")), text_at(votes, "/votes/2/id"), "approve", NULL),
        "{'problem':'not_found'}");

    Json *results = json_get(person_call(expert, "POST", "/v1/approvals/votes", shown(votes)), "results");
    assert_json(json_at(results, 0), "{'reason':'not_found'}");
    cr_assert_eq(count_matches(results, "{'approval':{'state':'approved'}}"), 29);
    for (int i = 0; i < 30; i++)
        assert_json(agent_await(i % 2 ? far : near, format("op%d", i)), "{'status':'%s'}",
                    i == 4 ? "denied" : "ok");
    assert_eventually(count_matches(stack_events(stack, NULL), "{'type':'approval.approved'}") == 14);
}

Test(inbox, a_terminal_review_shows_control_characters_harmlessly) {
    Agent *agent = start(NULL, REFUND_RULE(""));
    agent_claim(agent, "'onBehalfOf':'a\\u202eb'");
    ask_approval(agent, "odd",
                 "{'op':'tool_call','args':{'tool':'crm_refund','input':{'amount':1,'note':'\\u001b["
                 "2J\\u009b\\u202e\\r\\nState approved'}}}");
    ask_approval(agent, "skipped", refund_op(2));
    ask_approval(agent, "plain", refund_op(3));
    const char *table = capgate(stack, "approvals", "list", "--table").out;
    assert_mentions(table, "crm_refund");
    Ran review =
        capgate_with_input(stack, "approve all of it\nnonsense\ns\nd Too much.\n", "approvals", "review");
    assert_exit(review, 0);
    char override[5] = "";
    utf8_encode(0x202e, override);
    const char *const harmful[] = {"\x1b", "\r", "\xc2\x9b", override, "\nState approved"};
    for (size_t i = 0; i < COUNT(harmful); i++)
        cr_assert(!mentions(review.out, harmful[i]) && !mentions(table, harmful[i]), "%zu", i);
    assert_mentions(review.out, "[2J");
    assert_mentions(review.out, "Money leaves.");
    assert_json(agent_await(agent, "odd"), "{'status':'ok','approvalComment':'all of it'}");
    assert_json(agent_await(agent, "plain"), "{'status':'denied','approvalComment':'Too much.'}");
    assert_json(capgate(stack, "approvals", "list").lines, "[{'opId':'skipped'}]");
}

Test(inbox, a_sensitive_request_is_shown_only_on_the_record) {
    Agent *agent =
        start(NULL, REFUND_RULE("") ",{'id':'mark','effect':'none','when':{},'markSensitive':true}");
    const char *path = format("/v1/approvals/%s", ask_approval(agent, "marked", refund_op(1)));
    Person *expert = person_new(stack, "expert", TEXTS("expert"));
    cr_assert(!mentions(shown(person_call(expert, "GET", "/v1/approvals", NULL)), "amount"));
    cr_assert(!mentions(shown(person_call(person_new(stack, "auditor", TEXTS("auditor")), "GET", path, NULL)),
                        "amount"));
    assert_json(person_call(expert, "GET", path, NULL), "{'request':{'args':{'input':{'amount':1}}}}");
    stack_await_event(
        stack, "{'type':'capability.viewed','opId':'marked','actor':{'name':'expert','role':'expert'}}");
}
