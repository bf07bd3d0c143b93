/* Who sent a request: a runner or worker, by its certificate, or a person, by a token that holds a role in
 * each of some orgs. Nothing here ever comes from a request's body. */
#pragma once

#include "lib/wire/event.h"

/* Holds the events and revocations that concern the whole deployment, and no runs. */
#define SYSTEM_ORG "system"
/* In a token: every org, present and future, and the system org. */
#define EVERY_ORG "*"

typedef enum {
    ROLE_NONE,
    ROLE_ADMIN,
    ROLE_OPS,
    ROLE_EXPERT,
    ROLE_AUDITOR,
    ROLE_PROVISIONER,
    ROLE_MEMBER,
    ROLE_DELEGATOR
} Role;
extern const char *const role_names[]; /* "", "admin", ..., NULL */
Role role_from_name(const char *name);

enum {
    ALLOW_ADMIN = 1 << ROLE_ADMIN,
    ALLOW_OPS = 1 << ROLE_OPS,
    ALLOW_EXPERT = 1 << ROLE_EXPERT,
    ALLOW_AUDITOR = 1 << ROLE_AUDITOR,
    ALLOW_PROVISIONER = 1 << ROLE_PROVISIONER,
    ALLOW_MEMBER = 1 << ROLE_MEMBER,
    ALLOW_DELEGATOR = 1 << ROLE_DELEGATOR,
    ALLOW_RUNNER = 1 << 8,
    ALLOW_WORKER = 1 << 9,
    ALLOW_ANYONE = 1 << 10, /* no certificate or token is looked at */
    ALLOW_READERS = ALLOW_OPS | ALLOW_EXPERT | ALLOW_AUDITOR,
    ALLOW_STARTERS = ALLOW_PROVISIONER | ALLOW_MEMBER | ALLOW_DELEGATOR, /* of runners */
    ALLOW_PEOPLE = ALLOW_READERS | ALLOW_STARTERS,
};

typedef struct {
    const char *org;
    Role role;
} OrgRole;
typedef LIST(OrgRole) OrgRoles;

typedef enum { CALLER_ANONYMOUS, CALLER_RUNNER, CALLER_WORKER, CALLER_PERSON } CallerKind;

/* Its strings last as long as the request. */
typedef struct {
    CallerKind kind;
    const char *name;         /* a runner's id, a worker's name, a person */
    int64_t identity_version; /* at which it was let in, or 0; see gateway/auth/identity.h */

    Hash certificate;         /* runners and workers: the fingerprint */
    const char *org;          /* runners */
    const char *specialist;   /* runners */
    Hash build;               /* runners: the runnerHash */
    const char *on_behalf_of; /* runners that are bound to a person: the name, */
    const char *person;       /* and its person_key() */

    const char *token_id; /* people, as is the rest */
    Hash token_hash;
    Texts aliases; /* see names.h */
    Hash session;  /* the hash of the cookie that this request came with, if it did */
    Hash sign_in;  /* the session that made the token, directly or through other tokens, if one did */
    int64_t expires_at;
    Role role;        /* in the request's org, on a ONE_ORG route */
    OrgRoles roles;   /* sorted by org, with EVERY_ORG spelled out; the system org is not among them */
    Role system_role; /* the role held in EVERY_ORG */
} Caller;

Role caller_role_in(const Caller *caller, const char *org);
/* Whether a role is among these ALLOW_* bits; an admin always is. */
bool role_allowed(Role role, uint32_t allowed);
/* For an event. A person's role is the one in the request's org. */
Actor caller_actor(const Caller *caller);

/* Whether this can name an org or a specialist; `what` is for the message. */
MUST_USE Result tenant_name_check(const char *what, const char *name);
