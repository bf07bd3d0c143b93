/* What a person's token lets them do: their roles, and the orgs that a request of theirs is about. Pure.
 * A request enters an org only if the caller's role there may use the route. A revoked role is no role, and
 * an org in which the caller has none looks like one that does not exist. */
#pragma once

#include "gateway/frame/gateway.h"
#include "lib/store/people.h"

Caller person_from_token(Arena *arena, const StoredToken *token, Hash token_hash);
/* unauthenticated once the token has expired, and revoked if it has no role left. */
MUST_USE Result person_check_standing(const Caller *person, int64_t now);

/* Sets the request's orgs by its route's scope. `asked` is ?org=, or NULL. */
MUST_USE Result request_choose_orgs(Request *request, const char *asked);
void request_enter_org(Request *request, const char *org);
/* For acts that concern the whole deployment: makes the request the system org's, if the caller's role in
 * every org is among the ALLOW_* bits. */
MUST_USE Result request_enter_system(Request *request, uint32_t allowed);
/* The request's orgs, and the system org too if the caller's role there may use the route. */
Texts request_orgs_and_system(const Request *request);
