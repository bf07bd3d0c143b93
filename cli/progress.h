/* One line on stderr that says how far a long transfer has come. Only a terminal gets it, and only once the
 * work has taken long enough to wonder about. */
#pragma once

#include "lib/base/result.h"

typedef struct {
    const char *verb; /* "Verifying" */
    int64_t total;    /* bytes; 0 if unknown */
    int64_t due_ms;
    bool shown;
} Progress;

/* AUTO_PROGRESS Progress progress = progress_new(...); the line is wiped at the end of the scope. */
#define AUTO_PROGRESS __attribute__((cleanup(progress_end)))
/* `fd`, if it is a file, gives the total. */
Progress progress_new(const char *verb, int fd);
void progress_show(Progress *progress, int64_t done);
void progress_end(Progress *progress);
