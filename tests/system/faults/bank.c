#include "tests/system/faults/bank.h"

#include "lib/net/server.h"
#include "tests/support/vendors.h"

#define POLICY \
    "{'rules':[{'id':'all','effect':'allow','when':{'op':['artifact_read','artifact_write','exec_argv'," \
    "'tool_call']}},{'id':'never','effect':'deny','when':{'tool':['pay_barred','transfer_barred']}}," \
    "{'id':'asked','effect':'require_approval','when':{'tool':['transfer_asked']}}," \
    "{'id':'large','effect':'require_approval','when':{'tool':['pay_large']},'approval':{'count':2}}]}"

static void take_payment(Bank *bank, Arena *arena, const Json *order) {
    STATEMENT(find_decision, "SELECT FROM ops WHERE org = 'demo' AND run_id = $1"
                             " AND id IN ($2, $2 || '-again') AND attempt > 0"
                             " AND (decision = 'allow' OR approved)");
    /* Whoever orders a transfer knows neither its run nor its id. */
    STATEMENT(find_by_request, "SELECT FROM ops WHERE org = 'demo' AND tool LIKE 'transfer%' AND attempt > 0"
                               " AND position(convert_to(to_json($1::text)::text, 'UTF8') IN request) > 0"
                               " AND (decision = 'allow' OR approved)");
    const char *run_id = json_get_text(order, "run"), *reference = text_at(order, "/reference");
    Bytes key = bytes_of(run_id ? format("%s/%s", run_id, reference) : reference);
    Payment *payment = map_get(bank->payments, key);
    if (!payment)
        map_put(bank->payments, key, payment = NEW(test_arena(), Payment));
    payment->arrivals++;
    Rows rows;
    Result asked = run_id ? db_query(bank->db, arena, NULL, &find_decision, PARAMS(run_id, reference), &rows)
                          : db_query(bank->db, arena, NULL, &find_by_request, PARAMS(reference), &rows);
    if (succeeded(asked)) {
        payment->undecided |= rows.count == 0;
        bank->looked_up++;
    }
    bank->held++;
    while (bank->holding)
        task_sleep(test_loop(), 10);
    bank->held--;
}

static void serve(HttpRequest *request, void *context) {
    Bank *bank = context;
    Bytes body;
    Json *order = NULL, *reply = json_new_object(request->arena);
    if (failed(http_read_body(request, MIB, &body)))
        return;
    if (succeeded(json_parse(request->arena, body, &order)))
        take_payment(bank, request->arena, order);
    task_sleep(test_loop(), (int64_t)random_below(&bank->random, 150));
    for (size_t i = 0; i < request->headers.count; i++)
        json_set_text(reply, request->headers.items[i].name, request->headers.items[i].value);
    http_reply(request, 200, "application/json", json_compact(request->arena, reply));
}

static void write_tool(const Stack *stack, const char *name, const char *more) {
    Json *tool = tool_at(name, format("http://127.0.0.1:%d/%s", VENDOR_LINK_PORT, name),
                         format("{'timeoutMs':4000,'auth':{'type':'bearer','secret':'bank'}%s}", more));
    write_file(stack->config, format("tools/%s.json", name), shown(tool));
}

Bank *bank_start(Cluster *cluster, uint64_t seed) {
    Bank *bank = NEW(test_arena(), Bank);
    *bank = (Bank){.payments = map_new_in(test_arena()), .random = {seed}};
    assert_ok(db_open(test_loop(), &(DbOptions){.url = databases_url(cluster), .connections = 4}, &bank->db));
    HttpServer *server = NULL;
    HttpServerOptions options = {format("127.0.0.1:%d", VENDOR_PORT), .plain = true, .handler = serve,
                                 .context = bank};
    assert_ok(http_server_start(test_loop(), &options, &server));

    const char *pays = ",'effect':'write','request':{'method':'POST','body':'{input}'},"
                       "'input':{'type':'object','required':['run','reference'],"
                       "'properties':{'run':{'type':'string'},'reference':{'type':'string'}}}";
    Stack *stack = cluster->stack;
    write_tool(stack, "balance", "");
    write_tool(stack, "pay", pays);
    write_tool(stack, "pay_large", pays);
    write_tool(stack, "pay_barred", pays);
    write_tool(stack, "pay_keyed", format("%s,'idempotencyKey':'{run}/{reference}'", pays));
    const char *transfers = ",'effect':'write','request':{'method':'POST','body':'{input}'},'input':{'type':"
                            "'object','required':['reference'],'properties':{'reference':{'type':'string'}}}";
    write_tool(stack, "transfer", transfers);
    write_tool(stack, "transfer_asked", transfers);
    write_tool(stack, "transfer_barred", transfers);
    stack_apply(stack,
                "{'allowedOps':['artifact_read','artifact_write','exec_argv','session_step','tool_call'],"
                "'allowedExecutables':['/usr/bin/tee','/usr/bin/cp','/usr/bin/sleep','/usr/bin/mawk'],"
                "'allowedTools':['balance','pay','pay_large','pay_barred','pay_keyed',"
                "'transfer','transfer_asked','transfer_barred']}",
                POLICY);
    stack_set_secret(stack, "bank", CANARY);
    return bank;
}
