#include "lib/base/clock.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NANOSECONDS_PER_MS INT64_C(1000000)

static int64_t read_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_MS * NANOSECONDS_PER_MS + now.tv_nsec;
}

int64_t wall_ms(void) {
    return read_ns(CLOCK_REALTIME) / NANOSECONDS_PER_MS;
}

int64_t wall_ns(void) {
    return read_ns(CLOCK_REALTIME);
}

int64_t monotonic_ms(void) {
    return monotonic_ns() / NANOSECONDS_PER_MS;
}

int64_t monotonic_ns(void) {
    return read_ns(CLOCK_MONOTONIC);
}

int64_t pause_after(int64_t last, int64_t first, int64_t most) {
    return last == 0 ? first : last * 2 < most ? last * 2 : most;
}

TimeText time_text(int64_t ms) {
    const int64_t year_0 = INT64_C(-62167219200000), year_10000 = INT64_C(253402300800000);
    if (ms < year_0 || ms >= year_10000)
        ms = ms < year_0 ? year_0 : year_10000 - 1;
    unsigned fraction = (unsigned)((ms - year_0) % SECOND_MS);
    time_t seconds = (ms - fraction) / SECOND_MS;
    struct tm parts;
    gmtime_r(&seconds, &parts);
    TimeText shown;
    size_t size = strftime(shown.text, sizeof shown.text, "%4Y-%m-%dT%H:%M:%S", &parts);
    snprintf(shown.text + size, sizeof shown.text - size, ".%03uZ", fraction);
    return shown;
}

/* Takes `count` digits of at most `highest`, then one of the `followers` if there are any. */
static bool take(const char **text, int count, int highest, const char *followers, int *value) {
    for (*value = 0; count > 0; count--, (*text)++) {
        if (!isdigit((unsigned char)**text))
            return false;
        *value = *value * 10 + (**text - '0');
    }
    if (*followers && (**text == '\0' || !strchr(followers, *(*text)++)))
        return false;
    return *value <= highest;
}

static bool take_fraction(const char **text, int64_t *ms) {
    if (**text != '.')
        return true;
    const char *first = ++*text;
    for (int64_t weight = 100; isdigit((unsigned char)**text); (*text)++, weight /= 10)
        *ms += (**text - '0') * weight;
    return *text > first;
}

static bool take_offset(const char *text, int64_t *ms) {
    char sign = *text++;
    if (sign == 'Z' || sign == 'z')
        return *text == '\0';
    int hours, minutes;
    if ((sign != '+' && sign != '-') || !take(&text, 2, 23, ":", &hours) || !take(&text, 2, 59, "", &minutes))
        return false;
    *ms += (sign == '+' ? -1 : 1) * (hours * HOUR_MS + minutes * MINUTE_MS);
    return *text == '\0';
}

Result time_parse(const char *text, int64_t *ms) {
    const char *at = text ? text : "";
    int year, month, day, hour, minute, second;
    int64_t extra = 0;
    if (!take(&at, 4, 9999, "-", &year) || !take(&at, 2, 12, "-", &month) || !take(&at, 2, 31, "Tt ", &day) ||
        !take(&at, 2, 23, ":", &hour) || !take(&at, 2, 59, ":", &minute) || !take(&at, 2, 60, "", &second) ||
        !take_fraction(&at, &extra) || !take_offset(at, &extra))
        return fail(REASON_INVALID_REQUEST, "\"%.40s\" is not an RFC 3339 time such as 2026-01-31T09:30:00Z",
                    text ? text : "");
    struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    int64_t midnight = timegm(&date);
    if (date.tm_mon != month - 1 || date.tm_mday != day)
        return fail(REASON_INVALID_REQUEST, "%.10s is not a day of the calendar", text);
    *ms = (midnight + second) * SECOND_MS + hour * HOUR_MS + minute * MINUTE_MS + extra;
    return ok();
}

struct timespec time_ns_split(int64_t ns) {
    int64_t fraction = (ns % SECOND_NS + SECOND_NS) % SECOND_NS;
    return (struct timespec){.tv_sec = ns / SECOND_NS - (ns % SECOND_NS < 0), .tv_nsec = fraction};
}

TimeText time_ns_text(int64_t ns) {
    struct timespec time = time_ns_split(ns);
    TimeText shown = time_text(time.tv_sec * SECOND_MS);
    snprintf(strchr(shown.text, '.'), sizeof ".123456789Z", ".%09uZ", (unsigned)time.tv_nsec % 1000000000U);
    return shown;
}

Result time_ns_parse(const char *text, int64_t *ns) {
    int64_t ms = 0;
    TRY(time_parse(text, &ms));
    if (llabs(ms / SECOND_MS) > TIME_NS_SECONDS_MAX)
        return fail(REASON_INVALID_REQUEST, "a file's time must lie in the years 1685 to 2254, not %.4s",
                    text);
    *ns = ms * NANOSECONDS_PER_MS;
    const char *digit = strchr(text, '.');
    for (int64_t weight = SECOND_NS / 10; digit && isdigit((unsigned char)*++digit); weight /= 10)
        *ns += weight < NANOSECONDS_PER_MS ? (*digit - '0') * weight : 0;
    return ok();
}

Result duration_parse(const char *text, int64_t *ms) {
    static const struct {
        const char *suffix;
        int64_t ms;
    } units[] = {{"ms", 1}, {"s", SECOND_MS}, {"m", MINUTE_MS}, {"h", HOUR_MS}, {"d", DAY_MS}};
    size_t digits = strspn(text, "0123456789");
    for (size_t i = 0; i < COUNT(units) && digits > 0 && digits <= 10; i++) {
        if (text_equal(text + digits, units[i].suffix)) {
            *ms = strtoll(text, NULL, 10) * units[i].ms;
            return ok();
        }
    }
    return fail(REASON_INVALID_REQUEST, "\"%.40s\" is not a duration such as 250ms, 90s, 15m, 12h or 30d",
                text);
}
