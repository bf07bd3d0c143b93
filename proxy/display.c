#include "proxy/display.h"

#include "proxy/template.h"

#include <stdlib.h>
#include <string.h>

enum { DIGITS_MAX = 38 };

static const Shape label_shape = SHAPE(DisplayLabel,
                                       {TEXT_FIELD("field", DisplayLabel, field), .required = true, .min = 1,
                                        .max = 256, .help = "An input, such as amount or lines.accountId."},
                                       {TEXT_FIELD("label", DisplayLabel, label), .required = true, .min = 1,
                                        .max = 100, .help = "What people call it."});

static const Shape total_shape = SHAPE(
    DisplayTotal,
    {TEXT_FIELD("label", DisplayTotal, label), .required = true, .min = 1, .max = 100,
     .help = "Such as Debits."},
    {TEXT_FIELD("sum", DisplayTotal, sum), .required = true, .min = 1, .max = 256,
     .help = "The input to add up, such as lines.amount."},
    {JSON_FIELD("where", DisplayTotal, where), .help = "An object: only rows with these values count."});

const Shape display_shape = SHAPE(
    Display,
    {TEXT_FIELD("sentence", Display, sentence), .min = 1, .max = 1000,
     .help = "A template that says what a call does."},
    {OBJECTS_FIELD("labels", Display, labels, &label_shape), .max = 200,
     .help = "These fields come first, in this order. All others are shown too."},
    {OBJECTS_FIELD("totals", Display, totals, &total_shape), .max = 16, .help = "Sums over lists of rows."});

static Result check_field(Arena *arena, const Schema *schema, const char *field) {
    for (Bytes rest = bytes_of(field), step; schema && bytes_split(&rest, '.', &step);) {
        for (int depth = 0; depth < JSON_DEPTH_MAX && schema_items(schema); depth++)
            schema = schema_items(schema);
        const Schema *property = schema_property(schema, text_from(arena, step));
        if (!property && !schema_is_open(schema))
            return fail(REASON_INVALID_REQUEST, "\"%s\" is not a property of the input", field);
        schema = property;
    }
    return ok();
}

static Result check_total(Arena *arena, const Schema *input, const DisplayTotal *total) {
    TRY(check_field(arena, input, total->sum));
    if (total->where && json_type(total->where) != JSON_OBJECT)
        return fail(REASON_INVALID_REQUEST, "where must be an object, such as {\"side\": \"debit\"}");
    const char *dot = strrchr(total->sum, '.');
    int row_size = dot ? (int)(dot + 1 - total->sum) : 0;
    for (size_t i = 0; total->where && i < total->where->count; i++)
        TRY(check_field(arena, input,
                        text_format(arena, "%.*s%s", row_size, total->sum, total->where->items[i].key.data)));
    return ok();
}

Result display_check(Arena *arena, const Display *display, const Schema *input, TextPairs vars) {
    if (display->sentence)
        TRY(in_context(
            template_check(arena, display->sentence, &(TemplateScope){.input = input, .vars = vars}),
            "sentence"));
    for (size_t i = 0; i < display->labels.count; i++)
        TRY(in_context(check_field(arena, input, display->labels.items[i].field), "labels"));
    for (size_t i = 0; i < display->totals.count; i++)
        TRY(in_context(check_total(arena, input, &display->totals.items[i]), "totals"));
    return ok();
}

/* units / 10^decimals */
typedef struct {
    __extension__ __int128 units;
    int64_t decimals;
} Amount;

static bool amount_widen(Amount *amount, int64_t decimals) {
    for (; amount->decimals < decimals; amount->decimals++)
        if (__builtin_mul_overflow(amount->units, 10, &amount->units))
            return false;
    return true;
}

static bool amount_read(const Json *value, Amount *amount) {
    const char *at = json_type(value) == JSON_NUMBER ? value->text.data : json_text(value);
    if (!at)
        return false;
    int sign = *at == '-' ? -1 : 1;
    size_t digits = 0;
    bool in_fraction = false;
    for (at += sign < 0; *at && *at != 'e' && *at != 'E'; at++) {
        if (*at == '.' && !in_fraction) {
            in_fraction = true;
            continue;
        }
        if (*at < '0' || *at > '9' || ++digits > DIGITS_MAX)
            return false;
        amount->units = amount->units * 10 + (int64_t)(sign * (*at - '0'));
        amount->decimals += in_fraction;
    }
    int64_t exponent = 0;
    if (*at &&
        (!text_to_int(at + 1 + (at[1] == '+'), &exponent) || exponent > DIGITS_MAX || exponent < -DIGITS_MAX))
        return false;
    amount->decimals -= exponent;
    return digits > 0 && amount_widen(amount, 0);
}

static bool row_counts(const Json *row, const Json *where) {
    for (size_t i = 0; i < json_count(where); i++)
        if (!json_same(json_get_bytes(row, where->items[i].key), where->items[i].value))
            return false;
    return true;
}

static bool add_terms(Amount *sum, const Json *value, Bytes path, const Json *where) {
    if (json_type(value) <= JSON_NULL)
        return true;
    if (value->type == JSON_ARRAY) {
        for (size_t i = 0; i < value->count; i++)
            if (!add_terms(sum, json_at(value, i), path, where))
                return false;
        return true;
    }
    Bytes step;
    if (path.size > 0 && bytes_split(&path, '.', &step))
        return (path.size == 0 && !row_counts(value, where)) ||
               add_terms(sum, json_get_bytes(value, step), path, where);
    Amount term = {0};
    return amount_read(value, &term) && amount_widen(sum, term.decimals) &&
           amount_widen(&term, sum->decimals) && !__builtin_add_overflow(sum->units, term.units, &sum->units);
}

const char *display_total(Arena *arena, const DisplayTotal *total, const Json *input) {
    Amount sum = {0};
    if (!add_terms(&sum, input, bytes_of(total->sum), total->where))
        return NULL;
    char text[2 * DIGITS_MAX + 8] = "", *start = text + sizeof text - 1;
    bool negative = sum.units < 0;
    for (int64_t place = 0; sum.units != 0 || place <= sum.decimals; place++, sum.units /= 10) {
        if (place > 0 && place == sum.decimals)
            *--start = '.';
        *--start = (char)('0' + abs((int)(sum.units % 10)));
    }
    return text_format(arena, "%s%s", negative ? "-" : "", start);
}
