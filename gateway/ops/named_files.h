/* The files of a snapshot that a request names, such as the script in `python3 input/close.py`, and the
 * start-up files that a program would run unasked. Whoever may decide the request may read them. A program
 * can open other files too; those are only listed. */
#pragma once

#include "lib/store/workspaces.h"
#include "lib/wire/op.h"

#define NAMED_FILES_MAX 100

typedef struct {
    WorkspaceFiles files; /* by path */
    Texts startup;        /* files and links; those files, and what the links lead to, are among `files` */
    Texts links;          /* the first that were followed to reach a program's files */
    const char *resolved_path; /* where links lead a file op's path, if elsewhere */
    bool more;                 /* there are, or may be, others */
} NamedFiles;

/* Flushes, unless the op can name nothing. The result is in the transaction's arena. */
MUST_USE Result named_files_find(Tx *tx, const char *run_id, int64_t version, const Op *op,
                                 NamedFiles *named);
