/* Files and descriptors. Everything here blocks, and nothing yields. Functions ending in _at work beneath
 * a directory descriptor, but only open_beneath() and tree_remove_at() are safe for names from a sandbox. */
#pragma once

#include "lib/base/text.h"

#include <sys/types.h>

/* AUTO_CLOSE int fd = open(...); */
#define AUTO_CLOSE __attribute__((cleanup(fd_close)))
void fd_close(int *fd);            /* if it is open; leaves -1 and keeps errno */
int fd_take(int *fd);              /* moves ownership out of an AUTO_CLOSE variable */
void fd_tie(Arena *arena, int fd); /* closed with the arena */
/* Raises the limit on open descriptors towards `wanted`, as far as it may go, and says what it then is. */
size_t fd_raise_limit(size_t wanted);
MUST_USE Result fd_set_nonblocking(int fd);
MUST_USE Result fd_write_all(int fd, Bytes bytes);
/* To the end of the file; too_large past `limit`. */
MUST_USE Result fd_read_all(Arena *arena, int fd, size_t limit, Bytes *content);

MUST_USE Result file_read(Arena *arena, const char *path, size_t limit, Bytes *content);
MUST_USE Result file_read_at(Arena *arena, int directory, const char *path, size_t limit, Bytes *content);
/* A file that a person saved: see text_from_saved(). */
MUST_USE Result file_read_text(Arena *arena, const char *path, size_t limit, Bytes *text);
/* Durably and atomically: a reader sees the old content or the new. */
MUST_USE Result file_replace(const char *path, Bytes content, mode_t mode);
/* One write to a file that exists, as /proc and cgroup files want. */
MUST_USE Result file_write_at(int directory, const char *path, Bytes content);
bool file_exists(const char *path);

MUST_USE Result directory_make(const char *path, mode_t mode); /* and its parents; fine if it exists */
/* Sorted names, without "." and "..". */
MUST_USE Result directory_list_at(Arena *arena, int directory, const char *path, Texts *names);
/* Removes a file or a tree of any depth and permissions, following no link and entering no other
 * mount. Fine if it is absent. */
MUST_USE Result tree_remove_at(int directory, const char *name);

/* openat2() that cannot leave `directory`, with further RESOLVE_* flags. -1 and errno (EXDEV for an
 * escape) on failure. */
int open_beneath(int directory, const char *path, int flags, mode_t mode, uint64_t resolve);

char *path_join(Arena *arena, const char *directory, const char *name);
const char *path_base(const char *path);
char *path_directory(Arena *arena, const char *path);
/* The program called `name` in the folder of the running one. */
MUST_USE Result path_beside_self(Arena *arena, const char *name, const char **path);
/* The first executable called `name` on PATH, or NULL. */
const char *path_search(Arena *arena, const char *name);
