#include "lib/base/secret.h"

#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SECRET_MAX ((size_t)MIB)

struct Secret {
    char *bytes;
    size_t size;
};

Secret *secret_blank(size_t size, void **bytes) {
    Secret *secret = allocate(sizeof *secret);
    if (sodium_init() < 0)
        abort();
    *secret = (Secret){sodium_malloc(size + 1), size};
    if (!secret->bytes)
        abort();
    *bytes = memset(secret->bytes, 0, size + 1);
    return secret;
}

Secret *secret_new(Bytes bytes) {
    void *room;
    Secret *secret = secret_blank(bytes.size, &room);
    if (bytes.size > 0)
        memcpy(room, bytes.data, bytes.size);
    return secret;
}

Secret *secret_random(size_t size) {
    void *room;
    Secret *secret = secret_blank(size, &room);
    random_fill(room, size);
    return secret;
}

/* libsodium gives each allocation pages of its own. */
void secret_keep_from_children(Secret *secret) {
    size_t into_page = (uintptr_t)secret->bytes % (size_t)getpagesize();
    if (madvise(secret->bytes - into_page, into_page + secret->size, MADV_WIPEONFORK) < 0)
        abort();
}

void secret_free(Secret *secret) {
    if (secret)
        sodium_free(secret->bytes);
    free(secret);
}

void secret_cleanup(Secret **secret) {
    secret_free(*secret);
    *secret = NULL;
}

static void release(void *secret) {
    secret_free(secret);
}

Secret *secret_tie(Arena *arena, Secret *secret) {
    arena_defer(arena, release, secret);
    return secret;
}

Bytes secret_reveal(const Secret *secret) {
    return (Bytes){secret->bytes, secret->size};
}

bool secret_matches(const Secret *secret, Bytes candidate) {
    return candidate.data && candidate.size == secret->size &&
           sodium_memcmp(secret->bytes, candidate.data, secret->size) == 0;
}

static int open_source(const char *source) {
    int64_t number;
    if (text_equal(source, "-"))
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
    if (text_starts_with(source, "fd:") && text_to_int(source + 3, &number) && number >= 0 &&
        number < INT_MAX)
        return fcntl((int)number, F_DUPFD_CLOEXEC, 3);
    return open(source, O_RDONLY | O_CLOEXEC);
}

/* Reads straight into locked memory, so that no copy is left on the heap. */
static Result read_locked(int fd, const char *source, Secret **room, size_t *size) {
    for (;;) {
        if (*size > SECRET_MAX)
            return fail(REASON_TOO_LARGE, "%s: a secret may be at most 1 MiB", source);
        if (*size == (*room)->size) {
            void *bytes;
            Secret *larger = secret_blank(*size * 4, &bytes);
            memcpy(bytes, (*room)->bytes, *size);
            secret_free(*room);
            *room = larger;
        }
        ssize_t got = read(fd, (*room)->bytes + *size, (*room)->size - *size);
        if (got == 0)
            return ok();
        if (got < 0 && errno != EINTR)
            return fail_errno("%s", source);
        *size += got > 0 ? (size_t)got : 0;
    }
}

Result secret_read(const char *source, Secret **secret) {
    AUTO_CLOSE int fd = open_source(source);
    if (fd < 0)
        return fail_errno("%s", source);
    void *unused;
    AUTO_SECRET Secret *room = secret_blank(2000, &unused);
    size_t size = 0;
    TRY(read_locked(fd, source, &room, &size));

    AUTO_ARENA Arena *arena = arena_new();
    Bytes text;
    if (failed(text_from_saved(arena, (Bytes){room->bytes, size}, &text)))
        return fail(REASON_INVALID_REQUEST, "%s: a secret must be UTF-8 text", source);
    Bytes kept = text;
    while (kept.size > 0 && (kept.data[kept.size - 1] == '\n' || kept.data[kept.size - 1] == '\r'))
        kept.size--;
    if (kept.size == 0)
        return fail(REASON_INVALID_REQUEST, "%s is empty", text_equal(source, "-") ? "the input" : source);
    *secret = secret_new(kept);
    sodium_memzero((void *)text.data, text.size);
    return ok();
}
