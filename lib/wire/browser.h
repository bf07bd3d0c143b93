/* What gateway, supervisor and shell must agree on about the browser. */
#pragma once

#include "lib/wire/session.h"

#define BROWSER_BODY_MAX MIB       /* of a request that is held */
#define BROWSER_HELD_MAX (8 * MIB) /* of its description */
#define BROWSER_SECRET_MAX 1024
#define BROWSER_FILE_MAX ATTACHED_BYTES_MAX

/* A writing request that a page has made and the browser has not sent. Secrets are placeholders here. */
typedef struct {
    const char *id; /* random, so that two requests alike need an approval each */
    const char *method;
    const char *url;
    TextPairs headers;
    Bytes body;        /* if it is UTF-8; otherwise, */
    Bytes body_base64; /* its bytes */
} HeldRequest;
extern const Shape held_request_shape;

/* NAME, if the text is exactly {{secret:NAME}}; otherwise NULL. */
const char *browser_placeholder_name(Arena *arena, const char *text);
/* Where Chromium may be in a sandbox's root: the manifest's CHROMIUM_PATH, or the usual places. */
Texts browser_programs(Arena *arena, TextPairs env);
