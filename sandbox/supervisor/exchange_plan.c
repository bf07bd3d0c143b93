/* Planning an exchange. A path that both sides changed is settled as the gateway settles it: times alone
 * never conflict, and neither do the same change made twice and a file in a tool's cache. */
#include "sandbox/supervisor/exchange.h"

#include "lib/wire/tool_caches.h"

#include <stdlib.h>
#include <string.h>

WorkspaceEntry entry_copy(Arena *arena, WorkspaceEntry entry) {
    entry.path = text_copy(arena, entry.path);
    entry.target = text_copy(arena, entry.target);
    return entry;
}

static bool is_kind(const WorkspaceEntry *entry, EntryKind kind) {
    return entry && !entry->deleted && entry->kind == kind;
}

static bool differs(const Workspace *held, const WorkspaceEntry *change) {
    const WorkspaceEntry *base = workspace_find(held, change->path);
    return base ? !workspace_entries_alike(base, change) : !change->deleted;
}

static void note_folders_above(Map *folders, const char *path) {
    const char *slash = strrchr(path, '/');
    while (slash && !map_put(folders, (Bytes){path, (size_t)(slash - path)}, folders))
        slash = memrchr(path, '/', (size_t)(slash - path));
}

static bool lies_beneath_file(const Map *changes, const char *path) {
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        const WorkspaceEntry *above = map_get(changes, (Bytes){path, (size_t)(slash - path)});
        if (is_kind(above, ENTRY_FILE) || is_kind(above, ENTRY_LINK))
            return true;
    }
    return false;
}

static bool clashes(Arena *arena, const WorkspaceEntry *ours, const WorkspaceEntry *theirs) {
    bool stray = ours->kind == ENTRY_FILE && !hash_present(ours->content_hash);
    return theirs && !workspace_entries_alike(ours, theirs) &&
           (stray || !is_in_tool_cache(arena, ours->path));
}

/* `present` is what lies at the entry's path, or NULL. Either may be one of `held`, which will change. */
static void take(Arena *arena, Exchange *exchange, const WorkspaceEntry *taken,
                 const WorkspaceEntry *present) {
    WorkspaceEntry copy = entry_copy(arena, *taken);
    const WorkspaceEntry *entry = &copy;
    bool stays = present && present->kind != ENTRY_LINK && is_kind(entry, present->kind);
    if (present && !stays)
        PUSH(arena, &exchange->removals, (WorkspaceEntry){.path = entry->path, .kind = present->kind});
    if (!entry->deleted)
        PUSH(arena, &exchange->additions, *entry);
    if (is_kind(entry, ENTRY_FILE) && !(stays && hash_equal(present->content_hash, entry->content_hash)))
        PUSH(arena, &exchange->contents, *entry);
    PUSH(arena, &exchange->outcome, *entry);
}

Exchange exchange_plan_merge(Arena *arena, const Workspace *held, WorkspaceDelta own,
                             WorkspaceDelta incoming) {
    Exchange exchange = {0};
    Map *theirs = map_new_in(arena), *filled = map_new_in(arena), *ours = map_new_in(arena);
    for (size_t i = 0; i < incoming.count; i++) {
        WorkspaceEntry *entry = &incoming.items[i];
        if (!differs(held, entry))
            continue;
        map_put(theirs, bytes_of(entry->path), entry);
        if (!entry->deleted)
            note_folders_above(filled, entry->path);
    }

    for (size_t i = 0; i < own.count; i++) {
        WorkspaceEntry *entry = NEW(arena, WorkspaceEntry);
        *entry = own.items[i];
        Bytes path = bytes_of(entry->path);
        map_put(ours, path, entry);
        const WorkspaceEntry *other = map_get(theirs, path);
        bool buried = lies_beneath_file(theirs, entry->path);
        if (is_kind(entry, ENTRY_FOLDER) && buried) {
            take(arena, &exchange, &(WorkspaceEntry){.path = entry->path, .deleted = true}, entry);
        } else if (is_kind(entry, ENTRY_FOLDER)) {
            PUSH(arena, &exchange.outcome, *entry);
        } else if (!entry->deleted && differs(held, entry) &&
                   (buried || map_get(filled, path) || clashes(arena, entry, other))) {
            PUSH(arena, &exchange.aside, (OwnChange){*entry, .moves = true, .contested = true});
            entry->deleted = true;
        }
    }

    for (size_t i = 0; i < incoming.count; i++) {
        const WorkspaceEntry *entry = &incoming.items[i];
        Bytes path = bytes_of(entry->path);
        const WorkspaceEntry *mine = map_get(ours, path);
        bool only_touched = !map_get(theirs, path);
        if (only_touched && mine && (is_kind(mine, ENTRY_FOLDER) || !map_get(filled, path)))
            continue;
        take(arena, &exchange, entry,
             !mine           ? workspace_find(held, entry->path)
             : mine->deleted ? NULL
                             : mine);
    }
    return exchange;
}

static int compare_paths(const void *left, const void *right) {
    return strcmp(((const OwnChange *)left)->entry.path, ((const OwnChange *)right)->entry.path);
}

Exchange exchange_plan_undo(Arena *arena, const Workspace *held, WorkspaceDelta own) {
    Exchange exchange = {0};
    if (own.count == 0)
        return exchange;
    Map *filled = map_new_in(arena);
    for (MapCursor at = {0}; map_next(workspace_entries(held), &at);)
        note_folders_above(filled, ((const WorkspaceEntry *)at.value)->path);
    for (size_t i = 0; i < own.count; i++) {
        const WorkspaceEntry *entry = &own.items[i], *base = workspace_find(held, entry->path);
        Bytes path = bytes_of(entry->path);
        bool folder = is_kind(entry, ENTRY_FOLDER);
        bool stays = folder && (is_kind(base, ENTRY_FOLDER) || map_get(filled, path));
        bool moves = !entry->deleted && !stays;
        PUSH(arena, &exchange.aside, (OwnChange){*entry, .moves = moves});
        /* An overlay may refuse to rename a folder, and the folders above must get their times back. */
        if (moves)
            PUSH(arena, &exchange.removals, (WorkspaceEntry){.path = entry->path, .kind = ENTRY_FOLDER});
        if (base)
            take(arena, &exchange, base, NULL);
        else if (stays)
            PUSH(arena, &exchange.additions,
                 *entry); /* it has no entry, and gets the mode of such a folder */
    }
    qsort(exchange.aside.items, exchange.aside.count, sizeof(OwnChange), compare_paths);
    return exchange;
}
