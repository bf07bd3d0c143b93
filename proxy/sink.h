/* Where a vendor's reply goes while it is still arriving, already scrubbed and redacted. */
#pragma once

#include "lib/net/http.h"

/* `begin` comes once, with no framing headers, and not at all if the call fails first. Either may wait, and a
 * failure ends the call. The body is whole only if the op then ends as ok. */
typedef struct ReplySink {
    Result (*begin)(void *context, int status, HttpHeaders headers);
    Result (*write)(void *context, Bytes piece);
    void *context;
} ReplySink;
