/* Signing in to the dashboard: by token, by a one-time link, or through an OpenID provider. */
#include "gateway/auth/admission.h"
#include "gateway/auth/tokens.h"
#include "gateway/sign_in/oidc.h"
#include "gateway/sign_in/session.h"
#include "lib/base/log.h"
#include "lib/store/sign_ins.h"

#define LINK_PREFIX "cgl_"
#define LINK_MS (15 * MINUTE_MS)
#define PROBLEM_COOKIE "__Host-capgate-problem"

/* Why the last OpenID sign-in failed travels in a cookie: in a URL, anyone could put words on our page. */
static Result describe(Request *request) {
    Json *reply = json_new_object(request->arena);
    json_set_bool(reply, "oidc", sign_in_of(request->gateway)->issuer != NULL);
    Bytes encoded = request_cookie(request, PROBLEM_COOKIE), problem;
    if (encoded.size && percent_decode(request->arena, encoded, &problem)) {
        json_set_bytes(reply, "problem", problem);
        reply_cookie(request, PROBLEM_COOKIE, "", "Lax", 0);
    }
    http_set_header(request->http, "Cache-Control", "no-store");
    return reply_json(request, 200, reply);
}

typedef struct {
    const char *token;
} Credential;

static const Field credential_fields[] = {
    {TEXT_FIELD("token", Credential, token), .required = true, .max = 256,
     .help = "A person's token, or the code of a sign-in link."},
    {0},
};
static const Shape credential_shape = {sizeof(Credential), credential_fields};

static Result sign_in(Request *request) {
    TRY(request_check_origin(request));
    Bytes given = bytes_trim(bytes_of(((const Credential *)request->body)->token));
    Hash token = hash_of(given);
    if (bytes_starts_with(given, LINK_PREFIX))
        TRY(sign_in_take(request->db, hash_of(given), SIGN_IN_LINK, &token));
    if (!hash_present(token))
        return fail(REASON_UNAUTHENTICATED,
                    "this link has been used or has expired; `capgate inspector` makes another");
    Caller person;
    TRY(person_identify(request->gateway, request->arena, token, &person));
    return session_begin(request, token);
}

static Result sign_out(Request *request) {
    TRY(request_check_origin(request));
    return session_end(request);
}

static Result make_link(Request *request) {
    if (!http_header(request->http->headers, "Authorization"))
        return fail(REASON_FORBIDDEN, "a link needs a token, so that no session can prolong itself");
    Bytes code = secret_reveal(token_secret_new(request->arena, LINK_PREFIX));
    int64_t expires_at;
    TRY(sign_in_open(request->db, hash_of(code), SIGN_IN_LINK, request->caller.token_hash, LINK_MS,
                     &expires_at));
    Json *reply = json_new_object(request->arena);
    json_set_text(reply, "path", text_format(request->arena, "/#/sign-in?code=%s", code.data));
    json_set_time(reply, "expiresAt", expires_at);
    return reply_json(request, 201, reply);
}

static Result redirect(Request *request, Result outcome, const char *location) {
    if (failed(outcome)) {
        const char *problem =
            outcome.reason == REASON_INTERNAL ? reason_message(REASON_INTERNAL) : outcome.message;
        log_warning("an OpenID sign-in failed: %s", outcome.message);
        reply_cookie(request, PROBLEM_COOKIE, percent_encode(request->arena, bytes_of(problem)), "Lax",
                     MINUTE_MS);
    }
    http_set_header(request->http, "Location", failed(outcome) ? "/#/sign-in" : location);
    http_set_header(request->http, "Cache-Control", "no-store");
    http_reply(request->http, 303, NULL, BYTES(""));
    return ok();
}

static Result leave_for_provider(Request *request) {
    const char *location = NULL;
    Result begun = oidc_begin(request, &location);
    return redirect(request, begun, location);
}

static Result return_from_provider(Request *request) {
    Hash token = {0};
    Result finished = oidc_finish(request, &token);
    return redirect(request, failed(finished) ? finished : session_begin(request, token), "/");
}

const Route sign_in_routes[] = {
    {PEOPLE_LISTENER, "GET", "/v1/session", ALLOW_ANYONE, describe, "How one can sign in here."},
    {PEOPLE_LISTENER, "POST", "/v1/session", ALLOW_ANYONE, sign_in, "Trade a token or a link for a cookie.",
     .body = &credential_shape},
    {PEOPLE_LISTENER, "DELETE", "/v1/session", ALLOW_ANYONE, sign_out, "End the cookie's session."},
    {PEOPLE_LISTENER, "POST", "/v1/sign-in-links", ALLOW_READERS, make_link,
     "Make a link that signs the caller in once.", .scope = NO_ORG},
    {PEOPLE_LISTENER, "GET", "/v1/oidc/start", ALLOW_ANYONE, leave_for_provider, "Begin an OpenID sign-in."},
    {PEOPLE_LISTENER, "GET", OIDC_CALLBACK_PATH, ALLOW_ANYONE, return_from_provider,
     "Finish an OpenID sign-in."},
    {0},
};
