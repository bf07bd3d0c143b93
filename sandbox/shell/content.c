#include "sandbox/shell/content.h"

#include "lib/base/file.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/xattr.h>
#include <unistd.h>

#define HASH_NOTE "user.capgate.sha256"
#define CHUNK_SIZE (64 * KIB)

Result content_write(int to, Bytes bytes) {
    while (bytes.size > 0) {
        ssize_t written = write(to, bytes.data, bytes.size);
        if (written < 0 && (errno == ENOSPC || errno == EDQUOT)) {
            int error = errno;
            Result full = fail(REASON_QUOTA_EXCEEDED, "There is no room for the file: %s.", strerror(error));
            full.error = error;
            return full;
        }
        if (written < 0 && errno != EINTR)
            return fail_errno("writing a file");
        if (written > 0)
            bytes = bytes_slice(bytes, (size_t)written, bytes.size);
    }
    return ok();
}

static Result read_exactly(int from, int64_t offset, char *into, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(from, into + done, size - done, offset + (int64_t)done);
        if (got == 0)
            return fail(REASON_HASH_MISMATCH, "a file is shorter than it should be");
        if (got < 0 && errno != EINTR)
            return fail_errno("reading a file");
        if (got > 0)
            done += (size_t)got;
    }
    return ok();
}

Result content_copy(int from, int64_t offset, int64_t size, int to, Hasher *hasher) {
    char chunk[CHUNK_SIZE];
    for (int64_t done = 0; done < size; done += CHUNK_SIZE) {
        Bytes part = {chunk, (size_t)(size - done < CHUNK_SIZE ? size - done : CHUNK_SIZE)};
        TRY(read_exactly(from, offset + done, chunk, part.size));
        if (hasher)
            hasher_add(hasher, part);
        if (to >= 0)
            TRY(content_write(to, part));
    }
    return ok();
}

Result content_read(Arena *arena, int from, int64_t offset, size_t size, Bytes *bytes) {
    char *data = arena_alloc(arena, size + 1, 1);
    *bytes = (Bytes){data, size};
    return read_exactly(from, offset, data, size);
}

Result content_in_memory(const Bytes *parts, size_t count, int *fd) {
    AUTO_CLOSE int file = memfd_create("capgate", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0)
        return fail_errno("memfd_create");
    for (size_t i = 0; i < count; i++)
        TRY(content_write(file, parts[i]));
    if (lseek(file, 0, SEEK_SET) < 0)
        return fail_errno("lseek");
    *fd = fd_take(&file);
    return ok();
}

void content_note_hash(int fd, Hash hash) {
    fsetxattr(fd, HASH_NOTE, hash.bytes, HASH_SIZE, 0);
}

Result content_hash(int fd, int64_t size, Hash *hash) {
    if (fgetxattr(fd, HASH_NOTE, hash->bytes, HASH_SIZE) == HASH_SIZE)
        return ok();
    Hasher hasher = hasher_new();
    TRY(content_copy(fd, 0, size, -1, &hasher));
    *hash = hasher_finish(&hasher);
    return ok();
}
