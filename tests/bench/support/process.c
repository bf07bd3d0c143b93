#include "tests/bench/support/process.h"

#include <stdlib.h>
#include <string.h>

static double status_field(pid_t pid, const char *name) {
    const char *line = strstr(read_file(format("/proc/%d/status", pid)), name);
    cr_assert_not_null(line);
    return strtod(line + strlen(name), NULL);
}

double process_threads(pid_t pid) {
    return status_field(pid, "Threads:");
}

double process_peak_bytes(pid_t pid) {
    return status_field(pid, "VmHWM:") * (double)KIB;
}
