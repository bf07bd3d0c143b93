/* Following tabs, dialogs and downloads through Chromium's events, and knowing when a page has settled. */
#include "sandbox/browser/browser.h"

#include <stdio.h>
#include <string.h>

enum {
    VIEWPORT_WIDTH = 1280,
    VIEWPORT_HEIGHT = 720,
    /* A page that keeps a request open, or never finishes loading its parts, is still of use. */
    STRAGGLERS_MS = 3000,
    EXPECT_MS = 1000,
    POPUP_MS = 15000,
    DIALOG_TEXT_MAX = 2000,
    LOOK_EVERY_MS = 10,
};

typedef struct {
    Browser *browser;
    Arena *arena;
    Tab *tab; /* that sent it; NULL for the browser's own */
    const Json *params;
} PageEvent;

static const char *text_at(const PageEvent *event, const char *pointer) {
    return json_find_text(event->params, pointer);
}

void notes_add(Json *list, const Json *entry) {
    if (json_count(list) < NOTES_MAX)
        json_append(list, json_clone(list->arena, entry));
}

Tab *tab_current(Browser *browser) {
    return browser->tab_count ? &browser->tabs[browser->tab_count - 1] : NULL;
}

Tab *tab_of_frame(Browser *browser, const char *frame) {
    for (size_t i = 0; i < browser->tab_count; i++)
        if (text_equal(browser->tabs[i].target.text, frame))
            return &browser->tabs[i];
    return NULL;
}

static Tab *tab_of_session(Browser *browser, const char *session) {
    for (size_t i = 0; i < browser->tab_count; i++)
        if (text_equal(browser->tabs[i].session.text, session))
            return &browser->tabs[i];
    return NULL;
}

static void tab_forget(Browser *browser, Tab *tab) {
    memmove(tab, tab + 1, (size_t)(&browser->tabs[--browser->tab_count] - tab) * sizeof *tab);
    browser->fetch_count = 0;
}

static void tab_close(Browser *browser, Tab *tab) {
    AUTO_ARENA Arena *arena = arena_new();
    browser_send(browser, NULL, "Target.closeTarget", params(arena, "{'targetId':%s}", tab->target.text));
    tab_forget(browser, tab);
}

static void on_attached(const PageEvent *event) {
    Browser *browser = event->browser;
    if (browser->tab_count == TABS_MAX)
        tab_close(browser, &browser->tabs[0]);
    Tab *tab = &browser->tabs[browser->tab_count++];
    *tab = (Tab){id_of(text_at(event, "/targetInfo/targetId")), id_of(text_at(event, "/sessionId"))};
    browser_send(browser, tab, "Page.enable", NULL);
    browser_send(browser, tab, "Inspector.enable", NULL);
    browser_send(
        browser, tab, "Network.enable",
        params(event->arena, "{'maxTotalBufferSize':0,'maxResourceBufferSize':0,'maxPostDataSize':1}"));
    browser_send(browser, tab, "Emulation.setDeviceMetricsOverride",
                 params(event->arena, "{'width':%d,'height':%d,'deviceScaleFactor':1,'mobile':false}",
                        (int64_t)VIEWPORT_WIDTH, (int64_t)VIEWPORT_HEIGHT));
    browser_send(browser, tab, "Emulation.setFocusEmulationEnabled",
                 params(event->arena, "{'enabled':true}"));
    browser_send(browser, tab, "Page.setInterceptFileChooserDialog",
                 params(event->arena, "{'enabled':true}"));
    browser_send(browser, tab, "Runtime.runIfWaitingForDebugger", NULL);
}

static void on_detached(const PageEvent *event) {
    Tab *tab = tab_of_session(event->browser, text_at(event, "/sessionId"));
    if (tab)
        tab_forget(event->browser, tab);
}

static void on_crashed(const PageEvent *event) {
    event->tab->crashed = true;
}

static bool is_of_main_frame(const PageEvent *event, const char *pointer) {
    return text_equal(text_at(event, pointer), event->tab->target.text);
}

static void on_navigation_requested(const PageEvent *event) {
    navigation_requested(event->browser, text_at(event, "/url"),
                         text_equal(text_at(event, "/reason"), "formSubmissionGet"));
    event->browser->expect_until = monotonic_ms() + EXPECT_MS;
}

static void on_frame(const PageEvent *event) {
    event->tab->framed = true;
}

static void on_window_open(const PageEvent *event) {
    if (bytes_starts_with(json_bytes(json_get(event->params, "url")), "http"))
        event->browser->popup_until = monotonic_ms() + POPUP_MS;
}

static void on_started_loading(const PageEvent *event) {
    if (!is_of_main_frame(event, "/frameId"))
        return;
    event->tab->loading = true;
    event->tab->parsed = false;
}

static void on_stopped_loading(const PageEvent *event) {
    if (is_of_main_frame(event, "/frameId"))
        event->tab->loading = false;
}

static void on_parsed(const PageEvent *event) {
    event->tab->parsed = true;
}

static void on_navigated(const PageEvent *event) {
    Browser *browser = event->browser;
    if (text_equal(text_at(event, "/frame/url"), "about:blank"))
        return;
    browser->expect_until = 0;
    if (!is_of_main_frame(event, "/frame/id"))
        return;
    if (!event->tab->committed)
        browser->popup_until = 0;
    event->tab->committed = true;
    browser->fetch_count = 0;
    browser->released = id_of(NULL);
}

static void on_request(const PageEvent *event) {
    Browser *browser = event->browser;
    const char *type = text_at(event, "/type");
    bool awaited = text_equal(type, "XHR") || text_equal(type, "Fetch") || text_equal(type, "Document");
    if (awaited && !json_get(event->params, "redirectResponse") && browser->fetch_count < FETCHES_MAX)
        browser->fetches[browser->fetch_count++] = id_of(text_at(event, "/requestId"));
}

static void on_request_ended(const PageEvent *event) {
    Browser *browser = event->browser;
    const char *id = text_at(event, "/requestId");
    for (size_t i = 0; i < browser->fetch_count; i++)
        if (text_equal(browser->fetches[i].text, id))
            browser->fetches[i--] = browser->fetches[--browser->fetch_count];
    if (text_equal(browser->released.text, id))
        browser->released = id_of(NULL);
}

static void on_response(const PageEvent *event) {
    Browser *browser = event->browser;
    if (text_equal(browser->released.text, text_at(event, "/requestId")))
        browser->released = id_of(NULL);
    if (!text_equal(text_at(event, "/type"), "Document") || !is_of_main_frame(event, "/frameId"))
        return;
    event->tab->status = json_int_or(json_find(event->params, "/response/status"), 0);
    const char *refusal = text_at(event, "/response/headers/Capgate-Reason");
    if (refusal)
        browser->notes.trouble =
            fail(REASON_NAVIGATION_FAILED, "The page could not be loaded: %.60s.", refusal);
}

static void on_dialog(const PageEvent *event) {
    Browser *browser = event->browser;
    const char *type = text_at(event, "/type");
    bool asked = browser->stepping && browser->step->accept_dialog;
    bool accepts = asked || text_equal(type, "alert") || text_equal(type, "beforeunload");
    Json *answer = json_new_object(event->arena), *entry = json_new_object(event->arena);
    json_set_bool(answer, "accept", accepts);
    if (asked && browser->step->action == BROWSER_CLICK)
        json_set_text(answer, "promptText", browser->step->text);
    browser_send(browser, event->tab, "Page.handleJavaScriptDialog", answer);
    Bytes message =
        scrub_text(event->arena, browser->scrubber, json_bytes(json_get(event->params, "message")));
    json_set_text(entry, "type", type);
    json_set_bytes(entry, "message", bytes_slice(message, 0, DIALOG_TEXT_MAX));
    json_set_bool(entry, "accepted", accepts);
    notes_add(browser->notes.dialogs, entry);
}

static void cancel_download(const PageEvent *event) {
    browser_send(event->browser, NULL, "Browser.cancelDownload",
                 params(event->arena, "{'guid':%s,'browserContextId':%s}", text_at(event, "/guid"),
                        event->browser->context));
}

static void on_download(const PageEvent *event) {
    Browser *browser = event->browser;
    const char *guid = text_at(event, "/guid"), *name = text_at(event, "/suggestedFilename");
    browser->expect_until = browser->popup_until = 0;
    browser->released = id_of(NULL);
    if (browser->download_count == DOWNLOADS_MAX || !guid || !name_is_plain(guid, ID_SIZE - 1, "-")) {
        cancel_download(event);
        return;
    }
    BrowserDownload *download = &browser->downloads[browser->download_count++];
    *download = (BrowserDownload){id_of(guid)};
    Bytes shown = scrub_text(event->arena, browser->scrubber, bytes_of(name && *name ? name : "download"));
    (void)snprintf(download->name, sizeof download->name, "%.*s", BYTES_FORMAT(shown));
}

static void on_download_progress(const PageEvent *event) {
    Browser *browser = event->browser;
    const char *state = text_at(event, "/state");
    for (size_t i = 0; i < browser->download_count; i++) {
        BrowserDownload *download = &browser->downloads[i];
        if (!text_equal(download->guid.text, text_at(event, "/guid")))
            continue;
        download->done = !text_equal(state, "inProgress");
        download->lost = text_equal(state, "canceled");
        if (!download->done &&
            json_double(json_get(event->params, "receivedBytes")) > (double)ATTACHED_BYTES_MAX)
            cancel_download(event);
    }
}

static void on_paused(const PageEvent *event) {
    request_paused(event->browser, event->params);
}

static const struct {
    const char *method;
    void (*take)(const PageEvent *event);
    bool of_tab;
} handlers[] = {
    {"Fetch.requestPaused", on_paused},
    {"Target.attachedToTarget", on_attached},
    {"Target.detachedFromTarget", on_detached},
    {"Browser.downloadWillBegin", on_download},
    {"Browser.downloadProgress", on_download_progress},
    {"Inspector.targetCrashed", on_crashed, true},
    {"Page.frameRequestedNavigation", on_navigation_requested, true},
    {"Page.frameAttached", on_frame, true},
    {"Page.windowOpen", on_window_open, true},
    {"Page.frameStartedLoading", on_started_loading, true},
    {"Page.frameStoppedLoading", on_stopped_loading, true},
    {"Page.domContentEventFired", on_parsed, true},
    {"Page.frameNavigated", on_navigated, true},
    {"Page.javascriptDialogOpening", on_dialog, true},
    {"Network.requestWillBeSent", on_request, true},
    {"Network.responseReceived", on_response, true},
    {"Network.loadingFinished", on_request_ended, true},
    {"Network.loadingFailed", on_request_ended, true},
};

void browser_take_event(Browser *browser, const Json *message) {
    AUTO_ARENA Arena *arena = arena_new();
    PageEvent event = {browser, arena, tab_of_session(browser, json_find_text(message, "/sessionId")),
                       json_get(message, "params")};
    for (size_t i = 0; i < COUNT(handlers); i++)
        if (text_equal(handlers[i].method, json_find_text(message, "/method")) &&
            (event.tab || !handlers[i].of_tab))
            handlers[i].take(&event);
}

Result tab_open(Browser *browser) {
    while (browser->tab_count > 0)
        tab_close(browser, &browser->tabs[0]);
    TRY(browser_call(browser, NULL, "Target.createTarget",
                     params(browser->arena, "{'url':'about:blank','browserContextId':%s}", browser->context),
                     NULL));
    while (browser->tab_count == 0) {
        TRY(browser_check(browser));
        browser_wait(browser, LOOK_EVERY_MS);
    }
    return browser_call(browser, tab_current(browser), "Page.getFrameTree", NULL, NULL);
}

static bool is_busy(Browser *browser, int64_t *calm_since) {
    const Tab *tab = tab_current(browser);
    int64_t now = monotonic_ms();
    bool needed =
        browser->released.text[0] || browser->paused_count > 0 || (tab && tab->loading && !tab->parsed);
    for (size_t i = 0; i < browser->download_count; i++)
        needed |= !browser->downloads[i].done;
    needed |= now < browser->popup_until;
    if (needed)
        *calm_since = now;
    bool straggling = (tab && tab->loading) || browser->fetch_count > 0 || now < browser->expect_until;
    return needed ||
           (straggling && now - *calm_since < STRAGGLERS_MS && now + STRAGGLERS_MS / 10 < browser->deadline);
}

Result tabs_settle(Browser *browser) {
    for (int64_t calm_since = monotonic_ms(); !request_held(browser) && is_busy(browser, &calm_since);) {
        TRY(browser_check(browser));
        if (tab_current(browser) && tab_current(browser)->crashed)
            return fail_plainly(REASON_BROWSER_CRASHED);
        browser_wait(browser, LOOK_EVERY_MS);
    }
    if (request_held(browser))
        return ok();
    browser->fetch_count = 0;
    /* A popup that was refused, or that became a download, leaves an empty tab. */
    while (browser->tab_count > 1 && tab_current(browser)->sought && !tab_current(browser)->committed)
        tab_close(browser, tab_current(browser));
    return ok();
}
