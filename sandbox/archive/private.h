/* Inside sandbox/archive/: what the program and its callers agree on, and the program's parts. */
#pragma once

#include "lib/wire/shape.h"
#include "sandbox/archive/archive.h"

enum { ARCHIVE_SOURCE_FD = 3, ARCHIVE_TARGET_FD, ARCHIVE_PROGRAM_FD };

/* What the program prints. */
typedef struct {
    const char *reason; /* with `message`, only after a failure */
    const char *message;
    bool disk_full;
    PackedImage packed;
} ArchiveAnswer;
extern const Shape archive_answer_shape;

/* Leaves this process the descriptors that it has, and its memory. It can open nothing. */
MUST_USE Result archive_confine_to_descriptors(void);
/* Leaves it those, and files beneath `folder`, which becomes its root. It must have only one thread. */
MUST_USE Result archive_confine_to_folder(int folder);

MUST_USE Result archive_pack(int source, int out, PackedImage *packed);
