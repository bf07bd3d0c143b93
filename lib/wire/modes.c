#include "lib/wire/modes.h"

const char *const environment_names[] = {"", "development", "staging", "production", NULL};
const char *const network_mode_names[] = {"off", "proxy-only", "allowlist", "full", NULL};
const char *const sandbox_mode_names[] = {"read-only",
                                          "workspace-write",
                                          "artifact-write",
                                          "danger-full-access",
                                          "network-off",
                                          "network-proxy-only",
                                          NULL};
const char *const redaction_level_names[] = {"normal", "sensitive", NULL};
const char *const redact_pattern_names[] = {"email", "card", "nationalId", NULL};

bool mode_lets_programs_write_output(SandboxMode mode) {
    return mode == SANDBOX_WORKSPACE_WRITE || mode == SANDBOX_DANGER_FULL_ACCESS;
}

bool mode_lets_programs_write_tmp(SandboxMode mode) {
    return mode_lets_ops_write_output(mode);
}

bool mode_lets_ops_write_output(SandboxMode mode) {
    return mode_lets_programs_write_output(mode) || mode == SANDBOX_ARTIFACT_WRITE;
}
