/* The standard streams, which other processes share and so must stay in blocking mode. These functions wait
 * for readiness first, so a slow reader or a silent writer never stalls heartbeats or signals: they yield. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/task.h"

/* A line on stderr for a person, safe for a terminal. */
void notice(const char *format, ...) PRINTF(1);
/* Gives later notices to a function that does not yield, each as a line without its end. NULL undoes it. */
typedef void NoticeFunction(void *context, const char *line);
void notices_divert(NoticeFunction *function, void *context);

MUST_USE Result stream_write(Loop *loop, int fd, Bytes bytes);
/* The same for an agent's text: a terminal gets nothing that it would act on but line ends and tabs. */
MUST_USE Result stream_show(Loop *loop, int fd, Bytes text);
bool stream_has_no_reader(int fd);
/* Whether a read would return at once, now or within the time. */
bool stream_ready(Loop *loop, int fd, int64_t timeout_ms);

typedef struct {
    Loop *loop;
    int fd;
    size_t line_max;
    Buffer pending;
    size_t start;   /* of the first line not yet given out */
    size_t scanned; /* no newline lies between `start` and here */
    size_t dropped; /* bytes of the present line past line_max */
    bool at_end;
    bool stopped;
    Signal woken;
} LineReader;

typedef struct {
    Bytes text;     /* without its line end; good until the next read. Absent after the last line */
    bool oversized; /* only its start is in `text` */
} Line;

LineReader line_reader_new(Loop *loop, int fd, size_t line_max);
void line_reader_free(LineReader *reader);
/* The next line that is not blank. */
MUST_USE Result line_read(LineReader *reader, Line *line);
/* Makes this and every later read report the end. Safe from a callback. */
void line_reader_stop(LineReader *reader);
