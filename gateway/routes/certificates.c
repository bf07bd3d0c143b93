/* How runners and workers come by certificates: bootstrap tokens, enrolment and renewal. */
#include "gateway/auth/admission.h"
#include "gateway/auth/identity.h"
#include "gateway/auth/revocation.h"
#include "gateway/auth/tokens.h"
#include "gateway/frame/credentials.h"
#include "lib/store/events.h"
#include "lib/store/revocations.h"
#include "lib/store/runners.h"

#define CSR_MAX (16 * KIB)

typedef struct {
    Hash runner_hash;
    const char *specialist;
    int64_t lifetime_ms;
    const char *on_behalf_of;
} TokenOrder;

static const Shape token_order_shape = SHAPE(
    TokenOrder,
    {HASH_FIELD("runnerHash", TokenOrder, runner_hash), .required = true,
     .help = "The build that may use it."},
    {TEXT_FIELD("specialist", TokenOrder, specialist),
     .help = "If given, the build must be this specialist's."},
    {TEXT_FIELD("onBehalfOf", TokenOrder, on_behalf_of), .min = 1, .max = 256,
     .help = "Bind the runner to this person. Only admins and delegators may name someone else, and a "
             "member's is always bound."},
    {INT_FIELD("lifetimeMs", TokenOrder, lifetime_ms), .min = 1, .max = DAY_MS, .fallback = 10 * MINUTE_MS});

typedef struct {
    BootstrapToken token;
    Bytes secret;
} Minted;

static const Shape minted_shape =
    REPLY(NULL, Minted, ALWAYS(TEXT, "id", Minted, token.id), ALWAYS(BYTES, "token", Minted, secret),
          ALWAYS(TIME, "expiresAt", Minted, token.expires_at),
          IF_SET(TEXT, "onBehalfOf", Minted, token.on_behalf_of));

static Result choose_person(const Request *request, const char *asked, const char **name) {
    const Caller *caller = &request->caller;
    *name = !asked && caller->role == ROLE_MEMBER ? caller->name : asked;
    const char *person;
    TRY(person_key_of(request->arena, "onBehalfOf", *name, &person));
    if (!person || role_allowed(caller->role, ALLOW_DELEGATOR) ||
        text_equal(person, person_key(request->arena, caller->name)))
        return ok();
    return fail(
        REASON_FORBIDDEN,
        "the role %s may bind a runner only to its own person, %s; an admin or a delegator may name anyone",
        role_names[caller->role], caller->name);
}

/* It would take the runner for an unbound one, and show the person's runs to every other. */
static Result check_no_earlier_gateway(Db *db) {
    bool connected;
    TRY(earlier_gateway_connected(db, &connected));
    return connected
               ? fail(REASON_CONFLICT, "no runner can be bound while a gateway of an earlier release uses "
                                       "the database; an operator must upgrade or stop it")
               : ok();
}

static Result mint_bootstrap_token(Request *request) {
    const TokenOrder *order = request->body;
    Secret *secret = token_secret_new(request->arena, BOOTSTRAP_TOKEN_PREFIX);
    BootstrapToken token = {.id = new_id(request->arena, "bootstrap"), .build = order->runner_hash};
    TRY(choose_person(request, order->on_behalf_of, &token.on_behalf_of));
    if (token.on_behalf_of)
        TRY(check_no_earlier_gateway(request->db));
    bool revoked;
    SignInBound bound;
    TRY(caller_sign_in_bound(request->db, &request->caller, &bound));
    AUTO_TX Tx *tx = request_tx(request);
    TRY(bootstrap_tokens_insert(tx, &token, hash_of(secret_reveal(secret)), order->lifetime_ms,
                                request->caller.name, request->caller.token_id, bound, &revoked));
    if (revoked)
        return fail(REASON_REVOKED, "an operator revoked build %s", hash_text(token.build).text);
    if (order->specialist && !text_equal(order->specialist, token.specialist))
        return fail(REASON_RUNNER_UNKNOWN, "that build is for the specialist %s", token.specialist);

    Json *details = json_new_object(request->arena);
    json_set_text(details, "tokenId", token.id);
    json_set_text(details, "issuedBy", request->caller.token_id);
    json_set_text(details, "specialist", token.specialist);
    json_set_time(details, "expiresAt", token.expires_at);
    events_append(tx, &(Event){"admin.bootstrap_token.created", .runner_hash = token.build,
                               .actor = caller_actor(&request->caller), .on_behalf_of = token.on_behalf_of,
                               .on_behalf_of_verified = token.on_behalf_of != NULL, .details = details});
    TRY(tx_commit(tx));

    return reply_shape(request, 201, &minted_shape, &(Minted){token, secret_reveal(secret)});
}

typedef struct {
    const char *token;
    const char *name;
    Texts hosts;
    Bytes csr;
} Application;

// clang-format off
#define CSR_FIELD \
    {BYTES_FIELD("csr", Application, csr), .required = true, .max = CSR_MAX, \
     .help = "A PKCS #10 request, in PEM."}
// clang-format on
static const Shape enrolment_shape = SHAPE(
    Application,
    {TEXT_FIELD("token", Application, token), .required = true, .max = KIB, .help = "A bootstrap token."},
    CSR_FIELD);
static const Shape renewal_shape = SHAPE(Application, CSR_FIELD);
static const Shape worker_shape =
    SHAPE(Application, {TEXT_FIELD("name", Application, name), .required = true},
          {TEXTS_FIELD("hosts", Application, hosts), .max = 16,
           .help = "Names and addresses that it serves under."},
          CSR_FIELD);

typedef struct {
    PeerIdentity holder;
    bool runner, worker;
    Certificate certificate;
    Bytes chain;
    int64_t renew_at;
    const char *person;
} Issued;

/* The event has these too. */
static const Shape issue_facts_shape = REPLY(NULL, Issued, WHEN(runner, TEXT, "runnerId", Issued, holder.id),
                                             WHEN(worker, TEXT, "worker", Issued, holder.id),
                                             IF_SET(TEXT, "specialist", Issued, holder.specialist),
                                             ALWAYS(HASH, "fingerprint", Issued, certificate.fingerprint),
                                             ALWAYS(TIME, "expiresAt", Issued, certificate.not_after));
static const Shape issued_shape = REPLY_AFTER(
    &issue_facts_shape, "Certificate", Issued, IF_SET(TEXT, "org", Issued, holder.org),
    IF_SET(TEXT, "onBehalfOf", Issued, holder.on_behalf_of), IF_SET(TEXT, "person", Issued, person),
    ALWAYS(BYTES, "certificate", Issued, chain), ALWAYS(TIME, "renewAt", Issued, renew_at));

/* Signs, commits the certificate with `event`, and answers. */
static Result issue(Request *request, Tx *tx, PeerIdentity holder, Texts hosts, Event event) {
    Arena *arena = request->arena;
    const Application *application = request->body;
    const Identity *identity = identity_of(request->gateway);
    bool runner = holder.role == PEER_RUNNER;
    CertificateOrder order = {holder, hosts, wall_ms(),
                              runner ? identity->runner_certificate_ms : identity->worker_certificate_ms};
    Issued issued = {holder, .runner = runner, .worker = !runner};
    TRY(person_key_of(arena, "onBehalfOf", holder.on_behalf_of, &issued.person));
    Certificate *made = &issued.certificate;
    TRY(authority_issue(request->gateway->credentials->authority, arena, application->csr, &order,
                        &issued.chain, made));

    Json *details = shape_encode(arena, &issue_facts_shape, &issued);
    json_set(details, "tokenId", json_get(event.details, "tokenId"));
    event.details = details;
    event.runner_hash = holder.build;
    event.on_behalf_of = holder.on_behalf_of;
    event.on_behalf_of_verified = issued.person != NULL;
    certificates_insert(tx, made->fingerprint, holder.id, hosts, made->not_after, runner);
    events_append(tx, &event);
    TRY(tx_commit(tx));
    issued.renew_at = order.now + (made->not_after - order.now) / 3 * 2;
    return reply_shape(request, 201, &issued_shape, &issued);
}

static Result judge_enrolment(const RunnerEnrolment *enrolment, Hash request_hash) {
    if (!hash_equal(enrolment->request_hash, request_hash))
        return fail(REASON_UNAUTHENTICATED, "the bootstrap token has been used; mint another");
    if (enrolment->now >= enrolment->token.expires_at)
        return fail(REASON_UNAUTHENTICATED, "the bootstrap token expired at %s; mint another",
                    time_text(enrolment->token.expires_at).text);
    return revocation_verdict(enrolment->revoked);
}

static Result enrol(Request *request) {
    const Application *application = request->body;
    Hash secret_hash = hash_of(bytes_trim(bytes_of(application->token)));
    TRY(bootstrap_tokens_org(request->db, request->arena, secret_hash, &request->org));
    if (!request->org)
        return fail(REASON_UNAUTHENTICATED, "this deployment has no such bootstrap token");

    AUTO_TX Tx *tx = request_tx(request);
    RunnerEnrolment enrolment;
    Hash request_hash = hash_of(application->csr);
    TRY(runners_enrol(tx, secret_hash, new_id(request->arena, "runner"), request_hash, &enrolment));
    const BootstrapToken *token = &enrolment.token;
    Json *details = json_new_object(request->arena);
    json_set_text(details, "tokenId", token->id);

    Result verdict = judge_enrolment(&enrolment, request_hash);
    if (failed(verdict)) {
        tx_rollback(tx);
        json_set_text(details, "message", verdict.message);
        TRY(events_record(request->db, request->org,
                          &(Event){"runner.rejected", .runner_hash = token->build, .reason = verdict.reason,
                                   .details = details}));
        return verdict;
    }
    PeerIdentity holder = {PEER_RUNNER,       enrolment.runner_id, token->org,
                           token->specialist, token->build,        token->on_behalf_of};
    return issue(request, tx, holder, (Texts){0},
                 (Event){"runner.enrolled", .actor = {holder.id, "runner"}, .details = details});
}

static Result renew(Request *request) {
    HttpPeer *peer = NULL;
    TRY(request_peer(request, &peer));
    Certificate old;
    TRY(certificate_parse(request->arena, peer->certificate, &old));
    bool runner = old.identity.role == PEER_RUNNER;
    StoredRunner enrolled;
    if (runner)
        TRY(runners_find(request->db, request->arena, request->org, old.identity.id, (Hash){0}, &enrolled));

    AUTO_TX Tx *tx = tx_begin(request->db, request->arena, runner ? request->org : SYSTEM_ORG);
    /* The old one may have been issued elsewhere. Once it is known, revoking it reaches the new one too. */
    certificates_insert(tx, old.fingerprint, old.identity.id, old.hosts, old.not_after, false);
    /* Or a key that was stolen long ago would be as good as the runner's present one. */
    bool ended = wall_ms() >= old.not_after, renewed;
    const Application *application = request->body;
    TRY(certificates_renew(tx, old.fingerprint, ended, hash_of(application->csr), &renewed));
    if (!renewed)
        return fail(
            REASON_CERTIFICATE_INVALID,
            "the certificate expired at %s, and has been replaced or cannot be; start the runner again",
            time_text(old.not_after).text);
    return issue(request, tx, old.identity, old.hosts,
                 (Event){runner ? "runner.certificate.renewed" : "worker.certificate.renewed",
                         .actor = caller_actor(&request->caller)});
}

static Result certify_worker(Request *request) {
    const Application *application = request->body;
    const char *revoked = NULL;
    TRY(revocations_of_machine(request->db, request->arena, SYSTEM_ORG, application->name, (Hash){0},
                               &revoked));
    if (revoked)
        return fail(REASON_REVOKED, "an operator revoked the worker %s; choose another name",
                    application->name);
    AUTO_TX Tx *tx = request_tx(request);
    return issue(request, tx, (PeerIdentity){PEER_WORKER, application->name}, application->hosts,
                 (Event){"admin.worker_certificate.issued", .actor = caller_actor(&request->caller)});
}

const Route certificates_routes[] = {
    {ON_PEOPLE("POST", "/v1/bootstrap-tokens"), .allowed = ALLOW_STARTERS, .body = &token_order_shape,
     .handler = mint_bootstrap_token, .status = 201, .reply = &minted_shape,
     .summary = "Mint a single-use token for one runner of a build."},
    {ON_MACHINE("POST", "/v1/enrolments"), .allowed = ALLOW_ANYONE, .body = &enrolment_shape,
     .handler = enrol, .status = 201, .reply = &issued_shape,
     .summary = "Trade a bootstrap token for a runner's certificate."},
    {ON_MACHINE("POST", "/v1/certificates"), .allowed = ALLOW_RUNNER | ALLOW_WORKER, .admits_lapsed = true,
     .body = &renewal_shape, .handler = renew, .status = 201, .reply = &issued_shape,
     .summary = "Renew the caller's certificate."},
    {ON_PEOPLE("POST", "/v1/worker-certificates"), .allowed = ALLOW_ADMIN, .scope = WHOLE_DEPLOYMENT,
     .body = &worker_shape, .handler = certify_worker, .status = 201, .reply = &issued_shape,
     .summary = "Issue a worker's certificate."},
    {0},
};
