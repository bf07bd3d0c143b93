/* Entries on their way from this host into a run's workspace. Small files travel many to a request. */
#pragma once

#include "runner/run.h"
#include "runner/versions.h"

typedef struct {
    const char *path;    /* in the workspace */
    FileVersion version; /* absent for a removal; a file's is brought up to date with what was sent */
    int folder;          /* `source` lies beneath it, through no link; AT_FDCWD for any path of this host */
    const char *source;
    bool named; /* on the command line itself, so it may be a link or a pipe */
    bool sensitive;
    void *owner;
    Transfer transfer; /* how far it has come */
} UploadEntry;
typedef LIST(UploadEntry) Uploads;

enum { UPLOAD_ANYWAY = -1 };

/* Hears how each upload ended. A failure that it returns stops them all. */
typedef Result UploadEnded(void *context, const UploadEntry *upload, Result outcome);

/* Removals go first, then folders and links, then files, so that each can take the place of another. The
 * list is put in that order. Unless `base` is UPLOAD_ANYWAY, one fails with workspace_conflict if an op wrote
 * its path after that version. Yields. */
MUST_USE Result uploads_send(HeldRun *run, Uploads uploads, int64_t base, UploadEnded *ended, void *context);

/* Whether a failure is one file's, such as its size, a full disk or a rule that withholds it, so that others
 * may still go. */
bool failure_concerns_one_file(Result failure);

/* inputs.c: what --in names. It is found and checked before a run is claimed. Only the upload yields. */

/* A file goes to input/NAME and a folder to input/NAME/..., as cp -a would put them. Secrets and special
 * files inside a folder are left out, with a notice. Two files of one name are refused. */
MUST_USE Result inputs_find(Arena *arena, Texts plain, Texts sensitive, Uploads *inputs);
/* The same for one folder's contents, which go beneath `path`. */
MUST_USE Result inputs_find_in(Arena *arena, const char *folder, const char *path, bool sensitive,
                               Uploads *inputs);
MUST_USE Result inputs_upload(HeldRun *run, Uploads inputs);
