#include "sandbox/supervisor/stat_cache.h"

#include "lib/base/file.h"
#include "lib/wire/workspace.h"
#include "sandbox/shell/content.h"
#include "sandbox/supervisor/open_files.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

typedef struct {
    uint64_t inode, device;
    int64_t changed_ns, size;
    int64_t accessed_ns; /* 0 where that does not matter */
} Version;

typedef struct {
    Version version;
    Hash hash;
} Known;

struct StatCache {
    Arena *arena;
    LIST(const Known) loaded; /* sorted */
    LIST(Known) kept;
    const Map *open_files;
    Map *doubted;
    int64_t tick_ns; /* when it was loaded */
    bool on_tmpfs;
    int closings;
    Map *closed; /* by closing_key() */
    int watch;   /* of the present folder; -1 if it could not be watched */
};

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

StatCache *stat_cache_load(Arena *arena, int saved, bool on_tmpfs, int closings, const Map *open_files) {
    struct timespec tick = {0};
    clock_gettime(CLOCK_REALTIME_COARSE, &tick);
    StatCache *cache = NEW(arena, StatCache);
    *cache = (StatCache){.arena = arena,
                         .open_files = open_files,
                         .doubted = map_new_in(arena),
                         .tick_ns = workspace_time_of(tick),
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

void stat_cache_doubt(StatCache *cache, const char *path) {
    map_put(cache->doubted, bytes_of(path), cache);
}

void stat_cache_enter(StatCache *cache, int folder) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    cache->watch = !cache->on_tmpfs ? 0 : inotify_add_watch(cache->closings, link, IN_CLOSE_WRITE);
}

/* False if the file may change and keep its version. */
static bool find_version(const StatCache *cache, const char *path, const struct stat *status,
                         Version *version) {
    FileUse use = open_files_use(cache->open_files, path);
    *version = (Version){status->st_ino, status->st_dev, workspace_time_of(status->st_ctim), status->st_size,
                         cache->on_tmpfs && use.open_to_map ? workspace_time_of(status->st_atim) : 0};
    return cache->watch >= 0 && !use.mapped_to_write;
}

static bool was_closed(const StatCache *cache, const char *path) {
    return map_count(cache->closed) > 0 &&
           map_get(cache->closed, closing_key(cache->arena, cache->watch, path_base(path)));
}

bool stat_cache_find(const StatCache *cache, const char *path, const struct stat *status, Hash *hash) {
    Version version;
    if (cache->loaded.count == 0 || !find_version(cache, path, status, &version) || was_closed(cache, path) ||
        (map_count(cache->doubted) > 0 && map_get(cache->doubted, bytes_of(path))))
        return false;
    const Known *known =
        bsearch(&version, cache->loaded.items, cache->loaded.count, sizeof *known, compare_versions);
    if (known)
        *hash = known->hash;
    return known != NULL;
}

void stat_cache_keep(StatCache *cache, const char *path, const struct stat *status, Hash hash) {
    Version version;
    if (find_version(cache, path, status, &version) && version.changed_ns < cache->tick_ns &&
        version.accessed_ns < cache->tick_ns)
        PUSH(cache->arena, &cache->kept, (Known){version, hash});
}

Result stat_cache_save(StatCache *cache, int file) {
    if (cache->kept.count == 0)
        return ok();
    qsort(cache->kept.items, cache->kept.count, sizeof(Known), compare_versions);
    return content_write(file, (Bytes){(const char *)cache->kept.items, cache->kept.count * sizeof(Known)});
}
