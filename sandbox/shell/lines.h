/* Lines of a file. A line ends after its \n, or with the file; so a CRLF file has the same lines. */
#pragma once

#include "lib/wire/op.h"

typedef struct {
    int64_t start, end; /* bytes; `start` may lie past the file's end */
    int64_t first_line; /* the one that `start` is in, from 1 */
    int64_t total_lines;
} LineSpan;

/* What the op's offset, start_line and line_count select. Reads the file once, in constant memory. */
MUST_USE Result lines_locate(int fd, int64_t size, const Op *op, LineSpan *span);
/* How many lines end within the text. */
int64_t lines_ended(Bytes text);
/* Where to cut the start of a line that is too long, so that no address or number is split and missed by a
 * mask. */
size_t line_whole_words(Bytes start);
