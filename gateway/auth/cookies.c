#include "gateway/auth/cookies.h"

#include "gateway/auth/tokens.h"
#include "lib/store/people.h"

#define COOKIE_NAME "__Host-capgate"

Bytes request_cookie(const Request *request, const char *name) {
    for (Bytes rest = bytes_of(http_header(request->http->headers, "Cookie")), cookie;
         bytes_split(&rest, ';', &cookie);) {
        Bytes value = bytes_trim(cookie), key;
        if (bytes_split(&value, '=', &key) && bytes_is(key, name))
            return value;
    }
    return (Bytes){0};
}

void reply_cookie(Request *request, const char *name, const char *value, const char *same_site,
                  int64_t age_ms) {
    http_set_header(request->http, "Set-Cookie",
                    text_format(request->arena, "%s=%s; Path=/; Secure; HttpOnly; SameSite=%s; Max-Age=%lld",
                                name, value, same_site, (long long)(age_ms / SECOND_MS)));
}

Result request_check_origin(const Request *request) {
    const HttpRequest *http = request->http;
    const char *site = http_header(http->headers, "Sec-Fetch-Site");
    bool foreign = site && !text_equal(site, "same-origin") && !text_equal(site, "none");
    if (foreign || (!text_equal(http->method, "GET") && !http_header(http->headers, CSRF_HEADER)))
        return fail(REASON_FORBIDDEN, "a session works only from the dashboard, which sends " CSRF_HEADER);
    return ok();
}

Result cookie_token(const Request *request, Hash *session, Hash *token) {
    Bytes cookie = request_cookie(request, COOKIE_NAME);
    if (!cookie.data)
        return fail(REASON_UNAUTHENTICATED, "send a token as `Authorization: Bearer TOKEN`");
    TRY(request_check_origin(request));
    *session = hash_of(cookie);
    TRY(sign_in_find(request->db, *session, token));
    return hash_present(*token) ? ok() : fail(REASON_UNAUTHENTICATED, "the session has ended; sign in again");
}

static Result forget_session(const Request *request) {
    Bytes cookie = request_cookie(request, COOKIE_NAME);
    Hash token;
    return cookie.data ? sign_in_take(request->db, hash_of(cookie), SIGN_IN_COOKIE, &token) : ok();
}

Result cookie_sign_in(Request *request, Hash token, int64_t lifetime_ms) {
    int64_t expires_at;
    Bytes secret = secret_reveal(token_secret_new(request->arena, "cgs_"));
    TRY(forget_session(request));
    TRY(sign_in_open(request->db, hash_of(secret), SIGN_IN_COOKIE, token, lifetime_ms, &expires_at));
    reply_cookie(request, COOKIE_NAME, secret.data, "Strict", lifetime_ms);
    return ok();
}

Result cookie_sign_out(Request *request) {
    TRY(forget_session(request));
    reply_cookie(request, COOKIE_NAME, "", "Strict", 0);
    return ok();
}
