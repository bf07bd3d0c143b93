/* Copying and hashing the content of files, and the note that lets a verified file be known without reading
 * it again. */
#pragma once

#include "lib/wire/hash.h"

/* Up to `size` bytes from `offset` on, appended to `to` unless it is -1, and added to `hasher` unless it is
 * NULL. A source that ends early is hash_mismatch; a full volume is quota_exceeded. */
MUST_USE Result content_copy(int from, int64_t offset, int64_t size, int to, Hasher *hasher);
MUST_USE Result content_write(int to, Bytes bytes);
/* Exactly `size` bytes from `offset` on. */
MUST_USE Result content_read(Arena *arena, int from, int64_t offset, size_t size, Bytes *bytes);
/* An anonymous file in memory that holds the parts end to end, ready to be read. */
MUST_USE Result content_in_memory(const Bytes *parts, size_t count, int *fd);

/* Keeps the hash in an extended attribute, where the filesystem has them. */
void content_note_hash(int fd, Hash hash);
/* From the note, or else by reading it. Only for files that no program can have written. */
MUST_USE Result content_hash(int fd, int64_t size, Hash *hash);
