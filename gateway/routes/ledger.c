/* An org's checkpoint, proofs against it, the whole ledger as an export, and declaring an epoch. */
#include "gateway/auth/admission.h"
#include "gateway/ledger/notary.h"
#include "lib/ledger/export.h"

/* A ledger that cannot be extended is still shown, since that is when people most need to look. */
static Result current_state(Request *request, LedgerState *state, Result *trouble) {
    *trouble = notary_catch_up(notary_of(request->gateway), request->arena, request->org, state);
    return trouble->reason == REASON_LEDGER_INVALID ? ok() : *trouble;
}

static Result newest_checkpoint(Request *request, LedgerState *state, Checkpoint *checkpoint,
                                Result *trouble) {
    TRY(current_state(request, state, trouble));
    if (!state->note.data)
        return failed(*trouble) ? *trouble : fail(REASON_NOT_FOUND, "org %s has no events yet", request->org);
    return checkpoint_parse(request->arena, state->note, checkpoint);
}

static Result reply_ledger(Request *request, int status) {
    Arena *arena = request->arena;
    LedgerState state;
    Checkpoint checkpoint = {0};
    Result trouble;
    TRY(newest_checkpoint(request, &state, &checkpoint, &trouble));
    Json *reply = json_new_object(arena);
    json_set_text(reply, "org", request->org);
    json_set_text(reply, "origin", checkpoint.origin);
    json_set_int(reply, "size", checkpoint.size);
    json_set_text(reply, "root", base64_encode(arena, hash_bytes(&checkpoint.root)));
    json_set_time(reply, "signedAt", state.signed_at);
    json_set_bytes(reply, "checkpoint", state.note);
    json_set_text(reply, "stalled", failed(trouble) ? trouble.message : NULL);
    Json *keys = json_set_array(reply, "keys");
    PublicKeys trusted = notary_keys(notary_of(request->gateway));
    for (size_t i = 0; i < trusted.count; i++) {
        Json *key = json_append_object(keys);
        json_set_text(key, "publicKey", public_key_text(arena, trusted.items[i]));
        json_set_text(key, "verifierKey", note_verifier_key(arena, checkpoint.origin, trusted.items[i]));
    }
    return reply_json(request, status, reply);
}

static Result describe(Request *request) {
    return reply_ledger(request, 200);
}

typedef struct {
    int64_t subject; /* a position, or an older size */
    int64_t size;
} ProofQuery;

#define SIZE_FIELD \
    { \
        INT_FIELD("size", ProofQuery, size), .min = 1, \
                                             .help = "Of the tree; by default the newest checkpoint's." \
    }
static const Field inclusion_fields[] = {
    {INT_FIELD("position", ProofQuery, subject), .required = true, .min = 1}, SIZE_FIELD, {0}};
static const Field consistency_fields[] = {
    {INT_FIELD("from", ProofQuery, subject), .required = true, .help = "An older checkpoint's size."},
    SIZE_FIELD,
    {0}};
static const Shape inclusion_shape = {sizeof(ProofQuery), inclusion_fields};
static const Shape consistency_shape = {sizeof(ProofQuery), consistency_fields};

static Result prove(Request *request) {
    Arena *arena = request->arena;
    const ProofQuery *query = request->query;
    LedgerState state;
    Checkpoint checkpoint = {0};
    Result trouble;
    TRY(newest_checkpoint(request, &state, &checkpoint, &trouble));
    int64_t size = query->size ? query->size : checkpoint.size;
    if (size > checkpoint.size)
        return fail(REASON_INVALID_REQUEST, "size: the ledger has only %ld events", checkpoint.size);
    MerkleStore tree = ledger_tree(request->db, arena, request->org);
    TRY(ledger_tree_prepare(tree, query->subject, size));
    MerkleProof proof;
    if (request->route->query == &inclusion_shape)
        TRY(merkle_prove_inclusion(arena, tree, query->subject - 1, size, &proof));
    else
        TRY(merkle_prove_consistency(arena, tree, query->subject, size, &proof));
    Json *reply = json_new_object(arena);
    json_set_int(reply, request->route->query->fields[0].name, query->subject);
    json_set_int(reply, "size", size);
    json_set(reply, "proof", merkle_proof_json(arena, proof));
    if (size == checkpoint.size)
        json_set_bytes(reply, "checkpoint", state.note);
    return reply_json(request, 200, reply);
}

/* Writes what the database holds, right or wrong: judging it is the verifier's job. */
static Result export_page(Request *request, int64_t after, int64_t through, Buffer *out) {
    AUTO_ARENA Arena *arena = arena_new();
    LedgerItems events, leaves, checkpoints;
    TRY(ledger_events(request->db, arena, request->org, after ? after : INT64_MIN, through, &events));
    TRY(ledger_proofs(request->db, arena, request->org, after, through, &leaves, &checkpoints));
    size_t leaf = 0, note = 0;
    for (size_t i = 0; i < events.count; i++) {
        LedgerItem event = events.items[i];
        for (; note < checkpoints.count && checkpoints.items[note].position < event.position; note++)
            export_write_checkpoint(out, checkpoints.items[note].bytes);
        for (; leaf < leaves.count && leaves.items[leaf].position <= event.position; leaf++)
            export_write_leaves(out, leaves.items[leaf].position, leaves.items[leaf].bytes);
        export_write_event(out, event.position, event.bytes);
    }
    for (; note < checkpoints.count; note++)
        export_write_checkpoint(out, checkpoints.items[note].bytes);
    return buffer_check(out, "a page of the ledger");
}

static Result export_pages(Request *request, int64_t end) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    export_write_header(&out, request->org, end);
    for (int64_t after = 0, next = 0;; after = (next - 1) / EXPORT_LEAVES_MAX * EXPORT_LEAVES_MAX) {
        int64_t through = end - after > EXPORT_LEAVES_MAX ? after + EXPORT_LEAVES_MAX : end;
        TRY(export_page(request, after, through, &out));
        TRY(http_stream_write(request->http, buffer_bytes(&out)));
        buffer_clear(&out);
        TRY(ledger_next_position(request->db, request->org, through, &next));
        if (!next || next > end)
            return ok();
        TRY(request_recheck(request));
    }
}

static Result export(Request *request) {
    LedgerState state;
    Result trouble;
    TRY(current_state(request, &state, &trouble));
    /* Events past the checkpoint are left for the next export, unless they have no business being there. */
    bool strays = failed(trouble) || state.stored > state.sequenced;
    http_stream_begin(request->http, 200, "application/jsonl", -1);
    TRY(export_pages(request, strays && state.stored > state.size ? state.stored : state.size));
    http_stream_end(request->http);
    return ok();
}

typedef struct {
    const char *comment;
} Declaration;

static const Field declaration_fields[] = {
    {TEXT_FIELD("comment", Declaration, comment), .required = true, .min = 1, .max = KIB,
     .help = "What was restored, and why."},
    {0},
};
static const Shape declaration_shape = {sizeof(Declaration), declaration_fields};

static Result declare_epoch(Request *request) {
    const Declaration *declaration = request->body;
    Json *details = json_new_object(request->arena);
    json_set_text(details, "epoch", new_id(request->arena, "epoch"));
    json_set_text(details, "comment", declaration->comment);
    TRY(events_record(request->db, request->org,
                      &(Event){EPOCH_EVENT, .actor = caller_actor(&request->caller), .details = details}));
    return reply_ledger(request, 201);
}

const Route ledger_routes[] = {
    {PEOPLE_LISTENER, "GET", "/v1/ledger", ALLOW_READERS, describe,
     "The newest checkpoint, and the ledger's keys."},
    {PEOPLE_LISTENER, "GET", "/v1/ledger/inclusion", ALLOW_READERS, prove,
     "Prove that an event is in the ledger.", .query = &inclusion_shape},
    {PEOPLE_LISTENER, "GET", "/v1/ledger/consistency", ALLOW_READERS, prove,
     "Prove that the ledger extends an older checkpoint.", .query = &consistency_shape},
    {PEOPLE_LISTENER, "GET", "/v1/ledger/export", ALLOW_READERS, export, "The whole ledger, as JSON lines."},
    {PEOPLE_LISTENER, "POST", "/v1/ledger/epochs", ALLOW_ADMIN, declare_epoch,
     "Declare that the database was restored.", .body = &declaration_shape},
    {0},
};
