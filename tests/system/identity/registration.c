/* Enrolment, registration and publishing, as a runner and an admin meet them. */
#include "certs/request.h"
#include "lib/wire/manifest.h"
#include "tests/support/visitor.h"

static SigningKey deployment_key(const Stack *stack) {
    SigningKey key;
    assert_ok(signing_key_load(test_arena(), format("%s/manifest.key", stack->directory), &key));
    return key;
}

/* The report or publication with its manifest changed and signed anew. */
static Json *resigned(const Json *original, SigningKey key, const Json *changes) {
    Arena *arena = test_arena();
    Envelope envelope;
    Json *document = NULL, *copy = json_clone(arena, original);
    Manifest manifest;
    assert_ok(shape_decode(arena, &envelope_shape, json_get(original, "manifest"), &envelope));
    assert_ok(json_parse(arena, envelope.payload, &document));
    set_members(document, changes);
    assert_ok(manifest_finish(arena, document, &manifest));
    envelope = manifest_sign(arena, &key, &manifest);
    json_set(copy, "manifest", shape_encode(arena, &envelope_shape, &envelope));
    if (json_get(copy, "manifestHash"))
        json_set_hash(copy, "manifestHash", manifest.manifest_hash);
    return copy;
}

static Json *dated(int64_t created_in, int64_t expires_in) {
    return json("{'createdAt':'%s','expiresAt':'%s'}", time_text(wall_ms() + created_in).text,
                time_text(wall_ms() + expires_in).text);
}

static Json *with(const Json *original, const char *name, const Json *value) {
    Json *copy = json_clone(test_arena(), original);
    json_set(copy, name, value);
    return copy;
}

static void assert_rejected(const Stack *stack, const Visitor *runner, const Json *report, const char *reason,
                            const char *part) {
    assert_refused(visit(runner, "POST", "/v1/registrations", report), reason, part);
    Json *last = answer_with(visit_get(visitor_admin(stack), "/v1/events?order=newest&limit=1"), 200);
    assert_json(last, "{'events':[{'type':'runner.rejected','reason':'%s','actor':{'name':'%s'}}]}", reason,
                runner->id);
}

Test(registration, each_refusal_has_its_reason_and_its_event) {
    Stack *stack = stack_org(NULL, NULL);
    SigningKey key = deployment_key(stack);
    Visitor *runner = visitor_runner(stack);
    Json *good = registration_of(runner);
    assert_refused(visit_post(runner, "/v1/runs", "{'manifestHash':'%s'}", text_at(good, "/manifestHash")),
                   "runner_unknown", "has not registered");

    assert_rejected(stack, runner,
                    with(good, "runnerHash", json("'%s'", hash_text(hash_of(BYTES("x"))).text)),
                    "runner_unknown", "capgate-runner-development-");
    assert_rejected(stack, runner, resigned(good, signing_key_generate(test_arena()), json("{}")),
                    "signature_invalid", "");
    assert_rejected(stack, runner, resigned(good, key, json("{'org':'other'}")), "signature_invalid",
                    "not signed for");
    assert_rejected(stack, runner, with(good, "environment", json("'production'")), "environment_mismatch",
                    "production");
    assert_rejected(stack, runner, resigned(good, key, json("{'environment':'staging'}")),
                    "environment_mismatch", "staging");
    assert_rejected(stack, runner, resigned(good, key, dated(-HOUR_MS, -1000)), "manifest_expired", "");
    assert_rejected(stack, runner, resigned(good, key, dated(HOUR_MS, DAY_MS)), "clock_skew", "clock");
    assert_rejected(stack, runner, with(good, "supportedOps", json("['tool_call']")), "ops_exceed_manifest",
                    "tool_call");
    answer_with(visit(runner, "POST", "/v1/registrations", good), 200);

    assert_exit(capgate(stack, "manifest", "renew"), 0);
    assert_rejected(stack, runner, good, "manifest_stale", "newest manifest");
    stack_apply(stack, NULL, "{'rules':[]}");
    assert_rejected(stack, runner, good, "policy_stale", "newest policy");
    answer_with(visit(runner, "POST", "/v1/registrations", registration_of(runner)), 200);
    stack_await_event(stack, "{'type':'runner.manifest.refreshed','previousManifestHash':'%s'}",
                      text_at(good, "/manifestHash"));

    stack_apply(stack, "{'allowedExecutables':['/usr/bin/wc']}", NULL);
    Json *wider = registration_of(runner);
    assert_rejected(stack, runner, wider, "manifest_widens_seal", "/usr/bin/wc");
    assert_exit(capgate(stack, "revoke", "certificate", runner->id), 0);
    assert_rejected(stack, runner, wider, "revoked", "certificate");
}

Test(enrolment, a_token_serves_one_key_for_a_short_time) {
    Stack *stack = stack_org(NULL, NULL);
    Visitor *nobody = visitor_machine(stack, (Credential){0});
    Json *token = bootstrap_token(stack, "");
    Json *body = json("{'token':'%s','csr':'not a request'}", text_at(token, "/token"));
    assert_refused(visit(nobody, "POST", "/v1/enrolments", body), "invalid_request", "");

    /* That slip did not use the token up, and a lost reply can be asked for again. */
    CertificateRequest request;
    assert_ok(certificate_request_new(test_arena(), &request));
    json_set_bytes(body, "csr", request.request_pem);
    Json *first = answer_with(visit(nobody, "POST", "/v1/enrolments", body), 201);
    assert_json(answer_with(visit(nobody, "POST", "/v1/enrolments", body), 201),
                "{'runnerId':'%s','org':'%s','specialist':'default'}", text_at(first, "/runnerId"),
                stack->org);
    assert_mentions(shown(visitor_enrol(stack, text_at(token, "/token"))->enrolment), "has been used");
    stack_await_event(stack, "{'type':'runner.rejected','tokenId':'%s'}", text_at(token, "/id"));

    const char *brief = text_at(bootstrap_token(stack, "'lifetimeMs':1,"), "/token");
    task_sleep(test_loop(), 5);
    assert_mentions(shown(visitor_enrol(stack, brief)->enrolment), "expired at");
    assert_json(visitor_enrol(stack, "cgb_0")->enrolment, "{'reason':'unauthenticated'}");
    token = bootstrap_token(stack, "");
    assert_exit(capgate(stack, "revoke", "token", text_at(token, "/id")), 0);
    assert_json(visitor_enrol(stack, text_at(token, "/token"))->enrolment, "{'reason':'revoked'}");
    cr_assert_eq(json_count(capgate(stack, "runner", "list").lines), 1);
    cr_assert_not(mentions(shown(stack_events(stack, NULL)), "cgb_"));
}

Test(publishing, takes_only_a_sound_signed_and_current_manifest) {
    Stack *stack = stack_org(NULL, NULL);
    SigningKey key = deployment_key(stack);
    Visitor *admin = visitor_admin(stack);
    const char *hash =
        text_at(answer_with(visit_get(admin, "/v1/manifests"), 200), "/manifests/0/manifestHash");
    Json *stored = answer_with(visit_get(admin, "/v1/manifests/%s", hash), 200);
    Json *same = json("{}");
    json_set(same, "manifest", json_get(stored, "manifest"));
    json_set(same, "policy", json_get(stored, "policy"));
    answer_with(visit(admin, "POST", "/v1/manifests", same), 200);

    const struct {
        Json *body;
        const char *reason, *part;
    } refusals[] = {
        {resigned(same, signing_key_generate(test_arena()), json("{}")), "signature_invalid", ""},
        {with(same, "policy", json("{'rules':[]}")), "hash_mismatch", "policy"},
        {resigned(same, key, json("{'org':'other'}")), "invalid_request", "signed for org other"},
        {resigned(same, key, json("{'environment':'staging'}")), "environment_mismatch", "staging"},
        {resigned(same, key, dated(-DAY_MS, DAY_MS)), "manifest_stale", "sign it anew"},
        {resigned(same, key, dated(HOUR_MS, DAY_MS)), "clock_skew", "clock"},
        {with(same, "polcy", json("1")), "invalid_request", "did you mean"},
    };
    for (size_t i = 0; i < COUNT(refusals); i++)
        assert_refused(visit(admin, "POST", "/v1/manifests", refusals[i].body), refusals[i].reason,
                       refusals[i].part);
    answer_with(visit(admin, "POST", "/v1/manifests", resigned(same, key, dated(30 * SECOND_MS, DAY_MS))),
                201);
    cr_assert_eq(json_count(json_get(visit_get(admin, "/v1/manifests?history=true").json, "manifests")), 2);
    cr_assert_eq(count_matches(stack_events(stack, NULL), "{'type':'admin.manifest.published'}"), 2);
}
