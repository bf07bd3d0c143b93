#include "sandbox/supervisor/scanner.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "sandbox/shell/content.h"
#include "sandbox/supervisor/child_task.h"
#include "sandbox/supervisor/open_files.h"

#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

void scanner_open(const Slot *slot, int proc, Scanner *scanner) {
    *scanner = (Scanner){.slot = slot, .proc = proc, .stat_cache = -1, .closings = -1};
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++)
        scanner->written[area] = map_new();
    if (!slot->host->quotas && (scanner->closings = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) < 0)
        log_warning(
            "Each step of a session will read all that it has written; raise fs.inotify.max_user_instances.");
}

static void close_descriptor(void *fd) {
    fd_close(fd);
}

void scanner_close(Scanner *scanner) {
    task_aside(scanner->slot->host->loop, close_descriptor,
               &scanner->closings); /* the kernel takes its time */
    fd_close(&scanner->stat_cache);
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++)
        map_free(scanner->written[area]);
}

void scanner_note(Scanner *scanner, const WorkspaceEntry *entry) {
    Map *written = scanner->written[workspace_area(entry->path)];
    if (entry->deleted)
        map_remove(written, bytes_of(entry->path));
    else
        map_put(written, bytes_of(entry->path), scanner);
}

static bool may_have_changed(const Scanner *scanner, WorkspaceArea area) {
    return slot_programs_change(scanner->slot, area) &&
           (map_count(scanner->written[area]) > 0 || volume_written(&scanner->slot->volumes[area]));
}

bool scanner_has_work(const Scanner *scanner) {
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++)
        if (may_have_changed(scanner, area))
            return true;
    return false;
}

/* In the child task. */

typedef struct {
    const Scanner *scanner;
    ScanPlan plan;
    int pack, listing, stray_listing, next_cache;
    struct {
        Omissions omissions;
        Room rooms[AREA_TMP];
    } answer;
} Scanning;

/* Whether a process would go on writing to a file that has lost its name, or to one that has changed under
 * its lock or its mapping. */
static bool disturbs(const WorkspaceEntry *incoming, const WorkspaceEntry *present, FileUse use) {
    if (!present || !workspace_entry_has_content(present) || !(use.open_to_write || use.mapped_to_write))
        return false;
    return !workspace_entry_has_content(incoming) ||
           ((use.locked || use.mapped) && !hash_equal(incoming->content_hash, present->content_hash));
}

/* As a stray, such a file conflicts with any change to its path, and so is kept beside it. */
static void add_disturbed(Arena *arena, const ScanPlan *plan, WorkspaceDelta changes, const Map *open_files,
                          Texts *strays) {
    Map *changed = map_new_in(arena);
    for (size_t i = 0; i < changes.count && plan->incoming.count > 0; i++)
        map_put(changed, bytes_of(changes.items[i].path), &changes.items[i]);
    for (size_t i = 0; i < plan->incoming.count; i++) {
        const char *path = plan->incoming.items[i].path;
        const WorkspaceEntry *change = map_get(changed, bytes_of(path));
        if (disturbs(&plan->incoming.items[i], change ? change : workspace_find(plan->held, path),
                     open_files_use(open_files, path)))
            PUSH(arena, strays, path);
    }
}

static Result scan_in_child(void *context) {
    Scanning *scanning = context;
    const Scanner *scanner = scanning->scanner;
    const ScanPlan *plan = &scanning->plan;
    Arena *arena = arena_new(); /* it goes with the process */
    const Map *open_files = open_files_find(arena, scanner->proc);
    Recollection again = {.cache =
                              stat_cache_load(arena, plan->thorough ? -1 : scanner->stat_cache,
                                              !scanner->slot->host->quotas, scanner->closings, open_files),
                          .last = plan->last};
    for (size_t i = 0; i < plan->incoming.count; i++)
        stat_cache_doubt(again.cache, plan->incoming.items[i].path);
    Collection collection = {
        .before = plan->held, .pack = scanning->pack, .again = &again, .view = scanner->slot->plan->view};
    collection.only_folders = scanner->slot->plan->writable;
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++) {
        again.written = scanner->written[area];
        again.room = (Room){0};
        collection.only_home = !scanner->slot->plan->server && !slot_programs_write(scanner->slot, area);
        if (may_have_changed(scanner, area))
            TRY(collect_volume(arena, &scanner->slot->volumes[area], area_names[area], &collection));
        scanning->answer.rooms[area] = again.room;
    }
    scanning->answer.omissions = collection.omissions;
    add_disturbed(arena, plan, collection.changes, open_files, &again.strays);
    for (size_t i = 0; i < again.strays.count; i++)
        TRY(content_write(scanning->stray_listing,
                          (Bytes){again.strays.items[i], strlen(again.strays.items[i]) + 1}));
    TRY(stat_cache_save(again.cache, scanning->next_cache));
    return content_write(scanning->listing, workspace_delta_write(arena, collection.changes));
}

/* In the supervisor. */

static Result read_listing(Arena *arena, int listing, Bytes *bytes) {
    off_t size = lseek(listing, 0, SEEK_END);
    if (size < 0 || (size_t)size > WORKSPACE_DELTA_BYTES_MAX)
        return fail(REASON_QUOTA_EXCEEDED, "The session changed too many files.");
    return content_read(arena, listing, 0, (size_t)size, bytes);
}

/* A stray takes the place of the change at its path. */
static WorkspaceDelta with_strays(Arena *arena, WorkspaceDelta changes, Bytes strays) {
    if (strays.size == 0)
        return changes;
    WorkspaceDelta own = {0};
    Map *named = map_new_in(arena);
    for (Bytes path; strays.size > 0 && bytes_split(&strays, '\0', &path);)
        if (workspace_area(path.data) >= AREA_INPUT && workspace_area(path.data) < AREA_TMP &&
            !map_put(named, path, named))
            PUSH(arena, &own, (WorkspaceEntry){.path = path.data});
    for (size_t i = 0; i < changes.count; i++)
        if (!map_get(named, bytes_of(changes.items[i].path)))
            PUSH(arena, &own, changes.items[i]);
    return own;
}

Result scanner_run(Arena *arena, Scanner *scanner, ScanPlan plan, Scan *scan) {
    *scan = (Scan){.pack = -1};
    if (!scanner_has_work(scanner))
        return ok();
    AUTO_CLOSE int pack = -1, listing = -1, strays = -1, cache = -1;
    if (plan.packs)
        TRY(host_scratch_file(scanner->slot->host, &pack));
    TRY(content_in_memory(NULL, 0, &listing));
    TRY(content_in_memory(NULL, 0, &strays));
    TRY(content_in_memory(NULL, 0, &cache));
    Scanning scanning = {scanner, plan, pack, listing, strays, cache};
    Result scanned =
        slot_run_task(scanner->slot, (ChildTaskPlan){.function = scan_in_child,
                                                     .context = &scanning,
                                                     .fds = {pack, listing, strays, cache, scanner->proc,
                                                             scanner->stat_cache, scanner->closings},
                                                     .answer = &scanning.answer,
                                                     .answer_size = sizeof scanning.answer});
    fd_close(&scanner->stat_cache); /* the task has used up the closings that it must be read with */
    TRY(scanned);
    scanner->stat_cache = fd_take(&cache);
    Bytes bytes = {0};
    TRY(read_listing(arena, listing, &bytes));
    TRY(workspace_delta_read(arena, bytes, &scan->changes));
    TRY(read_listing(arena, strays, &bytes));
    scan->own = with_strays(arena, scan->changes, bytes);
    scan->omissions = scanning.answer.omissions;
    memcpy(scan->rooms, scanning.answer.rooms, sizeof scan->rooms);
    if (scan->changes.count > 0)
        scan->pack = fd_take(&pack);
    return ok();
}
