/* Text in the charset that it declares, as UTF-8. Nothing is guessed. Pure. */
#pragma once

#include "base/buffer.h"

/* What the body's byte-order mark says, or else the type, or else an XML declaration. NULL for UTF-8, and
   unless the type is one of text. */
const char *charset_declared(Arena *arena, const char *content_type, Bytes body);
/* False if the charset is unknown or the bytes are not in it, and when `out` overflows. */
MUST_USE bool charset_convert(const char *charset, Bytes bytes, Buffer *out);
/* The type of the converted text. */
const char *charset_relabel(Arena *arena, const char *content_type);
