#include "lib/net/form.h"

#include "lib/net/http.h"

#include <string.h>

/* Takes `prefix`, in any letter case, off the front. */
static bool skip(Bytes *rest, const char *prefix) {
    size_t size = strlen(prefix);
    if (!bytes_is_any_case(bytes_slice(*rest, 0, size), prefix))
        return false;
    *rest = bytes_slice(*rest, size, rest->size);
    return true;
}

/* Takes what precedes `end` off the front, and `end` too. */
static bool take_until(Bytes *rest, const char *end, Bytes *taken) {
    const char *found = rest->size ? memmem(rest->data, rest->size, end, strlen(end)) : NULL;
    if (!found)
        return false;
    *taken = (Bytes){rest->data, (size_t)(found - rest->data)};
    *rest = bytes_slice(*rest, taken->size + strlen(end), rest->size);
    return true;
}

/* Servers differ on whether a backslash escapes the quote that ends a name, so none is taken. */
static bool take_text(Arena *arena, Bytes *rest, const char *end, const char **text) {
    Bytes taken = {0};
    if (!take_until(rest, end, &taken))
        return false;
    *text = text_from(arena, taken);
    return utf8_valid(taken) && strlen(*text) == taken.size && !strpbrk(*text, "\r\n\\");
}

/* The headers are those that the HTML standard has a browser write, in its order. */
static bool read_part(Arena *arena, Bytes part, FormField *field) {
    if (!skip(&part, "\r\nContent-Disposition: form-data; name=\"") ||
        !take_text(arena, &part, "\"", &field->name))
        return false;
    if (skip(&part, "; filename=\"") && !take_text(arena, &part, "\"", &field->file_name))
        return false;
    if (!skip(&part, "\r\n") ||
        (skip(&part, "Content-Type: ") && !take_text(arena, &part, "\r\n", &field->type)))
        return false;
    bool headers_end = skip(&part, "\r\n");
    field->value = part;
    return headers_end;
}

static bool parse_multipart(Arena *arena, const char *boundary, Bytes rest, size_t fields_max,
                            FormFields *fields) {
    const char *delimiter = text_format(arena, "\r\n--%s", boundary);
    Bytes part = {0};
    if (!take_until(&rest, delimiter + 2, &part) || part.size > 0)
        return false;
    while (!bytes_is(rest, "--\r\n") && !bytes_is(rest, "--")) {
        FormField field = {0};
        if (fields->count == fields_max || !take_until(&rest, delimiter, &part) ||
            !read_part(arena, part, &field))
            return false;
        PUSH(arena, fields, field);
    }
    return true;
}

bool form_parse_query(Arena *arena, Bytes query, size_t fields_max, FormFields *fields) {
    *fields = (FormFields){0};
    size_t count = 0;
    for (Bytes rest = query, pair; bytes_split(&rest, '&', &pair);)
        count++;
    HttpParameters parameters = {0};
    if (count > fields_max || failed(http_parameters_parse(arena, query, &parameters)))
        return false;
    for (size_t i = 0; i < parameters.count; i++)
        PUSH(arena, fields, (FormField){parameters.items[i].name, bytes_of(parameters.items[i].value)});
    return true;
}

bool form_parse(Arena *arena, const char *content_type, Bytes body, size_t fields_max, FormFields *fields) {
    Bytes type = bytes_of(content_type);
    *fields = (FormFields){0};
    if (skip(&type, "application/x-www-form-urlencoded"))
        return (type.size == 0 || skip(&type, ";")) && form_parse_query(arena, body, fields_max, fields);
    if (!skip(&type, "multipart/form-data;"))
        return false;
    type = bytes_trim(type);
    return skip(&type, "boundary=") && name_is_plain(text_from(arena, type), 70, "'+_-.") &&
           parse_multipart(arena, text_from(arena, type), body, fields_max, fields);
}
