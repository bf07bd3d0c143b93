#include "proxy/auth.h"

#include "lib/net/sigv4.h"
#include "proxy/template.h"

#include <sodium.h>
#include <string.h>
#include <strings.h>

static const Field client_fields[] = {
    {TEXT_FIELD("clientId", VendorSecret, id), .required = true},
    {TEXT_FIELD("clientSecret", VendorSecret, value), .required = true},
    {0},
};
static const Field refresh_fields[] = {
    {TEXT_FIELD("clientId", VendorSecret, id), .required = true},
    {TEXT_FIELD("clientSecret", VendorSecret, value)},
    {TEXT_FIELD("refreshToken", VendorSecret, refresh_token), .required = true},
    {0},
};
static const Field aws_fields[] = {
    {TEXT_FIELD("accessKeyId", VendorSecret, id), .required = true},
    {TEXT_FIELD("secretAccessKey", VendorSecret, value), .required = true},
    {TEXT_FIELD("sessionToken", VendorSecret, session_token)},
    {0},
};
static const Field basic_fields[] = {
    {TEXT_FIELD("username", VendorSecret, id), .required = true},
    {TEXT_FIELD("password", VendorSecret, value), .required = true},
    {0},
};

static const struct {
    const Field *fields;
    const char *description;
} forms[AUTH_SIGV4 + 1] = {
    [AUTH_BASIC] = {basic_fields, "USER:PASSWORD, or JSON with username and password"},
    [AUTH_OAUTH2_CLIENT] = {client_fields, "ID:SECRET, or JSON with clientId and clientSecret"},
    [AUTH_OAUTH2_REFRESH] = {refresh_fields, "JSON with clientId, clientSecret and refreshToken"},
    [AUTH_SIGV4] = {aws_fields,
                    "ID:KEY, or JSON with accessKeyId, secretAccessKey and optionally sessionToken"},
};

static bool split(Arena *arena, ToolAuthType type, char *text, VendorSecret *secret) {
    if (*bytes_trim(bytes_of(text)).data == '{')
        return succeeded(shape_parse(arena, &(Shape){sizeof *secret, forms[type].fields, NULL, false},
                                     bytes_of(text), secret));
    char *colon = strchr(text, ':');
    if (!colon || type == AUTH_OAUTH2_REFRESH)
        return false;
    secret->id = text_from(arena, (Bytes){text, (size_t)(colon - text)});
    secret->value = text_copy(arena, colon + 1);
    return true;
}

Result vendor_secret_parse(Arena *arena, const Tool *tool, Bytes stored, Scrubber *scrubber,
                           VendorSecret *secret) {
    const ToolAuth *auth = &tool->auth;
    char *text = (char *)wiped_later(arena, text_from(arena, stored));
    *secret = (VendorSecret){.id = auth->username, .value = text};
    if (forms[auth->type].fields && !auth->username && !split(arena, auth->type, text, secret))
        return fail(REASON_SECRET_UNAVAILABLE, "The secret %s must be %s; an operator must set it again.",
                    auth->secret, forms[auth->type].description);
    /* Some vendors take the key as the user, with no password or a token one. */
    bool key_as_user =
        auth->type == AUTH_BASIC && bytes_of(secret->id).size >= 16 && bytes_of(secret->value).size < 16;
    bool no_password = auth->type == AUTH_BASIC && bytes_of(secret->value).size < 2;
    const char *parts[] = {no_password ? NULL : secret->value, secret->refresh_token, secret->session_token,
                           key_as_user || no_password ? secret->id : NULL};
    for (size_t i = 0; i < COUNT(parts); i++)
        if (parts[i] && parts[i] != auth->username)
            scrubber_add(scrubber, bytes_trim(bytes_of(wiped_later(arena, parts[i]))));
    return ok();
}

static const char *blank_name(uint32_t character) {
    static const struct {
        uint32_t first, last;
        const char *name;
    } blanks[] = {
        {' ', ' ', "a space"},
        {'\t', '\t', "a tab"},
        {'\n', '\r', "a line break"},
        {0xa0, 0xa0, "a no-break space"},
        {0x2000, 0x200a, "a space"},
        {0x3000, 0x3000, "a space"},
        {0x200b, 0x200f, "an invisible character"},
        {0x2028, 0x202f, "an invisible character"},
        {0x2060, 0x2069, "an invisible character"},
        {0xfeff, 0xfeff, "a byte-order mark"},
    };
    for (size_t i = 0; i < COUNT(blanks); i++)
        if (character >= blanks[i].first && character <= blanks[i].last)
            return blanks[i].name;
    return NULL;
}

static Result check_ends(const char *what, Bytes text) {
    uint32_t first = 0, last = 0;
    size_t start = text.size ? text.size - 1 : 0;
    while (start > 0 && (text.data[start] & 0xc0) == 0x80)
        start--;
    const char *before = text.size && utf8_decode(text, &first) ? blank_name(first) : NULL;
    const char *after =
        text.size && utf8_decode(bytes_slice(text, start, 4), &last) ? blank_name(last) : NULL;
    if (!before && !after)
        return ok();
    return fail(REASON_INVALID_REQUEST, "%s %s with %s, which would be sent as part of it; remove that.",
                what, before ? "starts" : "ends", before ? before : after);
}

Result secret_check_pasted(Bytes value) {
    return bytes_starts_with(bytes_trim(value), "{") ? ok() : check_ends("The value", value);
}

Result vendor_secret_check(const Tool *tool, Bytes value) {
    AUTO_ARENA Arena *arena = arena_new();
    const ToolAuth *auth = &tool->auth;
    bool in_header = auth->type == AUTH_BEARER || auth->type == AUTH_HEADER;
    if (auth->type == AUTH_OAUTH2_CODE)
        return fail(REASON_INVALID_REQUEST,
                    "The tool %s takes no pasted value; run `capgate secret connect %s`.", tool->name,
                    auth->secret);
    VendorSecret secret;
    if (failed(vendor_secret_parse(arena, tool, value, scrubber_new(arena), &secret)) ||
        (in_header && !http_header_value_valid(value)))
        return fail(REASON_INVALID_REQUEST, "For the tool %s, the value must be %s.", tool->name,
                    forms[auth->type].description ? forms[auth->type].description : "one line of text");
    const char *prefix = auth->type == AUTH_BEARER ? "Bearer " : in_header ? auth->prefix : NULL;
    if (prefix && text_ends_with(prefix, " ") && strncasecmp(secret.value, prefix, strlen(prefix)) == 0)
        return fail(REASON_INVALID_REQUEST,
                    "The value starts with \"%s\", which the tool %s adds itself; remove that.", prefix,
                    tool->name);
    /* A person's password may end in a space, and JSON is how to say so. */
    bool exact = auth->type == AUTH_BASIC && bytes_starts_with(bytes_trim(value), "{");
    for (const Field *field = forms[auth->type].fields; field && field->name && !auth->username && !exact;
         field++) {
        const char *const *part = (const void *)((const char *)&secret + field->offset);
        TRY(check_ends(text_format(arena, "The value's %s", field->name), bytes_of(*part)));
    }
    return ok();
}

const char *auth_basic(Arena *arena, const char *user, const char *password, Scrubber *scrubber) {
    Bytes pair = bytes_of(wiped_later(arena, text_format(arena, "%s:%s", user, password)));
    scrubber_add(scrubber, pair);
    return wiped_later(arena, text_format(arena, "Basic %s", wiped_later(arena, base64_encode(arena, pair))));
}

/* The list is copied, since the call it came from may be sent again. */
static Result set_header(Arena *arena, Call *call, const char *name, const char *prefix, const char *value) {
    value = wiped_later(arena, text_format(arena, "%s%s", prefix ? prefix : "", value));
    if (!http_header_value_valid(bytes_of(value)))
        return fail(
            REASON_SECRET_UNAVAILABLE,
            "The secret %s holds a line break, so it cannot go in a header; an operator must set it again.",
            call->tool->auth.secret);
    HttpHeaders headers = {0};
    for (size_t i = 0; i < call->headers.count; i++)
        if (strcasecmp(call->headers.items[i].name, name) != 0)
            PUSH(arena, &headers, call->headers.items[i]);
    PUSH(arena, &headers, (HttpHeader){name, value});
    call->headers = headers;
    return ok();
}

/* A redirect may have brought the parameter along. */
static void set_parameter(Arena *arena, Call *call, const char *name, const char *value) {
    const char *others = url_query_without(arena, call->url.query, name);
    call->url.query = wiped_later(arena, url_query_add(arena, others, name, bytes_of(value)));
}

static Bytes hmac(Arena *arena, ToolDigest digest, Bytes key, Bytes message) {
    if (digest == DIGEST_SHA256) {
        Hash mac = hmac_sha256(key, message);
        return bytes_copy(arena, hash_bytes(&mac));
    }
    unsigned char *mac = arena_alloc(arena, crypto_auth_hmacsha512_BYTES, 1);
    crypto_auth_hmacsha512_state state;
    crypto_auth_hmacsha512_init(&state, (const unsigned char *)key.data, key.size);
    crypto_auth_hmacsha512_update(&state, (const unsigned char *)message.data, message.size);
    crypto_auth_hmacsha512_final(&state, mac);
    return (Bytes){(const char *)mac, crypto_auth_hmacsha512_BYTES};
}

static Hash body_hash(const Call *call) {
    return call->parts.count ? call->file_hash : hash_of(call->body);
}

static Result sign_with_hmac(Arena *arena, const VendorSecret *secret, int64_t now, Scrubber *scrubber,
                             Call *call) {
    const ToolAuth *auth = &call->tool->auth;
    const char *timestamp = text_format(arena, "%lld", (long long)(now / 1000));
    Bytes body = call->body.data ? call->body : BYTES(""), message;
    Json *parts = json_new_object(arena);
    json_set_text(parts, "method", call->method);
    json_set_text(parts, "host", call->url.authority);
    json_set_text(parts, "path", call->url.path);
    json_set_text(parts, "query", call->url.query ? call->url.query : "");
    json_set_text(parts, "target", url_text(arena, &call->url) + strlen(call->url.origin));
    json_set_bytes(parts, "body", body);
    json_set_text(parts, "bodySha256", hash_hex(body_hash(call)).text);
    json_set_text(parts, "timestamp", timestamp);
    TRY(template_fill(arena, auth->message ? auth->message : "{call.body}", TEMPLATE_TEXT,
                      &(TemplateValues){.call = parts, .vars = call->tool->vars}, &message));
    Bytes mac = hmac(arena, auth->digest, bytes_of(secret->value), message);
    const char *signature =
        auth->encoding == ENCODING_HEX ? hex_encode(arena, mac) : base64_encode(arena, mac);
    scrubber_add(scrubber, bytes_of(signature));
    if (auth->timestamp_header)
        TRY(set_header(arena, call, auth->timestamp_header, NULL, timestamp));
    return set_header(arena, call, auth->name, auth->prefix, signature);
}

static Result sign_for_aws(Arena *arena, const VendorSecret *secret, int64_t now, Scrubber *scrubber,
                           Call *call) {
    const ToolAuth *auth = &call->tool->auth;
    Sigv4Signer signer = {secret->id, secret->value, secret->session_token, auth->region, auth->service};
    Sigv4Request request = {call->method, call->url, call->headers, body_hash(call)};
    HttpHeaders added = sigv4_headers(arena, &signer, &request, now);
    scrubber_add(scrubber, bytes_of(strrchr(http_header(added, "Authorization"), '=') + 1));
    for (size_t i = 0; i < added.count; i++)
        TRY(set_header(arena, call, added.items[i].name, NULL, added.items[i].value));
    return ok();
}

Result auth_apply(Arena *arena, const VendorSecret *secret, int64_t now, Scrubber *scrubber, Call *call) {
    const ToolAuth *auth = &call->tool->auth;
    switch (auth->type) {
    case AUTH_NONE:
        break;
    case AUTH_BEARER:
        return set_header(arena, call, "Authorization", "Bearer ", secret->value);
    case AUTH_HEADER:
        return set_header(arena, call, auth->name, auth->prefix, secret->value);
    case AUTH_BASIC:
        return set_header(arena, call, "Authorization", NULL,
                          auth_basic(arena, secret->id, secret->value, scrubber));
    case AUTH_QUERY:
        set_parameter(arena, call, auth->name, secret->value);
        break;
    case AUTH_OAUTH2_CLIENT:
    case AUTH_OAUTH2_REFRESH:
    case AUTH_OAUTH2_CODE:
        return set_header(arena, call, "Authorization", "Bearer ", secret->access_token);
    case AUTH_HMAC:
        return sign_with_hmac(arena, secret, now, scrubber, call);
    case AUTH_SIGV4:
        return sign_for_aws(arena, secret, now, scrubber, call);
    }
    return ok();
}
