/* The numbers of json.h: exact decimal comparison, and doubles written as ECMAScript writes them. */
#include "lib/wire/json_number.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPONENT_MAX INT64_C(100000000000000000)

/* sign × 0.DIGITS × 10^point, where the digits run from `next` to `end`, skipping a '.'. */
typedef struct {
    int sign;
    const char *next;
    const char *end;
    int64_t point;
} Decimal;

static Decimal decimal_of(const Json *number) {
    const char *text = number->text.data;
    bool negative = *text == '-';
    text += negative;
    Decimal decimal = {negative ? -1 : 1, text, text + strcspn(text, "eE"),
                       (int64_t)strspn(text, "0123456789")};
    int64_t exponent = *decimal.end ? strtoll(decimal.end + 1, NULL, 10) : 0;
    if (exponent > EXPONENT_MAX || exponent < -EXPONENT_MAX)
        exponent = exponent > 0 ? EXPONENT_MAX : -EXPONENT_MAX;
    decimal.point += exponent;
    for (; decimal.next < decimal.end && (*decimal.next == '0' || *decimal.next == '.'); decimal.next++)
        decimal.point -= *decimal.next == '0';
    while (decimal.end > decimal.next && (decimal.end[-1] == '0' || decimal.end[-1] == '.'))
        decimal.end--;
    return decimal.next == decimal.end ? (Decimal){0, text, text, 0} : decimal;
}

static int take_digit(Decimal *decimal) {
    if (decimal->next < decimal->end && *decimal->next == '.')
        decimal->next++;
    return decimal->next < decimal->end ? *decimal->next++ - '0' : 0;
}

int json_compare_numbers(const Json *left, const Json *right) {
    Decimal first = decimal_of(left), second = decimal_of(right);
    if (first.sign != second.sign)
        return first.sign > second.sign ? 1 : -1;
    if (first.point != second.point)
        return first.point > second.point ? first.sign : -first.sign;
    while (first.next < first.end || second.next < second.end) {
        int difference = take_digit(&first) - take_digit(&second);
        if (difference != 0)
            return difference > 0 ? first.sign : -first.sign;
    }
    return 0;
}

bool json_to_int(const Json *number, int64_t *integer) {
    if (json_type(number) != JSON_NUMBER)
        return false;
    Decimal decimal = decimal_of(number);
    int64_t value = 0;
    for (int64_t i = 0; i < decimal.point; i++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, decimal.sign * take_digit(&decimal), &value))
            return false;
    if (decimal.next < decimal.end)
        return false;
    *integer = value;
    return true;
}

static int64_t digit_count(Decimal decimal) {
    size_t size = (size_t)(decimal.end - decimal.next);
    return (int64_t)size - (memchr(decimal.next, '.', size) != NULL);
}

bool json_is_integer(const Json *value) {
    if (json_type(value) != JSON_NUMBER)
        return false;
    Decimal decimal = decimal_of(value);
    return digit_count(decimal) <= decimal.point;
}

bool json_is_divisor(const Json *number) {
    Decimal decimal = decimal_of(number);
    return decimal.sign > 0 && digit_count(decimal) <= JSON_DIVISOR_DIGITS_MAX;
}

bool json_is_multiple(const Json *number, const Json *divisor) {
    Decimal whole = decimal_of(number), part = decimal_of(divisor);
    /* Each is its digits, which do not end in 0, times a power of ten. */
    int64_t zeros = (whole.point - digit_count(whole)) - (part.point - digit_count(part));
    __extension__ __int128 modulus = 0, remainder = 0;
    while (part.next < part.end)
        modulus = modulus * 10 + take_digit(&part);
    if (whole.sign == 0 || zeros < 0 || modulus == 0)
        return whole.sign == 0;
    while (whole.next < whole.end)
        remainder = (remainder * 10 + take_digit(&whole)) % modulus;
    /* Zeros bring only twos and fives, and the modulus has fewer of those than it has bits. */
    for (int64_t i = 0; remainder != 0 && i < zeros && modulus >> i != 0; i++)
        remainder = remainder * 10 % modulus;
    return remainder == 0;
}

void json_write_exact(Buffer *out, const Json *number) {
    Decimal decimal = decimal_of(number);
    buffer_append_text(out, decimal.sign < 0 ? "-0." : "0.");
    do
        buffer_append_byte(out, (char)('0' + take_digit(&decimal)));
    while (decimal.next < decimal.end);
    buffer_printf(out, "e%lld", (long long)decimal.point);
}

int64_t json_int_or(const Json *number, int64_t fallback) {
    int64_t integer;
    return json_to_int(number, &integer) ? integer : fallback;
}

double json_double(const Json *number) {
    return json_type(number) == JSON_NUMBER ? strtod(number->text.data, NULL) : 0;
}

/* The fewest digits that read back as `number`, which is positive; returns the place of the point. */
static int shortest_digits(double number, char digits[32]) {
    char text[48];
    for (int count = number < DBL_MIN ? 1 : DBL_DIG;; count++) {
        snprintf(text, sizeof text, "%.*e", (count - 1) % DBL_DECIMAL_DIG, number);
        if (strtod(text, NULL) == number)
            break;
        /* Just above a power of two, the nearest decimal can miss while the next one up hits. */
        char *last = strchr(text, 'e') - 1;
        *last = (char)(*last + (*last < '9'));
        if (strtod(text, NULL) == number)
            break;
    }
    size_t count = 0;
    const char *at = text;
    for (; *at != 'e'; at++)
        if (*at != '.')
            digits[count++] = *at;
    while (count > 1 && digits[count - 1] == '0')
        count--;
    digits[count] = '\0';
    return (int)strtol(at + 1, NULL, 10) + 1;
}

static const char *double_text(Arena *arena, double number) {
    static const char zeros[] = "000000000000000000000";
    if (number == 0)
        return "0";
    char digits[32];
    const char *sign = number < 0 ? "-" : "";
    int point = shortest_digits(fabs(number), digits), count = (int)strlen(digits);
    if (point > 21 || point <= -6)
        return text_format(arena, "%s%c%s%se%+d", sign, digits[0], count > 1 ? "." : "", digits + 1,
                           point - 1);
    if (point <= 0)
        return text_format(arena, "%s0.%.*s%s", sign, -point, zeros, digits);
    if (point >= count)
        return text_format(arena, "%s%s%.*s", sign, digits, point - count, zeros);
    return text_format(arena, "%s%.*s.%s", sign, point, digits, digits + point);
}

Json *json_new_double(Arena *arena, double number) {
    Json *value = json_new_null(arena);
    if (isfinite(number))
        *value = (Json){JSON_NUMBER, .text = bytes_of(double_text(arena, number))};
    return value;
}

bool json_fits_double(Arena *arena, const Json *number) {
    return json_same(number, json_new_double(arena, json_double(number)));
}
