#include "base/clock.h"
#include "base/log.h"
#include "gateway/tools/tools.h"
#include "store/hints.h"

#include <string.h>

#define LEASE_MS (2 * (int64_t)OAUTH_TIMEOUT_MS)
#define LOOK_AGAIN_MS 500
#define SAVE_TRIES 10

static Hash token_id(const ToolWork *work) {
    const Tool *tool = work->call.tool;
    Bytes secret = secret_binding(work->arena, work->org, &work->secret);
    return hash_of(bytes_of(
        text_format(work->arena, "%s\n%s\n%s\n%s", secret.data, tool_auth_names[tool->auth.type],
                    url_text(work->arena, &tool->token_url), tool->auth.scope ? tool->auth.scope : "")));
}

/* What is sealed is the access token, then a newline and the refresh token if there is one. */
static Result open_token(ToolWork *work, const StoredOauthToken *stored, OauthToken *token) {
    *token = (OauthToken){.refresh_token = work->courier.secret.refresh_token};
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

static Result save(ToolWork *work, StoredOauthToken stored, const OauthToken *token, const char *topic) {
    AUTO_TX Tx *tx = tx_begin(work->db, work->arena, work->org);
    hint_on_commit(tx, topic);
    if (!token) {
        oauth_token_give_up(tx, &stored);
        return tx_commit(tx);
    }
    const char *text = wiped_later(
        work->arena, text_format(work->arena, "%s%s%s", token->access_token, token->refresh_token ? "\n" : "",
                                 token->refresh_token ? token->refresh_token : ""));
    Sealed sealed;
    TRY(vault_seal(work->service, tx, token_binding(work->arena, work->org, stored.id), bytes_of(text),
                   &sealed));
    stored.key_id = sealed.key_id;
    stored.box = sealed.box;
    oauth_token_save(tx, &stored, token->lifetime_ms - oauth_margin_ms(token->lifetime_ms),
                     token->lifetime_ms);
    return tx_commit(tx);
}

/* Under the lease. A rotated refresh token exists nowhere else, so saving it is worth some patience. */
static Result renew(ToolWork *work, const StoredOauthToken *stored, const char *topic, OauthToken *token) {
    VendorSecret secret = work->courier.secret;
    secret.refresh_token = token->refresh_token;
    OauthToken fetched;
    Result result = oauth_fetch(work->service->client, work->arena, work->call.tool, &secret,
                                work->courier.scrubber, &fetched);
    if (succeeded(result))
        *token = fetched;
    for (int tries = 1;
         log_failure(save(work, *stored, succeeded(result) ? token : NULL, topic), "saving an OAuth2 token");
         tries++)
        if (failed(result) || tries == SAVE_TRIES || !task_sleep(work->courier.loop, SECOND_MS))
            break;
    return result;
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
        if (monotonic_ms() >= work->courier.deadline)
            return fail_plainly(REASON_TIMEOUT);
        bool hinted = hint_wait(watch, LOOK_AGAIN_MS);
        TRY(courier_pause(&work->courier, !hinted && loop_stopping(work->courier.loop) ? LOOK_AGAIN_MS : 0));
        TRY(look(work, id, topic, refused, &token));
    }
    scrubber_add(work->courier.scrubber, bytes_of(token.refresh_token));
    *access_token = token.access_token;
    return ok();
}
