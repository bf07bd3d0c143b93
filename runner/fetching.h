/* The contents of many files under output/, on their way to this host. Small ones travel many to a request.
 */
#pragma once

#include "runner/outputs.h"

typedef struct {
    Run *run;
    const Output *output;
    Bytes content; /* checked against its hash; absent if it has yet to be downloaded */
} Arrival;

/* Writes the content to the descriptor, and fails as output_fetch() does. Yields. */
MUST_USE Result arrival_write(const Arrival *arrival, int fd);

/* `index` is the file's place in the list. A failure that it returns stops them all. */
typedef Result ArrivalStep(void *context, size_t index, const Arrival *arrival);

/* Calls `step` for each file of the list, a few at a time, and passes over its other entries. Yields. */
MUST_USE Result fetch_each(Run *run, Outputs outputs, ArrivalStep *step, void *context);
