/* The server name in a TLS ClientHello (RFC 8446 section 4.1.2, RFC 6066 section 3). Pure. */
#pragma once

#include "lib/base/text.h"

#define TLS_HANDSHAKE_RECORD 0x16

typedef enum { HELLO_MALFORMED, HELLO_INCOMPLETE, HELLO_WHOLE } HelloState;

/* `sent` is the start of a connection; the hello may span records. *name is NULL if it has none. More than
 * one name, or one that is not plain ASCII, is malformed. */
HelloState hello_server_name(Arena *arena, Bytes sent, const char **name);
