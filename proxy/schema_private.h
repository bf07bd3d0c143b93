/* A compiled schema, shared by the file that makes one and the file that checks values against it. */
#pragma once

#include "policy/pattern.h"
#include "proxy/schema.h"

typedef enum {
    TYPE_NULL,
    TYPE_BOOLEAN,
    TYPE_NUMBER,
    TYPE_STRING,
    TYPE_ARRAY,
    TYPE_OBJECT,
    TYPE_INTEGER
} SchemaType;
extern const char *const schema_type_names[];

typedef enum { FORMAT_NONE, FORMAT_DATE, FORMAT_DATE_TIME, FORMAT_UUID, FORMAT_EMAIL } SchemaFormat;
extern const char *const schema_format_names[];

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
