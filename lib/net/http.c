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

/* libmicrohttpd has these too, but loading it would slow the start of every egress process. */
const char *http_status_phrase(int status) {
    // clang-format off
    static const char *const phrases[] = {
        [100] = "Continue", [101] = "Switching Protocols", [102] = "Processing", [200] = "OK",
        [201] = "Created", [202] = "Accepted", [203] = "Non-Authoritative Information", [204] = "No Content",
        [205] = "Reset Content", [206] = "Partial Content", [207] = "Multi-Status",
        [208] = "Already Reported", [226] = "IM Used", [300] = "Multiple Choices",
        [301] = "Moved Permanently", [302] = "Found", [303] = "See Other", [304] = "Not Modified",
        [305] = "Use Proxy", [307] = "Temporary Redirect", [308] = "Permanent Redirect",
        [400] = "Bad Request", [401] = "Unauthorized", [402] = "Payment Required", [403] = "Forbidden",
        [404] = "Not Found", [405] = "Method Not Allowed", [406] = "Not Acceptable",
        [407] = "Proxy Authentication Required", [408] = "Request Timeout", [409] = "Conflict",
        [410] = "Gone", [411] = "Length Required", [412] = "Precondition Failed", [413] = "Payload Too Large",
        [414] = "URI Too Long", [415] = "Unsupported Media Type", [416] = "Range Not Satisfiable",
        [417] = "Expectation Failed", [421] = "Misdirected Request", [422] = "Unprocessable Entity",
        [423] = "Locked", [424] = "Failed Dependency", [426] = "Upgrade Required",
        [428] = "Precondition Required", [429] = "Too Many Requests",
        [431] = "Request Header Fields Too Large", [451] = "Unavailable For Legal Reasons",
        [500] = "Internal Server Error", [501] = "Not Implemented", [502] = "Bad Gateway",
        [503] = "Service Unavailable", [504] = "Gateway Timeout", [505] = "HTTP Version Not Supported",
        [506] = "Variant Also Negotiates", [507] = "Insufficient Storage", [508] = "Loop Detected",
        [510] = "Not Extended", [511] = "Network Authentication Required",
    };
    // clang-format on
    return (size_t)status < COUNT(phrases) && phrases[status] ? phrases[status] : "<unknown>";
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
