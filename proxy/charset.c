#include "proxy/charset.h"

#include "net/http.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#define PARAMETER "charset="
#define ENCODING "encoding"
#define LABEL_MAX 40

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

/* The value of an XML declaration's `encoding`, and in `whole` the attribute with its name and quotes. */
static Bytes xml_encoding(Bytes text, Bytes *whole) {
    const char *end = bytes_starts_with(text, "<?xml ") ? memchr(text.data, '>', text.size) : NULL;
    const char *name = end ? memmem(text.data, (size_t)(end - text.data), ENCODING, strlen(ENCODING)) : NULL;
    if (!name)
        return (Bytes){0};
    const char *opening = name;
    while (opening < end && *opening != '"' && *opening != '\'')
        opening++;
    const char *closing = opening < end ? memchr(opening + 1, *opening, (size_t)(end - opening)) : NULL;
    if (!closing)
        return (Bytes){0};
    *whole = (Bytes){name, (size_t)(closing + 1 - name)};
    return (Bytes){opening + 1, (size_t)(closing - opening - 1)};
}

static const char *plain_name(Arena *arena, Bytes label) {
    if (label.size == 0 || label.size > LABEL_MAX)
        return NULL;
    const char *name = text_from(arena, label);
    name = text_lower(arena, text_before(arena, name + (*name == '"'), "\""));
    /* To iconv, a slash starts options. */
    return name_is_plain(name, LABEL_MAX, "-_.:") && !texts_contain(TEXTS("utf-8", "utf8"), name) ? name
                                                                                                  : NULL;
}

const char *charset_declared(Arena *arena, const char *content_type, Bytes body) {
    if (!content_type || !is_text(arena, content_type) || bytes_starts_with(body, "\xef\xbb\xbf"))
        return NULL;
    if (body.size >= 4 && memcmp(body.data, "\xff\xfe\0\0", 4) == 0)
        return "utf-32";
    if (bytes_starts_with(body, "\xff\xfe") || bytes_starts_with(body, "\xfe\xff"))
        return "utf-16";
    Bytes label = label_of(content_type), attribute;
    if (label.size > 0)
        return plain_name(arena, label);
    /* A declaration that can be read as ASCII is not in UTF-16, though .NET's often say so. */
    const char *name = plain_name(arena, xml_encoding(body, &attribute));
    return name && !text_starts_with(name, "utf-") ? name : NULL;
}

/* An XML declaration that still named the old charset would have the text decoded twice. */
static void blank_xml_encoding(Buffer *text) {
    Bytes attribute;
    if (xml_encoding(buffer_bytes(text), &attribute).data)
        memset(text->data + (attribute.data - text->data), ' ', attribute.size);
}

/* On the web these labels stand for larger charsets (WHATWG Encoding). iconv takes them strictly, and its
   Shift_JIS has a yen sign where JSON needs the backslash. */
static const char *as_on_the_web(const char *label) {
    const struct {
        const char *charset;
        Texts labels;
    } wider[] = {
        {"cp1252", TEXTS("iso-8859-1", "iso8859-1", "iso_8859-1", "latin1", "x-cp1252")},
        {"cp1254", TEXTS("iso-8859-9", "iso8859-9", "iso_8859-9", "latin5")},
        {"cp874", TEXTS("tis-620", "iso-8859-11", "windows-874")},
        {"iso-8859-8", TEXTS("iso-8859-8-i")},
        {"cp932", TEXTS("shift_jis", "shift-jis", "sjis", "x-sjis", "ms_kanji")},
        {"euc-jp-ms", TEXTS("euc-jp", "x-euc-jp")},
        {"gb18030", TEXTS("gb2312", "gb_2312-80", "gbk", "x-gbk")},
        {"cp949", TEXTS("euc-kr", "ks_c_5601-1987", "ksc5601", "windows-949")},
    };
    for (size_t i = 0; i < COUNT(wider); i++)
        if (texts_contain(wider[i].labels, label))
            return wider[i].charset;
    return NULL;
}

static bool convert(const char *charset, Bytes bytes, Buffer *out) {
    iconv_t converter = iconv_open("UTF-8", charset);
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

bool charset_convert(const char *charset, Bytes bytes, Buffer *out) {
    const char *wider = as_on_the_web(charset);
    if (wider && convert(wider, bytes, out))
        return true;
    if (out->overflowed)
        return false;
    /* iconv's Windows charsets lack a few bytes that the labelled ones have. */
    buffer_clear(out);
    return convert(charset, bytes, out);
}

const char *charset_relabel(Arena *arena, const char *content_type) {
    Bytes label = label_of(content_type);
    if (!label.data)
        return text_format(arena, "%s; " PARAMETER "utf-8", content_type);
    return text_format(arena, "%.*sutf-8%s", (int)(label.data - content_type), content_type,
                       label.data + label.size);
}
