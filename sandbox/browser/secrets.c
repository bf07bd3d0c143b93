/* Secrets never enter a page, where a script, a selector or a "show password" button could reveal them. A
 * random decoy is typed instead, and replaced as an approved request leaves for the secret's own origin. */
#include "sandbox/browser/browser.h"

#include "lib/base/file.h"

#include <string.h>
#include <unistd.h>

enum { SECRETS_MAX = 64, DECOY_RANDOM_BYTES = 6 };

static Result read_value(Browser *browser, const Secret **value) {
    AUTO_CLOSE int fd = fd_take(&browser->shell->content);
    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    void *bytes = NULL;
    if (size <= 0 || size > BROWSER_SECRET_MAX)
        return fail(REASON_SECRET_UNAVAILABLE, "The step came without its secret.");
    *value = secret_tie(browser->shell->arena, secret_blank((size_t)size, &bytes));
    return pread(fd, bytes, (size_t)size, 0) == size ? ok() : fail_errno("reading a secret");
}

Result secret_take(Browser *browser, const char *origin, const char **decoy) {
    Arena *lasting = browser->shell->arena;
    Texts origins = browser->shell->grant.session->secret_origins;
    if (!origin || !texts_contain(origins, origin))
        return fail(REASON_SECRET_UNAVAILABLE, "That secret is only for %s, and the field belongs to %.200s.",
                    texts_join(browser->arena, origins, ", "), origin ? origin : "no site");
    if (browser->secrets.count == SECRETS_MAX)
        return fail(REASON_QUOTA_EXCEEDED, "A session can type a secret %d times; close it.", SECRETS_MAX);

    /* It has the kinds of character that forms ask for, and none that any encoding changes. */
    TypedSecret secret = {text_copy(lasting, browser->step->text),
                          text_format(lasting, "Zq7_%s", random_hex(lasting, DECOY_RANDOM_BYTES))};
    TRY(read_value(browser, &secret.value));
    secret.origins = texts_copy(lasting, origins);
    scrubber_add(browser->scrubber, secret_reveal(secret.value));
    PUSH(lasting, &browser->secrets, secret);
    *decoy = secret.decoy;
    return ok();
}

static Bytes replace(Arena *arena, Bytes text, const char *part, Bytes by) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    for (const char *at; text.size > 0 && (at = memmem(text.data, text.size, part, strlen(part)));) {
        size_t before = (size_t)(at - text.data);
        buffer_append(&out, bytes_slice(text, 0, before));
        buffer_append(&out, by);
        text = bytes_slice(text, before + strlen(part), text.size);
    }
    buffer_append(&out, text);
    return buffer_take(&out, arena);
}

static Bytes encoded_for(Arena *arena, const char *content_type, Bytes body, Bytes value) {
    if (strcasestr(content_type, "json") || bytes_starts_with(body, "{") || bytes_starts_with(body, "[")) {
        Bytes quoted = json_compact(arena, json_new_bytes(arena, value));
        return bytes_slice(quoted, 1, quoted.size - 2);
    }
    return strcasestr(content_type, "urlencoded") ? bytes_of(percent_encode(arena, value)) : value;
}

Bytes secrets_fill(Browser *browser, const char *origin, const char *content_type, Bytes body) {
    for (size_t i = 0; i < browser->secrets.count; i++) {
        TypedSecret *secret = &browser->secrets.items[i];
        if (!texts_contain(secret->origins, origin) || !bytes_contains(body, bytes_of(secret->decoy)))
            continue;
        secret->sent = true;
        body = replace(browser->arena, body, secret->decoy,
                       encoded_for(browser->arena, content_type, body, secret_reveal(secret->value)));
    }
    return body;
}

bool secrets_allow(const Browser *browser, const char *origin) {
    for (size_t i = 0; i < browser->secrets.count; i++)
        if (browser->secrets.items[i].sent && !texts_contain(browser->secrets.items[i].origins, origin))
            return false;
    return true;
}

Bytes secrets_hide(Browser *browser, Bytes text) {
    text = scrub_text(browser->arena, browser->scrubber, text);
    for (size_t i = 0; i < browser->secrets.count; i++)
        text = replace(browser->arena, text, browser->secrets.items[i].decoy,
                       bytes_of(browser->secrets.items[i].placeholder));
    return text;
}

Json *secrets_to_mask(Browser *browser) {
    Json *values = json_new_array(browser->arena);
    for (size_t i = 0; i < browser->secrets.count; i++)
        if (browser->secrets.items[i].sent)
            json_append(values,
                        json_new_bytes(browser->arena, secret_reveal(browser->secrets.items[i].value)));
    return values;
}
