#include "runner/mcp/reload.h"

#include "policy/ceiling.h"
#include "policy/lifecycle.h"
#include "runner/mcp/catalog.h"
#include "runner/sessions.h"

#define LOOK_EVERY_MS (2 * SECOND_MS)
#define RETRY_MS (30 * SECOND_MS)
/* `capgate apply` publishes the manifest first, and builds its runner then. */
#define BUILD_GRACE_MS (3 * SECOND_MS)
#define MOVED \
    "The person has applied a new configuration, so the tools and rules may differ. The work goes on in a " \
    "new run with the same files; browser pages and sessions do not pass to it."

static bool is_stopping(const McpServer *server) {
    return server->reload.stopping || server->job->stop.cancelled;
}

/* A build that was made here is noticed before the next call, and any other change at the next look. */
static void notice_new_build(Reload *reload) {
    Hash mark =
        reload->successor && !reload->stopping ? successor_mark(reload->successor) : reload->build_mark;
    if (hash_equal(mark, reload->build_mark))
        return;
    reload->build_mark = mark;
    reload->holding = reload->look_now = true;
    signal_wake_all(&reload->changed);
}

bool reload_is_due(McpServer *server) {
    notice_new_build(&server->reload);
    return server->reload.holding;
}

bool reload_admit(McpServer *server, const bool *cancelled) {
    Reload *reload = &server->reload;
    while (reload_is_due(server) && !reload->closed && !*cancelled)
        signal_wait(server->loop, &reload->changed, FOREVER);
    if (reload->closed)
        return false;
    reload->begun++;
    return true;
}

void reload_release(McpServer *server) {
    if (--server->reload.begun == 0 && server->reload.holding)
        signal_wake_all(&server->reload.changed);
}

void reload_settle(McpServer *server) {
    Reload *reload = &server->reload;
    int64_t deadline = monotonic_ms() + server->options->answer_within_ms;
    for (int64_t left; reload_is_due(server) && !reload->closed && reload->begun == 0 &&
                       (left = deadline - monotonic_ms()) > 0;)
        signal_wait(server->loop, &reload->changed, left);
}

void reload_take_notes(McpServer *server, HeldRun *run, Arena *arena, Texts *notes) {
    if (server->reload.news.reason)
        PUSH(arena, notes, text_copy(arena, server->reload.news.message));
    server->reload.news.reason = REASON_UNSET;
    sessions_take_notes(run, arena, notes);
}

Json *reload_notification(Arena *arena, const Json *subscription) {
    Json *notification = JSON_OF(arena, {"jsonrpc", "2.0"}, {"method", "notifications/tools/list_changed"});
    if (json_type(subscription) > JSON_NULL)
        json_set(json_set_object(json_set_object(notification, "params"), "_meta"), MCP_SUBSCRIPTION_KEY,
                 subscription);
    return notification;
}

/* Whatever made the chain move. If the list cannot be had now, it is at the next look. */
static void compare_tools(McpServer *server) {
    Reload *reload = &server->reload;
    AUTO_ARENA Arena *arena = arena_new();
    Json *tools = NULL;
    if (hash_equal(reload->tools_manifest, server->job->chain.run->manifest.manifest_hash) ||
        failed(catalog_tools(server, arena, &tools)))
        return;
    Hash now = hash_of(json_compact(arena, tools));
    reload->tools_version += hash_present(reload->tools) && !hash_equal(reload->tools, now);
    reload->tools = now;
    reload->tools_manifest = server->catalog_manifest;
    signal_wake_all(&reload->changed);
}

static bool is_same_or_renewed(Arena *arena, const Manifest *newest, const Manifest *present) {
    Json *redated = json_clone_top(arena, newest->document);
    json_set_from(redated, present->document, TEXTS("createdAt", "expiresAt", "manifestHash"));
    return newest->expires_at >= present->expires_at && json_same(redated, present->document);
}

static Result check_usable(const McpServer *server, const Manifest *newest) {
    SandboxMode mode;
    TRY(lifecycle_admit(newest, wall_ms()));
    TRY(in_context(manifest_run_mode(newest, server->options->sandbox_mode, &mode), "--sandbox-mode"));
    if (server->workdir && !mode_lets_ops_write_output(mode))
        return fail(REASON_PATH_NOT_WRITABLE, "its runs are read-only, and have no output/ for --workdir");
    return ok();
}

/* Holds new calls back, and waits for those under way. */
static Result drain(McpServer *server) {
    Reload *reload = &server->reload;
    reload->holding = true;
    if (reload->begun > 0)
        notice("a new configuration waits for the calls under way, also those that await approval");
    while (reload->begun > 0 && !is_stopping(server))
        signal_wait(server->loop, &reload->changed, LOOK_EVERY_MS);
    return is_stopping(server) ? fail_plainly(REASON_CANCELLED) : ok();
}

static Result roll_over(McpServer *server) {
    RunChain *chain = &server->job->chain;
    TRY(runner_refresh(chain->run->runner, false));
    TRY(chain_catch_up(chain));
    server->reload.news = fail(REASON_CONFLICT, MOVED);
    return ok();
}

/* The transport sees `closed` and returns, the run is finished as when a client leaves, and mode.c executes
 * the new build. */
static Result hand_over(McpServer *server, const char *build) {
    RunnerJob *job = server->job;
    if (server->workdir) { /* the next build must be able to open it */
        Result synced = workdir_sync(server->workdir, chain_enter(&job->chain));
        chain_leave(&job->chain);
        if (!job->chain.run->ended)
            TRY(in_context(synced, "--workdir"));
    }
    TRY(successor_enlist(server->reload.successor, build));
    TRY(drain(server));
    job->handed_over = server->reload.closed = true;
    job->chain.continuous = false;
    if (job->input)
        line_reader_stop(job->input);
    signal_wake_all(&job->stop.signal);
    return ok();
}

static Result move(McpServer *server, Arena *arena, const Manifest *newest) {
    Reload *reload = &server->reload;
    TRY(check_usable(server, newest));
    Result within = ceiling_check_within(newest, &server->job->program->build.manifest);
    if (within.reason != REASON_MANIFEST_WIDENS_SEAL) {
        TRY(within);
        TRY(drain(server));
        return roll_over(server);
    }
    const char *build = NULL;
    Result found = successor_check(reload->successor, arena, newest, &build);
    if (failed(found))
        return fail(found.reason, "it allows more than this runner's seal does, and %s", found.message);
    TRY(drain(server));
    return hand_over(server, build);
}

static void refuse(Reload *reload, Hash what, Result why) {
    bool first = !hash_equal(reload->refused.what, what);
    bool passing = remote_failure_is_transient(why) || why.reason == REASON_CANCELLED ||
                   why.reason == REASON_CONFLICT || (first && why.reason == REASON_MANIFEST_WIDENS_SEAL);
    reload->refused.what = what;
    reload->refused.retry_at = monotonic_ms() + (passing ? BUILD_GRACE_MS : RETRY_MS);
    if (first)
        reload->refused.why = ok();
    if ((passing && first) || why.reason == REASON_CANCELLED ||
        text_equal(reload->refused.why.message, why.message))
        return;
    reload->refused.why = why;
    reload->news = fail(why.reason, "The newest configuration is not in use, and the old one still holds: %s",
                        why.message);
    notice("%s", reload->news.message);
}

static void look(McpServer *server) {
    Reload *reload = &server->reload;
    AUTO_ARENA Arena *arena = arena_new();
    HeldManifest newest = {arena};
    Result fetched = runner_fetch_newest(server->job->chain.run->runner, false, &newest);
    /* If none came, the next call meets the same fault. */
    if (!newest.envelope.signature.data || is_stopping(server) ||
        (succeeded(fetched) &&
         is_same_or_renewed(arena, &newest.manifest, &server->job->chain.run->manifest)))
        return;
    Hash what =
        hash_of(bytes_of(text_format(arena, "%s %s", hash_hex(hash_of(newest.envelope.signature)).text,
                                     hash_hex(reload->build_mark).text)));
    /* Trying again is not worth holding calls back. */
    if (hash_equal(what, reload->refused.what) &&
        (reload->begun > 0 || monotonic_ms() < reload->refused.retry_at))
        return;
    Result moved = failed(fetched) ? fetched : move(server, arena, &newest.manifest);
    if (failed(moved))
        refuse(reload, what, moved);
}

static void watch(void *context) {
    McpServer *server = context;
    Reload *reload = &server->reload;
    while (!reload->closed && !is_stopping(server)) {
        compare_tools(server);
        reload->holding = reload->look_now;
        signal_wake_all(&reload->changed);
        int64_t due = monotonic_ms() + LOOK_EVERY_MS;
        for (int64_t left; !reload->look_now && !is_stopping(server) && (left = due - monotonic_ms()) > 0;)
            signal_wait(server->loop, &reload->changed, left);
        notice_new_build(reload); /* so that a call made during this look waits for it */
        reload->look_now = false;
        if (!is_stopping(server))
            look(server);
    }
    reload_stop(server);
}

void reload_start(McpServer *server, const Json *handover) {
    Reload *reload = &server->reload;
    reload->build_mark = successor_mark(reload->successor);
    if (handover) {
        AUTO_ARENA Arena *arena = arena_new();
        Texts lost = {0};
        for (size_t i = 0; i < json_count(json_get(handover, "lostSessions")); i++)
            PUSH(arena, &lost, json_text(json_at(json_get(handover, "lostSessions"), i)));
        sessions_inherit_loss(server->job->chain.run, lost);
        reload->tools_version = json_int_or(json_get(handover, "toolsVersion"), 0);
        if (!hash_parse(json_get_text(handover, "tools"), &reload->tools))
            reload->tools_version++; /* what was listed is not known */
        reload->news = fail(REASON_CONFLICT, MOVED);
        /* The calls that were held go on only if nothing newer has been applied meanwhile. */
        reload->holding = reload->look_now = true;
    }
    task_group_spawn(server->loop, &server->tasks, watch, server);
}

void reload_stop(McpServer *server) {
    server->reload.stopping = true;
    server->reload.closed |= server->reload.holding;
    signal_wake_all(&server->reload.changed);
}

void reload_save(const McpServer *server, Json *handover) {
    Arena *arena = handover->arena;
    json_set(handover, "lostSessions",
             json_new_texts(arena, sessions_left_behind(server->job->chain.run, arena)));
    json_set_int(handover, "toolsVersion", server->reload.tools_version);
    json_set_hash(handover, "tools", server->reload.tools);
}
