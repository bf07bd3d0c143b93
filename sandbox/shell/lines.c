#include "sandbox/shell/lines.h"

#include "sandbox/shell/content.h"

#include <ctype.h>
#include <string.h>

#define CHUNK_SIZE (64 * KIB)
#define WORD_MAX 512

int64_t lines_ended(Bytes text) {
    int64_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == '\n';
    return count;
}

/* A space beside a digit may be inside a number. */
static bool parts_words(Bytes text, size_t at) {
    int byte = (unsigned char)text.data[at];
    if (byte == ' ')
        return at + 1 < text.size && !isdigit((unsigned char)text.data[at - 1]) &&
               !isdigit((unsigned char)text.data[at + 1]);
    return !byte || (byte < 0x80 && !isalnum(byte) && !strchr("._%+-'@", byte));
}

size_t line_whole_words(Bytes start) {
    for (size_t size = start.size; size > 1 && start.size - size < WORD_MAX; size--)
        if (parts_words(start, size - 1))
            return size;
    return start.size;
}

Result lines_locate(int fd, int64_t size, const Op *op, LineSpan *span) {
    *span = (LineSpan){.start = op->start_line > 1 ? size : op->offset, .end = size, .first_line = 1};
    int64_t line_start = 0;
    for (int64_t done = 0; done < size; done += CHUNK_SIZE) {
        AUTO_ARENA Arena *arena = arena_new();
        Bytes chunk;
        TRY(content_read(arena, fd, done, (size_t)(size - done < CHUNK_SIZE ? size - done : CHUNK_SIZE),
                         &chunk));
        const char *end = chunk.data + chunk.size;
        for (const char *at = chunk.data; (at = memchr(at, '\n', (size_t)(end - at)));) {
            line_start = done + (++at - chunk.data);
            int64_t line = ++span->total_lines + 1;
            if (line == op->start_line)
                span->start = line_start;
            if (line_start <= span->start)
                span->first_line = line;
            else if (line - span->first_line == op->line_count)
                span->end = line_start;
        }
    }
    span->total_lines += line_start < size;
    return ok();
}
