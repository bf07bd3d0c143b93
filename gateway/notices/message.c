#include "gateway/notices/message.h"

#include "lib/base/clock.h"

#include <string.h>

#define GIVE_UP_AFTER_MS (3 * DAY_MS)
#define RETRY_MOST_MS (4 * HOUR_MS)
#define REST_MOST_MS MINUTE_MS
#define SLACK_PACE_MS SECOND_MS
enum { KEY_LEAST = 24, KEY_USUAL = 32, KEY_MOST = 64, SLACK_TEXT_MAX = 2900 };

char *webhook_secret_generate(Arena *arena) {
    char key[KEY_USUAL];
    random_fill(key, sizeof key);
    return text_format(arena, WEBHOOK_SECRET_PREFIX "%s", base64_encode(arena, (Bytes){key, sizeof key}));
}

Result webhook_secret_key(Arena *arena, Bytes secret, Bytes *key) {
    if (!bytes_starts_with(secret, WEBHOOK_SECRET_PREFIX) ||
        !base64_decode(arena, bytes_slice(secret, strlen(WEBHOOK_SECRET_PREFIX), secret.size), key) ||
        key->size < KEY_LEAST || key->size > KEY_MOST)
        return fail(REASON_INVALID_REQUEST,
                    "secret: write whsec_ and then 24 to 64 bytes in base64, or leave it out");
    return ok();
}

char *webhook_signature(Arena *arena, Bytes key, const char *id, int64_t seconds, Bytes body) {
    AUTO_BUFFER Buffer message = buffer_new(BUFFER_ROOMY);
    buffer_printf(&message, "%s.%lld.", id, (long long)seconds);
    buffer_append(&message, body);
    Hash digest = hmac_sha256(key, buffer_bytes(&message));
    return text_format(arena, "v1,%s", base64_encode(arena, hash_bytes(&digest)));
}

/* These three are all that Slack lets be escaped, and enough to disarm mentions and links. */
static const char *slack_escape(Arena *arena, const char *text) {
    AUTO_BUFFER Buffer escaped = buffer_new(BUFFER_ROOMY);
    for (; *text; text++) {
        if (strchr("&<>", *text))
            buffer_append_text(&escaped, *text == '&' ? "&amp;" : *text == '<' ? "&lt;" : "&gt;");
        else
            buffer_append_byte(&escaped, *text);
    }
    return text_from(arena, buffer_bytes(&escaped));
}

static void add_section(Json *blocks, const char *type, const char *text) {
    Json *block = json_append_object(blocks);
    json_set_text(block, "type", "section");
    Json *content = json_set_object(block, "text");
    json_set_text(content, "type", type);
    Bytes part = bytes_slice(bytes_of(text), 0, SLACK_TEXT_MAX);
    json_set_bytes(content, "text", bytes_slice(part, 0, utf8_whole_prefix(part)));
}

Bytes notice_body(Arena *arena, const Sending *sending, const char *base_url) {
    const Notice *notice = &sending->notice;
    const char *url = notice->link ? text_format(arena, "%s%s", base_url, notice->link) : NULL;
    Json *body = json_new_object(arena);
    if (sending->webhook.kind == WEBHOOK_SLACK) {
        const char *line =
            slack_escape(arena, text_format(arena, "%s: %s", sending->webhook.org, notice->summary));
        const char *link = url ? text_format(arena, "<%s|Open in capgate>", slack_escape(arena, url)) : NULL;
        json_set_text(body, "text", link ? text_format(arena, "%s %s", line, link) : line);
        Json *blocks = json_set_array(body, "blocks");
        add_section(blocks, "plain_text", line);
        if (link)
            add_section(blocks, "mrkdwn", link);
        return json_compact(arena, body);
    }
    Json *data = json_clone(arena, notice->data);
    json_set_text(data, "org", sending->webhook.org);
    json_set_text(data, "url", url);
    json_set_text(body, "type", notice->type);
    json_set_time(body, "timestamp", sending->created_at);
    json_set(body, "data", data);
    return json_compact(arena, body);
}

static int64_t doubled(int64_t first_ms, int64_t times, int64_t most_ms) {
    int64_t wait_ms = first_ms << (times < 24 ? times : 24);
    return wait_ms < most_ms ? wait_ms : most_ms;
}

SendingOutcome notice_outcome(Arena *arena, const Sending *sending, int status, const char *retry_after,
                              const char *failure) {
    bool slack = sending->webhook.kind == WEBHOOK_SLACK;
    if (status >= 200 && status < 300)
        return (SendingOutcome){.rest_ms = slack ? SLACK_PACE_MS : 0};
    SendingOutcome outcome = {
        .error = status ? text_format(arena, "it answered %d", status) : failure,
        .retry_ms = doubled(SECOND_MS, 2 * sending->attempts, RETRY_MOST_MS),
        .rest_ms = doubled(SECOND_MS, sending->webhook.failures, REST_MOST_MS),
        .disable = status == 410 || (slack && (status == 403 || status == 404)),
    };
    int64_t seconds = 0;
    if (retry_after && text_to_int(retry_after, &seconds) && seconds > outcome.rest_ms / SECOND_MS)
        outcome.rest_ms = seconds < HOUR_MS / SECOND_MS ? seconds * SECOND_MS : HOUR_MS;
    if (sending->now - sending->created_at > GIVE_UP_AFTER_MS || (slack && status == 400))
        outcome.retry_ms = 0;
    return outcome;
}
