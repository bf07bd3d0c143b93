#include "gateway/ops/facts.h"

#include "gateway/ops/read_paths.h"
#include "lib/store/approvals.h"

/* The run, with that view of the workspace and the labels of the query's moment. */
static Run run_as_seen(const FactsQuery *query, WorkspaceView view) {
    Run seen = *query->run;
    seen.workspace = workspace_seen(seen.workspace, view);
    if (query->moment == FACTS_AS_DECIDED || query->moment == FACTS_TO_CONNECT) {
        seen.workspace.version = query->op->workspace_version;
        seen.workspace.hash = query->op->workspace_hash;
        seen.workspace.sensitive_files = 0; /* the op's own level says what its snapshot held */
    }
    if (query->moment == FACTS_AS_DECIDED)
        seen.labels = query->op->run_labels;
    return seen;
}

static Result load_files(Tx *tx, const FactsQuery *query, FactsLoaded *loaded) {
    const Op *op = query->subject->op;
    const OpRecord *pinned = query->moment == FACTS_TO_DECIDE ? NULL : query->op;
    const SessionFacts *session = &loaded->session;
    loaded->session = session_facts(tx_arena(tx), query->run, op, pinned, query->moment == FACTS_AS_DECIDED);
    Run run = run_as_seen(query, session->view);
    if (op->path && (run.workspace.linked || (op_reads_file(op) && run.workspace.sensitive_files > 0)))
        TRY(workspace_resolve(tx, run.id, run.workspace.version, op->path, &loaded->resolution));
    if (run.id)
        TRY(call_files_find(tx, run.id, run.workspace.version, run.workspace.linked, query->subject->call,
                            &loaded->call));
    TRY(session_server_load(tx, &run, &loaded->session));
    if (!(op_spec(op->kind)->runs_program || session->sees_files || session->server))
        return ok();
    bool tested = query->paths != PATHS_THAT_TELL ||
                  policy_tests_workspace_paths(query->policy, session->server != NULL);
    bool sensitive = query->sensitive || session->sensitive ||
                     workspace_seen(query->run->workspace, session->view).sensitive_files > 0;
    TRY(session_programs_load(tx, &run, session, tested || sensitive || query->moment == FACTS_TO_CONNECT,
                              &loaded->programs));
    if (run.workspace.version == 0 || !tested || query->paths == PATHS_NONE)
        return ok();
    return read_paths_of(query->subject->gateway, tx, query->paths == PATHS_ALL ? NULL : query->policy, &run,
                         (ReadScope){session->view, session->opened, session->server},
                         &loaded->readable_paths);
}

Result facts_load(Tx *tx, const FactsQuery *query, FactsLoaded *loaded) {
    *loaded = (FactsLoaded){0};
    if (query->moment != FACTS_TO_DOWNLOAD)
        TRY(load_files(tx, query, loaded));
    bool approved = query->moment == FACTS_TO_CONNECT && query->op->approved;
    const char *approval_id = approved ? query->op->approval_id : query->approval_id;
    if (!approval_id)
        return ok();
    Approval approval;
    TRY(approval_find(tx, approval_id, &approval));
    for (size_t i = 0; i < approval.requirements.count; i++)
        PUSH(tx_arena(tx), &loaded->answered_rules, approval.requirements.items[i].rule_id);
    return ok();
}

/* `reads_sensitive` is the level that an op was decided on. `sensitive` also rises when a rule marks the op,
 * or one of its calls or connections, and so is the level of whatever the op sends once it has started. */
static bool holds_sensitive(const OpRecord *op, FactsMoment moment) {
    if (moment == FACTS_AS_DECIDED)
        return op->reads_sensitive;
    /* A call from a sandbox arrives with its parent's level. Any other op holds nothing until it starts. */
    return (op->parent_id || op->attempt > 0) && op->sensitive;
}

static Texts both(Arena *arena, Texts first, Texts second) {
    if (first.count == 0 || second.count == 0)
        return first.count ? first : second;
    Texts all = texts_copy(arena, first);
    for (size_t i = 0; i < second.count; i++)
        PUSH(arena, &all, second.items[i]);
    return all;
}

Facts facts_assemble(Arena *arena, const FactsQuery *query, const FactsLoaded *loaded) {
    const Subject *subject = query->subject;
    const SessionFacts *session = &loaded->session;
    const Op *op = session->op ? session->op : subject->op;
    Run run = run_as_seen(query, session->view);
    Facts facts = {
        .op = op,
        .manifest = &subject->publication->manifest,
        .mode = run.mode,
        .run_labels = both(arena, run.labels, query->labels),
        .cleared_rules = both(arena, run.cleared_rules, loaded->answered_rules),
        .sensitive =
            query->sensitive || subject->reference.sensitive || loaded->call.sensitive ||
            (op_reads_file(op) && loaded->resolution.sensitive) ||
            ((op_spec(op->kind)->runs_program || session->sees_files) && run.workspace.sensitive_files > 0) ||
            session->sensitive || (query->op && holds_sensitive(query->op, query->moment)),
        .read_paths = loaded->readable_paths,
        .content_ref_size = subject->reference.blob.size,
        .sent_paths = loaded->call.sent_paths,
        .saved_paths = loaded->call.saved_paths,
        .file_flaw = loaded->call.flaw,
        .resolved_path = loaded->resolution.elsewhere,
        .programs = loaded->programs,
        .text_body_parsed = true,
        .text_body = subject->text_body,
        .connection = query->moment == FACTS_TO_CONNECT,
        .held = subject->held.method != NULL,
        .method = subject->held.method,
    };
    if (subject->reference.path)
        facts.read_paths = both(arena, facts.read_paths, texts_copy(arena, TEXTS(subject->reference.path)));
    if (subject->call)
        call_describe(subject->call, &facts);
    const Url *to = query->destination ? query->destination : facts.held ? &subject->held.url : NULL;
    if (to) {
        facts.host = to->host;
        facts.port = to->port;
        facts.url_path = to->path;
    }
    return facts;
}

Result facts_gather(Tx *tx, const FactsQuery *query, Facts *facts) {
    FactsLoaded loaded;
    TRY(facts_load(tx, query, &loaded));
    *facts = facts_assemble(tx_arena(tx), query, &loaded);
    return ok();
}
