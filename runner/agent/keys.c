#include "runner/agent/keys.h"

#include <stdlib.h>
#include <string.h>

enum { ESC = 0x1b, CTRL_Z = 0x1a, CTRL_BACKSLASH = 0x1c, QUITS_TO_LEAVE = 3 };
enum {
    CTRL = 4,
    LOCKS = 64 | 128,
    RELEASED = 3,
    OTHER_KEYS = 27,
    MODIFIER_FIRST = 57441,
    MODIFIER_LAST = 57454
};

static Key pressed(Keys *keys, long character) {
    if (keys->pasting)
        return KEY_NONE;
    keys->quits = character == CTRL_BACKSLASH ? keys->quits + 1 : 0;
    if (keys->quits >= QUITS_TO_LEAVE)
        return KEY_LEAVE;
    return character == CTRL_Z ? KEY_SUSPEND : character == '\r' || character == '\n' ? KEY_SUBMIT : KEY_NONE;
}

static Key pressed_with(Keys *keys, long code, long modifiers) {
    long held = modifiers > 0 ? (modifiers - 1) & ~(long)LOCKS : 0;
    if (code >= MODIFIER_FIRST && code <= MODIFIER_LAST)
        return KEY_NONE;
    if (held == CTRL && (code == 'z' || code == '\\'))
        return pressed(keys, code == 'z' ? CTRL_Z : CTRL_BACKSLASH);
    return pressed(keys, held == 0 && code == '\r' ? '\r' : 0);
}

/* kitty sends CODE[:OTHERS];MODIFIERS[:EVENT]u, and xterm 27;MODIFIERS;CODE~. */
static Key sequence_end(Keys *keys, const char *body, char final) {
    long first = strtol(body, NULL, 10);
    const char *second = strchr(body, ';');
    char *rest = NULL;
    long modifiers = second ? strtol(second + 1, &rest, 10) : 0;
    long third = rest && (*rest == ':' || *rest == ';') ? strtol(rest + 1, NULL, 10) : 0;
    keys->status_answers += final == 'n' && text_equal(body, "0");
    if (final == '~' && (text_equal(body, "200") || text_equal(body, "201")))
        keys->pasting = text_equal(body, "200");
    if (final == '~' && first == OTHER_KEYS)
        return pressed_with(keys, third, modifiers);
    if (final == 'u' && first > 0 && !(third == RELEASED && *rest == ':'))
        return pressed_with(keys, first, modifiers);
    return KEY_NONE;
}

Key keys_take(Keys *keys, char byte, size_t *size) {
    *size = 1;
    bool continues = keys->size == 1 ? byte == '[' : keys->size > 1 && byte >= ' ' && byte <= '~';
    if (!continues || keys->size == sizeof keys->sequence - 1) {
        keys->size = byte == ESC;
        return byte == ESC ? KEY_NONE : pressed(keys, byte);
    }
    if (keys->size == 1 || byte < '@') {
        keys->sequence[keys->size++] = byte;
        return KEY_NONE;
    }
    keys->sequence[keys->size] = '\0';
    *size = keys->size + 1;
    keys->size = 0;
    return sequence_end(keys, keys->sequence + 2, byte);
}
