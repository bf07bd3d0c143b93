/* Connecting an account by OAuth2 consent.
 *
 * The session's cookie is SameSite=Strict, so it does not come with the vendor's redirect. The callback
 * therefore does nothing but hand the answer to a page of the dashboard, which sends it back as the signed-in
 * person. */
#include "gateway/tools/connections.h"
#include "proxy/discovery.h"

#define ANSWER_PART_MAX 8192

typedef struct {
    const char *person;
} Owner;

static const Shape owner_shape =
    SHAPE(Owner, {TEXT_FIELD("person", Owner, person), .max = 256,
                  .help = "Whose account. Default: the org's if a tool uses that, else the caller's."});

typedef struct {
    const char *url;
    const char *person;
    int64_t version;
} Link;

static const Shape link_shape =
    REPLY(NULL, Link, ALWAYS(TEXT, "url", Link, url), IF_SET(TEXT, "person", Link, person),
          ALWAYS(INT, "version", Link, version));
static const Shape departure_shape = REPLY(NULL, Link, ALWAYS(TEXT, "url", Link, url));

static Result describe(Request *request) {
    Account account;
    StoredSecret current;
    TRY(account_find(request, request_parameter(request, "name"), ((const Owner *)request->query)->person,
                     &account));
    const StoredSecret *secret = &account.secret;
    TRY(secret_check_owner(request, secret->person));
    TRY(secret_find_current(request->db, request->arena, request->org, secret, &current));
    return reply_shape(
        request, 200, &link_shape,
        &(Link){account_link(request->gateway, request->arena, request->org, secret->name, secret->person),
                secret->person, current.version});
}

/* A sign-in under one name of this host is unknown under another, to which the vendor would send the person.
 */
static Result check_address(const Request *request) {
    const char *here = http_header(request->http->headers, "Origin"),
               *public_url = gateway_public_url(request->gateway, request->arena);
    Url url;
    TRY(url_parse(request->arena, public_url, &url));
    if (!here || !hash_present(request->caller.session) || text_equal(here, url.origin))
        return ok();
    return fail(REASON_INVALID_REQUEST,
                "Vendors send people back to %s, so sign in and connect there. If that is not this gateway's "
                "address, "
                "an operator must set --public-url.",
                public_url);
}

static Result begin(Request *request) {
    Account account;
    Link link = {0};
    TRY(account_find(request, request_parameter(request, "name"), ((const Owner *)request->body)->person,
                     &account));
    TRY(check_address(request));
    TRY(consent_begin(request, &account, &link.url));
    http_set_header(request->http, "Cache-Control", "no-store");
    return reply_shape(request, 200, &departure_shape, &link);
}

static const Shape answer_shape = SHAPE(
    ConsentAnswer,
    {TEXT_FIELD("state", ConsentAnswer, state), .required = true, .max = ANSWER_PART_MAX,
     .help = "Each member is as the vendor's redirect had it."},
    {TEXT_FIELD("code", ConsentAnswer, code), .max = ANSWER_PART_MAX, .help = "If the person consented."},
    {TEXT_FIELD("iss", ConsentAnswer, issuer), .max = ANSWER_PART_MAX, .help = "Who answered."},
    {TEXT_FIELD("error", ConsentAnswer, error), .max = ANSWER_PART_MAX, .help = "If there was no consent."},
    {TEXT_FIELD("error_description", ConsentAnswer, error_description), .max = ANSWER_PART_MAX,
     .help = "Why not."});

static Result come_back(Request *request) {
    const char *answer = NULL;
    for (const Field *field = answer_shape.fields; field->name; field++) {
        const char *value = http_parameter(request->http->query, field->name);
        if (value)
            answer = url_query_add(request->arena, answer, field->name, bytes_of(value));
    }
    if (bytes_of(answer).size > ANSWER_PART_MAX)
        return fail(REASON_TOO_LARGE, "The vendor's answer is longer than %d bytes.", ANSWER_PART_MAX);
    http_set_header(request->http, "Location",
                    text_format(request->arena, "%s/#/connected?%s",
                                gateway_public_url(request->gateway, request->arena), answer ? answer : ""));
    http_set_header(request->http, "Cache-Control", "no-store");
    http_set_header(request->http, "Referrer-Policy", "no-referrer");
    return reply_bytes(request, 303, NULL, BYTES(""));
}

static const Shape connected_shape =
    REPLY(NULL, StoredSecret, ALWAYS(TEXT, "name", StoredSecret, name),
          IF_SET(TEXT, "person", StoredSecret, person), ALWAYS(INT, "version", StoredSecret, version),
          ALWAYS(TEXT, "issuer", StoredSecret, issuer), IF_SET(TEXT, "scope", StoredSecret, scope),
          ALWAYS(TEXTS, "origins", StoredSecret, origins));

static Result finish(Request *request) {
    StoredSecret secret;
    TRY(consent_finish(request, request->body, &secret));
    return reply_shape(request, 200, &connected_shape, &secret);
}

static const Shape client_shape =
    DOCUMENT(NULL, HAS(TEXT, "client_id"), HAS(TEXT, "client_name"), HAS(TEXT, "application_type"),
             HAS(TEXT, "token_endpoint_auth_method"), HAS(TEXTS, "redirect_uris"),
             HAS(TEXTS, "response_types"), HAS(TEXTS, "grant_types"));

static Result describe_client(Request *request) {
    const ConnectionService *service = gateway_state(request->gateway, &connections_service);
    if (!service->client_metadata_url)
        return fail(REASON_NOT_FOUND, "This gateway was started without --client-metadata-url.");
    Json *document = client_metadata(request->arena, consent_redirect_uri(request->gateway, request->arena));
    json_set_text(document, "client_id", service->client_metadata_url);
    return reply_json(request, 200, document);
}

const Route consents_routes[] = {
    {ON_PEOPLE("GET", "/v1/secrets/{name}/connect"), .allowed = ALLOW_PEOPLE, .query = &owner_shape,
     .handler = describe, .reply = &link_shape,
     .summary = "The link at which an account is connected, and its secret's version, or 0."},
    {ON_PEOPLE("POST", "/v1/secrets/{name}/connect"), .allowed = ALLOW_OWNERS, .body = &owner_shape,
     .handler = begin, .reply = &departure_shape,
     .summary = "Begin connecting one's own account, or for an admin the org's."},
    {ON_PEOPLE("GET", CONSENT_CALLBACK_PATH), .allowed = ALLOW_ANYONE, .handler = come_back, .status = 303,
     .summary = "Where a vendor sends a person back. It passes the answer to the dashboard."},
    {ON_PEOPLE("POST", "/v1/oauth/answers"), .allowed = ALLOW_OWNERS, .body = &answer_shape,
     .handler = finish, .reply = &connected_shape,
     .summary = "Finish connecting an account, under the sign-in that began it."},
    {ON_PEOPLE("GET", "/v1/oauth/client.json"), .allowed = ALLOW_ANYONE, .handler = describe_client,
     .reply = &client_shape, .summary = "This gateway's client id metadata document."},
    {0},
};
