#include "proxy/charset.h"

#include "lib/net/http.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#define PARAMETER "charset="

static bool is_text(Arena *arena, const char *content_type) {
    const char *type = text_lower(arena, text_before(arena, content_type, "; \t"));
    return text_starts_with(type, "text/") || http_media_type_is_json(type) || text_ends_with(type, "+xml") ||
           texts_contain(TEXTS("application/xml", "application/csv", "application/javascript",
                               "application/x-ndjson", "application/yaml"),
                         type);
}

/* The parameter's value, with its quotes if it has any. */
static Bytes label_of(const char *content_type) {
    for (const char *at = strchr(content_type, ';'); at; at = strchr(at, ';')) {
        at += strspn(at, "; \t");
        if (strncasecmp(at, PARAMETER, strlen(PARAMETER)) == 0)
            return (Bytes){at + strlen(PARAMETER), strcspn(at + strlen(PARAMETER), "; \t")};
    }
    return (Bytes){0};
}

const char *charset_declared(Arena *arena, const char *content_type, Bytes body) {
    if (!content_type || !is_text(arena, content_type))
        return NULL;
    Bytes label = label_of(content_type);
    if (label.size == 0)
        return bytes_starts_with(body, "\xff\xfe") || bytes_starts_with(body, "\xfe\xff") ? "utf-16" : NULL;
    const char *name = text_from(arena, label);
    name = text_lower(arena, text_before(arena, name + (*name == '"'), "\""));
    /* To iconv, a slash starts options. */
    return name_is_plain(name, 40, "-_.:") && !texts_contain(TEXTS("utf-8", "utf8"), name) ? name : NULL;
}

/* An XML declaration that still named the old charset would have the text decoded twice. */
static void blank_xml_encoding(Buffer *text) {
    char *end = bytes_starts_with(buffer_bytes(text), "<?xml") ? strstr(text->data, "?>") : NULL;
    char *name = end ? memmem(text->data, (size_t)(end - text->data), "encoding", strlen("encoding")) : NULL;
    char *opening = name ? strpbrk(name, "\"'") : NULL;
    char *closing = opening ? strchr(opening + 1, *opening) : NULL;
    if (closing && closing < end)
        memset(name, ' ', (size_t)(closing + 1 - name));
}

bool charset_convert(const char *charset, Bytes bytes, Buffer *out) {
    /* iconv's Shift_JIS has a yen sign where JSON needs the backslash. */
    iconv_t converter = iconv_open("UTF-8", text_equal(charset, "shift_jis") ? "cp932" : charset);
    if ((intptr_t)converter == -1)
        return false;
    char *rest = (char *)bytes.data;
    bool valid = true;
    for (bool ended = false; valid && !ended && !out->overflowed;) {
        char piece[16 * KIB], *end = piece;
        size_t room = sizeof piece;
        ended = bytes.size == 0;
        valid =
            iconv(converter, ended ? NULL : &rest, &bytes.size, &end, &room) != SIZE_MAX || errno == E2BIG;
        buffer_append(out, (Bytes){piece, (size_t)(end - piece)});
    }
    iconv_close(converter);
    blank_xml_encoding(out);
    return valid && !out->overflowed;
}

const char *charset_relabel(Arena *arena, const char *content_type) {
    Bytes label = label_of(content_type);
    if (!label.data)
        return text_format(arena, "%s; " PARAMETER "utf-8", content_type);
    return text_format(arena, "%.*sutf-8%s", (int)(label.data - content_type), content_type,
                       label.data + label.size);
}
