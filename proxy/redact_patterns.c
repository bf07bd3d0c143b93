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

/* As in logo@2x.png. None of these is a top-level domain. */
static bool is_file_extension(Bytes label) {
    static const char *const extensions[] = {"png", "jpg", "jpeg", "gif",  "svg", "webp",   "avif",
                                             "js",  "mjs", "css",  "json", "tgz", "service"};
    for (size_t i = 0; i < COUNT(extensions); i++)
        if (bytes_is_any_case(label, extensions[i]))
            return true;
    return false;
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
            isalpha(byte_at(text, label + 1)) &&
            (labels > 1 || !is_file_extension(bytes_slice(text, label, at - label))))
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

/* Whether a card network issues numbers of this length with these first digits. */
static bool is_issued(const char *digits, size_t count) {
    static const struct {
        char first[5], last[5];
        size_t shortest, longest;
    } ranges[] = {
        {"2200", "2205", 16, 19},                                                     /* Mir, Borica */
        {"2221", "2720", 16, 16},                                                     /* Mastercard */
        {"3400", "3499", 15, 15},                                                     /* American Express */
        {"3700", "3799", 15, 15}, {"3000", "3399", 14, 19},                           /* Diners Club, JCB */
        {"3500", "3699", 14, 19}, {"3800", "3999", 14, 19}, {"4000", "4999", 13, 13}, /* Visa */
        {"4000", "4999", 16, 19}, {"5100", "5599", 16, 16},                           /* Mastercard */
        {"5000", "5099", 13, 19}, /* Maestro, Discover, UnionPay and others */
        {"5600", "6999", 13, 19},
    };
    for (size_t i = 0; i < COUNT(ranges); i++)
        if (memcmp(digits, ranges[i].first, 4) >= 0 && memcmp(digits, ranges[i].last, 4) <= 0 &&
            count >= ranges[i].shortest && count <= ranges[i].longest)
            return true;
    return false;
}

/* Cards are written whole, in groups that start with four digits, as 8 and 8, or as 6 and 13. */
static bool is_card_layout(size_t first_group, size_t last_group, size_t count) {
    return first_group == count || first_group == 4 || (first_group == 8 && last_group == 8 && count == 16) ||
           (first_group == 6 && last_group == 13);
}

/* 13 to 19 digits of a card network's range, whole or in groups, with a right check digit. */
static size_t find_card(Bytes text, size_t start) {
    if (byte_at(text, start) < '2' || byte_at(text, start) > '6')
        return 0;
    if (start > 1 && text.data[start - 1] == '.' && isdigit(byte_at(text, start - 2)))
        return 0;
    char digits[19];
    size_t count = 0, group = 0, first_group = 0, found = 0;
    for (size_t at = start; count < sizeof digits && isdigit(byte_at(text, at));) {
        digits[count++] = text.data[at++];
        if (++group == count)
            first_group = group;
        int next = byte_at(text, at);
        if (count >= 13 && !isalnum(next) && is_card_layout(first_group, group, count) &&
            is_issued(digits, count) && passes_luhn(digits, count))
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

/* Canada's has a check digit, which tells it from most part and telephone numbers. */
static size_t find_social_insurance_number(Bytes text, size_t start) {
    size_t size = find_form(text, start, "999-999-999");
    char digits[9];
    for (size_t i = 0; size && i < sizeof digits; i++)
        digits[i] = text.data[start + i + i / 3];
    return size && passes_luhn(digits, sizeof digits) ? size : 0;
}

static size_t find_national_id(Bytes text, size_t start) {
    static const char *const forms[] = {
        "999-99-9999",    "999 99 9999",   /* United States */
        "AA999999A",      "AA 99 99 99 A", /* United Kingdom */
        "999.999.999-99",                  /* Brazil */
    };
    if (start > 1 && text.data[start - 1] == '-' && isdigit(byte_at(text, start - 2)))
        return 0;
    size_t size = find_social_insurance_number(text, start);
    for (size_t i = 0; i < COUNT(forms) && !size; i++)
        size = find_form(text, start, forms[i]);
    return size;
}

static size_t find_uuid(Bytes text, size_t start) {
    enum { SIZE = 36 };
    if (byte_at(text, start + 8) != '-' || isalnum(byte_at(text, start + SIZE)))
        return 0;
    for (size_t i = 0; i < SIZE; i++) {
        int byte = byte_at(text, start + i);
        if (i == 8 || i == 13 || i == 18 || i == 23 ? byte != '-' : !isxdigit(byte))
            return 0;
    }
    return SIZE;
}

/* In JSON and in Python's repr, the \n, \t or \xa0 before a word ends in a letter or a digit. */
static bool starts_word(Bytes text, size_t at) {
    if (at == 0 || !isalnum(byte_at(text, at - 1)))
        return true;
    if (at >= 2 && text.data[at - 2] == '\\')
        return strchr("fnrt", text.data[at - 1]) != NULL;
    return (at >= 4 && text.data[at - 4] == '\\' && text.data[at - 3] == 'x') ||
           (at >= 6 && text.data[at - 6] == '\\' && text.data[at - 5] == 'u');
}

static Finder *const finders[] = {
    [PATTERN_EMAIL] = find_email, [PATTERN_CARD] = find_card, [PATTERN_NATIONAL_ID] = find_national_id};

size_t redact_into(uint32_t patterns, Bytes text, Buffer *out) {
    if (text.size > 0 && !memchr(text.data, '@', text.size))
        patterns &= ~(UINT32_C(1) << PATTERN_EMAIL);
    size_t copied = 0, matches = 0;
    for (size_t at = 0; patterns && at < text.size; at++) {
        if (!starts_word(text, at))
            continue;
        /* Runs of a UUID's digits can pass for a card. */
        size_t uuid = find_uuid(text, at);
        if (uuid && !(patterns >> PATTERN_EMAIL & 1 && find_email(text, at))) {
            at += uuid - 1;
            continue;
        }
        for (size_t i = 0; i < COUNT(finders); i++) {
            size_t size = patterns >> i & 1 ? finders[i](text, at) : 0;
            if (size == 0)
                continue;
            buffer_append(out, bytes_slice(text, copied, at - copied));
            buffer_printf(out, "[redacted:%s]", redact_pattern_names[i]);
            matches++;
            copied = at + size;
            at = copied - 1;
            break;
        }
    }
    if (matches > 0)
        buffer_append(out, bytes_slice(text, copied, text.size));
    return matches;
}

Bytes redact_text(Arena *arena, uint32_t patterns, Bytes text) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    return redact_into(patterns, text, &out) ? buffer_take(&out, arena) : text;
}
