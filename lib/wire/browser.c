#include "lib/wire/browser.h"

#include <string.h>

static const Field terms_fields[] = {
    {TEXT_FIELD("id", SessionTerms, id), .required = true, .min = 1},
    {BOOL_FIELD("opens", SessionTerms, opens)},
    {BOOL_FIELD("closes", SessionTerms, closes)},
    {HASH_FIELD("release", SessionTerms, release)},
    {BASE64_FIELD("sealedSecret", SessionTerms, sealed_secret)},
    {TEXTS_FIELD("secretOrigins", SessionTerms, secret_origins)},
    {0},
};
const Shape session_terms_shape = {.size = sizeof(SessionTerms), .fields = terms_fields};

static const char *const attached_kind_names[] = {"screenshot", "download", "heldRequest", "trace", NULL};

static const Field attached_fields[] = {
    {ENUM_FIELD("kind", Attached, kind, attached_kind_names), .required = true},
    {TEXT_FIELD("label", Attached, label), .required = true, .max = 256},
    {HASH_FIELD("contentHash", Attached, content_hash), .required = true},
    {INT_FIELD("size", Attached, size), .required = true, .max = BROWSER_FILE_MAX},
    {0},
};
const Shape attached_shape = {.size = sizeof(Attached), .fields = attached_fields};

static const Field held_fields[] = {
    {TEXT_FIELD("id", HeldRequest, id), .required = true},
    {TEXT_FIELD("method", HeldRequest, method), .required = true, .max = 64},
    {TEXT_FIELD("url", HeldRequest, url), .required = true},
    {TEXT_MAP_FIELD("headers", HeldRequest, headers)},
    {BYTES_FIELD("body", HeldRequest, body)},
    {BASE64_FIELD("bodyBase64", HeldRequest, body_base64)},
    {0},
};
const Shape held_request_shape = {.size = sizeof(HeldRequest), .fields = held_fields};

const char *browser_placeholder_name(Arena *arena, const char *text) {
    static const char opening[] = "{{secret:", closing[] = "}}";
    if (!text || !text_starts_with(text, opening) || !text_ends_with(text, closing))
        return NULL;
    const char *name = text + strlen(opening);
    return text_from(arena, (Bytes){name, strlen(name) - strlen(closing)});
}

Texts browser_programs(Arena *arena, TextPairs env) {
    static const char *const usual[] = {
        "/usr/lib/chromium/chromium", "/usr/lib64/chromium-browser/chromium-browser",
        "/usr/lib/chromium-browser/chromium-browser", "/opt/google/chrome/chrome", NULL};
    Texts named = {0};
    for (size_t i = 0; i < env.count; i++)
        if (text_equal(env.items[i].key, "CHROMIUM_PATH"))
            PUSH(arena, &named, env.items[i].value);
    return named.count ? named : texts_of(usual);
}
