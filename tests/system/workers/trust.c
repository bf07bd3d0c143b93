/* What a gateway takes from a worker, and gives it. */
#include "lib/wire/link.h"
#include "tests/system/workers/stand_in.h"

#include <signal.h>
#include <string.h>

typedef struct {
    Agent *agent;
    StandIn *worker;
    const Json *evidence; /* a real supervisor's */
    int ops;
} Rig;

typedef struct {
    const Json *evidence;
    const char *path;
    const SigningKey *key;
    const char *result; /* these two are sent in place of what was signed */
    const char *pack;
    bool other_grant;
    int padding; /* spaces after the signed list of outputs */
} Lie;

#define RESULT "{\"exitCode\":0}"
#define CONTENT "made"

static Parcel report_on(const Rig *rig, Bytes grant, Lie lie) {
    Arena *arena = test_arena();
    WorkspaceEntry change = {lie.path ? lie.path : "output/file", hash_of(BYTES(CONTENT)), strlen(CONTENT),
                             0644};
    Bytes outputs = shape_write(arena, &outputs_shape, &(Outputs){{&change, 1}});
    outputs = bytes_of(format("%s%*s", outputs.data, lie.padding, ""));
    Json *report = json_new_object(arena);
    json_set_hash(report, "grantHash", hash_of(lie.other_grant ? BYTES("another") : grant));
    json_set_hash(report, "resultHash", hash_of(BYTES(RESULT)));
    json_set_hash(report, "outputHash", hash_of(outputs));
    json_set(report, "evidence", lie.evidence ? lie.evidence : rig->evidence);
    Envelope envelope = envelope_sign(arena, lie.key ? lie.key : &rig->worker->evidence_key, REPORT_KIND,
                                      REPORT_VERSION, json_compact(arena, report));
    return (Parcel){PARCEL_REPORT,
                    {grant, shape_write(arena, &envelope_shape, &envelope),
                     bytes_of(lie.result ? lie.result : RESULT), outputs}};
}

static Json *deliver(Rig *rig, Lie lie) {
    const char *id = format("op%d", ++rig->ops);
    agent_send(rig->agent, id, TRUE_OP);
    Parcel parcel = report_on(rig, stand_in_next(rig->worker).text, lie);
    assert_ok(stand_in_post(rig->worker, "reports", parcel, bytes_of(lie.pack ? lie.pack : CONTENT), NULL));
    return agent_await(rig->agent, id);
}

static void assert_invalid(Rig *rig, Lie lie, const char *part) {
    Json *line = deliver(rig, lie);
    assert_json(line, "{'status':'failed','reason':'evidence_invalid'}");
    assert_mentions(text_at(line, "/message"), part);
    cr_assert(!json_get(line, "result") && json_count(json_get(line, "artifacts")) == 0, "%s", shown(line));
}

/* The real evidence with one member of the object at `pointer` replaced, or for NULL removed. */
static Lie with_member(const Rig *rig, const char *pointer, const char *key, const Json *value) {
    Json *evidence = json_clone(test_arena(), rig->evidence), *object = json_find(evidence, pointer);
    json_remove(object, key);
    json_set(object, key, value);
    return (Lie){evidence};
}

static Rig rig_with(Texts flags) {
    Stack *stack = stand_in_stack(texts_then(TEXTS("--gateway-flag=--lease=10m"), flags));
    stack_apply(stack, NULL, NULL);
    Rig rig = {agent_start(stack)};
    Json *evidence = json_get(agent_op(rig.agent, TRUE_OP), "evidence");
    json_remove(evidence, "image");
    json_remove(evidence, "denialReason");
    rig.evidence = evidence;
    stack_drain_worker(stack);
    rig.worker = stand_in_connect(stack, "stand-in", 4);
    return rig;
}

static Rig rig_start(void) {
    return rig_with((Texts){0});
}

Test(trust, a_program_with_a_network_never_reads_as_if_it_had_not_run) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(
        stack,
        "{'sandboxModes':['network-proxy-only'],'networkPolicy':'allowlist','allowedDomains':['shop.test']}",
        NULL);
    Rig rig = {agent_start(stack)};
    Json *line =
        agent_op(rig.agent,
                 "{'op':'exec_argv','args':{'argv':['/usr/bin/python3','-c','import time; time.sleep(600)'],"
                 "'network':'allowlist','timeoutMs':500}}");
    assert_json(line, "{'status':'timeout'}");
    assert_mentions(text_at(line, "/message"), "stays done");

    rig.evidence = json("{}");
    stack_drain_worker(stack);
    rig.worker = stand_in_connect(stack, "stand-in", 4);
    agent_send(rig.agent, "unproved",
               "{'op':'exec_argv','args':{'argv':['/usr/bin/true'],'network':'allowlist'}}");
    Parcel report = report_on(&rig, stand_in_next(rig.worker).text, (Lie){0});
    assert_ok(stand_in_post(rig.worker, "reports", report, BYTES(CONTENT), NULL));
    line = agent_await(rig.agent, "unproved");
    assert_json(line, "{'status':'failed','reason':'outcome_unknown'}");
    assert_mentions(text_at(line, "/message"), "evidence_invalid");
}

Test(trust, evidence_that_falls_short_commits_no_output) {
    Rig rig = rig_start();
    const char *const objects[] = {"", "/cleanup", "/limits", "/limits/enforcedBy", "/observed", "/landlock"};
    for (size_t at = 0; at < COUNT(objects); at++) {
        const Json *object = json_find(rig.evidence, objects[at]);
        cr_assert(json_count(object) >= 2);
        for (size_t i = 0; i < object->count; i++) {
            const char *key = object->items[i].key.data;
            if (!text_equal(key, "cgroup")) /* a development host may have none */
                assert_invalid(&rig, with_member(&rig, objects[at], key, NULL), key);
            assert_invalid(&rig, with_member(&rig, objects[at], key, json("[[]]")), "");
        }
    }
    const char *const flags[] = {"processTreeReaped", "cgroupRemoved", "workspaceTornDown", "quotaReleased"};
    for (size_t i = 0; i < COUNT(flags); i++)
        assert_invalid(&rig, with_member(&rig, "/cleanup", flags[i], json("false")), "cleanup");
    assert_invalid(&rig, with_member(&rig, "", "sandboxBackend", json("'none'")), "sandboxBackend");
    assert_invalid(&rig, with_member(&rig, "/limits", "pidsMax", json("99999")), "limits");
    assert_invalid(&rig, with_member(&rig, "/observed", "hostUid", json("0")), "root");
    SigningKey other = signing_key_generate(test_arena());
    assert_invalid(&rig, (Lie){.key = &other}, "");
    assert_invalid(&rig, (Lie){.other_grant = true}, "another grant");
    assert_invalid(&rig, (Lie){.result = "{\"exitCode\":1}"}, "result was altered");
    assert_invalid(&rig, (Lie){.pack = "fake"}, "signed hash");
    assert_invalid(&rig, (Lie){.path = "input/file"}, "may not change");

    const Stack *stack = rig.agent->stack;
    assert_json(agent_call(rig.agent, "GET", "/files", NULL), "{'files':[]}");
    cr_assert_str_eq(stack_sql(stack,
                               "select count(*) from blobs where hash not in "
                               "(select content_hash from artifacts where kind = 'validation_report')"),
                     "0");
    Json *reports = capgate(stack, "artifacts", "--op", "op1").lines, *report = NULL;
    assert_json(reports, "[{'kind':'validation_report'}]");
    assert_ok(json_parse(
        test_arena(), bytes_of(capgate(stack, "artifacts", "get", text_at(reports, "/0/id")).out), &report));
    assert_json(report,
                "{'opId':'op1','worker':'stand-in','reason':'evidence_invalid','envelopeTruncated':false}");
    Bytes envelope;
    cr_assert(base64_decode(test_arena(), json_bytes(json_get(report, "envelopeBase64")), &envelope));
    assert_mentions(text_from(test_arena(), envelope), "\"signature\"");
    cr_assert(find_match(stack_events(stack, rig.agent->run), "{'opId':'op1','reason':'evidence_invalid'}"));

    assert_json(deliver(&rig, with_member(&rig, "/cleanup", "cgroupKilled", json("true"))),
                "{'status':'ok','artifacts':[{'path':'output/file','size':4}]}");
}

/* Returns once the gateway has begun to read it. Its pack is yet to be written. */
static HttpStream *begin_large_report(const Rig *rig, Bytes grant) {
    Parcel large = report_on(rig, grant, (Lie){.padding = 2 * MIB}),
           malformed = {PARCEL_NEED_WORKSPACE, {grant}};
    HttpStream *stream = NULL;
    HttpCall call = {"POST",
                     format("%s/v1/worker/reports", rig->worker->url),
                     .content_type = PARCEL_MEDIA_TYPE,
                     .upload = true,
                     .timeout_ms = FOREVER,
                     .reach = REACH_ANY};
    assert_ok(http_open(rig->worker->client, test_arena(), &call, &stream));
    assert_ok(http_write(stream, parcel_bytes(test_arena(), &large)));
    assert_eventually(stand_in_post(rig->worker, "reports", malformed, (Bytes){0}, NULL).reason ==
                      REASON_UNAVAILABLE);
    return stream;
}

static void end_report(HttpStream *stream) {
    HttpReply reply;
    assert_ok(http_write(stream, BYTES(CONTENT)));
    assert_ok(http_await_reply(stream, &reply));
    cr_assert_eq(reply.status, 204);
}

Test(trust, a_report_without_room_in_the_memory_budget_is_sent_again_later) {
    Rig rig = rig_with(TEXTS("--gateway-flag=--memory-budget=32M"));
    agent_send(rig.agent, "first", TRUE_OP);
    AUTO_HTTP_STREAM HttpStream *stream = begin_large_report(&rig, stand_in_next(rig.worker).text);
    agent_send(rig.agent, "second", TRUE_OP);
    Parcel second = report_on(&rig, stand_in_next(rig.worker).text, (Lie){.padding = 2 * MIB});
    Result refused = stand_in_post(rig.worker, "reports", second, BYTES(CONTENT), NULL);
    assert_fails(refused, REASON_OVERLOADED, "memory");
    cr_assert(call_may_be_retried(refused));
    stand_in_beat(rig.worker); /* the refusal came only after a wait for room */
    end_report(stream);
    assert_ok(stand_in_post(rig.worker, "reports", second, BYTES(CONTENT), NULL));
    assert_json(agent_await(rig.agent, "second"), "{'status':'ok'}");
}

Test(trust, a_large_report_is_read_once_at_a_time) {
    Rig rig = rig_start();
    agent_send(rig.agent, "op", TRUE_OP);
    Bytes grant = stand_in_next(rig.worker).text;
    Parcel large = report_on(&rig, grant, (Lie){.padding = 2 * MIB}),
           malformed = {PARCEL_NEED_WORKSPACE, {grant}};
    assert_fails(stand_in_post(rig.worker, "reports", malformed, (Bytes){0}, NULL), REASON_INVALID_REQUEST,
                 "not a report");
    assert_fails(stand_in_post(rig.worker, "reports", large, BYTES("m"), NULL), REASON_CONNECTION_RESET, "");

    AUTO_HTTP_STREAM HttpStream *stream = begin_large_report(&rig, grant);
    assert_fails(stand_in_post(rig.worker, "reports", large, BYTES(CONTENT), NULL), REASON_UNAVAILABLE,
                 "earlier report");
    end_report(stream);
    assert_json(agent_await(rig.agent, "op"),
                "{'status':'ok','artifacts':[{'path':'output/file','size':4}]}");
}

static Result fetch_blob(StandIn *worker, Bytes grant, const char *content, Bytes *reply) {
    BlobNeed need = {hash_of(bytes_of(content)), (int64_t)strlen(content)};
    return stand_in_post(worker, "blobs",
                         (Parcel){PARCEL_BLOBS, {grant, blob_needs_write(test_arena(), &need, 1)}},
                         (Bytes){0}, reply);
}

Test(trust, a_revoked_worker_is_sent_nothing_more) {
    Rig rig = rig_start();
    const char *large = format("%*s", 48 * (int)MIB, "");
    agent_upload(rig.agent, "input/large", "", large);
    agent_send(rig.agent, "before", TRUE_OP);
    BlobNeed need = {hash_of(bytes_of(large)), (int64_t)strlen(large)};
    Parcel ask = {PARCEL_BLOBS, {stand_in_next(rig.worker).text, blob_needs_write(test_arena(), &need, 1)}};
    GatewayCall call = {NULL, "/v1/worker/blobs", parcel_bytes(test_arena(), &ask), .silence_ms = MINUTE_MS};
    AUTO_HTTP_STREAM HttpStream *blobs = NULL;
    assert_ok(gateway_post(rig.worker->client, test_arena(), rig.worker->url, &call, &blobs));

    assert_exit(capgate(rig.agent->stack, "revoke", "certificate", "stand-in", "--all-orgs"), 0);
    agent_send(rig.agent, "after", TRUE_OP);
    for (Parcel parcel;
         succeeded(parcel_read(&rig.worker->parcels, test_arena(), DISPATCH_PARCEL_MAX, &parcel));)
        cr_assert_neq(parcel.type, PARCEL_ASSIGN);
    assert_fails(http_read_rest(blobs, 64 * MIB, &(Bytes){0}), REASON_CONNECTION_RESET, "");
}

/* No hint is sent, so the gateway learns of it in the result's own transaction, unless another request
 * happens to read the revocations first. */
Test(trust, a_revoked_workers_report_is_not_committed) {
    Rig rig = rig_start();
    const Stack *stack = rig.agent->stack;
    assert_json(deliver(&rig, (Lie){0}), "{'status':'ok'}");
    agent_send(rig.agent, "late", TRUE_OP);
    Parcel report = report_on(&rig, stand_in_next(rig.worker).text, (Lie){.path = "output/late"});
    stack_sql(stack, "INSERT INTO revocations (org, kind, subject, revoked_by) "
                     "VALUES ('system', 'certificate', 'stand-in', 'a test')");
    Result posted = stand_in_post(rig.worker, "reports", report, BYTES(CONTENT), NULL);
    cr_assert(succeeded(posted) || posted.reason == REASON_REVOKED, "%s", posted.message);
    cr_assert_str_eq(stack_sql(stack, "SELECT string_agg(path, ' ') FROM artifacts"), "output/file");
    cr_assert_str_eq(stack_sql(stack, "SELECT status <> 'ok' FROM ops WHERE id = 'late'"), "t");
}

Test(trust, a_worker_gets_only_what_its_live_grants_cover) {
    Rig rig = rig_start();
    Agent *agent = rig.agent;
    agent_upload(agent, "input/a", "", "another run's");
    agent_claim(agent, NULL);
    agent_upload(agent, "input/a", "", "replaced");
    agent_upload(agent, "input/a", "", "granted");
    agent_send(agent, "op", TRUE_OP);
    Assignment held = stand_in_next(rig.worker);
    agent_upload(agent, "input/b", "", "later");

    Bytes reply;
    assert_ok(fetch_blob(rig.worker, held.text, "granted", &reply));
    cr_assert_str_eq(reply.data, "granted");
    const char *const others[] = {"another run's", "replaced", "later", "never stored"};
    for (size_t i = 0; i < COUNT(others); i++)
        assert_fails(fetch_blob(rig.worker, held.text, others[i], NULL), REASON_FORBIDDEN, "does not cover");
    assert_fails(stand_in_post(rig.worker, "image", (Parcel){PARCEL_IMAGE, {held.text}}, (Bytes){0}, NULL),
                 REASON_FORBIDDEN, "no image");
    assert_fails(stand_in_post(rig.worker, "link", (Parcel){0, {held.text}}, (Bytes){0}, NULL),
                 REASON_NETWORK_NOT_ALLOWED, "no link");
    Bytes forged = grant_seal(test_arena(), &rig.worker->evidence_key, &held.grant);
    assert_fails(fetch_blob(rig.worker, forged, "granted", NULL), REASON_SIGNATURE_INVALID, "");

    StandIn *other = stand_in_connect(agent->stack, "other", 1);
    assert_fails(fetch_blob(other, held.text, "granted", NULL), REASON_FORBIDDEN, "another worker's");
    assert_exit(capgate(agent->stack, "worker", "remove", "other"), 0);
    assert_fails(fetch_blob(other, held.text, "granted", NULL), REASON_FORBIDDEN, "enrolled");
    assert_json(agent_call(agent, "POST", "/v1/worker/heartbeat", "{}"), "{'problem':'forbidden'}");

    stand_in_refuse(rig.worker, &held);
    assert_json(agent_await(agent, "op"), "{'status':'failed','reason':'sandbox_unavailable'}");
    assert_fails(fetch_blob(rig.worker, held.text, "granted", NULL), REASON_LEASE_LAPSED, "");
}

static bool link_answers(StandIn *worker, Parcel ask, const char *part) {
    Bytes reply;
    assert_ok(stand_in_post(worker, "link", ask, (Bytes){0}, &reply));
    return bytes_contains(reply, bytes_of(part));
}

Test(trust, a_sessions_grant_serves_only_its_worker_and_ends_with_the_session) {
    Stack *stack = stand_in_stack(TEXTS("--gateway-flag=--lease=10m"));
    stack_apply(stack,
                "{'allowedOps':['exec_argv','session_step'],'sandboxModes':['network-proxy-only'],"
                "'networkPolicy':'allowlist','allowedDomains':['shop.test']}",
                NULL);
    Agent *agent = agent_start(stack);
    stack_drain_worker(stack);
    StandIn *worker = stand_in_connect(stack, "stand-in", 4);
    agent_send(agent, "op",
               "{'op':'exec_argv','args':{'argv':['/usr/bin/true'],'network':'allowlist','sessionId':'s'}}");
    Assignment held = stand_in_next(worker);
    Parcel tools = {LINK_CALL, {held.text, bytes_of(quoted("{'method':'GET','target':'/tools'}"))}};
    Parcel connect = {LINK_DESTINATIONS,
                      {held.text, bytes_of(quoted("{'list':[{'host':'shop.test','port':443}]}"))}};
    cr_assert(link_answers(worker, tools, "\"tools\""));
    cr_assert_not(link_answers(worker, connect, "reason"));
    assert_fails(stand_in_post(stand_in_connect(stack, "other", 1), "link", connect, (Bytes){0}, NULL),
                 REASON_FORBIDDEN, "another worker's");

    stand_in_refuse(worker, &held);
    assert_json(agent_await(agent, "op"), "{'reason':'sandbox_unavailable'}");
    cr_assert(link_answers(worker, tools, "session_closed"));
    cr_assert(link_answers(worker, connect, "session_closed"));
}
