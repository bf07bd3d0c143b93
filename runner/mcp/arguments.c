#include "runner/mcp/arguments.h"

#include "lib/wire/schema_ref.h"

#define TYPE_BIT(type) (UINT32_C(1) << (type))
#define ANY_TYPE UINT32_MAX

/* Past these a reference is not followed, and so takes anything. */
enum { REFERENCES_MAX = 100000, REFERENCE_DEPTH_MAX = 16 };

typedef struct {
    Arena *arena;
    const Json *root;
    int64_t followed; /* in all, by the size of what each named */
} Reading;

/* `depth` is how many schemas have led here for the same value. */
static const Json *target_of(Reading *reading, const Json *schema, int depth) {
    if (depth > REFERENCE_DEPTH_MAX || reading->followed > REFERENCES_MAX)
        return NULL;
    const Json *target = schema_target(reading->root, schema);
    reading->followed +=
        target ? 1 + (int64_t)(json_count(json_get(target, "anyOf")) + json_count(json_get(target, "oneOf")) +
                               json_count(json_get(target, "allOf")))
               : 0;
    return target;
}

static uint32_t type_named(const Json *name) {
    static const char *const names[] = {"", "null", "boolean", "number", "string", "array", "object", NULL};
    int type = text_equal(json_text(name), "integer") ? JSON_NUMBER : name_index(names, json_text(name));
    return type < 0 ? ANY_TYPE : TYPE_BIT(type);
}

static const Json *alternatives_of(const Json *schema) {
    return json_get(schema, json_get(schema, "anyOf") ? "anyOf" : "oneOf");
}

/* At least the types of value that the schema takes. */
static uint32_t types_of(Reading *reading, const Json *schema, int depth) {
    if (json_get(schema, "$ref"))
        return types_of(reading, target_of(reading, schema, depth), depth + 1);
    const Json *type = json_get(schema, "type"), *choices = json_get(schema, "enum");
    const Json *alternatives = alternatives_of(schema);
    uint32_t types = 0;
    if (json_type(type) == JSON_STRING)
        return type_named(type);
    for (size_t i = 0; i < json_count(type); i++)
        types |= type_named(json_at(type, i));
    for (size_t i = 0; !type && i < json_count(choices); i++)
        types |= TYPE_BIT(json_type(json_at(choices, i)));
    for (size_t i = 0; !type && i < json_count(alternatives); i++)
        types |= types_of(reading, json_at(alternatives, i), depth + 1);
    return types ? types : ANY_TYPE;
}

/* What a reference names; and the alternative that alone takes this type, if the schema is nothing but a
 * choice. */
static const Json *narrowed(Reading *reading, const Json *schema, JsonType type, int depth) {
    if (json_get(schema, "$ref") && !json_get(schema, "properties"))
        return narrowed(reading, target_of(reading, schema, depth), type, depth + 1);
    const Json *alternatives =
        json_get(schema, "type") || json_get(schema, "properties") ? NULL : alternatives_of(schema);
    const Json *only = NULL;
    for (size_t i = 0; i < json_count(alternatives); i++) {
        if (!(types_of(reading, json_at(alternatives, i), depth + 1) & TYPE_BIT(type)))
            continue;
        if (only)
            return schema;
        only = json_at(alternatives, i);
    }
    return only ? narrowed(reading, only, type, depth + 1) : schema;
}

static bool lists(const Json *list, const Json *value) {
    for (size_t i = 0; i < json_count(list); i++)
        if (json_same(json_at(list, i), value))
            return true;
    return false;
}

static const Json *as_listed(const Json *choices, const Json *word) {
    const Json *match = NULL;
    for (size_t i = 0; i < json_count(choices); i++) {
        const char *choice = json_text(json_at(choices, i));
        if (!choice || !bytes_is_any_case(word->text, choice))
            continue;
        if (match)
            return word;
        match = json_at(choices, i);
    }
    return match ? match : word;
}

static const Json *element_of(const Json *schema, size_t index) {
    const Json *items = json_get(schema, "items");
    bool older = json_type(items) == JSON_ARRAY;
    const Json *prefix = older ? items : json_get(schema, "prefixItems");
    return index < json_count(prefix) ? json_at(prefix, index)
           : older                    ? json_get(schema, "additionalItems")
                                      : items;
}

/* A lone string is not taken for a list of one: "a, b" and "ls -l" would be misread. */
static const Json *retyped(Reading *reading, const Json *schema, const Json *value) {
    Arena *arena = reading->arena;
    uint32_t types = types_of(reading, schema, 0);
    if (types & TYPE_BIT(value->type))
        return value;
    Json *parsed = NULL;
    if (value->type == JSON_STRING && succeeded(json_parse(arena, value->text, &parsed)) &&
        parsed->type != JSON_NULL && types & TYPE_BIT(parsed->type))
        return parsed;
    int64_t integer = 0;
    if (value->type == JSON_NUMBER && types & TYPE_BIT(JSON_STRING) &&
        text_to_int(value->text.data, &integer))
        return json_new_bytes(arena, value->text);
    if (value->type != JSON_OBJECT || !(types & TYPE_BIT(JSON_ARRAY)) ||
        types_of(reading, element_of(narrowed(reading, schema, JSON_ARRAY, 0), 0), 0) !=
            TYPE_BIT(JSON_OBJECT))
        return value;
    Json *list = json_new_array(arena);
    json_append(list, value);
    return list;
}

/* A schema that the member must fit. One in an alternative is not that, since another may take anything. */
static const Json *property_of(Reading *reading, const Json *schema, Bytes name, int depth) {
    const Json *found = json_get_bytes(json_get(schema, "properties"), name);
    const Json *parts = json_get(schema, "allOf");
    for (size_t i = 0; !found && i < json_count(parts); i++)
        found = property_of(reading, json_at(parts, i), name, depth + 1);
    if (!found && json_get(schema, "$ref"))
        found = property_of(reading, target_of(reading, schema, depth), name, depth + 1);
    const Json *others =
        json_get(schema, "patternProperties") ? NULL : json_get(schema, "additionalProperties");
    return found || json_type(others) != JSON_OBJECT ? found : others;
}

static const Json *as_meant(Reading *reading, const Json *schema, const Json *value, int depth) {
    if (!schema || depth > JSON_DEPTH_MAX)
        return value;
    Arena *arena = reading->arena;
    value = retyped(reading, schema, value);
    schema = narrowed(reading, schema, value->type, 0);
    if (value->type == JSON_STRING)
        return as_listed(json_get(schema, "enum"), value);
    if (value->type != JSON_ARRAY && value->type != JSON_OBJECT)
        return value;
    Json *taken = value->type == JSON_ARRAY ? json_new_array(arena) : json_new_object(arena);
    for (size_t i = 0; i < value->count; i++) {
        const JsonMember *member = &value->items[i];
        if (value->type == JSON_ARRAY) {
            json_append(taken, as_meant(reading, element_of(schema, i), member->value, depth + 1));
            continue;
        }
        const Json *property = property_of(reading, schema, member->key, 0);
        bool left_out = member->value->type == JSON_NULL &&
                        !(types_of(reading, property, 0) & TYPE_BIT(JSON_NULL)) &&
                        !lists(json_get(schema, "required"), &(Json){JSON_STRING, .text = member->key});
        if (!left_out)
            json_add_member(taken, member->key, as_meant(reading, property, member->value, depth + 1));
    }
    return taken;
}

/* No optional argument of an op has a use for null, and only content has one for "". */
static bool stands_for_nothing(const Field *field, const Json *value) {
    bool content = field->type == FIELD_BYTES || field->type == FIELD_BASE64 || field->type == FIELD_JSON ||
                   field->offset == offsetof(Op, text);
    return !field->required &&
           (json_type(value) == JSON_NULL || (!content && text_equal(json_text(value), "")));
}

Json *arguments_for_shape(Arena *arena, const Shape *shape, const Json *arguments) {
    Json *given = json_clone_top(arena, arguments), *schema = shape_schema(arena, shape);
    for (const Field *field = shape->fields; field->name; field++)
        if (stands_for_nothing(field, json_get(given, field->name)))
            json_remove(given, field->name);
    if (json_find(schema, "/properties/input"))
        json_set_text(json_find(schema, "/properties/input"), "type", "object");
    return (Json *)as_meant(&(Reading){arena, schema}, schema, given, 0);
}

Json *arguments_for_tool(Arena *arena, const Json *definition, const Json *op) {
    const Json *schema = json_get(definition, "input"), *input = json_find(op, "/args/input");
    if (!definition || !input)
        return (Json *)op;
    Json *taken = json_clone_top(arena, op), *args = json_clone_top(arena, json_get(op, "args"));
    json_set(args, "input", as_meant(&(Reading){arena, schema}, schema, input, 0));
    json_set(taken, "args", args);
    return taken;
}
