#include "proxy/parameters.h"

#include <string.h>
#include <strings.h>

/* Names repeat for each element, so a small input could make a huge request. */
#define PARAMETERS_MAX 10000
#define PARAMETER_NAME_MAX 1024

const char *const parameter_style_names[] = {"comma", "repeat", "space", "pipe", "deepObject", "json", NULL};

typedef struct {
    Arena *arena;
    const char *entry; /* its name, for messages */
    bool multipart;
    Parameters *parameters;
} Expansion;

static bool is_container(const Json *value) {
    return value->type == JSON_ARRAY || value->type == JSON_OBJECT;
}

static Bytes plain_text(const Json *value) {
    return value->type == JSON_BOOL ? bytes_of(value->truth ? "true" : "false") : value->text;
}

static Result add(const Expansion *expansion, Parameter parameter) {
    if (expansion->parameters->count == PARAMETERS_MAX)
        return fail(REASON_TOO_LARGE, "input: %s makes more than %d parameters", expansion->entry,
                    PARAMETERS_MAX);
    PUSH(expansion->arena, expansion->parameters, parameter);
    return ok();
}

static Result add_json(const Expansion *expansion, const char *name, const Json *value) {
    return add(expansion, (Parameter){name, json_compact(expansion->arena, value), .json = true});
}

/* An object's names and values take turns. */
static Result add_joined(const Expansion *expansion, const char *name, const Json *value, char separator) {
    AUTO_BUFFER Buffer joined = buffer_new(BUFFER_ROOMY);
    for (size_t i = 0; i < value->count; i++) {
        JsonMember member = value->items[i];
        if (is_container(member.value) || member.value->type == JSON_NULL)
            return fail(REASON_INVALID_REQUEST, "input: %s must hold only text, numbers and booleans",
                        expansion->entry);
        if (i > 0)
            buffer_append_byte(&joined, separator);
        if (value->type == JSON_OBJECT) {
            buffer_append(&joined, member.key);
            buffer_append_byte(&joined, separator);
        }
        buffer_append(&joined, plain_text(member.value));
    }
    return add(expansion, (Parameter){name, bytes_copy(expansion->arena, buffer_bytes(&joined))});
}

static Result check_name(const Expansion *expansion, Bytes key, const char *name) {
    if (key.size == 0 || strlen(key.data) != key.size || strlen(name) > PARAMETER_NAME_MAX)
        return fail(REASON_INVALID_REQUEST, "input: a name in %s is empty, too long or holds U+0000",
                    expansion->entry);
    return ok();
}

/* name[member][0]=value */
static Result add_deep(const Expansion *expansion, const char *name, const Json *value) {
    if (!is_container(value))
        return value->type == JSON_NULL ? ok() : add(expansion, (Parameter){name, plain_text(value)});
    for (size_t i = 0; i < value->count; i++) {
        Bytes key = value->items[i].key;
        key = key.data ? key : bytes_of(text_format(expansion->arena, "%zu", i));
        const char *inner = text_format(expansion->arena, "%s[%s]", name, key.data);
        TRY(check_name(expansion, key, inner));
        if (strpbrk(key.data, "[]"))
            return fail(REASON_INVALID_REQUEST, "input: a name in %s holds a bracket", expansion->entry);
        TRY(add_deep(expansion, inner, value->items[i].value));
    }
    return ok();
}

/* A parameter for each element of an array. What lies deeper is JSON in a multipart form, else in brackets.
 */
static Result add_repeated(const Expansion *expansion, const char *name, const Json *value) {
    bool array = value->type == JSON_ARRAY;
    for (size_t i = 0; i < (array ? value->count : 1); i++) {
        const Json *one = array ? json_at(value, i) : value;
        if (is_container(one) && expansion->multipart)
            TRY(add_json(expansion, name, one));
        else if (is_container(one) && array)
            TRY(add_deep(expansion, text_format(expansion->arena, "%s[%zu]", name, i), one));
        else
            TRY(add_deep(expansion, name, one));
    }
    return ok();
}

/* Servers take "Account" and "account[]" for "account", and PHP reads a dot or a space as "_". */
static bool stands_for(const char *name, const char *other) {
    name += strspn(name, " ");
    for (; *name && *other; name++, other++)
        if (strncasecmp(name, other, 1) != 0 && !(strchr(". _[", *name) && strchr(". _", *other)))
            return false;
    return (!*name || *name == '[') && (!*other || *other == '[');
}

static Result add_members(const Expansion *expansion, const Tool *tool, Texts fixed, const Json *object) {
    for (size_t i = 0; i < object->count; i++) {
        const char *name = object->items[i].key.data;
        TRY(check_name(expansion, object->items[i].key, name));
        bool taken = tool->auth.type == AUTH_QUERY && stands_for(name, tool->auth.name);
        for (size_t j = 0; j < fixed.count; j++)
            taken |= fixed.items[j] != expansion->entry && stands_for(name, fixed.items[j]);
        if (taken)
            return fail(REASON_INVALID_REQUEST, "input: %.80s in %s is not yours to set; leave it out", name,
                        expansion->entry);
        TRY(add_repeated(expansion, name, object->items[i].value));
    }
    return ok();
}

Result parameters_fill(Arena *arena, const Tool *tool, TextPair entry, Texts fixed, bool multipart,
                       const TemplateValues *values, Parameters *parameters) {
    Expansion expansion = {arena, entry.key, multipart, parameters};
    int style = -1;
    for (size_t i = 0; i < tool->request->styles.count; i++)
        if (text_equal(tool->request->styles.items[i].key, entry.key))
            style = name_index(parameter_style_names, tool->request->styles.items[i].value);
    if (style < 0 && !multipart) {
        Bytes text;
        TRY(template_fill(arena, entry.value, TEMPLATE_TEXT, values, &text));
        return text.data ? add(&expansion, (Parameter){entry.key, text}) : ok();
    }
    Json *value;
    TRY(template_fill_json(arena, json_new_text(arena, entry.value), values, &value));
    if (json_type(value) <= JSON_NULL)
        return ok();
    if (style == STYLE_JSON)
        return add_json(&expansion, entry.key, value);
    if (style == STYLE_DEEP_OBJECT || !is_container(value))
        return add_deep(&expansion, entry.key, value);
    if (style == STYLE_REPEAT && value->type == JSON_OBJECT)
        return add_members(&expansion, tool, fixed, value);
    if (style == STYLE_REPEAT || style < 0)
        return add_repeated(&expansion, entry.key, value);
    static const char separators[] = {[STYLE_COMMA] = ',', [STYLE_SPACE] = ' ', [STYLE_PIPE] = '|'};
    return add_joined(&expansion, entry.key, value, separators[style]);
}

Result parameters_encode(Arena *arena, const Tool *tool, TextPairs entries, const TemplateValues *values,
                         const char **encoded) {
    AUTO_ARENA Arena *scratch = arena_new();
    Texts fixed = {0};
    for (size_t i = 0; i < entries.count; i++)
        PUSH(scratch, &fixed, entries.items[i].key);
    Bytes written = bytes_of(*encoded);
    for (Bytes pair; written.size > 0 && bytes_split(&written, '&', &pair);)
        if (percent_decode(scratch, (Bytes){pair.data, strcspn(pair.data, "=&")}, &pair))
            PUSH(scratch, &fixed, pair.data);
    Parameters parameters = {0};
    for (size_t i = 0; i < entries.count; i++)
        TRY(parameters_fill(scratch, tool, entries.items[i], fixed, false, values, &parameters));
    if (parameters.count == 0)
        return ok();
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    buffer_append_text(&out, *encoded ? *encoded : "");
    for (size_t i = 0; i < parameters.count; i++) {
        AUTO_ARENA Arena *one = arena_new();
        if (out.size > 0)
            buffer_append_byte(&out, '&');
        buffer_append_text(&out,
                           url_query_add(one, NULL, parameters.items[i].name, parameters.items[i].value));
    }
    TRY(buffer_check(&out, "The request"));
    *encoded = buffer_take(&out, arena).data;
    return ok();
}
