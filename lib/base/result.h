/* The one result type: a reason from the table in reasons.def, and a sentence that names the cause.
 * A zeroed Result is a failure, and the compiler refuses a caller who ignores one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF(format_index) __attribute__((__format__(printf, format_index, (format_index) + 1)))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KIB (INT64_C(1) << 10)
#define MIB (INT64_C(1) << 20)
#define GIB (INT64_C(1) << 30)

typedef enum {
    REASON_UNSET,
    REASON_OK,
#define REASON(constant, ...) REASON_##constant,
#include "lib/base/reasons.def"
#undef REASON
    REASON_COUNT
} Reason;

const char *reason_name(Reason reason);
int reason_status(Reason reason);
const char *reason_event(Reason reason);
const char *reason_message(Reason reason);
bool reason_is_refusal(Reason reason);
/* REASON_UNSET for NULL, and for a name that is not in the table. Never REASON_OK. */
Reason reason_from_name(const char *name);

typedef struct {
    Reason reason;
    int error;         /* the errno that fail_errno() saw, or 0; in_context() keeps it */
    char message[508]; /* valid UTF-8; a longer one is cut and ends in "..." */
} Result;

MUST_USE static inline Result ok(void) {
    return (Result){.reason = REASON_OK};
}

MUST_USE Result fail(Reason reason, const char *format, ...) PRINTF(2);
/* With the table's own sentence. */
MUST_USE Result fail_plainly(Reason reason);
/* "what: strerror(errno)", as not_found for ENOENT and internal_error otherwise. Keeps errno. */
MUST_USE Result fail_errno(const char *format, ...) PRINTF(1);
/* Puts "context: " before a failure's message; passes success through. */
MUST_USE Result in_context(Result result, const char *format, ...) PRINTF(2);

/* Whether the database was out of reach, busy or full, so that trying again may succeed. */
bool failure_is_transient(Result result);

#define failed(result) ((result).reason != REASON_OK)
#define succeeded(result) ((result).reason == REASON_OK)

/* Returns from the calling function if the expression fails. */
#define TRY(expression) \
    do { \
        Result try_result = (expression); \
        if (failed(try_result)) \
            return try_result; \
    } while (0)

/* Says, visibly, that a failure changes nothing here. Prefer log_failure(). */
static inline void ignore(Result result) {
    (void)result;
}
