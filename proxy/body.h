/* Taking in a reply's body and cleaning it, within the courier's claim on memory and without holding up the
 * loop. Each step waits for memory until the courier's deadline. */
#pragma once

#include "proxy/vendor.h"

typedef struct {
    const Courier *courier;
    Buffer bytes;  /* as the vendor sent them */
    size_t beside; /* what the claim holds apart from those */
} Body;

#define AUTO_BODY __attribute__((cleanup(body_free)))
Body body_new(const Courier *courier);
void body_free(Body *body);

MUST_USE Result body_read(Body *body, HttpStream *stream);
/* Reads the first bytes. Patterns find nothing in UTF-16, so a text with its mark cannot be streamed. */
MUST_USE Result body_check_mark(Body *body, HttpStream *stream, const char *content_type, bool *streaming);
/* As body_read(), and passes the reply to the courier's sink as it arrives, cleaned. */
MUST_USE Result body_stream(Body *body, HttpStream *stream, const Call *call, const VendorReply *head);
/* As reply_read_body(). What the reply holds stays in the arena, and in the claim. */
MUST_USE Result body_clean(Body *body, Arena *arena, const Call *call, const char *content_type,
                           VendorReply *reply);
