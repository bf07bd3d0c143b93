/* capgate-supervisor's command line. */
#pragma once

#include "lib/base/flags.h"
#include "sandbox/readiness/gate.h"
#include "sandbox/supervisor/session_rules.h"

typedef struct {
    GateOptions gate;
    const char *socket;
    const char *state_dir;
    Texts grant_keys;
    const char *evidence_key;
    const char *worker_user;
    int64_t capacity;
    int64_t spare_slots;
    SessionLimits sessions[SESSION_KINDS];
    const char *bwrap;
    const char *bwrap_hash;
    const char *shell;
    const char *egress;
    const char *link_range;
    int64_t first_uid;
    bool seccomp_log;
    bool check;
} SupervisorOptions;

/* Exits after --help, --version or misuse. */
void supervisor_options_parse(Arena *arena, int argc, char **argv, SupervisorOptions *options);
