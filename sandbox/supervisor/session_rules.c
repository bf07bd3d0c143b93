#include "sandbox/supervisor/session_rules.h"

#include "lib/base/file.h"
#include "lib/wire/browser.h"
#include "lib/wire/workspace.h"

#include <string.h>

/* It sees none of the run's files, and starts nothing but what is in Chromium's own folder. */
static Result plan_browser(Arena *arena, const Grant *grant, Plan *plan) {
    plan->mode = SANDBOX_READ_ONLY;
    plan->executables = (Texts){0};
    Texts programs = browser_programs(arena, grant->env);
    for (size_t i = 0; i < programs.count; i++) {
        if (!path_is_normal(programs.items[i]))
            return fail(REASON_BROWSER_UNAVAILABLE, "The manifest's CHROMIUM_PATH must be an absolute path.");
        PUSH(arena, &plan->executables, path_directory(arena, programs.items[i]));
        PUSH(arena, &plan->executables, programs.items[i]); /* which allows its loader */
    }
    return ok();
}

static Result plan_processes(Arena *arena, const Grant *grant, Plan *plan) {
    const ServerReach *server = grant->session->server;
    plan->server = server != NULL;
    plan->writable = server ? server_writable(arena, server, grant->mode) : (Texts){0};
    for (size_t i = 0; i < plan->writable.count; i++)
        if (strchr(plan->writable.items[i], '/'))
            TRY(workspace_path_check(plan->writable.items[i]));
    return ok();
}

const SessionRules session_rules[SESSION_KINDS] = {
    [SESSION_BROWSER] = {.handler = HANDLER_BROWSER,
                         .plan = plan_browser,
                         .per_run = 4,
                         .grace_ms = 90 * SECOND_MS, /* for starting Chromium and taking the screenshot */
                         .closed = REASON_BROWSER_CLOSED,
                         .crashed = REASON_BROWSER_CRASHED,
                         .unavailable = REASON_BROWSER_UNAVAILABLE,
                         .title = "Browser",
                         .places = "browsers",
                         .opener = "navigate",
                         .cut_short = "The step sent no form"},
    [SESSION_PROCESS] = {.handler = HANDLER_SHELL,
                         .plan = plan_processes,
                         .has_workspace = true,
                         .opens_anew = true,
                         .per_run = 8,
                         .grace_ms = 10 * SECOND_MS,
                         .closed = REASON_SESSION_CLOSED,
                         .crashed = REASON_SESSION_CLOSED,
                         .unavailable = REASON_WORKER_UNAVAILABLE,
                         .title = "Process",
                         .places = "sessions",
                         .opener = "exec_argv or exec_code",
                         .cut_short = "The step was stopped"},
};

static int64_t count_held(SessionPlaces taken, const char *org) {
    int64_t held = 0;
    for (size_t i = 0; i < taken.count; i++)
        held += text_equal(taken.items[i].org, org);
    return held;
}

/* An agent cannot close a server's session, so servers are counted apart from its own. */
static Result check_run_has_room(const Grant *grant, SessionPlaces taken) {
    enum { SERVERS_PER_RUN = 24 };
    SessionKind kind = grant->session->kind;
    bool server = grant->session->server != NULL;
    int64_t held = 0;
    for (size_t i = 0; i < taken.count; i++)
        held += text_equal(taken.items[i].org, grant->org) &&
                text_equal(taken.items[i].run_id, grant->run_id) && taken.items[i].server == server;
    if (server && held >= SERVERS_PER_RUN)
        return fail(REASON_QUOTA_EXCEEDED,
                    "A run may have %d local MCP servers at once; a person can end one with `capgate "
                    "sessions close`.",
                    SERVERS_PER_RUN);
    if (!server && held >= session_rules[kind].per_run)
        return fail(REASON_QUOTA_EXCEEDED, "A run may have %lld %s sessions at once; close one first.",
                    (long long)session_rules[kind].per_run, session_kind_names[kind]);
    return ok();
}

static bool cheaper_to_close(const SessionPlace *one, const SessionPlace *other) {
    return one->loss != other->loss ? one->loss < other->loss : one->used_at < other->used_at;
}

Result session_find_place(const Grant *grant, SessionPlaces taken, int64_t capacity,
                          const SessionPlace **displaced) {
    const SessionRules *rules = &session_rules[grant->session->kind];
    *displaced = NULL;
    TRY(check_run_has_room(grant, taken));
    if ((int64_t)taken.count < capacity)
        return ok();
    int64_t most = count_held(taken, grant->org) + 2;
    for (size_t i = 0; i < taken.count; i++) {
        const SessionPlace *place = &taken.items[i];
        if (place->closing) {
            *displaced = place;
            break;
        }
        int64_t held = count_held(taken, place->org);
        if (held > most || (held == most && (!*displaced || cheaper_to_close(place, *displaced)))) {
            *displaced = place;
            most = held;
        }
    }
    if (!*displaced)
        return fail(rules->unavailable,
                    "This worker has all of its %lld %s open, and this org has its share of them; close a "
                    "session, or try again later.",
                    (long long)capacity, rules->places);
    return ok();
}
