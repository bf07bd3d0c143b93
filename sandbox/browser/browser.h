/* A browser session, inside its sandbox: the shell drives one Chromium, a granted step at a time.
 *
 * - The agent never speaks to Chromium, and runs no script of its own.
 * - No request goes on between steps, or to a host that the grant does not list (requests.c).
 * - A request that writes goes only under a grant that has the hash of its description (request_release()).
 * - A page gets a decoy for a secret. The value goes only into a released request to its origin (secrets.c).
 *
 * Nothing here waits except through browser_wait(), which meanwhile handles Chromium's events; an event's
 * handler only ever sends. */
#pragma once

#include "lib/base/clock.h"
#include "lib/wire/browser.h"
#include "lib/wire/scrub.h"
#include "sandbox/shell/shell.h"

#define DOWNLOAD_FOLDER "/tmp/downloads"
enum { TABS_MAX = 8, PAUSED_MAX = 512, DOWNLOADS_MAX = 8, FETCHES_MAX = 256, NOTES_MAX = 64, ID_SIZE = 64 };

typedef struct {
    char text[ID_SIZE];
} ChromiumId;

/* A page, or a popup of one. Steps act on the newest. */
typedef struct {
    ChromiumId target; /* also its main frame's */
    ChromiumId session;
    int64_t status; /* of its document */
    bool committed; /* it has shown a page */
    bool sought;    /* it has asked for one */
    bool framed;    /* it has had inner frames */
    bool loading;
    bool parsed;
    bool crashed;
} Tab;

/* A request that Chromium has paused, and that has not been answered. */
typedef struct {
    Arena *arena;
    const Json *event;
    int64_t arrived_at;
    bool writes;
    bool stalls_page; /* it is a tab's navigation, during which the page answers nothing */
    Hash shown;       /* of its description, once it has been held */
} PausedRequest;

typedef struct {
    ChromiumId guid;
    char name[200];
    bool done;
    bool lost;
} BrowserDownload;

/* A secret that was typed. The page has only the decoy; the value replaces it in a released request. */
typedef struct {
    const char *placeholder;
    const char *decoy;
    const Secret *value;
    Texts origins;
    bool sent;
} TypedSecret;

/* What happened since the last result. */
typedef struct {
    Arena *arena;
    Json *dialogs;
    Json *violations;
    Json *requests; /* those that write: sent or dropped */
    Result trouble; /* why a tab's navigation failed */
} StepNotes;

typedef struct {
    Shell *shell;
    Arena *arena; /* the step's */
    const Op *step;
    int64_t deadline; /* monotonic, like every time here */
    bool stepping;
    bool acted; /* the step's action has begun, so releasing its request does not repeat it */
    bool stuck; /* the page did not answer for the last screenshot */
    StepNotes notes;

    pid_t chromium;
    int to_chromium;
    int from_chromium;
    Buffer incoming;
    bool gone;
    int64_t last_id;
    int64_t awaited_id;
    Json *reply;

    Texts domains;
    const char *context;
    Tab tabs[TABS_MAX];
    size_t tab_count;
    int64_t next_handle;
    const char *found_in;            /* the frame of the element that was looked for last */
    int64_t expect_until;            /* a navigation or download may be about to begin */
    int64_t popup_until;             /* a popup is on its way to its first page */
    ChromiumId fetches[FETCHES_MAX]; /* requests of scripts that are under way */
    size_t fetch_count;
    ChromiumId released; /* the one that a person approved, while it is under way */
    BrowserDownload downloads[DOWNLOADS_MAX];
    size_t download_count;

    PausedRequest paused[PAUSED_MAX];
    size_t paused_count;
    Hash forms[16]; /* of the URLs that GET forms, and that other navigations, asked for last */
    Hash links[16];
    size_t navigations;

    LIST(TypedSecret) secrets;
    Scrubber *scrubber;
    Buffer screenshot; /* the last one */
    Buffer place;      /* the last {"url", "title"} */
    int trace;
    size_t trace_size;
} Browser;

/* session.c */

ShellBrowser browser_serve;

/* chromium.c */

MUST_USE Result chromium_start(Browser *browser);

/* protocol.c */

ChromiumId id_of(const char *text);
/* From a format in which ' stands for ", with %s for a string, %d for an int64_t and %j for Json. */
Json *params(Arena *arena, const char *format, ...);
/* `tab` is NULL for the browser itself. Nobody hears the reply to what is only sent. */
void browser_send(Browser *browser, const Tab *tab, const char *method, const Json *parameters);
/* Fails with timeout, browser_crashed, invalid_reply for Chromium's own error, or cancelled if a held request
 * has stalled the page. */
MUST_USE Result browser_call(Browser *browser, const Tab *tab, const char *method, const Json *parameters,
                             Json **result);
/* Handles what comes within `ms`. True if the supervisor has something to say. */
bool browser_wait(Browser *browser, int64_t ms);
/* Fails once the step cannot go on. */
MUST_USE Result browser_check(const Browser *browser);

/* tabs.c */

void browser_take_event(Browser *browser, const Json *event);
Tab *tab_current(Browser *browser); /* NULL if there is none */
Tab *tab_of_frame(Browser *browser, const char *frame);
MUST_USE Result tab_open(Browser *browser);
/* Waits until the page has loaded and its requests have ended, or a request is held. */
MUST_USE Result tabs_settle(Browser *browser);
void notes_add(Json *list, const Json *entry);

/* requests.c */

void request_paused(Browser *browser, const Json *paused);
/* Answers those that can be answered now. */
void requests_review(Browser *browser);
PausedRequest *request_held(Browser *browser); /* the oldest that writes, or NULL */
bool requests_stall_page(const Browser *browser, int64_t since);
Bytes request_describe(Browser *browser, PausedRequest *held);
MUST_USE Result request_release(Browser *browser, Hash shown);
/* Drops every writing request if one of them was held before, or if `leaving` the page. */
void requests_drop_refused(Browser *browser, bool leaving);
void navigation_requested(Browser *browser, const char *url, bool by_form);

/* secrets.c */

/* Takes the step's secret, for a field of a page at `origin`, and gives what to type. */
MUST_USE Result secret_take(Browser *browser, const char *origin, const char **decoy);
/* The body with the value of each secret that is bound to this origin. */
Bytes secrets_fill(Browser *browser, const char *origin, const char *content_type, Bytes body);
/* Whether every secret that has been sent may go to this origin. */
bool secrets_allow(const Browser *browser, const char *origin);
/* With placeholders for decoys, and without values. */
Bytes secrets_hide(Browser *browser, Bytes text);
/* The values that a site has been sent, and so could show. */
Json *secrets_to_mask(Browser *browser);

/* frames.c. These work on the current tab, and a NULL frame is its outermost. */

MUST_USE Result frames_inner(Browser *browser, Texts *frames);
/* Calls a function of page/page.js, out of the page's own reach. A frame that has gone is selector_not_found.
 * `value` may be NULL. */
MUST_USE Result frame_call(Browser *browser, const char *frame, const char *function, const Json *arguments,
                           Json **value);
/* The same, in one frame after another until one has the element. Sets `found_in`. */
MUST_USE Result frames_search(Browser *browser, const char *function, const Json *arguments, Json **value);
MUST_USE Result frame_corner(Browser *browser, const char *frame, double *left, double *top);
/* Rids the inner frames of any secret that they show. Every call does that for its own frame. */
MUST_USE Result frames_mask(Browser *browser);

/* actions.c */

MUST_USE Result action_perform(Browser *browser, Json *result);
