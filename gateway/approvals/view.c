/* An approval as a person sees it: who asks, what exactly would happen, and why it was stopped. */
#include "gateway/approvals/approvals.h"
#include "gateway/approvals/readable.h"
#include "gateway/approvals/telling.h"
#include "gateway/frame/claims.h"
#include "gateway/ops/named_files.h"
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
} View;

static const Shape standing_shape = REPLY_AFTER(&requirement_shape, "Standing", RequirementView,
                                                ALWAYS(INT, "approvers", RequirementView, approvers));
static const Shape vote_shape = REPLY(
    "Vote", VoteView, ALWAYS(TEXT, "person", Vote, person), ALWAYS(CHOICE, "role", Vote, role, role_names),
    ALWAYS(EITHER, "decision", Vote, approves, NAMES("deny", "approve")), ALWAYS(BOOL, "clear", Vote, clears),
    IF_SET(TEXT, "comment", Vote, comment), ALWAYS(TIME, "time", Vote, time),
    IF_SET(BOOL, "tokenRevoked", VoteView, token_revoked), ALWAYS(BOOL, "counts", VoteView, counts),
    IF_SET(BOOL, "unmatched", VoteView, unmatched));
static const Shape listed_shape = REPLY(
    NULL, View, ALWAYS(TEXT, "id", Approval, id), ALWAYS(TEXT, "org", Approval, org),
    ALWAYS(ENUM, "state", Approval, state, approval_state_names), IF_SET(TEXT, "reason", Approval, reason),
    ALWAYS(TEXT, "runId", Approval, run_id), ALWAYS(TEXT, "opId", Approval, op_id),
    IF_SET(TEXT, "opStatus", Approval, op_status), ALWAYS(TEXT, "specialist", Approval, specialist),
    IF_SET(TEXT, "onBehalfOf", Approval, on_behalf_of), ALWAYS(TEXTS, "runLabels", Approval, run_labels),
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
    WHEN(pending, BOOL, "canClear", View, can_clear), IF_SET(TEXT, "warning", View, warning));

typedef struct {
    const char *path;
    Blob blob;
    bool sensitive, can_read;
} NamedFileView;

/* What approval_add_details() adds. */
static const Shape named_file_shape = REPLY(
    "NamedFile", NamedFileView, ALWAYS(TEXT, "path", NamedFileView, path),
    ALWAYS(INT, "size", NamedFileView, blob.size), ALWAYS(HASH, "contentHash", NamedFileView, blob.hash),
    ALWAYS(EITHER, "redactionLevel", NamedFileView, sensitive, redaction_level_names),
    ALWAYS(BOOL, "canRead", NamedFileView, can_read));
static const Shape reference_shape = REPLY(
    "Referenced", Artifact, ALWAYS(TEXT, "artifactId", Artifact, id), IF_SET(TEXT, "path", Artifact, path),
    ALWAYS(INT, "size", Artifact, blob.size), ALWAYS(HASH, "contentHash", Artifact, blob.hash));
static const Shape call_shape =
    DOCUMENT("VendorCall", MAY_HAVE(TEXT, "description"), MAY_HAVE(TEXT, "effect"), HAS(TEXT, "method"),
             HAS(TEXT, "url"), MAY_HAVE(TEXT_MAP, "headers"), MAY_HAVE(TEXT, "body"),
             MAY_HAVE(BASE64, "bodyBase64"), MAY_HAVE(BOOL, "bodyTruncated"));
const Shape approval_shape = REPLY_AFTER(
    &listed_shape, "Approval", View, MAY_HAVE(OBJECT, "opEnding", .shape = &ending_shape),
    MAY_HAVE(OBJECTS, "files", .shape = &snapshot_file_row), MAY_HAVE(BOOL, "filesTruncated"),
    MAY_HAVE(OBJECTS, "namedFiles", .shape = &named_file_shape), MAY_HAVE(BOOL, "namedFilesTruncated"),
    MAY_HAVE(TEXTS, "startupFiles"), MAY_HAVE(TEXTS, "namedLinks"), MAY_HAVE(TEXT, "resolvedPath"),
    MAY_HAVE(OBJECT, "reference", .shape = &reference_shape), MAY_HAVE(OBJECT, "call", .shape = &call_shape),
    MAY_HAVE(HASH, "screenshot"), MAY_HAVE(OBJECT, "readable", .shape = &readable_shape));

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

Json *approval_encode(Arena *arena, const Approval *approval, const Caller *caller) {
    Role role = caller_role_in(caller, approval->org);
    const Requirement *required = approval->requirements.items;
    View view = {*approval, .may_read = may_read(approval, role, approval->sensitive),
                 .request = json_new_encoded(arena, approval->request), .first = *required,
                 .pending = approval->state == APPROVAL_PENDING};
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

static void add_call(Arena *arena, const Subject *subject, Json *view) {
    if (!subject->call)
        return;
    Call call = *subject->call;
    Json *shown = json_set_object(view, "call");
    json_set_text(shown, "description", call.tool->description);
    json_set_text(shown, "effect", tool_effect_names[call.effect]);
    json_set_text(shown, "method", call.method);
    json_set_text(shown, "url", url_text(arena, &call.url));
    Json *headers = json_set_object(shown, "headers");
    for (size_t i = 0; i < call.headers.count; i++)
        json_set_text(headers, call.headers.items[i].name, call.headers.items[i].value);
    json_set_bytes(shown, "body", call.body.size ? bytes_slice(call.body, 0, BODY_SHOWN_MAX) : (Bytes){0});
    if (call.body.size > BODY_SHOWN_MAX)
        json_set_bool(shown, "bodyTruncated", true);
}

static Result add_held(Gateway *gateway, Arena *arena, const Approval *approval, Json *view,
                       Outgoing *outgoing) {
    HeldBlobs held;
    TRY(artifacts_find_held(gateway->db, arena, approval->org, approval->run_id, approval->op_id,
                            approval->id, &held));
    if (!hash_present(held.request))
        return ok();
    Bytes description;
    HeldRequest request;
    TRY(blob_get(gateway->db, arena, approval->org, held.request, HELD_REQUEST_MAX, &description));
    TRY(shape_parse(arena, &held_request_shape, description, &request));
    Json *call = shape_encode(arena, &held_request_shape, &request);
    json_remove(call, "id");
    if (request.body_base64.size)
        json_set_bytes(call, "body", utf8_repair(arena, request.body_base64));
    json_set(view, "call", call);
    json_set_hash(view, "screenshot", held.screenshot);
    *outgoing = (Outgoing){request.method, request.url,
                           .body = request.body_base64.size ? request.body_base64 : request.body};
    for (size_t i = 0; i < request.headers.count; i++)
        PUSH(arena, &outgoing->headers,
             (HttpHeader){request.headers.items[i].key, request.headers.items[i].value});
    return ok();
}

static Result add_files(Gateway *gateway, const Approval *approval, Json *view) {
    Json *files = json_set_array(view, "files");
    TRY(approval_files(gateway->db, approval, FILES_SHOWN_MAX + 1, files));
    json_set_bool(view, "filesTruncated", files->count > FILES_SHOWN_MAX);
    files->count -= files->count > FILES_SHOWN_MAX;
    return ok();
}

static void add_named_file(Json *files, const Approval *approval, Role role, const char *path, Blob blob,
                           bool sensitive) {
    NamedFileView file = {path, blob, sensitive, may_read(approval, role, sensitive)};
    json_append(files, shape_encode(files->arena, &named_file_shape, &file));
}

static Result add_named_files(const Request *request, const Approval *approval, const Op *op,
                              const Artifact *reference, Json *view) {
    Role role = caller_role_in(&request->caller, approval->org);
    AUTO_TX Tx *tx = tx_begin(request->db, request->arena, approval->org);
    NamedFiles named;
    TRY(named_files_find(tx, approval->run_id, approval->workspace_version, op, &named));
    Json *files = json_set_array(view, "namedFiles");
    for (const WorkspaceFile *file = named.files.items; file < named.files.items + named.files.count; file++)
        add_named_file(files, approval, role, file->entry.path,
                       (Blob){file->entry.content_hash, file->entry.size}, file->sensitive);
    json_set_bool(view, "namedFilesTruncated", named.more);
    if (named.startup.count > 0)
        json_set(view, "startupFiles", json_new_texts(request->arena, named.startup));
    if (named.links.count > 0)
        json_set(view, "namedLinks", json_new_texts(request->arena, named.links));
    json_set_text(view, "resolvedPath", named.resolved_path);
    if (!reference->id)
        return ok();
    add_named_file(files, approval, role, reference->path ? reference->path : reference->id, reference->blob,
                   reference->sensitive);
    json_set(view, "reference", shape_encode(request->arena, &reference_shape, reference));
    return ok();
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
    json_set(view, "readable", json_new_encoded(view->arena, json_compact(view->arena, readable)));
    return ok();
}

Result approval_add_details(const Request *request, const Approval *approval, Json *view) {
    Gateway *gateway = request->gateway;
    Arena *arena = request->arena;
    OpRecord record;
    TRY(op_get(gateway->db, arena, approval->org, approval->run_id, approval->op_id, 0, &record));
    json_set(view, "opEnding", op_ending(arena, &record));
    if (!json_get(view, "request"))
        return ok();
    Op op;
    const Publication *publication = NULL;
    Subject subject = {0};
    TRY(op_parse_claimed(request->claim, arena, approval->request, &op));
    TRY(publication_on_record(gateway, arena, approval->org, approval->manifest_hash, &publication));
    if (publication)
        TRY(subject_prepare(gateway, arena, approval->org, approval->run_id, publication, &op, &subject));
    TRY(add_files(gateway, approval, view));
    TRY(add_named_files(request, approval, &op, &subject.reference, view));
    add_call(arena, &subject, view);
    Outgoing outgoing = {0};
    if (op_spec(op.kind)->holds_requests)
        TRY(add_held(gateway, arena, approval, view, &outgoing));
    const Call *call = subject.call;
    if (call && subject.reference.id)
        outgoing = (Outgoing){call->method, url_text(arena, &call->url), call->headers, call->body};
    Json *readable = NULL;
    TRY(readable_claimed(request, arena, &op, (size_t)approval->request_size,
                         publication_tool(publication, &op), outgoing.url ? &outgoing : NULL, &readable));
    json_set(view, "readable", readable);
    return ok();
}
