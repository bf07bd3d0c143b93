/* An approval as a person sees it: who asks, what exactly would happen, and why it was stopped. */
#include "gateway/approvals/approvals.h"
#include "gateway/approvals/model_call.h"
#include "gateway/approvals/readable.h"
#include "gateway/approvals/telling.h"
#include "gateway/auth/names.h"
#include "gateway/frame/claims.h"
#include "gateway/ops/call_files.h"
#include "gateway/ops/subject.h"
#include "gateway/ops/views.h"
#include "proxy/call.h"

#define FILES_SHOWN_MAX 200
#define BODY_SHOWN_MAX ((size_t)MIB)

typedef struct {
    Requirement requirement;
    int64_t approvers;
} RequirementView;

typedef struct {
    Vote vote;
    bool token_revoked, counts, unmatched;
} VoteView;

typedef struct {
    Approval approval;
    bool may_read; /* its request */
    const Json *request;
    Requirement first;
    LIST(RequirementView) requirements;
    LIST(VoteView) votes;
    bool pending, can_deny, can_approve, can_batch, can_clear;
    int64_t needed;
    const char *why_not, *warning;
    ApprovalDetails more;
} View;

/* The HTTP request that would be sent. */
typedef struct CallView {
    const char *description;
    ToolEffect effect;
    const char *method, *url;
    Json *headers;
    Bytes body, body_base64;
    bool truncated;
    Json *parts;
    const char *save_as;
} CallView;

static const Shape standing_shape = REPLY_AFTER(&requirement_shape, "Standing", RequirementView,
                                                ALWAYS(INT, "approvers", RequirementView, approvers));
static const Shape vote_shape = REPLY(
    "Vote", VoteView, ALWAYS(TEXT, "person", Vote, person), ALWAYS(CHOICE, "role", Vote, role, role_names),
    ALWAYS(EITHER, "decision", Vote, approves, NAMES("deny", "approve")), ALWAYS(BOOL, "clear", Vote, clears),
    IF_SET(TEXT, "comment", Vote, comment), ALWAYS(TIME, "time", Vote, time),
    IF_SET(BOOL, "tokenRevoked", VoteView, token_revoked), ALWAYS(BOOL, "counts", VoteView, counts),
    IF_SET(BOOL, "unmatched", VoteView, unmatched));
const Shape approval_file_shape =
    REPLY(NULL, ApprovalFile, ALWAYS(TEXT, "path", ApprovalFile, path),
          ALWAYS(INT, "size", ApprovalFile, blob.size), ALWAYS(HASH, "contentHash", ApprovalFile, blob.hash),
          ALWAYS(EITHER, "redactionLevel", ApprovalFile, sensitive, redaction_level_names));
static const Shape named_file_shape = REPLY_AFTER(&approval_file_shape, "NamedFile", ApprovalFile,
                                                  ALWAYS(BOOL, "canRead", ApprovalFile, can_read));
static const Shape reference_shape = REPLY(
    "Referenced", Artifact, ALWAYS(TEXT, "artifactId", Artifact, id), IF_SET(TEXT, "path", Artifact, path),
    ALWAYS(INT, "size", Artifact, blob.size), ALWAYS(HASH, "contentHash", Artifact, blob.hash));
static const Shape call_shape = REPLY(
    "VendorCall", CallView, IF_SET(TEXT, "description", CallView, description),
    IF_SET(ENUM, "effect", CallView, effect, tool_effect_names), ALWAYS(TEXT, "method", CallView, method),
    ALWAYS(TEXT, "url", CallView, url),
    {"headers", FIELD_TEXT_MAP, offsetof(CallView, headers), .tree = true},
    IF_SET(BASE64, "bodyBase64", CallView, body_base64), IF_SET(BYTES, "body", CallView, body),
    IF_SET(BOOL, "bodyTruncated", CallView, truncated),
    IF_SET(TREES, "parts", CallView, parts, &call_part_shape), IF_SET(TEXT, "saveAs", CallView, save_as));
const Shape approval_shape = REPLY(
    "Approval", View, ALWAYS(TEXT, "id", Approval, id), ALWAYS(TEXT, "org", Approval, org),
    ALWAYS(ENUM, "state", Approval, state, approval_state_names), IF_SET(TEXT, "reason", Approval, reason),
    ALWAYS(TEXT, "runId", Approval, run_id), ALWAYS(TEXT, "opId", Approval, op_id),
    IF_SET(TEXT, "opStatus", Approval, op_status), ALWAYS(TEXT, "specialist", Approval, specialist),
    IF_SET(TEXT, "onBehalfOf", Approval, on_behalf_of),
    IF_SET(BOOL, "onBehalfOfVerified", Approval, on_behalf_of_verified),
    IF_SET(TEXT, "account", View, more.account), ALWAYS(TEXTS, "runLabels", Approval, run_labels),
    ALWAYS(TEXT, "op", Approval, op), IF_SET(TEXT, "tool", Approval, tool),
    WHEN(may_read, TREE, "request", View, request, &any_object_shape),
    WHEN(may_read, HASH, "requestHash", View, approval.request_hash),
    WHEN(may_read, INT, "requestBytes", View, approval.request_size),
    IF_SET(HASH, "workspaceHash", Approval, workspace_hash),
    ALWAYS(HASH, "manifestHash", Approval, manifest_hash), ALWAYS(HASH, "policyHash", Approval, policy_hash),
    ALWAYS(TEXT, "ruleId", View, first.rule_id), IF_SET(TEXT, "description", View, first.description),
    ALWAYS(OBJECTS, "requirements", View, requirements, &standing_shape),
    ALWAYS(OBJECTS, "votes", View, votes, &vote_shape), ALWAYS(TIME, "createdAt", Approval, created_at),
    ALWAYS(TIME, "expiresAt", Approval, expires_at), IF_SET(TIME, "runEndsAt", Approval, run_ends_at),
    IF_SET(TIME, "decidedAt", Approval, decided_at), WHEN(pending, INT, "approversNeeded", View, needed),
    WHEN(pending, BOOL, "canDeny", View, can_deny), WHEN(pending, BOOL, "canApprove", View, can_approve),
    IF_SET(TEXT, "whyNotApprove", View, why_not), WHEN(pending, BOOL, "canApproveInBatch", View, can_batch),
    WHEN(pending, BOOL, "canClear", View, can_clear), IF_SET(TEXT, "warning", View, warning),
    IF_SET(TREE, "opEnding", View, more.op_ending, &ending_shape),
    IF_SET(TREES, "files", View, more.files, &snapshot_file_row),
    WHEN(more.shown, BOOL, "filesTruncated", View, more.files_truncated),
    WHEN(more.shown, OBJECTS, "namedFiles", View, more.named_files, &named_file_shape),
    WHEN(more.shown, BOOL, "namedFilesTruncated", View, more.named.more),
    IF_SET(TEXTS, "startupFiles", View, more.named.startup),
    IF_SET(TEXTS, "namedLinks", View, more.named.links),
    IF_SET(TEXT, "resolvedPath", View, more.named.resolved_path),
    IF_SET(POINTER, "reference", View, more.reference, &reference_shape),
    IF_SET(POINTER, "call", View, more.call, &call_shape), IF_SET(HASH, "screenshot", View, more.screenshot),
    IF_SET(POINTER, "session", View, more.session, &session_view_shape),
    IF_SET(TREE, "readable", View, more.readable, &readable_shape));

static void add_standing(Arena *arena, const Approval *approval, Vote vote, View *view) {
    view->needed = approval_shortfall(approval);
    view->can_deny = succeeded(approval_admits_vote(approval, &vote));
    vote.approves = true;
    Result approving = approval_admits_vote(approval, &vote);
    view->can_approve = succeeded(approving);
    view->why_not = failed(approving) ? text_copy(arena, approving.message) : NULL;
    vote.in_batch = true;
    view->can_batch = succeeded(approval_admits_vote(approval, &vote));
    vote.in_batch = false;
    vote.clears = true;
    view->can_clear = succeeded(approval_admits_vote(approval, &vote));
    if (approval->run_ends_at < approval->expires_at)
        view->warning =
            text_format(arena, "The run's manifest ends first, at %s; after that this cannot be approved.",
                        time_text(approval->run_ends_at).text);
}

static bool may_decide(const Approval *approval, Role role) {
    for (size_t i = 0; i < approval->requirements.count; i++)
        if (requirement_admits(&approval->requirements.items[i], role_names[role]))
            return true;
    return false;
}

/* The ops role has no claim on a run's contents, except for what it is asked to decide. */
static bool may_read(const Approval *approval, Role role, bool sensitive) {
    return may_decide(approval, role) || role == ROLE_EXPERT || (role == ROLE_AUDITOR && !sensitive);
}

bool approval_shows_request(const Approval *approval, const Caller *caller) {
    return approval->request.data &&
           may_read(approval, caller_role_in(caller, approval->org), approval->sensitive);
}

Json *approval_encode(Arena *arena, const Approval *approval, const Caller *caller,
                      const ApprovalDetails *details) {
    Role role = caller_role_in(caller, approval->org);
    const Requirement *required = approval->requirements.items;
    View view = {*approval,
                 .may_read = may_read(approval, role, approval->sensitive),
                 .request = json_new_encoded(arena, approval->request),
                 .first = *required,
                 .pending = approval->state == APPROVAL_PENDING,
                 .more = details ? *details : (ApprovalDetails){0}};
    for (size_t i = 0; i < approval->requirements.count; i++)
        PUSH(arena, &view.requirements,
             (RequirementView){required[i], requirement_approvers(&required[i], approval, false)});
    for (size_t i = 0; i < approval->votes.count; i++) {
        const Vote *vote = &approval->votes.items[i];
        PUSH(arena, &view.votes,
             (VoteView){*vote, vote->revoked_at != 0, vote_counts(approval, vote),
                        vote_is_unmatched(approval, vote)});
    }
    if (view.pending)
        add_standing(arena, approval, (Vote){caller->name, role_names[role], .aliases = caller->aliases},
                     &view);
    return shape_encode(arena, &approval_shape, &view);
}

static CallView *call_view(Arena *arena, const Outgoing *sent) {
    CallView *view = NEW(arena, CallView);
    *view = (CallView){
        .method = sent->method, .url = sent->url, .headers = json_new_object(arena), .body = sent->body};
    for (size_t i = 0; i < sent->headers.count; i++)
        json_set_text(view->headers, sent->headers.items[i].name, sent->headers.items[i].value);
    return view;
}

/* A file is fetched by its path, so an artifact goes by its id if other bytes of the call have that path. */
static void name_sent_files(Arena *arena, const Approval *approval, Role role, const Call *call,
                            const CallFiles *files, ApprovalDetails *details) {
    for (size_t i = 0; i < call->files.count && !files->flaw; i++) {
        const char *written = call->files.items[i], *path = files->sent[i].path;
        FileContent content = files->contents[i];
        bool artifact = call_file_is_artifact(written), sensitive = files->sent[i].sensitive;
        if (!artifact && !text_equal(path, written))
            PUSH(arena, &details->named.links, written);
        for (size_t k = 0; artifact && k < call->files.count; k++)
            if (text_equal(files->sent[k].path, path) && !hash_equal(files->contents[k].hash, content.hash))
                path = NULL;
        PUSH(arena, &details->named_files,
             (ApprovalFile){path ? path : written,
                            {content.hash, content.size},
                            sensitive,
                            may_read(approval, role, sensitive)});
    }
}

static Result add_call(const Request *request, const Approval *approval, const Call *call,
                       ApprovalDetails *details, Outgoing *outgoing) {
    Arena *arena = request->arena;
    CallFiles files;
    AUTO_TX Tx *tx = tx_begin(request->db, arena, approval->org);
    TRY(call_files_find(tx, approval->run_id, approval->workspace_version, true, call, &files));
    name_sent_files(arena, approval, caller_role_in(&request->caller, approval->org), call, &files, details);
    *outgoing = (Outgoing){call->method, url_text(arena, &call->url), call->headers, call->body};
    CallView *view = call_view(arena, outgoing);
    view->description = call->tool->description;
    view->effect = call->effect;
    view->body = call->body.size ? bytes_slice(call->body, 0, BODY_SHOWN_MAX) : (Bytes){0};
    view->truncated = call->body.size > BODY_SHOWN_MAX;
    view->parts = call_parts_encode(arena, call, files.flaw ? NULL : files.contents);
    view->save_as = files.save_at;
    details->call = view;
    return ok();
}

static Result add_held(Db *db, Arena *arena, const Approval *approval, ApprovalDetails *details,
                       Outgoing *outgoing) {
    HeldBlobs held;
    TRY(artifacts_find_held(db, arena, approval->org, approval->run_id, approval->op_id, approval->id,
                            &held));
    if (!hash_present(held.request))
        return ok();
    Bytes description;
    HeldRequest request;
    TRY(blob_get(db, arena, approval->org, held.request, HELD_REQUEST_MAX, &description));
    TRY(shape_parse(arena, &held_request_shape, description, &request));
    *outgoing = (Outgoing){request.method, request.url,
                           .body = request.body_base64.size ? request.body_base64 : request.body};
    for (size_t i = 0; i < request.headers.count; i++)
        PUSH(arena, &outgoing->headers,
             (HttpHeader){request.headers.items[i].key, request.headers.items[i].value});
    CallView *view = call_view(arena, outgoing);
    view->headers = request.headers.count ? view->headers : NULL;
    view->body = request.body_base64.size ? utf8_repair(arena, request.body_base64) : request.body;
    view->body_base64 = request.body_base64;
    details->call = view;
    details->screenshot = held.screenshot;
    return ok();
}

static Result add_files(const Request *request, const Approval *approval, const Op *op, WorkspaceView view,
                        ApprovalDetails *details) {
    Arena *arena = request->arena;
    details->files = json_new_array(arena);
    TRY(approval_files(request->db, approval, view, FILES_SHOWN_MAX + 1, details->files));
    details->files_truncated = details->files->count > FILES_SHOWN_MAX;
    details->files->count -= details->files_truncated;
    if (view == VIEW_HOME) /* its files are only listed, since an approver may read those that are named */
        return ok();

    AUTO_TX Tx *tx = tx_begin(request->db, arena, approval->org);
    TRY(named_files_find(tx, approval->run_id, approval->workspace_version, op, &details->named));
    Role role = caller_role_in(&request->caller, approval->org);
    WorkspaceFiles named = details->named.files;
    for (const WorkspaceFile *file = named.items; file < named.items + named.count; file++)
        PUSH(arena, &details->named_files,
             (ApprovalFile){file->entry.path,
                            {file->entry.content_hash, file->entry.size},
                            file->sensitive,
                            may_read(approval, role, file->sensitive)});
    const Artifact *artifact = details->reference;
    if (artifact)
        PUSH(arena, &details->named_files,
             (ApprovalFile){artifact->path ? artifact->path : artifact->id, artifact->blob,
                            artifact->sensitive, may_read(approval, role, artifact->sensitive)});
    return ok();
}

/* The person whose own credential the call would carry, as tool.finished will name them. */
static const char *account_of(Arena *arena, const Tool *tool, const char *on_behalf_of, bool verified) {
    return tool && tool->auth.per == AUTH_PER_PERSON && verified ? person_key(arena, on_behalf_of) : NULL;
}

Result approval_add_readable(Gateway *gateway, Json *view) {
    const Json *request = json_get(view, "request");
    Hash manifest_hash;
    if (!request || !hash_parse(json_get_text(view, "manifestHash"), &manifest_hash))
        return ok();
    AUTO_ARENA Arena *scratch = arena_new();
    Op op;
    const Publication *publication = NULL;
    TRY(op_parse(scratch, request->text, &op));
    TRY(publication_on_record(gateway, scratch, json_get_text(view, "org"), manifest_hash, &publication));
    Json *readable = readable_request(scratch, gateway->driver_for(op.kind), &op,
                                      publication_tool(publication, &op), NULL);
    json_set_text(view, "account",
                  account_of(view->arena, publication_tool(publication, &op),
                             json_get_text(view, "onBehalfOf"),
                             json_truth(json_get(view, "onBehalfOfVerified"))));
    json_set(view, "readable", json_new_encoded(view->arena, json_compact(view->arena, readable)));
    return ok();
}

Result approval_details(const Request *request, const Approval *approval, ApprovalDetails *details) {
    Gateway *gateway = request->gateway;
    Arena *arena = request->arena;
    OpRecord record;
    TRY(op_get(gateway->db, arena, approval->org, approval->run_id, approval->op_id, 0, &record));
    *details = (ApprovalDetails){op_ending(arena, &record),
                                 .shown = approval_shows_request(approval, &request->caller)};
    if (!details->shown)
        return ok();
    Op op;
    const Publication *publication = NULL;
    Subject *subject = NEW(arena, Subject);
    TRY(op_parse_claimed(request->claim, arena, approval->request, &op));
    TRY(publication_on_record(gateway, arena, approval->org, approval->manifest_hash, &publication));
    if (publication)
        TRY(subject_prepare(gateway, arena, approval->org, approval->run_id, publication, &op, subject));
    details->reference = subject->reference.id ? &subject->reference : NULL;
    details->account = account_of(arena, publication_tool(publication, &op), approval->on_behalf_of,
                                  approval->on_behalf_of_verified);
    Op naming = op;
    if (record.session_id) {
        details->session = NEW(arena, SessionView);
        TRY(session_view(request, approval->org, &record, &naming, details->session));
    }
    TRY(add_files(request, approval, &naming, record.workspace_view, details));
    Outgoing outgoing = {0};
    if (subject->call)
        TRY(add_call(request, approval, subject->call, details, &outgoing));
    else if (op_spec(op.kind)->holds_requests)
        TRY(add_held(gateway->db, arena, approval, details, &outgoing));
    if (record.part == PART_MODEL_CALL)
        TRY(model_call_readable(request, arena, approval->org, &record, &op, &details->readable));
    if (details->readable)
        return ok();
    /* An op that spells its call out is read as it was written. */
    bool spelled_out = !details->call || (subject->call && !details->reference);
    return readable_claimed(request, arena, &op, (size_t)approval->request_size,
                            publication_tool(publication, &op), spelled_out ? NULL : &outgoing,
                            &details->readable);
}
