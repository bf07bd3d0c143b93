#include "sandbox/supervisor/hints.h"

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
#define SQLITE_ERROR "unable to open database file"
enum { SQLITE_READ_VERSION_AT = 19, SQLITE_VERSION_WAL = 2, SQLITE_PAGE_MIN = 512 };
enum { DATABASES_MAX = 4 };
/* EROFS, whose first letter libc writes as a capital, and Node and Go do not. */
#define READ_ONLY_ERROR "ead-only file system"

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

static bool says(const Capture *capture, const char *error) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes text;
    return succeeded(capture_text(arena, capture, &text)) && bytes_contains(text, bytes_of(error));
}

/* Of an exception that ended exec_code. In the shell's JSON only images follow it, and no string can hold a
 * bare quotation mark. */
static bool raised(const SandboxJob *job, const char *error) {
    static const char member[] = "\"error\":{";
    Bytes answer = job->answer;
    const char *at = answer.size ? memmem(answer.data, answer.size, member, strlen(member)) : NULL;
    return at && bytes_contains(bytes_slice(answer, (size_t)(at - answer.data), SIZE_MAX), bytes_of(error));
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

/* SQLite must make files beside a database in WAL mode even to read it. */
static void hint_at_databases(SandboxJob *job) {
    const WorkspaceTree *tree = job->snapshot.tree;
    if (!tree || !(says(&job->captures[0], SQLITE_ERROR) || says(&job->captures[1], SQLITE_ERROR) ||
                   raised(job, SQLITE_ERROR)))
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

static const char *where_to_write(SandboxMode mode) {
    if (mode_lets_programs_write_output(mode))
        return "Write under /workspace/output, or /workspace/state for caches and environments. Give a "
               "program that "
               "writes in its working folder the cwd \"output\". To change a file of input/, copy it to "
               "output/.";
    if (mode_lets_ops_write_output(mode))
        return "In this run a program can write /workspace/logs, which is kept, and /tmp, which is not. Only "
               "artifact_write writes output/.";
    return "In this run a program can write only /workspace/logs, which is kept, and /tmp, which is not.";
}

/* A program that succeeds may print the words on stdout as data, as grep would. */
static void hint_at_read_only(SandboxJob *job) {
    if (!says(&job->captures[1], READ_ONLY_ERROR) && !raised(job, READ_ONLY_ERROR) &&
        !(job->wait_status && says(&job->captures[0], READ_ONLY_ERROR)))
        return;
    job_add_violation(job,
                      (Violation){VIOLATION_PATH, "(read-only)", reason_name(REASON_PATH_NOT_WRITABLE),
                                  text_format(job->arena,
                                              "The program reported a write to a read-only folder, such as "
                                              "/workspace itself, input/ or /usr. %s",
                                              where_to_write(job->plan.mode))});
}

void hints_add(SandboxJob *job) {
    if (!op_spec(job->order.grant.op)->runs_program || job->plan.server)
        return;
    hint_at_databases(job);
    hint_at_read_only(job);
}

/* What to list so that it starts; NULL where a manifest can list nothing. Files in the writable places come
 * and go, so it is their folder. */
static const char *helper_entry(Arena *arena, const char *path) {
    const char *area = path_within(path, "/tmp") ? "/tmp" : workspace_area_folder(arena, path);
    if (area)
        return area;
    bool scratch =
        path_within(path, "/runtime") || path_within(path, "/dev") || text_starts_with(path, "/memfd:");
    return scratch ? NULL : path;
}

static const char *how_to_list(Arena *arena, const char *path) {
    const char *entry = helper_entry(arena, path);
    const char *way =
        entry ? text_format(arena, "If it is needed, add \"%s\" to", entry)
              : "Nothing there can be. Put it under /workspace/state, and have \"/workspace/state\" in";
    return text_format(arena, "%s the manifest's helperExecutables; a person then runs `capgate apply`.",
                       way);
}

static const char *why_not_started(Arena *arena, const Grant *grant, const ShellMessage *message) {
    if (message->number == START_INDIRECT)
        return "Its links lead in a circle, or through one in /proc. Start it by its own path.";
    if (message->number == START_RECORD_FULL)
        return "The agent has started more programs than could be recorded so far; try again in a moment.";
    if (message->number == START_UNREADABLE)
        return "What an agent starts is recorded, and this could not be read. The process has made itself "
               "undumpable, or the host's kernel.yama.ptrace_scope is above 1.";
    if (grant->session && grant->session->agent && !grant->session->own_tools)
        return "A confined agent starts only its own program. Have it use the MCP tool exec_argv, or run it "
               "with --own-tools.";
    if (grant->session && grant->session->server)
        return text_format(
            arena,
            "If it is needed, add it to helpers in servers/%s.json; a person then runs `capgate apply`.",
            grant->session->server->name);
    return how_to_list(arena, message->text);
}

Violation hint_for_start(Arena *arena, const Grant *grant, const ShellMessage *message) {
    Reason reason =
        message->number == START_RECORD_FULL ? REASON_QUOTA_EXCEEDED : REASON_EXECUTABLE_NOT_ALLOWED;
    return (Violation){
        VIOLATION_EXECUTABLE, text_copy(arena, message->text), reason_name(reason),
        text_format(arena, "%s was not started. %s", message->text, why_not_started(arena, grant, message))};
}
