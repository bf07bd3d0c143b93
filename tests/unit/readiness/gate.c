#include "sandbox/readiness/gate.h"

#include "sandbox/readiness/namespaces.h"
#include "tests/support/command.h"

#include <errno.h>

#define TEST_COMMIT "c0ffee00c0ffee00c0ffee00c0ffee00c0ffee00"

#define OTHER_COMMIT "0123456789012345678901234567890123456789"

/* Everything in order, for a test to spoil one thing. */
typedef struct {
    SigningKey attester, cosigners[4];
    PublicKeys configured;
    Attestation attestation;
    BuildIdentity build;
} Case;

static Envelope cosigned(const SigningKey *key, const char *kind, Hash record_hash) {
    Bytes payload = shape_write(test_arena(), &cosignature_shape, &(Cosignature){record_hash, wall_ms()});
    return envelope_sign(test_arena(), key, kind, CUTOVER_VERSION, payload);
}

static Case *sound_case(void) {
    Arena *arena = test_arena();
    Case *sound = NEW(arena, Case);
    sound->attester = signing_key_generate(arena);
    sound->build = (BuildIdentity){TEST_COMMIT, hash_of(BYTES("the decision"))};
    sound->attestation = (Attestation){TEST_COMMIT,
                                       "https://github.example",
                                       "operator/capgate",
                                       sound->build.record_hash,
                                       .smoke = {"GO", "linux-bwrap-supervisor", TEST_COMMIT},
                                       .attested_at = wall_ms()};
    for (size_t i = 0; i < COUNT(sound->cosigners); i++)
        sound->cosigners[i] = signing_key_generate(arena);
    for (size_t i = 0; i < COSIGNERS_MIN; i++) {
        PUSH(arena, &sound->configured, sound->cosigners[i].public_key);
        PUSH(arena, &sound->attestation.cosignatures,
             cosigned(&sound->cosigners[i], COSIGNATURE_KIND, sound->build.record_hash));
    }
    for (size_t i = 0; required_checks[i]; i++)
        PUSH(arena, &sound->attestation.checks, (CheckRun){required_checks[i], 1, TEST_COMMIT, "success"});
    return sound;
}

static Bytes sealed(const Case *given, const SigningKey *key, const char *kind) {
    return envelope_seal(test_arena(), key, kind, CUTOVER_VERSION, &attestation_shape, &given->attestation);
}

static const char *reasons_for(Case *given, Bytes envelope) {
    Shortfalls shortfalls = {0};
    gate_assess_sealed(test_arena(), envelope, (PublicKeys){&given->attester.public_key, 1},
                       given->configured, given->build, &shortfalls);
    Texts reasons = {0};
    for (size_t i = 0; i < shortfalls.count; i++) {
        cr_assert(shortfalls.items[i].message && shortfalls.items[i].cure &&
                  gate_reason(shortfalls.items[i].reason));
        PUSH(test_arena(), &reasons, shortfalls.items[i].reason);
    }
    return texts_join(test_arena(), reasons, " ");
}

/* The trusted key signs what `change` has spoiled. */
#define assert_spoiled(change, reasons) \
    do { \
        Case *it = sound_case(); \
        change; \
        cr_assert_str_eq(reasons_for(it, sealed(it, &it->attester, ATTESTATION_KIND)), reasons, "%s", \
                         #change); \
    } while (0)

Test(gate, opens_only_to_an_envelope_that_a_trusted_key_signed) {
    Case *it = sound_case();
    const char *invalid = "adr_cosign_pending attestation_invalid";
    Bytes good = sealed(it, &it->attester, ATTESTATION_KIND);
    cr_assert_str_eq(reasons_for(it, good), "");
    cr_assert_str_eq(reasons_for(it, (Bytes){0}), "adr_cosign_pending attestation_missing");
    cr_assert_str_eq(reasons_for(it, BYTES("")), invalid);
    cr_assert_str_eq(reasons_for(it, shape_write(test_arena(), &attestation_shape, &it->attestation)),
                     invalid);
    cr_assert_str_eq(reasons_for(it, sealed(it, &it->cosigners[0], ATTESTATION_KIND)), invalid);
    cr_assert_str_eq(reasons_for(it, sealed(it, &it->attester, "manifest")), invalid);

    Envelope envelope;
    assert_ok(shape_parse(test_arena(), &envelope_shape, good, &envelope));
    Envelope without_signature = envelope;
    without_signature.signature = BYTES("");
    cr_assert_str_eq(reasons_for(it, shape_write(test_arena(), &envelope_shape, &without_signature)),
                     invalid);
    Random random = {6};
    for (int round = 0; round < 100; round++) {
        Envelope forged = envelope;
        Bytes *part = round % 2 ? &forged.payload : &forged.signature;
        char *altered = text_from(test_arena(), *part);
        ((unsigned char *)altered)[random_below(&random, part->size)] ^= 1U << random_below(&random, 7);
        part->data = altered;
        cr_assert_str_eq(reasons_for(it, shape_write(test_arena(), &envelope_shape, &forged)), invalid);
    }
}

Test(gate, needs_every_configured_cosigner_and_three_distinct_ones) {
    const char *pending = "adr_cosign_pending";
#define THIRD it->attestation.cosignatures.items[2]
    assert_spoiled(it->attestation.cosignatures.count = 2, pending);
    assert_spoiled(THIRD = it->attestation.cosignatures.items[0], pending);
    assert_spoiled(THIRD = cosigned(&it->cosigners[3], COSIGNATURE_KIND, it->build.record_hash), pending);
    assert_spoiled(THIRD = cosigned(&it->cosigners[2], COSIGNATURE_KIND, hash_of(BYTES("an earlier one"))),
                   pending);
    assert_spoiled(THIRD = cosigned(&it->cosigners[2], "grant", it->build.record_hash), pending);
    assert_spoiled(it->configured.count = 2, pending);
    assert_spoiled(it->configured.items[2] = it->configured.items[0], pending);
    assert_spoiled(PUSH(test_arena(), &it->configured, it->cosigners[3].public_key), pending);
    assert_spoiled(PUSH(test_arena(), &it->configured, it->cosigners[0].public_key), "");
}

Test(gate, holds_for_one_commit_on_the_production_backend) {
    assert_spoiled(it->build.commit = OTHER_COMMIT, "attestation_for_other_build");
    assert_spoiled(it->build.record_hash = hash_of(BYTES("edited")),
                   "adr_cosign_pending attestation_for_other_build");
    assert_spoiled(it->build.commit = TEST_COMMIT "-dirty",
                   "build_not_from_commit attestation_for_other_build");
    assert_spoiled(it->build.commit = "unknown", "build_not_from_commit attestation_for_other_build");
    assert_spoiled(it->attestation.smoke.verdict = "NO_GO", "smoke_test_failed");
    assert_spoiled(PUSH(test_arena(), &it->attestation.smoke.reasons, "bwrap_unpinned"), "smoke_test_failed");
    assert_spoiled(it->attestation.smoke.backend = "linux-bwrap-dev", "smoke_test_failed");
    assert_spoiled(it->attestation.smoke.commit = OTHER_COMMIT, "smoke_test_failed");
}

Test(gate, needs_each_check_green) {
    const char *outcomes[] = {"failure",   "neutral", "cancelled",  "skipped",
                              "timed_out", "stale",   "in_progress"};
    for (size_t i = 0; required_checks[i]; i++) {
        for (size_t j = 0; j < COUNT(outcomes); j++)
            assert_spoiled(it->attestation.checks.items[i].conclusion = outcomes[j], "checks_not_green");
        assert_spoiled(it->attestation.checks.items[i].name = "another", "checks_not_green");
        assert_spoiled(it->attestation.checks.items[i].commit = OTHER_COMMIT, "checks_not_green");
        assert_spoiled(PUSH(test_arena(), &it->attestation.checks,
                            (CheckRun){required_checks[i], 2, TEST_COMMIT, "failure"}),
                       "checks_not_green");
    }
}

Test(gate, its_record_and_its_checks_are_the_repositorys) {
    cr_assert(bytes_is(decision_record(), read_file(source_path("docs/security.md"))));
    const char *workflow = read_file(source_path(".github/workflows/cutover.yml"));
    assert_mentions(workflow,
                    format("check: [%s]", texts_join(test_arena(), texts_of(required_checks), ", ")));
    for (size_t i = 0; required_checks[i]; i++)
        assert_mentions(read_file(source_path("scripts/check")), format("\n%s)", required_checks[i]));
}

Test(namespaces, each_setting_that_bars_them_has_its_own_cure) {
    const struct {
        NamespaceSettings settings;
        const char *cure;
    } cases[] = {
        {{1, 1, 1000}, "deploy/apparmor/install '/opt/capgate'"},
        {{-1, 0, 1000}, "kernel.unprivileged_userns_clone=1"},
        {{1, -1, 0}, "user.max_user_namespaces="},
        {{0, 1, 1000}, "in a container"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_mentions(namespaces_diagnose(test_arena(), EPERM, cases[i].settings, "/opt/capgate").cure,
                        cases[i].cure);
}
