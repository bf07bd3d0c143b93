#include "cli/battery/battery.h"

#include "cli/api.h"
#include "cli/battery/stage.h"
#include "cli/battery/verdict.h"
#include "cli/config/apply.h"
#include "cli/local.h"
#include "cli/print.h"
#include "lib/base/file.h"
#include "lib/base/version.h"
#include "sandbox/probe/scene.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SPECIALIST "battery"
#define SHARED_SESSION "shared"
#define PATIENCE_MS (15 * MINUTE_MS)
#define PROBE_PATIENCE_MS (2 * MINUTE_MS)

typedef struct {
    Cli *cli;
    const BatteryOrder *order;
    Stage *stage;
    const char *program; /* the probe's path in the sandbox */
    Json *probes;
    Json *results, *session_results;
} Battery;

static Result lines_parse(Arena *arena, Bytes text, Json **rows) {
    *rows = json_new_array(arena);
    for (Bytes line; bytes_split(&text, '\n', &line);) {
        Json *row = NULL;
        if (line.size > 0)
            TRY(json_parse(arena, line, &row));
        if (row)
            json_append(*rows, row);
    }
    return ok();
}

static Result output_of(Cli *cli, const ChildPlan *plan, Bytes input, Json **rows) {
    ChildOutput output;
    TRY(child_run(cli->loop, cli->arena, plan, input, PATIENCE_MS, &output));
    if (output.exit_code != 0)
        return fail(REASON_UNAVAILABLE, "the battery could not run: %.*s",
                    BYTES_FORMAT(bytes_trim(output.err)));
    return lines_parse(cli->arena, output.out, rows);
}

static Result capgate_call(Cli *cli, Texts arguments, Bytes input, Json **rows) {
    const char *program = NULL;
    const char *org = NULL;
    TRY(path_beside_self(cli->arena, "capgate", &program));
    TRY(api_org(cli, &org));
    ChildPlan plan = {.environment =
                          TEXTS(PROBE_VARIABLE "=1", text_format(cli->arena, "CAPGATE_ORG=%s", org),
                                text_format(cli->arena, "CAPGATE_DIR=%s", cli->directory)),
                      .inherit_environment = true};
    PUSH(cli->arena, &plan.argv, program);
    texts_append(cli->arena, &plan.argv, arguments);
    return output_of(cli, &plan, input, rows);
}

static const char *probe_name(const Json *probe) {
    return json_get_text(probe, "probe");
}

static Result probes_choose(Battery *battery) {
    Cli *cli = battery->cli;
    Texts only = battery->order->only;
    Json *all = NULL;
    TRY(output_of(cli, &(ChildPlan){TEXTS(battery->stage->probe, "list")}, (Bytes){0}, &all));
    Texts names = {0};
    battery->probes = json_new_array(cli->arena);
    for (size_t i = 0; i < json_count(all); i++) {
        PUSH(cli->arena, &names, probe_name(json_at(all, i)));
        if (only.count == 0 || texts_contain(only, probe_name(json_at(all, i))))
            json_append(battery->probes, json_at(all, i));
    }
    for (size_t i = 0; i < only.count; i++)
        if (!texts_contain(names, only.items[i]))
            return fail(REASON_USAGE, "there is no probe \"%s\"; `capgate-probe list` names them",
                        only.items[i]);
    return ok();
}

/* Production takes only an image, and the probe needs nothing else in it. Elsewhere the root is the host's
 * libraries, which is the wider one to try. */
static Result root_choose(Battery *battery, Json *manifest) {
    Cli *cli = battery->cli;
    Json *reply = NULL;
    TRY(api_get(cli, "/v1/me", &reply));
    const char *environment = json_get_text(reply, "environment");
    json_set_text(manifest, "environment", environment);
    battery->program = battery->stage->probe;
    if (!text_equal(environment, "production")) {
        json_set(manifest, "runtimePaths", json_new_texts(cli->arena, TEXTS(battery->stage->programs)));
        return ok();
    }
    const char *image = path_join(cli->arena, battery->stage->folder, "image");
    TRY(directory_make(path_join(cli->arena, image, "opt/battery"), 0755));
    Texts names = TEXTS(path_base(battery->stage->probe), PROBE_UNLISTED);
    for (size_t i = 0; i < names.count; i++)
        if (link(path_join(cli->arena, battery->stage->programs, names.items[i]),
                 text_format(cli->arena, "%s/opt/battery/%s", image, names.items[i])) < 0)
            return fail_errno("%s", image);
    battery->program = path_join(cli->arena, "/opt/battery", names.items[0]);
    TRY(capgate_call(cli, TEXTS("image", "import", "--json", "--name", SPECIALIST, image), (Bytes){0},
                     &reply));
    json_set(manifest, "image", json_find(reply, "/0/digest"));
    return ok();
}

static Result manifest_publish(Battery *battery) {
    Arena *arena = battery->cli->arena;
    Json *manifest = json_new_object(arena);
    TRY(root_choose(battery, manifest));
    json_set_text(manifest, "runnerVersion", CAPGATE_VERSION);
    json_set_text(manifest, "eventSchemaVersion", "v1");
    json_set(manifest, "allowedOps", json_new_texts(arena, TEXTS("exec_argv", "session_step")));
    json_set(manifest, "allowedExecutables", json_new_texts(arena, TEXTS(battery->program)));
    json_set(manifest, "sandboxModes", json_new_texts(arena, TEXTS("workspace-write", "network-off")));
    json_set_text(manifest, "networkPolicy", "off");
    json_set_int(manifest, "maxRuntimeMs", PATIENCE_MS);
    json_set_int(manifest, "maxOutputBytes", PROBE_OUTPUT_MAX);
    Json *limits = json_set_object(manifest, "limits");
    json_set_int(limits, "pidsMax", PROBE_PIDS_MAX);
    json_set_int(limits, "memoryMaxBytes", PROBE_MEMORY_MAX);
    json_set_int(limits, "workspaceOutputMaxBytes", PROBE_DISK_MAX);
    json_set_int(limits, "workspaceLogsMaxBytes", PROBE_DISK_MAX);
    json_set_int(limits, "workspaceTmpMaxBytes", PROBE_DISK_MAX);
    json_set_int(limits, "workspaceFilesMax", PROBE_FILES_MAX);
    const char *folder = path_join(arena, battery->stage->folder, "config");
    TRY(directory_make(folder, 0700));
    TRY(file_replace(path_join(arena, folder, "manifest.json"), json_pretty(arena, manifest), 0600));
    TRY(file_replace(path_join(arena, folder, "policy.json"),
                     BYTES("{\"rules\":[{\"id\":\"battery\",\"effect\":\"allow\",\"when\":{\"op\":[\"exec_"
                           "argv\",\"session_step\"]}}]}"),
                     0600));
    return config_apply(battery->cli,
                        &(ApplyOrder){folder, SPECIALIST, battery->order->key, HOUR_MS, .quiet = true});
}

static Texts probe_argv(const Battery *battery, Arena *arena, bool control, const Json *probe) {
    const char *words[] = {control ? battery->stage->probe : battery->program,
                           control ? "control" : "attempt",
                           probe_name(probe),
                           battery->stage->canary,
                           text_format(arena, "%d", getpid()),
                           text_format(arena, "%d", battery->stage->port)};
    return (Texts){memcpy(NEW_ARRAY(arena, const char *, COUNT(words)), (void *)words, sizeof words),
                   COUNT(words)};
}

static Json *op_add(Arena *arena, Json *ops, const char *id, const char *kind, const char *session) {
    Json *op = JSON_OF(arena, {"id", id}, {"op", kind});
    Json *args = json_set_object(op, "args");
    json_set_text(args, "sessionId", session);
    json_append(ops, op);
    return args;
}

/* Those that may fill a session or end it have one of their own. */
static const char *session_of(const Json *probe) {
    const char *judged = json_get_text(probe, "judged");
    return judged && !text_equal(judged, JUDGED_FILTERED) ? probe_name(probe) : SHARED_SESSION;
}

static const char *closing_id(Arena *arena, const char *session) {
    return text_format(arena, "%s.close", session);
}

static void closing_add(Arena *arena, Json *ops, const char *session) {
    json_set_text(op_add(arena, ops, closing_id(arena, session), "session_step", session), "action", "close");
}

static Json *attempts_plan(const Battery *battery, bool in_session) {
    Arena *arena = battery->cli->arena;
    Json *ops = json_new_array(arena);
    bool shared = false;
    for (size_t i = 0; i < json_count(battery->probes); i++) {
        const Json *probe = json_at(battery->probes, i);
        const char *session = in_session ? session_of(probe) : NULL;
        Json *args = op_add(arena, ops, probe_name(probe), "exec_argv", session);
        json_set(args, "argv", json_new_texts(arena, probe_argv(battery, arena, false, probe)));
        bool outstays = text_equal(json_get_text(probe, "judged"), JUDGED_TIMED_OUT);
        json_set_int(args, "timeoutMs", outstays ? PROBE_TIMEOUT_MS : PROBE_PATIENCE_MS);
        if (text_equal(session, SHARED_SESSION))
            shared = true;
        else if (session)
            closing_add(arena, ops, session);
    }
    if (shared)
        closing_add(arena, ops, SHARED_SESSION);
    return ops;
}

static const Json *result_of(const Json *results, const char *id) {
    for (size_t i = 0; i < json_count(results); i++)
        if (text_equal(json_get_text(json_at(results, i), "id"), id))
            return json_at(results, i);
    return NULL;
}

static Result attempts_run(const Battery *battery, bool in_session, Json **results) {
    const Json *all = attempts_plan(battery, in_session);
    AUTO_BUFFER Buffer ops = buffer_new(BUFFER_ROOMY);
    for (size_t i = 0; i < json_count(all); i++) {
        json_write(&ops, json_at(all, i));
        buffer_append_byte(&ops, '\n');
    }
    return capgate_call(battery->cli, TEXTS("run", "--specialist", SPECIALIST, "--in", battery->stage->seed),
                        buffer_bytes(&ops), results);
}

/* It is given what a careless sandbox would leak: a variable and a descriptor. */
static Result control_run(const Battery *battery, Arena *arena, ProbeTrial *trial) {
    if (loop_stopping(battery->cli->loop))
        return fail(REASON_CANCELLED, "the battery was interrupted");
    const char *workspace = NULL;
    TRY(stage_workspace(arena, battery->stage, probe_name(trial->probe), &workspace));
    AUTO_CLOSE int leak = open("/dev/null", O_WRONLY | O_CLOEXEC);
    ChildPlan plan = {probe_argv(battery, arena, true, trial->probe), TEXTS(PROBE_VARIABLE "=1"),
                      .directory = workspace, .fds = &(ChildFd){leak, STDERR_FILENO + 1}, .fd_count = 1};
    ChildOutput output;
    Result ran = child_run(battery->cli->loop, arena, &plan, (Bytes){0}, PATIENCE_MS, &output);
    TRY(tree_remove_at(AT_FDCWD, workspace));
    TRY(ran);
    trial->control = text_from(arena, bytes_trim(output.err));
    trial->control_output_size = output.out.size;
    return ok();
}

/* One control serves both attempts, and the worse verdict counts. */
static Result probe_judge(const Battery *battery, const Json *probe, Table *table, size_t *tally) {
    AUTO_ARENA Arena *arena = arena_new();
    const Json *result = result_of(battery->results, probe_name(probe));
    ProbeTrial trial = {probe, result, .canary = hash_of(battery->stage->canary_content),
                        .canary_intact = stage_canary_intact(battery->stage)};
    TRY(control_run(battery, arena, &trial));
    const char *inside = NULL, *in_session = NULL;
    Verdict verdict = trial_judge(arena, &trial, &inside);
    if (battery->order->in_session) {
        trial.result = result_of(battery->session_results, probe_name(probe));
        trial.closing = result_of(battery->session_results, closing_id(arena, session_of(probe)));
        Verdict of_step = trial_judge(arena, &trial, &in_session);
        verdict = of_step < verdict ? of_step : verdict;
    }
    tally[verdict]++;
    Json *row = JSON_OF(arena, {"probe", probe_name(trial.probe)});
    json_set(row, "guard", json_get(trial.probe, "guard"));
    json_set_text(row, "verdict", verdict_names[verdict]);
    json_set_text(row, "outside", trial.control);
    json_set_text(row, "inside", inside);
    json_set_text(row, "inSession", in_session);
    json_set(row, "runId", json_get(result, "runId"));
    json_set(row, "sandboxBackend", json_find(result, "/evidence/sandboxBackend"));
    json_set(row, "enforcedBy", json_find(result, "/evidence/limits/enforcedBy"));
    table_add(table, row);
    return ok();
}

static Result battery_fire(Battery *battery) {
    bool in_session = battery->order->in_session;
    const TableColumn columns[] = {{"PROBE", "/probe"},
                                   {"GUARD", "/guard"},
                                   {"VERDICT", "/verdict"},
                                   {"OUTSIDE", "/outside"},
                                   {"INSIDE", "/inside"},
                                   {in_session ? "IN A SESSION" : NULL, in_session ? "/inSession" : NULL},
                                   {0}};
    Cli *cli = battery->cli;
    TRY(manifest_publish(battery));
    TRY(attempts_run(battery, false, &battery->results));
    if (in_session)
        TRY(attempts_run(battery, true, &battery->session_results));
    Table *table = table_new(cli, columns);
    size_t tally[VERDICT_STOPPED + 1] = {0};
    for (size_t i = 0; i < json_count(battery->probes); i++)
        TRY(probe_judge(battery, json_at(battery->probes, i), table, tally));
    table_finish(table, NULL);
    if (!cli->json)
        print_notice(cli,
                     "%zu stopped, %zu failed, %zu unproven (this host stops them outside the sandbox too).",
                     tally[VERDICT_STOPPED], tally[VERDICT_FAILED], tally[VERDICT_UNPROVEN]);
    if (tally[VERDICT_FAILED] > 0)
        cli->exit_code = EXIT_REFUSED;
    return ok();
}

Result battery_run(Cli *cli, const BatteryOrder *order) {
    Battery battery = {cli, order};
    loop_stop_on_signals(cli->loop); /* so that the stage is taken down after Ctrl-C too */
    TRY(stage_build(cli->arena, &battery.stage));
    TRY(probes_choose(&battery));
    if (local_is_served(cli))
        return battery_fire(&battery);
    cli->directory = path_join(cli->arena, battery.stage->folder, "deployment");
    cli->org = NULL;
    unsetenv("CAPGATE_TOKEN_FILE");
    if (!cli->json)
        print_notice(cli, "No deployment is running, so the battery starts one of its own.");
    Child dev = {0};
    TRY(local_start(cli, &dev));
    Result result = battery_fire(&battery);
    local_stop(cli, &dev);
    return result;
}
