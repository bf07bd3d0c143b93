/* What every test uses: assertions on results, text and JSON, skipping, seeded randomness, scratch space.
 * Criterion runs each test in a process of its own, so the arena, loop and folder here are that test's. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/task.h"
#include "lib/wire/json.h"

#include <criterion/criterion.h>

Arena *test_arena(void);
Loop *test_loop(void);
/* A new empty folder that any user can enter, removed when the test program ends. */
const char *scratch_folder(void);
/* Writes folder/name, making its parents, and returns that path. */
const char *write_file(const char *folder, const char *name, const char *content);
const char *read_file(const char *path);
Texts entries_of(const char *folder); /* none if it cannot be read */
#define format(...) text_format(test_arena(), __VA_ARGS__)

const char *source_path(const char *relative); /* in the checkout */
const char *build_path(const char *relative);  /* "cmd/capgate", "tests/NAME" for tests/programs/NAME.c */
/* A path in the published test vectors (CAPGATE_VECTORS); skips the test if they are absent. */
const char *vectors_path(const char *relative);
/* Skips the test, naming what it needs. With CAPGATE_TEST_NO_SKIPS=1 it fails instead. */
void skip_unless(bool present, const char *need);

/* Parses JSON in which ' stands for " (and \' for '), so that tests stay readable. */
Json *json(const char *format, ...) PRINTF(1);
const char *quoted(const char *format, ...) PRINTF(1);      /* only the replacing */
const char *shown(const Json *value);                       /* compact */
const char *text_at(const Json *root, const char *pointer); /* fails the test unless it is a string */
int64_t int_at(const Json *root, const char *pointer);
/* Sets each member of `changes` in the object, and returns the object. */
Json *set_members(Json *object, const Json *changes);

const char *with_each_replaced(const char *text, const char *part, const char *by);
/* With a byte-order mark, CRLF, and no final newline. */
const char *as_windows_saves(const char *text);

#define assert_ok(expression) \
    do { \
        Result checked = (expression); \
        cr_assert(succeeded(checked), "%s: %s: %s", #expression, reason_name(checked.reason), \
                  checked.message); \
    } while (0)

/* Fails with exactly this reason, and with `part` somewhere in its message. */
#define assert_fails(expression, expected, part) \
    do { \
        Result checked = (expression); \
        cr_assert(checked.reason == (expected) && mentions(checked.message, part), \
                  "%s: wanted %s with \"%s\", got %s: %s", #expression, reason_name(expected), part, \
                  reason_name(checked.reason), checked.message); \
    } while (0)

#define assert_mentions(text, part) \
    do { \
        const char *whole = (text), *wanted = (part); \
        cr_assert(mentions(whole, wanted), "no \"%s\" in: %.4000s", wanted, whole ? whole : "(nothing)"); \
    } while (0)

/* assert_json(result, "{'status':'denied'}"): objects may have more members than the pattern; arrays and
 * everything else must be equal. */
#define assert_json(value, ...) \
    do { \
        const Json *actual = (value), *pattern = json(__VA_ARGS__); \
        cr_assert(json_matches(actual, pattern), "wanted %s\nin %.4000s", shown(pattern), shown(actual)); \
    } while (0)

/* Tests the condition again and again, for up to three minutes. */
#define assert_eventually(condition) \
    do { \
        int64_t first_try = monotonic_ms(); \
        while (!(condition)) \
            cr_assert(pause_before_retry(first_try), "never true: %s", #condition); \
    } while (0)
/* False after three minutes. The pauses grow, since many a try starts a program. */
bool pause_before_retry(int64_t first_try);

bool mentions(const char *text, const char *part);
bool json_matches(const Json *value, const Json *pattern);
/* The first element of an array that matches the pattern, or NULL; and how many do. */
Json *find_match(const Json *array, const char *pattern, ...) PRINTF(2);
size_t count_matches(const Json *array, const char *pattern, ...) PRINTF(2);

/* Random random = {seed}; */
typedef struct {
    uint64_t state;
} Random;
uint64_t random_next(Random *random);
size_t random_below(Random *random, size_t bound);
