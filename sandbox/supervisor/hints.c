/* Advice for a program that failed on a rule of the sandbox which its own error does not name. */
#include "sandbox/supervisor/job.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "sandbox/supervisor/child_task.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* From SQLite's description of its file format. */
#define SQLITE_MAGIC "SQLite format 3"
enum { SQLITE_READ_VERSION_AT = 19, SQLITE_VERSION_WAL = 2, SQLITE_PAGE_MIN = 512 };
enum { DATABASES_MAX = 4 };

typedef struct {
    const WorkspaceTree *tree;
    SandboxMode mode;
    char found[DATABASES_MAX][WORKSPACE_PATH_MAX + 1];
} Search;

static bool is_wal_database(const WorkspaceTree *tree, const WorkspaceEntry *entry) {
    if (entry->kind != ENTRY_FILE || entry->size == 0 || entry->size % SQLITE_PAGE_MIN != 0)
        return false;
    AUTO_CLOSE int fd = open_beneath(tree->folder, entry->path, O_RDONLY, 0, RESOLVE_NO_SYMLINKS);
    char head[SQLITE_READ_VERSION_AT + 1];
    return read(fd, head, sizeof head) == sizeof head &&
           memcmp(head, SQLITE_MAGIC, sizeof SQLITE_MAGIC) == 0 &&
           head[SQLITE_READ_VERSION_AT] == SQLITE_VERSION_WAL;
}

static Result find_databases(void *context) {
    Search *search = context;
    size_t count = 0;
    for (MapCursor at = {0};
         count < DATABASES_MAX && map_next(workspace_entries(search->tree->workspace), &at);) {
        const WorkspaceEntry *entry = at.value;
        WorkspaceArea area = workspace_area(entry->path);
        bool read_only = area == AREA_INPUT ||
                         (area_is_like_output(area) && !mode_lets_programs_write_output(search->mode));
        if (read_only && is_wal_database(search->tree, entry))
            snprintf(search->found[count++], sizeof search->found[0], "%s", entry->path);
    }
    return ok();
}

static bool could_not_open(const Capture *capture) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes text;
    return succeeded(capture_text(arena, capture, &text)) &&
           bytes_contains(text, BYTES("unable to open database file"));
}

/* As immutable, a database is read without the commits that are still in its -wal file. */
static const char *advice(Arena *arena, const WorkspaceTree *tree, const char *path) {
    const char *way = "Copy it, with any -wal file, to /tmp and open the copy.";
    if (!workspace_find(tree->workspace, text_format(arena, "%s-wal", path)) && !strpbrk(path, "?#%"))
        way = text_format(arena,
                          "Open the URI file:/workspace/%s?immutable=1 (in Python, with uri=True), or copy "
                          "it to /tmp and open the copy.",
                          path);
    return text_format(
        arena,
        "%s is a SQLite database in WAL mode, and its folder is read-only, so SQLite cannot open it. %s",
        path, way);
}

void hint_at_databases(SandboxJob *job) {
    const WorkspaceTree *tree = job->snapshot.tree;
    if (!tree || !op_spec(job->order.grant.op)->runs_program ||
        !(could_not_open(&job->captures[0]) || could_not_open(&job->captures[1])))
        return;
    Search *search = NEW(job->arena, Search);
    *search = (Search){.tree = tree, .mode = job->plan.mode};
    ChildTaskPlan plan = {.function = find_databases,
                          .context = search,
                          .uid = job->supervisor->host.users.keeper,
                          .fds = {tree->folder},
                          .answer = search->found,
                          .answer_size = sizeof search->found};
    if (log_failure(child_task_run(job->peer.loop, &plan), "looking for databases"))
        return;
    for (size_t i = 0; i < DATABASES_MAX && search->found[i][0]; i++) {
        const char *path =
            text_from(job->arena, (Bytes){search->found[i], strnlen(search->found[i], WORKSPACE_PATH_MAX)});
        job_add_violation(job, (Violation){VIOLATION_PATH, path, reason_name(REASON_PATH_NOT_WRITABLE),
                                           advice(job->arena, tree, path)});
    }
}
