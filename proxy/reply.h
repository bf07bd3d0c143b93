/* A vendor's reply made fit for an agent: secrets scrubbed, faults found, fields redacted, the body rebuilt.
 * Numbers keep their digits throughout. Pure. */
#pragma once

#include "lib/wire/scrub.h"
#include "proxy/paging.h"

typedef enum { BODY_NONE, BODY_JSON, BODY_TEXT, BODY_BINARY } BodyForm;

/* A reply that was kept as a file, in place of a body. */
typedef struct {
    Hash hash; /* absent if there is none */
    int64_t size;
    const char *content_type; /* may be NULL */
} ReplyFile;

typedef struct {
    int status;          /* 0 if the vendor never answered */
    HttpHeaders headers; /* an http_request's */
    BodyForm form;       /* none also if it is withheld */
    Bytes content;
    ReplyFile file;
    Json *audit_keys; /* call_audit_keys(), if the body is JSON */
    Json *fault;      /* {code, message, detail}, as far as the vendor gave them */
    PageEnd page_end;
    Json *next_page; /* members to put in the input, if more follows */
    int64_t retry_after_ms;
} VendorReply;

/* Sets reply->status and reply->headers. */
void reply_read_head(Arena *arena, const Call *call, const Scrubber *scrubber, int status,
                     HttpHeaders headers, VendorReply *reply);
/* Then the rest. It allocates `room` bytes at most for copies of the body, and reply->content may be `body`
 * itself. Fails with too_large past that; with invalid_reply; and for a tool with `faults` also with
 * vendor_error, vendor_auth_failed or rate_limited. The reply is worth showing even so. */
MUST_USE Result reply_read_body(Arena *arena, const Call *call, const Scrubber *scrubber,
                                const char *content_type, Bytes body, size_t room, VendorReply *reply);
/* Whether the body can be cleaned piece by piece, as text. */
bool reply_can_stream(const Tool *tool, const char *content_type);

/* An op's `result`. */
Json *reply_encode(Arena *arena, const Call *call, const VendorReply *reply);

/* A Retry-After header's wait, from seconds or a date; negative if there is none that can be read. */
int64_t retry_after_ms(const char *header, int64_t now);
