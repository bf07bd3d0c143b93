#include "lib/net/client.h"
#include "tests/support/stack.h"

#define LIST_OUTPUT_OP "{'op':'artifact_list','args':{'path':'output/'}}"
#define REFUSED_OP "{'op':'artifact_read','args':{'path':'/etc/passwd'}}"

static HttpStream *open_path(const Stack *stack, const char *token, const char *path, const char *last_seen,
                             HttpReply *reply) {
    HttpClient *client = http_client_new(
        test_loop(), (TlsFiles){.authorities = bytes_of(read_file(text_at(stack->context, "/caFile")))});
    *NEW(test_arena(), HttpClient *) = client;
    HttpCall call = {.url = format("%s%s&org=%s", text_at(stack->context, "/apiUrl"), path, stack->org),
                     .reach = REACH_ANY};
    token = token ? token : read_file(text_at(stack->context, "/tokenFile"));
    PUSH(test_arena(), &call.headers, (HttpHeader){"Authorization", format("Bearer %s", token)});
    if (last_seen)
        PUSH(test_arena(), &call.headers, (HttpHeader){"Last-Event-ID", last_seen});
    HttpStream *stream = NULL;
    assert_ok(http_open(client, test_arena(), &call, &stream));
    assert_ok(http_await_reply(stream, reply));
    return stream;
}

static Json *get(const Stack *stack, const char *path, const char *last_seen) {
    HttpReply reply;
    AUTO_HTTP_STREAM HttpStream *stream = open_path(stack, NULL, path, last_seen, &reply);
    Json *body = NULL;
    assert_ok(http_read_rest(stream, 8 * MIB, &reply.body));
    assert_ok(json_parse(test_arena(), reply.body, &body));
    return body;
}

/* What the stream says, up to where it mentions `part`, or else to its end. */
static const char *read_until(HttpStream *stream, const char *part) {
    const char *said = "";
    for (Bytes piece = BYTES(" "); piece.size > 0 && !mentions(said, part);
         said = format("%s%.*s", said, BYTES_FORMAT(piece)))
        assert_ok(http_read(stream, &piece));
    return said;
}

static void add_filler(const Stack *stack, int count) {
    stack_sql(stack,
              format("INSERT INTO pending_events (org, time, type, body) SELECT '%s', now_ms(), 'filler',"
                     " '{\"type\":\"filler\"}' FROM generate_series(1, %d)",
                     stack->org, count));
}

Test(events, a_filter_that_can_match_nothing_is_wrong_usage) {
    Stack *stack = stack_org(NULL, NULL);
    Ran typo = capgate(stack, "events", "--reason", "policy_denyed");
    assert_exit(typo, 2);
    assert_mentions(typo.err, "did you mean \"policy_denied\"?");
    assert_exit(capgate(stack, "events", "--reason", "policy_denied"), 0);
    assert_mentions(capgate(stack, "events", "--since", "soon", "--json").err, "{\"reason\":\"usage\"");
    assert_exit(capgate(stack, "runs", "--state", "lost"), 2);
    assert_exit(capgate(stack, "token", "create", "a", "--role", "boss"), 2);
}

Test(events, are_filtered_and_paged_by_position) {
    Stack *stack = stack_org(NULL, NULL);
    add_filler(stack, 2100);
    const char *run_id = text_at(run_ops(stack, LIST_OUTPUT_OP, REFUSED_OP), "/0/runId");
    Json *all = capgate(stack, "events").lines;
    int64_t head = (int64_t)json_count(all);
    for (int64_t i = 0; i < head; i++)
        cr_assert_eq(int_at(json_at(all, (size_t)i), "/position"), i + 1);
    cr_assert_eq(count_matches(all, "{'type':'filler'}"), 2100);

    cr_assert_eq(json_count(capgate(stack, "events", "--run", run_id).lines),
                 count_matches(all, "{'runId':'%s'}", run_id));
    assert_json(
        capgate(stack, "events", "--type", "path.", "--reason", "path_outside_workspace", "--since", "1h")
            .lines,
        "[{'type':'path.denied','runId':'%s'}]", run_id);
    assert_json(capgate(stack, "events", "--until", "2001-01-01T00:00:00+02:00").lines, "[]");
    assert_json(capgate(stack, "events", "--after", "7", "--limit", "2").lines,
                "[{'position':8},{'position':9}]");
    assert_json(capgate(stack, "events", "--last", "1500", "--limit", "1").lines, "[{'position':%ld}]",
                head - 1499);
    assert_exit(capgate(stack, "events", "--since", "yesterday"), 2);

    assert_json(get(stack, "/v1/events?order=newest&limit=2&cursor=5", NULL),
                "{'events':[{'position':4},{'position':3}],'nextCursor':'3','head':%ld}", head);
    assert_mentions(text_at(get(stack, "/v1/events?limit=1001", NULL), "/detail"), "limit");
    assert_mentions(text_at(get(stack, "/v1/events?tpye=run.", NULL), "/detail"), "\"type\"");
}

Test(events, export_as_csv_keeps_an_agents_text_as_text) {
    Stack *stack = stack_org(NULL, NULL);
    assert_exit(capgate_with_input(stack, quoted(LIST_OUTPUT_OP "\n"), "run", "--on-behalf-of",
                                   "=HYPERLINK(\"x\",\"ż\")"),
                0);
    Ran export = capgate(stack, "events", "--csv", "--type", "capability.granted");
    const char *reader =
        "import csv, json, sys\nfor row in csv.DictReader(sys.stdin): print(json.dumps(row))";
    assert_json(
        run_program(TEXTS("/usr/bin/python3", "-X", "utf8", "-c", reader), (Texts){0}, export.out).lines,
        "[{'type':'capability.granted','op':'artifact_list','onBehalfOf':'\\'=HYPERLINK(\\\"x\\\",\\\"ż\\\")'"
        "}]");
}

Test(events, a_stream_resumes_and_ends_when_its_token_is_revoked) {
    Stack *stack = stack_org(NULL, NULL);
    add_filler(stack, 5);
    Json *token =
        json_at(capgate(stack, "token", "create", "auditor", "--role", "auditor", "--json").lines, 0);
    HttpReply reply;
    AUTO_HTTP_STREAM HttpStream *stream =
        open_path(stack, text_at(token, "/token"), "/v1/events/stream?after=0", "3", &reply);
    cr_assert(text_starts_with(http_header(reply.headers, "Content-Type"), "text/event-stream"));
    const char *said = read_until(stream, "id: 5\n");
    assert_mentions(said, "id: 4\ndata: {\"position\":4,");
    cr_assert(!mentions(said, "id: 3\n"));
    assert_json(get(stack, "/v1/events/stream?after=0", "third"), "{'reason':'invalid_request'}");

    assert_exit(capgate(stack, "revoke", "token", text_at(token, "/id")), 0);
    stack_sql(stack, format("INSERT INTO pending_events (org, time, type, body) VALUES ('%s', 0, 'late', "
                            "'{\"type\":\"too late\"}')",
                            stack->org));
    cr_assert(!mentions(read_until(stream, "too late"), "too late"));
}

Test(events, a_subscriber_hears_of_an_op_with_a_long_argument) {
    Stack *stack = stack_org(NULL, NULL);
    Background *follower = stack_background(
        stack, TEXTS("events", "--follow", "--type", "sandbox.exec.finished", "--limit", "2"));
    const char *argument = format("%09000d", 7);
    for (int i = 0; i < 2; i++) { /* by the second, it is surely on the stream */
        Json *result =
            run_op(stack, format("{'op':'exec_argv','args':{'argv':['/usr/bin/true','%s']}}", argument));
        assert_json(background_json(follower), "{'opId':'%s','runId':'%s','exitCode':0}",
                    text_at(result, "/id"), text_at(result, "/runId"));
    }
    assert_exit(background_finish(follower, 0), 0);
}
