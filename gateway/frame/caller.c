#include "gateway/frame/caller.h"

#include <stdlib.h>
#include <string.h>

#define TENANT_NAME_MAX 63

const char *const role_names[] = {"",       "admin",     "ops", "expert", "auditor", "provisioner",
                                  "member", "delegator", NULL};

Role role_from_name(const char *name) {
    int index = name_index(role_names, name);
    return index < 0 ? ROLE_NONE : (Role)index;
}

static int by_org(const void *org, const void *held) {
    return strcmp(org, ((const OrgRole *)held)->org);
}

Role caller_role_in(const Caller *caller, const char *org) {
    if (text_equal(org, SYSTEM_ORG))
        return caller->system_role;
    if (!org || !caller->roles.count)
        return ROLE_NONE;
    const OrgRole *held = bsearch(org, caller->roles.items, caller->roles.count, sizeof(OrgRole), by_org);
    return held ? held->role : ROLE_NONE;
}

bool role_allowed(Role role, uint32_t allowed) {
    return role == ROLE_ADMIN || (role != ROLE_NONE && (allowed & (1U << role)));
}

Actor caller_actor(const Caller *caller) {
    switch (caller->kind) {
    case CALLER_RUNNER:
        return (Actor){caller->name, "runner"};
    case CALLER_WORKER:
        return (Actor){caller->name, "worker"};
    case CALLER_PERSON:
        return (Actor){caller->name, role_names[caller->role ? caller->role : caller->system_role]};
    default:
        return (Actor){0};
    }
}

Result tenant_name_check(const char *what, const char *name) {
    size_t size = strlen(name);
    if (size && size <= TENANT_NAME_MAX && name[0] != '-' && name[0] != '_' &&
        strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") == size)
        return ok();
    return fail(REASON_INVALID_REQUEST,
                "%s has 1 to %d lower-case letters, digits, - and _, and starts with a letter or digit", what,
                TENANT_NAME_MAX);
}
