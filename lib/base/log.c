#include "lib/base/log.h"

#include "lib/base/buffer.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static void append_member(Buffer *line, const char *name, const char *text) {
    buffer_printf(line, "%c\"%s\":", line->size > 0 ? ',' : '{', name);
    buffer_append_quoted(line, bytes_of(text));
}

void log_line(LogLevel level, const char *correlation_id, const char *format, ...) {
    static const char *const levels[] = {"info", "warning", "error"};
    int error = errno;
    char message[2 * KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    AUTO_BUFFER Buffer line = buffer_new(BUFFER_ROOMY);
    append_member(&line, "time", time_text(wall_ms()).text);
    append_member(&line, "level", levels[level]);
    append_member(&line, "program", program_invocation_short_name);
    if (correlation_id)
        append_member(&line, "correlationId", correlation_id);
    append_member(&line, "message", message);
    buffer_append_text(&line, "}\n");
    ignore(fd_write_all(STDERR_FILENO, buffer_bytes(&line)));
    errno = error;
}

bool log_failure(Result result, const char *doing) {
    if (failed(result))
        log_error("%s: %s (%s)", doing, result.message, reason_name(result.reason));
    return failed(result);
}
