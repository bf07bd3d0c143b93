/* An org's checkpoint, proofs against it, the whole ledger as an export, and declaring an epoch. */
#include "gateway/auth/admission.h"
#include "gateway/ledger/notary.h"
#include "lib/ledger/export.h"

/* A ledger that cannot be extended is still shown, since that is when people most need to look. */
static Result current_state(Request *request, LedgerState *state, Result *trouble) {
    *trouble = notary_catch_up(notary_of(request->gateway), request->arena, request->org, state);
    return trouble->reason == REASON_LEDGER_INVALID ? ok() : *trouble;
}

typedef struct {
    const char *public_key, *verifier_key;
} LedgerKey;

typedef struct {
    const char *org;
    LedgerState state;
    Checkpoint checkpoint;
    Bytes root;
    const char *stalled;
    LIST(LedgerKey) keys;
} Ledger;

static const Shape key_shape = REPLY("LedgerKey", LedgerKey, ALWAYS(TEXT, "publicKey", LedgerKey, public_key),
                                     ALWAYS(TEXT, "verifierKey", LedgerKey, verifier_key));
static const Shape ledger_shape = REPLY(
    "Ledger", Ledger, ALWAYS(TEXT, "org", Ledger, org), ALWAYS(TEXT, "origin", Ledger, checkpoint.origin),
    ALWAYS(INT, "size", Ledger, checkpoint.size), ALWAYS(BASE64, "root", Ledger, root),
    IF_SET(TIME, "signedAt", Ledger, state.signed_at), ALWAYS(BYTES, "checkpoint", Ledger, state.note),
    IF_SET(TEXT, "stalled", Ledger, stalled), ALWAYS(OBJECTS, "keys", Ledger, keys, &key_shape));

static Result newest_checkpoint(Request *request, Ledger *ledger) {
    Result trouble;
    TRY(current_state(request, &ledger->state, &trouble));
    if (!ledger->state.note.data)
        return failed(trouble) ? trouble : fail(REASON_NOT_FOUND, "org %s has no events yet", request->org);
    ledger->stalled = failed(trouble) ? text_copy(request->arena, trouble.message) : NULL;
    return checkpoint_parse(request->arena, ledger->state.note, &ledger->checkpoint);
}

static Result describe(Request *request) {
    Arena *arena = request->arena;
    Ledger ledger = {.org = request->org};
    TRY(newest_checkpoint(request, &ledger));
    ledger.root = hash_bytes(&ledger.checkpoint.root);
    PublicKeys trusted = notary_keys(notary_of(request->gateway));
    for (size_t i = 0; i < trusted.count; i++)
        PUSH(arena, &ledger.keys,
             (LedgerKey){public_key_text(arena, trusted.items[i]),
                         note_verifier_key(arena, ledger.checkpoint.origin, trusted.items[i])});
    return reply_shape(request, route_status(request->route), &ledger_shape, &ledger);
}

/* A query, and then its reply. */
typedef struct {
    int64_t position; /* for a proof of inclusion; otherwise 0 */
    int64_t from;
    int64_t size;
    Texts steps;
    Bytes checkpoint;
} Proof;

#define SIZE_FIELD \
    { INT_FIELD("size", Proof, size), .min = 1, .help = "Of the tree; by default the newest checkpoint's." }
#define PROOF_MEMBERS \
    ALWAYS(INT, "size", Proof, size), ALWAYS(TEXTS, "proof", Proof, steps), \
        IF_SET(BYTES, "checkpoint", Proof, checkpoint)
static const Shape inclusion_query =
    SHAPE(Proof, {INT_FIELD("position", Proof, position), .required = true, .min = 1}, SIZE_FIELD);
static const Shape consistency_query =
    SHAPE(Proof, {INT_FIELD("from", Proof, from), .required = true, .help = "An older checkpoint's size."},
          SIZE_FIELD);
static const Shape inclusion_shape =
    REPLY(NULL, Proof, ALWAYS(INT, "position", Proof, position), PROOF_MEMBERS);
static const Shape consistency_shape = REPLY(NULL, Proof, ALWAYS(INT, "from", Proof, from), PROOF_MEMBERS);

static Result prove(Request *request) {
    Arena *arena = request->arena;
    Proof *proof = request->query;
    Ledger ledger = {0};
    TRY(newest_checkpoint(request, &ledger));
    proof->size = proof->size ? proof->size : ledger.checkpoint.size;
    if (proof->size > ledger.checkpoint.size)
        return fail(REASON_INVALID_REQUEST, "size: the ledger has only %ld events", ledger.checkpoint.size);
    MerkleStore tree = ledger_tree(request->db, arena, request->org);
    TRY(ledger_tree_prepare(tree, proof->position ? proof->position : proof->from, proof->size));
    MerkleProof hashes;
    if (proof->position)
        TRY(merkle_prove_inclusion(arena, tree, proof->position - 1, proof->size, &hashes));
    else
        TRY(merkle_prove_consistency(arena, tree, proof->from, proof->size, &hashes));
    proof->steps = merkle_proof_texts(arena, hashes);
    if (proof->size == ledger.checkpoint.size)
        proof->checkpoint = ledger.state.note;
    return reply_shape(request, 200, request->route->reply, proof);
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
    TRY(reply_stream(request, -1));
    TRY(export_pages(request, strays && state.stored > state.size ? state.stored : state.size));
    http_stream_end(request->http);
    return ok();
}

typedef struct {
    const char *comment;
} Declaration;

static const Shape declaration_shape =
    SHAPE(Declaration, {TEXT_FIELD("comment", Declaration, comment), .required = true, .min = 1, .max = KIB,
                        .help = "What was restored, and why."});

static Result declare_epoch(Request *request) {
    const Declaration *declaration = request->body;
    Json *details = json_new_object(request->arena);
    json_set_text(details, "epoch", new_id(request->arena, "epoch"));
    json_set_text(details, "comment", declaration->comment);
    TRY(events_record(request->db, request->org,
                      &(Event){EPOCH_EVENT, .actor = caller_actor(&request->caller), .details = details}));
    return describe(request);
}

const Route ledger_routes[] = {
    {ON_PEOPLE("GET", "/v1/ledger"), .allowed = ALLOW_READERS, .handler = describe, .reply = &ledger_shape,
     .summary = "The newest checkpoint, and the ledger's keys."},
    {ON_PEOPLE("GET", "/v1/ledger/inclusion"), .allowed = ALLOW_READERS, .query = &inclusion_query,
     .handler = prove, .reply = &inclusion_shape, .summary = "Prove that an event is in the ledger."},
    {ON_PEOPLE("GET", "/v1/ledger/consistency"), .allowed = ALLOW_READERS, .query = &consistency_query,
     .handler = prove, .reply = &consistency_shape,
     .summary = "Prove that the ledger extends an older checkpoint."},
    {ON_PEOPLE("GET", "/v1/ledger/export"), .allowed = ALLOW_READERS, .handler = export,
     .media_type = "application/jsonl", .summary = "The whole ledger, as JSON lines."},
    {ON_PEOPLE("POST", "/v1/ledger/epochs"), .allowed = ALLOW_ADMIN, .body = &declaration_shape,
     .handler = declare_epoch, .status = 201, .reply = &ledger_shape,
     .summary = "Declare that the database was restored."},
    {0},
};
