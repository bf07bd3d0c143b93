/* capgate-archive: the only program that links libarchive. A tar is hostile, and those who need one read hold
 * keys or tokens, so they start this program with no environment and only the descriptors that it works on.
 * It confines itself before it reads the first byte of a tar. Nothing that it answers is trusted further than
 * the tar was. */
#pragma once

#include "lib/process/child.h"
#include "lib/wire/hash.h"

typedef struct {
    Hash digest;
    int64_t entries;
    int64_t left_out; /* devices, FIFOs and sockets */
} PackedImage;

/* Opens the capgate-archive that lies beside this program. */
MUST_USE Result archive_program_open(int *program);

/* These two start that program, and yield until it ends. */

/* Turns `source`, a folder or a tar in any common compression, into an image: an uncompressed GNU tar of
 * folders, files and links with plain relative names, no owners and no special permission bits. The same
 * source always gives the same bytes. */
MUST_USE Result image_pack(Loop *loop, int program, int source, int out, PackedImage *packed);
/* Unpacks an uncompressed tar into the empty folder `root`. Under root it works as `owner`. */
MUST_USE Result image_unpack(Loop *loop, int program, int tar, int root, uid_t owner);

int archive_main(int argc, char **argv);
