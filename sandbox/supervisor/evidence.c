/* What happened in a job, written from outside its sandbox: the result, the evidence, the signed report. */
#include "sandbox/supervisor/job.h"

#include "lib/base/file.h"
#include "lib/base/version.h"
#include "sandbox/supervisor/process_table.h"
#include "sandbox/supervisor/sessions.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

static void add_omissions(SandboxJob *job) {
    Omissions *omissions = &job->harvest.omissions;
    for (size_t i = 0; i < omissions->count && i < VIOLATIONS_MAX; i++) {
        const char *path = omissions->items[i].path;
        Bytes name = utf8_repair(job->arena, (Bytes){path, strnlen(path, sizeof omissions->items[i].path)});
        uint32_t kind = omissions->items[i].kind;
        const char *path_text = text_from(job->arena, name);
        const char *why = kind == OMITTED_TARGET    ? "a link's target must be UTF-8"
                          : kind == OMITTED_SPECIAL ? "only files, links and folders are"
                          : kind == OMITTED_HOME    ? "that name is reserved for a confined agent's home"
                          : kind == OMITTED_SIZE ? "with holes and hard links, it is past its folder's limits"
                                                 : "a path must be UTF-8, of at most 1024 bytes";
        job_add_violation(job, (Violation){VIOLATION_PATH, path_text, reason_name(REASON_PATH_NOT_WRITABLE),
                                           text_format(job->arena, "%s was not kept: %s.", path_text, why)});
    }
}

static bool ran_program(const SandboxJob *job) {
    return op_spec(job->order.grant.op)->runs_program && hash_present(job->executable_hash) &&
           (job->exited || !job->ended);
}

static int killing_signal(const SandboxJob *job) {
    if (!job->exited)
        return job->ended ? 0 : SIGKILL;
    return WIFSIGNALED(job->wait_status) ? WTERMSIG(job->wait_status) : 0;
}

static int exit_code(const SandboxJob *job) {
    if (killing_signal(job))
        return 128 + killing_signal(job);
    return job->exited ? WEXITSTATUS(job->wait_status) : failed(job->outcome);
}

static Result describe_program(SandboxJob *job, Json *result) {
    Arena *arena = job->arena;
    json_set_int(result, "exitCode", exit_code(job));
    int signal = killing_signal(job);
    json_set(result, "signal", signal ? json_new_int(arena, signal) : json_new_null(arena));
    for (size_t i = 0; i < COUNT(job->captures); i++) {
        const Capture *capture = &job->captures[i];
        Bytes shown;
        TRY(capture_text(arena, capture, &shown));
        json_set_bytes(result, capture->name, shown);
        json_set_bool(result, text_format(arena, "%sTruncated", capture->name), capture_truncated(capture));
    }
    return ok();
}

static Result write_result(SandboxJob *job, Bytes *text) {
    Json *result = job->result ? job->result : json_new_object(job->arena);
    if (ran_program(job))
        TRY(describe_program(job, result));
    Json *violations = json_set_array(result, "violations");
    for (size_t i = 0; i < job->violations.count; i++)
        json_append(violations, shape_encode(job->arena, &violation_shape, &job->violations.items[i]));
    *text = json_compact(job->arena, result);
    return ok();
}

static Result describe_outputs(SandboxJob *job, Bytes *text) {
    Host *host = &job->supervisor->host;
    Outputs outputs = {.changes = job->harvest.changes,
                       .unfinished = job->harvest.unfinished,
                       .attachments = job->attachments};
    if (ran_program(job)) {
        TRY(capture_pack(job->arena, host, &job->captures[0], &job->harvest.pack, &outputs.standard_output));
        TRY(capture_pack(job->arena, host, &job->captures[1], &job->harvest.pack, &outputs.standard_error));
    }
    if (job->session)
        TRY(agent_session_report(job->arena, &job->session->agent, &outputs));
    if (outputs.started.size > 0 || outputs.changes.count > 0 || outputs.unfinished.count > 0 ||
        outputs.standard_output || outputs.standard_error || outputs.attachments.count > 0)
        *text = shape_write(job->arena, &outputs_shape, &outputs);
    return ok();
}

static Evidence evidence_of(const SandboxJob *job) {
    const Host *host = &job->supervisor->host;
    bool program = ran_program(job);
    Evidence evidence = {
        .backend = host->backend,
        .supervisor_version = CAPGATE_VERSION,
        .supervisor_build = capgate_commit,
        .bwrap_version = host->bwrap.version,
        .bwrap_path = host->bwrap.path,
        .shell_hash = host->shell_hash,
        .operation_manifest_hash = job->supervisor->op_table_hash,
        .profile_hash = job->plan.hash,
        .seccomp_hash = host->filter_hash,
        .image = job->plan.image,
        .executable_hash = job->executable_hash,
        .limits = {job->plan.limits,
                   job->order.grant.stdio_max_bytes,
                   {.workspace = host->quotas ? ENFORCED_PROJECT_QUOTA : ENFORCED_TMPFS,
                    .stdio = ENFORCED_SUPERVISOR}},
        .observed = job->slot->observed,
        .landlock = host->landlock,
        .exit_code = exit_code(job),
        .duration_ms = job->ended_at - job->started_at,
        .stdout_bytes = program ? job->captures[0].size : 0,
        .stderr_bytes = program ? job->captures[1].size : 0,
        .denial_reason = failed(job->outcome) ? reason_name(job->outcome.reason) : NULL,
        .cleanup = job->slot->cleanup,
        .session_open = job->session && !job->session->closed,
    };
    cgroup_enforcements(&host->hierarchy, &evidence.limits.enforced_by);
    return evidence;
}

Result job_report(SandboxJob *job, Frame *frame) {
    Bytes result = BYTES(""), outputs = BYTES("");
    add_omissions(job);
    Result packed = describe_outputs(job, &outputs);
    if (failed(packed)) {
        job_fail(job, blame_full_disk(in_context(packed, "Keeping the op's output"), REASON_WORKER_LOST));
        job->harvest.changes = job->harvest.unfinished = (WorkspaceDelta){0};
    }
    if (ran_program(job) || job->result)
        TRY(write_result(job, &result));
    else if (job->answer.size)
        result = job->answer;
    else if (succeeded(job->outcome))
        result = buffer_bytes(&job->captures[0].memory);

    Report report = {
        .grant_hash = hash_of(job->order.grant_text),
        .result_hash = hash_of(result),
        .output_hash = hash_of(outputs),
        .violations = job->violations,
        .evidence = evidence_of(job),
    };
    if (report.evidence.session_open && job->session->processes)
        report.programs =
            survivors_find(job->arena, &job->session->processes->survivors, job->slot->shell_pid);
    report.reason = report.evidence.denial_reason;
    report.message = report.reason ? job->outcome.message : NULL;
    Bytes envelope = envelope_seal(job->arena, &job->supervisor->evidence_key, REPORT_KIND, REPORT_VERSION,
                                   &report_shape, &report);
    *frame = (Frame){FRAME_REPORT,
                     {envelope, result, outputs},
                     outputs.size > 0 && job->harvest.pack >= 0,
                     job->harvest.pack};
    return ok();
}
