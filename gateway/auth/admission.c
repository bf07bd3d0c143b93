#include "gateway/auth/admission.h"

#include "certs/certificate.h"
#include "gateway/auth/identity.h"
#include "gateway/auth/revocation.h"
#include "gateway/frame/claims.h"
#include "gateway/sign_in/session.h"
#include "lib/store/people.h"
#include "lib/store/revocations.h"

#include <strings.h>

static void enter_org(Request *request, const char *org) {
    request->org = org;
    request->orgs = (Texts){0};
    PUSH(request->arena, &request->orgs, org);
}

static Result check_standing(Gateway *gateway, Arena *arena, Caller *caller) {
    TRY(memory_recall(identity_of(gateway)->keeper, arena, &caller->memory));
    Memory *memory = caller->memory;
    const char *revoked = map_get(memory->machines, hash_bytes(&caller->certificate));
    if (!revoked) {
        TRY(revocations_of_machine(gateway->db, arena, caller->org ? caller->org : SYSTEM_ORG, caller->name,
                                   caller->certificate, &revoked));
        char *kept = text_copy(memory->arena, revoked ? revoked : "");
        map_put(memory->machines, hash_bytes(&caller->certificate), kept);
        revoked = kept;
    }
    return revocation_verdict(*revoked ? revoked : NULL);
}

Result request_peer(const Request *request, HttpPeer **peer) {
    Result verified = http_peer(request->http, peer);
    if (verified.reason != REASON_CERTIFICATE_INVALID || !request->route->admits_lapsed)
        return verified;
    TRY(http_lapsed_peer(request->http, identity_of(request->gateway)->runner_renewal_grace_ms, peer));
    return (*peer)->leaf.identity.role == PEER_RUNNER ? ok() : verified;
}

Result admit_machine(Request *request) {
    HttpPeer *client = NULL;
    TRY(request_peer(request, &client));
    const Certificate *certificate = &client->leaf;
    const PeerIdentity *peer = &certificate->identity;
    if (peer->role != PEER_RUNNER && peer->role != PEER_WORKER)
        return fail(REASON_CERTIFICATE_INVALID, "the certificate names no runner or worker");
    bool runner = peer->role == PEER_RUNNER;
    if (!(request->route->allowed & (runner ? ALLOW_RUNNER : ALLOW_WORKER)))
        return fail(REASON_FORBIDDEN, "this route is not for a %s", peer_role_name(peer->role));

    /* Copied, since a handler may outlive the connection. */
    Caller *caller = &request->caller;
    *caller = (Caller){.kind = runner ? CALLER_RUNNER : CALLER_WORKER,
                       .name = text_copy(request->arena, peer->id),
                       .certificate = certificate->fingerprint};
    if (runner) {
        caller->org = text_copy(request->arena, peer->org);
        caller->specialist = text_copy(request->arena, peer->specialist);
        caller->build = peer->build;
        enter_org(request, caller->org);
        if (request->route->checks_revocation)
            return ok();
    }
    return check_standing(request->gateway, request->arena, caller);
}

static Caller *person_from(Arena *arena, const StoredToken *token, Hash token_hash) {
    Caller *person = NEW(arena, Caller);
    *person = (Caller){.kind = CALLER_PERSON,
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
            person->system_role = role_from_name(held->role);
        else
            PUSH(arena, &person->roles, (OrgRole){text_copy(arena, held->org), role_from_name(held->role)});
    }
    return person;
}

Result person_identify(Gateway *gateway, Arena *arena, Hash token_hash, Caller *caller) {
    Memory *memory = NULL;
    TRY(memory_recall(identity_of(gateway)->keeper, arena, &memory));
    Caller *person = map_get(memory->people, hash_bytes(&token_hash));
    if (!person) {
        StoredToken token;
        TRY(tokens_find(gateway->db, arena, token_hash, &token));
        if (!token.id)
            return fail(REASON_UNAUTHENTICATED, "this deployment has no such token");
        person = person_from(memory->arena, &token, token_hash);
        map_put(memory->people, hash_bytes(&token_hash), person);
    }
    if (memory->now >= person->expires_at)
        return fail(REASON_UNAUTHENTICATED, "the token expired at %s", time_text(person->expires_at).text);
    if (!person->roles.count && !person->system_role)
        return fail(REASON_REVOKED, "an operator revoked this token");
    *caller = *person;
    caller->memory = memory;
    return ok();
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
    enter_org(request, org);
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

static Result choose_orgs(Request *request) {
    const Route *route = request->route;
    OrgRoles roles = request->caller.roles;
    const char *asked = http_parameter(request->http->query, "org");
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

Result admit_person(Request *request) {
    const char *header = http_header(request->http->headers, "Authorization");
    Bytes scheme = BYTES("Bearer ");
    Hash token_hash, session = {0};
    if (!header)
        TRY(session_token(request, &session, &token_hash));
    else if (strncasecmp(header, scheme.data, scheme.size) == 0)
        token_hash = hash_of(bytes_trim(bytes_of(header + scheme.size)));
    else
        return fail(REASON_UNAUTHENTICATED, "send a token as `Authorization: Bearer TOKEN`");
    TRY(person_identify(request->gateway, request->arena, token_hash, &request->caller));
    request->caller.session = session;
    /* Tabs share one cookie, so a page names the token that it shows, and cannot act as anyone else. */
    const char *shown = http_header(request->http->headers, "X-Capgate-Token-Id");
    if (shown && !text_equal(shown, request->caller.token_id))
        return fail(REASON_UNAUTHENTICATED, "this browser has signed in again since the page was loaded");
    return choose_orgs(request);
}

Result request_enter_system(Request *request, uint32_t allowed) {
    if (!role_allowed(request->caller.system_role, allowed))
        return fail(REASON_FORBIDDEN,
                    "this concerns the whole deployment, and needs a role in every org (" EVERY_ORG ")");
    request->caller.role = request->caller.system_role;
    enter_org(request, SYSTEM_ORG);
    return ok();
}

Result request_recheck(const Request *request) {
    AUTO_ARENA Arena *arena = arena_new();
    Caller caller = request->caller;
    if (caller.kind != CALLER_PERSON)
        return check_standing(request->gateway, arena, &caller);
    if (hash_present(caller.session))
        TRY(session_token(request, &caller.session, &caller.token_hash));
    TRY(person_identify(request->gateway, arena, caller.token_hash, &caller));
    for (size_t i = 0; i < request->orgs.count; i++)
        if (!role_allowed(caller_role_in(&caller, request->orgs.items[i]), request->route->allowed))
            return fail(REASON_REVOKED, "an operator revoked this token in %s", request->orgs.items[i]);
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

Result request_read(Request *request, Bytes *body) {
    int64_t announced = request->http->content_length, most = request->gateway->limits.body_max;
    size_t before = claim_size(request->claim);
    bool awaited = !http_body_arrived(request->http);
    if (announced <= most)
        TRY(claim_more(request->claim, (size_t)(announced < 0 ? most : announced)));
    Result read = http_read_body(request->http, (size_t)most, body);
    claim_set(request->claim, before + (succeeded(read) ? body->size : 0));
    TRY(read);
    /* The client sets the pace, so a body could end long after a revocation. */
    return awaited && !request->route->checks_revocation ? request_recheck(request) : ok();
}
