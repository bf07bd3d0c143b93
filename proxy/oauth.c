#include "proxy/oauth.h"

#include "proxy/template.h"

#include <string.h>
#include <strings.h>

#define LIFETIME_UNSTATED_MS (15 * MINUTE_MS)
#define QUOTE_MAX 200

static const char *const client_auth_names[] = {"basic", "body", NULL};
const Shape oauth_client_shape = SHAPE(OauthClient, {TEXT_FIELD("id", OauthClient, id), .required = true},
                                       {TEXT_FIELD("secret", OauthClient, secret)},
                                       {ENUM_FIELD("auth", OauthClient, auth, client_auth_names)},
                                       {TIME_FIELD("expiresAt", OauthClient, expires_at)});

const char *oauth_quote(Arena *arena, const char *text) {
    Bytes start = bytes_slice(bytes_of(text ? text : ""), 0, QUOTE_MAX);
    return text_printable(arena, bytes_slice(start, 0, utf8_whole_prefix(start)));
}

AddressReach oauth_reach(bool allow_private_address, bool secure) {
    return !allow_private_address ? REACH_PUBLIC : secure ? REACH_ANY : REACH_PRIVATE;
}

AddressReach tool_reach(const Tool *tool, const Url *url) {
    return oauth_reach(tool->allow_private_address, url->secure);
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
    return OAUTH_USER_AGENT;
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

static Result refusal(int status, const Json *body, OauthRefusal *kind) {
    const char *code = json_get_text(body, "error");
    Texts standard = TEXTS("invalid_request", "invalid_client", "invalid_grant", "unauthorized_client",
                           "unsupported_grant_type", "invalid_scope");
    if (status == 429)
        return fail(REASON_RATE_LIMITED, "The token endpoint answered 429; wait and try again.");
    if (status >= 500)
        return fail(REASON_VENDOR_ERROR, "The token endpoint answered %d; try again later.", status);
    /* GitHub and Slack have words of their own. */
    if (code && texts_contain(TEXTS("invalid_grant", "bad_refresh_token", "invalid_refresh_token"), code))
        *kind = OAUTH_GRANT_REFUSED;
    /* So has Gitea, for a refresh token that is expired or spent. Others mean a wrong client secret by this
     * code. */
    const char *why = json_get_text(body, "error_description") ?: "";
    if (text_equal(code, "unauthorized_client") &&
        texts_contain(TEXTS("unable to parse refresh token", "token was already used"), why))
        *kind = OAUTH_GRANT_REFUSED;
    if (text_equal(code, "invalid_client"))
        *kind = OAUTH_CLIENT_REFUSED;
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
        return refusal(reply->status, body, &token->refusal);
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
    *token =
        (OauthToken){wiped_later(arena, access), refresh && *refresh ? wiped_later(arena, refresh) : NULL,
                     lifetime, json_get_text(body, "scope")};
    return ok();
}

const char *oauth_form_add(Arena *arena, const char *form, const char *name, const char *value) {
    return value ? wiped_later(arena, url_query_add(arena, form, name, bytes_of(value))) : form;
}

HttpCall oauth_post(Arena *arena, const OauthClient *client, const char *form, const char *user_agent,
                    Scrubber *scrubber) {
    HttpHeaders headers = {0};
    PUSH(arena, &headers, (HttpHeader){"Accept", "application/json"});
    PUSH(arena, &headers, (HttpHeader){"User-Agent", text_copy(arena, user_agent)});
    if (client->auth == CLIENT_AUTH_BODY || !client->secret) {
        form = oauth_form_add(arena, form, "client_id", client->id);
        form = oauth_form_add(arena, form, "client_secret", client->secret);
    } else {
        const char *password = wiped_later(arena, percent_encode(arena, bytes_of(client->secret)));
        PUSH(arena, &headers,
             (HttpHeader){"Authorization", auth_basic(arena, percent_encode(arena, bytes_of(client->id)),
                                                      password, scrubber)});
    }
    return (HttpCall){.headers = headers,
                      .content_type = "application/x-www-form-urlencoded",
                      .body = bytes_of(form),
                      .reply_max = MIB,
                      .fresh_connection = true,
                      .decompress = true};
}

OauthRequest oauth_request(Arena *arena, const Tool *tool, const VendorSecret *secret, Scrubber *scrubber) {
    bool refreshing = tool->auth.type == AUTH_OAUTH2_REFRESH;
    const char *form = NULL;
    for (size_t i = 0; i < tool->auth.token_params.count; i++)
        form = oauth_form_add(arena, form, tool->auth.token_params.items[i].key,
                              tool->auth.token_params.items[i].value);
    if (!url_query_get(arena, form, "grant_type").data)
        form = oauth_form_add(arena, form, "grant_type", refreshing ? "refresh_token" : "client_credentials");
    form = oauth_form_add(arena, form, "refresh_token", secret->refresh_token);
    form = oauth_form_add(arena, form, "scope", tool->auth.scope);
    HttpCall call = oauth_post(arena, &(OauthClient){secret->id, secret->value, tool->auth.client_auth}, form,
                               tool_user_agent(arena, tool), scrubber);
    call.url = url_text(arena, &tool->token_url);
    call.reach = tool_reach(tool, &tool->token_url);
    call.timeout_ms = refreshing && tool->timeout_ms < OAUTH_ROTATION_TIMEOUT_MS ? OAUTH_ROTATION_TIMEOUT_MS
                                                                                 : tool->timeout_ms;
    return (OauthRequest){call,
                          refreshing ? wiped_later(arena, text_copy(arena, secret->refresh_token)) : NULL};
}

Result oauth_fetch(HttpClient *client, Arena *arena, const OauthRequest *request, OauthToken *token) {
    HttpReply reply;
    token->refusal = OAUTH_NOT_REFUSED;
    TRY(in_context(http_send(client, arena, &request->call, &reply), "The token endpoint"));
    wiped_later(arena, reply.body.data);
    TRY(read_reply(arena, &reply, wall_ms(), token));
    if (!request->redeems_code && (!request->refresh_token || !token->refresh_token))
        token->refresh_token = request->refresh_token;
    return ok();
}
