#include "cli/config/schemas.h"

#include "cli/config/folder.h"
#include "cli/config/servers.h"
#include "lib/base/file.h"
#include "lib/wire/evidence.h"
#include "lib/wire/manifest.h"
#include "lib/wire/op.h"
#include "policy/policy.h"
#include "proxy/tool.h"

static Json *org_schema(Arena *arena) {
    Json *schema = shape_schema(arena, &org_file_shape);
    json_set(json_get(schema, "properties"), "rules", json_find(policy_schema(arena), "/properties/rules"));
    return schema;
}

/* As results and events show it: a member that has no value is null. */
static Json *evidence_schema(Arena *arena) {
    Json *schema = shape_schema(arena, &evidence_shape);
    for (const Field *field = evidence_shape.fields; field->name; field++) {
        if (field->required)
            continue;
        Json *property = json_get(json_get(schema, "properties"), field->name);
        json_set(property, "type", json_new_texts(arena, TEXTS(json_get_text(property, "type"), "null")));
        if (json_get(property, "enum"))
            json_append(json_get(property, "enum"), json_new_null(arena));
    }
    return schema;
}

static const struct {
    const char *name;
    const char *description;
    const Shape *shape;
    Json *(*make)(Arena *arena);
} schemas[] = {
    {"manifest", "manifest.json: the most that an agent may do.", &manifest_shape},
    {"policy", "policy.json: the rules that decide each op.", .make = policy_schema},
    {"tool", "tools/NAME.json: a vendor call, an MCP server's tool, or an HTTP profile.",
     &tool_definition_shape},
    {"server", "servers/NAME.json: what the tools of one MCP server share.", .make = server_file_schema},
    {"org", "orgs/NAME.json: one org's vars and extra rules.", .make = org_schema},
    {"op", "One request from an agent.", .make = op_schema},
    {"evidence", "What the supervisor attests about one sandbox.", .make = evidence_schema},
};

Texts schema_names(Arena *arena) {
    Texts names = {0};
    for (size_t i = 0; i < COUNT(schemas); i++)
        PUSH(arena, &names, schemas[i].name);
    return names;
}

static Json *schema_at(Arena *arena, size_t index) {
    Json *schema = json_new_object(arena);
    json_set_text(schema, "$schema", "https://json-schema.org/draft/2020-12/schema");
    json_set_text(schema, "title", text_format(arena, "capgate %s", schemas[index].name));
    json_set_text(schema, "description", schemas[index].description);
    const Json *body =
        schemas[index].shape ? shape_schema(arena, schemas[index].shape) : schemas[index].make(arena);
    for (size_t i = 0; i < body->count; i++)
        json_set(schema, body->items[i].key.data, body->items[i].value);
    return schema;
}

Result schema_named(Arena *arena, const char *name, Json **schema) {
    for (size_t i = 0; i < COUNT(schemas); i++) {
        if (text_equal(schemas[i].name, name)) {
            *schema = schema_at(arena, i);
            return ok();
        }
    }
    return fail(REASON_USAGE, "there is no schema \"%s\"; there are: %s", name,
                texts_join(arena, schema_names(arena), ", "));
}

Result schemas_save(Arena *arena, const char *folder) {
    TRY(directory_make(folder, 0755));
    for (size_t i = 0; i < COUNT(schemas); i++)
        TRY(file_replace(text_format(arena, "%s/%s.schema.json", folder, schemas[i].name),
                         json_pretty(arena, schema_at(arena, i)), 0644));
    return ok();
}
