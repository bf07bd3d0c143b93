/* Lets a request in to its route, or not: who is calling, whether they still may, and for which orgs. */
#pragma once

#include "gateway/frame/gateway.h"

/* By the client's certificate. */
MUST_USE Result admit_machine(Request *request);
/* The certificate of the request's runner or worker, verified as its route demands. */
MUST_USE Result request_peer(const Request *request, HttpPeer **peer);
/* By the bearer token, or a browser's session. */
MUST_USE Result admit_person(Request *request);

/* Who holds the token with this hash. Fails with unauthenticated or revoked. */
MUST_USE Result person_identify(Gateway *gateway, Arena *arena, Hash token_hash, Caller *caller);
/* For acts that concern the whole deployment: makes the request the system org's, if the caller's role in
 * every org is among the ALLOW_* bits. */
MUST_USE Result request_enter_system(Request *request, uint32_t allowed);
/* The request's orgs, and the system org too if the caller's role there may use the route. */
Texts request_orgs_and_system(const Request *request);

/* For a route without a body shape: the whole body, within the gateway's limit for JSON and its budget. */
MUST_USE Result request_read(Request *request, Bytes *body);
/* For a stream that outlasts its request's checks: fails once the caller would no longer be let in. */
MUST_USE Result request_recheck(const Request *request);
