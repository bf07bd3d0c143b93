#include "lib/net/http.h"

#include <string.h>
#include <strings.h>

const char *http_header(HttpHeaders headers, const char *name) {
    for (size_t i = 0; i < headers.count; i++)
        if (strcasecmp(headers.items[i].name, name) == 0)
            return headers.items[i].value;
    return NULL;
}

bool http_token_valid(const char *text) {
    return name_is_plain(text, SIZE_MAX, "!#$%&'*+-.^_`|~");
}

bool http_header_value_valid(Bytes value) {
    for (size_t i = 0; i < value.size; i++) {
        unsigned char byte = (unsigned char)value.data[i];
        if ((byte < ' ' && byte != '\t') || byte == 0x7f)
            return false;
    }
    return value.data != NULL;
}

bool http_media_type_is_json(const char *content_type) {
    if (!content_type)
        return false;
    Bytes type = bytes_trim((Bytes){content_type, strcspn(content_type, ";")});
    const char *end = type.data + type.size;
    return type.size > 5 && strchr("/+", end[-5]) && strncasecmp(end - 4, "json", 4) == 0;
}

static bool decode_component(Arena *arena, Bytes raw, const char **text) {
    char *spaced = text_from(arena, raw);
    for (size_t i = 0; i < raw.size; i++)
        if (spaced[i] == '+')
            spaced[i] = ' ';
    Bytes decoded;
    if (!percent_decode(arena, (Bytes){spaced, raw.size}, &decoded))
        return false;
    *text = decoded.data;
    return !memchr(decoded.data, '\0', decoded.size) && utf8_valid(decoded);
}

Result http_parameters_parse(Arena *arena, Bytes text, HttpParameters *parameters) {
    *parameters = (HttpParameters){0};
    for (Bytes pair; bytes_split(&text, '&', &pair);) {
        if (pair.size == 0)
            continue;
        const char *equals = memchr(pair.data, '=', pair.size);
        size_t name_size = equals ? (size_t)(equals - pair.data) : pair.size;
        Bytes value = equals ? (Bytes){equals + 1, pair.size - name_size - 1} : BYTES("");
        HttpParameter parameter;
        if (!decode_component(arena, (Bytes){pair.data, name_size}, &parameter.name) ||
            !decode_component(arena, value, &parameter.value))
            return fail(REASON_INVALID_REQUEST, "Parameter %zu is not percent-encoded UTF-8 without NUL.",
                        parameters->count + 1);
        PUSH(arena, parameters, parameter);
    }
    return ok();
}

const char *http_parameter(HttpParameters parameters, const char *name) {
    for (size_t i = 0; i < parameters.count; i++)
        if (text_equal(parameters.items[i].name, name))
            return parameters.items[i].value;
    return NULL;
}
