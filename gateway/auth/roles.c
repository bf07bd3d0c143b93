#include "gateway/auth/roles.h"

#include "lib/base/clock.h"

Caller person_from_token(Arena *arena, const StoredToken *token, Hash token_hash) {
    Caller person = {.kind = CALLER_PERSON,
                     .name = text_copy(arena, token->person),
                     .token_id = text_copy(arena, token->id),
                     .token_hash = token_hash,
                     .aliases = texts_copy(arena, token->aliases),
                     .sign_in = token->sign_in,
                     .expires_at = token->expires_at};
    for (size_t i = 0; i < token->roles.count; i++) {
        const HeldRole *held = &token->roles.items[i];
        if (held->revoked)
            continue;
        if (text_equal(held->org, SYSTEM_ORG))
            person.system_role = role_from_name(held->role);
        else
            PUSH(arena, &person.roles, (OrgRole){text_copy(arena, held->org), role_from_name(held->role)});
    }
    return person;
}

Result person_check_standing(const Caller *person, int64_t now) {
    if (now >= person->expires_at)
        return fail(REASON_UNAUTHENTICATED, "the token expired at %s", time_text(person->expires_at).text);
    if (!person->roles.count && !person->system_role)
        return fail(REASON_REVOKED, "an operator revoked this token");
    return ok();
}

void request_enter_org(Request *request, const char *org) {
    request->org = org;
    request->orgs = (Texts){0};
    PUSH(request->arena, &request->orgs, org);
}

static Result enter_as_person(Request *request, const char *org) {
    Caller *caller = &request->caller;
    caller->role = caller_role_in(caller, org);
    /* The same answer whether or not the org exists. */
    if (!caller->role)
        return fail(REASON_NOT_FOUND, "you have no role in an org called %s", org);
    if (!role_allowed(caller->role, request->route->allowed))
        return fail(REASON_FORBIDDEN, "the role %s may not %s %s", role_names[caller->role],
                    request->route->method, request->route->path);
    request_enter_org(request, org);
    return ok();
}

static Result check_some_role(const Request *request) {
    const Caller *caller = &request->caller;
    const Route *route = request->route;
    bool allowed = role_allowed(caller->system_role, route->allowed);
    for (size_t i = 0; !allowed && i < caller->roles.count; i++)
        allowed = role_allowed(caller->roles.items[i].role, route->allowed);
    return allowed ? ok()
                   : fail(REASON_FORBIDDEN, "none of your roles may %s %s", route->method, route->path);
}

Result request_choose_orgs(Request *request, const char *asked) {
    const Route *route = request->route;
    OrgRoles roles = request->caller.roles;
    if (route->scope == NO_ORG || route->scope == WHOLE_DEPLOYMENT)
        return check_some_role(request);
    if (asked && !text_equal(asked, EVERY_ORG))
        return enter_as_person(request, asked);
    if (roles.count == 1)
        return enter_as_person(request, roles.items[0].org);
    if (route->scope == ONE_ORG)
        return fail(REASON_INVALID_REQUEST, "your token reaches %zu orgs; name one with ?org= (--org)",
                    roles.count);
    for (size_t i = 0; i < roles.count; i++)
        if (role_allowed(roles.items[i].role, route->allowed))
            PUSH(request->arena, &request->orgs, roles.items[i].org);
    return check_some_role(request);
}

Result request_enter_system(Request *request, uint32_t allowed) {
    if (!role_allowed(request->caller.system_role, allowed))
        return fail(REASON_FORBIDDEN,
                    "this concerns the whole deployment, and needs a role in every org (" EVERY_ORG ")");
    request->caller.role = request->caller.system_role;
    request_enter_org(request, SYSTEM_ORG);
    return ok();
}

Texts request_orgs_and_system(const Request *request) {
    Texts orgs = {0};
    if (role_allowed(request->caller.system_role, request->route->allowed))
        PUSH(request->arena, &orgs, SYSTEM_ORG);
    for (size_t i = 0; i < request->orgs.count; i++)
        if (!text_equal(request->orgs.items[i], SYSTEM_ORG))
            PUSH(request->arena, &orgs, request->orgs.items[i]);
    return orgs;
}
