#include "lib/base/result.h"

#include "lib/base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { TRANSIENT = 1, REFUSAL = 2 };

typedef struct {
    const char *name;
    int status;
    unsigned traits;
    const char *event;
    const char *message;
} ReasonRow;

static const ReasonRow reasons[REASON_COUNT] = {
    [REASON_UNSET] = {"internal_error", 500, 0, "capability.failed", "No result was given."},
    [REASON_OK] = {"ok", 200, 0, "", ""},
#define REASON(constant, name, status, op_status, event, told, traits, message) \
    [REASON_##constant] = {name, status, traits, event, message},
#include "lib/base/reasons.def"
#undef REASON
};

static const ReasonRow *row_of(Reason reason) {
    return &reasons[reason < REASON_COUNT ? reason : REASON_UNSET];
}

const char *reason_name(Reason reason) {
    return row_of(reason)->name;
}

int reason_status(Reason reason) {
    return row_of(reason)->status;
}

const char *reason_event(Reason reason) {
    return row_of(reason)->event;
}

const char *reason_message(Reason reason) {
    return row_of(reason)->message;
}

bool reason_is_refusal(Reason reason) {
    return row_of(reason)->traits & REFUSAL;
}

bool failure_is_transient(Result result) {
    return row_of(result.reason)->traits & TRANSIENT;
}

/* "ok" is left out, so that a peer's reason can never turn a failure into a success. */
Reason reason_from_name(const char *name) {
    for (Reason reason = REASON_OK + 1; reason < REASON_COUNT; reason++)
        if (text_equal(reasons[reason].name, name))
            return reason;
    return REASON_UNSET;
}

static void make_valid(char *message) {
    Bytes rest = bytes_of(message);
    while (rest.size > 0) {
        uint32_t code_point;
        size_t length = utf8_decode(rest, &code_point);
        if (length == 0) {
            message[rest.data - message] = '?';
            length = 1;
        }
        rest = bytes_slice(rest, length, SIZE_MAX);
    }
}

__attribute__((format(printf, 3, 0))) static Result compose(Reason reason, const char *cause,
                                                            const char *format, va_list arguments) {
    Result result = {.reason = reason == REASON_OK ? REASON_INTERNAL : reason};
    const size_t room = sizeof result.message;
    size_t length = (size_t)vsnprintf(result.message, room, format, arguments);
    if (cause && length < room)
        length += (size_t)snprintf(result.message + length, room - length, ": %s", cause);
    if (length >= room)
        memcpy(result.message + utf8_whole_prefix((Bytes){result.message, room - 4}), "...", 4);
    make_valid(result.message);
    return result;
}

Result fail(Reason reason, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Result result = compose(reason, NULL, format, arguments);
    va_end(arguments);
    return result;
}

Result fail_plainly(Reason reason) {
    return fail(reason, "%s", reason_message(reason));
}

Result fail_errno(const char *format, ...) {
    int error = errno;
    va_list arguments;
    va_start(arguments, format);
    Result result =
        compose(error == ENOENT ? REASON_NOT_FOUND : REASON_INTERNAL, strerror(error), format, arguments);
    va_end(arguments);
    errno = result.error = error;
    return result;
}

Result in_context(Result result, const char *format, ...) {
    if (succeeded(result))
        return result;
    va_list arguments;
    va_start(arguments, format);
    Result placed = compose(result.reason, result.message, format, arguments);
    va_end(arguments);
    placed.error = result.error;
    return placed;
}
