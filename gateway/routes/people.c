/* Orgs, and people's tokens. */
#include "lib/store/people.h"
#include "gateway/auth/admission.h"
#include "gateway/auth/tokens.h"
#include "gateway/frame/paging.h"
#include "lib/base/clock.h"

static Result describe_caller(Request *request) {
    const Caller *caller = &request->caller;
    Json *reply = json_new_object(request->arena);
    json_set_text(reply, "person", caller->name);
    json_set_text(reply, "tokenId", caller->token_id);
    json_set_time(reply, "expiresAt", caller->expires_at);
    json_set_text(reply, "environment", request->gateway->environment);
    json_set_text(reply, "systemRole", caller->system_role ? role_names[caller->system_role] : NULL);
    Json *orgs = json_set_array(reply, "orgs");
    for (size_t i = 0; i < caller->roles.count; i++) {
        Json *held = json_append_object(orgs);
        json_set_text(held, "org", caller->roles.items[i].org);
        json_set_text(held, "role", role_names[caller->roles.items[i].role]);
    }
    return reply_json(request, 200, reply);
}

static Result add_org(const Request *request, OrgRole held, Json *orgs) {
    size_t index = json_count(orgs);
    TRY(orgs_describe(request->db, held.org, orgs));
    if (json_at(orgs, index))
        json_set_text(json_at(orgs, index), "role", role_names[held.role]);
    return ok();
}

static Result list_orgs(Request *request) {
    Json *reply = json_new_object(request->arena);
    Json *orgs = json_set_array(reply, "orgs");
    for (size_t i = 0; i < request->caller.roles.count; i++)
        TRY(add_org(request, request->caller.roles.items[i], orgs));
    return reply_json(request, 200, reply);
}

typedef struct {
    const char *name;
} OrgOrder;

static const Field org_fields[] = {{TEXT_FIELD("name", OrgOrder, name), .required = true}, {0}};
static const Shape org_shape = {sizeof(OrgOrder), org_fields};

static Result create_org(Request *request) {
    const OrgOrder *order = request->body;
    TRY(request_enter_system(request, ALLOW_ADMIN));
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

static const Field role_fields[] = {
    {TEXT_FIELD("org", OrgRole, org), .required = true, .help = "An org's name, or * for every org."},
    {ENUM_FIELD("role", OrgRole, role, role_names), .required = true},
    {0},
};
static const Shape role_shape = {sizeof(OrgRole), role_fields};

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
    Json *reply = json_new_object(request->arena);
    json_set_text(reply, "id", token.id);
    json_set_text(reply, "person", order->person);
    json_set_bytes(reply, "token", secret_reveal(token.secret));
    json_set_time(reply, "expiresAt", token.expires_at);
    return reply_json(request, 201, reply);
}

typedef struct {
    PageQuery page;
    const char *issued_by;
} TokenFilter;

static const Field filter_fields[] = {
    {TEXT_FIELD("issuedBy", TokenFilter, issued_by), .max = 128,
     .help = "Only those that descend from this token."},
    PAGE_FIELDS,
    {0},
};
static const Shape filter_shape = {sizeof(TokenFilter), filter_fields};

static Result tokens_in(Request *request, const char *org, ListPage *page, Json *rows) {
    const TokenFilter *filter = request->query;
    return tokens_list(request->db, org, filter->issued_by, page, rows);
}

static Result list_tokens(Request *request) {
    return reply_page_of_orgs(request, request_orgs_and_system(request), "tokens", tokens_in);
}

const Route people_routes[] = {
    {PEOPLE_LISTENER, "GET", "/v1/me", ALLOW_PEOPLE, describe_caller, "Who the token names, and its roles.",
     .scope = NO_ORG},
    {PEOPLE_LISTENER, "GET", "/v1/orgs", ALLOW_PEOPLE, list_orgs, "List the caller's orgs.", .scope = NO_ORG},
    {PEOPLE_LISTENER, "POST", "/v1/orgs", ALLOW_ADMIN, create_org, "Create an org.", .body = &org_shape,
     .scope = NO_ORG},
    {PEOPLE_LISTENER, "POST", "/v1/tokens", ALLOW_ADMIN, create_token, "Create a person's token.",
     .body = &token_shape, .scope = NO_ORG},
    {PEOPLE_LISTENER, "GET", "/v1/tokens", ALLOW_OPS | ALLOW_AUDITOR, list_tokens,
     "List the tokens that have not expired.", .query = &filter_shape, .scope = MANY_ORGS},
    {0},
};
