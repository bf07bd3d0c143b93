#include "tests/system/faults/load.h"

#include "tests/support/vendors.h"
#include "tests/system/faults/callers.h"

#define PATIENCE_MS (3 * MINUTE_MS)
enum { CLIENTS = 6, OPS_PER_RUN = 10 };

typedef struct {
    Load *load;
    Agent *agent;
    Random random;
    SentRun *run;
    Hash input;
} Client;

bool op_ended_as(const SentOp *op, const char *status_or_reason) {
    return line_says(op->line, status_or_reason);
}

static bool accepted(const Client *client, const char *what, const Json *reply) {
    if (json_get(reply, "problem"))
        PUSH(test_arena(), &client->load->complaints,
             format("%s in %s: %s", what, client->run->id, shown(reply)));
    return !json_get(reply, "problem");
}

/* A vote whose reply was lost is sent again, and is then told that it has been counted. */
static bool vote(const Client *client, size_t approver, const SentOp *op, const char *decision) {
    Json *reply = person_call(client->load->approvers[approver], "POST",
                              format("/v1/approvals/%s/%s", op->approval, decision), "{}");
    return text_equal(json_get_text(reply, "problem"), "already_decided") ||
           accepted(client, "a vote", reply);
}

static bool decide(Client *client, SentOp *op) {
    task_sleep(test_loop(), (int64_t)random_below(&client->random, 300));
    op->approvals += vote(client, 0, op, "approve");
    if (op->refusal)
        op->denials += vote(client, 1, op, "deny");
    else
        op->approvals += vote(client, 1, op, "approve");
    return op->approvals + op->denials == 2;
}

static void carry_through(Client *client, SentOp *op, const char *request) {
    const Agent *agent = client->agent;
    const char *path = format("/ops?id=%s&waitMs=%d", op->id, random_below(&client->random, 4) ? 10000 : 0);
    Json *line = agent_call(agent, "POST", path, quoted("%s", request));
    if (!accepted(client, op->id, line))
        return;
    PUSH(test_arena(), &client->load->ops, op);
    for (int64_t give_up = monotonic_ms() + PATIENCE_MS; monotonic_ms() < give_up;) {
        const char *status = text_at(line, "/status");
        if (!texts_contain(TEXTS("awaiting_approval", "queued", "running"), status)) {
            op->line = line;
            return;
        }
        if (text_equal(status, "awaiting_approval") && !op->approval) {
            op->approval = text_at(line, "/approvalId");
            if (!decide(client, op))
                return;
        }
        /* Fetching it and sending it again must come to the same. */
        line =
            random_below(&client->random, 2)
                ? agent_call(agent, "GET", format("/ops/%s?waitMs=10000", op->id), NULL)
                : agent_call(agent, "POST", format("/ops?id=%s&waitMs=10000", op->id), quoted("%s", request));
        if (!accepted(client, op->id, line))
            return;
    }
}

static void execute(Client *client, SentOp *op, const char *argv) {
    carry_through(client, op, format("{'op':'exec_argv','args':{'argv':[%s],'stdin':'%s '}}", argv, op->id));
    client->load->programs_run += op_ended_as(op, "ok");
}

static void append(Client *client, SentOp *op) {
    const char *longer = format("%s%s ", client->run->journal, op->id);
    op->output = hash_of(bytes_of(longer));
    execute(client, op, "'/usr/bin/tee','-a','output/journal'");
    if (op_ended_as(op, "ok"))
        client->run->journal = longer;
}

static void copy_input(Client *client, SentOp *op) {
    op->output = client->input;
    execute(client, op, format("'/usr/bin/cp','input/data','output/%s'", op->id));
}

static void linger(Client *client, SentOp *op) {
    execute(client, op, "'/usr/bin/sleep','0.4'");
}

static void take_step(Client *client, SentOp *op, const char *name, const char *arguments) {
    op->is_step = true;
    carry_through(client, op, format("{'op':'%s','args':{'sessionId':'work',%s}}", name, arguments));
    client->load->programs_run += op_ended_as(op, "ok");
}

/* It adds its id to a list that only the session has and to a file of its own, and prints the list. */
static void step(Client *client, SentOp *op) {
    op->output = hash_of(bytes_of(format("%s\n", op->id)));
    take_step(client, op, "exec_argv",
              format("'argv':['/usr/bin/mawk','-v','list=/tmp/steps','-v','own=output/%s','{ print >> list; "
                     "close(list);"
                     " print >> own; while ((getline < list) > 0) print }'],'stdin':'%s'",
                     op->id, op->id));
}

/* Nobody stops it: it must go with its session, however that ends. */
static void leave_running(Client *client, SentOp *op) {
    take_step(client, op, "exec_argv", "'argv':['/usr/bin/sleep','600'],'background':true");
}

static void write_note(Client *client, SentOp *op) {
    const char *note = format("%s of %s", op->id, op->run);
    op->output = hash_of(bytes_of(note));
    carry_through(client, op,
                  format("{'op':'artifact_write','args':{'path':'output/%s','content':'%s'}}", op->id, note));
}

static void read_balance(Client *client, SentOp *op) {
    carry_through(client, op, tool_op("balance", "{}"));
}

static void pay_with(Client *client, SentOp *op, const char *tool, const char *reference) {
    op->payment = format("%s/%s", op->run, reference);
    carry_through(client, op, tool_op(tool, format("{'run':'%s','reference':'%s'}", op->run, reference)));
    client->load->payments_made += op_ended_as(op, "ok");
}

static void pay(Client *client, SentOp *op) {
    pay_with(client, op, "pay", op->id);
}

static void pay_twice_with_one_key(Client *client, SentOp *op) {
    SentOp *again = NEW(test_arena(), SentOp);
    *again = (SentOp){op->run, format("%s-again", op->id)};
    pay_with(client, op, "pay_keyed", op->id);
    pay_with(client, again, "pay_keyed", op->id);
}

static void pay_if_approved(Client *client, SentOp *op) {
    op->refusal = random_below(&client->random, 3) ? NULL : "approval_denied";
    pay_with(client, op, "pay_large", op->id);
}

static void pay_against_policy(Client *client, SentOp *op) {
    op->refusal = "policy_denied";
    pay_with(client, op, "pay_barred", op->id);
}

static void (*const deeds[])(Client *client, SentOp *op) = {append,
                                                            append,
                                                            append,
                                                            copy_input,
                                                            linger,
                                                            step,
                                                            step,
                                                            step,
                                                            leave_running,
                                                            write_note,
                                                            read_balance,
                                                            pay,
                                                            pay,
                                                            pay,
                                                            pay_if_approved,
                                                            pay_if_approved,
                                                            pay_twice_with_one_key,
                                                            pay_against_policy};

/* One input in eight is stored in several chunks, and half of the rest go in a batch. */
static bool upload_input(Client *client) {
    AUTO_ARENA Arena *arena = arena_new();
    int size = random_below(&client->random, 8) ? 20000 : 1200000;
    const char *data = text_format(arena, "%*s", size, client->run->id);
    client->input = hash_of(bytes_of(data));
    bool batched = size < 256 * KIB && random_below(&client->random, 2);
    Json *reply = batched ? agent_call(client->agent, "POST", "/files",
                                       quoted("{'files':[{'path':'input/data','contentBase64':'%s'},"
                                              "{'path':'input/empty','contentBase64':''}]}",
                                              base64_encode(arena, bytes_of(data))))
                          : agent_upload(client->agent, "input/data", "", data);
    if (!accepted(client, "the upload", reply))
        return false;
    client->run->upload = batched ? json_find(reply, "/artifacts/0") : reply;
    return true;
}

static void work_one_run(Client *client) {
    SentRun *sent = client->run = NEW(test_arena(), SentRun);
    *sent = (SentRun){new_id(test_arena(), "run"), ""};
    if (!accepted(client, "the claim", agent_claim(client->agent, format("'id':'%s'", sent->id))))
        return;
    PUSH(test_arena(), &client->load->runs, sent);
    bool uploaded = upload_input(client);
    for (int i = 0; uploaded && i < OPS_PER_RUN && !client->load->stopping; i++) {
        SentOp *op = NEW(test_arena(), SentOp);
        *op = (SentOp){sent->id, format("op-%d", i)};
        deeds[random_below(&client->random, COUNT(deeds))](client, op);
    }
    accepted(client, "the finish", agent_call(client->agent, "POST", "/finish", NULL));
}

static void work(void *context) {
    Client *client = context;
    while (!client->load->stopping && task_sleep(test_loop(), 50))
        work_one_run(client);
}

Load *load_start(const Stack *stack, uint64_t seed) {
    Load *load = NEW(test_arena(), Load);
    for (size_t i = 0; i < COUNT(load->approvers); i++) {
        load->approvers[i] = person_new(stack, format("approver-%zu", i + 1), TEXTS("expert"));
        load->approvers[i]->remote.patience_ms = PATIENCE_MS;
    }
    Random seeds = {seed};
    for (size_t i = 0; i < CLIENTS; i++) {
        Client *client = NEW(test_arena(), Client);
        *client = (Client){load, agent_enrol(stack, NULL), {random_next(&seeds)}};
        client->agent->renews = true;
        client->agent->runner->remote.patience_ms = PATIENCE_MS;
        task_group_spawn(test_loop(), &load->clients, work, client);
    }
    return load;
}

void load_stop(Load *load) {
    load->stopping = true;
    task_group_wait(test_loop(), &load->clients);
}
