/* Orgs, and people's tokens. */
#include "lib/store/people.h"
#include "gateway/auth/admission.h"
#include "gateway/auth/tokens.h"
#include "gateway/frame/paging.h"
#include "lib/base/clock.h"

typedef struct {
    Caller caller;
    const char *environment;
} Me;

static const Shape role_shape =
    SHAPE(OrgRole,
          {TEXT_FIELD("org", OrgRole, org), .required = true, .help = "An org's name, or * for every org."},
          {ENUM_FIELD("role", OrgRole, role, role_names), .required = true});
static const Shape held_shape = REPLY("OrgRole", OrgRole, ALWAYS(TEXT, "org", OrgRole, org),
                                      ALWAYS(ENUM, "role", OrgRole, role, role_names));
static const Shape me_shape =
    REPLY(NULL, Me, ALWAYS(TEXT, "person", Caller, name), ALWAYS(TEXT, "tokenId", Caller, token_id),
          ALWAYS(TIME, "expiresAt", Caller, expires_at), ALWAYS(TEXT, "environment", Me, environment),
          IF_SET(ENUM, "systemRole", Caller, system_role, role_names),
          ALWAYS(OBJECTS, "orgs", Caller, roles, &held_shape));

static Result describe_caller(Request *request) {
    return reply_shape(request, 200, &me_shape, &(Me){request->caller, request->gateway->environment});
}

static Result add_org(const Request *request, OrgRole held, Json *orgs) {
    size_t index = json_count(orgs);
    TRY(orgs_describe(request->db, held.org, orgs));
    if (json_at(orgs, index))
        json_set_text(json_at(orgs, index), "role", role_names[held.role]);
    return ok();
}

static Result list_orgs(Request *request) {
    Json *orgs = json_new_array(request->arena);
    for (size_t i = 0; i < request->caller.roles.count; i++)
        TRY(add_org(request, request->caller.roles.items[i], orgs));
    return reply_rows(request, 200, orgs);
}

typedef struct {
    const char *name;
} OrgOrder;

static const Shape org_shape = SHAPE(OrgOrder, {TEXT_FIELD("name", OrgOrder, name), .required = true});

static Result create_org(Request *request) {
    const OrgOrder *order = request->body;
    bool created;
    TRY(org_create(request->db, &request->caller, order->name, &created));
    Json *orgs = json_new_array(request->arena);
    TRY(add_org(request, (OrgRole){order->name, ROLE_ADMIN}, orgs));
    json_set_bool(json_at(orgs, 0), "created", created);
    return reply_json(request, created ? 201 : 200, json_at(orgs, 0));
}

typedef struct {
    const char *person;
    OrgRoles roles;
    int64_t lifetime_ms;
} TokenOrder;

static Result check_token_order(Arena *arena, void *value) {
    const TokenOrder *order = value;
    Texts seen = {0};
    for (size_t i = 0; i < order->roles.count; i++) {
        const char *org = order->roles.items[i].org;
        if (text_equal(org, SYSTEM_ORG))
            return fail(REASON_INVALID_REQUEST,
                        "roles: " SYSTEM_ORG " is reached through a role in " EVERY_ORG);
        if (texts_contain(seen, org))
            return fail(REASON_INVALID_REQUEST, "roles: %s is named twice; a token has one role in an org",
                        org);
        PUSH(arena, &seen, org);
    }
    return ok();
}

static const Field token_fields[] = {
    {TEXT_FIELD("person", TokenOrder, person), .required = true},
    {OBJECTS_FIELD("roles", TokenOrder, roles, &role_shape), .required = true, .min = 1, .max = 1000},
    {INT_FIELD("lifetimeMs", TokenOrder, lifetime_ms), .min = 1, .max = TOKEN_LIFETIME_MAX_MS,
     .help = "Default 30 days. A token that comes from a sign-in lasts no longer than that sign-in."},
    {0},
};
static const Shape token_shape = {sizeof(TokenOrder), token_fields, check_token_order};

static Result check_may_grant(const Caller *caller, const char *org) {
    bool everywhere = text_equal(org, EVERY_ORG);
    Role role = everywhere ? caller->system_role : caller_role_in(caller, org);
    if (!role && !everywhere)
        return fail(REASON_NOT_FOUND, "you have no role in an org called %s", org);
    return role == ROLE_ADMIN ? ok()
                              : fail(REASON_FORBIDDEN, "only an admin of %s may give a role in it", org);
}

typedef struct {
    IssuedToken token;
    const char *person;
    Bytes secret;
} Granted;

static const Shape granted_shape =
    REPLY(NULL, Granted, ALWAYS(TEXT, "id", IssuedToken, id), ALWAYS(TEXT, "person", Granted, person),
          ALWAYS(BYTES, "token", Granted, secret), ALWAYS(TIME, "expiresAt", IssuedToken, expires_at));

static Result create_token(Request *request) {
    const TokenOrder *order = request->body;
    for (size_t i = 0; i < order->roles.count; i++)
        TRY(check_may_grant(&request->caller, order->roles.items[i].org));
    const Caller *caller = &request->caller;
    PersonNames person = {order->person};
    if (names_equal(person.name, caller->name))
        person.aliases = caller->aliases;
    IssuedToken token;
    TRY(token_issue(request->db, request->arena, caller, person, order->roles, order->lifetime_ms, &token));
    return reply_shape(request, 201, &granted_shape,
                       &(Granted){token, order->person, secret_reveal(token.secret)});
}

typedef struct {
    PageQuery page;
    const char *issued_by;
} TokenFilter;

static const Shape filter_shape = SHAPE(TokenFilter,
                                        {TEXT_FIELD("issuedBy", TokenFilter, issued_by), .max = 128,
                                         .help = "Only those that descend from this token."},
                                        PAGE_FIELDS);

static Result tokens_in(Request *request, ListPage *page) {
    const TokenFilter *filter = request->query;
    return tokens_list(request->db, filter->issued_by, page);
}

static Result list_tokens(Request *request) {
    request->orgs = request_orgs_and_system(request);
    return reply_list(request);
}

const Route people_routes[] = {
    {ON_PEOPLE("GET", "/v1/me"), .allowed = ALLOW_PEOPLE, .scope = NO_ORG, .handler = describe_caller,
     .reply = &me_shape, .summary = "Who the token names, and its roles."},
    {ON_PEOPLE("GET", "/v1/orgs"), .allowed = ALLOW_PEOPLE, .scope = NO_ORG, .handler = list_orgs,
     .reply = LIST_OF("orgs", &org_row), .summary = "List the caller's orgs."},
    {ON_PEOPLE("POST", "/v1/orgs"), .allowed = ALLOW_ADMIN, .scope = WHOLE_DEPLOYMENT, .body = &org_shape,
     .handler = create_org, .other_status = 201, .reply = &org_row, .summary = "Create an org."},
    {ON_PEOPLE("POST", "/v1/tokens"), .allowed = ALLOW_ADMIN, .scope = NO_ORG, .body = &token_shape,
     .handler = create_token, .status = 201, .reply = &granted_shape, .summary = "Create a person's token."},
    {ON_PEOPLE("GET", "/v1/tokens"), .allowed = ALLOW_OPS | ALLOW_AUDITOR, .scope = MANY_ORGS,
     .query = &filter_shape, .handler = list_tokens, .list = tokens_in, .order = PAGE_BY_ORG,
     .reply = PAGE_OF("tokens", &token_row), .summary = "List the tokens that have not expired."},
    {0},
};
