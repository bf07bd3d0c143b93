/* The small closed vocabularies that manifests, ops and grants share. Each list of names is indexed by its
 * enum and ends with NULL, as ENUM_FIELD wants; zero is always the choice that allows least. */
#pragma once

#include "lib/base/result.h"

typedef enum {
    ENVIRONMENT_UNSET,
    ENVIRONMENT_DEVELOPMENT,
    ENVIRONMENT_STAGING,
    ENVIRONMENT_PRODUCTION
} Environment;
extern const char *const environment_names[];

/* In rising order of reach. */
typedef enum { NETWORK_OFF, NETWORK_PROXY_ONLY, NETWORK_ALLOWLIST, NETWORK_FULL } NetworkMode;
extern const char *const network_mode_names[];

/* A run has one of the file modes. The two network modes appear only in a manifest's list. */
typedef enum {
    SANDBOX_READ_ONLY,
    SANDBOX_WORKSPACE_WRITE,
    SANDBOX_ARTIFACT_WRITE,
    SANDBOX_DANGER_FULL_ACCESS,
    SANDBOX_NETWORK_OFF,
    SANDBOX_NETWORK_PROXY_ONLY,
} SandboxMode;
extern const char *const sandbox_mode_names[];

/* Whether a program may write output/ and tmp/, and whether artifact_write may write output/.
 * Both may always write logs/. */
bool mode_lets_programs_write_output(SandboxMode mode);
bool mode_lets_programs_write_tmp(SandboxMode mode);
bool mode_lets_ops_write_output(SandboxMode mode);

/* Of an artifact, indexed by whether it is sensitive. */
extern const char *const redaction_level_names[];

/* What the redactor can find in any text: "email", "card" and "nationalId". */
extern const char *const redact_pattern_names[];
