/* A runner says what it is and which manifest it holds; people see who has. */
#include "gateway/auth/publications.h"
#include "gateway/auth/revocation.h"
#include "gateway/frame/credentials.h"
#include "gateway/frame/paging.h"
#include "lib/store/events.h"
#include "lib/store/manifests.h"
#include "policy/ceiling.h"
#include "policy/lifecycle.h"

typedef struct {
    Hash runner_hash;
    Envelope manifest;
    Hash manifest_hash;
    Hash policy_hash;
    const char *runner_version;
    const char *environment;
    Texts supported_ops;
    const char *sandbox_mode;
    int64_t booted_at;
} Report;

static const Shape report_shape =
    SHAPE(Report,
          {HASH_FIELD("runnerHash", Report, runner_hash), .required = true, .help = "Of the program's file."},
          {OBJECT_FIELD("manifest", Report, manifest, &envelope_shape), .required = true},
          {HASH_FIELD("manifestHash", Report, manifest_hash), .required = true},
          {HASH_FIELD("policyHash", Report, policy_hash), .required = true},
          {TEXT_FIELD("runnerVersion", Report, runner_version), .required = true, .min = 1, .max = 64},
          {TEXT_FIELD("environment", Report, environment), .required = true, .max = 64},
          {TEXTS_FIELD("supportedOps", Report, supported_ops), .required = true, .max = 64},
          {TEXT_FIELD("sandboxMode", Report, sandbox_mode), .max = 64},
          {TIME_FIELD("bootedAt", Report, booted_at), .required = true});

static Result check_signature(const Request *request, const Report *report, Manifest *manifest) {
    Result opened = manifest_open(request->arena, &report->manifest,
                                  request->gateway->credentials->manifest_keys, manifest);
    if (failed(opened))
        return fail(REASON_SIGNATURE_INVALID, "the runner's manifest: %s", opened.message);
    if (!hash_equal(manifest->manifest_hash, report->manifest_hash))
        return fail(REASON_SIGNATURE_INVALID, "the signed manifest is not the one that manifestHash names");
    if (!text_equal(manifest->org, request->org) ||
        !text_equal(manifest->specialist, request->caller.specialist))
        return fail(REASON_SIGNATURE_INVALID, "the manifest was not signed for %s/%s", request->org,
                    request->caller.specialist);
    return ok();
}

static Result check_environment(const Gateway *gateway, const char *what, const char *environment) {
    if (text_equal(environment, gateway->environment))
        return ok();
    return fail(REASON_ENVIRONMENT_MISMATCH, "the %s is for %s, and this gateway serves %s", what,
                environment, gateway->environment);
}

static Result check_newest(const Report *report, const Manifest *manifest, const StoredRunner *runner) {
    if (!hash_equal(report->policy_hash, runner->newest_policy) ||
        !hash_equal(manifest->policy_hash, runner->newest_policy))
        return fail(REASON_POLICY_STALE, "the newest policy is %s", hash_text(runner->newest_policy).text);
    if (!hash_equal(manifest->manifest_hash, runner->newest_manifest))
        return fail(REASON_MANIFEST_STALE, "the newest manifest is %s",
                    hash_text(runner->newest_manifest).text);
    return ok();
}

static Result check_ops(Texts supported, const Manifest *manifest) {
    for (size_t i = 0; i < supported.count; i++) {
        int kind = name_index(op_names, supported.items[i]);
        if (kind <= 0 || !manifest_allows_op(manifest, (OpKind)kind))
            return fail(REASON_OPS_EXCEED_MANIFEST, "the runner offers %.64s, which its manifest lacks",
                        supported.items[i]);
    }
    return ok();
}

static Result judge(Request *request, const Report *report, StoredRunner *runner) {
    Gateway *gateway = request->gateway;
    TRY(runners_find(request->db, request->arena, request->org, request->caller.name, report->manifest_hash,
                     runner));
    if (!hash_equal(report->runner_hash, runner->registration.runner_hash))
        return fail(REASON_RUNNER_UNKNOWN, "this program is not %s, the build that its bootstrap token named",
                    runner->registration.build_name);
    Manifest manifest;
    TRY(check_signature(request, report, &manifest));
    TRY(revocation_verdict(runner->revoked));
    TRY(check_environment(gateway, "runner", report->environment));
    TRY(check_environment(gateway, "manifest", environment_names[manifest.environment]));
    TRY(lifecycle_admit(&manifest, runner->now));
    TRY(check_newest(report, &manifest, runner));
    TRY(check_ops(report->supported_ops, &manifest));

    /* The seal only ever narrows, and its key may have been retired since, so its hash vouches for it. */
    PublishedDocuments documents;
    Envelope envelope;
    Manifest sealed;
    if (hash_equal(manifest.manifest_hash, runner->sealed_manifest))
        return ok();
    TRY(manifests_documents(request->db, request->arena, request->org, runner->sealed_manifest, &documents));
    TRY(shape_parse(request->arena, &envelope_shape, documents.envelope, &envelope));
    TRY(manifest_parse(request->arena, envelope.payload, &sealed));
    return ceiling_check_within(&manifest, &sealed);
}

typedef struct {
    Registration registration;
    const char *org;
    SizeLimits limits;
} Registered;

static const Shape registered_shape = REPLY(
    NULL, Registered, ALWAYS(TEXT, "id", Registration, runner_id), ALWAYS(TEXT, "org", Registered, org),
    ALWAYS(TEXT, "specialist", Registration, specialist), ALWAYS(TEXT, "buildName", Registration, build_name),
    ALWAYS(HASH, "manifestHash", Registration, manifest_hash),
    ALWAYS(OBJECT, "limits", Registered, limits, &size_limits_shape));

static Result accept_report(Request *request, const Report *report, Registration known, Event event,
                            Json *details) {
    bool repeated = hash_equal(known.manifest_hash, report->manifest_hash);
    event.type = hash_present(known.manifest_hash) ? "runner.manifest.refreshed" : "runner.registered";
    json_set_hash(details, "previousManifestHash", known.manifest_hash);
    json_set_text(details, "buildName", known.build_name);
    json_set_text(details, "sandboxMode", report->sandbox_mode);
    json_set_time(details, "bootedAt", report->booted_at);
    json_set(details, "supportedOps", json_new_texts(request->arena, report->supported_ops));
    known.manifest_hash = report->manifest_hash;
    known.runner_version = report->runner_version;
    known.supported_ops = report->supported_ops;
    known.sandbox_mode = report->sandbox_mode;
    known.booted_at = report->booted_at;
    if (!repeated) {
        AUTO_TX Tx *tx = request_tx(request);
        runners_register(tx, &known);
        events_append(tx, &event);
        TRY(tx_commit(tx));
    }
    return reply_shape(request, 200, &registered_shape,
                       &(Registered){known, request->org, request->gateway->limits});
}

static Result register_runner(Request *request) {
    const Report *report = request->body;
    Json *details = json_new_object(request->arena);
    json_set_text(details, "specialist", request->caller.specialist);
    json_set_text(details, "runnerVersion", report->runner_version);
    json_set_text(details, "environment", report->environment);
    Event event = {"runner.rejected",
                   .runner_hash = report->runner_hash,
                   .manifest_hash = report->manifest_hash,
                   .policy_hash = report->policy_hash,
                   .actor = caller_actor(&request->caller),
                   .details = details};

    StoredRunner runner;
    Result verdict = judge(request, report, &runner);
    if (succeeded(verdict))
        return accept_report(request, report, runner.registration, event, details);
    if (reason_status(verdict.reason) < 500) {
        event.reason = verdict.reason;
        json_set_text(details, "message", verdict.message);
        TRY(events_record(request->db, request->org, &event));
    }
    return verdict;
}

typedef struct {
    Hash manifest_hash;
    const char *reason;
    const char *message;
} RefreshFailure;

static const Shape failure_shape =
    SHAPE(RefreshFailure,
          {HASH_FIELD("manifestHash", RefreshFailure, manifest_hash), .required = true,
           .help = "The one still in use."},
          {TEXT_FIELD("reason", RefreshFailure, reason), .required = true, .max = 64},
          {TEXT_FIELD("message", RefreshFailure, message), .max = KIB});

static Result record_refresh_failure(Request *request) {
    const RefreshFailure *failure = request->body;
    Json *details = json_new_object(request->arena);
    json_set_text(details, "message", failure->message);
    return events_record(request->db, request->org,
                         &(Event){"runner.manifest.refresh_failed", .runner_hash = request->caller.build,
                                  .manifest_hash = failure->manifest_hash,
                                  .actor = caller_actor(&request->caller),
                                  .reason = reason_from_name(failure->reason), .details = details});
}

typedef struct {
    PageQuery page;
    const char *specialist;
} Listing;

static const Shape filter_shape =
    SHAPE(Listing, {TEXT_FIELD("specialist", Listing, specialist)}, PAGE_FIELDS);

static Result runners_in(Request *request, ListPage *page) {
    RunnerFilter filter = {((const Listing *)request->query)->specialist, page->cursor, page->wanted};
    Json *found = json_new_array(page->arena);
    TRY(runners_list(request->db, page->org, &filter, found));
    for (size_t i = 0; i < found->count; i++) {
        const char *id = json_get_text(json_at(found, i), "id");
        page_add(page, json_at(found, i), (RowPlace){.key = id, .cursor = id});
    }
    return ok();
}

const Route registrations_routes[] = {
    {ON_MACHINE("POST", "/v1/registrations"), .allowed = ALLOW_RUNNER, .checks_revocation = true,
     .body = &report_shape, .handler = register_runner, .reply = &registered_shape,
     .summary = "Register the calling runner under a manifest."},
    {ON_MACHINE("POST", "/v1/refresh-failures"), .allowed = ALLOW_RUNNER, .body = &failure_shape,
     .handler = record_refresh_failure, .summary = "Record that the runner could not refresh its manifest."},
    {ON_PEOPLE("GET", "/v1/runners"), .allowed = ALLOW_OPS | ALLOW_AUDITOR, .scope = MANY_ORGS,
     .query = &filter_shape, .list = runners_in, .order = PAGE_DESCENDING,
     .reply = PAGE_OF("runners", &runner_row), .summary = "List runners, newest first."},
    {0},
};
