/* Write leases on a file and its companions (NAME-wal, NAME-shm, NAME-journal). The kernel grants one only
 * while no other program has the file open, and holds up any that opens it until the lease ends. */
#pragma once

#include "lib/base/text.h"

enum { FAMILY_SIZE = 4 };

typedef struct {
    int fds[FAMILY_SIZE];
} WriteLeases;

/* AUTO_LEASES WriteLeases leases = LEASES_NONE; */
#define AUTO_LEASES __attribute__((cleanup(leases_release)))
#define LEASES_NONE ((WriteLeases){{-1, -1, -1, -1}})
void leases_release(WriteLeases *leases);

/* The path without a companion's ending, and each member of its family. */
const char *family_head(Arena *arena, const char *path);
const char *family_member(Arena *arena, const char *head, size_t index);

/* On each member that is a plain file. conflict if one is in use, or if the kernel will not tell. */
MUST_USE Result leases_take(int folder, const char *head, WriteLeases *leases);
/* The leased file of this name, or -1. Opening it again would break the lease. */
int leases_file(const WriteLeases *leases, const char *name);
/* conflict if a program has asked for one of the files since. */
MUST_USE Result leases_check(const WriteLeases *leases);
