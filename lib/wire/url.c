#include "lib/wire/url.h"

#include "lib/base/buffer.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

static Result refuse(const char *why) {
    return fail(REASON_INVALID_REQUEST, "The URL %s.", why);
}

static Result check_host(const char *host, bool bracketed) {
    struct in6_addr address;
    bool valid = bracketed ? inet_pton(AF_INET6, host, &address) == 1 : name_is_plain(host, 253, ".-_");
    return valid ? ok() : refuse("has no valid host name");
}

static Result parse_authority(Arena *arena, char *authority, Url *url) {
    if (strchr(authority, '@'))
        return refuse("must not hold a user name or password");
    bool bracketed = *authority == '[';
    char *host = authority + bracketed;
    char *rest = host + strcspn(host, bracketed ? "]" : ":");
    if (bracketed && *rest != ']')
        return refuse("has no valid host name");
    if (bracketed)
        *rest++ = '\0';
    int usual_port = url->secure ? 443 : 80;
    int64_t port = usual_port;
    if (*rest && (*rest != ':' || !text_to_int(rest + 1, &port) || port < 1 || port > 65535))
        return refuse("has no valid port");
    *rest = '\0';
    TRY(check_host(host, bracketed));
    url->host = host;
    url->port = (int)port;
    url->authority = bracketed ? text_format(arena, "[%s]", host) : host;
    if (port != usual_port)
        url->authority = text_format(arena, "%s:%d", url->authority, url->port);
    url->origin = text_format(arena, "%s://%s", url->secure ? "https" : "http", url->authority);
    return ok();
}

Result url_parse(Arena *arena, const char *text, Url *url) {
    *url = (Url){.secure = strncasecmp(text, "https://", 8) == 0};
    if (!url->secure && strncasecmp(text, "http://", 7) != 0)
        return refuse("must start with https:// or http://");
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at <= ' ' || *at >= 0x7f || *at == '\\' || *at == '#')
            return refuse("must percent-encode spaces, controls, '\\', '#' and characters outside ASCII");
    const char *authority = text + (url->secure ? 8 : 7);
    const char *path = authority + strcspn(authority, "/?");
    const char *query = path + strcspn(path, "?");
    TRY(parse_authority(arena, text_lower(arena, text_before(arena, authority, "/?")), url));
    url->path = query == path ? "/" : text_from(arena, (Bytes){path, (size_t)(query - path)});
    url->query = *query ? text_copy(arena, query + 1) : NULL;
    return ok();
}

char *url_text(Arena *arena, const Url *url) {
    return text_format(arena, "%s%s%s%s", url->origin, url->path, url->query ? "?" : "",
                       url->query ? url->query : "");
}

/* RFC 3986, section 5.2.4. */
static const char *without_dot_segments(Arena *arena, const char *path) {
    char *clean = arena_alloc(arena, strlen(path) + 2, 1);
    size_t size = 0;
    while (*path) {
        Bytes segment = {path, 1 + strcspn(path + 1, "/")};
        path += segment.size;
        bool parent = bytes_is(segment, "/..");
        while (parent && size > 0 && clean[--size] != '/')
            continue;
        if (parent || bytes_is(segment, "/."))
            segment.size = *path ? 0 : 1;
        memcpy(clean + size, segment.data, segment.size);
        size += segment.size;
    }
    clean[size] = '\0';
    return clean;
}

static const char *absolute(Arena *arena, const Url *base, const char *reference) {
    if (reference[strcspn(reference, ":/?")] == ':')
        return reference;
    if (text_starts_with(reference, "//"))
        return text_format(arena, "%s:%s", base->secure ? "https" : "http", reference);
    if (!*reference)
        return url_text(arena, base);
    size_t kept = (size_t)(strrchr(base->path, '/') + 1 - base->path);
    if (*reference == '/' || *reference == '?')
        kept = *reference == '/' ? 0 : strlen(base->path);
    return text_format(arena, "%s%.*s%s", base->origin, (int)kept, base->path, reference);
}

Result url_resolve(Arena *arena, const Url *base, const char *reference, Url *url) {
    AUTO_BUFFER Buffer escaped = buffer_new(BUFFER_ROOMY);
    for (const unsigned char *at = (const unsigned char *)reference; *at && *at != '#'; at++) {
        if (*at == ' ' || *at > 0x7f)
            buffer_printf(&escaped, "%%%02X", *at);
        else
            buffer_append_byte(&escaped, (char)*at);
    }
    const char *bare = text_from(arena, buffer_bytes(&escaped));
    TRY(url_parse(arena, absolute(arena, base, bare), url));
    url->path = without_dot_segments(arena, url->path);
    return ok();
}

bool url_segment_is_plain(Arena *arena, Bytes segment) {
    Bytes decoded;
    for (int round = 0; round < 2 && percent_decode(arena, segment, &decoded); round++)
        segment = decoded;
    size_t start = 0;
    bool in_name = true;
    for (size_t at = 0; at <= segment.size; at++) {
        int byte = at < segment.size ? segment.data[at] : '/';
        bool separates = byte == '/' || byte == '\\';
        if (!separates && byte != ';' && byte != '\0')
            continue;
        Bytes name = bytes_slice(segment, start, at - start);
        if (in_name && (bytes_is(name, ".") || bytes_is(name, "..")))
            return false;
        in_name = separates;
        start = at + 1;
    }
    return true;
}

char *url_query_add(Arena *arena, const char *query, const char *name, Bytes value) {
    return text_format(arena, "%s%s%s=%s", query ? query : "", query && *query ? "&" : "",
                       percent_encode(arena, bytes_of(name)), percent_encode(arena, value));
}

static Bytes form_decode(Arena *arena, Bytes encoded) {
    char *spaced = text_from(arena, encoded);
    for (char *plus = spaced; (plus = strchr(plus, '+'));)
        *plus = ' ';
    Bytes decoded;
    return percent_decode(arena, bytes_of(spaced), &decoded) ? decoded : bytes_of(spaced);
}

static Bytes name_of(Bytes pair) {
    return (Bytes){pair.data, strcspn(pair.data, "=&")};
}

const char *url_query_without(Arena *arena, const char *query, const char *name) {
    Texts kept = {0};
    Bytes rest = bytes_of(query);
    for (Bytes pair; rest.size > 0 && bytes_split(&rest, '&', &pair);)
        if (!bytes_is(form_decode(arena, name_of(pair)), name))
            PUSH(arena, &kept, text_from(arena, pair));
    return kept.count ? texts_join(arena, kept, "&") : NULL;
}

Bytes url_query_get(Arena *arena, const char *query, const char *name) {
    Bytes rest = bytes_of(query);
    for (Bytes pair; rest.size > 0 && bytes_split(&rest, '&', &pair);)
        if (bytes_is(form_decode(arena, name_of(pair)), name))
            return form_decode(arena, bytes_slice(pair, name_of(pair).size + 1, pair.size));
    return (Bytes){0};
}
