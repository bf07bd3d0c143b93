#include "lib/wire/report.h"

#include "lib/wire/agent.h"
#include "lib/wire/started.h"
#include "lib/wire/view.h"

static const char *const violation_kind_names[] = {"syscall", "executable", "path", "network", NULL};

static const Field violation_fields[] = {
    {ENUM_FIELD("kind", Violation, kind, violation_kind_names), .required = true},
    {TEXT_FIELD("name", Violation, name), .required = true},
    {TEXT_FIELD("reason", Violation, reason)},
    {TEXT_FIELD("message", Violation, message)},
    {0},
};
const Shape violation_shape = {.size = sizeof(Violation), .fields = violation_fields};

static const Shape stream_shape =
    SHAPE(StreamOutput, {HASH_FIELD("contentHash", StreamOutput, content_hash), .required = true},
          {INT_FIELD("size", StreamOutput, size), .required = true});

const Shape outputs_shape = SHAPE(
    Outputs, {OBJECTS_FIELD("changes", Outputs, changes, &workspace_entry_shape)},
    {OBJECTS_FIELD("unfinished", Outputs, unfinished, &workspace_entry_shape)},
    {BYTES_FIELD("started", Outputs, started), .max = STARTED_UNCONFIRMED_MAX},
    {INT_FIELD("startedFrom", Outputs, started_from)},
    {POINTER_FIELD("stdout", Outputs, standard_output, &stream_shape)},
    {POINTER_FIELD("stderr", Outputs, standard_error, &stream_shape)},
    {OBJECTS_FIELD("attachments", Outputs, attachments, &attached_shape), .max = STEP_ATTACHMENTS_MAX + 1});

static const Field report_fields[] = {
    {HASH_FIELD("grantHash", Report, grant_hash), .required = true},
    {HASH_FIELD("resultHash", Report, result_hash), .required = true},
    {HASH_FIELD("outputHash", Report, output_hash), .required = true},
    {TEXT_FIELD("reason", Report, reason)},
    {TEXT_FIELD("message", Report, message)},
    {OBJECTS_FIELD("violations", Report, violations, &violation_shape), .max = VIOLATIONS_MAX},
    {OBJECT_FIELD("evidence", Report, evidence, &evidence_shape), .required = true},
    {TEXTS_FIELD("programs", Report, programs)},
    {0},
};
const Shape report_shape = {.size = sizeof(Report), .fields = report_fields};

Result outputs_parse(Arena *arena, Bytes text, Outputs *outputs) {
    *outputs = (Outputs){0};
    return text.size ? shape_parse(arena, &outputs_shape, text, outputs) : ok();
}

bool op_left_unfinished(OpKind op, Reason reason) {
    return op_spec(op)->runs_program &&
           (reason == REASON_TIMEOUT || reason == REASON_MEMORY_LIMIT || reason == REASON_QUOTA_EXCEEDED);
}

static Result require(bool holds, const char *otherwise) {
    return holds ? ok() : fail(REASON_EVIDENCE_INVALID, "%s", otherwise);
}

static bool limits_equal(const Limits *left, const Limits *right) {
    return left->pids_max == right->pids_max && left->memory_max_bytes == right->memory_max_bytes &&
           json_same(left->cpu_max, right->cpu_max) && left->io_max == right->io_max &&
           left->workspace_output_max_bytes == right->workspace_output_max_bytes &&
           left->workspace_logs_max_bytes == right->workspace_logs_max_bytes &&
           left->workspace_tmp_max_bytes == right->workspace_tmp_max_bytes &&
           left->workspace_files_max == right->workspace_files_max;
}

static Result check_production_backend(const Evidence *evidence) {
    const Enforcements *by = &evidence->limits.enforced_by;
    TRY(require(by->pids == ENFORCED_CGROUP_V2 && by->memory == ENFORCED_CGROUP_V2 &&
                    by->cpu == ENFORCED_CGROUP_V2 && by->io == ENFORCED_CGROUP_V2 &&
                    evidence->observed.cgroup,
                "cgroup v2 did not enforce every limit"));
    TRY(require(by->workspace == ENFORCED_PROJECT_QUOTA, "no project quota bounded the workspace"));
    TRY(require(evidence->observed.seccomp == SECCOMP_ENFORCES, "seccomp only logged"));
    TRY(require(evidence->observed.uid_distinct, "the sandbox shared its uid"));
    return require(evidence->landlock.enforced, "Landlock was not enforced");
}

static Result check_evidence(const Evidence *evidence, const Grant *grant) {
    TRY(observed_check(&evidence->observed));
    bool lives_on = evidence->session_open && grant->session && !grant->session->closes;
    TRY(require(lives_on || cleanup_complete(evidence->cleanup), "the sandbox's cleanup was not complete"));
    TRY(require(hash_equal(evidence->operation_manifest_hash, op_table_hash()),
                "the supervisor has another table of ops"));
    TRY(require(hash_equal(evidence->image, grant->image), "the root was not the granted image"));
    TRY(require(limits_equal(&evidence->limits.manifest, &grant->limits) &&
                    evidence->limits.stdio_max_bytes == grant->stdio_max_bytes,
                "the limits were not the granted ones"));
    if (evidence->backend == BACKEND_PRODUCTION)
        TRY(check_production_backend(evidence));
    if (grant->environment == ENVIRONMENT_PRODUCTION) {
        TRY(require(evidence->backend == BACKEND_PRODUCTION,
                    "production accepts only the linux-bwrap-supervisor backend"));
        TRY(require(hash_present(evidence->image), "production needs an image"));
    }
    return ok();
}

static bool may_change(const Grant *grant, const WorkspaceEntry *change) {
    OpWorkspaceRule files = op_spec(grant->op)->workspace;
    if ((files != FILES_WRITE_ONE && files != FILES_BY_MODE) ||
        !view_shows(view_of_grant(grant), change->path))
        return false;
    if (grant->session && grant->session->server &&
        !folders_hold(grant->session->server->writable, change->path))
        return false;
    if (path_in_agent_home(change->path)) /* in every mode; the home itself is a folder for good */
        return !text_equal(change->path, AGENT_HOME) || (!change->deleted && change->kind == ENTRY_FOLDER);
    WorkspaceArea area = workspace_area(change->path);
    if (!area_is_like_output(area))
        return area == AREA_LOGS;
    return files == FILES_WRITE_ONE ? mode_lets_ops_write_output(grant->mode)
                                    : mode_lets_programs_write_output(grant->mode);
}

static Result check_changes(Arena *arena, WorkspaceDelta changes, const Grant *grant) {
    Map *seen = map_new_in(arena);
    for (size_t i = 0; i < changes.count; i++) {
        const char *path = changes.items[i].path;
        if (!may_change(grant, &changes.items[i]))
            return fail(REASON_EVIDENCE_INVALID, "the op may not change %s", path);
        if (map_put(seen, bytes_of(path), &changes.items[i]))
            return fail(REASON_EVIDENCE_INVALID, "%s is listed twice", path);
    }
    return ok();
}

static Result check_unfinished(Arena *arena, const CheckedReport *checked, const Grant *grant) {
    WorkspaceDelta files = checked->outputs.unfinished;
    for (size_t i = 0; i < files.count; i++)
        TRY(require(op_left_unfinished(grant->op, checked->outcome.reason) &&
                        workspace_entry_has_content(&files.items[i]),
                    "only a stopped program's files can be unfinished"));
    return check_changes(arena, files, grant);
}

static Result read_outcome(const Grant *grant, CheckedReport *checked) {
    const Report *report = &checked->report;
    TRY(require(text_equal(report->reason, report->evidence.denial_reason),
                "the reason and the evidence's denialReason differ"));
    if (!report->reason) {
        TRY(require(json_type(checked->result) == JSON_OBJECT, "there is no result"));
        /* A closing between steps comes under the opening grant, and has run nothing. */
        bool closing = grant->session && !report->evidence.session_open && json_get(checked->result, "cause");
        TRY(require(!op_spec(grant->op)->runs_program || closing ||
                        hash_present(report->evidence.executable_hash),
                    "executableHash is missing"));
        checked->outcome = ok();
        return ok();
    }
    Reason reason = reason_from_name(report->reason);
    TRY(require(reason != REASON_UNSET, "the reason is unknown"));
    checked->outcome = report->message ? fail(reason, "%s", report->message) : fail_plainly(reason);
    return ok();
}

static Result check_all(Arena *arena, const SignedReport *signed_report, PublicKey key, const Grant *grant,
                        Hash grant_hash, CheckedReport *checked) {
    Report *report = &checked->report;
    TRY(envelope_open(arena, signed_report->envelope, REPORT_KIND, REPORT_VERSION, (PublicKeys){&key, 1},
                      &report_shape, report));
    TRY(require(hash_equal(report->grant_hash, grant_hash), "the report is about another grant"));
    TRY(require(hash_equal(report->result_hash, hash_of(signed_report->result)), "the result was altered"));
    TRY(require(hash_equal(report->output_hash, hash_of(signed_report->outputs)),
                "the outputs were altered"));
    TRY(check_evidence(&report->evidence, grant));
    if (signed_report->result.size)
        TRY(json_parse(arena, signed_report->result, &checked->result));
    TRY(outputs_parse(arena, signed_report->outputs, &checked->outputs));
    TRY(check_changes(arena, checked->outputs.changes, grant));
    TRY(require(grant->session || checked->outputs.attachments.count == 0, "only a browser attaches files"));
    TRY(require((grant->session && grant->session->agent) || checked->outputs.started.size == 0,
                "only an agent's session lists started programs"));
    TRY(read_outcome(grant, checked));
    return check_unfinished(arena, checked, grant);
}

Result report_check(Arena *arena, const SignedReport *signed_report, PublicKey key, const Grant *grant,
                    Hash grant_hash, CheckedReport *checked) {
    *checked = (CheckedReport){0};
    Result verdict = check_all(arena, signed_report, key, grant, grant_hash, checked);
    if (succeeded(verdict))
        return verdict;
    *checked = (CheckedReport){0};
    return fail(REASON_EVIDENCE_INVALID, "The sandbox's evidence did not hold: %s", verdict.message);
}
