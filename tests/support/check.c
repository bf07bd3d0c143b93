#include "tests/support/check.h"

#include "lib/base/clock.h"
#include "tests/support/site.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

Arena *test_arena(void) {
    static Arena *arena;
    if (!arena)
        arena = arena_new();
    return arena;
}

static bool works_aside(void) {
    AUTO_ARENA Arena *arena = arena_new();
    Texts threads = {0};
    ignore(directory_list_at(arena, -1, "/proc/self/task", &threads));
    for (size_t i = 0; i < threads.count; i++) {
        Bytes name;
        if (succeeded(file_read(arena, text_format(arena, "/proc/self/task/%s/comm", threads.items[i]), KIB,
                                &name)) &&
            bytes_is(name, "aside\n"))
            return true;
    }
    return false;
}

/* A test may end while a task's thread is inside libpq, whose libraries must not be torn down beneath it. */
static void await_threads(void) {
    for (int64_t give_up = monotonic_ms() + 30 * SECOND_MS; works_aside() && monotonic_ms() < give_up;)
        usleep(1000);
}

Loop *test_loop(void) {
    static Loop *loop;
    if (!loop) {
        OPENSSL_init_crypto(0, NULL); /* so that its own handler runs after ours */
        atexit(await_threads);
        loop = loop_new();
    }
    return loop;
}

const char *scratch_folder(void) {
    char *folder = format("%s/XXXXXX", site_folder());
    cr_assert(mkdtemp(folder) && chmod(folder, 0755) == 0);
    return folder;
}

const char *write_file(const char *folder, const char *name, const char *content) {
    const char *path = path_join(test_arena(), folder, name);
    assert_ok(directory_make(path_directory(test_arena(), path), 0755));
    FILE *file = fopen(path, "we");
    cr_assert(file && fputs(content, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
    return path;
}

const char *read_file(const char *path) {
    Bytes content;
    assert_ok(file_read(test_arena(), path, GIB, &content));
    return content.data;
}

Texts entries_of(const char *folder) {
    Texts names = {0};
    ignore(directory_list_at(test_arena(), AT_FDCWD, folder, &names));
    return names;
}

const char *source_path(const char *relative) {
    return path_join(test_arena(), SOURCE_ROOT, relative);
}

const char *build_path(const char *relative) {
    return path_join(test_arena(), BUILD_ROOT, relative);
}

const char *vectors_path(const char *relative) {
    const char *folder = getenv("CAPGATE_VECTORS");
    const char *path = path_join(test_arena(), folder ? folder : source_path("../shared/vectors"), relative);
    skip_unless(file_exists(path), format("the published test vectors (%s; set CAPGATE_VECTORS)", relative));
    return path;
}

void skip_unless(bool present, const char *need) {
    if (present)
        return;
    cr_assert(!text_equal(getenv("CAPGATE_TEST_NO_SKIPS"), "1"), "needs %s, and skipping is off", need);
    cr_skip_test("needs %s", need);
}

__attribute__((__format__(printf, 1, 0))) static const char *requote(const char *pattern, va_list arguments) {
    char *written;
    if (vasprintf(&written, pattern, arguments) < 0)
        abort();
    arena_defer(test_arena(), free, written);
    char *end = written;
    for (const char *at = written; *at; at++) {
        if (at[0] == '\\' && (at[1] == '\'' || at[1] == '\\')) {
            if (*++at == '\\')
                *end++ = '\\';
            *end++ = *at;
        } else {
            *end++ = (char)(*at == '\'' ? '"' : *at);
        }
    }
    *end = '\0';
    return written;
}

static Json *parsed(const char *text) {
    Json *value;
    Result result = json_parse(test_arena(), bytes_of(text), &value);
    cr_assert(succeeded(result), "%s: %.2000s", result.message, text);
    return value;
}

#define REQUOTED(pattern) \
    ({ \
        va_list arguments; \
        va_start(arguments, pattern); \
        const char *text = requote(pattern, arguments); \
        va_end(arguments); \
        text; \
    })

const char *quoted(const char *pattern, ...) {
    return REQUOTED(pattern);
}

Json *json(const char *pattern, ...) {
    return parsed(REQUOTED(pattern));
}

const char *shown(const Json *value) {
    return value ? json_compact(test_arena(), value).data : "(nothing)";
}

const char *text_at(const Json *root, const char *pointer) {
    const char *text = json_bytes(json_find(root, pointer)).data;
    cr_assert(text, "no string at %s in %.4000s", pointer, shown(root));
    return text;
}

int64_t int_at(const Json *root, const char *pointer) {
    int64_t number = 0;
    cr_assert(json_to_int(json_find(root, pointer), &number), "no integer at %s in %.4000s", pointer,
              shown(root));
    return number;
}

Json *set_members(Json *object, const Json *changes) {
    for (size_t i = 0; i < json_count(changes); i++)
        json_set(object, changes->items[i].key.data, changes->items[i].value);
    return object;
}

const char *with_each_replaced(const char *text, const char *part, const char *by) {
    const char *done = "";
    for (const char *found; (found = strstr(text, part)); text = found + strlen(part))
        done = format("%s%.*s%s", done, (int)(found - text), text, by);
    return format("%s%s", done, text);
}

const char *as_windows_saves(const char *text) {
    const char *trimmed = text_from(test_arena(), bytes_trim(bytes_of(text)));
    return format("\xef\xbb\xbf%s", with_each_replaced(trimmed, "\n", "\r\n"));
}

bool mentions(const char *text, const char *part) {
    return text && strstr(text, part);
}

bool json_matches(const Json *value, const Json *pattern) {
    JsonType type = json_type(pattern);
    if (type != JSON_OBJECT && type != JSON_ARRAY)
        return json_same(value, pattern);
    if (json_type(value) != type || (type == JSON_ARRAY && value->count != pattern->count))
        return false;
    for (size_t i = 0; i < pattern->count; i++) {
        const JsonMember *wanted = &pattern->items[i];
        if (!json_matches(type == JSON_ARRAY ? json_at(value, i) : json_get_bytes(value, wanted->key),
                          wanted->value))
            return false;
    }
    return true;
}

Json *find_match(const Json *array, const char *pattern, ...) {
    const Json *wanted = parsed(REQUOTED(pattern));
    for (size_t i = 0; i < json_count(array); i++)
        if (json_matches(json_at(array, i), wanted))
            return json_at(array, i);
    return NULL;
}

size_t count_matches(const Json *array, const char *pattern, ...) {
    const Json *wanted = parsed(REQUOTED(pattern));
    size_t count = 0;
    for (size_t i = 0; i < json_count(array); i++)
        count += json_matches(json_at(array, i), wanted);
    return count;
}

/* A linear congruential step, with its high bits folded into the weak low ones. */
uint64_t random_next(Random *random) {
    uint64_t value = random->state = random->state * 6364136223846793005U + 1442695040888963407U;
    value = (value ^ value >> 32) * 0xD6E8FEB86659FD93U;
    return value ^ value >> 32;
}

size_t random_below(Random *random, size_t bound) {
    return bound ? random_next(random) % bound : 0;
}

bool pause_before_retry(int64_t first_try) {
    int64_t waited_ms = monotonic_ms() - first_try;
    task_sleep(test_loop(), waited_ms < 2 * SECOND_MS ? 20 + waited_ms / 5 : 420);
    return waited_ms < 3 * MINUTE_MS;
}
