/* Text in the charset that it declares, as UTF-8. Nothing is guessed. Pure. */
#pragma once

#include "lib/base/buffer.h"

/* NULL unless the type is one of text, and it or the body's byte-order mark names a charset other than UTF-8.
 */
const char *charset_declared(Arena *arena, const char *content_type, Bytes body);
/* False if the charset is unknown or the bytes are not in it, and when `out` overflows. */
MUST_USE bool charset_convert(const char *charset, Bytes bytes, Buffer *out);
/* The type of the converted text. */
const char *charset_relabel(Arena *arena, const char *content_type);
