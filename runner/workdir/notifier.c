#include "runner/workdir/notifier.h"

#include "lib/base/file.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <unistd.h>

#define ZFS_MAGIC 0x2fc12fc1
#define CHANGES (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR)

/* On any other, such as a network's, files can change without this kernel's knowing. */
static const uint32_t local_file_systems[] = {EXT4_SUPER_MAGIC,     XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                              F2FS_SUPER_MAGIC,     TMPFS_MAGIC,     ZFS_MAGIC,
                                              OVERLAYFS_SUPER_MAGIC};

static void folders_forget(Notifier *notifier) {
    for (MapCursor at = {0}; map_next(notifier->folders, &at);)
        free(map_remove(notifier->folders, at.key));
}

static void release(void *object) {
    folders_forget(object);
    fd_close(&((Notifier *)object)->fd);
}

void notifier_init(Arena *arena, Notifier *notifier) {
    *notifier = (Notifier){-1, map_new_in(arena)};
    arena_defer(arena, release, notifier);
}

void notifier_restart(Notifier *notifier) {
    if (notifier->fd < 0)
        notifier->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    folders_forget(notifier);
    notifier->complete = notifier->fd >= 0;
}

void notifier_add(Notifier *notifier, int folder, const char *prefix) {
    struct statfs system;
    bool local = false;
    if (!notifier->complete)
        return;
    for (size_t i = 0; i < COUNT(local_file_systems) && !local && (i > 0 || fstatfs(folder, &system) == 0);
         i++)
        local = (uint32_t)system.f_type == local_file_systems[i];
    AUTO_ARENA Arena *arena = arena_new();
    int watch =
        local ? inotify_add_watch(notifier->fd, text_format(arena, "/proc/self/fd/%d", folder), CHANGES) : -1;
    size_t size = strlen(prefix) + 1;
    char *twin = map_put(notifier->folders, (Bytes){(char *)&watch, sizeof watch},
                         memcpy(allocate(size), prefix, size));
    notifier->complete = watch >= 0 && !twin;
    free(twin);
}

bool notifier_changes(Notifier *notifier, Map *paths) {
    _Alignas(struct inotify_event) char events[32 * KIB];
    ssize_t size = 0;
    while (notifier->fd >= 0 && (size = read(notifier->fd, events, sizeof events)) > 0) {
        AUTO_ARENA Arena *arena = arena_new();
        for (ssize_t at = 0; at < size;) {
            const struct inotify_event *event = (const void *)(events + at);
            at += (ssize_t)(sizeof *event + event->len);
            const char *prefix =
                map_get(notifier->folders, (Bytes){(const char *)&event->wd, sizeof event->wd});
            if (!prefix && event->wd >= 0) /* its folder has left */
                inotify_rm_watch(notifier->fd, event->wd);
            else if (event->len == 0 || event->mask & IN_ISDIR)
                notifier->complete = false;
            else if (notifier->complete)
                map_put(paths, bytes_of(text_format(arena, "%s%s", prefix, event->name)), paths);
        }
    }
    return notifier->complete && size < 0 && errno == EAGAIN;
}
