#include "sandbox/archive/private.h"

#include <archive.h>
#include <archive_entry.h>

static const char *relative(const char *path) {
    while (path[0] == '/')
        path++;
    return *path ? path : ".";
}

/* Whoever owned them, the sandbox's user may read all files and write none. */
static bool prepare_entry(Arena *arena, struct archive_entry *entry) {
    mode_t type = archive_entry_filetype(entry);
    const char *path = archive_entry_pathname(entry), *original = archive_entry_hardlink(entry);
    if (!path || (!original && type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK))
        return false;
    if (original)
        archive_entry_copy_hardlink(entry, text_copy(arena, relative(original)));
    archive_entry_copy_pathname(entry, text_copy(arena, relative(path)));
    archive_entry_set_perm(entry, type == AE_IFDIR || (archive_entry_perm(entry) & 0111) ? 0755 : 0644);
    return true;
}

/* The process ends next, so nothing here is freed. */
Result archive_unpack(int tar, int root) {
    TRY(archive_confine_to_folder(root));
    struct archive *reader = archive_read_new(), *writer = archive_write_disk_new();
    archive_read_support_format_tar(reader);
    archive_write_disk_set_options(writer, ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SECURE_SYMLINKS |
                                               ARCHIVE_EXTRACT_SECURE_NODOTDOT |
                                               ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS);
    int status = archive_read_open_fd(reader, tar, MIB);
    for (struct archive_entry *entry; status == ARCHIVE_OK || status == ARCHIVE_WARN;) {
        AUTO_ARENA Arena *arena = arena_new();
        status = archive_read_next_header(reader, &entry);
        if ((status == ARCHIVE_OK || status == ARCHIVE_WARN) && prepare_entry(arena, entry) &&
            archive_read_extract2(reader, entry, writer) != ARCHIVE_OK)
            return fail(REASON_IMAGE_INVALID, "%s: %s", archive_entry_pathname(entry),
                        archive_error_string(reader));
    }
    if (status != ARCHIVE_EOF)
        return fail(REASON_IMAGE_INVALID, "%s", archive_error_string(reader));
    if (archive_write_close(writer) != ARCHIVE_OK)
        return fail(REASON_IMAGE_INVALID, "%s", archive_error_string(writer));
    return ok();
}
