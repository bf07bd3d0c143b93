#include "runner/workdir/contents.h"

#include "lib/base/buffer.h"
#include "lib/base/chunker.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <unistd.h>

#define LIST_SUFFIX ".chunks"
#define UNFINISHED "unfinished"

typedef Result ChunkFunction(void *context, Bytes chunk, Hash hash, int64_t offset);

static Result chunks_each(int fd, ChunkFunction *function, void *context) {
    AUTO_BUFFER Buffer unread = buffer_new(BUFFER_ROOMY);
    int64_t offset = 0;
    for (ssize_t got = 1;;) {
        while (got > 0 && unread.size < CHUNK_MAX) {
            size_t wanted = unread.size == 0 && offset == 0 ? 16 * KIB : CHUNK_MAX;
            got = pread(fd, buffer_reserve(&unread, wanted), wanted, offset + (int64_t)unread.size);
            if (got < 0)
                return fail_errno("cannot read the file");
            buffer_advance(&unread, (size_t)got);
        }
        if (unread.size == 0 && offset > 0)
            return ok();
        Bytes chunk = {buffer_bytes(&unread).data, unread.size ? chunk_cut(buffer_bytes(&unread)) : 0};
        TRY(function(context, chunk, hash_of(chunk), offset));
        if (chunk.size == 0)
            return ok();
        offset += (int64_t)chunk.size;
        buffer_consume(&unread, chunk.size);
    }
}

/* A power cut can leave a name without its content, so the size is checked too. */
static Result piece_store(ContentKeeper *keeper, const char *name, Bytes piece) {
    int session = keeper->session;
    struct stat status;
    if (fstatat(session, name, &status, 0) == 0 && (size_t)status.st_size == piece.size)
        return ok();
    AUTO_CLOSE int fd = openat(session, UNFINISHED, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    Result written = fd < 0 ? fail_errno("cannot write") : fd_write_all(fd, piece);
    if (succeeded(written) && ((++keeper->stored <= FLUSHED_SINGLY_MAX && fdatasync(fd) < 0) ||
                               renameat(session, UNFINISHED, session, name) < 0))
        written = fail_errno("cannot write");
    if (failed(written))
        unlinkat(session, UNFINISHED, 0);
    return in_context(written, "the undo history");
}

typedef struct {
    ContentKeeper *keeper;
    bool large;
    bool arriving;
    Hasher whole;
    Buffer list;
} Keeping;

static Result chunk_keep(void *context, Bytes chunk, Hash hash, int64_t offset) {
    (void)offset;
    Keeping *keeping = context;
    Map *staying = keeping->keeper->staying;
    if (!keeping->arriving)
        hasher_add(&keeping->whole, chunk);
    buffer_append(&keeping->list, hash_bytes(&hash));
    if (keeping->large && keeping->arriving)
        map_put(staying, hash_bytes(&hash), staying);
    if (keeping->large && map_get(staying, hash_bytes(&hash)))
        return ok();
    return piece_store(keeping->keeper, hash_hex(hash).text, chunk);
}

static Result keep(ContentKeeper *keeper, int fd, const FileVersion *version, bool arriving) {
    AUTO_ARENA Arena *arena = arena_new();
    Keeping keeping = {keeper, version->size > CONTENT_LARGE, arriving, hasher_new(),
                       buffer_new(BUFFER_ROOMY)};
    Result kept = chunks_each(fd, chunk_keep, &keeping);
    Bytes list = buffer_take(&keeping.list, arena);
    TRY(kept);
    if (!arriving && !hash_equal(hasher_finish(&keeping.whole), version->hash))
        return fail(REASON_CONFLICT, "the person changed it too");
    if (list.size == HASH_SIZE)
        return ok();
    return piece_store(keeper, text_format(arena, "%s" LIST_SUFFIX, hash_hex(version->hash).text), list);
}

Result content_keep_arriving(ContentKeeper *keeper, int fd, const FileVersion *version) {
    return keep(keeper, fd, version, true);
}

Result content_keep_leaving(ContentKeeper *keeper, int fd, const FileVersion *version) {
    return keep(keeper, fd, version, false);
}

Result content_keeper_flush(const ContentKeeper *keeper) {
    int flushed = keeper->stored > FLUSHED_SINGLY_MAX ? syncfs(keeper->session) : fsync(keeper->session);
    return flushed < 0 && errno != EINVAL ? fail_errno("the undo history") : ok();
}

typedef struct {
    int fd;
    int64_t offset;
    size_t size;
} Place;

typedef struct {
    ContentFinder *finder;
    int fd;
} Indexing;

static Result chunk_index(void *context, Bytes chunk, Hash hash, int64_t offset) {
    const Indexing *indexing = context;
    Place *place = NEW(indexing->finder->arena, Place);
    *place = (Place){indexing->fd, offset, chunk.size};
    map_put(indexing->finder->found, hash_bytes(&hash), place);
    return ok();
}

static int piece_open(const ContentFinder *finder, Hash hash, const char *suffix) {
    AUTO_ARENA Arena *arena = arena_new();
    int fd = -1;
    for (size_t i = finder->sessions.count; fd < 0 && i-- > 0;)
        fd = open(text_format(arena, "%s/%s%s", finder->sessions.items[i], hash_hex(hash).text, suffix),
                  O_RDONLY | O_CLOEXEC);
    return fd;
}

static Result chunk_restore(ContentFinder *finder, Hash hash, int fd) {
    AUTO_CLOSE int kept = piece_open(finder, hash, "");
    if (kept >= 0)
        return content_hash(kept, fd, &hash);
    const Place *place = NULL;
    while (!(place = map_get(finder->found, hash_bytes(&hash))) && finder->large_files.count > 0) {
        const char *path = finder->large_files.items[--finder->large_files.count];
        Indexing indexing = {finder,
                             open_beneath(finder->root, path, O_RDONLY | O_NONBLOCK, 0, RESOLVE_NO_SYMLINKS)};
        fd_tie(finder->arena, indexing.fd);
        ignore(
            chunks_each(indexing.fd, chunk_index, &indexing)); /* it may be gone; the chunk is then missed */
    }
    if (!place)
        return fail(REASON_NOT_FOUND, "only the part of it that the agent changed was kept, and the rest has "
                                      "been changed or removed since");
    AUTO_ARENA Arena *arena = arena_new();
    char *chunk = arena_alloc(arena, place->size, 1);
    if (pread(place->fd, chunk, place->size, place->offset) < 0)
        return fail_errno("cannot read the file");
    return fd_write_all(fd, (Bytes){chunk, place->size});
}

Result content_restore(ContentFinder *finder, Hash content, int fd) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_CLOSE int listed = piece_open(finder, content, LIST_SUFFIX);
    Bytes list = hash_bytes(&content);
    if (listed >= 0)
        TRY(fd_read_all(arena, listed, GIB, &list));
    for (size_t i = 0; i < list.size / HASH_SIZE; i++)
        TRY(chunk_restore(finder, ((const Hash *)list.data)[i], fd));
    Hash restored;
    TRY(content_hash(fd, -1, &restored));
    return hash_equal(restored, content) ? ok() : fail(REASON_HASH_MISMATCH, "its kept copy is damaged");
}
