/* What the routes for runs, ops and artifacts share: who may read what, uploads and downloads. */
#pragma once

#include "gateway/ops/batch.h"

#define ALLOW_CONTENT_READERS (ALLOW_RUNNER | ALLOW_EXPERT | ALLOW_AUDITOR)

/* Of the route's {run}; see batch.h. */
EditLoop request_edit(const Request *request);
/* A run that the caller may see; otherwise not_found. */
MUST_USE Result request_run(Request *request, const char *id, Run *run);
/* The same for the route's {run}, in a transaction. */
MUST_USE Result request_run_in(Request *request, Tx *tx, Run *run);
/* Requests, results and files are for runners, experts and auditors; sensitive ones, not for auditors. */
bool request_may_read(const Request *request, bool sensitive);
/* forbidden unless it may. A read of something sensitive is recorded first, as an event of this type. */
MUST_USE Result request_begin_read(Request *request, const Run *run, bool sensitive, Event event);

/* Streams the body into a blob; see blob_finish(). */
MUST_USE Result request_store_body(Request *request, int64_t limit, Hash expected, Blob *blob);
/* Writes a blob into a reply that has begun, for as long as the caller would still be let in. */
MUST_USE Result request_stream_blob(Request *request, BlobReader *reader);
/* Streams a blob out. Whatever the bytes are, a browser is to save them and never to show or run them. */
MUST_USE Result reply_blob(Request *request, const char *org, Hash hash);
