/* The files under a run's output/: listed, fetched and checked against their hashes. */
#pragma once

#include "runner/run.h"

typedef struct {
    const char *path; /* without "output/" */
    Hash hash;
    int64_t size;
    bool executable;
} OutputFile;
typedef LIST(OutputFile) OutputFiles;

MUST_USE Result outputs_list(Run *run, Arena *arena, OutputFiles *outputs);
/* One file, by its path in the workspace. */
MUST_USE Result output_find(Run *run, Arena *arena, const char *written, OutputFile *output);
/* hash_mismatch if an op has changed the file since it was listed. */
MUST_USE Result output_fetch(Run *run, const OutputFile *output, int fd);
/* Copies them all beneath a folder, replacing files of the same names. */
MUST_USE Result outputs_download(Run *run, int folder);
