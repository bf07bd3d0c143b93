/* A notice as it goes out, by Standard Webhooks or to Slack, and what the answer means for it. Pure. */
#pragma once

#include "lib/net/http.h"
#include "lib/store/notices.h"

#define WEBHOOK_SECRET_PREFIX "whsec_"

char *webhook_secret_generate(Arena *arena);
/* The key inside "whsec_" and 24 to 64 bytes in base64. */
MUST_USE Result webhook_secret_key(Arena *arena, Bytes secret, Bytes *key);
/* "v1," and the HMAC-SHA256 of "ID.SECONDS.BODY". */
char *webhook_signature(Arena *arena, Bytes key, const char *id, int64_t seconds, Bytes body);

/* `base_url` is where people reach the dashboard. */
Bytes notice_body(Arena *arena, const Sending *sending, const char *base_url);

/* `status` is 0, and `failure` says why, if there was no answer. `retry_after` is that header, or NULL. */
SendingOutcome notice_outcome(Arena *arena, const Sending *sending, int status, const char *retry_after,
                              const char *failure);
