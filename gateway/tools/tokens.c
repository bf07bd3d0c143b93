/* OAuth2 tokens, shared by all gateways. Whoever wins a token's lease renews it in a task of its own, which
 * goes on when the call that started it has timed out or been cancelled. */
#include "gateway/tools/connections.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/store/hints.h"

#include <string.h>

#define LEASE_MS (30 * SECOND_MS)
#define LOOK_AGAIN_MS 500
#define SAVE_TRIES 600 /* a second apart */

/* One token serves all of a connection's tools, since they share a refresh token that may rotate. */
Hash connection_token_id(Arena *arena, const char *org, const StoredSecret *secret) {
    return hash_of(secret_binding(arena, org, secret));
}

static Hash token_id(const ToolWork *work) {
    if (work->vendor.secret.terms)
        return connection_token_id(work->arena, work->org, &work->secret);
    const Tool *tool = work->call.tool;
    Bytes secret = secret_binding(work->arena, work->org, &work->secret);
    const char *basis =
        text_format(work->arena, "%s\n%s\n%s\n%s", secret.data, tool_auth_names[tool->auth.type],
                    url_text(work->arena, &tool->token_url), tool->auth.scope ? tool->auth.scope : "");
    for (size_t i = 0; i < tool->auth.token_params.count; i++) {
        TextPair field = tool->auth.token_params.items[i];
        basis = text_format(work->arena, "%s\n%s", basis,
                            url_query_add(work->arena, NULL, field.key, bytes_of(field.value)));
    }
    return hash_of(bytes_of(basis));
}

/* What is sealed is the access token, then a newline and the refresh token if there is one. */
Result token_open(ToolService *service, Arena *arena, const char *org, const StoredOauthToken *stored,
                  OauthToken *token) {
    if (!stored->box.data)
        return ok();
    AUTO_ARENA Arena *scratch = arena_new();
    const Secret *plain = NULL;
    TRY(vault_open(service, scratch, (Sealed){stored->key_id, stored->box},
                   token_binding(scratch, org, stored->id), &plain));
    const char *text = secret_reveal(plain).data;
    size_t size = strcspn(text, "\n");
    token->access_token = wiped_later(arena, text_from(arena, (Bytes){text, size}));
    if (text[size])
        token->refresh_token = wiped_later(arena, text_copy(arena, text + size + 1));
    return ok();
}

Result token_save(ToolService *service, Tx *tx, StoredOauthToken stored, const OauthToken *token) {
    Arena *arena = tx_arena(tx);
    const char *text =
        wiped_later(arena, text_format(arena, "%s%s%s", token->access_token, token->refresh_token ? "\n" : "",
                                       token->refresh_token ? token->refresh_token : ""));
    Sealed sealed;
    TRY(vault_seal(service, tx, token_binding(arena, tx_org(tx), stored.id), bytes_of(text), &sealed));
    stored.key_id = sealed.key_id;
    stored.box = sealed.box;
    oauth_token_save(tx, &stored, token->lifetime_ms - oauth_margin_ms(token->lifetime_ms),
                     token->lifetime_ms);
    return ok();
}

typedef struct {
    Arena *arena;
    int users; /* its task, and the call that waits for it */
    ToolService *service;
    const char *org;
    const char *topic;
    StoredOauthToken stored;
    OauthRequest request;
    /* Zeroed unless it is a connected account's token. */
    StoredSecret connection;
    const char *registration_name;
    int64_t registration_version;
    bool answered;
    bool saved;
    Signal progress;
    Result result;
    OauthToken token;
} Renewal;

static void renewal_release(Renewal **renewal) {
    if (--(*renewal)->users == 0)
        arena_free((*renewal)->arena);
}

/* A client whose secret the org set wrongly can be mended without the person, so that is no revocation. */
static bool was_revoked(const Renewal *renewal) {
    OauthRefusal refusal = renewal->token.refusal;
    return renewal->connection.name && (refusal == OAUTH_GRANT_REFUSED ||
                                        (refusal == OAUTH_CLIENT_REFUSED && renewal->registration_name));
}

static Result record_revocation(Tx *tx, const Renewal *renewal) {
    bool latest, client = renewal->token.refusal == OAUTH_CLIENT_REFUSED;
    TRY(oauth_token_is_latest(tx, &renewal->stored, &latest));
    if (latest && client)
        TRY(registration_mark_revoked(tx, renewal->registration_name, renewal->registration_version));
    return latest ? connection_mark_revoked(tx, &renewal->connection,
                                            client ? "invalid_client" : "invalid_grant")
                  : ok();
}

static Result save(const Renewal *renewal) {
    AUTO_TX Tx *tx = tx_begin(renewal->service->gateway->db, renewal->arena, renewal->org);
    hint_on_commit(tx, renewal->topic);
    if (was_revoked(renewal))
        TRY(record_revocation(tx, renewal));
    if (failed(renewal->result))
        oauth_token_give_up(tx, &renewal->stored);
    else
        TRY(token_save(renewal->service, tx, renewal->stored, &renewal->token));
    return tx_commit(tx);
}

/* Another gateway must not spend the same refresh token while the endpoint is still answering. */
static void keep_lease(void *context) {
    Renewal *renewal = context;
    Gateway *gateway = renewal->service->gateway;
    while (!renewal->answered && !signal_wait(gateway->loop, &renewal->progress, LEASE_MS / 3))
        log_failure(oauth_token_keep_lease(gateway->db, renewal->org, &renewal->stored, LEASE_MS),
                    "keeping the lease on an OAuth2 token");
}

/* A rotated refresh token exists nowhere else, so saving it outlasts an outage of the database. */
static void run_renewal(void *context) {
    __attribute__((cleanup(renewal_release))) Renewal *renewal = context;
    Loop *loop = renewal->service->gateway->loop;
    TaskGroup keeping = {0};
    task_group_spawn(loop, &keeping, keep_lease, renewal);
    renewal->result =
        oauth_fetch(renewal->service->client, renewal->arena, &renewal->request, &renewal->token);
    renewal->answered = true;
    signal_wake_all(&renewal->progress);
    task_group_wait(loop, &keeping);
    for (int tries = 1; log_failure(save(renewal), "saving an OAuth2 token"); tries++)
        if (!renewal->token.refresh_token || tries == SAVE_TRIES || !task_sleep(loop, SECOND_MS))
            break;
    renewal->saved = true;
    signal_wake_all(&renewal->progress);
}

static void describe_renewal(const ToolWork *work, const char *refresh_token, Renewal *renewal) {
    Arena *arena = renewal->arena;
    const ConsentTerms *terms = work->vendor.secret.terms;
    if (!terms) {
        VendorSecret secret = work->vendor.secret;
        secret.refresh_token = refresh_token;
        renewal->request = oauth_request(arena, work->call.tool, &secret, work->vendor.scrubber);
        return;
    }
    renewal->request = consent_refresh_request(arena, terms, refresh_token, work->vendor.scrubber);
    renewal->connection = (StoredSecret){.name = text_copy(arena, work->secret.name),
                                         .specialist = text_copy(arena, work->secret.specialist),
                                         .person = text_copy(arena, work->secret.person),
                                         .version = work->secret.version,
                                         .issuer = text_copy(arena, work->secret.issuer)};
    renewal->registration_name = text_copy(arena, terms->registration_name);
    renewal->registration_version = terms->registration_version;
}

/* Under the lease. If *token still works, a slow endpoint gets only half of the call's time. */
static Result renew(ToolWork *work, const StoredOauthToken *stored, const char *topic, OauthToken *token) {
    const VendorContext *vendor = &work->vendor;
    Arena *arena = arena_new();
    __attribute__((cleanup(renewal_release))) Renewal *renewal = NEW(arena, Renewal);
    *renewal = (Renewal){.arena = arena,
                         .users = 2,
                         .service = work->service,
                         .org = text_copy(arena, work->org),
                         .topic = text_copy(arena, topic),
                         .stored = {.id = stored->id, .generation = stored->generation}};
    describe_renewal(work, token->refresh_token, renewal);
    task_spawn(vendor->loop, run_renewal, renewal);
    int64_t give_up = token->access_token ? (monotonic_ms() + vendor->deadline) / 2 : vendor->deadline;
    while (!renewal->saved) {
        int64_t left = give_up - monotonic_ms();
        if (left <= 0)
            return fail_plainly(REASON_TIMEOUT);
        TRY(vendor_pause(vendor, 0));
        signal_wait(vendor->loop, &renewal->progress, left < LOOK_AGAIN_MS ? left : LOOK_AGAIN_MS);
    }
    if (was_revoked(renewal)) {
        token->access_token = NULL;
        return vault_ask_to_connect(work, "was revoked by the vendor");
    }
    TRY(renewal->result);
    token->access_token = wiped_later(work->arena, text_copy(work->arena, renewal->token.access_token));
    if (renewal->token.refresh_token)
        token->refresh_token = wiped_later(work->arena, text_copy(work->arena, renewal->token.refresh_token));
    return ok();
}

/* Such a token is used until the vendor refuses it, whatever was said of its life. */
static Result use_without_renewing(ToolWork *work, const char *refused, const OauthToken *token) {
    if (!token->access_token)
        return fail(REASON_SECRET_UNAVAILABLE,
                    "The account %s was disconnected or connected anew during the call; try again.",
                    work->secret.name);
    if (!text_equal(token->access_token, refused))
        return ok();
    AUTO_TX Tx *tx = tx_begin(work->db, work->arena, work->org);
    TRY(connection_mark_revoked(tx, &work->secret, "invalid_token"));
    TRY(tx_commit(tx));
    return vault_ask_to_connect(work, "has expired, or was revoked by the vendor");
}

/* One look. *token has no access token afterwards if another call is renewing it and the old one is of no
 * use. */
static Result look(ToolWork *work, Hash id, const char *topic, const char *refused, OauthToken *token) {
    StoredOauthToken stored;
    TRY(oauth_token_find(work->db, work->arena, work->org, id, &stored));
    *token = (OauthToken){.refresh_token = work->vendor.secret.refresh_token};
    TRY(token_open(work->service, work->arena, work->org, &stored, token));
    if (work->vendor.secret.terms && !token->refresh_token)
        return use_without_renewing(work, refused, token);
    if (!stored.valid || text_equal(token->access_token, refused))
        token->access_token = NULL;
    if (token->access_token && stored.fresh)
        return ok();
    bool won = false;
    Result result = work->vendor.secret.terms ? connection_load_client(work->service, work->arena, work->org,
                                                                       work->vendor.secret.terms)
                                              : ok();
    if (succeeded(result))
        TRY(oauth_token_lease(work->db, work->org, &work->secret, &stored, LEASE_MS, &won));
    if (won)
        result = renew(work, &stored, topic, token);
    return token->access_token ? ok() : result;
}

Result tool_token(void *context, const char *refused, const char **access_token) {
    ToolWork *work = context;
    Hash id = token_id(work);
    const char *topic = text_format(work->arena, "oauth:%s", hash_hex(id).text);
    AUTO_HINT HintWatch *watch = hint_watch(work->db, topic);
    OauthToken token;
    TRY(look(work, id, topic, refused, &token));
    while (!token.access_token) {
        if (monotonic_ms() >= work->vendor.deadline)
            return fail_plainly(REASON_TIMEOUT);
        bool hinted = hint_wait(watch, LOOK_AGAIN_MS);
        TRY(vendor_pause(&work->vendor, !hinted && loop_stopping(work->vendor.loop) ? LOOK_AGAIN_MS : 0));
        TRY(look(work, id, topic, refused, &token));
    }
    scrubber_add(work->vendor.scrubber, bytes_of(token.refresh_token));
    *access_token = token.access_token;
    return ok();
}
