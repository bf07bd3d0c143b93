#include "sandbox/supervisor/stat_cache.h"

#include "lib/base/file.h"
#include "lib/wire/workspace.h"
#include "sandbox/shell/content.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#define MAPS_BYTES_MAX (64 * MIB)
#define WORKSPACE_PREFIX "/workspace/"

typedef struct {
    uint64_t inode, device;
    int64_t changed_ns, size;
} Version;

typedef struct {
    Version version;
    Hash hash;
} Known;

struct StatCache {
    Arena *arena;
    LIST(const Known) loaded; /* sorted */
    LIST(Known) kept;
    const Map *mapped;
    bool on_tmpfs;
    int closings;
    Map *closed; /* by closing_key() */
    int watch;   /* of the present folder; -1 if it could not be watched */
};

static Version version_of(const struct stat *status) {
    return (Version){status->st_ino, status->st_dev, workspace_time_of(status->st_ctim), status->st_size};
}

static int compare_versions(const void *left, const void *right) {
    return memcmp(left, right, sizeof(Version));
}

static Bytes closing_key(Arena *arena, int watch, const char *name) {
    return bytes_of(text_format(arena, "%d/%s", watch, name));
}

/* False if some were lost. */
static bool read_closings(StatCache *cache) {
    _Alignas(struct inotify_event) char events[16 * KIB];
    bool whole = true;
    for (ssize_t size; (size = read(cache->closings, events, sizeof events)) > 0;)
        for (ssize_t at = 0; at < size;) {
            const struct inotify_event *event = (const struct inotify_event *)(events + at);
            whole &= !(event->mask & IN_Q_OVERFLOW);
            if (event->len > 0)
                map_put(cache->closed, closing_key(cache->arena, event->wd, event->name), cache);
            at += (ssize_t)(sizeof *event + event->len);
        }
    return whole;
}

StatCache *stat_cache_load(Arena *arena, int saved, bool on_tmpfs, int closings, const Map *mapped) {
    StatCache *cache = NEW(arena, StatCache);
    *cache = (StatCache){.arena = arena,
                         .mapped = mapped,
                         .on_tmpfs = on_tmpfs,
                         .closings = closings,
                         .closed = map_new_in(arena)};
    off_t size = lseek(saved, 0, SEEK_END);
    Bytes bytes;
    if (read_closings(cache) && size > 0 && succeeded(content_read(arena, saved, 0, (size_t)size, &bytes))) {
        cache->loaded.items = (const Known *)bytes.data;
        cache->loaded.count = bytes.size / sizeof(Known);
    }
    return cache;
}

void stat_cache_enter(StatCache *cache, int folder) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    cache->watch = !cache->on_tmpfs ? 0 : inotify_add_watch(cache->closings, link, IN_CLOSE_WRITE);
}

static bool may_change_unseen(const StatCache *cache, const char *path) {
    const bool *writable = map_get(cache->mapped, bytes_of(path));
    return cache->watch < 0 || (writable && *writable);
}

bool stat_cache_find(const StatCache *cache, const char *path, const struct stat *status, Hash *hash) {
    if (cache->loaded.count == 0 || may_change_unseen(cache, path) ||
        (map_count(cache->closed) > 0 &&
         map_get(cache->closed, closing_key(cache->arena, cache->watch, path_base(path)))))
        return false;
    Version version = version_of(status);
    const Known *known =
        bsearch(&version, cache->loaded.items, cache->loaded.count, sizeof *known, compare_versions);
    if (known)
        *hash = known->hash;
    return known != NULL;
}

void stat_cache_keep(StatCache *cache, const char *path, const struct stat *status, Hash hash) {
    struct timespec tick;
    Version version = version_of(status);
    if (clock_gettime(CLOCK_REALTIME_COARSE, &tick) == 0 && version.changed_ns < workspace_time_of(tick) &&
        !may_change_unseen(cache, path))
        PUSH(cache->arena, &cache->kept, (Known){version, hash});
}

Result stat_cache_save(StatCache *cache, int file) {
    if (cache->kept.count == 0)
        return ok();
    qsort(cache->kept.items, cache->kept.count, sizeof(Known), compare_versions);
    return content_write(file, (Bytes){(const char *)cache->kept.items, cache->kept.count * sizeof(Known)});
}

/* A line is "ADDRESSES rw-s OFFSET DEVICE INODE PATH". */
static void note_mapping(Map *mapped, Bytes line) {
    static bool values[] = {false, true};
    const char *access = memchr(line.data, ' ', line.size);
    const char *path = memmem(line.data, line.size, WORKSPACE_PREFIX, strlen(WORKSPACE_PREFIX));
    if (!access || !path || path - access < 5)
        return;
    Bytes key = bytes_slice(line, (size_t)(path - line.data) + strlen(WORKSPACE_PREFIX), SIZE_MAX);
    bool writable = access[2] == 'w' && access[4] == 's';
    if (writable || !map_get(mapped, key))
        map_put(mapped, key, &values[writable]);
}

Map *mapped_files(Arena *arena, int proc) {
    Map *mapped = map_new_in(arena);
    Texts names = {0};
    ignore(directory_list_at(arena, proc, ".", &names));
    int64_t pid = 0;
    for (size_t i = 0; i < names.count; i++) {
        if (!text_to_int(names.items[i], &pid) || pid == 1)
            continue;
        AUTO_ARENA Arena *scratch = arena_new();
        Bytes maps;
        if (failed(file_read_at(scratch, proc, path_join(scratch, names.items[i], "maps"), MAPS_BYTES_MAX,
                                &maps)))
            continue;
        for (Bytes line; bytes_split(&maps, '\n', &line);)
            note_mapping(mapped, line);
    }
    return mapped;
}
