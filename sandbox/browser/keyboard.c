/* Pressing a key, named as in a KeyboardEvent: "Enter", "a", "Shift+Tab". */
#include "sandbox/browser/browser.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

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

Result key_press(Browser *browser, const char *combination) {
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
