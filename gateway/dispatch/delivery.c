/* What workers bring back. A report is answered only once its outcome is committed, so a worker that gets no
 * answer still has it for another gateway. */
#include "gateway/dispatch/browser.h"
#include "gateway/dispatch/outcome.h"
#include "gateway/frame/claims.h"

#include <string.h>

static void delivery_drop(void *context) {
    Delivery *delivery = context;
    if (--delivery->holders)
        signal_wake_all(&delivery->settled);
    else
        arena_free(delivery->arena);
}

static void delivery_cleanup(Delivery **delivery) {
    delivery_drop(*delivery);
}

void delivery_hold(Delivery *delivery, Arena *arena) {
    arena_defer(arena, delivery_drop, delivery);
}

void delivery_acknowledge(void *context) {
    Delivery *delivery = context;
    delivery->acknowledged = true;
    signal_wake_all(&delivery->settled);
}

bool delivery_invites_retry(const Delivery *delivery) {
    Reason reason = delivery->outcome.verdict.reason;
    bool passing = reason == REASON_OVERLOADED || reason == REASON_WORKER_UNAVAILABLE ||
                   reason == REASON_GRANT_INVALID || reason == REASON_GRANT_EXPIRED;
    return delivery->type == PARCEL_NEED_WORKSPACE || (delivery->type == PARCEL_REFUSED && passing);
}

Result receive_output(Request *request) {
    AUTO_PRESENTED Presented presented = {0};
    ParcelReader body;
    Parcel parcel;
    TRY(presented_read(request, &body, &parcel, &presented));
    if (parcel.type != PARCEL_OUTPUT || parcel.parts[1].size + parcel.parts[2].size > 2 * LIVE_OUTPUT_MAX)
        return fail(REASON_INVALID_REQUEST, "The body is not a program's output.");
    int64_t piece = 0;
    if (parcel.parts[3].size && !text_to_int(parcel.parts[3].data, &piece))
        return fail(REASON_INVALID_REQUEST, "The output's piece has no number.");
    permit_output(presented.permit, piece, parcel.parts[1], parcel.parts[2]);
    return ok();
}

static Result read_delivery(Request *request, const Presented *presented, Parcel *parcel, ParcelReader *body,
                            Delivery *delivery) {
    /* It is the org's memory, and not the worker's. */
    request->claim = claim_new(request->gateway->budget, request->arena, presented->grant.org);
    claim_share(request->claim, delivery->arena);
    TRY(claim_more_for_report(request->claim,
                              parcel->parts[1].size + parcel->parts[2].size + parcel->parts[3].size));
    TRY(parcel_read_rest(body, request->arena, parcel));
    delivery->type = parcel->type;
    if (parcel->type == PARCEL_REPORT)
        return outcome_from_report(request, delivery->arena, presented, parcel, body, &delivery->outcome);
    if (parcel->type == PARCEL_REFUSED) {
        delivery->outcome.verdict = refusal_of(&(Frame){.parts = {parcel->parts[1], parcel->parts[2]}});
        return presented->grant.session ? browser_forget_session(request->db, &presented->grant, true) : ok();
    }
    if (parcel->type != PARCEL_NEED_WORKSPACE || parcel->parts[1].size != HASH_SIZE)
        return fail(REASON_INVALID_REQUEST, "The body is not a report.");
    memcpy(delivery->workspace_held.bytes, parcel->parts[1].data, HASH_SIZE);
    delivery->outcome.verdict = fail(REASON_SANDBOX_UNAVAILABLE, "The worker could not build the workspace.");
    return ok();
}

/* The executor died with its gateway, so nobody can offer the op to another worker under this attempt. */
static Result complete_adopted(Request *request, const Presented *presented, Delivery *delivery) {
    /* The lease runs out and the op is dispatched anew. This also covers a refusal that is sent twice. */
    if (delivery_invites_retry(delivery))
        return ok();
    AttemptKey key = grant_attempt(&presented->grant);
    Permit *permit = NULL;
    TRY(permit_adopt(request->gateway, request->arena, &key, &permit));
    return permit_complete(permit, &delivery->outcome);
}

static Result being_committed(void) {
    return fail(REASON_UNAVAILABLE, "An earlier report on this grant is being committed.");
}

Result receive_report(Request *request) {
    AUTO_PRESENTED Presented presented = {0};
    ParcelReader body;
    Parcel parcel;
    TRY(presented_read_grant(request, &body, &parcel, &presented));
    /* A worker that tires of waiting sends its report again, and copies of a large one would fill the memory.
     */
    bool large = parcel.parts[2].size + parcel.parts[3].size > MIB;
    if (presented.attempt && (presented.attempt->delivery || presented.attempt->unpacking))
        return being_committed();
    if (presented.attempt)
        presented.attempt->unpacking = large;
    presented_release(&presented);

    Arena *arena = arena_new();
    __attribute__((cleanup(delivery_cleanup))) Delivery *delivery = NEW(arena, Delivery);
    *delivery = (Delivery){.arena = arena, .holders = 1};
    Result read = read_delivery(request, &presented, &parcel, &body, delivery);
    Attempt *attempt = map_get(dispatch_of(request->gateway)->attempts, hash_bytes(&presented.grant_hash));
    if (attempt && large)
        attempt->unpacking = false;
    TRY(read);
    if (!attempt)
        return complete_adopted(request, &presented, delivery);
    if (attempt->delivery)
        return being_committed();
    delivery->holders++;
    attempt->delivery = delivery;
    signal_wake_all(&attempt->changed);
    while (!delivery->acknowledged && delivery->holders > 1)
        signal_wait(request->gateway->loop, &delivery->settled, FOREVER);
    return delivery->acknowledged ? ok() : fail(REASON_UNAVAILABLE, "The result could not be committed.");
}
