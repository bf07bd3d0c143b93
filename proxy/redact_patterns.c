#include "proxy/redact.h"

#include <ctype.h>
#include <string.h>

/* Each finder gives the length of what starts at `at`, or 0. They are tried only at the start of a word. */
typedef size_t Finder(Bytes text, size_t at);

static int byte_at(Bytes text, size_t at) {
    return at < text.size ? (unsigned char)text.data[at] : 0;
}

static bool in_mailbox(int byte) {
    return isalnum(byte) || byte >= 0x80 || (byte && strchr("._%+-'", byte));
}

/* The length of the domain that starts here: two labels or more, the last starting with two letters. */
static size_t domain_size(Bytes text, size_t start) {
    size_t end = start;
    for (size_t at = start, labels = 0; at - start < 255; at++, labels++) {
        size_t label = at;
        while (at - start < 255 && (isalnum(byte_at(text, at)) || byte_at(text, at) == '-' ||
                                    (labels == 0 && byte_at(text, at) >= 0x80)))
            at++;
        if (labels > 0 && at - label >= 2 && isalpha(byte_at(text, label)) &&
            isalpha(byte_at(text, label + 1)))
            end = at;
        if (at == label || byte_at(text, at) != '.')
            break;
    }
    return end - start;
}

static size_t find_email(Bytes text, size_t start) {
    if (byte_at(text, start) == '\'' || (byte_at(text, start) & 0xc0) == 0x80)
        return 0;
    size_t at = start;
    while (at - start < 64 && in_mailbox(byte_at(text, at)))
        at++;
    size_t domain = at > start && byte_at(text, at) == '@' ? domain_size(text, at + 1) : 0;
    return domain ? at + 1 + domain - start : 0;
}

static bool passes_luhn(const char *digits, size_t count) {
    int sum = 0;
    for (size_t i = 0; i < count; i++) {
        int digit = (digits[count - 1 - i] - '0') * (i % 2 ? 2 : 1);
        sum += digit > 9 ? digit - 9 : digit;
    }
    return sum % 10 == 0;
}

/* 13 to 19 digits of a card network's range, whole or in groups, with a right check digit. */
static size_t find_card(Bytes text, size_t start) {
    if (byte_at(text, start) < '2' || byte_at(text, start) > '6')
        return 0;
    if (start > 1 && text.data[start - 1] == '.' && isdigit(byte_at(text, start - 2)))
        return 0;
    char digits[19];
    size_t count = 0, group = 0, found = 0;
    for (size_t at = start; count < sizeof digits && isdigit(byte_at(text, at));) {
        digits[count++] = text.data[at++];
        group++;
        int next = byte_at(text, at);
        if (count >= 13 && !isalnum(next) && passes_luhn(digits, count))
            found = at - start;
        if ((next == ' ' || next == '-') && group >= 4) {
            at++;
            group = 0;
        }
    }
    return found;
}

/* In a form, 9 is a digit and A a capital letter. */
static size_t find_form(Bytes text, size_t start, const char *form) {
    size_t size = 0;
    for (; form[size]; size++) {
        int byte = byte_at(text, start + size);
        if (form[size] == '9' ? !isdigit(byte) : form[size] == 'A' ? !isupper(byte) : byte != form[size])
            return 0;
    }
    int next = byte_at(text, start + size);
    return isalnum(next) || (next == '-' && isdigit(byte_at(text, start + size + 1))) ? 0 : size;
}

static size_t find_national_id(Bytes text, size_t start) {
    static const char *const forms[] = {
        "999-99-9999",    "999 99 9999",   /* United States */
        "999-999-999",                     /* Canada */
        "AA999999A",      "AA 99 99 99 A", /* United Kingdom */
        "999.999.999-99",                  /* Brazil */
    };
    size_t size = 0;
    for (size_t i = 0; i < COUNT(forms) && !size; i++)
        size = find_form(text, start, forms[i]);
    return size;
}

static Finder *const finders[] = {find_email, find_card, find_national_id};

Bytes redact_text(Arena *arena, uint32_t patterns, Bytes text) {
    if (text.size > 0 && !memchr(text.data, '@', text.size))
        patterns &= ~(UINT32_C(1) << PATTERN_EMAIL);
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    size_t copied = 0;
    for (size_t at = 0; patterns && at < text.size; at++) {
        if (at > 0 && isalnum(byte_at(text, at - 1)))
            continue;
        for (size_t i = 0; i < COUNT(finders); i++) {
            size_t size = patterns >> i & 1 ? finders[i](text, at) : 0;
            if (size == 0)
                continue;
            buffer_append(&out, bytes_slice(text, copied, at - copied));
            buffer_printf(&out, "[redacted:%s]", redact_pattern_names[i]);
            copied = at + size;
            at = copied - 1;
            break;
        }
    }
    if (copied == 0)
        return text;
    buffer_append(&out, bytes_slice(text, copied, text.size));
    return buffer_take(&out, arena);
}
