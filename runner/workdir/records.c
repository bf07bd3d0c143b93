#include "runner/workdir/records.h"

#include "lib/base/file.h"

#include <string.h>
#include <unistd.h>

Result records_read(int fd, int64_t *offset, RecordFunction *function, void *context) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes text;
    if (lseek(fd, *offset, SEEK_SET) < 0)
        return fail_errno("cannot read");
    TRY(fd_read_all(arena, fd, GIB, &text));
    const char *end = memrchr(text.data, '\n', text.size);
    text.size = end ? (size_t)(end - text.data) + 1 : 0;
    *offset += (int64_t)text.size;
    for (Bytes line; bytes_split(&text, '\n', &line);) {
        AUTO_ARENA Arena *scratch = arena_new();
        Json *record = NULL;
        if (line.size > 0 && succeeded(json_parse(scratch, line, &record)))
            function(context, record);
    }
    return ok();
}

/* The opening line end closes whatever was cut short before. */
void records_add(Buffer *pending, const Json *record) {
    AUTO_ARENA Arena *arena = arena_new();
    if (pending->size == 0)
        buffer_append_byte(pending, '\n');
    buffer_append(pending, json_line(arena, record));
}

Result records_append(int fd, Buffer *pending) {
    Result written = fd_write_all(fd, buffer_bytes(pending));
    buffer_clear(pending);
    return written;
}
