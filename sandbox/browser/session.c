/* A step, from its grant to its result, screenshot and line of the trace. */
#include "sandbox/browser/browser.h"

#include "lib/base/file.h"
#include "sandbox/shell/content.h"

#include <stdio.h>
#include <unistd.h>

#define MESSAGE_MAX ((size_t)(128 * MIB))
#define TRACE_MAX ((size_t)(16 * MIB))
enum {
    START_MS = 60000,
    SCREENSHOT_MS = 20000,
    TROUBLED_SCREENSHOT_MS = 3000,
    IDLE_LOOK_MS = 1000,
    TRACED_TEXT_MAX = 4096,
};

static void notes_reset(StepNotes *notes) {
    arena_free(notes->arena);
    Arena *arena = arena_new();
    *notes = (StepNotes){.arena = arena,
                         .dialogs = json_new_array(arena),
                         .violations = json_new_array(arena),
                         .requests = json_new_array(arena),
                         .trouble = ok()};
}

static Result send_file(ShellMessage message, const char *text, Bytes content) {
    AUTO_CLOSE int fd = -1;
    (void)snprintf(message.text, sizeof message.text, "%s", text);
    TRY(content_in_memory(&content, 1, &fd));
    return shell_send(SHELL_CONTROL_FD, &message, fd);
}

static Result attach(AttachedKind kind, const char *label, Bytes content) {
    return send_file((ShellMessage){SHELL_ATTACHED, kind}, label, content);
}

static Result perform(Browser *browser, Json *result) {
    Hash release = browser->shell->grant.session->release;
    BrowserAction action = browser->step->action;
    if (hash_present(release)) {
        TRY(request_release(browser, release));
    } else {
        requests_drop_refused(browser, action == BROWSER_NAVIGATE || action == BROWSER_CLOSE);
        browser->acted = action == BROWSER_CLOSE;
    }
    if (action == BROWSER_CLOSE)
        return ok();
    if (!browser->acted && action != BROWSER_NAVIGATE) {
        requests_review(browser);
        TRY(tabs_settle(browser));
    }
    if (!browser->acted && !request_held(browser))
        TRY(action_perform(browser, result));
    if (!browser->acted)
        return ok();
    TRY(tabs_settle(browser));
    /* What the action or the reply set off in the page gets its turn, and may start more. */
    if (!request_held(browser) && browser->tab_count > 0)
        TRY(frame_call(browser, NULL, "turn", NULL, NULL));
    TRY(tabs_settle(browser));
    return browser->notes.trouble;
}

/* The page is first rid of any secret that it shows; if it does not answer, no picture is taken. */
static Result capture(Browser *browser) {
    Json *place = NULL, *picture = NULL;
    Bytes png;
    TRY(frames_mask(browser));
    TRY(frame_call(browser, NULL, "place", NULL, &place));
    buffer_clear(&browser->place);
    json_write(&browser->place, place ? place : json_new_object(browser->arena));
    TRY(browser_call(browser, tab_current(browser), "Page.captureScreenshot",
                     params(browser->arena, "{'format':'png','optimizeForSpeed':true}"), &picture));
    if (!base64_decode(browser->arena, json_bytes(json_get(picture, "data")), &png))
        return fail(REASON_BROWSER_CRASHED, "Chromium gave no screenshot.");
    buffer_clear(&browser->screenshot);
    buffer_append(&browser->screenshot, png);
    return ok();
}

static Result attach_downloads(Browser *browser, Json *listed) {
    size_t unfinished = 0;
    for (size_t i = 0; i < browser->download_count; i++) {
        BrowserDownload download = browser->downloads[i];
        if (!download.done) {
            browser->downloads[unfinished++] = download;
            continue;
        }
        AUTO_ARENA Arena *arena = arena_new();
        const char *path = path_join(arena, DOWNLOAD_FOLDER, download.guid.text);
        Json *entry = json_append_object(listed);
        Bytes content;
        json_set_text(entry, "name", download.name);
        if (download.lost || failed(file_read(arena, path, ATTACHED_BYTES_MAX, &content))) {
            json_set_text(entry, "message", "The download failed, or is past 64 MiB.");
        } else {
            content = scrub_text(arena, browser->scrubber, content);
            json_set_int(entry, "size", (int64_t)content.size);
            TRY(attach(ATTACHED_DOWNLOAD, download.name, content));
        }
        unlink(path);
    }
    browser->download_count = unfinished;
    return ok();
}

static void set_if_any(Json *result, const char *key, const Json *list) {
    if (json_count(list) > 0)
        json_set(result, key, json_clone(result->arena, list));
}

static void describe_place(Browser *browser, Json *result) {
    Json *place = NULL;
    ignore(json_parse(browser->arena, buffer_bytes(&browser->place), &place));
    json_set_text(result, "url", json_find_text(place, "/url"));
    json_set_text(result, "title", json_find_text(place, "/title"));
    if (tab_current(browser) && tab_current(browser)->status)
        json_set_int(result, "status", tab_current(browser)->status);
    set_if_any(result, "dialogs", browser->notes.dialogs);
    set_if_any(result, "writes", browser->notes.requests);
    set_if_any(result, "violations", browser->notes.violations);
}

static void trace_step(Browser *browser, const Json *result, Result outcome, Bytes held, Hash screenshot) {
    Arena *arena = browser->arena;
    const Op *step = browser->step;
    Json *line = json_new_object(arena), *page = json_clone(arena, result);
    json_set_time(line, "time", wall_ms());
    json_set_text(line, "opId", browser->shell->grant.op_id);
    json_set_text(line, "action", browser_action_names[step->action]);
    json_set_text(line, "url", step->url);
    json_set_text(line, "selector", step->selector);
    if (step->text)
        json_set_bytes(line, "text", bytes_slice(bytes_of(step->text), 0, TRACED_TEXT_MAX));
    json_set_text(line, "outcome",
                  held.size            ? "held"
                  : succeeded(outcome) ? "ok"
                                       : reason_name(outcome.reason));
    json_set_hash(line, "heldRequestHash", held.size ? hash_of(held) : (Hash){0});
    json_set_hash(line, "screenshotHash", screenshot);
    json_remove(page, "text");
    json_set(line, "page", page);
    Bytes text = json_line(arena, line);
    if (browser->trace_size + text.size <= TRACE_MAX && succeeded(content_write(browser->trace, text)))
        browser->trace_size += text.size;
}

static Result take_step(Browser *browser) {
    Arena *arena = browser->arena;
    Json *result = params(arena, "{'url':'','title':'','text':'','violations':[]}");
    browser->deadline = monotonic_ms() + browser->shell->grant.timeout_ms;
    browser->notes.trouble = ok();
    browser->stepping = true;
    Result outcome = perform(browser, result);
    if (outcome.reason == REASON_TIMEOUT && tab_current(browser) && tab_current(browser)->loading)
        browser_send(browser, tab_current(browser), "Page.stopLoading", NULL);
    browser->released = id_of(NULL);

    browser->deadline =
        monotonic_ms() + (outcome.reason == REASON_TIMEOUT ? TROUBLED_SCREENSHOT_MS : SCREENSHOT_MS);
    Result captured = capture(browser);
    browser->stuck = captured.reason == REASON_TIMEOUT;
    browser->stepping = false;
    bool goes_on = succeeded(outcome) || outcome.reason == REASON_CANCELLED;
    PausedRequest *held = goes_on && browser->step->action != BROWSER_CLOSE ? request_held(browser) : NULL;
    Bytes description = held ? request_describe(browser, held) : (Bytes){0};
    if (held)
        outcome = ok();
    else if (succeeded(outcome) && browser->step->action != BROWSER_CLOSE &&
             (browser->step->action == BROWSER_SCREENSHOT || captured.reason == REASON_BROWSER_CRASHED))
        outcome = captured;

    /* A page that waits for its request cannot be drawn, so an approver sees it as the last step left it. */
    Bytes screenshot = succeeded(captured) || held ? buffer_bytes(&browser->screenshot) : (Bytes){0};
    Json *downloads = json_new_array(arena);
    if (screenshot.size)
        TRY(attach(ATTACHED_SCREENSHOT, "screenshot.png", screenshot));
    TRY(held ? attach(ATTACHED_HELD_REQUEST, "request", description) : attach_downloads(browser, downloads));
    describe_place(browser, result);
    set_if_any(result, "downloads", downloads);
    scrub_json(arena, browser->scrubber, result);
    trace_step(browser, result, outcome, description, screenshot.size ? hash_of(screenshot) : (Hash){0});
    if (held)
        json_set_array(result, "violations"); /* they are told once, with the step's last result */
    else
        notes_reset(&browser->notes);
    if (browser->gone && browser->step->action != BROWSER_CLOSE)
        return fail(REASON_BROWSER_CRASHED, "The browser has ended; navigate again.");
    return send_file((ShellMessage){SHELL_STEPPED, outcome.reason, held != NULL},
                     text_from(arena, secrets_hide(browser, bytes_of(outcome.message))),
                     json_compact(arena, result));
}

static const char *session_name(Arena *arena, const Shell *shell) {
    return text_format(arena, "%s/%s/%s", shell->grant.org, shell->grant.run_id, shell->op.session_id);
}

static Result await_step(Browser *browser, const char *name) {
    Shell *shell = browser->shell;
    fd_close(&shell->content);
    arena_free(browser->arena);
    browser->arena = arena_new();
    while (!browser_wait(browser, IDLE_LOOK_MS))
        continue;
    TRY(shell_await_order(shell, browser->arena));
    if (shell->op.kind != OP_BROWSER_STEP || !shell->grant.session ||
        !text_equal(session_name(browser->arena, shell), name))
        return fail(REASON_GRANT_INVALID, "The grant is for another browser session.");
    return ok();
}

Result browser_serve(Shell *shell) {
    if (!shell->grant.session || !shell->link.url)
        return fail(REASON_GRANT_INVALID, "The grant is not for a browser session.");
    const char *name = session_name(shell->arena, shell);
    Browser *browser = NEW(shell->arena, Browser);
    *browser = (Browser){.shell = shell,
                         .arena = arena_new(),
                         .step = &shell->op,
                         .deadline = monotonic_ms() + START_MS,
                         .incoming = buffer_new(MESSAGE_MAX),
                         .domains = shell->grant.allowed_domains,
                         .next_handle = 1,
                         .scrubber = scrubber_new(shell->arena),
                         .screenshot = buffer_new(ATTACHED_BYTES_MAX),
                         .place = buffer_new(MIB)};
    notes_reset(&browser->notes);
    TRY(chromium_start(browser));
    TRY(content_in_memory(NULL, 0, &browser->trace));
    TRY(shell_send(SHELL_CONTROL_FD, &(ShellMessage){.type = SHELL_TRACE}, browser->trace));
    for (;;) {
        TRY(take_step(browser));
        TRY(await_step(browser, name));
    }
}
