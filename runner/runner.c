#include "runner/runner.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/version.h"
#include "policy/ceiling.h"
#include "policy/lifecycle.h"
#include "runner/streams.h"

/* A publication can overtake a runner between its fetching and its registering. */
enum { REGISTRATION_TRIES = 8 };

Result build_load(Arena *arena, Build *build) {
    AUTO_ARENA Arena *scratch = arena_new();
    Bytes program;
    TRY(file_read(scratch, "/proc/self/exe", RUNNER_PROGRAM_MAX, &program));
    build->hash = hash_of(program);
    TRY(seal_read(arena, program, &build->seal));
    TRY(seal_keys(arena, &build->seal, &build->trusted));
    return in_context(manifest_open(arena, &build->seal.manifest, build->trusted, &build->manifest),
                      "the sealed manifest");
}

/* The wait is at least half the margin that the gateway allowed, in case our clock is ahead of its. */
static Result renewal_schedule(Runner *runner, const Json *reply) {
    const char *renew_text = json_get_text(reply, "renewAt");
    const char *expiry_text = json_get_text(reply, "expiresAt");
    int64_t renew_at = 0;
    int64_t expires_at = 0;
    if (!renew_text || !expiry_text || failed(time_parse(renew_text, &renew_at)) ||
        failed(time_parse(expiry_text, &expires_at)))
        return fail(REASON_INVALID_REPLY, "the gateway's certificate came without its dates");
    int64_t soonest = wall_ms() + 100 + (expires_at - renew_at) / 2;
    runner->renew_at = renew_at > soonest ? renew_at : soonest;
    return ok();
}

/* The key is kept until it has its certificate: the gateway renews one that has ended for a single key, and
 * its answer may be lost. */
static Result next_key_make(Runner *runner) {
    if (runner->next_key_arena)
        return ok();
    AUTO_ARENA Arena *arena = arena_new();
    TRY(certificate_request_new(arena, &runner->next_key));
    runner->next_key_arena = arena;
    arena = NULL;
    return ok();
}

static Result certificate_fetch(Runner *runner, bool patiently) {
    AUTO_ARENA Arena *arena = arena_new();
    TRY(next_key_make(runner));
    CertificateRequest request = runner->next_key;
    bool enrolling = !runner->id;
    Json *body = json_new_object(arena);
    json_set_bytes(body, "csr", request.request_pem);
    if (enrolling)
        json_set_bytes(body, "token", bytes_trim(secret_reveal(runner->settings.bootstrap_token)));
    RemoteCall call = {"POST", enrolling ? "/v1/enrolments" : "/v1/certificates", json_compact(arena, body),
                       .once = !patiently, .cancel = &runner->stopping};
    Json *reply = NULL;
    TRY(remote_call(&runner->remote, arena, &call, &reply));
    Bytes chain = json_bytes(json_get(reply, "certificate"));
    const char *id = json_get_text(reply, "runnerId");
    if (!chain.data || !id)
        return fail(REASON_INVALID_REPLY, "the gateway sent no certificate");
    TRY(renewal_schedule(runner, reply));
    if (enrolling) {
        runner->id = text_copy(runner->arena, id);
        runner->person = text_copy(runner->arena, json_get_text(reply, "person"));
    }
    http_client_set_tls(runner->remote.client, (TlsFiles){chain, request.key, runner->settings.authorities});
    runner->certificates++;
    arena_free(runner->next_key_arena);
    runner->next_key_arena = NULL;
    return ok();
}

Result runner_certify(Runner *runner, bool patiently) {
    unsigned before = runner->certificates;
    semaphore_enter(runner->loop, &runner->certifying, 1);
    Result result = runner->certificates == before ? certificate_fetch(runner, patiently) : ok();
    semaphore_leave(&runner->certifying);
    return result;
}

Result runner_call(Runner *runner, Arena *arena, const RemoteCall *call, Json **reply) {
    unsigned before = runner->certificates;
    Result result = remote_call(&runner->remote, arena, call, reply);
    if (result.reason != REASON_CERTIFICATE_INVALID)
        return result;
    if (runner->certificates == before)
        TRY(runner_certify(runner, !call->once));
    return remote_call(&runner->remote, arena, call, reply);
}

static Result register_under(Runner *runner, const Envelope *envelope, const Manifest *manifest,
                             bool patiently) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *body = json_new_object(arena);
    json_set_hash(body, "runnerHash", runner->build->hash);
    json_set(body, "manifest", shape_encode(arena, &envelope_shape, envelope));
    json_set_hash(body, "manifestHash", manifest->manifest_hash);
    json_set_hash(body, "policyHash", manifest->policy_hash);
    json_set_text(body, "runnerVersion", CAPGATE_VERSION);
    json_set_text(body, "environment", runner->build->seal.environment);
    json_set_text(body, "sandboxMode", runner->settings.sandbox_mode);
    json_set_time(body, "bootedAt", runner->booted_at);
    Json *ops = json_set_array(body, "supportedOps");
    for (OpKind kind = OP_UNSET + 1; kind < OP_KIND_COUNT; kind++)
        if (manifest_allows_op(manifest, kind))
            json_append(ops, json_new_text(arena, op_names[kind]));
    RemoteCall call = {"POST", "/v1/registrations", json_compact(arena, body), .once = !patiently,
                       .cancel = &runner->stopping};
    Json *reply = NULL;
    SizeLimits limits;
    TRY(runner_call(runner, arena, &call, &reply));
    TRY(shape_decode_at(arena, &size_limits_shape, json_get(reply, "limits"), "limits", &limits, NULL));
    runner->limits = limits;
    return ok();
}

Result runner_fetch_newest(Runner *runner, bool patiently, HeldManifest *newest) {
    const Build *build = runner->build;
    RemoteCall call = {"GET", "/v1/manifest", .once = !patiently, .cancel = &runner->stopping};
    Json *reply = NULL;
    TRY(runner_call(runner, newest->arena, &call, &reply));
    TRY(shape_decode(newest->arena, &envelope_shape, json_get(reply, "manifest"), &newest->envelope));
    TRY(in_context(manifest_open(newest->arena, &newest->envelope, build->trusted, &newest->manifest),
                   "the newest manifest, checked with this build's keys"));
    const Manifest *manifest = &newest->manifest;
    if (!text_equal(manifest->org, build->seal.org) ||
        !text_equal(manifest->specialist, build->seal.specialist))
        return fail(REASON_SIGNATURE_INVALID,
                    "the newest manifest was signed for %s/%s, and this build is %s/%s's", manifest->org,
                    manifest->specialist, build->seal.org, build->seal.specialist);
    if (manifest->created_at < runner->held.manifest.created_at)
        return fail(REASON_MANIFEST_STALE, "the gateway offers a manifest older than the one in use");
    return ok();
}

static Result newest_take(Runner *runner, bool patiently, HeldManifest *spare) {
    TRY(runner_fetch_newest(runner, patiently, spare));
    TRY(ceiling_check_within(&spare->manifest, &runner->build->manifest));
    /* One manifest may be published again under another key. */
    if (runner->held.arena && bytes_equal(spare->envelope.signature, runner->held.envelope.signature))
        return ok();
    TRY(register_under(runner, &spare->envelope, &spare->manifest, patiently));
    HeldManifest replaced = runner->held;
    runner->held = *spare;
    *spare = replaced;
    return ok();
}

static Result refresh_once(Runner *runner, bool patiently) {
    HeldManifest spare = {arena_new()};
    Result taken = newest_take(runner, patiently, &spare);
    arena_free(spare.arena);
    return taken;
}

Result runner_refresh(Runner *runner, bool patiently) {
    semaphore_enter(runner->loop, &runner->refreshing, 1);
    Result result;
    int tries = 0;
    do
        result = refresh_once(runner, patiently);
    while ((result.reason == REASON_MANIFEST_STALE || result.reason == REASON_POLICY_STALE) &&
           ++tries < REGISTRATION_TRIES);
    semaphore_leave(&runner->refreshing);
    return result;
}

bool refresh_may_cure(Reason reason) {
    return reason == REASON_MANIFEST_STALE || reason == REASON_POLICY_STALE ||
           reason == REASON_MANIFEST_EXPIRED || reason == REASON_REVOKED;
}

/* A build that cannot take the newest manifest offers its own, so that the gateway records why it stopped. */
static Result first_registration(Runner *runner) {
    Result newest = runner_refresh(runner, true);
    if (newest.reason != REASON_MANIFEST_WIDENS_SEAL && newest.reason != REASON_SIGNATURE_INVALID)
        return newest;
    Result sealed = register_under(runner, &runner->held.envelope, &runner->held.manifest, true);
    if (failed(sealed))
        return fail(sealed.reason, "%s; this build cannot refresh: %s", sealed.message, newest.message);
    return ok();
}

/* Timers do not count the time a laptop sleeps, so a long wait looks at the calendar now and then. */
#define NAP_MAX_MS (30 * SECOND_MS)
enum { RENEWAL_PAUSE_FIRST_MS = 250 };

/* False once the runner is stopping. */
static bool sleep_until(Runner *runner, int64_t time) {
    for (int64_t left; !runner->stopping.cancelled && (left = time - wall_ms()) > 0;)
        signal_wait(runner->loop, &runner->stopping.signal, left < NAP_MAX_MS ? left : NAP_MAX_MS);
    return !runner->stopping.cancelled;
}

static void keep_certificate(void *context) {
    Runner *runner = context;
    int64_t pause_ms = RENEWAL_PAUSE_FIRST_MS;
    while (sleep_until(runner, runner->renew_at)) {
        if (wall_ms() < runner->renew_at) /* a call has renewed it meanwhile */
            continue;
        Result renewed = runner_certify(runner, false);
        if (succeeded(renewed) || renewed.reason == REASON_CANCELLED) {
            pause_ms = RENEWAL_PAUSE_FIRST_MS;
            continue;
        }
        if (pause_ms == RENEWAL_PAUSE_FIRST_MS)
            notice("cannot renew the certificate yet: %s", renewed.message);
        runner->renew_at = wall_ms() + pause_ms;
        pause_ms = pause_after(pause_ms, RENEWAL_PAUSE_FIRST_MS, NAP_MAX_MS);
    }
}

/* One manifest's refreshes. */
typedef struct {
    Hash manifest_hash;
    unsigned tries;
    Result first_failure; /* unset until there is one */
    bool recorded;
} RefreshAttempts;

/* Finding nothing newer is ordinary, until the manifest is in the last quarter of its life. */
static Result refresh_attempt(Runner *runner, Hash old) {
    TRY(runner_refresh(runner, false));
    const Manifest *held = &runner->held.manifest;
    if (hash_equal(held->manifest_hash, old) &&
        wall_ms() >= held->expires_at - (held->expires_at - held->created_at) / 4)
        return fail(REASON_NOT_FOUND, "no newer manifest has been published, and this one ends at %s",
                    time_text(held->expires_at).text);
    return ok();
}

static bool failure_record(Runner *runner, const RefreshAttempts *attempts) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *body = json_new_object(arena);
    json_set_hash(body, "manifestHash", attempts->manifest_hash);
    json_set_text(body, "reason", reason_name(attempts->first_failure.reason));
    json_set_text(body, "message", attempts->first_failure.message);
    RemoteCall call = {"POST", "/v1/refresh-failures", json_compact(arena, body), .once = true,
                       .cancel = &runner->stopping};
    return succeeded(runner_call(runner, arena, &call, NULL));
}

static void refresh_and_record(Runner *runner, RefreshAttempts *attempts) {
    Result refreshed = refresh_attempt(runner, attempts->manifest_hash);
    attempts->tries++;
    if (failed(refreshed) && refreshed.reason != REASON_CANCELLED && !attempts->first_failure.reason) {
        attempts->first_failure = refreshed;
        notice("keeping the manifest in use, as the refresh failed: %s", refreshed.message);
    }
    /* If the failure was that the gateway is away, it is recorded when the gateway is back. */
    if (attempts->first_failure.reason && !attempts->recorded)
        attempts->recorded = failure_record(runner, attempts);
}

static void keep_manifest(void *context) {
    Runner *runner = context;
    RefreshAttempts attempts = {0};
    while (!runner->stopping.cancelled) {
        const Manifest *held = &runner->held.manifest;
        if (!hash_equal(attempts.manifest_hash, held->manifest_hash))
            attempts = (RefreshAttempts){.manifest_hash = held->manifest_hash};
        int64_t due = lifecycle_refresh_at(held);
        int64_t rested = wall_ms() + lifecycle_backoff_ms(held, attempts.tries ? attempts.tries : 1);
        /* A claim may have refreshed meanwhile to a manifest that ends sooner, so look again each nap. */
        if (due > rested + NAP_MAX_MS)
            sleep_until(runner, wall_ms() + NAP_MAX_MS);
        else if (sleep_until(runner, due > rested ? due : rested) &&
                 hash_equal(attempts.manifest_hash, runner->held.manifest.manifest_hash))
            refresh_and_record(runner, &attempts);
    }
}

static void runner_stop(void *object) {
    Runner *runner = object;
    http_cancel(&runner->stopping);
    task_group_wait(runner->loop, &runner->renewers);
    http_client_free(runner->remote.client);
    arena_free(runner->held.arena);
    arena_free(runner->next_key_arena);
}

Result runner_start(Loop *loop, Arena *arena, const Build *build, const RunnerSettings *settings,
                    Runner **runner) {
    Runner *started = NEW(arena, Runner);
    *started = (Runner){
        .loop = loop,
        .arena = arena,
        .build = build,
        .settings = *settings,
        .remote = {loop, http_client_new(loop, (TlsFiles){.authorities = settings->authorities}),
                   settings->gateway_url, .patience_ms = settings->patience_ms},
        .booted_at = wall_ms(),
        .held = {NULL, build->seal.manifest, build->manifest},
    };
    arena_defer(arena, runner_stop, started);
    TRY(in_context(runner_certify(started, true), "cannot enrol"));
    started->settings.bootstrap_token = NULL;
    TRY(in_context(first_registration(started), "cannot register"));
    task_group_spawn(loop, &started->renewers, keep_certificate, started);
    task_group_spawn(loop, &started->renewers, keep_manifest, started);
    *runner = started;
    return ok();
}
