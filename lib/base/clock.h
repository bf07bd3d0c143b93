/* Time, as milliseconds since the epoch, and its RFC 3339 form. */
#pragma once

#include "lib/base/text.h"

#include <time.h>

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

int64_t wall_ms(void);
int64_t wall_ns(void);
int64_t monotonic_ms(void);
int64_t monotonic_ns(void);

/* The pause before another try: `first` after none, and then twice the last, up to `most`. */
int64_t pause_after(int64_t last, int64_t first, int64_t most);

typedef struct {
    char text[32];
} TimeText;

/* 2026-01-31T09:30:00.000Z. The text lasts as long as the expression or variable that holds it. */
TimeText time_text(int64_t ms);
/* Any offset; digits past the millisecond are dropped. */
MUST_USE Result time_parse(const char *text, int64_t *ms);
/* The same for a file's time, in nanoseconds, which reach from the year 1685 to 2254. */
#define SECOND_NS INT64_C(1000000000)
#define TIME_NS_SECONDS_MAX INT64_C(9000000000)
struct timespec time_ns_split(int64_t ns);
TimeText time_ns_text(int64_t ns);
MUST_USE Result time_ns_parse(const char *text, int64_t *ns);
/* "250ms", "90s", "15m", "12h", "30d". */
MUST_USE Result duration_parse(const char *text, int64_t *ms);
