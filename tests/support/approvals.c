#include "tests/support/approvals.h"

#include <stdlib.h>

static void receive(HttpRequest *request, void *context) {
    Receiver *receiver = context;
    Bytes text;
    Json *body = NULL;
    assert_ok(http_read_body(request, MIB, &text));
    Json *seen = json_append_object(receiver->requests), *headers = json_set_object(seen, "headers");
    json_set_text(seen, "path", request->target);
    json_set_bytes(seen, "text", text);
    json_set_int(seen, "time", wall_ms());
    if (succeeded(json_parse(test_arena(), text, &body)))
        json_set(seen, "body", body);
    for (size_t i = 0; i < request->headers.count; i++)
        json_set_text(headers, request->headers.items[i].name, request->headers.items[i].value);
    if (receiver->on_request)
        receiver->on_request(receiver->context);
    int status = 200;
    if (receiver->answers.count) {
        status = (int)strtol(*receiver->answers.items++, NULL, 10);
        receiver->answers.count--;
    }
    http_reply(request, status, "application/json", BYTES("{\"ok\":true}"));
}

Receiver *receiver_start(void) {
    Receiver *receiver = NEW(test_arena(), Receiver);
    HttpServer *server = NULL;
    receiver->requests = json("[]");
    assert_ok(http_server_start(
        test_loop(),
        &(HttpServerOptions){"127.0.0.1:0", .plain = true, .handler = receive, .context = receiver},
        &server));
    receiver->url = format("http://127.0.0.1:%d", http_server_port(server));
    return receiver;
}

void apply_with_tools(Stack *stack, const Receiver *vendor, const char *manifest, const char *rules) {
    write_file(stack->config, "tools/crm_lookup.json",
               quoted("{'name':'crm_lookup','description':'Find a "
                      "customer.','effect':'read','allowPrivateAddress':true,"
                      "'input':{'type':'object'},'request':{'method':'GET','url':'%s/people'}}",
                      vendor->url));
    write_file(
        stack->config, "tools/crm_refund.json",
        quoted("{'name':'crm_refund','description':'Refund.','effect':'write','allowPrivateAddress':true,"
               "'input':{'type':'object','properties':{'amount':{'type':'number'},'note':{'type':'string'}}},"
               "'request':{'method':'POST','url':'%s/refunds','body':{'amount':'{amount}'}}}",
               vendor->url));
    stack_apply(
        stack,
        format("{'allowedOps':['artifact_read','artifact_write','artifact_list','exec_argv','tool_call'],"
               "'allowedTools':['crm_lookup','crm_refund']%s%s}",
               manifest ? "," : "", manifest ? manifest : ""),
        format("{'rules':[%s]}", rules));
}

const char *refund_op(int amount) {
    return format("{'op':'tool_call','args':{'tool':'crm_refund','input':{'amount':%d}}}", amount);
}

const char *ask_approval(const Agent *agent, const char *id, const char *op) {
    Json *line = agent_send(agent, id, op);
    assert_json(line, "{'status':'awaiting_approval'}");
    /* The inbox is in the order of ids, which is random among those of one millisecond. */
    int64_t asked_by = wall_ms();
    assert_eventually(wall_ms() > asked_by);
    return text_at(line, "/approvalId");
}

Json *cast_vote(Person *person, const char *approval_id, const char *decision, const char *body) {
    return person_call(person, "POST", format("/v1/approvals/%s/%s", approval_id, decision),
                       body ? body : "{}");
}
