#include "sandbox/readiness/gate.h"

#include "lib/base/file.h"
#include "lib/base/version.h"

#include <string.h>

typedef enum {
    COSIGN_PENDING,
    MISSING,
    INVALID,
    OTHER_BUILD,
    UNCOMMITTED,
    SMOKE_FAILED,
    CHECKS_NOT_GREEN
} GateFault;

static const Shortfall faults[] = {
    [COSIGN_PENDING] =
        {"adr_cosign_pending", NULL,
         "have each cosigner run `capgate cutover cosign`, name each with --cosigner-key, and attest"},
    [MISSING] = {"attestation_missing", NULL,
                 "run `capgate cutover attest`, and name its file with --attestation"},
    [INVALID] = {"attestation_invalid", NULL,
                 "attest again, with a key whose public half --attestation-key names"},
    [OTHER_BUILD] = {"attestation_for_other_build", NULL,
                     "attest again with this build's `capgate cutover attest`"},
    [UNCOMMITTED] = {"build_not_from_commit", NULL, "build from a clean checkout, or install a release"},
    [SMOKE_FAILED] = {"smoke_test_failed", NULL,
                      "mend what `capgate doctor` names on a sandbox host, and attest with its new report"},
    [CHECKS_NOT_GREEN] = {"checks_not_green", NULL,
                          "run the cutover workflow on this commit in your repository, and attest again"},
};

static void add(Arena *arena, Shortfalls *shortfalls, GateFault fault, const char *message) {
    PUSH(arena, shortfalls, (Shortfall){faults[fault].reason, message, faults[fault].cure});
}

bool gate_reason(const char *reason) {
    for (size_t i = 0; i < COUNT(faults); i++)
        if (text_equal(faults[i].reason, reason))
            return true;
    return false;
}

BuildIdentity this_build(void) {
    return (BuildIdentity){capgate_commit, hash_of(decision_record())};
}

bool commit_valid(const char *commit) {
    size_t digits = strspn(commit, "0123456789abcdef");
    return commit[digits] == '\0' && (digits == 40 || digits == 64);
}

static bool has_cosigned(Arena *arena, Envelopes cosignatures, PublicKey cosigner, Hash record_hash) {
    for (size_t i = 0; i < cosignatures.count; i++) {
        const Envelope *envelope = &cosignatures.items[i];
        Cosignature cosignature;
        if (succeeded(
                envelope_verify(envelope, COSIGNATURE_KIND, CUTOVER_VERSION, (PublicKeys){&cosigner, 1})) &&
            succeeded(shape_parse(arena, &cosignature_shape, envelope->payload, &cosignature)) &&
            hash_equal(cosignature.record_hash, record_hash))
            return true;
    }
    return false;
}

static void assess_cosigners(Arena *arena, Envelopes cosignatures, PublicKeys cosigners, Hash record_hash,
                             Shortfalls *shortfalls) {
    Texts distinct = {0}, pending = {0};
    for (size_t i = 0; i < cosigners.count; i++) {
        const char *id = text_copy(arena, key_id(cosigners.items[i]).text);
        if (texts_contain(distinct, id))
            continue;
        PUSH(arena, &distinct, id);
        if (!has_cosigned(arena, cosignatures, cosigners.items[i], record_hash))
            PUSH(arena, &pending, id);
    }
    if (distinct.count < COSIGNERS_MIN)
        add(arena, shortfalls, COSIGN_PENDING,
            text_format(arena, "docs/security.md needs %d distinct cosigners; the keys configured are %zu",
                        COSIGNERS_MIN, distinct.count));
    else if (pending.count > 0)
        add(arena, shortfalls, COSIGN_PENDING,
            text_format(arena, "this build's docs/security.md has no cosignature by %s",
                        texts_join(arena, pending, ", ")));
}

static void assess_build(Arena *arena, BuildIdentity build, Shortfalls *shortfalls) {
    if (!commit_valid(build.commit))
        add(arena, shortfalls, UNCOMMITTED,
            text_format(arena, "this build is of \"%s\", which is no commit that CI could have checked",
                        build.commit));
}

static void assess_smoke_test(Arena *arena, const SmokeTest *smoke, BuildIdentity build,
                              Shortfalls *shortfalls) {
    const char *fault = NULL;
    if (!text_equal(smoke->verdict, "GO") || smoke->reasons.count > 0)
        fault = text_format(arena, "the host's smoke test did not say GO (%s)",
                            texts_join(arena, smoke->reasons, ", "));
    else if (!text_equal(smoke->backend, sandbox_backend_names[BACKEND_PRODUCTION]))
        fault =
            text_format(arena, "the smoke test did not run on %s", sandbox_backend_names[BACKEND_PRODUCTION]);
    else if (!text_equal(smoke->commit, build.commit))
        fault = "the smoke test was run by another build";
    if (fault)
        add(arena, shortfalls, SMOKE_FAILED, fault);
}

/* Every run under the name must be green, so that adding a green one hides no red one. */
static const char *check_fault(const CheckRuns *runs, const char *name, const char *commit) {
    const char *fault = "missing";
    for (size_t i = 0; i < runs->count; i++) {
        const CheckRun *run = &runs->items[i];
        if (!text_equal(run->name, name))
            continue;
        if (!text_equal(run->commit, commit))
            return "for another commit";
        if (!text_equal(run->conclusion, "success"))
            return run->conclusion;
        fault = NULL;
    }
    return fault;
}

static void assess_checks(Arena *arena, const CheckRuns *runs, BuildIdentity build, Shortfalls *shortfalls) {
    Texts red = {0};
    for (const char *const *name = required_checks; *name; name++) {
        const char *fault = check_fault(runs, *name, build.commit);
        if (fault)
            PUSH(arena, &red, text_format(arena, "%s (%s)", *name, fault));
    }
    if (red.count > 0)
        add(arena, shortfalls, CHECKS_NOT_GREEN,
            text_format(arena, "CI checks are not green: %s", texts_join(arena, red, ", ")));
}

void gate_assess_contents(Arena *arena, const Attestation *attestation, PublicKeys cosigners,
                          BuildIdentity build, Shortfalls *shortfalls) {
    assess_cosigners(arena, attestation->cosignatures, cosigners, build.record_hash, shortfalls);
    assess_build(arena, build, shortfalls);
    if (!text_equal(attestation->commit, build.commit) ||
        !hash_equal(attestation->record_hash, build.record_hash)) {
        add(arena, shortfalls, OTHER_BUILD,
            text_format(arena, "the attestation is for another build: it names commit %s, and this is %s",
                        attestation->commit, build.commit));
        return;
    }
    assess_smoke_test(arena, &attestation->smoke, build, shortfalls);
    assess_checks(arena, &attestation->checks, build, shortfalls);
}

/* Nothing in an attestation that does not verify counts, its cosignatures included. */
static void assess_unattested(Arena *arena, GateFault fault, const char *message, PublicKeys cosigners,
                              BuildIdentity build, Shortfalls *shortfalls) {
    assess_cosigners(arena, (Envelopes){0}, cosigners, build.record_hash, shortfalls);
    assess_build(arena, build, shortfalls);
    add(arena, shortfalls, fault, text_copy(arena, message));
}

void gate_assess_sealed(Arena *arena, Bytes sealed, PublicKeys attesters, PublicKeys cosigners,
                        BuildIdentity build, Shortfalls *shortfalls) {
    if (!sealed.data) {
        assess_unattested(arena, MISSING, "no attestation is configured", cosigners, build, shortfalls);
        return;
    }
    Attestation attestation;
    Result opened = in_context(envelope_open(arena, sealed, ATTESTATION_KIND, CUTOVER_VERSION, attesters,
                                             &attestation_shape, &attestation),
                               "the attestation");
    if (failed(opened))
        assess_unattested(arena, INVALID, opened.message, cosigners, build, shortfalls);
    else
        gate_assess_contents(arena, &attestation, cosigners, build, shortfalls);
}

void gate_assess(Arena *arena, const GateOptions *options, BuildIdentity build, Shortfalls *shortfalls) {
    PublicKeys cosigners = {0}, attesters = {0};
    Bytes sealed = {0};
    Result loaded = public_keys_load(arena, options->cosigner_keys, &cosigners);
    if (failed(loaded)) {
        add(arena, shortfalls, COSIGN_PENDING, text_format(arena, "a cosigner's key: %s", loaded.message));
        return;
    }
    loaded = in_context(public_keys_load(arena, options->attestation_keys, &attesters), "an attestation key");
    GateFault fault = failed(loaded) ? INVALID : MISSING;
    if (succeeded(loaded) && options->attestation)
        loaded = file_read_text(arena, options->attestation, MIB, &sealed);
    if (failed(loaded))
        assess_unattested(arena, fault, loaded.message, cosigners, build, shortfalls);
    else
        gate_assess_sealed(arena, sealed, attesters, cosigners, build, shortfalls);
}
