/* Receipts, audit keys, and checkpoints sent out by webhook. */
#include "lib/net/server.h"
#include "tests/support/agent.h"
#include "tests/support/visitor.h"

#include <string.h>

/* Stands in for a vendor and for a webhook's receiver. */
static void answer(HttpRequest *request, void *received) {
    Bytes body;
    if (succeeded(http_read_body(request, MIB, &body)))
        *(const char **)received = text_from(test_arena(), body);
    http_reply(request, 200, "application/json", BYTES("{\"payment\":\"PAY-7\"}"));
}

static const char *serve(const char **received) {
    HttpServer *server = NULL;
    HttpServerOptions options = {"127.0.0.1:0", .plain = true, .handler = answer,
                                 .context = (void *)received};
    assert_ok(http_server_start(test_loop(), &options, &server));
    return format("http://127.0.0.1:%d", http_server_port(server));
}

static Ran verify(const Stack *stack, const Json *receipt) {
    const char *folder = scratch_folder();
    return run(build_path("cmd/capgate"), "receipt", "verify",
               write_file(folder, "receipt.json", shown(receipt)), "--trust",
               text_at(stack->context, "/ledgerKeyFile"), "--dir", folder, "--json");
}

static void assert_forged(const Stack *stack, const Json *receipt, const char *parent, const char *name,
                          const Json *value, const char *part) {
    Json *forged = json_clone(test_arena(), receipt);
    json_set(json_find(forged, parent), name, value);
    Ran ran = verify(stack, forged);
    assert_exit(ran, 1);
    assert_mentions(ran.err, part);
}

static Json *entries_without(const Json *receipt, const char *type) {
    const Json *entries = json_get(receipt, "entries");
    Json *kept = json("[]");
    for (size_t i = 0; i < json_count(entries); i++)
        if (!mentions(text_at(json_at(entries, i), "/event"), quoted("'type':'%s'", type)))
            json_append(kept, json_at(entries, i));
    return kept;
}

Test(receipts, prove_a_program_its_confinement_and_its_files_and_no_forgery_passes) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = agent_start(stack);
    const char *input = text_at(agent_upload(agent, "input/a.txt", "", "żółw"), "/contentHash");
    const char *op = text_at(
        agent_op(agent, python_op("import shutil; shutil.copy('input/a.txt', 'output/b.txt')")), "/id");
    Ran made = capgate(stack, "receipt", agent->run, op, "--with-contents");
    assert_exit(made, 0);
    Json *receipt = json_at(made.lines, 0);
    assert_json(
        verify(stack, receipt).lines,
        "[{'verified':true,'summary':{'op':'exec_argv','status':'ok','exitCode':0,'specialist':'default',"
        "'rule':{'id':'all'},'runnerVersion':'1.0.0','evidence':{'observed':{'seccomp':'enforce'}},"
        "'outputs':[{'path':'output/b.txt','contentHash':'%s'}]}}]",
        input);
    assert_json(
        receipt,
        "{'inputs':[{'path':'input/a.txt'}],'contents':{'files':[{'contentBase64':'xbzDs8WCdw=='}]}}");
    assert_mentions(text_at(verify(stack, receipt).lines, "/0/request"), "shutil.copy");

    char *event = text_copy(test_arena(), text_at(receipt, "/entries/0/event"));
    strstr(event, "default")[0] = 'D';
    assert_forged(stack, receipt, "/entries/0", "event", json_new_text(test_arena(), event),
                  "not in the signed ledger");
    assert_forged(stack, receipt, "/summary", "exitCode", json("1"), "summary's exitCode");
    assert_forged(stack, receipt, "/summary", "approvedBy", json("[{'name':'x'}]"), "summary's approvedBy");
    assert_forged(stack, receipt, "/policy/rules/0", "effect", json("'deny'"), "the policy is not");
    assert_forged(stack, receipt, "/manifest", "payload", json("'e30='"), "the manifest is not");
    assert_forged(stack, receipt, "", "tool", json("{}"), "tool definition");
    assert_forged(stack, receipt, "/inputs/0", "path", json("'input/z.txt'"), "list of inputs");
    assert_forged(stack, receipt, "/contents", "requestBase64", json("'e30='"), "the request is not");
    assert_forged(stack, receipt, "/contents", "resultBase64", json("'e30='"), "the result is not");
    assert_forged(stack, receipt, "/contents/files/0", "contentBase64", json("'e30='"), "no input or output");
    assert_forged(stack, receipt, "", "entries", entries_without(receipt, "sandbox.exec.finished"),
                  "outcome has been left out");

    /* A refusal has one too, and contents go only to those who may read them. */
    agent_op(agent, "{'id':'no','op':'exec_argv','args':{'argv':['/usr/bin/id']}}");
    Json *refusal =
        answer_with(visit_get(visitor_as(stack, "ops"), "/v1/runs/%s/ops/no/receipt", agent->run), 200);
    assert_json(verify(stack, refusal).lines,
                "[{'summary':{'status':'denied','reason':'executable_not_allowed'}}]");
    assert_refused(
        visit_get(visitor_as(stack, "ops"), "/v1/runs/%s/ops/no/receipt?contents=true", agent->run),
        "forbidden", "ops");
    agent_upload(agent, "input/ssn.txt", "&redactionLevel=sensitive", "000-00-0000");
    op = text_at(agent_op(agent, python_op("pass")), "/id");
    assert_refused(
        visit_get(visitor_as(stack, "auditor"), "/v1/runs/%s/ops/%s/receipt?contents=true", agent->run, op),
        "forbidden", "sensitive");
}

static const char paying_policy[] = "{'rules':[{'id':'pay','effect':'require_approval','when':{'tool':['pay']"
                                    "},'approval':{'roles':['expert']}}]}";

Test(audit, an_invoice_number_leads_to_who_approved_and_what_ran) {
    const char *received = NULL;
    Stack *stack = stack_org(NULL, NULL);
    write_file(
        stack->config, "tools/pay.json",
        quoted(
            "{'name':'pay','description':'Pay an invoice.','effect':'write','allowPrivateAddress':true,"
            "'input':{'type':'object','properties':{'invoice':{'type':'string'},'amount':{'type':'number'}}},"
            "'request':{'method':'POST','url':'%s/pay'},"
            "'auditKeys':{'invoice':'/input/invoice','payment':'/body/payment'}}",
            serve(&received)));
    stack_apply(stack, "{'allowedOps':['tool_call'],'allowedTools':['pay'],'allowedExecutables':[]}",
                paying_policy);
    Agent *agent = agent_enrol(stack, NULL);
    agent_claim(agent, "'onBehalfOf':'clerk@example.com'");
    Json *waiting = agent_op(
        agent,
        "{'id':'p','op':'tool_call','args':{'tool':'pay','input':{'invoice':'INV 10/42','amount':19.90}}}");
    assert_mentions(capgate(stack, "receipt", agent->run, "p").err, "has not ended");
    answer_with(visit_post(visitor_as(stack, "expert"),
                           format("/v1/approvals/%s/approve", text_at(waiting, "/approvalId")), "{}"),
                200);
    assert_json(agent_await(agent, "p"), "{'status':'ok'}");

    Ran found = capgate(stack, "audit", "find", "INV 10/42", "--json");
    assert_json(found.lines,
                "[{'runId':'%s','opId':'p','tool':'pay','onBehalfOf':'clerk@example.com','status':'ok',"
                "'matchedKey':'invoice','approvedBy':[{'name':'expert@example.com','role':'expert'}],"
                "'request':{'args':{'input':{'amount':19.90}}}}]",
                agent->run);
    assert_mentions(capgate(stack, "audit", "find", "PAY-7", "--audit-key", "payment").out,
                    "by expert@example.com as expert");
    assert_json(capgate(stack, "audit", "find", "PAY-7", "--audit-key", "invoice", "--json").lines, "[]");
    assert_json(capgate(stack, "audit", "find", "INV 10/42", "--org", "demo", "--json").lines, "[]");
    cr_assert(find_match(
        capgate(stack, "audit", "find", "INV 10/42", "--org", "demo", "--all-orgs", "--json").lines,
        "{'org':'%s'}", stack->org));
    assert_json(capgate(stack, "audit", "find", "INV", "--json").lines, "[]");
    assert_json(visit_get(visitor_as(stack_org(NULL, NULL), "auditor"), "/v1/audit?value=PAY-7").json,
                "{'matches':[]}");

    Json *receipt = json_at(capgate(stack, "receipt", agent->run, "p").lines, 0);
    assert_json(receipt, "{'tool':{'name':'pay'},'summary':{'approvedBy':[{'name':'expert@example.com'}]}}");
    cr_assert_not(mentions(shown(receipt), "19.9"));
    assert_exit(verify(stack, receipt), 0);
    assert_forged(stack, receipt, "/tool/request", "url", json("'https://vendor.example/'"),
                  "tool definition");
    assert_forged(stack, receipt, "", "entries", entries_without(receipt, "approval.approved"),
                  "approval has been left out");
}

Test(receipts, tell_a_cleared_op_and_a_denied_one_from_an_approved_one) {
    Stack *stack =
        stack_org(NULL, "{'rules':[{'id':'ask','effect':'require_approval','when':{'op':['artifact_list']},"
                        "'approval':{'clearable':true}}]}");
    Agent *agent = agent_start(stack);
    Visitor *expert = visitor_as(stack, "expert");
    const char *votes[][3] = {{"refused", "deny", "{}"}, {"seen", "approve", "{'clear':true}"}};
    for (size_t i = 0; i < COUNT(votes); i++) {
        Json *waiting = agent_op(agent, format("{'id':'%s','op':'artifact_list','args':{}}", votes[i][0]));
        answer_with(visit_post(expert,
                               format("/v1/approvals/%s/%s", text_at(waiting, "/approvalId"), votes[i][1]),
                               "%s", votes[i][2]),
                    200);
        agent_await(agent, votes[i][0]);
    }
    assert_json(agent_op(agent, "{'id':'unseen','op':'artifact_list','args':{}}"), "{'status':'ok'}");

    assert_json(capgate(stack, "receipt", agent->run, "refused").lines,
                "[{'summary':{'status':'denied','reason':'approval_denied','deniedBy':{'name':'expert@"
                "example.com'}}}]");
    Json *receipt = json_at(capgate(stack, "receipt", agent->run, "unseen").lines, 0);
    assert_json(receipt,
                "{'summary':{'clearedWith':[{'opId':'seen','approvers':[{'name':'expert@example.com'}]}]}}");
    cr_assert_null(json_find(receipt, "/summary/approvedBy"));
    assert_forged(stack, receipt, "", "entries", entries_without(receipt, "approval.approved"),
                  "clearance has been left out");
}

Test(checkpoints, are_sent_by_webhook_and_the_ledger_is_held_to_them) {
    const char *received = NULL;
    Stack *stack = stack_org(NULL, NULL);
    assert_exit(capgate(stack, "webhook", "set", "witness", "--url", serve(&received), "--type",
                        "ledger.checkpoint", "--allow-private-address"),
                0);
    assert_eventually(received);
    const char *kept = write_file(scratch_folder(), "kept.json", received);
    assert_json(capgate(stack, "ledger", "verify", "--checkpoint", kept, "--json").lines,
                "[{'keptCheckpoints':1}]");
}
