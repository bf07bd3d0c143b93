/* A daemon's log: one JSON object a line on stderr, with time, level, program and message.
 * Text stays text, whatever bytes it holds. */
#pragma once

#include "lib/base/result.h"

typedef enum { LOG_LEVEL_INFO, LOG_LEVEL_WARNING, LOG_LEVEL_ERROR } LogLevel;

/* `correlation_id` may be NULL. */
void log_line(LogLevel level, const char *correlation_id, const char *format, ...) PRINTF(3);
#define log_info(...) log_line(LOG_LEVEL_INFO, NULL, __VA_ARGS__)
#define log_warning(...) log_line(LOG_LEVEL_WARNING, NULL, __VA_ARGS__)
#define log_error(...) log_line(LOG_LEVEL_ERROR, NULL, __VA_ARGS__)

/* Logs "doing: message (reason)" if the result failed, and says whether it did. */
bool log_failure(Result result, const char *doing);
