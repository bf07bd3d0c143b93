#include "gateway/auth/names.h"
#include "gateway/tools/tools.h"
#include "lib/base/clock.h"
#include "lib/wire/canonical.h"
#include "lib/wire/json_reader.h"
#include "proxy/mcp_result.h"

#define LOOK_AGAIN_MS 200
/* As it was read and parsed, and the new line with its copies on their way to the database. */
#define COPIES_OF_RESULT 5

/* The same write in two people's accounts is two writes, each with its own key and {call.id}. */
static Hash in_account(const ToolWork *work, Hash hash) {
    if (!work->account)
        return hash;
    /* A key is text, which cannot begin with this byte. */
    return hash_of(bytes_of(text_format(work->arena, "\xff%s%s", hash_hex(hash).text, work->account)));
}

static void hash_input(void *context) {
    ToolWork *work = context;
    ignore(canonical_hash(work->call.input, NUMBERS_AS_WRITTEN, &work->input_hash));
    /* A path says nothing of what is in the file. */
    for (size_t i = 0; i < work->call.files.count; i++)
        work->input_hash =
            hmac_sha256(hash_bytes(&work->input_hash), hash_bytes(&work->vendor.files->contents[i].hash));
}

const char *once_request_id(const ToolWork *work) {
    const AttemptKey *op = &work->terms->key;
    const char *basis = work->call.idempotency_key
                            ? text_format(work->arena, "key\n%s\n%s\n%s", op->org, work->call.tool->name,
                                          hash_hex(work->input_hash).text)
                            : text_format(work->arena, "op\n%s\n%s\n%s", op->org, op->run_id, op->op_id);
    /* A vendor answers an id that it has seen with the same refusal, even once the cause is gone. */
    if (work->refusals > 0)
        basis = text_format(work->arena, "%s\n%lld", basis, (long long)work->refusals);
    HashText hex = hash_hex(hash_of(bytes_of(basis)));
    /* In the form of a version 4 UUID, which some vendors insist on. */
    return text_format(work->arena, "%.8s-%.4s-4%.3s-a%.3s-%.12s", hex.text, hex.text + 8, hex.text + 12,
                       hex.text + 15, hex.text + 18);
}

typedef struct {
    Arena *arena;
    const Call *call;
    const KeyHolder *holder;
    Replay *replay;
} Replaying;

static void read_first_result(void *context) {
    const Replaying *replaying = context;
    const KeyHolder *holder = replaying->holder;
    Arena *arena = replaying->arena;
    Json *line = NULL;
    if (!holder->result_line.data || failed(json_parse_shallow(arena, holder->result_line, 2, &line)))
        line = NULL;
    Json *result = json_get(line, "result");
    const ToolMcp *mcp = replaying->call->tool->mcp;
    if (json_type(result) != JSON_OBJECT && mcp) {
        result = json_new_object(arena);
        json_set_array(result, "content");
        json_set_bool(result, "isError", false);
    } else if (json_type(result) != JSON_OBJECT) {
        result = json_new_object(arena);
        json_set(result, "status", json_new_null(arena));
        json_set(result, "body", json_new_null(arena));
    }
    Json *first = json_set_object(result, "replayOf");
    json_set_text(first, "runId", holder->run_id);
    json_set_text(first, "opId", holder->op_id);
    Bytes body = line ? json_find_encoded(holder->result_line, "/result/body") : (Bytes){0};
    if (line && mcp && json_find(line, "/result/content"))
        body = mcp_result_data(arena, json_find_encoded(holder->result_line, "/result"));
    *replaying->replay = (Replay){result, call_audit_keys(arena, replaying->call, body)};
}

static void replay_first(const ToolWork *work, const KeyHolder *holder, Replay *replay) {
    Replaying replaying = {arena_new(), &work->call, holder, replay};
    arena_adopt(work->arena, replaying.arena);
    claim_work(work->vendor.claim, work->terms->request.size + holder->result_line.size, read_first_result,
               &replaying);
}

/* The first result's size is known only once it has been read, so it is let go while there is no room. */
static Result claim_key(const ToolWork *work, const KeyClaim *claim, KeyHolder *holder) {
    const VendorContext *vendor = &work->vendor;
    size_t held = claim_size(vendor->claim), most = claim_max(vendor->claim);
    for (;;) {
        AUTO_ARENA Arena *scratch = arena_new();
        TRY(idempotency_claim(work->db, scratch, work->org, claim, holder));
        size_t wanted = held + COPIES_OF_RESULT * holder->result_line.size;
        wanted = wanted < most ? wanted : most;
        if (succeeded(claim_admit(vendor->claim, wanted, 0))) {
            arena_adopt(work->arena, scratch);
            scratch = NULL;
            return ok();
        }
        arena_cleanup(&scratch);
        TRY(in_context(claim_await(vendor->claim, wanted, vendor->deadline, &vendor->cancel->signal,
                                   &vendor->cancel->cancelled),
                       "An earlier op made a write with this key, and its result could not be fetched"));
    }
}

Result once_claim(ToolWork *work, KeyClaim *claim, Replay *replay) {
    const AttemptKey *op = &work->terms->key;
    claim_work(work->vendor.claim, work->terms->request.size, hash_input, work);
    work->input_hash = in_account(work, work->input_hash);
    *claim =
        (KeyClaim){work->call.tool->name, in_account(work, hash_of(bytes_of(work->call.idempotency_key))),
                   work->input_hash, op->run_id, op->op_id};
    KeyHolder holder;
    TRY(claim_key(work, claim, &holder));
    for (int64_t give_up = (monotonic_ms() + work->vendor.deadline) / 2; holder.state == KEY_BUSY;) {
        if (monotonic_ms() >= give_up)
            return fail(REASON_IDEMPOTENCY_CONFLICT,
                        "Another op is making this write now; send it again later to get that result.");
        TRY(vendor_pause(&work->vendor, LOOK_AGAIN_MS));
        TRY(claim_key(work, claim, &holder));
    }
    /* The write must not happen twice, and no specialist or person learns anything of another's runs. */
    if (holder.state != KEY_OURS &&
        !text_equal(holder.specialist, work->terms->publication->manifest.specialist))
        return fail(REASON_IDEMPOTENCY_CONFLICT, "Another specialist of this org has used this idempotency "
                                                 "key, so nothing was sent; a new write needs a new key.");
    if (holder.state != KEY_OURS && !text_equal(holder.person, work->terms->person) &&
        !name_has_key(holder.earlier_name, work->terms->person))
        return fail(REASON_IDEMPOTENCY_CONFLICT,
                    "A run for someone else has used this idempotency key, so this write may have been made "
                    "already. Nothing was sent now.");
    if (holder.state == KEY_UNRESOLVED)
        return fail(REASON_IDEMPOTENCY_UNRESOLVED,
                    "Op %s of run %s sent this write, and nobody knows whether it took effect. Nothing was "
                    "sent now; a "
                    "person must check and run `capgate ops resolve`.",
                    holder.op_id, holder.run_id);
    if (holder.state == KEY_SPENT && !holder.same_input)
        return fail(
            REASON_IDEMPOTENCY_CONFLICT,
            "Op %s of run %s used this idempotency key with another input; a new write needs a new key.",
            holder.op_id, holder.run_id);
    work->refusals = holder.refusals;
    if (holder.state == KEY_SPENT)
        replay_first(work, &holder, replay);
    return ok();
}
