#include "lib/base/file.h"
#include "lib/base/map.h"
#include "sandbox/archive/private.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIECE_SIZE ((size_t)(256 * KIB))

typedef struct {
    Arena *arena;
    struct archive *tar;
    int out;
    Hasher hasher;
    PackedImage *packed;
    Map *files; /* what a hard link may name: by path for a tar, by inode for a folder */
    char *piece;
    bool has_root_folder;
} Packer;

typedef struct {
    const char *path;
    mode_t mode;
    int64_t size;
    int64_t modified_at; /* kept, since Python trusts its compiled files only if their sources' times match */
    const char *symlink;
    const char *hardlink;
} Entry;

static Result fail_archive(struct archive *archive, const char *doing) {
    const char *cause = archive_error_string(archive);
    return fail(REASON_IMAGE_INVALID, "%s: %s", doing, cause ? cause : "it is damaged");
}

static la_ssize_t on_write(struct archive *archive, void *context, const void *data, size_t size) {
    Packer *packer = context;
    Result written = fd_write_all(packer->out, (Bytes){data, size});
    if (failed(written)) {
        archive_set_error(archive, -1, "%s", written.message);
        return -1;
    }
    hasher_add(&packer->hasher, (Bytes){data, size});
    return (la_ssize_t)size;
}

static Result put_header(Packer *packer, const Entry *entry) {
    struct archive_entry *header = archive_entry_new();
    bool runnable = S_ISDIR(entry->mode) || S_ISLNK(entry->mode) || (entry->mode & 0111);
    archive_entry_copy_pathname(header, entry->path);
    archive_entry_set_mode(header, (entry->mode & S_IFMT) | (runnable ? 0755 : 0644));
    archive_entry_set_size(header, S_ISREG(entry->mode) && !entry->hardlink ? entry->size : 0);
    archive_entry_set_mtime(header, S_ISREG(entry->mode) && entry->modified_at > 0 ? entry->modified_at : 0,
                            0);
    if (entry->hardlink)
        archive_entry_copy_hardlink(header, entry->hardlink);
    else if (entry->symlink)
        archive_entry_copy_symlink(header, entry->symlink);
    int status = archive_write_header(packer->tar, header);
    archive_entry_free(header);
    packer->packed->entries++;
    Bytes rest = bytes_of(entry->path), top = {0};
    bytes_split(&rest, '/', &top);
    packer->has_root_folder |= bytes_is(top, "usr") || bytes_is(top, "bin") || bytes_is(top, "opt");
    return status < ARCHIVE_WARN ? fail_archive(packer->tar, "cannot write the image") : ok();
}

static Result put_piece(Packer *packer, size_t size) {
    if (archive_write_data(packer->tar, packer->piece, size) < 0)
        return fail_archive(packer->tar, "cannot write the image");
    return ok();
}

static bool is_kept(Packer *packer, mode_t mode) {
    bool kept = S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode);
    packer->packed->left_out += !kept;
    return kept;
}

/* From a folder. */

static Result pack_file(Packer *packer, int folder, const char *name, const struct stat *status,
                        Entry entry) {
    if (status->st_nlink > 1) {
        Bytes inode = {(const char *)&status->st_ino, sizeof status->st_ino};
        entry.hardlink = map_get(packer->files, inode);
        if (entry.hardlink)
            return put_header(packer, &entry);
        map_put(packer->files, inode, text_copy(packer->arena, entry.path));
    }
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return fail_errno("cannot read %s", entry.path);
    TRY(put_header(packer, &entry));
    int64_t done = 0;
    for (ssize_t got; (got = read(fd, packer->piece, PIECE_SIZE)) != 0; done += got) {
        if (got < 0)
            return fail_errno("cannot read %s", entry.path);
        TRY(put_piece(packer, (size_t)got));
    }
    return done == entry.size ? ok() : fail(REASON_CONFLICT, "%s changed while it was read", entry.path);
}

static Result pack_folder(Packer *packer, int folder, const char *prefix, dev_t device);

// NOLINTNEXTLINE(misc-no-recursion): PATH_MAX bounds the depth
static Result pack_child(Packer *packer, int folder, const char *name, const char *path, dev_t device) {
    struct stat status;
    if (strlen(path) >= PATH_MAX)
        return fail(REASON_TOO_LARGE, "a path is longer than %d bytes: %.200s", PATH_MAX, path);
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno("cannot read %s", path);
    Entry entry = {path, status.st_mode, status.st_size, status.st_mtime};
    if (!is_kept(packer, status.st_mode))
        return ok();
    if (S_ISREG(status.st_mode))
        return pack_file(packer, folder, name, &status, entry);
    if (S_ISLNK(status.st_mode)) {
        ssize_t size = readlinkat(folder, name, packer->piece, PATH_MAX);
        if (size < 0)
            return fail_errno("cannot read %s", path);
        packer->piece[size] = '\0';
        entry.symlink = packer->piece;
    }
    TRY(put_header(packer, &entry));
    /* A chroot may still have /proc mounted. */
    if (!S_ISDIR(status.st_mode) || status.st_dev != device)
        return ok();
    AUTO_CLOSE int inner = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return inner < 0 ? fail_errno("cannot read %s", path) : pack_folder(packer, inner, path, device);
}

// NOLINTNEXTLINE(misc-no-recursion)
static Result pack_folder(Packer *packer, int folder, const char *prefix, dev_t device) {
    AUTO_ARENA Arena *arena = arena_new();
    Texts names;
    TRY(directory_list_at(arena, folder, ".", &names));
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        TRY(pack_child(packer, folder, name, prefix ? path_join(arena, prefix, name) : name, device));
    }
    return ok();
}

/* From a tar. */

static Result plain_path(Arena *arena, const char *written, const char **path) {
    if (!written)
        return fail(REASON_IMAGE_INVALID, "the tar has an entry whose name cannot be read");
    Texts parts = {0};
    for (Bytes rest = bytes_of(written), part; bytes_split(&rest, '/', &part);) {
        if (bytes_is(part, ".."))
            return fail(REASON_IMAGE_INVALID, "the tar's entry %s leads outside it", written);
        if (part.size && !bytes_is(part, "."))
            PUSH(arena, &parts, text_from(arena, part));
    }
    *path = texts_join(arena, parts, "/");
    return ok();
}

static Result pack_member(Packer *packer, struct archive *source, struct archive_entry *member) {
    AUTO_ARENA Arena *arena = arena_new();
    Entry entry = {NULL, archive_entry_mode(member), archive_entry_size(member), archive_entry_mtime(member),
                   archive_entry_symlink(member)};
    TRY(plain_path(arena, archive_entry_pathname(member), &entry.path));
    if (archive_entry_hardlink(member)) {
        TRY(plain_path(arena, archive_entry_hardlink(member), &entry.hardlink));
        if (!map_get(packer->files, bytes_of(entry.hardlink)))
            return fail(REASON_IMAGE_INVALID, "%s is a hard link to %s, which is no earlier file of the tar",
                        entry.path, entry.hardlink);
        entry.mode = S_IFREG | (entry.mode & 0777);
    }
    if (!entry.path[0] || !is_kept(packer, entry.mode))
        return ok();
    if (!S_ISDIR(entry.mode))
        map_put(packer->files, bytes_of(entry.path), packer);
    TRY(put_header(packer, &entry));
    for (la_ssize_t got; (got = archive_read_data(source, packer->piece, PIECE_SIZE)) != 0;)
        TRY(got < 0 ? fail_archive(source, entry.path) : put_piece(packer, (size_t)got));
    return ok();
}

static void free_archive(void *archive) {
    archive_free(archive);
}

static Result pack_tar(Packer *packer, int fd) {
    TRY(archive_confine_to_descriptors());
    struct archive *source = archive_read_new();
    arena_defer(packer->arena, free_archive, source);
    archive_read_support_filter_gzip(source);
    archive_read_support_filter_bzip2(source);
    archive_read_support_filter_xz(source);
    archive_read_support_filter_zstd(source);
    archive_read_support_format_tar(source);
    if (archive_read_open_fd(source, fd, PIECE_SIZE) != ARCHIVE_OK)
        return fail_archive(source, "it is neither a folder nor a tar");
    for (;;) {
        struct archive_entry *member = NULL;
        int status = archive_read_next_header(source, &member);
        if (status == ARCHIVE_EOF)
            return ok();
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return fail_archive(source, "cannot read the tar");
        TRY(pack_member(packer, source, member));
    }
}

static Result pack_source(Packer *packer, int fd) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno("cannot open it");
    if (archive_write_set_format_gnutar(packer->tar) != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(packer->tar, (int)PIECE_SIZE) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(packer->tar, 512) != ARCHIVE_OK ||
        archive_write_open(packer->tar, packer, NULL, on_write, NULL) != ARCHIVE_OK)
        return fail_archive(packer->tar, "cannot write the image");
    TRY(S_ISDIR(status.st_mode) ? pack_folder(packer, fd, NULL, status.st_dev) : pack_tar(packer, fd));
    if (map_get(packer->files, BYTES("manifest.json")) && !packer->has_root_folder)
        return fail(REASON_IMAGE_INVALID, "it holds layers, as `docker save` writes; use `docker export`");
    if (!packer->has_root_folder)
        return fail(REASON_IMAGE_INVALID,
                    "it is not a root file system: it has no usr, bin or opt at its top");
    return archive_write_close(packer->tar) == ARCHIVE_OK
               ? ok()
               : fail_archive(packer->tar, "cannot write the image");
}

Result archive_pack(int source, int out, PackedImage *packed) {
    *packed = (PackedImage){0};
    Arena *arena = arena_new();
    Packer packer = {arena,
                     archive_write_new(),
                     out,
                     hasher_new(),
                     packed,
                     map_new_in(arena),
                     arena_alloc(arena, PIECE_SIZE, 1)};
    arena_defer(arena, free_archive, packer.tar);
    Result result = pack_source(&packer, source);
    arena_free(arena);
    packed->digest = hasher_finish(&packer.hasher);
    return result;
}
