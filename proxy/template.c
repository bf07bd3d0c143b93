#include "proxy/template.h"

#include "lib/wire/url.h"

#include <string.h>

/* No URL may be longer. */
#define SPANNING_MAX ((size_t)(64 * KIB))

typedef struct {
    Bytes literal;
    const char *place; /* NULL for a literal */
    bool spans;        /* it was written {+place} */
} Part;

/* In a pointer, ~0 to ~3 stand for these. */
static const char pointer_escapes[] = "~/{}";

static bool place_is_valid(const char *place) {
    if (*place != '/')
        return name_is_plain(place, 256, "_-.$");
    for (const char *tilde = place; (tilde = strchr(tilde, '~')); tilde++)
        if (tilde[1] < '0' || tilde[1] > '3')
            return false;
    return true;
}

/* Takes the next part off *rest. */
static Result next_part(Arena *arena, const char **rest, Part *part) {
    const char *at = *rest;
    size_t plain = strcspn(at, "{}");
    if (plain > 0 || at[0] == at[1]) {
        *part = (Part){.literal = {at, plain > 0 ? plain : 1}};
        *rest += plain > 0 ? plain : 2;
        return ok();
    }
    size_t size = strcspn(at + 1, "{}");
    bool spans = at[1] == '+';
    *part = (Part){.place = text_from(arena, (Bytes){at + 1 + spans, size - spans}), .spans = spans};
    if (*at != '{' || at[size + 1] != '}' || !place_is_valid(part->place))
        return fail(REASON_INVALID_REQUEST,
                    "a brace must enclose a name, as in {id}; write {{ and }} for braces");
    *rest += size + 2;
    return ok();
}

/* What follows "root." in a place, "" if the place is just the root, and otherwise NULL. */
static const char *beneath(const char *place, const char *root) {
    size_t size = strlen(root);
    if (strncmp(place, root, size) != 0 || (place[size] && place[size] != '.'))
        return NULL;
    return place + size + (place[size] == '.');
}

static const char *var_of(TextPairs vars, const char *place) {
    for (size_t i = 0; text_starts_with(place, "vars.") && i < vars.count; i++)
        if (text_equal(vars.items[i].key, beneath(place, "vars")))
            return vars.items[i].value;
    return NULL;
}

/* The names that lead to a place's value, from the item or the input. */
static Texts steps_of(Arena *arena, const char *place, bool of_item) {
    Texts steps = {0};
    if (*place != '/') {
        const char *path = beneath(place, of_item ? "item" : "input");
        Bytes rest = bytes_of(path ? path : place);
        for (Bytes name; rest.size > 0 && bytes_split(&rest, '.', &name);)
            PUSH(arena, &steps, text_from(arena, name));
        return steps;
    }
    for (const char *at = place; *at == '/';) {
        char *name = text_before(arena, ++at, "/"), *end = name;
        for (; *at && *at != '/'; at++)
            *end++ =
                (char)(at[0] == '~' && at[1] >= '0' && at[1] <= '3' ? pointer_escapes[*++at - '0'] : *at);
        *end = '\0';
        PUSH(arena, &steps, name);
    }
    return steps;
}

const char *template_place(Arena *arena, const char *name) {
    if (name_is_plain(name, 256, "_-$") && !texts_contain(TEXTS("vars", "call", "input", "item"), name))
        return text_format(arena, "{%s}", name);
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    for (const char *at = name; *at; at++) {
        const char *special = strchr(pointer_escapes, *at);
        if (special)
            buffer_printf(&out, "~%d", (int)(special - pointer_escapes));
        else
            buffer_append_byte(&out, *at);
    }
    return text_format(arena, "{/%s}", buffer_bytes(&out).data);
}

static const Json *look_up(Arena *arena, const TemplateValues *values, const char *place) {
    if (text_starts_with(place, "vars."))
        return json_new_text(arena, var_of(values->vars, place));
    if (text_starts_with(place, "call."))
        return json_get(values->call, beneath(place, "call"));
    bool of_item = values->item && beneath(place, "item");
    const Json *value = of_item ? values->item : values->input;
    if (*place == '/') {
        Texts steps = steps_of(arena, place, false);
        for (size_t i = 0; i < steps.count; i++)
            value = json_get(value, steps.items[i]);
        return value;
    }
    /* This runs for each row of an "$each", so it allocates nothing. */
    const char *path = beneath(place, of_item ? "item" : "input");
    Bytes rest = bytes_of(path ? path : place);
    for (Bytes name; rest.size > 0 && bytes_split(&rest, '.', &name);)
        value = json_get_bytes(value, name);
    return value;
}

/* An array of plain values is joined by commas. */
static Result append_value(Arena *arena, Buffer *out, const char *place, const Json *value, bool escape) {
    for (size_t i = 0; i < (value->type == JSON_ARRAY ? value->count : 1); i++) {
        const Json *one = value->type == JSON_ARRAY ? json_at(value, i) : value;
        if (one->type != JSON_STRING && one->type != JSON_NUMBER && one->type != JSON_BOOL)
            return fail(REASON_INVALID_REQUEST, "input.%s: must be text, a number or a boolean here", place);
        Bytes text = one->type == JSON_BOOL ? bytes_of(one->truth ? "true" : "false") : one->text;
        if (i > 0)
            buffer_append_byte(out, ',');
        buffer_append(out, escape ? bytes_of(percent_encode(arena, text)) : text);
    }
    return ok();
}

/* Many servers decode %2F before they resolve dots, so a value's own slashes count here too. */
static Result check_segment(Arena *arena, Bytes url, size_t at, const char *place) {
    if (memchr(url.data, '?', at))
        return ok();
    size_t start = at;
    while (start > 0 && url.data[start - 1] != '/')
        start--;
    Bytes segment = {url.data + start, strcspn(url.data + start, "/?")};
    if (!url_segment_is_plain(arena, segment) || segment.size == 0)
        return fail(REASON_INVALID_REQUEST, "input.%s: must not be empty or a path step such as \"..\"",
                    place);
    return ok();
}

Result template_fill(Arena *arena, const char *template, TemplateKind kind, const TemplateValues *values,
                     Bytes *text) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    typedef struct {
        size_t at;
        const char *place;
    } Filled;
    LIST(Filled) escaped = {0};
    *text = (Bytes){0};
    for (Part part; *template;) {
        TRY(next_part(arena, &template, &part));
        if (!part.place) {
            buffer_append(&out, part.literal);
            continue;
        }
        const Json *value = look_up(arena, values, part.place);
        if (json_type(value) <= JSON_NULL)
            return ok();
        bool escape = kind == TEMPLATE_URL && !var_of(values->vars, part.place);
        if (escape)
            PUSH(arena, &escaped, (Filled){out.size, part.place});
        if (!escape || !part.spans || value->type != JSON_STRING) {
            TRY(append_value(arena, &out, part.place, value, escape));
            continue;
        }
        if (value->text.size > SPANNING_MAX)
            return fail(REASON_TOO_LARGE, "input.%s: is too long for a URL", part.place);
        Bytes rest = value->text;
        for (const char *slash; (slash = memchr(rest.data, '/', rest.size));) {
            size_t size = (size_t)(slash - rest.data);
            buffer_printf(&out, "%s/", percent_encode(arena, (Bytes){rest.data, size}));
            PUSH(arena, &escaped, (Filled){out.size, part.place});
            rest = (Bytes){slash + 1, rest.size - size - 1};
        }
        buffer_append_text(&out, percent_encode(arena, rest));
    }
    TRY(buffer_check(&out, "The request"));
    *text = buffer_take(&out, arena);
    for (size_t i = 0; i < escaped.count; i++)
        TRY(check_segment(arena, *text, escaped.items[i].at, escaped.items[i].place));
    return ok();
}

static Result fill_string(Arena *arena, const char *template, const TemplateValues *values, Json **json) {
    const char *rest = template;
    Part part = {0};
    if (*rest)
        TRY(next_part(arena, &rest, &part));
    if (part.place && !*rest) {
        *json = (Json *)look_up(arena, values, part.place);
        return ok();
    }
    Bytes text;
    TRY(template_fill(arena, template, TEMPLATE_TEXT, values, &text));
    *json = json_new_bytes(arena, text);
    return ok();
}

static Result fill_each(Arena *arena, const Json *template, const TemplateValues *values, Json **json) {
    const Json *list = look_up(arena, values, json_get_text(template, "$each"));
    *json = json_type(list) == JSON_ARRAY ? json_new_array(arena) : NULL;
    for (size_t i = 0; *json && i < list->count; i++) {
        if (values->arena_max && arena_size(arena) > values->arena_max)
            break;
        TemplateValues inside = *values;
        inside.item = json_at(list, i);
        Json *element;
        TRY(template_fill_json(arena, json_get(template, "$item"), &inside, &element));
        if (element)
            json_append(*json, element);
    }
    return ok();
}

Result template_fill_json(Arena *arena, const Json *template, const TemplateValues *values, Json **json) {
    *json = (Json *)template;
    if (json_text(template))
        return fill_string(arena, json_text(template), values, json);
    if (json_get(template, "$each"))
        return fill_each(arena, template, values, json);
    if (json_count(template) == 0)
        return ok();
    Json *filled = template->type == JSON_ARRAY ? json_new_array(arena) : json_new_object(arena);
    for (size_t i = 0; i < template->count; i++) {
        Json *member;
        TRY(template_fill_json(arena, template->items[i].value, values, &member));
        if (member && template->type == JSON_ARRAY)
            json_append(filled, member);
        else if (member)
            json_add_member(filled, template->items[i].key, member);
    }
    *json = filled->count > 0 ? filled : NULL;
    return ok();
}

/* *schema is that of the place's value, or NULL if nothing is known of it. */
static Result check_place(Arena *arena, const TemplateScope *scope, const char *place,
                          const Schema **schema) {
    *schema = NULL;
    if (var_of(scope->vars, place))
        return ok();
    if (text_starts_with(place, "vars."))
        return fail(REASON_INVALID_REQUEST,
                    "{%s} has no value; give it one in the vars of orgs/NAME.json or of the tool", place);
    if (text_starts_with(place, "call.") ? !texts_contain(scope->call, beneath(place, "call"))
                                         : !scope->input)
        return fail(REASON_INVALID_REQUEST, "{%s} cannot be used here", place);
    if (text_starts_with(place, "call.")) {
        if (scope->names_call)
            *scope->names_call = true;
        return ok();
    }
    bool of_item = scope->in_each && beneath(place, "item");
    *schema = of_item ? scope->item : scope->input;
    Texts steps = steps_of(arena, place, of_item);
    for (size_t i = 0; *schema && i < steps.count; i++) {
        const char *name = steps.items[i];
        if (!schema_property(*schema, name) && !schema_is_open(*schema))
            return fail(REASON_INVALID_REQUEST, "{%s} is not a property of the input", place);
        if (scope->always && !schema_always_has(*schema, name))
            return fail(REASON_INVALID_REQUEST, "{%s} must be required or have a default to be used here",
                        place);
        *schema = schema_property(*schema, name);
    }
    return ok();
}

Result template_check(Arena *arena, const char *template, const TemplateScope *scope) {
    for (Part part; *template;) {
        const Schema *schema;
        TRY(next_part(arena, &template, &part));
        if (part.place)
            TRY(check_place(arena, scope, part.place, &schema));
    }
    return ok();
}

Result template_check_json(Arena *arena, const Json *template, const TemplateScope *scope) {
    if (json_text(template))
        return template_check(arena, json_text(template), scope);
    if (!json_get(template, "$each")) {
        for (size_t i = 0; i < json_count(template); i++)
            TRY(template_check_json(arena, template->items[i].value, scope));
        return ok();
    }
    const char *list = json_get_text(template, "$each");
    if (!list || !json_get(template, "$item") || template->count != 2)
        return fail(REASON_INVALID_REQUEST, "$each names an array of the input, and goes with $item alone");
    const Schema *schema;
    TRY(check_place(arena, scope, list, &schema));
    TemplateScope inside = *scope;
    inside.in_each = true;
    inside.item = schema ? schema_items(schema) : NULL;
    return template_check_json(arena, json_get(template, "$item"), &inside);
}

const char *template_fixed_start(Arena *arena, const char *template, TextPairs vars, bool *whole) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    *whole = true;
    for (Part part; *whole && *template;) {
        *whole = succeeded(next_part(arena, &template, &part)) && (!part.place || var_of(vars, part.place));
        if (*whole)
            buffer_append(&out, part.place ? bytes_of(var_of(vars, part.place)) : part.literal);
    }
    return buffer_take(&out, arena).data;
}
