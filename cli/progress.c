#include "cli/progress.h"

#include "lib/base/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PROGRESS_EVERY_MS = 500 };

Progress progress_new(const char *verb, int fd) {
    struct stat status;
    bool sized = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    return (Progress){verb, sized ? status.st_size : 0,
                      isatty(STDERR_FILENO) ? monotonic_ms() + PROGRESS_EVERY_MS : INT64_MAX};
}

void progress_show(Progress *progress, int64_t done) {
    if (monotonic_ms() < progress->due_ms)
        return;
    progress->due_ms = monotonic_ms() + PROGRESS_EVERY_MS;
    progress->shown = true;
    fprintf(stderr, "\r%s: %" PRId64, progress->verb, done / MIB);
    if (progress->total > 0)
        fprintf(stderr, " of %" PRId64, progress->total / MIB);
    fputs(" MiB\033[K", stderr);
}

void progress_end(Progress *progress) {
    if (progress->shown)
        fputs("\r\033[K", stderr);
}
