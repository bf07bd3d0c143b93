#include "tests/system/workers/stand_in.h"

static Bytes status_of(StandIn *worker) {
    WorkerStatus status = {"only", "1.0.0", .supervisor = &worker->supervisor};
    return shape_write(test_arena(), &worker_status_shape, &status);
}

static void hang_up(void *context) {
    StandIn *worker = context;
    http_close(&worker->stream);
}

Stack *stand_in_stack(Texts flags) {
    return stack_private(texts_then(TEXTS("--gateway-flag=--drain-timeout=1s"), flags));
}

StandIn *stand_in_connect(const Stack *stack, const char *name, int64_t capacity) {
    Arena *arena = test_arena();
    const char *folder = scratch_folder();
    StandIn *worker = NEW(arena, StandIn);
    worker->url = text_at(stack->context, "/runnerUrl");
    worker->evidence_key = signing_key_generate(arena);
    PublicKey key = worker->evidence_key.public_key;
    worker->supervisor =
        (SupervisorHello){"1.0.0", "test", "start", public_key_text(arena, key), BACKEND_DEV, capacity};
    assert_exit(capgate(stack, "worker", "enrol", name, "--out", folder, "--evidence-key",
                        write_file(folder, "evidence.pub", public_key_pem(arena, key))),
                0);
    TlsFiles tls = {bytes_of(read_file(format("%s/worker.pem", folder))),
                    secret_tie(arena, secret_new(bytes_of(read_file(format("%s/worker.key", folder))))),
                    bytes_of(read_file(format("%s/ca.pem", folder)))};
    worker->client = http_client_new(test_loop(), tls);
    GatewayCall call = {NULL, "/v1/worker/assignments", status_of(worker), true, .silence_ms = MINUTE_MS};
    assert_ok(gateway_post(worker->client, arena, worker->url, &call, &worker->stream));
    worker->parcels = parcels_of(worker->stream);
    arena_defer(arena, hang_up, worker);
    return worker;
}

static Result post(StandIn *worker, const char *name, Bytes body, bool json, Bytes *reply) {
    AUTO_HTTP_STREAM HttpStream *stream = NULL;
    GatewayCall call = {NULL, format("/v1/worker/%s", name), body, json, .silence_ms = MINUTE_MS};
    TRY(gateway_post(worker->client, test_arena(), worker->url, &call, &stream));
    return http_read_rest(stream, MIB, reply ? reply : &(Bytes){0});
}

void stand_in_beat(StandIn *worker) {
    assert_ok(
        post(worker, "heartbeat", bytes_of(format("{\"status\":%s}", status_of(worker).data)), true, NULL));
}

Assignment stand_in_next(StandIn *worker) {
    Parcel parcel = {0};
    for (int64_t give_up = monotonic_ms() + MINUTE_MS; parcel.type != PARCEL_ASSIGN;) {
        cr_assert(monotonic_ms() < give_up, "no assignment came");
        stand_in_beat(worker);
        assert_ok(parcel_read(&worker->parcels, test_arena(), DISPATCH_PARCEL_MAX, &parcel));
    }
    Assignment assignment = {parcel.parts[0]};
    assert_ok(grant_peek(test_arena(), assignment.text, &assignment.grant));
    assert_ok(workspace_delta_read(test_arena(), parcel.parts[2], &assignment.delta));
    return assignment;
}

Result stand_in_post(StandIn *worker, const char *name, Parcel parcel, Bytes tail, Bytes *reply) {
    AUTO_BUFFER Buffer body = buffer_new(BUFFER_ROOMY);
    parcel_write(&body, &parcel);
    if (tail.size)
        buffer_append(&body, tail);
    return post(worker, name, buffer_bytes(&body), false, reply);
}

void stand_in_refuse(StandIn *worker, const Assignment *assignment) {
    Parcel refusal = {PARCEL_REFUSED, {assignment->text, BYTES("sandbox_unavailable"), BYTES("Not today.")}};
    assert_ok(stand_in_post(worker, "reports", refusal, (Bytes){0}, NULL));
}
