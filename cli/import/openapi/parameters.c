/* An operation's parameters, as inputs and as the places in its request that they fill. */
#include "cli/import/openapi/description.h"

#include "proxy/template.h"
#include "proxy/tool.h"

#include <string.h>
#include <strings.h>

enum { INPUT_NAME_MAX = 64, INPUT_STEM_MAX = 48, PARAMETERS_MAX = 1000 };

const char *operation_add_input(Operation *operation, const char *name, const char *place, Json *schema,
                                const char *about, bool required) {
    Arena *arena = operation->arena;
    const char *plain = plain_name(arena, name, "-."), *input = *plain ? plain : place;
    if (strlen(input) > INPUT_NAME_MAX || map_get(operation->inputs, bytes_of(input))) {
        input = text_format(arena, "%.*s_%s", INPUT_STEM_MAX, plain, place);
        /* Nothing else may tell DateSent< from DateSent>. */
        if (!text_equal(plain, name))
            json_set_text(schema, "title", name);
    }
    for (size_t number = operation->properties->count; map_put(operation->inputs, bytes_of(input), schema);
         number++)
        input = text_format(arena, "%.*s_%s%zu", INPUT_STEM_MAX, plain, place, number);
    json_set_text(schema, "description", about);
    json_add_member(operation->properties, bytes_of(input), schema);
    if (required)
        json_append(operation->required, json_new_text(arena, input));
    return input;
}

Json *operation_group(Operation *operation, const char *group) {
    return json_get(operation->request, group) ?: json_set_object(operation->request, group);
}

bool operation_sends_token(const Operation *operation, const char *name) {
    const char *type = json_find_text(operation->tool, "/auth/type") ?: "";
    return (text_equal(type, "bearer") || text_starts_with(type, "oauth2")) &&
           texts_contain_any_case(TEXTS("token", "access_token", "oauth_token"), name);
}

static bool is_scalar(const Json *schema) {
    return json_get(schema, "type") && !declares_type(schema, "array") && !declares_type(schema, "object");
}

Result operation_set_style(Operation *operation, const char *name, const Json *declared, const Json *schema) {
    static const char *const styles[][2] = {{"form", "comma"},         {"spaceDelimited", "space"},
                                            {"pipeDelimited", "pipe"}, {"deepObject", "deepObject"},
                                            {"csv", "comma"},          {"ssv", "space"},
                                            {"pipes", "pipe"},         {"multi", "repeat"}};
    if (is_scalar(schema))
        return ok();
    bool swagger = operation->description->version == SWAGGER_2;
    const char *written = swagger ? json_get_text(declared, "collectionFormat") ?: "csv"
                                  : json_get_text(declared, "style") ?: "form";
    const Json *explode = json_get(declared, "explode");
    bool explodes = explode ? json_truth(explode) : text_equal(written, "form");
    for (size_t i = 0; i < COUNT(styles); i++) {
        if (!text_equal(styles[i][0], written))
            continue;
        const char *style = explodes && !text_equal(written, "deepObject") ? "repeat" : styles[i][1];
        const char *other = json_get_text(json_get(operation->request, "styles"), name);
        if (other && !text_equal(other, style))
            return UNFIT("its query and its form write a field of this name in different styles");
        json_set_text(operation_group(operation, "styles"), name, style);
        return ok();
    }
    return UNFIT("the style \"%.100s\" is not supported", written);
}

/* The operation's own take the place of its path's. By "in name". */
static Result gather(Operation *operation, Map *parameters) {
    const Json *lists[] = {json_get(operation->item, "parameters"), json_get(operation->json, "parameters")};
    if (json_count(lists[0]) + json_count(lists[1]) > PARAMETERS_MAX)
        return fail(REASON_TOO_LARGE, "it has more than %d parameters", PARAMETERS_MAX);
    for (size_t k = 0; k < COUNT(lists); k++)
        for (size_t i = 0; i < json_count(lists[k]); i++) {
            const Json *parameter = json_at(lists[k], i);
            TRY(description_follow(operation->description, &parameter));
            const char *name = json_get_text(parameter, "name"), *in = json_get_text(parameter, "in");
            if (!name || !*name || !in)
                return UNFIT("a parameter lacks its \"name\" or its \"in\"");
            TRY(description_spend(operation->description,
                                  strlen(name) + strlen(in) +
                                      json_bytes(json_get(parameter, "description")).size));
            name = text_equal(in, "header") ? text_lower(operation->arena, name) : name;
            map_put(parameters, bytes_of(text_format(operation->arena, "%s %s", in, name)),
                    (void *)parameter);
        }
    return ok();
}

static Result parameter_schema(Operation *operation, const Json *parameter, Json **schema) {
    const Json *declared =
        json_get(parameter, "schema") ?: json_get(json_at(json_get(parameter, "content"), 0), "schema");
    return operation_schema(
        operation, declared || operation->description->version != SWAGGER_2 ? declared : parameter, schema);
}

/* A path's or a header's value is a scalar, or a list with commas. */
static Result check_simple(const Json *parameter, const Json *schema, bool in_path) {
    const char *style = json_get_text(parameter, "style") ?: "simple";
    const char *separator = json_get_text(parameter, "collectionFormat") ?: "csv";
    if (declares_type(schema, "object"))
        return UNFIT("an object in a %s is not supported", in_path ? "path" : "header");
    if (declares_type(schema, "array") &&
        (!text_equal(separator, "csv") ||
         (!text_equal(style, "simple") && json_truth(json_get(parameter, "explode")))))
        return UNFIT("a list in a %s can be joined only by commas", in_path ? "path" : "header");
    return ok();
}

/* A variable that is not declared is text. {+name}, {name+} and {name=shelves/...} span segments. */
static Result add_path_variable(Operation *operation, const char *written, const Map *parameters,
                                const char **place) {
    Arena *arena = operation->arena;
    const char *name = text_before(arena, written + (*written == '+'), "+="), *rest = written + strlen(name);
    const Json *parameter = map_get(parameters, bytes_of(text_format(arena, "path %s", written)))
                                ?: map_get(parameters, bytes_of(text_format(arena, "path %s", name)));
    bool spans = *written == '+' || text_equal(rest, "+") || strchr(rest, '/') || strstr(rest, "**") ||
                 json_truth(json_get(parameter, "allowReserved")) ||
                 json_truth(json_get(parameter, "x-ms-skip-url-encoding"));
    Json *schema = JSON_OF(arena, {"type", "string"});
    if (parameter)
        TRY(parameter_schema(operation, parameter, &schema));
    TRY(check_simple(parameter, schema, true));
    const char *style = json_get_text(parameter, "style");
    const char *lead = text_equal(style, "label") ? "."
                       : text_equal(style, "matrix")
                           ? text_format(arena, ";%s=", percent_encode(arena, bytes_of(name)))
                           : "";
    const char *input =
        operation_add_input(operation, name, "path", schema, json_get_text(parameter, "description"), true);
    *place = text_format(arena, "%s{%s%s", lead, spans ? "+" : "", template_place(arena, input) + 1);
    return ok();
}

static Result add_url(Operation *operation, const char *base_url, const Map *parameters) {
    Arena *arena = operation->arena;
    if (*operation->path != '/')
        return UNFIT("its path does not start with /");
    AUTO_BUFFER Buffer url = buffer_new(BUFFER_ROOMY);
    Map *places = map_new_in(arena);
    buffer_append_text(&url, base_url);
    for (const char *at = operation->path; *at && *at != '#'; at++) {
        size_t size = *at == '{' ? strcspn(at + 1, "{}") : 0;
        if (*at == '}' || (*at == '{' && (size == 0 || at[size + 1] != '}')))
            return UNFIT("the braces in its path do not enclose a name");
        if (*at == '{') {
            const char *name = text_from(arena, (Bytes){at + 1, size}),
                       *place = map_get(places, bytes_of(name));
            TRY(description_spend(operation->description, size));
            if (!place)
                TRY(in_context(add_path_variable(operation, name, parameters, &place), "parameter %.100s",
                               name));
            map_put(places, bytes_of(name), (void *)place);
            buffer_append_text(&url, place);
            at += size + 1;
        } else if ((unsigned char)*at <= ' ' || (unsigned char)*at > '~' || strchr("\"<>\\^`|", *at)) {
            buffer_printf(&url, "%%%02X", (unsigned char)*at);
        } else {
            buffer_append_byte(&url, *at);
        }
    }
    json_set_bytes(operation->request, "url", buffer_bytes(&url));
    return ok();
}

/* Whether it is the place of the tool's credential. */
static bool carries_secret(const Operation *operation, const char *in, const char *name) {
    const Json *auth = json_get(operation->tool, "auth");
    const char *carrier = json_get_text(auth, "name");
    return carrier && text_equal(json_get_text(auth, "type"), in) && strcasecmp(carrier, name) == 0;
}

static Result add_query(Operation *operation, const char *name, const Json *parameter) {
    if (texts_contain_any_case(TEXTS("_method", "$httpMethod"), name))
        return json_truth(json_get(parameter, "required")) ? UNFIT("an agent may not override the method")
                                                           : ok();
    Json *schema = NULL;
    TRY(parameter_schema(operation, parameter, &schema));
    const Json *content = json_get(parameter, "content");
    if (json_type(content) == JSON_OBJECT && content->count &&
        media_is_json(media_essence(operation->arena, content->items[0].key.data)))
        json_set_text(operation_group(operation, "styles"), name, "json");
    else
        TRY(operation_set_style(operation, name, parameter, schema));
    const char *input = operation_add_input(
        operation, name, "query", schema, json_get_text(parameter, "description"),
        json_truth(json_get(parameter, "required")) && !operation_sends_token(operation, name));
    json_set_text(operation_group(operation, "query"), name, template_place(operation->arena, input));
    PUSH(operation->arena, &operation->query, (QueryInput){name, input, parameter, schema});
    return ok();
}

static Result add_header(Operation *operation, const char *name, const Json *parameter) {
    bool required = json_truth(json_get(parameter, "required"));
    /* OpenAPI itself says to ignore these three. */
    if (texts_contain_any_case(TEXTS("Accept", "Content-Type", "Authorization"), name) ||
        header_is_reserved(name))
        return ok();
    /* With one of these an agent could make a read into a write, or send a session of its own. */
    if (texts_contain_any_case(
            TEXTS("X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override", "Cookie"), name))
        return required ? UNFIT("an agent may not set this header") : ok();
    Json *schema = NULL;
    TRY(parameter_schema(operation, parameter, &schema));
    TRY(check_simple(parameter, schema, false));
    const char *input =
        operation_add_input(operation, name, "header", schema, json_get_text(parameter, "description"),
                            required && !operation_sends_token(operation, name));
    json_set_text(operation_group(operation, "headers"), name, template_place(operation->arena, input));
    return ok();
}

static Result add_parameter(Operation *operation, const Json *parameter, Parameters *rest) {
    const char *name = json_get_text(parameter, "name"), *in = json_get_text(parameter, "in");
    if (text_equal(in, "path") || carries_secret(operation, in, name))
        return ok();
    if (text_equal(in, "query"))
        return add_query(operation, name, parameter);
    if (text_equal(in, "header"))
        return add_header(operation, name, parameter);
    if (text_equal(in, "cookie"))
        return json_truth(json_get(parameter, "required")) ? UNFIT("a tool cannot send a cookie") : ok();
    if (operation->description->version != SWAGGER_2 ||
        (!text_equal(in, "body") && !text_equal(in, "formData")))
        return UNFIT("\"in\": \"%.100s\" is not supported", in);
    PUSH(operation->arena, rest, parameter);
    return ok();
}

Result operation_add_parameters(Operation *operation, const char *base_url, Parameters *rest) {
    Map *parameters = map_new_in(operation->arena);
    TRY(gather(operation, parameters));
    TRY(add_url(operation, base_url, parameters));
    for (MapCursor at = {0}; map_next(parameters, &at);)
        TRY(in_context(add_parameter(operation, at.value, rest), "parameter %.100s",
                       json_get_text(at.value, "name")));
    return ok();
}
