/* This gateway's sessions with remote MCP servers. A session serves one run of one org under one version of
 * one secret, and is ended at the server when the run ends, when it has long been idle, or when the gateway
 * stops. One whose secret has been removed, replaced or revoked is dropped without a word to the server. */
#include "gateway/tools/tools.h"
#include "lib/base/clock.h"
#include "lib/base/frames.h"
#include "lib/store/runs.h"
#include "proxy/mcp_remote.h"

#define IDLE_MAX_MS (30 * MINUTE_MS)
enum { SESSIONS_MAX = 4096, ORG_SESSIONS_MAX = 256, SWEEP_MS = 1000 };

typedef struct {
    Arena *arena;
    Hash key;
    const char *org;
    const char *run_id;
    const char *secret; /* its secret_version_key(), or NULL */
    McpSession *session;
    int64_t users;
    int64_t used_at;
    bool kept; /* it is in the map; otherwise its last user ends it */
} RunSession;

typedef struct McpSessions {
    Gateway *gateway;
    Map *sessions;
    Signal added;
} McpSessions;

static void end_session(void *context) {
    RunSession *entry = context;
    mcp_session_end(entry->session);
    arena_free(entry->arena);
}

static void retire(McpSessions *all, RunSession *entry) {
    if (entry->kept)
        map_remove(all->sessions, hash_bytes(&entry->key));
    entry->kept = false;
    if (entry->users == 0)
        task_spawn(all->gateway->loop, end_session, entry);
}

/* An org that has its share gives up its own least used session, never another org's. */
static bool make_room(McpSessions *all, const char *org) {
    RunSession *oldest = NULL;
    size_t count = 0;
    for (MapCursor at = {0}; map_next(all->sessions, &at);) {
        RunSession *entry = at.value;
        if (!text_equal(entry->org, org))
            continue;
        count++;
        if (entry->users == 0 && (!oldest || entry->used_at < oldest->used_at))
            oldest = entry;
    }
    size_t total = map_count(all->sessions);
    if (count < ORG_SESSIONS_MAX && total + count < SESSIONS_MAX)
        return true;
    if (oldest)
        retire(all, oldest);
    return oldest != NULL;
}

static Hash session_key(const ToolWork *work) {
    AUTO_ARENA Arena *arena = arena_new();
    const Tool *tool = work->call.tool;
    Json *key =
        JSON_OF(arena, {"org", work->org}, {"run", work->terms->key.run_id}, {"person", work->account});
    json_set_from(key, json_get(tool->definition, "mcp"), TEXTS("server", "url", "headers"));
    json_set_from(key, tool->definition, TEXTS("auth", "allowPrivateAddress"));
    json_set_text(key, "filledUrl", url_text(arena, &work->call.url));
    for (size_t i = 0; i < work->call.headers.count; i++)
        json_set_text(key, text_format(arena, "header %zu", i), work->call.headers.items[i].value);
    if (tool->auth.type != AUTH_NONE)
        json_set_hash(key, "secret", hash_of(secret_binding(arena, work->org, &work->secret)));
    return hash_of(json_compact(arena, key));
}

static OUT_OF_LINE RunSession *enter(McpSessions *all, const ToolWork *work) {
    Hash key = session_key(work);
    RunSession *entry = map_get(all->sessions, hash_bytes(&key));
    if (!entry) {
        Arena *arena = arena_new();
        entry = NEW(arena, RunSession);
        *entry = (RunSession){arena,
                              key,
                              text_copy(arena, work->org),
                              text_copy(arena, work->terms->key.run_id),
                              work->secret.name ? secret_version_key(arena, &work->secret) : NULL,
                              mcp_session_new(work->vendor.loop, work->vendor.client)};
        entry->kept = !loop_stopping(work->vendor.loop) && make_room(all, work->org);
        if (entry->kept)
            map_put(all->sessions, hash_bytes(&key), entry);
        signal_wake_all(&all->added);
    }
    entry->users++;
    return entry;
}

Result mcp_call_in_session(ToolWork *work, VendorOutcome *called) {
    McpSessions *all = work->service->mcp_sessions;
    RunSession *entry = enter(all, work);
    Result result = mcp_remote_call(work->arena, entry->session, &work->call, &work->vendor, called);
    entry->users--;
    entry->used_at = monotonic_ms();
    if (!entry->kept)
        retire(all, entry);
    return result;
}

typedef struct {
    Texts ids;
    Texts secrets;
    LIST(Hash) keys;
} OrgSessions;

static void end_the_stale(McpSessions *all, Arena *arena, const char *org, const OrgSessions *sessions) {
    Db *db = all->gateway->db;
    Texts active, current = {0};
    if (failed(runs_still_active(db, arena, org, sessions->ids, &active)) ||
        (sessions->secrets.count &&
         failed(secrets_still_current(db, arena, org, sessions->secrets, &current))))
        return;
    for (size_t i = 0; i < sessions->keys.count; i++) {
        RunSession *entry = map_get(all->sessions, hash_bytes(&sessions->keys.items[i]));
        bool disowned = entry && entry->secret && !texts_contain(current, entry->secret);
        if (disowned)
            mcp_session_disown(entry->session);
        if (disowned || (entry && !texts_contain(active, entry->run_id)))
            retire(all, entry);
    }
}

static void sweep(McpSessions *all) {
    AUTO_ARENA Arena *arena = arena_new();
    Map *orgs = map_new_in(arena);
    for (MapCursor at = {0}; map_next(all->sessions, &at);) {
        RunSession *entry = at.value;
        if (entry->users == 0 && monotonic_ms() - entry->used_at > IDLE_MAX_MS) {
            retire(all, entry);
            continue;
        }
        OrgSessions *sessions = map_get(orgs, bytes_of(entry->org));
        if (!sessions)
            map_put(orgs, bytes_of(entry->org), sessions = NEW(arena, OrgSessions));
        PUSH(arena, &sessions->ids, text_copy(arena, entry->run_id));
        PUSH(arena, &sessions->keys, entry->key);
        if (entry->secret)
            PUSH(arena, &sessions->secrets, text_copy(arena, entry->secret));
    }
    for (MapCursor at = {0}; map_next(orgs, &at);)
        end_the_stale(all, arena, text_from(arena, at.key), at.value);
}

static void keep_sessions(void *context) {
    McpSessions *all = context;
    Loop *loop = all->gateway->loop;
    while (!loop_stopping(loop)) {
        if (map_count(all->sessions) == 0)
            signal_wait_idle(loop, &all->added, FOREVER);
        else if (task_sleep(loop, SWEEP_MS))
            sweep(all);
    }
    for (MapCursor at = {0}; map_next(all->sessions, &at);)
        retire(all, at.value);
}

void mcp_sessions_start(ToolService *service) {
    Gateway *gateway = service->gateway;
    service->mcp_sessions = NEW(gateway->arena, McpSessions);
    *service->mcp_sessions = (McpSessions){gateway, map_new_in(gateway->arena)};
    task_spawn(gateway->loop, keep_sessions, service->mcp_sessions);
}
