/* A browser's sign-in: a cookie that stands for a token, and the defence against forged requests. Only the
 * cookie's hash is stored, and it counts only on a request from the dashboard's own origin. The last three
 * functions yield. */
#pragma once

#include "gateway/frame/gateway.h"

/* The dashboard sends this with whatever changes something. No other origin can: there is no CORS. */
#define CSRF_HEADER "X-Capgate-Request"

/* The value of a cookie, or absent. */
Bytes request_cookie(const Request *request, const char *name);
/* `name` starts with __Host-. An age of 0 removes the cookie. */
void reply_cookie(Request *request, const char *name, const char *value, const char *same_site,
                  int64_t age_ms);

/* forbidden if another site's page made the browser send this request. */
MUST_USE Result request_check_origin(const Request *request);

/* The hashes of the request's cookie and of the token that it stands for; unauthenticated if there is none.
 */
MUST_USE Result cookie_token(const Request *request, Hash *session, Hash *token);
MUST_USE Result cookie_sign_in(Request *request, Hash token, int64_t lifetime_ms);
MUST_USE Result cookie_sign_out(Request *request);
