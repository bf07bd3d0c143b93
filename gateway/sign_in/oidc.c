#include "gateway/sign_in/oidc.h"

#include "base/file.h"
#include "gateway/auth/tokens.h"
#include "gateway/sign_in/id_token.h"
#include "gateway/sign_in/session.h"
#include "store/people.h"
#include "store/sessions.h"
#include "wire/url.h"

#define SEED_COOKIE "__Host-capgate-oidc"
#define FLOW_MS (15 * MINUTE_MS)

typedef struct {
    const char *issuer;
    const char *authorization_url;
    const char *token_url;
    const char *keys_url;
} Provider;

static const Field provider_fields[] = {
    {TEXT_FIELD("issuer", Provider, issuer), .required = true},
    {TEXT_FIELD("authorization_endpoint", Provider, authorization_url), .required = true},
    {TEXT_FIELD("token_endpoint", Provider, token_url), .required = true},
    {TEXT_FIELD("jwks_uri", Provider, keys_url), .required = true},
    {0},
};
static const Shape provider_shape = {sizeof(Provider), provider_fields, .open = true};

static Result ask(const Request *request, HttpCall call, Json **answer) {
    if (!text_starts_with(call.url, "https://"))
        return fail(REASON_INVALID_REPLY, "the provider names an endpoint that is not https");
    call.reach = REACH_ANY;
    call.reply_max = MIB;
    call.timeout_ms = 10 * SECOND_MS;
    HttpReply reply;
    TRY(in_context(http_send(sign_in_of(request->gateway)->client, request->arena, &call, &reply),
                   "the provider"));
    bool parsed = succeeded(json_parse(request->arena, reply.body, answer));
    const char *error = json_get_text(*answer, "error");
    if (reply.status != 200 || !parsed)
        return fail(REASON_INVALID_REPLY, "the provider answered %d: %.60s", reply.status,
                    error ? error : "not JSON");
    return ok();
}

static Result discover(const Request *request, Provider *provider) {
    const char *issuer = sign_in_of(request->gateway)->issuer;
    if (!issuer)
        return fail(REASON_NOT_FOUND, "this gateway has no OpenID provider; sign in with a token");
    Json *document = NULL;
    TRY(ask(request, (HttpCall){.url = path_join(request->arena, issuer, ".well-known/openid-configuration")},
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
        return fail(REASON_UNAUTHENTICATED, "the provider refused: %.60s", error ? error : "it gave no code");
    return ok();
}

static Result redeem(const Request *request, Bytes seed, Json **claims) {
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
    Json *tokens = NULL, *key_set = NULL;
    TRY(ask(request,
            (HttpCall){"POST", provider.token_url, HTTP_HEADERS({"Authorization", basic}),
                       "application/x-www-form-urlencoded", bytes_of(form_of(arena, form)),
                       .fresh_connection = true},
            &tokens));
    TRY(ask(request, (HttpCall){.url = provider.keys_url}, &key_set));
    IdTokenTerms terms = {sign_in->issuer, sign_in->client_id, derive(arena, seed, "nonce"), key_set,
                          wall_ms()};
    return id_token_open(arena, json_get_text(tokens, "id_token"), &terms, claims);
}

static bool is_member(const Json *groups, const char *group) {
    for (size_t i = 0; json_type(groups) == JSON_ARRAY && i < groups->count; i++)
        if (bytes_is(json_bytes(json_at(groups, i)), group))
            return true;
    return bytes_is(json_bytes(groups), group);
}

/* A mapping may name an org that does not exist yet. */
static Result roles_of(const Request *request, const Json *claims, OrgRoles *roles) {
    const SignIn *sign_in = sign_in_of(request->gateway);
    Texts seen = {0};
    for (size_t i = 0; i < sign_in->group_roles.count; i++) {
        const GroupRole *mapping = &sign_in->group_roles.items[i];
        if (!is_member(json_get(claims, sign_in->groups_claim), mapping->group) ||
            texts_contain(seen, mapping->held.org))
            continue;
        PUSH(request->arena, &seen, mapping->held.org);
        Json *found = json_new_array(request->arena);
        TRY(orgs_describe(request->db,
                          text_equal(mapping->held.org, EVERY_ORG) ? SYSTEM_ORG : mapping->held.org, found));
        if (found->count > 0)
            PUSH(request->arena, roles, mapping->held);
    }
    return roles->count > 0 ? ok() : fail(REASON_FORBIDDEN, "none of your groups has a role here");
}

static const char *person_of(Arena *arena, const Json *claims) {
    const char *email = json_get_text(claims, "email");
    if (email && json_truth(json_get(claims, "email_verified")))
        return email;
    return text_format(arena, "%s#%s", json_get_text(claims, "iss"), json_get_text(claims, "sub"));
}

Result oidc_finish(Request *request, Hash *token) {
    Bytes seed = request_cookie(request, SEED_COOKIE);
    TRY(check_answer(request, seed));
    reply_cookie(request, SEED_COOKIE, "", "Lax", 0);
    Json *claims = NULL;
    TRY(redeem(request, seed, &claims));
    int64_t expires_at;
    Result first =
        session_open(request->db, hash_of(seed), SESSION_STATE, (Hash){0}, 2 * FLOW_MS, &expires_at);
    TRY(first.reason == REASON_CONFLICT ? fail(REASON_UNAUTHENTICATED, "this sign-in has been used") : first);

    OrgRoles roles = {0};
    TRY(roles_of(request, claims, &roles));
    const SignIn *sign_in = sign_in_of(request->gateway);
    IssuedToken issued;
    TRY(token_issue(request->db, request->arena, &(Caller){.name = sign_in->issuer},
                    person_of(request->arena, claims), roles, sign_in->session_ms, &issued));
    *token = hash_of(secret_reveal(issued.secret));
    return ok();
}
