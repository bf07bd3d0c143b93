/* The files of a snapshot that a request names, such as the script in `python3 input/close.py`. Whoever may
 * decide the request may read them. A program can open other files too; those are only listed. */
#pragma once

#include "store/workspaces.h"
#include "wire/op.h"

#define NAMED_FILES_MAX 100

typedef struct {
    WorkspaceFiles files; /* by path */
    bool more;            /* there are, or may be, others */
} NamedFiles;

/* Flushes, unless the op can name nothing. The result is in the transaction's arena. */
MUST_USE Result named_files_find(Tx *tx, const char *run_id, int64_t version, const Op *op,
                                 NamedFiles *named);
