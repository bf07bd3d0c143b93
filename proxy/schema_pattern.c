/* PCRE2's options cover most of ECMA-262. This respells the rest: `.`, \s, \S, \v, long names of categories,
 * code points, and what is literal there but not here. */
#include "proxy/schema_private.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define SPACES "\\t-\\r \\u00a0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000\\ufeff"
#define NOT_SPACES \
    "\\u0000-\\u0008\\u000e-\\u001f!-\\u009f\\u00a1-\\u167f\\u1681-\\u1fff\\u200b-\\u2027\\u202a-\\u202e" \
    "\\u2030-\\u205e\\u2060-\\u2fff\\u3001-\\ufefe\\uff00-\U0010ffff"

/* Each long name, and then its short one. */
static const char *const categories[] = {"Letter",
                                         "L",
                                         "Cased_Letter",
                                         "L&",
                                         "Uppercase_Letter",
                                         "Lu",
                                         "Lowercase_Letter",
                                         "Ll",
                                         "Titlecase_Letter",
                                         "Lt",
                                         "Modifier_Letter",
                                         "Lm",
                                         "Other_Letter",
                                         "Lo",
                                         "Mark",
                                         "M",
                                         "Combining_Mark",
                                         "M",
                                         "Nonspacing_Mark",
                                         "Mn",
                                         "Spacing_Mark",
                                         "Mc",
                                         "Enclosing_Mark",
                                         "Me",
                                         "Number",
                                         "N",
                                         "Decimal_Number",
                                         "Nd",
                                         "digit",
                                         "Nd",
                                         "Letter_Number",
                                         "Nl",
                                         "Other_Number",
                                         "No",
                                         "Punctuation",
                                         "P",
                                         "punct",
                                         "P",
                                         "Connector_Punctuation",
                                         "Pc",
                                         "Dash_Punctuation",
                                         "Pd",
                                         "Open_Punctuation",
                                         "Ps",
                                         "Close_Punctuation",
                                         "Pe",
                                         "Initial_Punctuation",
                                         "Pi",
                                         "Final_Punctuation",
                                         "Pf",
                                         "Other_Punctuation",
                                         "Po",
                                         "Symbol",
                                         "S",
                                         "Math_Symbol",
                                         "Sm",
                                         "Currency_Symbol",
                                         "Sc",
                                         "Modifier_Symbol",
                                         "Sk",
                                         "Other_Symbol",
                                         "So",
                                         "Separator",
                                         "Z",
                                         "Space_Separator",
                                         "Zs",
                                         "Line_Separator",
                                         "Zl",
                                         "Paragraph_Separator",
                                         "Zp",
                                         "Other",
                                         "C",
                                         "Control",
                                         "Cc",
                                         "cntrl",
                                         "Cc",
                                         "Format",
                                         "Cf",
                                         "Surrogate",
                                         "Cs",
                                         "Private_Use",
                                         "Co",
                                         "Unassigned",
                                         "Cn",
                                         NULL};

/* These take the text at a backslash, and give how much of it they have written. */
static size_t write_property(Buffer *out, const char *at) {
    size_t size = strspn(at + 3, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_=");
    Bytes name = {at + 3, size};
    if (bytes_starts_with(name, "General_Category=") || bytes_starts_with(name, "gc="))
        name = bytes_slice(name, strcspn(name.data, "=") + 1, size);
    for (size_t i = 0; categories[i]; i += 2)
        if (bytes_is(name, categories[i]))
            name = bytes_of(categories[i + 1]);
    buffer_printf(out, "\\%c{%.*s", at[1], BYTES_FORMAT(name));
    return 3 + size;
}

static size_t read_code_point(const char *at, uint32_t *point) {
    if (at[0] != '\\' || at[1] != 'u')
        return 0;
    bool braced = at[2] == '{';
    char digits[9] = {0};
    size_t count = 0;
    for (at += 2 + braced; count < (braced ? 8 : 4) && isxdigit((unsigned char)at[count]); count++)
        digits[count] = at[count];
    *point = (uint32_t)strtoul(digits, NULL, 16);
    if (braced)
        return count > 0 && at[count] == '}' && *point <= 0x10ffff ? count + 4 : 0;
    return count == 4 ? 6 : 0;
}

static size_t write_code_point(Buffer *out, const char *at) {
    uint32_t point = 0, low = 0;
    size_t size = read_code_point(at, &point);
    if (size == 6 && point >> 10 == 0xd800 >> 10 && read_code_point(at + 6, &low) == 6 &&
        low >> 10 == 0xdc00 >> 10) {
        point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
        size = 12;
    }
    char encoded[4];
    if (size > 0 && point > 0xffff)
        buffer_append(out, (Bytes){encoded, utf8_encode(point, encoded)});
    else if (size > 0)
        buffer_printf(out, "\\u%04x", (unsigned)point);
    return size;
}

static size_t write_escape(Buffer *out, const char *at, bool in_class) {
    size_t size =
        (at[1] == 'p' || at[1] == 'P') && at[2] == '{' ? write_property(out, at) : write_code_point(out, at);
    if (size > 0)
        return size;
    if (at[1] == 's')
        buffer_append_text(out, in_class ? SPACES : "[" SPACES "]");
    else if (at[1] == 'S')
        buffer_append_text(out, in_class ? NOT_SPACES : "[^" SPACES "]");
    else
        buffer_append(out, at[1] == 'v' ? BYTES("\\u000b") : (Bytes){at, 2});
    return 2;
}

static bool is_class_escape(const char *at) {
    return at[0] == '\\' && at[1] && strchr("dDsSwW", at[1]);
}

Bytes schema_pattern_for_pcre(Arena *arena, Bytes source) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    source = bytes_copy(arena, source); /* so that looking ahead stops at a NUL */
    bool in_class = false, after_class_escape = false;
    for (const char *at = source.data, *end = at + source.size; at < end;) {
        bool beside_class_escape = after_class_escape || is_class_escape(at + 1);
        after_class_escape = is_class_escape(at);
        if (*at == '\\' && at + 1 < end) {
            at += write_escape(&out, at, in_class);
            continue;
        }
        /* [\w-.] has no range, [[:a:]] no POSIX class, and a{,2} no count. */
        if (in_class
                ? *at == '[' || *at == ':' || *at == '.' || *at == '=' || (*at == '-' && beside_class_escape)
                : *at == '{' && at[1] == ',')
            buffer_append_byte(&out, '\\');
        buffer_append(&out, *at == '.' && !in_class ? BYTES("[^\\n\\r\\u2028\\u2029]") : (Bytes){at, 1});
        in_class = in_class ? *at != ']' : *at == '[';
        at++;
    }
    return buffer_take(&out, arena);
}
