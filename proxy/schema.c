/* Compiling. Subschemas wait in a list, each once, so neither nesting nor references use the stack. */
#include "lib/base/map.h"
#include "lib/wire/json_number.h"
#include "proxy/schema_private.h"

#include <string.h>

enum {
    SUBSCHEMAS_MAX = 100000,
    WEIGHT_FOR_ANY_SCHEMA = 10000,
    DEFAULTS_BYTES_MAX = 16 * MIB,
    PATTERNS_BYTES_MAX = 16 * MIB
};

const char *const schema_type_names[] = {"",      "null",   "boolean", "number", "string",
                                         "array", "object", "integer", NULL};
const char *const schema_format_names[] = {"", "date", "date-time", "uuid", "email", NULL};

#define STANDARD (DRAFT_7 | DRAFT_2020)
#define RECENT (DRAFT_WRITTEN | DRAFT_2020)
#define EVERY (DRAFT_WRITTEN | STANDARD)
#define AT(member) offsetof(Schema, member)

static const SchemaKeyword keywords[] = {
    {"type", HOLDS_TYPES, EVERY},
    {"description", HOLDS_NOTE, EVERY},
    {"properties", HOLDS_SCHEMA_MAP, EVERY, AT(properties)},
    {"required", HOLDS_NAMES, EVERY, AT(required)},
    {"enum", HOLDS_CHOICES, EVERY, AT(choices)},
    {"const", HOLDS_VALUE, EVERY, AT(constant)},
    {"default", HOLDS_VALUE, DRAFT_WRITTEN, AT(fallback)},
    {"$ref", HOLDS_REFERENCE, EVERY},
    {"$dynamicRef", HOLDS_REFERENCE, DRAFT_2020},
    {"$recursiveRef", HOLDS_REFERENCE, DRAFT_2020},
    {"$defs", HOLDS_DEFINITIONS, EVERY},
    {"definitions", HOLDS_DEFINITIONS, EVERY},

    {"additionalProperties", HOLDS_SCHEMA, EVERY, AT(additional)},
    {"patternProperties", HOLDS_SCHEMA_MAP, EVERY, AT(patterned)},
    {"propertyNames", HOLDS_SCHEMA, EVERY, AT(names)},
    {"unevaluatedProperties", HOLDS_SCHEMA, RECENT, AT(other_members)},
    {"minProperties", HOLDS_COUNT, EVERY, AT(member_count.min)},
    {"maxProperties", HOLDS_COUNT, EVERY, AT(member_count.max)},
    {"dependentRequired", HOLDS_DEPENDENCIES, RECENT, AT(dependent), .is_condition = true},
    {"dependentSchemas", HOLDS_DEPENDENCIES, RECENT, AT(dependent), .is_condition = true},
    {"dependencies", HOLDS_DEPENDENCIES, DRAFT_7, AT(dependent)},

    {"items", HOLDS_ITEMS, EVERY, AT(items)},
    {"prefixItems", HOLDS_SCHEMA_LIST, RECENT, AT(prefix)},
    {"additionalItems", HOLDS_SCHEMA, STANDARD, AT(items)},
    {"unevaluatedItems", HOLDS_SCHEMA, RECENT, AT(other_items)},
    {"contains", HOLDS_SCHEMA, EVERY, AT(contains), .is_condition = true},
    {"minContains", HOLDS_COUNT, RECENT, AT(contained.min)},
    {"maxContains", HOLDS_COUNT, RECENT, AT(contained.max)},
    {"minItems", HOLDS_COUNT, EVERY, AT(item_count.min)},
    {"maxItems", HOLDS_COUNT, EVERY, AT(item_count.max)},
    {"uniqueItems", HOLDS_BOOL, EVERY, AT(unique)},

    {"minimum", HOLDS_NUMBER, EVERY, AT(minimum)},
    {"maximum", HOLDS_NUMBER, EVERY, AT(maximum)},
    {"exclusiveMinimum", HOLDS_BOUND, EVERY, AT(above)},
    {"exclusiveMaximum", HOLDS_BOUND, EVERY, AT(below)},
    {"multipleOf", HOLDS_NUMBER, EVERY, AT(divisor)},
    {"minLength", HOLDS_COUNT, EVERY, AT(length.min)},
    {"maxLength", HOLDS_COUNT, EVERY, AT(length.max)},
    {"pattern", HOLDS_PATTERN, EVERY},
    {"format", HOLDS_FORMAT, DRAFT_WRITTEN},

    {"anyOf", HOLDS_SCHEMA_LIST, EVERY, AT(any), .is_condition = true},
    {"oneOf", HOLDS_SCHEMA_LIST, EVERY, AT(one), .is_condition = true},
    {"allOf", HOLDS_SCHEMA_LIST, EVERY, AT(all), .is_condition = true},
    {"not", HOLDS_SCHEMA, EVERY, AT(negated), .is_condition = true},
    {"if", HOLDS_SCHEMA, EVERY, AT(condition), .is_condition = true},
    {"then", HOLDS_SCHEMA, EVERY, AT(then), .is_condition = true},
    {"else", HOLDS_SCHEMA, EVERY, AT(otherwise), .is_condition = true},

    {"title", HOLDS_NOTE, EVERY},
    {"examples", HOLDS_NOTE, EVERY},
    {"deprecated", HOLDS_NOTE, EVERY},
    {"$schema", HOLDS_NOTE, EVERY},
    {"$anchor", HOLDS_NOTE, EVERY},
    {"$comment", HOLDS_NOTE, EVERY},
};

const SchemaKeyword *schema_keyword(Bytes name, SchemaDraft draft) {
    for (size_t i = 0; i < COUNT(keywords); i++)
        if (*keywords[i].name == *name.data && bytes_is(name, keywords[i].name))
            return keywords[i].drafts & draft ? &keywords[i] : NULL;
    return NULL;
}

typedef struct {
    Arena *arena;
    Arena *scratch;
    SchemaDraft draft;
    SchemaIndex *index;
    Map *known; /* by JSON value and style */
    LIST(Schema *) all;
    const Json **culprit;
    size_t patterns_size;
} Compiler;

static const char *path_of(Arena *arena, const Schema *schema) {
    Texts labels = {0};
    for (; schema; schema = schema->parent)
        PUSH(arena, &labels, schema->label);
    AUTO_BUFFER Buffer path = buffer_new(BUFFER_ROOMY);
    for (size_t i = labels.count; i-- > 0;)
        buffer_printf(&path, "%s%s", labels.items[i], i ? "." : "");
    /* The end of a long path says the most, and a message must keep room for its cause. */
    Bytes whole = buffer_bytes(&path);
    if (whole.size <= 240)
        return text_printable(arena, whole);
    return text_format(arena, "...%s", text_printable(arena, bytes_slice(whole, whole.size - 240, 240)));
}

static Result blame(Compiler *compiler, const Schema *schema, const char *keyword, Result result) {
    if (succeeded(result))
        return result;
    const Json *value = keyword ? json_get(schema->json, keyword) : NULL;
    *compiler->culprit = value ? value : schema->json;
    return in_context(result, "%s%s%s", path_of(compiler->scratch, schema), keyword ? "." : "",
                      keyword ? text_printable(compiler->scratch, bytes_slice(bytes_of(keyword), 0, 80))
                              : "");
}

#define INVALID(...) fail(REASON_INVALID_REQUEST, __VA_ARGS__)

/* The Schema of this JSON, which is read later if it is new. */
static Schema *subschema(Compiler *compiler, const Schema *parent, const char *label, const Json *json,
                         SchemaStyle style) {
    uintptr_t identity[] = {(uintptr_t)json, style};
    Bytes key = {(const char *)identity, sizeof identity};
    Schema *schema = map_get(compiler->known, key);
    if (schema || compiler->all.count > SUBSCHEMAS_MAX)
        return schema;
    schema = NEW(compiler->arena, Schema);
    SchemaRange any = {0, INT64_MAX};
    *schema = (Schema){json,
                       style,
                       parent,
                       label,
                       .length = any,
                       .item_count = any,
                       .member_count = any,
                       .contained = {1, INT64_MAX}};
    map_put(compiler->known, key, schema);
    PUSH(compiler->scratch, &compiler->all, schema);
    return schema;
}

static Result need(const Json *value, JsonType type) {
    return value->type == type
               ? ok()
               : INVALID("must be %s, not %s", json_type_name(type), json_type_name(value->type));
}

static Result read_types(Schema *schema, const Json *value) {
    bool listed = value->type == JSON_ARRAY && value->count > 0;
    for (size_t i = 0; i < (listed ? value->count : 1); i++) {
        int type = name_index(schema_type_names, json_text(listed ? json_at(value, i) : value));
        if (type < 0)
            return INVALID("must be object, array, string, number, integer, boolean or null");
        schema->types |= TYPE_BIT(type);
    }
    return ok();
}

static Result read_count(const Json *value, int64_t *count) {
    TRY(need(value, JSON_NUMBER));
    if (!json_is_integer(value) || json_double(value) < 0)
        return INVALID("must be a whole number of at least 0");
    *count = json_int_or(value, INT64_MAX);
    return ok();
}

static Result check_names(const Json *value) {
    TRY(need(value, JSON_ARRAY));
    for (size_t i = 0; i < value->count; i++)
        TRY(in_context(need(json_at(value, i), JSON_STRING), "each name"));
    return ok();
}

static Result read_pattern(Compiler *compiler, Bytes source, const Pattern **expression) {
    bool ecma = compiler->draft != DRAFT_WRITTEN;
    size_t before = arena_size(compiler->arena);
    TRY(pattern_compile_for_schema(compiler->arena,
                                   ecma ? schema_pattern_for_pcre(compiler->scratch, source) : source, ecma,
                                   expression));
    compiler->patterns_size += arena_size(compiler->arena) - before;
    if (compiler->patterns_size > PATTERNS_BYTES_MAX)
        return fail(REASON_TOO_LARGE, "the schema's patterns take more than %d MiB once compiled",
                    (int)(PATTERNS_BYTES_MAX / MIB));
    return ok();
}

static Result read_format(Schema *schema, const Json *value) {
    int format = name_index(schema_format_names, json_text(value));
    if (format < 0)
        return INVALID("must be date, date-time, uuid or email");
    schema->format = (SchemaFormat)format;
    return ok();
}

static Result read_reference(Compiler *compiler, Schema *schema, const char *keyword, const Json *value) {
    if (text_equal(keyword, "$recursiveRef"))
        return INVALID("unsupported keyword; write $ref");
    if (!json_text(value))
        return INVALID("must be a string such as \"#/$defs/name\"");
    if (schema->style == SCHEMA_CLOSED && json_get(schema->json, "properties"))
        return INVALID("cannot stand beside properties, as each would refuse the other's; put both in allOf");
    const Json *target = NULL;
    bool dynamic = text_equal(keyword, "$dynamicRef");
    TRY(schema_index_follow(compiler->index, schema->json, json_text(value), dynamic, &target));
    Schema *found = subschema(compiler, schema, keyword, target, schema->style);
    if (dynamic)
        PUSH(compiler->arena, &schema->all, (SchemaPart){.schema = found});
    else
        schema->target = found;
    return ok();
}

/* Of a list or a map. A dependency on a list of names becomes one on a schema that requires them. */
static Result read_parts(Compiler *compiler, Schema *schema, const SchemaKeyword *keyword, const Json *value,
                         SchemaStyle style, SchemaParts *parts) {
    for (size_t i = 0; i < value->count; i++) {
        SchemaPart part = {.name = value->items[i].key};
        const Json *json = value->items[i].value;
        if (keyword->form == HOLDS_DEPENDENCIES && json->type == JSON_ARRAY) {
            Json *requiring = json_new_object(compiler->arena);
            json_set(requiring, "required", json);
            json = requiring;
        }
        if (parts == &schema->patterned)
            TRY(in_context(read_pattern(compiler, part.name, &part.expression), "%.80s", part.name.data));
        const char *label = part.name.data
                                ? text_format(compiler->scratch, "%s.%.80s", keyword->name, part.name.data)
                                : text_format(compiler->scratch, "%s[%zu]", keyword->name, i);
        part.schema = subschema(compiler, schema, label, json, style);
        if (parts)
            PUSH(compiler->arena, parts, part);
    }
    return ok();
}

static Result read_subschemas(Compiler *compiler, Schema *schema, const SchemaKeyword *keyword,
                              const Json *value) {
    void *member = (char *)schema + keyword->offset;
    bool written = compiler->draft == DRAFT_WRITTEN;
    SchemaStyle style = written && keyword->is_condition ? SCHEMA_OPEN : schema->style;
    if (keyword->form == HOLDS_ITEMS && value->type == JSON_ARRAY)
        return written || (compiler->draft == DRAFT_2020 && json_get(schema->json, "prefixItems"))
                   ? INVALID("must be one schema; a list of them goes in prefixItems")
                   : read_parts(compiler, schema, keyword, value, style, &schema->prefix);
    if (text_equal(keyword->name, "additionalItems") &&
        json_type(json_get(schema->json, "items")) != JSON_ARRAY)
        return ok();
    if (keyword->form == HOLDS_SCHEMA || keyword->form == HOLDS_ITEMS) {
        *(Schema **)member = subschema(compiler, schema, keyword->name, value, style);
        return ok();
    }
    if (keyword->form == HOLDS_SCHEMA_LIST && (value->type != JSON_ARRAY || value->count == 0))
        return INVALID("must be an array with at least one schema");
    if (keyword->form != HOLDS_SCHEMA_LIST)
        TRY(need(value, JSON_OBJECT));
    if (keyword->form != HOLDS_DEFINITIONS)
        return read_parts(compiler, schema, keyword, value, style, member);
    /* A definition takes its style from each place that uses it. This finds mistakes in those that none does.
     */
    return written ? read_parts(compiler, schema, keyword, value, SCHEMA_OPEN, NULL) : ok();
}

static Result read_keyword(Compiler *compiler, Schema *schema, const SchemaKeyword *keyword,
                           const Json *value) {
    void *member = (char *)schema + keyword->offset;
    bool written = compiler->draft == DRAFT_WRITTEN;
    switch (keyword->form) {
    case HOLDS_NOTE:
        return ok();
    case HOLDS_TYPES:
        return read_types(schema, value);
    case HOLDS_COUNT:
        return read_count(value, member);
    case HOLDS_BOOL:
        *(bool *)member = json_truth(value);
        return need(value, JSON_BOOL);
    case HOLDS_PATTERN:
        TRY(need(value, JSON_STRING));
        return read_pattern(compiler, value->text, &schema->expression);
    case HOLDS_FORMAT:
        return read_format(schema, value);
    case HOLDS_REFERENCE:
        return read_reference(compiler, schema, keyword->name, value);
    case HOLDS_BOUND:
        if (written || value->type != JSON_BOOL)
            TRY(need(value, JSON_NUMBER));
        break;
    case HOLDS_NUMBER:
        TRY(need(value, JSON_NUMBER));
        break;
    case HOLDS_CHOICES:
        if (value->type != JSON_ARRAY || (written && value->count == 0))
            return INVALID("must be an array with at least one value");
        break;
    case HOLDS_NAMES:
        TRY(check_names(value));
        break;
    case HOLDS_VALUE:
        break;
    default:
        return read_subschemas(compiler, schema, keyword, value);
    }
    *(const Json **)member = value;
    return ok();
}

static Result refuse_keyword(Compiler *compiler, const char *name) {
    Texts known = {0};
    for (size_t i = 0; i < COUNT(keywords); i++)
        if (keywords[i].drafts & DRAFT_WRITTEN)
            PUSH(compiler->scratch, &known, keywords[i].name);
    const char *near = texts_nearest(known, name);
    return near ? INVALID("unsupported keyword; did you mean \"%s\"?", near)
                : INVALID("unsupported keyword; docs/tools.md lists the subset of JSON Schema");
}

static Result read_draft(const Json *named, SchemaDraft *draft) {
    const char *uri = json_text(named), *name = uri ? strstr(uri, "://") : NULL;
    name = name ? name + 3 : "";
    Texts older =
        TEXTS("json-schema.org/draft-07/", "json-schema.org/draft-06/", "json-schema.org/draft-04/");
    Texts newer = TEXTS("json-schema.org/draft/2020-12/", "json-schema.org/draft/2019-09/",
                        "json-schema.org/schema", "spec.openapis.org/oas/3.");
    for (size_t i = 0; i < older.count + newer.count; i++)
        if (text_starts_with(name, i < older.count ? older.items[i] : newer.items[i - older.count])) {
            *draft = i < older.count ? DRAFT_7 : DRAFT_2020;
            return ok();
        }
    return INVALID("\"%.100s\" is not a draft of JSON Schema from 4 to 2020-12", uri ? uri : "");
}

/* What depends on several keywords at once. */
static Result settle(Compiler *compiler, Schema *schema) {
    if (json_type(schema->above) == JSON_BOOL)
        schema->above = json_truth(schema->above) ? schema->minimum : NULL;
    if (json_type(schema->below) == JSON_BOOL)
        schema->below = json_truth(schema->below) ? schema->maximum : NULL;
    if (schema->divisor && !json_is_divisor(schema->divisor))
        return blame(
            compiler, schema, "multipleOf",
            INVALID("must be more than 0, with at most %d significant digits", JSON_DIVISOR_DIGITS_MAX));
    const Json *literals[] = {schema->constant, schema->minimum, schema->maximum, schema->above,
                              schema->below,    schema->divisor, schema->choices};
    for (size_t i = 0; i < COUNT(literals); i++)
        schema->literal_size += literals[i] ? schema_size_of(literals[i]) : 0;
    const Json *additional = schema->additional ? schema->additional->json : NULL;
    schema->closed = additional ? additional->type == JSON_BOOL && !additional->truth
                                : schema->style == SCHEMA_CLOSED && !schema->other_members &&
                                      json_get(schema->json, "properties");
    if (!schema->closed || schema->patterned.count || compiler->draft != DRAFT_WRITTEN)
        return ok();
    for (size_t i = 0; i < json_count(schema->required); i++)
        if (!schema_own_property(schema, json_at(schema->required, i)->text))
            return blame(
                compiler, schema, "required",
                INVALID("\"%s\" is not among the properties", json_at(schema->required, i)->text.data));
    return ok();
}

static Result read_schema(Compiler *compiler, Schema *schema) {
    const Json *json = schema->json;
    if (json_type(json) == JSON_BOOL)
        return ok();
    if (json_type(json) != JSON_OBJECT)
        return blame(compiler, schema, NULL,
                     INVALID("must be an object, not %s", json_type_name(json_type(json))));
    SchemaDraft own = compiler->draft;
    if (own != DRAFT_WRITTEN && json_get(json, "$schema") && (json_get(json, "$id") || !schema->parent))
        TRY(blame(compiler, schema, "$schema", read_draft(json_get(json, "$schema"), &own)));
    if (own != compiler->draft)
        return blame(compiler, schema, "$schema", INVALID("must name the same draft as the whole schema"));
    bool only_reference = compiler->draft == DRAFT_7 && json_get(json, "$ref");
    for (size_t i = 0; i < json->count; i++) {
        JsonMember member = json->items[i];
        const SchemaKeyword *keyword = schema_keyword(member.key, compiler->draft);
        if (!keyword && compiler->draft == DRAFT_WRITTEN)
            return blame(compiler, schema, member.key.data, refuse_keyword(compiler, member.key.data));
        if (keyword && (!only_reference || keyword->form == HOLDS_REFERENCE))
            TRY(blame(compiler, schema, keyword->name,
                      read_keyword(compiler, schema, keyword, member.value)));
    }
    return settle(compiler, schema);
}

static uint32_t own_types(const Schema *schema) {
    if (schema->json->type == JSON_BOOL && !schema->json->truth)
        return 0;
    uint32_t types = schema->types ? schema->types : UINT32_MAX, listed = 0;
    if (types & TYPE_BIT(TYPE_INTEGER))
        types |= TYPE_BIT(JSON_NUMBER);
    for (size_t i = 0; i < json_count(schema->choices); i++)
        listed |= TYPE_BIT(json_at(schema->choices, i)->type);
    types &= schema->choices ? listed : UINT32_MAX;
    return schema->constant ? types & TYPE_BIT(schema->constant->type) : types;
}

typedef struct {
    int64_t weight_max;
    const Schema *culprit;
    const char *flaw;
} Survey;

static bool measure(Survey *survey, Schema *schema, int depth);

static bool add_part(Survey *survey, Schema *schema, Schema *part, int depth, int *height) {
    if (!part)
        return true;
    if (!measure(survey, part, depth + 1))
        return false;
    schema->weight += part->weight;
    *height = part->height < *height ? *height : part->height + 1;
    return true;
}

static bool flawed(Survey *survey, const Schema *schema, const char *flaw) {
    survey->culprit = schema;
    survey->flaw = flaw;
    return false;
}

/* Follows the keywords that stay with one value, where nothing but these limits would end a walk. */
static bool measure(Survey *survey, Schema *schema, int depth) {
    static const char *const too_long = "its references form too long a chain";
    if (schema->height < 0)
        return flawed(survey, schema,
                      "its references lead back to it without moving on to a part of the value");
    if (schema->height > 0)
        return true;
    if (depth > JSON_DEPTH_MAX)
        return flawed(survey, schema, too_long);
    schema->height = -1;
    schema->weight = 1;
    int height = 1;
    Schema *singles[] = {schema->target, schema->negated, schema->condition, schema->then, schema->otherwise};
    for (size_t i = 0; i < COUNT(singles); i++)
        if (!add_part(survey, schema, singles[i], depth, &height))
            return false;
    schema->possible = own_types(schema) & (schema->target ? schema->target->possible : UINT32_MAX);
    const SchemaParts *lists[] = {&schema->all, &schema->any, &schema->one, &schema->dependent};
    for (size_t l = 0; l < COUNT(lists); l++) {
        uint32_t some = 0, each = UINT32_MAX;
        for (size_t i = 0; i < lists[l]->count; i++) {
            if (!add_part(survey, schema, lists[l]->items[i].schema, depth, &height))
                return false;
            some |= lists[l]->items[i].schema->possible;
            each &= lists[l]->items[i].schema->possible;
        }
        if (lists[l]->count > 0 && lists[l] != &schema->dependent)
            schema->possible &= lists[l] == &schema->all ? each : some;
    }
    schema->height = height;
    if (height > JSON_DEPTH_MAX)
        return flawed(survey, schema, too_long);
    return schema->weight <= survey->weight_max ||
           flawed(survey, schema, "its references multiply into too many schemas for one value");
}

static Result check_defaults(Compiler *compiler) {
    int64_t steps_left = SCHEMA_STEPS_FOR_ANY_VALUE;
    size_t arena_max = arena_size(compiler->scratch) + DEFAULTS_BYTES_MAX;
    for (size_t i = 0; i < compiler->all.count; i++) {
        const Schema *schema = compiler->all.items[i];
        if (!schema->fallback)
            continue;
        Result fits = schema_check_within(schema, schema->fallback, "default", &steps_left);
        if (failed(fits)) {
            *compiler->culprit = schema->fallback;
            return fail(fits.reason, "%s.%s", path_of(compiler->scratch, schema), fits.message);
        }
        if (!schema_default_ends(compiler->scratch, schema, arena_max))
            return blame(compiler, schema, "default",
                         INVALID("the defaults within it never end, or are too many"));
    }
    return ok();
}

Result schema_compile(Arena *arena, const Json *json, const char *path, SchemaStyle style,
                      const Schema **schema, const Json **culprit) {
    AUTO_ARENA Arena *scratch = arena_new();
    Compiler compiler = {arena, scratch, style == SCHEMA_STANDARD ? DRAFT_2020 : DRAFT_WRITTEN,
                         .known = map_new_in(scratch), .culprit = culprit};
    Schema *root = subschema(&compiler, NULL, path, json, style);
    if (style == SCHEMA_STANDARD && json_get(json, "$schema"))
        TRY(blame(&compiler, root, "$schema", read_draft(json_get(json, "$schema"), &compiler.draft)));
    compiler.index = schema_index_new(scratch, json, compiler.draft);
    for (size_t i = 0; i < compiler.all.count; i++) {
        TRY(read_schema(&compiler, compiler.all.items[i]));
        if (compiler.all.count > SUBSCHEMAS_MAX)
            return blame(&compiler, root, NULL,
                         fail(REASON_TOO_LARGE, "has more than %d subschemas", SUBSCHEMAS_MAX));
    }
    Survey survey = {.weight_max = WEIGHT_FOR_ANY_SCHEMA + (int64_t)compiler.all.count};
    for (size_t i = 0; i < compiler.all.count; i++)
        if (!measure(&survey, compiler.all.items[i], 0))
            return blame(&compiler, survey.culprit, NULL, INVALID("%s", survey.flaw));
    TRY(check_defaults(&compiler));
    for (size_t i = 0; i < compiler.all.count; i++)
        compiler.all.items[i]->label = NULL; /* it is the scratch arena's */
    *schema = root;
    return ok();
}
