#include "gateway/drivers/server_files.h"

#include "gateway/frame/cache.h"
#include "lib/store/workspaces.h"

#include <string.h>

enum { CACHED_SUMS_MAX = 1024 };

typedef struct {
    Cache *sums; /* a WorkspaceSum, by run, session and version */
} ServerFiles;

typedef struct {
    Gateway *gateway;
    Arena *arena;
    const AttemptKey *key;
    const LocalServer *server;
    Texts fixed; /* the folders that are always there */
} Part;

static bool part_has(const Part *part, const char *path) {
    return folders_hold(part->server->reach.shown, path) && !texts_contain(part->fixed, path);
}

static Result read_whole(const Part *part, int64_t version, WorkspaceDelta *entries) {
    for (size_t i = 0; i < part->fixed.count; i++)
        PUSH(part->arena, entries,
             (WorkspaceEntry){.path = part->fixed.items[i],
                              .kind = ENTRY_FOLDER,
                              .mode = WORKSPACE_MODE_FOLDER,
                              .modified_ns = WORKSPACE_UNDATED});
    AUTO_TX Tx *tx = tx_begin(part->gateway->db, part->arena, part->key->org);
    Texts shown = part->server->reach.shown;
    for (size_t i = 0; i < shown.count; i++) {
        WorkspaceFiles files;
        TRY(workspace_list(tx, part->key->run_id, version, (WorkspaceFilter){.prefix = shown.items[i]},
                           &files));
        for (size_t k = 0; k < files.count; k++) {
            const char *path = files.items[k].entry.path;
            if (folders_hold((Texts){shown.items + i, 1}, path) && part_has(part, path))
                PUSH(part->arena, entries, files.items[k].entry);
        }
    }
    return ok();
}

static Result read_changes(const Part *part, int64_t from, int64_t to, WorkspaceDelta *changes) {
    WorkspaceDelta all;
    TRY(workspace_delta(part->gateway->db, part->arena, part->key->org, part->key->run_id, from, to,
                        VIEW_SHARED, &all));
    for (size_t i = 0; i < all.count; i++)
        if (part_has(part, all.items[i].path))
            PUSH(part->arena, changes, all.items[i]);
    return ok();
}

static void count_in(WorkspaceSum *sum, WorkspaceDelta entries,
                     void (*count)(WorkspaceSum *, const WorkspaceEntry *)) {
    for (size_t i = 0; i < entries.count; i++)
        if (!entries.items[i].deleted)
            count(sum, &entries.items[i]);
}

static bool sum_missing(const Part *part, int64_t version, CacheEntry **entry) {
    const ServerFiles *state = gateway_state(part->gateway, &server_files_service);
    const char *key = text_format(part->arena, "%s/%s/%s/%lld", part->key->org, part->key->run_id,
                                  part->server->session_id, (long long)version);
    return cache_miss(state->sums, 0, bytes_of(key), part->arena, entry);
}

/* `whole` is that version's entries, if they have been read. */
static Result find_sum(const Part *part, int64_t version, const WorkspaceDelta *whole,
                       const WorkspaceSum **sum) {
    CacheEntry *entry;
    if (sum_missing(part, version, &entry)) {
        WorkspaceDelta entries = whole ? *whole : (WorkspaceDelta){0};
        Result read = whole ? ok() : read_whole(part, version, &entries);
        count_in(entry->value, entries, workspace_sum_add);
        cache_fill(entry, read);
    }
    *sum = entry->value;
    return entry->outcome;
}

/* The way back from the newer version has the entries that the changes replaced. */
static Result advance_sum(const Part *part, int64_t from, int64_t to, WorkspaceDelta changes,
                          const WorkspaceSum **sum) {
    CacheEntry *entry;
    if (sum_missing(part, to, &entry)) {
        WorkspaceDelta back = {0};
        Result read = changes.count ? read_changes(part, to, from, &back) : ok();
        *(WorkspaceSum *)entry->value = **sum;
        count_in(entry->value, back, workspace_sum_remove);
        count_in(entry->value, changes, workspace_sum_add);
        cache_fill(entry, read);
    }
    *sum = entry->value;
    return entry->outcome;
}

Result server_files_load(Gateway *gateway, Arena *arena, const PermitTerms *terms, bool anew, Grant *grant,
                         WorkspaceDelta *changes) {
    Part part = {.gateway = gateway, .arena = arena, .key = &terms->key, .server = terms->op->server};
    *changes = (WorkspaceDelta){0};
    grant->workspace_hash = grant->base_hash = workspace_empty_hash();
    if (part.server->reach.shown.count == 0)
        return ok();
    Texts writable = server_writable(arena, &part.server->reach, grant->mode);
    for (size_t i = 0; i < writable.count; i++)
        if (strchr(writable.items[i], '/'))
            PUSH(arena, &part.fixed, writable.items[i]);

    int64_t from = terms->step.received, to = terms->workspace_version;
    const WorkspaceSum *sum = NULL;
    if (anew) {
        TRY(read_whole(&part, to, changes));
        TRY(find_sum(&part, to, changes, &sum));
    } else {
        TRY(find_sum(&part, from, NULL, &sum));
        grant->base_hash = workspace_sum_hash(sum);
        TRY(read_changes(&part, from, to, changes));
        TRY(advance_sum(&part, from, to, *changes, &sum));
    }
    grant->workspace_hash = workspace_sum_hash(sum);
    return ok();
}

static Result start(Gateway *gateway, void *state) {
    ((ServerFiles *)state)->sums =
        cache_new(gateway->arena, gateway->loop, sizeof(WorkspaceSum), CACHED_SUMS_MAX);
    return ok();
}

const Service server_files_service = {
    .name = "server files", .state_size = sizeof(ServerFiles), .start = start};
