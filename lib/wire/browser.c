#include "lib/wire/browser.h"

#include <string.h>

const char *browser_placeholder_name(Arena *arena, const char *text) {
    static const char opening[] = "{{secret:", closing[] = "}}";
    if (!text || !text_starts_with(text, opening) || !text_ends_with(text, closing))
        return NULL;
    const char *name = text + strlen(opening);
    return text_from(arena, (Bytes){name, strlen(name) - strlen(closing)});
}

Texts browser_programs(Arena *arena, TextPairs env) {
    static const char *const usual[] = {
        "/usr/lib/chromium/chromium", "/usr/lib64/chromium-browser/chromium-browser",
        "/usr/lib/chromium-browser/chromium-browser", "/opt/google/chrome/chrome", NULL};
    Texts named = {0};
    for (size_t i = 0; i < env.count; i++)
        if (text_equal(env.items[i].key, "CHROMIUM_PATH"))
            PUSH(arena, &named, env.items[i].value);
    return named.count ? named : texts_of(usual);
}
