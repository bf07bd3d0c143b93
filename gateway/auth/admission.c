#include "gateway/auth/admission.h"

#include "certs/certificate.h"
#include "gateway/auth/cookies.h"
#include "gateway/auth/identity.h"
#include "gateway/auth/names.h"
#include "gateway/auth/revocation.h"
#include "gateway/frame/claims.h"
#include "lib/store/revocations.h"

#include <strings.h>

/* As of the identity version that was read last. */
static Result check_standing(Gateway *gateway, Arena *arena, Caller *caller) {
    Identity *identity = identity_of(gateway);
    caller->identity_version = identity->version;
    CacheEntry *entry;
    if (cache_miss(identity->machines, identity->version, hash_bytes(&caller->certificate), arena, &entry)) {
        const char *kind = NULL;
        Result read = revocations_of_machine(gateway->db, arena, caller->org ? caller->org : SYSTEM_ORG,
                                             caller->name, caller->certificate, &kind);
        *(const char **)entry->value = text_copy(entry->arena, kind);
        cache_fill(entry, read);
    }
    TRY(entry->outcome);
    return revocation_verdict(*(const char **)entry->value);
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
        caller->on_behalf_of = text_copy(request->arena, peer->on_behalf_of);
        TRY(person_key_of(request->arena, "the certificate", caller->on_behalf_of, &caller->person));
        request_enter_org(request, caller->org);
        if (request->route->checks_revocation)
            return ok();
    }
    if (!request->route->checks_revocation)
        TRY(identity_refresh(request->gateway));
    return check_standing(request->gateway, request->arena, caller);
}

static Result load_person(Db *db, Arena *arena, Hash token_hash, Caller *person) {
    AUTO_ARENA Arena *scratch = arena_new();
    StoredToken token;
    TRY(tokens_find(db, scratch, token_hash, &token));
    if (!token.id)
        return fail(REASON_UNAUTHENTICATED, "this deployment has no such token");
    *person = person_from_token(arena, &token, token_hash);
    return ok();
}

Result person_identify(Gateway *gateway, Arena *arena, Hash token_hash, Caller *caller) {
    TRY(identity_refresh(gateway));
    Identity *identity = identity_of(gateway);
    int64_t version = identity->version, now = identity->now;
    CacheEntry *entry;
    if (cache_miss(identity->people, version, hash_bytes(&token_hash), arena, &entry))
        cache_fill(entry, load_person(gateway->db, entry->arena, token_hash, entry->value));
    TRY(entry->outcome);
    TRY(person_check_standing(entry->value, now));
    *caller = *(const Caller *)entry->value;
    caller->identity_version = version;
    return ok();
}

Result admit_person(Request *request) {
    const char *header = http_header(request->http->headers, "Authorization");
    Bytes scheme = BYTES("Bearer ");
    Hash token_hash, session = {0};
    if (!header)
        TRY(cookie_token(request, &session, &token_hash));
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
    return request_choose_orgs(request, http_parameter(request->http->query, "org"));
}

Result request_recheck(const Request *request) {
    AUTO_ARENA Arena *arena = arena_new();
    Caller caller = request->caller;
    if (caller.kind != CALLER_PERSON) {
        TRY(identity_refresh(request->gateway));
        return check_standing(request->gateway, arena, &caller);
    }
    if (hash_present(caller.session))
        TRY(cookie_token(request, &caller.session, &caller.token_hash));
    TRY(person_identify(request->gateway, arena, caller.token_hash, &caller));
    for (size_t i = 0; i < request->orgs.count; i++)
        if (!role_allowed(caller_role_in(&caller, request->orgs.items[i]), request->route->allowed))
            return fail(REASON_REVOKED, "an operator revoked this token in %s", request->orgs.items[i]);
    return ok();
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
