#include "gateway/ops/access.h"

#include "gateway/auth/admission.h"
#include "gateway/frame/claims.h"
#include "gateway/ops/holding.h"
#include "lib/store/events.h"

EditLoop request_edit(const Request *request) {
    return (EditLoop){request->gateway, request->arena, {request->org, request_parameter(request, "run")}};
}

Result request_run(Request *request, const char *id, Run *run) {
    TRY(run_get(request->db, request->arena, request->org, id, run));
    return run_check_visible(run, &request->caller);
}

Result request_run_in(Request *request, Tx *tx, Run *run) {
    TRY(run_find(tx, request_parameter(request, "run"), run));
    return run_check_visible(run, &request->caller);
}

bool request_may_read(const Request *request, bool sensitive) {
    return request->caller.kind == CALLER_RUNNER ||
           role_allowed(request->caller.role, sensitive ? ALLOW_EXPERT : ALLOW_EXPERT | ALLOW_AUDITOR);
}

Result request_begin_read(Request *request, const Run *run, bool sensitive, Event event) {
    if (!request_may_read(request, sensitive))
        return fail(REASON_FORBIDDEN, "This is %s, which the role %s may not read.",
                    sensitive ? "sensitive" : "a run's content", role_names[request->caller.role]);
    if (!sensitive)
        return ok();
    event.run_id = run->id;
    event.correlation_id = run->correlation_id;
    event.actor = caller_actor(&request->caller);
    return events_record(request->db, request->org, &event);
}

Result request_store_body(Request *request, int64_t limit, Hash expected, Blob *blob) {
    TRY(claim_for_transfer(request, request->http->content_length));
    BlobWriter *writer = blob_writer_new(request->db, request->arena, request->org, limit);
    for (;;) {
        Bytes piece;
        TRY(http_read_piece(request->http, &piece));
        if (piece.size == 0)
            break;
        TRY(blob_write(writer, piece));
    }
    /* The client sets the pace, so an upload could end long after a revocation. */
    TRY(request_recheck(request));
    return blob_finish(writer, expected, blob);
}

Result request_stream_blob(Request *request, BlobReader *reader) {
    for (bool first = true;; first = false) {
        Bytes piece;
        TRY(blob_read(reader, &piece));
        if (piece.size == 0)
            return ok();
        /* The client sets the pace, so a download could go on long after a revocation. */
        if (!first)
            TRY(request_recheck(request));
        TRY(http_stream_write(request->http, piece));
    }
}

Result reply_blob(Request *request, const char *org, Hash hash) {
    BlobReader *reader;
    TRY(blob_open(request->db, request->arena, org, hash, &reader));
    TRY(claim_for_transfer(request, blob_size(reader)));
    http_set_header(request->http, "Content-Disposition", "attachment");
    http_set_header(request->http, "ETag", text_format(request->arena, "\"%s\"", hash_text(hash).text));
    TRY(reply_stream(request, blob_size(reader)));
    TRY(request_stream_blob(request, reader));
    http_stream_end(request->http);
    return ok();
}
