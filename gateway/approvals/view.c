/* An approval as a person sees it: who asks, what exactly would happen, and why it was stopped. */
#include "gateway/approvals/approvals.h"
#include "gateway/approvals/readable.h"
#include "gateway/frame/claims.h"
#include "gateway/ops/named_files.h"
#include "gateway/ops/subject.h"
#include "gateway/ops/telling.h"
#include "gateway/ops/views.h"
#include "lib/store/browsers.h"
#include "lib/wire/browser.h"
#include "proxy/call.h"

#define FILES_SHOWN_MAX 200
#define BODY_SHOWN_MAX ((size_t)MIB)

static void add_requirements(Arena *arena, const Approval *approval, Json *view) {
    json_set_text(view, "ruleId", approval->requirements.items[0].rule_id);
    json_set_text(view, "description", approval->requirements.items[0].description);
    Json *requirements = json_set_array(view, "requirements");
    for (size_t i = 0; i < approval->requirements.count; i++) {
        Json *entry = shape_encode(arena, &requirement_shape, &approval->requirements.items[i]);
        json_set_int(entry, "approvers",
                     requirement_approvers(&approval->requirements.items[i], approval, false));
        json_append(requirements, entry);
    }
}

static void add_votes(const Approval *approval, Json *view) {
    Json *votes = json_set_array(view, "votes");
    for (size_t i = 0; i < approval->votes.count; i++) {
        const Vote *vote = &approval->votes.items[i];
        Json *entry = json_append_object(votes);
        json_set_text(entry, "person", vote->person);
        json_set_text(entry, "role", vote->role);
        json_set_text(entry, "decision", vote->approves ? "approve" : "deny");
        json_set_bool(entry, "clear", vote->clears);
        json_set_text(entry, "comment", vote->comment);
        json_set_time(entry, "time", vote->time);
        if (vote->revoked_at)
            json_set_bool(entry, "tokenRevoked", true);
        json_set_bool(entry, "counts", vote_counts(approval, vote));
        if (vote_is_unmatched(approval, vote))
            json_set_bool(entry, "unmatched", true);
    }
}

static void add_standing(Arena *arena, const Approval *approval, Vote vote, Json *view) {
    json_set_int(view, "approversNeeded", approval_shortfall(approval));
    json_set_bool(view, "canDeny", succeeded(approval_admits_vote(approval, &vote)));
    vote.approves = true;
    Result approving = approval_admits_vote(approval, &vote);
    json_set_bool(view, "canApprove", succeeded(approving));
    if (failed(approving))
        json_set_text(view, "whyNotApprove", text_copy(arena, approving.message));
    vote.in_batch = true;
    json_set_bool(view, "canApproveInBatch", succeeded(approval_admits_vote(approval, &vote)));
    vote.in_batch = false;
    vote.clears = true;
    json_set_bool(view, "canClear", succeeded(approval_admits_vote(approval, &vote)));
    if (approval->run_ends_at < approval->expires_at)
        json_set_text(view, "warning",
                      text_format(arena,
                                  "The run's manifest ends first, at %s; after that this cannot be approved.",
                                  time_text(approval->run_ends_at).text));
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
    Json *view = json_new_object(arena);
    json_set_text(view, "id", approval->id);
    json_set_text(view, "org", approval->org);
    json_set_text(view, "state", approval_state_names[approval->state]);
    json_set_text(view, "reason", approval->reason);
    json_set_text(view, "runId", approval->run_id);
    json_set_text(view, "opId", approval->op_id);
    json_set_text(view, "opStatus", approval->op_status);
    json_set_text(view, "specialist", approval->specialist);
    json_set_text(view, "onBehalfOf", approval->on_behalf_of);
    json_set(view, "runLabels", json_new_texts(arena, approval->run_labels));
    json_set_text(view, "op", approval->op);
    json_set_text(view, "tool", approval->tool);
    if (may_read(approval, role, approval->sensitive)) {
        json_set(view, "request", json_new_encoded(arena, approval->request));
        json_set_hash(view, "requestHash", approval->request_hash);
        json_set_int(view, "requestBytes", approval->request_size);
    }
    json_set_hash(view, "workspaceHash", approval->workspace_hash);
    json_set_hash(view, "manifestHash", approval->manifest_hash);
    json_set_hash(view, "policyHash", approval->policy_hash);
    add_requirements(arena, approval, view);
    add_votes(approval, view);
    json_set_time(view, "createdAt", approval->created_at);
    json_set_time(view, "expiresAt", approval->expires_at);
    json_set_time(view, "runEndsAt", approval->run_ends_at);
    json_set_time(view, "decidedAt", approval->decided_at);
    if (approval->state == APPROVAL_PENDING)
        add_standing(arena, approval, (Vote){caller->name, role_names[role], .aliases = caller->aliases},
                     view);
    return view;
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
    TRY(browser_held_find(gateway->db, arena, approval->org, approval->run_id, approval->op_id, approval->id,
                          &held));
    if (!hash_present(held.request))
        return ok();
    Bytes description;
    HeldRequest request;
    TRY(blob_get(gateway->db, arena, approval->org, held.request, BROWSER_HELD_MAX, &description));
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
    Json *file = json_append_object(files);
    json_set_text(file, "path", path);
    json_set_int(file, "size", blob.size);
    json_set_hash(file, "contentHash", blob.hash);
    json_set_text(file, "redactionLevel", sensitive ? "sensitive" : "normal");
    json_set_bool(file, "canRead", may_read(approval, role, sensitive));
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
    Json *shown = json_set_object(view, "reference");
    json_set_text(shown, "artifactId", reference->id);
    json_set_text(shown, "path", reference->path);
    json_set_int(shown, "size", reference->blob.size);
    json_set_hash(shown, "contentHash", reference->blob.hash);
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
    Json *readable = readable_request(scratch, &op, publication_tool(publication, &op), NULL);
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
    if (op.kind == OP_BROWSER_STEP)
        TRY(add_held(gateway, arena, approval, view, &outgoing));
    const Call *call = subject.call;
    if (call && subject.reference.id)
        outgoing = (Outgoing){call->method, url_text(arena, &call->url), call->headers, call->body};
    Json *readable = NULL;
    TRY(readable_claimed(request->claim, arena, &op, (size_t)approval->request_size,
                         publication_tool(publication, &op), outgoing.url ? &outgoing : NULL, &readable));
    json_set(view, "readable", readable);
    return ok();
}
