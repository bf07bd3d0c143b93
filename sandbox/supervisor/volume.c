#include "sandbox/supervisor/volume.h"

#include "lib/base/file.h"
#include "sandbox/shell/content.h"
#include "sandbox/supervisor/child_task.h"
#include "sandbox/supervisor/layout.h"

#include <fcntl.h>
#include <linux/dqblk_xfs.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <linux/quota.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OVERLAY_OWN_FILES 8
#define LASTING_OWN_FILES (OVERLAY_OWN_FILES + 2)
#define PROJECTS_APART (UINT32_C(1) << 24)
#define LITTLE_ROOM (256 * KIB) /* a filesystem may refuse a whole write that would only partly fit */
#define HEAVY_BYTES (4 * MIB)
#define HEAVY_FILES 128

/* Project quotas, on ext4 and XFS. `filesystem` is any descriptor on the one in question. */
static bool quota_control(int filesystem, unsigned command, uint32_t project, void *data) {
    return syscall(SYS_quotactl_fd, filesystem, QCMD(command, PRJQUOTA), project, data) == 0;
}

bool quotas_available(int filesystem) {
    struct fs_quota_statv state = {.qs_version = FS_QSTATV_VERSION1};
    return geteuid() == 0 && quota_control(filesystem, Q_XGETQSTATV, 0, &state) &&
           (state.qs_flags & FS_QUOTA_PDQ_ENFD);
}

/* Charges an empty folder, and all that is later made in it, to the project. */
static Result quota_assign(int folder, uint32_t project) {
    struct fsxattr attributes;
    if (ioctl(folder, FS_IOC_FSGETXATTR, &attributes) < 0)
        return fail_errno("reading a folder's project");
    attributes.fsx_projid = project;
    attributes.fsx_xflags |= FS_XFLAG_PROJINHERIT;
    return ioctl(folder, FS_IOC_FSSETXATTR, &attributes) < 0 ? fail_errno("setting a folder's project")
                                                             : ok();
}

static Result quota_set(int filesystem, uint32_t project, uint64_t bytes, uint64_t files) {
    struct if_dqblk limits = {.dqb_bhardlimit = (bytes + QIF_DQBLKSIZE - 1) / QIF_DQBLKSIZE,
                              .dqb_ihardlimit = files,
                              .dqb_valid = QIF_LIMITS};
    return quota_control(filesystem, Q_SETQUOTA, project, &limits) ? ok()
                                                                   : fail_errno("setting a project quota");
}

/* Lets the project use this much more than it does now. */
static Result quota_grant(int filesystem, uint32_t project, int64_t bytes, int64_t files) {
    struct if_dqblk used = {0};
    if (!quota_control(filesystem, Q_GETQUOTA, project, &used))
        return fail_errno("reading a project quota");
    return quota_set(filesystem, project, used.dqb_curspace + (uint64_t)bytes,
                     used.dqb_curinodes + (uint64_t)files);
}

static Result open_folder(int parent, const char *path, int *fd) {
    fd_close(fd);
    *fd = openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *fd < 0 ? fail_errno("%s", path) : ok();
}

static Result mount_project(Arena *arena, Host *host, Volume *volume, uid_t owner, unsigned index) {
    volume->project = owner + index * PROJECTS_APART;
    volume->name = host_new_name(arena, host, "volume");
    TRY(folder_make_owned(host->work, volume->name, owner));
    TRY(open_folder(host->work, volume->name, &volume->base));
    TRY(quota_assign(volume->base, volume->project));
    TRY(quota_grant(host->work, volume->project, volume->max_bytes, volume->max_files));
    return mount_bind(volume->base, "", volume->path, (BindOptions){.writable = true});
}

Result volume_mount(Arena *arena, Host *host, Volume *volume, uid_t owner, unsigned index) {
    volume->base = volume->upper = volume->visible = volume->lower = volume->root = -1;
    if (host->quotas) {
        TRY(mount_project(arena, host, volume, owner, index));
    } else {
        TRY(mount_tmpfs(volume->path, owner, volume->max_bytes, volume->max_files + OVERLAY_OWN_FILES));
        TRY(open_folder(AT_FDCWD, volume->path, &volume->base));
    }
    return open_folder(volume->base, ".", &volume->upper);
}

Result volume_overlay(const Host *host, Volume *volume, const char *lower, uid_t owner) {
    if (volume->project)
        TRY(quota_grant(host->work, volume->project, MIB, OVERLAY_OWN_FILES));
    TRY(mount_overlay(lower, volume->path, owner));
    if (volume->project)
        TRY(quota_grant(host->work, volume->project, volume->max_bytes, volume->max_files));
    TRY(open_folder(volume->base, "upper", &volume->upper));
    TRY(open_folder(AT_FDCWD, lower, &volume->lower));
    return open_folder(AT_FDCWD, volume->path, &volume->visible);
}

static Result descend(int *folder, const char *name) {
    AUTO_CLOSE int parent = fd_take(folder);
    return parent < 0 ? ok() : open_folder(parent, name, folder);
}

Result volume_make_lasting(const Host *host, Volume *volume, WorkspaceArea area, const char *lower,
                           uid_t owner, bool writable) {
    const char *name = area_names[area];
    if (lower)
        TRY(volume_overlay(host, volume, lower, owner));
    if (volume->project)
        TRY(quota_grant(host->work, volume->project, MIB, LASTING_OWN_FILES));
    TRY(open_folder(lower ? volume->visible : volume->base, ".", &volume->root));
    TRY(folder_make_owned(volume->root, VOLUME_ASIDE, owner));
    if (!lower)
        TRY(folder_make_owned(volume->root, name, owner));
    else if (fchmodat(volume->root, name, WORKSPACE_MODE_FOLDER, 0) < 0) /* which copies it up */
        return fail_errno("%s", name);
    TRY(descend(&volume->upper, name));
    TRY(descend(&volume->visible, name));
    TRY(descend(&volume->lower, name));
    return mount_bind(
        volume->root, name, volume->path,
        (BindOptions){.writable = writable, .dates_reads = !volume->project}); /* stat_cache.h */
}

Result volume_resize(const Host *host, Volume *volume, int64_t bytes, int64_t files) {
    struct statfs place;
    if (fstatfs(volume->base, &place) < 0)
        return fail_errno("measuring a volume");
    int64_t used_bytes = (int64_t)(place.f_blocks - place.f_bfree) * place.f_bsize;
    int64_t used_files = (int64_t)(place.f_files - place.f_ffree);
    bytes += volume->project ? LASTING_OWN_FILES * place.f_bsize : 0;
    files += LASTING_OWN_FILES;
    volume->max_bytes = bytes > used_bytes ? bytes : used_bytes;
    volume->max_files = files > used_files ? files : used_files;
    return volume->project ? quota_set(host->work, volume->project, (uint64_t)volume->max_bytes,
                                       (uint64_t)volume->max_files)
                           : mount_resize_tmpfs(volume->base, volume->max_bytes, volume->max_files);
}

static Result copy_file(const void *context, const WorkspaceEntry *file, int folder) {
    const Volume *volume = context;
    AUTO_CLOSE int from =
        open_beneath(volume->lower, path_in_area(file->path), O_RDONLY, 0, RESOLVE_NO_SYMLINKS);
    AUTO_CLOSE int to = openat(folder, path_base(file->path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (from < 0 || to < 0)
        return fail_errno("copying %s", file->path);
    return content_copy(from, 0, file->size, to, NULL);
}

static Result copy_in(void *layout) {
    return layout_write(layout);
}

Result volume_fill(const Host *host, Volume *volume, const WorkspaceTree *tree, WorkspaceArea area) {
    AUTO_ARENA Arena *arena = arena_new();
    Layout layout = {.root = volume->upper,
                     .root_is_area = true,
                     .owner = geteuid(),
                     .outcome = tree->workspace,
                     .make_file = copy_file,
                     .context = volume};
    Map *inodes = map_new_in(arena); /* the entries, and the folders that have none */
    int64_t page = getpagesize();
    for (MapCursor at = {0}; map_next(workspace_entries(tree->workspace), &at);) {
        const WorkspaceEntry *entry = at.value;
        if (workspace_area(entry->path) != area)
            continue;
        PUSH(arena, &layout.additions, *entry);
        const char *path = path_in_area(entry->path), *end = strchr(path, '\0');
        while (end && !map_put(inodes, (Bytes){path, (size_t)(end - path)}, volume))
            end = memrchr(path, '/', (size_t)(end - path));
        volume->max_bytes += entry->kind == ENTRY_LINK ? page : (entry->size + page - 1) / page * page;
    }
    volume->max_files += (int64_t)map_count(inodes);
    TRY(mount_resize_tmpfs(volume->base, volume->max_bytes, volume->max_files + OVERLAY_OWN_FILES));
    TRY(open_folder(tree->folder, area_names[area], &volume->lower));
    return child_task_run(host->loop, &(ChildTaskPlan){.function = copy_in,
                                                       .context = &layout,
                                                       .uid = geteuid(),
                                                       .fds = {volume->lower, volume->upper},
                                                       .reads_own = true});
}

bool volume_is_copy(const Volume *volume) {
    return volume->lower >= 0 && volume->visible < 0;
}

bool volume_written(const Volume *volume) {
    return volume->path && volume->upper >= 0 &&
           (volume_is_copy(volume) || !folder_is_empty(volume->upper, "."));
}

bool place_is_full(int fd) {
    struct statfs place;
    if (fstatfs(fd, &place) < 0)
        return false;
    int64_t room = (int64_t)place.f_bavail * place.f_bsize;
    return place.f_ffree == 0 || (room < LITTLE_ROOM && place.f_bavail <= place.f_blocks / 4);
}

bool place_is_heavy(int fd) {
    struct statfs place;
    return fstatfs(fd, &place) == 0 &&
           ((int64_t)(place.f_blocks - place.f_bfree) * place.f_bsize > HEAVY_BYTES ||
            place.f_files - place.f_ffree > HEAVY_FILES);
}

Result volume_empty(const Volume *volume) {
    if (!volume->project)
        return ok();
    AUTO_ARENA Arena *arena = arena_new();
    Texts names;
    if (fchmod(volume->upper, 0700) < 0)
        return fail_errno("opening a volume");
    TRY(directory_list_at(arena, volume->upper, ".", &names));
    for (size_t i = 0; i < names.count; i++)
        TRY(tree_remove_at(volume->upper, names.items[i]));
    return ok();
}

void volume_close(Volume *volume) {
    if (!volume->path)
        return;
    fd_close(&volume->root);
    fd_close(&volume->visible);
    fd_close(&volume->lower);
    fd_close(&volume->upper);
    fd_close(&volume->base);
}

/* What is left by now, the supervisor and the kernel made. */
void volume_release(const Host *host, const Volume *volume, Cleanup *cleanup) {
    if (!volume->project)
        return;
    if (!cleanup->workspace_torn_down || failed(tree_remove_at(host->work, volume->name)))
        cleanup->workspace_torn_down = cleanup->quota_released = false;
    else if (!quota_control(host->work, Q_SETQUOTA, volume->project,
                            &(struct if_dqblk){.dqb_valid = QIF_LIMITS}))
        cleanup->quota_released = false;
}
