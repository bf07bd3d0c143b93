/* What the HTTP server and client share: headers, query strings and TLS material. Pure. */
#pragma once

#include "lib/base/secret.h"

typedef struct {
    const char *name;
    const char *value;
} HttpHeader;
typedef LIST(HttpHeader) HttpHeaders;

/* .headers = HTTP_HEADERS({"Accept", "application/json"}, {"X-Id", id}) */
#define HTTP_HEADERS(...) ((HttpHeaders){(HttpHeader[]){__VA_ARGS__}, COUNT(((HttpHeader[]){__VA_ARGS__}))})

/* The first value under that name, in any letter case, or NULL. */
const char *http_header(HttpHeaders headers, const char *name);
bool http_token_valid(const char *text); /* a method or a header's name */
bool http_header_value_valid(Bytes value);
const char *http_status_phrase(int status);
bool http_media_type_is_json(const char *content_type); /* application/json or any +json; NULL is not */

typedef struct {
    const char *name;
    const char *value; /* "" for a bare name */
} HttpParameter;
typedef LIST(HttpParameter) HttpParameters;

/* A query string or a form, in order, with '+' as a space. Refuses bad escapes, NUL and invalid UTF-8. */
MUST_USE Result http_parameters_parse(Arena *arena, Bytes text, HttpParameters *parameters);
const char *http_parameter(HttpParameters parameters, const char *name); /* the first, or NULL */

/* PEM text, copied by whoever takes it. */
typedef struct {
    Bytes certificate; /* ours, leaf first, then any intermediates */
    const Secret *key;
    Bytes authorities; /* whom the peer's certificate must chain to */
} TlsFiles;
