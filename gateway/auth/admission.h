/* Lets a request in to its route, or not: who is calling, whether they still may, and for which orgs.
 * The caller comes only from a verified certificate, a bearer token or a cookie, and revocation is checked on
 * every request (identity.h), unless the route does so in its own transaction. All but request_peer() yield.
 */
#pragma once

#include "gateway/auth/roles.h"

/* By the client's certificate. */
MUST_USE Result admit_machine(Request *request);
/* The certificate of the request's runner or worker, verified as its route demands. */
MUST_USE Result request_peer(const Request *request, HttpPeer **peer);
/* By the bearer token, or a browser's session. */
MUST_USE Result admit_person(Request *request);

/* Who holds the token with this hash. Fails with unauthenticated or revoked. */
MUST_USE Result person_identify(Gateway *gateway, Arena *arena, Hash token_hash, Caller *caller);

/* For a route without a body shape: the whole body, within the gateway's limit for JSON and its budget. */
MUST_USE Result request_read(Request *request, Bytes *body);
/* For a stream that outlasts its request's checks: fails once the caller would no longer be let in. */
MUST_USE Result request_recheck(const Request *request);
