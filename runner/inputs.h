/* What --in names: found and checked before a run is claimed, then uploaded under input/. Only the upload
 * yields. */
#pragma once

#include "runner/uploads.h"

/* A file goes to input/NAME and a folder to input/NAME/..., as cp -a would put them. Secrets and special
 * files inside a folder are left out, with a notice. Two files of one name are refused. */
MUST_USE Result inputs_find(Arena *arena, Texts plain, Texts sensitive, Uploads *inputs);
/* The same for one folder's contents, which go beneath `path`. */
MUST_USE Result inputs_find_in(Arena *arena, const char *folder, const char *path, bool sensitive,
                               Uploads *inputs);
MUST_USE Result inputs_upload(HeldRun *run, Uploads inputs);
