/* What lies under a run's output/: listed, fetched and checked against its hashes. Small files travel many
 * to a request. No name from the gateway is used before it is checked, and everything here yields. */
#pragma once

#include "runner/run.h"
#include "runner/versions.h"

typedef struct {
    const char *path;    /* without "output/" */
    FileVersion version; /* absent, in a list of changes, for a removal */
    bool sensitive;
} Output;
typedef LIST(Output) Outputs;

/* Of the workspace as a whole; it grows with each change. */
MUST_USE Result outputs_version(HeldRun *run, int64_t *version);
/* The entries of that version, by path. */
MUST_USE Result outputs_list(HeldRun *run, Arena *arena, int64_t version, Outputs *outputs);
/* Only those that were written or removed after version `since`, up to the newest, which is *version.
 * too_large if they are so many that all must be listed. */
MUST_USE Result outputs_changed(HeldRun *run, Arena *arena, int64_t since, int64_t *version,
                                Outputs *outputs);
/* One file, by its path in the workspace. */
MUST_USE Result output_find(HeldRun *run, Arena *arena, const char *written, Output *output);
/* hash_mismatch if an op has changed the file since it was listed. */
MUST_USE Result output_fetch(HeldRun *run, const Output *output, int fd);

typedef struct {
    HeldRun *run;
    const Output *output;
    Bytes bytes; /* checked against its hash; absent if it has yet to be downloaded */
} OutputContent;

/* Writes the content to the descriptor, and fails as output_fetch() does. */
MUST_USE Result output_write(const OutputContent *content, int fd);

/* `index` is the file's place in the list. A failure that it returns stops them all. */
typedef Result OutputStep(void *context, size_t index, const OutputContent *content);

/* Calls `step` for each file of the list, a few at a time, and passes over its other entries. */
MUST_USE Result outputs_fetch_each(HeldRun *run, Outputs outputs, OutputStep *step, void *context);

/* Copies all of output/ into a folder of this host (out_folder.c). It replaces files of the same names, and
 * follows no link. Modes and links keep the rules of a shared folder. */
MUST_USE Result outputs_deliver(HeldRun *run, int folder);
