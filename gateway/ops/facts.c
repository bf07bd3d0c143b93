#include "gateway/ops/facts.h"

#include "gateway/ops/decide.h"
#include "gateway/ops/read_paths.h"
#include "lib/store/approvals.h"

Facts facts_in_run(const Subject *subject, const Run *run) {
    Facts facts = subject->facts;
    facts.mode = run->mode;
    facts.run_labels = run->labels;
    facts.cleared_rules = run->cleared_rules;
    return facts;
}

static Result add_path_facts(Tx *tx, const Run *run, Facts *facts) {
    bool reads = facts->op->kind == OP_ARTIFACT_READ;
    if (!run->workspace.linked && !(reads && run->workspace.sensitive_files > 0))
        return ok();
    WorkspaceResolution resolution;
    TRY(workspace_resolve(tx, run->id, run->workspace.version, op_path(facts->op), &resolution));
    facts->resolved_path = resolution.elsewhere;
    facts->sensitive |= reads && resolution.sensitive;
    return ok();
}

Result facts_for_subject(Tx *tx, const Subject *subject, const Policy *policy, const Run *run, Facts *facts) {
    if (!run) {
        *facts = subject->facts;
        return manifest_run_mode(facts->manifest, NULL, &facts->mode);
    }
    *facts = facts_in_run(subject, run);
    const Op *op = subject->op;
    if (op_path(op))
        return add_path_facts(tx, run, facts);
    if (op->kind != OP_EXEC_ARGV)
        return ok();
    facts->sensitive = run->workspace.sensitive_files > 0;
    bool needs_paths = run->workspace.version > 0 && policy_tests_workspace_paths(policy);
    return needs_paths ? read_paths_of(subject->gateway, tx, policy, run, &facts->read_paths) : ok();
}

/* `reads_sensitive` is the level that an op was decided on. `sensitive` also rises when a rule marks the op,
 * or one of its calls or connections, and so is the level of whatever the op sends once it has started. */
static bool holds_sensitive(const OpRecord *op, FactsMoment moment) {
    if (moment == FACTS_AS_DECIDED)
        return op->reads_sensitive;
    /* A call from a sandbox arrives with its parent's level. Any other op holds nothing until it starts. */
    return (op->parent_id || op->attempt > 0) && op->sensitive;
}

Result facts_for_op(Tx *tx, const Subject *subject, const Policy *policy, const Run *run, const OpRecord *op,
                    FactsMoment moment, Facts *facts) {
    Run seen = *run;
    if (moment != FACTS_TO_DECIDE) {
        seen.workspace.version = op->workspace_version;
        seen.workspace.hash = op->workspace_hash;
        seen.workspace.sensitive_files = 0; /* the op's own level says what its snapshot held */
    }
    if (moment == FACTS_AS_DECIDED)
        seen.labels = op->run_labels;
    TRY(facts_for_subject(tx, subject, policy, &seen, facts));
    facts->sensitive |= holds_sensitive(op, moment);
    facts->connection = moment == FACTS_TO_CONNECT;
    return facts->connection && op->approved ? facts_add_approval(tx, tx_arena(tx), op->approval_id, facts)
                                             : ok();
}

Result facts_add_approval(Tx *tx, Arena *arena, const char *approval_id, Facts *facts) {
    Approval approval;
    TRY(approval_find(tx, approval_id, &approval));
    for (size_t i = 0; i < approval.requirements.count; i++)
        texts_extend(arena, &facts->cleared_rules, TEXTS(approval.requirements.items[i].rule_id));
    return ok();
}
