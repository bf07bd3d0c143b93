#include "sandbox/shell/executables.h"

#include "lib/base/file.h"
#include "lib/wire/built.h"
#include "lib/wire/path.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <linux/landlock.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SCRIPT_LINE_MAX 256 /* the kernel reads no more of one */
#define SCRIPT_DEPTH_MAX 5
#define SEGMENTS_MAX 64 /* the loader's comes before any that is loaded */

static const char *link_of(Arena *arena, int fd) {
    return text_format(arena, "/proc/self/fd/%d", fd);
}

char *executable_path(Arena *arena, int fd) {
    char path[PATH_MAX];
    ssize_t size = readlink(link_of(arena, fd), path, sizeof path);
    return text_from(arena, (Bytes){path, size < 0 ? 0 : (size_t)size});
}

static bool is_regular(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

static const char *loader_of(Arena *arena, int file, const char *path) {
    AUTO_CLOSE int fd = is_regular(file) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    ElfW(Ehdr) header;
    if (pread(fd, &header, sizeof header, 0) != sizeof header || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;
    ElfW(Phdr) segments[SEGMENTS_MAX];
    ssize_t size = pread(fd, segments, sizeof segments, (off_t)header.e_phoff);
    for (ssize_t i = 0; i < header.e_phnum && i < size / (ssize_t)sizeof *segments; i++) {
        if (segments[i].p_type != PT_INTERP)
            continue;
        char loader[PATH_MAX];
        size = pread(fd, loader, MIN(segments[i].p_filesz, sizeof loader), (off_t)segments[i].p_offset);
        return size > 0 ? text_from(arena, (Bytes){loader, strnlen(loader, (size_t)size)}) : NULL;
    }
    return NULL;
}

static Result allow(int ruleset, int fd, uint64_t access) {
    struct landlock_path_beneath_attr rule = {.allowed_access = access, .parent_fd = fd};
    if (ruleset >= 0 && syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
        return fail_errno("landlock_add_rule");
    return ok();
}

/* Every sandbox does this for each of a toolchain's hundreds of programs, so /proc is asked only about links.
 */
static int open_entry(Arena *arena, const char **path) {
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    int fd = (int)syscall(SYS_openat2, AT_FDCWD, *path, &how, sizeof how);
    if (fd < 0 && (fd = open(*path, O_PATH | O_CLOEXEC)) >= 0)
        *path = executable_path(arena, fd);
    return fd;
}

/* An entry that this root lacks is no fault until an op asks for it. One in the workspace is never resolved,
 * since a program could make it a link to anywhere. */
static Result list_executable(Arena *arena, Executables *executables, const char *path, Texts *loaders) {
    const char *area = workspace_area_folder(arena, path);
    if (area) {
        map_put(executables->listed, bytes_of(path), executables);
        PUSH(arena, &executables->areas, area);
        return ok();
    }
    AUTO_CLOSE int fd = open_entry(arena, &path);
    if (fd < 0 || map_put(executables->listed, bytes_of(path), executables) || executables->ruleset < 0)
        return ok();
    const char *loader = loader_of(arena, fd, path);
    if (loader && !texts_contain(*loaders, loader))
        PUSH(arena, loaders, loader);
    return allow(executables->ruleset, fd, LANDLOCK_ACCESS_FS_EXECUTE);
}

/* Any ruleset bars renaming between folders unless it grants that. */
static Result make_ruleset(Executables *executables) {
    uint64_t handled = LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_REFER;
    executables->ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (executables->ruleset < 0)
        return fail_errno("landlock_create_ruleset");
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    return allow(executables->ruleset, root, executables->any ? handled : LANDLOCK_ACCESS_FS_REFER);
}

Result executables_prepare(Arena *arena, const ShellSetup *setup, Executables *executables) {
    *executables = (Executables){.any = setup->any_executable, .ruleset = -1, .listed = map_new_in(arena)};
    if (setup->landlock)
        TRY(make_ruleset(executables));
    Texts loaders = {0};
    for (size_t i = 0; i < setup->executables.count; i++)
        TRY(list_executable(arena, executables, setup->executables.items[i], &loaders));
    for (size_t i = 0; i < loaders.count; i++) {
        AUTO_CLOSE int loader = open(loaders.items[i], O_PATH | O_CLOEXEC);
        if (is_regular(loader))
            TRY(allow(executables->ruleset, loader, LANDLOCK_ACCESS_FS_EXECUTE));
    }
    return ok();
}

/* Landlock is given the whole area. A rule on a folder in it would miss one that the op makes, and would bar
 * renaming files into it. */
Result executables_admit_workspace(const Executables *executables) {
    for (size_t i = 0; i < executables->areas.count; i++) {
        AUTO_CLOSE int area =
            open(executables->areas.items[i], O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        TRY(area < 0 ? fail_errno("%s", executables->areas.items[i])
                     : allow(executables->ruleset, area, LANDLOCK_ACCESS_FS_EXECUTE));
    }
    return ok();
}

bool executables_enforce(const Executables *executables) {
    return executables->ruleset < 0 || syscall(SYS_landlock_restrict_self, executables->ruleset, 0) == 0;
}

static bool is_listed(const Executables *executables, const char *path) {
    for (const char *end = path + strlen(path); end && end > path;
         end = memrchr(path, '/', (size_t)(end - path)))
        if (map_get(executables->listed, (Bytes){path, (size_t)(end - path)}))
            return true;
    return false;
}

/* What follows a script's "#!"; NULL for any other file. */
static const char *script_line(Arena *arena, int file) {
    AUTO_CLOSE int fd = open(link_of(arena, file), O_RDONLY | O_CLOEXEC);
    char line[SCRIPT_LINE_MAX + 1] = "";
    if (read(fd, line, SCRIPT_LINE_MAX) < 2 || line[0] != '#' || line[1] != '!')
        return NULL;
    return text_before(arena, line + 2, "\n");
}

/* Takes the first word off a script's line. At its end, that is empty. */
static const char *next_word(Arena *arena, const char **line) {
    *line += strspn(*line, " \t");
    const char *word = text_before(arena, *line, " \t");
    *line += strlen(word);
    return word;
}

static const char *interpreter_of(Arena *arena, int file) {
    const char *line = script_line(arena, file);
    return line ? next_word(arena, &line) : NULL;
}

Texts executables_obstacles(Arena *arena, const Executables *executables, int file) {
    Texts obstacles = {0};
    AUTO_CLOSE int interpreter = -1;
    for (int depth = 0; depth < SCRIPT_DEPTH_MAX && !executables->any && is_regular(file); depth++) {
        const char *path = executable_path(arena, file);
        if (!is_listed(executables, path))
            PUSH(arena, &obstacles, path);
        const char *next = interpreter_of(arena, file);
        fd_close(&interpreter);
        file = interpreter = next ? open(next, O_PATH | O_CLOEXEC) : -1;
    }
    return obstacles;
}

/* Links in the workspace, such as a venv's python, may lead only to what could itself have been argv[0]. */
static Result check_built(Arena *arena, const Grant *grant, const char *path, int fd, mode_t mode) {
    const char *real = executable_path(arena, fd);
    bool allowed = program_is_built(grant->environment, grant->helper_executables, real);
    for (size_t i = 0; i < grant->allowed_executables.count && !allowed; i++) {
        AUTO_CLOSE int listed = open(grant->allowed_executables.items[i], O_PATH | O_CLOEXEC);
        allowed = listed >= 0 && text_equal(executable_path(arena, listed), real);
    }
    if (!allowed)
        return fail(
            REASON_EXECUTABLE_NOT_ALLOWED,
            "%s leads to %s, which is neither in the manifest's allowedExecutables nor in a workspace "
            "folder of its helperExecutables.",
            path, real);
    if (!(mode & S_IXUSR))
        return fail(REASON_EXECUTABLE_NOT_FOUND, "%s is not marked as executable; run chmod +x on it first.",
                    path);
    return ok();
}

Result executables_open_program(Arena *arena, const Executables *executables, const Grant *grant,
                                const char *path, int *program) {
    bool listed =
        grant->mode == SANDBOX_DANGER_FULL_ACCESS || texts_contain(grant->allowed_executables, path);
    if (!listed && !program_is_built(grant->environment, grant->helper_executables, path))
        return fail(REASON_EXECUTABLE_NOT_ALLOWED, "%s is not in the manifest's allowedExecutables.", path);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail(
            REASON_EXECUTABLE_NOT_FOUND, "%s is allowed, but the sandbox cannot open it (%s). %s", path,
            strerror(errno),
            listed ? "It, and whatever it links to, must be in the manifest's image, under /usr, or under "
                     "one of its runtimePaths."
                   : "Build it under output/ or state/, which last from op to op.");
    if (!S_ISREG(status.st_mode))
        return fail(REASON_EXECUTABLE_NOT_FOUND, "%s is allowed, but it is not a file.", path);
    if (!listed)
        TRY(check_built(arena, grant, path, fd, status.st_mode));
    Texts obstacles = executables_obstacles(arena, executables, fd);
    if (obstacles.count > 0)
        return fail(REASON_EXECUTABLE_NOT_ALLOWED,
                    "%s needs %s, which is not in the manifest's helperExecutables.", path,
                    texts_join(arena, obstacles, " and "));
    *program = fd_take(&fd);
    return ok();
}

/* The program that env would start with these arguments; NULL if it would find none. */
static const char *found_by_env(Arena *arena, const char *arguments, const char *search_path) {
    const char *name = next_word(arena, &arguments);
    while (name[0] == '-' || strchr(name, '='))
        name = next_word(arena, &arguments);
    if (strchr(name, '/'))
        return name;
    for (Bytes rest = bytes_of(search_path), folder; name[0] && bytes_split(&rest, ':', &folder);) {
        const char *path = path_join(arena, text_from(arena, folder), name);
        if (access(path, X_OK) == 0)
            return path;
    }
    return NULL;
}

/* Adds a program and its interpreters, and fails if the manifest lacks one of them. */
static Result add_with_interpreters(Arena *arena, const Executables *executables, const char *program,
                                    const char *search_path, Texts *kept) {
    Texts needed = {0};
    PUSH(arena, &needed, program);
    for (size_t i = 0; i < needed.count && i <= (size_t)SCRIPT_DEPTH_MAX * 2; i++) {
        AUTO_CLOSE int file = open(needed.items[i], O_PATH | O_CLOEXEC);
        if (!is_regular(file))
            continue;
        const char *path = executable_path(arena, file), *line = script_line(arena, file);
        if (!executables->any && !is_listed(executables, path))
            return fail(REASON_EXECUTABLE_NOT_ALLOWED,
                        "%s needs %s, which is not in the manifest's helperExecutables.", program, path);
        PUSH(arena, kept, path);
        if (!line)
            continue;
        const char *interpreter = next_word(arena, &line);
        PUSH(arena, &needed, interpreter);
        const char *found =
            text_ends_with(interpreter, "/env") ? found_by_env(arena, line, search_path) : NULL;
        if (found)
            PUSH(arena, &needed, found);
    }
    return ok();
}

Result executables_keep_to_agent(Arena *arena, Executables *executables, const Grant *grant,
                                 const char *program, const char *search_path) {
    ShellSetup narrowed = {.landlock = executables->ruleset >= 0};
    TRY(add_with_interpreters(arena, executables, program, search_path, &narrowed.executables));
    const char *part_prefix = text_format(arena, "%s-", program);
    for (size_t i = 0; i < grant->helper_executables.count; i++) {
        const char *helper = grant->helper_executables.items[i];
        if (text_starts_with(helper, part_prefix) && !strchr(helper + strlen(part_prefix), '/'))
            TRY(add_with_interpreters(arena, executables, helper, search_path, &narrowed.executables));
    }
    fd_close(&executables->ruleset);
    return executables_prepare(arena, &narrowed, executables);
}
