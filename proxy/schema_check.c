#include "proxy/schema_private.h"

#include "lib/base/clock.h"

#include <ctype.h>
#include <string.h>

/* A check runs on the event loop, so its work may grow only as fast as the value does. */
enum { STEPS_FOR_ANY_VALUE = 2000000, STEPS_PER_BYTE = 2, STEPS_PER_VISIT = 4 };

typedef struct {
    Arena *arena;
    int64_t steps_left;
    int trials; /* how many anyOf, oneOf and `not` lie around the value. Nobody reads why a trial failed */
} Checker;

/* The way to a value, which is spelled out only for a message. */
typedef struct Trail {
    const struct Trail *parent;
    const char *name; /* NULL for an element */
    size_t index;
} Trail;

static const char *spell(Arena *arena, const Trail *trail) {
    if (!trail->parent)
        return trail->name;
    return trail->name ? text_format(arena, "%s.%.80s", spell(arena, trail->parent), trail->name)
                       : text_format(arena, "%s[%zu]", spell(arena, trail->parent), trail->index);
}

#define REFUSE(format, ...) \
    (checker->trials \
         ? (Result){.reason = REASON_INVALID_REQUEST} \
         : fail(REASON_INVALID_REQUEST, "%s: " format, spell(checker->arena, trail), ##__VA_ARGS__))

/* Not invalid_request, which `not` would turn into a pass. */
static Result too_costly(Checker *checker, const Trail *trail) {
    return fail(REASON_TOO_LARGE, "%s: too costly to check against its schema; send less",
                spell(checker->arena, trail));
}

static Result check(Checker *checker, const Schema *schema, const Json *value, const Trail *trail);

static const char *types_text(Arena *arena, const Schema *schema) {
    Texts wanted = {0};
    for (size_t i = 0; schema_type_names[i]; i++)
        if (schema->types >> i & 1)
            PUSH(arena, &wanted, schema_type_names[i]);
    return texts_join(arena, wanted, " or ");
}

static Result check_type(Checker *checker, const Schema *schema, const Json *value, const Trail *trail) {
    int64_t integer;
    if (!schema->types || schema->types >> (value->type - JSON_NULL) & 1 ||
        (schema->types >> TYPE_INTEGER & 1 && json_to_int(value, &integer)))
        return ok();
    return REFUSE("must be of type %s, but is %s", types_text(checker->arena, schema),
                  json_type_name(value->type));
}

static Result check_choices(Checker *checker, const Schema *schema, const Json *value, const Trail *trail) {
    if (schema->constant && !json_same(schema->constant, value))
        return REFUSE("must be %s", json_compact(checker->arena, schema->constant).data);
    for (size_t i = 0; i < json_count(schema->choices); i++)
        if (json_same(json_at(schema->choices, i), value))
            return ok();
    return schema->choices ? REFUSE("must be one of %s", json_compact(checker->arena, schema->choices).data)
                           : ok();
}

static Result check_number(Checker *checker, const Schema *schema, const Json *value, const Trail *trail) {
    if (schema->minimum && json_compare_numbers(value, schema->minimum) < 0)
        return REFUSE("must be at least %s", schema->minimum->text.data);
    if (schema->maximum && json_compare_numbers(value, schema->maximum) > 0)
        return REFUSE("must be at most %s", schema->maximum->text.data);
    if (schema->above && json_compare_numbers(value, schema->above) <= 0)
        return REFUSE("must be more than %s", schema->above->text.data);
    if (schema->below && json_compare_numbers(value, schema->below) >= 0)
        return REFUSE("must be less than %s", schema->below->text.data);
    return ok();
}

static bool has_format(Arena *arena, SchemaFormat format, const char *text) {
    int64_t time;
    if (format == FORMAT_DATE_TIME)
        return succeeded(time_parse(text, &time));
    if (format == FORMAT_DATE)
        return strlen(text) == 10 && succeeded(time_parse(text_format(arena, "%sT00:00:00Z", text), &time));
    if (format == FORMAT_EMAIL) {
        const char *sign = strchr(text, '@');
        return sign && sign > text && sign[1] && sign == strrchr(text, '@') && !strpbrk(text, " \t\r\n,<>");
    }
    size_t at = 0;
    while (at == 8 || at == 13 || at == 18 || at == 23 ? text[at] == '-' : isxdigit((unsigned char)text[at]))
        at++;
    return at == 36 && !text[at];
}

static Result check_string(Checker *checker, const Schema *schema, const Json *value, const Trail *trail) {
    int64_t length = (int64_t)utf8_length(value->text);
    if (length < schema->min_length)
        return REFUSE("must have at least %lld characters", (long long)schema->min_length);
    if (schema->max_length >= 0 && length > schema->max_length)
        return REFUSE("must have at most %lld characters", (long long)schema->max_length);
    if (schema->format &&
        (!json_text(value) || !has_format(checker->arena, schema->format, json_text(value))))
        return REFUSE("must be a valid %s", schema_format_names[schema->format]);
    Truth found = schema->expression ? pattern_search(schema->expression, value->text, &checker->steps_left)
                                     : TRUTH_YES;
    if (found == TRUTH_NO)
        return REFUSE("must match %s", schema->pattern);
    return found == TRUTH_YES ? ok() : too_costly(checker, trail);
}

static Result check_array(Checker *checker, const Schema *schema, const Json *value, const Trail *trail) {
    if ((int64_t)value->count < schema->min_items)
        return REFUSE("must have at least %lld elements", (long long)schema->min_items);
    if (schema->max_items >= 0 && (int64_t)value->count > schema->max_items)
        return REFUSE("must have at most %lld elements", (long long)schema->max_items);
    for (size_t i = 0; schema->items_schema && i < value->count; i++)
        TRY(check(checker, schema->items_schema, json_at(value, i), &(Trail){trail, NULL, i}));
    return ok();
}

static Result refuse_unknown(Checker *checker, const Schema *schema, const Trail *trail) {
    const char *near = checker->trials ? NULL : texts_nearest(schema->property_names, trail->name);
    if (near)
        return REFUSE("unknown field; did you mean \"%s\"?", near);
    return REFUSE("unknown field; the fields are: %s",
                  schema->property_names.count ? texts_join(checker->arena, schema->property_names, ", ")
                                               : "none");
}

static Result check_object(Checker *checker, const Schema *schema, const Json *value, const Trail *parent) {
    for (size_t i = 0; i < value->count; i++) {
        Bytes key = value->items[i].key;
        const Trail *trail = &(Trail){parent, key.data, 0};
        const Schema *member = strlen(key.data) == key.size ? schema_property(schema, key.data) : NULL;
        if (!member && schema->closed)
            return refuse_unknown(checker, schema, trail);
        if (member || schema->additional_schema)
            TRY(check(checker, member ? member : schema->additional_schema, value->items[i].value, trail));
    }
    for (size_t i = 0; i < schema->required.count; i++) {
        const Trail *trail = &(Trail){parent, schema->required.items[i], 0};
        if (!json_get(value, trail->name))
            return REFUSE("missing field");
    }
    return ok();
}

static Result count_fits(Checker *checker, const Schema *const *schemas, size_t count, const Json *value,
                         const Trail *trail, size_t *fits) {
    *fits = 0;
    for (size_t i = 0; i < count; i++) {
        checker->trials++;
        Result result = check(checker, schemas[i], value, trail);
        checker->trials--;
        if (result.reason == REASON_TOO_LARGE)
            return result;
        *fits += succeeded(result);
    }
    return ok();
}

static Result check_combinations(Checker *checker, const Schema *schema, const Json *value,
                                 const Trail *trail) {
    for (size_t i = 0; i < schema->all_schemas.count; i++)
        TRY(check(checker, schema->all_schemas.items[i], value, trail));
    size_t fits;
    TRY(count_fits(checker, schema->any_schemas.items, schema->any_schemas.count, value, trail, &fits));
    if (schema->any_of && fits == 0)
        return REFUSE("must fit one of %s", json_compact(checker->arena, schema->any_of).data);
    TRY(count_fits(checker, schema->one_schemas.items, schema->one_schemas.count, value, trail, &fits));
    if (schema->one_of && fits != 1)
        return REFUSE("must fit exactly one of %s", json_compact(checker->arena, schema->one_of).data);
    TRY(count_fits(checker, &schema->negated_schema, schema->negated ? 1 : 0, value, trail, &fits));
    return fits ? REFUSE("must not fit %s", json_compact(checker->arena, schema->negated).data) : ok();
}

/* Without the value's parts, or a pattern, which are charged as they are met. */
static int64_t visit_cost(const Schema *schema, const Json *value) {
    size_t size = value->type == JSON_STRING || value->type == JSON_NUMBER ? value->text.size : 0;
    size_t comparisons = json_count(schema->choices) * (1 + size / 64) / 4;
    if (value->type == JSON_OBJECT)
        comparisons += value->count * (1 + schema->property_names.count + schema->required.count) / 8;
    return (int64_t)(STEPS_PER_VISIT + size / 8 + comparisons);
}

static Result check(Checker *checker, const Schema *schema, const Json *value, const Trail *trail) {
    checker->steps_left -= visit_cost(schema, value);
    if (checker->steps_left < 0)
        return too_costly(checker, trail);
    TRY(check_type(checker, schema, value, trail));
    TRY(check_choices(checker, schema, value, trail));
    if (value->type == JSON_NUMBER)
        TRY(check_number(checker, schema, value, trail));
    if (value->type == JSON_STRING)
        TRY(check_string(checker, schema, value, trail));
    if (value->type == JSON_ARRAY)
        TRY(check_array(checker, schema, value, trail));
    if (value->type == JSON_OBJECT)
        TRY(check_object(checker, schema, value, trail));
    return check_combinations(checker, schema, value, trail);
}

/* About the length of its compact text. */
static int64_t size_of(const Json *value) {
    size_t own = value->type == JSON_STRING || value->type == JSON_NUMBER ? value->text.size : 0;
    int64_t size = (int64_t)own + 2;
    for (size_t i = 0; i < json_count(value); i++)
        size += (int64_t)value->items[i].key.size + size_of(value->items[i].value);
    return size;
}

Result schema_check(const Schema *schema, const Json *value, const char *path) {
    AUTO_ARENA Arena *arena = arena_new();
    Checker checker = {.arena = arena, .steps_left = STEPS_FOR_ANY_VALUE + STEPS_PER_BYTE * size_of(value)};
    return check(&checker, schema, value, &(Trail){NULL, path, 0});
}
