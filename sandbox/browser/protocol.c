/* Chromium's debugging pipe: JSON messages that each end in a NUL. */
#include "sandbox/browser/browser.h"

#include "lib/base/file.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READ_SIZE = 256 * 1024, LOOK_EVERY_MS = 20 };

ChromiumId id_of(const char *text) {
    ChromiumId id = {""};
    (void)snprintf(id.text, sizeof id.text, "%s", text ? text : "");
    return id;
}

Json *params(Arena *arena, const char *format, ...) {
    AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
    va_list values;
    va_start(values, format);
    for (const char *at = format; *at; at++) {
        if (*at != '%') {
            buffer_append_byte(&text, (char)(*at == '\'' ? '"' : *at));
        } else if (*++at == 's') {
            const char *string = va_arg(values, const char *);
            buffer_append_quoted(&text, bytes_of(string ? string : ""));
        } else if (*at == 'd') {
            buffer_printf(&text, "%lld", (long long)va_arg(values, int64_t));
        } else {
            const Json *value = va_arg(values, const Json *);
            json_write(&text, value ? value : json_new_null(arena));
        }
    }
    va_end(values);
    Json *parsed = NULL;
    ignore(json_parse(arena, buffer_bytes(&text), &parsed));
    return parsed;
}

void browser_send(Browser *browser, const Tab *tab, const char *method, const Json *parameters) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *command = json_new_object(arena);
    json_set_int(command, "id", ++browser->last_id);
    json_set_text(command, "method", method);
    json_set_text(command, "sessionId", tab ? tab->session.text : NULL);
    json_set(command, "params", parameters);
    Bytes text = json_compact(arena, command);
    browser->gone |= failed(fd_write_all(browser->to_chromium, (Bytes){text.data, text.size + 1}));
}

static bool is_surrogate(const char *at, const char *end, const char *second_digits) {
    return end - at >= 6 && at[0] == '\\' && at[1] == 'u' && (at[2] | 0x20) == 'd' &&
           strchr(second_digits, at[3] | 0x20);
}

/* A page's strings may hold half of a surrogate pair, which strict JSON does not. */
static void mend_surrogates(char *at, const char *end) {
    while (at < end && (at = memchr(at, '\\', (size_t)(end - at)))) {
        if (is_surrogate(at, end, "89ab") && is_surrogate(at + 6, end, "cdef"))
            at += 10;
        else if (is_surrogate(at, end, "89abcdef"))
            memcpy(at + 2, (char[]){'f', 'f', 'f', 'd'}, 4);
        at += 2;
    }
}

static void take_message(Browser *browser, char *text, size_t size) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *message = NULL;
    mend_surrogates(text, text + size);
    if (failed(json_parse(arena, utf8_repair(arena, (Bytes){text, size}), &message)))
        return;
    if (!json_get(message, "id")) {
        browser_take_event(browser, message);
    } else if (json_int_or(json_get(message, "id"), -1) == browser->awaited_id) {
        browser->reply = message;
        arena_adopt(browser->arena, arena);
        arena = NULL;
    }
}

static void read_messages(Browser *browser) {
    Buffer *incoming = &browser->incoming;
    char *room = buffer_reserve(incoming, READ_SIZE);
    ssize_t got = room ? read(browser->from_chromium, room, READ_SIZE) : 0;
    if (got <= 0) {
        browser->gone = true;
        return;
    }
    buffer_advance(incoming, (size_t)got);
    size_t start = 0;
    for (char *end; (end = memchr(room, 0, (size_t)(incoming->data + incoming->size - room)));
         room = end + 1) {
        take_message(browser, incoming->data + start, (size_t)(end - incoming->data) - start);
        start = (size_t)(end - incoming->data) + 1;
    }
    if (start > 0)
        buffer_consume(incoming, start);
}

bool browser_wait(Browser *browser, int64_t ms) {
    Denials *denials = &browser->shell->denials;
    struct pollfd watched[] = {{.fd = browser->gone ? -1 : browser->from_chromium, .events = POLLIN},
                               {.fd = denials->listener, .events = POLLIN},
                               {.fd = SHELL_CONTROL_FD, .events = POLLIN}};
    poll(watched, COUNT(watched), (int)ms);
    if (watched[1].revents & POLLIN)
        denials_answer(denials);
    if (watched[0].revents)
        read_messages(browser);
    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG | __WALL)) > 0;)
        browser->gone |= ended == browser->chromium;
    requests_review(browser);
    return watched[2].revents != 0;
}

Result browser_check(const Browser *browser) {
    if (browser->gone)
        return fail(REASON_BROWSER_CRASHED, "The browser has ended; navigate again.");
    if (monotonic_ms() >= browser->deadline)
        return fail(REASON_TIMEOUT, "The page was not ready after %lld ms; wait, or raise timeoutMs.",
                    (long long)browser->shell->grant.timeout_ms);
    return ok();
}

Result browser_call(Browser *browser, const Tab *tab, const char *method, const Json *parameters,
                    Json **result) {
    ChromiumId target = tab ? tab->target : id_of(NULL);
    browser_send(browser, tab, method, parameters);
    browser->awaited_id = browser->last_id;
    browser->reply = NULL;
    Result going = ok();
    for (int64_t since = monotonic_ms(); !browser->reply && succeeded(going);) {
        browser_wait(browser, LOOK_EVERY_MS);
        const Tab *now = tab ? tab_of_frame(browser, target.text) : NULL;
        going = browser_check(browser);
        if (tab && !now)
            going = fail(REASON_INVALID_REPLY, "The page closed.");
        else if (now && now->crashed)
            going = fail_plainly(REASON_BROWSER_CRASHED);
        else if (tab && requests_stall_page(browser, since))
            going = fail_plainly(REASON_CANCELLED);
    }
    browser->awaited_id = 0;
    if (!browser->reply)
        return going;
    if (json_get(browser->reply, "error"))
        return fail(REASON_INVALID_REPLY, "Chromium refused %s: %s", method,
                    json_compact(browser->arena, json_get(browser->reply, "error")).data);
    if (result)
        *result = json_get(browser->reply, "result");
    return ok();
}
