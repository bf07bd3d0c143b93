#include "sandbox/supervisor/open_files.h"

#include "lib/base/file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAPS_BYTES_MAX (64 * MIB)
#define FDINFO_BYTES_MAX MIB
#define WORKSPACE_PREFIX "/workspace/"
#define FLAGS_LABEL "\nflags:"

typedef struct {
    Arena *arena;
    Map *uses;
} OpenFiles;

static FileUse *use_at(OpenFiles *files, Bytes absolute_path) {
    Bytes path = bytes_slice(absolute_path, strlen(WORKSPACE_PREFIX), SIZE_MAX);
    FileUse *use = map_get(files->uses, path);
    if (!use)
        map_put(files->uses, path, use = NEW(files->arena, FileUse));
    return use;
}

/* A line is "ADDRESSES rw-s OFFSET DEVICE INODE PATH". */
static void note_mappings(OpenFiles *files, int process) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes maps;
    if (failed(file_read_at(arena, process, "maps", MAPS_BYTES_MAX, &maps)))
        return;
    for (Bytes line; bytes_split(&maps, '\n', &line);) {
        const char *access = memchr(line.data, ' ', line.size);
        const char *path = memmem(line.data, line.size, WORKSPACE_PREFIX, strlen(WORKSPACE_PREFIX));
        if (!access || !path || path - access < 5)
            continue;
        FileUse *use = use_at(files, bytes_slice(line, (size_t)(path - line.data), SIZE_MAX));
        use->mapped = true;
        use->mapped_to_write |= access[2] == 'w' && access[4] == 's';
    }
}

static void note_descriptor(OpenFiles *files, int process, const char *number) {
    AUTO_ARENA Arena *arena = arena_new();
    char target[PATH_MAX];
    ssize_t size = readlinkat(process, path_join(arena, "fd", number), target, sizeof target);
    Bytes path = {target, size > 0 ? (size_t)size : 0}, info;
    if (!bytes_starts_with(path, WORKSPACE_PREFIX) ||
        failed(file_read_at(arena, process, path_join(arena, "fdinfo", number), FDINFO_BYTES_MAX, &info)))
        return;
    const char *text = text_from(arena, info), *flags = strstr(text, FLAGS_LABEL);
    long access = flags ? strtol(flags + strlen(FLAGS_LABEL), NULL, 8) & O_ACCMODE : O_RDONLY;
    if (access == O_RDONLY)
        return;
    FileUse *use = use_at(files, path);
    use->open_to_write = true;
    use->open_to_map |= access == O_RDWR;
    use->locked |= strstr(text, "\nlock:") != NULL;
}

const Map *open_files_find(Arena *arena, int proc) {
    OpenFiles files = {arena, map_new_in(arena)};
    Texts names = {0};
    ignore(directory_list_at(arena, proc, ".", &names));
    int64_t pid = 0;
    for (size_t i = 0; i < names.count; i++) {
        if (!text_to_int(names.items[i], &pid) || pid == 1)
            continue;
        AUTO_ARENA Arena *scratch = arena_new();
        AUTO_CLOSE int process = openat(proc, names.items[i], O_PATH | O_DIRECTORY | O_CLOEXEC);
        note_mappings(&files, process);
        Texts numbers;
        ignore(directory_list_at(scratch, process, "fd", &numbers));
        for (size_t k = 0; k < numbers.count; k++)
            note_descriptor(&files, process, numbers.items[k]);
    }
    return files.uses;
}

FileUse open_files_use(const Map *open_files, const char *path) {
    const FileUse *use = map_count(open_files) > 0 ? map_get(open_files, bytes_of(path)) : NULL;
    return use ? *use : (FileUse){0};
}
