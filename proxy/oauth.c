#include "proxy/oauth.h"

#include "lib/base/clock.h"
#include "lib/base/version.h"
#include "proxy/template.h"

#include <string.h>
#include <strings.h>

#define LIFETIME_UNSTATED_MS (15 * MINUTE_MS)
/* An answer that is not waited for may hold the only refresh token that still works. */
#define ROTATION_TIMEOUT_MS (2 * MINUTE_MS)

AddressReach tool_reach(const Tool *tool, const Url *url) {
    return !tool->allow_private_address ? REACH_PUBLIC : url->secure ? REACH_ANY : REACH_PRIVATE;
}

const char *tool_user_agent(Arena *arena, const Tool *tool) {
    TextPairs headers = tool->request   ? tool->request->headers
                        : tool->profile ? tool->profile->headers
                                        : (TextPairs){0};
    for (size_t i = 0; i < headers.count; i++) {
        bool whole = false;
        const char *value = strcasecmp(headers.items[i].key, "User-Agent") == 0
                                ? template_fixed_start(arena, headers.items[i].value, tool->vars, &whole)
                                : NULL;
        if (whole)
            return value;
    }
    return "capgate/" CAPGATE_VERSION;
}

int64_t oauth_margin_ms(int64_t lifetime_ms) {
    return lifetime_ms / 4 < 5 * MINUTE_MS ? lifetime_ms / 4 : 5 * MINUTE_MS;
}

/* A JWT's `exp` in milliseconds, or 0. It is only a hint for renewing, so nothing is verified. */
static int64_t claimed_end(Arena *arena, const char *token) {
    const char *dot = strchr(token, '.');
    Bytes payload;
    Json *claims;
    if (!dot || !base64url_decode(arena, (Bytes){dot + 1, strcspn(dot + 1, ".")}, &payload) ||
        failed(json_parse(arena, payload, &claims)))
        return 0;
    int64_t seconds = json_int_or(json_get(claims, "exp"), 0);
    return seconds > 0 && seconds < INT64_MAX / SECOND_MS ? seconds * SECOND_MS : 0;
}

static Result refusal(int status, const Json *body) {
    const char *code = json_get_text(body, "error");
    Texts standard = TEXTS("invalid_request", "invalid_client", "invalid_grant", "unauthorized_client",
                           "unsupported_grant_type", "invalid_scope");
    if (status == 429)
        return fail(REASON_RATE_LIMITED, "The token endpoint answered 429; wait and try again.");
    if (status >= 500)
        return fail(REASON_VENDOR_ERROR, "The token endpoint answered %d; try again later.", status);
    return fail(REASON_VENDOR_AUTH_FAILED,
                "The token endpoint answered %d (%s); an operator must check the secret.", status,
                code && texts_contain(standard, code) ? code : "no standard error code");
}

static Result read_reply(Arena *arena, const HttpReply *reply, int64_t now, OauthToken *token) {
    Json *body = NULL;
    if (failed(json_parse(arena, reply->body, &body)))
        body = NULL;
    const char *access = json_get_text(body, "access_token"), *refresh = json_get_text(body, "refresh_token");
    if (reply->status / 100 != 2 || (!access && json_get(body, "error")))
        return refusal(reply->status, body);
    if (!access || !*access || !http_header_value_valid(bytes_of(access)))
        return fail(REASON_INVALID_REPLY, "The token endpoint's reply has no usable access_token.");
    const Json *stated = json_get(body, "expires_in");
    int64_t seconds = json_int_or(stated, 0);
    if (json_text(stated) && !text_to_int(json_text(stated), &seconds))
        seconds = 0;
    int64_t lifetime = seconds <= 0 ? LIFETIME_UNSTATED_MS : seconds > 86400 ? DAY_MS : seconds * SECOND_MS;
    /* A vendor may hand out its old token again, with the full expires_in. */
    int64_t end = claimed_end(arena, access);
    if (end && end - now < lifetime)
        lifetime = end > now ? end - now : 0;
    *token = (OauthToken){wiped_later(arena, access),
                          refresh && *refresh ? wiped_later(arena, refresh) : NULL, lifetime};
    return ok();
}

static const char *form_add(Arena *arena, const char *form, const char *name, const char *value) {
    return value ? wiped_later(arena, url_query_add(arena, form, name, bytes_of(value))) : form;
}

OauthRequest oauth_request(Arena *arena, const Tool *tool, const VendorSecret *secret, Scrubber *scrubber) {
    bool refreshing = tool->auth.type == AUTH_OAUTH2_REFRESH;
    const char *form = NULL;
    for (size_t i = 0; i < tool->auth.token_params.count; i++)
        form = form_add(arena, form, tool->auth.token_params.items[i].key,
                        tool->auth.token_params.items[i].value);
    if (!url_query_get(arena, form, "grant_type").data)
        form = form_add(arena, form, "grant_type", refreshing ? "refresh_token" : "client_credentials");
    form = form_add(arena, form, "refresh_token", secret->refresh_token);
    form = form_add(arena, form, "scope", tool->auth.scope);
    HttpHeaders headers = {0};
    PUSH(arena, &headers, (HttpHeader){"Accept", "application/json"});
    PUSH(arena, &headers, (HttpHeader){"User-Agent", text_copy(arena, tool_user_agent(arena, tool))});
    if (tool->auth.client_auth == CLIENT_AUTH_BODY || !secret->value) {
        form =
            form_add(arena, form_add(arena, form, "client_id", secret->id), "client_secret", secret->value);
    } else {
        const char *password = wiped_later(arena, percent_encode(arena, bytes_of(secret->value)));
        PUSH(arena, &headers,
             (HttpHeader){"Authorization", auth_basic(arena, percent_encode(arena, bytes_of(secret->id)),
                                                      password, scrubber)});
    }
    HttpCall call = {.url = url_text(arena, &tool->token_url),
                     .headers = headers,
                     .content_type = "application/x-www-form-urlencoded",
                     .body = bytes_of(form),
                     .timeout_ms = refreshing && tool->timeout_ms < ROTATION_TIMEOUT_MS ? ROTATION_TIMEOUT_MS
                                                                                        : tool->timeout_ms,
                     .reply_max = MIB,
                     .fresh_connection = true,
                     .decompress = true,
                     .reach = tool_reach(tool, &tool->token_url)};
    return (OauthRequest){call,
                          refreshing ? wiped_later(arena, text_copy(arena, secret->refresh_token)) : NULL};
}

Result oauth_fetch(HttpClient *client, Arena *arena, const OauthRequest *request, OauthToken *token) {
    HttpReply reply;
    TRY(in_context(http_send(client, arena, &request->call, &reply), "The token endpoint"));
    wiped_later(arena, reply.body.data);
    TRY(read_reply(arena, &reply, wall_ms(), token));
    if (!request->refresh_token || !token->refresh_token)
        token->refresh_token = request->refresh_token;
    return ok();
}
