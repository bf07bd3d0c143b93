/* Text in the charset that its Content-Type declares, as UTF-8. Nothing is guessed. Pure. */
#pragma once

#include "base/buffer.h"

/* NULL unless the type is one of text and names a charset other than UTF-8. */
const char *charset_declared(Arena *arena, const char *content_type);
/* False if the charset is unknown or the bytes are not in it, and when `out` overflows. */
MUST_USE bool charset_convert(const char *charset, Bytes bytes, Buffer *out);
/* The type of the converted text. */
const char *charset_relabel(Arena *arena, const char *content_type);
