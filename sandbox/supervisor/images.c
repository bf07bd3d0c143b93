#include "sandbox/supervisor/images.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "sandbox/archive/archive.h"
#include "sandbox/shell/content.h"
#include "sandbox/supervisor/child_task.h"
#include "sandbox/supervisor/root.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define IMAGE_BYTES_MAX (64 * GIB)
#define UNUSED_IMAGE_LIFETIME_MS (30 * DAY_MS)

typedef struct {
    Hash digest;
    int received;
    int copy;
    int root;
} Unpacking;

static Result copy_verified(void *context) {
    const Unpacking *unpacking = context;
    struct stat status;
    if (fstat(unpacking->received, &status) < 0 || status.st_size > IMAGE_BYTES_MAX)
        return fail(REASON_TOO_LARGE, "it is past 64 GiB");
    Hasher hasher = hasher_new();
    TRY(content_copy(unpacking->received, 0, status.st_size, unpacking->copy, &hasher));
    if (!hash_equal(hasher_finish(&hasher), unpacking->digest))
        return fail(REASON_HASH_MISMATCH, "its bytes do not match its digest");
    return lseek(unpacking->copy, 0, SEEK_SET) < 0 ? fail_errno("lseek") : ok();
}

static Result furnish(void *context) {
    const Unpacking *unpacking = context;
    TRY(root_furnish(unpacking->root));
    if (ftruncate(unpacking->copy, 0) < 0 || syncfs(unpacking->root) < 0)
        return fail_errno("saving it");
    return ok();
}

static Result unpack(const Host *host, Unpacking *unpacking) {
    ChildTaskPlan plan = {.function = copy_verified,
                          .context = unpacking,
                          .uid = host->users.keeper,
                          .fds = {unpacking->received, unpacking->copy}};
    TRY(child_task_run(host->loop, &plan));
    TRY(image_unpack(host->loop, host->archive_program, unpacking->copy, unpacking->root, plan.uid));
    plan = (ChildTaskPlan){.function = furnish,
                           .context = unpacking,
                           .uid = plan.uid,
                           .fds = {unpacking->copy, unpacking->root}};
    return child_task_run(host->loop, &plan);
}

static Result receive_into(Arena *arena, Host *host, Hash digest, Peer peer, const char *name) {
    int received = -1;
    TRY(peer_fetch_image(arena, peer, &received));
    AUTO_CLOSE int copy = -1;
    TRY(host_scratch_file(host, &copy));
    TRY(folder_make_owned(host->work, name, host->users.keeper));
    AUTO_CLOSE int root = openat(host->work, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    Result unpacked =
        unpack(host, &(Unpacking){.digest = digest, .received = received, .copy = copy, .root = root});
    if (succeeded(unpacked) && renameat(host->work, name, host->images, hash_hex(digest).text) < 0)
        unpacked = fail_errno("saving it");
    if (succeeded(unpacked))
        return ok();
    log_failure(child_task_remove(host->loop, host->users.keeper, host->work, name),
                "removing a broken image");
    unpacked.reason = REASON_IMAGE_INVALID;
    return in_context(unpacked, "The image %s cannot be used", hash_text(digest).text);
}

Result images_ensure(Images *images, Hash digest, Peer peer) {
    Host *host = images->host;
    while (map_get(images->arriving, hash_bytes(&digest)))
        signal_wait(host->loop, &images->arrived, FOREVER);
    if (utimensat(host->images, hash_hex(digest).text, NULL, AT_SYMLINK_NOFOLLOW) == 0)
        return ok();
    AUTO_ARENA Arena *arena = arena_new();
    map_put(images->arriving, hash_bytes(&digest), images);
    Result received = receive_into(arena, host, digest, peer, host_new_name(arena, host, "image"));
    map_remove(images->arriving, hash_bytes(&digest));
    signal_wake_all(&images->arrived);
    return received;
}

void images_sweep(Images *images) {
    Host *host = images->host;
    AUTO_ARENA Arena *arena = arena_new();
    Texts names = {0};
    ignore(directory_list_at(arena, host->images, ".", &names));
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        if (fstatat(host->images, names.items[i], &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            status.st_mtim.tv_sec * SECOND_MS > wall_ms() - UNUSED_IMAGE_LIFETIME_MS)
            continue;
        const char *expired = host_new_name(arena, host, "image");
        if (renameat(host->images, names.items[i], host->work, expired) == 0)
            log_failure(child_task_remove(host->loop, host->users.keeper, host->work, expired),
                        "removing an image");
    }
}
