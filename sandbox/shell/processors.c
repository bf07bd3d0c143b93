#include "sandbox/shell/processors.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

void processors_keep_to(int64_t cpu_millis) {
    cpu_set_t allowed, kept;
    unsigned here = 0;
    /* Not sched_getcpu(), which reads what the kernel last told the parent. */
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0 || syscall(SYS_getcpu, &here, NULL, NULL) < 0)
        return;
    CPU_ZERO(&kept);
    int64_t left = cpu_millis;
    for (unsigned i = 0; i < CPU_SETSIZE && left > 0; i++) {
        unsigned processor = (here + i) % CPU_SETSIZE;
        if (CPU_ISSET(processor, &allowed)) {
            CPU_SET(processor, &kept);
            left -= 1000;
        }
    }
    sched_setaffinity(0, sizeof kept, &kept);
}
