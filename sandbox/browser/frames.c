/* Calling page/page.js in a tab's frames. Each has a world of its own, whatever its origin. */
#include "sandbox/browser/browser.h"

#include "lib/base/embedded.h"

enum { FRAMES_MAX = 32, RETRY_MS = 50 };

static void add_frames(Arena *arena, const Json *tree, Texts *frames) {
    const Json *children = json_get(tree, "childFrames");
    for (size_t i = 0; i < json_count(children) && frames->count < FRAMES_MAX; i++) {
        const Json *child = json_at(children, i);
        if (json_find_text(child, "/frame/id") && !json_find(child, "/frame/unreachableUrl"))
            PUSH(arena, frames, json_find_text(child, "/frame/id"));
        add_frames(arena, child, frames);
    }
}

Result frames_inner(Browser *browser, Texts *frames) {
    Json *reply = NULL;
    *frames = (Texts){0};
    if (!tab_current(browser) || !tab_current(browser)->framed)
        return ok();
    TRY(browser_call(browser, tab_current(browser), "Page.getFrameTree", NULL, &reply));
    add_frames(browser->arena, json_get(reply, "frameTree"), frames);
    return ok();
}

static Result call_once(Browser *browser, const char *frame, const char *function, const Json *arguments,
                        Json **reply) {
    Arena *arena = browser->arena;
    const Tab *tab = tab_current(browser);
    Json *world = NULL;
    if (!tab)
        return fail(REASON_BROWSER_CRASHED, "The page has closed itself; navigate again.");
    TRY(browser_call(browser, tab, "Page.createIsolatedWorld",
                     params(arena, "{'frameId':%s,'worldName':'capgate'}", frame ? frame : tab->target.text),
                     &world));
    return browser_call(browser, tab_current(browser), "Runtime.callFunctionOn",
                        params(arena,
                               "{'executionContextId':%j,'functionDeclaration':%s,'returnByValue':true,"
                               "'awaitPromise':true,'arguments':[{'value':%s},{'value':%j},{'value':%j}]}",
                               json_get(world, "executionContextId"), embedded_page[0].content.data, function,
                               arguments, secrets_to_mask(browser)),
                        reply);
}

Result frame_call(Browser *browser, const char *frame, const char *function, const Json *arguments,
                  Json **value) {
    Json *reply = NULL;
    Result called;
    /* Chromium refuses a call whose document has just been replaced. */
    while ((called = call_once(browser, frame, function, arguments, &reply)).reason == REASON_INVALID_REPLY) {
        if (frame)
            return fail_plainly(REASON_SELECTOR_NOT_FOUND);
        TRY(browser_check(browser));
        browser_wait(browser, RETRY_MS);
    }
    TRY(called);
    if (json_get(reply, "exceptionDetails")) {
        const char *thrown = json_find_text(reply, "/exceptionDetails/exception/description");
        return fail(REASON_ELEMENT_UNUSABLE, "The page did not allow it: %.200s", thrown ? thrown : "");
    }
    Json *returned = json_find(reply, "/result/value");
    if (value)
        *value = returned;
    const char *reason = json_find_text(returned, "/reason"), *message = json_find_text(returned, "/message");
    if (!reason)
        return ok();
    bool known = texts_contain(TEXTS("selector_not_found", "invalid_request"), reason);
    return fail(known ? reason_from_name(reason) : REASON_ELEMENT_UNUSABLE, "%s", message ? message : "");
}

Result frames_search(Browser *browser, const char *function, const Json *arguments, Json **value) {
    browser->found_in = NULL;
    Result outermost = frame_call(browser, NULL, function, arguments, value);
    if (outermost.reason != REASON_SELECTOR_NOT_FOUND)
        return outermost;
    Texts frames;
    TRY(frames_inner(browser, &frames));
    for (size_t i = 0; i < frames.count; i++) {
        browser->found_in = frames.items[i];
        Result called = frame_call(browser, frames.items[i], function, arguments, value);
        if (called.reason != REASON_SELECTOR_NOT_FOUND)
            return called;
    }
    return outermost;
}

Result frame_corner(Browser *browser, const char *frame, double *left, double *top) {
    Json *owner = NULL, *box = NULL;
    TRY(browser_call(browser, tab_current(browser), "DOM.getFrameOwner",
                     params(browser->arena, "{'frameId':%s}", frame), &owner));
    TRY(browser_call(browser, tab_current(browser), "DOM.getBoxModel", owner, &box));
    *left = json_double(json_find(box, "/model/content/0"));
    *top = json_double(json_find(box, "/model/content/1"));
    return ok();
}

Result frames_mask(Browser *browser) {
    Texts frames = {0};
    if (browser->secrets.count > 0)
        TRY(frames_inner(browser, &frames));
    for (size_t i = 0; i < frames.count; i++) {
        Result masked = frame_call(browser, frames.items[i], "place", NULL, NULL);
        if (masked.reason != REASON_SELECTOR_NOT_FOUND)
            TRY(masked);
    }
    return ok();
}
