/* One op's receipt, and finding ops by the audit keys that their tools declare. */
#include "gateway/frame/claims.h"
#include "gateway/frame/paging.h"
#include "gateway/ledger/history.h"
#include "gateway/ledger/notary.h"
#include "gateway/ops/access.h"
#include "gateway/ops/views.h"
#include "lib/ledger/ending.h"
#include "lib/ledger/file_list.h"
#include "lib/ledger/receipt.h"
#include "lib/ledger/story.h"
#include "lib/store/blobs.h"
#include "lib/store/manifests.h"

/* Of all the files in one receipt. */
#define FILE_BYTES_MAX (16 * MIB)
#define FILES_MAX 1000
/* A line is held as it is, as JSON, as the reply's text and in the server's buffer. */
enum { LINE_COPIES = 5 };

typedef struct {
    Request *request;
    Run run;
    OpRecord op;
    bool sensitive;
    Receipt receipt;
} Drafting;

static Result add_entries(Drafting *draft, const OpHistory *history, int64_t size) {
    Request *request = draft->request;
    Arena *arena = request->arena;
    MerkleStore tree = ledger_tree(request->db, arena, request->org);
    for (size_t i = 0; i < history->lines.count; i++) {
        MerkleProof proof;
        TRY(merkle_prove_inclusion(arena, tree, history->lines.items[i].position - 1, size, &proof));
        PUSH(arena, &draft->receipt.entries,
             (ReceiptEntry){history->lines.items[i].bytes, merkle_proof_texts(arena, proof)});
    }
    return ok();
}

/* Read as stored, so that a receipt can be had long after the manifest's key was retired. */
static Result add_documents(Drafting *draft, const OpHistory *history) {
    Request *request = draft->request;
    Receipt *receipt = &draft->receipt;
    PublishedDocuments documents;
    Json *tools = NULL;
    TRY(manifests_documents(request->db, request->arena, request->org, draft->run.manifest_hash, &documents));
    TRY(shape_parse(request->arena, &envelope_shape, documents.envelope, &receipt->manifest));
    TRY(json_parse(request->arena, documents.policy, &receipt->policy));
    TRY(json_parse(request->arena, documents.tools, &tools));
    receipt->summary = receipt_summary(request->arena, history->events, draft->op.id, receipt->policy);
    if (json_get(receipt->summary, "toolHash") && draft->op.tool)
        receipt->tool = json_get(tools, draft->op.tool);
    return ok();
}

static Result add_inputs(Drafting *draft) {
    Request *request = draft->request;
    Receipt *receipt = &draft->receipt;
    if (!json_get(receipt->summary, "evidence"))
        return ok();
    AUTO_TX Tx *tx = request_tx(request);
    WorkspaceFiles files = {0};
    TRY(workspace_list(tx, draft->run.id, draft->op.workspace_version,
                       (WorkspaceFilter){.view = draft->op.workspace_view}, &files));
    for (size_t i = 0; i < files.count; i++) {
        PUSH(request->arena, &receipt->inputs, files.items[i].entry);
        draft->sensitive |= files.items[i].sensitive;
    }
    if (!hash_equal(receipt_inputs_hash(receipt->inputs), draft->op.workspace_hash))
        receipt->inputs = (WorkspaceDelta){0};
    return ok();
}

/* They are consecutive among the run's artifacts, and are erased together. */
static Result add_file_list(Drafting *draft) {
    Request *request = draft->request;
    const Json *list = json_get(draft->receipt.summary, "fileList");
    Texts *lines = &draft->receipt.files;
    Artifact first;
    /* An agent's home is erased with the op's contents, which would leave holes in the list. */
    if (!list || (draft->op.workspace_view != VIEW_SHARED && !draft->op.salt.data))
        return ok();
    Result found =
        artifact_find(request->db, request->arena, request->org, json_get_text(list, "firstId"), &first);
    if (failed(found))
        return found.reason == REASON_NOT_FOUND ? ok() : found;
    ArtifactFilter filter = {draft->run.id, .after = first.number - 1};
    for (int64_t left = json_int_or(json_get(list, "count"), 0); left > 0; left -= filter.limit) {
        AUTO_ARENA Arena *scratch = arena_new();
        Artifacts page;
        size_t size = 0;
        filter.limit = left < FILES_MAX ? left : FILES_MAX;
        TRY(artifacts_list(request->db, scratch, request->org, &filter, &page));
        if (page.count != (size_t)filter.limit)
            return fail(REASON_CONFLICT, "the op's files were erased meanwhile; ask again");
        for (size_t i = 0; i < page.count; i++) {
            Bytes line = file_list_line(scratch, artifact_reference(scratch, &page.items[i]));
            PUSH(request->arena, lines, text_from(request->arena, line));
            filter.after = page.items[i].number;
            size += line.size;
        }
        TRY(claim_more(request->claim, LINE_COPIES * size));
    }
    return ok();
}

static Result add_file(Drafting *draft, Hash hash, int64_t *room) {
    Request *request = draft->request;
    ReceiptContents *contents = draft->receipt.contents;
    ReceiptFile file = {hash};
    for (size_t i = 0; i < contents->files.count; i++)
        if (hash_equal(contents->files.items[i].hash, hash))
            return ok();
    Result read = contents->files.count < FILES_MAX ? blob_get(request->db, request->arena, request->org,
                                                               hash, (size_t)*room, &file.content)
                                                    : fail_plainly(REASON_TOO_LARGE);
    if (read.reason == REASON_TOO_LARGE) {
        contents->files_left_out++;
        return ok();
    }
    TRY(read);
    *room -= (int64_t)file.content.size;
    PUSH(request->arena, &contents->files, file);
    return ok();
}

/* Outputs are taken from their artifacts, since an erased one's bytes may linger until they are collected. */
static Result add_contents(Drafting *draft) {
    Request *request = draft->request;
    const OpRecord *op = &draft->op;
    Receipt *receipt = &draft->receipt;
    if (!op->salt.data)
        return fail(REASON_ERASED,
                    "the op's contents have been erased; its receipt without them still holds");
    Artifacts outputs = {0};
    TRY(artifacts_list(request->db, request->arena, request->org,
                       &(ArtifactFilter){op->run_id, op->id, .limit = FILES_MAX}, &outputs));
    for (size_t i = 0; i < outputs.count; i++)
        draft->sensitive |= outputs.items[i].sensitive;
    TRY(request_begin_read(request, &draft->run, draft->sensitive || op->sensitive,
                           (Event){"capability.viewed", .op_id = op->id}));

    receipt->contents = NEW(request->arena, ReceiptContents);
    *receipt->contents = (ReceiptContents){op->salt, op->request, op->result};
    const Json *named = json_get(receipt->summary, "outputs");
    int64_t room = FILE_BYTES_MAX;
    for (size_t i = 0; i < json_count(named); i++) {
        const char *id = json_get_text(json_at(named, i), "id");
        size_t at = 0;
        while (at < outputs.count && !text_equal(outputs.items[at].id, id))
            at++;
        if (at < outputs.count)
            TRY(add_file(draft, outputs.items[at].blob.hash, &room));
        else
            receipt->contents->files_left_out++;
    }
    for (size_t i = 0; op_spec(op->kind)->runs_program && i < receipt->inputs.count; i++)
        if (receipt->inputs.items[i].kind == ENTRY_FILE)
            TRY(add_file(draft, receipt->inputs.items[i].content_hash, &room));
    return ok();
}

typedef struct {
    bool contents;
} ReceiptQuery;

static const Shape receipt_query_shape =
    SHAPE(ReceiptQuery, {BOOL_FIELD("contents", ReceiptQuery, contents),
                         .help = "Add the request, the result and the files."});

static Result make_receipt(Request *request) {
    Arena *arena = request->arena;
    Notary *notary = notary_of(request->gateway);
    bool contents = ((const ReceiptQuery *)request->query)->contents;
    Drafting draft = {request, .receipt.version = RECEIPT_VERSION};
    TRY(request_run(request, request_parameter(request, "run"), &draft.run));
    TRY(op_get(request->db, arena, request->org, draft.run.id, request_parameter(request, "op"),
               contents ? WITH_REQUEST | WITH_RESULT : 0, &draft.op));
    if (!op_status_final(draft.op.status))
        return fail(REASON_CONFLICT, "op %s has not ended, so it has no receipt yet", draft.op.id);

    LedgerState state = {0};
    Result caught_up = notary_catch_up(notary, arena, request->org, &state);
    if (failed(caught_up) && (caught_up.reason != REASON_LEDGER_INVALID || !state.size))
        return caught_up;
    OpHistory history;
    TRY(op_history(request->db, arena, request->org, draft.run.id, draft.op.id, state.size, &history));
    draft.receipt.checkpoint = state.note;
    TRY(add_entries(&draft, &history, state.size));
    TRY(add_documents(&draft, &history));
    TRY(add_inputs(&draft));
    TRY(add_file_list(&draft));
    if (contents)
        TRY(add_contents(&draft));
    Result verified = receipt_verify(arena, &draft.receipt, notary_keys(notary));
    if (failed(verified))
        return failed(caught_up) ? caught_up
                                 : in_context(verified, "what the database holds does not prove this op");
    return reply_shape(request, 200, &receipt_shape, &draft.receipt);
}

typedef struct {
    PageQuery page;
    const char *value;
    const char *key;
} AuditQuery;

static const Shape audit_shape =
    SHAPE(AuditQuery,
          {TEXT_FIELD("value", AuditQuery, value), .required = true, .min = 1, .help = "Matched exactly."},
          {TEXT_FIELD("key", AuditQuery, key), .help = "Only under this name."}, LIMIT_FIELD);

static Result matches_in(Request *request, ListPage *page) {
    const AuditQuery *query = request->query;
    Arena *arena = page->arena;
    LedgerState state;
    AuditKeys found;
    Result caught_up = notary_catch_up(notary_of(request->gateway), arena, page->org, &state);
    if (caught_up.reason != REASON_LEDGER_INVALID)
        TRY(caught_up);
    TRY(audit_keys_find(request->db, arena, page->org, query->key, bytes_trim(bytes_of(query->value)),
                        page->wanted, &found));
    for (const AuditKey *key = found.items; key < found.items + found.count; key++) {
        OpHistory history;
        TRY(op_history(request->db, arena, page->org, key->run_id, key->op_id, 0, &history));
        Json *story = op_story(arena, history.events, key->op_id);
        json_set_text(story, "matchedKey", key->name);
        json_set(story, "ending", ending_of_record(arena, story));
        const char *asked = json_get_text(story, "requestedAt");
        if (asked)
            page_add(page, story, (RowPlace){.key = asked, .cursor = asked});
    }
    return ok();
}

typedef struct {
    Json *matches;
    bool truncated;
} Matches;

/* See lib/ledger/story.h. */
static const Shape story_shape = PARTIAL_DOCUMENT(
    "Story", HAS(TEXT, "org"), HAS(TEXT, "runId"), HAS(TEXT, "opId"), HAS(TEXT, "matchedKey"),
    MAY_HAVE(TEXT, "op"), MAY_HAVE(TEXT, "tool"), MAY_HAVE(TEXT, "status"), HAS(TIME, "requestedAt"),
    MAY_HAVE(JSON, "auditKeys"), MAY_HAVE(OBJECT, "ending", .shape = &ending_shape));
static const Shape matches_shape =
    REPLY(NULL, Matches, ALWAYS(TREES, "matches", Matches, matches, &story_shape),
          ALWAYS(BOOL, "truncated", Matches, truncated));

static Result find_by_key(Request *request) {
    Json *matches = json_new_array(request->arena);
    const char *next = NULL;
    TRY(page_read(request, PAGE_DESCENDING, ((const AuditQuery *)request->query)->page, matches, &next));
    return reply_shape(request, 200, &matches_shape, &(Matches){matches, next != NULL});
}

const Route receipts_routes[] = {
    {ON_PEOPLE("GET", "/v1/runs/{run}/ops/{op}/receipt"), .allowed = ALLOW_READERS,
     .query = &receipt_query_shape, .handler = make_receipt, .reply = &receipt_shape,
     .summary = "Proof of one op that can be checked offline."},
    {ON_PEOPLE("GET", "/v1/audit"), .allowed = ALLOW_READERS, .scope = MANY_ORGS, .query = &audit_shape,
     .handler = find_by_key, .list = matches_in, .reply = &matches_shape,
     .summary = "Find the ops that carried an audit key."},
    {0},
};
