#include "runner/streams.h"

#include "lib/base/file.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_SIZE ((size_t)(64 * KIB))

static NoticeFunction *notice_taker;
static void *notice_context;

void notices_divert(NoticeFunction *function, void *context) {
    notice_taker = function;
    notice_context = context;
}

void notice(const char *format, ...) {
    char sentence[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    AUTO_ARENA Arena *arena = arena_new();
    const char *line = text_format(arena, "capgate: %s", text_printable(arena, bytes_of(sentence)));
    if (notice_taker)
        notice_taker(notice_context, line);
    else
        fprintf(stderr, "%s\n", line);
}

/* Files and /dev/null, which the loop cannot watch, are always ready. */
static bool ready_now(int fd, short events) {
    struct pollfd wanted = {fd, events, 0};
    return poll(&wanted, 1, 0) > 0;
}

Result stream_write(Loop *loop, int fd, Bytes bytes) {
    struct stat status;
    if (bytes.size > PIPE_BUF && fstat(fd, &status) == 0 &&
        (S_ISREG(status.st_mode) || (S_ISCHR(status.st_mode) && !isatty(fd))))
        return fd_write_all(fd, bytes);
    while (bytes.size > 0) {
        if (!ready_now(fd, POLLOUT))
            task_wait_fd(loop, fd, WRITABLE, FOREVER);
        /* A writable pipe promises room for no more than this. */
        ssize_t written = write(fd, bytes.data, bytes.size < PIPE_BUF ? bytes.size : PIPE_BUF);
        if (written < 0 && errno != EINTR && errno != EAGAIN)
            return fail_errno("cannot write the output");
        bytes = bytes_slice(bytes, written < 0 ? 0 : (size_t)written, SIZE_MAX);
    }
    return ok();
}

Result stream_show(Loop *loop, int fd, Bytes text) {
    if (!isatty(fd))
        return stream_write(loop, fd, text);
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_BUFFER Buffer safe = buffer_new(BUFFER_ROOMY);
    for (size_t start = 0, at = 0; at <= text.size; at++) {
        if (at < text.size && text.data[at] != '\n' && text.data[at] != '\t' && text.data[at] != '\r')
            continue;
        buffer_append_text(&safe, text_printable(arena, bytes_slice(text, start, at - start)));
        buffer_append(&safe, bytes_slice(text, at, 1));
        start = at + 1;
    }
    return stream_write(loop, fd, buffer_bytes(&safe));
}

bool stream_has_no_reader(int fd) {
    struct pollfd wanted = {fd, 0, 0};
    return poll(&wanted, 1, 0) > 0 && wanted.revents & (POLLERR | POLLHUP);
}

bool stream_ready(Loop *loop, int fd, int64_t timeout_ms) {
    return ready_now(fd, POLLIN) || task_wait_fd(loop, fd, READABLE, timeout_ms) != 0;
}

LineReader line_reader_new(Loop *loop, int fd, size_t line_max) {
    return (LineReader){.loop = loop, .fd = fd, .line_max = line_max, .pending = buffer_new(BUFFER_ROOMY)};
}

void line_reader_free(LineReader *reader) {
    buffer_free(&reader->pending);
}

void line_reader_stop(LineReader *reader) {
    reader->stopped = true;
    signal_wake_all(&reader->woken);
}

static void on_readable(void *context, int events) {
    (void)events;
    signal_wake_all(&((LineReader *)context)->woken);
}

static void make_room(LineReader *reader) {
    buffer_consume(&reader->pending, reader->start);
    reader->start = 0;
    if (reader->pending.size > reader->line_max) {
        reader->dropped += reader->pending.size - reader->line_max;
        reader->pending.size = reader->line_max;
    }
    reader->scanned = reader->pending.size;
}

static Result fill(LineReader *reader) {
    make_room(reader);
    if (!ready_now(reader->fd, POLLIN)) {
        Watch *watch = watch_fd(reader->loop, reader->fd, READABLE, on_readable, reader);
        signal_wait(reader->loop, &reader->woken, FOREVER);
        watch_free(watch);
    }
    if (reader->stopped)
        return ok();
    ssize_t got = read(reader->fd, buffer_reserve(&reader->pending, READ_SIZE), READ_SIZE);
    if (got < 0)
        return errno == EINTR || errno == EAGAIN ? ok() : fail_errno("cannot read the input");
    buffer_advance(&reader->pending, (size_t)got);
    reader->at_end = got == 0;
    return ok();
}

static bool take_line(LineReader *reader, Line *line) {
    Bytes pending = buffer_bytes(&reader->pending);
    const char *newline = memchr(pending.data + reader->scanned, '\n', pending.size - reader->scanned);
    if (!newline && !(reader->at_end && reader->start < pending.size))
        return false;
    size_t end = newline ? (size_t)(newline - pending.data) : pending.size;
    Bytes text = bytes_slice(pending, reader->start, end - reader->start);
    *line = (Line){bytes_trim(text), reader->dropped > 0 || text.size > reader->line_max};
    reader->start = reader->scanned = newline ? end + 1 : end;
    reader->dropped = 0;
    return true;
}

Result line_read(LineReader *reader, Line *line) {
    while (!reader->stopped) {
        if (take_line(reader, line)) {
            if (line->oversized || (line->text.size > 0 && !bytes_is(line->text, "\xef\xbb\xbf")))
                return ok();
        } else if (reader->at_end) {
            break;
        } else {
            TRY(fill(reader));
        }
    }
    *line = (Line){0};
    return ok();
}
