/* Signing in to the dashboard: by token, by a one-time link, or through an OpenID provider. */
#include "gateway/sign_in/sign_in.h"
#include "gateway/auth/admission.h"
#include "gateway/auth/cookies.h"
#include "gateway/auth/tokens.h"
#include "lib/base/log.h"
#include "lib/store/people.h"

#define LINK_PREFIX "cgl_"
#define LINK_MS (15 * MINUTE_MS)
#define PROBLEM_COOKIE "__Host-capgate-problem"

typedef struct {
    bool oidc;
    Bytes problem;
} Ways;

static const Shape ways_shape =
    REPLY(NULL, Ways, ALWAYS(BOOL, "oidc", Ways, oidc), IF_SET(BYTES, "problem", Ways, problem));

/* Why the last OpenID sign-in failed travels in a cookie: in a URL, anyone could put words on our page. */
static Result describe(Request *request) {
    Ways ways = {.oidc = sign_in_of(request->gateway)->issuer != NULL};
    Bytes encoded = request_cookie(request, PROBLEM_COOKIE), problem;
    if (encoded.size && percent_decode(request->arena, encoded, &problem)) {
        ways.problem = problem;
        reply_cookie(request, PROBLEM_COOKIE, "", "Lax", 0);
    }
    http_set_header(request->http, "Cache-Control", "no-store");
    return reply_shape(request, 200, &ways_shape, &ways);
}

typedef struct {
    const char *token;
} Credential;

static const Shape credential_shape =
    SHAPE(Credential, {TEXT_FIELD("token", Credential, token), .required = true, .max = 256,
                       .help = "A person's token, or the code of a sign-in link."});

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
    return cookie_sign_in(request, token, sign_in_of(request->gateway)->session_ms);
}

static Result sign_out(Request *request) {
    TRY(request_check_origin(request));
    return cookie_sign_out(request);
}

typedef struct {
    const char *path;
    int64_t expires_at;
} Link;

static const Shape link_shape =
    REPLY(NULL, Link, ALWAYS(TEXT, "path", Link, path), ALWAYS(TIME, "expiresAt", Link, expires_at));

static Result make_link(Request *request) {
    if (!http_header(request->http->headers, "Authorization"))
        return fail(REASON_FORBIDDEN, "a link needs a token, so that no session can prolong itself");
    Bytes code = secret_reveal(token_secret_new(request->arena, LINK_PREFIX));
    Link link = {.path = text_format(request->arena, "/#/sign-in?code=%s", code.data)};
    TRY(sign_in_open(request->db, hash_of(code), SIGN_IN_LINK, request->caller.token_hash, LINK_MS,
                     &link.expires_at));
    return reply_shape(request, 201, &link_shape, &link);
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
    return reply_bytes(request, 303, NULL, BYTES(""));
}

static Result leave_for_provider(Request *request) {
    const char *location = NULL;
    Result begun = oidc_begin(request, &location);
    return redirect(request, begun, location);
}

static Result return_from_provider(Request *request) {
    Hash token = {0};
    Result finished = oidc_finish(request, &token);
    return redirect(request,
                    failed(finished)
                        ? finished
                        : cookie_sign_in(request, token, sign_in_of(request->gateway)->session_ms),
                    "/");
}

const Route sign_in_routes[] = {
    {ON_PEOPLE("GET", "/v1/session"), .allowed = ALLOW_ANYONE, .handler = describe, .reply = &ways_shape,
     .summary = "How one can sign in here."},
    {ON_PEOPLE("POST", "/v1/session"), .allowed = ALLOW_ANYONE, .body = &credential_shape, .handler = sign_in,
     .summary = "Trade a token or a link for a cookie."},
    {ON_PEOPLE("DELETE", "/v1/session"), .allowed = ALLOW_ANYONE, .handler = sign_out,
     .summary = "End the cookie's session."},
    {ON_PEOPLE("POST", "/v1/sign-in-links"), .allowed = ALLOW_READERS | ALLOW_MEMBER, .scope = NO_ORG,
     .handler = make_link, .status = 201, .reply = &link_shape,
     .summary = "Make a link that signs the caller in once."},
    {ON_PEOPLE("GET", "/v1/oidc/start"), .allowed = ALLOW_ANYONE, .handler = leave_for_provider,
     .status = 303, .summary = "Begin an OpenID sign-in."},
    {ON_PEOPLE("GET", OIDC_CALLBACK_PATH), .allowed = ALLOW_ANYONE, .handler = return_from_provider,
     .status = 303, .summary = "Finish an OpenID sign-in."},
    {0},
};
