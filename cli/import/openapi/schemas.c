/* The schemas of all three versions, as JSON Schema 2020-12 for a request. */
#include "cli/import/openapi/description.h"

#include <string.h>

enum { SCHEMA_DEPTH_MAX = 64 };

typedef enum { HOLDS_DATA, HOLDS_SCHEMA, HOLDS_LIST, HOLDS_MAP } KeywordValue;

/* Any other member, such as example, xml or x-anything, says nothing about what is valid, and is left out. */
static const struct {
    KeywordValue holds;
    const char *const *names;
} keywords[] = {
    {HOLDS_DATA, (const char *const[]){"type",
                                       "title",
                                       "description",
                                       "default",
                                       "deprecated",
                                       "format",
                                       "enum",
                                       "const",
                                       "pattern",
                                       "minLength",
                                       "maxLength",
                                       "minimum",
                                       "maximum",
                                       "exclusiveMinimum",
                                       "exclusiveMaximum",
                                       "multipleOf",
                                       "minItems",
                                       "maxItems",
                                       "uniqueItems",
                                       "minContains",
                                       "maxContains",
                                       "minProperties",
                                       "maxProperties",
                                       "required",
                                       "dependentRequired",
                                       "contentEncoding",
                                       "contentMediaType",
                                       NULL}},
    {HOLDS_SCHEMA,
     (const char *const[]){"items", "additionalProperties", "not", "if", "then", "else", "contains",
                           "propertyNames", "unevaluatedItems", "unevaluatedProperties", NULL}},
    {HOLDS_LIST, (const char *const[]){"allOf", "anyOf", "oneOf", "prefixItems", NULL}},
    {HOLDS_MAP, (const char *const[]){"properties", "patternProperties", "dependentSchemas", NULL}},
};

static bool keyword_holds(const char *name, KeywordValue *holds) {
    for (size_t i = 0; i < COUNT(keywords); i++)
        if (name_index(keywords[i].names, name) >= 0) {
            *holds = keywords[i].holds;
            return true;
        }
    return false;
}

bool declares_type(const Json *schema, const char *type) {
    const Json *types = json_get(schema, "type");
    for (size_t i = 0; i < json_count(types); i++)
        if (text_equal(json_text(json_at(types, i)), type))
            return true;
    return text_equal(json_text(types), type);
}

bool declares_bytes(const Json *schema) {
    return declares_type(schema, "file") || text_equal(json_get_text(schema, "format"), "binary") ||
           (json_get(schema, "contentMediaType") && !json_get(schema, "contentEncoding") &&
            !media_is_json(json_get_text(schema, "contentMediaType") ?: ""));
}

static Result gather_members(Operation *operation, const Json *schema, int depth, bool binding,
                             DeclaredMembers *members) {
    Description *description = operation->description;
    if (depth > SCHEMA_DEPTH_MAX)
        return UNFIT("a schema includes itself through allOf, or more than %d others in a row",
                     SCHEMA_DEPTH_MAX / 2);
    TRY(description_spend(description, json_count(schema)));
    const Json *properties = json_get(schema, "properties"), *required = json_get(schema, "required"),
               *parts = json_get(schema, "allOf"), *target = NULL;
    for (size_t i = 0; json_type(properties) == JSON_OBJECT && i < properties->count; i++) {
        TRY(description_spend(description, properties->items[i].key.size));
        if (!map_get(members->schemas, properties->items[i].key))
            map_put(members->schemas, properties->items[i].key, json_at(properties, i));
    }
    for (size_t i = 0; i < json_count(required); i++) {
        TRY(description_spend(description, json_bytes(json_at(required, i)).size));
        if (binding && json_text(json_at(required, i)))
            map_put(members->required, json_bytes(json_at(required, i)), members);
    }
    for (size_t i = 0; i < json_count(parts); i++)
        TRY(gather_members(operation, json_at(parts, i), depth + 1, binding, members));
    const Json *branches = members->choices ? json_get(schema, "oneOf") ?: json_get(schema, "anyOf") : NULL;
    for (size_t i = 0; i < json_count(branches); i++)
        TRY(gather_members(operation, json_at(branches, i), depth + 1, false, members));
    if (!json_get_text(schema, "$ref"))
        return ok();
    TRY(description_find(description, json_get_text(schema, "$ref"), &target));
    return gather_members(operation, target, depth + 1, binding, members);
}

Result operation_members(Operation *operation, const Json *schema, bool choices, DeclaredMembers *members) {
    *members = (DeclaredMembers){map_new_in(operation->arena), map_new_in(operation->arena), choices};
    return gather_members(operation, schema, 0, true, members);
}

static Result is_read_only(Description *description, const Json *schema, bool *read_only) {
    *read_only = json_truth(json_get(schema, "readOnly"));
    if (*read_only)
        return ok();
    TRY(description_follow(description, &schema));
    *read_only = json_truth(json_get(schema, "readOnly"));
    return ok();
}

/* What only replies hold is not required of a request. `whole` is the schema whose allOf this is part of. */
static Result convert_required(Operation *operation, const Json *required, const Json *whole,
                               Json *converted) {
    DeclaredMembers members = {0};
    TRY(operation_members(operation, whole, false, &members));
    Json *names = json_new_array(operation->arena);
    for (size_t i = 0; i < required->count; i++) {
        Bytes name = json_bytes(json_at(required, i));
        bool read_only = false;
        if (!name.data)
            return UNFIT("a schema's required must list names");
        TRY(is_read_only(operation->description, map_get(members.schemas, name), &read_only));
        if (!read_only && map_remove(members.required, name))
            json_append(names, json_at(required, i));
    }
    json_set(converted, "required", names->count ? names : NULL);
    return ok();
}

static Result spend_on_data(Description *description, const Json *value) {
    TRY(description_spend(description,
                          value->type == JSON_STRING || value->type == JSON_NUMBER ? value->text.size : 0));
    for (size_t i = 0; i < json_count(value); i++) {
        TRY(description_spend(description, value->items[i].key.size));
        TRY(spend_on_data(description, json_at(value, i)));
    }
    return ok();
}

static Result convert_reference(Operation *operation, const char *reference, Json *converted) {
    Arena *arena = operation->arena;
    TRY(description_spend(operation->description, strlen(reference)));
    char *name = map_get(operation->definition_of, bytes_of(reference));
    if (!name) {
        const char *last = strrchr(reference, '/');
        name = plain_name(arena, last ? last + 1 : reference, "-.");
        while (!*name || map_put(operation->definition_names, bytes_of(name), name))
            name = text_format(arena, "%s_%zu", name, operation->references.count);
        map_put(operation->definition_of, bytes_of(reference), name);
        PUSH(arena, &operation->references, reference);
    }
    json_set_text(converted, "$ref", text_format(arena, "#/$defs/%s", name));
    return ok();
}

/* Before 3.1, exclusiveMinimum is a flag on minimum. */
static void convert_bound(Json *schema, const char *exclusive, const char *inclusive) {
    const Json *flag = json_get(schema, exclusive), *bound = json_get(schema, inclusive);
    if (json_type(flag) != JSON_BOOL)
        return;
    json_remove(schema, exclusive);
    if (flag->truth) {
        json_remove(schema, inclusive);
        json_set(schema, exclusive, bound);
    }
}

/* Authors put a list's values on the list, and write 1 for "1". Nothing would fit such a schema. */
static void reconcile_enum(Arena *arena, Json *schema) {
    const Json *values = json_get(schema, "enum"), *items = json_get(schema, "items");
    const char *type = json_get_text(schema, "type");
    JsonType wanted = text_equal(type, "string")    ? JSON_STRING
                      : text_equal(type, "boolean") ? JSON_BOOL
                      : text_equal(type, "array")   ? JSON_ARRAY
                                                    : JSON_NUMBER;
    if (!type || text_equal(type, "object") || text_equal(type, "null") || json_type(values) != JSON_ARRAY)
        return;
    for (size_t i = 0; i < values->count; i++)
        if (json_type(json_at(values, i)) == wanted)
            return;
    json_remove(schema, wanted == JSON_ARRAY ? "enum" : "type");
    if (wanted != JSON_ARRAY || json_get(items, "enum"))
        return;
    Json *listed = json_type(items) == JSON_OBJECT ? json_clone_top(arena, items) : json_new_object(arena);
    json_set(listed, "enum", values);
    json_set(schema, "items", listed);
}

static Json *admit_null(Arena *arena, Json *schema) {
    Texts composing = TEXTS("$ref", "allOf", "anyOf", "oneOf", "not", "const");
    for (size_t i = 0; i < composing.count; i++)
        if (json_get(schema, composing.items[i])) {
            Json *either = JSON_OF(arena, {"description", json_get_text(schema, "description")});
            Json *choices = json_set_array(either, "anyOf");
            json_remove(schema, "description");
            json_append(choices, schema);
            json_append(choices, JSON_OF(arena, {"type", "null"}));
            return either;
        }
    const char *type = json_get_text(schema, "type");
    if (type && !text_equal(type, "null"))
        json_set(schema, "type", json_new_texts(arena, TEXTS(type, "null")));
    const Json *values = json_get(schema, "enum");
    bool listed = json_type(values) != JSON_ARRAY;
    for (size_t i = 0; i < json_count(values); i++)
        listed |= json_type(json_at(values, i)) == JSON_NULL;
    if (!listed) {
        Json *more = json_clone_top(arena, values);
        json_append(more, json_new_null(arena));
        json_set(schema, "enum", more);
    }
    return schema;
}

static Result convert(Operation *operation, const Json *schema, const Json *whole, int depth,
                      Json **converted);

static Result convert_each(Operation *operation, const char *keyword, const Json *schemas, const Json *whole,
                           int depth, Json **converted) {
    bool list = schemas->type == JSON_ARRAY;
    *converted = list ? json_new_array(operation->arena) : json_new_object(operation->arena);
    for (size_t i = 0; i < schemas->count; i++) {
        const Json *one = json_at(schemas, i);
        Json *result = NULL;
        bool read_only = false;
        TRY(description_spend(operation->description, schemas->items[i].key.size));
        if (text_equal(keyword, "properties"))
            TRY(is_read_only(operation->description, one, &read_only));
        if (read_only)
            continue;
        TRY(convert(operation, one, text_equal(keyword, "allOf") ? whole : one, depth, &result));
        if (list)
            json_append(*converted, result);
        else
            json_add_member(*converted, schemas->items[i].key, result);
    }
    return ok();
}

static Result convert_keyword(Operation *operation, const Json *schema, JsonMember member, const Json *whole,
                              int depth, Json *converted) {
    const char *name = member.key.data;
    Json *value = member.value;
    if (text_equal(name, "items") && value->type == JSON_ARRAY)
        name = "prefixItems";
    KeywordValue holds;
    if (!keyword_holds(name, &holds))
        return ok();
    /* A parameter's own `required` is a boolean, and some authors put one on a property too. */
    if (text_equal(name, "required"))
        return value->type == JSON_ARRAY ? convert_required(operation, value, whole, converted) : ok();
    if ((text_equal(name, "description") || text_equal(name, "title")) && !json_text(value))
        return ok();
    /* A discriminator picks the branch, so an object may well fit several. */
    if (text_equal(name, "oneOf") && json_get(schema, "discriminator") && !json_get(schema, "anyOf"))
        name = "anyOf";
    if (holds == HOLDS_DATA)
        TRY(spend_on_data(operation->description, value));
    else if (holds == HOLDS_SCHEMA)
        TRY(convert(operation, value, value, depth, &value));
    else if (value->type == (holds == HOLDS_LIST ? JSON_ARRAY : JSON_OBJECT))
        TRY(convert_each(operation, name, value, whole, depth, &value));
    else if (value->type == JSON_NULL)
        return ok();
    else
        return UNFIT("a schema's %s is %s", name, json_type_name(value->type));
    json_set(converted, name, value);
    return ok();
}

static Result convert(Operation *operation, const Json *schema, const Json *whole, int depth,
                      Json **converted) {
    Description *description = operation->description;
    TRY(description_spend(description, json_count(schema)));
    *converted = json_type(schema) == JSON_BOOL ? (Json *)schema : json_new_object(operation->arena);
    if (json_type(schema) <= JSON_BOOL)
        return ok();
    if (schema->type != JSON_OBJECT)
        return UNFIT("a schema is %s", json_type_name(schema->type));
    if (depth > SCHEMA_DEPTH_MAX)
        return fail(REASON_TOO_LARGE, "a schema is nested more than %d deep", SCHEMA_DEPTH_MAX);
    if (json_get(schema, "$dynamicRef"))
        return UNFIT("a schema has $dynamicRef, which is not supported");
    const char *reference = json_get_text(schema, "$ref");
    if (reference)
        TRY(convert_reference(operation, reference, *converted));
    /* Before 3.1, what stands beside a $ref has no force. */
    for (size_t i = 0; i < schema->count; i++)
        if (!reference || description->version == OPENAPI_3_1 ||
            bytes_is(schema->items[i].key, "description"))
            TRY(convert_keyword(operation, schema, schema->items[i], whole, depth + 1, *converted));
    convert_bound(*converted, "exclusiveMinimum", "minimum");
    convert_bound(*converted, "exclusiveMaximum", "maximum");
    if (declares_type(*converted, "file"))
        json_set_text(*converted, "type", "string");
    reconcile_enum(operation->arena, *converted);
    if (json_truth(json_get(schema, "nullable")) || json_truth(json_get(schema, "x-nullable")))
        *converted = admit_null(operation->arena, *converted);
    return ok();
}

Result operation_schema(Operation *operation, const Json *schema, Json **converted) {
    /* A model reads an input's own type more surely than one behind a reference. */
    if (json_count(schema) == 1 && json_get_text(schema, "$ref"))
        TRY(description_find(operation->description, json_get_text(schema, "$ref"), &schema));
    TRY(convert(operation, schema, schema, 0, converted));
    if ((*converted)->type == JSON_BOOL) {
        bool any = (*converted)->truth;
        *converted = json_new_object(operation->arena);
        json_set(*converted, "not", any ? NULL : json_new_object(operation->arena));
    }
    return ok();
}

Result operation_definitions(Operation *operation, Json **definitions) {
    *definitions = json_new_object(operation->arena);
    for (size_t i = 0; i < operation->references.count; i++) {
        const char *reference = operation->references.items[i];
        const Json *target = NULL;
        Json *converted = NULL;
        TRY(description_find(operation->description, reference, &target));
        TRY(in_context(convert(operation, target, target, 0, &converted), "%.200s", reference));
        json_add_member(*definitions, bytes_of(map_get(operation->definition_of, bytes_of(reference))),
                        converted);
    }
    return ok();
}
