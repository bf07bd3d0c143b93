/* An agent's attachment, with the test as its runner. */
#include "lib/wire/link.h"
#include "cli/dev/credentials.h"
#include "lib/wire/agent_stream.h"
#include "runner/agent/attachment.h"
#include "sandbox/worker/lines.h"
#include "tests/support/wire.h"

#include <signal.h>
#include <string.h>

#define OK "{'status':'ok'}"
#define OP_ID "start"
#define ATTACHMENT "/ops/" OP_ID "/attachment"

/* Python that defines ask(), which sends a request to the link and gives its connection. */
#define ASKING \
    "import http.client, os, sys, threading\n" \
    "def ask(method, path, body=None):\n" \
    "    link = http.client.HTTPConnection(os.environ['CAPGATE_URL'].removeprefix('http://'))\n" \
    "    link.request(method, path, body)\n" \
    "    return link\n"

static void start(const Agent *agent, const char *code) {
    const char *op = networked_step(code, IN_BACKGROUND ",'agent':{}");
    agent_send(agent, OP_ID, with_each_replaced(op, "'default'", "'agent'"));
    assert_json(agent_await(agent, OP_ID), OK);
}

static Attachment *attach(const Agent *agent) {
    HeldRun *run = NEW(test_arena(), HeldRun);
    *run = (HeldRun){.runner = agent->runner, .id = agent->run};
    return attachment_open(run, OP_ID);
}

static Frame next_frame(Attachment *attachment, AgentLane lane, AgentMessage type) {
    Frame frame;
    assert_ok(attachment_receive(attachment, lane, test_arena(), &frame));
    cr_assert_eq(frame.type, type, "frame %u: %s", frame.type, frame.parts[0].data);
    return frame;
}

static Bytes read_output(Attachment *attachment, size_t size) {
    AUTO_BUFFER Buffer output = buffer_new(BUFFER_ROOMY);
    while (output.size < size)
        buffer_append(&output, next_frame(attachment, AGENT_LANE_TERMINAL, AGENT_OUTPUT).parts[0]);
    return buffer_take(&output, test_arena());
}

static void assert_output(Attachment *attachment, const char *text) {
    const char *output = read_output(attachment, strlen(text)).data;
    cr_assert_str_eq(output, text);
}

static void send_frame(Attachment *attachment, AgentMessage type, Bytes first, Bytes second) {
    assert_ok(attachment_send(attachment, &(Frame){type, {first, second}}));
}

static void begin_reply(Attachment *attachment, Bytes id) {
    send_frame(attachment, AGENT_REPLY_HEAD, id,
               shape_write(test_arena(), &link_reply_shape, &(LinkReply){.status = 200}));
}

Test(link, mcp_is_answered_past_a_stalled_terminal_and_its_streams_take_no_other_calls_places) {
    Agent *agent = agent_start(stack_org(host_manifest(host_listen(), ""), POLICY("")));
    start(agent, ASKING "flood = threading.Thread(target=sys.stdout.buffer.write, args=[b'x' * 4000000])\n"
                        "flood.start()\n"
                        "streams = [ask('GET', '/mcp') for _ in range(40)]\n"
                        "heads = [stream.getresponse() for stream in streams]\n"
                        "status = ask('GET', '/tools').getresponse().status\n"
                        "answer = ask('POST', '/mcp?x', b'q' * 3000000).getresponse().read()\n"
                        "stalled = flood.is_alive()\n"
                        "for head in heads: head.close()\n"
                        "for stream in streams: stream.close()\n"
                        "flood.join(); print(status, answer.decode(), stalled, flush=True)");
    Attachment *attachment = attach(agent);
    for (int i = 0; i < 40; i++)
        begin_reply(attachment, next_frame(attachment, AGENT_LANE_CALLS, AGENT_CALL).parts[0]);
    Frame call = next_frame(attachment, AGENT_LANE_CALLS, AGENT_CALL);
    assert_mentions(call.parts[1].data, "/mcp?x");
    cr_assert_eq(call.parts[2].size, 3000000);
    begin_reply(attachment, call.parts[0]);
    send_frame(attachment, AGENT_REPLY_DATA, call.parts[0], BYTES("ans"));
    send_frame(attachment, AGENT_REPLY_DATA, call.parts[0], BYTES("wer"));
    send_frame(attachment, AGENT_REPLY_END, call.parts[0], (Bytes){0});
    for (int i = 0; i < 40; i++)
        next_frame(attachment, AGENT_LANE_CALLS, AGENT_CALL_GONE);

    const char *output = read_output(attachment, 4000000 + strlen("200 answer True\n")).data;
    cr_assert_str_eq(output + 4000000, "200 answer True\n");
    next_frame(attachment, AGENT_LANE_TERMINAL, AGENT_EXITED);
    assert_json(agent_op(agent, "{'op':'session_step','args':{'action':'close','sessionId':'agent'}}"), OK);
    assert_fails(attachment_receive(attachment, AGENT_LANE_TERMINAL, test_arena(), &call),
                 REASON_CONNECTION_RESET, "session has closed");
    attachment_close(attachment);

    agent_send(agent, "plain", networked_step(ASKING "print(ask('GET', '/mcp').getresponse().status)", ""));
    assert_json(agent_await(agent, "plain"), "{'result':{'stdout':'404\\n'}}");
    assert_json(agent_call(agent, "GET", "/ops/plain/attachment?attempt=1", NULL), "{'problem':'not_found'}");
}

Test(link, barred_connections_close_before_a_late_event_and_only_the_runs_own_runner_attaches) {
    Host host = host_listen();
    Agent *agent = agent_start(stack_org(
        host_manifest(host, ""),
        POLICY(",{'id':'mark','effect':'allow','when':{'op':'artifact_read'},'addLabels':['listed']},"
               "{'id':'no-leaks','effect':'deny','when':{'runLabels':['listed'],'host':'127.0.0.1'}}")));
    start(agent, format(ASKING "%sout = connect()\n"
                               "events = ask('GET', '/mcp').getresponse(); os.write(1, b'listening')\n"
                               "event = events.read(7)\n"
                               "try: out.sendall(b'7\\r\\n' + event + b'\\r\\n')\n"
                               "except OSError: pass\n"
                               "os.write(1, event); sys.stdin.read()",
                        host_code(host)));
    Wire *wire = host_accept(host);
    Attachment *attachment = attach(agent);
    Frame call = next_frame(attachment, AGENT_LANE_CALLS, AGENT_CALL);
    begin_reply(attachment, call.parts[0]);
    assert_output(attachment, "listening");
    agent_upload(agent, "input/pay", "", "payroll");
    assert_json(agent_op(agent, "{'op':'artifact_read','args':{'path':'input/pay'}}"), OK);
    send_frame(attachment, AGENT_REPLY_DATA, call.parts[0], BYTES("payroll"));
    assert_output(attachment, "payroll");
    assert_eventually(wire_is_cut(wire));
    cr_assert_not(wire_has_heard(wire, "payroll"));

    Agent *colleague = agent_enrol(agent->stack, NULL), *stranger = agent_enrol(stack_org(NULL, NULL), NULL);
    colleague->run = stranger->run = agent->run;
    assert_json(agent_call(colleague, "GET", ATTACHMENT "?attempt=9", NULL), "{'problem':'run_not_held'}");
    assert_json(agent_call(colleague, "POST", ATTACHMENT, "x"), "{'problem':'run_not_held'}");
    assert_json(agent_call(stranger, "GET", ATTACHMENT "?attempt=9", NULL), "{'problem':'not_found'}");
    assert_json(agent_call(stranger, "POST", ATTACHMENT, "x"), "{'problem':'not_found'}");

    assert_exit(capgate(agent->stack, "revoke", "certificate", agent->runner->id), 0);
    Result ended = ok();
    while (succeeded(ended))
        ended = attachment_receive(attachment, AGENT_LANE_CALLS, test_arena(), &call);
    assert_fails(ended, REASON_REVOKED, "");
    attachment_close(attachment);
}

enum { PIECES = 64, PIECE_SIZE = 32 * KIB };

typedef struct {
    Attachment *attachment;
    Bytes input;
} Typing;

static void type_all(void *context) {
    const Typing *typing = context;
    for (size_t at = 0; at < typing->input.size; at += PIECE_SIZE)
        send_frame(typing->attachment, AGENT_INPUT, bytes_slice(typing->input, at, PIECE_SIZE), (Bytes){0});
}

static const char *port_of(const Stack *stack) {
    return strrchr(text_at(stack->context, "/runnerUrl"), ':') + 1;
}

/* As the stack's own worker, which is drained. */
static Result feed_as_other_worker(const Agent *agent) {
    const Stack *stack = agent->stack;
    Arena *arena = test_arena();
    const char *key = read_file(format("%s/worker/" WORKER_KEY_FILE, stack->directory));
    HttpClient *client = http_client_new(
        test_loop(),
        (TlsFiles){bytes_of(read_file(format("%s/worker/" WORKER_CERTIFICATE_FILE, stack->directory))),
                   secret_tie(arena, secret_new(bytes_of(key))), bytes_of(stack_file(stack, "/caFile"))});
    Parcel parcel = {PARCEL_SEGMENT, {agent_stream_name(arena, stack->org, agent->run, OP_ID), BYTES("x")}};
    GatewayCall call = {NULL, "/v1/worker/attachment", parcel_bytes(arena, &parcel), .silence_ms = MINUTE_MS};
    HttpStream *stream = NULL;
    Result fed = gateway_post(client, arena, agent->runner->remote.url, &call, &stream);
    http_close(&stream);
    http_client_free(client);
    return fed;
}

Test(link, behind_a_balancer_nothing_is_lost_when_its_gateway_is_killed) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, host_manifest(host_listen(), ""), POLICY(""));
    stack_drain_worker(stack);
    Stack *second = stack_second_gateway(stack, (Texts){0});
    const char *balancer = background_line(background_start(
        TEXTS("/usr/bin/python3", source_path("tests/mocks/balancer.py"), port_of(stack), port_of(second)),
        (Texts){0}));
    Background *worker =
        stack_background(stack, TEXTS("dev", "worker", format("--worker-flag=--gateway-url=%s", balancer)));
    dev_await_ready(worker);
    Agent *agent = agent_start(stack);
    start(agent, "import os, sys\n"
                 "os.write(1, b'early')\n"
                 "while piece := os.read(0, 9999): sys.stdout.buffer.write(piece); sys.stdout.flush()");

    /* It listens at the second gateway, and sends through either. */
    agent->runner->remote.url = text_at(second->context, "/runnerUrl");
    Typing typing = {attach(agent)};
    assert_output(typing.attachment, "early");
    assert_fails(feed_as_other_worker(agent), REASON_NOT_FOUND, "No runner listens here");
    agent->runner->remote.url = balancer;
    char *input = arena_alloc(test_arena(), PIECES, PIECE_SIZE);
    typing.input = (Bytes){input, (size_t)PIECES * PIECE_SIZE};
    Random random = {1};
    for (size_t i = 0; i < typing.input.size; i++)
        input[i] = (char)random_next(&random);
    TaskGroup typist = {0};
    task_group_spawn(test_loop(), &typist, type_all, &typing);

    Bytes before = read_output(typing.attachment, typing.input.size / 4);
    stack_signal(second, "gateway", SIGKILL);
    Bytes after = read_output(typing.attachment, typing.input.size - before.size);
    cr_assert(bytes_equal(before, bytes_slice(typing.input, 0, before.size)));
    cr_assert(bytes_equal(after, bytes_slice(typing.input, before.size, SIZE_MAX)));
    task_group_wait(test_loop(), &typist);

    assert_json(agent_call(agent, "POST", "/cancel", NULL), "{'state':'cancelled'}");
    attachment_close(typing.attachment);
    assert_exit(background_finish(worker, SIGTERM), 0);
    assert_exit(background_finish(second->dev, SIGTERM), 0);
    stack_stop(stack, SIGTERM);
}
