#include "lib/ledger/export.h"

#include "lib/wire/event.h"

void export_write_header(Buffer *out, const char *org, int64_t size) {
    buffer_append_text(out, "{\"ledger\":");
    buffer_append_quoted(out, bytes_of(org));
    buffer_printf(out, ",\"version\":1,\"size\":%ld}\n", size);
}

void export_write_leaves(Buffer *out, int64_t from, Bytes hashes) {
    AUTO_ARENA Arena *arena = arena_new();
    buffer_printf(out, "{\"leaves\":\"%s\",\"from\":%ld}\n", base64_encode(arena, hashes), from);
}

void export_write_event(Buffer *out, int64_t position, Bytes encoded) {
    event_write(out, position, encoded);
    buffer_append_byte(out, '\n');
}

void export_write_checkpoint(Buffer *out, Bytes note) {
    buffer_append_text(out, "{\"checkpoint\":");
    buffer_append_quoted(out, note);
    buffer_append_text(out, "}\n");
}
