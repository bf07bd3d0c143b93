#include "sandbox/readiness/attestation.h"

#include "lib/base/embedded.h"

const char *const required_checks[] = {
    "units", "schema-drift", "no-bypass", "evidence-validation", "deny-battery", NULL};

const Shape cosignature_shape =
    SHAPE(Cosignature, {HASH_FIELD("recordHash", Cosignature, record_hash), .required = true},
          {TIME_FIELD("signedAt", Cosignature, signed_at), .required = true});

static const Field smoke_test_fields[] = {
    {TEXT_FIELD("verdict", SmokeTest, verdict), .required = true},
    {TEXT_FIELD("backend", SmokeTest, backend)},
    {TEXT_FIELD("commit", SmokeTest, commit)},
    {TEXTS_FIELD("reasons", SmokeTest, reasons), .always = true},
    {0},
};
const Shape smoke_test_shape = {sizeof(SmokeTest), smoke_test_fields};

static const Shape check_run_shape =
    SHAPE(CheckRun, {TEXT_FIELD("name", CheckRun, name), .required = true},
          {INT_FIELD("id", CheckRun, id), .required = true},
          {TEXT_FIELD("commit", CheckRun, commit), .required = true},
          {TEXT_FIELD("conclusion", CheckRun, conclusion), .required = true});

const Shape attestation_shape =
    SHAPE(Attestation, {TEXT_FIELD("commit", Attestation, commit), .required = true},
          {TEXT_FIELD("apiUrl", Attestation, api_url), .required = true},
          {TEXT_FIELD("repository", Attestation, repository), .required = true},
          {HASH_FIELD("recordHash", Attestation, record_hash), .required = true},
          {OBJECTS_FIELD("cosignatures", Attestation, cosignatures, &envelope_shape), .required = true},
          {OBJECT_FIELD("smokeTest", Attestation, smoke, &smoke_test_shape), .required = true},
          {OBJECTS_FIELD("checks", Attestation, checks, &check_run_shape), .required = true},
          {TIME_FIELD("attestedAt", Attestation, attested_at), .required = true});

Bytes decision_record(void) {
    return embedded_record[0].content;
}
