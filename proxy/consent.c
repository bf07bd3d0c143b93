#include "proxy/consent.h"

#include "lib/base/clock.h"
#include "proxy/challenge.h"

#include <string.h>

#define ENDPOINT_TIMEOUT_MS (10 * SECOND_MS)

const Shape consent_terms_shape = SHAPE(
    ConsentTerms, {TEXT_FIELD("server", ConsentTerms, server)}, {TEXT_FIELD("issuer", ConsentTerms, issuer)},
    {BOOL_FIELD("namesIssuer", ConsentTerms, names_issuer)},
    {TEXT_FIELD("authorizeUrl", ConsentTerms, authorize_url), .required = true},
    {TEXT_FIELD("tokenUrl", ConsentTerms, token_url), .required = true},
    {TEXT_FIELD("revokeUrl", ConsentTerms, revoke_url)}, {TEXT_FIELD("resource", ConsentTerms, resource)},
    {TEXT_FIELD("scope", ConsentTerms, scope)}, {TEXT_MAP_FIELD("tokenParams", ConsentTerms, token_params)},
    {BOOL_FIELD("allowPrivateAddress", ConsentTerms, allow_private_address)},
    {OBJECT_FIELD("client", ConsentTerms, client, &oauth_client_shape), .required = true},
    {TEXT_FIELD("clientSecretName", ConsentTerms, client_secret_name)},
    {TEXT_FIELD("registrationName", ConsentTerms, registration_name)},
    {INT_FIELD("registrationVersion", ConsentTerms, registration_version)},
    {TEXT_FIELD("askedScope", ConsentTerms, asked_scope)}, {INT_FIELD("stepUps", ConsentTerms, step_ups)},
    {TEXT_FIELD("redirectUri", ConsentTerms, redirect_uri)},
    {TEXT_FIELD("verifier", ConsentTerms, verifier)});

const char *consent_url(Arena *arena, ConsentTerms *terms, const char *state, TextPairs more) {
    terms->verifier = wiped_later(arena, random_hex(arena, 32));
    terms->asked_scope = terms->scope;
    Hash challenge = hash_of(bytes_of(terms->verifier));
    const TextPair own[] = {{"response_type", "code"},
                            {"client_id", terms->client.id},
                            {"redirect_uri", terms->redirect_uri},
                            {"state", state},
                            {"code_challenge_method", "S256"},
                            {"code_challenge", base64url_encode(arena, hash_bytes(&challenge))},
                            {"scope", terms->scope},
                            {"resource", terms->resource}};
    const char *mark = strchr(terms->authorize_url, '?'), *query = mark && mark[1] ? mark + 1 : NULL;
    /* No parameter may come twice, and ours are the ones that count. */
    for (size_t i = 0; i < more.count + COUNT(own); i++) {
        TextPair field = i < more.count ? more.items[i] : own[i - more.count];
        if (field.value)
            query = url_query_add(arena, url_query_without(arena, query, field.key), field.key,
                                  bytes_of(field.value));
    }
    /* OpenID Connect gives no refresh token without this. */
    if (terms->issuer && scopes_cover(terms->scope, "offline_access") &&
        !url_query_get(arena, query, "prompt").data)
        query = url_query_add(arena, query, "prompt", BYTES("consent"));
    return text_format(arena, "%s?%s", text_before(arena, terms->authorize_url, "?"), query);
}

static HttpCall post(Arena *arena, const ConsentTerms *terms, const char *url, const char *form,
                     Scrubber *scrubber) {
    HttpCall call = oauth_post(arena, &terms->client, form, OAUTH_USER_AGENT, scrubber);
    call.url = text_copy(arena, url);
    call.reach = oauth_reach(terms->allow_private_address, text_starts_with(url, "https:"));
    call.timeout_ms = ENDPOINT_TIMEOUT_MS;
    return call;
}

static HttpCall token_call(Arena *arena, const ConsentTerms *terms, const char *form, Scrubber *scrubber) {
    for (size_t i = 0; i < terms->token_params.count; i++)
        form =
            oauth_form_add(arena, form, terms->token_params.items[i].key, terms->token_params.items[i].value);
    if (!url_query_get(arena, form, "resource").data)
        form = oauth_form_add(arena, form, "resource", terms->resource);
    return post(arena, terms, terms->token_url, form, scrubber);
}

static bool same_origin(Arena *arena, const char *one, const char *other) {
    Url left, right;
    return succeeded(url_parse(arena, one, &left)) && succeeded(url_parse(arena, other, &right)) &&
           text_equal(left.origin, right.origin);
}

/* An error from another issuer is not shown either (RFC 9207). */
static Result check_answer(Arena *arena, const ConsentTerms *terms, const ConsentAnswer *answer) {
    if (terms->issuer && answer->issuer && !text_equal(answer->issuer, terms->issuer))
        return fail(REASON_VENDOR_AUTH_FAILED, "The answer is from another issuer than %s.",
                    oauth_quote(arena, terms->issuer));
    /* A definition names no issuer. The code goes to the token endpoint, so it must be that vendor's. */
    if (!terms->issuer && answer->issuer && !same_origin(arena, answer->issuer, terms->token_url) &&
        !same_origin(arena, answer->issuer, terms->authorize_url))
        return fail(REASON_VENDOR_AUTH_FAILED,
                    "The answer is from the issuer %s, on whose origin the definition has neither its "
                    "authorizeUrl nor its tokenUrl.",
                    oauth_quote(arena, answer->issuer));
    if (terms->names_issuer && !answer->issuer)
        return fail(REASON_VENDOR_AUTH_FAILED,
                    "The answer does not name its issuer, though %s says that it will.",
                    oauth_quote(arena, terms->issuer));
    if (answer->error)
        return fail(REASON_VENDOR_AUTH_FAILED, "The vendor gave no consent: %s%s%s",
                    oauth_quote(arena, answer->error), answer->error_description ? ": " : "",
                    oauth_quote(arena, answer->error_description));
    if (!answer->code || !*answer->code)
        return fail(REASON_VENDOR_AUTH_FAILED, "The vendor's answer has no code.");
    return ok();
}

Result consent_redeem(HttpClient *client, Arena *arena, ConsentTerms *terms, const ConsentAnswer *answer,
                      OauthToken *token) {
    TRY(check_answer(arena, terms, answer));
    const char *form = oauth_form_add(arena, "grant_type=authorization_code", "code", answer->code);
    form = oauth_form_add(arena, form, "redirect_uri", terms->redirect_uri);
    form = oauth_form_add(arena, form, "code_verifier", terms->verifier);
    OauthRequest request = {token_call(arena, terms, form, scrubber_new(arena)), .redeems_code = true};
    terms->redirect_uri = terms->verifier = NULL;
    Result fetched = oauth_fetch(client, arena, &request, token);
    if (token->refusal == OAUTH_GRANT_REFUSED)
        return fail(REASON_VENDOR_AUTH_FAILED,
                    "The vendor did not take its own code, which may have expired; connect again.");
    TRY(fetched);
    if (token->scope && scopes_valid(token->scope))
        terms->scope = token->scope;
    return ok();
}

OauthRequest consent_refresh_request(Arena *arena, const ConsentTerms *terms, const char *refresh_token,
                                     Scrubber *scrubber) {
    const char *form = oauth_form_add(arena, "grant_type=refresh_token", "refresh_token", refresh_token);
    OauthRequest request = {token_call(arena, terms, form, scrubber),
                            wiped_later(arena, text_copy(arena, refresh_token))};
    request.call.timeout_ms = OAUTH_ROTATION_TIMEOUT_MS;
    return request;
}

/* A refresh token takes its access tokens with it. */
Result consent_revoke(HttpClient *client, Arena *arena, const ConsentTerms *terms, const OauthToken *token) {
    const char *form =
        token->refresh_token
            ? oauth_form_add(arena, "token_type_hint=refresh_token", "token", token->refresh_token)
            : oauth_form_add(arena, "token_type_hint=access_token", "token", token->access_token);
    HttpCall call = post(arena, terms, terms->revoke_url, form, scrubber_new(arena));
    HttpReply reply;
    TRY(in_context(http_send(client, arena, &call, &reply), "The revocation endpoint"));
    return reply.status / 100 == 2
               ? ok()
               : fail(REASON_VENDOR_ERROR, "The revocation endpoint answered %d.", reply.status);
}
