/* OAuth2 tokens, shared by all gateways. Whoever wins a token's lease renews it in a task of its own, which
 * goes on when the call that started it has timed out or been cancelled. */
#include "gateway/tools/tools.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/store/hints.h"

#include <string.h>

#define LEASE_MS (30 * SECOND_MS)
#define LOOK_AGAIN_MS 500
#define SAVE_TRIES 600 /* a second apart */

static Hash token_id(const ToolWork *work) {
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
static Result open_token(ToolWork *work, const StoredOauthToken *stored, OauthToken *token) {
    *token = (OauthToken){.refresh_token = work->vendor.secret.refresh_token};
    if (!stored->box.data)
        return ok();
    AUTO_ARENA Arena *scratch = arena_new();
    const Secret *plain = NULL;
    TRY(vault_open(work->service, scratch, (Sealed){stored->key_id, stored->box},
                   token_binding(scratch, work->org, stored->id), &plain));
    const char *text = secret_reveal(plain).data;
    size_t size = strcspn(text, "\n");
    token->access_token = wiped_later(work->arena, text_from(work->arena, (Bytes){text, size}));
    if (text[size])
        token->refresh_token = wiped_later(work->arena, text_copy(work->arena, text + size + 1));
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

static Result save(const Renewal *renewal) {
    Arena *arena = renewal->arena;
    StoredOauthToken stored = renewal->stored;
    const OauthToken *token = &renewal->token;
    AUTO_TX Tx *tx = tx_begin(renewal->service->gateway->db, arena, renewal->org);
    hint_on_commit(tx, renewal->topic);
    if (failed(renewal->result)) {
        oauth_token_give_up(tx, &stored);
        return tx_commit(tx);
    }
    const char *text =
        wiped_later(arena, text_format(arena, "%s%s%s", token->access_token, token->refresh_token ? "\n" : "",
                                       token->refresh_token ? token->refresh_token : ""));
    Sealed sealed;
    TRY(vault_seal(renewal->service, tx, token_binding(arena, renewal->org, stored.id), bytes_of(text),
                   &sealed));
    stored.key_id = sealed.key_id;
    stored.box = sealed.box;
    oauth_token_save(tx, &stored, token->lifetime_ms - oauth_margin_ms(token->lifetime_ms),
                     token->lifetime_ms);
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

/* Under the lease. If *token still works, a slow endpoint gets only half of the call's time. */
static Result renew(ToolWork *work, const StoredOauthToken *stored, const char *topic, OauthToken *token) {
    const VendorContext *vendor = &work->vendor;
    VendorSecret secret = vendor->secret;
    secret.refresh_token = token->refresh_token;
    Arena *arena = arena_new();
    __attribute__((cleanup(renewal_release))) Renewal *renewal = NEW(arena, Renewal);
    *renewal = (Renewal){.arena = arena,
                         .users = 2,
                         .service = work->service,
                         .org = text_copy(arena, work->org),
                         .topic = text_copy(arena, topic),
                         .stored = {.id = stored->id, .generation = stored->generation},
                         .request = oauth_request(arena, work->call.tool, &secret, vendor->scrubber)};
    task_spawn(vendor->loop, run_renewal, renewal);
    int64_t give_up = token->access_token ? (monotonic_ms() + vendor->deadline) / 2 : vendor->deadline;
    while (!renewal->saved) {
        int64_t left = give_up - monotonic_ms();
        if (left <= 0)
            return fail_plainly(REASON_TIMEOUT);
        TRY(vendor_pause(vendor, 0));
        signal_wait(vendor->loop, &renewal->progress, left < LOOK_AGAIN_MS ? left : LOOK_AGAIN_MS);
    }
    TRY(renewal->result);
    token->access_token = wiped_later(work->arena, text_copy(work->arena, renewal->token.access_token));
    if (renewal->token.refresh_token)
        token->refresh_token = wiped_later(work->arena, text_copy(work->arena, renewal->token.refresh_token));
    return ok();
}

/* One look. *token has no access token afterwards if another call is renewing it and the old one is of no
 * use. */
static Result look(ToolWork *work, Hash id, const char *topic, const char *refused, OauthToken *token) {
    StoredOauthToken stored;
    TRY(oauth_token_find(work->db, work->arena, work->org, id, &stored));
    TRY(open_token(work, &stored, token));
    if (!stored.valid || text_equal(token->access_token, refused))
        token->access_token = NULL;
    if (token->access_token && stored.fresh)
        return ok();
    bool won;
    TRY(oauth_token_lease(work->db, work->org, &work->secret, &stored, LEASE_MS, &won));
    Result result = won ? renew(work, &stored, topic, token) : ok();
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
