/* What lies under a run's output/: listed, fetched and checked against its hashes. */
#pragma once

#include "runner/run.h"
#include "runner/versions.h"

typedef struct {
    const char *path; /* without "output/" */
    Version version;  /* absent, in a list of changes, for a removal */
    bool sensitive;
} Output;
typedef LIST(Output) Outputs;

/* Of the workspace as a whole; it grows with each change. */
MUST_USE Result outputs_version(Run *run, int64_t *version);
/* The entries of that version, by path. */
MUST_USE Result outputs_list(Run *run, Arena *arena, int64_t version, Outputs *outputs);
/* Only those that were written or removed after version `since`, up to the newest, which is *version.
 * too_large if they are so many that all must be listed. */
MUST_USE Result outputs_changed(Run *run, Arena *arena, int64_t since, int64_t *version, Outputs *outputs);
/* One file, by its path in the workspace. */
MUST_USE Result output_find(Run *run, Arena *arena, const char *written, Output *output);
/* hash_mismatch if an op has changed the file since it was listed. */
MUST_USE Result output_fetch(Run *run, const Output *output, int fd);
