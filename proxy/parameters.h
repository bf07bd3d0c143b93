/* How a value of the input becomes the parameters of a query or a form, in the styles that OpenAPI has. A
 * name that the input chooses never stands in for one that the definition or the credential uses. Pure. */
#pragma once

#include "proxy/template.h"
#include "proxy/tool.h"

typedef enum {
    STYLE_COMMA,
    STYLE_REPEAT,
    STYLE_SPACE,
    STYLE_PIPE,
    STYLE_DEEP_OBJECT,
    STYLE_JSON
} ParameterStyle;
extern const char *const parameter_style_names[];

typedef struct {
    const char *name;
    Bytes value;
    bool json; /* the value is JSON text */
} Parameter;
typedef LIST(Parameter) Parameters;

/* Appends what one entry of the definition stands for, which is nothing if its input is absent. `fixed` are
 * the entries beside it. In a multipart form, and with no style, an array repeats and an object is JSON. */
MUST_USE Result parameters_fill(Arena *arena, const Tool *tool, TextPair entry, Texts fixed, bool multipart,
                                const TemplateValues *values, Parameters *parameters);
/* Appends all the entries, percent-encoded, to *encoded, which may be NULL. */
MUST_USE Result parameters_encode(Arena *arena, const Tool *tool, TextPairs entries,
                                  const TemplateValues *values, const char **encoded);
