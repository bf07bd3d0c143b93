/* Making a call: the credential, redirects, retries where they are safe, and the reply.
 *
 * - A write is sent at most once, on a connection of its own. If its fate is not known, that is
 *   outcome_unknown. So is a model call sent, but it changes nothing, and so simply fails.
 * - The credential goes only to the tool's own origin, and whatever comes back is scrubbed of it.
 * - A reply takes no memory that its claim has not been given, and large ones are cleaned off the loop.
 *
 * Both functions yield. */
#pragma once

#include "lib/base/budget.h"
#include "proxy/model_usage.h"
#include "proxy/oauth.h"
#include "proxy/transfer.h"

#define VENDOR_REPLY_MAX (64 * MIB)

/* Where a reply goes while it is still arriving, already scrubbed and redacted.
 * `begin` comes once, with no framing headers, and not at all if the call fails first. Either may wait, and a
 * failure ends the call. The body is whole only if the op then ends as ok. */
typedef struct ReplySink {
    Result (*begin)(void *context, int status, HttpHeaders headers);
    Result (*write)(void *context, Bytes piece);
    void *context;
} ReplySink;

/* What a call needs from whoever makes it. */
typedef struct {
    Loop *loop;
    HttpClient *client;
    HttpCancel *cancel;
    int64_t deadline; /* in monotonic_ms() */
    int64_t reply_max;
    Scrubber *scrubber;
    MemoryClaim *claim; /* grows by what the reply holds */
    VendorSecret secret;
    Texts allowed_domains; /* the manifest's: a read may be redirected to these too */
    Texts allowed_address_ranges;
    /* Optional: waits until the rate limit allows one more request. */
    Result (*admit)(void *context);
    /* For OAuth2: a token other than `refused`, which may be NULL. */
    Result (*token)(void *context, const char *refused, const char **access_token);
    /* Optional, for OAuth2: hears of a 401 or 403 that no other token cured. A failure says what a person can
     * do about it, and ends the call. */
    Result (*challenged)(void *context, int status, HttpHeaders headers);
    /* Optional: a last word on a redirect to another origin. The message of redirect_refused starts with the
     * host. */
    Result (*check_redirect)(void *context, const Url *url);
    /* Optional: a line of an MCP call's progress, already cleaned. */
    void (*progress)(void *context, const char *line);
    void *context;
    const ReplySink *sink;  /* may be NULL */
    const FileStore *files; /* for a call that sends or keeps one */
} VendorContext;

typedef struct {
    VendorReply reply;
    int64_t requests;
    int64_t reply_bytes;
    bool took_effect;     /* a write that the vendor may have carried out */
    bool sent;            /* some of a request may have arrived */
    const Result *unkept; /* why the file that a write got back is not in reply.file; else NULL */
    ModelUsage usage;     /* of a model call, as far as its reply came */
} VendorOutcome;

MUST_USE Result vendor_call(Arena *arena, const Call *call, const VendorContext *vendor,
                            VendorOutcome *outcome);
/* Waits, unless the call is cancelled first. */
MUST_USE Result vendor_pause(const VendorContext *vendor, int64_t ms);
/* Puts an OAuth2 token other than its present one into `secret`, and teaches it to the scrubber. Yields. */
MUST_USE Result vendor_take_token(const VendorContext *vendor, VendorSecret *secret);

/* What MCP calls share with these. None yields. */

/* For a call that has its credential. The caller adds the reply's limit and any need of a new connection. */
HttpCall vendor_request(Arena *arena, const Call *call, const VendorContext *vendor, int64_t timeout_ms);
bool vendor_failure_is_transient(Result result);
bool vendor_status_is_transient(int status);
/* The wait that a reply asks for; negative if none. */
int64_t vendor_asked_pause_ms(const Tool *tool, int status, HttpHeaders headers);
/* The wait before one more try, which it counts; negative if there is to be none. */
int64_t vendor_retry_pause_ms(const VendorContext *vendor, const Tool *tool, int64_t *retries,
                              int64_t asked_ms);
/* A failure in the words that the tool's user needs. */
MUST_USE Result vendor_explain(const Call *call, const VendorSecret *secret, Result result);
MUST_USE Result vendor_outcome_unknown(Result cause);
