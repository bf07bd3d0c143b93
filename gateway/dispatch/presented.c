#include "gateway/dispatch/dispatch.h"

AttemptKey grant_attempt(const Grant *grant) {
    return (AttemptKey){grant->org, grant->run_id, grant->op_id, grant->attempt};
}

static Result check_holder(const Grant *grant, const Worker *worker) {
    if (!text_equal(grant->worker, worker->name))
        return fail(REASON_FORBIDDEN, "The grant is another worker's.");
    return ok();
}

Result grant_of_worker(const Dispatch *dispatch, Arena *arena, const Worker *worker, Bytes text,
                       Grant *grant) {
    PublicKey key = dispatch->grant_key.public_key;
    TRY(grant_open(arena, text, (PublicKeys){&key, 1}, grant));
    return check_holder(grant, worker);
}

static Result next_piece(void *http, Bytes *piece) {
    return http_read_piece(http, piece);
}

static Result read_grant(Request *request, ParcelReader *body, Parcel *parcel, Presented *presented) {
    *presented = (Presented){0};
    *body = (ParcelReader){.next = next_piece, .source = request->http};
    TRY(roster_caller(request, &presented->worker));
    TRY(parcel_read_first(body, request->arena, DISPATCH_PARCEL_MAX, parcel));
    presented->grant_hash = hash_of(parcel->parts[0]);
    return ok();
}

static Result verify_grant(Request *request, Bytes text, Presented *presented) {
    Dispatch *dispatch = dispatch_of(request->gateway);
    Attempt *attempt = map_get(dispatch->attempts, hash_bytes(&presented->grant_hash));
    if (attempt) {
        /* These are the very bytes that this gateway signed. */
        TRY(grant_peek(request->arena, text, &presented->grant));
        TRY(check_holder(&presented->grant, presented->worker));
        attempt->users++;
        attempt->confirmed_at = monotonic_ms();
        presented->attempt = attempt;
        presented->permit = attempt->permit;
    } else {
        TRY(grant_of_worker(dispatch, request->arena, presented->worker, text, &presented->grant));
        AttemptKey key = grant_attempt(&presented->grant);
        TRY(permit_adopt(request->gateway, request->arena, &key, &presented->permit));
    }
    presented->workspace_version = permit_terms(presented->permit)->workspace_version;
    return ok();
}

Result presented_open(Request *request, ParcelReader *body, Parcel *parcel, Presented *presented) {
    TRY(read_grant(request, body, parcel, presented));
    return parcel_read_rest(body, request->arena, parcel);
}

Result presented_read(Request *request, ParcelReader *body, Parcel *parcel, Presented *presented) {
    TRY(presented_open(request, body, parcel, presented));
    return verify_grant(request, parcel->parts[0], presented);
}

Result presented_read_grant(Request *request, ParcelReader *body, Parcel *parcel, Presented *presented) {
    TRY(read_grant(request, body, parcel, presented));
    return verify_grant(request, parcel->parts[0], presented);
}

void presented_release(Presented *presented) {
    Attempt *attempt = presented->attempt;
    if (attempt && --attempt->users == 0)
        signal_wake_all(&attempt->changed);
    presented->attempt = NULL;
    presented->permit = NULL;
}
