#include "gateway/sign_in/sign_in.h"

#include "gateway/auth/cookies.h"
#include "gateway/auth/tokens.h"
#include "gateway/sign_in/claims.h"
#include "gateway/sign_in/id_token.h"
#include "lib/base/file.h"
#include "lib/store/people.h"
#include "lib/wire/url.h"

#define SEED_COOKIE "__Host-capgate-oidc"
#define FLOW_MS (15 * MINUTE_MS)

typedef struct {
    const char *issuer;
    const char *authorization_url;
    const char *token_url;
    const char *keys_url;
    const char *user_info_url;
} Provider;

static const Field provider_fields[] = {
    {TEXT_FIELD("issuer", Provider, issuer), .required = true},
    {TEXT_FIELD("authorization_endpoint", Provider, authorization_url), .required = true},
    {TEXT_FIELD("token_endpoint", Provider, token_url), .required = true},
    {TEXT_FIELD("jwks_uri", Provider, keys_url), .required = true},
    {TEXT_FIELD("userinfo_endpoint", Provider, user_info_url)},
    {0},
};
static const Shape provider_shape = {sizeof(Provider), provider_fields, .open = true};

/* OAuth's `error`, with its `error_description` if there is one. */
static const char *error_text(Arena *arena, const char *error, const char *description) {
    const char *text = description ? text_format(arena, "%s: %s", error, description) : error;
    return text_printable(arena, bytes_slice(bytes_of(text), 0, 300));
}

/* `what` names the endpoint in messages. */
static Result ask(const Request *request, const char *what, HttpCall call, Json **answer) {
    Arena *arena = request->arena;
    if (!text_starts_with(call.url, "https://"))
        return fail(REASON_INVALID_REPLY, "the provider's %s is not https", what);
    call.reach = REACH_ANY;
    call.reply_max = MIB;
    call.timeout_ms = 10 * SECOND_MS;
    HttpReply reply;
    TRY(in_context(http_send(sign_in_of(request->gateway)->client, arena, &call, &reply), "the provider's %s",
                   what));
    bool parsed = succeeded(json_parse(arena, reply.body, answer)) && json_type(*answer) == JSON_OBJECT;
    const char *error = parsed ? json_get_text(*answer, "error") : NULL;
    if (reply.status != 200)
        return fail(REASON_INVALID_REPLY, "the provider's %s answered %d%s%s", what, reply.status,
                    error ? ": " : "",
                    error ? error_text(arena, error, json_get_text(*answer, "error_description")) : "");
    return parsed ? ok() : fail(REASON_INVALID_REPLY, "the provider's %s sent no JSON object", what);
}

static Result discover(const Request *request, Provider *provider) {
    const char *issuer = sign_in_of(request->gateway)->issuer;
    if (!issuer)
        return fail(REASON_NOT_FOUND, "this gateway has no OpenID provider; sign in with a token");
    Json *document = NULL;
    TRY(ask(request, "discovery document",
            (HttpCall){.url = path_join(request->arena, issuer, ".well-known/openid-configuration")},
            &document));
    TRY(in_context(shape_decode(request->arena, &provider_shape, document, provider),
                   "the provider's settings"));
    if (!text_equal(provider->issuer, issuer))
        return fail(REASON_INVALID_REPLY, "the provider calls itself %s, not %s", provider->issuer, issuer);
    return ok();
}

static const char *derive(Arena *arena, Bytes seed, const char *purpose) {
    Hash hash = hash_of(bytes_of(text_format(arena, "%s %.*s", purpose, BYTES_FORMAT(seed))));
    return base64url_encode(arena, hash_bytes(&hash));
}

static const char *form_of(Arena *arena, const TextPair *pairs) {
    const char *form = NULL;
    for (; pairs->key; pairs++)
        form = url_query_add(arena, form, pairs->key, bytes_of(pairs->value));
    return form;
}

Result oidc_begin(Request *request, const char **location) {
    Arena *arena = request->arena;
    const SignIn *sign_in = sign_in_of(request->gateway);
    Provider provider = {0};
    TRY(discover(request, &provider));
    Bytes seed = secret_reveal(token_secret_new(arena, ""));
    Hash challenge = hash_of(bytes_of(derive(arena, seed, "verifier")));
    const TextPair query[] = {{"response_type", "code"},
                              {"client_id", sign_in->client_id},
                              {"redirect_uri", sign_in->redirect_url},
                              {"scope", sign_in->scope},
                              {"state", derive(arena, seed, "state")},
                              {"nonce", derive(arena, seed, "nonce")},
                              {"code_challenge_method", "S256"},
                              {"code_challenge", base64url_encode(arena, hash_bytes(&challenge))},
                              {0}};
    reply_cookie(request, SEED_COOKIE, seed.data, "Lax", FLOW_MS);
    bool has_query = bytes_contains(bytes_of(provider.authorization_url), BYTES("?"));
    *location = text_format(arena, "%s%c%s", provider.authorization_url, has_query ? '&' : '?',
                            form_of(arena, query));
    return ok();
}

static Result check_answer(const Request *request, Bytes seed) {
    HttpParameters query = request->http->query;
    const char *issuer = http_parameter(query, "iss"), *error = http_parameter(query, "error");
    if (!seed.size || !text_equal(http_parameter(query, "state"), derive(request->arena, seed, "state")))
        return fail(REASON_UNAUTHENTICATED, "this sign-in was not begun in this browser, or took too long");
    if (issuer && !text_equal(issuer, sign_in_of(request->gateway)->issuer))
        return fail(REASON_UNAUTHENTICATED, "another provider answered");
    if (error || !http_parameter(query, "code"))
        return fail(REASON_UNAUTHENTICATED, "the provider refused: %s",
                    error ? error_text(request->arena, error, http_parameter(query, "error_description"))
                          : "it gave no code");
    return ok();
}

/* OpenID Connect Core 5.3. */
static Result read_user_info(const Request *request, const char *url, const Json *tokens, Claims *claims) {
    const char *access_token = json_get_text(tokens, "access_token");
    if (!access_token)
        return fail(REASON_INVALID_REPLY, "the provider gave no access token to read UserInfo with");
    Json *user_info = NULL;
    const char *bearer = text_format(request->arena, "Bearer %s", access_token);
    TRY(ask(request, "UserInfo endpoint",
            (HttpCall){.url = url, .headers = HTTP_HEADERS({"Authorization", bearer})}, &user_info));
    if (!text_equal(json_get_text(user_info, "sub"), json_get_text(claims->id_token, "sub")))
        return fail(REASON_UNAUTHENTICATED,
                    "the provider's UserInfo is about someone else than its ID token");
    claims->user_info = user_info;
    return ok();
}

static Result redeem(const Request *request, Bytes seed, Claims *claims) {
    Arena *arena = request->arena;
    const SignIn *sign_in = sign_in_of(request->gateway);
    Provider provider = {0};
    TRY(discover(request, &provider));
    const char *login = text_format(arena, "%s:%s", percent_encode(arena, bytes_of(sign_in->client_id)),
                                    percent_encode(arena, secret_reveal(sign_in->client_secret)));
    const char *basic = text_format(arena, "Basic %s", base64_encode(arena, bytes_of(login)));
    const TextPair form[] = {{"grant_type", "authorization_code"},
                             {"code", http_parameter(request->http->query, "code")},
                             {"redirect_uri", sign_in->redirect_url},
                             {"code_verifier", derive(arena, seed, "verifier")},
                             {0}};
    Json *tokens = NULL, *key_set = NULL, *id_token = NULL;
    TRY(ask(request, "token endpoint",
            (HttpCall){"POST", provider.token_url, HTTP_HEADERS({"Authorization", basic}),
                       "application/x-www-form-urlencoded", bytes_of(form_of(arena, form)),
                       .fresh_connection = true},
            &tokens));
    TRY(ask(request, "key set", (HttpCall){.url = provider.keys_url}, &key_set));
    IdTokenTerms terms = {sign_in->issuer, sign_in->client_id, derive(arena, seed, "nonce"), key_set,
                          wall_ms()};
    TRY(id_token_open(arena, json_get_text(tokens, "id_token"), &terms, &id_token));
    *claims = (Claims){.id_token = id_token};
    if (!provider.user_info_url || claims_suffice(sign_in, id_token))
        return ok();
    return read_user_info(request, provider.user_info_url, tokens, claims);
}

/* A mapping may name an org that does not exist yet. */
static Result roles_of(const Request *request, Texts groups, OrgRoles *roles) {
    const SignIn *sign_in = sign_in_of(request->gateway);
    Texts seen = {0};
    for (size_t i = 0; i < sign_in->group_roles.count; i++) {
        const GroupRole *mapping = &sign_in->group_roles.items[i];
        if (!texts_contain(groups, mapping->group) || texts_contain(seen, mapping->held.org))
            continue;
        PUSH(request->arena, &seen, mapping->held.org);
        Json *found = json_new_array(request->arena);
        TRY(orgs_describe(request->db,
                          text_equal(mapping->held.org, EVERY_ORG) ? SYSTEM_ORG : mapping->held.org, found));
        if (found->count > 0)
            PUSH(request->arena, roles, mapping->held);
    }
    if (roles->count > 0)
        return ok();
    if (seen.count > 0)
        return fail(REASON_FORBIDDEN, "your groups have roles only in orgs that do not exist: %s",
                    texts_join(request->arena, seen, ", "));
    return fail(REASON_FORBIDDEN, "none of your groups has a role here; the provider lists %s",
                groups.count ? texts_join(request->arena, groups, ", ") : "none");
}

Result oidc_finish(Request *request, Hash *token) {
    Bytes seed = request_cookie(request, SEED_COOKIE);
    TRY(check_answer(request, seed));
    reply_cookie(request, SEED_COOKIE, "", "Lax", 0);
    Claims claims = {0};
    TRY(redeem(request, seed, &claims));
    int64_t expires_at;
    Result first =
        sign_in_open(request->db, hash_of(seed), SIGN_IN_STATE, (Hash){0}, 2 * FLOW_MS, &expires_at);
    TRY(first.reason == REASON_CONFLICT ? fail(REASON_UNAUTHENTICATED, "this sign-in has been used") : first);

    const SignIn *sign_in = sign_in_of(request->gateway);
    PersonNames person = {0};
    Texts groups = {0};
    OrgRoles roles = {0};
    TRY(claims_names(request->arena, sign_in, claims, &person));
    TRY(claims_groups(request->arena, sign_in, claims, &groups));
    TRY(roles_of(request, groups, &roles));
    IssuedToken issued;
    TRY(token_issue(request->db, request->arena, &(Caller){.name = sign_in->issuer}, person, roles,
                    sign_in->session_ms, &issued));
    *token = hash_of(secret_reveal(issued.secret));
    return ok();
}
