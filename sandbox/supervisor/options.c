#include "sandbox/supervisor/options.h"

#include "sandbox/link/leases.h"

#include <stdio.h>
#include <stdlib.h>

#define CAPACITY_MAX 2048
#define SPARE_SLOTS_MAX 64
#define AT(member) offsetof(SupervisorOptions, member)

static const Flag flags[] = {
    {"socket", FLAG_TEXT, AT(socket), "PATH", "The Unix socket to listen at."},
    {"state-dir", FLAG_TEXT, AT(state_dir), "FOLDER", "Where images and runs' files are kept.",
     .required = true},
    {"grant-key", FLAG_TEXTS, AT(grant_keys), "FILE", "A public key that signs grants."},
    {"evidence-key", FLAG_TEXT, AT(evidence_key), "FILE",
     "The private key that signs reports; by default evidence.key in the state folder. Made if absent."},
    {"worker-user", FLAG_TEXT, AT(worker_user), "USER", "The one user who may connect; by default this one."},
    {"capacity", FLAG_NUMBER, AT(capacity), "N", "How many ops may run at once.", .fallback = "64"},
    {"spare-slots", FLAG_NUMBER, AT(spare_slots), "N",
     "Sandboxes started ahead of time for each plan in use.", .fallback = "2"},
    {"browsers", FLAG_NUMBER, AT(sessions[SESSION_BROWSER].capacity), "N",
     "How many browser sessions may be open at once.", .fallback = "16"},
    {"browser-idle", FLAG_DURATION, AT(sessions[SESSION_BROWSER].idle_ms), "TIME",
     "A browser session closes after so long without a step.", .fallback = "10m"},
    {"sessions", FLAG_NUMBER, AT(sessions[SESSION_PROCESS].capacity), "N",
     "How many sessions of processes may be open at once.", .fallback = "32"},
    {"session-idle", FLAG_DURATION, AT(sessions[SESSION_PROCESS].idle_ms), "TIME",
     "A session of processes closes after so long without a step.", .fallback = "4h"},
    {"bwrap", FLAG_TEXT, AT(bwrap), "PATH", "bubblewrap; by default the one on PATH."},
    {"bwrap-hash", FLAG_TEXT, AT(bwrap_hash), "HASH", "Start only if bubblewrap has this hash."},
    {"shell", FLAG_TEXT, AT(shell), "PATH", "capgate-shell; by default the one beside this program."},
    {"egress", FLAG_TEXT, AT(egress), "PATH", "capgate-egress; by default the one beside this program."},
    {"link-range", FLAG_TEXT, AT(link_range), "CIDR",
     "Where each link takes its /30 from: all or part of the default.", .fallback = LEASE_RANGE},
    {"first-uid", FLAG_NUMBER, AT(first_uid), "UID", "Under root: the start of the uids that sandboxes get.",
     .fallback = "1879048192"},
    {"seccomp-log", FLAG_SWITCH, AT(seccomp_log), NULL,
     "Log unlisted system calls instead of denying them. Production ops are then refused."},
    {"check", FLAG_SWITCH, AT(check), NULL,
     "Build one trial sandbox, print what this host can do, and exit."},
    GATE_FLAGS(AT(gate)),
    {0},
};

static const char *misuse(const SupervisorOptions *options) {
    if (!options->check && (!options->socket || options->grant_keys.count == 0))
        return "--socket and --grant-key are required";
    if (options->capacity < 1 || options->capacity > CAPACITY_MAX)
        return "--capacity must be from 1 to 2048";
    if (options->spare_slots > SPARE_SLOTS_MAX)
        return "--spare-slots must be at most 64";
    if (options->first_uid < 1000 || options->first_uid > INT32_MAX - MIB)
        return "--first-uid must be from 1000 to 2146435071";
    return NULL;
}

void supervisor_options_parse(Arena *arena, int argc, char **argv, SupervisorOptions *options) {
    flags_parse_daemon(arena, argc, argv,
                       "Runs each granted op in a sandbox of its own, and signs the evidence.", flags,
                       options);
    const char *problem = misuse(options);
    if (problem) {
        fprintf(stderr, "capgate-supervisor: %s\n", problem);
        exit(2);
    }
}
