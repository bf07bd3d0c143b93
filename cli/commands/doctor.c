/* capgate doctor: whether this host and this build may take production ops, and how to mend what is not so.
 */
#include "cli/battery/battery.h"
#include "cli/cutover/verdict.h"
#include "cli/print.h"
#include "cli/scope.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/process/child.h"
#include "sandbox/readiness/gate.h"
#include "sandbox/readiness/namespaces.h"

#include <fcntl.h>
#include <stdlib.h>

#define TRIAL_TIMEOUT_MS (2 * MINUTE_MS)

typedef struct {
    const char *state_directory, *bwrap, *bwrap_hash;
    GateOptions gate;
    bool battery;
    BatteryOrder order;
} Options;

static const Flag flags[] = {
    {"state-dir", FLAG_TEXT, offsetof(Options, state_directory), "FOLDER",
     "A folder on the file system where the supervisor keeps its state.", .fallback = "/tmp"},
    {"bwrap", FLAG_TEXT, offsetof(Options, bwrap), "FILE", "The bubblewrap that the supervisor is to use."},
    {"bwrap-hash", FLAG_TEXT, offsetof(Options, bwrap_hash), "HASH", "The hash that it is pinned to."},
    GATE_FLAGS(offsetof(Options, gate)),
    {"battery", FLAG_SWITCH, offsetof(Options, battery), NULL,
     "Instead, run the deny battery on the deployment in --dir, or on a throwaway one."},
    {"battery-key", FLAG_TEXT, offsetof(Options, order.key), "FILE",
     "Signs the battery's manifest; by default manifest.key in --dir."},
    {"probe", FLAG_TEXTS, offsetof(Options, order.only), "NAME", "Run only this probe of the battery."},
    {"in-session", FLAG_SWITCH, offsetof(Options, order.in_session), NULL,
     "Try each probe as a step of a session too."},
    {0},
};

typedef struct {
    const char *name;
    const char *reason;    /* that it fails with */
    bool needs_no_sandbox; /* to be tried */
} Primitive;

/* A failure of either of the first two keeps the rest from being tried. */
static const Primitive primitives[] = {
    {"user namespaces", "user_namespaces_unavailable", .needs_no_sandbox = true},
    {"a trial sandbox: bubblewrap, namespaces, seccomp and the shell", "sandbox_unavailable"},
    {"a pinned bubblewrap", "bwrap_unpinned"},
    {"cgroup v2 with pids, memory, cpu and io", "cgroup_v2_unavailable"},
    {"project quotas", "project_quota_unavailable"},
    {"Landlock", "landlock_unavailable"},
    {"a uid for each sandbox", "distinct_uids_unavailable"},
    {"veth and nftables", "links_unavailable"},
};

typedef struct {
    bool namespaces;
    const SupervisorHello *supervisor; /* NULL if no sandbox could be built */
    Shortfalls all, host;
} Findings;

static Result try_supervisor(Cli *cli, const Options *options, const char *state, SupervisorHello *hello) {
    Arena *arena = cli->arena;
    ChildPlan plan = {scope_command(cli), .inherit_environment = true};
    const char *program = NULL;
    TRY(path_beside_self(arena, "capgate-supervisor", &program));
    PUSH(arena, &plan.argv, program);
    PUSH(arena, &plan.argv, "--check");
    flag_add(arena, &plan.argv, "state-dir", state);
    flag_add(arena, &plan.argv, "bwrap", options->bwrap);
    flag_add(arena, &plan.argv, "bwrap-hash", options->bwrap_hash);
    flag_add(arena, &plan.argv, "attestation", options->gate.attestation);
    for (size_t i = 0; i < options->gate.attestation_keys.count; i++)
        flag_add(arena, &plan.argv, "attestation-key", options->gate.attestation_keys.items[i]);
    for (size_t i = 0; i < options->gate.cosigner_keys.count; i++)
        flag_add(arena, &plan.argv, "cosigner-key", options->gate.cosigner_keys.items[i]);
    ChildOutput output;
    TRY(child_run(cli->loop, arena, &plan, BYTES(""), TRIAL_TIMEOUT_MS, &output));
    if (output.exit_code == 0)
        return shape_parse(arena, &supervisor_hello_shape, output.out, hello);
    Json *line = NULL;
    const char *logged =
        succeeded(json_parse(arena, output.err, &line)) ? json_get_text(line, "message") : NULL;
    return fail(REASON_SANDBOX_UNAVAILABLE, "%s", logged ? logged : text_from(arena, bytes_trim(output.err)));
}

/* In a folder of its own, so a supervisor that is running there is not disturbed. */
static Result run_trial(Cli *cli, const Options *options, Findings *findings) {
    char *state = path_join(cli->arena, options->state_directory, "capgate-doctor-XXXXXX");
    if (!mkdtemp(state))
        return fail_errno("cannot make a folder in %s", options->state_directory);
    SupervisorHello *hello = NEW(cli->arena, SupervisorHello);
    Result trial = try_supervisor(cli, options, state, hello);
    if (succeeded(trial))
        findings->supervisor = hello;
    else
        PUSH(cli->arena, &findings->all,
             (Shortfall){reason_name(REASON_SANDBOX_UNAVAILABLE), text_copy(cli->arena, trial.message),
                         "install bubblewrap 0.8 or later, and keep capgate's programs in one folder"});
    return tree_remove_at(AT_FDCWD, state);
}

static Result examine(Cli *cli, const Options *options, Findings *findings) {
    Arena *arena = cli->arena;
    Shortfall barred;
    findings->namespaces = namespaces_available(arena, &barred);
    if (findings->namespaces)
        TRY(run_trial(cli, options, findings));
    else
        PUSH(arena, &findings->all, barred);
    if (findings->supervisor)
        findings->all = findings->supervisor->shortfalls;
    else
        gate_assess(arena, &options->gate, this_build(), &findings->all);
    for (size_t i = 0; i < findings->all.count; i++)
        if (!gate_reason(findings->all.items[i].reason))
            PUSH(arena, &findings->host, findings->all.items[i]);
    return ok();
}

static const char *primitive_verdict(Arena *arena, const Findings *findings, size_t index) {
    if (texts_contain(verdict_reasons(arena, findings->host), primitives[index].reason))
        return "NO_GO";
    return findings->supervisor || (primitives[index].needs_no_sandbox && findings->namespaces) ? "GO"
                                                                                                : "UNTRIED";
}

static Json *report_json(Arena *arena, const Findings *findings) {
    const SupervisorHello *supervisor = findings->supervisor;
    Json *report = verdict_json(arena, findings->all), *list = json_set_array(report, "primitives");
    for (size_t i = 0; i < COUNT(primitives); i++) {
        Json *entry = json_append_object(list);
        json_set_text(entry, "name", primitives[i].name);
        json_set_text(entry, "verdict", primitive_verdict(arena, findings, i));
    }
    SmokeTest smoke = {verdict_name(findings->host),
                       supervisor ? sandbox_backend_names[supervisor->backend] : NULL,
                       supervisor ? supervisor->build : NULL, verdict_reasons(arena, findings->host)};
    json_set(report, "smokeTest", shape_encode(arena, &smoke_test_shape, &smoke));
    return report;
}

static const char *conclusion(const Findings *findings) {
    if (findings->all.count == 0)
        return "GO: this host and this build may take production ops.";
    if (findings->supervisor)
        return "NO_GO for production. Sandboxes work here for development and staging.";
    return "NO_GO: no sandbox can be built here, so nothing will run.";
}

static const char *report_text(Arena *arena, const Findings *findings) {
    Buffer text = buffer_new(BUFFER_ROOMY);
    for (size_t i = 0; i < COUNT(primitives); i++)
        buffer_printf(&text, "%-8s%s\n", primitive_verdict(arena, findings, i), primitives[i].name);
    buffer_printf(&text, "%-8sthe cutover gate: cosigners, smoke test, CI and attestation\n\n",
                  findings->all.count > findings->host.count ? "NO_GO" : "GO");
    for (size_t i = 0; i < findings->all.count; i++)
        verdict_describe(&text, &findings->all.items[i]);
    buffer_append_text(&text, conclusion(findings));
    return buffer_take(&text, arena).data;
}

static Result doctor(Cli *cli) {
    const Options *options = cli->options;
    if (options->battery || options->order.in_session || options->order.only.count > 0)
        return battery_run(cli, &options->order);
    Findings findings = {0};
    TRY(examine(cli, options, &findings));
    print_outcome(cli, report_json(cli->arena, &findings), "%s", report_text(cli->arena, &findings));
    cli->exit_code = findings.all.count == 0 ? EXIT_DONE : EXIT_REFUSED;
    return ok();
}

const Command doctor_command = {
    "doctor",
    "Say whether this host is GO or NO_GO for production, and why.",
    doctor,
    FLAGS(flags, Options),
    .flags_from_environment = true,
    .details = "Builds a real sandbox as the supervisor would. Run it as the supervisor's user and with its "
               "settings.\n"
               "Exits 0 only for GO.",
    .examples = "capgate doctor\n"
                "capgate doctor --battery\n"
                "sudo capgate doctor --state-dir /srv/capgate --bwrap-hash sha256:... --json > smoke.json",
};
