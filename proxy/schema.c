#include "proxy/schema.h"

#include "lib/base/clock.h"
#include "policy/pattern.h"

#include <ctype.h>
#include <string.h>

typedef enum {
    TYPE_NULL,
    TYPE_BOOLEAN,
    TYPE_NUMBER,
    TYPE_STRING,
    TYPE_ARRAY,
    TYPE_OBJECT,
    TYPE_INTEGER
} SchemaType;

typedef enum { FORMAT_NONE, FORMAT_DATE, FORMAT_DATE_TIME, FORMAT_UUID, FORMAT_EMAIL } SchemaFormat;

typedef LIST(const Schema *) Schemas;

struct Schema {
    /* As written. */
    Json *type, *properties, *additional, *items, *choices, *constant, *fallback;
    Json *minimum, *maximum, *above, *below;
    Json *any_of, *one_of, *all_of, *negated, *annotation;
    Texts required;
    const char *pattern;
    SchemaFormat format;
    int64_t min_length, max_length, min_items, max_items; /* a maximum of -1 is none */

    uint32_t types; /* bits of SchemaType; 0 for any */
    bool closed;
    Texts property_names;
    Schemas property_schemas;
    const Schema *additional_schema, *items_schema, *negated_schema;
    Schemas any_schemas, one_schemas, all_schemas;
    const Pattern *expression;
};

static const char *const schema_type_names[] = {"null",  "boolean", "number",  "string",
                                                "array", "object",  "integer", NULL};
static const char *const schema_format_names[] = {"", "date", "date-time", "uuid", "email", NULL};

static const Field keywords[] = {
    {JSON_FIELD("type", Schema, type)},
    {JSON_FIELD("properties", Schema, properties)},
    {TEXTS_FIELD("required", Schema, required)},
    {JSON_FIELD("additionalProperties", Schema, additional)},
    {JSON_FIELD("items", Schema, items)},
    {INT_FIELD("minItems", Schema, min_items)},
    {INT_FIELD("maxItems", Schema, max_items), .fallback = -1},
    {JSON_FIELD("enum", Schema, choices)},
    {JSON_FIELD("const", Schema, constant)},
    {JSON_FIELD("default", Schema, fallback)},
    {JSON_FIELD("minimum", Schema, minimum)},
    {JSON_FIELD("maximum", Schema, maximum)},
    {JSON_FIELD("exclusiveMinimum", Schema, above)},
    {JSON_FIELD("exclusiveMaximum", Schema, below)},
    {INT_FIELD("minLength", Schema, min_length)},
    {INT_FIELD("maxLength", Schema, max_length), .fallback = -1},
    {TEXT_FIELD("pattern", Schema, pattern)},
    {ENUM_FIELD("format", Schema, format, schema_format_names)},
    {JSON_FIELD("anyOf", Schema, any_of)},
    {JSON_FIELD("oneOf", Schema, one_of)},
    {JSON_FIELD("allOf", Schema, all_of)},
    {JSON_FIELD("not", Schema, negated)},
    {JSON_FIELD("title", Schema, annotation)},
    {JSON_FIELD("description", Schema, annotation)},
    {JSON_FIELD("examples", Schema, annotation)},
    {JSON_FIELD("$schema", Schema, annotation)},
    {JSON_FIELD("$comment", Schema, annotation)},
    {0},
};
static const Shape keyword_shape = {sizeof(Schema), keywords, NULL, false};

typedef struct {
    Arena *arena;
    const char *path;
    SchemaStyle style;
    const Json **culprit;
} Place;

static Result refuse(const Place *place, const Json *value, const char *keyword, const char *why) {
    *place->culprit = value;
    return fail(REASON_INVALID_REQUEST, "%s.%s: %s", place->path, keyword, why);
}

static Result check_keywords(const Place *place, const Json *json) {
    Texts known = {0};
    for (const Field *field = keywords; field->name; field++)
        PUSH(place->arena, &known, field->name);
    for (size_t i = 0; json_type(json) == JSON_OBJECT && i < json->count; i++) {
        const char *name = json->items[i].key.data;
        if (texts_contain(known, name))
            continue;
        const char *near = texts_nearest(known, name);
        return refuse(place, json->items[i].value, name,
                      near ? text_format(place->arena, "unsupported keyword; did you mean \"%s\"?", near)
                           : "unsupported keyword; docs/tools.md lists the subset of JSON Schema");
    }
    return ok();
}

static Result compile_types(const Place *place, Schema *schema) {
    bool listed = json_type(schema->type) == JSON_ARRAY && json_count(schema->type) > 0;
    for (size_t i = 0; schema->type && i < (listed ? json_count(schema->type) : 1); i++) {
        const char *name = json_text(listed ? json_at(schema->type, i) : schema->type);
        int type = name_index(schema_type_names, name);
        if (type < 0)
            return refuse(place, schema->type, "type",
                          "must be object, array, string, number, integer, boolean or null");
        schema->types |= UINT32_C(1) << type;
    }
    return ok();
}

static Result compile_scalars(const Place *place, const Json *json, Schema *schema) {
    static const char *const bounds[] = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"};
    for (size_t i = 0; i < COUNT(bounds); i++)
        if (json_get(json, bounds[i]) && json_type(json_get(json, bounds[i])) != JSON_NUMBER)
            return refuse(place, json_get(json, bounds[i]), bounds[i], "must be a number");
    if (schema->choices && (json_type(schema->choices) != JSON_ARRAY || json_count(schema->choices) == 0))
        return refuse(place, schema->choices, "enum", "must be an array with at least one value");
    if (!schema->pattern)
        return ok();
    Result compiled =
        pattern_compile_for_schema(place->arena, bytes_of(schema->pattern), &schema->expression);
    return failed(compiled) ? refuse(place, json_get(json, "pattern"), "pattern", compiled.message) : ok();
}

static Result compile_part(const Place *place, const char *name, const Json *json, const Schema **schema) {
    if (!json)
        return ok();
    return schema_compile(place->arena, json, text_format(place->arena, "%s.%s", place->path, name),
                          place->style, schema, place->culprit);
}

static Result compile_each(const Place *place, const char *keyword, const Json *list, Schemas *schemas) {
    if (list && (json_type(list) != JSON_ARRAY || json_count(list) == 0))
        return refuse(place, list, keyword, "must be an array with at least one schema");
    for (size_t i = 0; i < json_count(list); i++) {
        const Schema *schema = NULL;
        TRY(compile_part(place, text_format(place->arena, "%s[%zu]", keyword, i), json_at(list, i), &schema));
        PUSH(place->arena, schemas, schema);
    }
    return ok();
}

static Result compile_members(const Place *place, const Json *json, Schema *schema) {
    if (schema->properties && json_type(schema->properties) != JSON_OBJECT)
        return refuse(place, schema->properties, "properties", "must be an object");
    for (size_t i = 0; schema->properties && i < schema->properties->count; i++) {
        JsonMember member = schema->properties->items[i];
        const Schema *property = NULL;
        TRY(compile_part(place, text_format(place->arena, "properties.%s", member.key.data), member.value,
                         &property));
        PUSH(place->arena, &schema->property_names, member.key.data);
        PUSH(place->arena, &schema->property_schemas, property);
    }
    if (json_type(schema->additional) == JSON_BOOL)
        schema->closed = !json_truth(schema->additional);
    else if (schema->additional)
        TRY(compile_part(place, "additionalProperties", schema->additional, &schema->additional_schema));
    else
        schema->closed = schema->properties && place->style == SCHEMA_CLOSED;
    for (size_t i = 0; schema->closed && i < schema->required.count; i++)
        if (!schema_property(schema, schema->required.items[i]))
            return refuse(
                place, json_get(json, "required"), "required",
                text_format(place->arena, "\"%s\" is not among the properties", schema->required.items[i]));
    return compile_part(place, "items", schema->items, &schema->items_schema);
}

Result schema_compile(Arena *arena, const Json *json, const char *path, SchemaStyle style,
                      const Schema **schema, const Json **culprit) {
    Place place = {arena, path, style, culprit}, condition = {arena, path, SCHEMA_OPEN, culprit};
    Schema *made = NEW(arena, Schema);
    TRY(check_keywords(&place, json));
    TRY(shape_decode_at(arena, &keyword_shape, json, path, made, culprit));
    TRY(compile_types(&place, made));
    TRY(compile_scalars(&place, json, made));
    TRY(compile_members(&place, json, made));
    TRY(compile_each(&condition, "anyOf", made->any_of, &made->any_schemas));
    TRY(compile_each(&condition, "oneOf", made->one_of, &made->one_schemas));
    TRY(compile_each(&condition, "allOf", made->all_of, &made->all_schemas));
    TRY(compile_part(&condition, "not", made->negated, &made->negated_schema));
    *schema = made;
    Result result =
        made->fallback ? schema_check(made, made->fallback, text_format(arena, "%s.default", path)) : ok();
    if (failed(result))
        *culprit = made->fallback;
    return result;
}

const Schema *schema_property(const Schema *schema, const char *name) {
    for (size_t i = 0; i < schema->property_names.count; i++)
        if (text_equal(schema->property_names.items[i], name))
            return schema->property_schemas.items[i];
    return NULL;
}

const Schema *schema_items(const Schema *schema) {
    return schema->items_schema;
}

bool schema_is_open(const Schema *schema) {
    return !schema->closed && (!schema->types || schema->types >> TYPE_OBJECT & 1);
}

bool schema_always_has(const Schema *schema, const char *name) {
    const Schema *property = schema_property(schema, name);
    return texts_contain(schema->required, name) || (property && property->fallback);
}

/* `complete` is `given` until something in it changes. */
static void set_part(Arena *arena, const Json *given, Json **complete, size_t index, Json *part) {
    if (*complete == given)
        *complete = json_clone_top(arena, given);
    (*complete)->items[index].value = part;
}

Json *schema_complete(Arena *arena, const Schema *schema, const Json *value, size_t arena_max) {
    int64_t integer;
    if (schema->types >> TYPE_INTEGER & 1 && json_to_int(value, &integer))
        return strpbrk(value->text.data, ".eE-") ? json_new_int(arena, integer) : (Json *)value;
    Json *complete = (Json *)value;
    for (size_t i = 0; i < json_count(value) && arena_size(arena) <= arena_max; i++) {
        JsonMember member = value->items[i];
        const Schema *inner = !member.key.data ? schema->items_schema
                              : strlen(member.key.data) == member.key.size
                                  ? schema_property(schema, member.key.data)
                                  : NULL;
        Json *part = inner ? schema_complete(arena, inner, member.value, arena_max) : member.value;
        if (part != member.value)
            set_part(arena, value, &complete, i, part);
    }
    for (size_t i = 0; value->type == JSON_OBJECT && i < schema->property_names.count; i++) {
        const char *name = schema->property_names.items[i];
        const Schema *property = schema->property_schemas.items[i];
        if (!property->fallback || json_get(value, name))
            continue;
        complete = complete == value ? json_clone_top(arena, value) : complete;
        json_set(complete, name, schema_complete(arena, property, property->fallback, arena_max));
    }
    return complete;
}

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
