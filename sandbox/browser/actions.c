/* What each action does to the page. */
#include "sandbox/browser/browser.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum {
    /* An element gets this long to appear; a wait step gives it longer. */
    APPEAR_MS = 1000,
    LOOK_EVERY_MS = 50,
    BARE_WAIT_MS = 1000,
};

/* A key is named as in a KeyboardEvent: "Enter", "a", "Shift+Tab". */
typedef struct {
    const char *name;
    int64_t code; /* the virtual key's */
    const char *text;
} Key;

static const Key named_keys[] = {
    {"Enter", 13, "\r"}, {"Tab", 9},         {"Escape", 27},    {"Backspace", 8}, {"Delete", 46},
    {"Space", 32, " "},  {"PageUp", 33},     {"PageDown", 34},  {"End", 35},      {"Home", 36},
    {"ArrowLeft", 37},   {"ArrowRight", 39}, {"ArrowDown", 40}, {"ArrowUp", 38},
};

/* In the order of their bits. */
static const char *const modifier_names[] = {"Alt+", "Control+", "Meta+", "Shift+"};
enum { SHIFT = 8 };

static const char *take_modifiers(const char *combination, int64_t *modifiers) {
    for (size_t i = 0; i < COUNT(modifier_names);) {
        size_t size = strlen(modifier_names[i]);
        if (strncasecmp(combination, modifier_names[i], size) == 0) {
            *modifiers |= 1 << i;
            combination += size;
            i = 0;
        } else {
            i++;
        }
    }
    return combination;
}

static Result find_key(Arena *arena, const char *name, Key *key) {
    Texts names = {0};
    for (size_t i = 0; i < COUNT(named_keys); i++) {
        *key = named_keys[i];
        if (strcasecmp(name, key->name) == 0)
            return ok();
        PUSH(arena, &names, key->name);
    }
    uint32_t character = 0;
    if (!*name || utf8_decode(bytes_of(name), &character) != strlen(name))
        return fail(REASON_INVALID_REQUEST,
                    "press takes one character or one of %s, after any of Control+, Shift+, Alt+ and Meta+.",
                    texts_join(arena, names, ", "));
    *key = (Key){name, character < 128 && isalnum((int)character) ? toupper((int)character) : 0, name};
    return ok();
}

static Result key_press(Browser *browser, const char *combination) {
    int64_t modifiers = 0;
    Key key;
    TRY(find_key(browser->arena, take_modifiers(combination, &modifiers), &key));
    Json *event =
        params(browser->arena, "{'type':'keyDown','key':%s,'windowsVirtualKeyCode':%d,'modifiers':%d}",
               text_equal(key.name, "Space") ? " " : key.name, key.code, modifiers);
    if (key.name != key.text)
        json_set_text(event, "code", key.name);
    json_set_text(event, "text", modifiers & ~SHIFT ? NULL : key.text);
    browser->acted = true;
    browser_send(browser, tab_current(browser), "Input.dispatchKeyEvent", event);
    json_set_text(event, "type", "keyUp");
    json_remove(event, "text");
    return browser_call(browser, tab_current(browser), "Input.dispatchKeyEvent", event, NULL);
}

static void rest(Browser *browser, int64_t ms) {
    for (int64_t until = monotonic_ms() + ms; monotonic_ms() < until && !request_held(browser);)
        browser_wait(browser, LOOK_EVERY_MS / 5);
}

/* Calls until the element is there and ready, or `patience_ms` is over. */
static Result call_on_element(Browser *browser, const char *function, int64_t patience_ms, Json **value) {
    Json *arguments = json_new_object(browser->arena);
    json_set_text(arguments, "selector", browser->step->selector);
    json_set_text(arguments, "text", browser->step->text);
    json_set_bool(arguments, "secret", browser_placeholder_name(browser->arena, browser->step->text) != NULL);
    Result before = ok();
    for (int64_t until = monotonic_ms() + patience_ms;; rest(browser, LOOK_EVERY_MS)) {
        Result called = frames_search(browser, function, arguments, value);
        if (called.reason == REASON_TIMEOUT && failed(before))
            return before;
        if (called.reason != REASON_SELECTOR_NOT_FOUND && called.reason != REASON_ELEMENT_UNUSABLE)
            return called;
        if (request_held(browser))
            return fail_plainly(REASON_CANCELLED);
        if (monotonic_ms() >= until || failed(browser_check(browser)))
            return called;
        before = called;
    }
}

static Result navigate(Browser *browser) {
    const char *url = browser->step->url;
    if (browser->tab_count != 1 || tab_current(browser)->crashed || browser->stuck)
        TRY(tab_open(browser));
    browser->stuck = false;
    navigation_requested(browser, url, false);
    Json *reply = NULL;
    browser->acted = true;
    TRY(browser_call(browser, tab_current(browser), "Page.navigate",
                     params(browser->arena, "{'url':%s}", url), &reply));
    const char *error = json_find_text(reply, "/errorText");
    if (!error || json_truth(json_get(reply, "isDownload")) ||
        texts_contain(TEXTS("net::ERR_ABORTED", "net::ERR_HTTP_RESPONSE_CODE_FAILURE"), error))
        return ok();
    return fail(REASON_NAVIGATION_FAILED, "The page could not be loaded: %s.", error);
}

static Result click(Browser *browser) {
    Json *point = NULL;
    TRY(call_on_element(browser, "aim", APPEAR_MS, &point));
    double left = 0, top = 0;
    if (browser->found_in)
        TRY(frame_corner(browser, browser->found_in, &left, &top));
    Json *event = params(browser->arena, "{'type':'mouseMoved','x':%j,'y':%j}",
                         json_new_double(browser->arena, left + json_double(json_get(point, "x"))),
                         json_new_double(browser->arena, top + json_double(json_get(point, "y"))));
    browser->acted = true;
    browser_send(browser, tab_current(browser), "Input.dispatchMouseEvent", event);
    json_set_text(event, "type", "mousePressed");
    json_set_text(event, "button", "left");
    json_set_int(event, "clickCount", 1);
    browser_send(browser, tab_current(browser), "Input.dispatchMouseEvent", event);
    json_set_text(event, "type", "mouseReleased");
    return browser_call(browser, tab_current(browser), "Input.dispatchMouseEvent", event, NULL);
}

static Result type(Browser *browser) {
    Json *field = NULL;
    const char *text = browser->step->text;
    TRY(call_on_element(browser, "edit", APPEAR_MS, &field));
    if (browser_placeholder_name(browser->arena, text))
        TRY(secret_take(browser, json_find_text(field, "/origin"), &text));
    browser->acted = true;
    if (json_truth(json_get(field, "done")))
        return ok();
    if (!*text)
        return key_press(browser, "Delete");
    return browser_call(browser, tab_current(browser), "Input.insertText",
                        params(browser->arena, "{'text':%s}", text), NULL);
}

static Result press(Browser *browser) {
    TRY(call_on_element(browser, "focus", APPEAR_MS, NULL));
    return key_press(browser, browser->step->text);
}

/* The page's script both finds the element and acts, so finding it is tried first, on its own. */
static Result act_in_page(Browser *browser, const char *function) {
    TRY(call_on_element(browser, "locate", APPEAR_MS, NULL));
    browser->acted = true;
    return call_on_element(browser, function, 0, NULL);
}

static Result wait_for(Browser *browser) {
    int64_t timeout_ms = browser->shell->grant.timeout_ms;
    if (!browser->step->selector && !browser->step->text) {
        rest(browser, timeout_ms < BARE_WAIT_MS ? timeout_ms : BARE_WAIT_MS);
        browser->deadline += BARE_WAIT_MS;
        return ok();
    }
    Result found = call_on_element(browser, "present", timeout_ms, NULL);
    if (found.reason != REASON_SELECTOR_NOT_FOUND)
        return found;
    return fail(REASON_TIMEOUT, "After %lld ms: %s", (long long)timeout_ms, found.message);
}

/* The page and then each of its frames; or the one element. */
static Result read_views(Browser *browser, size_t most, Buffer *views) {
    Texts frames = {0};
    if (!browser->step->selector)
        TRY(frames_inner(browser, &frames));
    for (size_t i = 0; i <= frames.count && views->size <= most; i++) {
        Json *view = NULL,
             *arguments = params(
                 browser->arena, "{'selector':%s,'most':%d,'nextHandle':%d}", browser->step->selector,
                 (int64_t)(most - views->size) + 2 * (int64_t)BROWSER_SECRET_MAX, browser->next_handle);
        Result viewed = i == 0 ? frames_search(browser, "read", arguments, &view)
                               : frame_call(browser, frames.items[i - 1], "read", arguments, &view);
        if (i > 0 && viewed.reason == REASON_SELECTOR_NOT_FOUND)
            continue;
        TRY(viewed);
        browser->next_handle = json_int_or(json_get(view, "nextHandle"), browser->next_handle);
        Bytes text = json_bytes(json_get(view, "text"));
        if (i > 0 && text.size > 0)
            buffer_append_text(views, "\n[frame]\n");
        buffer_append(views, text);
    }
    return ok();
}

static Result read_page(Browser *browser, Json *result) {
    size_t most = (size_t)browser->shell->grant.max_output_bytes;
    AUTO_BUFFER Buffer views = buffer_new(BUFFER_ROOMY);
    TRY(read_views(browser, most, &views));
    Bytes text = secrets_hide(browser, buffer_bytes(&views));
    json_set_bytes(result, "text", bytes_slice(text, 0, utf8_whole_prefix(bytes_slice(text, 0, most))));
    json_set_bool(result, "truncated", text.size > most);
    return ok();
}

Result action_perform(Browser *browser, Json *result) {
    switch (browser->step->action) {
    case BROWSER_NAVIGATE:
        return navigate(browser);
    case BROWSER_CLICK:
        return click(browser);
    case BROWSER_TYPE:
        return type(browser);
    case BROWSER_PRESS:
        return press(browser);
    case BROWSER_SELECT:
        return act_in_page(browser, "select");
    case BROWSER_SUBMIT:
        return act_in_page(browser, "submit");
    case BROWSER_WAIT:
        return wait_for(browser);
    case BROWSER_READ:
        return read_page(browser, result);
    case BROWSER_SCREENSHOT:
        return browser->step->selector ? call_on_element(browser, "show", APPEAR_MS, NULL) : ok();
    default:
        return ok();
    }
}
