/* The two kinds of form body, read in order to show them. Whatever is irregular is refused, so that the
 * fields hold everything that the body says. Pure. */
#pragma once

#include "lib/base/text.h"

typedef struct {
    const char *name;
    Bytes value;
    const char *file_name; /* NULL unless it is a file */
    const char *type;      /* may be NULL */
} FormField;
typedef LIST(FormField) FormFields;

/* False unless the body is a URL-encoded or multipart form of at most `fields_max` fields. */
MUST_USE bool form_parse(Arena *arena, const char *content_type, Bytes body, size_t fields_max,
                         FormFields *fields);
/* The same for a query, or a body that is known to be URL-encoded. */
MUST_USE bool form_parse_query(Arena *arena, Bytes query, size_t fields_max, FormFields *fields);
