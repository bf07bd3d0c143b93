#include "lib/ledger/receipt.h"

#include "lib/ledger/file_list.h"
#include "lib/ledger/story.h"
#include "lib/wire/canonical.h"
#include "lib/wire/manifest.h"

#include <string.h>

static const Shape entry_shape =
    SHAPE(ReceiptEntry, {BYTES_FIELD("event", ReceiptEntry, event), .required = true},
          {TEXTS_FIELD("proof", ReceiptEntry, proof), .required = true});

static const Shape file_shape =
    SHAPE(ReceiptFile, {HASH_FIELD("contentHash", ReceiptFile, hash), .required = true},
          {BASE64_FIELD("contentBase64", ReceiptFile, content), .required = true});

static const Shape contents_shape =
    SHAPE(ReceiptContents, {BASE64_FIELD("saltBase64", ReceiptContents, salt), .required = true},
          {BASE64_FIELD("requestBase64", ReceiptContents, request), .required = true},
          {BASE64_FIELD("resultBase64", ReceiptContents, result), .required = true},
          {OBJECTS_FIELD("files", ReceiptContents, files, &file_shape)},
          {INT_FIELD("filesLeftOut", ReceiptContents, files_left_out)});

static const Field receipt_fields[] = {
    {INT_FIELD("receiptVersion", Receipt, version), .required = true, .min = 1, .max = RECEIPT_VERSION},
    {JSON_FIELD("summary", Receipt, summary), .required = true},
    {BYTES_FIELD("checkpoint", Receipt, checkpoint), .required = true},
    {OBJECTS_FIELD("entries", Receipt, entries, &entry_shape), .required = true},
    {OBJECT_FIELD("manifest", Receipt, manifest, &envelope_shape), .required = true},
    {JSON_FIELD("policy", Receipt, policy), .required = true},
    {JSON_FIELD("tool", Receipt, tool)},
    {OBJECTS_FIELD("inputs", Receipt, inputs, &workspace_entry_shape)},
    {TEXTS_FIELD("fileList", Receipt, files)},
    {POINTER_FIELD("contents", Receipt, contents, &contents_shape)},
    {0},
};
const Shape receipt_shape = {sizeof(Receipt), receipt_fields, .name = "Receipt"};

Json *receipt_summary(Arena *arena, const Json *events, const char *op_id, const Json *policy) {
    Json *summary = op_story(arena, events, op_id);
    const Json *rules = json_get(policy, "rules"), *rule_id = json_get(summary, "ruleId");
    for (size_t i = 0; rule_id && i < json_count(rules); i++)
        if (json_same(json_get(json_at(rules, i), "id"), rule_id))
            json_set(summary, "rule", json_at(rules, i));
    return summary;
}

Hash receipt_inputs_hash(WorkspaceDelta inputs) {
    WorkspaceSum sum = {{0}};
    for (size_t i = 0; i < inputs.count; i++)
        workspace_sum_add(&sum, &inputs.items[i]);
    return workspace_sum_hash(&sum);
}

static Result check_entry(Arena *arena, const ReceiptEntry *entry, const Checkpoint *checkpoint,
                          int64_t after, Json **event) {
    MerkleProof proof;
    TRY(merkle_proof_decode(arena, entry->proof, &proof));
    if (failed(json_parse(arena, entry->event, event)))
        return fail(REASON_LEDGER_INVALID, "the entry after position %ld is not an event", after);
    int64_t position = json_int_or(json_get(*event, "position"), 0);
    if (position <= after)
        return fail(REASON_LEDGER_INVALID, "the event at position %ld is out of order", position);
    if (!merkle_includes(checkpoint->root, checkpoint->size, merkle_leaf(entry->event), position - 1, proof))
        return fail(REASON_LEDGER_INVALID, "the event at position %ld is not in the signed ledger", position);
    return ok();
}

static Result check_entries(Arena *arena, const Receipt *receipt, PublicKeys trusted, Json *events) {
    Checkpoint checkpoint;
    TRY(checkpoint_open(arena, receipt->checkpoint, trusted, &checkpoint));
    int64_t position = 0;
    for (size_t i = 0; i < receipt->entries.count; i++) {
        Json *event = NULL;
        TRY(check_entry(arena, &receipt->entries.items[i], &checkpoint, position, &event));
        position = json_int_or(json_get(event, "position"), 0);
        if (!json_get_text(event, "type") ||
            !json_same(json_get(event, "runId"), json_get(receipt->summary, "runId")))
            return fail(REASON_LEDGER_INVALID, "the event at position %ld is not of the summary's run",
                        position);
        json_append(events, event);
    }
    return ok();
}

/* Proofs show that events are there, and not that none was left out; but an op's events point to each other.
 */
static Result check_complete(const Json *story, const Json *events) {
    bool granted = json_get(story, "workspaceHash"), carried_out = false, awaited = false;
    for (size_t i = 0; i < json_count(events); i++) {
        const Json *event = json_at(events, i);
        if (!json_same(json_get(event, "opId"), json_get(story, "opId")))
            continue;
        carried_out |= json_get(event, "attempt") != NULL;
        awaited |= json_get(event, "approvalId") != NULL;
    }
    const char *missing = !json_get(story, "requestHash")                                   ? "request"
                          : !json_get(story, "resultHash")                                  ? "outcome"
                          : carried_out && !granted                                         ? "decision"
                          : carried_out && awaited && !json_get(story, "approvedBy")        ? "approval"
                          : json_get(story, "clearedBy") && !json_get(story, "clearedWith") ? "clearance"
                                                                                            : NULL;
    return missing ? fail(REASON_LEDGER_INVALID, "the event of the op's %s has been left out", missing)
                   : ok();
}

static Result check_hash(const char *part, Hash actual, const Json *story, const char *name) {
    if (text_equal(hash_text(actual).text, json_get_text(story, name)))
        return ok();
    return fail(REASON_LEDGER_INVALID, "the %s is not what the ledger's %s names", part, name);
}

static Result check_document(const char *part, const Json *document, const Json *story, const char *name) {
    Hash hash = {{0}};
    if (!document || failed(canonical_hash(document, NUMBERS_AS_DOUBLES, &hash)))
        return fail(REASON_LEDGER_INVALID, "the %s is missing or malformed", part);
    return check_hash(part, hash, story, name);
}

static Result check_documents(Arena *arena, const Receipt *receipt, const Json *story) {
    Json *manifest = NULL;
    Hash hash = {{0}};
    if (failed(json_parse(arena, receipt->manifest.payload, &manifest)) ||
        json_type(manifest) != JSON_OBJECT || failed(manifest_hash(manifest, &hash)))
        return fail(REASON_LEDGER_INVALID, "the manifest is malformed");
    TRY(check_hash("manifest", hash, story, "manifestHash"));
    TRY(check_document("policy", receipt->policy, story, "policyHash"));
    if (receipt->tool || json_get(story, "toolHash"))
        TRY(check_document("tool definition", receipt->tool, story, "toolHash"));
    WorkspaceDelta inputs = {0};
    for (size_t i = 0; i < receipt->inputs.count; i++) {
        WorkspaceEntry input = receipt->inputs.items[i];
        if (input.deleted)
            return fail(REASON_LEDGER_INVALID, "the list of inputs has a removal in it");
        PUSH(arena, &inputs, receipt->version == 1 ? workspace_entry_from_version_1(arena, input) : input);
    }
    if (inputs.count)
        TRY(check_hash("list of inputs", receipt_inputs_hash(inputs), story, "workspaceHash"));
    return ok();
}

static Result check_file_list(Texts lines, const Json *story) {
    Hasher hasher = hasher_new();
    for (size_t i = 0; i < lines.count; i++) {
        if (strchr(lines.items[i], '\n'))
            return fail(REASON_LEDGER_INVALID, "the list of files has two lines in one");
        file_list_add(&hasher, bytes_of(lines.items[i]));
    }
    return lines.count
               ? check_hash("list of files", hasher_finish(&hasher), json_get(story, "fileList"), "hash")
               : ok();
}

Hash salted_hash(Bytes salt, Bytes content) {
    Hasher hasher = hasher_new();
    hasher_add(&hasher, salt);
    hasher_add(&hasher, content);
    return hasher_finish(&hasher);
}

static Result check_contents(Arena *arena, const Receipt *receipt, const Json *story) {
    const ReceiptContents *contents = receipt->contents;
    if (contents->salt.size != SALT_SIZE)
        return fail(REASON_LEDGER_INVALID, "the salt must have %d bytes", SALT_SIZE);
    TRY(check_hash("request", salted_hash(contents->salt, contents->request), story, "requestHash"));
    TRY(check_hash("result", salted_hash(contents->salt, contents->result), story, "resultHash"));
    Map *named = map_new_in(arena);
    const Json *outputs = json_get(story, "outputs");
    for (size_t i = 0; i < json_count(outputs); i++)
        map_put(named, json_bytes(json_get(json_at(outputs, i), "contentHash")), named);
    for (size_t i = 0; i < receipt->inputs.count; i++)
        map_put(named, bytes_of(hash_text(receipt->inputs.items[i].content_hash).text), named);
    for (size_t i = 0; i < contents->files.count; i++) {
        const ReceiptFile *file = &contents->files.items[i];
        HashText hash = hash_text(file->hash);
        if (!hash_equal(hash_of(file->content), file->hash) || !map_get(named, bytes_of(hash.text)))
            return fail(REASON_LEDGER_INVALID, "the file given as %s is no input or output of the op",
                        hash.text);
    }
    return ok();
}

static Result check_summary(const Json *stated, const Json *derived) {
    const Json *both[] = {stated, derived};
    for (size_t side = 0; side < COUNT(both); side++) {
        for (size_t i = 0; i < both[side]->count; i++) {
            Bytes key = both[side]->items[i].key;
            if (!json_same(json_get_bytes(stated, key), json_get_bytes(derived, key)))
                return fail(REASON_LEDGER_INVALID, "the summary's %s is not what the events say", key.data);
        }
    }
    return ok();
}

/* Its events said these too, but its summary did not. */
static void complete_version_1(Json *summary, const Json *story) {
    static const char *const later[] = {"httpStatus", "resolution"};
    for (size_t i = 0; i < COUNT(later); i++)
        if (!json_get(summary, later[i]))
            json_set(summary, later[i], json_get(story, later[i]));
}

Result receipt_verify(Arena *arena, const Receipt *receipt, PublicKeys trusted) {
    const char *op_id = json_get_text(receipt->summary, "opId");
    if (!op_id)
        return fail(REASON_LEDGER_INVALID, "the summary names no op");
    Json *events = json_new_array(arena);
    TRY(check_entries(arena, receipt, trusted, events));
    const Json *story = receipt_summary(arena, events, op_id, receipt->policy);
    TRY(check_complete(story, events));
    TRY(check_documents(arena, receipt, story));
    TRY(check_file_list(receipt->files, story));
    if (receipt->version == 1)
        complete_version_1(receipt->summary, story);
    TRY(check_summary(receipt->summary, story));
    return receipt->contents ? check_contents(arena, receipt, story) : ok();
}
